//! What the two programs share: the command line, the inputs and the clocks.
//!
//! `src/programs` is compiled into each, against `differential-dataflow` or `keel-dataflow`.

pub mod events;
pub mod graph;
pub mod measure;

use std::process::ExitCode;

#[cfg(feature = "mimalloc")]
#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

/// What to run.
#[derive(Clone)]
pub struct Job {
    pub program: String,
    pub workers: usize,
    pub scale: f64,
}

impl Job {
    /// At least two.
    pub fn scaled(&self, full: usize) -> usize {
        ((full as f64 * self.scale) as usize).max(2)
    }
}

fn parse(arguments: &[String]) -> Option<(Job, &[String])> {
    let [program, workers, figures @ .., option, scale] = arguments else { return None };
    let workers = workers.parse().ok().filter(|workers| (1..=64).contains(workers))?;
    let scale = scale.parse().ok().filter(|&scale| scale > 0.0 && scale <= 10.0)?;
    (option == "--scale").then(|| (Job { program: program.clone(), workers, scale }, figures))
}

/// Runs the program that the arguments name, and prints the figures that they name, or all.
pub fn main(run: impl FnOnce(&Job) -> Option<Vec<measure::Figure>>) -> ExitCode {
    let arguments = Vec::from_iter(std::env::args().skip(1));
    let lines = parse(&arguments).and_then(|(job, wanted)| {
        let figures = run(&job)?;
        let line = |name: &String| {
            figures.iter().find(|figure| figure.name == *name).map(ToString::to_string)
        };
        match wanted {
            [] => Some(figures.iter().map(ToString::to_string).collect()),
            _ => wanted.iter().map(line).collect::<Option<Vec<_>>>(),
        }
    });
    let Some(lines) = lines else {
        eprintln!("Usage: flows-stock|flows-keel PROGRAM WORKERS [FIGURE...] --scale F");
        eprintln!("A program is a flow- or nexmark- row of stress/bench/compare. F is up to 10.");
        return ExitCode::from(2);
    };
    println!("{}", lines.join("\n"));
    ExitCode::SUCCESS
}
