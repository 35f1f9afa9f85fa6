/* Counts the triangles in a sliding window over a stream of edges, incrementally.
 *
 * One spine holds the graph in both directions: the key is a node, the value a neighbour, and the
 * diffs add up to the number of lines in the window that join the two. Each step inserts one batch,
 * with +1 for the lines that enter the window and -1 for those that leave. Several threads then
 * visit the edges in that batch, while the runtime's workers merge the spine behind them. */
#include <keel/keel.h>

#include <pthread.h>
#include <string.h>

#include "support/check.h"
#include "support/console.h"
#include "support/stream.h"

#define UPDATES_PER_THREAD 256 /* Fewer do not repay starting a thread. */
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

/* One thread's part of a step. */
struct share {
    pthread_t thread;
    keel_snapshot *graph;
    keel_batch *changes;
    uint64_t time;
    unsigned index, count;
    int64_t edges, sixths; /* Its result: the change in edges, and in sixths of a triangle. */
};

/* Whether the edge under the cursor is in the graph at `time`. */
static bool present(keel_cursor *cursor, uint64_t time)
{
    int64_t lines;
    check(keel_cursor_count(&lines, cursor, keel_tick(time)));
    return lines > 0;
}

/* Weighs the triangles on the edge between two cursors' nodes, which is there at time `with` and
 * not at `without`. A triangle is found once from each of its k edges that changed, so each find is
 * worth 1/k. */
static int64_t weigh_triangles(keel_cursor *a, keel_cursor *b, uint64_t with, uint64_t without)
{
    int64_t sixths = 0;
    while (keel_cursor_has_val(a) && keel_cursor_has_val(b)) {
        keel_datum of_a = keel_cursor_val(a), of_b = keel_cursor_val(b);
        if (of_a.u64 < of_b.u64) {
            check(keel_cursor_seek_val(a, of_b));
        } else if (of_b.u64 < of_a.u64) {
            check(keel_cursor_seek_val(b, of_a));
        } else {
            if (present(a, with) && present(b, with))
                sixths += 6 / (1 + !present(a, without) + !present(b, without));
            check(keel_cursor_step_val(a));
        }
    }
    return sixths;
}

static void visit_edge(struct share *share, keel_cursor *a, keel_cursor *b, keel_datum from,
                       keel_datum to)
{
    uint64_t now = share->time, before = now - 1;
    check(keel_cursor_seek_key(a, from));
    check(keel_cursor_seek_val(a, to));
    int change = present(a, now) - present(a, before);
    if (change == 0)
        return;
    check(keel_cursor_rewind_vals(a));
    check(keel_cursor_seek_key(b, to));
    share->edges += change;
    share->sixths +=
        change > 0 ? weigh_triangles(a, b, now, before) : -weigh_triangles(a, b, before, now);
}

/* Any thread may read a snapshot or a batch, through cursors of its own. */
static void *visit_changes(void *argument)
{
    struct share *share = argument;
    keel_cursor *changed, *a, *b;
    check(keel_cursor_open_batch(&changed, share->changes, NULL));
    check(keel_cursor_open(&a, share->graph, NULL));
    check(keel_cursor_open(&b, share->graph, NULL));
    for (uint64_t nth = 0; keel_cursor_has_key(changed); nth++) {
        if (nth % share->count == share->index) {
            keel_datum from = keel_cursor_key(changed);
            check(keel_cursor_seek_val(changed, from)); /* Each edge once, from its lower end. */
            while (keel_cursor_has_val(changed)) {
                visit_edge(share, a, b, from, keel_cursor_val(changed));
                check(keel_cursor_step_val(changed));
            }
        }
        check(keel_cursor_step_key(changed));
    }
    keel_cursor_close(changed);
    keel_cursor_close(a);
    keel_cursor_close(b);
    return NULL;
}

/* Makes the updates in the batcher visible, and brings the counts up to date. */
static void apply_step(struct position *at, struct graph *graph, unsigned threads)
{
    uint64_t useful = 1 + keel_batcher_pending(graph->batcher) / UPDATES_PER_THREAD;
    struct share step = {.time = at->time, .count = useful < threads ? (unsigned)useful : threads};
    check(keel_batcher_seal(&step.changes, graph->batcher, keel_at(at->time + 1)));
    check(keel_spine_insert(graph->spine, keel_batch_retain(step.changes)));
    check(keel_snapshot_take(&step.graph, graph->spine));

    /* Later steps read at this time or after, so the spine may merge and forget what came before.
     * The snapshot does not change. */
    check(keel_hold_advance(graph->hold, keel_at(at->time), keel_at(at->time + 1)));

    struct share shares[MAX_THREADS];
    for (unsigned i = 1; i < step.count; i++) {
        shares[i] = step;
        shares[i].index = i;
        int error = pthread_create(&shares[i].thread, NULL, visit_changes, &shares[i]);
        if (error)
            die("cannot start a thread: %s", strerror(error));
    }
    visit_changes(&step);
    for (unsigned i = 1; i < step.count; i++) {
        pthread_join(shares[i].thread, NULL);
        step.edges += shares[i].edges;
        step.sixths += shares[i].sixths;
    }
    at->edges += step.edges;
    at->triangles += step.sixths / 6;
    keel_snapshot_release(step.graph);
    keel_batch_release(step.changes);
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
