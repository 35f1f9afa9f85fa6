//! The programs on differential's own traces.

#[path = "../programs/mod.rs"]
mod programs;

use differential_dataflow as dd;

/// These traces merge as they insert.
fn settle() {}

fn main() -> std::process::ExitCode {
    flows::main(programs::run)
}
