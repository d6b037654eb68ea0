//! Counted loops whose carries trade memory. A launch's addresses are fixed, so such a loop is unrolled
//! until its carries are back where they were.

use hlox_plan::{Launch, Procedure};

use crate::frame::Address;

/// The places of a body's parameters in each trip, up to the one before they repeat.
pub(crate) fn cycle(body: &Procedure, first: Vec<Address>, trips: usize) -> Vec<Vec<Address>> {
    let mut cycle = vec![first];
    while cycle.len() <= trips {
        let last = &cycle[cycle.len() - 1];
        let mut next = last.clone();
        body.trades().for_each(|(parameter, source)| next[parameter] = last[source]);
        if next == cycle[0] {
            break;
        }
        cycle.push(next);
    }
    cycle
}

/// The exchanges that bring each carry from `current` back to its home.
pub(crate) fn swaps<'p>(
    body: &'p Procedure,
    homes: &[Address],
    mut current: Vec<Address>,
) -> Vec<(&'p Launch, Vec<Address>)> {
    let mut swaps = Vec::new();
    for ring in &body.rings {
        for &carry in ring.parameters.iter().filter(|&&own| own < body.result_types.len()) {
            let (home, away) = (homes[carry], current[carry]);
            if let Some(&guest) =
                ring.parameters.iter().find(|&&other| other != carry && current[other] == home)
            {
                swaps.push((&ring.swap, vec![home, away]));
                current.swap(carry, guest);
            }
        }
    }
    swaps
}
