//! The programs on Keel, and a restart.

#[path = "../programs/mod.rs"]
mod programs;
#[path = "../restart.rs"]
mod restart;

use keel_dataflow as dd;

fn settle() {
    dd::runtime().work(u64::MAX, dd::keel::Effort::Owed).expect("the merges succeed");
}

fn main() -> std::process::ExitCode {
    flows::main(|job| match job.program.as_str() {
        "flow-restart" => Some(vec![restart::run(job)]),
        _ => programs::run(job),
    })
}
