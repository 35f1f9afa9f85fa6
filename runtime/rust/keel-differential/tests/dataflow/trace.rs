//! The trace and its cursor, driven as an operator would drive them.

use std::rc::Rc;

use differential_dataflow::trace::implementations::{ValBuilder, ValSpine};
use differential_dataflow::trace::{
    Builder, Cursor, Description, Navigable, Span, Trace, TraceReader,
};
use keel_differential::{KeelBuilder, KeelSpine};
use timely::dataflow::operators::generic::OperatorInfo;
use timely::progress::Antichain;

type Update = (u64, u64, u64, isize);
type Spine = KeelSpine<u64, u64, u64, isize>;

fn at(time: u64) -> Antichain<u64> {
    Antichain::from_elem(time)
}

fn open<Tr: Trace>() -> Tr {
    Tr::new(OperatorInfo::new(0, 0, Rc::from([])), None, None)
}

/// Inserts the span of `time`.
fn insert(trace: &mut Spine, time: u64, rows: &[((u64, u64), isize)]) {
    let mut builder = KeelBuilder::<Update>::default();
    builder.push(&mut rows.iter().map(|&(row, diff)| (row, time, diff)).collect());
    trace.insert(Span::new(Description::new(at(time), at(time + 1), at(0)), builder.done()));
}

/// Each span's lower and upper bounds, and whether it has updates.
fn spans(trace: &Spine) -> Vec<(u64, u64, bool)> {
    let mut spans = Vec::new();
    trace.map_spans(|span| spans.push((span.lower()[0], span.upper()[0], span.has_updates())));
    spans
}

/// Helps with the merges of `trace` until there are none.
fn settle(trace: &Spine) {
    trace.reader().settle(None).unwrap();
}

#[test]
fn an_operator_can_step_over_empty_spans_from_any_boundary_it_may_be_at() {
    let mut trace: Spine = open();
    insert(&mut trace, 0, &[((1, 1), 1)]);
    (1..100).for_each(|time| insert(&mut trace, time, &[]));
    insert(&mut trace, 100, &[((2, 2), 1)]);
    trace.set_physical_compaction(at(40).borrow());
    settle(&trace);
    assert!(trace.reader().stats().unwrap().batches <= 3, "Keel has coalesced them");

    for start in [1, 40, 41, 99] {
        let mut upper = at(start);
        trace.advance_upper(&mut upper);
        assert_eq!(upper, at(100));
    }
}

#[test]
fn empty_spans_behind_the_physical_frontier_are_forgotten() {
    let mut trace: Spine = open();
    insert(&mut trace, 0, &[((1, 1), 1)]);
    for time in 1..1000 {
        insert(&mut trace, time, &[]);
        trace.set_physical_compaction(at(time + 1).borrow());
    }
    settle(&trace);
    assert_eq!(spans(&trace), [(0, 1, true), (1, 1000, false)]);
}

#[test]
fn a_cut_takes_whole_batches_or_is_refused() {
    let mut trace: Spine = open();
    (0..64).for_each(|time| insert(&mut trace, time, &[((time, 0), 1)]));
    trace.set_physical_compaction(at(60).borrow());
    settle(&trace);

    for cut in [0, 60, 61, 64, 70] {
        let batches = trace.batches_through(at(cut).borrow()).unwrap();
        let keys =
            batches.iter().flat_map(|batch| batch.cursor().to_vec(batch, |&key| key, |_| ()));
        assert!(keys.map(|((key, ()), _)| key).eq(0..cut.min(64)), "through {cut}");
    }
    let (lower, ..) = spans(&trace).into_iter().find(|span| span.1 - span.0 > 1).unwrap();
    assert!(trace.batches_through(at(lower + 1).borrow()).is_none());
}

/// A key, a value and its history.
type Position = (Option<u64>, Option<u64>, Vec<(u64, isize)>);

/// Makes one random move, and describes where that leaves the cursor.
fn wander<C>(cursor: &mut C, batch: &C::Storage, seed: u64) -> Position
where
    C: for<'a> Cursor<Key<'a> = &'a u64, Val<'a> = &'a u64, Time = u64, Diff = isize>,
{
    let mut random = fastrand::Rng::with_seed(seed);
    let mut near = |to: u64| (to + (1 << random.u32(..14))).saturating_sub(8);
    match (seed % 100, cursor.get_key(batch)) {
        (0, _) | (_, None) => cursor.rewind_keys(batch),
        (1..10, Some(&key)) => cursor.seek_key(batch, &(key + near(0) / 64).saturating_sub(1)),
        (10..20, _) => cursor.step_key(batch),
        (20..25, _) => cursor.rewind_vals(batch),
        (choice, _) => match cursor.get_val(batch) {
            Some(&val) if choice < 50 => cursor.seek_val(batch, &near(val)),
            Some(_) => cursor.step_val(batch),
            None => {}
        },
    }
    let key = cursor.get_key(batch).copied();
    let val = key.and_then(|_| cursor.get_val(batch).copied());
    let mut history = Vec::new();
    if val.is_some() {
        cursor.map_times(batch, |time, diff| {
            history.push((C::owned_time(time), C::owned_diff(diff)))
        });
    }
    (key, val, history)
}

#[test]
fn the_cursor_moves_as_the_stock_one_does() {
    let mut random = fastrand::Rng::with_seed(7);
    let mut rows = Vec::new();
    for key in (0..900).step_by(3) {
        let vals = if key % 60 == 0 { 5000 } else { random.u64(1..6) };
        for val in 0..vals {
            rows.extend((0..random.u64(1..4)).map(|time| ((key, 2 * val), time, 1 + val as isize)));
        }
    }
    let mut stock = ValBuilder::<u64, u64, u64, isize>::default();
    stock.push(&mut rows.clone());
    let stock: <ValSpine<u64, u64, u64, isize> as TraceReader>::Batch =
        stock.done().unwrap().into();

    // One batch for each time, which Keel's cursor has to merge.
    let mut trace: Spine = open();
    for time in 0..3 {
        let rows = rows.iter().filter(|row| row.1 == time).map(|row| (row.0, row.2));
        insert(&mut trace, time, &Vec::from_iter(rows));
    }
    let keel = trace.batches_through(at(3).borrow()).unwrap().pop().unwrap();

    let (mut stock_cursor, mut keel_cursor) = (stock.cursor(), keel.cursor());
    for step in 0..50_000 {
        let seed = random.u64(..);
        let expected = wander(&mut stock_cursor, &stock, seed);
        let found = wander(&mut keel_cursor, &keel, seed);
        assert_eq!(found, expected, "step {step}");
    }
}

#[test]
fn what_a_cursor_lends_lasts_as_long_as_the_handle_it_was_given() {
    let mut builder = KeelBuilder::<(String, String, u64, isize)>::default();
    // So many that they are in Keel, and have to be decoded.
    builder.push(&mut (0..100).map(|time| (("key".into(), "val".into()), time, 1)).collect());
    let first = builder.done().unwrap();
    let (cursor, second) = (first.cursor(), first.clone());
    let own = (cursor.key(&first).as_ptr(), cursor.val(&first).as_ptr());
    let (key, val) = (cursor.key(&second), cursor.val(&second));
    assert!(key.as_ptr() != own.0 && val.as_ptr() != own.1);
    drop((cursor, first));
    assert_eq!((key.as_str(), val.as_str()), ("key", "val"));
}
