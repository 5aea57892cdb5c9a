//! What a call to the driver shows, whether the probe made it or a traced program did.

use kfd_thunk::{Errno, Gfx, Hazard, KernelVersion};

use crate::collect;
use crate::findings::Cause;
use crate::findings::access::{CannotOpen, Obstacle};
use crate::findings::hang::SchedulerTimeout;
use crate::findings::pages::LargePages;
use crate::findings::queue_size::{Certainty, Origin, WrongSize};
use crate::knowledge::context::Context;
use crate::model::log::Topic;
use crate::model::{self, Access, Finding, Id, SaveArea, Size};

/// The driver is known to be there.
pub(super) fn cannot_open(
    cx: Context<'_>,
    path: &str,
    errno: Errno,
    access: Option<&Access>,
) -> Finding {
    let obstacle = match errno {
        Errno::EACCES => Obstacle::Permissions(access),
        Errno::EPERM => Obstacle::DeviceRule,
        Errno::ENOENT if cx.host.platform.in_container => Obstacle::NotPassed { is_certain: true },
        Errno::ENOENT => Obstacle::ForeignDev,
        _ => Obstacle::DriverRefuses,
    };
    CannotOpen(path, obstacle).finding(cx).fact("path", path)
}

/// The driver accepted the request, and then the GPU's scheduler did not answer. Without a line in
/// the log, that is believed only of a call `on_queue`.
pub(super) fn scheduler_timeout(
    cx: Context<'_>,
    errno: Errno,
    on_queue: bool,
    log: &[String],
) -> Option<Finding> {
    matches!(errno, Errno::ETIME | Errno::ETIMEDOUT).then_some(())?;
    let digest = collect::log::digest(log);
    let message = (digest.of(Topic::Mes)).find_map(|record| record.fields.text("message"));
    let has_mes = cx.gfx.and_then(|gfx| gfx.parse().ok()).map(Gfx::has_mes);
    let scheduler = match (errno, has_mes) {
        _ if message.is_some() => SchedulerTimeout::Mes,
        (Errno::ETIMEDOUT, Some(true)) if on_queue => SchedulerTimeout::Mes,
        (Errno::ETIME, Some(false)) if on_queue => SchedulerTimeout::Hiq,
        _ => return None,
    };
    let finding = scheduler.finding(cx).fact("message", message);
    Some(finding.fact("bdf", cx.gpu.and_then(|gpu| gpu.address.clone())))
}

/// A size of ROCm's that the driver refused.
pub(super) fn wrong_size(cx: Context<'_>, area: &SaveArea, wrong: model::WrongSize) -> Finding {
    let origin = match (wrong.size, cx.large_pages(), wrong_chip(area)) {
        (Size::ContextSave, _, Some(chip)) | (Size::ControlStack, None, Some(chip)) => chip,
        (_, Some(_), _) => Origin::LargePages,
        (_, None, _) => Origin::Unknown,
    };
    let certainty = Certainty::Proven(wrong.sent.into(), wrong.accepted.into());
    let finding = WrongSize(wrong.size, origin, certainty).finding(cx);
    let page_size = cx
        .page_size()
        .filter(|_| finding.id == Id::PageSizeMismatch);
    finding
        .fact("actual_bytes", wrong.sent)
        .fact("expected_bytes", wrong.accepted)
        .fact("argument", argument(wrong.size))
        .fact("page_size", page_size)
}

pub(super) fn wrong_chip(area: &SaveArea) -> Option<Origin<'_>> {
    (area.sized_for.is_some() || area.chip_underestimated).then_some(Origin::Chip(area))
}

/// Its field in CREATE_QUEUE.
pub(super) fn argument(size: Size) -> &'static str {
    match size {
        Size::Ring => "ring_size",
        Size::ControlStack => "ctl_stack_size",
        Size::ContextSave => "ctx_save_restore_size",
    }
}

/// A warning, if this kernel gets SVM wrong with its pages.
pub(super) fn svm_hazard(cx: Context<'_>, user: &str, can_avoid: bool) -> Option<Finding> {
    let hazard = Hazard::of_svm(cx.page_size()?, Some(KernelVersion::parse(cx.kernel()?)?))?;
    Some(LargePages::Svm(hazard, user, can_avoid).finding(cx))
}
