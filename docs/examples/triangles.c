/* Counts the triangles in a sliding window over a stream of edges, incrementally.
 *
 * One spine holds the graph in both directions: the key is a node, the value a neighbour, and the
 * diffs add up to the number of lines in the window that join the two. Each step inserts one batch,
 * with +1 for the lines that enter the window and -1 for those that leave. Several threads then
 * look up all the nodes in that batch and compare their neighbours, while the runtime's workers
 * merge the spine behind them. */
#include <keel/keel.h>

#include <assert.h>
#include <pthread.h>
#include <string.h>

#include "support/check.h"
#include "support/console.h"
#include "support/stream.h"

#define NODES_PER_THREAD 256 /* Fewer do not repay starting a thread. */
#define PUBLISH_SECONDS 0.1

struct graph {
    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batcher;
    keel_hold *hold;
};

/* All that a restart needs beside the spine. Time 1 is the first step; at 0 the graph is empty. */
struct position {
    uint64_t input; /* A digest of the stream and the window. */
    uint64_t time;
    uint64_t entered, left; /* Lines that have entered the window, and left it. */
    int64_t edges, triangles;
};

struct neighbour {
    uint64_t id;
    int64_t before, now; /* The lines that join it to the node. */
};

/* A node's neighbours, in order. */
struct neighbours {
    struct neighbour *of;
    size_t count;
};

/* The nodes that a step touched, in order, and their neighbours. */
struct step {
    keel_snapshot *graph;
    uint64_t time;
    uint64_t *nodes;
    struct neighbours *neighbours;
    size_t count;
};

/* One thread's part of a step. */
struct share {
    pthread_t thread;
    const struct step *step;
    size_t first, end;
    int64_t edges, sixths; /* Its result: the change in edges, and in sixths of a triangle. */
};

static void *resize(void *array, size_t count, size_t size)
{
    array = realloc(array, count * size);
    if (!array)
        die("out of memory");
    return array;
}

/* A query from the step's time reads only its batch, however many others there are. */
static void list_nodes(struct step *step)
{
    keel_cursor *changes;
    check(keel_cursor_open(&changes, step->graph,
                           &(keel_query){KEEL_QUERY_DEFAULTS, .from = keel_at(step->time)}));
    for (;;) {
        keel_updates updates;
        check(keel_cursor_read(&updates, changes));
        if (updates.count == 0)
            break;
        step->nodes = resize(step->nodes, step->count + updates.count, sizeof *step->nodes);
        for (size_t i = 0; i < updates.count; i++)
            if (step->count == 0 || step->nodes[step->count - 1] != updates.keys.u64[i])
                step->nodes[step->count++] = updates.keys.u64[i];
    }
    keel_cursor_close(changes);
}

/* Updates come in order of value, and then of time. */
static void add_neighbours(void *context, size_t index, const keel_updates *updates)
{
    const struct share *share = context;
    struct neighbours *list = &share->step->neighbours[share->first + index];
    list->of = resize(list->of, list->count + updates->count, sizeof *list->of);
    for (size_t i = 0; i < updates->count; i++) {
        if (list->count == 0 || list->of[list->count - 1].id != updates->vals.u64[i])
            list->of[list->count++] = (struct neighbour){.id = updates->vals.u64[i]};
        struct neighbour *last = &list->of[list->count - 1];
        last->now += updates->diffs.i64[i];
        last->before += updates->times[i] < share->step->time ? updates->diffs.i64[i] : 0;
    }
}

/* Any thread may read a snapshot. One call for many keys lets their cache misses overlap. */
static void *look_up(void *argument)
{
    struct share *share = argument;
    const struct step *step = share->step;
    check(keel_snapshot_lookup(step->graph, (keel_column){.u64 = step->nodes + share->first},
                               share->end - share->first, NULL, add_neighbours, share));
    return NULL;
}

/* For nodes, and for neighbours, which begin with one. */
static int compare_ids(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

/* Weighs the triangles that an edge between two nodes completes or breaks. A triangle is found once
 * from each of its k edges that changed, so each find is worth 1/k. */
static int64_t weigh_triangles(struct neighbours a, struct neighbours b, bool came)
{
    struct neighbours fewer = a.count < b.count ? a : b, more = a.count < b.count ? b : a;
    int64_t sixths = 0;
    for (const struct neighbour *x = fewer.of; x < fewer.of + fewer.count; x++) {
        const struct neighbour *y = bsearch(x, more.of, more.count, sizeof *x, compare_ids);
        if (y && came && x->now && y->now)
            sixths += 6 / (1 + !x->before + !y->before);
        if (y && !came && x->before && y->before)
            sixths -= 6 / (1 + !x->now + !y->now);
    }
    return sixths;
}

/* Visits each edge that came or went, from its lower end. The step touched the other end too. */
static void *count_changes(void *argument)
{
    struct share *share = argument;
    const struct step *step = share->step;
    for (size_t i = share->first; i < share->end; i++) {
        struct neighbours from = step->neighbours[i];
        for (const struct neighbour *to = from.of; to < from.of + from.count; to++) {
            if (to->id < step->nodes[i] || !to->before == !to->now)
                continue;
            const uint64_t *other =
                bsearch(&to->id, step->nodes, step->count, sizeof *other, compare_ids);
            share->edges += to->now ? 1 : -1;
            share->sixths +=
                weigh_triangles(from, step->neighbours[other - step->nodes], to->now != 0);
        }
    }
    return NULL;
}

static void in_parallel(void *(*work)(void *), struct share *shares, size_t count)
{
    for (size_t i = 1; i < count; i++) {
        int error = pthread_create(&shares[i].thread, NULL, work, &shares[i]);
        if (error)
            die("cannot start a thread: %s", strerror(error));
    }
    work(&shares[0]);
    for (size_t i = 1; i < count; i++)
        pthread_join(shares[i].thread, NULL);
}

static void count_step(struct position *at, struct step *step, size_t threads)
{
    struct share shares[MAX_THREADS] = {0};
    size_t useful = 1 + step->count / NODES_PER_THREAD;
    threads = useful < threads ? useful : threads;
    assert(threads > 0);
    for (size_t i = 0; i < threads; i++)
        shares[i] = (struct share){.step = step,
                                   .first = step->count * i / threads,
                                   .end = step->count * (i + 1) / threads};
    step->neighbours = resize(NULL, step->count, sizeof *step->neighbours);
    memset(step->neighbours, 0, step->count * sizeof *step->neighbours);
    in_parallel(look_up, shares, threads);
    in_parallel(count_changes, shares, threads);
    int64_t sixths = 0;
    for (size_t i = 0; i < threads; i++) {
        at->edges += shares[i].edges;
        sixths += shares[i].sixths;
    }
    at->triangles += sixths / 6;
    for (size_t i = 0; i < step->count; i++)
        free(step->neighbours[i].of);
    free(step->neighbours);
}

/* Makes the updates in the batcher visible, and brings the counts up to date. */
static void apply_step(struct position *at, struct graph *graph, unsigned threads)
{
    /* The hold lets the spine forget what came before the last step, and merge all but this one. */
    check(keel_spine_commit(graph->spine, graph->batcher, keel_at(at->time + 1), graph->hold,
                            keel_at(at->time - 1), keel_at(at->time)));
    struct step step = {.time = at->time};
    check(keel_snapshot_take(&step.graph, graph->spine));
    list_nodes(&step);
    if (step.count > 0)
        count_step(at, &step, threads);
    free(step.nodes);
    keel_snapshot_release(step.graph);
}

static void push_line(struct graph *graph, const struct line *line, uint64_t time, int64_t diff)
{
    keel_updates both_ways = {.count = 2,
                              .keys.u64 = (uint64_t[]){line->src, line->dst},
                              .vals.u64 = (uint64_t[]){line->dst, line->src},
                              .diffs.i64 = (int64_t[]){diff, diff},
                              .time = keel_tick(time)};
    check(keel_batcher_push(graph->batcher, &both_ways));
}

static void slide_window(struct position *at, struct graph *graph, const struct stream *stream,
                         const struct options *options)
{
    const struct line *lines = stream->lines;
    int64_t step = stream_step(stream, ++at->time);
    while (at->entered < stream->count && lines[at->entered].step == step)
        push_line(graph, &lines[at->entered++], at->time, +1);
    while (at->left < at->entered && (uint64_t)(step - lines[at->left].step) == options->window)
        push_line(graph, &lines[at->left++], at->time, -1);
    if (keel_batcher_pending(graph->batcher) > 0)
        apply_step(at, graph, options->threads);
}

/* Makes the graph and the position durable, together. */
static void publish(struct graph *graph, const struct position *at)
{
    keel_snapshot *snapshot;
    check(keel_snapshot_take(&snapshot, graph->spine));
    check(keel_runtime_publish(NULL, graph->runtime, &snapshot, 1, keel_bytes(at, sizeof *at)));
    keel_snapshot_release(snapshot);
}

static void recover(struct position *at, struct graph *graph, const char *store)
{
    uint64_t publication, input = at->input;
    keel_datum blob;
    check(keel_runtime_recovered(&publication, &blob, graph->runtime));
    if (publication == 0)
        return;
    if (blob.size == sizeof *at)
        memcpy(at, blob.data, sizeof *at);
    if (blob.size != sizeof *at || at->input != input)
        die("%s was made from another file, --step or --window; give a new directory", store);
}

static void open_graph(struct graph *graph, const struct options *options)
{
    keel_runtime_options runtime = {KEEL_RUNTIME_DEFAULTS, .workers = options->workers,
                                    .store = options->store};
    keel_spine_options spine = {KEEL_SPINE_DEFAULTS, .name = "graph"};
    check(keel_runtime_open(&graph->runtime, &runtime));
    check(keel_spine_open(&graph->spine, graph->runtime, &spine));
    check(keel_batcher_open(&graph->batcher, graph->spine));
    check(keel_hold_open(&graph->hold, graph->spine, "counts"));
}

static void close_graph(struct graph *graph)
{
    keel_hold_close(graph->hold);
    keel_batcher_close(graph->batcher);
    keel_spine_close(graph->spine);
    keel_runtime_close(graph->runtime);
}

int main(int argc, char **argv)
{
    struct options options = parse_options(argc, argv);
    struct stream stream =
        options.file ? stream_read(options.file, options.step) : stream_generate(options.step);
    struct position at = {.input = stream_digest(&stream, options.window)};
    struct graph graph;
    open_graph(&graph, &options);
    if (options.store)
        recover(&at, &graph, options.store);

    struct position start = at;
    double started = seconds_now(), publish_due = started;
    while (at.time < stream.steps) {
        slide_window(&at, &graph, &stream, &options);
        print_row(stream_step(&stream, at.time), at.edges, at.triangles);
        show_progress("step", at.time, stream.steps);
        if (options.store && (at.time == stream.steps || seconds_now() >= publish_due)) {
            flush_rows(); /* First, so that a crash may repeat a row and never loses one. */
            publish(&graph, &at);
            publish_due = seconds_now() + PUBLISH_SECONDS;
        }
    }

    keel_usage peaks = {KEEL_USAGE_INIT};
    check(keel_spine_get_peaks(&peaks, graph.spine));
    print_summary(&(struct summary){.lines = at.entered - start.entered,
                                    .steps = at.time - start.time,
                                    .steps_before = start.time,
                                    .seconds = seconds_now() - started,
                                    .batch_bytes = peaks.batches.capacity,
                                    .merger_bytes = peaks.mergers.capacity});
    close_graph(&graph);
    free(stream.lines);
    return 0;
}
