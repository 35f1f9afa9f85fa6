//! Bringing one key's output up to date with its input, at every time before a frontier.
//!
//! Call a time *wrong* if the output there is not what the logic makes of the input there. The
//! invariant is that each wrong time is at or past one that is still *to visit*. New updates keep it
//! by adding their own times. A visit to `t` puts `t` right. A later time sees the same updates as `t`
//! does, and is right too, unless it is past the time `s` of one that `t` does not see; so the visit
//! replaces `t` with each join of `t` and such an `s`. Only the least times to visit matter, so they
//! are an antichain. Those beyond the frontier are deferred, and are all that is kept about the key.

use differential_dataflow::consolidation::consolidate;
use differential_dataflow::difference::Semigroup;
use differential_dataflow::lattice::Lattice;
use timely::progress::{Antichain, Timestamp};

use crate::histories::{Histories, consolidate_runs};

/// New updates are taken in by order of time, about this many at once, so that the earlier ones have
/// cancelled before a visit has to read them.
const ROWS_AT_ONCE: usize = 16;
const MOST_KEPT_ROWS: usize = 1 << 19;

/// What a reduce's logic gets: the input, the output so far, and where to put the change to that.
pub(crate) trait Logic<V, R, V2, R2>:
    FnMut(&[(&V, R)], &mut Vec<(V2, R2)>, &mut Vec<(V2, R2)>)
{
}
impl<V, R, V2, R2, L> Logic<V, R, V2, R2> for L where
    L: FnMut(&[(&V, R)], &mut Vec<(V2, R2)>, &mut Vec<(V2, R2)>)
{
}

/// The times to visit.
struct Agenda<'a, T> {
    upper: &'a Antichain<T>,
    now: Vec<T>,
    deferred: Vec<T>,
}

impl<T: Timestamp + Lattice> Agenda<'_, T> {
    #[inline]
    fn add(&mut self, time: T) {
        let times = if self.upper.less_equal(&time) { &mut self.deferred } else { &mut self.now };
        if !times.iter().any(|other| other.less_equal(&time)) {
            times.retain(|other| !time.less_equal(other));
            times.push(time);
        }
    }

    /// `Ord` extends the partial order, so no time comes before one that is less.
    #[inline]
    fn next(&mut self, before: Option<&T>) -> Option<T> {
        let (index, least) = self.now.iter().enumerate().min_by_key(|&(_, time)| time)?;
        before
            .is_none_or(|before| least < before)
            .then_some(index)
            .map(|index| self.now.swap_remove(index))
    }

    /// Whether a visit to `time` sees an update at `other`. If not, it is followed up.
    #[inline]
    fn sees(&mut self, time: &T, other: &T) -> bool {
        let sees = other.less_equal(time);
        if !sees {
            self.add(time.join(other));
        }
        sees
    }
}

/// Room that serves one key after another.
pub(crate) struct Replay<'a, V, V2, T, R, R2> {
    agenda: Agenda<'a, T>,
    /// The new updates that are not yet in `input`, latest first, each with the meet of its time and
    /// the later ones.
    new: Vec<((&'a V, T, R), T)>,
    input: Vec<(&'a V, T, R)>,
    output: Vec<(V2, T, R2)>,
    input_now: Vec<(&'a V, R)>,
    output_now: Vec<(V2, R2)>,
    change: Vec<(V2, R2)>,
}

type Work<'a, K, V, T, R> = (&'a [((K, V), T, R)], &'a [(K, T)], &'a T);

/// One key's earlier updates, by its index.
pub(crate) type Past<'a, V, V2, T, R, R2> =
    (&'a Histories<V, T, R>, &'a Histories<V2, T, R2>, usize);

impl<'a, V, V2, T, R, R2> Replay<'a, V, V2, T, R, R2>
where
    V: Ord,
    V2: Ord + Clone,
    T: Timestamp + Lattice,
    R: Semigroup,
    R2: Semigroup,
{
    pub(crate) fn new(upper: &'a Antichain<T>) -> Self {
        let agenda = Agenda { upper, now: Vec::new(), deferred: Vec::new() };
        let (new, input, output, input_now, output_now, change) = Default::default();
        Self { agenda, new, input, output, input_now, output_now, change }
    }

    /// Gives `produce` the changes to the output, from the key's new updates, its times that are due,
    /// and the meet of those. Returns the time to which it has advanced the key's updates.
    #[inline]
    pub(crate) fn run<K>(
        &mut self,
        (new, due, meet): Work<'a, K, V, T, R>,
        (inputs, outputs, index): Past<'a, V, V2, T, R, R2>,
        mut logic: impl Logic<V, R, V2, R2>,
        mut produce: impl FnMut(V2, &T, R2),
    ) -> T {
        let mut meet = meet.clone();
        self.agenda.deferred.clear();
        due.iter().for_each(|(_, time)| self.agenda.add(time.clone()));
        inputs.advance(index, &meet, |val| val, &mut self.input);
        outputs.advance(index, &meet, V2::clone, &mut self.output);

        let rows = new.iter().map(|((_, val), time, diff)| (val, time.clone(), diff.clone()));
        if new.len() <= ROWS_AT_ONCE || new.iter().all(|row| row.1 == meet) {
            rows.for_each(|row| self.take_in(row));
        } else {
            self.line_up(rows);
        }
        loop {
            consolidate_runs(&mut self.input);
            consolidate_runs(&mut self.output);
            while let Some(time) = self.agenda.next(self.new.last().map(|(row, _)| &row.1)) {
                self.visit(&time, &mut logic, &mut produce);
            }
            let Some((_, later)) = self.new.last() else { return meet };
            meet = self.agenda.now.iter().fold(later.clone(), |meet, time| meet.meet(time));
            self.take_in_more(&meet);
        }
    }

    /// The times that the last key has deferred.
    pub(crate) fn deferred(&self) -> &[T] {
        &self.agenda.deferred
    }

    /// Adds the last key's updates to the two, unless they have too many.
    pub(crate) fn keep(
        &mut self,
        inputs: &mut Histories<V, T, R>,
        outputs: &mut Histories<V2, T, R2>,
    ) -> bool
    where
        V: Clone,
    {
        let fits =
            inputs.len() + outputs.len() + self.input.len() + self.output.len() <= MOST_KEPT_ROWS;
        if fits {
            inputs
                .push_key(self.input.drain(..).map(|(val, time, diff)| (val.clone(), time, diff)));
            outputs.push_key(self.output.drain(..));
        }
        fits
    }

    #[inline]
    fn take_in(&mut self, row: (&'a V, T, R)) {
        self.agenda.add(row.1.clone());
        self.input.push(row);
    }

    #[cold]
    fn line_up(&mut self, rows: impl Iterator<Item = (&'a V, T, R)>) {
        self.new.extend(rows.map(|(val, time, diff)| ((val, time.clone(), diff), time)));
        self.new.sort_by(|a, b| b.1.cmp(&a.1));
        for row in 1..self.new.len() {
            self.new[row].1 = self.new[row].1.meet(&self.new[row - 1].1);
        }
    }

    /// And advances what is there to `meet`, that of all the times that may yet be visited.
    #[cold]
    fn take_in_more(&mut self, meet: &T) {
        self.input.iter_mut().for_each(|(_, time, _)| time.join_assign(meet));
        self.output.iter_mut().for_each(|(_, time, _)| time.join_assign(meet));
        let last_time = self.new[self.new.len().saturating_sub(ROWS_AT_ONCE)].0.1.clone();
        while let Some((row, _)) = self.new.pop_if(|(row, _)| row.1 <= last_time) {
            self.take_in(row);
        }
    }

    #[inline]
    fn visit(
        &mut self,
        time: &T,
        logic: &mut impl Logic<V, R, V2, R2>,
        produce: &mut impl FnMut(V2, &T, R2),
    ) {
        self.input_now.clear();
        for rows in self.input.chunk_by(|a, b| a.0 == b.0) {
            let mut seen = rows.iter().filter(|row| self.agenda.sees(time, &row.1));
            let Some(mut sum) = seen.next().map(|row| row.2.clone()) else { continue };
            seen.for_each(|row| sum.plus_equals(&row.2));
            if !sum.is_zero() {
                self.input_now.push((rows[0].0, sum));
            }
        }
        self.output_now.clear();
        let seen = self.output.iter().filter(|row| self.agenda.sees(time, &row.1));
        self.output_now.extend(seen.map(|(val, _, diff)| (val.clone(), diff.clone())));
        consolidate(&mut self.output_now);
        if self.input_now.is_empty() && self.output_now.is_empty() {
            return;
        }
        logic(&self.input_now, &mut self.output_now, &mut self.change);
        consolidate(&mut self.change);
        let is_last =
            self.agenda.now.is_empty() && self.agenda.deferred.is_empty() && self.new.is_empty();
        for (val, diff) in self.change.drain(..) {
            if !is_last {
                self.output.push((val.clone(), time.clone(), diff.clone()));
            }
            produce(val, time, diff);
        }
    }
}
