//! A card that has dropped off the bus, has errors on its link, or is too hot.

use super::{Cause, Context, Finding, Id};
use crate::model::units;

entries! {
    GpuUnreachable "gpu-unreachable" {
        "The GPU dropped off the bus, or its link reports fatal errors",
        "Its registers read as all ones, it cannot be woken, or AER logs a fatal error on its \
         link. Whatever the driver says afterwards follows from that.",
        "Check the card's power and riser, rule out link power saving, and try a lower link \
         speed."
    }
    PcieLinkErrors "pcie-link-errors" {
        "The GPU's link had errors during the check",
        "AER's counters rose, at the card or at a port above it. Corrected errors lose no data, and \
         are a warning. The check moves little data, so a real load would see many more.",
        "Reseat the card, do without any riser, check its supply, and rule out link power saving."
    }
    GpuOverheated "gpu-overheated" {
        "The GPU reached a critical temperature",
        "One of its sensors was at or above the limit that the driver gives for it. The card then \
         slows down, and a little higher the driver powers the machine off.",
        "Check the card's fans and the air around it."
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

/// How many of each the link had while the GPU's stages ran.
pub(crate) struct LinkErrors {
    pub corrected: u64,
    pub uncorrected: u64,
}

impl Cause for LinkErrors {
    fn finding(self, cx: Context<'_>) -> Finding {
        let had = |count: u64, noun| {
            format!(
                "The GPU's link had {} during the check.",
                units::count(count as usize, noun)
            )
        };
        match self.uncorrected {
            0 => Id::PcieLinkErrors.warning(had(self.corrected, "corrected error"))
                .inferred("No data was lost. But the check moves little data, so a real load would see many more."),
            count => Id::PcieLinkErrors.error(had(count, "uncorrected error")),
        }
        .inferred("A bad riser, a loose card or a weak supply is the usual cause. Another program's traffic on this link counts too.")
        .remedy("Cut the power, reseat the card, and try it without a riser or with a shorter one.")
        .remedy("Give the card, and any riser or dock, a supply that is rated for it.")
        .remedy(cx.without_power_saving())
        .remedy("Limit the slot to a lower PCIe speed, in the firmware's settings or the device tree's max-link-speed.")
        .fact("corrected", self.corrected)
        .fact("uncorrected", self.uncorrected)
    }
}

/// A sensor's label, its reading and its limit.
pub(crate) struct Overheated<'a>(pub &'a str, pub i64, pub i64);

impl Cause for Overheated<'_> {
    fn finding(self, _: Context<'_>) -> Finding {
        let Self(sensor, degrees, limit) = self;
        Id::GpuOverheated.error(format!("The GPU's {sensor} temperature reached {degrees} °C, and its critical limit is {limit} °C."))
            .inferred("The check is too light to heat a card that is cooled.")
            .remedy("Stop other programs that use the GPU, and check that its fans turn. A server card has none, and needs air forced through it.")
            .fact("sensor", sensor)
            .fact("celsius", degrees)
            .fact("critical_celsius", limit)
    }
}
