//! Spines, their holds, and their accounts.

use std::ffi::c_void;
use std::ptr;
use std::time::Duration;

use keel_sys as sys;

use crate::callback::{call, receive, run_confined};
use crate::diff::sealed::Diff as _;
use crate::error::c_string;
use crate::forget::{self, Filter};
use crate::time::{self, Coordinates, Frontier};
use crate::{Batch, BatchInfo, Batcher, Description, Footprint, Result, Runtime, Snapshot};
use crate::{SpineStats, Time, Update, Usage, handle, sized, updates};

/// How to open a [`Spine`].
#[derive(Clone, Debug, Default)]
pub struct SpineOptions {
    /// With a store, a named spine can be published, and comes back by name.
    pub name: Option<String>,
    /// The most batches, not counting those behind a hold, at which an insert goes straight in.
    /// Default 64.
    pub backlog_limit: Option<usize>,
    /// Each merge also checks its keys, values, order and times.
    pub strong_check: bool,
    /// Spends time to save memory.
    pub compact_encoding: bool,
}

handle! {
    /// Batches whose descriptions chain, merged in the background once a [`Hold`] lets them be.
    Spine(keel_spine), close_spine, [Send, Sync]
}

/// A filter is not called once its spine is closed.
unsafe extern "C" fn close_spine(spine: *mut sys::keel_spine) {
    // SAFETY: the caller gives up the spine, whose context is null or a boxed filter.
    unsafe {
        let context = sys::keel_spine_context(spine);
        sys::keel_spine_close(spine);
        drop_context(context);
    }
}

/// # Safety
///
/// `context` was that of a spine that is now closed.
pub(crate) unsafe fn drop_context(context: *mut c_void) {
    if !context.is_null() {
        // SAFETY: it is a boxed filter, which nothing calls any more.
        run_confined(|| drop(unsafe { Box::from_raw(context.cast::<Filter>()) }));
    }
}

/// Which merges [`Spine::work`] does.
#[derive(Clone, Copy, Debug)]
#[repr(u32)]
pub enum Effort {
    /// Those that keep the batches few.
    Owed = sys::KEEL_WORK_OWED,
    /// Also those worth doing when there is nothing else to do.
    Idle = sys::KEEL_WORK_IDLE,
}

fn nanoseconds(timeout: Option<Duration>) -> u64 {
    timeout.and_then(|timeout| timeout.as_nanos().try_into().ok()).unwrap_or(u64::MAX)
}

impl Runtime {
    /// Opens a spine.
    pub fn spine<U: Update>(&self, options: &SpineOptions) -> Result<Spine<U>> {
        self.open_spine(options, None)
    }

    pub(crate) fn open_spine<U: Update>(
        &self,
        options: &SpineOptions,
        filter: Option<Filter>,
    ) -> Result<Spine<U>> {
        // SAFETY: the runtime is live.
        unsafe {
            Spine::open(options, filter, |out, options| {
                sys::keel_spine_open(out, self.raw, options)
            })
        }
    }
}

impl<U: Update> Spine<U> {
    /// # Safety
    ///
    /// `function` opens a spine with the options that it is lent.
    pub(crate) unsafe fn open(
        options: &SpineOptions,
        filter: Option<Filter>,
        function: impl FnOnce(&mut *mut sys::keel_spine, &sys::keel_spine_options) -> sys::keel_status,
    ) -> Result<Self> {
        let name =
            options.name.as_ref().map(|name| c_string("name", name.as_bytes())).transpose()?;
        let custom = U::Diff::custom_type();
        let diff = custom.as_ref().map_or(ptr::null(), ptr::from_ref);
        let context = filter.map_or(ptr::null_mut(), |filter| Box::into_raw(Box::new(filter)));
        let options = sized!(
            keel_spine_options,
            context: context.cast(),
            filter: (!context.is_null()).then_some(forget::apply),
            name: name.as_ref().map_or(ptr::null(), |name| name.as_ptr()),
            shape: sys::keel_shape { diff, ..updates::shape::<U>() },
            backlog_limit: options.backlog_limit.unwrap_or(0),
            strong_check: options.strong_check,
            compact_encoding: options.compact_encoding,
        );
        // SAFETY: the options outlive the call, and the spine is ours and has the shape of `U`.
        unsafe {
            receive(|out| function(out, &options))
                .map(|raw| Spine::from_raw(raw))
                .inspect_err(|_| drop((!context.is_null()).then(|| Box::from_raw(context))))
        }
    }

    /// The filter that it was opened with.
    pub(crate) fn filter(&self) -> Option<Filter> {
        // SAFETY: the spine is live, and its context is null or a boxed filter.
        unsafe { sys::keel_spine_context(self.raw).cast::<Filter>().as_ref().cloned() }
    }

    /// Opens a batcher whose first batch starts at the spine's upper frontier.
    pub fn batcher(&self) -> Result<Batcher<U>> {
        // SAFETY: the spine is live, and the batcher is ours.
        unsafe {
            receive(|out| sys::keel_batcher_open(out, self.raw)).map(|raw| Batcher::from_raw(raw))
        }
    }

    /// Opens a named claim at the spine's current frontiers.
    pub fn hold(&self, name: &str) -> Result<Hold<U>> {
        let name = c_string("name", name.as_bytes())?;
        // SAFETY: the arguments are live, and the hold is ours.
        unsafe {
            receive(|out| sys::keel_hold_open(out, self.raw, name.as_ptr()))
                .map(|raw| Hold::from_raw(raw))
        }
    }

    /// The same at the given frontiers, or [`Compacted`](crate::ErrorKind::Compacted) if the spine's
    /// have passed them.
    pub fn hold_at(
        &self,
        name: &str,
        logical: &[U::Time],
        physical: &[U::Time],
    ) -> Result<Hold<U>> {
        let name = c_string("name", name.as_bytes())?;
        let (logical, physical) = (Frontier::new(logical), Frontier::new(physical));
        // SAFETY: the arguments are live, and the hold is ours.
        unsafe {
            receive(|out| {
                sys::keel_hold_open_at(out, self.raw, name.as_ptr(), logical.raw, physical.raw)
            })
            .map(|raw| Hold::from_raw(raw))
        }
    }

    /// Takes the spine's batches at this instant.
    pub fn snapshot(&self) -> Result<Snapshot<U>> {
        // SAFETY: the spine is live, and the snapshot is ours.
        unsafe {
            receive(|out| sys::keel_snapshot_take(out, self.raw)).map(|raw| Snapshot::from_raw(raw))
        }
    }

    /// Appends `batch`, whose lower frontier must equal the spine's upper. At the backlog's bound
    /// it merges until there is room.
    pub fn insert(&self, batch: &Batch<U>) -> Result<()> {
        self.insert_with(sys::keel_spine_insert, batch)
    }

    /// The same, but at the bound it fails with [`WouldBlock`](crate::ErrorKind::WouldBlock).
    pub fn try_insert(&self, batch: &Batch<U>) -> Result<()> {
        self.insert_with(sys::keel_spine_try_insert, batch)
    }

    fn insert_with(
        &self,
        insert: unsafe extern "C" fn(
            *mut sys::keel_spine,
            *mut sys::keel_batch,
        ) -> sys::keel_status,
        batch: &Batch<U>,
    ) -> Result<()> {
        let reference = batch.clone();
        // SAFETY: both are live. The spine takes the reference only if it succeeds.
        call(|| unsafe { insert(self.raw, reference.raw) })?;
        std::mem::forget(reference);
        Ok(())
    }

    /// Ends a round: seals `batcher` at `upper`, inserts the batch and moves a hold, in one swap and
    /// at less cost. After a failure the batcher still has its updates.
    pub fn commit(
        &self,
        batcher: &mut Batcher<U>,
        upper: &[U::Time],
        advance: Option<Advance<'_, U>>,
    ) -> Result<()> {
        let upper = Frontier::new(upper);
        let (hold, frontiers) = match advance {
            Some(Advance { hold, logical, physical }) => (hold.raw, [logical, physical]),
            None => (ptr::null_mut(), [&[][..]; 2]),
        };
        let [logical, physical] = frontiers.map(Frontier::new);
        // SAFETY: the arguments are live, and no callback can reach the batcher or the hold.
        call(|| unsafe {
            sys::keel_spine_commit(
                self.raw,
                batcher.raw,
                upper.raw,
                hold,
                logical.raw,
                physical.raw,
            )
        })
    }

    /// Ends the spine's input. Reads and merges go on.
    pub fn finish(&self) -> Result<()> {
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_finish(self.raw) })
    }

    /// Merges about `fuel` updates, and says whether there is more to do.
    pub fn work(&self, fuel: u64, effort: Effort) -> Result<bool> {
        let mut done = sys::keel_work::default();
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_work(&mut done, self.raw, fuel, effort as u32) })?;
        Ok(done.more)
    }

    /// Helps until no merge is running, owed or worth doing while idle.
    pub fn settle(&self, timeout: Option<Duration>) -> Result<()> {
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_settle(self.raw, nanoseconds(timeout)) })
    }

    /// Merges the batches that are not behind a hold into one.
    pub fn compact(&self) -> Result<()> {
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_compact(self.raw) })
    }

    /// Blocks until the updates at `time` are all in.
    pub fn wait(&self, time: &U::Time, timeout: Option<Duration>) -> Result<()> {
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_wait(self.raw, time::to_raw(time), nanoseconds(timeout)) })
    }

    /// Lets merging start again after a merge has failed.
    pub fn retry(&self) -> Result<()> {
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_retry(self.raw) })
    }

    /// The bytes allocated for the spine now, by state.
    pub fn usage(&self) -> Result<Usage> {
        let mut usage = sized!(keel_usage);
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_get_usage(&mut usage, self.raw) }).map(|()| usage)
    }

    /// The peak of each figure of [`usage`](Self::usage).
    pub fn peaks(&self) -> Result<Usage> {
        let mut peaks = sized!(keel_usage);
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_get_peaks(&mut peaks, self.raw) }).map(|()| peaks)
    }

    /// The spine's counters.
    pub fn stats(&self) -> Result<SpineStats> {
        let mut stats = sized!(keel_spine_stats);
        // SAFETY: the spine is live.
        call(|| unsafe { sys::keel_spine_get_stats(&mut stats, self.raw) }).map(|()| stats)
    }

    /// The batches and the merges in progress at one instant, so that their totals are exact.
    pub fn walk(&self) -> Result<Walk<U::Time>> {
        // The callbacks run in a read section, where the host's `Time::read` must not.
        let mut walk = Walk::<Coordinates> { batches: Vec::new(), mergers: Vec::new() };
        let context = (&raw mut walk).cast();
        // SAFETY: the context is what the callbacks expect, and outlives the call.
        call(|| unsafe {
            sys::keel_spine_walk(self.raw, Some(on_batch), Some(on_merger), context)
        })?;
        Ok(Walk {
            batches: walk.batches.into_iter().map(BatchInfo::decode).collect(),
            mergers: walk.mergers.into_iter().map(MergerInfo::decode).collect(),
        })
    }
}

/// One version of a spine, oldest first. The inputs of a merge are among the batches.
#[derive(Clone, Debug)]
pub struct Walk<T> {
    /// The sealed batches.
    pub batches: Vec<BatchInfo<T>>,
    /// The merges in progress.
    pub mergers: Vec<MergerInfo<T>>,
}

/// A merge in progress.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct MergerInfo<T> {
    /// Of the batch it will make.
    pub description: Description<T>,
    /// The updates it has to merge.
    pub input_updates: u64,
    /// Those it has merged.
    pub merged_updates: u64,
    /// Its header and its output so far.
    pub memory: Footprint,
    /// Output that has gone to a file.
    pub file_bytes: u64,
    /// All that it costs: `memory`, the output of its earlier stages, and its slices in progress.
    pub whole_memory: Footprint,
    /// The updates that all its stages have written.
    pub whole_output_updates: u64,
    /// `file_bytes`, with those of its earlier stages.
    pub whole_file_bytes: u64,
}

impl MergerInfo<Coordinates> {
    fn decode<T: Time>(self) -> MergerInfo<T> {
        MergerInfo {
            description: self.description.decode(),
            input_updates: self.input_updates,
            merged_updates: self.merged_updates,
            memory: self.memory,
            file_bytes: self.file_bytes,
            whole_memory: self.whole_memory,
            whole_output_updates: self.whole_output_updates,
            whole_file_bytes: self.whole_file_bytes,
        }
    }
}

unsafe extern "C" fn on_batch(context: *mut c_void, raw: *const sys::keel_batch_info) {
    // SAFETY: `walk` passes its result, and Keel lends the information for the call.
    unsafe { (*context.cast::<Walk<Coordinates>>()).batches.push(BatchInfo::from_raw(&*raw)) }
}

unsafe extern "C" fn on_merger(context: *mut c_void, raw: *const sys::keel_merger_info) {
    // SAFETY: `walk` passes its result, and Keel lends the information for the call.
    let (walk, raw) = unsafe { (&mut *context.cast::<Walk<Coordinates>>(), &*raw) };
    walk.mergers.push(MergerInfo {
        // SAFETY: as above.
        description: unsafe { Description::from_raw(&raw.description) },
        input_updates: raw.input_updates,
        merged_updates: raw.merged_updates,
        memory: raw.memory,
        file_bytes: raw.file_bytes,
        whole_memory: raw.whole_memory,
        whole_output_updates: raw.whole_output_updates,
        whole_file_bytes: raw.whole_file_bytes,
    });
}

handle! {
    /// A reader's claim on a spine. Reads stay exact at times beyond its logical frontier, and batch
    /// boundaries beyond its physical frontier stay. Dropping it ends the claim.
    Hold(keel_hold), sys::keel_hold_close, [Send]
}

/// Where [`Spine::commit`] moves a hold.
pub struct Advance<'a, U: Update> {
    /// One of the spine's own.
    pub hold: &'a mut Hold<U>,
    /// As for [`Hold::advance`].
    pub logical: &'a [U::Time],
    /// As for [`Hold::advance`].
    pub physical: &'a [U::Time],
}

impl<U: Update> Hold<U> {
    /// Moves the hold forward. An empty frontier gives up that claim.
    pub fn advance(&mut self, logical: &[U::Time], physical: &[U::Time]) -> Result<()> {
        let (logical, physical) = (Frontier::new(logical), Frontier::new(physical));
        // SAFETY: the arguments are live.
        call(|| unsafe { sys::keel_hold_advance(self.raw, logical.raw, physical.raw) })
    }
}
