//! A trace's updates in the order of their spans: first those in its spine, then the newest few.
//!
//! A batch in Keel costs as much as some dozens of rows do, so small spans wait as Rust values, up to
//! [`MOST_STAGED_BYTES`]. Those that the physical frontier has passed are kept as one sorted run, and
//! go to the spine as one batch. Once there is a reader outside the dataflow, nothing waits.
//!
//! Operators look at the spans at each step, so these are kept here, and all that the physical
//! frontier has passed is shown as at most three: what is stored, what is staged, and the empty
//! stretch after them. An operator that imports the trace is sent only the spans with updates, and
//! later asks for a cut at the end of the last, so that stretch is never merged into the others.

use std::cell::OnceCell;
use std::cell::RefCell;
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use differential_dataflow::difference::Semigroup;
use differential_dataflow::lattice::Lattice;
use differential_dataflow::trace::{Description, Span};
use keel::{Advance, Batch, Batcher, Columns, Data, Hold, Join, Result, Sink, Spine};
use timely::PartialOrder;
use timely::progress::frontier::AntichainRef;
use timely::progress::{Antichain, Timestamp};

use crate::batch::{ABANDONED, Source, Stored};
use crate::update::{Row, encode};
use crate::{KeelBatch, Layout, OrPanic};

const MOST_STAGED_BYTES: usize = 16 << 10;

pub(crate) fn start<T: Timestamp>() -> Antichain<T> {
    Antichain::from_elem(T::minimum())
}

#[inline]
pub(crate) fn at_most<T: Timestamp>(frontier: &[T], other: &[T]) -> bool {
    PartialOrder::less_equal(&AntichainRef::new(frontier), &AntichainRef::new(other))
}

enum Contents<U: Layout> {
    Empty,
    Rows(Rc<Vec<Row<U>>>),
    Stored,
}

pub(crate) struct Timeline<U: Layout> {
    spine: Arc<Spine<U>>,
    writer: Writer<U>,
    join: OnceCell<Rc<RefCell<Join<U>>>>,
    upper: Antichain<U::Time>,
    physical: Antichain<U::Time>,

    // Behind the physical frontier: the ends of the stored spans, of the staged ones, and of all.
    stored_end: Option<Antichain<U::Time>>,
    staged_end: Option<Antichain<U::Time>>,
    reached: Antichain<U::Time>,
    staged: Rc<Vec<Row<U>>>,

    /// The later spans, by their ends. The last `unflushed` have come since the last flush.
    ahead: VecDeque<(Antichain<U::Time>, Contents<U>)>,
    unflushed: usize,
    unflushed_bytes: usize,
    has_reader: bool,
    is_abandoned: bool,
}

/// What changes the spine.
struct Writer<U: Layout> {
    hold: Hold<U>,
    batcher: Batcher<U>,
    /// The end of the spine, and of its last batch that was given updates.
    upper: Antichain<U::Time>,
    filled: Antichain<U::Time>,
    /// The meet of the logical frontier. Keel advances times to no more than that.
    floor: U::Time,
    held_floor: U::Time,
    held_physical: Antichain<U::Time>,
}

impl<U: Layout> Writer<U> {
    /// Appends `rows` as a batch that ends at `upper`, and moves the hold.
    fn commit(
        &mut self,
        spine: &Spine<U>,
        rows: &[Row<U>],
        upper: &Antichain<U::Time>,
    ) -> Result<()> {
        if !rows.is_empty() {
            self.batcher.push(encode(&mut Columns::new(), rows))?;
            self.filled.clone_from(upper);
        }
        self.held_floor.clone_from(&self.floor);
        let logical = std::slice::from_ref(&self.floor);
        let advance = Advance { hold: &mut self.hold, logical, physical: &self.held_physical };
        spine.commit(&mut self.batcher, upper, Some(advance))?;
        assert_eq!(self.batcher.count(), 0, "a span has updates beyond its upper frontier");
        self.upper.clone_from(upper);
        Ok(())
    }

    fn move_hold(&mut self) {
        self.held_floor.clone_from(&self.floor);
        let logical = std::slice::from_ref(&self.floor);
        self.hold.advance(logical, &self.held_physical).or_panic("move a hold");
    }
}

/// Counts the bytes of an encoding.
struct Length(usize);

impl Sink for Length {
    fn put(&mut self, _value: u64, size: usize) {
        self.0 += size;
    }

    fn put_bytes(&mut self, bytes: &[u8]) {
        self.0 += bytes.len();
    }
}

/// About what a value owns beside itself.
#[inline]
fn heap_bytes<D: Data>(data: &D) -> usize {
    let mut length = Length(0);
    if D::SIZE.is_none() {
        data.encode(&mut length, true);
    }
    length.0
}

/// Adds a row to a sorted run. One of the same pair takes it in if no reader can tell their times
/// apart, so that a key that changes all the time has few rows.
fn stage<K: Ord, V: Ord, T: Lattice + Ord, R: Semigroup>(
    staged: &mut Vec<((K, V), T, R)>,
    row: ((K, V), T, R),
    floor: &T,
) {
    let first = staged.partition_point(|other| other.0 < row.0);
    let (advanced, mut place) = (row.1.join(floor), first);
    for index in first..staged.len() {
        let (pair, time, change) = &mut staged[index];
        if *pair != row.0 {
            break;
        }
        if time.join(floor) == advanced {
            change.plus_equals(&row.2);
            if change.is_zero() {
                staged.remove(index);
            }
            return;
        }
        place += usize::from(*time < row.1);
    }
    staged.insert(place, row);
}

impl<U: Layout> Timeline<U> {
    /// What the spine has already counts as one span, compacted to `floor`.
    pub(crate) fn new(spine: Spine<U>, floor: U::Time) -> Result<Self> {
        let upper = Antichain::from(spine.snapshot()?.description().upper);
        let mut writer = Writer {
            hold: spine.hold("dataflow")?,
            batcher: spine.batcher()?,
            upper: upper.clone(),
            filled: upper.clone(),
            held_floor: floor.clone(),
            floor,
            held_physical: upper.clone(),
        };
        let stored_end = (upper != start()).then(|| upper.clone());
        if stored_end.is_some() {
            writer.move_hold();
        }
        Ok(Self {
            spine: Arc::new(spine),
            writer,
            join: OnceCell::new(),
            physical: start(),
            stored_end,
            staged_end: None,
            reached: upper.clone(),
            staged: Rc::default(),
            upper,
            ahead: VecDeque::new(),
            unflushed: 0,
            unflushed_bytes: 0,
            has_reader: false,
            is_abandoned: false,
        })
    }

    pub(crate) fn spine(&self) -> &Arc<Spine<U>> {
        &self.spine
    }

    pub(crate) fn upper(&self) -> &Antichain<U::Time> {
        &self.upper
    }

    pub(crate) fn floor(&self) -> &U::Time {
        &self.writer.floor
    }

    /// From now on the spine is kept up to date.
    pub(crate) fn expect_reader(&mut self) {
        assert!(!self.is_abandoned, "{ABANDONED}");
        self.has_reader = true;
        self.flush_all().or_panic("insert a batch");
        self.writer.move_hold();
    }

    pub(crate) fn is_abandoned(&self) -> bool {
        self.is_abandoned
    }

    /// From now on it is a mistake to read the updates.
    pub(crate) fn mark_abandoned(&mut self) {
        self.is_abandoned = true;
    }

    /// And forgets them, unless a reader may want them.
    pub(crate) fn abandon(&mut self) {
        self.mark_abandoned();
        self.set_physical(&[]);
        if !self.has_reader {
            (self.staged_end, self.staged) = (None, Rc::default());
            // After a failure the updates merely stay.
            _ = self.spine.drop_range(None, None);
        }
    }

    /// Moves the staged rows to the spine.
    fn flush(&mut self) -> Result<()> {
        if let Some(end) = self.staged_end.take() {
            self.writer.held_physical.clone_from(&end);
            self.writer.commit(&self.spine, &self.staged, &end)?;
            match Rc::get_mut(&mut self.staged) {
                Some(staged) => staged.clear(),
                None => self.staged = Rc::default(),
            }
            self.stored_end = Some(end);
        }
        let flushed = self.ahead.len().saturating_sub(self.unflushed);
        for (end, contents) in self.ahead.range_mut(flushed..) {
            if let Contents::Rows(rows) = contents {
                self.writer.commit(&self.spine, rows, end)?;
                *contents = Contents::Stored;
            }
        }
        (self.unflushed, self.unflushed_bytes) = (0, 0);
        Ok(())
    }

    /// And makes the spine end where the trace does.
    pub(crate) fn flush_all(&mut self) -> Result<()> {
        self.flush()?;
        if self.writer.upper != self.upper {
            self.writer.commit(&self.spine, &[], &self.upper)?;
        }
        Ok(())
    }

    /// Appends the span up to `upper`.
    pub(crate) fn push(
        &mut self,
        upper: &Antichain<U::Time>,
        batch: Option<&KeelBatch<U>>,
    ) -> Result<()> {
        let contents = match batch.map(|batch| (batch, batch.source())) {
            None => Contents::Empty,
            Some((_, Source::Rows(rows))) => {
                if self.unflushed_bytes >= MOST_STAGED_BYTES {
                    self.flush()?;
                }
                let bytes = |((key, val), ..): &Row<U>| {
                    size_of::<Row<U>>() + heap_bytes(key) + heap_bytes(val)
                };
                self.unflushed_bytes += rows.iter().map(bytes).sum::<usize>();
                Contents::Rows(Rc::clone(rows))
            }
            Some((batch, _)) => {
                self.flush_all()?;
                let batch = self.sealed_at(upper, batch)?;
                self.spine.insert(&batch)?;
                self.writer.batcher.reset(upper)?;
                self.writer.upper.clone_from(upper);
                self.writer.filled.clone_from(upper);
                Contents::Stored
            }
        };
        self.upper.clone_from(upper);
        self.ahead.push_back((upper.clone(), contents));
        self.unflushed += 1;
        self.pass_spans();
        if self.has_reader { self.flush_all() } else { Ok(()) }
    }

    /// The updates as a batch from the spine's end to `upper`. Only one that was formed without
    /// knowing those is copied.
    fn sealed_at(
        &mut self,
        upper: &Antichain<U::Time>,
        updates: &KeelBatch<U>,
    ) -> Result<Batch<U>> {
        if let Source::Sealed(batch) = updates.source() {
            let sealed = batch.info().description;
            if self.upper == sealed.lower.into() && *upper == sealed.upper.into() {
                return Ok(batch.clone());
            }
        }
        let batcher = &mut self.writer.batcher;
        if let Ok(mut cursor) = updates.open() {
            while !cursor.read()?.is_empty() {
                batcher.push_lent(cursor.lent())?;
            }
        }
        let batch = batcher.seal(upper)?;
        assert_eq!(batcher.count(), 0, "a span has updates beyond its upper frontier");
        Ok(batch)
    }

    /// An empty frontier changes nothing: a reader outside the dataflow may outlast those inside.
    pub(crate) fn set_logical(&mut self, frontier: &[U::Time]) {
        let Some(floor) = frontier.iter().cloned().reduce(|a, b| a.meet(&b)) else { return };
        let writer = &mut self.writer;
        writer.floor.join_assign(&floor);
        // Once the hold has passed every stored update, moving it gains nothing before the next.
        let has_passed = at_most(&writer.filled, std::slice::from_ref(&writer.held_floor));
        if writer.floor != writer.held_floor && (self.has_reader || !has_passed) {
            writer.move_hold();
        }
    }

    pub(crate) fn physical(&self) -> &Antichain<U::Time> {
        &self.physical
    }

    pub(crate) fn set_physical(&mut self, frontier: &[U::Time]) {
        if self.physical.elements() != frontier {
            self.physical.clear();
            self.physical.extend(frontier.iter().cloned());
            self.pass_spans();
        }
    }

    /// Takes the spans that the physical frontier has passed out of `ahead`.
    fn pass_spans(&mut self) {
        let mut may_merge = false;
        while self.ahead.front().is_some_and(|(end, _)| at_most(end, &self.physical)) {
            let Some((end, contents)) = self.ahead.pop_front() else { break };
            match contents {
                Contents::Empty => {}
                Contents::Rows(rows) => {
                    let (staged, floor) = (Rc::make_mut(&mut self.staged), &self.writer.floor);
                    Rc::unwrap_or_clone(rows).into_iter().for_each(|row| stage(staged, row, floor));
                    self.staged_end = Some(end.clone());
                }
                Contents::Stored => {
                    self.writer.held_physical.clone_from(&end);
                    self.stored_end = Some(end.clone());
                    may_merge = true;
                }
            }
            self.reached = end;
        }
        if may_merge {
            self.writer.move_hold();
        }
    }

    fn stored(
        &self,
        from: Option<&Antichain<U::Time>>,
        through: &Antichain<U::Time>,
    ) -> KeelBatch<U> {
        let open = || Rc::new(RefCell::new(self.spine.join().or_panic("open a join")));
        KeelBatch::new(Source::Stored(Rc::new(Stored {
            snapshot: self.spine.snapshot().or_panic("take a snapshot"),
            join: Rc::clone(self.join.get_or_init(open)),
            is_abandoned: self.is_abandoned,
            from: from.cloned(),
            through: (!at_most(&self.writer.filled, through)).then(|| through.clone()),
        })))
    }

    /// Each span's end and contents, oldest first.
    #[inline]
    fn pieces(&self) -> impl Iterator<Item = (&Antichain<U::Time>, Piece<'_, U>)> {
        let filled = self.staged_end.as_ref().or(self.stored_end.as_ref());
        let has_gap = filled.map_or_else(|| self.reached != start(), |end| *end != self.reached);
        let behind = [
            self.stored_end.as_ref().map(|end| (end, Piece::Stored)),
            self.staged_end.as_ref().map(|end| (end, Piece::Rows(&self.staged))),
            has_gap.then_some((&self.reached, Piece::Empty)),
        ];
        behind.into_iter().flatten().chain(self.ahead.iter().map(
            |(end, contents)| match contents {
                Contents::Empty => (end, Piece::Empty),
                Contents::Rows(rows) => (end, Piece::Rows(rows)),
                Contents::Stored => (end, Piece::Stored),
            },
        ))
    }

    #[inline]
    fn span(
        &self,
        lower: Option<&Antichain<U::Time>>,
        upper: &Antichain<U::Time>,
        batch: Option<KeelBatch<U>>,
    ) -> Span<U::Time, KeelBatch<U>> {
        let is_compacted = batch.is_some() && at_most(upper, &self.reached);
        let since = if is_compacted { self.floor().clone() } else { U::Time::minimum() };
        let lower = lower.map_or_else(start, Antichain::clone);
        Span::new(Description::new(lower, upper.clone(), Antichain::from_elem(since)), batch)
    }

    pub(crate) fn map_spans(&self, mut each: impl FnMut(&Span<U::Time, KeelBatch<U>>)) {
        let (mut lower, mut stored) = (None, None);
        for (end, piece) in self.pieces() {
            let batch = match piece {
                Piece::Empty => None,
                Piece::Rows(rows) => Some(KeelBatch::new(Source::Rows(Rc::clone(rows)))),
                Piece::Stored => Some(self.stored(stored.replace(end), end)),
            };
            each(&self.span(lower.replace(end), end, batch));
        }
    }

    /// The spans with updates before `cut`, the stored ones as one; or `None` if it is inside one.
    pub(crate) fn spans_through(
        &self,
        cut: &[U::Time],
    ) -> Option<Vec<Span<U::Time, KeelBatch<U>>>> {
        let (mut spans, mut stored, mut lower) = (Vec::new(), None, None::<&Antichain<U::Time>>);
        for (end, piece) in self.pieces() {
            let is_before = at_most(end, cut);
            match piece {
                Piece::Empty => {}
                Piece::Stored if is_before => stored = Some(end),
                Piece::Rows(rows) if is_before => {
                    let batch = KeelBatch::new(Source::Rows(Rc::clone(rows)));
                    spans.push(self.span(lower, end, Some(batch)));
                }
                _ => {
                    let lower = lower.map_or_else(start, Antichain::clone);
                    if at_most(&lower, cut) && !at_most(cut, &lower) {
                        return None;
                    }
                    break;
                }
            }
            lower = Some(end);
        }
        if let Some(end) = stored {
            spans.insert(0, self.span(None, end, Some(self.stored(None, end))));
        }
        Some(spans)
    }

    /// The end and the number of updates of each batch that is held, wherever that is.
    pub(crate) fn lengths(&self) -> Result<Vec<(Antichain<U::Time>, usize)>> {
        let stored = self.spine.walk()?.batches.into_iter();
        let rows = self.pieces().filter_map(|(end, piece)| match piece {
            Piece::Rows(rows) => Some((end.clone(), rows.len())),
            _ => None,
        });
        Ok(stored
            .map(|batch| (batch.description.upper.into(), batch.updates as usize))
            .chain(rows)
            .collect())
    }
}

/// [`Contents`], borrowed.
enum Piece<'a, U: Layout> {
    Empty,
    Rows(&'a Rc<Vec<Row<U>>>),
    Stored,
}
