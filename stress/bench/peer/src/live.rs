//! A trace as an engine of the rows on a live spine, and the binding to `../harness/live.h`.

use std::ffi::c_void;
use std::slice;

use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::trace::implementations::spine_fueled::{Spine, SpineBatch};
use differential_dataflow::trace::{Cursor, Navigable, TraceReader};

use crate::subject::{append, new_trace};

#[repr(C)]
struct Text {
    data: *const u8,
    size: usize,
}

#[repr(C)]
struct RawColumn {
    integers: *const u64,
    texts: *const Text,
}

#[repr(C)]
pub struct Round {
    time: u64,
    count: usize,
    probes: RawColumn,
    keys: RawColumn,
    vals: RawColumn,
    diffs: *const i64,
}

/// A column of one round.
#[derive(Clone, Copy)]
pub struct Column<'a>(&'a RawColumn, usize);

impl<'a> Column<'a> {
    pub fn integers(self) -> impl Iterator<Item = u64> + 'a {
        assert!(!self.0.integers.is_null());
        // SAFETY: the member that is set has an item for each update of the round.
        let integers = unsafe { slice::from_raw_parts(self.0.integers, self.1) };
        integers.iter().copied()
    }

    pub fn texts(self) -> impl Iterator<Item = &'static [u8]> + 'a {
        assert!(!self.0.texts.is_null());
        // SAFETY: as for integers.
        let texts = unsafe { slice::from_raw_parts(self.0.texts, self.1) };
        // SAFETY: the harness keeps the bytes until the engine is closed.
        let bytes = |text: &Text| unsafe { slice::from_raw_parts(text.data, text.size) };
        texts.iter().map(bytes)
    }
}

unsafe extern "C" {
    fn fold_text(data: *const c_void, size: usize) -> u64;
}

pub fn fold(text: &[u8]) -> u64 {
    // SAFETY: the text has that many bytes.
    unsafe { fold_text(text.as_ptr().cast(), text.len()) }
}

pub type Update<T> = ((T, T), u64, i64);
pub type KeyRef<'a, L> = <<L as Layout>::Cursor as Cursor>::Key<'a>;
pub type ValRef<'a, L> = <<L as Layout>::Cursor as Cursor>::Val<'a>;

/// A batch type whose keys and values are of one kind.
pub trait Layout: 'static {
    type Item: Ord + Copy;
    type Batch: SpineBatch<Time = u64> + Navigable<Cursor = Self::Cursor> + Clone;
    type Cursor: Cursor<Storage = Self::Batch, Diff = i64>;

    fn items(column: Column<'_>) -> impl Iterator<Item = Self::Item>;
    /// Drains sorted, consolidated updates into a batch.
    fn build(updates: &mut Vec<Update<Self::Item>>) -> Option<Self::Batch>;
    /// Seeks `key`, and returns whether the batch has it.
    fn find(cursor: &mut Self::Cursor, batch: &Self::Batch, key: Self::Item) -> bool;
    /// The integers that stand for a key and a value in the harness's sums.
    fn fold_key(key: KeyRef<'_, Self>) -> u64;
    fn fold_val(val: ValRef<'_, Self>) -> u64;
}

pub trait Engine {
    fn probe(&mut self, round: &Round) -> u64;
    fn insert(&mut self, round: &Round);
    fn contents(&mut self) -> u64;
}

pub struct Live<L: Layout> {
    trace: Spine<L::Batch>,
    updates: Vec<Update<L::Item>>,
    /// Each key with its index in the round.
    probes: Vec<(L::Item, u64)>,
}

impl<L: Layout> Live<L> {
    pub fn new() -> Self {
        Self {
            trace: new_trace(),
            updates: Vec::new(),
            probes: Vec::new(),
        }
    }

    /// Adds up what `visit` returns for each batch.
    fn sum_batches(&self, mut visit: impl FnMut(&mut L::Cursor, &L::Batch) -> u64) -> u64 {
        let mut sum = 0u64;
        self.trace.map_spans(|span| {
            if let Some(batch) = &span.inner {
                sum = sum.wrapping_add(visit(&mut batch.cursor(), batch));
            }
        });
        sum
    }
}

/// The sum of `weigh(val) * diff` over the rows of the cursor's key.
fn sum_key<L: Layout>(cursor: &mut L::Cursor, batch: &L::Batch, weigh: impl Fn(u64) -> u64) -> u64 {
    let mut sum = 0u64;
    while let Some(val) = cursor.get_val(batch) {
        let weight = weigh(L::fold_val(val));
        cursor.map_times(batch, |_, diff| {
            sum = sum.wrapping_add(weight.wrapping_mul(L::Cursor::owned_diff(diff) as u64));
        });
        cursor.step_val(batch);
    }
    sum
}

impl<L: Layout> Engine for Live<L> {
    /// Sorts the probes and sweeps one batch at a time, which is quicker than a `CursorList`.
    fn probe(&mut self, round: &Round) -> u64 {
        self.probes.clear();
        self.probes
            .extend(L::items(Column(&round.probes, round.count)).zip(0..));
        self.probes.sort_unstable_by_key(|&(key, _)| key);
        self.sum_batches(|cursor, batch| {
            let mut sum = 0u64;
            for &(key, index) in &self.probes {
                if L::find(cursor, batch, key) {
                    // The same key may be asked for twice running.
                    cursor.rewind_vals(batch);
                    let weigh_match = |val: u64| val.wrapping_mul(2 * index + 1);
                    sum = sum.wrapping_add(sum_key::<L>(cursor, batch, weigh_match));
                }
            }
            sum
        })
    }

    fn insert(&mut self, round: &Round) {
        let [keys, vals] = [&round.keys, &round.vals].map(|raw| L::items(Column(raw, round.count)));
        self.updates
            .extend(keys.zip(vals).map(|pair| (pair, round.time, 1)));
        if !round.diffs.is_null() {
            // SAFETY: `diffs` holds `count` integers.
            let diffs = unsafe { slice::from_raw_parts(round.diffs, round.count) };
            for (update, diff) in self.updates.iter_mut().zip(diffs) {
                update.2 = *diff;
            }
        }
        consolidate_updates(&mut self.updates);
        append(&mut self.trace, round.time, L::build(&mut self.updates));
    }

    fn contents(&mut self) -> u64 {
        self.sum_batches(|cursor, batch| {
            let mut sum = 0u64;
            while let Some(key) = cursor.get_key(batch).map(L::fold_key) {
                sum = sum.wrapping_add(sum_key::<L>(cursor, batch, |val| key ^ val));
                cursor.step_key(batch);
            }
            sum
        })
    }
}

/// `struct live_setup`.
#[repr(C)]
pub struct Setup {
    name: *const c_void,
    pattern_and_read: [u32; 2],
    sizes: [usize; 4],
    pub text: bool,
}

pub type Handle = Box<dyn Engine>;
pub type Open = extern "C" fn(&Setup) -> Box<Handle>;

/// `struct live_engine`.
#[repr(C)]
pub struct Table {
    open: Open,
    probe: extern "C" fn(&mut Handle, &Round) -> u64,
    insert: extern "C" fn(&mut Handle, &Round),
    contents: extern "C" fn(&mut Handle) -> u64,
    close: extern "C" fn(Box<Handle>),
}

impl Table {
    pub fn new(open: Open) -> Self {
        extern "C" fn probe(engine: &mut Handle, round: &Round) -> u64 {
            engine.probe(round)
        }
        extern "C" fn insert(engine: &mut Handle, round: &Round) {
            engine.insert(round);
        }
        extern "C" fn contents(engine: &mut Handle) -> u64 {
            engine.contents()
        }
        extern "C" fn close(_engine: Box<Handle>) {}
        Self {
            open,
            probe,
            insert,
            contents,
            close,
        }
    }
}
