//! The safe interface, against a naive model and against its own promises.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::fmt::Debug;
use std::panic::{self, AssertUnwindSafe};
use std::thread;
use std::time::Duration;

use fastrand::Rng;
use keel::{Batch, Batcher, Columns, Compose, Cursor, Custom, Data, Diff, Effort, ErrorKind, Hold};
use keel::{Query, Runtime, RuntimeOptions, Sink, Snapshot, Source, Spine, SpineOptions};

type Plain = (u64, u64, u64, i64);

fn runtime(workers: u32) -> Runtime {
    Runtime::open(&RuntimeOptions { workers, ..Default::default() }).unwrap()
}

/// Inserts `rows` as the batch of `time`.
fn insert<K: Data, V: Data, R: Diff>(spine: &Spine<(K, V, u64, R)>, time: u64, rows: &[(K, V, R)]) {
    let (mut columns, mut batcher) = (Columns::new(), spine.batcher().unwrap());
    rows.iter().for_each(|(key, val, diff)| columns.push(key, val, &time, diff));
    batcher.push(&columns).unwrap();
    spine.insert(&batcher.seal(&[time + 1]).unwrap()).unwrap();
}

fn contents<K: Data, V: Data, R: Diff>(
    snapshot: &Snapshot<(K, V, u64, R)>,
    query: Query<'_, (K, V, u64, R)>,
) -> keel::Result<Vec<(K, V, R)>> {
    let mut cursor = snapshot.cursor(&Query { as_of: Some(&u64::MAX), ..query })?;
    let mut rows = Vec::new();
    while !cursor.read()?.is_empty() {
        rows.extend(cursor.lent().iter().map(|(key, val, _, diff)| (key, val, diff)));
    }
    Ok(rows)
}

/// Scans, ranges, seeks and lookups all follow the `Ord` of the type.
fn agrees_with_a_map<D: Data + Ord + Clone + Debug>(pick: impl Fn(&mut Rng) -> D) {
    let (runtime, mut random) = (runtime(1), Rng::with_seed(5));
    let spine = runtime.spine::<(D, D, u64, i64)>(&Default::default()).unwrap();
    let (mut hold, mut model) = (spine.hold("test").unwrap(), BTreeMap::new());
    for time in 0..30 {
        let rows = (0..60).map(|_| (pick(&mut random), pick(&mut random), random.i64(-1..=1)));
        let rows = Vec::from_iter(rows);
        insert(&spine, time, &rows);
        hold.advance(&[time], &[time + 1]).unwrap();
        rows.into_iter().for_each(|(key, val, diff)| *model.entry((key, val)).or_insert(0) += diff);
    }
    let model = model.into_iter().map(|((key, val), diff)| (key, val, diff));
    let model = Vec::from_iter(model.filter(|row| row.2 != 0));
    let snapshot = spine.snapshot().unwrap();
    assert_eq!(contents(&snapshot, Query::default()).unwrap(), model);

    let mut cursor = snapshot.cursor(&Query::as_of(&30)).unwrap();
    for key in (0..30).map(|_| pick(&mut random)) {
        let rest = &model[model.partition_point(|row| row.0 < key)..];
        let from = Query { key_from: Some(&key), ..Default::default() };
        assert_eq!(contents(&snapshot, from).unwrap(), rest);
        cursor.seek_key(&key).unwrap();
        assert_eq!(
            cursor.key().zip(cursor.val()),
            rest.first().map(|row| (row.0.clone(), row.1.clone()))
        );
        let own = rest.iter().take_while(|row| row.0 == key).map(|row| (row.1.clone(), 30, row.2));
        assert_eq!(snapshot.get(&key, &Query::as_of(&30)).unwrap(), Vec::from_iter(own));
    }
}

fn edgy(random: &mut Rng) -> i64 {
    random.choice([i64::MIN, -256, -1, 0, 1, 255, i64::MAX]).unwrap()
}

fn text(random: &mut Rng) -> String {
    (0..random.usize(..4)).map(|_| random.choice(['\0', 'a', '\u{FF}']).unwrap()).collect()
}

#[test]
fn integers_and_tuples_keep_their_order() {
    agrees_with_a_map(edgy);
    agrees_with_a_map(|random| edgy(random) as u64);
    agrees_with_a_map(|random| (edgy(random) as i16, random.bool(), edgy(random) as u32));
    agrees_with_a_map(|random| {
        (i128::from(edgy(random)) << (random.u32(..2) * 60), [random.u8(..2); 3])
    });
    agrees_with_a_map(|_| ());
}

#[test]
fn strings_and_bytes_keep_their_order() {
    agrees_with_a_map(text);
    agrees_with_a_map(|random| (text(random), edgy(random) as i8));
    agrees_with_a_map(|random| {
        let bytes = Vec::from_iter((0..random.usize(..3)).map(|_| edgy(random) as u8));
        (random.bool().then_some(bytes), text(random))
    });
}

#[test]
fn times_have_coordinates_and_diffs_have_lanes() {
    let runtime = runtime(0);
    let spine = runtime.spine::<(u8, (), [u64; 2], (i32, isize))>(&Default::default()).unwrap();
    let (mut columns, mut batcher) = (Columns::new(), spine.batcher().unwrap());
    columns.push(&1, &(), &[0, 1], &(1, -10));
    columns.push(&1, &(), &[1, 0], &(2, -20));
    columns.push(&1, &(), &[0, 2], &(4, -40));
    batcher.push(&columns).unwrap();
    spine.insert(&batcher.seal(&[[2, 0], [0, 2]]).unwrap()).unwrap();

    let snapshot = spine.snapshot().unwrap();
    assert_eq!(batcher.count(), 1);
    assert_eq!(snapshot.description().upper, [[0, 2], [2, 0]]);
    assert_eq!(snapshot.get(&1, &Query::as_of(&[0, 1])).unwrap(), [((), [0, 1], (1, -10))]);
    assert_eq!(snapshot.get(&1, &Query::as_of(&[1, 1])).unwrap(), [((), [1, 1], (3, -30))]);
}

#[test]
fn errors_have_a_kind_and_a_cause_and_lose_nothing() {
    let runtime = runtime(0);
    let spine = runtime.spine::<Plain>(&Default::default()).unwrap();
    let mut batcher = spine.batcher().unwrap();
    let (first, second) = (batcher.seal(&[1]).unwrap(), batcher.seal(&[2]).unwrap());
    let error = spine.insert(&second).unwrap_err();
    assert_eq!(error.kind(), ErrorKind::Frontier);
    assert!(!error.to_string().is_empty());
    spine.insert(&first).unwrap();
    spine.try_insert(&second).unwrap();

    let waited = spine.wait(&2, Some(Duration::from_millis(1)));
    assert_eq!(waited.unwrap_err().kind(), ErrorKind::Timeout);
    assert_eq!(spine.hold("a\0b").err().unwrap().kind(), ErrorKind::Argument);
}

#[test]
fn a_wrong_size_is_an_error() {
    struct Short;
    impl Data for Short {
        const SIZE: Option<usize> = Some(4096);
        fn encode(&self, sink: &mut impl Sink, _: bool) {
            sink.put(1, 1);
        }
        fn decode(_: &mut impl Source, _: bool) -> Self {
            Self
        }
    }
    let runtime = runtime(0);
    let spine = runtime.spine::<(Short, (), u64, i64)>(&Default::default()).unwrap();
    let mut columns = Columns::new();
    columns.push(&Short, &(), &0, &1);
    assert_eq!(spine.batcher().unwrap().push(&columns).unwrap_err().kind(), ErrorKind::Argument);
}

#[test]
fn handles_cross_threads_and_outlive_their_spine_and_runtime() {
    fn shared<T: Send + Sync>() {}
    fn sent<T: Send>() {}
    shared::<(Runtime, Spine<Plain>, Batch<Plain>, Snapshot<Plain>, keel::Error)>();
    sent::<(Batcher<Plain>, Cursor<Plain>, Hold<Plain>)>();

    let runtime = runtime(2);
    let spine = runtime.spine::<Plain>(&Default::default()).unwrap();
    insert(&spine, 0, &[(1, 2, 3)]);
    let (mut snapshot, hold) = (spine.snapshot().unwrap(), spine.hold("late").unwrap());
    let mut cursor = snapshot.batches().next().unwrap().cursor(&Query::default()).unwrap();
    drop(runtime);
    assert_eq!(spine.work(1, Effort::Owed).unwrap_err().kind(), ErrorKind::Closed);
    drop(spine);
    let outliving = thread::spawn(move || {
        assert_eq!(snapshot.refresh().unwrap_err().kind(), ErrorKind::Closed);
        assert_eq!(snapshot.get(&1, &Query::default()).unwrap(), [(2, 0, 3)]);
        drop((snapshot, hold));
        assert!(cursor.updates().unwrap().iter().eq([(1, 2, 0, 3)]));
    });
    outliving.join().unwrap();
}

#[test]
fn a_panic_in_a_lookup_resumes_after_it() {
    let runtime = runtime(0);
    let spine = runtime.spine::<Plain>(&Default::default()).unwrap();
    insert(&spine, 0, &[(1, 1, 1), (2, 2, 1)]);
    let (snapshot, mut calls) = (spine.snapshot().unwrap(), 0);
    let payload = panic::catch_unwind(AssertUnwindSafe(|| {
        snapshot.lookup(&[1, 2], &Query::default(), |_, _| {
            calls += 1;
            panic::resume_unwind(Box::new(7));
        })
    }));
    assert_eq!((payload.unwrap_err().downcast_ref(), calls), (Some(&7), 1));
    assert_eq!(snapshot.get(&2, &Query::default()).unwrap(), [(2, 0, 1)]);
}

#[derive(Debug, PartialEq)]
struct Append(String);

impl Data for Append {
    const SIZE: Option<usize> = None;
    fn encode(&self, sink: &mut impl Sink, last: bool) {
        self.0.encode(sink, last);
    }
    fn decode(source: &mut impl Source, last: bool) -> Self {
        Self(Data::decode(source, last))
    }
}

impl Compose for Append {
    const NAME: &'static CStr = c"append";
    const COMMUTATIVE: bool = false;
    const EXACT: bool = true;
    fn compose(self, newer: Self) -> Self {
        if newer.0 == "!" {
            panic::resume_unwind(Box::new(()));
        }
        Self(self.0 + &newer.0)
    }
    fn is_zero(&self) -> bool {
        self.0.is_empty()
    }
}

#[test]
fn a_custom_diff_composes_in_order_and_its_panic_is_an_error() {
    let runtime = runtime(1);
    let spine = runtime.spine::<(u64, (), u64, Custom<Append>)>(&Default::default()).unwrap();
    let mut hold = spine.hold("test").unwrap();
    let row = |text: &str| [(1, (), Custom(Append(text.into())))];
    (0..).zip(["k", "ee", "", "l"]).for_each(|(time, text)| insert(&spine, time, &row(text)));
    hold.advance(&[4], &[4]).unwrap();
    spine.compact().unwrap();
    assert_eq!(contents(&spine.snapshot().unwrap(), Query::default()).unwrap(), row("keel"));

    insert(&spine, 4, &row("!"));
    hold.advance(&[5], &[5]).unwrap();
    assert_eq!(spine.compact().unwrap_err().kind(), ErrorKind::Compose);
    assert_eq!(spine.stats().unwrap().updates, 2);
}

#[test]
fn a_walk_shows_a_merge_in_progress() {
    let runtime = runtime(0);
    let spine = runtime.spine::<Plain>(&Default::default()).unwrap();
    let (mut hold, mut random) = (spine.hold("test").unwrap(), Rng::with_seed(1));
    for time in 0..8 {
        insert(&spine, time, &Vec::from_iter((0..20_000).map(|_| (random.u64(..), 0, 1))));
    }
    hold.advance(&[8], &[8]).unwrap();
    while spine.walk().unwrap().mergers.iter().all(|merger| merger.merged_updates == 0) {
        assert!(spine.work(1, Effort::Idle).unwrap(), "no merge was seen in progress");
    }
    let (walk, usage) = (spine.walk().unwrap(), spine.usage().unwrap());
    assert_eq!(
        walk.batches.iter().map(|batch| batch.memory.size).sum::<usize>(),
        usage.batches.size
    );
    assert_eq!(
        walk.mergers.iter().map(|merger| merger.memory.size).sum::<usize>(),
        usage.mergers.size
    );
}

#[test]
fn a_publication_comes_back() {
    let store = tempfile::tempdir().unwrap();
    let open = || {
        let options = RuntimeOptions { store: Some(store.path().into()), ..Default::default() };
        let runtime = Runtime::open(&options).unwrap();
        let named = SpineOptions { name: Some("words".into()), ..Default::default() };
        (runtime.spine::<(String, u8, u64, i64)>(&named).unwrap(), runtime)
    };
    let (spine, runtime) = open();
    insert(&spine, 0, &[("kept".into(), 1, 1)]);
    let id = runtime.publish(&[(&spine.snapshot().unwrap()).into()], b"offset").unwrap();
    insert(&spine, 1, &[("lost".into(), 1, 1)]);
    drop((spine, runtime));

    let (spine, runtime) = open();
    assert_eq!(runtime.recovered().unwrap(), (id, &b"offset"[..]));
    assert_eq!(
        contents(&spine.snapshot().unwrap(), Query::default()).unwrap(),
        [("kept".into(), 1, 1)]
    );
}

#[test]
fn the_hosts_allocator_stays_as_it_was() {
    let runtime = runtime(1);
    insert(&runtime.spine::<Plain>(&Default::default()).unwrap(), 0, &[(1, 1, 1)]);
    // SAFETY: the names are C strings, and `dladdr` fills in `found` when it succeeds.
    let library = unsafe {
        assert!(libc::dlsym(libc::RTLD_DEFAULT, c"mi_malloc".as_ptr()).is_null());
        let mut found = std::mem::zeroed();
        assert_ne!(
            libc::dladdr(libc::dlsym(libc::RTLD_DEFAULT, c"malloc".as_ptr()), &mut found),
            0
        );
        CStr::from_ptr(found.dli_fname).to_string_lossy()
    };
    assert!(library.contains("/libc.so"), "malloc comes from {library}");
}
