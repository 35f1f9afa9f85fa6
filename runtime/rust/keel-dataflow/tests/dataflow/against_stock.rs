//! One source, compiled against each crate, must give the same updates.

use std::sync::mpsc;

use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::input::Input;
use keel_dataflow::AsCollection;
use timely::dataflow::operators::ToStream;

use crate::{changes, on_keel, on_stock};

/// The workers catch up after each `stride` rounds, so that many times can be in one batch.
fn compare(program: &'static str, nodes: u32, rounds: u64) {
    let seeds = std::env::var("KEEL_TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    for (seed, (workers, stride)) in (0..seeds).flat_map(|seed| [(seed, (1, 1)), (seed, (3, 12))]) {
        let [(keel, keel_output), (stock, stock_output)] = [mpsc::channel(), mpsc::channel()];
        let guards = timely::execute(timely::Config::process(workers), move |worker| {
            let sink = |output: mpsc::Sender<_>| {
                move |update: &(String, u64, isize)| output.send(update.clone()).unwrap()
            };
            let (mut input, probes) = worker.dataflow(|scope| {
                let (input, edges) = scope.new_collection();
                let keel = on_keel::build(program, edges.clone(), sink(keel.clone()));
                (input, [keel, on_stock::build(program, edges, sink(stock.clone()))])
            });
            for round in 0..rounds {
                let ours =
                    changes(seed, nodes, round).into_iter().skip(worker.index()).step_by(workers);
                ours.for_each(|(edge, diff)| input.update(edge, diff));
                input.advance_to(round + 1);
                if round % stride == 0 {
                    input.flush();
                    worker.step_or_park_while(None, || {
                        probes.iter().any(|probe| probe.less_equal(&round))
                    });
                }
            }
        });
        guards.unwrap().join().into_iter().for_each(Result::unwrap);
        let [keel, stock] = [keel_output, stock_output].map(|output| {
            let mut updates = Vec::from_iter(output.try_iter());
            consolidate_updates(&mut updates);
            updates
        });
        assert!(stock.iter().any(|update| update.2 < 0), "seed {seed} retracts no output");
        assert!(keel == stock, "seed {seed} with {workers} workers");
    }
}

#[test]
fn the_forms_on_collections() {
    compare("forms", 100, 60);
}

#[test]
fn keys_with_long_histories() {
    compare("forms", 4, 100);
}

#[test]
fn derived_data() {
    compare("derived data", 60, 60);
}

#[test]
fn any_semigroup_as_the_diff() {
    compare("semigroups", 60, 120);
}

#[test]
fn nested_loops() {
    compare("nested loops", 36, 16);
}

#[test]
fn pairs_as_times() {
    compare("pairs", 60, 60);
}

#[test]
fn durations_as_times() {
    compare("durations", 60, 40);
}

#[test]
fn point_stamps_as_times() {
    compare("point stamps", 36, 18);
}

#[test]
#[should_panic(expected = "at most 3 coordinates, so there can be no loop at level 4")]
fn a_loop_that_is_too_deep_is_refused_as_it_is_built() {
    keel_dataflow::dynamic::feedback_summary::<u64>(4, 1);
}

/// Few keys with many values are fetched a few at a time, and their product is sent in pieces. The
/// plain product of the two long histories would have 6 million terms.
#[test]
fn large_keys_are_joined_whole_and_long_histories_in_linear_work() {
    let (sender, receiver) = mpsc::channel();
    timely::example(move |scope| {
        let collection = |rows: Vec<((u32, u32), u64, isize)>| {
            rows.to_stream(scope).container::<Vec<_>>().as_collection()
        };
        let wide = collection((0..90_000).map(|val| ((val % 3, val), 0, 1)).collect());
        let keys = collection((0..12_000).map(|key| ((key, 0), 0, 1)).collect());
        let moving = collection(
            (0..2500)
                .flat_map(|at| [((0, at), at.into(), 1), ((0, at), u64::from(at) + 1, -1)])
                .collect(),
        );
        let calls = sender.clone();
        wide.join_map(keys, |_, _, _| ()).inspect(move |_| sender.send("wide").unwrap());
        let (odd, even) =
            [1, 0].map(|rest| moving.clone().filter(move |row| row.1 % 2 == rest)).into();
        odd.join_map(even, move |_, &odd, &even| (calls.send("long").unwrap(), odd, even))
            .inspect(|update| panic!("the two are never there at once, but gave {update:?}"));
    });
    let (wide, long): (Vec<_>, Vec<_>) = receiver.try_iter().partition(|&join| join == "wide");
    assert_eq!(wide.len(), 90_000);
    assert!(long.len() < 10_000, "{}", long.len());
}
