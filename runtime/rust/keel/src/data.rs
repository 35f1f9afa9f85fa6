//! Keys and values, as bytes whose `memcmp` order is their `Ord`.
//!
//! A type of up to eight bytes never takes the form of bytes: the same `encode` and `decode` shift
//! it in and out of one integer, and it runs on Keel's integer kernels.

use crate::Schema;

/// A key or a value.
///
/// Encodings must sort as the values do, and be equal only for equal values. The derived one agrees
/// with a derived `Ord`:
///
/// ```
/// #[derive(PartialEq, Eq, PartialOrd, Ord, keel::Data)]
/// enum Shape { Point, Circle { radius: u32 }, Path(Vec<(i32, i32)>) }
/// ```
///
/// A type with an order of its own encodes what that compares, in turn:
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
#[diagnostic::on_unimplemented(
    message = "Keel cannot hold `{Self}` as a key or a value",
    note = "add `#[derive(keel::Data)]` to it, or implement `keel::Data`"
)]
pub trait Data: Sized + 'static {
    /// The bytes in every encoding, or `None` if they vary.
    const SIZE: Option<usize>;

    /// Writes `self`. Unless it is the `last` field, the encoding must show where it ends.
    fn encode(&self, sink: &mut impl Sink, last: bool);

    /// Reads what `encode` wrote. It may panic on other bytes, such as a store's of another type.
    fn decode(source: &mut impl Source, last: bool) -> Self;

    /// Lists its fields, so that a store can tell when they have changed.
    fn describe(_schema: &mut Schema) {}

    /// The encoding of a `Vec<Self>`. Bytes have a shorter one.
    #[doc(hidden)]
    fn encode_slice(items: &[Self], sink: &mut impl Sink, _last: bool) {
        encode_items(items, sink, |item, sink| item.encode(sink, false));
    }

    #[doc(hidden)]
    fn decode_vec(source: &mut impl Source, _last: bool) -> Vec<Self> {
        decode_items(source).collect()
    }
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

    /// Takes the next zero byte, and returns those before it.
    fn take_through_zero(&mut self) -> Vec<u8> {
        std::iter::repeat_with(|| self.take(1) as u8).take_while(|&byte| byte != 0).collect()
    }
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

    #[inline]
    fn take_through_zero(&mut self) -> Vec<u8> {
        let text = std::ffi::CStr::from_bytes_until_nul(self).expect("stored bytes have an end");
        *self = &self[text.count_bytes() + 1..];
        text.to_bytes().to_vec()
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

/// Each item follows a 1, and a 0 ends them, so a prefix sorts first.
pub(crate) fn encode_items<S: Sink, I: IntoIterator>(
    items: I,
    sink: &mut S,
    encode: impl Fn(I::Item, &mut S),
) {
    for item in items {
        sink.put(1, 1);
        encode(item, sink);
    }
    sink.put(0, 1);
}

pub(crate) fn decode_items<D: Data>(source: &mut impl Source) -> impl Iterator<Item = D> {
    std::iter::from_fn(|| (source.take(1) != 0).then(|| D::decode(source, false)))
}
