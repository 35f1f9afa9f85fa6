//! Arrangements, and the handles that share them with other dataflows.

use std::ops::{Deref, DerefMut};

use keel_differential::generic::{self, DiffOf, KeyedTrace, ValOf};
use keel_differential::{AnyUpdate, KeelTime, KeelTrace, Layout, ReadFromOutside, Reader};
use timely::Container;
use timely::dataflow::operators::CapabilitySet;
use timely::dataflow::{Scope, Stream};
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;
use timely::progress::timestamp::Refines;

use crate::difference::{Abelian, Multiply, Semigroup};
use crate::stock::lattice::Lattice;
use crate::stock::operators::arrange as stock;
pub use crate::stock::operators::arrange::ShutdownButton;
use crate::trace::wrappers::{enter::TraceEnter, frontier::TraceFrontier};
use crate::trace::{BatchCursor, Builder, Cursor, SpanOf, TraceReader};
use crate::{Collection, Data, VecCollection, forward};

/// Where differential keeps [`Arranged`].
pub mod arrangement {
    pub use super::Arranged;
}

/// Where differential keeps [`TraceAgent`].
pub mod agent {
    pub use super::{ShutdownButton, TraceAgent};
}

/// A trace, and the stream of the spans that are added to it.
pub struct Arranged<'scope, Tr: TraceReader> {
    /// The spans.
    pub stream: Stream<'scope, Tr::Time, Vec<SpanOf<Tr>>>,
    /// The trace.
    pub trace: Tr,
}

impl<Tr: TraceReader + Clone> Clone for Arranged<'_, Tr> {
    fn clone(&self) -> Self {
        Self { stream: self.stream.clone(), trace: self.trace.clone() }
    }
}

impl<'scope, Tr: TraceReader> From<stock::Arranged<'scope, Tr>> for Arranged<'scope, Tr> {
    fn from(stock::Arranged { stream, trace }: stock::Arranged<'scope, Tr>) -> Self {
        Self { stream, trace }
    }
}

impl<'scope, Tr: TraceReader> From<Arranged<'scope, Tr>> for stock::Arranged<'scope, Tr> {
    fn from(arranged: Arranged<'scope, Tr>) -> Self {
        arranged.into_stock()
    }
}

/// A trace in Keel, as the type that a reduce's output is to have.
pub trait InKeel: TraceReader {
    /// Its updates.
    type Update: Layout;
}

impl<U: Layout> InKeel for KeelTrace<U> {
    type Update = U;
}

/// The values and diffs of a reduce's output.
pub(crate) type Values<Tr> = Vec<(
    <<Tr as InKeel>::Update as crate::keel::Update>::Val,
    <<Tr as InKeel>::Update as Layout>::Change,
)>;

/// The same, as differential hands them to a builder.
type Built<Tr> = Vec<(
    <<Tr as InKeel>::Update as crate::keel::Update>::Val,
    <Tr as TraceReader>::Time,
    <<Tr as InKeel>::Update as Layout>::Change,
)>;

/// The arrangement of a reduce's output.
pub(crate) type Reduced<'scope, Tr> =
    Arranged<'scope, TraceAgent<KeelTrace<<Tr as InKeel>::Update>>>;

impl<'scope, Tr: TraceReader> Arranged<'scope, Tr> {
    /// The same stream and trace as differential's own arrangement, whose operators use cursors.
    pub fn into_stock(self) -> stock::Arranged<'scope, Tr> {
        stock::Arranged { stream: self.stream, trace: self.trace }
    }

    forward! {
        fn enter['inner, T2](child: Scope<'inner, T2>) -> Arranged<'inner, TraceEnter<Tr, T2>>
            where [T2: Refines<Tr::Time> + Lattice];
        fn enter_region['inner](child: Scope<'inner, Tr::Time>) -> Arranged<'inner, Tr>;
        fn leave_region['outer](outer: Scope<'outer, Tr::Time>) -> Arranged<'outer, Tr>;
        fn as_container[I, L](logic: L) -> Collection<'scope, Tr::Time, I::Item>
            where [I: IntoIterator<Item: Container>, L: FnMut(SpanOf<Tr>) -> I + 'static];
    }

    /// The collection of what `logic` makes of each key and value.
    pub fn flat_map_ref<K: Clone + 'static, I>(
        self,
        logic: impl FnMut(&K, &ValOf<Tr::Batch>) -> I + 'static,
    ) -> VecCollection<'scope, Tr::Time, I::Item, DiffOf<Tr::Batch>>
    where
        Tr: KeyedTrace<K>,
        I: IntoIterator<Item: Clone + 'static>,
    {
        generic::flat_map(self.into_stock(), logic).into()
    }

    /// The same, with one record for each.
    pub fn as_collection<K: Clone + 'static, D: Clone + 'static>(
        self,
        mut logic: impl FnMut(&K, &ValOf<Tr::Batch>) -> D + 'static,
    ) -> VecCollection<'scope, Tr::Time, D, DiffOf<Tr::Batch>>
    where
        Tr: KeyedTrace<K>,
    {
        self.flat_map_ref(move |key, val| [logic(key, val)])
    }

    /// The collection of its keys and values.
    pub fn as_vecs<K: Clone + 'static, V: Clone + 'static>(
        self,
    ) -> VecCollection<'scope, Tr::Time, (K, V), DiffOf<Tr::Batch>>
    where
        Tr: KeyedTrace<K>,
        BatchCursor<Tr>: Cursor<ValOwn = V>,
    {
        self.as_collection(|key: &K, val: &V| (key.clone(), val.clone()))
    }

    /// What `result` makes of each two values that have the same key.
    pub fn join_core<Tr2, K, I, R>(
        self,
        other: Arranged<'scope, Tr2>,
        result: impl FnMut(&K, &ValOf<Tr::Batch>, &ValOf<Tr2::Batch>) -> I + 'static,
    ) -> VecCollection<'scope, Tr::Time, I::Item, R>
    where
        K: Ord + Clone + 'static,
        Tr: KeyedTrace<K>,
        Tr2: KeyedTrace<K, Time = Tr::Time>,
        DiffOf<Tr::Batch>: Multiply<DiffOf<Tr2::Batch>, Output = R>,
        I: IntoIterator<Item: crate::stock::Data>,
        R: Semigroup + 'static,
    {
        generic::join(self.into_stock(), other.into_stock(), "Join", K::clone, result).into()
    }

    /// The arrangement of what `logic` makes of each key's values. Keel forms its own batches, so
    /// the builder and `_push` only settle the types.
    pub fn reduce_abelian<L, Bu, Tr2, K, P>(
        self,
        name: &str,
        logic: L,
        _push: P,
    ) -> Reduced<'scope, Tr2>
    where
        K: 'static,
        Tr: KeyedTrace<K>,
        Tr2: InKeel<Update: Layout<Key = K, Time = Tr::Time, Change: Abelian>>,
        Bu: Builder<Output = Tr2::Batch>,
        L: FnMut(&K, &[(&ValOf<Tr::Batch>, DiffOf<Tr::Batch>)], &mut Values<Tr2>) + 'static,
        P: FnMut(&mut Bu::Input, &K, &mut Built<Tr2>),
    {
        share(generic::reduce::<Tr2::Update, _>(self.into_stock(), name, generic::abelian(logic)))
    }

    /// The same, where `logic` gets the output so far and states the change to it.
    pub fn reduce_core<L, Bu, Tr2, K, P>(
        self,
        name: &str,
        logic: L,
        _push: P,
    ) -> Reduced<'scope, Tr2>
    where
        K: 'static,
        Tr: KeyedTrace<K>,
        Tr2: InKeel<Update: Layout<Key = K, Time = Tr::Time>>,
        Bu: Builder<Output = Tr2::Batch>,
        L: FnMut(&K, &[(&ValOf<Tr::Batch>, DiffOf<Tr::Batch>)], &mut Values<Tr2>, &mut Values<Tr2>)
            + 'static,
        P: FnMut(&mut Bu::Input, &K, &mut Built<Tr2>),
    {
        share(generic::reduce::<Tr2::Update, _>(self.into_stock(), name, logic))
    }
}

impl<K: Data, V: Data, T: KeelTime, R: crate::stock::ExchangeData + Semigroup>
    Arranged<'_, TraceAgent<KeelTrace<AnyUpdate<K, V, T, R>>>>
{
    /// A handle through which any thread can read the arrangement. It keeps that up to date.
    pub fn reader(&self) -> Reader<AnyUpdate<K, V, T, R>> {
        stock::Arranged { stream: self.stream.clone(), trace: self.trace.0.clone() }.reader()
    }
}

pub(crate) fn share<Tr: TraceReader>(
    arranged: stock::Arranged<'_, stock::TraceAgent<Tr>>,
) -> Arranged<'_, TraceAgent<Tr>> {
    Arranged { stream: arranged.stream, trace: TraceAgent(arranged.trace) }
}

/// A shared handle to a trace: differential's `TraceAgent`, whose other methods it has by `Deref`.
pub struct TraceAgent<Tr: TraceReader>(stock::TraceAgent<Tr>);

/// An imported arrangement, and the button that ends the import.
type Imported<'scope, Tr> =
    (Arranged<'scope, Tr>, ShutdownButton<CapabilitySet<<Tr as TraceReader>::Time>>);

impl<Tr: TraceReader + 'static> TraceAgent<Tr> {
    /// The trace as an arrangement of another dataflow.
    pub fn import<'scope>(&mut self, scope: Scope<'scope, Tr::Time>) -> Arranged<'scope, Self> {
        share(self.0.import(scope))
    }

    /// The same, with a name for the operator.
    pub fn import_named<'scope>(
        &mut self,
        scope: Scope<'scope, Tr::Time>,
        name: &str,
    ) -> Arranged<'scope, Self> {
        self.import_core(scope, name).0
    }

    /// The same, with a button that ends the import.
    pub fn import_core<'scope>(
        &mut self,
        scope: Scope<'scope, Tr::Time>,
        name: &str,
    ) -> Imported<'scope, Self> {
        let (arranged, button) = self.0.import_core(scope, name);
        (share(arranged), button)
    }

    /// The same, with every time advanced to the logical compaction frontier.
    pub fn import_frontier<'scope>(
        &mut self,
        scope: Scope<'scope, Tr::Time>,
        name: &str,
    ) -> Imported<'scope, TraceFrontier<stock::TraceAgent<Tr>>> {
        let since = self.get_logical_compaction().to_owned();
        self.import_frontier_core(scope, name, since, Antichain::new())
    }

    /// The same, with every time advanced to `since`, and none beyond `until`.
    pub fn import_frontier_core<'scope>(
        &mut self,
        scope: Scope<'scope, Tr::Time>,
        name: &str,
        since: Antichain<Tr::Time>,
        until: Antichain<Tr::Time>,
    ) -> Imported<'scope, TraceFrontier<stock::TraceAgent<Tr>>> {
        let (arranged, button) = self.0.import_frontier_core(scope, name, since, until);
        (arranged.into(), button)
    }
}

impl<Tr: TraceReader> Clone for TraceAgent<Tr> {
    fn clone(&self) -> Self {
        Self(self.0.clone())
    }
}

impl<Tr: TraceReader> Deref for TraceAgent<Tr> {
    type Target = stock::TraceAgent<Tr>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<Tr: TraceReader> DerefMut for TraceAgent<Tr> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

impl<Tr: TraceReader> TraceReader for TraceAgent<Tr> {
    type Time = Tr::Time;
    type Batch = Tr::Batch;

    fn spans_through(&mut self, cut: AntichainRef<'_, Tr::Time>) -> Option<Vec<SpanOf<Tr>>> {
        self.0.spans_through(cut)
    }

    fn set_logical_compaction(&mut self, frontier: AntichainRef<'_, Tr::Time>) {
        // A join repeats its frontiers at each step, and differential's agent would work on them.
        if *frontier != *self.0.get_logical_compaction() {
            self.0.set_logical_compaction(frontier);
        }
    }

    fn get_logical_compaction(&mut self) -> AntichainRef<'_, Tr::Time> {
        self.0.get_logical_compaction()
    }

    fn set_physical_compaction(&mut self, frontier: AntichainRef<'_, Tr::Time>) {
        if *frontier != *self.0.get_physical_compaction() {
            self.0.set_physical_compaction(frontier);
        }
    }

    fn get_physical_compaction(&mut self) -> AntichainRef<'_, Tr::Time> {
        self.0.get_physical_compaction()
    }

    fn map_spans<F: FnMut(&SpanOf<Tr>)>(&self, each: F) {
        self.0.map_spans(each);
    }
}
