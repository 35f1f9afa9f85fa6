//! Checkpoints: what comes after a restart is what an unbroken run gives.

use std::cell::RefCell;
use std::io::{BufRead, BufReader};
use std::net::TcpListener;
use std::path::{Path, PathBuf};
use std::process::{Child, Command, Stdio};
use std::rc::Rc;
use std::time::Duration;

use differential_dataflow::consolidation::consolidate_updates;
use differential_dataflow::operators::CountTotal;
use keel_dataflow::input::Input;
use keel_dataflow::keel::{self, RuntimeOptions};
use keel_dataflow::{AsCollection, Checkpoints, ExchangeData, Hashable};
use timely::dataflow::operators::ToStream;
use timely::worker::Worker;

use crate::{Edge, changes, on_keel};

const ROUNDS: u64 = 26;

type Output = Vec<(String, u64, isize)>;

/// Runs to `rounds`, with a checkpoint every other round, and returns this worker's output from the
/// start. Each checkpoint's blob is the output before it.
fn host(
    worker: &mut Worker,
    directory: &Path,
    rounds: u64,
    mut before_checkpoint: impl FnMut(u64),
) -> Output {
    let output = Rc::new(RefCell::new(Output::new()));
    let options = RuntimeOptions { workers: 1, allowance: Some(16 << 10), ..Default::default() };
    let opened = Checkpoints::<u64>::open(worker, directory, &options, |worker| {
        worker.dataflow(|scope| {
            // Constants, of which a restart sends one again, and updates that wait for later times.
            let (input, edges) = scope.new_collection_from(
                (scope.index() == 0).then_some([(0, 1), (1, 0)]).into_iter().flatten(),
            );
            let edges =
                edges.clone().concat(edges.map(|(from, to)| (to, from)).delay(|time| time + 5));
            let again = (scope.index() == 0)
                .then_some(((2, 3), 0, 1))
                .to_stream(scope)
                .container::<Vec<_>>();
            let edges = edges.concat(again.as_collection()).consolidate().into_stock();
            let probes = ["forms", "semigroups", "point stamps"].map(|program| {
                let output = Rc::clone(&output);
                on_keel::build(program, edges.clone(), move |update| {
                    output.borrow_mut().push(update.clone())
                })
            });
            (input, probes)
        })
    });
    let (mut checkpoints, (mut input, probes)) = opened.unwrap();
    if *checkpoints.time() > 0 {
        output.borrow_mut().extend(bincode::deserialize::<Output>(checkpoints.blob()).unwrap());
    }
    input.advance_to(*checkpoints.time());
    for round in *checkpoints.time()..rounds {
        let ours = changes(1, 40, round).into_iter().skip(worker.index()).step_by(worker.peers());
        ours.for_each(|(edge, diff)| input.update(edge, diff));
        input.advance_to(round + 1);
        input.flush();
        worker.step_or_park_while(None, || probes.iter().any(|probe| probe.less_equal(&round)));
        if round % 2 == 1 {
            let blob = bincode::serialize(&*output.borrow()).unwrap();
            before_checkpoint(round + 1);
            checkpoints.save(worker, round + 1, &blob).unwrap();
        }
    }
    output.take()
}

fn consolidated(parts: impl IntoIterator<Item = Output>) -> Output {
    let mut output = Vec::from_iter(parts.into_iter().flatten());
    consolidate_updates(&mut output);
    output
}

fn on_threads<R: Send + 'static>(
    workers: usize,
    work: impl Fn(&mut Worker) -> R + Send + Sync + 'static,
) -> Vec<R> {
    let guards = timely::execute(timely::Config::process(workers), work).unwrap();
    guards.join().into_iter().map(Result::unwrap).collect()
}

fn run(directory: &Path, workers: usize, rounds: u64) -> Output {
    let directory = directory.to_owned();
    consolidated(on_threads(workers, move |worker| host(worker, &directory, rounds, |_| ())))
}

fn unbroken(rounds: u64) -> Output {
    let output = run(tempfile::tempdir().unwrap().path(), 1, rounds);
    assert!(output.iter().any(|update| update.1 == rounds - 1));
    output
}

fn copy(from: &Path, to: &Path) {
    assert!(Command::new("cp").arg("-rT").args([from, to]).status().unwrap().success());
}

/// One of the two processes of the next test.
#[test]
#[ignore = "another test starts it"]
fn process() {
    let Ok(arguments) = std::env::var("KEEL_TEST_PROCESS") else { return };
    let [directory, index, addresses @ ..] = &Vec::from_iter(arguments.lines())[..] else {
        panic!()
    };
    let (directory, process) = (PathBuf::from(directory), index.parse().unwrap());
    let addresses = addresses.iter().map(ToString::to_string).collect();
    let communication = timely::CommunicationConfig::Cluster {
        threads: 1,
        process,
        addresses,
        report: false,
        zerocopy: false,
    };
    let config = timely::Config { communication, worker: Default::default() };
    let guards = timely::execute(config, move |worker| {
        let output = host(worker, &directory, ROUNDS, |time| println!("\ncheckpoint {time}"));
        std::fs::write(
            directory.join(format!("output-{process}")),
            bincode::serialize(&output).unwrap(),
        )
        .unwrap();
    });
    guards.unwrap().join().into_iter().for_each(Result::unwrap);
}

fn start_processes(directory: &Path) -> [Child; 2] {
    let ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    let [first, second] = ports.map(|port| port.local_addr().unwrap());
    [0, 1].map(|index| {
        Command::new(std::env::current_exe().unwrap())
            .args(["--exact", "restart::process", "--ignored", "--nocapture"])
            .env(
                "KEEL_TEST_PROCESS",
                format!("{}\n{index}\n{first}\n{second}", directory.display()),
            )
            .stdout(if index == 0 { Stdio::piped() } else { Stdio::null() })
            .stderr(Stdio::null())
            .spawn()
            .unwrap()
    })
}

/// Each kill comes at a random part of the time from the start of one checkpoint to that of the next.
#[test]
fn two_processes_that_are_killed_at_random_give_the_output_of_an_unbroken_run() {
    let seeds = std::env::var("KEEL_TEST_SEEDS").map_or(1, |seeds| seeds.parse().unwrap());
    let expected = unbroken(ROUNDS);
    for seed in 0..seeds {
        let (directory, mut random) =
            (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let mut kills = 0;
        loop {
            let mut processes = start_processes(directory.path());
            let mut lines =
                BufReader::new(processes[0].stdout.take().unwrap()).lines().map(Result::unwrap);
            let mut next_checkpoint =
                || lines.find_map(|line| line.strip_prefix("checkpoint ")?.parse::<u64>().ok());
            let first = (next_checkpoint(), std::time::Instant::now()).1;
            if next_checkpoint().is_none_or(|time| time > ROUNDS - 12) {
                lines.for_each(drop);
                assert!(
                    processes.iter_mut().all(|process| process.wait().unwrap().success()),
                    "seed {seed}"
                );
                break;
            }
            std::thread::sleep(Duration::mul_f64(first.elapsed(), random.f64()));
            random.shuffle(&mut processes);
            for process in &mut processes {
                process.kill().unwrap();
                process.wait().unwrap();
            }
            kills += 1;
        }
        let read = |index| std::fs::read(directory.path().join(format!("output-{index}"))).unwrap();
        let output = consolidated([0, 1].map(|index| bincode::deserialize(&read(index)).unwrap()));
        assert!(kills > 0 && output == expected, "seed {seed}, after {kills} kills");
    }
}

#[test]
fn a_checkpoint_that_only_one_worker_made_is_undone() {
    let (directory, spare) = (tempfile::tempdir().unwrap(), tempfile::tempdir().unwrap());
    let store = |worker| directory.path().join(format!("worker-{worker}"));
    // Each worker in turn misses the first checkpoint, and then each misses a later one.
    for (behind, rounds) in [(0, 0), (1, 0), (0, 4), (1, 4)] {
        let saved = spare.path().join(format!("{behind}-{rounds}"));
        run(directory.path(), 2, rounds);
        copy(&store(behind), &saved);
        run(directory.path(), 2, rounds + 2);
        std::fs::remove_dir_all(store(behind)).unwrap();
        copy(&saved, &store(behind));
    }
    assert!(run(directory.path(), 2, 12) == unbroken(12));

    let once = tempfile::tempdir().unwrap();
    run(once.path(), 2, 2);
    std::fs::remove_dir_all(once.path().join("worker-1")).unwrap();
    assert!(
        try_open::<first::Record>(once.path(), 2, &[])
            .unwrap_err()
            .contains("are [1, 0], so a directory")
    );
}

/// Arranges one pair under each of `names`, and makes two checkpoints.
fn try_open<V: ExchangeData + Default>(
    directory: &Path,
    workers: usize,
    names: &'static [&str],
) -> Result<(), String> {
    fn arrange<K: ExchangeData + Hashable, V: ExchangeData>(
        pairs: keel_dataflow::VecCollection<'_, u64, (K, V)>,
        name: &str,
    ) -> impl Sized + use<K, V> {
        pairs.arrange_by_key_named(name).trace
    }
    let directory = directory.to_owned();
    let mut outcomes = on_threads(workers, move |worker| {
        let (mut checkpoints, (mut input, _traces)) =
            Checkpoints::open(worker, &directory, &Default::default(), |worker| {
                worker.dataflow::<u64, _, _>(|scope| {
                    let (input, pairs) = scope.new_collection_from([(7u32, V::default())]);
                    (input, Vec::from_iter(names.iter().map(|name| arrange(pairs.clone(), name))))
                })
            })?;
        for time in [1, 2].map(|later| checkpoints.time() + later) {
            let early = checkpoints.save(worker, time, &[]).unwrap_err().to_string();
            assert!(early.contains("advance and flush every input"), "{early}");
            input.advance_to(time);
            input.flush();
            checkpoints.save(worker, time, &[])?;
        }
        Ok(())
    })
    .into_iter()
    .map(|outcome| outcome.map_err(|error: keel_dataflow::CheckpointError| error.to_string()));
    let first = outcomes.next().unwrap();
    assert!(outcomes.all(|outcome| outcome == first));
    first
}

macro_rules! record_in {
    ($module:ident, $($field:ident),*) => {
        mod $module {
            use super::keel;

            #[derive(Clone, Debug, Default, PartialEq, Eq, PartialOrd, Ord)]
            #[derive(serde::Serialize, serde::Deserialize, keel::Data)]
            pub struct Record { $($field: u8),* }
        }
    };
}
record_in!(first, width, height);
record_in!(moved, width, height);
record_in!(swapped, height, width);

#[test]
fn a_checkpoint_of_another_computation_is_refused_and_stays_whole() {
    let directory = tempfile::tempdir().unwrap();
    let (path, refused) = (directory.path(), |outcome: Result<(), String>, cause: &str| {
        assert!(outcome.as_ref().is_err_and(|error| error.contains(cause)), "{outcome:?}");
    });
    try_open::<first::Record>(path, 2, &["a", "a"]).unwrap();
    refused(
        try_open::<first::Record>(path, 1, &["a", "a"]),
        "made by 2 workers, and there are now 1",
    );
    refused(
        try_open::<first::Record>(path, 3, &["a", "a"]),
        "made by 2 workers, and there are now 3",
    );
    refused(
        try_open::<first::Record>(path, 2, &["a"]),
        "\"a #2\": the dataflows no longer have it",
    );
    refused(
        try_open::<first::Record>(path, 2, &["a", "b", "a"]),
        "\"b\": the checkpoint does not have it",
    );
    refused(
        try_open::<swapped::Record>(path, 2, &["a", "a"]),
        "now has keys [u32], values [Record; Record.height",
    );
    try_open::<moved::Record>(path, 2, &["a", "a"]).unwrap();
    std::fs::remove_dir_all(path.join("worker-1")).unwrap();
    refused(
        try_open::<first::Record>(path, 2, &["a", "a"]),
        "are [4, 0], so a directory is missing",
    );
}

#[test]
fn an_arrangement_that_cannot_restart_is_refused() {
    use keel_dataflow::trace::implementations::{ValBatcher, ValSpine};
    let directory = tempfile::tempdir().unwrap();
    let error = timely::execute_directly(move |worker| {
        let opened = Checkpoints::<u64>::open(worker, &directory, &Default::default(), |worker| {
            worker.dataflow::<u64, _, _>(|scope| {
                let edges = scope.new_collection::<Edge, isize>().1;
                edges.arrange::<_, ValSpine<u32, u32, u64, isize>>(
                    ValBatcher::<u32, u32, u64, isize>::new,
                );
            });
        });
        assert!(!worker.has_dataflows());
        opened.err().unwrap().to_string()
    });
    assert!(error.contains("differential's own operator, which cannot restart"), "{error}");
}

/// The fixture is what `host` left after 8 rounds on one worker. Never write it again.
#[test]
fn a_checkpoint_of_the_first_format_opens() {
    let directory = tempfile::tempdir().unwrap();
    copy(
        &Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/fixtures/checkpoint-1"),
        directory.path(),
    );
    let path = directory.path().to_owned();
    let output = on_threads(1, move |worker| host(worker, &path, 16, |time| assert!(time > 8)));
    assert!(consolidated(output) == unbroken(16));
}

/// One run of a host that adds the edge `(1, time)` and makes a checkpoint. Returns what differential's
/// own `count_total` puts out, and what a dataflow finds that imports the edges before that.
fn run_with_import(directory: &Path, keeps_trace: bool) -> Vec<String> {
    let directory = directory.to_owned();
    let (sender, receiver) = std::sync::mpsc::channel();
    timely::execute_directly(move |worker| {
        let counts = sender.clone();
        let opened = Checkpoints::<u64>::open(worker, directory, &Default::default(), |worker| {
            worker.dataflow::<u64, _, _>(|scope| {
                let (input, edges) = scope.new_collection::<Edge, isize>();
                (edges.clone().map(|edge| edge.0).arrange_by_self().into_stock().count_total())
                    .inspect(move |((_, count), _, diff)| {
                        counts.send(format!("count {count}: {diff}")).unwrap()
                    });
                (input, edges.arrange_by_key().trace)
            })
        });
        let (mut checkpoints, (mut input, mut trace)) = opened.unwrap();
        worker.dataflow(|scope| {
            trace.import(scope).as_vecs().inspect(move |((_, to), _, diff)| {
                sender.send(format!("edge to {to}: {diff}")).unwrap()
            });
        });
        let (time, _kept) = (*checkpoints.time(), keeps_trace.then_some(trace));
        input.advance_to(time);
        input.insert((1, time as u32));
        input.advance_to(time + 1);
        input.flush();
        checkpoints.save(worker, time + 1, &[]).unwrap();
    });
    let mut lines = Vec::from_iter(receiver);
    lines.sort();
    lines
}

#[test]
fn importers_and_stock_operators_go_on_from_a_restored_arrangement() {
    let directory = tempfile::tempdir().unwrap();
    assert_eq!(run_with_import(directory.path(), true), ["count 1: 1", "edge to 0: 1"]);
    let second = run_with_import(directory.path(), true);
    assert_eq!(second, ["count 1: -1", "count 2: 1", "edge to 0: 1", "edge to 1: 1"]);
}

#[test]
#[should_panic(expected = "its trace had been dropped; keep a handle")]
fn an_arrangement_that_was_dropped_is_not_taken_for_empty() {
    let directory = tempfile::tempdir().unwrap();
    for _ in 0..2 {
        run_with_import(directory.path(), false);
    }
}
