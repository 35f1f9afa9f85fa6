//! Differential's logging events, from which its tools count batches and updates.
//!
//! Keel merges many batches at once, on any thread, so the trace compares what it has logged with
//! what it holds, and logs the difference as the two-way merges that those tools expect.

use differential_dataflow::logging::{BatchEvent, BatcherEvent, DropEvent, Logger, MergeEvent};
use keel::Footprint;
use timely::progress::{Antichain, Timestamp};

use crate::timeline::at_most;

pub(crate) struct BatchLog<T> {
    logger: Logger,
    operator: usize,
    /// The end and the length of each batch that the log shows, oldest first. None is empty.
    shown: Vec<(Antichain<T>, usize)>,
}

impl<T: Timestamp> BatchLog<T> {
    pub(crate) fn new(logger: Logger, operator: usize) -> Self {
        Self { logger, operator, shown: Vec::new() }
    }

    pub(crate) fn add(&mut self, end: &Antichain<T>, length: usize) {
        self.logger.log(BatchEvent { operator: self.operator, length });
        self.shown.push((end.clone(), length));
    }

    /// Makes the log show the batches in `held`, each of which covers whole ones that it showed.
    pub(crate) fn catch_up(&mut self, held: Vec<(Antichain<T>, usize)>) {
        let mut shown = std::mem::take(&mut self.shown).into_iter().peekable();
        for (end, length) in held {
            let inputs = std::iter::from_fn(|| shown.next_if(|(input, _)| at_most(input, &end)));
            let inputs = Vec::from_iter(inputs.map(|(_, length)| length));
            if inputs != [length] {
                self.replace(&inputs, length);
            }
            self.shown.extend((length > 0).then_some((end, length)));
        }
    }

    fn replace(&self, inputs: &[usize], length: usize) {
        let operator = self.operator;
        let [first, rest @ ..] = inputs else {
            if length > 0 {
                self.logger.log(BatchEvent { operator, length });
            }
            return;
        };
        let mut length1 = *first;
        for (index, &length2) in rest.iter().enumerate() {
            let merged = if index + 1 == rest.len() { length } else { length1 + length2 };
            let scale = (length1 + length2).next_power_of_two().ilog2() as usize;
            for complete in [None, Some(merged)] {
                self.logger.log(MergeEvent { operator, scale, length1, length2, complete });
            }
            length1 = merged;
        }
        if rest.is_empty() || length == 0 {
            self.logger.log(DropEvent { operator, length: length1 });
            self.replace(&[], length);
        }
    }
}

impl<T> Drop for BatchLog<T> {
    fn drop(&mut self) {
        for &(_, length) in &self.shown {
            self.logger.log(DropEvent { operator: self.operator, length });
        }
    }
}

pub(crate) struct BatcherLog {
    logger: Logger,
    operator: usize,
    shown: [usize; 4],
}

impl BatcherLog {
    pub(crate) fn new(logger: Logger, operator: usize) -> Self {
        Self { logger, operator, shown: [0; 4] }
    }

    pub(crate) fn show(&mut self, records: usize, memory: Footprint) {
        let now = [records, memory.size, memory.capacity, memory.allocations];
        let before = std::mem::replace(&mut self.shown, now);
        let [records_diff, size_diff, capacity_diff, allocations_diff] =
            std::array::from_fn(|index| now[index].wrapping_sub(before[index]).cast_signed());
        if now != before {
            let operator = self.operator;
            self.logger.log(BatcherEvent {
                operator,
                records_diff,
                size_diff,
                capacity_diff,
                allocations_diff,
            });
        }
    }
}

impl Drop for BatcherLog {
    fn drop(&mut self) {
        self.show(0, Footprint::default());
    }
}
