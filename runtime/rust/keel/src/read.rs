//! Snapshots, cursors and lookups.

use std::ffi::c_void;
use std::marker::PhantomData;
use std::ptr;

use keel_sys as sys;

use crate::callback::{Callback, call, free, receive, within};
use crate::error::PanicTrap;
use crate::time::{self, Frontier};
use crate::updates::{Column, from_datum, lend_range, to_datum};
use crate::{Batch, Description, Result, Update, Updates, handle, sized};

/// Narrows a read. What merging has made unanswerable fails with
/// [`Compacted`](crate::ErrorKind::Compacted).
pub struct Query<'a, U: Update> {
    /// Only keys from this one on. Not for lookups.
    pub key_from: Option<&'a U::Key>,
    /// Only keys before this one. Not for lookups.
    pub key_before: Option<&'a U::Key>,
    /// Only the batches up to this boundary.
    pub through: Option<&'a [U::Time]>,
    /// Only the changes at times beyond this frontier.
    pub from: Option<&'a [U::Time]>,
    /// Only the changes at times not beyond this frontier.
    pub to: Option<&'a [U::Time]>,
    /// The contents at this time: one update for each pair.
    pub as_of: Option<&'a U::Time>,
}

impl<U: Update> Default for Query<'_, U> {
    fn default() -> Self {
        Self { key_from: None, key_before: None, through: None, from: None, to: None, as_of: None }
    }
}

impl<'a, U: Update> Query<'a, U> {
    /// The contents at `time`.
    pub fn as_of(time: &'a U::Time) -> Self {
        Self { as_of: Some(time), ..Self::default() }
    }

    #[inline]
    pub(crate) fn lend<R>(&self, borrower: impl FnOnce(*const sys::keel_query) -> R) -> R {
        let Self {
            key_from: None,
            key_before: None,
            through: None,
            from: None,
            to: None,
            as_of: None,
        } = self
        else {
            return self.lend_narrowing(borrower);
        };
        borrower(ptr::null())
    }

    fn lend_narrowing<R>(&self, borrower: impl FnOnce(*const sys::keel_query) -> R) -> R {
        let frontiers = [self.through, self.from, self.to].map(|times| times.map(Frontier::new));
        let [through, from, to] =
            frontiers.each_ref().map(|f| f.as_ref().map(|f| f.raw).unwrap_or_default());
        let as_of = self.as_of.map(time::to_raw);
        lend_range(self.key_from, self.key_before, |key_from, key_before| {
            borrower(&sized!(
                keel_query,
                key_from: key_from,
                key_before: key_before,
                through: through,
                from: from,
                to: to,
                as_of: as_of.as_ref().map_or(ptr::null(), ptr::from_ref),
            ))
        })
    }
}

handle! {
    /// A spine's batches at one instant. It never changes, and may outlive the spine and the runtime.
    Snapshot(keel_snapshot), sys::keel_snapshot_release, [Send, Sync]
}

impl<U> Clone for Snapshot<U> {
    fn clone(&self) -> Self {
        // SAFETY: retaining a live snapshot gives us another reference.
        unsafe { Self::from_raw(sys::keel_snapshot_retain(self.raw)) }
    }
}

/// The updates of one key, as `(val, time, diff)`.
type History<U> = Vec<(<U as Update>::Val, <U as Update>::Time, <U as Update>::Diff)>;

impl<U: Update> Snapshot<U> {
    /// Becomes a current snapshot. Writes nothing shared if the batches are the same.
    pub fn refresh(&mut self) -> Result<()> {
        // SAFETY: the call swaps our reference for another, or leaves it.
        call(|| unsafe { sys::keel_snapshot_refresh(&mut self.raw) })
    }

    /// The times it covers.
    pub fn description(&self) -> Description<U::Time> {
        // SAFETY: the description is borrowed from the snapshot.
        unsafe { Description::from_raw(&sys::keel_snapshot_description(self.raw)) }
    }

    /// Its batches, oldest first.
    pub fn batches(&self) -> impl ExactSizeIterator<Item = Batch<U>> {
        // SAFETY: the snapshot is live, and we take our own reference to each batch it lends.
        unsafe {
            (0..sys::keel_snapshot_batch_count(self.raw)).map(|index| {
                Batch::from_raw(sys::keel_batch_retain(sys::keel_snapshot_batch(self.raw, index)))
            })
        }
    }

    /// Opens a cursor on the first value of the first key.
    pub fn cursor(&self, query: &Query<'_, U>) -> Result<Cursor<U>> {
        // SAFETY: the arguments are live, and the cursor is ours.
        query.lend(|query| unsafe {
            Cursor::open(|out| sys::keel_cursor_open(out, self.raw, query))
        })
    }

    /// Opens one on no key, having read no row, for a host that begins with a seek or from the end.
    pub fn unplaced_cursor(&self, query: &Query<'_, U>) -> Result<Cursor<U>> {
        // SAFETY: the arguments are live, and the cursor is ours.
        query.lend(|query| unsafe {
            let mut query = query.as_ref().copied().unwrap_or(sized!(keel_query));
            query.start = sys::KEEL_START_NOWHERE.into();
            Cursor::open(|out| sys::keel_cursor_open(out, self.raw, &query))
        })
    }

    /// Looks up `keys` together, which is much faster than one by one. `on_updates` gets the index
    /// of a key and its updates: never for an absent key, and several times in a row for a large
    /// one. If it panics, the panic resumes once Keel has returned.
    pub fn lookup<'k, F: FnMut(usize, Updates<'_, U>)>(
        &self,
        keys: impl IntoIterator<Item = &'k U::Key>,
        query: &Query<'_, U>,
        on_updates: F,
    ) -> Result<()> {
        // SAFETY: the snapshot is live.
        unsafe { lookup(sys::keel_snapshot_lookup, self.raw, keys, query, on_updates) }
    }

    /// The updates of one key, as `(val, time, diff)`.
    pub fn get(&self, key: &U::Key, query: &Query<'_, U>) -> Result<History<U>> {
        let mut history = Vec::new();
        self.lookup([key], query, |_, updates| {
            let rows = 0..updates.len();
            history
                .extend(rows.map(|row| (updates.val(row), updates.time(row), updates.diff(row))));
        })?;
        Ok(history)
    }
}

type Lookup<H> = unsafe extern "C" fn(
    *mut H,
    sys::keel_column,
    usize,
    *const sys::keel_query,
    sys::keel_lookup_fn,
    *mut c_void,
) -> sys::keel_status;

/// # Safety
///
/// `subject` is a live handle in the shape of `U`.
unsafe fn lookup<'k, H, U: Update, F: FnMut(usize, Updates<'_, U>)>(
    function: Lookup<H>,
    subject: *mut H,
    keys: impl IntoIterator<Item = &'k U::Key>,
    query: &Query<'_, U>,
    on_updates: F,
) -> Result<()> {
    let (mut column, mut datums) = (Column::default(), Vec::new());
    let count = keys.into_iter().map(|key| column.push(key)).count();
    let keys = column.lend::<U::Key>(&mut datums);
    let mut context = (on_updates, PanicTrap::default());
    let raw_context = (&raw mut context).cast();
    // SAFETY: the keys have the subject's shape, and the context is what `found` expects.
    let status = query.lend(|query| unsafe {
        let found = Some(found::<U, F> as _);
        call(|| {
            within(Callback::Lookup, || function(subject, keys, count, query, found, raw_context))
        })
    });
    context.1.resume();
    status
}

unsafe extern "C" fn found<U: Update, F: FnMut(usize, Updates<'_, U>)>(
    context: *mut c_void,
    index: usize,
    updates: *const sys::keel_updates,
) {
    // SAFETY: `lookup` passes its context.
    let (on_updates, trap) = unsafe { &mut *context.cast::<(F, PanicTrap)>() };
    // SAFETY: Keel lends the updates for the call.
    trap.run(|| on_updates(index, unsafe { Updates::from_raw(&*updates) }));
}

impl<U: Update> Batch<U> {
    /// As [`Snapshot::lookup`].
    pub fn lookup<'k, F: FnMut(usize, Updates<'_, U>)>(
        &self,
        keys: impl IntoIterator<Item = &'k U::Key>,
        query: &Query<'_, U>,
        on_updates: F,
    ) -> Result<()> {
        // SAFETY: the batch is live.
        unsafe { lookup(sys::keel_batch_lookup, self.raw, keys, query, on_updates) }
    }

    /// Opens a cursor on the first value of the first key.
    pub fn cursor(&self, query: &Query<'_, U>) -> Result<Cursor<U>> {
        // SAFETY: the arguments are live, and the cursor is ours.
        query.lend(|query| unsafe {
            Cursor::open(|out| sys::keel_cursor_open_batch(out, self.raw, query))
        })
    }
}

/// A position among consolidated updates, for one thread at a time. It keeps alive what it reads.
///
/// What it lends lasts until its next move:
///
/// ```compile_fail,E0499
/// fn stale(cursor: &mut keel::Cursor<(u64, u64, u64, i64)>) -> keel::Result<u64> {
///     let run = cursor.read()?;
///     cursor.rewind()?;
///     Ok(run.key(0))
/// }
/// ```
pub struct Cursor<U> {
    raw: *mut sys::keel_cursor,
    /// What the latest call lent. Every call that takes `&mut self` first empties it.
    lent: sys::keel_updates,
    scratch: Vec<u8>,
    update: PhantomData<fn(U) -> U>,
}

// SAFETY: any one thread at a time may use a cursor.
unsafe impl<U> Send for Cursor<U> {}

impl<U> Drop for Cursor<U> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and nothing borrows it.
        unsafe { free(sys::keel_cursor_close, self.raw, Callback::Confined) }
    }
}

type Step = unsafe extern "C" fn(*mut sys::keel_cursor) -> sys::keel_status;
type Seek = unsafe extern "C" fn(*mut sys::keel_cursor, sys::keel_datum) -> sys::keel_status;
type Lend = unsafe extern "C" fn(*mut sys::keel_updates, *mut sys::keel_cursor) -> sys::keel_status;

impl<U: Update> Cursor<U> {
    /// # Safety
    ///
    /// `function` opens a cursor in the shape of `U`.
    unsafe fn open(
        function: impl FnOnce(&mut *mut sys::keel_cursor) -> sys::keel_status,
    ) -> Result<Self> {
        let raw = receive(function)?;
        Ok(Self { raw, lent: Default::default(), scratch: Vec::new(), update: PhantomData })
    }

    #[inline]
    fn step(&mut self, step: Step) -> Result<()> {
        self.lent.count = 0;
        // SAFETY: the cursor is live.
        call(|| unsafe { step(self.raw) })
    }

    #[inline]
    fn seek(&mut self, seek: Seek, to: &impl crate::Data) -> Result<()> {
        self.lent.count = 0;
        // SAFETY: the cursor and the datum are live, and Keel checks the datum's kind.
        call(|| unsafe { seek(self.raw, to_datum(to, &mut self.scratch)) })
    }

    #[inline]
    fn lend(&mut self, lend: Lend) -> Result<Updates<'_, U>> {
        // SAFETY: the cursor is live.
        call(|| unsafe { lend(&mut self.lent, self.raw) }).inspect_err(|_| self.lent.count = 0)?;
        Ok(self.lent())
    }

    /// The key that the cursor is on.
    #[inline]
    pub fn key(&self) -> Option<U::Key> {
        // SAFETY: the cursor is live, and keeps the key's batch alive.
        unsafe {
            sys::keel_cursor_has_key(self.raw).then(|| from_datum(sys::keel_cursor_key(self.raw)))
        }
    }

    /// The value that the cursor is on.
    #[inline]
    pub fn val(&self) -> Option<U::Val> {
        // SAFETY: the cursor is live, and keeps the value's batch alive.
        unsafe {
            sys::keel_cursor_has_val(self.raw).then(|| from_datum(sys::keel_cursor_val(self.raw)))
        }
    }

    /// Moves to the first value of the next key.
    pub fn step_key(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_step_key)
    }

    /// Moves, forwards or backwards, to the first value of the first key `>= key`.
    pub fn seek_key(&mut self, key: &U::Key) -> Result<()> {
        self.seek(sys::keel_cursor_seek_key, key)
    }

    /// Moves to the first value of `key` itself, or else to no key, and says which. It uses the
    /// filters, so an absent key costs far less than with [`seek_key`](Self::seek_key).
    pub fn find_key(&mut self, key: &U::Key) -> Result<bool> {
        self.seek(sys::keel_cursor_find_key, key)?;
        // SAFETY: the cursor is live.
        Ok(unsafe { sys::keel_cursor_has_key(self.raw) })
    }

    /// Moves to the first value of the first key.
    pub fn rewind(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_rewind)
    }

    /// Moves to the key's next value. Past the last, the cursor stays on the key.
    pub fn step_val(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_step_val)
    }

    /// Moves to the key's first value `>= val`.
    pub fn seek_val(&mut self, val: &U::Val) -> Result<()> {
        self.seek(sys::keel_cursor_seek_val, val)
    }

    /// Moves to the key's first value.
    pub fn rewind_vals(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_rewind_vals)
    }

    /// Moves to the last value of the previous key. Moves in both directions may be mixed.
    pub fn step_key_back(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_step_key_back)
    }

    /// Moves to the last value of the last key `<= key`.
    pub fn seek_key_back(&mut self, key: &U::Key) -> Result<()> {
        self.seek(sys::keel_cursor_seek_key_back, key)
    }

    /// Moves to the last value of the last key.
    pub fn last_key(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_last_key)
    }

    /// Moves to the key's previous value. Before the first, the cursor stays on the key.
    pub fn step_val_back(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_step_val_back)
    }

    /// Moves to the key's last value `<= val`.
    pub fn seek_val_back(&mut self, val: &U::Val) -> Result<()> {
        self.seek(sys::keel_cursor_seek_val_back, val)
    }

    /// Moves to the key's last value.
    pub fn last_val(&mut self) -> Result<()> {
        self.step(sys::keel_cursor_last_val)
    }

    /// The updates of the current pair; none if the cursor is on no value.
    pub fn updates(&mut self) -> Result<Updates<'_, U>> {
        self.lend(sys::keel_cursor_updates)
    }

    /// A run of whole pairs from the current one on; empty at the end. Runs are short after a seek
    /// and grow to some thousands. The cursor is then on no key: read again, or seek.
    pub fn read(&mut self) -> Result<Updates<'_, U>> {
        self.lend(sys::keel_cursor_read)
    }

    /// What [`updates`](Self::updates) or [`read`](Self::read) lent, if it was the latest move.
    #[inline]
    pub fn lent(&self) -> Updates<'_, U> {
        // SAFETY: the columns last until the next move, which needs `&mut self`.
        unsafe { Updates::from_raw(&self.lent) }
    }
}
