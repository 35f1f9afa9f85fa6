//! Times under the product order, and frontiers of them.

use std::slice;

use keel_sys as sys;

/// A time of up to four coordinates. One time is `<=` another if each of its coordinates is, and
/// the least time has them all zero.
pub trait Time: Sized + 'static {
    /// The number of coordinates.
    const DIMS: usize;

    /// Writes the first `DIMS` of `coordinates`.
    fn write(&self, coordinates: &mut [u64]);

    /// Reads the first `DIMS` of `coordinates`.
    fn read(coordinates: &[u64]) -> Self;
}

macro_rules! integers {
    ($($int:ty),*) => {$(
        impl Time for $int {
            const DIMS: usize = 1;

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

    fn write(&self, _coordinates: &mut [u64]) {}

    fn read(_coordinates: &[u64]) {}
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
    const { assert!(T::DIMS <= sys::KEEL_MAX_TIME_DIMS as usize, "a time has too many coordinates") }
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
        let read = |frontier: &sys::keel_frontier| match frontier.count {
            0 => Vec::new(),
            count => {
                // SAFETY: a frontier that Keel returns has `times` set.
                let times = unsafe { slice::from_raw_parts(frontier.times, count) };
                times.iter().map(|time| T::read(&time.at)).collect()
            }
        };
        Self { lower: read(&raw.lower), upper: read(&raw.upper), since: read(&raw.since) }
    }
}
