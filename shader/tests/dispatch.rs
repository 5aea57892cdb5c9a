//! Dispatches of a few instructions, on a GPU that is one array of bytes.
#![allow(unsafe_code)]

use std::alloc::{GlobalAlloc, Layout, System};
use std::cell::Cell;
use std::mem::offset_of;

use kfd_shader::{Bus, Client, Dispatch, Fault, Gpu, Progress, Queue, Stop, TrapHandler};
use kfd_sys::Plain;
use kfd_sys::aql::{
    AmdQueue, AmdSignal, KernelCodeProperties, KernelDescriptor, KernelDispatch, QueueProperties,
};
use kfd_sys::kfd::ExceptionCode;

const KERNEL: u64 = 0x100;
const CODE: u64 = 0x200;
const HANDLER: u64 = 0x400;
/// A kernel has this address in s[0:1].
const OUT: u64 = 0x600;
const AMD_QUEUE: u64 = 0x700;
const SIGNAL: u64 = 0x800;
const SCRATCH: u64 = 0x1000;
const VALUE: u64 = SIGNAL + offset_of!(AmdSignal, value) as u64;

const S_ENDPGM: u32 = 0xbfb0_0000;
const S_TRAP: u32 = 0xbf90_0000;
const UNKNOWN: u32 = 0xbfff_0000;
/// `global_store_b32 v0, v1, s[0:1]`, and with this added, `offset:4`.
const STORE: [u32; 2] = [0xdc6a_0000, 0x100];
const ILLEGAL: Stop = Stop::Exception(ExceptionCode::QUEUE_WAVE_ILLEGAL_INSTRUCTION);
const VIOLATION: Stop = Stop::Exception(ExceptionCode::QUEUE_WAVE_MEMORY_VIOLATION);

struct Card {
    bytes: Vec<u8>,
    log: Vec<String>,
    queue: Queue,
    packet: KernelDispatch,
}

impl Card {
    /// With one work-item of a kernel that has eight VGPRs and may have scratch.
    fn new(code: &[u32]) -> Self {
        let gpu = Gpu {
            engines: 2,
            compute_units: 32,
            vgprs_per_simd: 1024,
            has_scalar_floats: false,
        };
        let mut card = Self {
            bytes: vec![0; 0x2000],
            log: Vec::new(),
            queue: Queue {
                gpu,
                descriptor: Some(AMD_QUEUE),
                doorbell: 9,
                trap_handler: None,
                is_privileged: false,
            },
            packet: KernelDispatch {
                setup: 1,
                workgroup_size_x: 1,
                workgroup_size_y: 1,
                workgroup_size_z: 1,
                grid_size_x: 1,
                grid_size_y: 1,
                grid_size_z: 1,
                kernel_object: KERNEL,
                kernarg_address: OUT,
                ..Default::default()
            },
        };
        card.describe(0, KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32);
        card.load(CODE, code);
        card
    }

    fn describe(&mut self, rsrc1: u32, properties: KernelCodeProperties) {
        let kernel = KernelDescriptor {
            kernel_code_entry_byte_offset: (CODE - KERNEL) as i64,
            compute_pgm_rsrc1: rsrc1,
            compute_pgm_rsrc2: 2 << 1 | 1,
            kernel_code_properties: properties
                | KernelCodeProperties::ENABLE_SGPR_KERNARG_SEGMENT_PTR,
            ..Default::default()
        };
        self.put(KERNEL, kernel);
    }

    fn load(&mut self, address: u64, code: &[u32]) {
        (address..)
            .step_by(4)
            .zip(code)
            .for_each(|(address, &word)| self.put(address, word));
    }

    fn handle(&mut self, code: &[u32]) {
        self.load(HANDLER, code);
        self.queue.trap_handler = Some(TrapHandler {
            code: HANDLER,
            data: 0x7777,
        });
    }

    fn put(&mut self, address: u64, value: impl Plain) {
        self.write(Client::Firmware, address, value.as_bytes())
            .unwrap();
    }

    fn get<T: Plain>(&self, address: u64) -> T {
        T::from_bytes(&self.bytes[address as usize..])
    }

    /// One slot of 256 bytes on each engine.
    fn lend_scratch(&mut self, queue_properties: QueueProperties) {
        let queue = AmdQueue {
            compute_tmpring_size: 1 << 12 | 1,
            scratch_backing_memory_location: SCRATCH,
            scratch_wave64_lane_byte_size: 4,
            queue_inactive_signal: SIGNAL,
            queue_properties,
            ..Default::default()
        };
        self.put(AMD_QUEUE, queue);
        self.packet.private_segment_size = 8;
    }

    fn dispatch(&self) -> Dispatch {
        Dispatch::new(self.queue, self.packet, 0, 0)
    }

    fn run(&mut self) -> Result<Progress, Stop> {
        self.dispatch().run(self, u64::MAX)
    }

    fn place(&mut self, address: u64, length: usize) -> Result<&mut [u8], Fault> {
        let rest = self.bytes.get_mut(address as usize..).ok_or(Fault)?;
        rest.get_mut(..length).ok_or(Fault)
    }
}

impl Bus for Card {
    fn read(&mut self, _: Client, address: u64, into: &mut [u8]) -> Result<(), Fault> {
        self.place(address, into.len())
            .map(|place| into.copy_from_slice(place))
    }

    fn write(&mut self, _: Client, address: u64, from: &[u8]) -> Result<(), Fault> {
        self.place(address, from.len())
            .map(|place| place.copy_from_slice(from))
    }

    fn update(
        &mut self,
        address: u64,
        bytes: usize,
        change: &dyn Fn(u64) -> u64,
    ) -> Result<u64, Fault> {
        let place = self.place(address, bytes)?;
        let old = u64::from_bytes(place);
        place.copy_from_slice(&change(old).as_bytes()[..bytes]);
        Ok(old)
    }

    fn signal_event(&mut self, event_id: u32) {
        self.log.push(format!("event {event_id}"));
    }

    fn message(&mut self, data: u32, is_privileged: bool) -> Result<(), Fault> {
        self.log.push(format!("message {data}, {is_privileged}"));
        Ok(())
    }

    fn clock(&mut self) -> u64 {
        0
    }

    fn remark(&mut self, text: &str) {
        self.log.push(text.to_owned());
    }
}

#[test]
fn what_cannot_be_run_stops_the_wave_and_is_named() {
    #[rustfmt::skip]
    let cases: [(&[u32], Stop, &str); 7] = [
        (&[UNKNOWN], ILLEGAL, "BFFF0000 at 0x200 is illegal or not modelled"),
        (&[0xd836_0000, 0], ILLEGAL, "D8360000 00000000 at 0x200 is illegal or not modelled"),
        (&[0x7e10_0280], ILLEGAL, "7E100280 (v_mov_b32_e32 v8, 0) at 0x200 goes past the wave's 8 VGPRs"),
        (&[0xa000_0000], ILLEGAL, "A0000000 (s_add_f32 s0, s0, s0) at 0x200 came with gfx11.5"),
        (&[S_TRAP | 2], Stop::Exception(ExceptionCode::QUEUE_WAVE_ABORT), "BF900002 (s_trap 2) at 0x200 traps"),
        (&[0xdc69_0004, 0x7c_0000], VIOLATION, "DC690004 007C0000 (scratch_store_b32 off, v0, off offset:4) \
            at 0x200 reaches 0x4, past a lane's 0x0 bytes of scratch"),
        (&[0xdc52_0000, 0x7c_0000], VIOLATION, "DC520000 007C0000 (global_load_b32 v0, v[0:1], off) \
            at 0x200 reaches 0xbaadf00d00000000, which is in no aperture"),
    ];
    for (code, stop, line) in cases {
        let mut card = Card::new(&[code, &STORE, &[S_ENDPGM]].concat());
        assert_eq!(card.run(), Err(stop), "{line}");
        assert_eq!(card.log, [format!("instruction {line}")]);
        assert_eq!(card.get::<u32>(OUT), 0);
    }
}

#[test]
fn a_float_mode_that_is_not_modelled_is_refused() {
    const FP16_OVFL: u32 = 1 << 26;
    let mut card = Card::new(&[0x0604_0702, S_ENDPGM]);
    assert_eq!(card.run(), Ok(Progress::Done));
    card.describe(FP16_OVFL, KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32);
    assert_eq!(card.run(), Err(ILLEGAL));
}

#[test]
fn a_handler_learns_of_a_trap_and_can_return_past_it() {
    let mut card = Card::new(&[S_TRAP | 7, S_ENDPGM]);
    #[rustfmt::skip]
    card.handle(&[
        0x7e02_026d, STORE[0], STORE[1],     // v_mov_b32 v1, ttmp1
        0x7e02_027a, STORE[0] + 4, STORE[1], // v_mov_b32 v1, ttmp14
        0x806c_846c,                         // s_add_u32 ttmp0, ttmp0, 4
        0xbe80_4a6c,                         // s_rfe_b64 ttmp[0:1]
    ]);
    assert_eq!(card.run(), Ok(Progress::Done));
    assert_eq!((card.get(OUT), card.log), ([7u32 << 16, 0x7777], vec![]));
}

#[test]
fn a_handler_learns_of_an_exception_and_can_report_it_and_halt() {
    let mut card = Card::new(&[UNKNOWN, S_ENDPGM]);
    #[rustfmt::skip]
    card.handle(&[
        0xb882_f803,                     // s_getreg_b32 s2, hwreg(HW_REG_TRAPSTS)
        0x7e02_0202, STORE[0], STORE[1], // v_mov_b32 v1, s2
        0xbefd_4c80,                     // s_sendmsg_rtn_b32 m0, sendmsg(MSG_RTN_GET_DOORBELL)
        0xbfb6_0001,                     // s_sendmsg sendmsg(MSG_INTERRUPT)
        0xbf82_0001,                     // s_sethalt 1
        0xbe80_4a6c,                     // s_rfe_b64 ttmp[0:1]
    ]);
    assert_eq!(card.run(), Err(Stop::Halted));
    assert_eq!(card.get::<u32>(OUT), 1 << 11);
    assert_eq!(card.log[1..], ["message 9, true"]);
}

#[test]
fn a_debug_trap_with_no_handler_does_nothing() {
    assert_eq!(Card::new(&[S_TRAP | 3, S_ENDPGM]).run(), Ok(Progress::Done));
}

#[test]
fn lent_scratch_is_handed_back_before_the_dispatch_is_done() {
    let mut card = Card::new(&[S_ENDPGM]);
    card.lend_scratch(QueueProperties::USE_SCRATCH_ONCE);
    card.put(
        SIGNAL,
        AmdSignal {
            event_mailbox_ptr: OUT,
            event_id: 5,
            ..Default::default()
        },
    );
    let mut dispatch = card.dispatch();
    for _ in 0..2 {
        assert_eq!(dispatch.run(&mut card, 100), Ok(Progress::Waiting));
    }
    assert_eq!(
        [VALUE, OUT].map(|address| card.get::<u64>(address)),
        [512, 5]
    );
    card.lend_scratch(QueueProperties::empty());
    assert_eq!(dispatch.run(&mut card, 100), Ok(Progress::Done));
    assert_eq!(card.log, ["event 5"]);
}

#[test]
fn a_group_must_fit_the_chips_registers() {
    let mut card = Card::new(&[S_ENDPGM]);
    // 32 waves of 192 registers, on four SIMDs.
    card.describe(192 / 8 - 1, KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32);
    card.packet.workgroup_size_x = 1024;
    let refusal = ExceptionCode::QUEUE_PACKET_DISPATCH_REGISTER_INVALID;
    assert_eq!(card.run(), Err(Stop::Exception(refusal)));
    card.queue.gpu.vgprs_per_simd = 1536;
    assert_eq!(card.run(), Ok(Progress::Done));
}

#[test]
fn random_words_run_or_stop_and_never_panic() {
    let mut state = 0x9e37_79b9_7f4a_7c15_u64;
    let mut random = move || {
        state ^= state << 13;
        state ^= state >> 7;
        state ^= state << 17;
        (state >> 16) as u32
    };
    let (mut ran, mut stopped) = (0, 0);
    for round in 0..20_000 {
        let (lanes, mut code) = (32 << (round % 2), Vec::new());
        while code.len() < 16 {
            let words = [
                random() & (random() | 0xffff_0000),
                random() & random(),
                random(),
            ];
            let length = kfd_shader::disassemble(&words, lanes).map_or(0, |(_, length)| length);
            code.extend(&words[..length]);
        }
        let mut card = Card::new(&code);
        let wave32 = KernelCodeProperties::ENABLE_WAVEFRONT_SIZE32;
        card.describe(
            random() & 0xff_f000 | 63,
            if lanes == 32 {
                wave32
            } else {
                KernelCodeProperties::empty()
            },
        );
        card.lend_scratch(QueueProperties::empty());
        (
            card.packet.private_segment_size,
            card.packet.group_segment_size,
        ) = (4, random() % 256);
        (card.packet.workgroup_size_x, card.packet.grid_size_x) = (lanes as u16, 1 + random() % 64);
        (card.queue.gpu.has_scalar_floats, card.queue.is_privileged) = (true, true);
        let mut dispatch = card.dispatch();
        stopped += u64::from(dispatch.run(&mut card, 100).is_err());
        ran += card
            .log
            .iter()
            .filter(|line| !line.contains("at 0x200 "))
            .count();
    }
    assert!(
        ran > 10_000 && stopped > 10_000,
        "{ran} got further, and {stopped} stopped"
    );
}

/// Keeps each thread's bytes in use, and the most that there have been.
struct Scales;

thread_local!(static BYTES: Cell<(isize, isize)> = const { Cell::new((0, 0)) });

fn weigh(change: isize) {
    let (now, most) = BYTES.get();
    BYTES.set((now + change, most.max(now + change)));
}

// SAFETY: it only counts what it passes on to the system's allocator.
unsafe impl GlobalAlloc for Scales {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        weigh(layout.size() as isize);
        // SAFETY: the caller has the same duties.
        unsafe { System.alloc(layout) }
    }

    unsafe fn dealloc(&self, pointer: *mut u8, layout: Layout) {
        weigh(-(layout.size() as isize));
        // SAFETY: the caller has the same duties.
        unsafe { System.dealloc(pointer, layout) }
    }
}

#[global_allocator]
static SCALES: Scales = Scales;

#[test]
fn memory_does_not_grow_with_the_grid() {
    let peak = |groups: u32| {
        // ds_store_b32 v0, v0; s_barrier
        let mut card = Card::new(&[0xd834_0000, 0, 0xbfbd_0000, S_ENDPGM]);
        (card.packet.workgroup_size_x, card.packet.grid_size_x) = (64, 64 * groups);
        card.packet.group_segment_size = 1024;
        let mut dispatch = card.dispatch();
        BYTES.set((0, 0));
        assert_eq!(dispatch.run(&mut card, u64::MAX), Ok(Progress::Done));
        assert_eq!(dispatch.instructions(), 3 * 2 * u64::from(groups));
        BYTES.get().1
    };
    assert_eq!(peak(20_000), peak(1));
}
