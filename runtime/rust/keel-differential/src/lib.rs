//! Differential dataflow arrangements held in Keel.
//!
//! Change `arrange_by_key()` to [`arrange_by_key_in_keel()`](KeyedInKeel::arrange_by_key_in_keel).
//! The result has the same key, value, time and diff types as before, so the operators downstream
//! stay as they are, and it joins with arrangements that are not in Keel.
//!
//! `examples/ages.rs` is the smallest host.
//!
//! Differential's traits cannot return errors, so a failure of Keel, such as a full disk, panics on
//! the timely worker with Keel's message.

mod batch;
mod batcher;
mod cursor;
mod join;
mod narrow;
mod operators;
mod reader;
mod reduce;
mod trace;

use std::sync::OnceLock;
use std::thread;

use differential_dataflow::difference::Semigroup;
use differential_dataflow::lattice::Lattice;
use keel::{Runtime, RuntimeOptions};
use timely::progress::Timestamp;

pub use batch::KeelBatch;
pub use batcher::{KeelBatcher, KeelBuilder};
pub use cursor::KeelCursor;
pub use join::JoinInKeel;
pub use keel;
pub use narrow::LookUp;
pub use operators::{KeelArranged, KeyedInKeel, SelfInKeel};
pub use reader::{ReadFromOutside, Reader};
pub use reduce::ReduceInKeel;
pub use trace::{KeelSpine, KeelTrace};

/// The traits that add methods to collections and arrangements.
pub mod prelude {
    pub use crate::{JoinInKeel, KeyedInKeel, ReadFromOutside, ReduceInKeel, SelfInKeel};
}

/// A key or value that both Keel and differential take.
pub trait KeelData: keel::Data + differential_dataflow::Data {}
impl<D: keel::Data + differential_dataflow::Data> KeelData for D {}

/// A time that both take. Its partial order must be the product order of its coordinates.
pub trait KeelTime: keel::Time + Timestamp + Lattice {}
impl<T: keel::Time + Timestamp + Lattice> KeelTime for T {}

/// A diff that both take. It must add as its lanes do.
pub trait KeelDiff: keel::Lanes + Semigroup + Ord {}
impl<R: keel::Lanes + Semigroup + Ord> KeelDiff for R {}

/// A `(key, val, time, diff)` of those.
pub trait KeelUpdate:
    keel::Update<Key: KeelData, Val: KeelData, Time: KeelTime, Diff: KeelDiff>
{
}
impl<K: KeelData, V: KeelData, T: KeelTime, R: KeelDiff> KeelUpdate for (K, V, T, R) {}

static RUNTIME: OnceLock<Runtime> = OnceLock::new();

/// Chooses the runtime for all of this process's arrangements. Once there is one, whether from this
/// call or from the first arrangement, it hands `runtime` back.
pub fn set_runtime(runtime: Runtime) -> Result<(), Runtime> {
    RUNTIME.set(runtime)
}

/// The process's runtime. Unless one was set, it has no store, and a worker for every four cores.
pub fn runtime() -> &'static Runtime {
    RUNTIME.get_or_init(|| {
        let cores = thread::available_parallelism().map_or(1, usize::from);
        let workers = cores.div_ceil(4) as u32;
        Runtime::open(&RuntimeOptions { workers, ..Default::default() }).or_panic("start")
    })
}

trait OrPanic<T> {
    fn or_panic(self, action: &str) -> T;
}

impl<T> OrPanic<T> for keel::Result<T> {
    #[inline]
    #[track_caller]
    fn or_panic(self, action: &str) -> T {
        match self {
            Ok(value) => value,
            Err(error) => panic!("Keel could not {action}: {error}"),
        }
    }
}
