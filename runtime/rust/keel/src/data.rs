//! Keys and values, as bytes whose `memcmp` order is their `Ord`.
//!
//! A type of up to eight bytes never takes the form of bytes: the same `encode` and `decode` shift
//! it in and out of one integer, and it runs on Keel's integer kernels.

/// A key or a value.
///
/// Encodings must sort as the values do, and be equal only for equal values. A struct can encode
/// its fields in the order in which it derives `Ord`:
///
/// ```
/// use keel::{Data, Sink, Source};
///
/// struct Post { author: u32, title: String }
///
/// impl Data for Post {
///     const SIZE: Option<usize> = None;
///
///     fn encode(&self, sink: &mut impl Sink, last: bool) {
///         self.author.encode(sink, false);
///         self.title.encode(sink, last);
///     }
///
///     fn decode(source: &mut impl Source, last: bool) -> Self {
///         Post { author: Data::decode(source, false), title: Data::decode(source, last) }
///     }
/// }
/// ```
pub trait Data: Sized + 'static {
    /// The bytes in every encoding, or `None` if they vary.
    const SIZE: Option<usize>;

    /// Writes `self`. Unless it is the `last` field, the encoding must show where it ends.
    fn encode(&self, sink: &mut impl Sink, last: bool);

    /// Reads what `encode` wrote. It may panic on other bytes, such as a store's of another type.
    fn decode(source: &mut impl Source, last: bool) -> Self;
}

/// Where an encoding goes.
pub trait Sink {
    /// Appends the low `size` bytes of `value`, from 1 to 8, highest first. The rest must be zero.
    fn put(&mut self, value: u64, size: usize);

    /// Appends `bytes`.
    fn put_bytes(&mut self, bytes: &[u8]) {
        bytes.iter().for_each(|&byte| self.put(byte.into(), 1));
    }
}

/// Where an encoding comes from.
pub trait Source {
    /// Takes what [`Sink::put`] appended.
    fn take(&mut self, size: usize) -> u64;

    /// Takes all that is left.
    fn take_rest(&mut self) -> Vec<u8>;
}

impl Sink for Vec<u8> {
    #[inline]
    fn put(&mut self, value: u64, size: usize) {
        self.extend_from_slice(&value.to_be_bytes()[8 - size..]);
    }

    #[inline]
    fn put_bytes(&mut self, bytes: &[u8]) {
        self.extend_from_slice(bytes);
    }
}

impl Source for &[u8] {
    #[inline]
    fn take(&mut self, size: usize) -> u64 {
        let mut word = [0; 8];
        word[8 - size..].copy_from_slice(&self[..size]);
        *self = &self[size..];
        u64::from_be_bytes(word)
    }

    #[inline]
    fn take_rest(&mut self) -> Vec<u8> {
        std::mem::take(self).to_vec()
    }
}

/// An encoding held in the low `size` bytes of an integer.
struct Word {
    bits: u64,
    size: usize,
}

impl Sink for Word {
    #[inline]
    fn put(&mut self, value: u64, size: usize) {
        self.bits = self.bits.unbounded_shl(8 * size as u32) | value;
    }
}

impl Source for Word {
    #[inline]
    fn take(&mut self, size: usize) -> u64 {
        self.size -= size;
        (self.bits >> (8 * self.size)) & (u64::MAX >> (64 - 8 * size))
    }

    fn take_rest(&mut self) -> Vec<u8> {
        (0..self.size).map(|_| self.take(1) as u8).collect()
    }
}

#[inline]
pub(crate) const fn is_word<D: Data>() -> bool {
    matches!(D::SIZE, Some(0..=8))
}

#[inline]
pub(crate) fn to_word<D: Data>(data: &D) -> u64 {
    let mut word = Word { bits: 0, size: 0 };
    data.encode(&mut word, true);
    word.bits
}

#[inline]
pub(crate) fn from_word<D: Data>(bits: u64) -> D {
    D::decode(&mut Word { bits, size: D::SIZE.unwrap_or(0) }, true)
}

/// Subtracting the minimum puts negative numbers first.
macro_rules! integers {
    ($($int:ty as $unsigned:ty),*) => {$(
        impl Data for $int {
            const SIZE: Option<usize> = Some(size_of::<Self>());

            #[inline]
            fn encode(&self, sink: &mut impl Sink, _last: bool) {
                sink.put(self.wrapping_sub(Self::MIN) as $unsigned as u64, size_of::<Self>());
            }

            #[inline]
            fn decode(source: &mut impl Source, _last: bool) -> Self {
                (source.take(size_of::<Self>()) as Self).wrapping_add(Self::MIN)
            }
        }
    )*};
}
integers!(u8 as u8, u16 as u16, u32 as u32, u64 as u64, usize as usize);
integers!(i8 as u8, i16 as u16, i32 as u32, i64 as u64, isize as usize);

/// A type that encodes as another, which sorts the same way.
macro_rules! encode_as {
    ($type:ty => $proxy:ty, $to:expr, $from:expr) => {
        impl Data for $type {
            const SIZE: Option<usize> = <$proxy>::SIZE;

            #[inline]
            fn encode(&self, sink: &mut impl Sink, last: bool) {
                <$proxy>::encode(&$to(*self), sink, last);
            }

            #[inline]
            fn decode(source: &mut impl Source, last: bool) -> Self {
                $from(<$proxy>::decode(source, last))
            }
        }
    };
}
encode_as!(bool => u8, u8::from, |byte| byte != 0);
encode_as!(char => u32, u32::from, |code| char::from_u32(code).expect("a stored char is valid"));
encode_as!(u128 => (u64, u64), |n| ((n >> 64) as u64, n as u64), |(high, low)| {
    (u128::from(high) << 64) | u128::from(low)
});
encode_as!(i128 => (i64, u64), |n| ((n >> 64) as i64, n as u64), |(high, low)| {
    (i128::from(high) << 64) | i128::from(low)
});

/// Before another field, bytes end with `00 00`, and a zero among them is `00 FF`.
fn encode_bytes(bytes: &[u8], sink: &mut impl Sink, last: bool) {
    if last {
        return sink.put_bytes(bytes);
    }
    for piece in bytes.split_inclusive(|&byte| byte == 0) {
        sink.put_bytes(piece);
        if piece.ends_with(&[0]) {
            sink.put(0xFF, 1);
        }
    }
    sink.put(0, 2);
}

impl Data for Vec<u8> {
    const SIZE: Option<usize> = None;

    fn encode(&self, sink: &mut impl Sink, last: bool) {
        encode_bytes(self, sink, last);
    }

    fn decode(source: &mut impl Source, last: bool) -> Self {
        if last {
            return source.take_rest();
        }
        let mut bytes = Vec::new();
        loop {
            let byte = source.take(1) as u8;
            if byte == 0 && source.take(1) == 0 {
                return bytes;
            }
            bytes.push(byte);
        }
    }
}

impl Data for String {
    const SIZE: Option<usize> = None;

    fn encode(&self, sink: &mut impl Sink, last: bool) {
        encode_bytes(self.as_bytes(), sink, last);
    }

    fn decode(source: &mut impl Source, last: bool) -> Self {
        String::from_utf8(Data::decode(source, last)).expect("a stored string is UTF-8")
    }
}

impl<const N: usize> Data for [u8; N] {
    const SIZE: Option<usize> = Some(N);

    fn encode(&self, sink: &mut impl Sink, _last: bool) {
        sink.put_bytes(self);
    }

    fn decode(source: &mut impl Source, _last: bool) -> Self {
        std::array::from_fn(|_| source.take(1) as u8)
    }
}

impl<D: Data> Data for Option<D> {
    const SIZE: Option<usize> = None;

    fn encode(&self, sink: &mut impl Sink, last: bool) {
        self.is_some().encode(sink, false);
        if let Some(data) = self {
            data.encode(sink, last);
        }
    }

    fn decode(source: &mut impl Source, last: bool) -> Self {
        bool::decode(source, false).then(|| D::decode(source, last))
    }
}

impl Data for () {
    const SIZE: Option<usize> = Some(0);

    fn encode(&self, _sink: &mut impl Sink, _last: bool) {}

    fn decode(_source: &mut impl Source, _last: bool) {}
}

const fn total_size(sizes: &[Option<usize>]) -> Option<usize> {
    let [first, rest @ ..] = sizes else { return Some(0) };
    match (*first, total_size(rest)) {
        (Some(first), Some(rest)) => Some(first + rest),
        _ => None,
    }
}

macro_rules! tuple {
    ($($field:ident $index:tt),*; $final:ident $final_index:tt) => {
        impl<$($field: Data,)* $final: Data> Data for ($($field,)* $final,) {
            const SIZE: Option<usize> = total_size(&[$($field::SIZE,)* $final::SIZE]);

            #[inline]
            fn encode(&self, sink: &mut impl Sink, last: bool) {
                $(self.$index.encode(sink, false);)*
                self.$final_index.encode(sink, last);
            }

            #[inline]
            fn decode(source: &mut impl Source, last: bool) -> Self {
                ($($field::decode(source, false),)* $final::decode(source, last),)
            }
        }
    };
}
tuple!(; A 0);
tuple!(A 0; B 1);
tuple!(A 0, B 1; C 2);
tuple!(A 0, B 1, C 2; D 3);
tuple!(A 0, B 1, C 2, D 3; E 4);
tuple!(A 0, B 1, C 2, D 3, E 4; F 5);
