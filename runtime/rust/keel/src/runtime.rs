//! The runtime: workers, one allowance and optionally a store.

use std::ffi::{c_char, c_void};
use std::panic::{RefUnwindSafe, UnwindSafe};
use std::path::PathBuf;
use std::sync::Arc;
use std::{ptr, slice};

use keel_sys as sys;

use crate::callback::{Callback, call, call_outside, free, receive, run_confined};
use crate::error::c_path;
use crate::event::{self, Listener};
use crate::{Allowance, Effort, Event, Residency, Result, RuntimeStats, Usage, sized};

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
    listener: Option<Arc<Listener>>,
}

// A panic never leaves the listener.
impl UnwindSafe for Runtime {}
impl RefUnwindSafe for Runtime {}

// SAFETY: any thread may make any call on a runtime.
unsafe impl Send for Runtime {}
// SAFETY: they may make them at once, but for closing, which `Drop` does alone.
unsafe impl Sync for Runtime {}

/// Opens a [`Runtime`] with more than its [`RuntimeOptions`].
#[must_use]
pub struct RuntimeBuilder {
    options: RuntimeOptions,
    keep_publications: u32,
    open_publication: u64,
    store_access: u32,
    listener: Option<Listener>,
}

impl RuntimeBuilder {
    /// Keeps this many earlier publications beside the last.
    pub fn keep_publications(self, count: u32) -> Self {
        Self { keep_publications: count, ..self }
    }

    /// Starts from a kept publication, in place of the last.
    pub fn open_publication(self, id: u64) -> Self {
        Self { open_publication: id, ..self }
    }

    /// Opens a store that exists, even beside its writer, and changes no file. The runtime sees the
    /// publications that were kept when it opened. Inserts, work, waits and publications fail with
    /// [`Closed`](crate::ErrorKind::Closed).
    pub fn read_only(self) -> Self {
        Self { store_access: sys::KEEL_STORE_READ_ONLY, ..self }
    }

    /// Calls `listener` on the thread that caused each event, after it has taken effect. It cannot
    /// call Keel, so it should count, log or wake. A panic in it ends only that call.
    pub fn on_event(self, listener: impl Fn(&Event<'_>) + Send + Sync + 'static) -> Self {
        Self { listener: Some(Box::new(listener)), ..self }
    }

    /// Starts the runtime.
    pub fn open(self) -> Result<Runtime> {
        let store = self.options.store.as_deref().map(c_path).transpose()?;
        let limit = |bytes: Option<usize>| sys::keel_byte_limit {
            set: bytes.is_some(),
            bytes: bytes.unwrap_or(0),
        };
        let listener = self.listener.map(Arc::new);
        let options = sized!(
            keel_runtime_options,
            workers: self.options.workers,
            allowance: limit(self.options.allowance),
            output_ceiling: limit(self.options.output_ceiling),
            store: store.as_ref().map_or(ptr::null(), |path| path.as_ptr()),
            keep_publications: self.keep_publications,
            open_publication: self.open_publication,
            store_access: self.store_access.into(),
            on_event: listener.as_ref().and(Some(event::deliver)),
            context: listener.as_ref().map_or(ptr::null(), Arc::as_ptr).cast_mut().cast(),
        );
        // SAFETY: the options outlive the call, and the listener the runtime.
        let raw = receive(|out| unsafe { sys::keel_runtime_open(out, &options) })?;
        Ok(Runtime { raw, listener })
    }
}

/// Registers this thread with liburcu now, where that can fail. Otherwise its first call that looks
/// at a spine does it, and aborts if there is no memory.
pub fn register_thread() -> Result<()> {
    // SAFETY: the call has no preconditions.
    call(|| unsafe { sys::keel_thread_register() })
}

/// A value for [`RuntimeOptions::workers`]: the CPUs that this thread's affinity and its cgroup's
/// quota allow.
pub fn automatic_workers() -> u32 {
    // SAFETY: the call has no preconditions.
    unsafe { sys::keel_automatic_workers() }
}

impl Runtime {
    /// Starts a runtime.
    pub fn open(options: &RuntimeOptions) -> Result<Self> {
        Self::builder(options).open()
    }

    /// The same, with events, earlier publications or a store that is only read.
    pub fn builder(options: &RuntimeOptions) -> RuntimeBuilder {
        RuntimeBuilder {
            options: options.clone(),
            keep_publications: 0,
            open_publication: 0,
            store_access: sys::KEEL_STORE_READ_WRITE,
            listener: None,
        }
    }

    /// Merges about `fuel` updates, of each spine in turn, and says whether there is more to do.
    pub fn work(&self, fuel: u64, effort: Effort) -> Result<bool> {
        let mut done = sys::keel_work::default();
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_work(&mut done, self.raw, fuel, effort as u32) })?;
        Ok(done.more)
    }

    /// Limits what the workers together write; `None` lifts the limit.
    pub fn limit_merge_rate(&self, bytes_per_second: Option<u64>) -> Result<()> {
        // To C, zero is no limit. One is refused, as too low.
        let rate = bytes_per_second.map_or(0, |rate| rate.max(1));
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_limit_merge_rate(self.raw, rate) })
    }

    /// The runtime's counters.
    pub fn stats(&self) -> Result<RuntimeStats> {
        let mut stats = sized!(keel_runtime_stats);
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_get_stats(&mut stats, self.raw) }).map(|()| stats)
    }

    /// The figures of the runtime and of each open spine, in Prometheus's text format.
    pub fn metrics(&self) -> Result<String> {
        unsafe extern "C" fn append(all: *mut c_void, text: *const c_char, size: usize) {
            // SAFETY: `all` is the vector below, and Keel lends the text for the call.
            unsafe {
                (*all.cast::<Vec<u8>>()).extend(slice::from_raw_parts(text.cast::<u8>(), size))
            }
        }
        let mut all = Vec::<u8>::new();
        // SAFETY: the context is what `append` expects.
        call(|| unsafe {
            sys::keel_runtime_metrics(self.raw, Some(append), (&raw mut all).cast())
        })?;
        Ok(String::from_utf8_lossy(&all).into_owned())
    }

    /// The bytes allocated for the runtime and its spines, by state.
    pub fn usage(&self) -> Result<Usage> {
        let mut usage = sized!(keel_usage);
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_get_usage(&mut usage, self.raw) }).map(|()| usage)
    }

    /// What the kernel counts as resident in Keel's heap. It takes about a millisecond for each GiB.
    pub fn residency(&self) -> Result<Residency> {
        let mut residency = sized!(keel_residency);
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_get_residency(&mut residency, self.raw) })
            .map(|()| residency)
    }

    /// Gives back to the kernel all the memory that it can. It fails inside a lookup's closure.
    pub fn trim(&self) -> Result<()> {
        // SAFETY: the runtime is live, and the thread is in no callback.
        call_outside(Callback::Lookup, || unsafe { sys::keel_runtime_trim(self.raw) })
    }

    /// The limit on batches in memory, and what is charged against it.
    pub fn allowance(&self) -> Result<Allowance> {
        let mut allowance = sized!(keel_allowance);
        // SAFETY: the runtime is live.
        call(|| unsafe { sys::keel_runtime_get_allowance(&mut allowance, self.raw) })
            .map(|()| allowance)
    }
}

/// A runtime on its way to be closed. Its listener is called until then.
struct Closing(*mut sys::keel_runtime, #[expect(dead_code)] Option<Arc<Listener>>);

unsafe extern "C" fn close(closing: *mut Closing) {
    // SAFETY: the caller gives up the box and its runtime.
    let closing = unsafe { Box::from_raw(closing) };
    // SAFETY: as above.
    unsafe { sys::keel_runtime_close(closing.0) };
    run_confined(|| drop(closing));
}

impl Drop for Runtime {
    fn drop(&mut self) {
        let closing = Box::into_raw(Box::new(Closing(self.raw, self.listener.take())));
        // SAFETY: the handle is ours, and nothing borrows it.
        unsafe { free(close, closing, Callback::Lookup) }
    }
}
