//! Allocating and freeing.
#![allow(unsafe_code)]

use kfd_sys::Errno;
use kfd_sys::kfd::AllocFlags;
use kfd_thunk::Gpu;
use kfd_thunk::door::Advice;
use kfd_thunk::raw::Addresses;

use super::table::{Backing, Origin, Region};
use super::{EXHAUSTED, check_not_null};
use crate::abi::{MemFlags, Status};
use crate::boundary::{Explain, Failure, Outcome, Ptr, refuse, require};
use crate::library::{Library, System, lock};

const HUGE_PAGE: u64 = 2 << 20;
/// The minor version of the driver from which it knows `CONTIGUOUS`.
const CONTIGUOUS_SINCE: u32 = 16;

/// One call's arguments, once they have been checked.
struct Request<'a> {
    system: &'a System,
    node: u32,
    bytes: u64,
    alignment: u64,
    flags: MemFlags,
    fixed: Option<u64>,
}

impl Library {
    pub(crate) fn allocate(
        &self,
        node: u32,
        bytes: u64,
        alignment: u64,
        flags: MemFlags,
        result: Ptr<u64>,
    ) -> Outcome {
        if flags.contains(MemFlags::CONTIGUOUS) && self.kfd()?.version().1 < CONTIGUOUS_SINCE {
            refuse!(
                Status::NOT_SUPPORTED,
                "contiguous VRAM needs KFD 1.{CONTIGUOUS_SINCE}"
            );
        }
        let (system, unit) = (&*self.system_with(&[node])?, flags.page_bytes());
        require!(
            alignment == 0 || (alignment >= unit && alignment.is_power_of_two()),
            "an alignment is a power of two from {unit:#x}, not {alignment:#x}"
        );
        require!(
            bytes > 0 && bytes.is_multiple_of(unit),
            "a size is a multiple of {unit:#x}, not {bytes:#x}"
        );
        let fixed = flags
            .contains(MemFlags::FIXED_ADDRESS)
            .then(|| result.read())
            .transpose()?;
        // ROCr passes on a program's wish for addresses, even a null one, and then asks for any.
        let is_wish = fixed.is_some() && flags.contains(MemFlags::ONLY_ADDRESS);
        let hush = |why: Failure| if is_wish { why.expected() } else { why };
        if fixed == Some(0) {
            let reason = "FixedAddress needs an address".into();
            return Err(hush(Failure::refusal(Status::INVALID_PARAMETER, reason)));
        }
        if fixed.is_none() {
            result.write(0)?;
        }
        let coherence = MemFlags::COARSE_GRAIN | MemFlags::EXTENDED_COHERENT | MemFlags::UNCACHED;
        require!(
            (flags & coherence).bits().count_ones() <= 1,
            "CoarseGrain, ExtendedCoherent and Uncached exclude each other"
        );

        let request = Request {
            system,
            node,
            bytes,
            alignment,
            flags,
            fixed,
        };
        let address = self.fulfil(request).map_err(hush);
        result.write(*address.as_ref().unwrap_or(&0))?;
        address.map(drop)
    }

    fn fulfil(&self, mut request: Request<'_>) -> Outcome<u64> {
        let (system, flags) = (request.system, request.flags);
        let no_memory = |why: Failure| why.with_status(Status::NO_MEMORY);
        if flags.contains(MemFlags::SCRATCH) {
            if request.alignment != 0 {
                refuse!(
                    Status::NOT_IMPLEMENTED,
                    "scratch is always aligned to 64 KiB"
                );
            }
            let reserved = lock(&self.memory).reserve_scratch(
                system,
                request.node,
                request.bytes,
                request.fixed,
            );
            return reserved.map_err(no_memory);
        }
        let device = system
            .device(request.node)
            .filter(|_| flags.contains(MemFlags::NON_PAGED));
        if system.settings.zero_frame_buffer && device.is_some() {
            request.flags |= MemFlags::COARSE_GRAIN;
        }
        let in_vram = !system.settings.zero_frame_buffer && !flags.contains(MemFlags::GTT_ACCESS);
        let (address, region) = match device.filter(|_| in_vram) {
            Some(device) => {
                require!(
                    !flags.contains(MemFlags::ONLY_ADDRESS | MemFlags::NO_ADDRESS),
                    "OnlyAddress and NoAddress exclude each other"
                );
                request.vram(&device.gpu).map_err(no_memory)?
            }
            None => request
                .host()
                .map_err(|why| why.with_status(Status::ERROR))?,
        };
        Ok(lock(&self.memory).insert(address, region))
    }

    pub(crate) fn free(&self, address: u64) -> Outcome {
        let system = self.system()?;
        check_not_null(address)?;
        let mut table = lock(&self.memory);
        if table.free_scratch(address) {
            return Ok(());
        }
        match table.find(address, 0, system.kfd.page_size()) {
            Some((
                _,
                &mut Region {
                    origin: Origin::Lent(cpu),
                    ..
                },
            )) => table.end_registration(&system, cpu),
            Some((start, _)) => table.remove(start),
            None => system.unless_svm(Status::MEMORY_NOT_REGISTERED, address),
        }
    }
}

impl Request<'_> {
    fn vram(&self, gpu: &Gpu) -> Outcome<(u64, Region)> {
        if self.flags.contains(MemFlags::ONLY_ADDRESS) {
            let (address, region) = self.only_addresses(Origin::Reserved)?;
            return Ok((address, Region { node: 0, ..region }));
        }
        let mut flags = AllocFlags::VRAM | self.driver_flags();
        flags.set(
            AllocFlags::PUBLIC,
            self.flags.contains(MemFlags::HOST_ACCESS),
        );
        flags.set(
            AllocFlags::EXT_COHERENT,
            self.flags.contains(MemFlags::EXTENDED_COHERENT),
        );
        flags.set(
            AllocFlags::CONTIGUOUS,
            self.flags.contains(MemFlags::CONTIGUOUS),
        );
        let has_address = !self.flags.contains(MemFlags::NO_ADDRESS);
        let addresses = has_address.then(|| self.reserve(false)).transpose()?;

        let mut meanings = vec![(Errno::ENOMEM, "there is not that much VRAM left")];
        if flags.contains(AllocFlags::PUBLIC) && gpu.node().has_large_bar() == Some(false) {
            meanings.push((
                Errno::EINVAL,
                "HostAccess needs a BAR that covers all of VRAM",
            ));
        }
        let mut object = gpu
            .object(flags, self.bytes as usize, addresses)
            .meaning(&meanings)?;
        if has_address && flags.contains(AllocFlags::PUBLIC) {
            object.map_for_cpu()?;
        } else if has_address {
            object.map_for_debugger()?;
        }
        let (address, origin) = (object.address(), Origin::Allocated { host: false });
        Ok((
            address,
            self.region(Backing::Object(object.label("VRAM")), origin),
        ))
    }

    fn host(&self) -> Outcome<(u64, Region)> {
        if self.flags.contains(MemFlags::ONLY_ADDRESS) {
            // AMD's library really allocates this, and ROCr 6.1 can fill only what it takes for such.
            return self.only_addresses(Origin::Allocated { host: false });
        }
        let (system, flags, bytes) = (self.system, self.driver_flags(), self.bytes as usize);
        let mut addresses = self.reserve(flags.contains(AllocFlags::COHERENT))?;
        let (address, origin) = (addresses.start(), Origin::Allocated { host: true });
        let Some(gpu) = system
            .device(self.node)
            .map(|device| &device.gpu)
            .or(system.gpus.first())
        else {
            self.populate(&mut addresses)?;
            return Ok((
                address,
                self.region(Backing::Addresses { _held: addresses }, origin),
            ));
        };

        if system.settings.userptr_for_paged_memory && !self.flags.contains(MemFlags::NON_PAGED) {
            self.populate(&mut addresses)?;
            // SAFETY: the pages are the object's own, and no Rust reference points into them.
            let object = unsafe { gpu.userptr_object(flags, address, bytes, addresses) };
            let backing = Backing::Object(object.meaning(&[EXHAUSTED])?.label("host memory"));
            return Ok((address, self.region(backing, origin)));
        }
        let mut object =
            (gpu.object(flags | AllocFlags::GTT, bytes, Some(addresses))).meaning(&[EXHAUSTED])?;
        let host = self.flags.contains(MemFlags::HOST_ACCESS);
        if host {
            object.map_for_cpu()?;
        }
        let backing = Backing::Object(object.label("non-paged host memory"));
        Ok((address, self.region(backing, Origin::Allocated { host })))
    }

    fn only_addresses(&self, origin: Origin) -> Outcome<(u64, Region)> {
        let addresses = self.reserve(false)?;
        let (address, backing) = (addresses.start(), Backing::Addresses { _held: addresses });
        Ok((address, self.region(backing, origin)))
    }

    fn populate(&self, addresses: &mut Addresses) -> Outcome {
        addresses.populate()?;
        if self.bytes >= HUGE_PAGE {
            // A kernel without them refuses.
            _ = addresses.advise(Advice::HugePages);
        }
        let nodes = &self.system.topology.nodes;
        let several = nodes.iter().filter(|node| !node.is_gpu()).count() > 1;
        let node = nodes.get(self.node as usize).filter(|node| !node.is_gpu());
        let Some(node) = node.filter(|_| several && !self.flags.contains(MemFlags::NO_NUMA_BIND))
        else {
            return Ok(());
        };
        if !self.flags.contains(MemFlags::NO_SUBSTITUTE) {
            _ = addresses.advise(Advice::PreferNode(node.index));
            return Ok(());
        }
        match addresses.advise(Advice::RequireNode(node.index)) {
            // Docker's default profile forbids the call.
            Err(error) if error.errno() == Some(Errno::EPERM) => Ok(()),
            result => Ok(result?),
        }
    }

    /// ROCr cannot say which memory holds code, so all of it is executable.
    fn driver_flags(&self) -> AllocFlags {
        let (has, uncached) = (
            |flag| self.flags.contains(flag),
            self.system.settings.disable_cache,
        );
        let mut flags = AllocFlags::EXECUTABLE | AllocFlags::NO_SUBSTITUTE;
        flags.set(AllocFlags::WRITABLE, !has(MemFlags::READ_ONLY));
        flags.set(
            AllocFlags::COHERENT,
            uncached || !has(MemFlags::COARSE_GRAIN),
        );
        flags.set(
            AllocFlags::UNCACHED,
            uncached || has(MemFlags::UNCACHED) || has(MemFlags::AQL_QUEUE_MEMORY),
        );
        flags.set(AllocFlags::AQL_QUEUE_MEM, has(MemFlags::AQL_QUEUE_MEMORY));
        flags
    }

    fn reserve(&self, coherent: bool) -> Outcome<Addresses> {
        let (kfd, coherent) = (
            &self.system.kfd,
            coherent || self.system.settings.disable_cache,
        );
        let pages = self.bytes.checked_next_multiple_of(kfd.page_size() as u64);
        let span = pages
            .unwrap_or(u64::MAX)
            .saturating_mul(self.flags.copies());
        let mut placement = self.system.placement(span, self.alignment, coherent);
        placement.address = self.fixed;
        Ok(kfd.reserve(span as usize, &placement)?)
    }

    fn region(&self, backing: Backing, origin: Origin) -> Region {
        let node = if self.flags.contains(MemFlags::GTT_ACCESS) {
            0
        } else {
            self.node
        };
        Region::new(
            backing,
            origin,
            node,
            self.flags,
            self.bytes * self.flags.copies(),
        )
    }
}
