//! Retiring an interval: the keys that have new updates or deferred times are fetched from the input
//! and the output a column at a time, and [replayed](super::replay).

use std::collections::BTreeMap;

use differential_dataflow::lattice::Lattice;
use differential_dataflow::trace::Cursor;
use timely::PartialOrder;
use timely::progress::Antichain;

use super::replay::Replay;
use crate::histories::{Histories, MOST_ROWS};
use crate::look_up::{DiffOf, Keyed, RowOf, ValOf, blocks_of_all};
use crate::update::Row;
use crate::{KeelBatch, Layout};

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

/// The input and the output of some keys.
struct Past<B: Keyed<U::Key>, U: Layout> {
    inputs: Histories<ValOf<B>, U::Time, DiffOf<B>>,
    outputs: Histories<U::Val, U::Time, U::Change>,
}

/// A key with a deferred time is often due in the very next interval, as it is in each step of a loop.
/// So what a replay has made of it is kept for that long, and is not fetched again.
struct Recent<B: Keyed<U::Key>, U: Layout> {
    /// Ascending, each with the time to which its updates were advanced.
    keys: Vec<(U::Key, U::Time)>,
    past: Past<B, U>,
}

impl<B: Keyed<U::Key>, U: Layout> Default for Past<B, U> {
    fn default() -> Self {
        Self { inputs: Histories::default(), outputs: Histories::default() }
    }
}

impl<B: Keyed<U::Key>, U: Layout> Default for Recent<B, U> {
    fn default() -> Self {
        Self { keys: Vec::new(), past: Past::default() }
    }
}

pub(super) struct Reducer<B: Keyed<U::Key>, U: Layout, L> {
    logic: L,
    fetched: Past<B, U>,
    recent: Recent<B, U>,
    /// The keys to visit at each time that the input has not passed.
    deferred: BTreeMap<U::Time, Vec<U::Key>>,
}

/// What stays the same throughout an interval.
struct Interval<'a, B: Keyed<U::Key>, U: Layout> {
    /// The input and the output before it.
    inputs: &'a [B],
    outputs: &'a [KeelBatch<U>],
    upper: &'a Antichain<U::Time>,
    recent: Recent<B, U>,
}

struct Task<'a, B: Keyed<U::Key>, U: Layout> {
    key: &'a U::Key,
    new: &'a [RowOf<U::Key, B>],
    due: &'a [(U::Key, U::Time)],
    /// Of the times of those.
    meet: U::Time,
    /// Its index among the recent keys, if they serve.
    recent: Option<usize>,
}

impl<B, U, L> Reducer<B, U, L>
where
    B: Keyed<U::Key, Cursor: Cursor<Time = U::Time>>,
    U: Layout,
    L: Logic<B, U>,
{
    pub(super) fn new(logic: L) -> Self {
        Self {
            logic,
            fetched: Past::default(),
            recent: Recent::default(),
            deferred: BTreeMap::new(),
        }
    }

    pub(super) fn deferred_times(&self) -> impl Iterator<Item = &U::Time> {
        self.deferred.keys()
    }

    /// Gives `produce` the changes to the output at times before `upper`.
    pub(super) fn retire(
        &mut self,
        new: &[B],
        (inputs, outputs): (&[B], &[KeelBatch<U>]),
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
        let interval =
            Interval { inputs, outputs, upper, recent: std::mem::take(&mut self.recent) };
        let mut due = &due[..];
        for block in blocks_of_all(new) {
            let last_key = &block[block.len() - 1].0.0;
            let (among, after) = due.split_at(due.partition_point(|(key, _)| key <= last_key));
            self.run(&Self::tasks(&block, among, &interval.recent.keys), &interval, &mut produce);
            due = after;
        }
        self.run(&Self::tasks(&[], due, &interval.recent.keys), &interval, &mut produce);
    }

    /// All three are in order of key.
    fn tasks<'a>(
        mut new: &'a [RowOf<U::Key, B>],
        mut due: &'a [(U::Key, U::Time)],
        recent: &[(U::Key, U::Time)],
    ) -> Vec<Task<'a, B, U>> {
        let (mut tasks, mut passed) =
            (Vec::with_capacity(new.len().max(due.len()).min(MOST_ROWS)), None);
        loop {
            let firsts = [
                new.first().map(|row| (&row.0.0, &row.1)),
                due.first().map(|visit| (&visit.0, &visit.1)),
            ];
            let Some((key, time)) = firsts.into_iter().flatten().min_by_key(|first| first.0) else {
                return tasks;
            };
            let (rows, visits);
            (rows, new) = new.split_at(new.iter().take_while(|row| row.0.0 == *key).count());
            (visits, due) = due.split_at(due.iter().take_while(|visit| visit.0 == *key).count());
            let times = rows.iter().map(|row| &row.1).chain(visits.iter().map(|visit| &visit.1));
            let meet = times.fold(time.clone(), |meet, time| meet.meet(time));
            let index =
                passed.get_or_insert_with(|| recent.partition_point(|(other, _)| other < key));
            *index += recent[*index..].iter().take_while(|(other, _)| other < key).count();
            let serves = recent
                .get(*index)
                .is_some_and(|(other, since)| other == key && since.less_equal(&meet));
            tasks.push(Task {
                key,
                new: rows,
                due: visits,
                meet,
                recent: serves.then_some(*index),
            });
        }
    }

    fn run(
        &mut self,
        tasks: &[Task<'_, B, U>],
        interval: &Interval<'_, B, U>,
        produce: &mut impl FnMut(Vec<Row<U>>),
    ) {
        let Self { logic, fetched, recent, deferred } = self;
        let keys =
            Vec::from_iter(tasks.iter().filter(|task| task.recent.is_none()).map(|task| task.key));
        let (mut tasks, mut keys) = (tasks.iter().peekable(), &keys[..]);
        while tasks.peek().is_some() {
            let loaded = fetched
                .inputs
                .load(interval.inputs, &keys[..keys.len().min(fetched.outputs.keys_at_once())]);
            let loaded = fetched.outputs.load(interval.outputs, &keys[..loaded]);
            let (mut replay, mut rows, mut indexes) =
                (Replay::new(interval.upper), Vec::new(), 0..loaded);
            while let Some(&&Task { key, new, due, ref meet, recent: index }) = tasks.peek() {
                let index = index.map(|index| (&interval.recent.past, index));
                let Some((past, index)) = index.or_else(|| Some((&*fetched, indexes.next()?)))
                else {
                    break;
                };
                let since = replay.run(
                    (new, due, meet),
                    (&past.inputs, &past.outputs, index),
                    |input: &[(&_, _)], output: &mut _, change: &mut _| {
                        logic(key, input, output, change)
                    },
                    |val, time, change| rows.push(((key.clone(), val), time.clone(), change)),
                );
                if !replay.deferred().is_empty()
                    && replay.keep(&mut recent.past.inputs, &mut recent.past.outputs)
                {
                    recent.keys.push((key.clone(), since));
                }
                for time in replay.deferred() {
                    deferred.entry(time.clone()).or_default().push(key.clone());
                }
                tasks.next();
            }
            if !rows.is_empty() {
                produce(rows);
            }
            keys = &keys[loaded..];
        }
        fetched.inputs.clear();
        fetched.outputs.clear();
    }
}
