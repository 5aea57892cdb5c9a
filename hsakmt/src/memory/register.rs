//! Registering memory that the caller already has.
//!
//! With SVM, a GPU sees it at the CPU's address, and nothing needs remembering. But on arm64 the
//! heap and the stack usually lie above the GPU's aperture. Such memory becomes a userptr at
//! addresses of the library's choosing, as all memory does without SVM.
#![allow(unsafe_code)]

use std::ops::Range;
use std::ptr;

use kfd_sys::Errno;
use kfd_sys::kfd::{AllocFlags, SvmAttribute, SvmAttributeType, SvmFlags};

use super::EXHAUSTED;
use super::table::{Backing, Origin, Region, Table};
use crate::abi::{MemFlags, Status};
use crate::boundary::{Explain, Outcome, Ptr, refuse, require};
use crate::library::{Library, System, lock};

impl Library {
    pub(crate) fn register(&self, address: u64, bytes: u64) -> Outcome {
        self.lend(
            &*self.system()?,
            address,
            bytes,
            MemFlags::COARSE_GRAIN,
            &[],
        )
    }

    pub(crate) fn register_to_nodes(
        &self,
        address: u64,
        bytes: u64,
        count: u64,
        nodes: Ptr<u32>,
    ) -> Outcome {
        let (system, nodes) = self.node_list(count, nodes)?;
        self.lend(&system, address, bytes, MemFlags::COARSE_GRAIN, &nodes)
    }

    pub(crate) fn register_with_flags(&self, address: u64, bytes: u64, flags: MemFlags) -> Outcome {
        let (system, coherence) = (
            self.system()?,
            MemFlags::COARSE_GRAIN | MemFlags::EXTENDED_COHERENT,
        );
        require!(
            !flags.contains(coherence),
            "CoarseGrain and ExtendedCoherent exclude each other"
        );
        if !flags.contains(MemFlags::HOST_ACCESS) || flags.contains(MemFlags::NON_PAGED) {
            refuse!(
                Status::NOT_SUPPORTED,
                "registered memory has HostAccess, and is not NonPaged"
            );
        }
        self.lend(&system, address, bytes, flags & coherence, &[])
    }

    fn lend(
        &self,
        system: &System,
        address: u64,
        bytes: u64,
        flags: MemFlags,
        nodes: &[u32],
    ) -> Outcome {
        // A userptr's coherence is fixed, so it takes another to give the range more.
        let needs_another = |region: &Region| {
            (system.svm || region.registered.is_empty())
                && matches!(region.origin, Origin::Lent(cpu) if cpu == address)
                && coherence(flags) > coherence(region.flags)
        };
        let mut table = lock(&self.memory);
        let cpu = match table.find(address, bytes, system.kfd.page_size()) {
            Some((_, region)) if !needs_another(region) => {
                let Origin::Lent(cpu) = region.origin else {
                    refuse!(
                        Status::INVALID_HANDLE,
                        "{address:#x} is the library's own memory"
                    );
                };
                if region.registered.is_empty() {
                    region.registered = nodes.to_vec();
                } else if region.registered != nodes && !system.svm {
                    let first = &region.registered;
                    refuse!(
                        Status::MEMORY_ALREADY_REGISTERED,
                        "{address:#x} is registered to nodes {first:?}"
                    );
                }
                cpu
            }
            None if register_as_svm(system, address, bytes, flags) => return Ok(()),
            _ => {
                let (_, region) = table.add_userptr(system, address, bytes, flags)?;
                region.registered = nodes.to_vec();
                address
            }
        };
        table.lent.entry(cpu).or_default().registrations += 1;
        Ok(())
    }

    pub(crate) fn deregister(&self, address: u64) -> Outcome {
        let (system, mut table) = (self.system()?, lock(&self.memory));
        let Some((start, region)) = table.find(address, 0, system.kfd.page_size()) else {
            return system.unless_svm(Status::MEMORY_NOT_REGISTERED, address);
        };
        match region.origin {
            Origin::Lent(cpu) => table.end_registration(&system, cpu),
            Origin::Imported { .. } => {
                region.keep_on(&system, &[])?;
                table.remove(start)
            }
            _ => refuse!(
                Status::MEMORY_NOT_REGISTERED,
                "{address:#x} was allocated, not registered"
            ),
        }
    }
}

impl System {
    /// The answer for an address that the table lacks. With SVM it may be registered all the same.
    pub(super) fn unless_svm(&self, status: Status, address: u64) -> Outcome {
        if !self.svm {
            refuse!(status, "nothing is allocated or registered at {address:#x}");
        }
        Ok(())
    }

    /// The whole pages around a range, if SVM can give them to a GPU at the same addresses.
    pub(super) fn svm_pages(&self, address: u64, bytes: u64) -> Option<Range<u64>> {
        (self.pages_around(address, bytes)).filter(|pages| self.svm && self.reaches(pages))
    }

    /// The pages around a range. It is refused if it has none, or runs past the last address.
    pub(super) fn whole_pages(&self, address: u64, bytes: u64) -> Outcome<Range<u64>> {
        match self.pages_around(address, bytes) {
            Some(pages) if !pages.is_empty() => Ok(pages),
            _ => refuse!(
                Status::ERROR,
                "no memory has {bytes:#x} bytes at {address:#x}"
            ),
        }
    }

    fn pages_around(&self, address: u64, bytes: u64) -> Option<Range<u64>> {
        let page = self.kfd.page_size() as u64;
        Some(address - address % page..address.checked_add(bytes)?.checked_next_multiple_of(page)?)
    }

    /// Whether no page is above the GPUs' aperture. None can be mapped below it.
    pub(super) fn reaches(&self, pages: &Range<u64>) -> bool {
        pages.end.saturating_sub(1) <= *self.kfd.aperture().end()
    }
}

/// Orders coarse, fine and extended.
fn coherence(flags: MemFlags) -> (bool, bool) {
    (
        !flags.contains(MemFlags::COARSE_GRAIN),
        flags.contains(MemFlags::EXTENDED_COHERENT),
    )
}

fn register_as_svm(system: &System, address: u64, bytes: u64, flags: MemFlags) -> bool {
    let attribute = |flag: SvmFlags, on| SvmAttribute {
        kind: if on {
            SvmAttributeType::SET_FLAGS
        } else {
            SvmAttributeType::CLR_FLAGS
        },
        value: flag.bits(),
    };
    let attributes = [
        attribute(SvmFlags::COHERENT, !flags.contains(MemFlags::COARSE_GRAIN)),
        attribute(
            SvmFlags::EXT_COHERENT,
            flags.contains(MemFlags::EXTENDED_COHERENT),
        ),
    ];
    // SAFETY: the memory is the C caller's.
    let set = |pages| unsafe { system.kfd.set_svm_attributes(pages, &attributes) }.is_ok();
    system.svm_pages(address, bytes).is_some_and(set)
}

impl Table {
    /// Enters the caller's memory, with no use of it counted yet.
    pub(super) fn add_userptr(
        &mut self,
        system: &System,
        address: u64,
        bytes: u64,
        flags: MemFlags,
    ) -> Outcome<(u64, &mut Region)> {
        let Some(device) = system.devices().next() else {
            refuse!(Status::NOT_SUPPORTED, "this process has no GPU");
        };
        let pages = system.whole_pages(address, bytes)?;
        if system.settings.check_userptr {
            for page in pages.clone().step_by(system.kfd.page_size()) {
                // SAFETY: the C caller says that this is memory, and asks to crash here if not.
                unsafe {
                    ptr::with_exposed_provenance::<u8>(page.max(address) as usize).read_volatile()
                };
            }
        }
        let (span, coherent) = (
            pages.end - pages.start,
            !flags.contains(MemFlags::COARSE_GRAIN),
        );
        let mut driver_flags =
            AllocFlags::WRITABLE | AllocFlags::EXECUTABLE | AllocFlags::NO_SUBSTITUTE;
        driver_flags.set(AllocFlags::COHERENT, coherent);
        driver_flags.set(
            AllocFlags::EXT_COHERENT,
            flags.contains(MemFlags::EXTENDED_COHERENT),
        );
        let at = (system.kfd).reserve(span as usize, &system.placement(span, 0, coherent))?;
        let unfit = "registered memory must be mapped, writable, and not a device's";
        // SAFETY: the memory is the C caller's.
        let object =
            unsafe { (device.gpu).userptr_object(driver_flags, pages.start, span as usize, at) }
                .meaning(&[
                    (Errno::EFAULT, unfit),
                    (Errno::EPERM, unfit),
                    (Errno::EINVAL, unfit),
                    EXHAUSTED,
                ])?;

        let start = object.address();
        self.lent
            .entry(address)
            .or_default()
            .regions
            .insert(0, start);
        self.longest_lent = self.longest_lent.max(bytes);
        let backing = Backing::Object(object.label("registered memory"));
        let region = Region::new(backing, Origin::Lent(address), device.node, flags, bytes);
        Ok((
            start,
            self.regions.entry(start).insert_entry(region).into_mut(),
        ))
    }

    pub(super) fn end_registration(&mut self, system: &System, cpu: u64) -> Outcome {
        let lent = self.lent.entry(cpu).or_default();
        lent.registrations = lent.registrations.saturating_sub(1);
        self.drop_if_unused(system, cpu)
    }

    /// What the driver will not unmap stays in the table, for the caller to try again.
    pub(super) fn drop_if_unused(&mut self, system: &System, cpu: u64) -> Outcome {
        if (self.lent.get(&cpu)).is_some_and(|lent| lent.registrations + lent.mappings > 0) {
            return Ok(());
        }
        self.unmap_lent(system, cpu)?;
        let starts = self.lent.remove(&cpu).unwrap_or_default().regions;
        let removed: Vec<_> = starts.into_iter().map(|start| self.remove(start)).collect();
        removed.into_iter().collect()
    }
}
