//! Feeding updates to a dataflow.

use std::ops::{Deref, DerefMut};

use timely::dataflow::Scope;
use timely::dataflow::operators::vec::{Input as TimelyInput, input::Handle};
use timely::order::TotalOrder;
use timely::progress::Timestamp;

use crate::VecCollection;
use crate::difference::Semigroup;
use crate::stock::input as stock;
use crate::stock::{Data, lattice::Lattice};

/// Differential's `InputSession`, whose other methods it has by `Deref`.
pub struct InputSession<T: Timestamp, D: Data, R: Semigroup + 'static>(
    stock::InputSession<T, D, R>,
);

impl<T: Timestamp, D: Data, R: Semigroup + 'static> InputSession<T, D, R> {
    /// A session that feeds no dataflow yet.
    pub fn new() -> Self {
        Self(stock::InputSession::new())
    }

    /// A session over timely's handle.
    pub fn from(handle: Handle<T, (D, T, R)>) -> Self {
        Self(stock::InputSession::from(handle))
    }

    /// The session's updates, in `scope`.
    pub fn to_collection<'scope>(
        &mut self,
        scope: Scope<'scope, T>,
    ) -> VecCollection<'scope, T, D, R>
    where
        T: TotalOrder,
    {
        self.0.to_collection(scope).into()
    }

    // Through `Deref`, `input.advance_to(input.time() + 1)` would not compile.

    /// Moves the time of later updates. The dataflow learns of it at the next flush.
    pub fn advance_to(&mut self, time: T) {
        self.0.advance_to(time);
    }

    /// Adds `change` to the count of `element`.
    pub fn update(&mut self, element: D, change: R) {
        self.0.update(element, change);
    }

    /// The same at `time`, which may be later than the session's.
    pub fn update_at(&mut self, element: D, time: T, change: R) {
        self.0.update_at(element, time, change);
    }

    /// Ends the input.
    pub fn close(self) {}
}

impl<T: Timestamp, D: Data> InputSession<T, D, isize> {
    /// Adds one of `element`.
    pub fn insert(&mut self, element: D) {
        self.0.insert(element);
    }

    /// Takes one away.
    pub fn remove(&mut self, element: D) {
        self.0.remove(element);
    }
}

impl<T: Timestamp, D: Data, R: Semigroup + 'static> Default for InputSession<T, D, R> {
    fn default() -> Self {
        Self::new()
    }
}

impl<T: Timestamp, D: Data, R: Semigroup + 'static> Deref for InputSession<T, D, R> {
    type Target = stock::InputSession<T, D, R>;

    fn deref(&self) -> &Self::Target {
        &self.0
    }
}

impl<T: Timestamp, D: Data, R: Semigroup + 'static> DerefMut for InputSession<T, D, R> {
    fn deref_mut(&mut self) -> &mut Self::Target {
        &mut self.0
    }
}

/// A session, and the collection that it feeds.
type Fed<'scope, T, D, R> = (InputSession<T, D, R>, VecCollection<'scope, T, D, R>);

/// Makes collections that a session feeds.
pub trait Input<'scope>: TimelyInput<'scope> {
    /// One that starts with `updates`, unless a checkpoint has them already.
    fn new_collection_from_raw<D: Data, R: Semigroup + 'static, I>(
        &self,
        updates: I,
    ) -> Fed<'scope, Self::Timestamp, D, R>
    where
        I: IntoIterator<Item = (D, Self::Timestamp, R)> + 'static;

    /// One that starts empty.
    fn new_collection<D: Data, R: Semigroup + 'static>(&self)
    -> Fed<'scope, Self::Timestamp, D, R>;

    /// One that starts with one of each of `records`.
    fn new_collection_from<I>(&self, records: I) -> Fed<'scope, Self::Timestamp, I::Item, isize>
    where
        I: IntoIterator<Item: Data> + 'static,
    {
        self.new_collection_from_raw(
            records.into_iter().map(|record| (record, Timestamp::minimum(), 1)),
        )
    }
}

impl<'scope, T: Timestamp + Lattice + TotalOrder> Input<'scope> for Scope<'scope, T> {
    fn new_collection_from_raw<D: Data, R: Semigroup + 'static, I>(
        &self,
        updates: I,
    ) -> Fed<'scope, T, D, R>
    where
        I: IntoIterator<Item = (D, T, R)> + 'static,
    {
        if crate::is_restarting() {
            return self.new_collection();
        }
        let (session, collection) = stock::Input::new_collection_from_raw(self, updates);
        (InputSession(session), collection.into())
    }

    fn new_collection<D: Data, R: Semigroup + 'static>(&self) -> Fed<'scope, T, D, R> {
        let (session, collection) = stock::Input::new_collection(self);
        (InputSession(session), collection.into())
    }
}
