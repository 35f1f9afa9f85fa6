//! Differential dataflow's interface, with every arrangement in Keel.
//!
//! Name this crate in place of `differential-dataflow`, and derive `keel::Data` for your keys and
//! values:
//!
//! ```toml
//! differential-dataflow = { package = "keel-dataflow", git = "URL of Keel's repository" }
//! ```
//!
//! Differential's operators are methods of its own types, which no trait can replace. So this crate
//! has types of the same names around the same streams. Each method does what differential documents
//! for its namesake. For anything else, `.into()` converts to the types of [`stock`] and back.

pub mod collection;
pub mod dynamic;
pub mod input;
pub mod operators;

pub use collection::{AsCollection, Collection, VecCollection};
pub use differential_dataflow as stock;
pub use keel_differential::{
    CheckpointError, Checkpoints, Reader, is_restarting, keel, runtime, set_runtime,
};
pub use stock::{Config, Diff, Hashable, configure};
pub use stock::{batcher, capture, consolidation, difference, hashable, logging};

/// A key or a value.
pub trait Data: stock::Data + keel::Data {}
impl<D: stock::Data + keel::Data> Data for D {}

/// One that can also be sent to another worker.
pub trait ExchangeData: stock::ExchangeData + Data {}
impl<D: stock::ExchangeData + Data> ExchangeData for D {}

/// Times that have joins and meets.
pub mod lattice {
    use crate::{keel, stock};
    pub use stock::lattice::*;

    /// A lattice that Keel can hold. For a time of your own, implement `stock::lattice::Lattice`,
    /// which has the methods, and `keel::Time`.
    pub trait Lattice: stock::lattice::Lattice + keel::Time {}
    impl<T: stock::lattice::Lattice + keel::Time> Lattice for T {}
}

/// Traces and their cursors.
pub mod trace {
    pub use crate::stock::trace::*;
    /// The bound that generic code needs on a trace in order to join or reduce it.
    pub use keel_differential::generic::KeyedTrace;

    /// The traces, batchers and builders that programs name.
    #[expect(missing_docs, reason = "each stands for differential's type of its name")]
    pub mod implementations {
        use keel_differential::{AnyUpdate, KeelBatcher, KeelBuilder, KeelTrace};

        pub use crate::stock::trace::implementations::{BatchContainer, containers};

        pub type ValSpine<K, V, T, R> = KeelTrace<AnyUpdate<K, V, T, R>>;
        pub type ValBatcher<K, V, T, R> = KeelBatcher<AnyUpdate<K, V, T, R>>;
        pub type ValBuilder<K, V, T, R> = KeelBuilder<AnyUpdate<K, V, T, R>>;
        pub type KeySpine<K, T, R> = ValSpine<K, (), T, R>;
        pub type KeyBatcher<K, T, R> = ValBatcher<K, (), T, R>;
        pub type KeyBuilder<K, T, R> = ValBuilder<K, (), T, R>;
    }
}

/// Declares methods that convert `self` and call their namesakes in differential.
macro_rules! forward {
    ($(
        fn $name:ident $([$($generics:tt)*])? ($($argument:ident: $type:ty),*) -> $result:ty
        $(where [$($bounds:tt)*])?;
    )*) => {$(
        #[doc = concat!("Differential's `", stringify!($name), "`.")]
        pub fn $name $(<$($generics)*>)? (self, $($argument: $type),*) -> $result
        $(where $($bounds)*)?
        {
            self.into_stock().$name($($argument),*).into()
        }
    )*};
}
use forward;
