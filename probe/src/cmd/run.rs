//! `kfdprobe run`: one program on our `libhsakmt.so.1`.
//!
//! This process becomes the program, so its streams, signals and exit status need no passing on.

use std::convert::Infallible;
use std::ffi::{CString, OsStr, OsString};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};

use kfd_thunk::Errno;
use kfd_thunk::door::Linux;
use nix::unistd::execvpe;

use crate::collect::host::kernel_release;
use crate::collect::preload::environment::Environment;
use crate::collect::preload::library;
use crate::collect::preload::program::Program;
use crate::collect::ptrace::signals;
use crate::findings::queue_size;
use crate::knowledge::context::{Context, Host, Source};
use crate::knowledge::releases;
use crate::model::{Fatal, Rocm, Swap, Version, printable};

#[derive(Debug, clap::Args)]
pub(crate) struct Options {
    /// The libhsakmt.so.1 to use [default: beside kfdprobe, or in ../lib/kfdprobe]
    #[arg(long, value_name = "FILE")]
    library: Option<PathBuf>,
    /// Have the library trace its calls; twice, file reads too
    #[arg(short, long, action = clap::ArgAction::Count)]
    verbose: u8,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

/// Returns only if the program was not started.
pub(crate) fn run(options: &Options) -> Result<Infallible, Fatal> {
    let name = (options.command.first()).map_or(OsStr::new(""), OsString::as_os_str);
    let cannot_run = |why: &dyn std::fmt::Display| {
        Fatal(printable(&format!("cannot run {}: {why}", name.display())))
    };
    let program = Program::find(name).map_err(|errno| cannot_run(&errno))?;
    if let Some(privilege) = program.privilege() {
        return Err(cannot_run(&format_args!(
            "it {privilege}, so the loader would ignore our library. If it only starts another \
             program, as sudo does, put it before kfdprobe."
        )));
    }
    let runtime = program.runtime();
    let doubt = match &runtime {
        Some(runtime) if runtime.is_needed => {
            refusal(&program.path, &runtime.rocm).map_or(Ok(None), |why| Err(Fatal(why)))?
        }
        Some(runtime) => doubt(&program.path, &runtime.rocm),
        None => None,
    };

    let library = library::find(options.library.as_deref())?;
    let mut environment = Environment::inherited();
    environment.preload(&library, &program)?;
    if let Some(libdrm) = runtime.and_then(|runtime| runtime.borrowed) {
        environment.preload_libdrm(&libdrm);
    }
    if options.verbose > 0 {
        environment.trace(options.verbose);
        say(&format!("preloading {}", library.display()));
    }
    doubt.iter().for_each(|doubt| say(doubt));

    let words = Vec::from_iter(options.command.iter().map(c_string));
    let variables = Vec::from_iter(environment.settings().iter().map(c_string));
    signals::restore_pipe();
    let Err(errno) = execvpe(&c_string(name), &words, &variables);
    Err(cannot_run(&Errno(errno as i32)))
}

fn say(text: &str) {
    _ = writeln!(io::stderr(), "kfdprobe: {}", printable(text));
}

/// What keeps a ROCr from using our library, as a sentence about it.
fn obstacle(rocm: &Rocm) -> Option<String> {
    let release = (rocm.runtime).map_or(String::new(), |release| format!(" {release}"));
    let rocr = format!("ROCr{release} ({})", rocm.library.as_deref()?);
    match rocm.fit() {
        Swap::LinkedIn => Some(format!("{rocr}, which has its thunk linked in")),
        Swap::OtherRelease => Some(format!(
            "{rocr}, whose thunk has other structs than ours, which are those of ROCm {}",
            releases::span(Version::fits_our_thunk)
        )),
        Swap::Possible | Swap::Unknown | Swap::Made => None,
    }
}

/// For a program that is certain to load this ROCr.
fn refusal(program: &Path, rocm: &Rocm) -> Option<String> {
    let (program, obstacle) = (program.display(), obstacle(rocm)?);
    let mut text = printable(&format!(
        "`run` cannot help {program}, and has not started it: it loads {obstacle}."
    ));
    text += "\n`kfdprobe trace --failed -- PROGRAM` names its fault.";
    let mut host = Host::default();
    host.platform.kernel = kernel_release(&Linux);
    let cx = Context::of(Source::Binary, &host, None).with_rocm(rocm.runtime, Swap::LinkedIn);
    let left = queue_size::without_our_thunk(cx);
    for (id, remedies) in left.iter().filter(|(_, remedies)| !remedies.is_empty()) {
        text += &format!("\nFor {}:\n  - {}", id.name(), remedies.join("\n  - "));
    }
    Some(text)
}

/// For a program that may load this ROCr later, or one of its own.
fn doubt(program: &Path, rocm: &Rocm) -> Option<String> {
    let (program, obstacle) = (program.display(), obstacle(rocm)?);
    let outcome = match rocm.fit() {
        Swap::OtherRelease => "it may crash on our library",
        _ => "our library will not be used",
    };
    Some(format!(
        "`run` may not help: {program} starts without ROCr, and the nearest is {obstacle}. If \
         the program loads that one later, {outcome}; `kfdprobe trace --failed -- PROGRAM` then \
         names its fault, and the remedies. Running it anyway."
    ))
}

/// Arguments and variables came to this process as C strings, so none has a NUL.
fn c_string(word: impl AsRef<OsStr>) -> CString {
    CString::new(word.as_ref().as_bytes()).unwrap_or_default()
}
