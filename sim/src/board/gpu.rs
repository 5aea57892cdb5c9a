//! GPUs, as data.

use kfd_thunk::Gfx;

/// A graphics card. An APU is modelled as if it were one.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Gpu {
    /// Its instruction set, from which its scheduler, doorbells and packets follow.
    pub gfx: Gfx,
    /// The driver's name for the chip.
    pub name: &'static str,
    /// Its PCI device id.
    pub device_id: u16,
    /// Compute units, over all XCCs.
    pub compute_units: u32,
    /// Shader engines, over all XCCs.
    pub shader_engines: u32,
    /// Compute dies.
    pub xccs: u8,
    /// Copy engines for PCIe.
    pub sdma_engines: u8,
    /// Copy engines for XGMI.
    pub xgmi_sdma_engines: u8,
    /// User queues on each copy engine.
    pub sdma_queues_per_engine: u8,
    /// The size of its memory.
    pub vram_bytes: u64,
    /// The size of the window through which the CPU sees that memory.
    pub bar_bytes: u64,
    /// A device cgroup denies it to the process: sysfs gives `EPERM`, and it has no aperture.
    pub hidden: bool,
}

/// Target, name, device id, CUs, shader engines, XCCs, [SDMA, XGMI SDMA, queues on each], GiB.
type Row = (Gfx, &'static str, u16, u32, u32, u8, [u8; 3], u64);

#[rustfmt::skip]
const TABLE: [Row; 12] = [
    (Gfx::new(8, 0, 2),  "tonga",          0x6939,  28,  4, 1, [2,  0, 2],   4), // R9 380
    (Gfx::new(8, 0, 3),  "polaris10",      0x67df,  36,  4, 1, [2,  0, 2],   8), // RX 580
    (Gfx::new(9, 0, 6),  "vega20",         0x66af,  60,  4, 1, [2,  0, 8],  16), // Radeon VII
    (Gfx::new(9, 0, 10), "aldebaran",      0x740f, 104,  8, 1, [2,  3, 8],  64), // MI210
    (Gfx::new(9, 4, 2),  "ip discovery",   0x74a1, 304, 32, 8, [2, 14, 8], 192), // MI300X
    (Gfx::new(10, 3, 0), "sienna_cichlid", 0x73bf,  80,  4, 1, [4,  0, 8],  16), // RX 6900 XT
    (Gfx::new(11, 0, 0), "ip discovery",   0x744c,  96,  6, 1, [2,  0, 6],  24), // RX 7900 XTX
    (Gfx::new(11, 0, 2), "ip discovery",   0x7480,  32,  2, 1, [2,  0, 6],   8), // RX 7600M XT
    (Gfx::new(11, 0, 3), "ip discovery",   0x15bf,  12,  1, 1, [1,  0, 6],   2), // Radeon 780M
    (Gfx::new(11, 5, 1), "ip discovery",   0x1586,  40,  2, 1, [1,  0, 6],  32), // Radeon 8060S
    (Gfx::new(12, 0, 0), "ip discovery",   0x7590,  32,  2, 1, [2,  0, 6],  16), // RX 9060 XT
    (Gfx::new(12, 0, 1), "ip discovery",   0x7550,  64,  4, 1, [2,  0, 6],  16), // RX 9070 XT
];

impl Gpu {
    /// One card of every built-in kind, each with a large BAR.
    pub fn all() -> Vec<Self> {
        let card =
            |(gfx, name, device_id, compute_units, shader_engines, xccs, sdma, gib): Row| Self {
                gfx,
                name,
                device_id,
                compute_units,
                shader_engines,
                xccs,
                sdma_engines: sdma[0],
                xgmi_sdma_engines: sdma[1],
                sdma_queues_per_engine: sdma[2],
                vram_bytes: gib << 30,
                bar_bytes: gib.next_power_of_two() << 30,
                hidden: false,
            };
        TABLE.map(card).into()
    }

    /// The built-in card with this chip.
    pub fn of(gfx: Gfx) -> Option<Self> {
        Self::all().into_iter().find(|gpu| gpu.gfx == gfx)
    }

    /// Whether the CPU can see all of its memory.
    pub fn has_large_bar(&self) -> bool {
        self.bar_bytes >= self.vram_bytes
    }

    /// As in sysfs's `capability`. Tonga has gfx7's.
    pub(crate) fn doorbell_type(&self) -> u32 {
        match self.gfx {
            Gfx { major: 9.., .. } => kfd_sys::sysfs::DOORBELL_TYPE_2_0,
            Gfx {
                major: 8,
                stepping: 1 | 3,
                ..
            } => kfd_sys::sysfs::DOORBELL_TYPE_1_0,
            _ => kfd_sys::sysfs::DOORBELL_TYPE_PRE_1_0,
        }
    }

    /// The hardware slots that the driver leaves for user compute queues.
    pub(crate) fn compute_slots(&self) -> u32 {
        if self.gfx.has_mes() { 8 } else { 24 }
    }

    pub(crate) fn has_svm(&self) -> bool {
        self.gfx.major >= 9
    }

    /// The first address that its page tables cannot hold.
    pub(crate) fn address_space_end(&self) -> u64 {
        if self.gfx.major >= 9 {
            1 << 48
        } else {
            1 << 40
        }
    }
}
