//! Rescaling: measuring ranges of keys, and moving them between spines by reference.

use std::ffi::c_void;

use keel_sys as sys;

use crate::callback::call;
use crate::error::PanicTrap;
use crate::spine::drop_context;
use crate::updates::{from_datum, lend_range};
use crate::{Data, Error, Result, Snapshot, Spine, SpineOptions, Update, sized};

/// About what a snapshot stores in a range of keys, counting updates that will cancel.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct RangeInfo<K> {
    /// `None` where the range is open.
    pub from: Option<K>,
    /// Likewise.
    pub before: Option<K>,
    /// The updates in it.
    pub updates: u64,
    /// Their size with no encoding.
    pub raw_bytes: u64,
    /// Their size in memory.
    pub memory_bytes: u64,
    /// Their size in files.
    pub file_bytes: u64,
}

impl<K: Data> RangeInfo<K> {
    /// # Safety
    ///
    /// The ends of `raw` are null, or live keys in the shape of `K`.
    unsafe fn from_raw(raw: &sys::keel_range_info) -> Self {
        // SAFETY: the caller's promise.
        let [from, before] =
            [raw.from, raw.before].map(|end| unsafe { end.as_ref().map(|key| from_datum(*key)) });
        let sys::keel_range_info { updates, raw_bytes, memory_bytes, file_bytes, .. } = *raw;
        Self { from, before, updates, raw_bytes, memory_bytes, file_bytes }
    }
}

unsafe extern "C" fn on_range<K: Data>(context: *mut c_void, raw: *const sys::keel_range_info) {
    // SAFETY: `divide` passes its context.
    let (ranges, trap) = unsafe { &mut *context.cast::<(Vec<RangeInfo<K>>, PanicTrap)>() };
    // SAFETY: Keel lends the range for the call.
    trap.run(|| ranges.push(unsafe { RangeInfo::from_raw(&*raw) }));
}

impl<U: Update> Snapshot<U> {
    /// Measures the keys from `from` and before `before`, by the summaries of chunks. `None` leaves
    /// that end open.
    pub fn measure(
        &self,
        from: Option<&U::Key>,
        before: Option<&U::Key>,
    ) -> Result<RangeInfo<U::Key>> {
        let mut info = sized!(keel_range_info);
        // SAFETY: the arguments are live, and the result's ends are those that were lent.
        lend_range(from, before, |from, before| unsafe {
            call(|| sys::keel_snapshot_measure(&mut info, self.raw, from, before))?;
            Ok(RangeInfo::from_raw(&info))
        })
    }

    /// Divides such a range into `parts` adjacent ones of about equal `raw_bytes`, or fewer if keys
    /// are few.
    pub fn divide(
        &self,
        from: Option<&U::Key>,
        before: Option<&U::Key>,
        parts: usize,
    ) -> Result<Vec<RangeInfo<U::Key>>> {
        let mut context = (Vec::<RangeInfo<U::Key>>::new(), PanicTrap::default());
        let (on_range, raw_context) = (Some(on_range::<U::Key> as _), (&raw mut context).cast());
        // SAFETY: the arguments are live, and the context is what `on_range` expects.
        let status = lend_range(from, before, |from, before| unsafe {
            call(|| {
                sys::keel_snapshot_map_ranges(self.raw, from, before, parts, on_range, raw_context)
            })
        });
        context.1.resume();
        status.map(|()| context.0)
    }
}

impl<U: Update> Spine<U> {
    /// Moves the keys from `from` and before `before` into a new spine, which has the same batch
    /// boundaries, history, key bound and filter, and no hold. Publish both in one call, and a
    /// crash leaves each key in exactly one.
    pub fn split(
        &self,
        from: Option<&U::Key>,
        before: Option<&U::Key>,
        options: &SpineOptions,
    ) -> Result<Self> {
        // SAFETY: the arguments are live, and the call opens a spine with the options.
        lend_range(from, before, |from, before| unsafe {
            Self::open(options, self.filter(), |out, options| {
                sys::keel_spine_split(out, self.raw, from, before, options)
            })
        })
    }

    /// Makes one spine, with the first's filter, of two that have one upper frontier and whose
    /// ranges of keys do not overlap. A failure hands both back.
    pub fn concat(
        spines: [Self; 2],
        options: &SpineOptions,
    ) -> std::result::Result<Self, (Error, [Self; 2])> {
        let [first, second] = spines.each_ref().map(|spine| spine.raw);
        // SAFETY: the spines are ours alone. The call closes them if it succeeds, and only then.
        unsafe {
            let contexts = [first, second].map(|spine| sys::keel_spine_context(spine));
            let whole = Self::open(options, spines[0].filter(), |out, options| {
                sys::keel_spine_concat(out, first, second, options)
            });
            match whole {
                Ok(whole) => {
                    std::mem::forget(spines);
                    contexts.into_iter().for_each(|context| drop_context(context));
                    Ok(whole)
                }
                Err(error) => Err((error, spines)),
            }
        }
    }
}
