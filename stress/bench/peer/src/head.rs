//! Reads the least live rows of a trace.
//!
//! A trace's cursors show a retracted row until a merge cancels it, so the reader has to step over
//! each one. A `CursorList` looks at every batch for each step. This keeps the cursors sorted, and
//! touches only those that are on the least pair.

use differential_dataflow::trace::{Cursor, Navigable};

use crate::layouts::Layout;

/// A cursor that is on a value, and its pair.
struct Position<'a, L: Layout> {
    pair: (u64, u64),
    cursor: L::Cursor,
    batch: &'a L::Batch,
}

impl<'a, L: Layout> Position<'a, L> {
    fn first(batch: &'a L::Batch) -> Option<Self> {
        let mut cursor = batch.cursor();
        cursor.seek_key(batch, L::from_integer(&0));
        let pair = Self::pair_of(&cursor, batch)?;
        Some(Self {
            pair,
            cursor,
            batch,
        })
    }

    #[inline(always)]
    fn pair_of(cursor: &L::Cursor, batch: &L::Batch) -> Option<(u64, u64)> {
        let key = L::to_integer(cursor.get_key(batch)?);
        Some((key, L::Cursor::owned_val(cursor.get_val(batch)?)))
    }

    /// Adds the pair's diffs to `total` and moves on. Returns whether there is another pair.
    #[inline(always)]
    fn step(&mut self, total: &mut i64) -> bool {
        let Self { cursor, batch, .. } = self;
        cursor.map_times(batch, |_, diff| *total += L::Cursor::owned_diff(diff));
        cursor.step_val(batch);
        if !cursor.val_valid(batch) {
            cursor.step_key(batch);
        }
        let next = Self::pair_of(cursor, batch);
        next.map(|pair| self.pair = pair).is_some()
    }
}

/// Visits the key, value and total diff of the first `count` pairs whose total is not zero.
pub fn visit<L: Layout>(batches: &[L::Batch], count: usize, mut visit: impl FnMut(u64, u64, i64)) {
    let mut positions: Vec<_> = batches.iter().filter_map(Position::<L>::first).collect();
    let mut left = count;
    while left > 0 && !positions.is_empty() {
        positions.sort_unstable_by_key(|position| position.pair);
        let least = positions[0].pair;
        let tied = positions.partition_point(|position| position.pair == least);
        let (front, rest) = positions.split_at_mut(tied);
        let limit = rest.first().map(|position| position.pair);

        // The order stands while the front cursors move in step and stay ahead of the rest.
        let mut ended = false;
        loop {
            let (key, val) = front[0].pair;
            let mut total = 0;
            for position in front.iter_mut() {
                ended |= !position.step(&mut total);
            }
            if total != 0 {
                visit(key, val, total);
                left -= 1;
            }
            let next = front[0].pair;
            let in_step = front[1..].iter().all(|position| position.pair == next);
            if ended || left == 0 || !in_step || limit.is_some_and(|limit| limit <= next) {
                break;
            }
        }
        if ended {
            positions.retain(|position| position.cursor.key_valid(position.batch));
        }
    }
}
