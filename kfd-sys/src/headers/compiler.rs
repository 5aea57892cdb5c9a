//! Has a C or C++ compiler judge claims.

use std::{env, fmt, fs, path::PathBuf, process::Output};

use tempfile::TempDir;

use super::claim::Claim;

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Language {
    C,
    Cpp,
}

impl Language {
    /// The headers to include, where they exist.
    fn headers(self) -> &'static [&'static str] {
        match self {
            Self::C => &[
                "linux/kfd_ioctl.h",
                "linux/kfd_sysfs.h",
                "drm/amdgpu_drm.h",
                "hsa/hsa_ext_amd.h",
                "hsa/amd_hsa_signal.h",
                "rocr/amd_gpu_pm4.h",
                "rocr/amd_aql_pm4_ib.h",
            ],
            Self::Cpp => &["rocr/sdma_registers.h", "rocr/AMDHSAKernelDescriptor.h"],
        }
    }

    fn prelude(self) -> &'static str {
        match self {
            Self::C => "#define HOLDS(...) _Static_assert(__VA_ARGS__, \"claim_differs\")\n",
            Self::Cpp => {
                "#define HOLDS(...) static_assert(__VA_ARGS__, \"claim_differs\")\n\
                 namespace rocr { namespace AMD {} namespace llvm { namespace amdhsa {} } }\n\
                 using namespace rocr::AMD;\n\
                 using namespace rocr::llvm::amdhsa;\n"
            }
        }
    }
}

impl fmt::Display for Language {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(if *self == Self::C { "C" } else { "C++" })
    }
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Verdict {
    /// The claim was part of a file that compiled.
    Holds,
    Differs,
    /// The headers lack a name that the claim uses.
    Unknown,
}

pub(super) struct Compiler {
    tool: cc::Tool,
    language: Language,
    scratch: TempDir,
}

impl Compiler {
    /// Finds a compiler that really targets `arch`, or says why there is none.
    pub(super) fn find(arch: &str, language: Language) -> Result<Self, String> {
        let scratch = TempDir::new().map_err(|error| format!("no temporary folder: {error}"))?;
        let mut build = cc::Build::new();
        build
            .host(&format!("{}-unknown-linux-gnu", env::consts::ARCH))
            .target(&format!("{arch}-unknown-linux-gnu"))
            .cpp(language == Language::Cpp)
            .opt_level(2)
            .debug(false)
            .warnings(false)
            .out_dir(scratch.path())
            .cargo_metadata(false)
            .cargo_warnings(false);
        if let Some(folder) = env::var_os("KFD_HEADERS").map(PathBuf::from) {
            let header = folder.join("linux/kfd_ioctl.h");
            assert!(
                header.is_file(),
                "KFD_HEADERS is set, but there is no {}",
                header.display()
            );
            build
                .include(folder.join(format!("{arch}-linux-gnu")))
                .include(folder);
        }
        let tool = build
            .try_get_compiler()
            .map_err(|error| format!("no compiler: {error}"))?;

        // kfd_ioctl.h includes drm/drm.h for its integer types, but some distributions leave that
        // file out. This one is found only then.
        fs::create_dir(scratch.path().join("drm")).unwrap();
        fs::write(
            scratch.path().join("drm/drm.h"),
            "#include <linux/types.h>\n",
        )
        .unwrap();

        let compiler = Self {
            tool,
            language,
            scratch,
        };
        let probe = format!("#include <stdint.h>\n#ifndef __{arch}__\n#error\n#endif\n");
        match compiler.run(&["-S"], &probe) {
            Ok(output) if output.status.success() => Ok(compiler),
            _ => Err(format!(
                "no working {} for {arch}",
                compiler.tool.path().display()
            )),
        }
    }

    /// The names of the macros that the headers define.
    pub(super) fn macros(&self) -> Vec<String> {
        let output = self.run(&["-E", "-dM"], &self.includes()).unwrap();
        assert!(
            output.status.success(),
            "{}",
            String::from_utf8_lossy(&output.stderr)
        );
        let definitions = String::from_utf8_lossy(&output.stdout);
        definitions
            .lines()
            .filter_map(|line| line.split(' ').nth(1).map(String::from))
            .collect()
    }

    /// Compiles all the claims, then again without those that drew an error, until none does.
    pub(super) fn judge(&self, claims: &[Claim]) -> Vec<Verdict> {
        let mut verdicts = vec![Verdict::Holds; claims.len()];
        loop {
            let mut source = self.includes() + self.language.prelude();
            source += "void claim_differs(void) __attribute__((error(\"claim_differs\")));\n";
            for (index, claim) in claims.iter().enumerate() {
                if verdicts[index] == Verdict::Holds {
                    // The file name tells which claim an error is about.
                    source += &format!("#line 1 \"claim {index}\"\n");
                    source += &format!("void claim_{index}(void) {{ {} }}\n", claim.code);
                }
            }
            let output = self.run(&["-S"], &source).unwrap();
            if output.status.success() {
                return verdicts;
            }

            let before = verdicts.clone();
            let errors = String::from_utf8_lossy(&output.stderr);
            for (index, verdict) in errors.lines().filter_map(parse_error) {
                // Only the first error counts: the others may follow from it.
                if verdicts[index] == Verdict::Holds {
                    verdicts[index] = verdict;
                }
            }
            assert!(
                verdicts != before,
                "the headers themselves do not compile:\n{errors}"
            );
        }
    }

    fn includes(&self) -> String {
        let include = |name| format!("#if __has_include(<{name}>)\n#include <{name}>\n#endif\n");
        self.language.headers().iter().map(include).collect()
    }

    fn run(&self, mode: &[&str], source: &str) -> std::io::Result<Output> {
        let name = if self.language == Language::C {
            "claims.c"
        } else {
            "claims.cpp"
        };
        let file = self.scratch.path().join(name);
        fs::write(&file, source)?;
        // Report every error, and at the claim rather than inside a macro that it uses.
        let diagnostics = if self.tool.is_like_clang() {
            "-ferror-limit=0"
        } else {
            "-ftrack-macro-expansion=0"
        };
        let mut command = self.tool.to_command();
        command
            .env("LC_ALL", "C")
            .args(["-w", diagnostics, "-o", "-"])
            .args(mode);
        command
            .arg("-idirafter")
            .arg(self.scratch.path())
            .arg(file)
            .output()
    }
}

/// Reads a line such as `claim 7:1:22: error: static assertion failed: "claim_differs"`.
fn parse_error(line: &str) -> Option<(usize, Verdict)> {
    let (index, rest) = line.strip_prefix("claim ")?.split_once(':')?;
    let (_, message) = rest.split_once(" error: ")?;
    let differs = message.contains("claim_differs");
    Some((
        index.parse().ok()?,
        if differs {
            Verdict::Differs
        } else {
            Verdict::Unknown
        },
    ))
}
