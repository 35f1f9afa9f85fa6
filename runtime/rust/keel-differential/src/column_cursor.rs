//! A cursor that steps in Rust over runs of columns that Keel lends.

use std::cell::Cell;
use std::ptr::NonNull;
use std::rc::Rc;

use crate::batch::Decoded;
use crate::{KeelBatch, Layout, OrPanic};

/// A run holds whole pairs, but may end inside a key. It is empty only past the last update.
pub(crate) struct ColumnCursor<U: Layout> {
    runs: keel::Cursor<U>,
    /// In the run, the first row of the current pair; past the key's values, that of the next key.
    row: usize,
    /// The first row of the current key, if that is in this run.
    key_row: Option<usize>,
    on_val: bool,
    /// Owns what `key` and `val` point to.
    decoded: Rc<Decoded<U>>,
    key: Option<NonNull<U::Key>>,
    /// Decoded when it is first asked for.
    val: Cell<Option<NonNull<U::Val>>>,
}

impl<U: Layout> ColumnCursor<U> {
    pub(crate) fn new(batch: &KeelBatch<U>, runs: keel::Cursor<U>) -> Self {
        let mut cursor = Self {
            runs,
            row: 0,
            key_row: None,
            on_val: false,
            decoded: Rc::clone(batch.decoded()),
            key: None,
            val: Cell::new(None),
        };
        cursor.read();
        cursor.enter_key();
        cursor
    }

    fn read(&mut self) {
        self.runs.read().or_panic("read a batch");
        self.row = 0;
        self.key_row = None;
    }

    /// Takes `row` as the start of a key.
    #[inline]
    fn enter_key(&mut self) {
        let run = self.runs.lent();
        self.key =
            (!run.is_empty()).then(|| NonNull::from(&*self.decoded.keys.alloc(run.key(self.row))));
        self.key_row = Some(self.row);
        self.enter_val(self.key.is_some());
    }

    #[inline]
    fn enter_val(&mut self, on_val: bool) {
        self.on_val = on_val;
        self.val.set(None);
    }

    #[inline]
    fn current_key(&self) -> Option<&U::Key> {
        // SAFETY: `decoded` owns the key, and an arena neither moves nor changes its contents.
        self.key.map(|key| unsafe { key.as_ref() })
    }

    /// Reads the next run, and stays on a value if that starts with the current key.
    fn read_within_key(&mut self) {
        self.read();
        let run = self.runs.lent();
        self.enter_val(!run.is_empty() && self.current_key() == Some(&run.key(0)));
    }

    /// The row after the current pair.
    #[inline]
    fn pair_end(&self) -> usize {
        let (run, row) = (self.runs.lent(), self.row);
        (row + 1..run.len())
            .find(|&next| !run.same_key(row, next) || !run.same_val(row, next))
            .unwrap_or(run.len())
    }

    /// Moves to `row`, which is later in the run or just past it.
    #[inline]
    fn step_to(&mut self, row: usize) {
        let run = self.runs.lent();
        if row < run.len() {
            self.enter_val(run.same_key(self.row, row));
            self.row = row;
        } else {
            self.read_within_key();
        }
    }

    /// Puts Keel's own cursor on the first value of the current key.
    fn return_to_key(&mut self) {
        let key = self.current_key().expect("the cursor is on a key").clone();
        self.runs.seek_key(&key).or_panic("seek");
    }

    /// Whether what this cursor has decoded lives as long as `storage`. If a caller passes another
    /// handle than the one it took the cursor from, that handle needs copies of its own.
    #[inline]
    fn belongs_to(&self, storage: &KeelBatch<U>) -> bool {
        Rc::ptr_eq(&self.decoded, storage.decoded())
    }
}

/// The methods of differential's `Cursor`.
impl<U: Layout> ColumnCursor<U> {
    #[inline]
    pub(crate) fn is_on_val(&self) -> bool {
        self.on_val
    }

    #[inline]
    pub(crate) fn get_key<'a>(&self, storage: &'a KeelBatch<U>) -> Option<&'a U::Key> {
        if !self.belongs_to(storage) {
            return Some(storage.decoded().keys.alloc(self.current_key()?.clone()));
        }
        // SAFETY: the key is in an arena that `storage` keeps alive.
        self.key.map(|key| unsafe { key.as_ref() })
    }

    #[inline]
    pub(crate) fn get_val<'a>(&self, storage: &'a KeelBatch<U>) -> Option<&'a U::Val> {
        if !self.on_val {
            return None;
        }
        let cached = self.belongs_to(storage).then_some(&self.val);
        if let Some(val) = cached.and_then(Cell::get) {
            // SAFETY: the value is in an arena that `storage` keeps alive.
            return Some(unsafe { val.as_ref() });
        }
        let val = &*storage.decoded().vals.alloc(self.runs.lent().val(self.row));
        if let Some(cached) = cached {
            cached.set(Some(val.into()));
        }
        Some(val)
    }

    #[inline]
    pub(crate) fn map_times<L: FnMut(&U::Time, &U::Change)>(
        &mut self,
        _storage: &KeelBatch<U>,
        mut logic: L,
    ) {
        if self.on_val {
            let run = self.runs.lent();
            (self.row..self.pair_end())
                .for_each(|row| logic(&run.time(row), &U::load(run.diff(row))));
        }
    }

    #[inline]
    pub(crate) fn step_key(&mut self, _storage: &KeelBatch<U>) {
        while self.on_val {
            let (run, row) = (self.runs.lent(), self.row);
            let end = (row + 1..run.len()).find(|&next| !run.same_key(row, next));
            self.step_to(end.unwrap_or(run.len()));
        }
        self.enter_key();
    }

    #[inline]
    pub(crate) fn seek_key(&mut self, storage: &KeelBatch<U>, key: &U::Key) {
        // Differential's seeks never go backwards.
        if self.current_key().is_none_or(|current| current >= key) {
            return self.rewind_vals(storage);
        }
        match self.runs.lent().find_key(self.row, key) {
            Some(row) => self.row = row,
            None => {
                self.runs.seek_key(key).or_panic("seek");
                self.read();
            }
        }
        self.enter_key();
    }

    #[inline]
    pub(crate) fn step_val(&mut self, _storage: &KeelBatch<U>) {
        if self.on_val {
            self.step_to(self.pair_end());
        }
    }

    pub(crate) fn seek_val(&mut self, _storage: &KeelBatch<U>, val: &U::Val) {
        while self.on_val && self.runs.lent().val(self.row) < *val {
            let run = self.runs.lent();
            let last = run.len() - 1;
            if run.same_key(self.row, last) && run.val(last) < *val {
                self.return_to_key();
                self.runs.seek_val(val).or_panic("seek");
                if self.runs.val().is_none() {
                    self.runs.step_key().or_panic("seek");
                }
                return self.read_within_key();
            }
            self.step_to(self.pair_end());
        }
    }

    pub(crate) fn rewind_keys(&mut self, _storage: &KeelBatch<U>) {
        self.runs.rewind().or_panic("rewind");
        self.read();
        self.enter_key();
    }

    #[inline]
    pub(crate) fn rewind_vals(&mut self, _storage: &KeelBatch<U>) {
        if self.key.is_none() || self.key_row == Some(self.row) {
            return;
        }
        if self.key_row.is_none() {
            self.return_to_key();
            self.read();
        }
        self.row = *self.key_row.get_or_insert(0);
        self.enter_val(true);
    }
}
