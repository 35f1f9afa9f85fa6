// Each program turns edges into text, so that one loop can run them all.

use std::time::Duration;

use dd::difference::Present;
use dd::dynamic::pointstamp::PointStamp;
use dd::lattice::Lattice;
use dd::operators::iterate::Variable;
use dd::operators::{CountTotal, Iterate, ThresholdTotal};
use dd::{AsCollection, VecCollection};
use timely::dataflow::operators::vec::Map;
use timely::order::Product;
use timely::progress::Timestamp;

use crate::{Edge, Label, Longest};

type Edges<'scope, T = u64> = VecCollection<'scope, T, Edge>;
type Lines<'scope, T = u64> = VecCollection<'scope, T, String>;

fn lines<T: Timestamp>(records: VecCollection<'_, T, impl std::fmt::Debug + Clone>) -> Lines<'_, T> {
    records.map(|record| format!("{record:?}"))
}

fn least<V: Clone + Ord>(_: &u32, input: &[(&V, isize)], output: &mut Vec<(V, isize)>) {
    assert!(input.is_sorted() && input.iter().all(|(_, count)| *count > 0));
    output.push((input[0].0.clone(), 1));
}

/// Changes the diffs of a collection, and keeps its insertions alone.
fn weigh<R: Clone>(edges: Edges<'_>, diff: fn(u32) -> R) -> VecCollection<'_, u64, u32, R> {
    edges.inner.flat_map(move |((from, to), time, count)| (count > 0).then(|| (from, time, diff(to)))).as_collection()
}

fn forms(edges: Edges<'_>) -> Lines<'_> {
    let (sources, back) = (edges.clone().map(|edge| edge.0), edges.clone().map(|(from, to)| (to, from)));
    lines(back.clone().join(edges.clone().reduce(least)).consolidate())
        .concat(lines(back.clone().semijoin(sources.clone().threshold(|node, count| count % 3 - *node as isize % 2))))
        .concat(lines(back.antijoin(sources.clone().distinct())))
        .concat(lines(sources.clone().count().concat(sources.clone().count_total())))
        .concat(lines(sources.distinct_total()))
}

fn derived_data(edges: Edges<'_>) -> Lines<'_> {
    let label = |node: u32| match node % 4 {
        0 => Label::Plain,
        length => Label::Tagged { name: "\0é".repeat(node as usize % 3), marks: vec![2 - node as i16 / 4; length as usize] },
    };
    let labels = edges.map(move |(from, to)| (label(from), label(to)));
    let last = labels.clone().reduce(|_, input, output| output.push((input[input.len() - 1].0.clone(), 1isize)));
    lines(last.join(labels))
}

fn semigroups(edges: Edges<'_>) -> Lines<'_> {
    let longest = weigh(edges.clone(), |to| Longest("ab"[to as usize % 2..].repeat(to as usize / 2)));
    let lists = edges.clone().explode(|(from, to)| [(from, vec![1isize; to as usize % 4])]);
    let pairs = edges.clone().explode(|(from, to)| [(from, (to as isize, 1isize))]);
    lines(longest.count())
        .concat(lines(lists.count().map(|(key, sums)| (key, sums.iter().sum::<isize>())).filter(|record| record.1 != 0)))
        .concat(lines(pairs.count()))
        .concat(lines(weigh(edges, |_| Present).distinct()))
}

/// Each node's least label, among those that reach it.
fn spread<'scope, T: Timestamp + Lattice>(edges: Edges<'scope, T>) -> Edges<'scope, T> {
    let labels = edges.clone().map(|(from, _)| (from, from));
    let edges = edges.arrange_by_key();
    labels.clone().iterate(|scope, reached| {
        let further = reached.join_core(edges.enter(scope), |_, &label, &to| [(to, label)]);
        further.concat(labels.enter(scope)).reduce(least)
    })
}

/// Removes edges until the ends of each have one label, and that is on two nodes or more.
fn nested_loops(edges: Edges<'_>) -> Lines<'_> {
    lines(edges.iterate(|_, kept| {
        let labels = spread(kept.clone());
        let shared = labels.clone().map(|(_, label)| label).count().filter(|label| label.1 > 1).map(|label| label.0);
        let labels = labels.map(|(node, label)| (label, node)).semijoin(shared).map(|(label, node)| (node, label));
        (kept.join_map(labels.clone(), |&from, &to, &label| (to, (from, label))))
            .join_core(labels.arrange_by_key(), |&to, &(from, label), &other| (label == other).then_some((from, to)))
            .distinct()
    }))
}

fn pairs_as_times(edges: Edges<'_>) -> Lines<'_> {
    let outer = edges.scope();
    outer.scoped::<(u64, u64), _, _>("Pairs", |scope| {
        let staggered = edges.enter(scope).inner;
        let staggered = staggered.map(|(edge, time, diff)| (edge, (time.0, u64::from(edge.1 % 3) << 30), diff));
        lines(staggered.as_collection().reduce(|_, input, output| output.push((*input[0].0, 1isize)))).leave(outer)
    })
}

fn durations_as_times(edges: Edges<'_>) -> Lines<'_> {
    let outer = edges.scope();
    outer.scoped::<Product<u64, Duration>, _, _>("Durations", |scope| {
        let later = |edge: Edge| [(edge, Product::new(0, Duration::from_millis(700 * u64::from(edge.1))), 1isize)];
        lines(edges.enter(scope).join_function(later).reduce(least)).leave(outer)
    })
}

fn point_stamps_as_times(edges: Edges<'_>) -> Lines<'_> {
    let outer = edges.scope();
    outer.scoped::<Product<u64, PointStamp<u64>>, _, _>("Dynamic", |scope| {
        let edges = edges.enter(scope).enter_dynamic(3);
        let (variable, reached) = Variable::new(scope, Product::new(0, dd::dynamic::feedback_summary::<u64>(3, 1)));
        let further = reached.join_map(edges.clone(), |_, &label, &to| (to, label));
        let labels = further.concat(edges.map(|(from, _)| (from, from))).reduce(least);
        variable.set(labels.clone());
        lines(labels.leave_dynamic(3)).leave(outer)
    })
}

/// Makes the program of that name, and gives `sink` its output.
pub fn build(name: &str, edges: differential_dataflow::VecCollection<'_, u64, Edge>, sink: impl FnMut(&(String, u64, isize)) + 'static) -> timely::dataflow::ProbeHandle<u64> {
    let program = match name {
        "forms" => forms,
        "derived data" => derived_data,
        "semigroups" => semigroups,
        "nested loops" => nested_loops,
        "pairs" => pairs_as_times,
        "durations" => durations_as_times,
        "point stamps" => point_stamps_as_times,
        _ => panic!("there is no program {name}"),
    };
    program(edges.inner.as_collection()).inspect(sink).probe().0
}
