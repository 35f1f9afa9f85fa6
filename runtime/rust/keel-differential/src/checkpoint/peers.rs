//! What the timely workers tell one another about a checkpoint.

use std::collections::BTreeMap;
use std::ops::Range;
use std::rc::Rc;
use std::time::Duration;

use timely::Bincode;
use timely::communication::{Pull, Push};
use timely::worker::Worker;

use super::CheckpointError;

/// The channel belongs to no dataflow, so it has an address that none has.
const ADDRESS: usize = usize::MAX;

/// The round, the worker, and its word.
type Message = Bincode<(u64, usize, Result<u64, String>)>;

pub(super) struct Peers {
    push: Box<dyn Push<Message>>,
    pull: Box<dyn Pull<Message>>,
    round: u64,
    /// By round and worker. A worker may be one round ahead.
    heard: BTreeMap<(u64, usize), Result<u64, String>>,
    /// A dataflow has run since this worker last said so.
    was_busy: bool,
    /// Those that count.
    pub(super) dataflows: Range<usize>,
}

impl Peers {
    pub(super) fn new(worker: &Worker) -> Self {
        let (push, pull) = worker.broadcast(worker.new_identifier(), Rc::new([ADDRESS]));
        Self { push, pull, round: 0, heard: BTreeMap::new(), was_busy: false, dataflows: 0..0 }
    }

    /// Gives every worker the word of each.
    pub(super) fn exchange(
        &mut self,
        worker: &mut Worker,
        word: Result<u64, CheckpointError>,
    ) -> Vec<Result<u64, CheckpointError>> {
        self.round += 1;
        self.push.send((self.round, worker.index(), word.map_err(|error| error.0)).into());
        self.push.done();
        while !(0..worker.peers()).all(|peer| self.heard.contains_key(&(self.round, peer))) {
            self.step(worker, Duration::from_millis(1));
            while let Some(Bincode { payload: (round, peer, word) }) = self.pull.recv() {
                self.heard.insert((round, peer), word);
            }
        }
        let later = self.heard.split_off(&(self.round + 1, 0));
        let blame = |peer, cause| CheckpointError(format!("worker {peer}: {cause}"));
        let words = std::mem::replace(&mut self.heard, later).into_iter();
        words.map(|((_, peer), word)| word.map_err(|cause| blame(peer, cause))).collect()
    }

    /// The same, or on every worker the first error.
    pub(super) fn agree(
        &mut self,
        worker: &mut Worker,
        word: Result<u64, CheckpointError>,
    ) -> Result<Vec<u64>, CheckpointError> {
        self.exchange(worker, word).into_iter().collect()
    }

    /// Returns once no worker has anything to do, and no message is on its way.
    ///
    /// Messages from one worker to another keep their order. So what was sent before one round has
    /// arrived by its end, and if nobody is busy before the next, there is nothing more.
    pub(super) fn quiesce(&mut self, worker: &mut Worker) {
        self.was_busy = true;
        loop {
            while self.step(worker, Duration::ZERO) {}
            let word = Ok(std::mem::take(&mut self.was_busy).into());
            if self.exchange(worker, word).iter().all(|word| matches!(word, Ok(0))) {
                return;
            }
        }
    }

    /// Says whether a dataflow ran.
    fn step(&mut self, worker: &mut Worker, patience: Duration) -> bool {
        worker.step_or_park(Some(patience));
        let mut ran = false;
        worker
            .activations()
            .borrow()
            .for_extensions(&[], |address| ran |= self.dataflows.contains(&address));
        self.was_busy |= ran;
        ran
    }
}
