//! The GPU's firmware or one of the kernel's rings has stopped answering.

use super::{Cause, Context, Finding, Id};
use crate::knowledge::context::Source;

entries! {
    MesTimeout "mes-timeout" {
        "The MES scheduler firmware stopped answering",
        "From gfx11, the driver asks MES to add and remove queues. The arguments had been accepted \
         by then. MES reads its requests from system memory, so broken DMA looks the same as a \
         firmware hang.",
        "Update linux-firmware and the kernel together, and reboot.",
        example: "kfdprobe --sim orion-o6 --inject mes-timeout"
    }
    HiqTimeout "hiq-timeout" {
        "The hardware scheduler could not preempt its queues",
        "Before gfx11, the driver waits 9 seconds for the scheduler's fence and then gives ETIME. \
         The fence is in system memory, so broken DMA looks the same as a hang.",
        "Update linux-firmware and the kernel together, and reboot."
    }
    RingTimeout "ring-timeout" {
        "A job on a kernel ring did not finish in time",
        "The GPU had started, and a graphics, compute or copy job that the kernel scheduled then \
         hung. The driver resets the ring or the GPU. ROCm's own queues are not kernel rings, but \
         they suffer the reset.",
        "Look at the process that the log names, and update Mesa, linux-firmware and the kernel."
    }
}

/// The scheduler that did not answer.
pub(crate) enum SchedulerTimeout {
    Mes,
    Hiq,
}

impl Cause for SchedulerTimeout {
    fn finding(self, cx: Context<'_>) -> Finding {
        let update = "Update linux-firmware and the kernel together, and reboot: the scheduler may not recover by itself.";
        let finding = match self {
            Self::Mes => Id::MesTimeout.error("The GPU's MES scheduler did not answer the driver."),
            Self::Hiq => {
                Id::HiqTimeout.error("The GPU's hardware scheduler could not preempt its queues.")
            }
        };
        match (cx.source, self) {
            (Source::Log, Self::Mes) => finding
                .inferred("No fault comes just before it in the input. A hung shader, broken DMA and a bug in the firmware all look like this.")
                .remedy(update)
                .remedy("If it happens as queues are removed, amdgpu.cwsr_enable=0 is a reported workaround. Running shaders can then not be preempted."),
            (Source::Log, Self::Hiq) => finding
                .inferred("It usually stays stuck, so the cause is whatever ran before the first timeout.")
                .remedy("Reboot, and look for the workload or fault that came just before.")
                .remedy(update),
            _ => finding
                .inferred("The arguments are not to blame. Either the firmware has hung, or it cannot read the driver's request or write its answer, which are both in system memory.")
                .remedies(cx.try_as_root())
                .remedy(update)
                .remedies(cx.try_passthrough()),
        }
    }
}

pub(crate) struct RingTimeout<'a> {
    pub ring: &'a str,
    pub process: Option<&'a str>,
}

impl Cause for RingTimeout<'_> {
    fn finding(self, _: Context<'_>) -> Finding {
        let whose = self
            .process
            .map_or(String::new(), |name| format!(" of {name}'s"));
        Id::RingTimeout.error(format!("A job{whose} on the ring {} did not finish in time.", self.ring))
            .inferred("The kernel's rings run graphics, Vulkan, video and its own copies. ROCm's queues are not among them, but suffer the reset.")
            .remedy("Update that program's driver (usually Mesa), linux-firmware and the kernel.")
            .remedy("If the job is only long, raise amdgpu.lockup_timeout.")
    }
}
