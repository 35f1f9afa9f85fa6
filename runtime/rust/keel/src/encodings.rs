//! The encodings of the standard library's types.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::marker::PhantomData;
use std::num::Wrapping;
use std::rc::Rc;
use std::sync::Arc;
use std::time::Duration;

use crate::data::{decode_items, encode_items};
use crate::derived::total_size;
use crate::{Data, Schema, Sink, Source};

/// Subtracting the minimum puts negative numbers first.
macro_rules! integer {
    ($int:ty as $unsigned:ty $(, $more:item)*) => {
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

            $($more)*
        }
    };
}
integer!(u16 as u16);
integer!(u32 as u32);
integer!(u64 as u64);
integer!(usize as usize);
integer!(i8 as u8);
integer!(i16 as u16);
integer!(i32 as u32);
integer!(i64 as u64);
integer!(isize as usize);

// Before another field, bytes end with `00 00`, and a zero among them is `00 FF`.
integer!(
    u8 as u8,
    #[inline]
    fn encode_slice(bytes: &[u8], sink: &mut impl Sink, last: bool) {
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
    },
    #[inline]
    fn decode_vec(source: &mut impl Source, last: bool) -> Vec<u8> {
        if last {
            return source.take_rest();
        }
        let mut bytes = source.take_through_zero();
        while source.take(1) != 0 {
            bytes.push(0);
            bytes.append(&mut source.take_through_zero());
        }
        bytes
    }
);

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
encode_as!(Duration => (u64, u32), |d: Duration| (d.as_secs(), d.subsec_nanos()), |(secs, nanos)| {
    Duration::new(secs, nanos)
});

macro_rules! texts {
    ($($type:ty),*) => {$(
        impl Data for $type {
            const SIZE: Option<usize> = None;

            #[inline]
            fn encode(&self, sink: &mut impl Sink, last: bool) {
                u8::encode_slice(self.as_bytes(), sink, last);
            }

            #[inline]
            fn decode(source: &mut impl Source, last: bool) -> Self {
                let text = String::from_utf8(u8::decode_vec(source, last));
                text.expect("a stored string is UTF-8").into()
            }
        }
    )*};
}
texts!(String, Box<str>, Rc<str>, Arc<str>);

/// A type that holds values of `D`: its size, and the bodies of `encode` and `decode`.
macro_rules! container {
    ([$($bounds:tt)*] $type:ty, $size:expr, |$value:ident, $sink:ident, $last:ident| $encode:expr,
     |$source:ident| $decode:expr) => {
        impl<$($bounds)*> Data for $type {
            const SIZE: Option<usize> = $size;

            #[inline]
            fn encode(&self, $sink: &mut impl Sink, $last: bool) {
                let $value = self;
                $encode
            }

            #[inline]
            fn decode($source: &mut impl Source, $last: bool) -> Self {
                $decode
            }

            fn describe(schema: &mut Schema) {
                schema.part::<D>();
            }
        }
    };
}

container!([D: Data] Vec<D>, None,
    |items, sink, last| D::encode_slice(items, sink, last),
    |source| D::decode_vec(source, last));
container!([D: Data] Box<[D]>, None,
    |items, sink, last| D::encode_slice(items, sink, last),
    |source| D::decode_vec(source, last).into());
container!([D: Data + Ord] BTreeSet<D>, None,
    |items, sink, _last| encode_items(items, sink, |item, sink| item.encode(sink, false)),
    |source| decode_items(source).collect());
container!([D: Data, const N: usize] [D; N], total_size(&[D::SIZE; N]),
    |items, sink, _last| items.iter().for_each(|item| item.encode(sink, false)),
    |source| std::array::from_fn(|_| D::decode(source, false)));
container!([D: Data] Option<D>, None,
    |option, sink, last| {
        option.is_some().encode(sink, false);
        option.iter().for_each(|data| data.encode(sink, last));
    },
    |source| bool::decode(source, false).then(|| D::decode(source, last)));
container!([D: Data] Wrapping<D>, D::SIZE,
    |wrapping, sink, last| wrapping.0.encode(sink, last),
    |source| Wrapping(D::decode(source, last)));
// These have no fixed size, since a type may contain itself through them.
container!([D: Data] Rc<D>, None,
    |shared, sink, last| D::encode(shared, sink, last),
    |source| Rc::new(D::decode(source, last)));
container!([D: Data] Arc<D>, None,
    |shared, sink, last| D::encode(shared, sink, last),
    |source| Arc::new(D::decode(source, last)));
// A prefix would still sort first, so what is reversed always shows where it ends.
container!([D: Data] Reverse<D>, D::SIZE,
    |reverse, sink, _last| reverse.0.encode(&mut Inverted(sink), false),
    |source| Reverse(D::decode(&mut Inverted(source), false)));

/// Flips every bit that passes.
struct Inverted<'a, S>(&'a mut S);

#[inline]
fn invert(value: u64, size: usize) -> u64 {
    value ^ (u64::MAX >> (64 - 8 * size))
}

impl<S: Sink> Sink for Inverted<'_, S> {
    #[inline]
    fn put(&mut self, value: u64, size: usize) {
        self.0.put(invert(value, size), size);
    }
}

impl<S: Source> Source for Inverted<'_, S> {
    #[inline]
    fn take(&mut self, size: usize) -> u64 {
        invert(self.0.take(size), size)
    }

    fn take_rest(&mut self) -> Vec<u8> {
        self.0.take_rest().iter().map(|byte| !byte).collect()
    }
}

impl<K: Data + Ord, V: Data> Data for BTreeMap<K, V> {
    const SIZE: Option<usize> = None;

    fn encode(&self, sink: &mut impl Sink, _last: bool) {
        encode_items(self, sink, |(key, val), sink| {
            key.encode(sink, false);
            val.encode(sink, false);
        });
    }

    fn decode(source: &mut impl Source, _last: bool) -> Self {
        decode_items(source).collect()
    }

    fn describe(schema: &mut Schema) {
        schema.part::<(K, V)>();
    }
}

impl<D: Data, E: Data> Data for Result<D, E> {
    const SIZE: Option<usize> = None;

    fn encode(&self, sink: &mut impl Sink, last: bool) {
        self.is_err().encode(sink, false);
        match self {
            Ok(data) => data.encode(sink, last),
            Err(error) => error.encode(sink, last),
        }
    }

    fn decode(source: &mut impl Source, last: bool) -> Self {
        match bool::decode(source, false) {
            false => Ok(D::decode(source, last)),
            true => Err(E::decode(source, last)),
        }
    }

    fn describe(schema: &mut Schema) {
        schema.part::<(D, E)>();
    }
}

impl Data for () {
    const SIZE: Option<usize> = Some(0);

    fn encode(&self, _sink: &mut impl Sink, _last: bool) {}

    fn decode(_source: &mut impl Source, _last: bool) {}
}

impl<T: ?Sized + 'static> Data for PhantomData<T> {
    const SIZE: Option<usize> = Some(0);

    fn encode(&self, _sink: &mut impl Sink, _last: bool) {}

    fn decode(_source: &mut impl Source, _last: bool) -> Self {
        PhantomData
    }
}

/// The tuple of the fields before the `;` and the next, and then each longer one.
macro_rules! tuples {
    ($($field:ident $index:tt)*;) => {};
    ($($field:ident $index:tt)*; $final:ident $final_index:tt $($more:tt)*) => {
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

            fn describe(schema: &mut Schema) {
                $(schema.part::<$field>();)*
                schema.part::<$final>();
            }
        }

        tuples!($($field $index)* $final $final_index; $($more)*);
    };
}
tuples!(; A 0 B 1 C 2 D 3 E 4 F 5 G 6 H 7 I 8 J 9 K 10 L 11);
