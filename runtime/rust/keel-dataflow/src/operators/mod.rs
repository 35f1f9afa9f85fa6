//! Arrangements, the operators that use them, and loops.

pub mod arrange;
pub mod iterate;
mod keyed;
mod totals;

pub use iterate::Iterate;
pub use totals::{CountTotal, ThresholdTotal};

/// `count` for totally ordered times.
pub mod count {
    pub use super::CountTotal;
}

/// `threshold` and `distinct` for totally ordered times.
pub mod threshold {
    pub use super::ThresholdTotal;
}
