//! differential-dataflow's traces as an engine of the benchmark harness.
//!
//! Usage: `peer-ALLOCATOR OrdValSpine|VecChunk ROW... [--scale F] [--keys KIND]`.

mod harness;
mod head;
mod layouts;
mod live;
mod subject;

use std::process::ExitCode;

use harness::Engine;
use layouts::{Chunks, OrdBytes, OrdIntegers, OrdTexts};
use live::Live;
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

extern "C" fn open_live_ord(setup: &live::Setup) -> Box<live::Handle> {
    match setup.text {
        false => Box::new(Box::new(Live::<OrdIntegers>::new())),
        true => Box::new(Box::new(Live::<OrdTexts>::new())),
    }
}

extern "C" fn open_live_chunks(setup: &live::Setup) -> Box<live::Handle> {
    assert!(!setup.text, "texts are measured on OrdValSpine");
    Box::new(Box::new(Live::<Chunks>::new()))
}

/// Runs the rows named on the command line.
pub fn main() -> ExitCode {
    let mut arguments: Vec<String> = std::env::args().collect();
    let (open, open_live): (harness::Open, live::Open) = match arguments.get(1).map(String::as_str)
    {
        Some("OrdValSpine") => (open_ord, open_live_ord),
        Some("VecChunk") => (open_chunks, open_live_chunks),
        _ => {
            eprintln!("usage: peer OrdValSpine|VecChunk ROW... [--scale F] [--keys KIND]");
            return ExitCode::FAILURE;
        }
    };
    arguments.remove(1);
    harness::run(arguments, open, &live::Table::new(open_live))
}
