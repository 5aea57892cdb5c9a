use crate::abi::Status;
use crate::boundary::call;
use crate::failure::{Failure, Outcome, require};

#[test]
fn a_panic_becomes_a_status_and_the_next_call_works() {
    assert_eq!(call("first", &[], |_| panic!("on purpose")), Status::ERROR);
    assert_eq!(call("second", &[], |_| Ok(())), Status::SUCCESS);
}

#[test]
fn refusals_by_one_check_are_one_rule_whatever_their_arguments() {
    fn check(value: u32) -> Outcome {
        require!(value < 10, "{value} is too large");
        require!(value > 0, "{value} is too small");
        Ok(())
    }
    let rule = |value| check(value).unwrap_err().reason.unwrap().rule;
    assert_eq!(rule(10), rule(11));
    assert_ne!(rule(10), rule(0));
    assert!(Failure::answer(Status::WAIT_TIMEOUT).reason.is_none());
}
