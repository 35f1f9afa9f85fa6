//! Reopening an arrangement from a checkpoint, against arranging its rows again.
//!
//! Each is timed on the clock, from before the dataflow is built until a join has answered its first
//! round of keys. The rows are in memory beforehand, and the checkpoint's files in the page cache.

use std::cell::Cell;
use std::path::PathBuf;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Instant;

use flows::Job;
use flows::measure::Figure;
use keel_dataflow::Checkpoints;
use keel_dataflow::input::Input;
use keel_dataflow::keel::RuntimeOptions;

const ROWS: usize = 20_000_000;
const KEYS: usize = 1000;

/// Starts from the checkpoint in `directory`, or else from `rows`, and returns the milliseconds.
fn start(directory: PathBuf, rows: Arc<Vec<(u64, u64)>>) -> f64 {
    timely::execute_directly(move |worker| {
        let (started, matches) = (Instant::now(), Rc::new(Cell::new(0)));
        let options = RuntimeOptions { workers: 1, ..Default::default() };
        let opened = Checkpoints::<u64>::open(worker, directory, &options, |worker| {
            worker.dataflow(|scope| {
                let ((table, all), (keys, asked)) =
                    (scope.new_collection(), scope.new_collection());
                let matches = Rc::clone(&matches);
                let right =
                    asked.join_map(all, |_: &u64, wanted: &u64, found: &u64| wanted == found);
                let probe = right
                    .inspect(move |&(right, _, diff)| {
                        matches.set(matches.get() + diff * isize::from(right))
                    })
                    .probe()
                    .0;
                (table, keys, probe)
            })
        });
        let (mut checkpoints, (mut table, mut keys, probe)) = opened.expect("the checkpoint opens");
        let time = *checkpoints.time();
        _ = (table.advance_to(time), keys.advance_to(time));
        for some in rows.chunks(1 << 16).filter(|_| time == 0) {
            some.iter().for_each(|&row| table.insert(row));
            worker.step();
        }
        let asked = rows.iter().skip(time as usize).step_by(rows.len().div_ceil(KEYS));
        let count = asked.map(|&row| keys.insert(row)).count();
        _ = (table.advance_to(time + 1), keys.advance_to(time + 1));
        _ = (table.flush(), keys.flush());
        worker.step_while(|| probe.less_equal(&time));
        let elapsed = started.elapsed();
        assert_eq!(matches.get(), count as isize);
        checkpoints.save(worker, time + 1, &[]).expect("the checkpoint is made");
        elapsed.as_secs_f64() * 1e3
    })
}

pub fn run(job: &Job) -> Figure {
    let mut random = fastrand::Rng::with_seed(1);
    let rows =
        Arc::new(Vec::from_iter((0..job.scaled(ROWS)).map(|_| (random.u64(..), random.u64(..)))));
    let directory = tempfile::tempdir().expect("there is a temporary directory");
    let [rebuilding, reopening] =
        [(); 2].map(|()| start(directory.path().into(), Arc::clone(&rows)));
    Figure { baseline: rebuilding, ..Figure::new(job.program.clone(), "ms", reopening) }
}
