//! What is taken out of a trace that is saved.

use std::env;
use std::path::Path;

use kfd_thunk::door::Linux;

use super::redact::Redactor;
use super::{LeftOut, identity};
use crate::model::trace::{Header, Raw, Record};

pub(crate) struct Privacy {
    redactor: Redactor,
    pub left_out: LeftOut,
}

impl Privacy {
    /// `prose` is as for [`identity::names`].
    pub(crate) fn new(prose: &[&str]) -> Self {
        let names = identity::names(&[&Linux], |name| env::var(name).ok(), prose);
        Self {
            redactor: Redactor::new(names, Vec::new()),
            left_out: LeftOut::default(),
        }
    }

    /// Of the command, only the program's name is kept.
    pub(crate) fn header(&mut self, header: &Header) -> Header {
        self.left_out.arguments = header.command.len().saturating_sub(1);
        let name = |program: &String| Some(Path::new(program).file_name()?.display().to_string());
        let program = header.command.first().and_then(name);
        Header {
            command: Vec::from_iter(program.map(|name| self.redactor.text(&name))),
            ..header.clone()
        }
    }

    pub(crate) fn record(&mut self, record: &mut Record) {
        let mut texts = Vec::new();
        match record {
            Record::Process(process) => {
                self.left_out.count_hidden(&process.environment);
                texts.push(&mut process.program);
                texts.extend(process.environment.values_mut());
                texts.extend(process.runtime.as_mut().map(|runtime| &mut runtime.library));
            }
            Record::Begin(call) | Record::Call(call) => {
                self.left_out.select_log(&mut call.log);
                texts.extend(&mut call.log);
                if let Raw::Open { path, .. } = &mut call.raw
                    && !path.starts_with("/dev/")
                    && let Some((_, name)) = path.rsplit_once('/')
                {
                    // A stand-in's folder may have come from an argument.
                    *path = format!("<folder>/{name}");
                }
            }
            _ => {}
        }
        for text in texts {
            *text = self.redactor.text(text);
        }
    }
}

#[test]
fn a_call_keeps_only_the_drivers_lines_and_no_folder() {
    let call = r#"{"call": {"pid": 1, "tid": 1, "time_ns": 0, "device": "kfd",
        "log": ["[1.0] usb 1-1: Product: private", "[1.1] amdgpu: no VM for /home/private/job"],
        "raw": {"open": {"path": "/srv/private/kfd"}}}}"#;
    let (mut record, mut privacy) = (serde_json::from_str(call).unwrap(), Privacy::new(&[]));
    privacy.record(&mut record);
    let saved = serde_json::to_string(&record).unwrap();
    assert!(saved.contains("amdgpu: no VM"), "{saved}");
    assert!(!saved.contains("private"), "{saved}");
    assert_eq!(privacy.left_out.log_lines, 1);
}
