//! Says in the user's terms why an array is copied.

use hlox_plan::CopyReason;

pub fn explain(reason: CopyReason, is_carry: bool) -> &'static str {
    match (reason, is_carry) {
        (CopyReason::ReadOnly, _) => {
            "It is changed, but it is a constant or an argument that may only be read. \
             An argument of the program can be changed in place if it is donated."
        }
        (CopyReason::AlsoKept, _) => {
            "It is changed, but its old contents are kept too: they are returned, or changed in a second way."
        }
        (CopyReason::ReadLater, _) => {
            "It is changed, but a later kernel reads its old contents. \
             The copy goes if all that needs the old array can be computed before the change."
        }
        (CopyReason::ReadMeanwhile, _) => {
            "It is changed by a step that also reads its old contents, at other positions or as another operand."
        }
        (CopyReason::LiesElsewhere, true) => {
            "The next value of this carry already lies elsewhere: it is another carry, or does not depend on the loop."
        }
        (CopyReason::LiesElsewhere, false) => {
            "It is a result, but already lies elsewhere: it is an argument, a constant or another result."
        }
        (CopyReason::OldStillRead, true) => {
            "The old value of this carry is still being read while the next is computed, \
             and the two cannot trade addresses, as only large carries do."
        }
        (CopyReason::OldStillRead, false) => {
            "It takes over an argument's memory, but that argument is still being read while it is computed."
        }
        (CopyReason::Ring, _) => "Arrays take each other's places in a ring, so this one is set aside first.",
    }
}
