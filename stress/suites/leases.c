/* Threads pass every kind of owner to each other through mailboxes, and drop what they find there:
 * while the spine is busy, while it and its runtime close, and afterwards. */
#include "runtime/runtime.h"
#include "stress/harness/operations.h"
#include "tests/support/counter.h"

enum {
    DEFAULT_THREADS = 8,
    MAILBOX_SLOTS = 8
};

enum owner {
    OWNER_BATCH,
    OWNER_SNAPSHOT,
    OWNER_CURSOR,
    OWNER_VIEW,
    OWNERS
};

static struct {
    struct shared_spine shared;
    const struct allowance *allowance;
    _Atomic(void *) mailboxes[OWNERS][MAILBOX_SLOTS];
    _Atomic bool draining;
    _Atomic size_t off_spine; /* Threads that will not use the spine's handle again. */
    _Atomic bool closing;
    _Atomic uint64_t drops, late_drops;
} episode;

static keel_allowance checked_allowance(void)
{
    keel_allowance now = {KEEL_ALLOWANCE_INIT};
    MUST(allowance_report(&now, episode.allowance));
    CHECK(now.charge <= now.limit && now.peak_charge <= now.limit,
          "the charge is %zu and was %zu, past the limit of %zu", now.charge, now.peak_charge,
          now.limit);
    return now;
}

/* Each owner is read first, to show that its bytes lasted. */
static void drop(enum owner kind, void *owner)
{
    const struct workload *workload = &episode.shared.workload;
    keel_updates updates;
    if (!owner)
        return;
    if (kind == OWNER_SNAPSHOT) {
        MUST(workload_check(workload, owner, NULL));
        keel_snapshot_release(owner);
    } else if (kind == OWNER_CURSOR) {
        MUST(keel_cursor_read(&updates, owner));
        keel_cursor_close(owner);
    } else {
        MUST(kind == OWNER_VIEW ? workload_check_view(workload, owner)
                                : workload_check_batch(workload, owner));
        keel_batch_release(owner);
    }
    RELAXED_ADD(RELAXED_LOAD(&episode.closing) ? &episode.late_drops : &episode.drops, 1);
    checked_allowance();
}

static void exchange_owner(enum owner kind, size_t slot, void *owner)
{
    drop(kind, atomic_exchange(&episode.mailboxes[kind][slot], owner));
}

static void *make(enum owner kind, struct client *client)
{
    struct shared_spine *shared = &episode.shared;
    if (kind == OWNER_VIEW)
        return op_walk(client, shared);
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    if (kind == OWNER_SNAPSHOT)
        return snapshot;
    keel_cursor *cursor = NULL;
    keel_batch *batch = NULL;
    size_t count = keel_snapshot_batch_count(snapshot);
    if (kind == OWNER_CURSOR)
        MUST(keel_cursor_open(&cursor, snapshot, NULL));
    else if (count != 0 && rng_one_in(&client->rng, 2))
        batch = keel_batch_retain(keel_snapshot_batch(snapshot, rng_below(&client->rng, count)));
    else
        MUST(workload_batch(&batch, &shared->workload, shared->spine, upper_of(snapshot), 2));
    keel_snapshot_release(snapshot);
    return cursor ? (void *)cursor : batch;
}

static void *client_main(void *argument)
{
    struct client *client = argument;
    struct rng *rng = &client->rng;
    while (!RELAXED_LOAD(&episode.draining)) {
        enum owner kind = (enum owner)rng_below(rng, OWNERS);
        op_insert(client, &episode.shared);
        op_work(client, &episode.shared);
        void *owner = make(kind, client);
        exchange_owner(kind, rng_below(rng, MAILBOX_SLOTS), owner);
    }
    episode.off_spine++;
    while (!episode.closing)
        sleep_ns(100 * MICROSECOND);
    for (size_t i = 0, first = rng_below(rng, 1000); i < OWNERS * MAILBOX_SLOTS; i++) {
        sleep_ns(rng_below(rng, 200 * MICROSECOND));
        exchange_owner((enum owner)((first + i) % OWNERS), (first + i) / OWNERS % MAILBOX_SLOTS,
                       NULL);
    }
    return NULL;
}

static keel_runtime *open_episode(struct rng *rng)
{
    units_shrink(rng);
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .workers = (unsigned)rng_below(rng, 3),
                                     .allowance = KEEL_BYTE_LIMIT(16384U << rng_below(rng, 6))};
    if (rng_one_in(rng, 2)) {
        settings.store = store_fresh();
        settings.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(settings.allowance.bytes / 4);
    }
    keel_runtime *runtime = NULL;
    MUST(keel_runtime_open(&runtime, &settings));
    shared_spine_open(&episode.shared, runtime, workload_draw(rng, 8, 80), NULL, 8);
    episode.allowance = &runtime->arena.allowance;
    episode.draining = episode.closing = false;
    episode.off_spine = 0;
    return runtime;
}

static void run_episode(struct rng *rng, size_t threads)
{
    static struct client clients[MAX_THREADS];
    pthread_t handles[MAX_THREADS];
    keel_runtime *runtime = open_episode(rng);
    /* A batcher takes no lease, and keeps the allowance readable after every owner is gone. */
    keel_batcher *witness = NULL;
    MUST(keel_batcher_open(&witness, episode.shared.spine));
    for (size_t i = 0; i < threads; i++) {
        clients[i] = (struct client){.rng = {rng_next(rng)}, .tolerated = OR(LIMIT)};
        handles[i] = spawn(client_main, &clients[i]);
    }
    sleep_ns(rng_between(rng, 10, 100) * MILLISECOND);
    episode.draining = true;
    while (episode.off_spine < threads)
        sleep_ns(100 * MICROSECOND);
    shared_spine_tally(&episode.shared);
    bool runtime_first = rng_one_in(rng, 2);
    episode.closing = rng_one_in(rng, 2);
    keel_runtime_close(runtime_first ? runtime : NULL);
    keel_spine_close(episode.shared.spine);
    keel_runtime_close(runtime_first ? NULL : runtime);
    episode.closing = true;
    for (size_t i = 0; i < threads; i++) {
        join(handles[i]);
        client_tally(&clients[i]);
    }
    keel_allowance end = checked_allowance();
    CHECK(end.charge == 0 && end.overdraft == 0, "the charge ends at %zu, and the overdraft at %zu",
          end.charge, end.overdraft);
    tally("episodes that used up the allowance", end.peak_overdraft != 0);
    keel_batcher_close(witness);
}

void suite_leases(void)
{
    jitter_install();
    counter_install();
    for (struct rng rng; episode_begin(&rng, false);) {
        run_episode(&rng, options.threads ? options.threads : DEFAULT_THREADS);
        check_no_leak();
    }
    tally("owners dropped in an open runtime", episode.drops);
    tally("owners dropped during or after its close", episode.late_drops);
}
