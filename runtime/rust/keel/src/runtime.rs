//! The runtime: workers, one allowance and optionally a store.

use std::marker::PhantomData;
use std::os::unix::ffi::OsStrExt;
use std::path::PathBuf;
use std::ptr;

use keel_sys as sys;

use crate::callback::{Callback, call, free, receive};
use crate::error::c_string;
use crate::updates::{bytes_datum, datum_bytes};
use crate::{Allowance, Result, Usage, sized};

/// How to open a [`Runtime`].
#[derive(Clone, Debug, Default)]
pub struct RuntimeOptions {
    /// Threads that merge. With none, inserts pay for merges.
    pub workers: u32,
    /// The limit, in bytes, on batches in memory: by default 8 MiB with a store, and none without.
    pub allowance: Option<usize>,
    /// With a store, the most bytes that one merge's output keeps in memory. Default 128 KiB.
    pub output_ceiling: Option<usize>,
    /// A directory, made if absent, for files and publications.
    pub store: Option<PathBuf>,
}

/// Serves any number of spines. Dropping it stops merging and joins its threads; its spines can
/// still be read. Dropped inside a lookup's closure or a [`Compose`](crate::Compose) method, it
/// closes on another thread, a little later.
pub struct Runtime {
    pub(crate) raw: *mut sys::keel_runtime,
}

// SAFETY: any thread may make any call on a runtime.
unsafe impl Send for Runtime {}
// SAFETY: they may make them at once, but for closing, which `Drop` does alone.
unsafe impl Sync for Runtime {}

/// A snapshot of any type, for [`Runtime::publish`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct AnySnapshot<'a>(pub(crate) *mut sys::keel_snapshot, pub(crate) PhantomData<&'a ()>);

impl Runtime {
    /// Starts a runtime.
    pub fn open(options: &RuntimeOptions) -> Result<Self> {
        let store = options.store.as_ref();
        let store = store.map(|path| c_string("path", path.as_os_str().as_bytes())).transpose()?;
        let limit = |bytes: Option<usize>| sys::keel_byte_limit {
            set: bytes.is_some(),
            bytes: bytes.unwrap_or(0),
        };
        let options = sized!(
            keel_runtime_options,
            workers: options.workers,
            allowance: limit(options.allowance),
            output_ceiling: limit(options.output_ceiling),
            store: store.as_ref().map_or(ptr::null(), |path| path.as_ptr()),
        );
        // SAFETY: the options outlive the call.
        receive(|out| unsafe { sys::keel_runtime_open(out, &options) }).map(|raw| Self { raw })
    }

    /// The bytes allocated for the runtime and its spines, by state.
    pub fn usage(&self) -> Result<Usage> {
        let mut usage = sized!(keel_usage);
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_get_usage(&mut usage, self.raw) }).map(|()| usage)
    }

    /// The limit on batches in memory, and what is charged against it.
    pub fn allowance(&self) -> Result<Allowance> {
        let mut allowance = sized!(keel_allowance);
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_get_allowance(&mut allowance, self.raw) })
            .map(|()| allowance)
    }

    /// Atomically and durably publishes snapshots of distinct named spines, with a blob of the
    /// host's. Returns the publication's id.
    pub fn publish(&self, snapshots: &[AnySnapshot<'_>], blob: &[u8]) -> Result<u64> {
        let (mut id, count, blob) = (0, snapshots.len(), bytes_datum(blob));
        // SAFETY: an `AnySnapshot` is a pointer to a live snapshot.
        call(|| unsafe {
            sys::keel_runtime_publish(&mut id, self.raw, snapshots.as_ptr().cast(), count, blob)
        })?;
        Ok(id)
    }

    /// The id and blob of the publication that the runtime opened: 0 and empty if there was none.
    pub fn recovered(&self) -> Result<(u64, &[u8])> {
        let (mut id, mut blob) = Default::default();
        // SAFETY: the blob is lent until the runtime closes.
        unsafe {
            call(|| sys::keel_runtime_recovered(&mut id, &mut blob, self.raw))?;
            Ok((id, datum_bytes(blob)))
        }
    }
}

impl Drop for Runtime {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and nothing borrows it.
        unsafe { free(sys::keel_runtime_close, self.raw, Callback::Lookup) }
    }
}
