//! The operators on collections that keep state.

use keel_differential::generic::{self, DiffOf, KeyedTrace, Row, ValOf};
use keel_differential::{AnyUpdate, KeelTime, Layout};

use super::arrange::{Arranged, InKeel, Reduced, TraceAgent, Values, share};
use crate::batcher::Batcher;
use crate::difference::{Abelian, Multiply, Semigroup};
use crate::keel::AnyDiff;
use crate::logging::Logger;
use crate::stock::ExchangeData as Sendable;
use crate::trace::implementations::{KeySpine, ValSpine};
use crate::trace::{Builder, Trace};
use crate::{Data, ExchangeData, Hashable, VecCollection};

impl<'scope, T, K, V, R> VecCollection<'scope, T, (K, V), R>
where
    T: KeelTime,
    K: ExchangeData + Hashable,
    V: ExchangeData,
    R: Sendable + Semigroup,
{
    /// Arranges the values by key.
    pub fn arrange_by_key(self) -> Arranged<'scope, TraceAgent<ValSpine<K, V, T, R>>> {
        self.arrange_by_key_named("ArrangeByKey")
    }

    /// The same, under a name for logs and checkpoints.
    pub fn arrange_by_key_named(
        self,
        name: &str,
    ) -> Arranged<'scope, TraceAgent<ValSpine<K, V, T, R>>> {
        share(generic::arrange::<AnyUpdate<K, V, T, R>>(self.into_stock(), name))
    }

    /// Arranges them with any batcher and trace. No checkpoint can hold the result.
    pub fn arrange<Ba, Tr>(
        self,
        batcher: impl FnOnce(Option<Logger>, usize) -> Ba,
    ) -> Arranged<'scope, TraceAgent<Tr>>
    where
        Ba: Batcher<Vec<((K, V), T, R)>, Time = T, Output: Into<Tr::Batch>> + 'static,
        Tr: Trace<Time = T> + 'static,
    {
        self.arrange_named("Arrange", batcher)
    }

    /// The same, under a name for logs.
    pub fn arrange_named<Ba, Tr>(
        self,
        name: &str,
        batcher: impl FnOnce(Option<Logger>, usize) -> Ba,
    ) -> Arranged<'scope, TraceAgent<Tr>>
    where
        Ba: Batcher<Vec<((K, V), T, R)>, Time = T, Output: Into<Tr::Batch>> + 'static,
        Tr: Trace<Time = T> + 'static,
    {
        share(self.into_stock().arrange_named(name, batcher))
    }

    /// Each two values that have the same key.
    pub fn join<V2, R2>(
        self,
        other: VecCollection<'scope, T, (K, V2), R2>,
    ) -> VecCollection<'scope, T, (K, (V, V2)), R::Output>
    where
        V2: ExchangeData,
        R2: Sendable + Semigroup,
        R: Multiply<R2, Output: Semigroup + 'static>,
    {
        self.join_map(other, |key, left, right| (key.clone(), (left.clone(), right.clone())))
    }

    /// What `logic` makes of each two values that have the same key.
    pub fn join_map<V2, R2, D, L>(
        self,
        other: VecCollection<'scope, T, (K, V2), R2>,
        mut logic: L,
    ) -> VecCollection<'scope, T, D, R::Output>
    where
        V2: ExchangeData,
        R2: Sendable + Semigroup,
        R: Multiply<R2, Output: Semigroup + 'static>,
        D: crate::stock::Data,
        L: FnMut(&K, &V, &V2) -> D + 'static,
    {
        self.arrange_by_key()
            .join_core(other.arrange_by_key(), move |key, left, right| [logic(key, left, right)])
    }

    /// The same with an arrangement, and any number of records for each two.
    pub fn join_core<Tr2, I, L, R2>(
        self,
        other: Arranged<'scope, Tr2>,
        result: L,
    ) -> VecCollection<'scope, T, I::Item, R2>
    where
        Tr2: KeyedTrace<K, Time = T>,
        R: Multiply<DiffOf<Tr2::Batch>, Output = R2>,
        R2: Semigroup + 'static,
        I: IntoIterator<Item: crate::stock::Data>,
        L: FnMut(&K, &V, &ValOf<Tr2::Batch>) -> I + 'static,
    {
        self.arrange_by_key().join_core(other, result)
    }

    /// The records whose keys are in `keys`, multiplied by their counts there.
    pub fn semijoin<R2: Sendable + Semigroup>(
        self,
        keys: VecCollection<'scope, T, K, R2>,
    ) -> VecCollection<'scope, T, (K, V), R::Output>
    where
        R: Multiply<R2, Output: Semigroup + 'static>,
    {
        self.arrange_by_key()
            .join_core(keys.arrange_by_self(), |key: &K, val, ()| [(key.clone(), val.clone())])
    }

    /// The collection less its semijoin.
    pub fn antijoin<R2: Sendable + Semigroup>(self, keys: VecCollection<'scope, T, K, R2>) -> Self
    where
        R: Multiply<R2, Output = R> + Abelian,
    {
        self.clone().concat(self.semijoin(keys).negate())
    }

    /// What `logic` makes of each key's values, which it gets in order.
    pub fn reduce<L, V2: Data, R2: Sendable + Abelian>(
        self,
        logic: L,
    ) -> VecCollection<'scope, T, (K, V2), R2>
    where
        L: FnMut(&K, &[(&V, R)], &mut Vec<(V2, R2)>) + 'static,
    {
        self.reduce_named("Reduce", logic)
    }

    /// The same, under a name for logs and checkpoints.
    pub fn reduce_named<L, V2: Data, R2: Sendable + Abelian>(
        self,
        name: &str,
        logic: L,
    ) -> VecCollection<'scope, T, (K, V2), R2>
    where
        L: FnMut(&K, &[(&V, R)], &mut Vec<(V2, R2)>) + 'static,
    {
        let (input, logic) = (self.input_of(name).into_stock(), generic::abelian(logic));
        generic::reduce_to_collection::<AnyUpdate<K, V2, T, R2>, _, _>(
            input,
            name,
            logic,
            |key, val| (key, val),
        )
        .into()
    }

    /// The same, as an arrangement of the type `Tr2`.
    pub fn reduce_abelian<L, Bu, Tr2>(self, name: &str, logic: L) -> Reduced<'scope, Tr2>
    where
        Tr2: InKeel<Update: Layout<Key = K, Val = V, Time = T, Change: Abelian>>,
        Bu: Builder<Input = Vec<Row<Tr2::Update>>, Output = Tr2::Batch>,
        L: FnMut(&K, &[(&V, R)], &mut Values<Tr2>) + 'static,
    {
        self.reduce_core::<_, Bu, Tr2>(name, generic::abelian(logic))
    }

    /// The same, where `logic` gets the output so far and states the change to it.
    pub fn reduce_core<L, Bu, Tr2>(self, name: &str, logic: L) -> Reduced<'scope, Tr2>
    where
        Tr2: InKeel<Update: Layout<Key = K, Val = V, Time = T>>,
        Bu: Builder<Input = Vec<Row<Tr2::Update>>, Output = Tr2::Batch>,
        L: FnMut(&K, &[(&V, R)], &mut Values<Tr2>, &mut Values<Tr2>) + 'static,
    {
        share(generic::reduce::<Tr2::Update, _>(self.input_of(name).into_stock(), name, logic))
    }

    fn input_of(self, operator: &str) -> Arranged<'scope, TraceAgent<ValSpine<K, V, T, R>>> {
        self.arrange_by_key_named(&format!("Arrange: {operator}"))
    }
}

impl<'scope, T, K, R> VecCollection<'scope, T, K, R>
where
    T: KeelTime,
    K: ExchangeData + Hashable,
    R: Sendable + Semigroup,
{
    /// Arranges the whole records.
    pub fn arrange_by_self(self) -> Arranged<'scope, TraceAgent<KeySpine<K, T, R>>> {
        self.arrange_by_self_named("ArrangeBySelf")
    }

    /// The same, under a name for logs and checkpoints.
    pub fn arrange_by_self_named(
        self,
        name: &str,
    ) -> Arranged<'scope, TraceAgent<KeySpine<K, T, R>>> {
        share(generic::arrange_by_self::<AnyUpdate<K, (), T, R>>(self.into_stock(), name))
    }

    /// Adds up each record's updates at each time, once that is complete.
    pub fn consolidate(self) -> Self {
        generic::consolidate::<AnyUpdate<K, (), T, R>>(self.into_stock(), "Consolidate").into()
    }

    /// One of each record whose count is not zero.
    pub fn distinct(self) -> VecCollection<'scope, T, K, isize> {
        self.distinct_core()
    }

    /// The same, with any diff.
    pub fn distinct_core<R2: Sendable + Abelian + From<i8>>(
        self,
    ) -> VecCollection<'scope, T, K, R2> {
        self.threshold_named("Distinct", |_, _| R2::from(1))
    }

    /// Each such record, with what `weigh` makes of its count.
    pub fn threshold<R2: Sendable + Abelian, F: FnMut(&K, &R) -> R2 + 'static>(
        self,
        weigh: F,
    ) -> VecCollection<'scope, T, K, R2> {
        self.threshold_named("Threshold", weigh)
    }

    /// The same, under a name for logs and checkpoints.
    pub fn threshold_named<R2: Sendable + Abelian, F: FnMut(&K, &R) -> R2 + 'static>(
        self,
        name: &str,
        weigh: F,
    ) -> VecCollection<'scope, T, K, R2> {
        let input = self.arrange_by_self_named(&format!("Arrange: {name}")).into_stock();
        generic::threshold::<AnyUpdate<K, (), T, R2>, _>(input, name, weigh).into()
    }

    /// Each such record, paired with its count.
    pub fn count(self) -> VecCollection<'scope, T, (K, R), isize> {
        self.count_core()
    }

    /// The same, with any diff.
    pub fn count_core<R2: Sendable + Abelian + From<i8>>(
        self,
    ) -> VecCollection<'scope, T, (K, R), R2> {
        let input = self.arrange_by_self_named("Arrange: Count").into_stock();
        generic::count::<AnyUpdate<K, AnyDiff<R>, T, R2>, _>(input, "Count", AnyDiff, |sum| sum.0)
            .into()
    }

    /// Panics if the collection is ever not empty.
    pub fn assert_empty(self) {
        self.consolidate()
            .inspect(|update| panic!("the collection is not empty: it has {update:?}"));
    }

    /// Panics if the two ever differ.
    pub fn assert_eq(self, other: Self)
    where
        R: Abelian,
    {
        self.negate().concat(other).assert_empty();
    }
}
