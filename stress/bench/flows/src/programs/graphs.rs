//! Programs on the edges of a graph.

use flows::graph::{Edge, Node};
use timely::dataflow::ProbeHandle;
use timely::dataflow::operators::vec::Filter;
use timely::order::Product;
use timely::progress::Timestamp;

use super::{Stream, check};
use crate::dd::lattice::Lattice;
use crate::dd::operators::Iterate;
use crate::dd::operators::iterate::Variable;
use crate::dd::{AsCollection, VecCollection};

const ROOTS: Node = 10;
const PAGERANK_STEPS: u64 = 8;

type Edges<'scope, T> = VecCollection<'scope, T, Edge>;

fn reverse<T: Timestamp>(edges: Edges<'_, T>) -> Edges<'_, T> {
    edges.map(|(from, to)| (to, from))
}

fn least<K, V: Clone>(_: &K, input: &[(&V, isize)], output: &mut Vec<(V, isize)>) {
    output.push((input[0].0.clone(), 1));
}

/// The paths of two edges.
pub fn join(edges: Stream<'_, Edge>, probe: &ProbeHandle<u64>) {
    check(reverse(edges.clone()).join_map(edges, |_, &from, &to| (from, to)), probe);
}

/// Each node's degree, and its least neighbour.
pub fn reduce(edges: Stream<'_, Edge>, probe: &ProbeHandle<u64>) {
    check(edges.clone().map(|(from, _)| from).count(), probe);
    check(edges.reduce(least), probe);
}

/// The hops to each node from the nearest root.
pub fn bfs(edges: Stream<'_, Edge>, probe: &ProbeHandle<u64>) {
    let roots = edges.clone().filter(|edge| edge.0 < ROOTS).map(|edge| (edge.0, 0u32));
    let edges = edges.arrange_by_key();
    let hops = roots.clone().iterate(|scope, hops| {
        let further = hops.join_core(edges.enter(scope), |_, hops, &to| [(to, hops + 1)]);
        further.concat(roots.enter(scope)).reduce(least)
    });
    check(hops, probe);
}

/// Gives each node the least label that reaches it. Lesser labels set out first, which spares most
/// nodes a series of others.
fn propagate<'scope, T: Timestamp + Lattice>(
    edges: Edges<'scope, T>,
    labels: Edges<'scope, T>,
) -> Edges<'scope, T> {
    let edges = edges.arrange_by_key();
    labels.scope().iterate(|scope, reached: Edges<'_, _>| {
        let start = labels
            .enter_at(scope, |(_, label)| 256 * u64::from(Node::BITS - label.leading_zeros()));
        reached
            .join_core(edges.enter(scope), |_, &label, &to| [(to, label)])
            .concat(start)
            .reduce(least)
    })
}

/// Keeps, reversed, the `edges` whose ends get the same label along `cycles`.
fn trim<'scope, T: Timestamp + Lattice>(
    cycles: Edges<'scope, T>,
    edges: Edges<'scope, T>,
) -> Edges<'scope, T> {
    let nodes = edges.clone().map(|(_, to)| (to, to)).consolidate();
    let labels = propagate(cycles, nodes).arrange_by_key();
    (edges.join_core(labels.clone(), |&from, &to, &label| [(to, (from, label))]))
        .join_core(labels, |&to, &(from, label), &other| (label == other).then_some((to, from)))
}

/// The edges inside strongly connected components.
pub fn scc(edges: Stream<'_, Edge>, probe: &ProbeHandle<u64>) {
    let cycles = edges.clone().iterate(|scope, cycles| {
        let edges = edges.enter(scope);
        trim(trim(cycles, edges.clone()), reverse(edges))
    });
    check(cycles, probe);
}

/// Each node, with its rank as its multiplicity.
pub fn pagerank(edges: Stream<'_, Edge>, probe: &ProbeHandle<u64>) {
    let outer = edges.scope();
    let nodes = edges.clone().flat_map(|(from, to)| [from, to]).distinct();
    let degrees = edges.clone().map(|(from, _)| from).count().arrange_by_key();
    let edges = edges.arrange_by_key();
    let ranks = outer.iterative::<u64, _, _>(|scope| {
        let weighted =
            |weight: isize| nodes.clone().explode(move |node| [(node, weight)]).enter(scope);
        let (variable, ranks) = Variable::new_from(weighted(6000), Product::new(0, 1));
        let shares = (ranks.arrange_by_self())
            .join_core(degrees.enter(scope), |&node, (), &degree| [(node, degree)])
            .threshold(|(_, degree), rank| 5 * rank / (6 * degree))
            .map(|(node, _)| node);
        let next = (shares.arrange_by_self())
            .join_core(edges.enter(scope), |_, (), &to| [to])
            .concat(weighted(1000))
            .consolidate();
        let next = next.inner.filter(|(_, time, _)| time.inner < PAGERANK_STEPS).as_collection();
        variable.set(next.clone());
        next.leave(outer)
    });
    check(ranks, probe);
}
