//! For a library's tests: has a C compiler compare it with AMD's headers.
//!
//! `KFD_HEADERS` names the folder that `cross/headers` fills. `KFD_REQUIRE_ALL=1` makes a failure of
//! whatever would be reported as skipped.

use std::io::Write;
use std::path::Path;
use std::{env, fs, io};

use tempfile::TempDir;

/// Says that a check did not run, or panics if all must.
pub fn skip(why: &str) {
    assert!(env::var_os("KFD_REQUIRE_ALL") != Some("1".into()), "{why}");
    // Past libtest's capture.
    _ = io::stderr().write_all(format!("\nskipped: {why}\n").as_bytes());
}

/// Some headers, as a compiler for one architecture sees them.
#[derive(Debug)]
pub struct Header<'a> {
    arch: &'a str,
    folder: &'a str,
    includes: String,
    /// Preprocessed, on one line.
    text: String,
}

impl<'a> Header<'a> {
    /// Finds these files in a folder of `KFD_HEADERS`, or else [`skip`]s.
    pub fn find(arch: &'a str, folder: &'a str, files: &[&str]) -> Option<Self> {
        let includes = files.iter().map(|file| format!("#include <{file}>\n"));
        let mut this = Self {
            arch,
            folder,
            includes: String::from_iter(includes),
            text: String::new(),
        };
        let missing = |error: &_| skip(&format!("{files:?} on {arch}; see cross/headers: {error}"));
        let text = this.compile("-E", "").inspect_err(missing).ok()?;
        this.text = Vec::from_iter(text.lines().filter(|line| !line.starts_with('#'))).join(" ");
        Some(this)
    }

    /// The functions that it declares, of those whose names start so.
    pub fn functions(&self, prefix: &str) -> impl Iterator<Item = &str> {
        let declarations = self.text.split([';', '}']);
        let names =
            declarations.filter_map(|text| text.split_once('(')?.0.split_whitespace().last());
        names.filter(move |name| name.starts_with(prefix) && !name.ends_with("_t"))
    }

    /// Whether a constant expression is.
    pub fn is_true(&self, expression: &str) -> bool {
        let source = format!("_Static_assert({expression}, \"\");");
        self.compile("-S", &source).is_ok()
    }

    /// Panics unless each C expression has its value, and each function has arguments of its sizes.
    pub fn hold(&self, claims: &[(String, u64)], functions: &[(&str, &[usize])]) {
        const DIFFERS: &str = "void differs(void) __attribute__((error(\"differs\")));\n";
        let claim = |name: &str, parameter: &str, expression: &str, value: u64| {
            format!("void {name}({parameter}) {{ if (({expression}) != {value}ULL) differs(); }}\n")
        };
        let mut source = String::from(DIFFERS);
        for (index, (expression, value)) in claims.iter().enumerate() {
            source += &claim(&format!("claim_{index}"), "void", expression, *value);
        }
        for &(name, sizes) in functions {
            let parameters = self.parameters(name);
            assert_eq!(
                parameters.as_ref().map(Vec::len),
                Some(sizes.len()),
                "{name}"
            );
            for (index, (parameter, &size)) in parameters.iter().flatten().zip(sizes).enumerate() {
                // A callback's name is in its first brackets.
                let declared = parameter.split([')', '[']).next().unwrap_or_default();
                let variable = declared.rsplit([' ', '*']).next().unwrap_or_default();
                let (name, sized) = (format!("{name}_{index}"), format!("sizeof({variable})"));
                source += &claim(&name, parameter, &sized, size as u64);
            }
        }
        if let Err(errors) = self.compile("-S", &source) {
            panic!("{errors}");
        }
        let untrue = DIFFERS.to_owned() + &claim("claim", "void", "sizeof(int)", 1);
        assert!(
            self.compile("-S", &untrue).is_err(),
            "a false claim compiles too"
        );
    }

    fn parameters(&self, function: &str) -> Option<Vec<&str>> {
        let name = format!(" {function}");
        let starts = self
            .text
            .match_indices(&name)
            .map(|(start, _)| start + name.len());
        let mut mentions = starts.map(|start| &self.text[start..]);
        let list = mentions.find_map(|rest| rest.trim_start().strip_prefix('('))?;
        let list = list.split(';').next()?.trim_end().strip_suffix(')')?;
        let mut depth = 0;
        let is_separator = |c| {
            depth += i32::from(c == '(') - i32::from(c == ')');
            c == ',' && depth == 0
        };
        let parameters = list.split(is_separator).map(str::trim);
        Some(
            parameters
                .filter(|text| !["", "void"].contains(text))
                .collect(),
        )
    }

    /// Returns what the compiler prints, or its errors.
    fn compile(&self, mode: &str, source: &str) -> Result<String, String> {
        let Self { arch, includes, .. } = self;
        let folder = TempDir::new().map_err(|error| error.to_string())?;
        let file = folder.path().join("claims.c");
        let prelude =
            format!("#ifndef __{arch}__\n#error not {arch}\n#endif\n#include <stddef.h>\n");
        fs::write(&file, prelude + includes + source).map_err(|error| error.to_string())?;
        let compiler = cc::Build::new()
            .host(&format!("{}-unknown-linux-gnu", env::consts::ARCH))
            .target(&format!("{arch}-unknown-linux-gnu"))
            .opt_level(2)
            .debug(false)
            .out_dir(folder.path())
            .cargo_metadata(false)
            .cargo_warnings(false)
            .try_get_compiler();
        let mut command = compiler.map_err(|error| error.to_string())?.to_command();
        command.args(["-w", mode, "-o", "-"]).arg(file);
        if let Some(headers) = env::var_os("KFD_HEADERS") {
            command
                .arg("-idirafter")
                .arg(Path::new(&headers).join(self.folder));
        }
        let output = command.output().map_err(|error| error.to_string())?;
        let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
        match output.status.success() {
            true => Ok(text(&output.stdout)),
            false => Err(text(&output.stderr)),
        }
    }
}
