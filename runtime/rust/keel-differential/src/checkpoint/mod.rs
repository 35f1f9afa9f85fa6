//! Checkpoints of whole dataflows.
//!
//! Each timely worker has a store, and a checkpoint is one publication in each, made while the whole
//! computation is at rest. No worker starts a checkpoint before all have finished the last, so a kill
//! leaves them at most one apart. Each store keeps two, and they open the latest that all have.

mod manifest;
mod peers;
mod state;

use std::cell::Cell;
use std::collections::BTreeMap;
use std::fmt;
use std::path::Path;
use std::rc::Rc;

use differential_dataflow::Hashable;
use keel::{Runtime, RuntimeOptions, Schema};
use timely::worker::Worker;

use crate::KeelTime;
use manifest::{Manifest, Place, coordinates};
use peers::Peers;
pub use state::is_restarting;
use state::{BUILDING, Building, Durable};
pub(crate) use state::{SharedState, open_state, refuse_foreign_operator};

/// Why a checkpoint was not made or opened. Every worker gets the same one.
#[derive(Clone, Debug)]
pub struct CheckpointError(String);

impl fmt::Display for CheckpointError {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.0)
    }
}

impl std::error::Error for CheckpointError {}

impl From<keel::Error> for CheckpointError {
    fn from(error: keel::Error) -> Self {
        Self(error.to_string())
    }
}

type Result<T> = std::result::Result<T, CheckpointError>;

/// One timely worker's handle to the checkpoints of some dataflows, whose times are `T`. Every worker
/// makes each call, in the same order, and each call waits for the others.
///
/// A checkpoint holds every arrangement that Keel's operators made in those dataflows, with the
/// updates that wait in them for later times. It holds no state of any other operator.
pub struct Checkpoints<T> {
    runtime: Rc<Runtime>,
    peers: Peers,
    arrangements: BTreeMap<String, Box<dyn Durable>>,
    last: Manifest,
    time: T,
    /// Some stores are a checkpoint ahead, and another would lose the last that all have.
    is_split: bool,
}

impl<T: KeelTime> Checkpoints<T> {
    /// Opens the latest checkpoint under `directory`, and calls `build` to make the dataflows, which
    /// start with its state. Then advance every input to [`time`](Self::time), and send again what
    /// was sent after that checkpoint. Arrangements ignore updates at the times that they had passed.
    ///
    /// It refuses a checkpoint with another number of workers, other arrangements, or other types.
    /// Arrangements are told apart by their names, and those of one name by the order of building.
    ///
    /// `options` are for each worker's own runtime, whose store is a directory in `directory`. By
    /// default that has no limit on memory, and writes files only for checkpoints.
    pub fn open<R>(
        worker: &mut Worker,
        directory: impl AsRef<Path>,
        options: &RuntimeOptions,
        build: impl FnOnce(&mut Worker) -> R,
    ) -> Result<(Self, R)> {
        let mut peers = Peers::new(worker);
        let (runtime, last) = Self::open_store(worker, &mut peers, directory.as_ref(), options)?;
        let (runtime, is_resuming) = (Rc::new(runtime), Rc::new(Cell::new(last.number > 0)));
        BUILDING.set(Some(Building {
            runtime: Rc::clone(&runtime),
            saved: (last.number > 0).then(|| last.arrangements.clone()),
            built: BTreeMap::new(),
            is_resuming: Rc::clone(&is_resuming),
            error: None,
        }));
        let first = worker.next_dataflow_index();
        let built = build(worker);
        peers.dataflows = first..worker.next_dataflow_index();
        let building = BUILDING.take().expect("checkpoints are not opened inside one another");
        let unbuilt = building.saved.iter().flat_map(BTreeMap::keys).next();
        let unbuilt = unbuilt.map(|name| {
            CheckpointError(format!("arrangement {name:?}: the dataflows no longer have it"))
        });
        let error = building.error.or(unbuilt);
        // Closing their inputs would run refused dataflows to a wrong end.
        let drop_all = |worker: &mut Worker, peers: &Peers| {
            peers.dataflows.clone().for_each(|index| worker.drop_dataflow(index))
        };
        if error.is_some() {
            drop_all(worker, &peers);
        }
        // Differential's own operators look for where they start only when they first run.
        worker.step();
        is_resuming.set(false);
        peers.agree(worker, error.map_or(Ok(0), Err)).inspect_err(|_| drop_all(worker, &peers))?;
        let time = T::read(&last.time);
        Ok((
            Self { runtime, peers, arrangements: building.built, last, time, is_split: false },
            built,
        ))
    }

    /// Opens this worker's store at the latest checkpoint that every worker has.
    fn open_store(
        worker: &mut Worker,
        peers: &mut Peers,
        directory: &Path,
        options: &RuntimeOptions,
    ) -> Result<(Runtime, Manifest)> {
        let none = Manifest {
            number: 0,
            place: Place::new(worker.index(), worker.peers()),
            time_type: Schema::named::<T>().to_string(),
            time: coordinates(&T::minimum()),
            blob: Vec::new(),
            arrangements: BTreeMap::new(),
        };
        let options = RuntimeOptions {
            workers: options.workers,
            store: Some(directory.join(format!("worker-{}", worker.index()))),
            allowance: options.allowance.or(Some(usize::MAX)),
            output_ceiling: options
                .output_ceiling
                .or(options.allowance.is_none().then_some(usize::MAX)),
        };
        let open = |publication| {
            Runtime::builder(&options).keep_publications(1).open_publication(publication).open()
        };
        let opened = std::fs::create_dir_all(directory)
            .map_err(|error| {
                CheckpointError(format!("cannot make {}: {error}", directory.display()))
            })
            .and_then(|()| {
                let runtime = open(0)?;
                Ok((kept_checkpoints(&runtime, &none)?, runtime))
            });
        // An empty store has 0, and so is told from one that has only the checkpoint of that number.
        let count = opened
            .as_ref()
            .map(|(kept, _)| kept.last().map_or(0, |(_, manifest)| manifest.number + 1));
        let counts = peers.agree(worker, count.map_err(Clone::clone))?;
        let (kept, runtime) = opened?;
        let numbers = Vec::from_iter(counts.iter().map(|count| count.saturating_sub(1)));
        let common = numbers.iter().copied().min().unwrap_or(0);
        let chosen = kept.iter().rfind(|(_, manifest)| manifest.number == common).cloned();
        let mismatch = || {
            CheckpointError(format!(
                "the workers' latest checkpoints are {numbers:?}, so a directory is missing or is of another run"
            ))
        };
        let is_new = numbers.iter().all(|&number| number == 0).then_some(&none);
        let time = chosen
            .as_ref()
            .map(|(_, manifest)| manifest)
            .or(is_new)
            .map(|manifest| manifest.time.hashed());
        let times = peers.agree(worker, time.ok_or_else(mismatch))?;
        if times.iter().any(|time| *time != times[0]) {
            return Err(mismatch());
        }

        // The chosen one becomes the store's last, so that the next checkpoint leaves it in place.
        let is_last = |id| kept.last().is_some_and(|(last, _)| *last == id);
        let reopened = match &chosen {
            Some((id, _)) if is_last(*id) => Ok(runtime),
            Some((id, manifest)) => {
                drop(runtime);
                open(*id)
                    .and_then(|runtime| runtime.publish(&[], &manifest.encode()).map(|_| runtime))
            }
            None => runtime.publish(&[], &none.encode()).map(|_| runtime),
        };
        peers.agree(worker, reopened.as_ref().map(|_| 0).map_err(|error| error.clone().into()))?;
        Ok((reopened?, chosen.map(|(_, manifest)| manifest).filter(|_| common > 0).unwrap_or(none)))
    }

    /// The time of the checkpoint that was opened or last made; without one, the least time.
    pub fn time(&self) -> &T {
        &self.time
    }

    /// What this worker saved with that checkpoint; without one, nothing.
    pub fn blob(&self) -> &[u8] {
        &self.last.blob
    }

    /// This worker's runtime, for its figures.
    pub fn runtime(&self) -> &Runtime {
        &self.runtime
    }

    /// Runs the dataflows until they have nothing to do, and makes their state durable, with a blob
    /// such as the positions of this worker's sources. First advance every input to `time`, flush it,
    /// and pause any source that would keep one of them busy.
    ///
    /// After an error the last checkpoint stands, and the dataflows can go on.
    pub fn save(&mut self, worker: &mut Worker, time: T, blob: &[u8]) -> Result<()> {
        if self.is_split {
            return Err(CheckpointError(
                "only some workers made the last checkpoint; restart before the next".into(),
            ));
        }
        self.peers.quiesce(worker);
        let at = coordinates(&time);
        let passed = self.arrangements.iter().try_for_each(|(name, arrangement)| {
            let blame = |cause| {
                CheckpointError(format!(
                    "arrangement {name:?} is not ready for a checkpoint at {time:?}: {cause}"
                ))
            };
            arrangement.check_passed(&at[..T::DIMS]).map_err(blame)
        });
        self.peers.agree(worker, passed.map(|()| 0))?;

        let mut next = Manifest {
            number: self.last.number + 1,
            time: at,
            blob: blob.to_vec(),
            ..self.last.clone()
        };
        let published = self.publish(&mut next).map_err(CheckpointError::from);
        let outcomes = self.peers.exchange(worker, published);
        if let Some(Err(error)) = outcomes.iter().find(|outcome| outcome.is_err()) {
            self.is_split = outcomes.iter().any(Result::is_ok);
            return Err(error.clone());
        }
        (self.last, self.time) = (next, time);
        Ok(())
    }

    fn publish(&mut self, manifest: &mut Manifest) -> keel::Result<u64> {
        let mut snapshots = Vec::new();
        for (name, arrangement) in &mut self.arrangements {
            let saved = arrangement.save(&self.runtime, name, &mut snapshots)?;
            manifest.arrangements.insert(name.clone(), saved);
        }
        let snapshots = Vec::from_iter(snapshots.iter().map(|snapshot| snapshot.snapshot()));
        self.runtime.publish(&snapshots, &manifest.encode())
    }
}

/// The store's checkpoints, oldest first, with the ids of their publications. They must be of a
/// worker like that of `ours`.
fn kept_checkpoints(runtime: &Runtime, ours: &Manifest) -> Result<Vec<(u64, Manifest)>> {
    let publications = runtime.publications()?.into_iter();
    let kept =
        publications.map(|publication| Ok((publication.id, Manifest::decode(&publication.blob)?)));
    let kept: Vec<_> = kept.collect::<Result<_>>()?;
    if let Some((_, last)) = kept.last().filter(|(_, last)| last.number > 0) {
        ours.place.check_against(last.place)?;
        if last.time_type != ours.time_type {
            let (before, now) = (&last.time_type, &ours.time_type);
            return Err(CheckpointError(format!(
                "the checkpoint has times of {before}, and the dataflows of {now}"
            )));
        }
    }
    Ok(kept)
}
