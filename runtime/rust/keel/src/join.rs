//! Joins: every match of many keys, as columns, in no order and not consolidated.

use std::marker::PhantomData;
use std::slice;

use keel_sys as sys;

use crate::callback::{Callback, call, free, receive};
use crate::updates::Column;
use crate::{Batch, Query, Result, Snapshot, Spine, Update, Updates, sized};

/// Working space for joins with one spine's snapshots, one after another. It is the cheapest way to
/// read a spine by key, and needs diffs that commute.
///
/// ```
/// # use keel::{Columns, Query, Runtime, Spine};
/// # let runtime = Runtime::open(&Default::default())?;
/// # let edges: Spine<(u32, u32, u64, i64)> = runtime.spine(&Default::default())?;
/// # let (mut updates, mut batcher) = (Columns::new(), edges.batcher()?);
/// # updates.push(&7, &8, &0, &1);
/// # batcher.push(&updates)?;
/// # edges.commit(&mut batcher, &[1], None)?;
/// let (mut join, mut found) = (edges.join()?, Vec::new());
/// let mut joining = join.keys(&edges.snapshot()?, &[3, 7], &Query::default())?;
/// while let Some(matches) = joining.step(0)? {
///     for (row, &probe) in matches.probe.iter().enumerate() {
///         found.push((probe, matches.updates.val(row)));
///     }
/// }
/// assert_eq!(found, [(1, 8)]);
/// # Ok::<(), keel::Error>(())
/// ```
pub struct Join<U> {
    raw: *mut sys::keel_join,
    /// Keel borrows these until the join is stopped.
    keys: Column,
    datums: Vec<sys::keel_datum>,
    update: PhantomData<fn(U) -> U>,
}

// SAFETY: any one thread at a time may use a join, and the datums point into its own keys.
unsafe impl<U> Send for Join<U> {}

impl<U> Drop for Join<U> {
    fn drop(&mut self) {
        // SAFETY: the handle is ours, and closing it reads no key.
        unsafe { free(sys::keel_join_close, self.raw, Callback::Confined) }
    }
}

impl<U: Update> Spine<U> {
    /// Opens a [`Join`], which is charged to this spine and may outlive it.
    pub fn join(&self) -> Result<Join<U>> {
        // SAFETY: the spine is live.
        let raw = receive(|out| unsafe { sys::keel_join_open(out, self.raw) })?;
        Ok(Join { raw, keys: Column::default(), datums: Vec::new(), update: PhantomData })
    }
}

impl<U: Update> Join<U> {
    /// Starts a join of `keys`, which may repeat. `query` may bound times, and not keys.
    pub fn keys<'k>(
        &mut self,
        snapshot: &Snapshot<U>,
        keys: impl IntoIterator<Item = &'k U::Key>,
        query: &Query<'_, U>,
    ) -> Result<Joining<'_, U>> {
        self.keys.truncate(0);
        self.datums.clear();
        let count = keys.into_iter().map(|key| self.keys.push(key)).count();
        let keys = self.keys.lend::<U::Key>(&mut self.datums);
        query.lend(|query| {
            // SAFETY: only a `Joining` steps, and it borrows `self`, so the keys stay as they are.
            call(|| unsafe { sys::keel_join_keys(self.raw, snapshot.raw, keys, count, query) })
        })?;
        Ok(Joining::new(self))
    }

    /// The same for the key of each row of a batch, of any spine.
    pub fn batch<P: Update<Key = U::Key>>(
        &mut self,
        snapshot: &Snapshot<U>,
        probes: &Batch<P>,
        query: &Query<'_, U>,
    ) -> Result<Joining<'_, U, P>> {
        query.lend(|query| {
            // SAFETY: the handles are live, and the join takes its own references.
            call(|| unsafe { sys::keel_join_batch(self.raw, snapshot.raw, probes.raw, query) })
        })?;
        Ok(Joining::new(self))
    }
}

/// A join that has started. Dropping it stops the join, done or not.
pub struct Joining<'j, U, P = U> {
    join: &'j mut Join<U>,
    lent: sys::keel_matches,
    probes: PhantomData<fn(P) -> P>,
}

/// What one step of a join found. One pair may come several times, with diffs that cancel.
#[non_exhaustive]
pub struct Matches<'a, U, P = U> {
    /// The updates that matched.
    pub updates: Updates<'a, U>,
    /// For each, the index of its key among those given, or of its row in `probes`.
    pub probe: &'a [usize],
    /// When a batch is joined, the rows of it that this step is at.
    pub probes: Updates<'a, P>,
}

impl<'j, U: Update, P: Update> Joining<'j, U, P> {
    fn new(join: &'j mut Join<U>) -> Self {
        Self { join, lent: sized!(keel_matches, more: true), probes: PhantomData }
    }

    /// Goes on until it has read `limit` rows or searched for about as many keys; 0 means the most,
    /// 2,048. A step may find nothing. Once the join is done it gives `None`.
    #[inline]
    pub fn step(&mut self, limit: usize) -> Result<Option<Matches<'_, U, P>>> {
        if !self.lent.more {
            return Ok(None);
        }
        // SAFETY: the join is live.
        call(|| unsafe { sys::keel_join_step(&mut self.lent, self.join.raw, limit) })
            .inspect_err(|_| self.lent.more = true)?;
        // SAFETY: the arrays last until the next call on the join, which needs `&mut self`.
        Ok(Some(unsafe {
            Matches {
                updates: Updates::from_raw(&self.lent.updates),
                probe: slice::from_raw_parts(self.lent.probe, self.lent.updates.count),
                probes: Updates::from_raw(&self.lent.probes),
            }
        }))
    }
}

impl<U, P> Drop for Joining<'_, U, P> {
    fn drop(&mut self) {
        // Where that is refused, the next start or the close stops it.
        _ = call(|| {
            // SAFETY: the join is live.
            unsafe { sys::keel_join_stop(self.join.raw) };
            sys::KEEL_OK
        });
    }
}
