//! Differential's trace over a spine.
//!
//! Keel's workers merge at any moment, and coalesce empty batches whatever the holds say. Operators
//! expect more of a trace than its contents, and the trace keeps two promises for them:
//!
//! - An operator steps over an empty span only from its exact `lower`. So [`Boundaries`] remembers
//!   where empty spans met, as long as an operator may be there, and the trace splits them again.
//! - An operator that imports the trace is sent only the spans with updates, and later asks for a
//!   cut at the end of the last. So Keel may merge only up to the end of a span with updates, and
//!   what has cancelled before that point is shown as part of the span before it.

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::collections::VecDeque;
use std::rc::Rc;
use std::sync::Arc;

use differential_dataflow::logging::Logger;
use differential_dataflow::trace::{Description, ExertionLogic, Span, SpanOf, Trace, TraceReader};
use keel::{Batch, Batcher, Hold, Snapshot, Spine, SpineOptions};
use timely::PartialOrder;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::frontier::AntichainRef;
use timely::progress::{Antichain, Timestamp};
use timely::scheduling::Activator;

use crate::batch::Source;
use crate::{KeelBatch, KeelTime, KeelUpdate, OrPanic, Reader, runtime};

/// The trace to name in place of `ValSpine<K, V, T, R>`, or with `V = ()` of `KeySpine<K, T, R>`.
pub type KeelSpine<K, V, T, R> = KeelTrace<(K, V, T, R)>;

/// A trace whose batches are in Keel, and are merged by the workers of [`runtime()`].
pub struct KeelTrace<U: KeelUpdate> {
    spine: Arc<Spine<U>>,
    upper: Rc<RefCell<Antichain<U::Time>>>,
    hold: Hold<U>,
    /// For the spans that do not come as a batch with the right frontiers.
    batcher: Batcher<U>,
    logical: Antichain<U::Time>,
    /// The same, but never empty: a reader outside the dataflow may outlast those inside.
    held_logical: Antichain<U::Time>,
    physical: Antichain<U::Time>,
    boundaries: Boundaries<U::Time>,
}

/// A new spine, on its way from the batcher that opened it to the trace.
///
/// `arrange` makes the two one after the other, and all that they have in common is the thread and
/// the operator's id.
pub(crate) struct Opened<U: KeelUpdate> {
    pub(crate) spine: Spine<U>,
    pub(crate) upper: Rc<RefCell<Antichain<U::Time>>>,
}

thread_local! {
    static LEFT: Cell<Option<(usize, Box<dyn Any>)>> = const { Cell::new(None) };
}

impl<U: KeelUpdate> Opened<U> {
    pub(crate) fn new(options: &SpineOptions) -> Self {
        let spine = runtime().spine(options).or_panic("open a spine");
        Self { spine, upper: Rc::new(RefCell::new(start())) }
    }

    pub(crate) fn leave_for(self, operator: usize) {
        LEFT.set(Some((operator, Box::new(self))));
    }

    fn left_for(operator: usize) -> Option<Self> {
        let (_, opened) = LEFT.take().filter(|(left_for, _)| *left_for == operator)?;
        opened.downcast().ok().map(|opened| *opened)
    }
}

fn start<T: Timestamp>() -> Antichain<T> {
    Antichain::from_elem(T::minimum())
}

fn describe<T: KeelTime>(description: keel::Description<T>) -> Description<T> {
    let keel::Description { lower, upper, since } = description;
    Description::new(lower.into(), upper.into(), since.into())
}

/// The ends of inserted spans at which an operator may yet stand, oldest first.
struct Boundaries<T> {
    /// The last that the physical frontier has reached among spans with updates.
    mergeable: Antichain<T>,
    /// The last that it has reached.
    reached: Antichain<T>,
    /// Those it has not, and whether each span has updates.
    ahead: VecDeque<(Antichain<T>, bool)>,
}

impl<T: KeelTime> Boundaries<T> {
    /// Returns whether `mergeable` moved.
    fn advance(&mut self, physical: &Antichain<T>) -> bool {
        let behind =
            self.ahead.iter().take_while(|(end, _)| PartialOrder::less_equal(end, physical));
        let mut moved = false;
        for (end, has_updates) in self.ahead.drain(..behind.count()) {
            if has_updates {
                self.mergeable.clone_from(&end);
                moved = true;
            }
            self.reached = end;
        }
        moved
    }

    fn iter(&self) -> impl Iterator<Item = &Antichain<T>> {
        [&self.mergeable, &self.reached].into_iter().chain(self.ahead.iter().map(|(end, _)| end))
    }
}

impl<U: KeelUpdate> KeelTrace<U> {
    /// A reader that does not keep the trace alive; see [`ReadFromOutside`](crate::ReadFromOutside)
    /// for one that does.
    pub fn reader(&self) -> Reader<U> {
        Reader(Arc::clone(&self.spine))
    }

    fn snapshot(&self) -> Snapshot<U> {
        self.spine.snapshot().or_panic("take a snapshot")
    }

    fn move_hold(&mut self) {
        self.hold.advance(&self.held_logical, &self.boundaries.mergeable).or_panic("move a hold");
    }

    /// The span's updates as a batch with the span's frontiers.
    fn batch_for(&mut self, span: &SpanOf<Self>) -> keel::Result<Batch<U>> {
        if let Some(Source::Batch(batch)) = span.inner.as_ref().map(KeelBatch::source) {
            let sealed = describe(batch.info().description);
            if sealed.lower() == span.lower() && sealed.upper() == span.upper() {
                return Ok(batch.clone());
            }
        }
        self.batcher.reset(span.lower())?;
        if let Some(updates) = &span.inner {
            let mut cursor = updates.open();
            while !cursor.read()?.is_empty() {
                self.batcher.push_lent(cursor.lent())?;
            }
        }
        let batch = self.batcher.seal(span.upper())?;
        assert_eq!(self.batcher.count(), 0, "a span has updates beyond its upper frontier");
        Ok(batch)
    }

    /// Calls `each` with Keel's batches, the empty ones split at the remembered boundaries.
    fn map_split(&self, mut each: impl FnMut(SpanOf<Self>)) {
        let mut cuts = self.boundaries.iter().peekable();
        for batch in self.snapshot().batches() {
            let info = batch.info();
            let whole = describe(info.description);
            if info.updates > 0 {
                each(Span::new(whole, Some(KeelBatch::new(Source::Batch(batch), info.updates))));
                continue;
            }
            let mut lower = whole.lower();
            while let Some(cut) = cuts.next_if(|&cut| PartialOrder::less_than(cut, whole.upper())) {
                if PartialOrder::less_than(lower, cut) {
                    each(Span::empty(lower.clone(), cut.clone()));
                    lower = cut;
                }
            }
            each(Span::empty(lower.clone(), whole.upper().clone()));
        }
    }
}

impl<U: KeelUpdate> TraceReader for KeelTrace<U> {
    type Time = U::Time;
    type Batch = KeelBatch<U>;

    /// All that lies before the cut comes as one span.
    fn spans_through(&mut self, cut: AntichainRef<U::Time>) -> Option<Vec<SpanOf<Self>>> {
        let snapshot = self.snapshot();
        let before_cut =
            |frontier: &[U::Time]| PartialOrder::less_equal(&AntichainRef::new(frontier), &cut);
        let (mut upper, mut since, mut updates) = (None, start(), 0);
        for info in snapshot.batches().map(|batch| batch.info()).filter(|info| info.updates > 0) {
            let batch = info.description;
            if before_cut(&batch.upper) {
                since = differential_dataflow::lattice::antichain_join(&since, &batch.since);
                upper = Some(batch.upper);
                updates += info.updates;
            } else if before_cut(&batch.lower) && cut != AntichainRef::new(&batch.lower) {
                return None;
            } else {
                break;
            }
        }
        Some(Vec::from_iter(upper.map(|upper| {
            let description = Description::new(start(), upper.iter().cloned().collect(), since);
            Span::new(description, Some(KeelBatch::new(Source::Through(snapshot, upper), updates)))
        })))
    }

    fn set_logical_compaction(&mut self, frontier: AntichainRef<U::Time>) {
        if frontier == self.logical.borrow() {
            return;
        }
        self.logical = frontier.to_owned();
        if !frontier.is_empty() {
            self.held_logical.clone_from(&self.logical);
            self.move_hold();
        }
    }

    fn get_logical_compaction(&mut self) -> AntichainRef<'_, U::Time> {
        self.logical.borrow()
    }

    fn set_physical_compaction(&mut self, frontier: AntichainRef<'_, U::Time>) {
        self.physical = frontier.to_owned();
        if self.boundaries.advance(&self.physical) {
            self.move_hold();
        }
    }

    fn get_physical_compaction(&mut self) -> AntichainRef<'_, U::Time> {
        self.physical.borrow()
    }

    fn map_spans<F: FnMut(&SpanOf<Self>)>(&self, mut each: F) {
        let mut previous: Option<SpanOf<Self>> = None;
        self.map_split(|span| {
            let cancelled = !span.has_updates()
                && PartialOrder::less_equal(span.upper(), &self.boundaries.mergeable);
            if let Some(Span { desc, .. }) = previous.as_mut().filter(|_| cancelled) {
                *desc = Description::new(
                    desc.lower().clone(),
                    span.upper().clone(),
                    desc.since().clone(),
                );
            } else if let Some(finished) = previous.replace(span) {
                each(&finished);
            }
        });
        previous.iter().for_each(each);
    }

    fn read_upper(&mut self, target: &mut Antichain<U::Time>) {
        target.clone_from(&self.upper.borrow());
    }
}

impl<U: KeelUpdate> Trace for KeelTrace<U> {
    fn new(info: OperatorInfo, _logger: Option<Logger>, _activator: Option<Activator>) -> Self {
        let Opened { spine, upper } = Opened::<U>::left_for(info.global_id)
            .unwrap_or_else(|| Opened::new(&SpineOptions::default()));
        Self {
            hold: spine.hold("dataflow").or_panic("open a hold"),
            batcher: spine.batcher().or_panic("open a batcher"),
            spine: Arc::new(spine),
            upper,
            logical: start(),
            held_logical: start(),
            physical: start(),
            boundaries: Boundaries { mergeable: start(), reached: start(), ahead: VecDeque::new() },
        }
    }

    /// Keel decides when to merge.
    fn exert(&mut self) {}

    fn set_exert_logic(&mut self, _logic: ExertionLogic) {}

    fn insert(&mut self, span: SpanOf<Self>) {
        self.batch_for(&span)
            .and_then(|batch| self.spine.insert(&batch))
            .or_panic("insert a batch");
        self.upper.borrow_mut().clone_from(span.upper());
        self.boundaries.ahead.push_back((span.upper().clone(), span.has_updates()));
        if self.boundaries.advance(&self.physical) {
            self.move_hold();
        }
    }

    fn close(&mut self) {
        let upper = self.upper.borrow().clone();
        if !upper.is_empty() {
            self.insert(Span::empty(upper, Antichain::new()));
        }
    }
}
