//! differential-dataflow's traces as an engine of the benchmark harness.
//!
//! Usage: `peer-ALLOCATOR OrdValSpine|VecChunk ROW... [--scale F]`.

mod harness;
mod layouts;
mod subject;

use std::process::ExitCode;

use harness::Engine;
use layouts::{Chunks, OrdBytes, OrdIntegers};
use subject::Subject;

fn open_ord(key_size: usize) -> Box<dyn Engine> {
    match key_size {
        0 => Box::new(Subject::<OrdIntegers>::new()),
        _ => Box::new(Subject::<OrdBytes>::new()),
    }
}

fn open_chunks(key_size: usize) -> Box<dyn Engine> {
    assert_eq!(key_size, 0, "byte keys are measured on OrdValSpine");
    Box::new(Subject::<Chunks>::new())
}

/// Runs the rows named on the command line.
pub fn main() -> ExitCode {
    let mut arguments: Vec<String> = std::env::args().collect();
    let open = match arguments.get(1).map(String::as_str) {
        Some("OrdValSpine") => open_ord,
        Some("VecChunk") => open_chunks,
        _ => {
            eprintln!("usage: peer OrdValSpine|VecChunk ROW... [--scale F]");
            return ExitCode::FAILURE;
        }
    };
    arguments.remove(1);
    harness::run(arguments, open)
}
