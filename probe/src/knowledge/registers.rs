//! Decoding the registers that the kernel prints in hex.

fn bits(value: u64, lowest: u32, width: u32) -> u64 {
    value >> lowest & ((1 << width) - 1)
}

/// The status of a GPU page fault.
#[derive(Debug, Default, PartialEq)]
pub(crate) struct FaultStatus {
    pub client_id: u64,
    pub is_write: bool,
    pub vmid: u64,
    /// Which rights the page lacked, one bit each: valid, read, write, execute.
    pub permission_faults: Option<u64>,
    pub more_faults: Option<u64>,
    pub walker_error: Option<u64>,
    pub mapping_error: Option<u64>,
    /// Before gfx9, which of the protections was violated.
    pub protections: Option<u64>,
}

impl FaultStatus {
    /// `VM_L2_PROTECTION_FAULT_STATUS`, whose low 24 bits are the same from gfx9 to gfx12. The
    /// hardware latches one fault at a time, and zero means that it latched none.
    pub(crate) fn from_gfx9(status: u64) -> Option<Self> {
        (status != 0).then(|| Self {
            more_faults: Some(bits(status, 0, 1)),
            walker_error: Some(bits(status, 1, 3)),
            permission_faults: Some(bits(status, 4, 4)),
            mapping_error: Some(bits(status, 8, 1)),
            client_id: bits(status, 9, 9),
            is_write: bits(status, 18, 1) != 0,
            vmid: bits(status, 20, 4),
            protections: None,
        })
    }

    /// `VM_CONTEXT1_PROTECTION_FAULT_STATUS`.
    pub(crate) fn from_gfx8(status: u64) -> Option<Self> {
        (status != 0).then(|| Self {
            protections: Some(bits(status, 0, 8)),
            client_id: bits(status, 12, 9),
            is_write: bits(status, 24, 1) != 0,
            vmid: bits(status, 25, 4),
            ..Self::default()
        })
    }

    /// What was wrong with the page.
    pub(crate) fn reason(&self) -> Option<&'static str> {
        if self.walker_error > Some(0) || self.mapping_error > Some(0) {
            return Some("the walk of the page tables failed");
        }
        Some(match self.permission_faults? {
            0 => return None,
            faults if faults & 1 != 0 => "the page is not mapped",
            faults if faults & 8 != 0 => "the page is not executable",
            faults if faults & 4 != 0 => "the page is read-only",
            _ => "the page is not readable",
        })
    }
}

/// The name of a client of the graphics hub, as far as it is the same from gfx9 to gfx12. The
/// SDMA engines joined this hub with gfx10, whose registers start with `GC`.
pub(crate) fn gfxhub_client(id: u64, is_gfx10_or_later: bool) -> Option<&'static str> {
    Some(match id {
        4 => "CPF",
        5 => "CPC",
        6 => "CPG",
        7 => "RLC",
        8 => "TCP",
        9 => "SQC (inst)",
        10 => "SQC (data)",
        11 => "SQG",
        13 if is_gfx10_or_later => "SDMA0",
        14 if is_gfx10_or_later => "SDMA1",
        15 if is_gfx10_or_later => "GCR",
        _ => return None,
    })
}

/// What a client does, by the start of its name. `TC` is also gfx8's.
pub(crate) fn client_role(name: &str) -> Option<&'static str> {
    #[rustfmt::skip]
    const ROLES: [(&str, &str); 9] = [
        ("SQC (inst)", "a shader's instruction fetch"),
        ("SQC (data)", "a shader's scalar access, as to its arguments"),
        ("TC",         "a shader's vector access"),
        ("CPF",        "the command processor's fetch from a ring"),
        ("CPC",        "the compute command processor"),
        ("CPG",        "the graphics command processor"),
        ("SDM",        "a copy engine"),
        ("CB",         "the rendering of colour or depth"),
        ("VCN",        "the video engine"),
    ];
    let role = ROLES.iter().find(|(start, _)| name.starts_with(start));
    role.map(|&(_, role)| role)
}

/// arm64's exception syndrome register.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Esr(pub u64);

impl Esr {
    pub(crate) const SERROR: u64 = 0x2f;
    pub(crate) const BREAKPOINT: u64 = 0x3c;
    pub(crate) const ALIGNMENT: u64 = 0x21;

    pub(crate) fn class(self) -> u64 {
        bits(self.0, 26, 6)
    }

    fn is_data_abort(self) -> bool {
        matches!(self.class(), 0x24 | 0x25)
    }

    /// The fault status code of an abort.
    pub(crate) fn fsc(self) -> Option<u64> {
        (self.is_data_abort() || matches!(self.class(), 0x20 | 0x21)).then(|| bits(self.0, 0, 6))
    }

    pub(crate) fn is_write(self) -> Option<bool> {
        self.is_data_abort().then(|| bits(self.0, 6, 1) != 0)
    }

    pub(crate) fn describe(self) -> String {
        let class = match self.class() {
            0x00 => "an undefined instruction",
            0x20 | 0x21 => "an instruction abort",
            0x24 => "a data abort in a program",
            0x25 => "a data abort in the kernel",
            Self::BREAKPOINT => "a breakpoint, which is how BUG() traps",
            Self::SERROR => return format!("an SError{}", self.severity()),
            other => return format!("an exception of class {other:#x}"),
        };
        let status = self.fsc().map(|fsc| match fsc {
            0x00..=0x03 => "an address size fault",
            0x04..=0x07 => "a translation fault",
            0x08..=0x0b => "an access flag fault",
            0x0c..=0x0f => "a permission fault",
            0x10 | 0x14..=0x17 => "an external abort (the bus refused the access)",
            Self::ALIGNMENT => "an alignment fault",
            0x35 => "an atomic access that this memory does not support",
            _ => "a rare fault",
        });
        match (status, self.is_write()) {
            (Some(status), Some(true)) => format!("{class}: {status} on a write"),
            (Some(status), Some(false)) => format!("{class}: {status} on a read"),
            (Some(status), None) => format!("{class}: {status}"),
            (None, _) => class.into(),
        }
    }

    fn severity(self) -> &'static str {
        match (bits(self.0, 24, 1), bits(self.0, 0, 6), bits(self.0, 10, 3)) {
            (1, ..) => " with a syndrome that only the CPU's maker defines",
            (_, 0x11, 0) => " that could not be contained",
            (_, 0x11, 1) => " from which the CPU cannot recover",
            _ => "",
        }
    }
}

#[test]
fn a_gfx8_status_agrees_with_the_kernels_own_words() {
    // "VM fault (0x02, vmid 1, pasid 0) at page 1568768, read from 'TC0' (0x54433000) (72)"
    let status = FaultStatus::from_gfx8(0x0204_8002).unwrap();
    assert_eq!((status.protections, status.vmid), (Some(2), 1));
    assert_eq!((status.is_write, status.client_id), (false, 72));
    assert_eq!(FaultStatus::from_gfx9(0), None);
}

#[test]
fn a_syndrome_reads_as_a_phrase() {
    let phrases = [0x9600_0061, 0x9200_0010, 0xbe00_0011, 0xbf00_0002].map(|e| Esr(e).describe());
    let expected = [
        "a data abort in the kernel: an alignment fault on a write",
        "a data abort in a program: an external abort (the bus refused the access) on a read",
        "an SError that could not be contained",
        "an SError with a syndrome that only the CPU's maker defines",
    ];
    assert_eq!(phrases, expected);
}
