//! Forming batches: the batcher of `arrange`, and the builder of `reduce`.

use std::cell::RefCell;
use std::rc::{Rc, Weak};

use differential_dataflow::batcher::{Batcher, Extract};
use differential_dataflow::logging::Logger;
use differential_dataflow::trace::Builder;
use keel::{Columns, SpineOptions};
use timely::PartialOrder;
use timely::progress::frontier::AntichainRef;
use timely::progress::{Antichain, Timestamp};

use crate::trace::Opened;
use crate::{KeelBatch, KeelUpdate, OrPanic};

/// Updates as they travel along a dataflow's edges.
pub(crate) type Rows<U> = Vec<(
    (<U as keel::Update>::Key, <U as keel::Update>::Val),
    <U as keel::Update>::Time,
    <U as keel::Update>::Diff,
)>;

/// The batcher for `arrange`: Keel sorts the updates, and the trace takes its batches as they are.
pub struct KeelBatcher<U: KeelUpdate> {
    batcher: keel::Batcher<U>,
    columns: Columns<U>,
    /// Where the next batch would start.
    lower: Antichain<U::Time>,
    /// Where the trace ends. `arrange` moves that past empty stretches without telling the batcher.
    trace_upper: Weak<RefCell<Antichain<U::Time>>>,
    /// The times of the updates that the batcher keeps, with repeats.
    times: Vec<U::Time>,
    least_times: Antichain<U::Time>,
}

impl<U: KeelUpdate> KeelBatcher<U> {
    /// The argument for `arrange` and `arrange_named`.
    pub fn new(logger: Option<Logger>, operator: usize) -> Self {
        Self::with_options(SpineOptions::default())(logger, operator)
    }

    /// The same, for a spine with these options.
    pub fn with_options(options: SpineOptions) -> impl FnOnce(Option<Logger>, usize) -> Self {
        move |_logger, operator| {
            let opened = Opened::<U>::new(&options);
            let batcher = Self {
                batcher: opened.spine.batcher().or_panic("open a batcher"),
                columns: Columns::new(),
                lower: Antichain::from_elem(U::Time::minimum()),
                trace_upper: Rc::downgrade(&opened.upper),
                times: Vec::new(),
                least_times: Antichain::new(),
            };
            opened.leave_for(operator);
            batcher
        }
    }

    #[inline]
    fn note_time(&mut self, time: U::Time) {
        if self.times.last() == Some(&time) {
            return;
        }
        if self.times.len() == self.times.capacity() {
            self.times.sort_unstable();
            self.times.dedup();
            self.times.reserve(self.times.len());
        }
        self.times.push(time);
    }

    fn seal(&mut self, upper: &[U::Time]) -> Option<KeelBatch<U>> {
        self.lower = upper.iter().cloned().collect();
        KeelBatch::unless_empty(self.batcher.seal(upper).or_panic("seal a batch"))
    }
}

impl<U: KeelUpdate> Batcher<Rows<U>> for KeelBatcher<U> {
    fn insert(&mut self, rows: &mut Rows<U>) {
        self.columns.clear();
        for ((key, val), time, diff) in rows.iter() {
            self.columns.push(key, val, time, diff);
        }
        self.batcher.push(&self.columns).or_panic("take updates");
        // Only now, so that a panic above leaves both the batcher and the rows as they were.
        rows.drain(..).for_each(|(_, time, _)| self.note_time(time));
    }
}

impl<U: KeelUpdate> Extract for KeelBatcher<U> {
    type Time = U::Time;
    type Output = KeelBatch<U>;

    fn extract<'a>(
        &'a mut self,
        upper: AntichainRef<'_, U::Time>,
    ) -> (Option<KeelBatch<U>>, AntichainRef<'a, U::Time>) {
        if let Some(trace_upper) = self.trace_upper.upgrade()
            && PartialOrder::less_than(&self.lower, &trace_upper.borrow())
        {
            let skipped = self.seal(&trace_upper.borrow());
            assert!(skipped.is_none(), "the trace moved past updates that its batcher kept");
        }
        let batch = self.seal(&upper);
        self.times.retain(|time| upper.less_equal(time));
        self.least_times.clear();
        self.least_times.extend(self.times.iter().cloned());
        (batch, self.least_times.borrow())
    }
}

/// The builder for `reduce`. It is told neither its trace nor its frontiers, so the trace copies what
/// it builds.
pub struct KeelBuilder<U>(Columns<U>);

impl<U> Default for KeelBuilder<U> {
    fn default() -> Self {
        Self(Columns::default())
    }
}

impl<U: KeelUpdate> Builder for KeelBuilder<U> {
    type Input = Rows<U>;
    type Time = U::Time;
    type Output = KeelBatch<U>;

    fn push(&mut self, rows: &mut Rows<U>) {
        for ((key, val), time, diff) in rows.drain(..) {
            self.0.push(&key, &val, &time, &diff);
        }
    }

    fn done(self) -> Option<KeelBatch<U>> {
        if self.0.is_empty() {
            return None;
        }
        KeelBatch::gather(|batcher| batcher.push(&self.0))
    }
}
