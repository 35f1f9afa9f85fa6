/* Stops one thread (the host's, a worker or the maintenance thread), and requires progress of all
 * the others.
 *
 * While it is stopped, each other host thread must win inserts, read, join, exchange, move holds,
 * forget, and compact the spine, which finishes any merge that the stopped one had a part in. They
 * do so for two phases, each of which turns the whole index over twice, and the second may not
 * leave more bytes behind than the first.
 *
 * A thread that makes no progress is excused only on evidence: its stack and the stopped thread's
 * must both be inside the allocator, which is allowed to block. */
#include "stress/harness/exchange.h"
#include "stress/harness/thread_stop.h"
#include "tests/support/unswept.h"

enum {
    DEFAULT_THREADS = 3,
    WINDOW = 4,
    RANDOM_STOPS = 64,
    /* Values of `episode.phase` that are not the number of a phase. */
    PHASE_FREE_RUNNING = 0,
    PHASE_EXIT = 1,
};

/* Holds stay ahead of the data, since a stopped thread's hold would rightly keep history alive. */
#define HOLD_OFFSET (UINT64_C(1) << 40)
#define HIGH_RATE (UINT64_C(1) << 32)
#define SUSPECT_NS (250 * MILLISECOND)
#define BLOCKED_NS (10 * SECOND)

struct writer {
    struct client client;
    pthread_t thread;
    _Atomic uint64_t cycles;
    _Atomic uint32_t finished_phase;
};

static struct {
    keel_runtime *runtime;
    struct shared_spine shared;
    struct writer writers[MAX_THREADS];
    size_t count;
    _Atomic uint32_t phase;
    uint32_t last_phase;
} episode = {.last_phase = PHASE_EXIT};

static bool insert(struct client *client)
{
    static pthread_mutex_t planted = PTHREAD_MUTEX_INITIALIZER;
    if (!options.planted_lock)
        return op_insert(client, &episode.shared);
    pthread_mutex_lock(&planted);
    bool inserted = op_insert(client, &episode.shared);
    pthread_mutex_unlock(&planted);
    return inserted;
}

static void cycle(struct writer *writer)
{
    struct client *client = &writer->client;
    while (!insert(client))
        op_work(client, &episode.shared);
    op_read(client, &episode.shared);
    op_join(client, &episode.shared);
    op_exchange(client, &episode.shared);
    keel_batch_release(op_walk(client, &episode.shared));
    op_hold(client, &episode.shared);
    op_raise_bound(client, &episode.shared);
    op_drop(client, &episode.shared, rng_one_in(&client->rng, 16) ? UNSWEPT_MAX_RANGES + 2 : 1);
    op_measure(&episode.shared);
    MUST(keel_runtime_limit_merge_rate(episode.runtime,
                                       rng_one_in(&client->rng, 2) ? 0 : HIGH_RATE));
    MUST(keel_spine_wait(episode.shared.spine, keel_tick(0), 0));
    atomic_fetch_add_explicit(&writer->cycles, 1, memory_order_relaxed);
}

static void *writer_main(void *argument)
{
    struct writer *writer = argument;
    for (uint32_t phase = PHASE_FREE_RUNNING; phase != PHASE_EXIT; phase = episode.phase) {
        cycle(writer);
        if (phase == PHASE_FREE_RUNNING)
            continue;
        for (size_t rounds = episode.count - 1; rounds < 2 * WINDOW; rounds += episode.count - 1)
            cycle(writer);
        MUST(keel_spine_compact(episode.shared.spine));
        writer->finished_phase = phase;
        futex_wait(&episode.phase, phase);
    }
    return NULL;
}

/* Returns false if the writer is blocked and excused. */
static bool await_writer(struct writer *writer, const struct stack_trace *stopped)
{
    bool excusable = in_allocator(stopped);
    uint64_t cycles = writer->cycles;
    uint64_t since = now_ns();
    while (writer->finished_phase != episode.phase) {
        sleep_ns(100 * MICROSECOND);
        if (writer->cycles != cycles) {
            cycles = writer->cycles;
            since = now_ns();
        }
        if (now_ns() - since < (excusable ? SUSPECT_NS : BLOCKED_NS))
            continue;
        struct stack_trace waiter = stack_trace_of(writer->thread);
        if (excusable && in_allocator(&waiter))
            return false;
        if (now_ns() - since < BLOCKED_NS)
            continue;
        stack_trace_print(stopped, "The stopped thread");
        stack_trace_print(&waiter, "A thread that waits");
        CHECK(false, "a stopped thread blocks the others, outside the allocator");
    }
    return true;
}

static bool run_phase(const struct stack_trace *stopped)
{
    futex_set(&episode.phase, ++episode.last_phase);
    for (struct writer *writer = episode.writers; writer < episode.writers + episode.count;
         writer++)
        if (!pthread_equal(writer->thread, stopped->thread) && !await_writer(writer, stopped))
            return false;
    return true;
}

/* Everything but the index itself, and the headers that wait for a grace period. */
static size_t bytes_left_behind(void)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    MUST(keel_spine_get_usage(&usage, episode.shared.spine));
    return usage.mergers.capacity + usage.batchers.capacity + usage.workspace.capacity +
           usage.pinned.capacity;
}

static void check_others(const struct stack_trace *stopped)
{
    struct shared_spine *shared = &episode.shared;
    uint64_t upper = shared_spine_upper(shared);
    uint64_t merges = shared_spine_stats(shared).merges;
    bool progressed = run_phase(stopped);
    size_t bound = bytes_left_behind();
    progressed = progressed && run_phase(stopped);
    if (progressed) {
        keel_spine_stats stats = shared_spine_stats(shared);
        CHECK(stats.updates <= WINDOW * shared->workload.rows,
              "compaction left %" PRIu64 " updates beside a stopped thread", stats.updates);
        EVENTUALLY(bytes_left_behind() <= bound,
                   "the bytes behind a stopped thread grew from %zu to %zu", bound,
                   bytes_left_behind());
        tally("inserts beside a stopped thread", shared_spine_upper(shared) - upper);
        tally("merges beside a stopped thread", stats.merges - merges);
    }
    tally("stops that blocked others, both stacks in the allocator", !progressed);
    futex_set(&episode.phase, PHASE_FREE_RUNNING);
    stop_end();
}

static void stop_at_instant(struct rng *rng)
{
    const struct stack_trace *stopped = stop_at_random(rng);
    tally("stops at random instants", 1);
    tally("  with a public call of Keel on the stack", stack_trace_has(stopped, "keel_"));
    tally("    of a join", stack_trace_has(stopped, "keel_join_"));
    tally("    keel_spine_commit()", stack_trace_has(stopped, "keel_spine_commit"));
    tally("    keel_cursor_find_key()", stack_trace_has(stopped, "keel_cursor_find_key"));
    tally("    of a call for bytes or Arrow",
          stack_trace_has(stopped, "keel_batch_encode") ||
              stack_trace_has(stopped, "keel_batch_decode") ||
              stack_trace_has(stopped, "keel_batcher_push_arrow"));
    tally("    of a call that forgets", stack_trace_has(stopped, "keel_spine_raise_key_bound") ||
                                            stack_trace_has(stopped, "keel_spine_drop_range"));
    tally("  inside the allocator", in_allocator(stopped));
    check_others(stopped);
}

/* Many calls pass these points, so it lets threads go until it has one that is inside `call`. */
static void stop_in_call(const char *call)
{
    static const enum pause_point points[] = {PAUSE_VERSION_LOADED, PAUSE_VERSION_SWAPPED};
    for (size_t i = 0; i < LENGTH(points); i++) {
        const struct stack_trace *stopped = NULL;
        while (!stack_trace_has(stopped = stop_at_point(points[i]), call))
            stop_end();
        tally("stops inside a call that forgets", 1);
        check_others(stopped);
    }
}

/* With a store, outputs go to files, and so do the stops. */
static keel_runtime *open_episode(struct rng *rng, unsigned workers)
{
    bool real_sizes = rng_one_in(rng, 4);
    units_shrink(real_sizes ? NULL : rng);
    /* Under a limit, taking a lease is a compare-and-swap. */
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .workers = workers,
                                     .allowance = KEEL_BYTE_LIMIT((size_t)1 << 30),
                                     .on_worker_start = thread_stop_unblock};
    if (rng_one_in(rng, 4)) {
        settings.store = store_fresh();
        settings.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(real_sizes ? 65536 : 4096);
    }
    keel_runtime *runtime = NULL;
    MUST(keel_runtime_open(&runtime, &settings));
    episode.runtime = runtime;
    struct workload workload = workload_draw(rng, WINDOW, real_sizes ? 3000 : 100);
    workload.forgets = episode_seed() % 2 == 1;
    shared_spine_open(&episode.shared, runtime, workload, NULL, 6);
    episode.shared.hold_offset = HOLD_OFFSET;
    episode.count = options.threads ? options.threads : DEFAULT_THREADS;
    episode.phase = PHASE_FREE_RUNNING;
    for (struct writer *writer = episode.writers; writer < episode.writers + episode.count;
         writer++) {
        *writer = (struct writer){.client.rng = {rng_next(rng)}};
        writer->thread = spawn(writer_main, writer);
    }
    /* A thread's first read section may block, so each has had it before any is stopped. */
    for (size_t i = 0; i < episode.count; i++)
        EVENTUALLY(episode.writers[i].cycles != 0, "a thread did not start");
    return runtime;
}

static void run_episode(struct rng *rng)
{
    unsigned workers = (unsigned)(episode_seed() % 3);
    keel_runtime *runtime = open_episode(rng, workers);
    for (int point = 0; point < PAUSE_FIRST_RARE; point++) {
        if (point == PAUSE_WORKER_PARK && workers == 0)
            continue;
        tally("stops at pause points", 1);
        check_others(stop_at_point((enum pause_point)point));
    }
    if (episode.shared.workload.forgets) {
        stop_in_call("keel_spine_raise_key_bound");
        stop_in_call("keel_spine_drop_range");
    }
    tally("stops of the maintenance thread", 1);
    check_others(stop_maintenance());
    for (int i = 0; i < RANDOM_STOPS && (i < RANDOM_STOPS / 4 || !time_is_up()); i++) {
        stop_at_instant(rng);
        watchdog_reset();
    }
    futex_set(&episode.phase, PHASE_EXIT);
    for (size_t i = 0; i < episode.count; i++)
        join(episode.writers[i].thread);
    for (size_t i = 0; i < episode.count; i++)
        client_tally(&episode.writers[i].client);
    shared_spine_tally(&episode.shared);
    keel_spine_close(episode.shared.spine);
    keel_runtime_close(runtime);
}

void suite_freeze(void)
{
    thread_stop_install();
    for (struct rng rng; episode_begin(&rng, false);)
        run_episode(&rng);
    tally_paths();
}
