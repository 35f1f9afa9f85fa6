//! Code of the host's that panics, drops handles or calls Keel while the crate is running it.

use std::any::Any;
use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::sync::atomic::{AtomicU64, Ordering};
use std::sync::{Arc, Mutex, mpsc};
use std::thread;
use std::time::{Duration, Instant};

use keel::{Columns, Compose, Custom, Data, Diff, ErrorKind, Lanes, Query, Runtime};
use keel::{RuntimeOptions, Sink, Source, Spine, Time, Update};

const PATIENCE: Duration = Duration::from_secs(60);
const BAD: u8 = 99;

/// Any part of an update. `BAD` panics halfway through its encoding.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Part<const FIXED: bool>(u8);

impl<const FIXED: bool> Part<FIXED> {
    fn checked(self) -> u8 {
        if self.0 == BAD { panic::resume_unwind(Box::new(())) } else { self.0 }
    }
}

impl<const FIXED: bool> Data for Part<FIXED> {
    const SIZE: Option<usize> = if FIXED { Some(2) } else { None };
    fn encode(&self, sink: &mut impl Sink, _: bool) {
        sink.put(self.0.into(), 1);
        sink.put(self.checked().into(), 1);
    }
    fn decode(source: &mut impl Source, _: bool) -> Self {
        Self(source.take(2) as u8)
    }
}

impl Time for Part<true> {
    const DIMS: usize = 2;
    fn write(&self, coordinates: &mut [u64]) {
        coordinates[..2].fill(self.checked().into());
    }
    fn read(coordinates: &[u64]) -> Self {
        Self(coordinates[0] as u8)
    }
}

impl Lanes for Part<true> {
    const COUNT: usize = 3;
    fn write(&self, lanes: &mut [i64]) {
        lanes[..3].fill(self.checked().into());
    }
    fn read(lanes: &[i64]) -> Self {
        Self(lanes[2] as u8)
    }
}

impl Compose for Part<false> {
    const NAME: &'static CStr = c"part";
    const COMMUTATIVE: bool = true;
    const EXACT: bool = true;
    fn compose(self, newer: Self) -> Self {
        Self(self.0.wrapping_add(newer.0))
    }
    fn is_zero(&self) -> bool {
        self.0 == 0
    }
}

fn undoes_a_push<const FIXED: bool, R: Diff + Debug + PartialEq>(diff: fn(u8) -> R) {
    let runtime = Runtime::open(&Default::default()).unwrap();
    let spine = runtime.spine::<(Part<FIXED>, Part<FIXED>, Part<true>, R)>(&Default::default());
    let (mut batcher, mut columns) = (spine.unwrap().batcher().unwrap(), Columns::new());
    let row = |[key, val, time, count]: [u8; 4]| (Part(key), Part(val), Part(time), diff(count));
    let mut push = |parts| {
        let (key, val, time, diff) = row(parts);
        panic::catch_unwind(AssertUnwindSafe(|| columns.push(&key, &val, &time, &diff))).is_ok()
    };
    for bad_part in 0..4 {
        let mut parts = [50; 4];
        parts[usize::from(bad_part)] = BAD;
        assert!(!push(parts));
        assert!(push([bad_part + 1; 4]));
    }
    batcher.push(&columns).unwrap();
    let mut cursor = batcher.seal(&[]).unwrap().cursor(&Query::default()).unwrap();
    let mut rows = Vec::new();
    while !cursor.read().unwrap().is_empty() {
        rows.extend(cursor.lent().iter());
    }
    assert_eq!(rows, [1, 2, 3, 4].map(|part| row([part; 4])));
}

#[test]
fn a_push_that_panics_is_undone() {
    undoes_a_push::<true, _>(Part::<true>);
    undoes_a_push::<false, _>(Part::<true>);
    undoes_a_push::<false, _>(|count| Custom(Part::<false>(count)));
}

type Action = Box<dyn FnOnce() + Send>;

static ACTIONS: Mutex<BTreeMap<u64, Action>> = Mutex::new(BTreeMap::new());

/// A diff or a time that runs its action, once, the next time that Keel composes or reads it.
#[derive(Clone, Copy, Debug, PartialEq)]
struct Hook(u64);

impl Hook {
    fn new() -> Self {
        static NEXT: AtomicU64 = AtomicU64::new(1);
        Self(NEXT.fetch_add(1, Ordering::Relaxed))
    }

    /// The receiver gets what `action` returns.
    fn arm<R: Send + 'static>(
        self,
        action: impl FnOnce() -> R + Send + 'static,
    ) -> mpsc::Receiver<R> {
        let (sender, receiver) = mpsc::channel();
        ACTIONS.lock().unwrap().insert(self.0, Box::new(move || drop(sender.send(action()))));
        receiver
    }

    fn fire(self) -> Self {
        let action = ACTIONS.lock().unwrap().remove(&self.0);
        action.into_iter().for_each(|action| action());
        self
    }
}

impl Data for Hook {
    const SIZE: Option<usize> = Some(8);
    fn encode(&self, sink: &mut impl Sink, last: bool) {
        self.0.encode(sink, last);
    }
    fn decode(source: &mut impl Source, last: bool) -> Self {
        Self(Data::decode(source, last))
    }
}

impl Compose for Hook {
    const NAME: &'static CStr = c"hook";
    const COMMUTATIVE: bool = false;
    const EXACT: bool = true;
    fn compose(self, newer: Self) -> Self {
        newer.fire()
    }
    fn is_zero(&self) -> bool {
        false
    }
}

impl Time for Hook {
    const DIMS: usize = 1;
    fn write(&self, coordinates: &mut [u64]) {
        coordinates[0] = self.0;
    }
    fn read(coordinates: &[u64]) -> Self {
        Self(coordinates[0]).fire()
    }
}

type Hooked = (u64, (), u64, Custom<Hook>);
const ROUNDS: u64 = 16;

fn workers(workers: u32) -> RuntimeOptions {
    RuntimeOptions { workers, ..Default::default() }
}

/// A spine in which any merge, and any read as of the end, composes `hook`.
fn hooked_spine(
    options: &RuntimeOptions,
    hook: Hook,
) -> (Runtime, Spine<Hooked>, keel::Hold<Hooked>) {
    let runtime = Runtime::open(options).unwrap();
    let spine = runtime.spine::<Hooked>(&Default::default()).unwrap();
    let (hold, mut batcher) = (spine.hold("test").unwrap(), spine.batcher().unwrap());
    for time in 0..ROUNDS {
        let mut columns = Columns::new();
        columns.push(&1, &(), &time, &Custom(hook));
        batcher.push(&columns).unwrap();
        spine.insert(&batcher.seal(&[time + 1]).unwrap()).unwrap();
    }
    (runtime, spine, hold)
}

fn assert_whole(snapshot: &keel::Snapshot<Hooked>, hook: Hook) {
    assert_eq!(snapshot.get(&1, &Query::as_of(&ROUNDS)).unwrap(), [((), ROUNDS, Custom(hook))]);
}

fn assert_runtime_closes<U: Update>(spine: &Spine<U>, never: U::Time) {
    assert_eq!(spine.wait(&never, Some(PATIENCE)).unwrap_err().kind(), ErrorKind::Closed);
}

#[test]
fn the_runtime_may_be_dropped_in_compose_on_its_own_worker() {
    let (hook, store) = (Hook::new(), tempfile::tempdir().unwrap());
    let options = RuntimeOptions { store: Some(store.path().into()), ..workers(1) };
    let (runtime, spine, mut hold) = hooked_spine(&options, hook);
    // A runtime that was freed under its worker would have unlocked its store.
    let reopened = hook.arm(move || {
        drop(runtime);
        thread::spawn(move || Runtime::open(&options).err()).join().unwrap()
    });
    hold.advance(&[ROUNDS], &[ROUNDS]).unwrap();
    let refusal = reopened.recv_timeout(PATIENCE).unwrap();
    assert_eq!(refusal.map(|error| error.kind()), Some(ErrorKind::Locked));
    assert_runtime_closes(&spine, ROUNDS);
    assert_whole(&spine.snapshot().unwrap(), hook);
}

#[test]
fn the_runtime_may_be_dropped_in_compose_on_the_hosts_thread() {
    let hook = Hook::new();
    let (runtime, spine, mut hold) = hooked_spine(&workers(0), hook);
    let dropped = hook.arm(move || drop(runtime));
    hold.advance(&[ROUNDS], &[ROUNDS]).unwrap();
    assert!(spine.compact().err().is_none_or(|error| error.kind() == ErrorKind::Closed));
    dropped.try_recv().unwrap();
    assert_runtime_closes(&spine, ROUNDS);
    assert_whole(&spine.snapshot().unwrap(), hook);
}

#[test]
fn every_other_handle_may_be_dropped_in_compose_and_is_freed() {
    let hook = Hook::new();
    let (runtime, spine, mut hold) = hooked_spine(&workers(1), hook);
    let snapshot = spine.snapshot().unwrap();
    let batch = snapshot.batches().next();
    let handles: Box<dyn Any + Send> = Box::new((
        batch,
        snapshot.cursor(&Query::default()).unwrap(),
        spine.batcher().unwrap(),
        snapshot,
        spine,
    ));
    let dropped = hook.arm(move || drop(handles));
    hold.advance(&[ROUNDS], &[ROUNDS]).unwrap();
    dropped.recv_timeout(PATIENCE).unwrap();
    drop(hold);

    let deadline = Instant::now() + PATIENCE;
    let held = |usage: keel::Usage| usage.batches.size + usage.pinned.size + usage.batchers.size;
    while held(runtime.usage().unwrap()) != 0 {
        assert!(Instant::now() < deadline, "a handle was never freed");
        thread::yield_now();
    }
}

#[test]
fn a_call_from_compose_is_refused_and_the_merge_goes_on() {
    let hook = Hook::new();
    let (runtime, spine, mut hold) = hooked_spine(&workers(0), hook);
    let (spine, runtime) = (Arc::new(spine), Arc::new(runtime));
    let (same_spine, same_runtime) = (spine.clone(), runtime.clone());
    let (snapshot, mut batcher) = (spine.snapshot().unwrap(), spine.batcher().unwrap());
    let errors = hook.arm(move || {
        [
            same_spine.compact().err(),
            same_runtime.spine::<Hooked>(&Default::default()).err(),
            snapshot.get(&1, &Query::default()).err(),
            batcher.seal(&[]).err(),
        ]
    });
    hold.advance(&[ROUNDS], &[ROUNDS]).unwrap();
    spine.compact().unwrap();
    for error in errors.try_recv().unwrap() {
        assert!(error.unwrap().to_string().contains("cannot be called from"));
    }
    assert_eq!(spine.stats().unwrap().updates, 1);
    assert_whole(&spine.snapshot().unwrap(), hook);
}

#[test]
fn a_lookups_closure_may_call_keel_and_drop_the_runtime() {
    let hook = Hook::new();
    let (runtime, spine, _hold) = hooked_spine(&workers(1), hook);
    let (snapshot, mut runtime) = (spine.snapshot().unwrap(), Some(runtime));
    let on_updates = |_, updates: keel::Updates<'_, Hooked>| {
        assert_whole(&snapshot, hook);
        runtime = None;
        assert_eq!(updates.diff(0), Custom(hook));
    };
    snapshot.lookup([&1], &Query::as_of(&ROUNDS), on_updates).unwrap();
    assert_runtime_closes(&spine, ROUNDS);
}

#[test]
fn the_runtime_may_be_dropped_while_a_walk_reads_a_time() {
    let (hook, runtime) = (Hook::new(), Runtime::open(&Default::default()).unwrap());
    let spine = runtime.spine::<(u64, (), Hook, i64)>(&Default::default()).unwrap();
    let (mut batcher, mut columns) = (spine.batcher().unwrap(), Columns::new());
    columns.push(&1, &(), &Hook(0), &1);
    batcher.push(&columns).unwrap();
    spine.insert(&batcher.seal(&[hook]).unwrap()).unwrap();
    let dropped = hook.arm(move || drop(runtime));
    assert_eq!(spine.walk().unwrap().batches[0].description.upper, [hook]);
    dropped.try_recv().unwrap();
    assert_runtime_closes(&spine, hook);
}
