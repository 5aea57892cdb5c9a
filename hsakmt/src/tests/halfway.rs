//! Mapping and unmapping that reach only the first of two GPUs.

use std::os::fd::{FromRawFd, OwnedFd};

use kfd_sys::kfd::{MapMemoryToGpu, UnmapMemoryFromGpu};
use kfd_sys::{Errno, Ioctl, Request};

use super::machine::Machine;
use super::rig::*;
use crate::abi::*;
use crate::boundary::{Outcome, Ptr};
use crate::loans::lend;

const MAP: Request = MapMemoryToGpu::REQUEST;
const UNMAP: Request = UnmapMemoryFromGpu::REQUEST;
const BOTH: &[u32] = &[1, 2];

#[test]
fn a_lock_that_fails_half_way_leaves_nothing() {
    let ((machine, rig), mut heap) = (Machine::start(), vec![0u8; 100]);
    let (before, cpu) = (rig.live(), address_of(&mut heap));
    rig.register(cpu, 100).unwrap();
    let mapped = machine.failing(&[MAP], || rig.map_on(cpu, 100, BOTH));
    refusal(mapped, "ENOMEM");
    // ROCr unmaps nothing that it failed to map.
    rig.deregister(cpu).unwrap();
    assert_eq!(rig.live(), before);
}

#[test]
fn an_unlock_whose_unmapping_fails_half_way_leaves_nothing() {
    let ((machine, rig), mut heap) = (Machine::start(), vec![0u8; 100]);
    let (before, cpu) = (rig.live(), address_of(&mut heap));
    rig.register(cpu, 100).unwrap();
    rig.map_on(cpu, 100, BOTH).unwrap();
    refusal(machine.failing(&[UNMAP], || rig.unmap(cpu)), "ENOMEM");
    assert_eq!(rig.nodes_with(cpu), [2]);
    // ROCr does not look at that status.
    rig.deregister(cpu).unwrap();
    assert_eq!(rig.live(), before);
}

#[test]
fn an_allocation_that_is_mapped_half_way_can_be_freed() {
    let (machine, rig) = Machine::start();
    let (before, host) = (rig.live(), rig.alloc(0, 4 * KIB, HOST).unwrap());
    let mapped = machine.failing(&[MAP], || rig.map_on(host, 4 * KIB, BOTH));
    refusal(mapped, "ENOMEM");
    rig.free(host).unwrap();
    assert_eq!(rig.live(), before);
}

#[test]
fn a_failed_mapping_keeps_the_nodes_that_had_the_memory() {
    let (_, rig) = Machine::start();
    let host = rig.alloc(0, 4 * KIB, HOST).unwrap();
    rig.map_on(host, 4 * KIB, &[2]).unwrap();
    for nodes in [BOTH, &[1]] {
        rig.audit.fail_next(MapMemoryToGpu::NAME, Errno::ENOMEM);
        refusal(rig.map_on(host, 4 * KIB, nodes), "ENOMEM");
        assert_eq!(rig.nodes_with(host), [2], "{nodes:?}");
    }
}

#[test]
fn a_move_that_is_unmapped_half_way_is_undone() {
    let (machine, rig) = Machine::with(&["gfx1100"; 3]);
    let host = rig.alloc(0, 4 * KIB, HOST).unwrap();
    rig.map_on(host, 4 * KIB, BOTH).unwrap();
    let before = rig.live();
    let moved = machine.failing(&[UNMAP], || rig.map_on(host, 4 * KIB, &[3]));
    refusal(moved, "ENOMEM");
    assert_eq!(rig.live(), before);
}

fn import(rig: &Rig, exported: u64) -> Outcome<u64> {
    let fd = output(|fd| rig.export_dmabuf(exported, 4 * KIB, fd, ptr(&mut 0)))?;
    // SAFETY: the export has just made this descriptor, for its caller to close.
    let _dmabuf = unsafe { OwnedFd::from_raw_fd(fd) };
    let import = |made: Ptr<GraphicsResource>| rig.import_dmabuf(fd as u64, made, 2, lend(BOTH));
    Ok(output(import)?.address)
}

#[test]
fn an_import_that_is_unmapped_half_way_can_be_deregistered_again() {
    let (machine, rig) = Machine::start();
    let exported = rig.alloc(0, 4 * KIB, PINNED).unwrap();
    let (before, imported) = (rig.live(), import(&rig, exported).unwrap());
    rig.map_on(imported, 4 * KIB, BOTH).unwrap();
    let ended = machine.failing(&[UNMAP], || rig.deregister(imported));
    refusal(ended, "ENOMEM");
    rig.deregister(imported).unwrap();
    assert_eq!(rig.live(), before);
}

#[derive(Clone, Copy, Debug)]
enum Step {
    /// So many bytes, to these nodes.
    Register(u64, &'static [u32]),
    /// So many bytes, while these calls fail.
    Map(u64, &'static [Request]),
    Unmap(&'static [Request]),
    Deregister,
}

#[test]
fn a_userptr_lasts_as_long_as_its_uses_in_any_order() {
    const LENGTH: u32 = 4;
    let steps = [
        Step::Register(100, BOTH),
        Step::Register(200, &[2]),
        Step::Map(100, &[]),
        Step::Map(200, &[]),
        Step::Map(100, &[MAP]),
        Step::Unmap(&[]),
        Step::Unmap(&[UNMAP]),
        Step::Deregister,
    ];
    let ((machine, rig), mut heap) = (Machine::start(), vec![0u8; 200]);
    let (before, cpu) = (rig.live(), address_of(&mut heap));
    for number in 0..steps.len().pow(LENGTH) {
        let digit = |place| number / steps.len().pow(place) % steps.len();
        let order = Vec::from_iter((0..LENGTH).map(|place| steps[digit(place)]));
        let (mut registrations, mut mappings) = (0usize, Vec::new());
        for &step in &order {
            match step {
                Step::Register(bytes, nodes) => {
                    let count = nodes.len() as u64;
                    let made = rig.register_to_nodes(cpu, bytes, count, lend(nodes));
                    registrations += usize::from(made.is_ok());
                }
                Step::Map(bytes, calls) => {
                    mappings.extend(machine.failing(calls, || rig.map_on(cpu, bytes, &[2])));
                }
                Step::Unmap(calls) => {
                    // With no deregistration to come, only the caller can try again.
                    if machine.failing(calls, || rig.unmap(cpu)).is_err() && registrations == 0 {
                        _ = rig.unmap(cpu);
                    }
                    mappings.pop();
                }
                Step::Deregister => {
                    assert!(
                        rig.deregister(cpu).is_ok() || registrations == 0,
                        "{order:?}"
                    );
                    registrations = registrations.saturating_sub(1);
                }
            }
            for &address in &mappings {
                assert!(rig.nodes_with(address).contains(&2), "{order:?}");
            }
        }
        mappings.iter().for_each(|_| rig.unmap(cpu).unwrap());
        (0..registrations).for_each(|_| rig.deregister(cpu).unwrap());
        assert_eq!(rig.live(), before, "{order:?}");
    }
    rig.finish();
}
