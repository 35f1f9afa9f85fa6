//! `join`: one side is read whole, and its keys are searched for in the other a column at a time.

use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;

use differential_dataflow::difference::{Multiply, Semigroup};
use differential_dataflow::lattice::Lattice;
use differential_dataflow::operators::ValueHistory;
use differential_dataflow::operators::arrange::Arranged;
use differential_dataflow::operators::join::{Fresh, JoinTactic, join_with_tactic};
use differential_dataflow::trace::{Cursor, Navigable};
use differential_dataflow::{AsCollection, VecCollection};

use super::KeyedTrace;
use crate::histories::{Histories, consolidate_runs};
use crate::look_up::{DiffOf, Keyed, RowOf, TimeOf, ValOf};

const CONTAINER_ROWS: usize = 1024;
/// After this many full containers, the join stops at the next key for them to be sent.
const MOST_CONTAINERS: usize = 64;
/// New updates are searched, not read, if they are this many and outnumber the old this many times.
const MANY_UPDATES: u64 = 4096;
const OUTNUMBERING: u64 = 8;
/// A key with more updates on both sides is worth replaying in order of time.
const SHORT_HISTORY: usize = 10;
/// Among so few updates, comparing each with each is cheaper than sorting them.
const FEW_UPDATES: usize = 16;

/// `join_core`, for arrangements of which either or both are in Keel. `own` clones a key.
///
/// Updates that cancel in an arrangement are not joined. The output is consolidated only in
/// part, and only where a key changes at several times at once.
pub fn join<'scope, K, Tr0, Tr1, I, R>(
    left: Arranged<'scope, Tr0>,
    right: Arranged<'scope, Tr1>,
    name: &str,
    own: fn(&K) -> K,
    mut result: impl FnMut(&K, &ValOf<Tr0::Batch>, &ValOf<Tr1::Batch>) -> I + 'static,
) -> VecCollection<'scope, Tr0::Time, I::Item, R>
where
    K: Ord + 'static,
    Tr0: KeyedTrace<K>,
    Tr1: KeyedTrace<K, Time = Tr0::Time>,
    DiffOf<Tr0::Batch>: Multiply<DiffOf<Tr1::Batch>, Output = R>,
    I: IntoIterator<Item: Ord + 'static>,
    R: Semigroup + 'static,
{
    let emit =
        move |output: &mut Output<_>,
              key: &K,
              time: Tr0::Time,
              (left, left_diff): (&ValOf<Tr0::Batch>, &DiffOf<Tr0::Batch>),
              (right, right_diff): (&ValOf<Tr1::Batch>, &DiffOf<Tr1::Batch>)| {
            let diff = left_diff.clone().multiply(right_diff);
            for record in result(key, left, right) {
                output.push((record, time.clone(), diff.clone()));
            }
        };
    let shared = Shared { emit, left: Histories::default(), right: Histories::default() };
    let tactic =
        Tactic::<K, Tr0::Batch, Tr1::Batch, _> { shared: Rc::new(RefCell::new(shared)), own };
    join_with_tactic(left, right, name, tactic).as_collection()
}

struct Output<X> {
    full: VecDeque<Vec<X>>,
    open: Vec<X>,
    /// A key has changed at several times. The results of such keys often cancel.
    may_cancel: bool,
}

impl<X: Update> Output<X> {
    #[inline]
    fn push(&mut self, row: X) {
        if self.open.len() == CONTAINER_ROWS {
            self.make_room();
        }
        self.open.push(row);
    }

    #[cold]
    fn make_room(&mut self) {
        self.consolidate();
        if self.open.len() > CONTAINER_ROWS / 2 {
            self.full
                .push_back(std::mem::replace(&mut self.open, Vec::with_capacity(CONTAINER_ROWS)));
        }
    }

    fn consolidate(&mut self) {
        if self.may_cancel {
            X::consolidate(&mut self.open);
        }
    }
}

trait Update: Sized + 'static {
    fn consolidate(updates: &mut Vec<Self>);
}

impl<D: Ord + 'static, T: Ord + 'static, R: Semigroup + 'static> Update for (D, T, R) {
    fn consolidate(updates: &mut Vec<Self>) {
        differential_dataflow::consolidation::consolidate_updates(updates);
    }
}

type HistoriesOf<B> = Histories<ValOf<B>, TimeOf<B>, DiffOf<B>>;

/// What the pieces of work, which run one at a time, have in common.
struct Shared<B0: Navigable, B1: Navigable, E> {
    emit: E,
    left: HistoriesOf<B0>,
    right: HistoriesOf<B1>,
}

struct Tactic<K, B0: Navigable, B1: Navigable, E> {
    shared: Rc<RefCell<Shared<B0, B1, E>>>,
    own: fn(&K) -> K,
}

impl<K, B0, B1, E, X> JoinTactic<TimeOf<B0>, B0, B1, Vec<X>> for Tactic<K, B0, B1, E>
where
    K: Ord + 'static,
    B0: Keyed<K>,
    B1: Keyed<K, Cursor: Cursor<Time = TimeOf<B0>>>,
    E: FnMut(&mut Output<X>, &K, TimeOf<B0>, (&ValOf<B0>, &DiffOf<B0>), (&ValOf<B1>, &DiffOf<B1>))
        + 'static,
    X: Update,
{
    fn prep(
        &mut self,
        left: Vec<B0>,
        right: Vec<B1>,
        fresh: Fresh,
        _meet: TimeOf<B0>,
    ) -> Box<dyn Iterator<Item = Vec<X>>> {
        if left.is_empty() || right.is_empty() {
            return Box::new(std::iter::empty());
        }
        let reads_left = match fresh {
            Fresh::Input0 => !outnumbers(&left, &right),
            Fresh::Input1 => outnumbers(&right, &left),
        };
        let shared = Rc::clone(&self.shared);
        if reads_left {
            containers(left, self.own, move |rows, output| {
                let Shared { emit, right: histories, .. } = &mut *shared.borrow_mut();
                join_keys(rows, &right, histories, output, emit)
            })
        } else {
            containers(right, self.own, move |rows, output| {
                let Shared { emit, left: histories, .. } = &mut *shared.borrow_mut();
                join_keys(rows, &left, histories, output, |output, key, time, read, found| {
                    emit(output, key, time, found, read);
                })
            })
        }
    }
}

fn outnumbers<K: 'static>(new: &[impl Keyed<K>], old: &[impl Keyed<K>]) -> bool {
    let new: u64 = new.iter().map(|batch| batch.updates()).sum();
    new >= MANY_UPDATES && old.iter().map(|batch| batch.updates()).sum::<u64>() < new / OUTNUMBERING
}

/// What `join_some` makes of the rows of `read`. It takes the first of those that it is given, and
/// says how many.
fn containers<K: 'static, B: Keyed<K>, X: Update>(
    read: Vec<B>,
    own: fn(&K) -> K,
    mut join_some: impl FnMut(&[RowOf<K, B>], &mut Output<X>) -> usize + 'static,
) -> Box<dyn Iterator<Item = Vec<X>>> {
    let mut blocks = read.into_iter().flat_map(move |batch| batch.blocks(own)).peekable();
    let (mut output, mut done) =
        (Output { full: VecDeque::new(), open: Vec::new(), may_cancel: false }, 0);
    Box::new(std::iter::from_fn(move || {
        while let Some(block) = output.full.is_empty().then(|| blocks.peek()).flatten() {
            done += join_some(&block[done..], &mut output);
            if done == block.len() {
                (done, _) = (0, blocks.next());
            }
        }
        output.full.pop_front().or_else(|| {
            output.consolidate();
            (!output.open.is_empty()).then(|| std::mem::take(&mut output.open))
        })
    }))
}

/// Joins the first keys of `rows` with `searched`, and says how many rows those have.
fn join_keys<K: Ord + 'static, V: Ord, R: Semigroup, B: Keyed<K>, X: Update>(
    rows: &[((K, V), TimeOf<B>, R)],
    searched: &[B],
    histories: &mut HistoriesOf<B>,
    output: &mut Output<X>,
    mut emit: impl FnMut(&mut Output<X>, &K, TimeOf<B>, (&V, &R), (&ValOf<B>, &DiffOf<B>)),
) -> usize {
    let groups = rows.chunk_by(|a, b| a.0.0 == b.0.0);
    let mut keys = Vec::with_capacity(rows.len().min(histories.keys_at_once()));
    keys.extend(groups.clone().take(histories.keys_at_once()).map(|group| &group[0].0.0));
    let loaded = histories.load(searched, &keys);
    let (mut found, mut done) = (Vec::new(), 0);
    for (index, read) in groups.take(loaded).enumerate() {
        if output.full.len() >= MOST_CONTAINERS {
            break;
        }
        done += read.len();
        // Each result is at or past this time, so advancing to it changes none.
        let mut meet = read[0].1.clone();
        read[1..].iter().for_each(|(_, time, _)| meet.meet_assign(time));
        histories.advance(index, &meet, |val| val, &mut found);
        let has_many_times = read[1..].iter().any(|row| row.1 != read[0].1);
        output.may_cancel |= has_many_times && found.len() > 1;
        if may_repeat(&found) {
            consolidate_runs(&mut found);
        }
        let mut emit = |time, read: (&V, &R), found: (&ValOf<B>, &DiffOf<B>)| {
            emit(output, keys[index], time, read, found)
        };
        if read.len().min(found.len()) > SHORT_HISTORY && has_many_times {
            let read = read.iter().map(|((_, val), time, diff)| (val, time.clone(), diff.clone()));
            replay(read, found.drain(..), emit);
            continue;
        }
        for ((_, val), time, diff) in read {
            for (other, other_time, other_diff) in &found {
                emit(time.join(other_time), (val, diff), (other, other_diff));
            }
        }
    }
    drop(found);
    histories.clear();
    done
}

#[inline]
fn may_repeat<V: Eq, T, R>(rows: &[(V, T, R)]) -> bool {
    rows.len() > FEW_UPDATES
        || (1..rows.len()).any(|row| rows[..row].iter().any(|earlier| earlier.0 == rows[row].0))
}

/// Takes both sides in order of time, and joins each update with the other side's earlier ones,
/// which by then have mostly cancelled. The plain product of two long histories is quadratic.
#[inline(never)]
fn replay<
    'a,
    V0: Ord + 'a,
    V1: Ord + 'a,
    T: Lattice + Ord + Clone,
    R0: Semigroup,
    R1: Semigroup,
>(
    left_rows: impl Iterator<Item = (&'a V0, T, R0)>,
    right_rows: impl Iterator<Item = (&'a V1, T, R1)>,
    mut emit: impl FnMut(T, (&V0, &R0), (&V1, &R1)),
) {
    let (mut left, mut right) = (ValueHistory::new(), ValueHistory::new());
    left.load_iter(left_rows, None);
    right.load_iter(right_rows, None);
    while !(left.is_done() && right.is_done()) {
        if right.is_done() || (!left.is_done() && left.time() < right.time()) {
            replay_one_time(&mut left, &mut right, &mut emit);
        } else {
            replay_one_time(&mut right, &mut left, |time, ours, theirs| emit(time, theirs, ours));
        }
    }
}

fn replay_one_time<V0: Ord, V1: Ord, T: Lattice + Ord + Clone, R0: Semigroup, R1: Semigroup>(
    ours: &mut ValueHistory<&V0, T, R0>,
    theirs: &mut ValueHistory<&V1, T, R1>,
    mut emit: impl FnMut(T, (&V0, &R0), (&V1, &R1)),
) {
    let (Some(now), Some(meet)) = (ours.time().cloned(), ours.meet()) else { return };
    theirs.advance_buffer_by(meet);
    while let Some((val, _, diff)) = ours.edit().filter(|(_, time, _)| **time == now) {
        for ((other, time), other_diff) in theirs.buffer() {
            emit(now.join(time), (val, diff), (other, other_diff));
        }
        ours.step();
    }
}
