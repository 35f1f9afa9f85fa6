//! The operators that make arrangements, with those arrangements in Keel.

use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::{ExchangeData, Hashable, VecCollection};

use crate::{KeelBatcher, KeelData, KeelDiff, KeelSpine, KeelTime, ReduceInKeel};

/// An arrangement in Keel.
pub type KeelArranged<'scope, K, V, T, R> = Arranged<'scope, TraceAgent<KeelSpine<K, V, T, R>>>;

/// Arranges a collection of `(key, val)`.
pub trait KeyedInKeel<'scope, K: KeelData, V: KeelData, T: KeelTime, R: KeelDiff> {
    /// `arrange_by_key`, in Keel.
    fn arrange_by_key_in_keel(self) -> KeelArranged<'scope, K, V, T, R>;
}

impl<'scope, K, V, T, R> KeyedInKeel<'scope, K, V, T, R> for VecCollection<'scope, T, (K, V), R>
where
    K: KeelData + ExchangeData + Hashable,
    V: KeelData + ExchangeData,
    T: KeelTime,
    R: KeelDiff + ExchangeData,
{
    fn arrange_by_key_in_keel(self) -> KeelArranged<'scope, K, V, T, R> {
        self.arrange_named("ArrangeInKeel", KeelBatcher::<(K, V, T, R)>::new)
    }
}

/// Arranges a collection by its whole records.
pub trait SelfInKeel<'scope, K: KeelData, T: KeelTime, R: KeelDiff>: Sized {
    /// `arrange_by_self`, in Keel.
    fn arrange_by_self_in_keel(self) -> KeelArranged<'scope, K, (), T, R>;

    /// `distinct`, with its input and its output in Keel.
    fn distinct_in_keel(self) -> VecCollection<'scope, T, K, isize> {
        self.arrange_by_self_in_keel()
            .reduce_in_keel("Distinct", |_, _, output| output.push(((), 1)))
            .as_collection(|key, ()| key.clone())
    }

    /// `count`, with its input and its output in Keel.
    fn count_in_keel(self) -> VecCollection<'scope, T, (K, R), isize>
    where
        R: KeelData,
    {
        self.arrange_by_self_in_keel()
            .reduce_in_keel("Count", |_, input, output| output.push((input[0].1.clone(), 1)))
            .as_collection(|key, count| (key.clone(), count.clone()))
    }
}

impl<'scope, K, T, R> SelfInKeel<'scope, K, T, R> for VecCollection<'scope, T, K, R>
where
    K: KeelData + ExchangeData + Hashable,
    T: KeelTime,
    R: KeelDiff + ExchangeData,
{
    fn arrange_by_self_in_keel(self) -> KeelArranged<'scope, K, (), T, R> {
        self.map(|key| (key, ())).arrange_by_key_in_keel()
    }
}
