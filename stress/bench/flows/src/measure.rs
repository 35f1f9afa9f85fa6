//! CPU time, resident memory, and a checksum of the output.

use std::fmt;
use std::hash::Hash;
use std::sync::atomic::{AtomicU64, Ordering};

use differential_dataflow::Hashable;

/// One line of output.
pub struct Figure {
    pub name: String,
    pub unit: &'static str,
    pub value: f64,
    /// What the row compares it with, if that is not the other program.
    pub baseline: f64,
    pub checksum: u64,
}

impl Figure {
    pub fn new(name: String, unit: &'static str, value: f64) -> Self {
        Self { name, unit, value, baseline: 0.0, checksum: CHECKSUM.load(Ordering::Relaxed) }
    }
}

impl fmt::Display for Figure {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let Self { name, unit, value, baseline, checksum } = self;
        write!(
            f,
            r#"{{"name": "{name}", "unit": "{unit}", "value": {value:.3}, "baseline": {baseline:.3}, "checksum": "{checksum:016x}"}}"#
        )
    }
}

/// Relaxed: it is read once the probe has passed, and timely's progress messages order that.
static CHECKSUM: AtomicU64 = AtomicU64::new(0);

/// The sum is linear, so it is the same for all outputs that consolidate to the same updates.
pub fn add_to_checksum<D: Hash>(updates: &[(D, u64, isize)]) {
    let terms = updates
        .iter()
        .map(|(record, time, diff)| (record, time).hashed().wrapping_mul(*diff as u64));
    CHECKSUM.fetch_add(terms.fold(0, u64::wrapping_add), Ordering::Relaxed);
}

fn nanoseconds(clock: libc::clockid_t) -> f64 {
    let mut now = libc::timespec { tv_sec: 0, tv_nsec: 0 };
    // SAFETY: `now` is valid for writing.
    assert_eq!(unsafe { libc::clock_gettime(clock, &mut now) }, 0);
    now.tv_sec as f64 * 1e9 + now.tv_nsec as f64
}

/// Nanoseconds of CPU time, on all threads.
pub fn process_time() -> f64 {
    nanoseconds(libc::CLOCK_PROCESS_CPUTIME_ID)
}

/// And on this one.
pub fn thread_time() -> f64 {
    nanoseconds(libc::CLOCK_THREAD_CPUTIME_ID)
}

/// The most that the process has had resident, in MiB.
pub fn peak_memory() -> f64 {
    let status = std::fs::read_to_string("/proc/self/status").expect("Linux has this file");
    let line = status.lines().find_map(|line| line.strip_prefix("VmHWM:")).expect("and this line");
    line.trim_end_matches("kB").trim().parse::<f64>().expect("and a number in it") / 1024.0
}
