//! Forming batches: the batcher of `arrange`, and the builder of `reduce`.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use differential_dataflow::batcher::{Batcher, Extract};
use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::logging::Logger;
use differential_dataflow::trace::Builder;
use keel::{Columns, Query, SpineOptions};
use timely::progress::Antichain;
use timely::progress::frontier::AntichainRef;

use crate::batch::FEW_ROWS;
use crate::logging::BatcherLog;
use crate::timeline::{Timeline, at_most};
use crate::trace::{SharedTimeline, leave_for, open_timeline};
use crate::update::{Row, decode, encode};
use crate::{KeelBatch, Layout, OrPanic};

/// The batcher for `arrange`: Keel sorts the updates, and the trace takes its batches as they are.
pub struct KeelBatcher<U: Layout> {
    /// The updates, while they are few. Only one of this and `batcher` has any.
    few: Vec<Row<U>>,
    batcher: keel::Batcher<U>,
    columns: Columns<U>,
    /// The times of the updates that `batcher` keeps, with repeats.
    times: Vec<U::Time>,
    /// Where the next batch would start.
    lower: Antichain<U::Time>,
    /// `arrange` moves the trace past empty stretches without telling the batcher.
    timeline: Weak<RefCell<Timeline<U>>>,
    least_times: Antichain<U::Time>,
    log: Option<BatcherLog>,
}

impl<U: Layout> KeelBatcher<U> {
    /// The argument for `arrange` and `arrange_named`.
    pub fn new(logger: Option<Logger>, operator: usize) -> Self {
        Self::with_options(SpineOptions::default())(logger, operator)
    }

    /// The same, for a spine with these options.
    pub fn with_options(options: SpineOptions) -> impl FnOnce(Option<Logger>, usize) -> Self {
        move |logger, operator| {
            let timeline = open_timeline(&options);
            let batcher = Self::over(&timeline, logger, operator);
            leave_for(operator, timeline);
            batcher
        }
    }

    pub(crate) fn over(
        timeline: &SharedTimeline<U>,
        logger: Option<Logger>,
        operator: usize,
    ) -> Self {
        Self {
            few: Vec::new(),
            batcher: timeline.borrow().spine().batcher().or_panic("open a batcher"),
            columns: Columns::new(),
            times: Vec::new(),
            lower: timeline.borrow().upper().clone(),
            timeline: Rc::downgrade(timeline),
            least_times: Antichain::new(),
            log: logger.map(|logger| BatcherLog::new(logger, operator)),
        }
    }

    /// Copies in `rows`. After a panic the batcher has what it had before.
    pub(crate) fn push(&mut self, rows: &[Row<U>]) {
        if self.has_room_for(rows) {
            self.few.extend_from_slice(rows);
        } else {
            if self.times.is_empty() {
                self.catch_up();
                self.batcher.reset(&self.lower).or_panic("take updates");
            }
            if !self.few.is_empty() {
                Self::hand_over(&mut self.batcher, &mut self.columns, &mut self.times, &self.few);
                self.few.clear();
            }
            Self::hand_over(&mut self.batcher, &mut self.columns, &mut self.times, rows);
        }
        self.log();
    }

    pub(crate) fn is_empty(&self) -> bool {
        self.few.is_empty() && self.times.is_empty()
    }

    #[inline]
    fn has_room_for(&self, rows: &[Row<U>]) -> bool {
        self.times.is_empty() && self.few.len() + rows.len() <= FEW_ROWS
    }

    fn hand_over(
        batcher: &mut keel::Batcher<U>,
        columns: &mut Columns<U>,
        times: &mut Vec<U::Time>,
        rows: &[Row<U>],
    ) {
        batcher.push(encode(columns, rows)).or_panic("take updates");
        for (_, time, _) in rows {
            if times.iter().rev().take(2).any(|recent| recent == time) {
                continue;
            }
            if times.len() == times.capacity() {
                times.sort_unstable();
                times.dedup();
                times.reserve(times.len());
            }
            times.push(time.clone());
        }
    }

    /// Moves `lower` to the trace's end, and says whether that was later.
    fn catch_up(&mut self) -> bool {
        let Some(timeline) = self.timeline.upgrade() else { return false };
        let is_behind = !at_most(timeline.borrow().upper(), &self.lower);
        if is_behind {
            self.lower.clone_from(timeline.borrow().upper());
        }
        is_behind
    }

    #[inline]
    fn log(&mut self) {
        if let Some(log) = &mut self.log {
            let usage =
                self.timeline.upgrade().and_then(|timeline| timeline.borrow().spine().usage().ok());
            log.show(
                self.few.len() + self.batcher.count() as usize,
                usage.unwrap_or_default().batchers,
            );
        }
    }

    fn seal_few(&mut self, upper: &[U::Time]) -> Option<KeelBatch<U>> {
        let is_ready = |(_, time, _): &mut Row<U>| !AntichainRef::new(upper).less_equal(time);
        let mut ready = Vec::with_capacity(self.few.len());
        ready.extend(self.few.extract_if(.., is_ready));
        consolidate_updates(&mut ready);
        self.least_times.extend(self.few.iter().map(|(_, time, _)| time.clone()));
        KeelBatch::of_rows(ready)
    }

    fn seal_many(&mut self, upper: &[U::Time]) -> Option<KeelBatch<U>> {
        if self.catch_up() {
            let skipped = self.batcher.seal(&self.lower).or_panic("seal a batch");
            assert_eq!(skipped.count(), 0, "the trace moved past updates that its batcher kept");
        }
        let batch = self.batcher.seal(upper).or_panic("seal a batch");
        self.times.retain(|time| AntichainRef::new(upper).less_equal(time));
        self.least_times.extend(self.times.iter().cloned());
        KeelBatch::of_sealed(batch)
    }

    /// Shows `each` the updates that it keeps.
    pub(crate) fn map_kept(
        &mut self,
        mut each: impl FnMut(&mut dyn Iterator<Item = Row<U>>) -> keel::Result<()>,
    ) -> keel::Result<()> {
        if self.times.is_empty() {
            return each(&mut self.few.iter().cloned());
        }
        // Keel's batcher shows its updates only by giving them up, so they are put back first.
        let kept = self.batcher.seal(&[]).or_panic("seal a batch");
        self.batcher.reset(&self.lower).or_panic("take updates");
        let mut runs = kept.cursor(&Query::default()).or_panic("open a cursor");
        while !runs.read().or_panic("read a batch").is_empty() {
            self.batcher.push_lent(runs.lent()).or_panic("take updates");
        }
        runs.rewind()?;
        while !runs.read()?.is_empty() {
            each(&mut decode(runs.lent()))?;
        }
        Ok(())
    }
}

impl<U: Layout> Batcher<Vec<Row<U>>> for KeelBatcher<U> {
    #[inline]
    fn insert(&mut self, rows: &mut Vec<Row<U>>) {
        if self.has_room_for(rows) {
            self.few.append(rows);
            self.log();
        } else {
            self.push(rows);
            rows.clear();
        }
    }
}

impl<U: Layout> Extract for KeelBatcher<U> {
    type Time = U::Time;
    type Output = KeelBatch<U>;

    fn extract<'a>(
        &'a mut self,
        upper: AntichainRef<'_, U::Time>,
    ) -> (Option<KeelBatch<U>>, AntichainRef<'a, U::Time>) {
        self.least_times.clear();
        let batch =
            if self.times.is_empty() { self.seal_few(&upper) } else { self.seal_many(&upper) };
        self.lower.clear();
        self.lower.extend(upper.iter().cloned());
        self.log();
        (batch, self.least_times.borrow())
    }
}

/// The builder for differential's `reduce`. It is told neither its trace nor its frontiers, so the
/// trace copies what it builds.
pub struct KeelBuilder<U>(Columns<U>);

impl<U> Default for KeelBuilder<U> {
    fn default() -> Self {
        Self(Columns::default())
    }
}

impl<U: Layout> Builder for KeelBuilder<U> {
    type Input = Vec<Row<U>>;
    type Time = U::Time;
    type Output = KeelBatch<U>;

    fn push(&mut self, rows: &mut Vec<Row<U>>) {
        for ((key, val), time, change) in rows.drain(..) {
            self.0.push(&key, &val, &time, U::store(&change));
        }
    }

    fn done(self) -> Option<KeelBatch<U>> {
        if self.0.is_empty() {
            return None;
        }
        KeelBatch::gather(|batcher| batcher.push(&self.0))
    }
}
