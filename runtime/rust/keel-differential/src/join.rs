//! Differential's join, with the side that is not new [narrowed](crate::narrow) first.

use std::marker::PhantomData;

use differential_dataflow::consolidation::ConsolidatingContainerBuilder;
use differential_dataflow::difference::{Multiply, Semigroup};
use differential_dataflow::lattice::Lattice;
use differential_dataflow::operators::arrange::Arranged;
use differential_dataflow::operators::cursor::join::CursorTactic;
use differential_dataflow::operators::join::{Fresh, JoinTactic, join_with_tactic};
use differential_dataflow::trace::{BatchCursor, Cursor, Navigable, TraceReader};
use differential_dataflow::{AsCollection, Data, VecCollection};
use timely::container::PushInto;
use timely::progress::Timestamp;

use crate::LookUp;
use crate::narrow::narrow;

/// Narrows the inputs of another tactic.
struct Narrowing<Tactic, K>(Tactic, PhantomData<K>);

impl<Tactic, K, T, B0, B1, C> JoinTactic<T, B0, B1, C> for Narrowing<Tactic, K>
where
    Tactic: JoinTactic<T, B0, B1, C>,
    K: 'static,
    B0: LookUp<K> + Clone + Navigable<Cursor: for<'a> Cursor<Key<'a> = &'a K>>,
    B1: LookUp<K> + Clone + Navigable<Cursor: for<'a> Cursor<Key<'a> = &'a K>>,
{
    fn prep(
        &mut self,
        mut left: Vec<B0>,
        mut right: Vec<B1>,
        fresh: Fresh,
        meet: T,
    ) -> Box<dyn Iterator<Item = C>> {
        match fresh {
            Fresh::Input0 => narrow(&mut right, &left),
            Fresh::Input1 => narrow(&mut left, &right),
        }
        self.0.prep(left, right, fresh, meet)
    }
}

/// Joins two arrangements, either or both of them in Keel.
pub trait JoinInKeel<'scope, K, V, T: Timestamp, R> {
    /// Gives what `join_core` gives, faster when a few updates meet a large arrangement in Keel.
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
        mut result: impl FnMut(&K, &V, &V2) -> I + 'static,
    ) -> VecCollection<'scope, T, I::Item, R::Output>
    where
        Tr2: TraceReader<Time = T, Batch: Navigable + LookUp<K>> + 'static,
        BatchCursor<Tr2>: Cursor<Time = T, Diff = R2, ValOwn = V2>,
        for<'a> BatchCursor<Tr2>: Cursor<Key<'a> = &'a K, Val<'a> = &'a V2>,
        V2: 'static,
        R: Multiply<R2, Output: Semigroup + 'static>,
        I: IntoIterator<Item: Data>,
    {
        type Output<D, T, R> = ConsolidatingContainerBuilder<Vec<(D, T, R)>>;
        let matched = move |key: &K,
                            left: &V,
                            right: &V2,
                            time: T,
                            left_diff: &R,
                            right_diff: &R2,
                            output: &mut Output<I::Item, T, R::Output>| {
            let diff = left_diff.clone().multiply(right_diff);
            for record in result(key, left, right) {
                output.push_into((record, time.clone(), diff.clone()));
            }
        };
        let stock =
            CursorTactic::<Tr::Batch, Tr2::Batch, _, Output<I::Item, T, R::Output>>::new(matched);
        let tactic = Narrowing(stock, PhantomData::<K>);
        join_with_tactic(self, other, "JoinInKeel", tactic).as_collection()
    }
}
