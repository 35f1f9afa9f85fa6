//! Updates as columns: [`Columns`] on their way to Keel, [`Updates`] lent by it.

use std::marker::PhantomData;
use std::{ptr, slice};

use keel_sys as sys;

use crate::data::{from_word, is_word, to_word};
use crate::diff::sealed::Diff as _;
use crate::{Data, Diff, Time, time};

/// The types in a spine. Implemented by `(Key, Val, Time, Diff)`; use `()` for no values.
pub trait Update: 'static {
    /// What updates are looked up by.
    type Key: Data;
    /// What they are sorted by under a key.
    type Val: Data;
    /// When they happen.
    type Time: Time;
    /// What they add.
    type Diff: Diff;
}

impl<K: Data, V: Data, T: Time, R: Diff> Update for (K, V, T, R) {
    type Key = K;
    type Val = V;
    type Time = T;
    type Diff = R;
}

/// The shape of `U`, but for a custom diff type.
pub(crate) fn shape<U: Update>() -> sys::keel_shape {
    let kind = |size| match size {
        Some(0..=8) => (sys::KEEL_U64, 0),
        Some(size) => (sys::KEEL_FIXED, size),
        None => (sys::KEEL_BYTES, 0),
    };
    let (key, key_size) = kind(U::Key::SIZE);
    let (val, val_size) = if has_vals::<U>() { kind(U::Val::SIZE) } else { (sys::KEEL_NONE, 0) };
    sys::keel_shape {
        key,
        val,
        key_size,
        val_size,
        time_dims: time::dims::<U::Time>() as u32,
        diff_lanes: U::Diff::lanes() as u32,
        diff: ptr::null(),
        reserved: 0,
    }
}

#[inline]
const fn has_vals<U: Update>() -> bool {
    !matches!(U::Val::SIZE, Some(0))
}

pub(crate) fn bytes_datum(bytes: &[u8]) -> sys::keel_datum {
    let size = sys::keel_datum__bindgen_ty_1 { size: bytes.len() as u64 };
    sys::keel_datum { data: bytes.as_ptr().cast(), __bindgen_anon_1: size }
}

/// # Safety
///
/// `datum` is bytes that last for `'a`.
#[inline]
pub(crate) unsafe fn datum_bytes<'a>(datum: sys::keel_datum) -> &'a [u8] {
    if datum.data.is_null() {
        return &[];
    }
    // SAFETY: the caller's promise.
    unsafe { slice::from_raw_parts(datum.data.cast(), datum.__bindgen_anon_1.size as usize) }
}

/// # Safety
///
/// `datum` is live bytes.
#[inline]
pub(crate) unsafe fn decode_datum<D: Data>(datum: sys::keel_datum) -> D {
    // SAFETY: the caller's promise.
    D::decode(&mut unsafe { datum_bytes(datum) }, true)
}

/// A key or value as Keel takes it, which may borrow from `scratch`.
#[inline]
pub(crate) fn to_datum<D: Data>(data: &D, scratch: &mut Vec<u8>) -> sys::keel_datum {
    if is_word::<D>() {
        let word = sys::keel_datum__bindgen_ty_1 { u64_: to_word(data) };
        return sys::keel_datum { data: ptr::null(), __bindgen_anon_1: word };
    }
    scratch.clear();
    data.encode(scratch, true);
    bytes_datum(scratch)
}

/// Lends the ends of a range of keys as Keel takes them: null where it is open.
pub(crate) fn lend_range<D: Data, R>(
    from: Option<&D>,
    before: Option<&D>,
    borrower: impl FnOnce(*const sys::keel_datum, *const sys::keel_datum) -> R,
) -> R {
    let (mut from_bytes, mut before_bytes) = Default::default();
    let ends = [
        from.map(|key| to_datum(key, &mut from_bytes)),
        before.map(|key| to_datum(key, &mut before_bytes)),
    ];
    let [from, before] = ends.each_ref().map(|end| end.as_ref().map_or(ptr::null(), ptr::from_ref));
    borrower(from, before)
}

/// # Safety
///
/// `datum` is a live key or value in the shape of `D`.
#[inline]
pub(crate) unsafe fn from_datum<D: Data>(datum: sys::keel_datum) -> D {
    // SAFETY: the caller's promise.
    unsafe {
        if is_word::<D>() { from_word(datum.__bindgen_anon_1.u64_) } else { decode_datum(datum) }
    }
}

/// Integers, or byte strings that end at the offsets in `words`.
#[derive(Default)]
pub struct Column {
    words: Vec<u64>,
    bytes: Vec<u8>,
}

impl Column {
    #[inline]
    pub(crate) fn push_words(&mut self, words: &[u64]) {
        self.words.extend_from_slice(words);
    }

    #[inline]
    pub(crate) fn push_bytes<D: Data>(&mut self, data: &D) {
        data.encode(&mut self.bytes, true);
        self.words.push(self.bytes.len() as u64);
    }

    #[inline]
    pub(crate) fn push<D: Data>(&mut self, data: &D) {
        if is_word::<D>() { self.words.push(to_word(data)) } else { self.push_bytes(data) }
    }

    /// Keeps the first `words`, and only the bytes of their strings. Integers have no bytes.
    pub(crate) fn truncate(&mut self, words: usize) {
        self.words.truncate(words);
        self.bytes.truncate(self.words.last().map_or(0, |&end| end as usize));
    }

    /// Lends a column of `D`, which also borrows from `datums`.
    pub(crate) fn lend<D: Data>(&self, datums: &mut Vec<sys::keel_datum>) -> sys::keel_column {
        if is_word::<D>() {
            sys::keel_column { u64_: self.words.as_ptr(), ..Default::default() }
        } else if D::SIZE.is_some_and(|size| self.is_packed(size)) {
            sys::keel_column { packed: self.bytes.as_ptr().cast(), ..Default::default() }
        } else {
            self.lend_bytes(datums)
        }
    }

    /// If not, a `SIZE` is wrong, and Keel says so when it checks the datums.
    fn is_packed(&self, size: usize) -> bool {
        (1..).zip(&self.words).all(|(rows, &end)| end == rows * size as u64)
    }

    fn lend_bytes(&self, datums: &mut Vec<sys::keel_datum>) -> sys::keel_column {
        let mut start = 0;
        datums.extend(self.words.iter().map(|&end| {
            bytes_datum(&self.bytes[std::mem::replace(&mut start, end as usize)..end as usize])
        }));
        sys::keel_column { bytes: datums.as_ptr(), ..Default::default() }
    }
}

/// Updates in any order, gathered for [`Batcher::push`](crate::Batcher::push).
pub struct Columns<U> {
    len: usize,
    keys: Column,
    vals: Column,
    times: Vec<u64>,
    diffs: Column,
    update: PhantomData<fn(U) -> U>,
}

impl<U> Default for Columns<U> {
    fn default() -> Self {
        let (keys, vals, times, diffs) = Default::default();
        Self { len: 0, keys, vals, times, diffs, update: PhantomData }
    }
}

/// A row that only some columns have. Dropping it, as a panic does, takes it out of them.
struct PartialRow<'a, U: Update>(&'a mut Columns<U>);

impl<U: Update> Drop for PartialRow<'_, U> {
    fn drop(&mut self) {
        self.0.truncate(self.0.len);
    }
}

impl<U: Update> Columns<U> {
    /// No updates.
    pub fn new() -> Self {
        Self::default()
    }

    /// Appends one update. If one of its parts panics while it is encoded, none of it is kept.
    #[inline]
    pub fn push(&mut self, key: &U::Key, val: &U::Val, time: &U::Time, diff: &U::Diff) {
        let row = PartialRow(self);
        row.0.keys.push(key);
        if has_vals::<U>() {
            row.0.vals.push(val);
        }
        row.0.times.extend_from_slice(&time::to_raw(time).at[..time::dims::<U::Time>()]);
        diff.push(&mut row.0.diffs);
        std::mem::forget(row);
        self.len += 1;
    }

    fn truncate(&mut self, rows: usize) {
        self.len = rows;
        self.keys.truncate(rows);
        self.vals.truncate(rows);
        self.times.truncate(rows * time::dims::<U::Time>());
        self.diffs.truncate(rows * U::Diff::lanes().max(1));
    }

    /// The number of updates.
    pub fn len(&self) -> usize {
        self.len
    }

    /// Whether there are none.
    pub fn is_empty(&self) -> bool {
        self.len == 0
    }

    /// Removes the updates and keeps the memory.
    pub fn clear(&mut self) {
        self.truncate(0);
    }

    pub(crate) fn lend<R>(&self, borrower: impl FnOnce(&sys::keel_updates) -> R) -> R {
        let (mut keys, mut vals, mut diffs) = Default::default();
        let raw = sys::keel_updates {
            count: self.len,
            keys: self.keys.lend::<U::Key>(&mut keys),
            vals: match has_vals::<U>() {
                true => self.vals.lend::<U::Val>(&mut vals),
                false => Default::default(),
            },
            times: self.times.as_ptr(),
            diffs: match U::Diff::lanes() {
                0 => self.diffs.lend_bytes(&mut diffs),
                _ => sys::keel_column {
                    i64_: self.diffs.words.as_ptr().cast(),
                    ..Default::default()
                },
            },
            time: Default::default(),
        };
        borrower(&raw)
    }
}

/// Updates lent by a read. Unless that is a join, they are consolidated and in `(key, val, time)`
/// order. Nothing is decoded until it is asked for, and asking for a row past the end panics.
pub struct Updates<'a, U> {
    pub(crate) raw: &'a sys::keel_updates,
    update: PhantomData<fn(U) -> U>,
}

impl<U> Clone for Updates<'_, U> {
    fn clone(&self) -> Self {
        *self
    }
}

impl<U> Copy for Updates<'_, U> {}

/// A key or value of a lent column, in the form that Keel sorts.
#[derive(PartialEq, PartialOrd)]
enum Encoded<'a> {
    Word(u64),
    Bytes(&'a [u8]),
}

impl Encoded<'_> {
    #[inline]
    fn decode<D: Data>(self) -> D {
        match self {
            Encoded::Word(bits) => from_word(bits),
            Encoded::Bytes(mut bytes) => D::decode(&mut bytes, true),
        }
    }
}

impl<'a, U: Update> Updates<'a, U> {
    /// # Safety
    ///
    /// `raw` has the shape of `U` with every column set, and those last for `'a`.
    #[inline]
    pub(crate) unsafe fn from_raw(raw: &'a sys::keel_updates) -> Self {
        Self { raw, update: PhantomData }
    }

    /// The number of updates.
    #[inline]
    pub fn len(self) -> usize {
        self.raw.count
    }

    /// Whether there are none.
    #[inline]
    pub fn is_empty(self) -> bool {
        self.len() == 0
    }

    /// `column` is the keys or the values, and `D` their type.
    #[inline]
    fn encoded<D: Data>(self, column: &sys::keel_column, row: usize) -> Encoded<'a> {
        assert!(row < self.len());
        // SAFETY: the row exists, in the member of the column that the kind of `D` sets.
        unsafe {
            match D::SIZE {
                Some(0) => Encoded::Word(0),
                Some(1..=8) => Encoded::Word(*column.u64_.add(row)),
                _ => Encoded::Bytes(datum_bytes(*column.bytes.add(row))),
            }
        }
    }

    /// The key of `row`.
    #[inline]
    pub fn key(self, row: usize) -> U::Key {
        self.encoded::<U::Key>(&self.raw.keys, row).decode()
    }

    /// The value of `row`.
    #[inline]
    pub fn val(self, row: usize) -> U::Val {
        self.encoded::<U::Val>(&self.raw.vals, row).decode()
    }

    /// The time of `row`.
    #[inline]
    pub fn time(self, row: usize) -> U::Time {
        assert!(row < self.len());
        let dims = time::dims::<U::Time>();
        // SAFETY: the row exists, and has `dims` coordinates.
        U::Time::read(unsafe { slice::from_raw_parts(self.raw.times.add(row * dims), dims) })
    }

    /// The diff of `row`.
    #[inline]
    pub fn diff(self, row: usize) -> U::Diff {
        assert!(row < self.len());
        // SAFETY: the row exists.
        unsafe { U::Diff::get(&self.raw.diffs, row) }
    }

    /// Whether two rows have the same key, without decoding either.
    #[inline]
    pub fn same_key(self, a: usize, b: usize) -> bool {
        self.encoded::<U::Key>(&self.raw.keys, a) == self.encoded::<U::Key>(&self.raw.keys, b)
    }

    /// Whether two rows have the same value, without decoding either.
    #[inline]
    pub fn same_val(self, a: usize, b: usize) -> bool {
        self.encoded::<U::Val>(&self.raw.vals, a) == self.encoded::<U::Val>(&self.raw.vals, b)
    }

    /// The first row from `start` on whose key is `>= key`, if there is one.
    #[inline]
    pub fn find_key(self, start: usize, key: &U::Key) -> Option<usize> {
        let mut scratch = Vec::new();
        let key = if is_word::<U::Key>() {
            Encoded::Word(to_word(key))
        } else {
            key.encode(&mut scratch, true);
            Encoded::Bytes(&scratch)
        };
        let before = |row| self.encoded::<U::Key>(&self.raw.keys, row) < key;
        if start >= self.len() || before(self.len() - 1) {
            return None;
        }
        // Gallop, since joins of like sizes seek only a few rows on, and then bisect.
        let (mut low, mut high) = (start, start);
        while before(high) {
            (low, high) = (high + 1, (2 * high - start + 1).min(self.len() - 1));
        }
        while low < high {
            let middle = low.midpoint(high);
            if before(middle) { low = middle + 1 } else { high = middle }
        }
        Some(low)
    }

    /// Decodes each update in turn.
    pub fn iter(self) -> impl Iterator<Item = (U::Key, U::Val, U::Time, U::Diff)> + 'a {
        (0..self.len())
            .map(move |row| (self.key(row), self.val(row), self.time(row), self.diff(row)))
    }
}
