use kfd_sys::Errno;
use kfd_sys::sysfs::Capability;
use kfd_thunk::Gfx;

use super::rig::*;
use crate::abi::*;

fn node(rig: &Rig, number: u32) -> NodeProperties {
    output(|properties| rig.node_properties(number, properties)).unwrap()
}

fn links(rig: &Rig, number: u32) -> Vec<(u32, u32)> {
    let mut links = vec![LinkProperties::default(); node(rig, number).links as usize];
    rig.links(number, links.len() as u32, array(&mut links))
        .unwrap();
    links.iter().map(|link| (link.from, link.to)).collect()
}

fn heaps(rig: &Rig) -> Vec<Heap> {
    let mut banks = vec![MemoryProperties::default(); node(rig, GPU).memory_banks as usize];
    rig.banks(GPU, banks.len() as u32, array(&mut banks))
        .unwrap();
    banks[1..].iter().map(|bank| bank.heap).collect()
}

fn is_chip(properties: NodeProperties, gfx: Gfx) -> bool {
    properties.engine_id & !MICROCODE_MASK == engine_id(gfx, 0)
}

#[test]
fn a_hidden_gpu_has_no_number_and_no_links() {
    let mut board = board(&["gfx1100", "gfx1030"], "6.12.90", 4);
    board.gpus[0].hidden = true;
    let rig = Rig::closed(&board, &[]);
    assert_eq!(rig.start().unwrap().nodes, 2);
    assert!(is_chip(node(&rig, GPU), Gfx::new(10, 3, 0)));
    assert_eq!(
        (links(&rig, 0), links(&rig, GPU)),
        (vec![(0, GPU)], vec![(GPU, 0)])
    );
    assert_eq!(
        refusal(rig.alloc(2, 4 * KIB, VRAM), "no node 2"),
        Status::INVALID_NODE_UNIT
    );
    rig.finish();
}

#[test]
fn with_every_gpu_hidden_the_cpu_still_has_memory() {
    let mut board = board(&["gfx1100"], "6.12.90", 4);
    board.gpus[0].hidden = true;
    let rig = Rig::closed(&board, &[]);
    assert_eq!(rig.start().unwrap().nodes, 1);
    let address = rig.mapped(0, 4 * KIB, HOST).unwrap();
    at(address).write(7u64).unwrap();
    assert_eq!(at::<u64>(address).read().unwrap(), 7);
    rig.discard(address).unwrap();
    rig.finish();
}

#[test]
fn an_override_changes_the_name_but_not_the_register_file() {
    let rig = Rig::new(
        &board(&["gfx1102"], "6.17.0", 4),
        &[("HSA_OVERRIDE_GFX_VERSION", "11.0.0")],
    );
    let properties = node(&rig, GPU);
    assert!(is_chip(properties, Gfx::new(11, 0, 0)));
    assert!(properties.chip_name.starts_with(b"GFX0b0000\0"));
    assert_eq!({ properties.vgpr_bytes_per_cu }, 0x4_0000);
}

#[test]
fn an_override_that_is_no_version_is_named() {
    let board = board(&["gfx1102"], "6.12.90", 4);
    for variables in [
        &[("HSA_OVERRIDE_GFX_VERSION", "")],
        &[("HSA_OVERRIDE_GFX_VERSION", "gfx1100")],
        &[("HSA_OVERRIDE_GFX_VERSION", "11.0")],
        &[("HSA_OVERRIDE_GFX_VERSION", "11.0.0 ")],
        &[("HSA_OVERRIDE_GFX_VERSION", "64.0.0")],
        &[("HSA_OVERRIDE_GFX_VERSION", "0.0.0")],
    ] {
        let words = format!("HSA_OVERRIDE_GFX_VERSION is {:?}", variables[0].1);
        assert_eq!(
            refusal(Rig::closed(&board, variables).start(), &words),
            Status::ERROR
        );
    }
}

#[test]
fn large_pages_have_no_mmio_page_and_svm_only_from_linux_7_0() {
    let apertures = [
        Heap::GPU_LDS,
        Heap::GPU_SCRATCH,
        Heap::DEVICE_SVM,
        Heap::MMIO_REMAP,
    ];
    for (kernel, pages, count, svm) in [
        ("6.12.90", 4, 4, true),
        ("6.12.90", 16, 3, false),
        ("6.19.12", 16, 3, false),
        ("7.0.0", 16, 3, true),
        ("7.3.0", 64, 3, true),
    ] {
        let rig = Rig::new(&board(&["gfx1102"], kernel, pages), &[]);
        assert_eq!(heaps(&rig), apertures[..count]);
        let capability = Capability::from_bits_retain(node(&rig, GPU).capability);
        assert_eq!(capability.contains(Capability::SVMAPI_SUPPORTED), svm);
    }
}

#[test]
fn a_kernel_that_would_oops_is_spared_unless_forced() {
    let board = board(&["gfx1102"], "6.12.50", 16);
    let closed = |variables| {
        let rig = Rig::closed(&board, variables);
        // The simulator would hang, as the kernel may.
        rig.audit.fail_next("ACQUIRE_VM", Errno::EIO);
        rig
    };
    for variables in [
        &[][..],
        &[("HSAKMT_FORCE", "")],
        &[("HSAKMT_FORCE", "0")],
        &[("HSAKMT_FORCE", "no")],
        &[("HSAKMT_FORCE", "false")],
    ] {
        let rig = closed(variables);
        assert_eq!(refusal(rig.start(), "HSAKMT_FORCE=1"), Status::ERROR);
        assert!(!rig.audit.calls().contains(&"ACQUIRE_VM"));
    }

    let forced = closed(&[("HSAKMT_FORCE", "1")]);
    assert_eq!(refusal(forced.start(), "ACQUIRE_VM failed"), Status::ERROR);
}
