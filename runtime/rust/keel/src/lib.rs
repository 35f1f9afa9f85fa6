//! A safe, typed interface to Keel: spines of immutable sorted batches of `(key, val, time, diff)`,
//! merged in the background and read from any thread without a lock.
//!
//! ```
//! use keel::{Columns, Query, Runtime, RuntimeOptions, Spine};
//!
//! let runtime = Runtime::open(&RuntimeOptions { workers: 2, ..Default::default() })?;
//! let ages: Spine<(String, u32, u64, i64)> = runtime.spine(&Default::default())?;
//!
//! let mut updates = Columns::new();
//! updates.push(&"ada".to_string(), &36, &0, &1);
//! let mut batcher = ages.batcher()?;
//! batcher.push(&updates)?;
//! ages.insert(&batcher.seal(&[1])?)?;
//!
//! let found = ages.snapshot()?.get(&"ada".to_string(), &Query::default())?;
//! assert_eq!(found, [(36, 0, 1)]);
//! # Ok::<(), keel::Error>(())
//! ```
//!
//! Each handle owns what the C handle owns, and may outlive whatever that may outlive. A frontier
//! is a slice of times; the empty one is closed.

mod arrow;
mod backup;
mod batch;
mod callback;
mod data;
#[cfg(feature = "differential")]
mod dataflow;
#[doc(hidden)]
pub mod derived;
mod diff;
mod encodings;
mod error;
mod event;
mod forget;
mod join;
mod read;
mod rescale;
mod runtime;
mod schema;
mod spine;
mod store;
mod time;
mod updates;
mod wire;

pub use arrow::ArrowStream;
pub use backup::{BackupInfo, BackupOptions, restore};
pub use batch::{Batch, BatchInfo, Batcher};
pub use data::{Data, Sink, Source};
#[cfg(feature = "differential")]
pub use dataflow::{AnyDiff, POINT_STAMP_DEPTH};
pub use diff::{Compose, Custom, Diff, Lanes};
pub use error::{Error, ErrorKind, Result};
pub use event::{Event, EventKind};
pub use join::{Join, Joining, Matches};
pub use keel_derive::Data;
pub use keel_sys::{
    keel_allowance as Allowance, keel_footprint as Footprint, keel_residency as Residency,
    keel_runtime_stats as RuntimeStats, keel_spine_stats as SpineStats, keel_usage as Usage,
};
pub use read::{Cursor, Query, Snapshot};
pub use rescale::RangeInfo;
pub use runtime::{Runtime, RuntimeBuilder, RuntimeOptions, automatic_workers, register_thread};
pub use schema::Schema;
pub use spine::{Advance, Effort, Hold, MergerInfo, Spine, SpineOptions, Walk};
pub use store::{AnySnapshot, Publication};
pub use time::{Description, Time};
pub use updates::{Columns, Update, Updates};

/// A zeroed option or statistics struct of the C API, with its `struct_size` set.
macro_rules! sized {
    ($name:ident $(, $field:ident: $value:expr)* $(,)?) => {
        keel_sys::$name {
            $($field: $value,)*
            ..keel_sys::$name { struct_size: size_of::<keel_sys::$name>(), ..Default::default() }
        }
    };
}
use sized;

/// Declares the owner of a C handle for updates `U`, and the threads that its header allows.
macro_rules! handle {
    ($(#[$doc:meta])* $name:ident($raw:ident), $free:path, [$($marker:ident),+]) => {
        $(#[$doc])*
        pub struct $name<U> {
            pub(crate) raw: *mut keel_sys::$raw,
            update: std::marker::PhantomData<fn(U) -> U>,
        }

        impl<U> $name<U> {
            /// # Safety
            ///
            /// `raw` is a live handle in the shape of `U`, and the caller gives it up.
            pub(crate) unsafe fn from_raw(raw: *mut keel_sys::$raw) -> Self {
                Self { raw, update: std::marker::PhantomData }
            }
        }

        impl<U> Drop for $name<U> {
            fn drop(&mut self) {
                use crate::callback::{Callback, free};
                // SAFETY: the handle is ours, and nothing borrows it.
                unsafe { free($free, self.raw, Callback::Confined) }
            }
        }

        // SAFETY: the headers allow any thread (`Send`), or many at once (`Sync`). No `U` is held.
        $(unsafe impl<U> $marker for $name<U> {})+
    };
}
use handle;
