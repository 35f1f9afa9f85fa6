//! Reading an arrangement from outside its dataflow.

use std::sync::Arc;
use std::time::Duration;

use differential_dataflow::difference::{IsZero, Semigroup};
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::TraceReader;
use keel::{Hold, Query, Result, Snapshot, Spine, SpineStats, Usage, Walk};
use timely::dataflow::channels::pact::Pipeline;
use timely::dataflow::operators::Operator;

use crate::{KeelTrace, Layout};

/// One timely worker's part of an arrangement, for any thread to read while the dataflow runs, and
/// after it has ended. Reads take no lock and never delay the worker.
pub struct Reader<U>(pub(crate) Arc<Spine<U>>);

impl<U> Clone for Reader<U> {
    fn clone(&self) -> Self {
        Self(Arc::clone(&self.0))
    }
}

/// Adds [`reader`](Self::reader) to arrangements in Keel.
pub trait ReadFromOutside<U> {
    /// Makes a [`Reader`]. The arrangement is then kept up to date until the last clone of that is
    /// dropped, and compacts as far as its other users allow.
    fn reader(&self) -> Reader<U>;
}

impl<U: Layout> ReadFromOutside<U> for Arranged<'_, TraceAgent<KeelTrace<U>>> {
    fn reader(&self) -> Reader<U> {
        let reader = self.trace.trace_box_unstable().borrow().trace().reader();
        // A trace takes no more updates once its last agent is dropped, so this operator keeps one.
        // The trace has one reference to the spine; any other is a reader's.
        let (mut agent, readers) = (Some(self.trace.clone()), Arc::downgrade(&reader.0));
        self.stream.clone().sink(Pipeline, "KeelReader", move |(input, frontier)| {
            input.for_each(|_, _| {});
            if frontier.is_empty() || readers.strong_count() <= 1 {
                agent = None;
            } else if let Some(agent) = &mut agent {
                agent.set_logical_compaction(frontier.frontier());
                agent.set_physical_compaction(frontier.frontier());
            }
        });
        reader
    }
}

impl<U: Layout> Reader<U> {
    /// The values of `key` and their counts, over all the times that are complete.
    pub fn get(&self, key: &U::Key) -> Result<Vec<(U::Val, U::Change)>> {
        let mut totals: Vec<(U::Val, U::Change)> = Vec::new();
        for (val, _, diff) in self.snapshot()?.get(key, &Query::default())? {
            let diff = U::load(diff);
            match totals.last_mut() {
                Some((last, total)) if *last == val => total.plus_equals(&diff),
                _ => totals.push((val, diff)),
            }
        }
        totals.retain(|(_, total)| !total.is_zero());
        Ok(totals)
    }

    /// The arrangement at this instant, for lookups and cursors that agree with one another.
    pub fn snapshot(&self) -> Result<Snapshot<U>> {
        self.0.snapshot()
    }

    /// Blocks until the updates at `time` are all in.
    pub fn wait(&self, time: &U::Time, timeout: Option<Duration>) -> Result<()> {
        self.0.wait(time, timeout)
    }

    /// Keeps history readable from the arrangement's current frontiers on. Until the hold advances
    /// it stops merging too: give it an empty physical frontier unless you need batch boundaries.
    pub fn hold(&self, name: &str) -> Result<Hold<U>> {
        self.0.hold(name)
    }

    /// The bytes allocated for the arrangement, merges in progress and the batcher included.
    pub fn usage(&self) -> Result<Usage> {
        self.0.usage()
    }

    /// The peak of each figure of [`usage`](Self::usage).
    pub fn peaks(&self) -> Result<Usage> {
        self.0.peaks()
    }

    /// Each batch and each merge in progress, with its bytes.
    pub fn walk(&self) -> Result<Walk<U::Time>> {
        self.0.walk()
    }

    /// The spine's counters.
    pub fn stats(&self) -> Result<SpineStats> {
        self.0.stats()
    }

    /// Helps to merge until the arrangement has no merge running or worth doing.
    pub fn settle(&self, timeout: Option<Duration>) -> Result<()> {
        self.0.settle(timeout)
    }
}
