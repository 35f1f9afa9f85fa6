//! The handle through which operators read updates.
//!
//! Differential's operators want `&Key` and `&Val` that last as long as their borrow of the batch,
//! and Keel stores neither as a Rust value. So each handle owns arenas of what its cursors have
//! decoded. A clone starts with none, and operators drop their clones as they finish each piece of
//! work: the decoded copies are of the rows in use, not of the arrangement.

use std::any::{Any, TypeId};
use std::cell::{OnceCell, RefCell};
use std::collections::HashMap;
use std::rc::Rc;

use keel::{Batch, Batcher, Join, Query, Snapshot};
use timely::PartialOrder;
use timely::progress::frontier::AntichainRef;
use timely::progress::{Antichain, Timestamp};
use typed_arena::Arena;

use crate::update::{Row, decode};
use crate::{Layout, OrPanic, runtime};

/// The most updates that stay Rust values. A batch in Keel has a fixed cost of about this many.
pub(crate) const FEW_ROWS: usize = 32;

pub(crate) const ABANDONED: &str = "the checkpoint lacks this arrangement's updates, since its trace \
    had been dropped; keep a handle to a trace that is read after a restart";

/// Updates in Keel, as differential's operators see them.
///
/// The keys and values that its cursors lend stay in memory until it is dropped. Code that keeps a
/// batch and reads it often should read a fresh clone each time.
pub struct KeelBatch<U: Layout> {
    source: Source<U>,
    decoded: OnceCell<Rc<Decoded<U>>>,
}

pub(crate) enum Source<U: Layout> {
    /// Sorted and consolidated.
    Rows(Rc<Vec<Row<U>>>),
    Sealed(Batch<U>),
    Stored(Rc<Stored<U>>),
}

/// Adjacent batches of a snapshot, which Keel reads as one.
pub(crate) struct Stored<U: Layout> {
    pub(crate) snapshot: Snapshot<U>,
    pub(crate) join: Rc<RefCell<Join<U>>>,
    pub(crate) is_abandoned: bool,
    /// `None` where that is the snapshot's own end.
    pub(crate) from: Option<Antichain<U::Time>>,
    pub(crate) through: Option<Antichain<U::Time>>,
}

impl<U: Layout> Stored<U> {
    #[inline]
    pub(crate) fn query(&self) -> Query<'_, U> {
        assert!(!self.is_abandoned, "{ABANDONED}");
        Query { from: self.from.as_deref(), through: self.through.as_deref(), ..Default::default() }
    }

    fn updates(&self) -> u64 {
        let has_reached = |end: &[U::Time], cut: &Antichain<U::Time>| {
            PartialOrder::less_equal(&AntichainRef::new(end), &cut.borrow())
        };
        let is_inside = |end: &[U::Time]| {
            self.through.iter().all(|cut| has_reached(end, cut))
                && !self.from.iter().any(|cut| has_reached(end, cut))
        };
        let batches = self.snapshot.batches().map(|batch| batch.info());
        batches.filter(|batch| is_inside(&batch.description.upper)).map(|batch| batch.updates).sum()
    }
}

pub(crate) struct Decoded<U: Layout> {
    pub(crate) keys: Arena<U::Key>,
    pub(crate) vals: Arena<U::Val>,
}

thread_local! {
    /// For each type of update, a batcher that belongs to no trace.
    static SCRATCH: RefCell<HashMap<TypeId, Box<dyn Any>>> = RefCell::default();
}

impl<U: Layout> KeelBatch<U> {
    #[inline]
    pub(crate) fn new(source: Source<U>) -> Self {
        Self { source, decoded: OnceCell::new() }
    }

    /// Of sorted and consolidated rows. Differential takes an empty batch as no batch.
    pub(crate) fn of_rows(rows: Vec<Row<U>>) -> Option<Self> {
        (!rows.is_empty()).then(|| Self::new(Source::Rows(Rc::new(rows))))
    }

    pub(crate) fn of_sealed(batch: Batch<U>) -> Option<Self> {
        match batch.count() {
            0 => None,
            count if count > FEW_ROWS as u64 => Some(Self::new(Source::Sealed(batch))),
            _ => {
                let mut cursor = batch.cursor(&Query::default()).or_panic("open a cursor");
                let mut rows = Vec::new();
                while !cursor.read().or_panic("read a batch").is_empty() {
                    rows.extend(decode(cursor.lent()));
                }
                Self::of_rows(rows)
            }
        }
    }

    /// The batch, over all times, of what `fill` pushes.
    pub(crate) fn gather(fill: impl FnOnce(&mut Batcher<U>) -> keel::Result<()>) -> Option<Self> {
        let open = || -> Box<dyn Any> {
            let spine = runtime().spine::<U>(&Default::default());
            Box::new(spine.and_then(|spine| spine.batcher()).or_panic("open a batcher"))
        };
        let batch = SCRATCH.with_borrow_mut(|scratch| {
            let batcher = scratch.entry(TypeId::of::<U>()).or_insert_with(open);
            let batcher: &mut Batcher<U> = batcher.downcast_mut().expect("keyed by its type");
            batcher.reset(&[U::Time::minimum()])?;
            fill(batcher)?;
            batcher.seal(&[])
        });
        Self::of_sealed(batch.or_panic("form a batch"))
    }

    pub(crate) fn count(&self) -> u64 {
        match &self.source {
            Source::Rows(rows) => rows.len() as u64,
            Source::Sealed(batch) => batch.count(),
            Source::Stored(stored) => stored.updates(),
        }
    }

    #[inline]
    pub(crate) fn source(&self) -> &Source<U> {
        &self.source
    }

    #[inline]
    pub(crate) fn decoded(&self) -> &Rc<Decoded<U>> {
        self.decoded.get_or_init(|| Rc::new(Decoded { keys: Arena::new(), vals: Arena::new() }))
    }

    /// Keel's cursor, unless the updates are rows.
    pub(crate) fn open(&self) -> Result<keel::Cursor<U>, &Rc<Vec<Row<U>>>> {
        let cursor = match &self.source {
            Source::Rows(rows) => return Err(rows),
            Source::Sealed(batch) => batch.cursor(&Query::default()),
            Source::Stored(stored) => stored.snapshot.cursor(&stored.query()),
        };
        Ok(cursor.or_panic("open a cursor"))
    }
}

impl<U: Layout> Clone for KeelBatch<U> {
    #[inline]
    fn clone(&self) -> Self {
        Self::new(match &self.source {
            Source::Rows(rows) => Source::Rows(Rc::clone(rows)),
            Source::Sealed(batch) => Source::Sealed(batch.clone()),
            Source::Stored(stored) => Source::Stored(Rc::clone(stored)),
        })
    }
}
