//! Keel's operators, in their general forms. The [`prelude`](crate::prelude) and the `keel-dataflow`
//! crate are made of these.

#![expect(clippy::type_complexity, reason = "the signatures are differential's own")]

mod arrange;
mod join;
mod reduce;
mod reducer;
mod replay;
mod totals;

use differential_dataflow::operators::arrange::Arranged;
use differential_dataflow::trace::{Span, TraceReader};
use differential_dataflow::{AsCollection, VecCollection};
use timely::dataflow::Scope;
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{CapabilitySet, InputCapability, Operator};
use timely::progress::{Antichain, Timestamp};

pub use crate::look_up::{DiffOf, Keyed, TimeOf, ValOf};
pub use crate::update::Row;
pub use arrange::{arrange, arrange_by_self, consolidate};
pub use join::join;
pub use reduce::{abelian, reduce, reduce_to_collection};
pub use reducer::Logic;
pub use totals::{change_in_weight, count, count_total, threshold, threshold_total};

/// A trace whose batches have keys of `K`, and can be read by these operators.
pub trait KeyedTrace<K: 'static>:
    TraceReader<Batch: Keyed<K, Cursor: differential_dataflow::trace::Cursor<Time = Self::Time>>>
    + 'static
{
}

impl<K: 'static, Tr> KeyedTrace<K> for Tr where
    Tr: TraceReader<Batch: Keyed<K, Cursor: differential_dataflow::trace::Cursor<Time = Tr::Time>>>
        + 'static
{
}

/// `flat_map_ref`: the collection of what `logic` makes of each key and value.
pub fn flat_map<
    'scope,
    K: Clone + 'static,
    Tr: KeyedTrace<K>,
    I: IntoIterator<Item: Clone + 'static>,
>(
    arranged: Arranged<'scope, Tr>,
    mut logic: impl FnMut(&K, &ValOf<Tr::Batch>) -> I + 'static,
) -> VecCollection<'scope, Tr::Time, I::Item, DiffOf<Tr::Batch>> {
    let stream = arranged.stream.unary(Pipeline, "AsCollection", move |_, _| {
        move |input, output| {
            input.for_each(|capability, spans| {
                let mut session = output.session(&capability);
                let batches = spans.drain(..).filter_map(|span| span.inner);
                for block in batches.flat_map(|batch| batch.blocks(K::clone)) {
                    let mut rows = Vec::with_capacity(block.len());
                    for ((key, val), time, diff) in block.iter() {
                        let records = logic(key, val).into_iter();
                        rows.extend(records.map(|record| (record, time.clone(), diff.clone())));
                    }
                    session.give_container(&mut rows);
                }
            });
        }
    });
    stream.as_collection()
}

/// Keeps a message's capabilities and batches, and moves `upper` to the end of its spans.
fn take_spans<T: Timestamp, B>(
    (capability, spans): (&InputCapability<T>, &mut Vec<Span<T, B>>),
    capabilities: &mut CapabilitySet<T>,
    upper: &mut Antichain<T>,
    batches: &mut Vec<B>,
) {
    capability.stamp().iter().for_each(|time| capabilities.insert(capability.delayed(time, 0)));
    for span in spans.drain(..) {
        upper.clone_from(span.upper());
        batches.extend(span.inner);
    }
}

fn logger<T: Timestamp>(scope: Scope<'_, T>) -> Option<differential_dataflow::logging::Logger> {
    type Events = differential_dataflow::logging::DifferentialEventBuilder;
    scope.worker().logger_for::<Events>("differential/arrange").map(Into::into)
}
