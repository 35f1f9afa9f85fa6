//! Times a whole dataflow, with one timely worker, on Keel or on one of differential's own traces.
//!
//! - `host-arrange`: 10M random updates go through `arrange` in rounds of 1,000.
//! - `host-join`: with those in place, 2M updates of random present keys go, in rounds of 1,000,
//!   through a second `arrange` and a join. That is `join_in_keel` for `keel`, and differential's
//!   `join_core` for the others, of which `keel-join-core` also has its arrangements in Keel.
//!
//! The rest is the same code on each trace. The input is made beforehand, compaction follows each
//! round, and Keel's time includes finishing the merges that it owes.

use std::cell::Cell;
use std::process::ExitCode;
use std::rc::Rc;
use std::time::Instant;

use differential_dataflow::batcher::Batcher;
use differential_dataflow::input::{Input, InputSession};
use differential_dataflow::logging::Logger;
use differential_dataflow::operators::arrange::{Arranged, TraceAgent};
use differential_dataflow::trace::chunk::vec::{ChunkBatcher, ChunkSpine};
use differential_dataflow::trace::implementations::{ValBatcher, ValSpine};
use differential_dataflow::trace::{BatchCursor, Cursor, Navigable, Trace, TraceReader};
use differential_dataflow::{Hashable, VecCollection};
use keel_differential::{KeelBatcher, KeelSpine, prelude::*};
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::Probe;
use timely::progress::frontier::AntichainRef;
use timely::worker::Worker;

const USAGE: &str = "Usage: host_bench host-arrange|host-join TRACE [--scale F]\n\
    TRACE is keel, keel-join-core, stock or stock-chunks.";
const ROUND: usize = 1000;
const ARRANGED: f64 = 10e6;
const STREAMED: f64 = 2e6;

type Row = (u64, u64);
type Update = (u64, u64, u64, isize);
type Session = InputSession<u64, Row, isize>;
type Matches<'scope> = VecCollection<'scope, u64, (u64, u64, u64)>;
/// Returns once an arrangement owes no merge.
type Settle = Box<dyn Fn()>;

/// One of the traces, and how to use it.
struct Subject<Ba, Tr: TraceReader> {
    batcher: fn(Option<Logger>, usize) -> Ba,
    settler: fn(&Arranged<'_, TraceAgent<Tr>>) -> Settle,
    join: for<'s> fn(Arranged<'s, TraceAgent<Tr>>, Arranged<'s, TraceAgent<Tr>>) -> Matches<'s>,
}

/// Nanoseconds for each update: on the clock, and on all the processors.
struct Timing {
    wall: f64,
    cpu: f64,
}

fn cpu_nanoseconds() -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for writing.
    assert_eq!(unsafe { libc::clock_gettime(libc::CLOCK_PROCESS_CPUTIME_ID, &mut now) }, 0);
    now.tv_sec as f64 * 1e9 + now.tv_nsec as f64
}

fn time(updates: usize, work: impl FnOnce()) -> Timing {
    let (started, cpu_started) = (Instant::now(), cpu_nanoseconds());
    work();
    let (wall, cpu) = (started.elapsed().as_nanos() as f64, cpu_nanoseconds() - cpu_started);
    Timing { wall: wall / updates as f64, cpu: cpu / updates as f64 }
}

fn add(checksum: &Cell<u64>, record: impl Hashable<Output = u64>, diff: isize) {
    checksum.set(checksum.get().wrapping_add(record.hashed().wrapping_mul(diff as u64)));
}

/// Sends `rows` to the first input a round at a time, and runs each round to its end.
fn feed(
    worker: &mut Worker,
    probe: &ProbeHandle<u64>,
    inputs: &mut [&mut Session],
    rows: &[Row],
    mut after_round: impl FnMut(u64),
) {
    for round in rows.chunks(ROUND) {
        round.iter().for_each(|&row| inputs[0].insert(row));
        let time = inputs[0].time() + 1;
        for input in inputs.iter_mut() {
            input.advance_to(time);
            input.flush();
        }
        worker.step_while(|| probe.less_than(&time));
        after_round(time);
    }
}

impl<Ba, Tr> Subject<Ba, Tr>
where
    Ba: Batcher<Vec<(Row, u64, isize)>, Time = u64, Output: Into<Tr::Batch>> + 'static,
    Tr: Trace<Time = u64, Batch: Navigable> + 'static,
    BatchCursor<Tr>: Cursor<Time = u64, Diff = isize, KeyContainer = Vec<u64>>,
    for<'a> BatchCursor<Tr>: Cursor<Key<'a> = &'a u64, Val<'a> = &'a u64>,
{
    fn arrange(&self, worker: &mut Worker, rows: &[Row]) -> (Timing, u64) {
        let (mut input, mut trace, settle, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let (input, rows) = scope.new_collection();
            let arranged = rows.arrange::<Ba, Tr>(self.batcher);
            let settle = (self.settler)(&arranged);
            (input, arranged.trace, settle, arranged.stream.probe().0)
        });
        let timing = time(rows.len(), || {
            feed(worker, &probe, &mut [&mut input], rows, |time| {
                trace.set_logical_compaction(AntichainRef::new(&[time]));
                trace.set_physical_compaction(AntichainRef::new(&[time]));
            });
            settle();
        });

        let checksum = Cell::new(0);
        for batch in trace.batches_through(AntichainRef::new(&[])).expect("the whole trace") {
            let mut cursor = batch.cursor();
            while let Some(key) = cursor.get_key(&batch) {
                while let Some(val) = cursor.get_val(&batch) {
                    cursor.map_times(&batch, |_, diff| {
                        add(&checksum, (key, val), BatchCursor::<Tr>::owned_diff(diff));
                    });
                    cursor.step_val(&batch);
                }
                cursor.step_key(&batch);
            }
        }
        (timing, checksum.get())
    }

    fn join(&self, worker: &mut Worker, rows: &[Row], streamed: &[Row]) -> (Timing, u64) {
        let checksum = Rc::new(Cell::new(0));
        let (mut table, mut stream, settles, probe) = worker.dataflow::<u64, _, _>(|scope| {
            let [(table_input, table), (stream_input, stream)] = [(); 2].map(|()| {
                let (input, rows) = scope.new_collection();
                (input, rows.arrange::<Ba, Tr>(self.batcher))
            });
            let settles = [&table, &stream].map(self.settler);
            let checksum = Rc::clone(&checksum);
            let (probe, _) = (self.join)(stream, table)
                .inspect(move |&(record, time, diff)| add(&checksum, (record, time), diff))
                .probe();
            (table_input, stream_input, settles, probe)
        });
        let settle = || settles.iter().for_each(|settle| settle());
        feed(worker, &probe, &mut [&mut table, &mut stream], rows, |_| {});
        settle();
        let timing = time(streamed.len(), || {
            feed(worker, &probe, &mut [&mut stream, &mut table], streamed, |_| {});
            settle();
        });
        (timing, checksum.get())
    }

    fn run(self, name: &str, scale: f64) {
        let mut random = fastrand::Rng::with_seed(1);
        let count = |full: f64| 0..(full * scale).ceil() as usize;
        let rows: Vec<Row> = count(ARRANGED).map(|_| (random.u64(..), random.u64(..))).collect();
        let mut present = |_| (rows[random.usize(..rows.len())].0, random.u64(..));
        let streamed: Option<Vec<Row>> =
            (name == "host-join").then(|| count(STREAMED).map(&mut present).collect());
        let (Timing { wall, cpu }, checksum) =
            timely::execute_directly(move |worker| match &streamed {
                Some(streamed) => self.join(worker, &rows, streamed),
                None => self.arrange(worker, &rows),
            });
        println!(
            r#"{{"name": "{name}", "unit": "ns/update", "value": {wall:.2}, "cpu": {cpu:.2}, "checksum": "{checksum:016x}"}}"#
        );
    }
}

fn settle_keel(arranged: &Arranged<'_, TraceAgent<KeelSpine<u64, u64, u64, isize>>>) -> Settle {
    let reader = arranged.reader();
    Box::new(move || reader.settle(None).expect("the merges succeed"))
}

/// Differential's traces merge as they insert.
fn no_settling<Tr: TraceReader>(_: &Arranged<'_, Tr>) -> Settle {
    Box::new(|| ())
}

fn matched(key: &u64, left: &u64, right: &u64) -> [(u64, u64, u64); 1] {
    [(*key, *left, *right)]
}

fn run(arguments: &[&str]) -> Option<()> {
    let [name @ ("host-arrange" | "host-join"), trace, rest @ ..] = arguments else { return None };
    let scale = match rest {
        [] => 1.0,
        ["--scale", scale] => scale.parse().ok().filter(|&scale| scale > 0.0 && scale <= 1000.0)?,
        _ => return None,
    };
    let keel = |join| Subject { batcher: KeelBatcher::<Update>::new, settler: settle_keel, join };
    match *trace {
        "keel" => keel(|stream, table| stream.join_in_keel(table, matched)).run(name, scale),
        "keel-join-core" => keel(|stream, table| stream.join_core(table, matched)).run(name, scale),
        "stock" => Subject::<_, ValSpine<u64, u64, u64, isize>> {
            batcher: ValBatcher::<u64, u64, u64, isize>::new,
            settler: no_settling,
            join: |stream, table| stream.join_core(table, matched),
        }
        .run(name, scale),
        "stock-chunks" => Subject::<_, ChunkSpine<u64, u64, u64, isize>> {
            batcher: ChunkBatcher::<u64, u64, u64, isize>::new,
            settler: no_settling,
            join: |stream, table| stream.join_core(table, matched),
        }
        .run(name, scale),
        _ => return None,
    }
    Some(())
}

fn main() -> ExitCode {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    if run(&Vec::from_iter(arguments.iter().map(String::as_str))).is_none() {
        eprintln!("{USAGE}");
        return ExitCode::from(2);
    }
    ExitCode::SUCCESS
}
