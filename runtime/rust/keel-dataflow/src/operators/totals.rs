//! `count`, `threshold` and `distinct` for totally ordered times, on collections or arrangements.

use keel_differential::KeelTime;
use keel_differential::generic::{self, DiffOf, KeyedTrace};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use super::arrange::Arranged;
use crate::difference::{Abelian, Semigroup};
use crate::trace::{BatchCursor, Cursor};
use crate::{ExchangeData, Hashable, VecCollection, stock};

/// Pairs each record with its count.
pub trait CountTotal<'scope, T: Timestamp + TotalOrder, K, R>: Sized {
    /// With any diff.
    fn count_total_core<R2: Semigroup + From<i8> + 'static>(
        self,
    ) -> VecCollection<'scope, T, (K, R), R2>;

    /// With the usual one.
    fn count_total(self) -> VecCollection<'scope, T, (K, R), isize> {
        self.count_total_core()
    }
}

/// Changes each record's count.
pub trait ThresholdTotal<
    'scope,
    T: Timestamp + TotalOrder,
    K: Clone + 'static,
    R: Semigroup + 'static,
>: Sized
{
    /// `change` gets a record, its new count and any old one, and gives the change in the output.
    fn threshold_semigroup<R2, F>(self, change: F) -> VecCollection<'scope, T, K, R2>
    where
        R2: Semigroup + 'static,
        F: FnMut(&K, &R, Option<&R>) -> Option<R2> + 'static;

    /// Each record whose count is not zero, with what `weigh` makes of that.
    fn threshold_total<R2: Abelian + 'static, F: FnMut(&K, &R) -> R2 + 'static>(
        self,
        weigh: F,
    ) -> VecCollection<'scope, T, K, R2> {
        self.threshold_semigroup(generic::change_in_weight(weigh))
    }

    /// One of each such record.
    fn distinct_total(self) -> VecCollection<'scope, T, K, isize> {
        self.distinct_total_core()
    }

    /// The same, with any diff.
    fn distinct_total_core<R2: Abelian + From<i8> + 'static>(
        self,
    ) -> VecCollection<'scope, T, K, R2> {
        self.threshold_total(|_, _| R2::from(1))
    }
}

impl<'scope, T, K, R> CountTotal<'scope, T, K, R> for VecCollection<'scope, T, K, R>
where
    T: KeelTime + TotalOrder,
    K: ExchangeData + Hashable,
    R: stock::ExchangeData + Semigroup,
{
    fn count_total_core<R2: Semigroup + From<i8> + 'static>(
        self,
    ) -> VecCollection<'scope, T, (K, R), R2> {
        self.arrange_by_self_named("Arrange: CountTotal").count_total_core()
    }
}

impl<'scope, T, K, R> ThresholdTotal<'scope, T, K, R> for VecCollection<'scope, T, K, R>
where
    T: KeelTime + TotalOrder,
    K: ExchangeData + Hashable,
    R: stock::ExchangeData + Semigroup,
{
    fn threshold_semigroup<R2, F>(self, change: F) -> VecCollection<'scope, T, K, R2>
    where
        R2: Semigroup + 'static,
        F: FnMut(&K, &R, Option<&R>) -> Option<R2> + 'static,
    {
        self.arrange_by_self_named("Arrange: ThresholdTotal").threshold_semigroup(change)
    }
}

impl<'scope, K: ExchangeData, Tr> CountTotal<'scope, Tr::Time, K, DiffOf<Tr::Batch>>
    for Arranged<'scope, Tr>
where
    Tr: KeyedTrace<K, Time: TotalOrder>,
    BatchCursor<Tr>: Cursor<ValOwn = ()>,
{
    fn count_total_core<R2: Semigroup + From<i8> + 'static>(
        self,
    ) -> VecCollection<'scope, Tr::Time, (K, DiffOf<Tr::Batch>), R2> {
        generic::count_total(self.into_stock(), "CountTotal").into()
    }
}

impl<'scope, K: ExchangeData, Tr> ThresholdTotal<'scope, Tr::Time, K, DiffOf<Tr::Batch>>
    for Arranged<'scope, Tr>
where
    Tr: KeyedTrace<K, Time: TotalOrder>,
    BatchCursor<Tr>: Cursor<ValOwn = ()>,
{
    fn threshold_semigroup<R2, F>(self, change: F) -> VecCollection<'scope, Tr::Time, K, R2>
    where
        R2: Semigroup + 'static,
        F: FnMut(&K, &DiffOf<Tr::Batch>, Option<&DiffOf<Tr::Batch>>) -> Option<R2> + 'static,
    {
        generic::threshold_total(self.into_stock(), "ThresholdTotal", change).into()
    }
}
