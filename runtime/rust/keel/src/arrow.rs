//! Updates as Arrow record batches, through the C Stream interface. Nothing of Arrow's is linked.

use std::ptr;

use keel_sys as sys;

use crate::callback::{Callback, call, free};
use crate::{Batch, Batcher, Query, Result, Snapshot, Update, time};

/// An `ArrowArrayStream` with the columns `key`, `val`, `time` and `diff`. A key or value is a
/// `uint64` or binary, as its [`Data`](crate::Data) encodes it.
///
/// With the `arrow` crate, `ArrowArrayStreamReader::from_raw(stream.as_mut_ptr().cast())` reads it.
pub struct ArrowStream(*mut sys::ArrowArrayStream);

// SAFETY: the interface lets any one thread at a time use a stream.
unsafe impl Send for ArrowStream {}

unsafe extern "C" fn release(stream: *mut sys::ArrowArrayStream) {
    // SAFETY: the caller gives up the box. A stream that was moved out has no `release`.
    unsafe {
        if let Some(release) = (*stream).release {
            release(stream);
        }
        drop(Box::from_raw(stream));
    }
}

impl Drop for ArrowStream {
    fn drop(&mut self) {
        // SAFETY: the box is ours, and nothing borrows it.
        unsafe { free(release, self.0, Callback::Confined) }
    }
}

impl ArrowStream {
    fn export(
        function: impl FnOnce(*mut sys::ArrowArrayStream) -> sys::keel_status,
    ) -> Result<Self> {
        let stream = Self(Box::into_raw(Box::default()));
        call(|| function(stream.0)).map(|()| stream)
    }

    /// Moves a stream out of `raw`, and leaves that released.
    ///
    /// # Safety
    ///
    /// `raw` points to a stream that keeps to the interface, as an `FFI_ArrowArrayStream` does.
    pub unsafe fn from_raw(raw: *mut sys::ArrowArrayStream) -> Self {
        // SAFETY: the caller's promise.
        Self(Box::into_raw(Box::new(unsafe { raw.replace(Default::default()) })))
    }

    /// For a consumer, which may use the stream in place or move it out.
    pub fn as_mut_ptr(&mut self) -> *mut sys::ArrowArrayStream {
        self.0
    }
}

impl<U: Update> Snapshot<U> {
    /// A stream of what a cursor would read, in order.
    pub fn export_arrow(&self, query: &Query<'_, U>) -> Result<ArrowStream> {
        // SAFETY: the arguments are live.
        query.lend(|query| unsafe {
            ArrowStream::export(|out| {
                sys::keel_snapshot_export_arrow(out, self.raw, query, ptr::null())
            })
        })
    }
}

impl<U: Update> Batch<U> {
    /// As [`Snapshot::export_arrow`].
    pub fn export_arrow(&self, query: &Query<'_, U>) -> Result<ArrowStream> {
        // SAFETY: the arguments are live.
        query.lend(|query| unsafe {
            ArrowStream::export(|out| {
                sys::keel_batch_export_arrow(out, self.raw, query, ptr::null())
            })
        })
    }
}

impl<U: Update> Batcher<U> {
    /// Pushes each record batch of `stream`. With no column `time`, all are at `time`; with no
    /// `diff`, each is +1. After a failure the batcher keeps the record batches that came before.
    pub fn push_arrow(&mut self, stream: ArrowStream, time: &U::Time) -> Result<()> {
        let time = time::to_raw(time);
        // SAFETY: the arguments are live, and Keel checks the columns against the shape.
        call(|| unsafe {
            sys::keel_batcher_push_arrow_stream(self.raw, stream.0, ptr::null(), time)
        })
    }
}
