//! Encodings keep the order of `Ord`, and come back as they went in.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::fmt::Debug;
use std::time::Duration;

use keel::{Columns, Data, Query, Runtime, Schema, Spine, Time};

/// Keel must give back `values` sorted: as the last field, and before another.
fn assert_ordered<D: Data + Ord + Clone + Debug>(values: impl IntoIterator<Item = D>) {
    fn assert_sorted_by_keel<D: Data + Ord + Debug>(values: Vec<D>) {
        let runtime = Runtime::open(&Default::default()).unwrap();
        let spine: Spine<(D, (), u64, i64)> = runtime.spine(&Default::default()).unwrap();
        let (mut batcher, mut columns) = (spine.batcher().unwrap(), Columns::new());
        values.iter().for_each(|value| columns.push(value, &(), &0, &1));
        batcher.push(&columns).unwrap();
        let mut cursor = batcher.seal(&[1]).unwrap().cursor(&Query::default()).unwrap();
        let mut found = Vec::new();
        while !cursor.read().unwrap().is_empty() {
            found.extend(cursor.lent().iter().map(|(key, ..)| key));
        }
        assert_eq!(found, Vec::from_iter(BTreeSet::from_iter(values)));
    }
    let values = Vec::from_iter(values);
    let pairs = values
        .iter()
        .flat_map(|value| [0, 1, u8::MAX - 1, u8::MAX].map(|next| (value.clone(), next)));
    assert_sorted_by_keel(pairs.collect());
    assert_sorted_by_keel(values);
}

fn texts() -> [String; 8] {
    ["", "\0", "\0\0", "\0a", "a", "a\0", "ab", "é"].map(String::from)
}

fn lists<T: Clone>(items: &[T]) -> Vec<Vec<T>> {
    let pairs = items.iter().flat_map(|a| items.iter().map(|b| vec![a.clone(), b.clone()]));
    pairs.chain(items.iter().map(|item| vec![item.clone()])).chain([vec![]]).collect()
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Data)]
struct Post<T> {
    title: String,
    score: T,
    r#type: Option<char>,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Data)]
struct Unit;

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Data)]
enum Small {
    None,
    Byte(i8),
    Wide { high: u16, low: bool },
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Data)]
#[repr(i64)]
enum Numbered {
    Huge = 1 << 40,
    Next,
    Negative = -3,
    AfterThat,
    Zero = 0,
}

#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord, Data)]
enum Tree {
    Leaf(String),
    Wrapped(Box<Tree>),
    Branch(Vec<Tree>, Unit),
}

#[derive(Data)]
enum Never {}

#[test]
fn derived_encodings_keep_the_derived_order() {
    let post = |title: String| {
        [(-1, None), (0, Some('a')), (0, None)].map(|(score, r#type)| Post {
            title: title.clone(),
            score,
            r#type,
        })
    };
    assert_ordered::<Post<i16>>(texts().into_iter().flat_map(post));
    let wide = [(0, true), (1, false), (256, false)].map(|(high, low)| Small::Wide { high, low });
    assert_ordered([Small::None, Small::Byte(-1), Small::Byte(127)].into_iter().chain(wide));
    assert_ordered([
        Numbered::Huge,
        Numbered::Next,
        Numbered::Negative,
        Numbered::AfterThat,
        Numbered::Zero,
    ]);
    let leaves = texts().map(Tree::Leaf);
    let branches = lists(&leaves).into_iter().map(|list| Tree::Branch(list, Unit));
    assert_ordered(
        branches.flat_map(|tree| [Tree::Wrapped(Box::new(tree.clone())), tree]).chain(leaves),
    );
    let sizes = [Small::SIZE, Numbered::SIZE, Unit::SIZE, Never::SIZE, Tree::SIZE];
    assert_eq!(sizes, [Some(4), Some(1), Some(0), Some(1), None]);
}

#[test]
fn containers_keep_their_order() {
    assert_ordered(lists(&[i32::MIN, -1, 0, 1]));
    assert_ordered(lists(&lists(&[0u8, 1, 255])));
    assert_ordered(lists(&[()]));
    assert_ordered(lists(&texts()).into_iter().map(Reverse));
    assert_ordered(texts().map(|text| (Reverse(text), Reverse(Reverse(7u64)))));
    assert_ordered(
        lists(&[(0u8, true), (0, false), (1, false)]).into_iter().map(BTreeMap::from_iter),
    );
    assert_ordered([Ok([0i64, -1]), Ok([0, 1]), Err(Duration::MAX), Err(Duration::from_nanos(1))]);
}

#[test]
fn released_encodings_keep_their_bytes() {
    let mut bytes = Vec::new();
    (vec![0u8, 7], [1u8, 0], Some(-1i8), "a\0".to_string()).encode(&mut bytes, true);
    assert_eq!(bytes, [0, 255, 7, 0, 0, 1, 0, 1, 127, b'a', 0]);
}

#[test]
fn a_schema_names_every_field_once() {
    assert_eq!(
        Schema::of::<(Vec<Post<u8>>, Tree)>().to_string(),
        "(Vec<Post<u8>>, Tree); Post<u8>.title: String; Post<u8>.score: u8; \
         Post<u8>.r#type: Option<char>; Tree.Leaf = 0; Tree.Leaf.0: String; Tree.Wrapped = 1; \
         Tree.Wrapped.0: Tree; Tree.Branch = 2; Tree.Branch.0: Vec<Tree>; Tree.Branch.1: Unit"
    );
}

fn coordinate(time: &impl Time) -> u64 {
    let mut coordinates = [0];
    time.write(&mut coordinates);
    coordinates[0]
}

/// The least of `times` must be the least of its type.
fn assert_times_ordered<T: Time + Ord + Debug>(times: impl IntoIterator<Item = T>) {
    let times = Vec::from_iter(BTreeSet::from_iter(times));
    let coordinates = Vec::from_iter(times.iter().map(coordinate));
    assert!(coordinates[0] == 0 && coordinates.is_sorted(), "{coordinates:x?}");
    assert_eq!(Vec::from_iter(coordinates.iter().map(|&at| T::read(&[at]))), times);
}

#[test]
fn pairs_and_durations_are_times_in_their_order() {
    let edges = |bits: u32| (0..=bits).flat_map(|bit| [(1u64 << bit) - 1, 1 << bit >> 1]);
    let pairs = |first, second| edges(first).flat_map(move |a| edges(second).map(move |b| (a, b)));
    assert_times_ordered((0..=58).flat_map(|bits| pairs(bits, 58 - bits)));
    assert_times_ordered(pairs(32, 32).map(|(a, b)| (a as u32, b as u32)));
    assert_times_ordered(pairs(8, 16).map(|(a, b)| ((a as i8, ()), b as i16)));
    assert_times_ordered(edges(63).map(|a| (a, ())));
    assert_times_ordered(edges(63).map(Duration::from_nanos).chain([Duration::MAX]));
}

#[test]
#[should_panic(expected = "58 bits between them, and (1099511627776, 131072) has more")]
fn a_pair_past_its_limit_is_refused() {
    coordinate(&(1u64 << 40, 1u64 << 17));
}

#[test]
#[should_panic(expected = "up to 584 years")]
fn a_duration_past_its_limit_is_refused() {
    coordinate(&Duration::from_secs(1 << 35));
}
