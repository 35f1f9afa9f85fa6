//! The earlier updates of some keys, fetched together.

use std::ops::ControlFlow;

use differential_dataflow::difference::Semigroup;
use differential_dataflow::lattice::Lattice;
use differential_dataflow::trace::{Cursor, Navigable};

use crate::look_up::Keyed;

const MOST_KEYS: usize = 1024;
/// More rows than this are fetched only for a key on its own.
pub(crate) const MOST_ROWS: usize = 1 << 16;
const NONE: usize = usize::MAX;

pub(crate) struct Histories<V, T, R> {
    /// In the order in which they were found.
    rows: Vec<(V, T, R)>,
    /// Where each stretch of one key's rows starts, and that key's next stretch.
    stretches: Vec<(usize, usize)>,
    /// Each key's first and last stretch.
    ends: Vec<(usize, usize)>,
    keys_at_once: usize,
}

impl<V, T, R> Default for Histories<V, T, R> {
    fn default() -> Self {
        Self { rows: Vec::new(), stretches: Vec::new(), ends: Vec::new(), keys_at_once: MOST_KEYS }
    }
}

impl<V, T, R> Histories<V, T, R> {
    /// About how many keys the next [`load`](Self::load) can take.
    pub(crate) fn keys_at_once(&self) -> usize {
        self.keys_at_once
    }

    /// Fetches the updates of the first of the ascending `keys`, at least one if there is any, and says how many.
    pub(crate) fn load<K: Eq + 'static, B>(&mut self, batches: &[B], keys: &[&K]) -> usize
    where
        B: Keyed<K> + Navigable<Cursor: Cursor<ValOwn = V, Time = T, Diff = R>>,
    {
        loop {
            let keys = &keys[..keys.len().min(self.keys_at_once)];
            let most_rows = if keys.len() > 1 { MOST_ROWS } else { usize::MAX };
            let Self { rows, stretches, ends, .. } = self;
            rows.clear();
            stretches.clear();
            ends.clear();
            ends.resize(keys.len(), (NONE, NONE));
            let mut current = NONE;
            for batch in batches.iter().filter(|_| !keys.is_empty()) {
                batch.probe(keys, |key, val, time, diff| {
                    if std::mem::replace(&mut current, key) != key {
                        let (stretch, (first, last)) = (stretches.len(), &mut ends[key]);
                        stretches.push((rows.len(), NONE));
                        let previous = stretches.get_mut(std::mem::replace(last, stretch));
                        *previous.map_or(first, |(_, next)| next) = stretch;
                    }
                    rows.push((val, time, diff));
                    if rows.len() > most_rows {
                        ControlFlow::Break(())
                    } else {
                        ControlFlow::Continue(())
                    }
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

    /// Adds the next key, whose updates are at hand.
    #[inline]
    pub(crate) fn push_key(&mut self, rows: impl Iterator<Item = (V, T, R)>) {
        self.ends.push((self.stretches.len(), self.stretches.len()));
        self.stretches.push((self.rows.len(), NONE));
        self.rows.extend(rows);
    }

    pub(crate) fn len(&self) -> usize {
        self.rows.len()
    }

    /// The updates of the key at `index`, as a few sorted runs.
    #[inline]
    pub(crate) fn runs(&self, index: usize) -> impl Iterator<Item = &[(V, T, R)]> {
        let mut stretch = self.ends[index].0;
        std::iter::from_fn(move || {
            let &(start, next) = self.stretches.get(stretch)?;
            let end = self.stretches.get(std::mem::replace(&mut stretch, next) + 1);
            Some(&self.rows[start..end.map_or(self.rows.len(), |&(end, _)| end)])
        })
    }

    /// Makes `to` those updates, with their times advanced to `meet` and `own` of their values.
    /// Neighbours that then agree become one, or none.
    #[inline]
    pub(crate) fn advance<'a, V2: Eq>(
        &'a self,
        index: usize,
        meet: &T,
        own: impl Fn(&'a V) -> V2,
        to: &mut Vec<(V2, T, R)>,
    ) where
        T: Lattice,
        R: Semigroup,
    {
        to.clear();
        for (val, time, diff) in self.runs(index).flatten() {
            let (val, time) = (own(val), time.join(meet));
            match to.last_mut() {
                Some(last) if last.0 == val && last.1 == time => {
                    last.2.plus_equals(diff);
                    to.pop_if(|last| last.2.is_zero());
                }
                _ => to.push((val, time, diff.clone())),
            }
        }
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
