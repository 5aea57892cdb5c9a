//! What goes wrong only with pages above 4K, and what fixes it. The inputs are made up, but
//! for the oops, which is from the lab.

use itertools::Itertools;
use kfd_thunk::sys::kfd::{AllocFlags, AllocMemoryOfGpu, Svm, SvmOp};
use libc::EINVAL;
use serde_json::{Value, json};

use super::outline;
use crate::support::calls::{call, header, ioctl};
use crate::support::*;

const SVM_BUG: &str = include_str!("../../data/svm-bug-16k.log");

/// A trace on a machine with this page size and kernel.
fn traced(page_size: u32, kernel: &str, records: &[Value]) -> Checked {
    let mut header: Value = serde_json::from_str(header()).unwrap();
    (header["page_size"], header["kernel"]) = (page_size.into(), kernel.into());
    explain(format!("{header}\n{}\n", records.iter().join("\n")))
}

/// A trace of a program that fails after this one call.
fn refused(page_size: u32, call: Value) -> Checked {
    traced(
        page_size,
        "6.12.122",
        &[call, json!({"end": {"exited": 1}})],
    )
}

#[test]
fn doorbells_for_the_cpu_alone_are_a_warning_with_a_remedy() {
    let doorbells =
        |args: &mut AllocMemoryOfGpu| (args.size, args.flags) = (8192, AllocFlags::DOORBELL);
    let checked = refused(16384, ioctl(EINVAL, doorbells));
    assert_eq!(checked.ids("warning"), ["page-size-mismatch"]);
    assert_eq!(checked.verdict(), "undecided");
    let finding = checked.finding("page-size-mismatch");
    assert_mentions(finding, "inference", "memory fault");
    assert_mentions(finding, "remedy", "doorbells-in-cpu-pages");
}

#[test]
fn a_mapping_inside_a_page_is_put_down_to_scratch() {
    let mapped = |page_size, address: u64| {
        let flags = libc::MAP_SHARED | libc::MAP_FIXED;
        let mmap = json!({"address": address, "length": 4096, "protection": 0, "flags": flags, "offset": 1u64 << 32});
        let mut call = call(EINVAL, json!({"mmap": mmap}));
        call["device"] = "render".into();
        refused(page_size, call)
    };
    let checked = mapped(16384, 0x10_3000);
    assert_eq!(outline(&checked), "page-size-mismatch");
    let finding = checked.finding("page-size-mismatch");
    assert_mentions(finding, "remedy", "scratch-in-cpu-pages");
    assert_eq!(outline(&mapped(16384, 0x10_4000)), "call-refused");
    assert_eq!(outline(&mapped(4096, 0x10_3000)), "call-refused");
}

#[test]
fn the_scratch_patch_is_named_only_with_large_pages() {
    let ring = "amdgpu: expected size 0x1000 not equal to mapping addr 0x7fff0000 size 0x4000";
    let aborted = "Callback: Queue 0x7f00 aborting with error : HSA_STATUS_ERROR_OUT_OF_RESOURCES";
    for (page, line, id, is_named) in [
        (4096, aborted, "out-of-memory", false),
        (16384, aborted, "out-of-memory", true),
        (16384, ring, "page-size-mismatch", true),
    ] {
        let checked = explain(format!("$ getconf PAGESIZE\n{page}\n{line}\n"));
        let named = mentions(checked.finding(id), "remedy", "scratch-in-cpu-pages");
        assert_eq!(named, is_named, "{page}: {line}");
    }
}

#[test]
fn rocm_7_2_is_offered_only_with_4k_pages_and_a_kernel_that_states_the_sizes() {
    let line = "amdgpu: queue ctl stack size 0xb000 not equal to node ctl stack size 0xa000";
    for (setting, offer) in [
        ("$ getconf PAGESIZE\n4096", Some(", or ROCm 7.2.")),
        ("", Some("with 4K pages ROCm 7.2.")),
        ("$ getconf PAGESIZE\n16384", None),
        ("$ getconf PAGESIZE\n4096\nROCm version: 7.2.4", None),
    ] {
        let checked = explain(format!("{setting}\n{line}\n"));
        let finding = &checked.json["findings"][0];
        let is_offered = mentions(finding, "remedy", offer.unwrap_or("7.2"));
        assert_eq!(is_offered, offer.is_some(), "{finding:#}");
        assert_mentions(finding, "remedy", "6.12.64, 6.18.4, 6.19");
    }
}

#[test]
fn a_bug_in_mapping_svm_is_put_down_to_large_pages_only_where_they_are_known() {
    let checked = explain(SVM_BUG);
    assert_eq!(outline(&checked), "page-size-mismatch");
    let finding = checked.finding("page-size-mismatch");
    assert_eq!(finding["facts"]["page_size"], 16384);
    assert_mentions(finding, "remedy", "HSA_USE_SVM=0");

    let gart = "num cpu pages 32768,";
    for (from, to, may_be_the_cause) in [
        (gart, "", true),
        (gart, "num cpu pages 0,", true),
        (gart, "num cpu pages 131072,", false),
        ("6.12.122", "7.0.1", false),
        ("Not tainted 6.12.122", "Not tainted 7.3.8", false),
        ("svm_range_", "amdgpu_bo_", false),
        (
            "pc : amdgpu_vm_update_range",
            "pc : __list_del_entry",
            false,
        ),
    ] {
        let checked = explain(SVM_BUG.replace(from, to));
        assert_eq!(outline(&checked), "kernel-oops", "{to}");
        let is_named = mentions(checked.finding("kernel-oops"), "remedy", "HSA_USE_SVM=0");
        assert_eq!(is_named, may_be_the_cause, "{to}");
    }
}

#[test]
fn svm_that_an_old_kernel_accepts_is_a_warning() {
    let warnings = |page_size, kernel: &str, op, returned: bool| {
        let mut call = ioctl(0, |args: &mut Svm| {
            (args.op, args.start_addr, args.size) = (op, 1 << 36, 5 << 16)
        });
        let records = if returned {
            vec![call, json!({"end": {"exited": 0}})]
        } else {
            call["errno"].take();
            vec![json!({"begin": call})]
        };
        traced(page_size, kernel, &records).ids("warning").join(" ")
    };
    let (set, get) = (SvmOp::SET_ATTR, SvmOp::GET_ATTR);
    assert_eq!(warnings(16384, "6.12.122", set, true), "page-size-mismatch");
    assert_eq!(
        warnings(65536, "6.12.122", set, false),
        "page-size-mismatch trace-cut-off"
    );
    assert_eq!(warnings(16384, "6.12.122", get, true), "");
    assert_eq!(warnings(16384, "7.0.0", set, true), "");
    assert_eq!(warnings(4096, "6.12.122", set, true), "");
}

#[test]
fn a_program_that_asks_for_svm_itself_is_not_told_to_set_the_variable() {
    let call = ioctl(0, |args: &mut Svm| args.op = SvmOp::SET_ATTR);
    for (value, is_advised) in [("1", true), ("0", false)] {
        let process =
            json!({"process": {"pid": 1, "program": "p", "environment": {"HSA_USE_SVM": value}}});
        let checked = traced(16384, "6.12.122", &[process, call.clone()]);
        let finding = checked.finding("page-size-mismatch");
        assert_eq!(mentions(finding, "remedy", "HSA_USE_SVM=0"), is_advised);
        assert_mentions(finding, "remedy", "svm-in-gpu-pages");
    }
}
