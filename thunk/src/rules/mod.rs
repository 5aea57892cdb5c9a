//! What the driver demands of CREATE_QUEUE, as one pure function.
//!
//! The driver answers most bad requests with a bare `EINVAL`, and keeps its reason for a debug log
//! that is off. [`check`] states the same rules, so that a refusal can be explained. This crate's
//! errors and the simulator both use it; the conformance table holds it against the real driver.

mod check;
mod set;
mod sizes;
#[cfg(test)]
mod tests;
mod violation;

use kfd_sys::Errno;
use kfd_sys::kfd::{AllocFlags, CreateQueue};

use crate::topology::{GpuId, Node};
pub use set::{RuleSet, Switch};
pub use sizes::{Formula, QueueSizes};
pub use violation::{Rule, Violation, Wanted};

/// A range of addresses that is mapped on the queue's GPU.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Mapping {
    /// Its first address.
    pub address: u64,
    /// Its length.
    pub bytes: u64,
    /// What is behind it.
    pub source: Source,
}

/// What is behind a [`Mapping`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Source {
    /// An allocation, or one half of a doubly mapped ring.
    Buffer {
        /// The GPU that it was allocated on.
        owner: GpuId,
        /// The flags that it was allocated with.
        flags: AllocFlags,
    },
    /// An SVM range that this GPU may access and that is marked as always mapped.
    AlwaysMappedSvm,
}

/// What the driver knows when it is asked for a queue.
#[derive(Clone, Copy, Debug)]
#[non_exhaustive]
pub struct Context<'a> {
    /// The GPU that the arguments name, or `None` if the process has no such GPU.
    pub node: Option<&'a Node>,
    /// What the process has mapped on it.
    pub mappings: &'a [Mapping],
    /// The CPU's page size.
    pub page_size: usize,
    /// How this driver behaves.
    pub rules: RuleSet,
    /// The width of a user address. The default, 63, objects only to kernel addresses.
    pub address_bits: u32,
    /// Whether ACQUIRE_VM has been called. The default is that it has.
    pub vm_acquired: bool,
    /// How many queues the process has on this GPU already. The default is none.
    pub queues: u32,
}

impl<'a> Context<'a> {
    /// A context with the other fields at their defaults.
    pub fn new(
        node: Option<&'a Node>,
        mappings: &'a [Mapping],
        page_size: usize,
        rules: RuleSet,
    ) -> Self {
        Self {
            node,
            mappings,
            page_size,
            rules,
            address_bits: 63,
            vm_acquired: true,
            queues: 0,
        }
    }
}

/// What the rules make of a request.
#[derive(Clone, Debug, PartialEq, Eq)]
pub enum Verdict {
    /// It breaks no rule. The driver may still lack memory, or an answer from the GPU.
    Accepted,
    /// It breaks this rule first.
    Refused(Violation),
    /// The answer turns on an unknown switch. These are the rules that it may break.
    Undecided(Vec<Violation>),
}

/// Predicts the driver's answer.
pub fn check(args: &CreateQueue, context: &Context<'_>) -> Verdict {
    let possible = context.rules.neighbours().filter(|&(_, flips)| flips == 0);
    let outcomes =
        distinct(possible.map(|(rules, _)| check::first_violation(args, context, rules)));
    match outcomes[..] {
        [None] => Verdict::Accepted,
        [Some(violation)] => Verdict::Refused(violation),
        _ => Verdict::Undecided(outcomes.into_iter().flatten().collect()),
    }
}

/// Explains an answer that the driver has given.
///
/// The driver's answer outranks the context's rule set, which usually comes from a version number.
/// So this looks for the closest rule sets that give `errno`, and returns the rule broken under
/// each. There are several if the arguments alone cannot decide, and none if no kernel's rules
/// object to them.
pub fn explain(args: &CreateQueue, context: &Context<'_>, errno: Errno) -> Vec<Violation> {
    let matching: Vec<_> = (context.rules.neighbours())
        .filter_map(|(rules, flips)| Some((check::first_violation(args, context, rules)?, flips)))
        .filter(|(violation, _)| violation.rule.errno() == errno)
        .collect();
    let fewest = matching.iter().map(|&(_, flips)| flips).min();
    let closest = matching.iter().filter(|&&(_, flips)| Some(flips) == fewest);
    distinct(closest.map(|&(violation, _)| violation))
}

/// What an errno from CREATE_QUEUE means when the arguments break no rule.
pub fn other_cause(errno: Errno) -> Option<&'static str> {
    Some(match errno {
        Errno::ETIMEDOUT => "the MES scheduler did not answer",
        Errno::ETIME => "the hardware scheduler did not answer, or could not preempt a queue",
        Errno::EIO => "the GPU is being reset, or its scheduler has hung",
        Errno::ENOMEM => "the driver is out of memory, doorbells or hardware queues",
        Errno::EBUSY => "no doorbell or hardware slot is free",
        Errno::ENOSPC => "the process has too many queues on this GPU, or no VMID is free",
        Errno::EPERM => "the GPU has as many queues as its scheduling policy allows",
        Errno::ESRCH => "the GPU did not wake from runtime power saving",
        Errno::EBADF => "the descriptor belongs to another process",
        _ => return None,
    })
}

fn distinct<T: PartialEq>(items: impl Iterator<Item = T>) -> Vec<T> {
    let mut seen = Vec::new();
    for item in items {
        if !seen.contains(&item) {
            seen.push(item);
        }
    }
    seen
}
