//! Reading a batch as Keel's own operators do: whole, in blocks of rows; or for a column of keys.
//!
//! A cursor seeks one key at a time, and must find the next key in every run. A join call needs only
//! the key itself, so filters rule out most runs, and the cache misses of many keys overlap.

use std::ops::ControlFlow;
use std::rc::Rc;

use differential_dataflow::lattice::Lattice;
use differential_dataflow::trace::implementations::spine_fueled::SpineBatch;
use differential_dataflow::trace::wrappers::{enter::BatchEnter, frontier::BatchFrontier};
use differential_dataflow::trace::{Cursor, Navigable};
use keel::{Query, Updates};
use timely::progress::Timestamp;
use timely::progress::timestamp::Refines;

use crate::batch::Source;
use crate::update::{Row, decode};
use crate::{KeelBatch, Layout, OrPanic};

/// A batch's values.
pub type ValOf<B> = <<B as Navigable>::Cursor as Cursor>::ValOwn;
/// Its times.
pub type TimeOf<B> = <<B as Navigable>::Cursor as Cursor>::Time;
/// Its diffs.
pub type DiffOf<B> = <<B as Navigable>::Cursor as Cursor>::Diff;
pub(crate) type RowOf<K, B> = ((K, ValOf<B>), TimeOf<B>, DiffOf<B>);

/// A batch's rows in order of key. No block is empty, and no key is in two.
pub(crate) type Blocks<Row> = Box<dyn Iterator<Item = Rc<Vec<Row>>>>;

const BLOCK_ROWS: usize = 1024;

/// A batch that Keel's operators take. Unless it is in Keel, they read it through its cursor.
pub trait LookUp<K>: Navigable + Sized {
    /// The number of updates.
    fn updates(&self) -> u64;

    /// A batch with all the updates of `keys`, and perhaps others; `None` only if they have none.
    fn look_up(&self, keys: &[&K]) -> Option<Self>;

    /// [`Keyed::blocks`], if the batch is in Keel.
    #[doc(hidden)]
    fn blocks_in_keel(&self, _own: fn(&K) -> K) -> Option<Blocks<RowOf<K, Self>>>
    where
        K: 'static,
    {
        None
    }

    /// [`Keyed::probe`], if the batch is in Keel.
    #[doc(hidden)]
    fn probe_in_keel(
        &self,
        _keys: &[&K],
        _found: impl Found<ValOf<Self>, TimeOf<Self>, DiffOf<Self>>,
    ) -> Option<()> {
        None
    }
}

/// Takes an update with the index of its key, and says whether it wants more.
pub trait Found<V, T, R>: FnMut(usize, V, T, R) -> ControlFlow<()> {}
impl<V, T, R, F: FnMut(usize, V, T, R) -> ControlFlow<()>> Found<V, T, R> for F {}

/// Such a batch, whose cursor lends keys of `K`.
pub trait Keyed<K: 'static>:
    LookUp<K, Cursor: for<'a> Cursor<Key<'a> = &'a K>> + Clone + 'static
{
    /// Its rows. `own` clones a key.
    fn blocks(&self, own: fn(&K) -> K) -> Blocks<RowOf<K, Self>> {
        self.blocks_in_keel(own).unwrap_or_else(|| {
            let (mut cursor, batch) = (self.cursor(), self.clone());
            Box::new(std::iter::from_fn(move || {
                let mut block = Vec::new();
                while let Some(key) = cursor.get_key(&batch).filter(|_| block.len() < BLOCK_ROWS) {
                    visit_key(&mut cursor, &batch, |val, time, diff| {
                        block.push(((own(key), val), time, diff))
                    });
                    cursor.step_key(&batch);
                }
                (!block.is_empty()).then(|| Rc::new(block))
            }))
        })
    }

    /// Gives `found` each update of the ascending `keys`, in any order and not consolidated. It may
    /// go on for a while after `found` has had enough.
    #[inline]
    fn probe(&self, keys: &[&K], mut found: impl Found<ValOf<Self>, TimeOf<Self>, DiffOf<Self>>)
    where
        K: Eq,
    {
        self.probe_in_keel(keys, &mut found).unwrap_or_else(|| {
            let (mut cursor, mut flow) = (self.cursor(), ControlFlow::Continue(()));
            _ = keys.iter().enumerate().try_for_each(|(index, &key)| {
                cursor.seek_key(self, key);
                if cursor.get_key(self) == Some(key) {
                    visit_key(&mut cursor, self, |val, time, diff| {
                        flow = found(index, val, time, diff)
                    });
                }
                flow
            });
        });
    }
}

impl<K: 'static, B> Keyed<K> for B where
    B: LookUp<K, Cursor: for<'a> Cursor<Key<'a> = &'a K>> + Clone + 'static
{
}

fn visit_key<C: Cursor>(
    cursor: &mut C,
    batch: &C::Storage,
    mut visit: impl FnMut(C::ValOwn, C::Time, C::Diff),
) {
    while let Some(val) = cursor.get_val(batch) {
        cursor.map_times(batch, |time, diff| {
            visit(C::owned_val(val), C::owned_time(time), C::owned_diff(diff));
        });
        cursor.step_val(batch);
    }
}

/// Keel lends runs of whole pairs, so the rows of a run's last key wait for the next.
fn blocks_of_runs<U: Layout>(mut runs: keel::Cursor<U>) -> impl Iterator<Item = Rc<Vec<Row<U>>>> {
    let mut block = Vec::<Row<U>>::new();
    std::iter::from_fn(move || {
        loop {
            let run = runs.read().or_panic("read a batch");
            let checked = block.len().saturating_sub(1);
            block.extend(decode(run));
            assert!(
                block[checked..].is_sorted_by(|a, b| a.0.0 <= b.0.0),
                "the `keel::Data` encoding of {} does not sort as its `Ord` does",
                std::any::type_name::<U::Key>()
            );
            let last_key = &block.last()?.0.0;
            let whole = block.partition_point(|row| run.is_empty() || row.0.0 < *last_key);
            if whole >= BLOCK_ROWS || run.is_empty() {
                let rest = block.split_off(whole);
                return Some(Rc::new(std::mem::replace(&mut block, rest)));
            }
        }
    })
}

/// Searches the longer of the two for each of the shorter.
#[inline]
fn probe_rows<K: Ord, V, T, R>(
    rows: &[((K, V), T, R)],
    keys: &[&K],
    mut found: impl FnMut(usize, &((K, V), T, R)),
) {
    if keys.len() > rows.len() {
        for row in rows {
            _ = keys.binary_search(&&row.0.0).map(|index| found(index, row));
        }
        return;
    }
    for (index, &key) in keys.iter().enumerate() {
        let first = rows.partition_point(|row| row.0.0 < *key);
        rows[first..].iter().take_while(|row| row.0.0 == *key).for_each(|row| found(index, row));
    }
}

impl<U: Layout> LookUp<U::Key> for KeelBatch<U> {
    fn updates(&self) -> u64 {
        self.count()
    }

    fn look_up(&self, keys: &[&U::Key]) -> Option<Self> {
        let mut rows = Vec::new();
        let mut keys = keys.to_vec();
        keys.sort_unstable();
        keys.dedup();
        self.probe(&keys, |index, val, time, change| {
            rows.push(((keys[index].clone(), val), time, change));
            ControlFlow::Continue(())
        });
        differential_dataflow::consolidation::consolidate_updates(&mut rows);
        Self::of_rows(rows)
    }

    fn blocks_in_keel(&self, _own: fn(&U::Key) -> U::Key) -> Option<Blocks<Row<U>>> {
        Some(match self.open() {
            Ok(runs) => Box::new(blocks_of_runs(runs)),
            Err(rows) => Box::new((!rows.is_empty()).then(|| Rc::clone(rows)).into_iter()),
        })
    }

    fn probe_in_keel(
        &self,
        keys: &[&U::Key],
        mut found: impl Found<U::Val, U::Time, U::Change>,
    ) -> Option<()> {
        let mut take = |index, updates: Updates<'_, U>, row| {
            found(index, updates.val(row), updates.time(row), U::load(updates.diff(row)))
        };
        match self.source() {
            Source::Rows(rows) => probe_rows(rows, keys, |index, ((_, val), time, change)| {
                _ = found(index, val.clone(), time.clone(), change.clone());
            }),
            Source::Sealed(batch) => batch
                .lookup(keys.iter().copied(), &Query::default(), |index, updates| {
                    _ = (0..updates.len()).try_for_each(|row| take(index, updates, row));
                })
                .or_panic("look up keys"),
            Source::Stored(stored) => {
                let mut join = stored.join.borrow_mut();
                let joining = join.keys(&stored.snapshot, keys.iter().copied(), &stored.query());
                let mut joining = joining.or_panic("start a join");
                while let Some(matches) = joining.step(0).or_panic("join") {
                    let mut rows = matches.probe.iter().enumerate();
                    if rows
                        .try_for_each(|(row, &index)| take(index, matches.updates, row))
                        .is_break()
                    {
                        break;
                    }
                }
            }
        }
        Some(())
    }
}

/// Changes the times of `blocks`, and leaves out the rows for which `retime` has none.
fn retimed<K: 'static, V: Clone + 'static, T: Clone + 'static, T2: 'static, R: Clone + 'static>(
    blocks: Blocks<((K, V), T, R)>,
    own: fn(&K) -> K,
    retime: impl Fn(T) -> Option<T2> + 'static,
) -> Blocks<((K, V), T2, R)> {
    Box::new(blocks.filter_map(move |block| {
        let row = |(pair, time, diff)| Some((pair, retime(time)?, diff));
        let copy = |((key, val), time, diff): &((K, V), T, R)| {
            ((own(key), val.clone()), time.clone(), diff.clone())
        };
        let block: Vec<_> = match Rc::try_unwrap(block) {
            Ok(block) => block.into_iter().filter_map(row).collect(),
            Err(shared) => shared.iter().map(copy).filter_map(row).collect(),
        };
        (!block.is_empty()).then(|| Rc::new(block))
    }))
}

impl<K, B: LookUp<K> + 'static, T: Refines<TimeOf<B>> + Lattice> LookUp<K> for BatchEnter<B, T> {
    fn updates(&self) -> u64 {
        self.inner().updates()
    }

    fn look_up(&self, keys: &[&K]) -> Option<Self> {
        self.inner().look_up(keys).map(Self::make_from)
    }

    fn blocks_in_keel(&self, own: fn(&K) -> K) -> Option<Blocks<RowOf<K, Self>>>
    where
        K: 'static,
    {
        Some(retimed(self.inner().blocks_in_keel(own)?, own, |time| Some(T::to_inner(time))))
    }

    #[inline]
    fn probe_in_keel(
        &self,
        keys: &[&K],
        mut found: impl Found<ValOf<B>, T, DiffOf<B>>,
    ) -> Option<()> {
        self.inner().probe_in_keel(keys, |index, val, time, diff| {
            found(index, val, T::to_inner(time), diff)
        })
    }
}

impl<K, B, T> LookUp<K> for BatchFrontier<B, T>
where
    B: LookUp<K, Cursor: Cursor<Time = T>> + Clone + 'static,
    T: Timestamp + Lattice,
{
    fn updates(&self) -> u64 {
        self.inner().updates()
    }

    /// It does not show its frontiers, so it cannot be rebuilt around a smaller batch.
    fn look_up(&self, _keys: &[&K]) -> Option<Self> {
        Some(self.clone())
    }

    fn blocks_in_keel(&self, own: fn(&K) -> K) -> Option<Blocks<RowOf<K, Self>>>
    where
        K: 'static,
    {
        let batch = self.clone();
        let retime = move |mut time| batch.advance_time(&mut time).then_some(time);
        Some(retimed(self.inner().blocks_in_keel(own)?, own, retime))
    }

    fn probe_in_keel(
        &self,
        keys: &[&K],
        mut found: impl Found<ValOf<B>, T, DiffOf<B>>,
    ) -> Option<()> {
        self.inner().probe_in_keel(keys, |index, val, mut time, diff| {
            match self.advance_time(&mut time) {
                true => found(index, val, time, diff),
                false => ControlFlow::Continue(()),
            }
        })
    }
}

/// A stock batch stays whole.
impl<K, B: SpineBatch + Navigable> LookUp<K> for Rc<B> {
    fn updates(&self) -> u64 {
        self.len() as u64
    }

    fn look_up(&self, _keys: &[&K]) -> Option<Self> {
        Some(Rc::clone(self))
    }
}

/// The blocks of several batches as one sequence. A key's rows are in no order.
pub(crate) fn blocks_of_all<K: Ord + Clone + 'static, B: Keyed<K>>(
    batches: &[B],
) -> Blocks<RowOf<K, B>> {
    if let [only] = batches {
        return only.blocks(K::clone);
    }
    let mut inputs =
        Vec::from_iter(batches.iter().map(|batch| (batch.blocks(K::clone).peekable(), 0)));
    Box::new(std::iter::from_fn(move || {
        let last_keys = inputs.iter_mut().filter_map(|(blocks, _)| blocks.peek()?.last());
        let last_key = last_keys.map(|row| &row.0.0).min()?.clone();
        let mut merged = Vec::new();
        for (blocks, taken) in &mut inputs {
            let Some(block) = blocks.peek() else { continue };
            let end = block.partition_point(|row| row.0.0 <= last_key);
            merged.extend_from_slice(&block[std::mem::replace(taken, end)..end]);
            if blocks.next_if(|block| end == block.len()).is_some() {
                *taken = 0;
            }
        }
        merged.sort_by(|a, b| a.0.0.cmp(&b.0.0));
        Some(Rc::new(merged))
    }))
}
