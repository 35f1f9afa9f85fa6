//! Seeded changes go through the same computation on Keel and on the stock trace. The two must
//! produce the same updates, and so the same output at every time.

use std::fmt::Debug;
use std::sync::{Arc, Mutex};

use differential_dataflow::algorithms::graphs::scc::strongly_connected;
use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::input::InputSession;
use differential_dataflow::operators::iterate::Iterate;
use differential_dataflow::operators::{CountTotal, ThresholdTotal};
use differential_dataflow::trace::TraceReader;
use differential_dataflow::{AsCollection, Data, VecCollection};
use keel_differential::{KeelTime, prelude::*};
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::ToStream;
use timely::progress::frontier::AntichainRef;
use timely::worker::Worker;

type Edge = (u32, u32);
type Edges<'scope, T = u64> = VecCollection<'scope, T, Edge>;
type Log = Arc<Mutex<Vec<(String, u64, isize)>>>;

const NODES: u32 = 16;
const ROUNDS: u64 = 30;

/// What each side has produced, from all workers.
#[derive(Clone, Default)]
struct Outputs {
    keel: Log,
    stock: Log,
}

fn record<D: Data>(output: VecCollection<'_, u64, D>, log: &Log, probe: &ProbeHandle<u64>) {
    let log = Arc::clone(log);
    output
        .inspect(move |(record, time, diff)| {
            log.lock().unwrap().push((format!("{record:?}"), *time, *diff));
        })
        .probe_with(probe);
}

impl Outputs {
    fn assert_equal(&self, run: impl Debug) {
        let [keel, stock] = [&self.keel, &self.stock].map(|log| {
            let mut updates = log.lock().unwrap().clone();
            consolidate_updates(&mut updates);
            updates
        });
        assert!(stock.iter().any(|update| update.2 < 0), "{run:?} retracts no output");
        assert_eq!(keel, stock, "{run:?}");
    }
}

/// The same changes on every worker, which each sends its share.
struct Changes {
    random: fastrand::Rng,
    live: Vec<Edge>,
    input: InputSession<u64, Edge, isize>,
    probe: ProbeHandle<u64>,
}

impl Changes {
    /// Some rounds are empty, some retract everything, some have updates for later times, and the
    /// workers do not always catch up between them.
    fn run_until(&mut self, worker: &mut Worker, end: u64) {
        for time in *self.input.time()..end {
            let mut changes = Vec::new();
            let (retracted, inserted) = match self.random.u32(..16) {
                0 => (self.live.len(), 0),
                1..6 => (0, 0),
                _ => (self.random.usize(..=self.live.len() / 3), self.random.usize(..16)),
            };
            for _ in 0..retracted {
                changes.push((
                    self.live.swap_remove(self.random.usize(..self.live.len())),
                    time,
                    -1,
                ));
            }
            for _ in 0..inserted {
                let edge = (self.random.u32(..NODES), self.random.u32(..NODES));
                changes.push((edge, time, 1));
                match self.random.u32(..8) {
                    0 => changes.push((edge, time + self.random.u64(..9), -1)),
                    _ => self.live.push(edge),
                }
            }
            for &(edge, time, diff) in changes.iter().skip(worker.index()).step_by(worker.peers()) {
                self.input.update_at(edge, time, diff);
            }
            self.input.advance_to(time + 1);
            self.input.flush();
            if self.random.u32(..4) > 0 {
                worker.step_or_park_while(None, || self.probe.less_equal(&time));
            }
        }
    }
}

/// Runs `host` for several seeds, with one timely worker and with four.
fn compare_hosts(host: impl Fn(&mut Worker, Changes, &Outputs) + Clone + Send + Sync + 'static) {
    let seeds = std::env::var("KEEL_TEST_SEEDS").map_or(2, |seeds| seeds.parse().unwrap());
    for (seed, workers) in (0..seeds).flat_map(|seed| [(seed, 1), (seed, 4)]) {
        let outputs = Outputs::default();
        let (host, shared) = (host.clone(), outputs.clone());
        let guards = timely::execute(timely::Config::process(workers), move |worker| {
            let random = fastrand::Rng::with_seed(seed);
            let (live, input, probe) = (Vec::new(), InputSession::new(), ProbeHandle::new());
            host(worker, Changes { random, live, input, probe }, &shared);
        });
        guards.unwrap().join().into_iter().for_each(Result::unwrap);
        outputs.assert_equal(format_args!("seed {seed} with {workers} workers"));
    }
}

/// `sides` returns the output on Keel, then on the stock trace.
fn compare<D: Data>(sides: for<'scope> fn(Edges<'scope>) -> [VecCollection<'scope, u64, D>; 2]) {
    compare_hosts(move |worker, mut changes, outputs| {
        worker.dataflow(|scope| {
            let [keel, stock] = sides(changes.input.to_collection(scope));
            record(keel, &outputs.keel, &changes.probe);
            record(stock, &outputs.stock, &changes.probe);
        });
        changes.run_until(worker, ROUNDS);
    });
}

fn reverse<T: KeelTime>(edges: Edges<'_, T>) -> Edges<'_, T> {
    edges.map(|(a, b)| (b, a))
}

fn pair(_: &u32, a: &u32, b: &u32) -> [Edge; 1] {
    [(*a, *b)]
}

fn least<K, V: Clone>(_: &K, input: &[(&V, isize)], output: &mut Vec<(V, isize)>) {
    output.push((input[0].0.clone(), 1));
}

#[test]
fn join() {
    compare(|edges| {
        let back = reverse(edges.clone());
        let forward = edges.clone().arrange_by_key_in_keel();
        [
            back.clone().arrange_by_key_in_keel().join_core(forward, pair),
            back.join_core(edges.arrange_by_key(), pair),
        ]
    });
}

/// One side is many times larger, and enters a loop, so that keys are looked up in it.
#[test]
fn join_by_lookups() {
    compare(|edges| {
        let wide = edges.clone().flat_map(|(a, b)| (0..20).map(move |n| (a + n * n, b)));
        let (keel, stock) = (wide.clone().arrange_by_key_in_keel(), wide.arrange_by_key());
        let few = reverse(edges).filter(|edge| edge.1 < 8);
        let direct = keel.clone().join_in_keel(few.clone().arrange_by_key_in_keel(), pair);
        let looped = few.clone().iterate(|scope, reached| {
            let next = (reached.arrange_by_key_in_keel())
                .join_in_keel(keel.enter(scope), |_, &label, &to| [(to, label)]);
            next.concat(few.clone().enter(scope)).reduce(least)
        });
        let stock_direct = stock.clone().join_core(few.clone().arrange_by_key(), pair);
        [direct.concat(looped), stock_direct.concat(propagate_on_stock(stock.as_vecs(), few))]
    });
}

#[test]
fn join_with_a_stock_arrangement() {
    compare(|edges| {
        let back = reverse(edges.clone());
        [
            back.clone().join_core(edges.clone().arrange_by_key_in_keel(), pair),
            back.join_core(edges.arrange_by_key(), pair),
        ]
    });
}

#[test]
fn reduce() {
    compare(|edges| {
        let keel = edges.clone().arrange_by_key_in_keel().reduce_in_keel("Least", least);
        [keel.as_collection(|&key, &val| (key, val)), edges.reduce(least)]
    });
}

/// Far more keys stand than change, so those that change are looked up. In the loop, some keys have
/// work left over from one round to the next, with no new update to name them.
#[test]
fn reduce_by_lookups() {
    compare(|edges| {
        let standing = (0..300).map(|node| ((node, node), 0, 1)).to_stream(edges.scope());
        let labels = edges.clone().concat(standing.container::<Vec<_>>().as_collection());
        let keel = labels.clone().arrange_by_key_in_keel().reduce_in_keel("Least", least);
        [
            propagate(edges.clone(), labels.clone())
                .concat(keel.as_collection(|&key, &val| (key, val))),
            propagate_on_stock(edges, labels.clone()).concat(labels.reduce(least)),
        ]
    });
}

#[test]
fn count_and_distinct() {
    compare(|edges| {
        [
            edges.clone().distinct_in_keel().map(|edge| edge.0).count_in_keel(),
            edges.distinct().map(|edge| edge.0).count(),
        ]
    });
}

#[test]
fn count_and_distinct_for_totally_ordered_times() {
    compare(|edges| {
        let distinct = edges.clone().arrange_by_self_in_keel().distinct_total();
        [
            distinct.map(|edge| edge.0).arrange_by_self_in_keel().count_total(),
            edges.distinct().map(|edge| edge.0).count(),
        ]
    });
}

#[test]
fn strings_bytes_and_signed_tuples() {
    compare(|edges| {
        let records = edges.map(|(a, b)| {
            let key =
                (["", "\0", "a", "a\0b", "é"][a as usize % 5].to_string(), 2 - i64::from(a) / 5);
            (key, vec![b as u8 / 4; b as usize % 4])
        });
        let keel = records.clone().arrange_by_key_in_keel();
        let joined = (keel.clone().reduce_in_keel("Least", least))
            .join_core(keel, |key, a, b| [(key.clone(), (a.clone(), b.clone()))]);
        [joined, records.clone().reduce(least).join(records)]
    });
}

/// Gives each node the least label that reaches it.
fn propagate<'scope, T: KeelTime>(
    edges: Edges<'scope, T>,
    labels: Edges<'scope, T>,
) -> Edges<'scope, T> {
    let edges = edges.arrange_by_key_in_keel();
    labels.clone().iterate(|scope, reached| {
        (reached
            .arrange_by_key_in_keel()
            .join_core(edges.enter(scope), |_, &label, &to| [(to, label)]))
        .concat(labels.enter(scope))
        .arrange_by_key_in_keel()
        .reduce_in_keel("Least", least)
        .as_collection(|&node, &label| (node, label))
    })
}

fn propagate_on_stock<'scope>(edges: Edges<'scope>, labels: Edges<'scope>) -> Edges<'scope> {
    labels.clone().iterate(|scope, reached| {
        (reached.join_map(edges.enter(scope), |_, &label, &to| (to, label)))
            .concat(labels.enter(scope))
            .reduce(least)
    })
}

#[test]
fn reachability() {
    compare(|edges| {
        let roots = edges.clone().filter(|edge| edge.0 < 4).map(|edge| (edge.0, edge.0));
        [propagate(edges.clone(), roots.clone()), propagate_on_stock(edges, roots)]
    });
}

/// Keeps, reversed, the `edges` whose ends get the same label along `cycle`.
fn trim<'scope, T: KeelTime>(cycle: Edges<'scope, T>, edges: Edges<'scope, T>) -> Edges<'scope, T> {
    let nodes = edges.clone().map(|edge| (edge.1, edge.1));
    let labels = propagate(cycle, nodes).arrange_by_key_in_keel();
    (edges.arrange_by_key_in_keel().join_core(labels.clone(), |&a, &b, &label| [(b, (a, label))]))
        .arrange_by_key_in_keel()
        .join_core(labels, |&b, &(a, label), &other| (label == other).then_some((b, a)))
}

#[test]
fn strongly_connected_components() {
    compare(|edges| {
        let keel = edges.clone().iterate(|scope, cycle| {
            let edges = edges.clone().enter(scope);
            trim(trim(cycle, edges.clone()), reverse(edges))
                .arrange_by_key_in_keel()
                .as_collection(|&a, &b| (a, b))
        });
        [keel, strongly_connected(edges)]
    });
}

/// A second dataflow imports the trace once that has merged and compacted, and joins and reduces it.
#[test]
fn import() {
    const IMPORTED: u64 = ROUNDS / 2;
    compare_hosts(|worker, mut changes, outputs| {
        let (mut trace, reader) = worker.dataflow(|scope| {
            let edges = changes.input.to_collection(scope);
            let arranged = edges.clone().arrange_by_key_in_keel();
            let stock = edges.clone().reduce(least).join_core(edges.arrange_by_key(), pair);
            record(stock.delay(|&time| time.max(IMPORTED)), &outputs.stock, &changes.probe);
            (arranged.trace.clone(), arranged.reader())
        });
        changes.run_until(worker, IMPORTED);
        worker.step_or_park_while(None, || changes.probe.less_than(&IMPORTED));
        trace.set_logical_compaction(AntichainRef::new(&[IMPORTED]));
        trace.set_physical_compaction(AntichainRef::new(&[IMPORTED]));
        reader.settle(None).unwrap();
        // Not `merges`, which a worker counts only after the swap that ends the settling.
        let stats = reader.stats().unwrap();
        assert!(stats.batches < stats.inserted_batches);

        worker.dataflow(|scope| {
            let (imported, _) = trace.import_frontier(scope, "Import");
            let keel = imported.clone().reduce_in_keel("Least", least).join_core(imported, pair);
            record(keel, &outputs.keel, &changes.probe);
        });
        drop(trace);
        changes.run_until(worker, ROUNDS);
    });
}
