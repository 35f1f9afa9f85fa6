//! Differential's cursor, for its own operators.

use differential_dataflow::trace::{Cursor, Navigable};

use crate::batch::Source;
use crate::column_cursor::ColumnCursor;
use crate::update::Row;
use crate::{KeelBatch, Layout};

/// A cursor over a [`KeelBatch`].
pub struct KeelCursor<U: Layout>(Position<U>);

#[expect(clippy::large_enum_variant, reason = "the larger is the usual one, and is not moved")]
enum Position<U: Layout> {
    Rows(RowCursor),
    Columns(ColumnCursor<U>),
}

impl<U: Layout> Navigable for KeelBatch<U> {
    type Cursor = KeelCursor<U>;

    fn cursor(&self) -> KeelCursor<U> {
        KeelCursor(match self.open() {
            Ok(runs) => Position::Columns(ColumnCursor::new(self, runs)),
            Err(_) => Position::Rows(RowCursor::default()),
        })
    }
}

/// The first rows of the current key and of the current pair. Past the key's values, `pair` is the
/// first row of the next key.
#[derive(Default)]
struct RowCursor {
    key: usize,
    pair: usize,
}

#[inline]
fn rows<U: Layout>(batch: &KeelBatch<U>) -> &[Row<U>] {
    let Source::Rows(rows) = batch.source() else { panic!("the cursor is of another batch") };
    rows
}

impl RowCursor {
    #[inline]
    fn get_key<'a, U: Layout>(&self, batch: &'a KeelBatch<U>) -> Option<&'a U::Key> {
        rows(batch).get(self.key).map(|((key, _), ..)| key)
    }

    #[inline]
    fn get_val<'a, U: Layout>(&self, batch: &'a KeelBatch<U>) -> Option<&'a U::Val> {
        let ((key, val), ..) = rows(batch).get(self.pair)?;
        (Some(key) == self.get_key(batch)).then_some(val)
    }

    /// None if the cursor is on no value.
    #[inline]
    fn pair_rows<'a, U: Layout>(&self, batch: &'a KeelBatch<U>) -> &'a [Row<U>] {
        let mut pairs = rows(batch)[self.pair..].chunk_by(|a, b| a.0 == b.0);
        self.get_val(batch).and_then(|_| pairs.next()).unwrap_or(&[])
    }

    #[inline]
    fn map_times<U: Layout>(
        &self,
        batch: &KeelBatch<U>,
        mut logic: impl FnMut(&U::Time, &U::Change),
    ) {
        self.pair_rows(batch).iter().for_each(|(_, time, change)| logic(time, change));
    }

    #[inline]
    fn step_key<U: Layout>(&mut self, batch: &KeelBatch<U>) {
        let key = self.get_key(batch);
        self.pair +=
            rows(batch)[self.pair..].iter().take_while(|row| Some(&row.0.0) == key).count();
        self.key = self.pair;
    }

    #[inline]
    fn seek_key<U: Layout>(&mut self, batch: &KeelBatch<U>, key: &U::Key) {
        self.key += rows(batch)[self.key..].partition_point(|row| row.0.0 < *key);
        self.pair = self.key;
    }

    #[inline]
    fn step_val<U: Layout>(&mut self, batch: &KeelBatch<U>) {
        self.pair += self.pair_rows(batch).len();
    }

    fn seek_val<U: Layout>(&mut self, batch: &KeelBatch<U>, val: &U::Val) {
        let key = self.get_key(batch);
        let is_before = |row: &Row<U>| Some(&row.0.0) == key && row.0.1 < *val;
        self.pair += rows(batch)[self.pair..].partition_point(is_before);
    }

    fn rewind_keys<U: Layout>(&mut self, _batch: &KeelBatch<U>) {
        *self = Self::default();
    }

    #[inline]
    fn rewind_vals<U: Layout>(&mut self, _batch: &KeelBatch<U>) {
        self.pair = self.key;
    }
}

macro_rules! either {
    ($position:expr, $method:ident($($argument:expr),*)) => {
        match $position {
            Position::Rows(cursor) => cursor.$method($($argument),*),
            Position::Columns(cursor) => cursor.$method($($argument),*),
        }
    };
}

impl<U: Layout> Cursor for KeelCursor<U> {
    type Storage = KeelBatch<U>;
    type Key<'a> = &'a U::Key;
    type ValOwn = U::Val;
    type Val<'a> = &'a U::Val;
    type Time = U::Time;
    type TimeGat<'a> = &'a U::Time;
    type Diff = U::Change;
    type DiffGat<'a> = &'a U::Change;
    type KeyContainer = Vec<U::Key>;
    type ValContainer = Vec<U::Val>;
    type TimeContainer = Vec<U::Time>;
    type DiffContainer = Vec<U::Change>;

    #[inline]
    fn key_valid(&self, storage: &KeelBatch<U>) -> bool {
        self.get_key(storage).is_some()
    }

    #[inline]
    fn val_valid(&self, storage: &KeelBatch<U>) -> bool {
        match &self.0 {
            Position::Rows(cursor) => cursor.get_val(storage).is_some(),
            Position::Columns(cursor) => cursor.is_on_val(),
        }
    }

    #[inline]
    fn key<'a>(&self, storage: &'a KeelBatch<U>) -> &'a U::Key {
        self.get_key(storage).expect("the cursor is on a key")
    }

    #[inline]
    fn val<'a>(&self, storage: &'a KeelBatch<U>) -> &'a U::Val {
        self.get_val(storage).expect("the cursor is on a value")
    }

    #[inline]
    fn get_key<'a>(&self, storage: &'a KeelBatch<U>) -> Option<&'a U::Key> {
        either!(&self.0, get_key(storage))
    }

    #[inline]
    fn get_val<'a>(&self, storage: &'a KeelBatch<U>) -> Option<&'a U::Val> {
        either!(&self.0, get_val(storage))
    }

    #[inline]
    fn map_times<L: FnMut(&U::Time, &U::Change)>(&mut self, storage: &KeelBatch<U>, logic: L) {
        either!(&mut self.0, map_times(storage, logic))
    }

    #[inline]
    fn step_key(&mut self, storage: &KeelBatch<U>) {
        either!(&mut self.0, step_key(storage))
    }

    #[inline]
    fn seek_key(&mut self, storage: &KeelBatch<U>, key: &U::Key) {
        either!(&mut self.0, seek_key(storage, key))
    }

    #[inline]
    fn step_val(&mut self, storage: &KeelBatch<U>) {
        either!(&mut self.0, step_val(storage))
    }

    fn seek_val(&mut self, storage: &KeelBatch<U>, val: &U::Val) {
        either!(&mut self.0, seek_val(storage, val))
    }

    fn rewind_keys(&mut self, storage: &KeelBatch<U>) {
        either!(&mut self.0, rewind_keys(storage))
    }

    #[inline]
    fn rewind_vals(&mut self, storage: &KeelBatch<U>) {
        either!(&mut self.0, rewind_vals(storage))
    }
}
