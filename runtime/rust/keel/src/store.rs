//! Durable publication, for a runtime with a store.

use std::ffi::c_void;
use std::marker::PhantomData;

use keel_sys as sys;

use crate::callback::{call, receive};
use crate::error::{c_string, lent_text};
use crate::updates::{bytes_datum, datum_bytes};
use crate::{Batch, Result, Runtime, Snapshot};

/// A snapshot of any type, for [`Runtime::publish`].
#[derive(Clone, Copy)]
#[repr(transparent)]
pub struct AnySnapshot<'a>(*mut sys::keel_snapshot, PhantomData<&'a ()>);

impl<'a, U> From<&'a Snapshot<U>> for AnySnapshot<'a> {
    fn from(snapshot: &'a Snapshot<U>) -> Self {
        Self(snapshot.raw, PhantomData)
    }
}

/// A publication that a store keeps.
#[derive(Clone, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub struct Publication {
    /// They count up from 1.
    pub id: u64,
    /// The publication that was current when this one was made, or 0.
    pub parent: u64,
    /// The host's own bytes.
    pub blob: Vec<u8>,
}

impl Runtime {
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

    /// Publishes the current publication again without the spine `name`. Returns the new id.
    pub fn unpublish(&self, name: &str) -> Result<u64> {
        let (mut id, name) = (0, c_string("name", name.as_bytes())?);
        // SAFETY: the arguments are live.
        call(|| unsafe { sys::keel_runtime_unpublish(&mut id, self.raw, name.as_ptr()) })?;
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

    /// The kept publications, oldest first.
    pub fn publications(&self) -> Result<Vec<Publication>> {
        unsafe extern "C" fn add(all: *mut c_void, raw: *const sys::keel_publication_info) {
            // SAFETY: `all` is the vector below, and Keel lends the rest for the call.
            unsafe {
                let sys::keel_publication_info { id, parent, blob, .. } = *raw;
                let publication = Publication { id, parent, blob: datum_bytes(blob).to_vec() };
                (*all.cast::<Vec<Publication>>()).push(publication);
            }
        }
        let mut all = Vec::new();
        let context = (&raw mut all).cast();
        // SAFETY: the context is what `add` expects.
        call(|| unsafe { sys::keel_runtime_map_publications(self.raw, Some(add), context) })?;
        Ok(all)
    }

    /// The names of the spines in a kept publication, in order. Publication 0 is the current one.
    pub fn published_spines(&self, publication: u64) -> Result<Vec<String>> {
        unsafe extern "C" fn add(names: *mut c_void, raw: *const sys::keel_published_spine) {
            // SAFETY: `names` is the vector below, and Keel lends the rest for the call.
            unsafe { (*names.cast::<Vec<String>>()).push(lent_text((*raw).name).into()) }
        }
        let mut names = Vec::new();
        let context = (&raw mut names).cast();
        // SAFETY: the context is what `add` expects.
        call(|| unsafe {
            sys::keel_runtime_map_published_spines(self.raw, publication, Some(add), context)
        })?;
        Ok(names)
    }

    /// Writes a batch to a file now, so that no publication has to. The result is an equal batch
    /// that is read from the file, to be inserted in its place.
    pub fn write_batch<U>(&self, batch: &Batch<U>) -> Result<Batch<U>> {
        let receipt = std::ptr::null_mut();
        // SAFETY: the handles are live, and the result is ours.
        unsafe {
            receive(|out| sys::keel_runtime_write_batch(out, receipt, self.raw, batch.raw))
                .map(|raw| Batch::from_raw(raw))
        }
    }
}
