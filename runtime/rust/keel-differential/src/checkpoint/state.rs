//! An operator's state, and how it goes into a checkpoint and comes back.

use std::cell::{Cell, RefCell};
use std::collections::BTreeMap;
use std::rc::Rc;

use differential_dataflow::logging::Logger;
use keel::{AnySnapshot, Columns, Query, Runtime, Schema, Snapshot, Spine, SpineOptions, Time};
use timely::progress::{Antichain, Timestamp};

use super::CheckpointError;
use super::manifest::{Coordinates, Saved, coordinates};
use crate::timeline::Timeline;
use crate::trace::{SharedTimeline, open_timeline};
use crate::{KeelBatcher, KeelTrace, Layout};

/// What an operator that makes an arrangement has beside its trace.
pub(crate) struct State<U: Layout> {
    pub(crate) batcher: KeelBatcher<U>,
    /// What it has sealed. The trace ends here too, as long as it lives.
    pub(crate) upper: Antichain<U::Time>,
    /// It has work at later times, which no checkpoint holds.
    pub(crate) has_deferred: bool,
    /// Stays open for as long as the operator runs.
    _runtime: Option<Rc<Runtime>>,
}

pub(crate) type SharedState<U> = Rc<RefCell<State<U>>>;

/// The arrangements of a worker whose dataflows are being built for [`Checkpoints`](super::Checkpoints).
pub(super) struct Building {
    pub(super) runtime: Rc<Runtime>,
    /// Those of the checkpoint that have not been built yet, if there is a checkpoint.
    pub(super) saved: Option<BTreeMap<String, Saved>>,
    pub(super) built: BTreeMap<String, Box<dyn Durable>>,
    pub(super) is_resuming: Rc<Cell<bool>>,
    pub(super) error: Option<CheckpointError>,
}

thread_local! {
    pub(super) static BUILDING: RefCell<Option<Building>> = const { RefCell::new(None) };
}

fn state_over<U: Layout>(
    timeline: &SharedTimeline<U>,
    runtime: Option<Rc<Runtime>>,
    logger: Option<Logger>,
    operator: usize,
) -> SharedState<U> {
    let batcher = KeelBatcher::over(timeline, logger, operator);
    let upper = timeline.borrow().upper().clone();
    Rc::new(RefCell::new(State { batcher, upper, has_deferred: false, _runtime: runtime }))
}

/// A new operator's state and trace: empty, or as the checkpoint that is being opened has them.
pub(crate) fn open_state<U: Layout>(
    name: &str,
    logger: Option<Logger>,
    operator: usize,
) -> (SharedState<U>, KeelTrace<U>) {
    let durable = BUILDING.with_borrow_mut(|building| {
        let building = building.as_mut()?;
        let mut names =
            (1..).map(|n| if n == 1 { name.to_string() } else { format!("{name} #{n}") });
        let name = names.find(|name| !building.built.contains_key(name))?;
        let opened = building.open(&name, logger.clone(), operator);
        let blame = |cause| CheckpointError(format!("arrangement {name:?}: {cause}"));
        opened.map_err(|cause| _ = building.error.get_or_insert_with(|| blame(cause))).ok()
    });
    durable.unwrap_or_else(|| {
        let timeline = open_timeline(&SpineOptions::default());
        (
            state_over(&timeline, None, logger.clone(), operator),
            KeelTrace::over(timeline, None, logger, operator),
        )
    })
}

/// Whether this worker is building dataflows that start from a checkpoint. That has what their
/// constant sources sent.
pub fn is_restarting() -> bool {
    BUILDING
        .with_borrow(|building| building.as_ref().is_some_and(|building| building.saved.is_some()))
}

/// Makes the opening of a checkpoint fail, if one is going on: this trace could not be restored.
pub(crate) fn refuse_foreign_operator() {
    BUILDING.with_borrow_mut(|building| {
        let cause = "an arrangement is made by differential's own operator, which cannot restart; \
                     use `arrange_by_key` and `reduce`, or their forms in Keel";
        building
            .iter_mut()
            .for_each(|building| _ = building.error.get_or_insert(CheckpointError(cause.into())));
    });
}

fn types<U: Layout>() -> String {
    let (time, diff) = (Schema::named::<U::Time>(), Schema::named::<U::Change>());
    let (key, val) = (Schema::of::<U::Key>(), Schema::of::<U::Val>());
    format!("keys [{key}], values [{val}], times [{time}] and diffs [{diff}]")
}

fn named(name: String) -> SpineOptions {
    SpineOptions { name: Some(name), ..Default::default() }
}

impl Building {
    fn open<U: Layout>(
        &mut self,
        name: &str,
        logger: Option<Logger>,
        operator: usize,
    ) -> Result<(SharedState<U>, KeelTrace<U>), CheckpointError> {
        let is_new = || CheckpointError("the checkpoint does not have it".into());
        let saved =
            self.saved.as_mut().map(|saved| saved.remove(name).ok_or_else(is_new)).transpose()?;
        if let Some(Saved { types: before, .. }) =
            saved.as_ref().filter(|saved| saved.types != types::<U>())
        {
            return Err(CheckpointError(format!(
                "it was saved with {before}, and now has {}",
                types::<U>()
            )));
        }
        let floor =
            saved.as_ref().map_or_else(U::Time::minimum, |saved| U::Time::read(&saved.floor));
        let timeline = Timeline::new(self.runtime.spine(&named(name.into()))?, floor)?;
        let timeline = Rc::new(RefCell::new(timeline));
        if saved.as_ref().is_some_and(|saved| saved.is_abandoned) {
            timeline.borrow_mut().mark_abandoned();
        }
        let state = state_over(&timeline, Some(Rc::clone(&self.runtime)), logger.clone(), operator);
        let mut arrangement =
            Arrangement { timeline: Rc::clone(&timeline), state: Rc::clone(&state), waiting: None };
        if saved.is_some_and(|saved| saved.has_waiting) {
            arrangement.restore_waiting(&self.runtime, name)?;
        }
        self.built.insert(name.into(), Box::new(arrangement));
        Ok((state, KeelTrace::over(timeline, Some(Rc::clone(&self.is_resuming)), logger, operator)))
    }
}

/// A snapshot that has lost its types.
pub(super) trait Publishable {
    fn snapshot(&self) -> AnySnapshot<'_>;
}

impl<U> Publishable for Snapshot<U> {
    fn snapshot(&self) -> AnySnapshot<'_> {
        self.into()
    }
}

/// And an arrangement that has.
pub(super) trait Durable {
    /// Whether it is done with all before a time, given as its first coordinates.
    fn check_passed(&self, time: &[u64]) -> Result<(), CheckpointError>;

    fn save(
        &mut self,
        runtime: &Runtime,
        name: &str,
        snapshots: &mut Vec<Box<dyn Publishable>>,
    ) -> keel::Result<Saved>;
}

/// Updates for later times, with each time as a part of its value. The spine's own times count the
/// checkpoints, each of which replaces all that it holds.
type Waiting<U> = (
    <U as keel::Update>::Key,
    (<U as keel::Update>::Val, Coordinates),
    u64,
    <U as keel::Update>::Diff,
);

struct Arrangement<U: Layout> {
    timeline: SharedTimeline<U>,
    state: SharedState<U>,
    waiting: Option<Spine<Waiting<U>>>,
}

fn waiting_spine<'a, U: Layout>(
    spine: &'a mut Option<Spine<Waiting<U>>>,
    runtime: &Runtime,
    name: &str,
) -> keel::Result<&'a Spine<Waiting<U>>> {
    Ok(match spine {
        Some(spine) => spine,
        None => spine.insert(runtime.spine(&named(format!("{name} (waiting)")))?),
    })
}

impl<U: Layout> Arrangement<U> {
    fn restore_waiting(&mut self, runtime: &Runtime, name: &str) -> keel::Result<()> {
        let spine = waiting_spine::<U>(&mut self.waiting, runtime, name)?;
        let mut runs = spine.snapshot()?.cursor(&Query::default())?;
        while !runs.read()?.is_empty() {
            let rows = runs.lent().iter().map(|(key, (val, time), _, diff)| {
                ((key, val), U::Time::read(&time), U::load(diff))
            });
            self.state.borrow_mut().batcher.push(&Vec::from_iter(rows));
        }
        Ok(())
    }

    fn save_waiting(
        &mut self,
        runtime: &Runtime,
        name: &str,
    ) -> keel::Result<Snapshot<Waiting<U>>> {
        let spine = waiting_spine::<U>(&mut self.waiting, runtime, name)?;
        let tick = spine.snapshot()?.description().upper[0];
        let (mut batcher, mut columns) = (spine.batcher()?, Columns::new());
        self.state.borrow_mut().batcher.map_kept(|rows| {
            columns.clear();
            for ((key, val), time, change) in rows {
                columns.push(&key, &(val, coordinates(&time)), &tick, U::store(&change));
            }
            batcher.push(&columns)
        })?;
        spine.drop_range(None, None)?;
        spine.commit(&mut batcher, &[tick + 1], None)?;
        spine.hold("checkpoint")?.advance(&[tick + 1], &[tick + 1])?;
        spine.settle(None)?;
        spine.snapshot()
    }
}

impl<U: Layout> Durable for Arrangement<U> {
    fn check_passed(&self, time: &[u64]) -> Result<(), CheckpointError> {
        let State { upper, has_deferred, .. } = &*self.state.borrow();
        let is_before =
            |end: &U::Time| coordinates(end).iter().zip(time).any(|(end, time)| end < time);
        if upper.iter().any(is_before) {
            let upper = upper.elements();
            return Err(CheckpointError(format!(
                "it has only reached {upper:?}; advance and flush every input"
            )));
        }
        match has_deferred {
            true => Err(CheckpointError(
                "it has work left at times that the frontier has not passed".into(),
            )),
            false => Ok(()),
        }
    }

    fn save(
        &mut self,
        runtime: &Runtime,
        name: &str,
        snapshots: &mut Vec<Box<dyn Publishable>>,
    ) -> keel::Result<Saved> {
        let has_waiting = !self.state.borrow().batcher.is_empty();
        if has_waiting || self.waiting.is_some() {
            snapshots.push(Box::new(self.save_waiting(runtime, name)?));
        }
        let (timeline, state) = (&mut *self.timeline.borrow_mut(), self.state.borrow());
        if *timeline.upper() != state.upper {
            timeline.push(&state.upper, None)?;
        }
        timeline.flush_all()?;
        snapshots.push(Box::new(timeline.spine().snapshot()?));
        Ok(Saved {
            types: types::<U>(),
            floor: coordinates(timeline.floor()),
            has_waiting,
            is_abandoned: timeline.is_abandoned(),
        })
    }
}
