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

/// The updates of a collection whose records are the keys of `U`.
type Keys<U> = Vec<(<U as keel::Update>::Key, <U as keel::Update>::Time, <U as Layout>::Change)>;

impl<U: Layout<Val = ()>> Sealer<U> {
    #[inline]
    fn accept_keys(&mut self, capability: &InputCapability<U::Time>, keys: &mut Keys<U>) {
        let rows =
            std::mem::take(keys).into_iter().map(|(key, time, change)| ((key, ()), time, change));
        self.accept(capability, &mut rows.collect());
    }
}

/// `arrange_by_key_named`, in Keel. A checkpoint knows the arrangement by `name`.
pub fn arrange<'scope, U>(
    collection: VecCollection<'scope, U::Time, (U::Key, U::Val), U::Change>,
    name: &str,
) -> Arranged<'scope, TraceAgent<KeelTrace<U>>>
where
    U: Layout<Key: ExchangeData + Hashable, Val: ExchangeData, Change: ExchangeData>,
{
    arrange_records(collection, name, |(key, _)| key.hashed().into(), Sealer::accept)
}

/// `arrange_by_self_named`, likewise.
pub fn arrange_by_self<'scope, U>(
    collection: VecCollection<'scope, U::Time, U::Key, U::Change>,
    name: &str,
) -> Arranged<'scope, TraceAgent<KeelTrace<U>>>
where
    U: Layout<Key: ExchangeData + Hashable, Val = (), Change: ExchangeData>,
{
    arrange_records(collection, name, |key| key.hashed().into(), Sealer::accept_keys)
}

fn arrange_records<'scope, U: Layout<Change: ExchangeData>, D: ExchangeData>(
    collection: VecCollection<'scope, U::Time, D, U::Change>,
    name: &str,
    route: impl Fn(&D) -> u64 + 'static,
    accept: impl Fn(&mut Sealer<U>, &InputCapability<U::Time>, &mut Vec<(D, U::Time, U::Change)>)
    + 'static,
) -> Arranged<'scope, TraceAgent<KeelTrace<U>>> {
    let (logger, mut trace) = (logger(collection.scope()), None);
    let exchange = Exchange::new(move |(record, ..): &(D, _, _)| route(record));
    let stream = collection.inner.unary_frontier(exchange, name, |capability, info| {
        let (state, opened) = open_state::<U>(name, logger.clone(), info.global_id);
        let (agent, mut writer) = TraceAgent::new(opened, info, logger);
        writer.seal(state.borrow().upper.clone());
        trace = Some(agent);
        let mut sealer = Sealer::new(state, capability);
        move |(input, frontier), output| {
            input.for_each(|capability, updates| accept(&mut sealer, &capability, updates));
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

/// `consolidate`, with Keel's sort.
pub fn consolidate<'scope, U>(
    collection: VecCollection<'scope, U::Time, U::Key, U::Change>,
    name: &str,
) -> VecCollection<'scope, U::Time, U::Key, U::Change>
where
    U: Layout<Key: ExchangeData + Hashable, Val = (), Change: ExchangeData>,
{
    let logger = logger(collection.scope());
    let exchange = Exchange::new(|(key, ..): &(U::Key, _, _)| key.hashed().into());
    let stream = collection.inner.unary_frontier(exchange, name, |capability, info| {
        let mut sealer = Sealer::new(open_state::<U>(name, logger, info.global_id).0, capability);
        move |(input, frontier), output| {
            input.for_each(|capability, keys| sealer.accept_keys(&capability, keys));
            let Some((Span { inner: Some(batch), .. }, retired)) =
                sealer.seal(&frontier.frontier())
            else {
                return;
            };
            let (blocks, mut session) = ({ batch }.blocks(Clone::clone), output.session(&retired));
            for block in blocks {
                let rows = std::rc::Rc::unwrap_or_clone(block).into_iter();
                let keys = rows.map(|((key, ()), time, change)| (key, time, change));
                session.give_container(&mut keys.collect::<Keys<U>>());
            }
        }
    });
    stream.as_collection()
}
