//! Loops.

use timely::Container;
use timely::dataflow::Scope;
use timely::dataflow::scope::Iterative;
use timely::order::Product;
use timely::progress::Timestamp;

use crate::collection::containers::{Negate, ResultsIn};
use crate::difference::{Abelian, Semigroup};
use crate::stock::operators::iterate as stock;
use crate::stock::{Data, lattice::Lattice};
use crate::{Collection, VecCollection};

/// A collection inside a loop.
type Inner<'inner, T, D, R> = VecCollection<'inner, Product<T, u64>, D, R>;

/// Iterates from a collection, or in a scope from the empty one.
pub trait Iterate<'scope, T: Timestamp + Lattice, D: Data, R: Semigroup> {
    /// The limit of applying `logic` again and again.
    fn iterate<F>(self, logic: F) -> VecCollection<'scope, T, D, R>
    where
        for<'inner> F:
            FnOnce(Iterative<'inner, T, u64>, Inner<'inner, T, D, R>) -> Inner<'inner, T, D, R>;
}

impl<'scope, T: Timestamp + Lattice, D: Data, R: Abelian + 'static> Iterate<'scope, T, D, R>
    for VecCollection<'scope, T, D, R>
{
    fn iterate<F>(self, logic: F) -> Self
    where
        for<'inner> F:
            FnOnce(Iterative<'inner, T, u64>, Inner<'inner, T, D, R>) -> Inner<'inner, T, D, R>,
    {
        stock::Iterate::iterate(self.into_stock(), |scope, inner| logic(scope, inner.into()).into())
            .into()
    }
}

impl<'scope, T: Timestamp + Lattice, D: Data, R: Semigroup + 'static> Iterate<'scope, T, D, R>
    for Scope<'scope, T>
{
    fn iterate<F>(self, logic: F) -> VecCollection<'scope, T, D, R>
    where
        for<'inner> F:
            FnOnce(Iterative<'inner, T, u64>, Inner<'inner, T, D, R>) -> Inner<'inner, T, D, R>,
    {
        stock::Iterate::iterate(self, |scope, inner| logic(scope, inner.into()).into()).into()
    }
}

/// A collection that is defined in terms of itself.
pub struct Variable<'scope, T: Timestamp + Lattice, C: Container>(stock::Variable<'scope, T, C>);

/// A variable in vectors.
pub type VecVariable<'scope, T, D, R> = Variable<'scope, T, Vec<(D, T, R)>>;

impl<'scope, T: Timestamp + Lattice, C: Container + ResultsIn<T::Summary>> Variable<'scope, T, C> {
    /// One that starts empty, and its collection.
    pub fn new(scope: Scope<'scope, T>, step: T::Summary) -> (Self, Collection<'scope, T, C>) {
        let (variable, collection) = stock::Variable::new(scope, step);
        (Self(variable), collection.into())
    }

    /// One that starts as `source`, and its collection.
    pub fn new_from(
        source: Collection<'scope, T, C>,
        step: T::Summary,
    ) -> (Self, Collection<'scope, T, C>)
    where
        C: Clone + Negate,
    {
        let (variable, collection) = stock::Variable::new_from(source.into(), step);
        (Self(variable), collection.into())
    }

    /// Makes it `result` one step later.
    pub fn set(self, result: Collection<'scope, T, C>) {
        self.0.set(result.into());
    }
}
