//! Differential dataflow arrangements held in Keel.
//!
//! Change `arrange_by_key()` to [`arrange_by_key_in_keel()`](KeyedInKeel::arrange_by_key_in_keel).
//! The result has the same key, value, time and diff types as before, so the operators downstream
//! stay as they are, and it joins with arrangements that are not in Keel.
//!
//! `examples/ages.rs` is the smallest host. To move a whole program, use the `keel-dataflow` crate,
//! which offers these operators under differential's own names.
//!
//! Differential's traits cannot return errors, so a failure of Keel, such as a full disk, panics on
//! the timely worker with Keel's message.

mod batch;
mod batcher;
mod checkpoint;
mod column_cursor;
mod cursor;
pub mod generic;
mod histories;
mod logging;
mod look_up;
mod methods;
mod reader;
mod timeline;
mod trace;
mod update;

use std::sync::OnceLock;
use std::thread;

use keel::{Runtime, RuntimeOptions};

pub use batch::KeelBatch;
pub use batcher::{KeelBatcher, KeelBuilder};
pub use checkpoint::{CheckpointError, Checkpoints, is_restarting};
pub use cursor::KeelCursor;
pub use keel;
pub use look_up::LookUp;
pub use methods::{JoinInKeel, KeelArranged, KeyedInKeel, ReduceInKeel, SelfInKeel};
pub use reader::{ReadFromOutside, Reader};
pub use trace::{KeelSpine, KeelTrace};
pub use update::{AnyUpdate, KeelData, KeelDiff, KeelTime, KeelUpdate, Layout};

/// The traits that add methods to collections and arrangements.
pub mod prelude {
    pub use crate::{JoinInKeel, KeyedInKeel, ReadFromOutside, ReduceInKeel, SelfInKeel};
}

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
