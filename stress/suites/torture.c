/* Many threads do everything at once to a few spines, with yields injected at the pause points.
 *
 * An episode ends in one of two ways: the runtime is closed under the threads, or they stop and the
 * workers alone must finish each further merge. */
#include "stress/kit/acts.h"
#include "stress/kit/stopper.h"
#include "tests/support/counter.h"

enum {
    DEFAULT_THREADS = 16,
    TRACKS = 2,
    HANDOFFS = 32
};

enum stage {
    STAGE_OPEN,
    STAGE_SPINES_ONLY, /* The runtime's handle is about to go. */
    STAGE_OVER,
};

static struct {
    keel_runtime *runtime;
    bool has_store;
    struct track tracks[TRACKS];
    /* The threads poll this with relaxed loads, so that it orders nothing. */
    _Atomic enum stage stage;
    _Atomic size_t off_runtime; /* Threads that will not use the runtime's handle again. */
    _Atomic uint64_t publications;
} scene;

/* A spine of the thread's own, which the workers and the others' visits share. What was taken from
 * it is read after it is freed. */
static void live_and_die(struct actor *actor)
{
    struct track track;
    track_open(&track, scene.runtime, history_draw(&actor->rng, 4, 40), NULL, 4);
    for (uint64_t i = rng_below(&actor->rng, 12); i > 0; i--)
        act_insert(actor, &track);
    keel_snapshot *snapshot = NULL;
    keel_hold *hold = NULL;
    MUST(keel_snapshot_take(&snapshot, track.spine));
    MUST(keel_hold_open(&hold, track.spine, "outlives"));
    if (rng_one_in(&actor->rng, 2))
        MUST(keel_spine_finish(track.spine));
    keel_spine_close(track.spine);
    MUST(history_check(&track.history, snapshot, NULL));
    CHECK(keel_snapshot_refresh(&snapshot) == KEEL_E_CLOSED, "a freed spine gave a snapshot");
    keel_snapshot_release(snapshot);
    keel_hold_close(hold);
    actor->deeds[DEED_SPINE]++;
}

static void visit(void *context, keel_spine *spine)
{
    (void)context;
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    jitter();
    MUST(keel_spine_get_stats(&stats, spine));
    CHECK(stats.error == KEEL_OK, "a merge failed: %s", keel_status_name(stats.error));
}

static void publish(struct track *track)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, track->spine));
    if (MAY(keel_runtime_publish(NULL, scene.runtime, &snapshot, 1, keel_text("")), OR(FRONTIER)))
        atomic_fetch_add_explicit(&scene.publications, 1, memory_order_relaxed);
    keel_snapshot_release(snapshot);
}

static void use_runtime(struct actor *actor, struct track *track)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    switch (rng_below(&actor->rng, 4)) {
    case 0:
        live_and_die(actor);
        break;
    case 1:
        MUST(keel_runtime_work(NULL, scene.runtime, 200, KEEL_WORK_OWED));
        break;
    case 2:
        MUST(keel_runtime_map_spines(scene.runtime, visit, NULL));
        MUST(keel_runtime_get_usage(&usage, scene.runtime));
        break;
    default:
        if (scene.has_store && rng_one_in(&actor->rng, 8))
            publish(track);
    }
}

static void wait_for_round(struct track *track)
{
    uint64_t round = track_upper(track);
    if (MAY(keel_spine_wait(track->spine, keel_tick(round), MILLISECOND), OR(TIMEOUT) | OR(CLOSED)))
        CHECK(track_upper(track) > round, "a wait ended before its time had passed");
}

static void act(struct actor *actor, bool runtime_is_open)
{
    struct track *track = &scene.tracks[rng_below(&actor->rng, TRACKS)];
    uint64_t choice = rng_below(&actor->rng, 20);
    if (choice < 7)
        act_insert(actor, track);
    else if (choice < 10)
        act_read(actor, track);
    else if (choice < 13)
        keel_batch_release(act_walk(actor, track));
    else if (choice < 15)
        act_work(actor, track);
    else if (choice < 17)
        act_hold(actor, track);
    else if (choice == 17)
        act_measure(track);
    else if (choice == 18)
        wait_for_round(track);
    else if (runtime_is_open)
        use_runtime(actor, track);
}

static void *actor_main(void *actor)
{
    while (atomic_load_explicit(&scene.stage, memory_order_relaxed) == STAGE_OPEN)
        act(actor, true);
    scene.off_runtime++;
    while (atomic_load_explicit(&scene.stage, memory_order_relaxed) != STAGE_OVER)
        act(actor, false);
    return NULL;
}

static bool owes_nothing(struct track *track)
{
    keel_spine_stats stats = track_stats(track);
    return stats.mergers == 0 && stats.merge_debt == 0;
}

/* Work arrives just as the workers park, and nobody helps them. The keeper is stopped, since its
 * next tick would make up for a wake-up that was lost. */
static void hand_off(struct actor *actor, struct track *track)
{
    while (in_allocator(stop_keeper()))
        stop_end();
    for (int i = 0; i < HANDOFFS; i++) {
        act_insert(actor, track);
        EVENTUALLY(owes_nothing(track), "the workers slept through their work");
    }
    stop_end();
    tally("inserts left to parking workers", HANDOFFS);
}

static void open_scene(struct rng *rng, unsigned workers)
{
    bool real_sizes = rng_one_in(rng, 4);
    units_shrink(real_sizes ? NULL : rng);
    keel_runtime_options runtime = {KEEL_RUNTIME_DEFAULTS, .workers = workers,
                                    .scalar_kernels = rng_one_in(rng, 4)};
    scene.has_store = rng_one_in(rng, 3);
    if (scene.has_store) {
        runtime.store = store_fresh();
        runtime.allowance = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_below(rng, 4) << 16);
        runtime.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_between(rng, 4, 64) << 10);
    }
    MUST(keel_runtime_open(&scene.runtime, &runtime));
    for (size_t i = 0; i < TRACKS; i++) {
        uint64_t window = rng_between(rng, 2, 24);
        struct history history = history_draw(rng, window, real_sizes && i == 0 ? 4000 : 60);
        track_open(&scene.tracks[i], scene.runtime, history, i == 0 ? "first" : "second",
                   rng_between(rng, 4, 24));
    }
    scene.stage = STAGE_OPEN;
    scene.off_runtime = 0;
}

static void close_runtime(size_t threads)
{
    scene.stage = STAGE_SPINES_ONLY;
    while (scene.off_runtime < threads)
        sleep_ns(MILLISECOND);
    for (size_t i = 0; i < TRACKS; i++)
        scene.tracks[i].closing = true;
    keel_runtime_close(scene.runtime);
    scene.runtime = NULL;
    sleep_ns(5 * MILLISECOND);
    tally("runtimes closed under their users", 1);
}

static void run_episode(struct rng *rng, size_t threads)
{
    static struct actor actors[MAX_THREADS];
    pthread_t handles[MAX_THREADS];
    unsigned workers = (unsigned[]){0, 1, 1, 2, 4}[rng_below(rng, 5)];
    open_scene(rng, workers);
    for (size_t i = 0; i < threads; i++) {
        actors[i] = (struct actor){.rng = {rng_next(rng)}};
        handles[i] = spawn(actor_main, &actors[i]);
    }
    sleep_ns(rng_between(rng, 50, 400) * MILLISECOND);
    if (rng_one_in(rng, 3))
        close_runtime(threads);
    scene.stage = STAGE_OVER;
    for (size_t i = 0; i < threads; i++) {
        join(handles[i]);
        actor_tally(&actors[i]);
    }
    if (scene.runtime && workers != 0)
        hand_off(&actors[0], &scene.tracks[1]);
    for (size_t i = 0; i < TRACKS; i++) {
        act_read(&actors[0], &scene.tracks[i]);
        track_tally(&scene.tracks[i]);
        keel_spine_close(scene.tracks[i].spine);
    }
    keel_runtime_close(scene.runtime);
}

void suite_torture(void)
{
    stopper_install();
    jitter_install(); /* In place of the stopper's pause hook. */
    for (struct rng rng; episode_begin(&rng, false);) {
        /* The counting allocator finds leaks; the real one recycles frames. */
        bool counted = rng_one_in(&rng, 2);
        if (counted)
            counter_install();
        run_episode(&rng, options.threads ? options.threads : DEFAULT_THREADS);
        check_no_leak();
        counter_remove();
    }
    tally("publications", scene.publications);
}
