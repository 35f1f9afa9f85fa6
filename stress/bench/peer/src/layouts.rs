//! The batch types, and how each is built from a sorted round.
//!
//! A round has one time and is sealed at once, so it is sorted in place and handed straight to the
//! builder. That spares the peer the chunking and merging of its general batcher.

use std::rc::Rc;

use differential_dataflow::trace::chunk::{vec::VecChunk, Chunk, ChunkBatch};
use differential_dataflow::trace::implementations::ord_neu::{OrdValBatch, OrdValBuilder};
use differential_dataflow::trace::implementations::spine_fueled::SpineBatch;
use differential_dataflow::trace::implementations::{OffsetList, SliceContainer, Vector};
use differential_dataflow::trace::{Builder, Cursor, Navigable};
use timely::container::{PushInto, SizableContainer};

use crate::harness::{Digest, Round};
use crate::live::{self, Column};

pub type Update<K> = ((K, u64), u64, i64);
pub type KeyRef<'a, L> = <<L as Layout>::Cursor as Cursor>::Key<'a>;

pub trait Layout: 'static {
    type Key: Ord + Copy;
    type Batch: SpineBatch<Time = u64> + Navigable<Cursor = Self::Cursor> + Clone;
    type Cursor: Cursor<Storage = Self::Batch, ValOwn = u64, Diff = i64>;

    fn keys(round: &Round) -> impl Iterator<Item = Self::Key>;
    /// Drains sorted, consolidated updates into a batch.
    fn build(updates: &mut Vec<Update<Self::Key>>) -> Option<Self::Batch>;
    fn digest(digest: &mut Digest, key: KeyRef<'_, Self>, val: u64, diff: i64);
    /// Conversions for the rows that read, all of which have integer keys.
    fn to_integer(key: KeyRef<'_, Self>) -> u64;
    fn from_integer(key: &u64) -> KeyRef<'_, Self>;
}

/// The parts of a layout that follow from its keys being integers.
macro_rules! integer_keys {
    () => {
        type Key = u64;

        fn keys(round: &Round) -> impl Iterator<Item = u64> {
            round.integer_keys().iter().copied()
        }

        fn digest(digest: &mut Digest, key: &u64, val: u64, diff: i64) {
            digest.add_integer(*key, val, diff);
        }

        fn to_integer(key: &u64) -> u64 {
            *key
        }

        fn from_integer(key: &u64) -> &u64 {
            key
        }
    };
}

/// The batches of `OrdValSpine`.
pub struct OrdIntegers;

impl Layout for OrdIntegers {
    integer_keys!();
    type Batch = Rc<OrdValBatch<Vector<Update<u64>>>>;
    type Cursor = <Self::Batch as Navigable>::Cursor;

    fn build(updates: &mut Vec<Update<u64>>) -> Option<Self::Batch> {
        let mut builder = OrdValBuilder::with_capacity(updates.len(), updates.len(), updates.len());
        builder.push(updates);
        builder.done().map(Rc::new)
    }
}

/// The batches of `ChunkSpine`.
pub struct Chunks;

type Rows = VecChunk<u64, u64, u64, i64>;

impl Layout for Chunks {
    integer_keys!();
    type Batch = Rc<ChunkBatch<Rows>>;
    type Cursor = <Self::Batch as Navigable>::Cursor;

    fn build(updates: &mut Vec<Update<u64>>) -> Option<Self::Batch> {
        let fill = |piece: &[Update<u64>]| {
            let mut chunk = Rows::default();
            if piece.len() == Rows::TARGET {
                chunk.ensure_capacity(&mut None);
            }
            piece.iter().for_each(|update| chunk.push_into(*update));
            chunk
        };
        let chunks: Vec<Rows> = updates.chunks(Rows::TARGET).map(fill).collect();
        updates.clear();
        (!chunks.is_empty()).then(|| Rc::new(ChunkBatch::new(chunks)))
    }
}

/// A key borrowed from the input, so that sorting a round allocates nothing.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub struct Bytes(&'static [u8]);

impl PushInto<Bytes> for SliceContainer<u8> {
    fn push_into(&mut self, key: Bytes) {
        self.push_into(key.0);
    }
}

impl PartialEq<Bytes> for [u8] {
    fn eq(&self, key: &Bytes) -> bool {
        self == key.0
    }
}

/// `OrdValSpine` with its keys in a `SliceContainer`.
pub struct OrdBytes;

impl Layout for OrdBytes {
    type Key = Bytes;
    type Batch = Rc<OrdValBatch<(SliceContainer<u8>, Vec<u64>, Vec<u64>, Vec<i64>, OffsetList)>>;
    type Cursor = <Self::Batch as Navigable>::Cursor;

    fn keys(round: &Round) -> impl Iterator<Item = Bytes> {
        round.byte_keys().map(Bytes)
    }

    fn build(updates: &mut Vec<Update<Bytes>>) -> Option<Self::Batch> {
        let mut builder = OrdValBuilder::with_capacity(updates.len(), updates.len(), updates.len());
        builder.push(updates);
        builder.done().map(Rc::new)
    }

    fn digest(digest: &mut Digest, key: &[u8], val: u64, diff: i64) {
        digest.add_bytes(key, val, diff);
    }

    fn to_integer(_key: &[u8]) -> u64 {
        unreachable!("no row scans byte keys")
    }

    fn from_integer(_key: &u64) -> &[u8] {
        unreachable!("no row looks up byte keys")
    }
}

/// Makes a layout of integers serve the rows on a live spine.
macro_rules! live_integers {
    ($layout:ty) => {
        impl live::Layout for $layout {
            type Item = u64;
            type Batch = <Self as Layout>::Batch;
            type Cursor = <Self as Layout>::Cursor;

            fn items(column: Column<'_>) -> impl Iterator<Item = u64> {
                column.integers()
            }

            fn build(updates: &mut Vec<Update<u64>>) -> Option<Self::Batch> {
                <Self as Layout>::build(updates)
            }

            fn find(cursor: &mut Self::Cursor, batch: &Self::Batch, key: u64) -> bool {
                cursor.seek_key(batch, &key);
                cursor.get_key(batch) == Some(&key)
            }

            fn fold_key(key: &u64) -> u64 {
                *key
            }

            fn fold_val(val: &u64) -> u64 {
                *val
            }
        }
    };
}

live_integers!(OrdIntegers);
live_integers!(Chunks);

/// `OrdValSpine` with its keys and its values in `SliceContainer`s.
pub struct OrdTexts;

type Texts = SliceContainer<u8>;

impl live::Layout for OrdTexts {
    type Item = Bytes;
    type Batch = Rc<OrdValBatch<(Texts, Texts, Vec<u64>, Vec<i64>, OffsetList)>>;
    type Cursor = <Self::Batch as Navigable>::Cursor;

    fn items(column: Column<'_>) -> impl Iterator<Item = Bytes> {
        column.texts().map(Bytes)
    }

    fn build(updates: &mut Vec<live::Update<Bytes>>) -> Option<Self::Batch> {
        let mut builder = OrdValBuilder::with_capacity(updates.len(), updates.len(), updates.len());
        builder.push(updates);
        builder.done().map(Rc::new)
    }

    fn find(cursor: &mut Self::Cursor, batch: &Self::Batch, key: Bytes) -> bool {
        cursor.seek_key(batch, key.0);
        cursor.get_key(batch) == Some(key.0)
    }

    fn fold_key(key: &[u8]) -> u64 {
        live::fold(key)
    }

    fn fold_val(val: &[u8]) -> u64 {
        live::fold(val)
    }
}
