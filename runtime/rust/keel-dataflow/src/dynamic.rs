//! Loops whose depth is chosen as the dataflow is built, with `PointStamp`s as their times.

use timely::order::Product;
use timely::progress::Timestamp;

use crate::difference::Semigroup;
use crate::keel::POINT_STAMP_DEPTH;
pub use crate::stock::dynamic::pointstamp;
use crate::{VecCollection, forward, stock};
use pointstamp::{PointStamp, PointStampSummary};

#[track_caller]
fn check_level(level: usize) {
    assert!(
        level <= POINT_STAMP_DEPTH,
        "Keel holds a PointStamp of at most {POINT_STAMP_DEPTH} coordinates, so there can be no loop at level {level}"
    );
}

/// The summary of a trip round the loop at `level`. Panics if Keel cannot hold its times.
#[track_caller]
pub fn feedback_summary<T: Timestamp + Default>(
    level: usize,
    summary: T::Summary,
) -> PointStampSummary<T::Summary> {
    check_level(level);
    stock::dynamic::feedback_summary::<T>(level, summary)
}

impl<'scope, D, R, T, Outer> VecCollection<'scope, Product<Outer, PointStamp<T>>, D, R>
where
    D: stock::Data,
    R: Semigroup + 'static,
    T: Timestamp + Default,
    Outer: Timestamp,
{
    /// Enters the loop at `level`. Panics if Keel cannot hold its times.
    #[track_caller]
    pub fn enter_dynamic(self, level: usize) -> Self {
        check_level(level);
        self
    }

    forward! {
        fn leave_dynamic(level: usize) -> Self;
    }
}
