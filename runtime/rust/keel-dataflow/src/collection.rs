//! Collections, and their operators that keep no state.

use std::hash::Hash;

use timely::Container;
use timely::dataflow::operators::probe;
use timely::dataflow::scope::Iterative;
use timely::dataflow::{Scope, Stream};
use timely::order::Product;
use timely::progress::timestamp::Refines;
use timely::progress::{Stamp, Timestamp};

use crate::difference::{Multiply, Semigroup};
pub use crate::stock::collection::containers;
use crate::{forward, stock};

/// A stream of updates, in containers of type `C`.
#[derive(Clone)]
pub struct Collection<'scope, T: Timestamp, C: 'static> {
    /// The stream.
    pub inner: Stream<'scope, T, C>,
}

/// A collection of records `D`, with diffs `R`.
pub type VecCollection<'scope, T, D, R = isize> = Collection<'scope, T, Vec<(D, T, R)>>;

/// Collections in vectors.
pub mod vec {
    pub use super::VecCollection as Collection;
}

impl<'scope, T: Timestamp, C> From<stock::Collection<'scope, T, C>> for Collection<'scope, T, C> {
    fn from(collection: stock::Collection<'scope, T, C>) -> Self {
        Self::new(collection.inner)
    }
}

impl<'scope, T: Timestamp, C> From<Collection<'scope, T, C>> for stock::Collection<'scope, T, C> {
    fn from(collection: Collection<'scope, T, C>) -> Self {
        collection.into_stock()
    }
}

/// Takes a stream of updates as a collection.
pub trait AsCollection<'scope, T: Timestamp, C> {
    /// Wraps the stream.
    #[expect(clippy::wrong_self_convention, reason = "it is differential's name")]
    fn as_collection(self) -> Collection<'scope, T, C>;
}

impl<'scope, T: Timestamp, C> AsCollection<'scope, T, C> for Stream<'scope, T, C> {
    fn as_collection(self) -> Collection<'scope, T, C> {
        Collection::new(self)
    }
}

/// The sum of `collections`.
pub fn concatenate<'scope, T, C, I>(
    scope: Scope<'scope, T>,
    collections: I,
) -> Collection<'scope, T, C>
where
    T: Timestamp,
    C: Container,
    I: IntoIterator<Item = Collection<'scope, T, C>>,
{
    stock::collection::concatenate(scope, collections.into_iter().map(Into::into)).into()
}

impl<'scope, T: Timestamp, C> Collection<'scope, T, C> {
    /// Wraps a stream.
    pub fn new(stream: Stream<'scope, T, C>) -> Self {
        Self { inner: stream }
    }

    /// The same stream as differential's own collection, whose operators make stock arrangements.
    pub fn into_stock(self) -> stock::Collection<'scope, T, C> {
        stock::Collection::new(self.inner)
    }
}

impl<'scope, T: Timestamp, C: Container> Collection<'scope, T, C> {
    /// The scope that it is in.
    pub fn scope(&self) -> Scope<'scope, T> {
        self.inner.scope()
    }

    /// The sum of two collections.
    pub fn concat(self, other: Self) -> Self {
        self.into_stock().concat(other.into()).into()
    }

    /// The sum of this and `others`.
    pub fn concatenate<I: IntoIterator<Item = Self>>(self, others: I) -> Self {
        self.into_stock().concatenate(others.into_iter().map(Into::into)).into()
    }

    /// A handle that shows its frontier, and the collection.
    pub fn probe(self) -> (probe::Handle<T>, Self) {
        let (handle, collection) = self.into_stock().probe();
        (handle, collection.into())
    }

    forward! {
        fn probe_with(handle: &probe::Handle<T>) -> Self;
        fn inspect_core[F](logic: F) -> Self
            where [F: FnMut(Result<(&Stamp<T>, &C), &[T]>) + 'static];
        fn negate() -> Self where [C: containers::Negate];
        fn results_in(step: T::Summary) -> Self where [C: containers::ResultsIn<T::Summary>];
        fn enter_region['inner](child: Scope<'inner, T>) -> Collection<'inner, T, C>;
        fn leave_region['outer](outer: Scope<'outer, T>) -> Collection<'outer, T, C>;
        fn enter['inner, T2](child: Scope<'inner, T2>) -> Collection<'inner, T2, C::InnerContainer>
            where [T2: Refines<T>, C: containers::Enter<T, T2, InnerContainer: Container>];
        fn leave['outer, T2](outer: Scope<'outer, T2>) -> Collection<'outer, T2, C::OuterContainer>
            where [
                T2: Timestamp,
                T: Refines<T2>,
                C: containers::Leave<T, T2, OuterContainer: Container>
            ];
    }
}

impl<'scope, T: Timestamp, D: Clone + 'static, R: Clone + 'static> VecCollection<'scope, T, D, R> {
    forward! {
        fn map[D2, L](logic: L) -> VecCollection<'scope, T, D2, R>
            where [D2: Clone + 'static, L: FnMut(D) -> D2 + 'static];
        fn map_in_place[L](logic: L) -> Self where [L: FnMut(&mut D) + 'static];
        fn flat_map[I, L](logic: L) -> VecCollection<'scope, T, I::Item, R>
            where [I: IntoIterator<Item: Clone + 'static>, L: FnMut(D) -> I + 'static];
        fn filter[L](logic: L) -> Self where [L: FnMut(&D) -> bool + 'static];
        fn explode[D2, R2, I, L](logic: L) -> VecCollection<'scope, T, D2, R2::Output>
            where [
                D2: Clone + 'static,
                R2: Semigroup + Multiply<R, Output: Semigroup + 'static>,
                I: IntoIterator<Item = (D2, R2)>,
                L: FnMut(D) -> I + 'static
            ];
        fn join_function[D2, R2, I, L](logic: L) -> VecCollection<'scope, T, D2, R2::Output>
            where [
                T: stock::lattice::Lattice,
                D2: Clone + 'static,
                R2: Semigroup + Multiply<R, Output: Semigroup + 'static>,
                I: IntoIterator<Item = (D2, T, R2)>,
                L: FnMut(D) -> I + 'static
            ];
        fn enter_at['inner, T2, F](child: Iterative<'inner, T, T2>, initial: F)
            -> VecCollection<'inner, Product<T, T2>, D, R>
            where [T2: Timestamp + Hash, F: FnMut(&D) -> T2 + Clone + 'static];
        fn delay[F](later: F) -> Self where [F: FnMut(&T) -> T + 'static];
        fn inspect[F](logic: F) -> Self where [F: FnMut(&(D, T, R)) + 'static];
        fn inspect_batch[F](logic: F) -> Self where [F: FnMut(&Stamp<T>, &[(D, T, R)]) + 'static];
        fn consolidate_stream() -> Self
            where [
                T: stock::lattice::Lattice,
                D: stock::ExchangeData + stock::Hashable,
                R: stock::ExchangeData + Semigroup
            ];
    }
}
