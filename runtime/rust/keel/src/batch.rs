//! Batches, and the batcher that forms them.

use keel_sys as sys;

use crate::callback::{call, receive};
use crate::error::check;
use crate::time::{Coordinates, Frontier};
use crate::{Columns, Description, Footprint, Result, Time, Update, Updates, handle, sized};

handle! {
    /// Immutable sorted updates. Clones share them, and may outlive the spine and the runtime.
    Batch(keel_batch), sys::keel_batch_release, [Send, Sync]
}

/// What never changes about a batch.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct BatchInfo<T> {
    /// Unique in the process.
    pub id: u64,
    /// The times it covers.
    pub description: Description<T>,
    /// How many updates it stores.
    pub updates: u64,
    /// Its header, directories and chunks.
    pub memory: Footprint,
    /// Bytes of chunks that are in a file and not in memory.
    pub file_bytes: u64,
}

impl<T: Time> BatchInfo<T> {
    /// # Safety
    ///
    /// Keel filled in `raw`, and its batch is alive.
    pub(crate) unsafe fn from_raw(raw: &sys::keel_batch_info) -> Self {
        // SAFETY: the caller's promise.
        let description = unsafe { Description::from_raw(&raw.description) };
        let sys::keel_batch_info { id, updates, memory, file_bytes, .. } = *raw;
        Self { id, description, updates, memory, file_bytes }
    }
}

impl BatchInfo<Coordinates> {
    pub(crate) fn decode<T: Time>(self) -> BatchInfo<T> {
        let Self { id, description, updates, memory, file_bytes } = self;
        BatchInfo { id, description: description.decode(), updates, memory, file_bytes }
    }
}

impl<U> Clone for Batch<U> {
    fn clone(&self) -> Self {
        // SAFETY: retaining a live batch gives us another reference.
        unsafe { Self::from_raw(sys::keel_batch_retain(self.raw)) }
    }
}

impl<U: Update> Batch<U> {
    /// Describes the batch.
    pub fn info(&self) -> BatchInfo<U::Time> {
        // SAFETY: the description is borrowed from the batch.
        unsafe { BatchInfo::from_raw(&self.raw_info()) }
    }

    /// How many updates it stores.
    pub fn count(&self) -> u64 {
        self.raw_info().updates
    }

    fn raw_info(&self) -> sys::keel_batch_info {
        let mut info = sized!(keel_batch_info);
        // SAFETY: the batch is live, and with valid arguments the call cannot fail.
        check(unsafe { sys::keel_batch_get_info(&mut info, self.raw) })
            .expect("a batch has a description");
        info
    }

    /// Makes one batch of parts that several batchers of one spine sealed over the same interval.
    /// They may have been through [`write_batch`](crate::Runtime::write_batch). Only parts of a few
    /// rows are copied.
    pub fn combine(parts: &[Self]) -> Result<Self> {
        let parts: Vec<_> = parts.iter().map(|part| part.raw).collect();
        // SAFETY: the parts are live, and the result is ours.
        unsafe {
            receive(|out| sys::keel_batch_combine(out, parts.as_ptr(), parts.len()))
                .map(|raw| Self::from_raw(raw))
        }
    }
}

handle! {
    /// Sorts and consolidates updates into batches, for one thread at a time.
    ///
    /// ```compile_fail,E0277
    /// fn shared<T: Sync>() {}
    /// shared::<keel::Batcher<(u64, u64, u64, i64)>>();
    /// ```
    Batcher(keel_batcher), sys::keel_batcher_close, [Send]
}

impl<U: Update> Batcher<U> {
    /// Copies in updates at times not yet sealed. Takes all of them or none.
    pub fn push(&mut self, columns: &Columns<U>) -> Result<()> {
        // SAFETY: the updates are live, and have the batcher's shape.
        columns.lend(|updates| call(|| unsafe { sys::keel_batcher_push(self.raw, updates) }))
    }

    /// Copies in updates that a read has lent, without decoding them.
    pub fn push_lent(&mut self, updates: Updates<'_, U>) -> Result<()> {
        // SAFETY: the updates are live, and have the batcher's shape.
        call(|| unsafe { sys::keel_batcher_push(self.raw, updates.raw) })
    }

    /// Forms the batch of the updates not beyond `upper`, and keeps the rest.
    pub fn seal(&mut self, upper: &[U::Time]) -> Result<Batch<U>> {
        let upper = Frontier::new(upper);
        // SAFETY: the arguments are live, and the batch is ours.
        unsafe {
            receive(|out| sys::keel_batcher_seal(out, self.raw, upper.raw))
                .map(|raw| Batch::from_raw(raw))
        }
    }

    /// Drops the updates it keeps, and makes its next batch start at `lower`.
    pub fn reset(&mut self, lower: &[U::Time]) -> Result<()> {
        let lower = Frontier::new(lower);
        // SAFETY: the arguments are live.
        call(|| unsafe { sys::keel_batcher_reset(self.raw, lower.raw) })
    }

    /// How many updates it keeps. Some may yet cancel.
    pub fn count(&self) -> u64 {
        // SAFETY: the batcher is live.
        unsafe { sys::keel_batcher_pending(self.raw) }
    }
}
