//! One program, so that differential's generic code is compiled once.

mod against_stock;
mod logging;
mod restart;

/// The same source, against each crate.
mod on_keel {
    use keel_dataflow as dd;
    include!("programs.rs");
}

mod on_stock {
    use differential_dataflow as dd;
    include!("programs.rs");
}

use differential_dataflow::difference::{IsZero, Semigroup};
use keel_dataflow::keel;
use serde::{Deserialize, Serialize};

type Edge = (u32, u32);

#[derive(
    Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize, keel::Data,
)]
enum Label {
    Plain,
    Tagged { name: String, marks: Vec<i16> },
}

/// A diff with nothing of Keel's, and no negation.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize, Deserialize)]
struct Longest(String);

impl IsZero for Longest {
    fn is_zero(&self) -> bool {
        self.0.is_empty()
    }
}

impl Semigroup for Longest {
    fn plus_equals(&mut self, other: &Self) {
        if (other.0.len(), &other.0) > (self.0.len(), &self.0) {
            self.clone_from(other);
        }
    }
}

/// The changes of one round to a graph of `nodes`, the same whenever they are asked for. Rounds are
/// empty, small or large, and each edge is retracted some rounds after it came.
fn changes(seed: u64, nodes: u32, round: u64) -> Vec<(Edge, isize)> {
    let added = |round: u64| {
        let mut random = fastrand::Rng::with_seed(seed << 32 | round);
        let count = [0, 1, 2, nodes / 4, nodes][random.usize(..5)];
        Vec::from_iter(
            (0..count).map(|_| ((random.u32(..nodes), random.u32(..nodes)), random.u64(1..8))),
        )
    };
    let retracted = (round.saturating_sub(8)..round).flat_map(|earlier| {
        added(earlier).into_iter().filter(move |(_, life)| earlier + life == round)
    });
    (added(round).into_iter().map(|(edge, _)| (edge, 1)))
        .chain(retracted.map(|(edge, _)| (edge, -1)))
        .collect()
}
