//! Times under the product order, and frontiers of them.

use std::slice;
use std::time::Duration;

use keel_sys as sys;

/// A time of up to four coordinates. One time is `<=` another if each of its coordinates is, and
/// the least time has them all zero.
///
/// A type that cannot be held is refused when the program is compiled:
///
/// ```compile_fail,E0080
/// let runtime = keel::Runtime::open(&Default::default()).unwrap();
/// runtime.spine::<(u8, (), (i64, u64), i64)>(&Default::default());
/// ```
#[diagnostic::on_unimplemented(
    message = "Keel cannot hold `{Self}` as a time",
    note = "a time has at most four coordinates of 64 bits, under the product order",
    note = "implement `keel::Time` for a type of your own"
)]
pub trait Time: Sized + 'static {
    /// The number of coordinates.
    const DIMS: usize;

    /// The most bits in a coordinate.
    const BITS: u32 = 64;

    /// Whether its usual values are in the middle of that range, as zero is for a signed integer.
    const SIGNED: bool = false;

    /// Writes the first `DIMS` of `coordinates`.
    fn write(&self, coordinates: &mut [u64]);

    /// Reads the first `DIMS` of `coordinates`.
    fn read(coordinates: &[u64]) -> Self;
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Time for $int {
            const DIMS: usize = 1;
            const BITS: u32 = <$int>::BITS;
            const SIGNED: bool = <$int>::MIN != 0;

            #[inline]
            fn write(&self, coordinates: &mut [u64]) {
                coordinates[0] = self.abs_diff(Self::MIN) as u64;
            }

            #[inline]
            fn read(coordinates: &[u64]) -> Self {
                (coordinates[0] as Self).wrapping_add(Self::MIN)
            }
        }
    )*};
}
integers!(u8, u16, u32, u64, usize, i8, i16, i32, i64, isize);

impl Time for () {
    const DIMS: usize = 0;
    const BITS: u32 = 0;

    fn write(&self, _coordinates: &mut [u64]) {}

    fn read(_coordinates: &[u64]) {}
}

/// Nanoseconds, for 584 years, and then only `Duration::MAX`.
impl Time for Duration {
    const DIMS: usize = 1;

    #[inline]
    fn write(&self, coordinates: &mut [u64]) {
        coordinates[0] = self.as_nanos().min(u64::MAX.into()) as u64;
        assert!(
            coordinates[0] != u64::MAX || *self == Duration::MAX,
            "Keel holds a Duration of up to 584 years as a time, not {self:?}"
        );
    }

    #[inline]
    fn read(coordinates: &[u64]) -> Self {
        match coordinates[0] {
            u64::MAX => Duration::MAX,
            nanoseconds => Duration::from_nanos(nanoseconds),
        }
    }
}

/// What is left of a coordinate beside the length of a wide pair's first number.
const PAIR_BITS: u32 = 58;

/// A pair is ordered by its first part and then by its second, so it is one coordinate. If the two
/// types have over 64 bits, that holds the length of the first number, its bits after the highest,
/// and then the second: the two numbers may have 58 bits between them.
impl<A: Time, B: Time> Time for (A, B) {
    const DIMS: usize = {
        assert!(
            A::DIMS <= 1 && B::DIMS <= 1,
            "Keel holds a pair as a time only if both parts are totally ordered"
        );
        assert!(
            A::BITS + B::BITS <= 64 || !Self::SIGNED,
            "Keel holds a pair with a signed part as a time only if the two have up to 64 bits"
        );
        1
    };
    const BITS: u32 = if A::BITS + B::BITS < 64 { A::BITS + B::BITS } else { 64 };
    const SIGNED: bool = A::SIGNED || B::SIGNED;

    #[inline]
    fn write(&self, coordinates: &mut [u64]) {
        let (first, second) = (to_raw(&self.0).at[0], to_raw(&self.1).at[0]);
        if A::BITS + B::BITS <= 64 {
            coordinates[0] = first.unbounded_shl(B::BITS) | second;
            return;
        }
        let [length, second_length] = [first, second].map(|n| u64::BITS - n.leading_zeros());
        assert!(
            length + second_length <= PAIR_BITS,
            "Keel holds a pair as a time if its numbers have {PAIR_BITS} bits between them, \
             and ({first}, {second}) has more"
        );
        let low_bits = (first << (PAIR_BITS + 1 - length)) & ((1 << PAIR_BITS) - 1);
        coordinates[0] = u64::from(length) << PAIR_BITS | low_bits | second;
    }

    #[inline]
    fn read(coordinates: &[u64]) -> Self {
        let (word, second_bits) = match coordinates[0] {
            word if A::BITS + B::BITS <= 64 => (word, B::BITS),
            word => {
                let length = (word >> PAIR_BITS) as u32;
                (word & ((1 << PAIR_BITS) - 1) | 1 << PAIR_BITS, PAIR_BITS + 1 - length)
            }
        };
        let is_wide_zero = A::BITS + B::BITS > 64 && second_bits > PAIR_BITS;
        let second = word & !u64::MAX.unbounded_shl(second_bits - u32::from(is_wide_zero));
        (A::read(&[word.unbounded_shr(second_bits)]), B::read(&[second]))
    }
}

impl<const N: usize> Time for [u64; N] {
    const DIMS: usize = N;

    fn write(&self, coordinates: &mut [u64]) {
        coordinates[..N].copy_from_slice(self);
    }

    fn read(coordinates: &[u64]) -> Self {
        std::array::from_fn(|dim| coordinates[dim])
    }
}

#[cfg(feature = "timely")]
impl<Outer: Time, Inner: Time> Time for timely::order::Product<Outer, Inner> {
    const DIMS: usize = Outer::DIMS + Inner::DIMS;

    #[inline]
    fn write(&self, coordinates: &mut [u64]) {
        self.outer.write(coordinates);
        self.inner.write(&mut coordinates[Outer::DIMS..]);
    }

    #[inline]
    fn read(coordinates: &[u64]) -> Self {
        Self::new(Outer::read(coordinates), Inner::read(&coordinates[Outer::DIMS..]))
    }
}

/// The coordinates that a spine stores for `T`.
#[inline]
pub(crate) const fn dims<T: Time>() -> usize {
    const {
        assert!(
            T::DIMS <= sys::KEEL_MAX_TIME_DIMS as usize,
            "Keel holds a time of at most four coordinates, so loops nest at most three deep"
        )
    }
    if T::DIMS == 0 { 1 } else { T::DIMS }
}

#[inline]
pub(crate) fn to_raw<T: Time>(time: &T) -> sys::keel_time {
    let mut raw = sys::keel_time::default();
    time.write(&mut raw.at);
    raw
}

/// A time as Keel holds it. Reading one runs none of the host's code.
pub(crate) type Coordinates = [u64; sys::KEEL_MAX_TIME_DIMS as usize];

/// A frontier for C, and the array that it points to. One element needs no array.
pub(crate) struct Frontier {
    pub(crate) raw: sys::keel_frontier,
    _times: Vec<sys::keel_time>,
}

impl Frontier {
    pub(crate) fn new<T: Time>(times: &[T]) -> Self {
        let mut raw = sys::keel_frontier { count: times.len(), ..Default::default() };
        let mut array = Vec::new();
        match times {
            // SAFETY: the call has no preconditions.
            [] => raw = unsafe { sys::keel_closed() },
            [only] => raw.first = to_raw(only),
            _ => {
                array.extend(times.iter().map(to_raw));
                raw.times = array.as_ptr();
            }
        }
        Self { raw, _times: array }
    }
}

/// # Safety
///
/// Keel returned `raw`, and what it borrows from is alive.
pub(crate) unsafe fn read_frontier<T: Time>(raw: &sys::keel_frontier) -> Vec<T> {
    if raw.count == 0 {
        return Vec::new();
    }
    // SAFETY: a frontier that Keel returns has `times` set.
    let times = unsafe { slice::from_raw_parts(raw.times, raw.count) };
    times.iter().map(|time| T::read(&time.at)).collect()
}

/// A batch holds the updates whose original times are beyond `lower` and not beyond `upper`.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Description<T> {
    /// Where it starts.
    pub lower: Vec<T>,
    /// Where it ends.
    pub upper: Vec<T>,
    /// Its answers are exact at times beyond this.
    pub since: Vec<T>,
}

impl Description<Coordinates> {
    pub(crate) fn decode<T: Time>(self) -> Description<T> {
        let [lower, upper, since] = [self.lower, self.upper, self.since]
            .map(|frontier| frontier.iter().map(|time| T::read(time)).collect());
        Description { lower, upper, since }
    }
}

impl<T: Time> Description<T> {
    /// # Safety
    ///
    /// Keel returned `raw`, and what it borrows from is alive.
    pub(crate) unsafe fn from_raw(raw: &sys::keel_description) -> Self {
        // SAFETY: the caller's promise.
        let read = |frontier| unsafe { read_frontier(frontier) };
        Self { lower: read(&raw.lower), upper: read(&raw.upper), since: read(&raw.since) }
    }
}
