/* The rows that any engine can run. A row is a setup and a figure taken from it. Rows named
 * together share one load, so they must have the same setup. */
#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MILLION ((size_t)1000000)
#define LOOKUPS 100000
#define SORTED_KEYS_PER_CALL 1000

#define MERGE(kind) .pattern = (kind), .updates = 8 * MILLION
#define INGEST(kind, millions)                                                                     \
    .pattern = (kind), .updates = MILLION * (millions), .round_size = 1000
/* Each row that passes through is two updates: it comes, and it goes. */
#define SLIDE(live, passing, step)                                                                 \
    .pattern = WINDOW, .preload = (live), .updates = 2 * (passing), .round_size = (size_t)2 * (step)
#define WINDOW_ROWS SLIDE(10 * MILLION, 10 * MILLION, 1000)
/* Less than a turnover, since the peer's time grows with the square of the rounds. */
#define QUEUE_ROWS SLIDE(MILLION, 7 * MILLION / 10, 200), .read_head = true

const struct setup setup_merge = {MERGE(UNIFORM)};
static const struct setup merge_cancel = {MERGE(CANCEL)};
const struct setup setup_merge_bytes = {MERGE(BYTE_KEYS)};
static const struct setup merge_parallel = {MERGE(BYTE_KEYS), .workers = 1};
static const struct setup merge_plain = {MERGE(GRAPH)};
static const struct setup merge_compact = {MERGE(GRAPH), .compact_encoding = true};
const struct setup setup_ingest = {INGEST(UNIFORM, 10)};
const struct setup setup_store = {INGEST(UNIFORM, 10), .workers = 1, .store = true};
static const struct setup worker = {INGEST(UNIFORM, 10), .workers = 1};
static const struct setup strong = {INGEST(UNIFORM, 10), .strong_check = true};
static const struct setup tiny = {.pattern = UNIFORM, .updates = 2 * MILLION, .round_size = 10};
static const struct setup sorted = {INGEST(ASCENDING, 10)};
static const struct setup skewed = {INGEST(ZIPF, 10)};
static const struct setup churn = {INGEST(CHURN, 5), .preload = MILLION};
static const struct setup window = {WINDOW_ROWS};
static const struct setup window_bound = {WINDOW_ROWS, .key_bound = true};
static const struct setup queue = {QUEUE_ROWS};
static const struct setup queue_bound = {QUEUE_ROWS, .key_bound = true};
static const struct setup graph_plain = {INGEST(GRAPH, 10)};
static const struct setup graph_compact = {INGEST(GRAPH, 10), .compact_encoding = true};
static const struct setup few_keys = {INGEST(FEW_KEYS, 2)};
static const struct setup clustered = {INGEST(CLUSTERED, 2)};
static const struct setup long_prefix = {INGEST(LONG_PREFIX, 1)};
static const struct setup descending = {INGEST(DESCENDING, 2)};

static void require(bool supported)
{
    if (!supported)
        die("this program cannot measure that row");
}

static int compare_u64(const void *left, const void *right)
{
    uint64_t a = *(const uint64_t *)left;
    uint64_t b = *(const uint64_t *)right;
    return (a > b) - (a < b);
}

static struct result load_time(struct session *session)
{
    return (struct result){.value = session->wall_ns, .unit = "ns/update", .cpu = session->cpu_ns};
}

/* For each row that passes through a window, whether a retraction or a key bound removes it. */
static struct result passage_time(struct session *session)
{
    return (struct result){
        .value = 2 * session->wall_ns, .unit = "ns/row", .cpu = 2 * session->cpu_ns};
}

static struct result round_p999(struct session *session)
{
    size_t rounds = session->input.rounds;
    qsort(session->round_ns, rounds, sizeof *session->round_ns, compare_u64);
    uint64_t nanoseconds = session->round_ns[(rounds * 999 + 999) / 1000 - 1];
    return (struct result){.value = (double)nanoseconds / 1000, .unit = "us"};
}

static struct result peak_resident(struct session *session)
{
    return (struct result){.value = (double)session->peak_resident_bytes / MIB, .unit = "MiB"};
}

static struct result updates_per_key(struct session *session)
{
    require(session->engine->updates_held != NULL);
    double live = (double)session->input.setup.preload;
    return (struct result){.value = session->mean_updates_held / live, .unit = "updates/key"};
}

static struct result heap_per_update(struct session *session)
{
    require(session->engine->heap_bytes != NULL);
    double bytes = (double)session->engine->heap_bytes(session->self);
    return (struct result){.value = bytes / (double)session->input.count, .unit = "bytes/update"};
}

/* Each kind of lookup draws its own keys, so that one does not warm the cache for the next. */
static struct result time_lookups(struct session *session, bool present, size_t per_call)
{
    require(session->engine->lookup != NULL);
    const struct input *input = &session->input;
    size_t count = input->count < LOOKUPS ? input->count : LOOKUPS;
    uint64_t *keys = allocate(count, sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = present ? input->keys[random_at(100 + per_call, i) % input->count]
                          : uniform_key(input->count + i);
    for (size_t i = 0; i < count; i += per_call)
        qsort(keys + i, per_call, sizeof *keys, compare_u64);

    struct result result = {.unit = "ns/key"};
    uint64_t start = wall_ns();
    for (size_t i = 0; i < count; i += per_call)
        result.checksum += session->engine->lookup(session->self, keys + i, per_call);
    result.value = (double)(wall_ns() - start) / (double)count;
    free(keys);
    if ((result.checksum != 0) != present)
        die("lookups %s", present ? "missed present keys" : "found absent keys");
    return result;
}

static struct result lookup_hit(struct session *session)
{
    return time_lookups(session, true, 1);
}

static struct result lookup_miss(struct session *session)
{
    return time_lookups(session, false, 1);
}

static struct result lookup_many(struct session *session)
{
    return time_lookups(session, true, SORTED_KEYS_PER_CALL);
}

static struct result scan(struct session *session)
{
    require(session->engine->scan != NULL);
    struct result result = {.unit = "ns/update"};
    uint64_t start = wall_ns();
    result.checksum = session->engine->scan(session->self);
    result.value = (double)(wall_ns() - start) / (double)session->input.count;
    return result;
}

static const struct row {
    const char *name;
    const struct setup *setup;
    struct result (*figure)(struct session *session);
} rows[] = {
    {"merge", &setup_merge, load_time},
    {"merge-cancel", &merge_cancel, load_time},
    {"merge-bytes", &setup_merge_bytes, load_time},
    {"merge-parallel", &merge_parallel, load_time},
    {"ingest", &setup_ingest, load_time},
    {"peak-memory", &setup_ingest, peak_resident},
    {"lookup-hit", &setup_ingest, lookup_hit},
    {"lookup-miss", &setup_ingest, lookup_miss},
    {"lookup-many", &setup_ingest, lookup_many},
    {"scan", &setup_ingest, scan},
    {"round-p999-alone", &setup_ingest, round_p999},
    {"ingest-worker", &worker, load_time},
    {"round-p999", &worker, round_p999},
    {"ingest-tiny", &tiny, load_time},
    {"ingest-sorted", &sorted, load_time},
    {"ingest-skewed", &skewed, load_time},
    {"churn", &churn, load_time},
    {"churn-space", &churn, updates_per_key},
    {"window", &window, passage_time},
    {"window-memory", &window, peak_resident},
    {"window-bound", &window_bound, passage_time},
    {"queue", &queue, passage_time},
    {"queue-memory", &queue, peak_resident},
    {"queue-bound", &queue_bound, passage_time},
    {"store-ingest", &setup_store, load_time},
    {"strong-check", &strong, load_time},
    {"graph-memory", &graph_compact, heap_per_update},
    {"compact-lookup", &graph_compact, lookup_hit},
    {"compact-merge", &merge_compact, load_time},
    {"plain-memory", &graph_plain, heap_per_update},
    {"plain-lookup", &graph_plain, lookup_hit},
    {"plain-merge", &merge_plain, load_time},
    {"worst-few-keys", &few_keys, load_time},
    {"worst-clustered", &clustered, load_time},
    {"worst-prefix", &long_prefix, load_time},
    {"worst-descending", &descending, load_time},
};

static const struct row *find_row(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        if (strcmp(rows[i].name, name) == 0)
            return &rows[i];
    die("%s is no row, or must run alone; --help lists the rows", name);
}

void rows_run(struct result *results, const struct engine *engine, char **names, size_t count,
              double scale)
{
    const struct setup *setup = find_row(names[0])->setup;
    for (size_t i = 1; i < count; i++)
        if (find_row(names[i])->setup != setup)
            die("%s and %s have different setups; run them apart", names[0], names[i]);
    require(!setup->read_head || engine->read_head);
    require(!setup->key_bound || engine->raise_key_bound);
    struct session session;
    session_open(&session, engine, setup, scale);
    session_load(&session);
    for (size_t i = 0; i < count; i++)
        results[i] = find_row(names[i])->figure(&session);
    uint64_t contents = session_close(&session);
    for (size_t i = 0; i < count; i++)
        results[i].checksum += contents;
}

void rows_list(void)
{
    for (size_t i = 0; i < COUNT_OF(rows); i++)
        printf("%s %s", i > 0 && rows[i].setup == rows[i - 1].setup ? "" : "\n ", rows[i].name);
}
