//! Commits, joins, forgetting, events and publications.

use std::collections::BTreeMap;
use std::ffi::CStr;
use std::sync::{Arc, Mutex};

use keel::{Advance, Batcher, Columns, Compose, Custom, Data, ErrorKind, EventKind, Query};
use keel::{Runtime, RuntimeOptions, Spine, SpineOptions, Update};

type Words = (String, u32, u64, i64);

fn runtime() -> Runtime {
    Runtime::open(&Default::default()).unwrap()
}

fn named(name: &str) -> SpineOptions {
    SpineOptions { name: Some(name.into()), ..Default::default() }
}

fn batcher_with<U: Update>(
    spine: &Spine<U>,
    rows: impl IntoIterator<Item = (U::Key, U::Val, U::Time, U::Diff)>,
) -> Batcher<U> {
    let (mut batcher, mut columns) = (spine.batcher().unwrap(), Columns::new());
    rows.into_iter().for_each(|(key, val, time, diff)| columns.push(&key, &val, &time, &diff));
    batcher.push(&columns).unwrap();
    batcher
}

/// At `time`, each of the keys "0" to "9" gets `vals`.
fn fill(spine: &Spine<Words>, time: u64, vals: std::ops::Range<u32>) {
    let rows = (0..10).flat_map(|key| vals.clone().map(move |val| (key.to_string(), val, time, 1)));
    let (hold, end) = (&mut spine.hold("test").unwrap(), &[time + 1]);
    spine
        .commit(
            &mut batcher_with(spine, rows),
            end,
            Some(Advance { hold, logical: end, physical: end }),
        )
        .unwrap();
}

/// How many updates each key has.
fn counts(spine: &Spine<Words>) -> Vec<(String, usize)> {
    let (mut cursor, mut counts) =
        (spine.snapshot().unwrap().cursor(&Query::default()).unwrap(), BTreeMap::new());
    while !cursor.read().unwrap().is_empty() {
        cursor.lent().iter().for_each(|(key, ..)| *counts.entry(key).or_default() += 1);
    }
    counts.into_iter().collect()
}

#[test]
fn a_commit_moves_its_hold_and_a_refused_one_keeps_its_updates() {
    let runtime = runtime();
    let spine: Spine<Words> = runtime.spine(&Default::default()).unwrap();
    let mut late = batcher_with(&spine, [("late".into(), 0, 0, 1)]);
    fill(&spine, 0, 0..1);
    assert_eq!(spine.hold_at("old", &[0], &[1]).err().unwrap().kind(), ErrorKind::Compacted);
    assert_eq!(spine.commit(&mut late, &[1], None).unwrap_err().kind(), ErrorKind::Frontier);
    assert_eq!(late.count(), 1);

    let mut cursor = spine.snapshot().unwrap().cursor(&Query::default()).unwrap();
    assert!(!cursor.find_key(&"33".into()).unwrap());
    assert!(cursor.find_key(&"3".into()).unwrap());
}

#[test]
fn a_join_finds_every_match_in_bounded_steps() {
    let runtime = runtime();
    let spine: Spine<Words> = runtime.spine(&Default::default()).unwrap();
    fill(&spine, 0, 0..500);
    fill(&spine, 1, 500..900);
    let (snapshot, mut join) = (spine.snapshot().unwrap(), spine.join().unwrap());
    let keys = ["7", "absent", "7", "2"].map(String::from);
    assert!(join.keys(&snapshot, &keys, &Query::default()).unwrap().step(10).unwrap().is_some());

    let (mut joining, mut sums) = (join.keys(&snapshot, &keys, &Query::default()).unwrap(), [0; 4]);
    while let Some(matches) = joining.step(100).unwrap() {
        assert!(matches.updates.len() <= 100);
        for (&probe, (key, val, ..)) in matches.probe.iter().zip(matches.updates.iter()) {
            assert_eq!(key, keys[probe]);
            sums[probe] += val;
        }
    }
    assert_eq!(sums, [404_550, 0, 404_550, 404_550]);
    drop(joining);

    let other: Spine<(String, char, u8, i8)> = runtime.spine(&Default::default()).unwrap();
    let probes = batcher_with(&other, [("4".into(), 'x', 0, 1), ("44".into(), 'y', 0, 1)])
        .seal(&[1])
        .unwrap();
    let newest = Query { from: Some(&[1]), ..Default::default() };
    let (mut joining, mut found) =
        (join.batch(&snapshot, &probes, &newest).unwrap(), String::new());
    while let Some(matches) = joining.step(0).unwrap() {
        found.extend(matches.probe.iter().map(|&row| matches.probes.val(row)));
    }
    assert_eq!(found, "x".repeat(400));
}

#[test]
fn a_bound_a_range_and_a_filter_forget() {
    let (runtime, alive) = (runtime(), Arc::new(()));
    let owned = Arc::clone(&alive);
    let filter = move |updates: keel::Updates<'_, Words>, since: &[u64], drop: &mut [bool]| {
        assert!(since == [1] && Arc::strong_count(&owned) == 2);
        updates.iter().zip(drop).for_each(|((_, val, ..), drop)| *drop = val > 0);
    };
    let spine = runtime.filtered_spine(&Default::default(), filter).unwrap();
    fill(&spine, 0, 0..3);
    assert_eq!(spine.snapshot().unwrap().key_bound(), None);
    spine.raise_key_bound(&"2".into()).unwrap();
    spine.drop_range(Some(&"3".into()), Some(&"9".into())).unwrap();
    spine.compact().unwrap();
    assert_eq!(counts(&spine), [("2".into(), 1), ("9".into(), 1)]);
    assert_eq!(spine.snapshot().unwrap().key_bound(), Some("2".into()));
    assert_eq!(spine.raise_key_bound(&"1".into()).unwrap_err().kind(), ErrorKind::Argument);
    drop(spine);
    assert_eq!(Arc::strong_count(&alive), 1);
}

#[test]
fn a_filter_that_panics_drops_nothing() {
    let runtime = runtime();
    let filter = |_: keel::Updates<'_, Words>, _: &[u64], drop: &mut [bool]| {
        drop.fill(true);
        panic!("as this test expects");
    };
    let spine = runtime.filtered_spine(&Default::default(), filter).unwrap();
    fill(&spine, 0, 0..3);
    spine.compact().unwrap();
    assert_eq!(spine.stats().unwrap().updates, 30);
}

#[derive(Data)]
struct Latest(Option<u8>);

impl Compose for Latest {
    const NAME: &'static CStr = c"latest";
    const COMMUTATIVE: bool = false;
    const EXACT: bool = true;
    const IS_DELETE: Option<fn(&Self) -> bool> = Some(|latest| latest.0.is_none());

    fn compose(self, newer: Self) -> Self {
        newer
    }

    fn is_zero(&self) -> bool {
        false
    }
}

#[test]
fn a_delete_marker_vanishes_with_what_it_hides() {
    let runtime = runtime();
    let spine: Spine<(u8, (), u64, Custom<Latest>)> = runtime.spine(&Default::default()).unwrap();
    let rows = [(1, 0, Some(5)), (2, 0, Some(6)), (1, 1, None)];
    let mut batcher =
        batcher_with(&spine, rows.map(|(key, time, to)| (key, (), time, Custom(Latest(to)))));
    spine.commit(&mut batcher, &[2], None).unwrap();
    spine.hold("test").unwrap().advance(&[2], &[2]).unwrap();
    spine.compact().unwrap();
    assert_eq!(spine.stats().unwrap().updates, 1);
}

#[test]
fn a_listener_hears_events_cannot_call_keel_and_ends_with_its_runtime() {
    let heard = Arc::new(Mutex::new(Vec::new()));
    let log = Arc::clone(&heard);
    let runtime = Runtime::builder(&Default::default())
        .on_event(move |event| {
            let refusal = keel::register_thread().unwrap_err().kind();
            let spine = event.spine.as_deref().unwrap().to_string();
            log.lock().unwrap().push((event.kind, spine, event.updates, refusal));
        })
        .open()
        .unwrap();
    let spine = runtime.spine(&named("words")).unwrap();
    (0..2).for_each(|time| fill(&spine, time, 0..3));
    spine.compact().unwrap();
    assert!(runtime.metrics().unwrap().contains("{spine=\"words\"} 60\n"));
    drop(runtime);
    let heard = Arc::into_inner(heard).unwrap().into_inner().unwrap();
    for (kind, updates) in [(EventKind::BatchAdded, 30), (EventKind::MergeEnded, 60)] {
        assert!(heard.contains(&(kind, "words".into(), updates, ErrorKind::Argument)), "{heard:?}");
    }
}

#[test]
fn the_merge_rate_is_limited_and_lifted() {
    let runtime = runtime();
    assert_eq!(runtime.limit_merge_rate(Some(0)).unwrap_err().kind(), ErrorKind::Argument);
    for (limit, shown) in [(Some(1 << 20), 1 << 20), (None, 0)] {
        runtime.limit_merge_rate(limit).unwrap();
        assert_eq!(runtime.stats().unwrap().merge_rate_limit, shown);
    }
}

#[test]
fn an_earlier_publication_is_listed_and_opens() {
    let store = tempfile::tempdir().unwrap();
    let options = RuntimeOptions { store: Some(store.path().into()), ..Default::default() };
    let runtime = Runtime::builder(&options).keep_publications(1).open().unwrap();
    let spine: Spine<Words> = runtime.spine(&named("words")).unwrap();
    let batch = batcher_with(&spine, [("a".into(), 0, 0, 1)]).seal(&[1]).unwrap();
    spine.insert(&runtime.write_batch(&batch).unwrap()).unwrap();
    assert!(spine.stats().unwrap().file_bytes > 0);
    let first = runtime.publish(&[(&spine.snapshot().unwrap()).into()], b"blob").unwrap();
    let second = runtime.unpublish("words").unwrap();
    let kept =
        runtime.publications().unwrap().into_iter().map(|kept| (kept.id, kept.parent, kept.blob));
    assert!(kept.eq([(first, 0, b"blob".to_vec()), (second, first, b"blob".to_vec())]));
    assert_eq!(
        [first, second].map(|id| runtime.published_spines(id).unwrap()),
        [vec!["words"], vec![]]
    );
    drop((batch, spine, runtime));

    let runtime = Runtime::builder(&options).open_publication(first).open().unwrap();
    assert_eq!(counts(&runtime.spine(&named("words")).unwrap()), [("a".into(), 1)]);
}
