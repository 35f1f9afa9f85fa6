/* Threads pass every kind of owner to each other through shelves, and drop what they find there:
 * while the spine is busy, while it and its runtime close, and afterwards. */
#include "runtime/runtime.h"
#include "stress/kit/acts.h"
#include "tests/support/counter.h"

enum {
    DEFAULT_THREADS = 8,
    SHELF_SLOTS = 8
};

enum owner {
    OWNER_BATCH,
    OWNER_SNAPSHOT,
    OWNER_CURSOR,
    OWNER_VIEW,
    OWNERS
};

static struct {
    struct track track;
    const struct allowance *allowance;
    _Atomic(void *) shelves[OWNERS][SHELF_SLOTS];
    _Atomic bool draining;
    _Atomic size_t off_spine; /* Threads that will not use the spine's handle again. */
    _Atomic bool closing;
    _Atomic uint64_t drops, late_drops;
} scene;

static keel_allowance checked_allowance(void)
{
    keel_allowance now = {KEEL_ALLOWANCE_INIT};
    MUST(allowance_report(&now, scene.allowance));
    CHECK(now.charge <= now.limit && now.peak_charge <= now.limit,
          "the charge is %zu and was %zu, past the limit of %zu", now.charge, now.peak_charge,
          now.limit);
    return now;
}

/* Each owner is read first, to show that its bytes lasted. */
static void drop(enum owner kind, void *owner)
{
    const struct history *history = &scene.track.history;
    keel_updates updates;
    if (!owner)
        return;
    if (kind == OWNER_SNAPSHOT) {
        MUST(history_check(history, owner, NULL));
        keel_snapshot_release(owner);
    } else if (kind == OWNER_CURSOR) {
        MUST(keel_cursor_read(&updates, owner));
        keel_cursor_close(owner);
    } else {
        MUST(kind == OWNER_VIEW ? history_check_view(history, owner)
                                : history_check_batch(history, owner));
        keel_batch_release(owner);
    }
    RELAXED_ADD(RELAXED_LOAD(&scene.closing) ? &scene.late_drops : &scene.drops, 1);
    checked_allowance();
}

static void shelve(enum owner kind, size_t slot, void *owner)
{
    drop(kind, atomic_exchange(&scene.shelves[kind][slot], owner));
}

static void *make(enum owner kind, struct actor *actor)
{
    struct track *track = &scene.track;
    if (kind == OWNER_VIEW)
        return act_walk(actor, track);
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, track->spine));
    if (kind == OWNER_SNAPSHOT)
        return snapshot;
    keel_cursor *cursor = NULL;
    keel_batch *batch = NULL;
    size_t count = keel_snapshot_batch_count(snapshot);
    if (kind == OWNER_CURSOR)
        MUST(keel_cursor_open(&cursor, snapshot, NULL));
    else if (count != 0 && rng_one_in(&actor->rng, 2))
        batch = keel_batch_retain(keel_snapshot_batch(snapshot, rng_below(&actor->rng, count)));
    else
        MUST(history_batch(&batch, &track->history, track->spine, upper_of(snapshot), 2));
    keel_snapshot_release(snapshot);
    return cursor ? (void *)cursor : batch;
}

static void *actor_main(void *argument)
{
    struct actor *actor = argument;
    struct rng *rng = &actor->rng;
    while (!RELAXED_LOAD(&scene.draining)) {
        enum owner kind = (enum owner)rng_below(rng, OWNERS);
        act_insert(actor, &scene.track);
        act_work(actor, &scene.track);
        void *owner = make(kind, actor);
        shelve(kind, rng_below(rng, SHELF_SLOTS), owner);
    }
    scene.off_spine++;
    while (!scene.closing)
        sleep_ns(100 * MICROSECOND);
    for (size_t i = 0, first = rng_below(rng, 1000); i < OWNERS * SHELF_SLOTS; i++) {
        sleep_ns(rng_below(rng, 200 * MICROSECOND));
        shelve((enum owner)((first + i) % OWNERS), (first + i) / OWNERS % SHELF_SLOTS, NULL);
    }
    return NULL;
}

static keel_runtime *open_scene(struct rng *rng)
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
    track_open(&scene.track, runtime, history_draw(rng, 8, 80), NULL, 8);
    scene.allowance = &runtime->arena.allowance;
    scene.draining = scene.closing = false;
    scene.off_spine = 0;
    return runtime;
}

static void run_episode(struct rng *rng, size_t threads)
{
    static struct actor actors[MAX_THREADS];
    pthread_t handles[MAX_THREADS];
    keel_runtime *runtime = open_scene(rng);
    /* A batcher takes no lease, and keeps the allowance readable after every owner is gone. */
    keel_batcher *witness = NULL;
    MUST(keel_batcher_open(&witness, scene.track.spine));
    for (size_t i = 0; i < threads; i++) {
        actors[i] = (struct actor){.rng = {rng_next(rng)}, .tolerated = OR(LIMIT)};
        handles[i] = spawn(actor_main, &actors[i]);
    }
    sleep_ns(rng_between(rng, 10, 100) * MILLISECOND);
    scene.draining = true;
    while (scene.off_spine < threads)
        sleep_ns(100 * MICROSECOND);
    track_tally(&scene.track);
    bool runtime_first = rng_one_in(rng, 2);
    scene.closing = rng_one_in(rng, 2);
    keel_runtime_close(runtime_first ? runtime : NULL);
    keel_spine_close(scene.track.spine);
    keel_runtime_close(runtime_first ? NULL : runtime);
    scene.closing = true;
    for (size_t i = 0; i < threads; i++) {
        join(handles[i]);
        actor_tally(&actors[i]);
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
    tally("owners dropped in an open runtime", scene.drops);
    tally("owners dropped during or after its close", scene.late_drops);
}
