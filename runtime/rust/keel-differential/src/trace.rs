//! Differential's trace over a [`Timeline`].

use std::any::Any;
use std::cell::{Cell, RefCell};
use std::rc::Rc;
use std::sync::Arc;

use differential_dataflow::logging::Logger;
use differential_dataflow::trace::{ExertionLogic, Span, SpanOf, Trace, TraceReader};
use keel::SpineOptions;
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::frontier::AntichainRef;
use timely::progress::{Antichain, Timestamp};
use timely::scheduling::Activator;

use crate::logging::BatchLog;
use crate::timeline::{Timeline, at_most, start};
use crate::{KeelBatch, Layout, OrPanic, Reader, runtime};

/// The trace to name in place of `ValSpine<K, V, T, R>`, or with `V = ()` of `KeySpine<K, T, R>`.
pub type KeelSpine<K, V, T, R> = KeelTrace<(K, V, T, R)>;

pub(crate) type SharedTimeline<U> = Rc<RefCell<Timeline<U>>>;

/// A trace whose batches are in Keel, and are merged by the workers of [`runtime()`].
pub struct KeelTrace<U: Layout> {
    timeline: SharedTimeline<U>,
    logical: Antichain<U::Time>,
    physical: Antichain<U::Time>,
    /// Set while a restarted dataflow is built. Its operators have seen the stored updates already,
    /// so they are shown an empty span in their place, and start from its end.
    is_resuming: Option<Rc<Cell<bool>>>,
    is_as_restored: bool,
    log: Option<BatchLog<U::Time>>,
}

thread_local! {
    /// A new timeline, on its way from the batcher that opened it to the trace. `arrange_core` makes
    /// the two one after the other, and all that they have in common is the thread and the
    /// operator's id.
    static LEFT: Cell<Option<(usize, Box<dyn Any>)>> = const { Cell::new(None) };
}

pub(crate) fn open_timeline<U: Layout>(options: &SpineOptions) -> SharedTimeline<U> {
    let timeline =
        runtime().spine(options).and_then(|spine| Timeline::new(spine, U::Time::minimum()));
    Rc::new(RefCell::new(timeline.or_panic("open a spine")))
}

pub(crate) fn leave_for<U: Layout>(operator: usize, timeline: SharedTimeline<U>) {
    LEFT.set(Some((operator, Box::new(timeline))));
}

fn left_for<U: Layout>(operator: usize) -> Option<SharedTimeline<U>> {
    let (_, timeline) = LEFT.take().filter(|(left_for, _)| *left_for == operator)?;
    timeline.downcast().ok().map(|timeline| *timeline)
}

impl<U: Layout> KeelTrace<U> {
    pub(crate) fn over(
        timeline: SharedTimeline<U>,
        is_resuming: Option<Rc<Cell<bool>>>,
        logger: Option<Logger>,
        operator: usize,
    ) -> Self {
        let logical = Antichain::from_elem(timeline.borrow().floor().clone());
        let log = logger.map(|logger| BatchLog::new(logger, operator));
        let is_as_restored = *timeline.borrow().upper() != start();
        Self { timeline, logical, physical: start(), is_resuming, is_as_restored, log }
    }

    /// A reader that does not keep the trace alive; see [`ReadFromOutside`](crate::ReadFromOutside)
    /// for one that does.
    pub fn reader(&self) -> Reader<U> {
        self.timeline.borrow_mut().expect_reader();
        Reader(Arc::clone(self.timeline.borrow().spine()))
    }
}

impl<U: Layout> TraceReader for KeelTrace<U> {
    type Time = U::Time;
    type Batch = KeelBatch<U>;

    fn spans_through(&mut self, cut: AntichainRef<U::Time>) -> Option<Vec<SpanOf<Self>>> {
        self.timeline.borrow().spans_through(&cut)
    }

    fn set_logical_compaction(&mut self, frontier: AntichainRef<U::Time>) {
        if *frontier != *self.logical {
            self.logical = frontier.to_owned();
            self.timeline.borrow_mut().set_logical(&frontier);
        }
    }

    fn get_logical_compaction(&mut self) -> AntichainRef<'_, U::Time> {
        self.logical.borrow()
    }

    fn set_physical_compaction(&mut self, frontier: AntichainRef<'_, U::Time>) {
        self.timeline.borrow_mut().set_physical(&frontier);
    }

    fn get_physical_compaction(&mut self) -> AntichainRef<'_, U::Time> {
        self.physical.clone_from(self.timeline.borrow().physical());
        self.physical.borrow()
    }

    fn map_spans<F: FnMut(&SpanOf<Self>)>(&self, mut each: F) {
        let timeline = self.timeline.borrow();
        if self.is_resuming.as_ref().is_some_and(|flag| flag.get()) && self.is_as_restored {
            return each(&Span::empty(start(), timeline.upper().clone()));
        }
        timeline.map_spans(each);
    }

    fn read_upper(&mut self, target: &mut Antichain<U::Time>) {
        target.clone_from(self.timeline.borrow().upper());
    }
}

impl<U: Layout> Trace for KeelTrace<U> {
    fn new(info: OperatorInfo, logger: Option<Logger>, _activator: Option<Activator>) -> Self {
        crate::checkpoint::refuse_foreign_operator();
        let timeline =
            left_for(info.global_id).unwrap_or_else(|| open_timeline(&SpineOptions::default()));
        Self::over(timeline, None, logger, info.global_id)
    }

    /// Keel decides when to merge. This logs what it has done.
    #[inline]
    fn exert(&mut self) {
        if let Some(log) = &mut self.log {
            log.catch_up(self.timeline.borrow().lengths().or_panic("list batches"));
        }
    }

    fn set_exert_logic(&mut self, _logic: ExertionLogic) {}

    fn insert(&mut self, span: SpanOf<Self>) {
        let mut timeline = self.timeline.borrow_mut();
        // The writer of a restored trace starts at the least time, as any does.
        if !span.has_updates() && at_most(span.upper(), timeline.upper()) {
            return;
        }
        self.is_as_restored = false;
        if let (Some(log), Some(batch)) = (&mut self.log, &span.inner) {
            log.add(span.upper(), batch.count() as usize);
        }
        timeline.push(span.upper(), span.inner.as_ref()).or_panic("insert a batch");
    }

    fn close(&mut self) {
        let upper = self.timeline.borrow().upper().clone();
        if !upper.is_empty() {
            self.insert(Span::empty(upper, Antichain::new()));
        }
    }
}

impl<U: Layout> Drop for KeelTrace<U> {
    /// A checkpoint may keep the timeline, for its frontier.
    fn drop(&mut self) {
        if self.is_resuming.is_some() {
            self.timeline.borrow_mut().abandon();
        }
    }
}
