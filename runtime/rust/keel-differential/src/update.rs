//! The types that both Keel and differential take.

use std::marker::PhantomData;

use differential_dataflow::ExchangeData;
use differential_dataflow::difference::Semigroup;
use differential_dataflow::lattice::Lattice;
use keel::{AnyDiff, Columns, Updates};
use timely::progress::Timestamp;

/// A key or value that both Keel and differential take.
pub trait KeelData: keel::Data + differential_dataflow::Data {}
impl<D: keel::Data + differential_dataflow::Data> KeelData for D {}

/// A time that both take. Its partial order must be the product order of its coordinates.
pub trait KeelTime: keel::Time + Timestamp + Lattice {}
impl<T: keel::Time + Timestamp + Lattice> KeelTime for T {}

/// A diff that both take as it is. It must add as its lanes do.
#[diagnostic::on_unimplemented(
    message = "Keel cannot add `{Self}` as lanes of integers",
    note = "the `keel-dataflow` crate takes any `Semigroup` as a diff, and so does `AnyUpdate`"
)]
pub trait KeelDiff: keel::Lanes + Semigroup + Ord {}
impl<R: keel::Lanes + Semigroup + Ord> KeelDiff for R {}

/// A `(key, val, time, diff)` of those.
pub trait KeelUpdate:
    keel::Update<Key: KeelData, Val: KeelData, Time: KeelTime, Diff: KeelDiff>
{
}
impl<K: KeelData, V: KeelData, T: KeelTime, R: KeelDiff> KeelUpdate for (K, V, T, R) {}

/// Updates whose diff is any `Semigroup` that timely can send; see [`AnyDiff`].
pub struct AnyUpdate<K, V, T, R>(PhantomData<(K, V, T, R)>);

impl<K: KeelData, V: KeelData, T: KeelTime, R: ExchangeData + Semigroup> keel::Update
    for AnyUpdate<K, V, T, R>
{
    type Key = K;
    type Val = V;
    type Time = T;
    type Diff = AnyDiff<R>;
}

/// What a trace can hold: a [`KeelUpdate`] or an [`AnyUpdate`].
pub trait Layout: keel::Update<Key: KeelData, Val: KeelData, Time: KeelTime> + Sized {
    /// The diff as the dataflow has it.
    type Change: Semigroup + Ord + 'static;

    /// Shows it as the diff that Keel has.
    fn store(change: &Self::Change) -> &Self::Diff;

    /// And back.
    fn load(diff: Self::Diff) -> Self::Change;
}

impl<U: KeelUpdate> Layout for U {
    type Change = U::Diff;

    #[inline]
    fn store(change: &U::Diff) -> &U::Diff {
        change
    }

    #[inline]
    fn load(diff: U::Diff) -> U::Diff {
        diff
    }
}

impl<K: KeelData, V: KeelData, T: KeelTime, R: ExchangeData + Semigroup> Layout
    for AnyUpdate<K, V, T, R>
{
    type Change = R;

    #[inline]
    fn store(change: &R) -> &AnyDiff<R> {
        AnyDiff::from_ref(change)
    }

    #[inline]
    fn load(diff: AnyDiff<R>) -> R {
        diff.0
    }
}

/// An update as it travels along a dataflow's edges.
pub type Row<U> = (
    (<U as keel::Update>::Key, <U as keel::Update>::Val),
    <U as keel::Update>::Time,
    <U as Layout>::Change,
);

/// A time of one coordinate is totally ordered.
pub(crate) const fn is_total<T: keel::Time>() -> bool {
    T::DIMS <= 1
}

/// Replaces the contents of `columns`.
pub(crate) fn encode<'c, U: Layout>(
    columns: &'c mut Columns<U>,
    rows: &[Row<U>],
) -> &'c Columns<U> {
    columns.clear();
    for ((key, val), time, change) in rows {
        columns.push(key, val, time, U::store(change));
    }
    columns
}

pub(crate) fn decode<U: Layout>(updates: Updates<'_, U>) -> impl Iterator<Item = Row<U>> {
    updates.iter().map(|(key, val, time, diff)| ((key, val), time, U::load(diff)))
}
