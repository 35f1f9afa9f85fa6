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

use differential_dataflow::trace::Navigable;
use keel::{Batch, Batcher, Query, Snapshot};
use timely::progress::Timestamp;
use typed_arena::Arena;

use crate::{KeelCursor, KeelUpdate, OrPanic, runtime};

/// Updates in Keel, as differential's operators see them.
///
/// The keys and values that its cursors lend stay in memory until it is dropped. Code that keeps a
/// batch and reads it often should read a fresh clone each time.
pub struct KeelBatch<U: KeelUpdate> {
    source: Source<U>,
    updates: u64,
    decoded: OnceCell<Rc<Decoded<U>>>,
}

pub(crate) enum Source<U: KeelUpdate> {
    Batch(Batch<U>),
    /// A snapshot's batches up to a boundary, which Keel reads as one.
    Through(Snapshot<U>, Vec<U::Time>),
}

pub(crate) struct Decoded<U: KeelUpdate> {
    pub(crate) keys: Arena<U::Key>,
    pub(crate) vals: Arena<U::Val>,
}

thread_local! {
    /// For each type of update, a batcher that belongs to no trace.
    static SCRATCH: RefCell<HashMap<TypeId, Box<dyn Any>>> = RefCell::default();
}

impl<U: KeelUpdate> KeelBatch<U> {
    pub(crate) fn new(source: Source<U>, updates: u64) -> Self {
        Self { source, updates, decoded: OnceCell::new() }
    }

    /// Differential takes an empty batch as no batch.
    pub(crate) fn unless_empty(batch: Batch<U>) -> Option<Self> {
        let updates = batch.info().updates;
        (updates > 0).then(|| Self::new(Source::Batch(batch), updates))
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
        Self::unless_empty(batch.or_panic("form a batch"))
    }

    pub(crate) fn updates(&self) -> u64 {
        self.updates
    }

    pub(crate) fn source(&self) -> &Source<U> {
        &self.source
    }

    #[inline]
    pub(crate) fn decoded(&self) -> &Rc<Decoded<U>> {
        self.decoded.get_or_init(|| Rc::new(Decoded { keys: Arena::new(), vals: Arena::new() }))
    }

    pub(crate) fn open(&self) -> keel::Cursor<U> {
        match &self.source {
            Source::Batch(batch) => batch.cursor(&Query::default()),
            Source::Through(snapshot, upper) => {
                snapshot.cursor(&Query { through: Some(upper), ..Default::default() })
            }
        }
        .or_panic("open a cursor")
    }
}

impl<U: KeelUpdate> Clone for KeelBatch<U> {
    fn clone(&self) -> Self {
        let source = match &self.source {
            Source::Batch(batch) => Source::Batch(batch.clone()),
            Source::Through(snapshot, upper) => Source::Through(snapshot.clone(), upper.clone()),
        };
        Self::new(source, self.updates)
    }
}

impl<U: KeelUpdate> Navigable for KeelBatch<U> {
    type Cursor = KeelCursor<U>;

    fn cursor(&self) -> KeelCursor<U> {
        KeelCursor::new(self)
    }
}
