//! Traces and logs.

section! {
    "Traces and logs"

    CallRefused "call-refused" {
        "The driver refused a traced call",
        "The finding has the arguments, and the cause if they or the errno show one. It is a fault \
         only if no second try succeeds, and the program fails or cannot work without the call.",
        "Turn on the driver's debug messages, and trace again as root."
    }
    ProgramStopped "program-stopped" {
        "A traced program timed out or was interrupted, and no queue is to blame",
        "The finding has each queue's pointers and the call that each thread was in. It is a fault \
         only if the program timed out with a thread stuck in the driver.",
        "Look at what the program's threads wait for, with a debugger."
    }
    TraceCutOff "trace-cut-off" {
        "A saved trace stops before its program ended",
        "The tracer was killed, the machine locked, or the file was shortened. A trace made with \
         --sync shows which calls were under way.",
        "If the machine locked, trace again with --sync -o FILE, with a file on a disk."
    }
    NoFault "no-fault" {
        "Nothing in the input shows a fault",
        "The input shows a GPU that works, and every line that looks alarming is known to be \
         harmless. It speaks only of the input.",
        "If something does fail, run kfdprobe on the machine."
    }
    NothingRecognised "nothing-recognised" {
        "The input shows neither a known fault nor a healthy GPU",
        "The verdict is undecided. The finding quotes the lines that look wrong, if there are any. \
         Prose that mentions a fault does not count as evidence of it.",
        "Collect the whole kernel log and the program's own error, or run `kfdprobe report`."
    }
}
