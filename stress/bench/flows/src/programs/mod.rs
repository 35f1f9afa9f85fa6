//! The programs, and the loops that feed them. The crate that includes this names `dd`, and has a
//! `settle()` that finishes any merges that are owed.

mod graphs;
mod nexmark;

use std::hash::Hash;

use flows::Job;
use flows::events::{Auction, Bid, Event, Person, events};
use flows::graph::{Edge, Size, phases};
use flows::measure::{Figure, add_to_checksum, peak_memory, process_time, thread_time};
use timely::dataflow::ProbeHandle;
use timely::worker::Worker;

use crate::dd::VecCollection;
use crate::dd::input::Input;
use crate::settle;

const EVENT_ROUNDS: usize = 3000;
const ROUND: usize = 1000;

type Stream<'scope, D> = VecCollection<'scope, u64, D>;

pub struct Streams<'scope> {
    people: Stream<'scope, Person>,
    auctions: Stream<'scope, Auction>,
    bids: Stream<'scope, Bid>,
}

/// Ends a program.
fn check<D: Hash + Clone + 'static>(output: Stream<'_, D>, probe: &ProbeHandle<u64>) {
    output.inspect_batch(|_, updates| add_to_checksum(updates)).probe_with(probe);
}

/// Timely's input keeps what it is given, unless something reads it.
fn discard<D: Clone + 'static>(unused: Stream<'_, D>, probe: &ProbeHandle<u64>) {
    unused.probe_with(probe);
}

type GraphProgram = fn(Stream<'_, Edge>, &ProbeHandle<u64>);
type Query = fn(Streams<'_>, &ProbeHandle<u64>);

pub fn run(job: &Job) -> Option<Vec<Figure>> {
    let graph = |program, [nodes, edges, large_rounds, small_rounds]: [usize; 4]| {
        let [nodes, edges, large_rounds, small_rounds] =
            [nodes, edges, large_rounds, small_rounds].map(|full| job.scaled(full));
        run_graph(job, program, Size { nodes, edges, large_rounds, small_rounds })
    };
    Some(match job.program.as_str() {
        "flow-join" => graph(graphs::join, [500_000, 2_000_000, 500, 100_000]),
        "flow-reduce" => graph(graphs::reduce, [500_000, 2_000_000, 500, 100_000]),
        "flow-bfs" => graph(graphs::bfs, [250_000, 1_000_000, 60, 15_000]),
        "flow-scc" => graph(graphs::scc, [30_000, 60_000, 4, 400]),
        "flow-pagerank" => graph(graphs::pagerank, [30_000, 120_000, 4, 100]),
        "nexmark-q3" => run_query(job, nexmark::q3),
        "nexmark-q4" => run_query(job, nexmark::q4),
        "nexmark-q5" => run_query(job, nexmark::q5),
        "nexmark-q7" => run_query(job, nexmark::q7),
        "nexmark-q8" => run_query(job, nexmark::q8),
        "nexmark-q9" => run_query(job, nexmark::q9),
        _ => return None,
    })
}

/// What each worker returns, by index.
fn execute<R: Send + 'static>(
    job: &Job,
    work: impl Fn(&mut Worker) -> R + Send + Sync + 'static,
) -> Vec<R> {
    let config = if job.workers == 1 {
        timely::Config::thread()
    } else {
        timely::Config::process(job.workers)
    };
    let results = timely::execute(config, work).expect("the workers start").join();
    results.into_iter().map(|result| result.expect("the workers finish")).collect()
}

fn run_graph(job: &Job, program: GraphProgram, size: Size) -> Vec<Figure> {
    let (name, phases) = (job.program.clone(), phases(size));
    let mut figures = execute(job, move |worker| {
        let probe = ProbeHandle::new();
        let mut input = worker.dataflow(|scope| {
            let (input, edges) = scope.new_collection();
            program(edges, &probe);
            input
        });
        Vec::from_iter(phases.iter().map(|phase| {
            let (started, mut sender) = (process_time(), 0);
            for round in phase.changes.chunks(phase.round) {
                for &(edge, diff) in round {
                    sender = if sender + 1 == worker.peers() { 0 } else { sender + 1 };
                    if sender == worker.index() {
                        input.update(edge, diff);
                    }
                }
                let time = input.time() + 1;
                input.advance_to(time);
                input.flush();
                worker.step_or_park_while(None, || probe.less_than(&time));
            }
            settle();
            let cost = (process_time() - started) / phase.changes.len() as f64;
            Figure::new(format!("{name}{}", phase.suffix), "CPU ns/update", cost)
        }))
    });
    figures.swap_remove(0)
}

/// Events are made a round at a time, so that they do not count as memory, and the time that takes
/// is left out.
fn run_query(job: &Job, query: Query) -> Vec<Figure> {
    let (rounds, started) = (job.scaled(EVENT_ROUNDS) as u64, process_time());
    let ends = execute(job, move |worker| {
        let probe = ProbeHandle::new();
        let mut inputs = worker.dataflow(|scope| {
            let (people, auctions, bids) =
                (scope.new_collection(), scope.new_collection(), scope.new_collection());
            query(Streams { people: people.1, auctions: auctions.1, bids: bids.1 }, &probe);
            (people.0, auctions.0, bids.0)
        });
        let (mut events, mut round, mut generating) =
            (events(worker.index(), worker.peers()), Vec::new(), 0.0);
        for time in 1..=rounds {
            generating -= thread_time();
            round.extend(events.by_ref().take(ROUND / worker.peers()));
            generating += thread_time();
            for event in round.drain(..) {
                match event {
                    Event::Person(person) => inputs.0.insert(person),
                    Event::Auction(auction) => inputs.1.insert(auction),
                    Event::Bid(bid) => inputs.2.insert(bid),
                }
            }
            let (people, auctions, bids) = &mut inputs;
            _ = (people.advance_to(time), auctions.advance_to(time), bids.advance_to(time));
            _ = (people.flush(), auctions.flush(), bids.flush());
            worker.step_or_park_while(None, || probe.less_than(&time));
        }
        settle();
        (process_time(), generating, peak_memory())
    });
    let generating: f64 = ends.iter().map(|end| end.1).sum();
    let cost = (ends[0].0 - started - generating) / (rounds as usize * ROUND) as f64;
    vec![
        Figure::new(job.program.clone(), "CPU ns/event", cost),
        Figure::new(format!("{}-memory", job.program), "MiB", ends[0].2),
    ]
}
