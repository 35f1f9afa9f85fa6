//! The times and diffs of differential dataflow.

use std::any::TypeId;
use std::num::Wrapping;

use differential_dataflow::ExchangeData;
use differential_dataflow::difference::{Present, Semigroup};
use differential_dataflow::dynamic::pointstamp::PointStamp;
use keel_sys as sys;
use timely::progress::Timestamp;

use crate::diff::sealed;
use crate::updates::Column;
use crate::{Compose, Custom, Data, Lanes, Sink, Source, Time};

/// The coordinates of a `PointStamp`: all that are left beside an outer time.
pub const POINT_STAMP_DEPTH: usize = 3;

impl<T: Time + Timestamp, const N: usize> Time for PointStamp<T, N> {
    const DIMS: usize = POINT_STAMP_DEPTH * T::DIMS;

    #[inline]
    fn write(&self, coordinates: &mut [u64]) {
        assert!(
            self.len() <= POINT_STAMP_DEPTH,
            "Keel holds a PointStamp of at most {POINT_STAMP_DEPTH} coordinates, not {self:?}"
        );
        coordinates[..Self::DIMS].fill(0);
        for (depth, time) in self.iter().enumerate() {
            time.write(&mut coordinates[depth * T::DIMS..]);
        }
    }

    #[inline]
    fn read(coordinates: &[u64]) -> Self {
        let used = coordinates[..Self::DIMS].iter().rposition(|&coordinate| coordinate != 0);
        let depth = used.map_or(0, |last| last / T::DIMS + 1);
        Self::new((0..depth).map(|depth| T::read(&coordinates[depth * T::DIMS..])).collect())
    }
}

/// Makes any of differential's `Semigroup`s a [`Diff`](crate::Diff).
///
/// Integers, `Present`, and the usual tuples of integers are lanes, which Keel adds itself. Any other
/// type is stored as timely sends it, and added by its own `plus_equals`. Its sums are unknown, so
/// the check before each swap is counted as skipped.
///
/// It is [`Data`] too, for where a sum becomes a value. That encoding is not in the order of `Ord`.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
#[repr(transparent)]
pub struct AnyDiff<R>(pub R);

impl<R> AnyDiff<R> {
    /// Wraps a diff where it lies.
    #[inline]
    pub fn from_ref(diff: &R) -> &Self {
        // SAFETY: the wrapper is transparent.
        unsafe { &*std::ptr::from_ref(diff).cast() }
    }
}

impl<R: ExchangeData> Data for AnyDiff<R> {
    const SIZE: Option<usize> = None;

    fn encode(&self, sink: &mut impl Sink, last: bool) {
        bincode::serialize(&self.0).expect("a diff can be serialized").encode(sink, last);
    }

    fn decode(source: &mut impl Source, last: bool) -> Self {
        Self(bincode::deserialize(&Vec::decode(source, last)).expect("a stored diff is valid"))
    }
}

impl<R: ExchangeData + Semigroup> Compose for AnyDiff<R> {
    const NAME: &'static std::ffi::CStr = c"semigroup";
    const COMMUTATIVE: bool = true;
    const EXACT: bool = false;

    fn compose(mut self, newer: Self) -> Self {
        self.0.plus_equals(&newer.0);
        self
    }

    fn is_zero(&self) -> bool {
        self.0.is_zero()
    }
}

/// One lane that only counts up, so that it is never zero.
impl Lanes for Present {
    const COUNT: usize = 1;

    fn write(&self, lanes: &mut [i64]) {
        lanes[0] = 1;
    }

    fn read(_lanes: &[i64]) -> Self {
        Present
    }
}

/// Evaluates `$body` with `$stored` as the diff that holds `R`, and has its layout. The compiler
/// knows each `TypeId`, so one branch is left.
macro_rules! as_stored {
    ($stored:ident => $body:expr) => {
        as_stored!(
            $stored => $body; isize, i64, i32, i16, i8, usize, u64, u32, u16, u8, Present,
            Wrapping<isize>, Wrapping<i64>, (isize, isize), (i64, i64), (i64, isize), (isize, i64),
            (i32, i32), (isize, isize, isize), (i64, i64, i64)
        )
    };
    ($stored:ident => $body:expr; $($lanes:ty),*) => {
        $(if TypeId::of::<R>() == TypeId::of::<$lanes>() {
            type $stored<_R> = <_R as Beside<$lanes>>::Type;
            $body
        } else)* {
            type $stored<_R> = Custom<AnyDiff<_R>>;
            $body
        }
    };
}

/// Lets an alias have a parameter that it does not use.
trait Beside<T> {
    type Type;
}

impl<R, T> Beside<T> for R {
    type Type = T;
}

impl<R: ExchangeData + Semigroup> sealed::Diff for AnyDiff<R> {
    #[inline]
    fn lanes() -> usize {
        as_stored!(Stored => Stored::<R>::lanes())
    }

    fn custom_type() -> Option<sys::keel_diff_type> {
        as_stored!(Stored => Stored::<R>::custom_type())
    }

    #[inline]
    fn push(&self, column: &mut Column) {
        // SAFETY: the stored type is `R`, or transparent around it.
        as_stored!(Stored => unsafe { &*std::ptr::from_ref(self).cast::<Stored<R>>() }.push(column))
    }

    #[inline]
    unsafe fn get(column: &sys::keel_column, row: usize) -> Self {
        // SAFETY: the caller's promise, and the value moves between types of one layout.
        as_stored!(Stored => unsafe {
            std::mem::transmute_copy(&std::mem::ManuallyDrop::new(Stored::<R>::get(column, row)))
        })
    }
}
