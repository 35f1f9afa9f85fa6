//! Diffs: lanes of integers that Keel adds itself, or a type that the host composes.

use std::ffi::{CStr, c_void};
use std::num::Wrapping;
use std::{ptr, slice};

use keel_sys as sys;

use crate::Data;
use crate::callback::run_confined;
use crate::updates::{Column, decode_datum};

/// A diff: any [`Lanes`], or [`Custom`].
pub trait Diff: sealed::Diff {}

impl<D: sealed::Diff> Diff for D {}

pub(crate) mod sealed {
    use super::{Column, sys};

    pub trait Diff: Sized + 'static {
        /// Zero for a custom type.
        fn lanes() -> usize;

        fn custom_type() -> Option<sys::keel_diff_type>;

        fn push(&self, column: &mut Column);

        /// # Safety
        ///
        /// `column` is a live column of this type with more than `row` rows.
        unsafe fn get(column: &sys::keel_column, row: usize) -> Self;
    }
}

/// A diff made of one to eight integers, which Keel adds as 64 bits with wrapping.
pub trait Lanes: Sized + 'static {
    /// The number of integers.
    const COUNT: usize;

    /// Writes the first `COUNT` of `lanes`.
    fn write(&self, lanes: &mut [i64]);

    /// Reads the first `COUNT` of `lanes`.
    fn read(lanes: &[i64]) -> Self;
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Lanes for $int {
            const COUNT: usize = 1;

            #[inline]
            fn write(&self, lanes: &mut [i64]) {
                lanes[0] = *self as i64;
            }

            #[inline]
            fn read(lanes: &[i64]) -> Self {
                lanes[0] as Self
            }
        }
    )*};
}
integers!(i8, i16, i32, i64, isize, u8, u16, u32, u64, usize);

impl<L: Lanes> Lanes for Wrapping<L> {
    const COUNT: usize = L::COUNT;

    #[inline]
    fn write(&self, lanes: &mut [i64]) {
        self.0.write(lanes);
    }

    #[inline]
    fn read(lanes: &[i64]) -> Self {
        Wrapping(L::read(lanes))
    }
}

macro_rules! tuple {
    ($($field:ident $index:tt),*) => {
        impl<$($field: Lanes),*> Lanes for ($($field,)*) {
            const COUNT: usize = 0 $(+ $field::COUNT)*;

            #[inline]
            fn write(&self, mut lanes: &mut [i64]) {
                $(self.$index.write(lanes.split_off_mut(..$field::COUNT).unwrap());)*
            }

            #[inline]
            fn read(mut lanes: &[i64]) -> Self {
                ($($field::read(lanes.split_off(..$field::COUNT).unwrap()),)*)
            }
        }
    };
}
tuple!(A 0, B 1);
tuple!(A 0, B 1, C 2);
tuple!(A 0, B 1, C 2, D 3);

const MAX_LANES: usize = sys::KEEL_MAX_DIFF_LANES as usize;

impl<L: Lanes> sealed::Diff for L {
    #[inline]
    fn lanes() -> usize {
        const { assert!(L::COUNT >= 1 && L::COUNT <= MAX_LANES, "a diff has one to eight lanes") }
        L::COUNT
    }

    fn custom_type() -> Option<sys::keel_diff_type> {
        None
    }

    #[inline]
    fn push(&self, column: &mut Column) {
        let mut lanes = [0; MAX_LANES];
        self.write(&mut lanes);
        column.push_words(&lanes.map(i64::cast_unsigned)[..L::COUNT]);
    }

    #[inline]
    unsafe fn get(column: &sys::keel_column, row: usize) -> Self {
        // SAFETY: the column has `COUNT` lanes for each row.
        L::read(unsafe { slice::from_raw_parts(column.i64_.add(row * L::COUNT), L::COUNT) })
    }
}

/// A diff that the host composes. Its methods run on any thread and may be repeated, so they must
/// be pure. Its encoding need not sort in any order.
///
/// From these methods, and from its `encode` and `decode` when Keel calls them, any call to Keel
/// that can fail does, and a handle that is dropped is freed on another thread.
pub trait Compose: Data {
    /// Identifies the type in a store.
    const NAME: &'static CStr;
    /// If not, order matters, and times must have one coordinate.
    const COMMUTATIVE: bool;
    /// Whether any grouping gives the same encoding. False for floats.
    const EXACT: bool;
    /// For a type that does not commute: tells a delete marker, which hides what came before it. A
    /// merge drops one once no older update of its key and value is left.
    const IS_DELETE: Option<fn(&Self) -> bool> = None;

    /// `self` and then `newer`, as one diff. Associative. A panic fails the merge or the read with
    /// [`ErrorKind::Compose`](crate::ErrorKind::Compose).
    fn compose(self, newer: Self) -> Self;

    /// Whether this is the identity. Such updates vanish; on a panic the update stays.
    fn is_zero(&self) -> bool;
}

/// Makes a [`Compose`] type a [`Diff`].
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[repr(transparent)]
pub struct Custom<C>(pub C);

impl<C: Compose> sealed::Diff for Custom<C> {
    fn lanes() -> usize {
        0
    }

    fn custom_type() -> Option<sys::keel_diff_type> {
        Some(crate::sized!(
            keel_diff_type,
            name: C::NAME.as_ptr(),
            size: C::SIZE.unwrap_or(0),
            commutative: C::COMMUTATIVE,
            exact: C::EXACT,
            compose: Some(compose::<C>),
            is_zero: Some(is_zero::<C>),
            is_delete: C::IS_DELETE.and(Some(is_delete::<C>)),
        ))
    }

    fn push(&self, column: &mut Column) {
        column.push_bytes(&self.0);
    }

    unsafe fn get(column: &sys::keel_column, row: usize) -> Self {
        // SAFETY: custom diffs are lent as one datum for each row.
        Custom(unsafe { decode_datum(*column.bytes.add(row)) })
    }
}

/// A panic gives `false`.
fn run_callback(callback: impl FnOnce() -> bool) -> bool {
    run_confined(callback).unwrap_or(false)
}

unsafe extern "C" fn compose<C: Compose>(
    _context: *mut c_void,
    out: *mut sys::keel_diff_writer,
    older: sys::keel_datum,
    newer: sys::keel_datum,
) -> bool {
    run_callback(|| {
        // SAFETY: Keel lends both diffs for the call.
        let (older, newer): (C, C) = unsafe { (decode_datum(older), decode_datum(newer)) };
        let mut bytes = Vec::new();
        older.compose(newer).encode(&mut bytes, true);
        // SAFETY: `out` is this call's writer, and the room it returns has the size asked for.
        unsafe {
            let room = sys::keel_diff_reserve(out, bytes.len());
            if !room.is_null() {
                ptr::copy_nonoverlapping(bytes.as_ptr(), room.cast(), bytes.len());
            }
            !room.is_null()
        }
    })
}

unsafe extern "C" fn is_zero<C: Compose>(_context: *mut c_void, diff: sys::keel_datum) -> bool {
    // SAFETY: Keel lends the diff for the call.
    run_callback(|| unsafe { decode_datum::<C>(diff) }.is_zero())
}

unsafe extern "C" fn is_delete<C: Compose>(_context: *mut c_void, diff: sys::keel_datum) -> bool {
    // SAFETY: Keel lends the diff for the call.
    run_callback(|| C::IS_DELETE.is_some_and(|test| test(&unsafe { decode_datum(diff) })))
}
