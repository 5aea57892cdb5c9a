//! Reading one code object: its target, and what each kernel uses.

use kfd_thunk::code::{CodeError, CodeObject, KernelInfo, Processor};

use crate::knowledge::occupancy;
use crate::model::isa::{Built, Kernel, Object, SPIRV, Usage};

pub(super) const BITCODE_MAGIC: &[u8] = b"BC\xc0\xde";

pub(super) fn read(contents: &[u8]) -> Result<Object, CodeError> {
    let object = CodeObject::parse(contents)?;
    let target = object.target();
    let is_generic = matches!(target.processor, Processor::Generic { .. });
    let kernel = |info: &KernelInfo| Kernel {
        generic: is_generic.then(|| Box::new(info.clone())),
        symbol: info.name.clone(),
        usage: usage(info, target.processor),
    };
    Ok(Object {
        built: target.into(),
        kernels: object.kernels().iter().map(kernel).collect(),
        unread: None,
    })
}

/// Reads an entry whose id is like `hipv4-amdgcn-amd-amdhsa--gfx1102`. `None` if it is for the
/// host or for another vendor's GPU.
pub(super) fn of_entry(id: &str, contents: &[u8]) -> Option<Object> {
    let unread = |name: &str, why| Object {
        built: Built::named(name),
        kernels: Vec::new(),
        unread: Some(why),
    };
    let unsupported = |why: &str| CodeError::Unsupported(why.into());
    if id.contains("spirv64-amd-") || id.ends_with(SPIRV) {
        let why = "it is SPIR-V, which HIP 6.4 and later compile as they load it";
        return Some(unread(SPIRV, unsupported(why)));
    }
    let (_, name) = id.split_once("amdgcn-")?;
    let name = name.find("gfx").map_or(name, |start| &name[start..]);
    Some(match read(contents) {
        Ok(object) if object.built.target.is_some() => object,
        // The header has only a number for a new chip, and the id has its name.
        Ok(object) => Object {
            built: Built::named(name),
            ..object
        },
        Err(CodeError::Foreign) if contents.starts_with(BITCODE_MAGIC) => {
            let why = "it is LLVM bitcode, which gets its registers when it is linked";
            unread(name, unsupported(why))
        }
        Err(CodeError::Foreign) => {
            let why = CodeError::Damaged("the entry is no code object".into());
            unread(name, why)
        }
        Err(error) => unread(name, error),
    })
}

pub(super) fn usage(info: &KernelInfo, processor: Processor) -> Usage {
    Usage {
        vgprs: info.vgprs,
        agprs: info.agprs,
        sgprs: info.sgprs,
        vgpr_spills: info.vgpr_spills,
        sgpr_spills: info.sgpr_spills,
        scratch_bytes: info.scratch_bytes,
        dynamic_stack: info.dynamic_stack,
        lds_bytes: info.lds_bytes,
        wave_size: info.wave_size,
        code_bytes: info.code_bytes,
        occupancy: occupancy::of(info, processor),
    }
}

#[test]
fn ids_of_every_age_give_their_target() {
    #[rustfmt::skip]
    let ids = [
        ("hip-amdgcn-amd-amdhsa-gfx900",                Some("gfx900")),
        ("hipv4-amdgcn-amd-amdhsa--gfx90a:xnack-",      Some("gfx90a:xnack-")),
        ("hip-amdgcn-amd-amdhsa-unknown-gfx13-generic", Some("gfx13-generic")),
        ("hip-spirv64-amd-amdhsa--amdgcnspirv",         Some(SPIRV)),
        ("host-aarch64-unknown-linux-gnu-",             None),
        ("openmp-nvptx64-nvidia-cuda--sm_80",           None),
    ];
    for (id, target) in ids {
        let name = of_entry(id, b"").map(|object| object.built.name);
        assert_eq!(name.as_deref(), target);
    }
}
