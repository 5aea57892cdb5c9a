//! Made-up calls, as lines of a saved trace.

use kfd_thunk::sys::Ioctl;
use serde_json::{Value, json};

/// ROCr 6.1.2 with the override, in the lab.
pub(crate) const SAMPLE: &str = include_str!("../../data/trace-v1.jsonl");

pub(crate) fn header() -> &'static str {
    SAMPLE.lines().next().unwrap()
}

pub(crate) fn call(errno: i32, raw: Value) -> Value {
    json!({"pid": 1, "tid": 1, "device": "kfd", "time_ns": 0, "errno": -errno, "raw": raw})
}

/// `fill` sets the fields that are not zero.
pub(crate) fn ioctl<T: Ioctl>(errno: i32, fill: impl FnOnce(&mut T)) -> Value {
    let mut args = T::default();
    fill(&mut args);
    let sent = hex::encode(args.as_bytes());
    call(
        errno,
        json!({"ioctl": {"request": T::REQUEST.0, "address": 0, "sent": sent}}),
    )
}

/// The calls, a microsecond apart unless they have a later time.
pub(crate) fn lines(calls: &[Value]) -> String {
    let line = |(index, mut call): (usize, Value)| {
        if call["time_ns"] == 0 {
            call["time_ns"] = (index * 1000).into();
        }
        format!("{call}\n")
    };
    calls.iter().cloned().enumerate().map(line).collect()
}
