//! What loading does beyond copying the image.

use kfd_thunk::{Buffer, Error, Gpu, Launch, Module};

use crate::{PATIENCE, assert_result, buffer, code, enqueue, gpu, provokes, stream, submit};

/// A module, and the buffer to which its destructor copies its history.
fn mortal(gpu: &Gpu) -> (Module, Buffer) {
    let (module, obituary) = (gpu.load(code!("lifetime.co")).unwrap(), buffer(gpu, [0]));
    let pointer = module.global("obituary").unwrap();
    pointer.write(0, &[obituary.address()]).unwrap();
    (module, obituary)
}

fn between(module: &Module) -> Launch {
    Launch::new(&module.kernel("between").unwrap(), [1], [1])
}

#[test]
fn constructors_run_in_order_and_destructors_after_the_last_work() {
    let gpu = gpu();
    let (module, obituary) = mortal(&gpu);
    assert_result(&module.global("history").unwrap(), [12]);

    let (mut stream, go) = (stream(&gpu), gpu.signal(1).unwrap());
    stream.wait_for(&go).unwrap();
    enqueue(&mut stream, &between(&module));
    drop(module);
    assert_result(&obituary, [0]);
    go.store(0).unwrap();
    stream.synchronize().unwrap();
    assert_result(&obituary, [1234]);
}

#[test]
fn a_batch_holds_destructors_back_too() {
    let gpu = gpu();
    let ((module, obituary), queue) = (mortal(&gpu), gpu.queue().unwrap());
    let go = gpu.signal(1).unwrap();
    queue.batch().after_all([&go]).unwrap().submit().unwrap();
    let done = submit(&queue, &between(&module), PATIENCE).unwrap();
    drop(module);
    assert_result(&obituary, [0]);
    go.store(0).unwrap();
    done.wait(PATIENCE).unwrap();
    assert_result(&obituary, [1234]);
}

#[test]
fn so_does_a_global_and_not_a_step_that_was_replaced() {
    let gpu = gpu();
    let ((module, obituary), stream) = (mortal(&gpu), stream(&gpu));
    let (history, mut recording) = (module.global("history").unwrap(), stream.recording());
    // SAFETY: the kernel touches only its module's variable.
    let step = unsafe { recording.launch(&between(&module)) }.unwrap();
    recording
        .replace(step)
        .fill(&obituary.cast::<u32>().unwrap(), 0)
        .unwrap();
    drop(module);
    assert_result(&history, [12]);
    drop(history);
    assert_result(&obituary, [124]);
}

#[test]
fn a_constructor_that_traps_fails_the_load() {
    provokes("instruction ");
    let (gpu, mut code) = (gpu(), code!("lifetime.co").to_vec());
    let constructor = gpu
        .load(&code)
        .unwrap()
        .kernel("amdgcn.device.init")
        .unwrap();
    let entry = constructor.info().entry_offset() as usize - 0x1000;
    code[entry..][..4].copy_from_slice(&0xbfff_0001u32.to_le_bytes());
    let error = gpu.load(&code).unwrap_err();
    assert!(matches!(error, Error::Trap(_)), "{error}");
    assert_eq!(
        error.to_string(),
        r#"an illegal instruction stopped kernel "amdgcn.device.init" at offset 0x0"#
    );
}

#[test]
#[cfg(feature = "compressed")]
fn a_compressed_bundle_runs_as_a_plain_one_does() {
    let (gpu, packed) = (gpu(), code!("scale-compressed.hsaco"));
    let [plain, unpacked] = [code!("scale.hsaco"), packed].map(|code| {
        let mut stream = stream(&gpu);
        let data = stream.upload(&Vec::from_iter(0..64u32)).unwrap();
        let kernel = crate::kernel(&gpu, code, "_Z5scalePj");
        enqueue(
            &mut stream,
            &Launch::new(&kernel, [64], [64])
                .elementwise(&data)
                .dynamic_lds(256),
        );
        stream.read(&data).unwrap()
    });
    assert_eq!(plain, unpacked);
    assert_ne!(plain, Vec::from_iter(0..64));
    let error = gpu.load(&packed[..100]).unwrap_err().to_string();
    assert!(
        error.contains("a compressed bundle declares a length"),
        "{error}"
    );
}

#[test]
#[cfg(not(feature = "compressed"))]
fn a_compressed_bundle_names_the_feature_that_it_needs() {
    let error = gpu().load(code!("scale-compressed.hsaco")).unwrap_err();
    assert!(
        error
            .to_string()
            .ends_with("kfd-thunk's `compressed` feature"),
        "{error}"
    );
}
