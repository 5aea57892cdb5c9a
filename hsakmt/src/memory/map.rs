//! Mapping memory on GPUs, and unmapping it.
#![allow(unsafe_code)]

use kfd_sys::Errno;
use kfd_sys::kfd::{SvmAttribute, SvmAttributeType};
use kfd_thunk::topology::GpuId;

use super::check_not_null;
use super::table::{Origin, Region, Table};
use crate::abi::{MemFlags, Status};
use crate::boundary::{Explain, Outcome, Ptr, refuse};
use crate::library::{Library, System, lock};

impl Library {
    pub(crate) fn map(&self, address: u64, bytes: u64, gpu_address: Ptr<u64>) -> Outcome {
        let system = self.system()?;
        check_not_null(address)?;
        gpu_address
            .optional()
            .map_or(Ok(()), |result| result.write(0))?;
        let mut table = lock(&self.memory);
        if let Some(scratch) = table.scratch_around(address) {
            return scratch.map(address, bytes);
        }
        report(table.map(&system, address, bytes, None)?, gpu_address)
    }

    pub(crate) fn map_to_nodes(
        &self,
        address: u64,
        bytes: u64,
        gpu_address: Ptr<u64>,
        count: u64,
        nodes: Ptr<u32>,
    ) -> Outcome {
        self.connection()?;
        check_not_null(address)?;
        let (system, nodes) = self.node_list(count, nodes)?;
        report(
            lock(&self.memory).map(&system, address, bytes, Some(&nodes))?,
            gpu_address,
        )
    }

    pub(crate) fn unmap(&self, address: u64) -> Outcome {
        let (system, mut table) = (self.system()?, lock(&self.memory));
        // ROCr unmaps what it failed to allocate.
        if address == 0 {
            return Ok(());
        }
        if let Some(scratch) = table.scratch_around(address) {
            return scratch.unmap(address);
        }
        match table.find(address, 0, system.kfd.page_size()) {
            Some((
                _,
                &mut Region {
                    origin: Origin::Lent(cpu),
                    ..
                },
            )) => table.end_mapping(&system, cpu),
            Some((_, region)) => region.keep_on(&system, &[]),
            None => system.unless_svm(Status::ERROR, address),
        }
    }
}

fn report(gpu_address: Option<u64>, to: Ptr<u64>) -> Outcome {
    (gpu_address.zip(to.optional())).map_or(Ok(()), |(address, to)| to.write(address))
}

impl Table {
    /// With `nodes`, the memory ends up on those and no others. Returns the GPU's address for
    /// memory of the caller's own.
    fn map(
        &mut self,
        system: &System,
        address: u64,
        bytes: u64,
        nodes: Option<&[u32]>,
    ) -> Outcome<Option<u64>> {
        let page = system.kfd.page_size();
        let (start, region) = match self.find(address, bytes, page) {
            Some(found) => found,
            None => {
                let status = if nodes.is_some() {
                    Status::ERROR
                } else {
                    Status::INVALID_PARAMETER
                };
                system.unless_svm(status, address)?;
                if let Some(pages) = system.svm_pages(address, bytes) {
                    let access = |GpuId(value)| SvmAttribute {
                        kind: SvmAttributeType::ACCESS_IN_PLACE,
                        value,
                    };
                    let gpus = system.gpu_ids(nodes.unwrap_or(&system.gpu_nodes()))?;
                    let attributes: Vec<_> = gpus.into_iter().map(access).collect();
                    // SAFETY: the memory is the C caller's.
                    unsafe { system.kfd.set_svm_attributes(pages, &attributes) }
                        .meaning(super::svm::MEANINGS)?;
                    return Ok(Some(address));
                }
                // SVM would have needed no registration, so what stands in for it needs none.
                self.add_userptr(system, address, bytes, MemFlags::empty())?
            }
        };
        let Origin::Lent(cpu) = region.origin else {
            return region.map_own(system, nodes).map(|()| None);
        };
        // Each use may name other nodes, so all that may have it get it.
        let mapped = match region.registered.is_empty() || system.svm {
            true => region.add_to(system, &system.gpu_nodes()),
            false => region.add_to(system, &region.registered.clone()),
        };
        if mapped.is_err() {
            _ = self.drop_if_unused(system, cpu);
        }
        mapped?;
        self.lent.entry(cpu).or_default().mappings += 1;
        Ok(Some(start + address % page as u64))
    }

    /// The use ends even if the driver refuses, since ROCr goes on to deregister whatever the status.
    fn end_mapping(&mut self, system: &System, cpu: u64) -> Outcome {
        let lent = self.lent.entry(cpu).or_default();
        lent.mappings = lent.mappings.saturating_sub(1);
        if lent.mappings == 0 {
            self.unmap_lent(system, cpu)?;
        }
        self.drop_if_unused(system, cpu)
    }

    /// Takes every registration at a CPU address from every node.
    pub(super) fn unmap_lent(&mut self, system: &System, cpu: u64) -> Outcome {
        let mut starts = (self.lent.get(&cpu).into_iter()).flat_map(|lent| &lent.regions);
        starts.try_for_each(|start| {
            (self.regions.get_mut(start)).map_or(Ok(()), |region| region.keep_on(system, &[]))
        })
    }
}

impl Region {
    /// Maps memory that the library allocated or imported.
    fn map_own(&mut self, system: &System, nodes: Option<&[u32]>) -> Outcome {
        match (&self.origin, self.object()) {
            // Host memory in a process that has no GPU.
            (Origin::Allocated { host: true }, None) => return Ok(()),
            (_, Some(object)) if object.address() != 0 => {}
            _ => refuse!(
                Status::INVALID_PARAMETER,
                "OnlyAddress and NoAddress memory is for libdrm to map"
            ),
        }
        let Some(nodes) = nodes else {
            let usual = match system.device(self.node) {
                _ if !self.registered.is_empty() => self.registered.clone(),
                Some(owner) => owner.peers.clone(),
                None => system.gpu_nodes(),
            };
            return self.add_to(system, &usual);
        };
        let is_barred =
            |node: &&u32| !self.registered.is_empty() && !self.registered.contains(node);
        if let Some(node) = nodes.iter().find(is_barred) {
            refuse!(
                Status::ERROR,
                "the memory is registered to nodes {:?}, not to {node}",
                self.registered
            );
        }
        self.move_to(system, nodes)
    }

    /// Leaves it on just these nodes, or else where it was. The old nodes lose it last, so that a
    /// refusal on a new one takes it from no GPU that is using it.
    fn move_to(&mut self, system: &System, nodes: &[u32]) -> Outcome {
        let before = self.mapped.clone();
        self.add_to(system, nodes)?;
        self.keep_on(system, nodes).inspect_err(|_| {
            _ = self.add_to(system, &before);
            _ = self.keep_on(system, &before);
        })
    }

    /// Maps it on all of these nodes, or on no new one: ROCr unmaps nothing that it failed to map.
    fn add_to(&mut self, system: &System, nodes: &[u32]) -> Outcome {
        let (gpus, before) = (system.gpu_ids(nodes)?, self.mapped.clone());
        let result = self.object().map_or(Ok(()), |object| object.map_on(&gpus));
        self.note_mappings(system)?;
        if result.is_err() {
            _ = self.keep_on(system, &before);
        }
        result.meaning(&[
            (
                Errno::EINVAL,
                "a GPU has no path to this VRAM, or has other memory at these addresses",
            ),
            (Errno::EADDRINUSE, "these addresses are an SVM range"),
        ])
    }

    /// Unmaps it from every other node.
    pub(super) fn keep_on(&mut self, system: &System, nodes: &[u32]) -> Outcome {
        let others: Vec<_> = self
            .mapped
            .iter()
            .copied()
            .filter(|node| !nodes.contains(node))
            .collect();
        let Some(object) = self.object().filter(|_| !others.is_empty()) else {
            return Ok(());
        };
        let result = object.unmap_from(&system.gpu_ids(&others)?);
        self.note_mappings(system)?;
        result.meaning(&[(Errno::EBUSY, "a queue is using this memory")])
    }

    fn note_mappings(&mut self, system: &System) -> Outcome {
        let gpus = self
            .object()
            .map_or(Ok(Vec::new()), |object| object.mapped_on())?;
        let nodes = gpus
            .into_iter()
            .filter_map(|id| Some(system.device_with_id(id)?.node));
        self.mapped = nodes.collect();
        Ok(())
    }
}
