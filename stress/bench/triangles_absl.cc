/* The peer of the `triangles` row: the example's algorithm on hash sets. An edge that comes or goes
 * changes the count by the neighbours that its ends share. With no need to read an earlier time,
 * this takes the edges one by one. */
extern "C" {
#include "../../docs/examples/support/console.h"
#include "../../docs/examples/support/stream.h"
}

#include <absl/container/flat_hash_map.h>

#include <cstdlib>

namespace
{

/* The number of lines in the window that lead to each neighbour. */
using Neighbours = absl::flat_hash_map<uint64_t, int64_t>;

struct Graph {
    absl::flat_hash_map<uint64_t, Neighbours> nodes;
    int64_t edges = 0, triangles = 0;
};

int64_t count_shared(const Neighbours &a, const Neighbours &b)
{
    const Neighbours &fewer = a.size() < b.size() ? a : b, &more = &fewer == &a ? b : a;
    int64_t shared = 0;
    for (const auto &neighbour : fewer)
        shared += more.contains(neighbour.first);
    return shared;
}

/* Returns whether the edge came or went. */
bool add_lines(Neighbours &neighbours, uint64_t node, int64_t diff)
{
    auto [entry, came] = neighbours.try_emplace(node, 0);
    entry->second += diff;
    if (entry->second != 0)
        return came;
    neighbours.erase(entry);
    return true;
}

void apply(Graph &graph, const line &edge, int64_t diff)
{
    graph.nodes.reserve(graph.nodes.size() + 2); /* Adding one node must not move the other. */
    Neighbours &of_src = graph.nodes[edge.src], &of_dst = graph.nodes[edge.dst];
    add_lines(of_src, edge.dst, diff);
    if (add_lines(of_dst, edge.src, diff)) {
        graph.edges += diff;
        graph.triangles += diff * count_shared(of_src, of_dst);
    }
}

} // namespace

int main(int argc, char **argv)
{
    const options given = parse_options(argc, argv);
    const stream input = stream_read(given.file, given.step);
    const line *lines = input.lines;
    Graph graph;
    size_t entered = 0, left = 0;
    for (uint64_t nth = 1; nth <= input.steps; nth++) {
        int64_t step = stream_step(&input, nth);
        while (entered < input.count && lines[entered].step == step)
            apply(graph, lines[entered++], +1);
        while (left < entered && static_cast<uint64_t>(step - lines[left].step) == given.window)
            apply(graph, lines[left++], -1);
        print_row(step, graph.edges, graph.triangles);
    }
    summary done = {};
    done.lines = entered;
    print_summary(&done);
    free(input.lines);
    return 0;
}
