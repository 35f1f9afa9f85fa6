//! Forgetting: by a bound on keys, by a range of keys, and by a filter that merges apply.

use std::ffi::c_void;
use std::slice;
use std::sync::Arc;

use keel_sys as sys;

use crate::callback::{call, run_confined};
use crate::time::read_frontier;
use crate::updates::{from_datum, lend_range, to_datum};
use crate::{Result, Runtime, Snapshot, Spine, SpineOptions, Update, Updates};

/// A spine's `context`, which has lost the spine's types. The parts of a split share it.
pub(crate) type Filter =
    Arc<dyn Fn(&sys::keel_updates, &sys::keel_frontier, &mut [bool]) + Send + Sync>;

/// # Safety
///
/// `context` is a live [`Filter`], and Keel lends the rest.
pub(crate) unsafe extern "C" fn apply(
    context: *mut c_void,
    updates: *const sys::keel_updates,
    since: sys::keel_frontier,
    drop: *mut bool,
) {
    // SAFETY: the caller's promise. There is a flag for each update.
    let (filter, updates, drop) = unsafe {
        (&*context.cast::<Filter>(), &*updates, slice::from_raw_parts_mut(drop, (*updates).count))
    };
    if run_confined(|| filter(updates, &since, drop)).is_none() {
        drop.fill(false);
    }
}

impl Runtime {
    /// Opens a spine whose merges forget each update for which `filter` sets the flag. It gets
    /// consolidated updates and the frontier that their times were advanced to. Reads see a row
    /// until a merge has dropped it, and [`Spine::compact`] shows it every row.
    ///
    /// It runs on any thread, may see a row again, and cannot call Keel. If it panics, that call
    /// drops nothing.
    pub fn filtered_spine<U: Update>(
        &self,
        options: &SpineOptions,
        filter: impl Fn(Updates<'_, U>, &[U::Time], &mut [bool]) + Send + Sync + 'static,
    ) -> Result<Spine<U>> {
        let filter: Filter = Arc::new(move |updates, since, drop| {
            // SAFETY: the spine has the shape of `U`, and lends both for the call.
            unsafe { filter(Updates::from_raw(updates), &read_frontier(since), drop) }
        });
        self.open_spine(options, Some(filter))
    }
}

impl<U: Update> Spine<U> {
    /// Forgets every key before `key`, at every time, also those that are inserted later. Readers
    /// see no retractions, and earlier snapshots keep what they saw. The bound only moves up.
    pub fn raise_key_bound(&self, key: &U::Key) -> Result<()> {
        let mut bytes = Vec::new();
        let key = to_datum(key, &mut bytes);
        // SAFETY: the spine and the datum are live.
        call(|| unsafe { sys::keel_spine_raise_key_bound(self.raw, key) })
    }

    /// Forgets in the same way the keys from `from` and before `before`, in the batches inserted so
    /// far. `None` leaves that end open.
    pub fn drop_range(&self, from: Option<&U::Key>, before: Option<&U::Key>) -> Result<()> {
        lend_range(from, before, |from, before| {
            // SAFETY: the spine and the datums are live.
            call(|| unsafe { sys::keel_spine_drop_range(self.raw, from, before) })
        })
    }
}

impl<U: Update> Snapshot<U> {
    /// The key bound, unless it forgets nothing.
    pub fn key_bound(&self) -> Option<U::Key> {
        // SAFETY: the snapshot is live, and lends a key. Both members of the union are integers.
        unsafe {
            let bound = sys::keel_snapshot_key_bound(self.raw);
            (bound.__bindgen_anon_1.size != 0).then(|| from_datum(bound))
        }
    }
}
