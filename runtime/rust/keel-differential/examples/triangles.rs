//! Counts the triangles in a sliding window over a stream of edges, in one process or in several.

use std::cell::RefCell;
use std::collections::BTreeMap;
use std::fs::File;
use std::io::{self, BufWriter, Write};
use std::os::fd::AsFd;
use std::process::{self, ExitCode};
use std::rc::Rc;
use std::time::Instant;

use differential_dataflow::VecCollection;
use differential_dataflow::input::{Input, InputSession};
use keel::{Runtime, RuntimeOptions, Usage};
use keel_differential::{KeelArranged, prelude::*};
use timely::dataflow::operators::{Exchange, Inspect, Probe};
use timely::worker::Worker;
use triangles_input::Stream;

const USAGE: &str = "\
Usage: triangles [FILE] [--step SECONDS] [--window STEPS] [-w N] [-n N -p INDEX [-h HOSTS]]

Prints STEP, EDGES and TRIANGLES for a sliding window over FILE, whose lines are
'src dst [...] time', in any order. With no FILE it generates a stream. Give every
process the same file and options; process 0 prints.";

/// Steps with few lines run together, to share the cost of a round among the processes.
const LINES_PER_ROUND: usize = 1000;

type Edge = (u64, u64);

/// Points each edge at its busier end, so that no node has many successors. Degrees are rounded, so
/// that few edges turn round as they change.
fn orient(edges: VecCollection<'_, u64, Edge>) -> KeelArranged<'_, u64, u64, u64, isize> {
    let ranks = (edges.clone().flat_map(|(a, b)| [a, b]).arrange_by_self_in_keel())
        .reduce_in_keel("Rank", |_, degree, rank| rank.push((degree[0].1.ilog(16), 1isize)));
    edges
        .arrange_by_key_in_keel()
        .join_in_keel(ranks.clone(), |&a, &b, &a_rank| [(b, (a_rank, a))])
        .arrange_by_key_in_keel()
        .join_in_keel(ranks, |&b, &(a_rank, a), &b_rank| {
            [if (a_rank, a) < (b_rank, b) { (a, b) } else { (b, a) }]
        })
        .arrange_by_key_in_keel()
}

/// One record for each triangle: an edge between two successors of a node.
fn triangles<'scope>(
    edges: VecCollection<'scope, u64, Edge>,
    successors: KeelArranged<'scope, u64, u64, u64, isize>,
) -> VecCollection<'scope, u64, ()> {
    (successors.clone().join_in_keel(successors, |_, &b, &c| (b < c).then_some((b, c))))
        .arrange_by_self_in_keel()
        .join_in_keel(edges.arrange_by_self_in_keel(), |_, (), ()| [()])
}

/// The output, from the changes to the two counts. Times are steps from the first.
struct Table {
    changes: Rc<RefCell<BTreeMap<u64, [isize; 2]>>>,
    counts: [isize; 2],
    first_step: i64,
    printed: u64,
}

impl Table {
    fn print_until(&mut self, time: u64, output: &File) -> io::Result<()> {
        let mut output = BufWriter::new(output);
        for time in self.printed..time {
            let [edges, triangles] = self.changes.borrow_mut().remove(&time).unwrap_or_default();
            self.counts = [self.counts[0] + edges, self.counts[1] + triangles];
            let step = self.first_step + time as i64;
            writeln!(output, "{step}\t{}\t{}", self.counts[0], self.counts[1])?;
        }
        self.printed = time;
        output.flush()
    }
}

/// This worker's share of the lines, each shown once, `delay` steps after its own.
struct Feed {
    stream: Stream,
    next: usize,
    stride: usize,
    delay: u64,
    diff: isize,
}

impl Feed {
    fn time_of(&self, index: usize) -> u64 {
        let line = self.stream.lines.get(index);
        line.map_or(u64::MAX, |line| {
            line.step.abs_diff(self.stream.first_step).saturating_add(self.delay)
        })
    }

    fn send_until(&mut self, time: u64, input: &mut InputSession<u64, Edge, isize>) {
        while self.time_of(self.next) < time {
            let line = &self.stream.lines[self.next];
            let edge = (line.src.min(line.dst), line.src.max(line.dst));
            input.update_at(edge, self.time_of(self.next), self.diff);
            self.next += self.stride;
        }
    }
}

/// Returns the peak memory of this worker's part of the graph.
fn run_worker(
    worker: &mut Worker,
    stream: Stream,
    window: u64,
    output: &File,
) -> keel::Result<Usage> {
    let changes = Rc::new(RefCell::new(BTreeMap::<u64, [isize; 2]>::new()));
    let (mut input, graph, probe) = worker.dataflow::<u64, _, _>(|scope| {
        let (input, lines) = scope.new_collection();
        let edges = lines.distinct_in_keel();
        let successors = orient(edges.clone());
        let graph = successors.reader();
        let columns =
            edges.clone().map(|_| 0).concat(triangles(edges, successors).map(|()| 1usize));
        let changes = Rc::clone(&changes);
        let (probe, _) = (columns.consolidate_stream().inner.exchange(|_| 0))
            .inspect(move |&(column, time, diff)| {
                changes.borrow_mut().entry(time).or_default()[column] += diff;
            })
            .probe();
        (input, graph, probe)
    });

    let mut table = Table { changes, counts: [0; 2], first_step: stream.first_step, printed: 0 };
    let mut feeds = [(0, 1), (window, -1)].map(|(delay, diff)| Feed {
        stream,
        next: worker.index(),
        stride: worker.peers(),
        delay,
        diff,
    });
    let mut line = 0;
    while *input.time() < stream.steps {
        // Every worker must pick the same times, so these come from all the lines.
        line += LINES_PER_ROUND;
        let time = feeds[0].time_of(line).saturating_add(1).min(stream.steps);
        if time == *input.time() {
            continue;
        }
        feeds.iter_mut().for_each(|feed| feed.send_until(time, &mut input));
        input.advance_to(time);
        input.flush();
        worker.step_or_park_while(None, || probe.less_than(&time));
        if worker.index() == 0
            && let Err(error) = table.print_until(time, output)
        {
            eprintln!("triangles: cannot write the output: {error}");
            process::exit(1);
        }
    }
    graph.peaks()
}

/// Timely prints to standard output while it connects. This sends that to standard error, and returns
/// the real output.
fn take_stdout() -> io::Result<File> {
    let output = io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: descriptor 1 stays open, and nothing has been written to it.
    if unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) } < 0 {
        return Err(io::Error::last_os_error());
    }
    Ok(output.into())
}

fn number(matches: &getopts::Matches, name: &str, default: u64, least: u64) -> Result<u64, String> {
    let Some(text) = matches.opt_str(name) else { return Ok(default) };
    (text.parse().ok().filter(|&number| number >= least))
        .ok_or(format!("--{name} takes a whole number from {least} up, not '{text}'"))
}

fn run() -> Result<(), String> {
    let mut options = getopts::Options::new();
    options.optopt("", "step", "a line's step is floor(time / SECONDS); default 86400", "SECONDS");
    options.optopt("", "window", "the graph holds this many steps; default 7", "STEPS");
    options.optopt("", "workers", "threads that merge, in each process; default 1", "NUM");
    options.optflag("", "help", "print this");
    timely::Config::install_options(&mut options);
    let matches = options.parse(std::env::args_os().skip(1)).map_err(|error| error.to_string())?;
    if matches.opt_present("help") {
        print!("{}", options.usage(USAGE));
        return Ok(());
    }
    if let [first, second, ..] = &matches.free[..] {
        return Err(format!("give one FILE, not both '{first}' and '{second}'"));
    }
    number(&matches, "threads", 1, 1)?;
    let process = number(&matches, "process", 0, 0)?;
    if process >= number(&matches, "processes", 1, 1)? {
        return Err("-p must be less than -n".into());
    }
    let config = timely::Config::from_matches(&matches)?;
    let window = number(&matches, "window", 7, 1)?;
    let workers = number(&matches, "workers", 1, 0)?.try_into().unwrap_or(u32::MAX);
    let runtime = Runtime::open(&RuntimeOptions { workers, ..Default::default() });
    keel_differential::set_runtime(runtime.map_err(|error| error.to_string())?)
        .map_err(|_| "the process already has a runtime")?;

    let seconds = matches.opt_str("step").unwrap_or("86400".into());
    // SAFETY: no other thread reads a file.
    let stream =
        unsafe { triangles_input::load(matches.free.first().map(String::as_str), &seconds) }?;

    let output = take_stdout().map_err(|error| format!("cannot write the output: {error}"))?;
    let started = Instant::now();
    let (mut batches, mut mergers) = (0.0, 0.0);
    for peaks in
        timely::execute(config, move |worker| run_worker(worker, stream, window, &output))?.join()
    {
        let peaks = peaks?.map_err(|error| error.to_string())?;
        batches += peaks.batches.capacity as f64 / 1024.0;
        mergers += peaks.mergers.capacity as f64 / 1024.0;
    }
    let (lines, seconds) = (stream.lines.len(), started.elapsed().as_secs_f64());
    let rate = lines as f64 / seconds;
    eprintln!("{lines} lines over {} steps in {seconds:.2} s: {rate:.0} lines/s", stream.steps);
    eprintln!(
        "peak memory of the graph here: {batches:.1} KiB in batches, {mergers:.1} KiB in mergers"
    );
    Ok(())
}

fn main() -> ExitCode {
    run().map_or_else(
        |error| {
            eprintln!("triangles: {error}");
            ExitCode::FAILURE
        },
        |()| ExitCode::SUCCESS,
    )
}
