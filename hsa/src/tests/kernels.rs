//! Loading code, and what becomes of dispatches that need scratch or go wrong.

use std::ffi::CString;
use std::sync::Mutex;
use std::sync::mpsc::{self, Sender};
use std::thread;
use std::time::Duration;

use kfd_sys::aql::{AmdQueue, FenceScope, Header, KernelDispatch, PacketType};

use super::rig::{Rig, address_of, answer, board, memory, output, refusal};
use crate::abi::{
    AgentInfo, EventKind, ExecutableState, FaultEvent, Profile, Rounding, Status, SymbolInfo,
};
use crate::boundary::{Outcome, Ptr};
use crate::runtime::Runtime;

const SCRATCH: &[u8] = include_bytes!("../../../thunk/tests/kernels/scratch-wave64.co");
const TRAPS: &[u8] = include_bytes!("../../../thunk/tests/kernels/traps.co");
const UNDEFINED: &[u8] = include_bytes!("../../../thunk/tests/kernels/undefined.co");
const PATIENCE: Duration = Duration::from_secs(60);

fn text(name: &str) -> Ptr<std::ffi::c_char> {
    memory(CString::new(name).unwrap().into_raw().expose_provenance() as u64)
}

impl Rig {
    fn executable(&self) -> u64 {
        output(|to| {
            self.create_executable(Profile::FULL, Rounding::NEAR, ExecutableState::UNFROZEN, to)
        })
        .unwrap()
    }

    fn add(&self, executable: u64, code: &[u8]) -> Outcome<u64> {
        let reader = output(|to| {
            self.read_memory(code.as_ptr().expose_provenance() as u64, code.len(), to)
        })?;
        self.load(executable, self.gpus[0], reader, Ptr::NULL)
            .map(|()| executable)
    }

    /// Runs groups of 64 with one pointer as their argument, and returns the completion signal.
    fn launch(&self, queue: u64, executable: u64, kernel: &str, groups: u32, pointer: u64) -> u64 {
        let name = text(&format!("{kernel}.kd"));
        let symbol =
            output(|to| self.symbol_by_name(executable, name, Some(self.gpus[0]), to)).unwrap();
        let arguments = self.alloc(self.cpu, 512).unwrap();
        memory(arguments).write(pointer).unwrap();
        // The hidden arguments: the count of groups, and then their size.
        memory(arguments + 8)
            .write([groups, 1, 1, 64 | 1 << 16, 1])
            .unwrap();
        let packet = KernelDispatch {
            header: Header::new(
                PacketType::KERNEL_DISPATCH,
                true,
                FenceScope::SYSTEM,
                FenceScope::SYSTEM,
            ),
            setup: 1,
            workgroup_size_x: 64,
            workgroup_size_y: 1,
            workgroup_size_z: 1,
            grid_size_x: 64 * groups,
            grid_size_y: 1,
            grid_size_z: 1,
            private_segment_size: answer(|to| {
                self.symbol_info(symbol, SymbolInfo::KERNEL_PRIVATE_SEGMENT_SIZE, to)
            })
            .unwrap(),
            kernel_object: answer(|to| self.symbol_info(symbol, SymbolInfo::KERNEL_OBJECT, to))
                .unwrap(),
            kernarg_address: arguments,
            completion_signal: self.make_signal(1).unwrap(),
            ..Default::default()
        };
        self.publish(queue, &packet).unwrap();
        packet.completion_signal
    }
}

#[test]
fn scratch_grows_and_above_the_limit_is_only_lent() {
    for page_kib in [4, 64] {
        let rig = Rig::new(&board(&["gfx1102"], page_kib), &[]);
        let (code, queue) = (
            rig.add(rig.executable(), SCRATCH).unwrap(),
            rig.queue(rig.gpus[0], (None, 0)).unwrap(),
        );
        let data = rig.alloc(rig.cpu, 4 * 192).unwrap();
        let run = |kernel, words: u32| {
            memory(data)
                .write_all((0..192).map(|item: u32| 7 * item))
                .unwrap();
            rig.await_value(rig.launch(queue, code, kernel, 3, data), 0);
            let wanted = Vec::from_iter((0..192).map(|item| item + 7 * item % words));
            assert_eq!(memory::<u32>(data).read_all(192).unwrap(), wanted);
            memory::<AmdQueue>(queue)
                .read()
                .unwrap()
                .scratch_backing_memory_byte_size
        };
        let small = run("scratch_small", 16);
        rig.set_scratch_limit(rig.gpus[0], small as usize).unwrap();
        assert_eq!(
            [run("scratch_large", 128), run("scratch_large", 128)],
            [0, 0]
        );
        let agent = rig.agent(rig.gpus[0]).unwrap();
        assert!(rig.idle_scratch(agent) > 0, "it is kept for the next loan");
        rig.make_room();
        assert_eq!(rig.idle_scratch(agent), 0);
        rig.set_scratch_limit(rig.gpus[0], 1 << 30).unwrap();
        let large = run("scratch_large", 128);
        assert!(small > 0 && large > 4 * small && run("scratch_small", 16) == large);
        rig.finish();
    }
}

#[test]
fn kernels_get_scratch_when_the_program_has_filled_the_vram() {
    let rig = Rig::new(&board(&["gfx1102"], 4), &[]);
    let (gpu, code) = (rig.gpus[0], rig.add(rig.executable(), SCRATCH).unwrap());
    let queues = [(); 3].map(|()| rig.queue(gpu, (None, 0)).unwrap());
    let data = queues.map(|_| rig.alloc(rig.cpu, 4 * 192).unwrap());
    for round in 0..2 {
        for bytes in [1 << 30, 32 << 20, 2 << 20] {
            while rig.alloc(gpu, bytes).is_ok() {}
        }
        let free: u64 = answer(|to| rig.agent_info(gpu, AgentInfo::MEMORY_AVAIL, to)).unwrap();
        assert!(free <= 2 << 20, "{free} bytes are free in round {round}");
        let signals = [0, 1, 2].map(|index| {
            memory(data[index]).write_all(0..192u32).unwrap();
            rig.launch(queues[index], code, "scratch_large", 3, data[index])
        });
        for (done, data) in signals.into_iter().zip(data) {
            rig.await_value(done, 0);
            let wanted = Vec::from_iter((0..192).map(|item| item + item % 128));
            assert_eq!(memory::<u32>(data).read_all(192).unwrap(), wanted);
        }
    }
    rig.finish();
}

#[test]
fn a_variable_of_the_programs_is_linked_in() {
    let rig = Rig::new(&board(&["gfx1102"], 16), &[]);
    let (code, words) = (rig.executable(), rig.alloc(rig.cpu, 8).unwrap());
    assert_eq!(
        refusal(rig.add(code, UNDEFINED), "\"elsewhere\""),
        Status::VARIABLE_UNDEFINED
    );
    rig.define(code, Some(rig.gpus[0]), text("elsewhere"), words, false)
        .unwrap();
    rig.add(code, UNDEFINED).unwrap();
    memory(words).write([19u32, 0]).unwrap();
    let queue = rig.queue(rig.gpus[0], (None, 0)).unwrap();
    rig.await_value(rig.launch(queue, code, "borrow", 1, words + 4), 0);
    assert_eq!(memory::<[u32; 2]>(words).read().unwrap(), [19, 19]);
    rig.finish();
}

#[test]
fn code_for_another_chip_or_cut_anywhere_is_refused() {
    let rig = Rig::new(&board(&["gfx1100"], 4), &[]);
    let code = rig.executable();
    let status = refusal(
        rig.add(code, TRAPS),
        "the GPU is gfx1100, and the code is for gfx1102",
    );
    assert_eq!(status, Status::INCOMPATIBLE_ARGUMENTS);
    for length in 1..TRAPS.len() {
        assert_eq!(
            rig.add(code, &TRAPS[..length]).unwrap_err().status,
            Status::INVALID_CODE_OBJECT
        );
    }
    rig.finish();
    let rig = Rig::new(
        &board(&["gfx1100"], 4),
        &[("HSA_OVERRIDE_GFX_VERSION", "11.0.2")],
    );
    rig.add(rig.executable(), TRAPS).unwrap();
    rig.finish();
}

fn send<T>(to: u64, value: T) {
    // SAFETY: it is the test's sender, which outlives the runtime's threads.
    _ = unsafe { &*std::ptr::with_exposed_provenance::<Sender<T>>(to as usize) }.send(value);
}

#[test]
fn a_trap_reaches_its_own_queues_callback_and_others_go_on() {
    extern "C" fn stopped(status: Status, queue: u64, to: u64) {
        send(to, (status, queue));
    }
    let rig = Rig::new(&board(&["gfx1102"], 4), &[]);
    let (code, out) = (
        rig.add(rig.executable(), TRAPS).unwrap(),
        rig.alloc(rig.cpu, 8).unwrap(),
    );
    let (sender, reports) = mpsc::channel::<(Status, u64)>();
    let mut sender = [sender];
    for kernel in ["aborts", "breaks", "aborts_by_message"] {
        let queue = rig
            .queue(rig.gpus[0], (Some(stopped), address_of(&mut sender)))
            .unwrap();
        rig.launch(queue, code, kernel, 1, out);
        assert_eq!(
            reports.recv_timeout(PATIENCE),
            Ok((Status::EXCEPTION, queue)),
            "{kernel}"
        );
    }
    rig.finish();
    assert!(reports.try_recv().is_err());
}

#[test]
fn destroying_a_queue_waits_for_its_callback_which_may_do_that_itself() {
    static STEPS: Mutex<Vec<&str>> = Mutex::new(Vec::new());
    extern "C" fn dawdles(_: Status, _: u64, to: u64) {
        send(to, ());
        thread::sleep(Duration::from_millis(50));
        STEPS.lock().unwrap().push("called");
    }
    extern "C" fn destroys(_: Status, queue: u64, pair: u64) {
        let [runtime, to] = memory::<[u64; 2]>(pair).read().unwrap();
        let runtime = memory::<&Runtime>(runtime).read().unwrap();
        runtime.destroy_queue(queue).unwrap();
        send(to, ());
    }
    let rig = Rig::new(&board(&["gfx1102"], 4), &[]);
    let code = rig.add(rig.executable(), TRAPS).unwrap();
    let (sender, calls) = mpsc::channel::<()>();
    let (mut sender, mut runtime) = ([sender], [*rig]);
    let mut pair = [address_of(&mut runtime), address_of(&mut sender)];
    let fail = |callback: extern "C" fn(Status, u64, u64), data| {
        let queue = rig.queue(rig.gpus[0], (Some(callback), data)).unwrap();
        rig.launch(queue, code, "aborts", 1, rig.alloc(rig.cpu, 8).unwrap());
        calls.recv_timeout(PATIENCE).unwrap();
        rig.destroy_queue(queue)
    };
    fail(dawdles, pair[1]).unwrap();
    assert_eq!(*STEPS.lock().unwrap(), ["called"]);
    refusal(fail(destroys, address_of(&mut pair)), "is no queue");
    rig.finish();
}

#[test]
fn a_page_fault_names_its_gpu_and_address_and_spares_the_other_gpu() {
    extern "C" fn listener(event: *const FaultEvent, to: u64) -> Status {
        // SAFETY: the runtime passes a whole event.
        let event = unsafe { *event };
        send(to, (event.kind, event.agent, event.address));
        Status::SUCCESS
    }
    const NOWHERE: u64 = 0x1234_5000;
    let rig = Rig::new(&board(&["gfx1102", "gfx1030"], 16), &[]);
    let (sender, events) = mpsc::channel::<(EventKind, u64, u64)>();
    let mut sender = [sender];
    rig.add_listener(Some(listener), address_of(&mut sender))
        .unwrap();
    let [faulty, other] = [0, 1].map(|index| rig.gpus[index]);
    let ends = [other, rig.cpu].map(|agent| (rig.alloc(agent, 64).unwrap(), agent));
    rig.transfer(ends[0], ends[1], 64).unwrap();

    let (code, queue) = (
        rig.add(rig.executable(), TRAPS).unwrap(),
        rig.queue(faulty, (None, 0)).unwrap(),
    );
    rig.launch(queue, code, "aborts", 1, NOWHERE + 8);
    assert_eq!(
        events.recv_timeout(PATIENCE),
        Ok((EventKind::GPU_MEMORY_FAULT_EVENT, faulty, NOWHERE))
    );
    rig.transfer(ends[1], ends[0], 64).unwrap();
    rig.finish();
    assert_eq!(
        Vec::from_iter(events.try_iter()),
        [(EventKind::SYSTEM_SHUTDOWN_EVENT, 0, 0)]
    );
}
