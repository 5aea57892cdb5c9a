//! The reader, against what `llvm-readelf` and `clang-offload-bundler` say of the same files.

use kfd_thunk::Gfx;
use kfd_thunk::code::{ArgumentKind, Bundle, CodeError, CodeObject, Hidden, KernelInfo, Target};

const VECTOR_ADD: &[u8] = include_bytes!("../examples/kernels/vector_add.hsaco");
const SCRATCH: &[u8] = include_bytes!("kernels/scratch.hsaco");
const HIP: &[u8] = include_bytes!("kernels/scale.hsaco");
const GLOBALS: &[u8] = include_bytes!("kernels/globals.co");

macro_rules! object {
    ($name:literal) => {
        CodeObject::parse(include_bytes!(concat!("kernels/", $name, ".co"))).unwrap()
    };
}

fn target(id: &str) -> Target {
    id.parse().unwrap()
}

fn kernel(object: &CodeObject<'_>, name: &str) -> KernelInfo {
    let mut kernels = object.kernels().iter();
    kernels.find(|kernel| kernel.name == name).unwrap().clone()
}

fn layout(kernel: &KernelInfo) -> Vec<(u32, u32, ArgumentKind)> {
    let arguments = kernel.arguments.iter();
    (arguments.map(|a| (a.offset, a.bytes, a.kind.clone()))).collect()
}

fn image(object: &CodeObject<'_>, address: u64) -> Result<Vec<u8>, CodeError> {
    let mut image = vec![0; object.image_bytes()];
    object.write_image(address, |offset, piece| {
        image[offset..][..piece.len()].copy_from_slice(piece);
        Ok::<_, CodeError>(())
    })?;
    Ok(image)
}

fn patched(file: &[u8], offset: usize, bytes: &[u8]) -> Vec<u8> {
    let mut file = file.to_vec();
    file[offset..][..bytes.len()].copy_from_slice(bytes);
    file
}

fn refusal(file: &[u8], gpu: &str) -> String {
    let error = CodeObject::select(file, &target(gpu)).unwrap_err();
    error.to_string()
}

#[test]
fn headers_give_the_version_and_the_target() {
    for (object, version, id, wave_size) in [
        (object!("ids-v4"), 4, "gfx1102", 32),
        (object!("ids-v5"), 5, "gfx1102", 32),
        (object!("ids-v6"), 6, "gfx1102", 32),
        (object!("ids-generic"), 6, "gfx11-generic", 32),
        (object!("ids-wave64"), 5, "gfx1102", 64),
        (object!("ids-gfx803"), 5, "gfx803", 64),
    ] {
        assert_eq!((object.version(), object.target()), (version, target(id)));
        assert_eq!(kernel(&object, "ids").wave_size, wave_size);
    }
}

#[test]
fn every_entry_of_a_bundle_is_for_the_target_that_clang_names() {
    for (file, count) in [(VECTOR_ADD, 35), (SCRATCH, 10), (HIP, 3)] {
        let followed = [file, b"more"].concat();
        let bundle = Bundle::parse(&followed).unwrap();
        assert_eq!(
            (bundle.entries.len(), bundle.bytes),
            (count + 1, file.len())
        );
        for entry in bundle.entries.iter().filter(|e| !e.id.starts_with("host")) {
            let target = CodeObject::parse(entry.contents).unwrap().target();
            assert_eq!(entry.id, format!("hipv4-amdgcn-amd-amdhsa--{target}"));
        }
    }
}

#[test]
fn explicit_arguments_keep_their_padding() {
    use ArgumentKind::{Local, Pointer, Value};

    let mixed = kernel(&object!("arguments"), "mixed");
    #[rustfmt::skip]
    assert_eq!(layout(&mixed), [
        (0, 1, Value), (8, 8, Pointer), (16, 2, Value), (24, 8, Value), (32, 12, Value), (44, 4, Value),
    ]);
    assert_eq!((mixed.argument_bytes, mixed.argument_alignment), (48, 8));
    assert_eq!((mixed.descriptor_offset, mixed.code_bytes), (0x780, 128));
    assert_eq!((mixed.sgprs, mixed.vgprs), (10, 9));
    assert_eq!(
        layout(&kernel(&object!("lds"), "lds_layout"))[1..],
        [
            (8, 4, Local { alignment: 1 }),
            (12, 4, Local { alignment: 16 })
        ]
    );
}

#[test]
fn hidden_arguments_differ_by_version() {
    use Hidden::*;

    let hidden = |object| -> Vec<_> {
        let hidden = |(offset, bytes, kind)| match kind {
            ArgumentKind::Hidden(kind) => Some((offset, bytes, kind)),
            _ => None,
        };
        let arguments = layout(&kernel(&object, "hostcall"));
        arguments.into_iter().filter_map(hidden).collect()
    };
    let hostcall = || Service("hidden_hostcall_buffer".into());
    #[rustfmt::skip]
    assert_eq!(hidden(object!("ids-v4")), [
        (8, 8, GlobalOffset(0)), (16, 8, GlobalOffset(1)), (24, 8, GlobalOffset(2)),
        (32, 8, hostcall()), (40, 8, Unused), (48, 8, Unused), (56, 8, Unused),
    ]);
    #[rustfmt::skip]
    assert_eq!(hidden(object!("ids-gfx803")), [
        (8, 4, BlockCount(0)), (12, 4, BlockCount(1)), (16, 4, BlockCount(2)),
        (20, 2, GroupSize(0)), (22, 2, GroupSize(1)), (24, 2, GroupSize(2)),
        (26, 2, Remainder(0)), (28, 2, Remainder(1)), (30, 2, Remainder(2)),
        (48, 8, GlobalOffset(0)), (56, 8, GlobalOffset(1)), (64, 8, GlobalOffset(2)),
        (72, 2, Dimensions), (88, 8, hostcall()), (200, 4, PrivateBase), (204, 4, SharedBase),
    ]);
}

#[test]
fn kernels_state_their_resources() {
    let lds = kernel(&object!("lds"), "reverse_static");
    assert_eq!((lds.lds_bytes, lds.max_group_size), (512, 128));
    assert_eq!(lds.required_group_size, Some([128, 1, 1]));
    assert!(!lds.dynamic_stack && !lds.uniform_groups);

    let stack = kernel(&object!("stack"), "dynamic_stack");
    assert_eq!((stack.scratch_bytes, stack.dynamic_stack), (16, true));

    for (gpu, sgprs, wave_size) in [("gfx803", 16, 64), ("gfx1102", 18, 32), ("gfx1201", 6, 32)] {
        let object = CodeObject::select(SCRATCH, &target(gpu)).unwrap();
        let large = kernel(&object, "scratch_large");
        assert_eq!(
            (
                large.scratch_bytes,
                large.sgprs,
                large.vgprs,
                large.wave_size
            ),
            (516, sgprs, 4, wave_size)
        );
    }

    let hip = CodeObject::select(HIP, &target("gfx1102")).unwrap();
    let hip = kernel(&hip, "_Z5scalePj");
    assert_eq!((hip.max_group_size, hip.argument_bytes), (1024, 264));
    assert!(hip.uniform_groups && hip.required_group_size.is_none());
}

#[test]
fn spills_are_counted() {
    let count = |key: &[u8]| GLOBALS.windows(key.len()).position(|w| w == key).unwrap() + key.len();
    let file = patched(GLOBALS, count(b".vgpr_spill_count"), &[7]);
    let file = patched(&file, count(b".sgpr_spill_count"), &[9]);
    let kernel = kernel(&CodeObject::parse(&file).unwrap(), "accumulate");
    assert_eq!((kernel.vgpr_spills, kernel.sgpr_spills), (7, 9));
}

#[test]
fn the_image_is_laid_out_and_relocated() {
    let object = object!("globals");
    let globals = object.globals().iter();
    let globals: Vec<_> = globals.map(|g| (&*g.name, g.offset, g.bytes)).collect();
    #[rustfmt::skip]
    assert_eq!(globals, [
        ("primes", 0x640, 16), ("source", 0x3a40, 8), ("sink", 0x3a48, 8), ("table", 0x3a30, 16),
        ("total", 0x3a50, 4),
    ]);
    let constants = object.globals().iter().filter(|g| g.is_constant);
    assert_eq!(Vec::from_iter(constants.map(|g| &*g.name)), ["primes"]);

    let image = image(&object, 0x12_3456_0000).unwrap();
    assert_eq!((image.len(), object.image_alignment()), (0x3a54, 0x1000));
    assert_eq!(image[0x1700..0x1980], GLOBALS[0x700..0x980]);
    assert_eq!(image[0x3a40..0x3a48], 0x12_3456_3a38u64.to_le_bytes());
    assert_eq!(image[0x3a48..0x3a50], 0x12_3456_3a50u64.to_le_bytes());
    assert_eq!(image[0x3a50..], [0; 4]);
}

#[test]
fn narrow_relocations_write_half_an_address() {
    // The type of the second entry in `.rela.dyn`, which sets `source`.
    let source = |kind: u8| {
        let file = patched(GLOBALS, 0x5b8 + 24 + 8, &[kind]);
        let image = image(&CodeObject::parse(&file)?, 0x12_3456_0000)?;
        Ok(u64::from_le_bytes(*image[0x3a40..].first_chunk().unwrap()))
    };
    assert_eq!(
        [0, 1, 2, 6].map(source),
        [0, 0x3456_3a38, 0x12, 0x3456_3a38].map(Ok)
    );
    assert!(matches!(source(10), Err(CodeError::Unsupported(_))));
}

#[test]
fn an_undefined_symbol_can_be_read_but_not_loaded() {
    let object = object!("undefined");
    assert_eq!(object.kernels().len(), 1);
    assert_eq!(
        image(&object, 0),
        Err(CodeError::Undefined("elsewhere".into()))
    );
}

#[test]
fn a_variable_that_covers_code_or_a_descriptor_is_not_offered() {
    let symbol = [0x640u64, 16].map(u64::to_le_bytes).concat();
    let primes = GLOBALS.windows(16).position(|w| w == symbol).unwrap();
    for (offset, offered) in [
        (0x5f0u64, true),
        (0x5f1, false),
        (0x63f, false),
        (0x641, false),
        (0x1700, false),
        (u64::MAX, false),
    ] {
        let file = patched(GLOBALS, primes, &offset.to_le_bytes());
        let object = CodeObject::parse(&file).unwrap();
        let found = object.globals().iter().any(|g| g.name == "primes");
        assert_eq!(found, offered, "at {offset:#x}");
    }
}

#[test]
fn targets_match_by_llvms_rules() {
    #[rustfmt::skip]
    let table = [
        ("gfx1102",                "gfx1102",                true),
        ("gfx1100",                "gfx1102",                false),
        ("gfx90a",                 "gfx90a:sramecc+:xnack-", true),
        ("gfx90a:xnack-",          "gfx90a:sramecc+:xnack-", true),
        ("gfx90a:xnack+",          "gfx90a:sramecc+:xnack-", false),
        ("gfx90a:sramecc-",        "gfx90a:sramecc+:xnack-", false),
        ("gfx90a:sramecc+:xnack-", "gfx90a:sramecc+:xnack-", true),
        ("gfx1030:xnack-",         "gfx1030",                false),
        ("gfx9-generic",           "gfx906:sramecc+:xnack-", true),
        ("gfx9-generic:xnack+",    "gfx900:xnack-",          false),
        ("gfx9-generic",           "gfx908:sramecc+:xnack-", false),
        ("gfx9-generic",           "gfx90a:sramecc+:xnack-", false),
        ("gfx9-4-generic",         "gfx950:sramecc+:xnack-", true),
        ("gfx10-1-generic",        "gfx1013:xnack-",         true),
        ("gfx10-1-generic",        "gfx1030",                false),
        ("gfx10-3-generic",        "gfx1036",                true),
        ("gfx11-generic",          "gfx1151",                true),
        ("gfx11-generic",          "gfx1200",                false),
        ("gfx11-generic",          "gfx1154",                true),
        ("gfx11-generic",          "gfx1170",                false),
        ("gfx11-7-generic",        "gfx1172",                true),
        ("gfx11-7-generic",        "gfx1151",                false),
        ("gfx12-5-generic",        "gfx1251",                true),
        ("gfx13-generic",          "gfx1310",                true),
        ("gfx12-generic",          "gfx1201",                true),
        ("gfx12-generic",          "gfx1250",                false),
        ("gfx11-generic",          "gfx11-generic",          false),
    ];
    for (code, gpu, runs) in table {
        assert_eq!(target(code).runs_on(&target(gpu)), runs, "{code} on {gpu}");
        assert_eq!(target(code).to_string(), code);
    }
    for text in [
        "",
        "gfx8-generic",
        "gfx90a:",
        "gfx90a:xnack",
        "gfx90a:xnack+:xnack-",
    ] {
        assert!(text.parse::<Target>().is_err(), "{text}");
    }
}

/// The flags are those that clang 23.1.4 writes.
#[test]
fn the_newest_processors_are_named() {
    for (flags, name) in [
        (0x57u32, "gfx1154"),
        (0x5d, "gfx1170"),
        (0x5e, "gfx1171"),
        (0x5c, "gfx1172"),
        (0xd49, "gfx1250:sramecc+"),
        (0x50, "gfx1310"),
        (0x100_0062, "gfx11-7-generic"),
        (0x100_055b, "gfx12-5-generic"),
        (0x100_0063, "gfx13-generic"),
    ] {
        let file = patched(GLOBALS, 48, &flags.to_le_bytes());
        assert_eq!(CodeObject::parse(&file).unwrap().target().to_string(), name);
    }
}

#[test]
fn a_gpu_has_only_the_modes_of_its_chip() {
    for id in [
        "gfx803",
        "gfx900:xnack-",
        "gfx906:sramecc+:xnack-",
        "gfx1012:xnack-",
        "gfx1030",
    ] {
        let gfx: Gfx = id.split(':').next().unwrap().parse().unwrap();
        assert_eq!(Target::of_gpu(gfx, true, false), target(id));
    }
}

#[test]
fn the_closest_code_is_chosen() {
    for (file, gpu, chosen) in [
        (HIP, "gfx1102", "gfx1102"),
        (HIP, "gfx1151", "gfx11-generic"),
        (HIP, "gfx90a:sramecc+:xnack-", "gfx90a:xnack-"),
        (SCRATCH, "gfx90a:sramecc-:xnack+", "gfx90a:sramecc-:xnack+"),
    ] {
        let object = CodeObject::select(file, &target(gpu)).unwrap();
        assert_eq!(object.target(), target(chosen));
    }
}

#[test]
fn an_unreadable_entry_counts_only_if_nothing_else_will_do() {
    let as_version_3 = |file: &[u8]| {
        let entries = Bundle::parse(file).unwrap().entries;
        let entry = entries.iter().find(|e| e.id.ends_with("gfx1102")).unwrap();
        patched(
            file,
            entry.contents.as_ptr().addr() - file.as_ptr().addr() + 8,
            &[1],
        )
    };
    let hip = as_version_3(HIP);
    let object = CodeObject::select(&hip, &target("gfx1102")).unwrap();
    assert_eq!(object.target(), target("gfx11-generic"));
    assert_eq!(
        refusal(&as_version_3(SCRATCH), "gfx1102"),
        "the code object has version 3, and only 4 to 6 can be read"
    );
}

#[test]
fn refusals_say_what_is_wrong() {
    let generic = include_bytes!("kernels/ids-generic.co");
    #[rustfmt::skip]
    let table = [
        (patched(GLOBALS, 48, &[0x41]), "the GPU is gfx1102, and the code is for gfx1100"),
        (patched(GLOBALS, 48, &[0xee]), "the GPU is gfx1102, and the code is for unknown processor 0xee"),
        (patched(generic, 51, &[0]), "the GPU is gfx1102, and the code is for gfx11-generic (version 0)"),
        (patched(GLOBALS, 8, &[1]), "the code object has version 3, and only 4 to 6 can be read"),
        (patched(GLOBALS, 7, &[65]), "the code object is for Mesa or PAL, not for amdhsa"),
        (patched(GLOBALS, 16, &[1]), "the code object has not been linked"),
        (patched(GLOBALS, 18, &[62]), "this is neither an AMDGPU code object nor an offload bundle"),
        (b"CCOB\x03\0\x01\0".to_vec(), "the offload bundle is compressed: unpacking it takes kfd-thunk's `compressed` feature"),
        (patched(&HIP[..99], 24, &[0xff; 4]), "the GPU code is damaged: a bundle of 99 bytes cannot have 4294967295 entries"),
        // The size in memory of the last segment that is loaded.
        (patched(GLOBALS, 64 + 4 * 56 + 45, &[1]), "the GPU code is damaged: a segment ends at 0x10000003a54"),
    ];
    for (file, message) in table {
        assert_eq!(refusal(&file, "gfx1102"), message);
    }
    assert_eq!(
        refusal(HIP, "gfx90a:sramecc+:xnack+"),
        "the GPU is gfx90a:sramecc+:xnack+, and the code is for gfx11-generic, gfx1102, gfx90a:xnack-"
    );
}
