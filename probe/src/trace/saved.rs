//! Reading a trace that `--json` wrote, however much of it there is.

use std::io::{self, BufRead, Read};

use serde::Deserialize;
use serde_json::Value;

use super::record::{Header, Record, SCHEMA};
use crate::diagnosis::trace::Analysis;
use crate::finding::Finding;

/// Longer than any line that the tracer writes.
const MOST_LINE_BYTES: u64 = 16 << 20;

/// Reads one line, or a piece of an absurdly long one. It is empty at the end of the input.
pub(crate) fn line(input: &mut dyn BufRead) -> io::Result<Vec<u8>> {
    let mut line = Vec::new();
    input.take(MOST_LINE_BYTES).read_until(b'\n', &mut line)?;
    Ok(line)
}

/// The header, if this is the first line of a trace.
pub(crate) fn header(line: &[u8]) -> Option<Header> {
    let header: Header = serde_json::from_slice(line).ok()?;
    (header.schema != 0 && header.page_size.is_power_of_two()).then_some(header)
}

/// Diagnoses the lines after the header afresh. Only if calls are missing from the file are its
/// own findings given, since those were made from all of them.
pub(crate) fn diagnose(header: Header, input: &mut dyn BufRead) -> io::Result<Vec<Finding>> {
    if header.schema != SCHEMA {
        let schema = header.schema;
        return Err(io::Error::other(format!(
            "this trace has schema {schema}, and this kfdprobe reads only schema {SCHEMA}"
        )));
    }
    let mut analysis = Analysis::new(header);
    loop {
        let line = line(input)?;
        if line.is_empty() {
            return Ok(analysis.findings());
        }
        // Whatever else is there is the program's standard error, or of a newer tracer.
        let value: Value = serde_json::from_slice(&line).unwrap_or_default();
        if analysis.lacks_calls()
            && let Some(Ok(findings)) = value.get("findings").map(Vec::deserialize)
        {
            return Ok(findings);
        }
        let record = match value.get("raw") {
            Some(_) => serde_json::from_value(value).map(Record::Call),
            None => serde_json::from_value(value),
        };
        match record {
            Ok(record) => _ = analysis.take(&record),
            Err(_) if memchr::memmem::find(&line, b"\"tid\":").is_some() => analysis.lose_call(),
            Err(_) => {}
        }
    }
}
