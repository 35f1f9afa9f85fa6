//! `reduce`: the keys that have new updates or deferred times are fetched from the input and the
//! output a column at a time, and [replayed](super::replay).

use std::collections::BTreeMap;

use differential_dataflow::batcher::Extract;
use differential_dataflow::difference::Abelian;
use differential_dataflow::lattice::antichain_join;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::{Cursor, Description, Span, SpanOf, TraceReader};
use differential_dataflow::{AsCollection, VecCollection};
use timely::Container;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{CapabilitySet, Operator};
use timely::progress::Antichain;

use super::replay::Replay;
use super::{KeyedTrace, logger};
use crate::checkpoint::open_state;
use crate::histories::Histories;
use crate::look_up::{DiffOf, Keyed, RowOf, ValOf, blocks_of_all};
use crate::timeline::{at_most, start};
use crate::update::Row;
use crate::{KeelBatch, KeelTrace, Layout};

type Values<U> = Vec<(<U as keel::Update>::Val, <U as Layout>::Change)>;

/// The logic of `reduce_core`: from a key, its input and its output so far, the change to that.
pub trait Logic<B: Keyed<U::Key>, U: Layout>:
    FnMut(&U::Key, &[(&ValOf<B>, DiffOf<B>)], &mut Values<U>, &mut Values<U>) + 'static
{
}

impl<B: Keyed<U::Key>, U: Layout, L> Logic<B, U> for L where
    L: FnMut(&U::Key, &[(&ValOf<B>, DiffOf<B>)], &mut Values<U>, &mut Values<U>) + 'static
{
}

/// Turns the logic of `reduce`, which states the whole output, into that of `reduce_core`.
#[expect(clippy::type_complexity, reason = "it is differential's own signature")]
pub fn abelian<K, V, R, V2, R2: Abelian>(
    mut logic: impl FnMut(&K, &[(&V, R)], &mut Vec<(V2, R2)>),
) -> impl FnMut(&K, &[(&V, R)], &mut Vec<(V2, R2)>, &mut Vec<(V2, R2)>) {
    move |key, input, output, change| {
        if !input.is_empty() {
            logic(key, input, change);
        }
        output.iter_mut().for_each(|(_, diff)| diff.negate());
        change.append(output);
    }
}

/// `reduce_core`, with its output arranged in Keel. A checkpoint knows that by `name`.
pub fn reduce<'scope, U: Layout, Tr: KeyedTrace<U::Key, Time = U::Time>>(
    arranged: Arranged<'scope, Tr>,
    name: &str,
    logic: impl Logic<Tr::Batch, U>,
) -> Arranged<'scope, TraceAgent<KeelTrace<U>>> {
    let (stream, trace) = drive(arranged, name, logic, |_| None, |span| Some(vec![span.clone()]));
    Arranged { stream, trace }
}

/// The same, giving the collection of what `reify` makes of each key and value.
pub fn reduce_to_collection<
    'scope,
    U: Layout,
    Tr: KeyedTrace<U::Key, Time = U::Time>,
    D: Clone + 'static,
>(
    arranged: Arranged<'scope, Tr>,
    name: &str,
    logic: impl Logic<Tr::Batch, U>,
    mut reify: impl FnMut(U::Key, U::Val) -> D + 'static,
) -> VecCollection<'scope, U::Time, D, U::Change> {
    let send_rows = move |rows: Vec<Row<U>>| {
        let records =
            rows.into_iter().map(|((key, val), time, change)| (reify(key, val), time, change));
        Some(records.collect::<Vec<_>>())
    };
    drive(arranged, name, logic, send_rows, |_| None).0.as_collection()
}

/// The output goes downstream as rows are made, or else as each span is.
fn drive<'scope, U: Layout, Tr: KeyedTrace<U::Key, Time = U::Time>, C: Container>(
    Arranged { stream, trace: mut source }: Arranged<'scope, Tr>,
    name: &str,
    logic: impl Logic<Tr::Batch, U>,
    mut send_rows: impl FnMut(Vec<Row<U>>) -> Option<C> + 'static,
    send_span: fn(&SpanOf<KeelTrace<U>>) -> Option<C>,
) -> (Stream<'scope, U::Time, C>, TraceAgent<KeelTrace<U>>) {
    let (logger, mut trace) = (logger(stream.scope()), None);
    let stream = stream.unary_frontier(Pipeline, name, |_, info| {
        let (state, opened) = open_state::<U>(name, logger.clone(), info.global_id);
        let (mut agent, mut writer) = TraceAgent::new(opened, info, logger);
        writer.seal(state.borrow().upper.clone());
        trace = Some(agent.clone());
        let (inputs, outputs, deferred) = Default::default();
        let mut reducer = Reducer::<Tr::Batch, U, _> { logic, inputs, outputs, deferred };
        let mut capabilities = CapabilitySet::new();
        // Where the source's spans end that have been taken, and those that have been reduced. The
        // input's frontier may be past that, and inside the next span, where the source has no cut.
        let mut taken = start();
        source.advance_upper(&mut taken);
        let (mut reduced, mut new) = (taken.clone(), Vec::new());

        move |(input, frontier), output| {
            input.for_each(|capability, spans| {
                capability
                    .stamp()
                    .iter()
                    .for_each(|time| capabilities.insert(capability.delayed(time, 0)));
                for span in spans.drain(..) {
                    taken.clone_from(span.upper());
                    new.extend(span.inner);
                }
            });
            if !at_most(&frontier.frontier(), &taken) {
                source.advance_upper(&mut taken);
            }
            let state = &mut *state.borrow_mut();
            let upper = antichain_join(&antichain_join(&taken, &frontier.frontier()), &state.upper);
            if upper == state.upper {
                return writer.exert();
            }
            let lower = std::mem::replace(&mut state.upper, upper.clone());
            let retired = capabilities.iter().filter(|held| !upper.less_equal(held.time()));
            let retired: CapabilitySet<_> = retired.cloned().collect();
            let mut span = Span::new(Description::new(lower, upper, start()), None);
            if !(retired.is_empty() && new.is_empty()) {
                let inputs = source.batches_through(reduced.borrow()).expect("the cut is held");
                let outputs =
                    agent.batches_through(span.lower().borrow()).expect("the cut is held");
                let mut session = output.session(&retired);
                reducer.retire(
                    &std::mem::take(&mut new),
                    (&inputs, &outputs),
                    span.upper(),
                    |rows| {
                        state.batcher.push(&rows);
                        send_rows(rows)
                            .iter_mut()
                            .for_each(|container| session.give_container(container));
                    },
                );
                span.inner = state.batcher.extract(span.upper().borrow()).0;
                if let Some(mut container) = span.inner.as_ref().and_then(|_| send_span(&span)) {
                    session.give_container(&mut container);
                }
                capabilities.downgrade(reducer.deferred.keys());
                state.has_deferred = !reducer.deferred.is_empty();
            }
            writer.insert(span, retired.iter().map(|held| held.time().clone()).collect());
            reduced.clone_from(&taken);
            source.set_logical_compaction(state.upper.borrow());
            source.set_physical_compaction(taken.borrow());
            agent.set_logical_compaction(state.upper.borrow());
            agent.set_physical_compaction(state.upper.borrow());
            writer.exert();
        }
    });
    (stream, trace.expect("the operator is built at once"))
}

struct Reducer<B: Keyed<U::Key>, U: Layout, L> {
    logic: L,
    inputs: Histories<ValOf<B>, U::Time, DiffOf<B>>,
    outputs: Histories<U::Val, U::Time, U::Change>,
    /// The keys to visit at each time that the input has not passed.
    deferred: BTreeMap<U::Time, Vec<U::Key>>,
}

/// The input and the output before the interval that is being retired.
type Earlier<'a, B, U> = (&'a [B], &'a [KeelBatch<U>]);

/// A key, with its new updates and its deferred times that are due.
type Task<'a, K, T, Row> = (&'a K, &'a [Row], &'a [(K, T)]);

/// Both are in order of key.
fn tasks<'a, K: Ord, V, T, R>(
    mut new: &'a [((K, V), T, R)],
    mut due: &'a [(K, T)],
) -> impl Iterator<Item = Task<'a, K, T, ((K, V), T, R)>> {
    std::iter::from_fn(move || {
        let key = [new.first().map(|row| &row.0.0), due.first().map(|visit| &visit.0)]
            .into_iter()
            .flatten()
            .min()?;
        let rows = new.iter().take_while(|row| row.0.0 == *key).count();
        let visits = due.iter().take_while(|visit| visit.0 == *key).count();
        Some((key, new.split_off(..rows)?, due.split_off(..visits)?))
    })
}

impl<B, U, L> Reducer<B, U, L>
where
    B: Keyed<U::Key, Cursor: Cursor<Time = U::Time>>,
    U: Layout,
    L: Logic<B, U>,
{
    /// Gives `produce` the changes to the output at times before `upper`.
    fn retire(
        &mut self,
        new: &[B],
        earlier: Earlier<'_, B, U>,
        upper: &Antichain<U::Time>,
        mut produce: impl FnMut(Vec<Row<U>>),
    ) {
        let mut due = Vec::new();
        self.deferred.retain(|time, keys| {
            if !upper.less_equal(time) {
                due.extend(keys.drain(..).map(|key| (key, time.clone())));
            }
            !keys.is_empty()
        });
        due.sort_by(|a, b| a.0.cmp(&b.0));
        let mut due = &due[..];
        for block in blocks_of_all(new) {
            let last_key = &block[block.len() - 1].0.0;
            let (among, after) = due.split_at(due.partition_point(|(key, _)| key <= last_key));
            self.reduce_keys(&block, among, earlier, upper, &mut produce);
            due = after;
        }
        self.reduce_keys(&[], due, earlier, upper, &mut produce);
    }

    fn reduce_keys(
        &mut self,
        new: &[RowOf<U::Key, B>],
        due: &[(U::Key, U::Time)],
        (inputs, outputs): Earlier<'_, B, U>,
        upper: &Antichain<U::Time>,
        produce: &mut impl FnMut(Vec<Row<U>>),
    ) {
        let tasks = Vec::from_iter(tasks(new, due));
        let keys = Vec::from_iter(tasks.iter().map(|task| task.0));
        let mut done = 0;
        while done < keys.len() {
            let most = (keys.len() - done).min(self.outputs.keys_at_once());
            let loaded = self.inputs.load(inputs, &keys[done..done + most]);
            let loaded = self.outputs.load(outputs, &keys[done..done + loaded]);
            let (mut replay, mut rows) = (Replay::new(upper), Vec::new());
            for (index, &(key, new, due)) in tasks[done..done + loaded].iter().enumerate() {
                let deferred = replay.run(
                    new,
                    due,
                    (&self.inputs, &self.outputs, index),
                    |input: &[(&_, _)], output: &mut _, change: &mut _| {
                        (self.logic)(key, input, output, change)
                    },
                    |val, time, change| rows.push(((key.clone(), val), time.clone(), change)),
                );
                deferred.for_each(|time| self.deferred.entry(time).or_default().push(key.clone()));
            }
            if !rows.is_empty() {
                produce(rows);
            }
            done += loaded;
        }
        self.inputs.clear();
        self.outputs.clear();
    }
}
