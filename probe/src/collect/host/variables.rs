//! Which of the environment's variables are ROCm's.
//!
//! Other programs use the same prefixes, and the output gets pasted in public. So a value is kept
//! only if ROCm is known to read the variable.

use std::collections::BTreeMap;

use crate::model::HIDDEN;

/// Each prefix, and the names after it that ROCr, its thunk or HIP read.
const KNOWN: [(&str, &str); 5] = [
    ("CUDA_VISIBLE_DEVICES", ""),
    ("ROCR_", "VISIBLE_DEVICES"),
    (
        "HSA_",
        "ALLOCATE_QUEUE_DEV_MEM CHECK_FLAT_SCRATCH CHECK_USERPTR COOP_CU_COUNT CU_MASK \
         CU_MASK_SKIP_INIT DISABLE_CACHE DISABLE_FRAGMENT_ALLOCATOR DISABLE_IMAGE \
         DISCOVER_COPY_AGENTS ENABLE_DEBUG ENABLE_DTIF ENABLE_INTERRUPT ENABLE_IPC_MODE_LEGACY \
         ENABLE_MWAITX ENABLE_PEER_SDMA ENABLE_QUEUE_FAULT_MESSAGE ENABLE_SCRATCH_ALT \
         ENABLE_SCRATCH_ASYNC_RECLAIM ENABLE_SDMA ENABLE_SDMA_GANG ENABLE_SDMA_HDP_FLUSH \
         ENABLE_SRAMECC ENABLE_VM_FAULT_MESSAGE FORCE_FINE_GRAIN_PCIE FORCE_SDMA_SIZE MAX_QUEUES \
         MAX_VA_ALIGN NO_SCRATCH_RECLAIM NO_SCRATCH_THREAD_LIMITER OVERRIDE_GFX_VERSION RESERVE_SVM \
         REV_COPY_DIR SCRATCH_MEM SCRATCH_SINGLE_LIMIT SCRATCH_SINGLE_LIMIT_ASYNC SDMA_WAIT_IDLE \
         SVM_GUARD_PAGES TOOLS_LIB USERPTR_FOR_PAGED_MEM USE_SVM USE_UDMABUF XNACK ZFB",
    ),
    (
        "HIP_",
        "ENABLE_DEFERRED_LOADING FORCE_DEV_KERNARG HIDDEN_FREE_MEM HOST_COHERENT LAUNCH_BLOCKING \
         PLATFORM VISIBLE_DEVICES",
    ),
    (
        "GPU_",
        "DEVICE_ORDINAL MAX_ALLOC_PERCENT MAX_HEAP_SIZE MAX_HW_QUEUES PINNED_MIN_XFER_SIZE \
         PINNED_XFER_SIZE SINGLE_ALLOC_PERCENT STAGING_BUFFER_SIZE",
    ),
];

/// Those that have one of ROCm's prefixes.
pub(crate) fn of_rocm(all: impl IntoIterator<Item = (String, String)>) -> BTreeMap<String, String> {
    let select = |(name, value): (String, String)| {
        let mut rows = KNOWN.iter();
        let (rest, known) =
            rows.find_map(|(prefix, known)| Some((name.strip_prefix(prefix)?, known)))?;
        let node = rest.strip_prefix("OVERRIDE_GFX_VERSION_");
        let is_known = known.split(' ').any(|known| known == rest)
            || node.is_some_and(|node| node.parse::<u32>().is_ok());
        Some((name, if is_known { value } else { HIDDEN.into() }))
    };
    all.into_iter().filter_map(select).collect()
}

#[test]
fn only_a_known_variable_keeps_its_value() {
    let names =
        "CUDA_VISIBLE_DEVICES GPU_FARM_LOGIN HOME HSA_OVERRIDE_GFX_VERSION_1 HSA_XNACK HSA_XNACK_2";
    let kept = of_rocm(names.split(' ').map(|name| (name.into(), "1".into())));
    let values = Vec::from_iter(kept.values());
    assert_eq!(values, ["1", HIDDEN, "1", "1", HIDDEN]);
}
