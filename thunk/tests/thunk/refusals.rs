//! Calls that the driver refuses, and calls that the thunk refuses to make.

use std::fmt::Debug;

use kfd_thunk::rules::{QueueSizes, Rule, Wanted};
use kfd_thunk::{Errno, Error, Gpu, QueueOptions, Refusal, Result};

use crate::harness::{assert_fails, assert_runs_work, everywhere};

const RING_BYTES: u32 = 64 << 10;

#[track_caller]
fn refusal(result: Result<impl Debug>) -> Refusal {
    match result {
        Err(Error::QueueRefused(refusal)) => *refusal,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

#[track_caller]
fn assert_broke(refusal: &Refusal, rule: Rule, sent: u32, wanted: u32) {
    assert_eq!(refusal.errno, Errno::EINVAL);
    let broken = refusal.broken.iter();
    let broken: Vec<_> = broken.map(|v| (v.rule, v.sent, v.wanted.value())).collect();
    assert_eq!(broken, [(rule, sent.into(), Some(wanted.into()))]);
}

/// The sizes of a queue that this driver has accepted.
fn accepted_sizes(gpu: &Gpu) -> QueueSizes {
    let (kfd, args) = (gpu.kfd(), *gpu.queue().unwrap().arguments());
    let mut sizes = QueueSizes::of(gpu.node(), kfd.page_size(), kfd.rules()).unwrap();
    (sizes.context_save, sizes.control_stack) = (args.ctx_save_restore_size, args.ctl_stack_size);
    sizes
}

#[test]
fn priority_16_is_refused_by_name() {
    everywhere(|rig| {
        let gpu = rig.gpu();
        let with = |priority| gpu.queue_with(QueueOptions::default().priority(priority));
        assert_eq!(with(15).unwrap().arguments().queue_priority, 15);

        let refusal = refusal(with(16));
        assert_broke(&refusal, Rule::Priority, 16, 15);
        assert_eq!(
            refusal.to_string(),
            "CREATE_QUEUE failed: EINVAL (Invalid argument): \
             rule priority: queue_priority is 16, and the driver wants at most 15"
        );
        assert_runs_work(&gpu);
    });
}

#[test]
fn wrong_sizes_are_refused_with_the_right_ones() {
    everywhere(|rig| {
        let (gpu, page) = (rig.gpu(), rig.kfd.page_size() as u32);
        let good = accepted_sizes(&gpu);
        gpu.try_queue_sizes(RING_BYTES, &good).unwrap();

        let odd_ring = refusal(gpu.try_queue_sizes(3 * RING_BYTES, &good));
        assert_eq!(odd_ring.broken[0].rule, Rule::RingSize);

        let (mut small_area, mut large_stack) = (good, good);
        small_area.context_save -= page;
        large_stack.control_stack += page;
        let [area, stack] = [small_area, large_stack].map(|s| gpu.try_queue_sizes(RING_BYTES, &s));
        if rig.kfd.version() < (1, 17) {
            // Before Linux 6.12, the driver takes the sizes on trust.
            return assert!(area.is_ok() && stack.is_ok());
        }
        let (sent, wanted) = (small_area.context_save, good.context_save);
        assert_broke(&refusal(area), Rule::CwsrSize, sent, wanted);
        let (sent, wanted) = (large_stack.control_stack, good.control_stack);
        assert_broke(&refusal(stack), Rule::ControlStackSize, sent, wanted);
    });
}

#[test]
fn a_gpu_that_is_not_there_is_refused() {
    everywhere(|rig| {
        assert_fails!(rig.kfd.acquire(1), Error::NoSuchGpu { index: 1, count: 1 });
    });
}

mod simulated {
    use kfd_sim::Fault;
    use kfd_thunk::rules::{Formula, RuleSet, Switch};
    use kfd_thunk::{Hazard, KernelVersion};

    use super::*;
    use crate::harness::simulate;
    use crate::machines::{KIB, desktop, machine};

    #[test]
    fn an_area_sized_for_another_chip_is_refused_until_the_rule_was_relaxed() {
        for (kernel, is_strict) in [("6.17.0", true), ("6.17.9", false)] {
            simulate(&machine("gfx1102", kernel, 4 * KIB), &[], |rig| {
                let gpu = rig.gpu();
                let posing = Formula::new("gfx1100".parse().unwrap(), 4 * KIB);
                let result = gpu.try_queue_sizes(RING_BYTES, &posing.apply(gpu.node()).unwrap());
                if !is_strict {
                    return result.unwrap();
                }
                let refusal = refusal(result);
                assert_broke(&refusal, Rule::CwsrSize, 0xea4000, 0xaa4000);
                assert_eq!(refusal.broken[0].wanted, Wanted::Exactly(0xaa4000));
            });
        }
    }

    #[test]
    fn gfx1151_gets_the_small_area_only_from_a_driver_that_insists() {
        let area = |kernel| {
            let mut found = (0, 0);
            simulate(&machine("gfx1151", kernel, 4 * KIB), &[], |rig| {
                let calls = rig.calls_of(|| found.0 = accepted_sizes(&rig.gpu()).context_save);
                found.1 = calls.iter().filter(|&&name| name == "CREATE_QUEUE").count();
            });
            found
        };
        let (large, tries) = area("7.3.0");
        assert_eq!(tries, 1);
        assert_eq!(area("6.17.9"), (large, 1));
        // 40 compute units, each with 128 KiB fewer registers.
        assert_eq!(area("6.17.0"), (large - 40 * (128 << 10), 2));
    }

    #[test]
    fn a_backported_stack_rule_is_found_by_trying() {
        let mut board = machine("gfx1100", "6.8.0", 16 * KIB);
        let newest = RuleSet::of_kernel(KernelVersion(7, 3, 0));
        assert_eq!(newest.get(Switch::StackInGpuPages), Some(true));
        board.rules = Some(newest);
        simulate(&board, &[], |rig| {
            assert_eq!(accepted_sizes(&rig.gpu()).control_stack, 0xa000);
        });
    }

    #[test]
    fn a_scheduler_that_does_not_answer_is_not_blamed_on_the_arguments() {
        simulate(&desktop(), &[Fault::MesTimeout], |rig| {
            let gpu = rig.gpu();
            let before = rig.live();
            let refusal = refusal(gpu.queue());
            assert_eq!((refusal.errno, refusal.broken.len()), (Errno::ETIMEDOUT, 0));
            assert!(refusal.to_string().contains("MES"), "{refusal}");
            // It may have taken the queue all the same, so the queue's memory stays.
            assert_ne!(rig.live(), before);
            rig.allow_leaks();

            // A trial never reaches the scheduler.
            let sizes = QueueSizes::of(gpu.node(), 4 * KIB, rig.kfd.rules()).unwrap();
            gpu.try_queue_sizes(RING_BYTES, &sizes).unwrap();
        });
    }

    #[test]
    fn the_trap_area_guard_makes_no_call_and_can_be_overridden() {
        simulate(&machine("gfx1102", "6.12.47", 16 * KIB), &[], |rig| {
            let expected = Hazard::TrapAreaOverrun {
                kernel: Some(KernelVersion(6, 12, 47)),
                page_size: 16 * KIB,
            };
            let calls = rig.calls_of(|| {
                assert_fails!(rig.kfd.acquire(0), Error::Hazard(hazard) if hazard == expected);
            });
            assert_eq!(calls, [""; 0]);

            // The simulated kernel would oops too, so the call is stopped at the door.
            rig.audit.fail_next("ACQUIRE_VM", Errno::EDOM);
            let error = rig.kfd.acquire_despite_hazard(0).unwrap_err();
            assert_eq!(error.errno(), Some(Errno::EDOM));
            assert_fails!(rig.kfd.acquire(0), Error::Hazard(_));
        });
    }
}
