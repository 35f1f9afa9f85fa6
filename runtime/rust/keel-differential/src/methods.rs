//! Methods that put single arrangements of a stock dataflow in Keel, and operate on them.

use differential_dataflow::difference::{Abelian, Multiply, Semigroup};
use differential_dataflow::lattice::Lattice;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::implementations::BatchContainer;
use differential_dataflow::trace::{BatchCursor, Cursor, Navigable, TraceReader};
use differential_dataflow::{Data, ExchangeData, Hashable, VecCollection};
use timely::progress::Timestamp;

use crate::generic::{abelian, arrange, arrange_by_self, count, join, reduce, threshold};
use crate::{KeelData, KeelDiff, KeelSpine, KeelTime, LookUp};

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
        arrange::<(K, V, T, R)>(self, "ArrangeInKeel")
    }
}

/// Arranges a collection by its whole records.
pub trait SelfInKeel<'scope, K: KeelData, T: KeelTime, R: KeelDiff>: Sized {
    /// `arrange_by_self`, in Keel.
    fn arrange_by_self_in_keel(self) -> KeelArranged<'scope, K, (), T, R>;

    /// `distinct`, in Keel.
    fn distinct_in_keel(self) -> VecCollection<'scope, T, K, isize> {
        threshold::<(K, (), T, isize), _>(self.arrange_by_self_in_keel(), "Distinct", |_, _| 1)
    }

    /// `count`, in Keel.
    fn count_in_keel(self) -> VecCollection<'scope, T, (K, R), isize>
    where
        R: KeelData,
    {
        count::<(K, R, T, isize), _>(self.arrange_by_self_in_keel(), "Count", |sum| sum, |sum| sum)
    }
}

impl<'scope, K, T, R> SelfInKeel<'scope, K, T, R> for VecCollection<'scope, T, K, R>
where
    K: KeelData + ExchangeData + Hashable,
    T: KeelTime,
    R: KeelDiff + ExchangeData,
{
    fn arrange_by_self_in_keel(self) -> KeelArranged<'scope, K, (), T, R> {
        arrange_by_self::<(K, (), T, R)>(self, "ArrangeInKeel")
    }
}

/// Joins two arrangements, either or both of them in Keel.
pub trait JoinInKeel<'scope, K, V, T: Timestamp, R> {
    /// Gives what `join_core` gives, by searching for a column of keys at a time.
    fn join_in_keel<Tr2, V2, R2, I>(
        self,
        other: Arranged<'scope, Tr2>,
        result: impl FnMut(&K, &V, &V2) -> I + 'static,
    ) -> VecCollection<'scope, T, I::Item, R::Output>
    where
        Tr2: TraceReader<Time = T, Batch: Navigable + LookUp<K>> + 'static,
        BatchCursor<Tr2>: Cursor<Time = T, Diff = R2, ValOwn = V2>,
        for<'a> BatchCursor<Tr2>: Cursor<Key<'a> = &'a K, Val<'a> = &'a V2>,
        V2: 'static,
        R: Multiply<R2, Output: Semigroup + 'static>,
        I: IntoIterator<Item: Data>;
}

impl<'scope, K, V, T, R, Tr> JoinInKeel<'scope, K, V, T, R> for Arranged<'scope, Tr>
where
    K: Ord + 'static,
    V: 'static,
    T: Timestamp + Lattice,
    R: Clone,
    Tr: TraceReader<Time = T, Batch: Navigable + LookUp<K>> + 'static,
    BatchCursor<Tr>: Cursor<Time = T, Diff = R, ValOwn = V, KeyContainer = Vec<K>>,
    for<'a> BatchCursor<Tr>: Cursor<Key<'a> = &'a K, Val<'a> = &'a V>,
{
    fn join_in_keel<Tr2, V2, R2, I>(
        self,
        other: Arranged<'scope, Tr2>,
        result: impl FnMut(&K, &V, &V2) -> I + 'static,
    ) -> VecCollection<'scope, T, I::Item, R::Output>
    where
        Tr2: TraceReader<Time = T, Batch: Navigable + LookUp<K>> + 'static,
        BatchCursor<Tr2>: Cursor<Time = T, Diff = R2, ValOwn = V2>,
        for<'a> BatchCursor<Tr2>: Cursor<Key<'a> = &'a K, Val<'a> = &'a V2>,
        V2: 'static,
        R: Multiply<R2, Output: Semigroup + 'static>,
        I: IntoIterator<Item: Data>,
    {
        join(self, other, "JoinInKeel", own_key::<BatchCursor<Tr>, K>, result)
    }
}

/// Clones a key by way of its cursor's container, since nothing else says that it is `Clone`.
fn own_key<C, K: 'static>(key: &K) -> K
where
    C: for<'a> Cursor<Key<'a> = &'a K, KeyContainer = Vec<K>>,
{
    fn holding<C: Cursor>(key: C::Key<'_>) -> C::KeyContainer {
        let mut container = C::KeyContainer::with_capacity(1);
        container.push_ref(key);
        container
    }
    holding::<C>(key).swap_remove(0)
}

/// Reduces an arrangement, whether or not that is in Keel.
pub trait ReduceInKeel<'scope, K: KeelData, V, T: KeelTime, R> {
    /// `reduce`, with its output arranged in Keel.
    fn reduce_in_keel<V2: KeelData, R2: KeelDiff + Abelian>(
        self,
        name: &str,
        logic: impl FnMut(&K, &[(&V, R)], &mut Vec<(V2, R2)>) + 'static,
    ) -> KeelArranged<'scope, K, V2, T, R2>;
}

impl<'scope, K, V, T, R, Tr> ReduceInKeel<'scope, K, V, T, R> for Arranged<'scope, Tr>
where
    K: KeelData,
    V: 'static,
    T: KeelTime,
    Tr: TraceReader<Time = T, Batch: Navigable + LookUp<K>> + 'static,
    BatchCursor<Tr>: Cursor<Time = T, Diff = R, KeyContainer = Vec<K>, ValOwn = V>,
    for<'a> BatchCursor<Tr>: Cursor<Key<'a> = &'a K, Val<'a> = &'a V>,
{
    fn reduce_in_keel<V2: KeelData, R2: KeelDiff + Abelian>(
        self,
        name: &str,
        mut logic: impl FnMut(&K, &[(&V, R)], &mut Vec<(V2, R2)>) + 'static,
    ) -> KeelArranged<'scope, K, V2, T, R2> {
        reduce::<(K, V2, T, R2), _>(
            self,
            name,
            move |key: &_, input: &[(&_, _)], output: &mut _, change: &mut _| {
                abelian(&mut logic)(key, input, output, change)
            },
        )
    }
}
