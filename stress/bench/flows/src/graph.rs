//! A random graph that changes.

pub type Node = u32;
pub type Edge = (Node, Node);

/// A graph, and how many rounds of 1,000 changes and of one follow its load.
#[derive(Clone, Copy)]
pub struct Size {
    pub nodes: usize,
    pub edges: usize,
    pub large_rounds: usize,
    pub small_rounds: usize,
}

/// One part of a run: the suffix of its figure, the changes in each round, and all the changes.
pub struct Phase {
    pub suffix: &'static str,
    pub round: usize,
    pub changes: Vec<(Edge, isize)>,
}

/// After the load, changes take turns to remove a random edge and to add one.
pub fn phases(Size { nodes, edges, large_rounds, small_rounds }: Size) -> [Phase; 3] {
    let mut random = fastrand::Rng::with_seed(1);
    let edge =
        |random: &mut fastrand::Rng| (random.usize(..nodes) as Node, random.usize(..nodes) as Node);
    let mut live = Vec::from_iter((0..edges).map(|_| edge(&mut random)));
    let load = Phase {
        suffix: "-load",
        round: edges,
        changes: live.iter().map(|&edge| (edge, 1)).collect(),
    };
    let mut phase = |suffix, round: usize, rounds| {
        let changes = (0..round * rounds).map(|change| match change % 2 {
            0 => (live.swap_remove(random.usize(..live.len())), -1),
            _ => {
                live.push(edge(&mut random));
                (live[live.len() - 1], 1)
            }
        });
        Phase { suffix, round, changes: changes.collect() }
    };
    [load, phase("", 1000, large_rounds), phase("-1", 1, small_rounds)]
}
