//! Reading backwards, rescaling, and updates as bytes and as Arrow.

use std::io::{self, Write};
use std::sync::Arc;

use keel::{ArrowStream, Columns, ErrorKind, Query, Runtime, RuntimeOptions, Spine, SpineOptions};

type Row = (String, u32, u64, i64);

fn key(number: u32) -> String {
    format!("key {number:05}")
}

/// Keys with the values 0, 2 and 4, each value in a batch of its own.
fn rows(keys: impl Iterator<Item = u32>) -> Vec<Row> {
    keys.flat_map(|number| (0..3).map(move |time| (key(number), 2 * time, time.into(), 1)))
        .collect()
}

fn fill(spine: Spine<Row>, rows: &[Row]) -> Spine<Row> {
    let (mut columns, mut batcher) = (Columns::new(), spine.batcher().unwrap());
    rows.iter().for_each(|(key, val, time, diff)| columns.push(key, val, time, diff));
    batcher.push(&columns).unwrap();
    (1..=3).for_each(|upper| spine.insert(&batcher.seal(&[upper]).unwrap()).unwrap());
    spine
}

fn start() -> Runtime {
    Runtime::open(&RuntimeOptions::default()).unwrap()
}

fn empty(runtime: &Runtime) -> Spine<Row> {
    runtime.spine(&SpineOptions::default()).unwrap()
}

fn contents(spine: &Spine<Row>) -> Vec<Row> {
    let mut cursor = spine.snapshot().unwrap().cursor(&Query::default()).unwrap();
    let mut found = Vec::new();
    while !cursor.read().unwrap().is_empty() {
        found.extend(cursor.lent().iter());
    }
    found
}

#[test]
fn a_cursor_moves_backwards() {
    let runtime = start();
    let spine = fill(empty(&runtime), &rows([10, 20, 30].into_iter()));
    let mut cursor = spine.snapshot().unwrap().unplaced_cursor(&Query::default()).unwrap();
    let at = |cursor: &keel::Cursor<Row>| (cursor.key(), cursor.val());
    assert_eq!(at(&cursor), (None, None));
    cursor.last_key().unwrap();
    assert_eq!(at(&cursor), (Some(key(30)), Some(4)));
    cursor.seek_key_back(&key(29)).unwrap();
    cursor.seek_val_back(&3).unwrap();
    assert_eq!(at(&cursor), (Some(key(20)), Some(2)));
    cursor.step_val_back().unwrap();
    assert_eq!(at(&cursor), (Some(key(20)), Some(0)));
    cursor.step_val_back().unwrap();
    assert_eq!(at(&cursor), (Some(key(20)), None));
    cursor.last_val().unwrap();
    assert_eq!(at(&cursor), (Some(key(20)), Some(4)));
    cursor.step_key_back().unwrap();
    assert_eq!(at(&cursor), (Some(key(10)), Some(4)));
    cursor.step_key_back().unwrap();
    assert_eq!(at(&cursor), (None, None));
}

#[test]
fn a_spine_splits_at_its_middle_and_is_joined_again() {
    let (runtime, options) = (start(), SpineOptions::default());
    let spine = fill(empty(&runtime), &rows(0..20_000));
    let snapshot = spine.snapshot().unwrap();
    let halves = snapshot.divide(None, None, 2).unwrap();
    assert_eq!((halves.len(), &halves[0].from, &halves[1].before), (2, &None, &None));
    let middle = halves[1].from.clone().unwrap();
    assert!((key(8_750)..key(11_250)).contains(&middle), "{middle}");
    let measured = snapshot.measure(Some(&key(5_000)), None).unwrap();
    assert_eq!(measured.from, Some(key(5_000)));
    assert!((44_000..46_000).contains(&measured.updates), "{measured:?}");

    let part = spine.split(Some(&middle), None, &options).unwrap();
    let (low, high): (Vec<_>, _) = rows(0..20_000).into_iter().partition(|row| row.0 < middle);
    assert_eq!((contents(&spine), contents(&part)), (low, high));
    let whole = Spine::concat([part, spine], &options).map_err(|(error, _)| error).unwrap();
    assert_eq!(contents(&whole), rows(0..20_000));
}

#[test]
fn a_refused_concatenation_hands_both_spines_back() {
    let runtime = start();
    let spines = [0..10, 5..15].map(|keys| fill(empty(&runtime), &rows(keys)));
    let Err((error, spines)) = Spine::concat(spines, &SpineOptions::default()) else {
        panic!("ranges that overlap were joined")
    };
    assert_eq!(error.kind(), ErrorKind::Argument);
    assert_eq!(spines.each_ref().map(contents), [rows(0..10), rows(5..15)]);
}

#[test]
fn a_filter_follows_its_keys_and_ends_with_the_last_spine() {
    let (runtime, options, alive) = (start(), SpineOptions::default(), Arc::new(()));
    let captured = alive.clone();
    let spine = runtime.filtered_spine::<Row>(&options, move |updates, _, drop| {
        let _ = &captured;
        drop.iter_mut().enumerate().for_each(|(row, drop)| *drop = updates.val(row) != 4);
    });
    let spine = fill(spine.unwrap(), &rows(0..4));
    let part = spine.split(None, Some(&key(2)), &options).unwrap();
    let whole = Spine::concat([part, spine], &options).map_err(|(error, _)| error).unwrap();
    let mut hold = whole.hold("test").unwrap();
    hold.advance(&[0], &[3]).unwrap();
    whole.compact().unwrap();
    assert_eq!(contents(&whole), Vec::from_iter((0..4).map(|number| (key(number), 4, 2, 1))));
    assert_eq!(Arc::strong_count(&alive), 2);
    drop(whole);
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn an_image_carries_a_range_to_another_runtime() {
    let (sender, receiver) = (start(), start());
    let snapshot = fill(empty(&sender), &rows(0..5_000)).snapshot().unwrap();
    let (mut image, spine) = (Vec::new(), empty(&receiver));
    snapshot.encode(Some(&key(100)), Some(&key(4_000)), &mut image).unwrap();
    spine.insert(&spine.decode(&image).unwrap()).unwrap();
    assert_eq!(contents(&spine), rows(100..4_000));

    image[1_000] ^= 1;
    assert_eq!(spine.decode(&image).err().unwrap().kind(), ErrorKind::Corrupt);
}

#[test]
fn an_encoding_returns_its_writers_error() {
    struct Full;
    impl Write for Full {
        fn write(&mut self, _: &[u8]) -> io::Result<usize> {
            Err(io::ErrorKind::StorageFull.into())
        }
        fn flush(&mut self) -> io::Result<()> {
            Ok(())
        }
    }
    let runtime = start();
    let batch = fill(empty(&runtime), &rows(0..9)).snapshot().unwrap().batches().next().unwrap();
    assert_eq!(batch.encode(None, None, Full).unwrap_err().kind(), io::ErrorKind::StorageFull);
}

#[test]
fn an_arrow_stream_outlives_its_runtime_and_fills_another() {
    let snapshot = fill(empty(&start()), &rows(0..5_000)).snapshot().unwrap();
    let mut exported = snapshot.export_arrow(&Query::default()).unwrap();
    drop(snapshot);
    // SAFETY: the stream is one of Keel's.
    let moved = unsafe { ArrowStream::from_raw(exported.as_mut_ptr()) };
    drop(exported);

    let runtime = start();
    let spine = empty(&runtime);
    let mut batcher = spine.batcher().unwrap();
    batcher.push_arrow(moved, &0).unwrap();
    spine.commit(&mut batcher, &[3], None).unwrap();
    assert_eq!(contents(&spine), rows(0..5_000));
}

#[test]
fn trimming_is_refused_inside_a_lookup() {
    let options = RuntimeOptions { workers: keel::automatic_workers(), ..Default::default() };
    let runtime = Runtime::open(&options).unwrap();
    let snapshot = fill(empty(&runtime), &rows(0..1_000)).snapshot().unwrap();
    let mut inside = None;
    snapshot.lookup([&key(1)], &Query::default(), |_, _| inside = runtime.trim().err()).unwrap();
    assert_eq!(inside.unwrap().kind(), ErrorKind::Argument);
    runtime.trim().unwrap();
    assert!(runtime.residency().unwrap().heap_bytes > 0);
}
