//! What amdgpu and amdkfd print, with dynamic debug off.

use std::fmt::Display;
use std::process;

use kfd_sys::Errno;
use kfd_thunk::rules::{Rule, Violation};

use super::{Level, Log};
use crate::Cpu;
use crate::engine::{Access, Client, PageFault};
use crate::kernel;
use crate::machine::Card;

/// The process's address space, as the GPU knows it.
const PASID: u32 = 0x8001;
const VMID: u32 = 8;

impl Log {
    /// An error that names no device.
    pub(crate) fn error(&self, text: impl Display) {
        self.print(Level::Error, format_args!("amdgpu: {text}"));
    }

    pub(crate) fn device_error(&self, card: &Card, text: impl Display) {
        self.device(Level::Error, card, text);
    }

    fn device(&self, level: Level, card: &Card, text: impl Display) {
        let again = if self.machine.has(kernel::LOG_PREFIX_DROPPED) {
            ""
        } else {
            "amdgpu: "
        };
        self.print(
            level,
            format_args!("amdgpu {}: {again}{text}", card.address),
        );
    }

    pub(super) fn amdgpu_probed(&self) {
        let board = &self.machine.board;
        let info = |text: &str| self.print(Level::Info, text);
        if board.cpu != Cpu::X86_64 {
            info("amdgpu: IO link not available for non x86 platforms");
        }
        info("amdgpu: Virtual CRAT table created for CPU");
        info("amdgpu: Topology: Add CPU node");
        for card in &self.machine.cards {
            let (gpu, id) = (&card.gpu, card.gpu.device_id);
            if !board.pcie_atomics {
                self.device(Level::Info, card, "PCIE atomic ops is not supported");
            }
            info(&format!(
                "[drm] Detected VRAM RAM={}M, BAR={}M",
                gpu.vram_bytes >> 20,
                gpu.bar_bytes >> 20
            ));
            info(&format!(
                "amdgpu: Topology: Add dGPU node [{id:#06x}:0x1002]"
            ));
            info(&format!("kfd kfd: amdgpu: added device 1002:{id:04x}"));
        }
    }

    /// Most rules are broken in silence.
    pub(crate) fn queue_refused(&self, violation: &Violation) {
        let Violation {
            rule,
            what,
            sent,
            wanted,
            ..
        } = *violation;
        self.error(match (rule, what) {
            (Rule::Percentage, _) => {
                "Queue percentage must be between 0 to KFD_MAX_QUEUE_PERCENTAGE"
            }
            (Rule::Priority, _) => "Queue priority must be between 0 to KFD_MAX_QUEUE_PRIORITY",
            (Rule::UserAddress, "ring_base_address") => "Can't access ring base address",
            (Rule::UserAddress, "read_pointer_address") => "Can't access read pointer",
            (Rule::UserAddress, "write_pointer_address") => "Can't access write pointer",
            (Rule::RingSize, _) => "Ring size must be a power of 2 or 0",
            (Rule::MetadataRingSize, _) => "Metadata ring size must be a power of 2 or 0",
            (Rule::WritePointerDevice, _) => "Queue memory allocated to wrong device",
            (Rule::WritePointerMemory, _) => "Failed to map wptr bo to GART",
            (Rule::SdmaEngine, _) => {
                let last = wanted.value().unwrap_or(0);
                return self.error(format_args!(
                    "sdma_engine_id {sent} exceeds maximum id of {last}"
                ));
            }
            _ => return,
        });
    }

    /// The scheduler would not take a queue that broke no rule.
    pub(crate) fn queue_not_scheduled(&self, sdma: bool, Errno(errno): Errno) {
        let owner = match self.machine.has(kernel::PID_IN_LOG) {
            true => format!("process pid {}", process::id()),
            false => format!("Pasid {PASID:#x}"),
        };
        let kind = u8::from(sdma);
        self.error(format_args!(
            "{owner} DQM create queue type {kind} failed. ret -{errno}"
        ));
    }

    pub(crate) fn mes_timed_out(&self, card: &Card, doorbell: u64) {
        // The driver counts in 32-bit words from the start of the BAR.
        let word = 0x1000 + doorbell / 4;
        self.device_error(card, "MES failed to respond to msg=ADD_QUEUE");
        self.device_error(
            card,
            format_args!("failed to add hardware queue to MES, doorbell={word:#x}"),
        );
        self.device_error(
            card,
            "MES might be in unrecoverable state, issue a GPU reset",
        );
    }

    pub(crate) fn gpu_was_reset(&self, card: &Card) {
        self.device(Level::Info, card, "GPU reset begin!");
        self.device(Level::Info, card, "GPU reset succeeded, trying to resume");
        self.print(Level::Info, "[drm] VRAM is lost due to GPU reset!");
        self.device(Level::Info, card, "GPU reset(1) succeeded!");
    }

    pub(crate) fn trap_area_overrun(&self) {
        self.print(
            Level::Alert,
            "Unable to handle kernel NULL pointer dereference at virtual address 0000000000000002",
        );
        self.print(
            Level::Alert,
            "Internal error: Oops: 0000000096000044 [#1] SMP",
        );
        self.print(Level::Warning, "Call trace:");
        for function in [
            "kfd_process_device_init_vm",
            "kfd_ioctl_acquire_vm",
            "kfd_ioctl",
        ] {
            self.print(Level::Warning, format_args!(" {function}+0x0/0x0 [amdgpu]"));
        }
    }

    pub(crate) fn page_fault(&self, card: &Card, fault: PageFault) {
        let say = |text: String| self.device_error(card, text);
        let (page, pid, major) = (fault.address & !0xfff, process::id(), card.gpu.gfx.major);
        let (write, missing) = (
            u32::from(fault.access == Access::Write),
            u32::from(fault.missing),
        );
        let permissions = missing
            | match fault.access {
                Access::Read => 2,
                Access::Write => 4,
                Access::Execute => 8,
            };
        let (name, client) = match fault.client {
            Client::Fetcher => ("CPF", 4),
            Client::Dispatcher => ("CPC", 5),
            Client::Vectors => ("TCP", 8),
            Client::Instructions => ("SQC (inst)", 9),
            Client::Scalars => ("SQC (data)", 10),
            Client::Sdma => ("SDMA0", 13),
        };
        if major == 8 {
            let status = permissions | client << 12 | write << 24 | VMID << 25;
            let (page, verb) = (page >> 12, if write == 1 { "write" } else { "read" });
            say("GPU fault detected: 146 0x00000000".to_owned());
            say(format!(
                "  VM_CONTEXT1_PROTECTION_FAULT_ADDR   0x{page:08X}"
            ));
            say(format!(
                "  VM_CONTEXT1_PROTECTION_FAULT_STATUS 0x{status:08X}"
            ));
            return say(format!(
                "VM fault ({permissions:#04x}, vmid {VMID}, pasid {PASID}) at page {page}, \
                 {verb} from '{name}' (0x00000000) ({client})"
            ));
        }

        let (hub, source, register) = match major {
            9 => ("[gfxhub0] no-retry", "IH client 0x1b (UTCL2)", "VM"),
            10 => ("[gfxhub]", "client 0x1b (UTCL2)", "GCVM"),
            _ => ("[gfxhub]", "client 10", "GCVM"),
        };
        let ring = permissions << 3;
        let status =
            missing << 1 | permissions << 4 | missing << 8 | client << 9 | write << 18 | VMID << 20;
        say(format!(
            "{hub} page fault (src_id:0 ring:{ring} vmid:{VMID} pasid:{PASID})"
        ));
        say(format!(
            " in process kfd-sim pid {pid} thread kfd-sim pid {pid})"
        ));
        say(format!(
            "  in page starting at address {page:#018x} from {source}"
        ));
        say(format!(
            "{register}_L2_PROTECTION_FAULT_STATUS:0x{status:08X}"
        ));
        say(format!("\t Faulty UTCL2 client ID: {name} ({client:#x})"));
        for (field, value) in [
            ("MORE_FAULTS", 0),
            ("WALKER_ERROR", missing),
            ("PERMISSION_FAULTS", permissions),
            ("MAPPING_ERROR", missing),
            ("RW", write),
        ] {
            say(format!("\t {field}: {value:#x}"));
        }
    }
}
