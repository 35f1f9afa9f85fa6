//! `count`, `threshold` and `distinct`: functions of each key's sum.
//!
//! Where times are totally ordered, the old output follows from the old sum, so none is stored.

use differential_dataflow::difference::{Abelian, IsZero, Semigroup};
use differential_dataflow::operators::arrange::Arranged;
use differential_dataflow::trace::Cursor;
use differential_dataflow::{AsCollection, VecCollection};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::{CapabilitySet, Operator};

use super::{KeyedTrace, abelian, reduce_to_collection, take_spans};
use crate::Layout;
use crate::histories::Histories;
use crate::look_up::{DiffOf, blocks_of_all};
use crate::timeline::{at_most, start};
use crate::update::is_total;

/// For totally ordered times. At each change to a key's sum, `logic` gets the key, the time, the new
/// sum, the old one if there were updates before, and where to put its updates.
fn totals<
    'scope,
    K: Ord + Clone + 'static,
    Tr: KeyedTrace<K>,
    D: Clone + 'static,
    R2: Clone + 'static,
>(
    Arranged { stream, mut trace }: Arranged<'scope, Tr>,
    name: &str,
    mut logic: impl FnMut(
        &K,
        &Tr::Time,
        &DiffOf<Tr::Batch>,
        Option<&DiffOf<Tr::Batch>>,
        &mut Vec<(D, Tr::Time, R2)>,
    ) + 'static,
) -> VecCollection<'scope, Tr::Time, D, R2> {
    let stream = stream.unary_frontier(Pipeline, name, move |_, _| {
        let (mut histories, mut upper) = (Histories::default(), start());
        trace.advance_upper(&mut upper);
        let mut new = Vec::new();
        move |(input, frontier), output| {
            let (mut capabilities, lower) = (CapabilitySet::new(), upper.clone());
            input.for_each(|capability, spans| {
                take_spans((&capability, spans), &mut capabilities, &mut upper, &mut new)
            });
            if !new.is_empty() {
                let earlier = trace.batches_through(lower.borrow()).expect("the cut is held");
                let mut session = output.session(&capabilities);
                for block in blocks_of_all(&std::mem::take(&mut new)) {
                    let mut rows = Vec::with_capacity(2 * block.len());
                    sum_keys(&block, &earlier, &mut histories, |key, time, sum, old| {
                        logic(key, time, sum, old, &mut rows);
                    });
                    session.give_container(&mut rows);
                }
            }
            if !at_most(&frontier.frontier(), &upper) {
                trace.advance_upper(&mut upper);
            }
            if upper != lower {
                trace.set_logical_compaction(upper.borrow());
                trace.set_physical_compaction(upper.borrow());
            }
        }
    });
    stream.as_collection()
}

/// Shows `each` the key, the time, the new sum and the old one, for each of `rows`.
fn sum_keys<K: Ord + 'static, V, T: Ord, R: Semigroup, B>(
    rows: &[((K, V), T, R)],
    earlier: &[B],
    histories: &mut Histories<V, T, R>,
    mut each: impl FnMut(&K, &T, &R, Option<&R>),
) where
    B: super::Keyed<K, Cursor: Cursor<ValOwn = V, Time = T, Diff = R>>,
{
    let mut groups = rows.chunk_by(|a, b| a.0.0 == b.0.0);
    let keys = Vec::from_iter(groups.clone().map(|group| &group[0].0.0));
    let (mut keys, mut by_time) = (&keys[..], Vec::new());
    while !keys.is_empty() {
        let loaded = histories.load(earlier, keys);
        for (index, group) in groups.by_ref().take(loaded).enumerate() {
            let mut old = histories
                .runs(index)
                .flatten()
                .map(|row| row.2.clone())
                .reduce(|sum, diff| plus(sum, &diff));
            let mut step = |((key, _), time, diff): &((K, V), T, R)| {
                let sum = old.iter().fold(diff.clone(), plus);
                each(key, time, &sum, old.as_ref());
                old = Some(sum);
            };
            if group.is_sorted_by_key(|row| &row.1) {
                group.iter().for_each(step);
            } else {
                by_time.extend(group);
                by_time.sort_by_key(|row| &row.1);
                by_time.drain(..).for_each(&mut step);
            }
        }
        keys = &keys[loaded..];
    }
    histories.clear();
}

#[inline]
fn plus<R: Semigroup>(mut sum: R, diff: &R) -> R {
    sum.plus_equals(diff);
    sum
}

/// `threshold_semigroup`, for totally ordered times. `change` gets a key, its new sum and any old one.
pub fn threshold_total<
    'scope,
    K: Ord + Clone + 'static,
    Tr: KeyedTrace<K>,
    R2: Semigroup + 'static,
>(
    arranged: Arranged<'scope, Tr>,
    name: &str,
    mut change: impl FnMut(&K, &DiffOf<Tr::Batch>, Option<&DiffOf<Tr::Batch>>) -> Option<R2> + 'static,
) -> VecCollection<'scope, Tr::Time, K, R2> {
    totals(arranged, name, move |key, time, sum, old, rows| {
        let change = change(key, sum, old).filter(|change| !change.is_zero());
        rows.extend(change.map(|change| (key.clone(), time.clone(), change)));
    })
}

/// The `change` that gives each key whose sum is not zero what `weigh` makes of that.
pub fn change_in_weight<K, R: Semigroup, R2: Abelian>(
    mut weigh: impl FnMut(&K, &R) -> R2,
) -> impl FnMut(&K, &R, Option<&R>) -> Option<R2> {
    move |key, sum, old| {
        let [mut old, new] = [old, Some(sum)].map(|sum| {
            sum.filter(|sum| !sum.is_zero()).map_or_else(R2::zero, |sum| weigh(key, sum))
        });
        old.negate();
        Some(plus(new, &old))
    }
}

/// `count_total_core`, for totally ordered times.
pub fn count_total<
    'scope,
    K: Ord + Clone + 'static,
    Tr: KeyedTrace<K>,
    R2: Clone + From<i8> + 'static,
>(
    arranged: Arranged<'scope, Tr>,
    name: &str,
) -> VecCollection<'scope, Tr::Time, (K, DiffOf<Tr::Batch>), R2> {
    totals(arranged, name, |key: &K, time, sum, old, rows| {
        for (sum, diff) in [(old, -1), (Some(sum), 1)] {
            if let Some(sum) = sum.filter(|sum| !sum.is_zero()) {
                rows.push(((key.clone(), sum.clone()), time.clone(), diff.into()));
            }
        }
    })
}

/// `threshold_named`. Unless times are totally ordered, its output is stored as `U`.
pub fn threshold<'scope, U, Tr>(
    arranged: Arranged<'scope, Tr>,
    name: &str,
    mut weigh: impl FnMut(&U::Key, &DiffOf<Tr::Batch>) -> U::Change + 'static,
) -> VecCollection<'scope, U::Time, U::Key, U::Change>
where
    U: Layout<Val = (), Change: Abelian>,
    Tr: KeyedTrace<U::Key, Time = U::Time>,
{
    if const { is_total::<U::Time>() } {
        return threshold_total(arranged, name, change_in_weight(weigh));
    }
    let logic =
        abelian(move |key, input: &[(&_, _)], output| output.push(((), weigh(key, &input[0].1))));
    reduce_to_collection::<U, _, _>(arranged, name, logic, |key, ()| key)
}

/// `count_core`. Unless times are totally ordered, its output is stored as `U`, with `wrap` of each
/// sum as the value.
pub fn count<'scope, U, Tr>(
    arranged: Arranged<'scope, Tr>,
    name: &str,
    wrap: fn(DiffOf<Tr::Batch>) -> U::Val,
    unwrap: fn(U::Val) -> DiffOf<Tr::Batch>,
) -> VecCollection<'scope, U::Time, (U::Key, DiffOf<Tr::Batch>), U::Change>
where
    U: Layout<Change: Abelian + From<i8>>,
    Tr: KeyedTrace<U::Key, Time = U::Time>,
{
    if const { is_total::<U::Time>() } {
        return count_total(arranged, name);
    }
    let logic = abelian(move |_, input: &[(&_, DiffOf<Tr::Batch>)], output| {
        output.push((wrap(input[0].1.clone()), 1.into()))
    });
    reduce_to_collection::<U, _, _>(arranged, name, logic, move |key, sum| (key, unwrap(sum)))
}
