//! Cutting an arrangement down to the keys that an operator is about to visit.
//!
//! Differential's operators seek one key at a time, and each seek must find the next key in every
//! batch. A lookup needs only the key itself, so filters rule out most batches, and Keel overlaps the
//! cache misses of many keys. So when new updates meet a much larger arrangement, their keys are
//! looked up together, and the operator's own logic runs on the small batch of what was found.

use std::rc::Rc;

use differential_dataflow::trace::cursor::cursor_list;
use differential_dataflow::trace::implementations::spine_fueled::SpineBatch;
use differential_dataflow::trace::wrappers::{enter::BatchEnter, frontier::BatchFrontier};
use differential_dataflow::trace::{Cursor, Navigable};
use keel::{Query, Updates};

use crate::batch::Source;
use crate::{KeelBatch, KeelUpdate};

/// Up to this ratio of sizes, stepping through the larger side costs no more than lookups in it.
const MOST_TO_STEP_THROUGH: u64 = 16;

/// A batch that [`JoinInKeel`](crate::JoinInKeel) and [`ReduceInKeel`](crate::ReduceInKeel) take.
pub trait LookUp<K>: Sized {
    /// The number of updates.
    fn updates(&self) -> u64;

    /// A batch with all the updates of `keys`, and perhaps others; `None` only if they have none.
    fn look_up(&self, keys: &[&K]) -> Option<Self>;
}

impl<U: KeelUpdate> LookUp<U::Key> for KeelBatch<U> {
    fn updates(&self) -> u64 {
        KeelBatch::updates(self)
    }

    fn look_up(&self, keys: &[&U::Key]) -> Option<Self> {
        Self::gather(|batcher| {
            let (keys, mut pushed) = (keys.iter().copied(), Ok(()));
            let push = |_, updates: Updates<'_, U>| {
                if pushed.is_ok() {
                    pushed = batcher.push_lent(updates);
                }
            };
            match self.source() {
                Source::Batch(batch) => batch.lookup(keys, &Query::default(), push),
                Source::Through(snapshot, upper) => snapshot.lookup(
                    keys,
                    &Query { through: Some(upper), ..Default::default() },
                    push,
                ),
            }?;
            pushed
        })
    }
}

impl<K, B: LookUp<K>, T> LookUp<K> for BatchEnter<B, T> {
    fn updates(&self) -> u64 {
        self.inner().updates()
    }

    fn look_up(&self, keys: &[&K]) -> Option<Self> {
        self.inner().look_up(keys).map(Self::make_from)
    }
}

/// It does not show its frontiers, so it cannot be rebuilt around a smaller batch.
impl<K, B: LookUp<K> + Clone, T: Clone> LookUp<K> for BatchFrontier<B, T> {
    fn updates(&self) -> u64 {
        self.inner().updates()
    }

    fn look_up(&self, _keys: &[&K]) -> Option<Self> {
        Some(self.clone())
    }
}

/// A stock batch stays whole.
impl<K, B: SpineBatch> LookUp<K> for Rc<B> {
    fn updates(&self) -> u64 {
        self.len() as u64
    }

    fn look_up(&self, _keys: &[&K]) -> Option<Self> {
        Some(Rc::clone(self))
    }
}

/// Cuts `large` down to the keys of `small`, if that is worth doing.
pub(crate) fn narrow<K, Large, Small>(large: &mut Vec<Large>, small: &[Small])
where
    K: 'static,
    Large: LookUp<K>,
    Small: LookUp<K> + Clone + Navigable<Cursor: for<'a> Cursor<Key<'a> = &'a K>>,
{
    let most = small.iter().map(LookUp::updates).sum::<u64>().saturating_mul(MOST_TO_STEP_THROUGH);
    if large.iter().map(LookUp::updates).sum::<u64>() <= most {
        return;
    }
    let (mut cursor, storage) = cursor_list(small.to_vec());
    let mut keys = Vec::new();
    while let Some(key) = cursor.get_key(&storage) {
        keys.push(key);
        cursor.step_key(&storage);
    }
    *large = large.iter().filter_map(|batch| batch.look_up(&keys)).collect();
}
