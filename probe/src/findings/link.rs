//! A card that has dropped off the bus.

use super::{Cause, Context, Finding, Id};

entries! {
    GpuUnreachable "gpu-unreachable" {
        "The GPU dropped off the bus, or its link reports fatal errors",
        "Its registers read as all ones, it cannot be woken, or AER logs a fatal error on its \
         link. Whatever the driver says afterwards follows from that.",
        "Check the card's power and riser, rule out link power saving, and try a lower link \
         speed."
    }
}

pub(crate) enum Unreachable<'a> {
    /// The card at this address reads as all ones.
    Silent(&'a str),
    StoppedAnswering,
    LinkError,
    /// The same, on a link that is not known to be the GPU's.
    SomeLinkError,
}

impl Cause for Unreachable<'_> {
    fn finding(self, cx: Context<'_>) -> Finding {
        let id = Id::GpuUnreachable;
        let finding = match self {
            Self::Silent(address) => id
                .error(format!("The GPU at {address} does not answer on the bus."))
                .observed("Its configuration space reads as all ones."),
            Self::StoppedAnswering => id.error("The GPU stopped answering on the bus."),
            Self::LinkError => id.error("The GPU's link had a fatal error."),
            Self::SomeLinkError => id
                .warning("A PCIe link had a fatal error; whether it is the GPU's is unknown.")
                .remedy("See with `lspci -t` whether the GPU is below that port."),
        };
        finding
            .remedy("Cut the power, and check the card's supply, its slot and any riser.")
            .remedy(cx.without_power_saving() + " The machine then draws more when idle.")
    }
}
