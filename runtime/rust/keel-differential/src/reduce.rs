//! Differential's reduce, with its output in Keel, and its traces [narrowed](crate::narrow) first.

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::difference::Abelian;
use differential_dataflow::operators::arrange::Arranged;
use differential_dataflow::operators::cursor::reduce::CursorTactic;
use differential_dataflow::operators::reduce::{ReduceTactic, reduce_with_tactic};
use differential_dataflow::trace::{BatchCursor, Cursor, Navigable, Span, TraceReader};
use timely::progress::Antichain;

use crate::batcher::Rows;
use crate::narrow::narrow;
use crate::{
    KeelArranged, KeelBatch, KeelBuilder, KeelData, KeelDiff, KeelTime, KeelUpdate, LookUp,
};

/// Narrows the traces of another tactic, when the new updates name every key that it will visit.
struct Narrowing<Tactic> {
    tactic: Tactic,
    /// The tactic has put off work for keys that only it knows. That happens inside loops.
    has_deferred: bool,
}

impl<Tactic, Input, U> ReduceTactic<U::Time, Input, KeelBatch<U>> for Narrowing<Tactic>
where
    Tactic: ReduceTactic<U::Time, Input, KeelBatch<U>>,
    Input: LookUp<U::Key> + Clone + Navigable<Cursor: for<'a> Cursor<Key<'a> = &'a U::Key>>,
    U: KeelUpdate,
{
    fn retire(
        &mut self,
        mut inputs: Vec<Input>,
        mut outputs: Vec<KeelBatch<U>>,
        new: Vec<Input>,
        lower: &Antichain<U::Time>,
        upper: &Antichain<U::Time>,
        held: &Antichain<U::Time>,
    ) -> (Option<Span<U::Time, KeelBatch<U>>>, Antichain<U::Time>) {
        if !self.has_deferred {
            narrow(&mut inputs, &new);
            narrow(&mut outputs, &new);
        }
        let (produced, deferred) = self.tactic.retire(inputs, outputs, new, lower, upper, held);
        self.has_deferred = !deferred.is_empty();
        (produced, deferred)
    }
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
        let change = move |key: &K,
                           input: &[(&V, R)],
                           old: &mut Vec<(V2, R2)>,
                           change: &mut Vec<(V2, R2)>| {
            if !input.is_empty() {
                logic(key, input, change);
            }
            old.iter_mut().for_each(|(_, diff)| diff.negate());
            change.append(old);
            consolidate(change);
        };
        let push = |rows: &mut Rows<(K, V2, T, R2)>, key: &K, updates: &mut Vec<(V2, T, R2)>| {
            rows.clear();
            rows.extend(
                updates.drain(..).map(|(val, time, diff)| ((key.clone(), val), time, diff)),
            );
        };
        type Stock<Input, U, L, P> = CursorTactic<Input, KeelBatch<U>, KeelBuilder<U>, L, P>;
        let tactic = Stock::<Tr::Batch, (K, V2, T, R2), _, _>::new(change, push);
        reduce_with_tactic(self, name, Narrowing { tactic, has_deferred: false })
    }
}
