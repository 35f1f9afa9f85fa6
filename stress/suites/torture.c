/* Many threads do everything at once to a few spines, with yields injected at the pause points.
 *
 * An episode ends in one of two ways: the runtime is closed under the threads, or they stop and the
 * workers alone must finish each further merge, and each further insert must wake a waiter. */
#include "runtime/runtime.h"
#include "runtime/store/files/seam.h"
#include "stress/harness/exchange.h"
#include "stress/harness/thread_stop.h"
#include "tests/support/counter.h"
#include "tests/support/unswept.h"

enum {
    DEFAULT_THREADS = 16,
    SPINES = 2,
    HANDOFFS = 32
};

enum phase {
    STAGE_OPEN,
    STAGE_SPINES_ONLY, /* The runtime's handle is about to go. */
    STAGE_OVER,
};

static struct {
    keel_runtime *runtime;
    bool has_store;
    bool joins; /* If not, the spines are read too little to be merged or hashed for it. */
    struct shared_spine spines[SPINES];
    /* The threads poll this with relaxed loads, so that it orders nothing. */
    _Atomic enum phase stage;
    _Atomic size_t off_runtime; /* Threads that will not use the runtime's handle again. */
    _Atomic uint64_t publications;
    _Atomic uint64_t awaited; /* The time that await_inserts() waits for next. */
} episode;

/* Opens, fills and closes a spine that only this thread writes, but that workers merge and other
 * threads list. Its snapshot is read after the close. */
static void use_private_spine(struct client *client)
{
    struct shared_spine shared;
    shared_spine_open(&shared, episode.runtime, workload_draw(&client->rng, 4, 40), NULL, 4);
    for (uint64_t i = rng_below(&client->rng, 12); i > 0; i--)
        op_insert(client, &shared);
    keel_snapshot *snapshot = NULL;
    keel_hold *hold = NULL;
    MUST(keel_snapshot_take(&snapshot, shared.spine));
    MUST(keel_hold_open(&hold, shared.spine, "outlives"));
    if (rng_one_in(&client->rng, 2))
        MUST(keel_spine_finish(shared.spine));
    keel_spine_close(shared.spine);
    MUST(workload_check(&shared.workload, snapshot, NULL));
    CHECK(keel_snapshot_refresh(&snapshot) == KEEL_E_CLOSED, "a freed spine gave a snapshot");
    keel_snapshot_release(snapshot);
    keel_hold_close(hold);
    client->stats[STAT_SPINE]++;
}

static void visit(void *context, keel_spine *spine)
{
    (void)context;
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    jitter();
    MUST(keel_spine_get_stats(&stats, spine));
    CHECK(stats.error == KEEL_OK, "a merge failed: %s", keel_status_name(stats.error));
}

static void publish(struct shared_spine *shared)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    if (MAY(keel_runtime_publish(NULL, episode.runtime, &snapshot, 1, keel_text("")), OR(FRONTIER)))
        atomic_fetch_add_explicit(&episode.publications, 1, memory_order_relaxed);
    keel_snapshot_release(snapshot);
}

static void use_runtime(struct client *client, struct shared_spine *shared)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    switch (rng_below(&client->rng, 4)) {
    case 0:
        use_private_spine(client);
        break;
    case 1:
        MUST(keel_runtime_work(NULL, episode.runtime, 200, KEEL_WORK_OWED));
        break;
    case 2:
        MUST(keel_runtime_map_spines(episode.runtime, visit, NULL));
        MUST(keel_runtime_get_usage(&usage, episode.runtime));
        break;
    default:
        if (episode.has_store && rng_one_in(&client->rng, 8))
            publish(shared);
    }
}

/* The next insert may be long in coming, so a timeout is right unless it is early or untrue. It may
 * also hide a lost wake-up, which is for wake_waiter() to find. */
static void wait_for_round(struct shared_spine *shared)
{
    uint64_t upper = shared_spine_upper(shared);
    if (upper != 0)
        MAY(keel_spine_wait(shared->spine, keel_tick(upper - 1), 0), OR(CLOSED));
    uint64_t began = now_ns();
    keel_status status = keel_spine_wait(shared->spine, keel_tick(upper), MILLISECOND);
    if (MAY(status, OR(TIMEOUT) | OR(CLOSED)))
        CHECK(shared_spine_upper(shared) > upper, "a wait ended before its time had passed");
    CHECK(status != KEEL_E_TIMEOUT || now_ns() - began >= MILLISECOND, "a wait timed out early");
}

static void forget(struct client *client, struct shared_spine *shared)
{
    if (rng_one_in(&client->rng, 2))
        op_raise_bound(client, shared);
    else
        op_drop(client, shared, rng_one_in(&client->rng, 32) ? UNSWEPT_MAX_RANGES + 2 : 1);
}

static void run_operation(struct client *client, bool runtime_is_open)
{
    struct shared_spine *shared = &episode.spines[rng_below(&client->rng, SPINES)];
    uint64_t choice = rng_below(&client->rng, episode.joins ? 24 : 21);
    if (choice < 7)
        op_insert(client, shared);
    else if (choice < 10)
        op_read(client, shared);
    else if (choice < 13)
        keel_batch_release(op_walk(client, shared));
    else if (choice < 15)
        op_work(client, shared);
    else if (choice < 17)
        op_hold(client, shared);
    else if (choice == 17 && rng_one_in(&client->rng, 2))
        op_exchange(client, shared);
    else if (choice == 17)
        op_measure(shared);
    else if (choice == 18)
        wait_for_round(shared);
    else if (choice == 20)
        forget(client, shared);
    else if (choice > 20)
        op_join(client, shared);
    else if (runtime_is_open)
        use_runtime(client, shared);
}

static void *client_main(void *client)
{
    while (atomic_load_explicit(&episode.stage, memory_order_relaxed) == STAGE_OPEN)
        run_operation(client, true);
    episode.off_runtime++;
    while (atomic_load_explicit(&episode.stage, memory_order_relaxed) != STAGE_OVER)
        run_operation(client, false);
    return NULL;
}

static bool owes_nothing(struct shared_spine *shared)
{
    keel_spine_stats stats = shared_spine_stats(shared);
    return stats.mergers == 0 && stats.merge_debt == 0;
}

/* Work arrives just as the workers park, and nobody helps them. The maintenance thread is stopped,
 * since its next tick would make up for a wake-up that was lost. */
static void hand_off(struct client *client, struct shared_spine *shared)
{
    while (in_allocator(stop_maintenance()))
        stop_end();
    for (int i = 0; i < HANDOFFS; i++) {
        op_insert(client, shared);
        EVENTUALLY(owes_nothing(shared), "the workers slept through their work");
    }
    stop_end();
    tally("inserts left to parking workers", HANDOFFS);
}

/* With no timeout, so nothing but the insert's own signal can end a wait. */
static void *await_inserts(void *argument)
{
    struct shared_spine *shared = argument;
    for (int i = 0; i < HANDOFFS; i++) {
        MUST(keel_spine_wait(shared->spine, keel_tick(episode.awaited), KEEL_FOREVER));
        episode.awaited = shared_spine_upper(shared);
    }
    return NULL;
}

/* Each insert comes as the waiter begins its next wait, and no other follows until it wakes. */
static void wake_waiter(struct client *client, struct shared_spine *shared)
{
    episode.awaited = shared_spine_upper(shared);
    pthread_t waiter = spawn(await_inserts, shared);
    for (int i = 0; i < HANDOFFS; i++) {
        uint64_t round = episode.awaited;
        while (!op_insert(client, shared))
            op_work(client, shared);
        EVENTUALLY(episode.awaited > round, "a waiter slept through its insert");
    }
    join(waiter);
    tally("inserts that had to wake a waiter", HANDOFFS);
}

static void open_episode(struct rng *rng, unsigned workers, bool real_sizes)
{
    units_shrink(real_sizes ? NULL : rng);
    keel_runtime_options runtime = {KEEL_RUNTIME_DEFAULTS, .workers = workers,
                                    .scalar_kernels = rng_one_in(rng, 4)};
    io_seam.packed_bytes = rng_one_in(rng, 3) ? 0 : 1;
    episode.joins = !rng_one_in(rng, 4);
    episode.has_store = rng_one_in(rng, 3);
    if (episode.has_store) {
        runtime.store = store_fresh();
        runtime.allowance = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_below(rng, 4) << 16);
        runtime.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_between(rng, 4, 64) << 10);
    }
    MUST(keel_runtime_open(&episode.runtime, &runtime));
    for (size_t i = 0; i < SPINES; i++) {
        uint64_t window = rng_between(rng, 2, 24);
        struct workload workload = workload_draw(rng, window, real_sizes && i == 0 ? 4000 : 60);
        workload.forgets = rng_one_in(rng, 2);
        shared_spine_open(&episode.spines[i], episode.runtime, workload,
                          i == 0 ? "first" : "second", rng_between(rng, 4, 24));
    }
    episode.stage = STAGE_OPEN;
    episode.off_runtime = 0;
}

static void close_runtime(size_t threads)
{
    episode.stage = STAGE_SPINES_ONLY;
    while (episode.off_runtime < threads)
        sleep_ns(MILLISECOND);
    for (size_t i = 0; i < SPINES; i++)
        episode.spines[i].closing = true;
    keel_runtime_close(episode.runtime);
    episode.runtime = NULL;
    sleep_ns(5 * MILLISECOND);
    tally("runtimes closed under their users", 1);
}

static void run_episode(struct rng *rng, size_t threads, bool real_sizes)
{
    static struct client clients[MAX_THREADS];
    pthread_t handles[MAX_THREADS];
    unsigned workers = (unsigned[]){0, 1, 1, 2, 4}[rng_below(rng, 5)];
    uint64_t frames_before = seam.frames_taken;
    open_episode(rng, workers, real_sizes);
    for (size_t i = 0; i < threads; i++) {
        clients[i] = (struct client){.rng = {rng_next(rng)}};
        handles[i] = spawn(client_main, &clients[i]);
    }
    sleep_ns(rng_between(rng, 50, 400) * MILLISECOND);
    if (real_sizes && system_may_recycle())
        EVENTUALLY(seam.frames_taken != frames_before, "no chunk came from the page pool");
    tally("frames taken from the page pool", seam.frames_taken - frames_before);
    if (rng_one_in(rng, 3))
        close_runtime(threads);
    episode.stage = STAGE_OVER;
    for (size_t i = 0; i < threads; i++) {
        join(handles[i]);
        client_tally(&clients[i]);
    }
    if (episode.runtime && workers != 0)
        hand_off(&clients[0], &episode.spines[1]);
    if (episode.runtime) {
        wake_waiter(&clients[0], &episode.spines[1]);
        /* Under load a settle may time out. Now it may not. */
        MUST(keel_spine_settle(episode.spines[0].spine, 20 * SECOND));
    }
    for (size_t i = 0; i < SPINES; i++) {
        op_read(&clients[0], &episode.spines[i]);
        shared_spine_tally(&episode.spines[i]);
        keel_spine_close(episode.spines[i].spine);
    }
    keel_runtime_close(episode.runtime);
}

void suite_torture(void)
{
    thread_stop_install();
    jitter_install(); /* In place of thread_stop_install()'s pause hook. */
    for (struct rng rng; episode_begin(&rng, false);) {
        /* The counting allocator finds leaks. The real one uses the page pool, but for chunks only
         * at their real sizes, so every third episode has both. */
        bool as_released = episode_seed() % 3 == 1;
        bool counted = !as_released && !rng_one_in(&rng, 4);
        if (counted)
            counter_install();
        run_episode(&rng, options.threads ? options.threads : DEFAULT_THREADS,
                    as_released || rng_one_in(&rng, 8));
        check_no_leak();
        counter_remove();
    }
    tally("publications", episode.publications);
    tally_paths();
}
