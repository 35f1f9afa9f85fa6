//! `reduce`: the operator, which hands each interval that its input has passed to a [`Reducer`].

use differential_dataflow::batcher::Extract;
use differential_dataflow::difference::Abelian;
use differential_dataflow::lattice::antichain_join;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::{Description, Span, SpanOf, TraceReader};
use differential_dataflow::{AsCollection, VecCollection};
use timely::Container;
use timely::dataflow::Stream;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{CapabilitySet, Operator};

use super::reducer::{Logic, Reducer};
use super::{KeyedTrace, logger, take_spans};
use crate::checkpoint::open_state;
use crate::timeline::{at_most, start};
use crate::update::Row;
use crate::{KeelTrace, Layout};

/// Turns the logic of `reduce`, which states the whole output, into that of `reduce_core`.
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
        let mut reducer = Reducer::<Tr::Batch, U, _>::new(logic);
        let mut capabilities = CapabilitySet::new();
        // Where the source's spans end that have been taken, and those that have been reduced. The
        // input's frontier may be past that, and inside the next span, where the source has no cut.
        let mut taken = start();
        source.advance_upper(&mut taken);
        let (mut reduced, mut new) = (taken.clone(), Vec::new());

        move |(input, frontier), output| {
            input.for_each(|capability, spans| {
                take_spans((&capability, spans), &mut capabilities, &mut taken, &mut new)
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
                capabilities.downgrade(reducer.deferred_times());
                state.has_deferred = reducer.deferred_times().next().is_some();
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
