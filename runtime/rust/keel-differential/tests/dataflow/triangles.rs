//! The `triangles` example, run as a user runs it. A plain `cargo test` builds it.

use std::collections::BTreeSet;
use std::fmt::Write;
use std::net::TcpListener;
use std::path::Path;
use std::process::{Child, Command, Output, Stdio};
use std::{env, fs};

fn start(file: &Path, arguments: &[&str]) -> Child {
    let program = env::current_exe().unwrap().with_file_name("../examples/triangles");
    (Command::new(program).arg(file).args(arguments))
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn()
        .expect("the example is built: run `cargo build --examples`")
}

fn printed(child: Child) -> String {
    let Output { status, stdout, stderr } = child.wait_with_output().unwrap();
    assert!(status.success(), "{}", String::from_utf8_lossy(&stderr));
    String::from_utf8(stdout).unwrap()
}

/// Writes a file with a hub, self-loops, repeats and a gap. Returns the output for
/// `--step 10 --window 3`, counted afresh at each step.
fn write_sample(file: &Path) -> String {
    let mut random = fastrand::Rng::with_seed(3);
    let mut node = || if random.u8(..6) == 0 { u64::MAX } else { random.u64(..60) };
    let steps = (100..125).chain(131..140).cycle();
    let lines: Vec<(u64, u64, u64)> = steps.take(3000).map(|step| (node(), node(), step)).collect();
    let text: String = lines.iter().map(|(a, b, step)| format!("{a},{b},{step}9.5\r\n")).collect();
    fs::write(file, format!("src,dst,time\r\n{text}")).unwrap();

    let mut expected = String::new();
    for step in 100..140 {
        let window = lines.iter().filter(|(a, b, at)| a != b && (step - 2..=step).contains(at));
        let edges: BTreeSet<_> = window.map(|&(a, b, _)| (a.min(b), a.max(b))).collect();
        let closes = |&(a, b): &(u64, u64)| {
            edges.range((b, 0)..=(b, u64::MAX)).filter(|edge| edges.contains(&(a, edge.1))).count()
        };
        let triangles: usize = edges.iter().map(closes).sum();
        writeln!(expected, "{step}\t{}\t{triangles}", edges.len()).unwrap();
    }
    expected
}

#[test]
fn one_process() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("edges.csv");
    let expected = write_sample(&file);
    for threads in ["-w1", "-w3"] {
        assert_eq!(printed(start(&file, &["--step", "10", "--window", "3", threads])), expected);
    }
}

#[test]
fn two_processes_on_loopback() {
    let directory = tempfile::tempdir().unwrap();
    let (file, hosts) = (directory.path().join("edges.csv"), directory.path().join("hosts"));
    let expected = write_sample(&file);
    let free_ports = [(); 2].map(|()| TcpListener::bind("127.0.0.1:0").unwrap());
    fs::write(&hosts, free_ports.map(|port| format!("{}\n", port.local_addr().unwrap())).concat())
        .unwrap();

    let hosts = hosts.to_str().unwrap();
    let processes = ["-p0", "-p1"]
        .map(|index| start(&file, &["--step=10", "--window=3", "-w2", "-n2", index, "-h", hosts]));
    assert_eq!(processes.map(printed), [expected, String::new()]);
}

#[test]
#[ignore = "needs SNAP's CollegeMsg; runtime/rust/check runs it where that is present"]
fn college_messages() {
    let data = Path::new(env!("CARGO_MANIFEST_DIR")).join("../../../../shared/data");
    let expected = fs::read_to_string(data.join("CollegeMsg.triangles.tsv")).unwrap();
    assert_eq!(printed(start(&data.join("CollegeMsg.txt"), &["-w2"])), expected);
}

#[test]
fn bad_input_is_refused_with_its_cause() {
    let directory = tempfile::tempdir().unwrap();
    let file = directory.path().join("edges.txt");
    fs::write(&file, "1 2 3\n4 x 6\n").unwrap();
    for (arguments, cause) in [
        (&[][..], "line 2"),
        (&["--step", "0"], "--step"),
        (&["--window", "0"], "--window"),
        (&["-w0"], "--threads"),
        (&["-n2", "-p2"], "-p must be less than -n"),
    ] {
        let Output { status, stdout, stderr } = start(&file, arguments).wait_with_output().unwrap();
        assert_eq!((status.code(), stdout.len()), (Some(1), 0), "{arguments:?}");
        assert!(String::from_utf8_lossy(&stderr).contains(cause), "{arguments:?}");
    }
}
