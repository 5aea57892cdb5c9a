//! From a launch to its packet and the bytes of its arguments.

use std::sync::Arc;

use kfd_sys::Plain;
use kfd_sys::aql::{FenceScope, Header, KernelDispatch, PacketType};

use super::arguments::place;
use super::{Launch, Signature};
use crate::code::{ArgumentKind, Hidden};
use crate::error::ensure;
use crate::printf::Outputs;
use crate::services::{NOWHERE, Service, Services};
use crate::{Error, Gpu, Result};

/// No GPU has larger work-groups.
const MOST_GROUP_SIZE: u32 = 1024;

/// What a launch needs to know of its queue.
#[derive(Clone, Copy)]
pub(crate) struct Surroundings<'q> {
    pub gpu: &'q Gpu,
    /// The address of its `amd_queue_t`.
    pub queue: u64,
    pub services: &'q Services,
}

impl Launch {
    /// Checks everything. Returns the arguments, which may be put together in `room`, and the
    /// packet, which still lacks their address.
    #[inline]
    pub(crate) fn encode<'a>(
        &'a self,
        on: Surroundings<'_>,
        outputs: &mut Outputs,
        room: &'a mut Vec<u8>,
    ) -> Result<(KernelDispatch, &'a [u8])> {
        let (info, signature) = (self.kernel.info(), self.kernel.signature());
        self.check(on.gpu, signature)?;
        let mut lds = u64::from(info.lds_bytes) + u64::from(self.parts.dynamic_lds);
        let mut arguments = &self.parts.arguments.bytes;
        if !self.parts.arguments.locals.is_empty() || !signature.late.is_empty() {
            room.clone_from(arguments);
            lds = self.place_locals(signature, room, lds);
            self.place_late(signature, room, lds, on, outputs)?;
            arguments = room;
        }
        let most = self.kernel.module().0.most_lds;
        ensure!(
            lds <= most.into(),
            "{} would have {lds} bytes of LDS, and a group can have {most}",
            info.name
        );

        let stack = if info.dynamic_stack {
            self.parts.stack
        } else {
            0
        };
        let (kind, scope) = (PacketType::KERNEL_DISPATCH, FenceScope::SYSTEM);
        let packet = KernelDispatch {
            header: Header::new(kind, true, scope, scope),
            setup: self.parts.dimensions as u16,
            workgroup_size_x: self.parts.group[0] as u16,
            workgroup_size_y: self.parts.group[1] as u16,
            workgroup_size_z: self.parts.group[2] as u16,
            grid_size_x: self.parts.grid[0],
            grid_size_y: self.parts.grid[1],
            grid_size_z: self.parts.grid[2],
            private_segment_size: info.scratch_bytes.saturating_add(stack),
            group_segment_size: lds as u32,
            kernel_object: self.kernel.address(),
            ..Default::default()
        };
        Ok((packet, arguments))
    }

    #[inline]
    fn check(&self, gpu: &Gpu, signature: &Signature) -> Result<()> {
        let (name, home) = (&self.kernel.info().name, &self.kernel.module().0.gpu);
        ensure!(
            Arc::ptr_eq(&home.0, &gpu.0),
            "{name} was loaded on {home:?}, and the queue is on {gpu:?}"
        );
        self.check_grid()?;
        let (count, given) = (signature.explicit.len(), self.parts.arguments.count);
        ensure!(
            count == given,
            "{name} takes {count} argument{}, not {given}",
            if count == 1 { "" } else { "s" }
        );
        (self.parts.arguments.mistake.clone())
            .map_or(Ok(()), |mistake| Err(Error::Invalid(mistake)))
    }

    #[inline]
    fn check_grid(&self) -> Result<()> {
        let info = self.kernel.info();
        // The checks take all three axes, which needs no loop. The others are 1.
        let (grid, group) = (
            &self.parts.grid[..self.parts.dimensions],
            &self.parts.group[..self.parts.dimensions],
        );
        let (name, most) = (&info.name, info.max_group_size.min(MOST_GROUP_SIZE));
        ensure!(
            self.parts.grid.iter().all(|&size| size != 0),
            "a grid of {grid:?} is empty"
        );
        ensure!(
            (1..=most).contains(&self.parts.group.into_iter().fold(1, u32::saturating_mul)),
            "{name} takes groups of 1 to {most} work-items, not of {group:?}"
        );
        if let Some(required) = info.required_group_size {
            ensure!(
                self.parts.group == required,
                "{name} takes groups of {required:?}, not of {group:?}"
            );
        }
        ensure!(
            !info.uniform_groups
                || (0..3).all(|axis| self.parts.grid[axis].is_multiple_of(self.parts.group[axis])),
            "{name} takes whole groups, and a grid of {grid:?} does not divide into {group:?}"
        );
        Ok(())
    }

    /// Lays out the `local` pointers' LDS after what is taken, and returns where it ends.
    fn place_locals(&self, signature: &Signature, into: &mut [u8], mut taken: u64) -> u64 {
        for &(index, bytes) in &self.parts.arguments.locals {
            let argument = &signature.explicit[index];
            if let ArgumentKind::Local { alignment } = argument.kind {
                taken = taken.next_multiple_of(alignment.into());
            }
            place(into, argument, taken.as_bytes());
            taken += u64::from(bytes);
        }
        taken
    }

    fn place_late(
        &self,
        signature: &Signature,
        into: &mut [u8],
        lds: u64,
        on: Surroundings<'_>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let apertures = &on.gpu.device().apertures;
        for argument in &signature.late {
            let ArgumentKind::Hidden(hidden) = &argument.kind else {
                continue;
            };
            let value = match hidden {
                Hidden::DynamicLds => lds - u64::from(self.kernel.info().lds_bytes),
                Hidden::PrivateBase => apertures.scratch_base >> 32,
                Hidden::SharedBase => apertures.lds_base >> 32,
                Hidden::Queue => on.queue,
                Hidden::Service(name) if !self.parts.null_services => {
                    self.serve(name, on, outputs)?
                }
                _ => 0,
            };
            place(into, argument, value.as_bytes());
        }
        Ok(())
    }

    /// The address to pass for a service.
    fn serve(&self, name: &str, on: Surroundings<'_>, outputs: &mut Outputs) -> Result<u64> {
        match Service::named(name) {
            Some(Service::Printf) => outputs.address(&self.kernel.module().0.printer, on.gpu),
            Some(Service::Hostcall) => on.services.hostcall_buffer(on.gpu),
            Some(Service::Heap) => on.services.heap(on.gpu),
            Some(Service::Lacking) => Ok(NOWHERE),
            None => Err(Error::Unsupported(format!(
                "{} has a hidden argument of the unknown kind {name:?}",
                self.kernel.info().name
            ))),
        }
    }
}
