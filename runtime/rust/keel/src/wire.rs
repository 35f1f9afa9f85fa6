//! A batch as bytes, for another process.

use std::ffi::c_void;
use std::io::{self, Write};

use keel_sys as sys;

use crate::callback::{call, receive};
use crate::error::PanicTrap;
use crate::updates::{bytes_datum, datum_bytes, lend_range};
use crate::{Batch, Data, Result, Snapshot, Spine, Update};

type Encode<H> = unsafe extern "C" fn(
    *mut H,
    *const sys::keel_datum,
    *const sys::keel_datum,
    sys::keel_write_fn,
    *mut c_void,
) -> sys::keel_status;

struct Output<'a> {
    writer: &'a mut dyn Write,
    written: io::Result<()>,
    trap: PanicTrap,
}

unsafe extern "C" fn write(output: *mut c_void, bytes: sys::keel_datum) -> bool {
    // SAFETY: `encode` passes its output, and Keel lends the bytes for the call.
    let (output, bytes) = unsafe { (&mut *output.cast::<Output<'_>>(), datum_bytes(bytes)) };
    let mut goes_on = false;
    output.trap.run(|| {
        output.written = output.writer.write_all(bytes);
        goes_on = output.written.is_ok();
    });
    goes_on
}

/// # Safety
///
/// `subject` is a live handle whose keys are in the shape of `K`.
unsafe fn encode<H, K: Data>(
    function: Encode<H>,
    subject: *mut H,
    [from, before]: [Option<&K>; 2],
    writer: &mut dyn Write,
) -> io::Result<()> {
    let mut output = Output { writer, written: Ok(()), trap: PanicTrap::default() };
    let context = (&raw mut output).cast();
    // SAFETY: the arguments are live, and the context is what `write` expects.
    let status = lend_range(from, before, |from, before| unsafe {
        call(|| function(subject, from, before, Some(write), context))
    });
    output.trap.resume();
    output.written.and(status.map_err(io::Error::other))
}

impl<U: Update> Batch<U> {
    /// Writes an image of the keys from `from` and before `before`, for [`Spine::decode`]. `None`
    /// leaves that end open. An error is the writer's own, or wraps an [`Error`](crate::Error).
    pub fn encode(
        &self,
        from: Option<&U::Key>,
        before: Option<&U::Key>,
        mut writer: impl Write,
    ) -> io::Result<()> {
        // SAFETY: the batch is live.
        unsafe { encode(sys::keel_batch_encode, self.raw, [from, before], &mut writer) }
    }
}

impl<U: Update> Snapshot<U> {
    /// As [`Batch::encode`], of one batch from time zero to the upper frontier.
    pub fn encode(
        &self,
        from: Option<&U::Key>,
        before: Option<&U::Key>,
        mut writer: impl Write,
    ) -> io::Result<()> {
        // SAFETY: the snapshot is live.
        unsafe { encode(sys::keel_snapshot_encode, self.raw, [from, before], &mut writer) }
    }
}

impl<U: Update> Spine<U> {
    /// Checks an image and makes a batch of it, with no sorting. Damaged bytes fail with
    /// [`Corrupt`](crate::ErrorKind::Corrupt). An image records the shape of its updates and not
    /// their Rust types, so reading rows of another type of the same shape may panic.
    pub fn decode(&self, image: &[u8]) -> Result<Batch<U>> {
        // SAFETY: the arguments are live, and the batch is ours and has the spine's shape.
        unsafe {
            receive(|out| sys::keel_batch_decode(out, self.raw, bytes_datum(image)))
                .map(|raw| Batch::from_raw(raw))
        }
    }
}
