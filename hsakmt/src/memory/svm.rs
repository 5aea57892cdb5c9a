//! The attributes of shared virtual memory, with nodes where the driver has GPU ids.
#![allow(unsafe_code)]

use std::ops::Range;

use kfd_sys::Errno;
use kfd_sys::kfd::{
    SVM_LOCATION_SYSMEM, SVM_LOCATION_UNDEFINED, SvmAttribute, SvmAttributeType as Kind,
};
use kfd_thunk::GPU_PAGE_BYTES;

use crate::abi::{INVALID_NODE, Status};
use crate::boundary::{Explain, LOG, Outcome, Ptr, refuse, require};
use crate::library::Library;

pub(super) const MEANINGS: &[(Errno, &str)] = &[
    (
        Errno::EFAULT,
        "an SVM range must be mapped, and not a device's memory",
    ),
    (Errno::EADDRINUSE, "a buffer is mapped at these addresses"),
    (Errno::EPERM, "this kernel is built without SVM"),
];

const LOCATIONS: [Kind; 2] = [Kind::PREFERRED_LOC, Kind::PREFETCH_LOC];
const ACCESSES: [Kind; 3] = [Kind::ACCESS, Kind::ACCESS_IN_PLACE, Kind::NO_ACCESS];

impl Library {
    pub(crate) fn set_svm_attributes(
        &self,
        address: u64,
        bytes: u64,
        count: u32,
        attributes: Ptr<SvmAttribute>,
    ) -> Outcome {
        let (pages, mut attributes) = (
            self.svm_range(address, bytes)?,
            attributes.read_all(count as usize)?,
        );
        for SvmAttribute { kind, value } in &mut attributes {
            if (*kind, *value) == (Kind::PREFERRED_LOC, INVALID_NODE) {
                *value = SVM_LOCATION_UNDEFINED;
            } else if LOCATIONS.contains(kind) {
                *value = self.location(*value)?;
            } else if ACCESSES.contains(kind) {
                *value = self.accessor(*value)?;
            }
        }
        let system = self.system()?;
        // SAFETY: the memory is the C caller's.
        unsafe { system.kfd.set_svm_attributes(pages.clone(), &attributes) }.meaning(MEANINGS)?;
        let grants = |attribute: &SvmAttribute| {
            [Kind::ACCESS, Kind::ACCESS_IN_PLACE].contains(&attribute.kind)
        };
        if attributes.iter().any(grants) && !system.reaches(&pages) {
            let limit = *system.kfd.aperture().end();
            LOG.remark(format_args!(
                "hsaKmtSVMSetAttr: the driver accepts the range at {address:#x}, but the GPU's \
                 aperture ends at {limit:#x}, so it may fault there; with HSA_USE_SVM=0, HIP puts \
                 managed memory inside"
            ));
        }
        Ok(())
    }

    pub(crate) fn svm_attributes(
        &self,
        address: u64,
        bytes: u64,
        count: u32,
        attributes: Ptr<SvmAttribute>,
    ) -> Outcome {
        let (pages, mut questions) = (
            self.svm_range(address, bytes)?,
            attributes.read_all(count as usize)?,
        );
        for question in questions
            .iter_mut()
            .filter(|question| ACCESSES.contains(&question.kind))
        {
            question.value = self.accessor(question.value)?;
        }
        let mut answers = self
            .kfd()?
            .svm_attributes(pages, &questions)
            .meaning(MEANINGS)?;
        for SvmAttribute { kind, value } in &mut answers {
            if LOCATIONS.contains(kind) || ACCESSES.contains(kind) {
                *value = match *value {
                    SVM_LOCATION_SYSMEM => 0,
                    SVM_LOCATION_UNDEFINED => INVALID_NODE,
                    gpu_id => self.node_with_id(gpu_id)?,
                };
            }
        }
        attributes.write_all(answers)
    }

    /// ROCr rounds a range to 4096 bytes, whatever the size of a page.
    fn svm_range(&self, address: u64, bytes: u64) -> Outcome<Range<u64>> {
        let system = self.system()?;
        require!(
            address != 0 && bytes != 0 && (address | bytes).is_multiple_of(GPU_PAGE_BYTES),
            "an SVM range is whole pages, not {bytes:#x} bytes at {address:#x}"
        );
        if system.has_broken_svm() {
            refuse!(
                Status::NOT_SUPPORTED,
                "with pages above 4K, SVM maps the wrong addresses and can crash Linux before 7.0"
            );
        }
        system.whole_pages(address, bytes)
    }

    fn location(&self, node: u32) -> Outcome<u32> {
        let system = self.system_with(&[node])?;
        Ok(system
            .device(node)
            .map_or(SVM_LOCATION_SYSMEM, |device| device.gpu.id().0))
    }

    fn accessor(&self, node: u32) -> Outcome<u32> {
        match self.location(node)? {
            SVM_LOCATION_SYSMEM => refuse!(
                Status::INVALID_NODE_UNIT,
                "access is for GPUs, and node {node} is a CPU"
            ),
            gpu_id => Ok(gpu_id),
        }
    }
}
