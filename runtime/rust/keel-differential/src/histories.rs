//! The earlier updates of some keys, fetched together.

use std::ops::ControlFlow;

use differential_dataflow::difference::Semigroup;
use differential_dataflow::trace::{Cursor, Navigable};

use crate::look_up::Keyed;

const MOST_KEYS: usize = 1024;
/// More rows than this are fetched only for a key on its own.
const MOST_ROWS: usize = 1 << 16;
const NONE: usize = usize::MAX;

pub(crate) struct Histories<V, T, R> {
    /// In the order in which they were found, each with the place of its key's row before.
    rows: Vec<(V, T, R, usize)>,
    last_rows: Vec<usize>,
    keys_at_once: usize,
}

impl<V, T, R> Default for Histories<V, T, R> {
    fn default() -> Self {
        Self { rows: Vec::new(), last_rows: Vec::new(), keys_at_once: MOST_KEYS }
    }
}

impl<V, T, R> Histories<V, T, R> {
    /// About how many keys the next [`load`](Self::load) can take.
    pub(crate) fn keys_at_once(&self) -> usize {
        self.keys_at_once
    }

    /// Fetches the updates of the first of the ascending `keys`, at least one, and says how many.
    pub(crate) fn load<K: Eq + 'static, B>(&mut self, batches: &[B], keys: &[&K]) -> usize
    where
        B: Keyed<K> + Navigable<Cursor: Cursor<ValOwn = V, Time = T, Diff = R>>,
    {
        loop {
            let keys = &keys[..keys.len().min(self.keys_at_once)];
            let most_rows = if keys.len() > 1 { MOST_ROWS } else { usize::MAX };
            self.rows.clear();
            self.last_rows.clear();
            self.last_rows.resize(keys.len(), NONE);
            let (rows, last_rows) = (&mut self.rows, &mut self.last_rows[..]);
            for batch in batches {
                batch.probe(keys, |key, val, time, diff| {
                    let previous = std::mem::replace(&mut last_rows[key], rows.len());
                    rows.push((val, time, diff, previous));
                    if rows.len() > most_rows { ControlFlow::Break(()) } else { ControlFlow::Continue(()) }
                });
            }
            if rows.len() > most_rows {
                self.keys_at_once = keys.len().div_ceil(4);
                continue;
            }
            if rows.len() < MOST_ROWS / 4 && keys.len() == self.keys_at_once {
                self.keys_at_once = MOST_KEYS.min(2 * keys.len());
            }
            return keys.len();
        }
    }

    /// Appends what `each` makes of the updates of the key at `index`, in the order in which they
    /// were found. That is a few sorted runs.
    #[inline]
    pub(crate) fn append<'a, E>(&'a self, index: usize, to: &mut Vec<E>, each: impl Fn(&'a V, &'a T, &'a R) -> E) {
        let first = to.len();
        to.extend(self.latest_first(index).map(|(val, time, diff, _)| each(val, time, diff)));
        to[first..].reverse();
    }

    #[inline]
    pub(crate) fn diffs(&self, index: usize) -> impl Iterator<Item = &R> {
        self.latest_first(index).map(|(_, _, diff, _)| diff)
    }

    #[inline]
    fn latest_first(&self, index: usize) -> impl Iterator<Item = &(V, T, R, usize)> {
        std::iter::successors(self.rows.get(self.last_rows[index]), |row| self.rows.get(row.3))
    }

    /// Drops the updates, and the room that a very large key took.
    pub(crate) fn clear(&mut self) {
        self.rows.clear();
        self.rows.shrink_to(MOST_ROWS);
    }
}

/// Differential's `consolidate_updates`, for rows that come as a few sorted runs.
#[inline]
pub(crate) fn consolidate_runs<V: Ord, T: Ord, R: Semigroup>(rows: &mut Vec<(V, T, R)>) {
    if rows.is_sorted_by(|a, b| (&a.0, &a.1) < (&b.0, &b.1)) {
        return;
    }
    rows.sort_by(|a, b| (&a.0, &a.1).cmp(&(&b.0, &b.1)));
    let mut combined = false;
    rows.dedup_by(|later, earlier| {
        let same = later.0 == earlier.0 && later.1 == earlier.1;
        if same {
            earlier.2.plus_equals(&later.2);
            combined = true;
        }
        same
    });
    if combined {
        rows.retain(|row| !row.2.is_zero());
    }
}
