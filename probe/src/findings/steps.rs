//! The probe's own steps.

section! {
    "The probe's own steps"

    StepFailed "step-failed" {
        "A step failed, and nothing shows why",
        "A call gave an error for which the probe has no rule. The finding has the call, its errno \
         and the kernel log of that stage.",
        "Run the check again as root with -v, and report the output."
    }
    StepHung "step-hung" {
        "A step did not return",
        "The step was still running after 12 seconds, which is longer than any of the driver's own \
         timeouts. A thread that is stuck in the driver cannot be killed, so the probe leaves it.",
        "Save dmesg, then reboot.",
        example: "kfdprobe --sim orion-o6 --inject lockup"
    }
    StepCrashed "step-crashed" {
        "The process that took a step was killed",
        "A signal ended the probe's worker. SIGBUS at an access to the card means that the bus \
         refused it; SIGKILL may be the kernel's, when memory runs out.",
        "Read dmesg, and report the output."
    }
    PreviousRunDied "previous-run-died" {
        "The journal shows that an earlier run never finished a step",
        "Each step is synced to the journal before it is taken. If the boot id is the same, the run \
         was killed, and this is a warning. If the machine has restarted, the step may have locked \
         it, so its stage is not repeated until a run with --force has survived it.",
        "Read the last boot's kernel log, or capture it with a serial console, and use --force."
    }
    JournalVolatile "journal-volatile" {
        "The journal is in memory, and will not survive a reboot",
        "The journal's file system is tmpfs or ramfs. If a step locks the machine, the next run \
         cannot say which.",
        "Pass --journal FILE, with a file on a disk."
    }
    JournalUnavailable "journal-unavailable" {
        "No journal could be kept",
        "The default journal cannot be written, so the check runs without one. If a step locks the \
         machine, the next run cannot say which.",
        "Pass --journal FILE, with a file on a disk."
    }
}
