//! Reading and measuring an arrangement from outside its dataflow.

use std::sync::mpsc;
use std::thread;

use differential_dataflow::input::{Input, InputSession};
use keel::{ErrorKind, Query};
use keel_differential::{Reader, prelude::*};
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::Probe;
use timely::worker::Worker;

/// An arrangement that nothing inside its dataflow uses.
struct Host {
    input: InputSession<u64, (u64, u64), isize>,
    reader: Reader<(u64, u64, u64, isize)>,
    probe: ProbeHandle<u64>,
}

impl Host {
    fn new(worker: &mut Worker) -> Self {
        worker.dataflow(|scope| {
            let (input, rows) = scope.new_collection();
            let arranged = rows.arrange_by_key_in_keel();
            Self { input, reader: arranged.reader(), probe: arranged.stream.probe().0 }
        })
    }

    fn end_round(&mut self, worker: &mut Worker) {
        let time = *self.input.time();
        self.input.advance_to(time + 1);
        self.input.flush();
        worker.step_while(|| self.probe.less_equal(&time));
    }

    /// After round `n`, each of `KEYS` keys has the one value `n`.
    fn replace_all(&mut self, worker: &mut Worker) {
        let round = *self.input.time();
        for key in 0..KEYS {
            self.input.insert((key, round));
            if round > 0 {
                self.input.remove((key, round - 1));
            }
        }
        self.end_round(worker);
    }
}

const KEYS: u64 = 50;
const ROUNDS: u64 = 300;

#[test]
fn a_thread_sees_whole_rounds_while_the_dataflow_runs() {
    let (sender, receiver) = mpsc::sync_channel(0);
    let dataflow = thread::spawn(move || {
        timely::execute_directly(move |worker| {
            let mut host = Host::new(worker);
            for round in 0..ROUNDS {
                if round % 10 == 0 {
                    sender.send((round, host.reader.clone())).unwrap();
                }
                host.replace_all(worker);
            }
            host.reader
        })
    });

    for (round, reader) in receiver {
        reader.wait(&round, None).unwrap();
        let snapshot = reader.snapshot().unwrap();
        let last = snapshot.description().upper.first().map_or(ROUNDS, |&upper| upper) - 1;
        assert!(last >= round);
        for key in 0..KEYS {
            assert_eq!(
                snapshot.get(&key, &Query::as_of(&(last + 1))).unwrap(),
                [(last, last + 1, 1)]
            );
        }
    }
    assert_eq!(dataflow.join().unwrap().get(&7).unwrap(), [(ROUNDS - 1, 1)]);
}

#[test]
fn history_stays_for_a_hold_and_goes_without_one() {
    timely::execute_directly(|worker| {
        let mut host = Host::new(worker);
        let mut hold = host.reader.hold("audit").unwrap();
        hold.advance(&[5], &[]).unwrap();
        (0..ROUNDS).for_each(|_| host.replace_all(worker));
        host.reader.settle(None).unwrap();
        let at_five = |host: &Host| host.reader.snapshot()?.get(&7, &Query::as_of(&5));
        assert_eq!(at_five(&host).unwrap(), [(5, 5, 1)]);

        drop(hold);
        (0..ROUNDS).for_each(|_| host.replace_all(worker));
        host.reader.settle(None).unwrap();
        assert_eq!(at_five(&host).unwrap_err().kind(), ErrorKind::Compacted);
        assert!(host.reader.stats().unwrap().updates < 20 * KEYS);
    });
}

#[test]
fn memory_is_counted_from_the_batcher_to_the_merges() {
    const ROWS: usize = 40_000;
    const BYTES: usize = 16 * ROWS;
    timely::execute_directly(|worker| {
        let mut host = Host::new(worker);
        let mut random = fastrand::Rng::with_seed(1);
        for row in 0..ROWS as u64 {
            host.input.update_at((random.u64(..), random.u64(..)), 1 + row % 16, 1);
        }
        host.end_round(worker);
        assert!(host.reader.usage().unwrap().batchers.capacity >= BYTES);

        (0..16).for_each(|_| host.end_round(worker));
        host.reader.settle(None).unwrap();
        let batches = host.reader.walk().unwrap().batches;
        let in_batches: usize = batches.iter().map(|batch| batch.memory.size).sum();
        assert_eq!(host.reader.usage().unwrap().batches.size, in_batches);
        assert!((BYTES * 9 / 10..BYTES * 3 / 2).contains(&in_batches), "{in_batches}");
        assert!(host.reader.peaks().unwrap().mergers.size > 0);
    });
}
