//! What a worker's publication says about its checkpoint: [`MAGIC`], and then a [`Manifest`] in
//! bincode's default encoding. A change to these needs a new magic.

use std::collections::BTreeMap;

use differential_dataflow::Hashable;
use keel::Time;
use serde::{Deserialize, Serialize};

use super::CheckpointError;

const MAGIC: &[u8] = b"keel checkpoint 1\n";

pub(super) type Coordinates = [u64; 4];

pub(super) fn coordinates<T: Time>(time: &T) -> Coordinates {
    let mut coordinates = Coordinates::default();
    time.write(&mut coordinates);
    coordinates
}

/// What decides which keys a worker has.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Place {
    pub(super) worker: usize,
    pub(super) workers: usize,
    /// A sample of the hash that differential exchanges by.
    hash: u64,
}

impl Place {
    pub(super) fn new(worker: usize, workers: usize) -> Self {
        Self { worker, workers, hash: (7u64, "keel").hashed() }
    }

    pub(super) fn check_against(self, saved: Self) -> Result<(), CheckpointError> {
        let Self { worker, workers, hash } = saved;
        let cause = if workers != self.workers {
            format!("was made by {workers} workers, and there are now {}", self.workers)
        } else if worker != self.worker {
            format!("is that of worker {worker}")
        } else if hash != self.hash {
            "was made by a build of differential that sends keys to other workers".into()
        } else {
            return Ok(());
        };
        Err(CheckpointError(format!("the checkpoint {cause}")))
    }
}

#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Manifest {
    /// The same on every worker. Number 0 has nothing, and is there so that a store can go back to
    /// it when only some workers made number 1.
    pub(super) number: u64,
    pub(super) place: Place,
    pub(super) time_type: String,
    pub(super) time: Coordinates,
    pub(super) blob: Vec<u8>,
    pub(super) arrangements: BTreeMap<String, Saved>,
}

/// An arrangement. Its updates and its upper frontier are those of the spine of its name.
#[derive(Clone, Serialize, Deserialize)]
pub(super) struct Saved {
    pub(super) types: String,
    /// How far it is compacted.
    pub(super) floor: Coordinates,
    /// Whether it has updates for later times. Those are in a second spine.
    pub(super) has_waiting: bool,
    /// Its last handle was dropped, and its updates with that.
    pub(super) is_abandoned: bool,
}

impl Manifest {
    pub(super) fn encode(&self) -> Vec<u8> {
        [MAGIC, &bincode::serialize(self).expect("a manifest can be serialized")].concat()
    }

    pub(super) fn decode(blob: &[u8]) -> Result<Self, CheckpointError> {
        let manifest = blob.strip_prefix(MAGIC).and_then(|rest| bincode::deserialize(rest).ok());
        manifest.ok_or_else(|| {
            CheckpointError("the store holds no checkpoint that this release can read".into())
        })
    }
}
