//! `arrange` and `consolidate`: a batcher that is sealed as its input's frontier moves.

use differential_dataflow::batcher::{Batcher, Extract};
use differential_dataflow::lattice::antichain_join;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::{Description, Span};
use differential_dataflow::{AsCollection, ExchangeData, Hashable, VecCollection};
use timely::dataflow::channels::pact::Exchange;
use timely::dataflow::operators::{Capability, CapabilitySet, InputCapability, Operator};

use super::{Keyed, logger};
use crate::checkpoint::{SharedState, open_state};
use crate::timeline::{at_most, start};
use crate::update::Row;
use crate::{KeelBatch, KeelTrace, Layout};

struct Sealer<U: Layout> {
    state: SharedState<U>,
    /// For the least times of the updates that wait.
    capabilities: CapabilitySet<U::Time>,
    /// After a restart the input's frontier starts behind what is sealed.
    is_ahead_of_input: bool,
}

/// A span, and the capabilities under which to send it.
type Sealed<U> =
    (Span<<U as keel::Update>::Time, KeelBatch<U>>, CapabilitySet<<U as keel::Update>::Time>);

impl<U: Layout> Sealer<U> {
    fn new(state: SharedState<U>, capability: Capability<U::Time>) -> Self {
        let mut capabilities = CapabilitySet::from_elem(capability);
        let kept = &mut *state.borrow_mut();
        capabilities.downgrade(kept.batcher.extract(kept.upper.borrow()).1.iter());
        Self { is_ahead_of_input: kept.upper != start(), state: state.clone(), capabilities }
    }

    #[inline]
    fn accept(&mut self, capability: &InputCapability<U::Time>, rows: &mut Vec<Row<U>>) {
        let state = &mut *self.state.borrow_mut();
        if self.is_ahead_of_input {
            rows.retain(|(_, time, _)| state.upper.less_equal(time));
            for time in antichain_join(capability.stamp().elements(), &state.upper) {
                self.capabilities.insert(capability.delayed(&time, 0));
            }
        } else {
            for time in capability.stamp().iter() {
                self.capabilities.insert(capability.delayed(time, 0));
            }
        }
        state.batcher.insert(rows);
    }

    #[inline]
    fn seal(&mut self, frontier: &[U::Time]) -> Option<Sealed<U>> {
        let state = &mut *self.state.borrow_mut();
        if at_most(frontier, &state.upper) {
            return None;
        }
        self.is_ahead_of_input = self.is_ahead_of_input && !at_most(&state.upper, frontier);
        let upper = match self.is_ahead_of_input {
            true => antichain_join(frontier, &state.upper),
            false => frontier.iter().cloned().collect(),
        };
        let lower = std::mem::replace(&mut state.upper, upper.clone());
        let retired = self.capabilities.iter().filter(|held| !upper.less_equal(held.time()));
        let retired: CapabilitySet<_> = retired.cloned().collect();
        let mut batch = None;
        if !retired.is_empty() {
            let (extracted, least_times) = state.batcher.extract(upper.borrow());
            self.capabilities.downgrade(least_times.iter());
            batch = extracted;
        }
        Some((Span::new(Description::new(lower, upper, start()), batch), retired))
    }
}

fn worker_of<K: Hashable, V, T, R>(((key, _), ..): &((K, V), T, R)) -> u64 {
    key.hashed().into()
}

/// `arrange_named`, in Keel. A checkpoint knows the arrangement by `name`.
pub fn arrange<'scope, U>(
    collection: VecCollection<'scope, U::Time, (U::Key, U::Val), U::Change>,
    name: &str,
) -> Arranged<'scope, TraceAgent<KeelTrace<U>>>
where
    U: Layout<Key: ExchangeData + Hashable, Val: ExchangeData, Change: ExchangeData>,
{
    let (logger, mut trace) = (logger(collection.scope()), None);
    let stream =
        collection.inner.unary_frontier(Exchange::new(worker_of), name, |capability, info| {
            let (state, opened) = open_state::<U>(name, logger.clone(), info.global_id);
            let (agent, mut writer) = TraceAgent::new(opened, info, logger);
            writer.seal(state.borrow().upper.clone());
            trace = Some(agent);
            let mut sealer = Sealer::new(state, capability);
            move |(input, frontier), output| {
                input.for_each(|capability, rows| sealer.accept(&capability, rows));
                if let Some((span, retired)) = sealer.seal(&frontier.frontier()) {
                    if span.has_updates() {
                        output.session(&retired).give_container(&mut vec![span.clone()]);
                    }
                    writer.insert(span, retired.iter().map(|held| held.time().clone()).collect());
                }
                writer.exert();
            }
        });
    Arranged { stream, trace: trace.expect("the operator is built at once") }
}

/// `consolidate`, with Keel's sort. `reify` makes a record of each key and value.
pub fn consolidate<'scope, U, D: Clone + 'static>(
    collection: VecCollection<'scope, U::Time, (U::Key, U::Val), U::Change>,
    name: &str,
    mut reify: impl FnMut(U::Key, U::Val) -> D + 'static,
) -> VecCollection<'scope, U::Time, D, U::Change>
where
    U: Layout<Key: ExchangeData + Hashable, Val: ExchangeData, Change: ExchangeData>,
{
    let logger = logger(collection.scope());
    let stream =
        collection.inner.unary_frontier(Exchange::new(worker_of), name, |capability, info| {
            let mut sealer =
                Sealer::new(open_state::<U>(name, logger, info.global_id).0, capability);
            move |(input, frontier), output| {
                input.for_each(|capability, rows| sealer.accept(&capability, rows));
                let Some((Span { inner: Some(batch), .. }, retired)) =
                    sealer.seal(&frontier.frontier())
                else {
                    return;
                };
                let (blocks, mut session) =
                    ({ batch }.blocks(Clone::clone), output.session(&retired));
                for block in blocks {
                    let rows = std::rc::Rc::unwrap_or_clone(block).into_iter();
                    let records =
                        rows.map(|((key, val), time, change)| (reify(key, val), time, change));
                    session.give_container(&mut records.collect::<Vec<_>>());
                }
            }
        });
    stream.as_collection()
}
