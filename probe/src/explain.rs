//! `kfdprobe explain`: a diagnosis of what was saved earlier.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, ErrorKind, Write};
use std::path::{Path, PathBuf};

use serde_json::json;

use crate::cli::Common;
use crate::finding::Finding;
use crate::trace::{output, record, saved};
use crate::{Fatal, Health};

pub(crate) fn run(common: &Common, files: &[PathBuf]) -> Result<Health, Fatal> {
    let standard_input = [PathBuf::from("-")];
    let mut findings = Vec::new();
    for path in if files.is_empty() {
        &standard_input
    } else {
        files
    } {
        let (name, found) = match path == Path::new("-") {
            true => ("standard input".into(), diagnose(&mut io::stdin().lock())),
            false => (
                path.display().to_string(),
                File::open(path).and_then(|file| diagnose(&mut BufReader::new(file))),
            ),
        };
        findings.extend(found.map_err(|error| Fatal(format!("cannot explain {name}: {error}")))?);
    }

    let text = match common.json {
        true => format!(
            "{:#}\n",
            json!({"schema": record::SCHEMA, "findings": findings})
        ),
        false => output::text::findings(&findings),
    };
    let written = match &common.output {
        Some(path) => fs::write(path, text),
        None => io::stdout().write_all(text.as_bytes()),
    };
    match written {
        Err(error) if error.kind() != ErrorKind::BrokenPipe => {
            Err(Fatal(format!("cannot write the output: {error}")))
        }
        _ if findings.iter().any(Finding::is_error) => Ok(Health::Fault),
        _ => Ok(Health::NoFault),
    }
}

fn diagnose(input: &mut dyn BufRead) -> io::Result<Vec<Finding>> {
    match saved::header(&saved::line(input)?) {
        Some(header) => saved::diagnose(header, input),
        None => Err(io::Error::other(
            "it is not a trace. `kfdprobe trace --json -o FILE -- PROGRAM` saves one",
        )),
    }
}
