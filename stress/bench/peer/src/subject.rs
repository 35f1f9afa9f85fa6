//! A trace, driven directly, with no dataflow around it.

use std::hint::black_box;

use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::trace::cursor::cursor_list;
use differential_dataflow::trace::implementations::spine_fueled::{Merger, Spine, SpineBatch};
use differential_dataflow::trace::{Cursor, Description, Navigable, Span, Trace, TraceReader};
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::{frontier::AntichainRef, Antichain};

use crate::harness::{malloc_bytes, Digest, Engine, Round};
use crate::head;
use crate::layouts::{KeyRef, Layout, Update};

pub struct Subject<L: Layout> {
    trace: Spine<L::Batch>,
    upper: u64,
    sorting: Vec<Update<L::Key>>,
    /// The batches that reads see, oldest first.
    batches: Vec<L::Batch>,
    /// The inputs of a merge, kept so that freeing them is not timed.
    consumed: Vec<L::Batch>,
    malloc_bytes_at_open: usize,
}

pub fn new_trace<B: SpineBatch<Time = u64> + Clone + 'static>() -> Spine<B> {
    Trace::new(OperatorInfo::new(0, 0, [].into()), None, None)
}

/// Inserts the batch of one time, and moves both frontiers past it.
pub fn append<B>(trace: &mut Spine<B>, time: u64, batch: Option<B>)
where
    B: SpineBatch<Time = u64> + Clone + 'static,
{
    let [lower, upper, since] = [time, time + 1, 0].map(Antichain::from_elem);
    trace.insert(Span::new(Description::new(lower, upper, since), batch));
    trace.set_logical_compaction(AntichainRef::new(&[time + 1]));
    trace.set_physical_compaction(AntichainRef::new(&[time + 1]));
}

fn merge_two<B: SpineBatch<Time = u64>>(older: &B, newer: &B, since: u64) -> Option<B> {
    let mut merger = B::Merger::new(older, newer, AntichainRef::new(&[since]));
    let mut fuel = isize::MAX;
    merger.work(older, newer, &mut fuel);
    merger.done()
}

fn weigh(key: u64, val: u64, diff: i64) -> u64 {
    (key ^ val).wrapping_mul(diff as u64)
}

/// Visits the values and diffs of the cursor's key.
fn visit_key<C>(cursor: &mut C, storage: &C::Storage, mut visit: impl FnMut(u64, i64))
where
    C: Cursor<ValOwn = u64, Diff = i64>,
{
    while let Some(val) = cursor.get_val(storage) {
        cursor.map_times(storage, |_, diff| {
            visit(C::owned_val(val), C::owned_diff(diff))
        });
        cursor.step_val(storage);
    }
}

impl<L: Layout> Subject<L> {
    pub fn new() -> Self {
        Self {
            trace: new_trace(),
            upper: 0,
            sorting: Vec::new(),
            batches: Vec::new(),
            consumed: Vec::new(),
            malloc_bytes_at_open: malloc_bytes(),
        }
    }

    fn form(&mut self, round: &Round) -> Option<L::Batch> {
        let pairs = L::keys(round).zip(round.vals().iter().copied());
        match round.diffs() {
            Some(diffs) => self.sorting.extend(
                pairs
                    .zip(diffs)
                    .map(|(pair, diff)| (pair, round.time, *diff)),
            ),
            None => self.sorting.extend(pairs.map(|pair| (pair, round.time, 1))),
        }
        consolidate_updates(&mut self.sorting);
        L::build(&mut self.sorting)
    }

    fn visit_all(&self, mut visit: impl FnMut(KeyRef<'_, L>, u64, i64)) {
        let (mut cursor, storage) = cursor_list(self.batches.clone());
        while let Some(key) = cursor.get_key(&storage) {
            visit_key(&mut cursor, &storage, |val, diff| visit(key, val, diff));
            cursor.step_key(&storage);
        }
    }
}

impl<L: Layout> Engine for Subject<L> {
    fn insert(&mut self, round: &Round, follow: bool) {
        let batch = self.form(round);
        self.upper = round.time + 1;
        if !follow {
            self.batches.extend(batch);
            // A rehearsal leaves the allocator warm, as a long-running process would have it.
            if let [older, newer] = &self.batches[..] {
                black_box(merge_two(older, newer, self.upper));
            }
            return;
        }
        append(&mut self.trace, round.time, batch);
    }

    fn merge(&mut self) {
        while let [.., older, newer] = &self.batches[..] {
            let merged = merge_two(older, newer, self.upper);
            self.consumed
                .extend(self.batches.drain(self.batches.len() - 2..));
            self.batches.extend(merged);
        }
    }

    /// Merges in progress stay unfinished: the peer pays only for the fuel that it has spent.
    fn settle(&mut self) {
        self.trace
            .map_spans(|span| self.batches.extend(span.inner.clone()));
    }

    fn digest(&mut self, digest: &mut Digest) {
        self.visit_all(|key, val, diff| L::digest(digest, key, val, diff));
    }

    /// Sweeps one batch at a time, which is quicker than a `CursorList` over them all.
    fn lookup(&mut self, keys: &[u64]) -> u64 {
        let mut sum = 0u64;
        for batch in &self.batches {
            let mut cursor = batch.cursor();
            for key in keys {
                cursor.seek_key(batch, L::from_integer(key));
                if cursor.get_key(batch).map(L::to_integer) == Some(*key) {
                    // The same key may be asked for twice running.
                    cursor.rewind_vals(batch);
                    visit_key(&mut cursor, batch, |val, diff| {
                        sum = sum.wrapping_add(weigh(*key, val, diff))
                    });
                }
            }
        }
        sum
    }

    fn scan(&mut self) -> u64 {
        let mut sum = 0u64;
        self.visit_all(|key, val, diff| {
            sum = sum.wrapping_add(weigh(L::to_integer(key), val, diff))
        });
        sum
    }

    fn read_head(&mut self, count: usize) -> u64 {
        let mut batches = Vec::new();
        self.trace
            .map_spans(|span| batches.extend(span.inner.clone()));
        let mut sum = 0u64;
        head::visit::<L>(&batches, count, |key, val, diff| {
            sum = sum.wrapping_add(weigh(key, val, diff))
        });
        sum
    }

    fn updates_held(&mut self) -> u64 {
        let mut updates = 0;
        self.trace
            .map_spans(|span| updates += span.inner.as_ref().map_or(0, SpineBatch::len));
        updates as u64
    }

    /// The peer at its smallest: one batch, with its times advanced.
    fn heap_bytes(&mut self) -> u64 {
        self.trace = new_trace();
        self.merge();
        self.consumed = Vec::new();
        self.sorting = Vec::new();
        let bytes = malloc_bytes().saturating_sub(self.malloc_bytes_at_open) as u64;
        assert!(
            bytes >= self.upper,
            "heap bytes are measured on glibc's allocator only"
        );
        bytes
    }
}
