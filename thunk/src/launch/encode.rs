//! From a launch to its packet and the bytes of its arguments.

use std::sync::Arc;

use kfd_sys::Plain;
use kfd_sys::aql::{FenceScope, Header, KernelDispatch, PacketType};

use super::{Given, Launch, Signature};
use crate::code::{Argument, ArgumentKind, Hidden};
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
    /// Checks everything, and puts the arguments in `arguments`. Returns the packet, which still
    /// lacks their address.
    pub(crate) fn encode(
        &self,
        on: Surroundings<'_>,
        outputs: &mut Outputs,
        arguments: &mut Vec<u8>,
    ) -> Result<KernelDispatch> {
        let (info, home) = (self.kernel.info(), &self.kernel.module.0.gpu);
        ensure!(
            Arc::ptr_eq(&home.0, &on.gpu.0),
            "{} was loaded on {home:?}, and the queue is on {:?}",
            info.name,
            on.gpu
        );
        self.check_grid()?;
        arguments.clear();
        let signature = self.kernel.signature();
        arguments.resize(signature.bytes, 0);
        let lds = self.place_explicit(signature, arguments)?;
        if let Some(offset) = signature.grid {
            self.place_grid(&mut arguments[offset..]);
        }
        self.place_hidden(signature, arguments, lds, on, outputs)?;

        let stack = if info.dynamic_stack { self.stack } else { 0 };
        let (kind, scope) = (PacketType::KERNEL_DISPATCH, FenceScope::SYSTEM);
        Ok(KernelDispatch {
            header: Header::new(kind, true, scope, scope),
            setup: self.dimensions as u16,
            workgroup_size_x: self.group[0] as u16,
            workgroup_size_y: self.group[1] as u16,
            workgroup_size_z: self.group[2] as u16,
            grid_size_x: self.grid[0],
            grid_size_y: self.grid[1],
            grid_size_z: self.grid[2],
            private_segment_size: info.scratch_bytes.saturating_add(stack),
            group_segment_size: lds,
            kernel_object: self.kernel.address(),
            ..Default::default()
        })
    }

    fn check_grid(&self) -> Result<()> {
        let info = self.kernel.info();
        // The checks take all three axes, which needs no loop. The others are 1.
        let (grid, group) = (
            &self.grid[..self.dimensions],
            &self.group[..self.dimensions],
        );
        let (name, most) = (&info.name, info.max_group_size.min(MOST_GROUP_SIZE));
        ensure!(
            self.grid.iter().all(|&size| size != 0),
            "a grid of {grid:?} is empty"
        );
        ensure!(
            (1..=most).contains(&self.group.into_iter().fold(1, u32::saturating_mul)),
            "{name} takes groups of 1 to {most} work-items, not of {group:?}"
        );
        if let Some(required) = info.required_group_size {
            ensure!(
                self.group == required,
                "{name} takes groups of {required:?}, not of {group:?}"
            );
        }
        ensure!(
            !info.uniform_groups
                || (0..3).all(|axis| self.grid[axis].is_multiple_of(self.group[axis])),
            "{name} takes whole groups, and a grid of {grid:?} does not divide into {group:?}"
        );
        Ok(())
    }

    /// Returns how much LDS a group needs in all.
    fn place_explicit(&self, signature: &Signature, into: &mut [u8]) -> Result<u32> {
        let info = self.kernel.info();
        let declared = signature.explicit.iter();
        let (name, count, given) = (&info.name, declared.len(), self.arguments.given.len());
        ensure!(
            count == given,
            "{name} takes {count} argument{}, not {given}",
            if count == 1 { "" } else { "s" }
        );

        let mut lds = u64::from(info.lds_bytes) + u64::from(self.dynamic_lds);
        for (index, (argument, given)) in declared.zip(&self.arguments.given).enumerate() {
            match (&argument.kind, given) {
                (ArgumentKind::Value, Given::Value(value))
                    if value.len() == argument.bytes as usize =>
                {
                    place(into, argument, &self.arguments.values[value.clone()]);
                }
                (ArgumentKind::Pointer, Given::Pointer(address)) => {
                    place(into, argument, address.as_bytes());
                }
                (ArgumentKind::Pointer, Given::Buffer(buffer) | Given::Array { buffer, .. }) => {
                    self.check_array(index, argument, given)?;
                    place(into, argument, buffer.address().as_bytes());
                }
                (&ArgumentKind::Local { alignment }, &Given::Local(bytes)) => {
                    lds = lds.next_multiple_of(alignment.into());
                    place(into, argument, lds.as_bytes());
                    lds += u64::from(bytes);
                }
                _ => {
                    let (wanted, given) = (describe(argument), given.describe());
                    return Err(Error::Invalid(format!(
                        "argument {index} of {name} is {wanted}, not {given}"
                    )));
                }
            }
        }

        let most = self.kernel.module.0.most_lds;
        ensure!(
            lds <= most.into(),
            "{name} would have {lds} bytes of LDS, and a group can have {most}"
        );
        Ok(lds as u32)
    }

    fn check_array(&self, index: usize, argument: &Argument, given: &Given) -> Result<()> {
        let &Given::Array {
            ref buffer,
            element_bytes,
            covers_grid,
        } = given
        else {
            return Ok(());
        };
        let (name, mut item_bytes) = (&self.kernel.info().name, element_bytes);
        if let Some(pointee) = argument.pointee {
            item_bytes = pointee.bytes.into();
            ensure!(
                element_bytes == item_bytes || element_bytes == pointee.scalar_bytes.into(),
                "argument {index} of {name} points to elements of {item_bytes} bytes, not of \
                 {element_bytes}"
            );
        }
        if covers_grid {
            let items: u128 = self.grid.map(u128::from).iter().product();
            let len = buffer.len() / item_bytes as usize;
            ensure!(
                len as u128 >= items,
                "argument {index} of {name} has {len} elements, and the grid has {items} work-items"
            );
        }
        Ok(())
    }

    fn place_grid(&self, into: &mut [u8]) {
        let (counts, sizes) = into.split_at_mut(size_of::<[u32; 3]>());
        let (counts, sizes) = (counts.as_chunks_mut().0, sizes.as_chunks_mut().0);
        for (axis, (grid, group)) in self.grid.into_iter().zip(self.group).enumerate() {
            counts[axis] = (grid / group).to_le_bytes();
            sizes[axis] = (group as u16).to_le_bytes();
            sizes[3 + axis] = ((grid % group) as u16).to_le_bytes();
        }
    }

    fn place_hidden(
        &self,
        signature: &Signature,
        into: &mut [u8],
        lds: u32,
        on: Surroundings<'_>,
        outputs: &mut Outputs,
    ) -> Result<()> {
        let (info, gpu) = (self.kernel.info(), on.gpu);
        for argument in &signature.hidden {
            let ArgumentKind::Hidden(hidden) = &argument.kind else {
                continue;
            };
            let value: u64 = match *hidden {
                Hidden::BlockCount(axis) => (self.grid[axis] / self.group[axis]).into(),
                Hidden::GroupSize(axis) => self.group[axis].into(),
                Hidden::Remainder(axis) => (self.grid[axis] % self.group[axis]).into(),
                Hidden::Dimensions => self.dimensions as u64,
                Hidden::DynamicLds => (lds - info.lds_bytes).into(),
                Hidden::PrivateBase => gpu.device().apertures.scratch_base >> 32,
                Hidden::SharedBase => gpu.device().apertures.lds_base >> 32,
                Hidden::Queue => on.queue,
                Hidden::Service(ref name) if !self.null_services => {
                    self.serve(name, on, outputs)?
                }
                Hidden::GlobalOffset(_) | Hidden::Unused | Hidden::Service(_) => continue,
            };
            place(into, argument, value.as_bytes());
        }
        Ok(())
    }

    /// The address to pass for a service.
    fn serve(&self, name: &str, on: Surroundings<'_>, outputs: &mut Outputs) -> Result<u64> {
        match Service::named(name) {
            Some(Service::Printf) => outputs.address(&self.kernel.module.0.printer, on.gpu),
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

/// Writes as much of a little-endian value as its argument has room for.
#[inline]
fn place(into: &mut [u8], argument: &Argument, value: &[u8]) {
    let (offset, bytes) = (
        argument.offset as usize,
        value.len().min(argument.bytes as usize),
    );
    // The metadata's reader has made the size of the arguments cover each of them.
    let field = &mut into[offset..offset + bytes];
    // With a constant length, the copy is one store and no call.
    match bytes {
        2 => field.copy_from_slice(&value[..2]),
        4 => field.copy_from_slice(&value[..4]),
        8 => field.copy_from_slice(&value[..8]),
        _ => field.copy_from_slice(&value[..bytes]),
    }
}

fn describe(argument: &Argument) -> String {
    match &argument.kind {
        ArgumentKind::Pointer => "a pointer".to_owned(),
        ArgumentKind::Local { .. } => "a local pointer".to_owned(),
        ArgumentKind::Other(kind) => format!("of the kind {kind:?}"),
        _ => format!("a value of {} bytes", argument.bytes),
    }
}

impl Given {
    fn describe(&self) -> String {
        match self {
            Self::Pointer(_) | Self::Buffer(_) | Self::Array { .. } => "a pointer".to_owned(),
            Self::Local(_) => "a local pointer".to_owned(),
            Self::Value(value) => format!("a value of {} bytes", value.len()),
        }
    }
}
