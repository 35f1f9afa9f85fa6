/* Stops one thread (the host's, a worker or the keeper), and requires progress of all the others.
 *
 * While it is stopped, each other host thread must win inserts, read, move holds, and compact the
 * spine, which finishes any merge that the stopped one had a part in. They do so for two shifts,
 * each of which turns the whole index over twice, and the second may not leave more bytes behind
 * than the first.
 *
 * A thread that makes no progress is excused only on evidence: its stack and the stopped thread's
 * must both be inside the allocator, which is allowed to block. */
#include "stress/kit/acts.h"
#include "stress/kit/stopper.h"

enum {
    DEFAULT_THREADS = 3,
    WINDOW = 4,
    RANDOM_STOPS = 64,
    /* In `scene.shift`, beside the number of a shift. */
    RUN_FREE = 0,
    GO_HOME = 1,
};

/* Holds stay ahead of the data, since a stopped thread's hold would rightly keep history alive. */
#define LEAD (UINT64_C(1) << 40)
#define SUSPECT_NS (250 * MILLISECOND)
#define BLOCKED_NS (10 * SECOND)

struct member {
    struct actor actor;
    pthread_t thread;
    _Atomic uint64_t cycles;
    _Atomic uint32_t finished_shift;
};

static struct {
    struct track track;
    struct member members[MAX_THREADS];
    size_t count;
    _Atomic uint32_t shift;
    uint32_t last_shift;
} scene = {.last_shift = GO_HOME};

static bool insert(struct actor *actor)
{
    static pthread_mutex_t planted = PTHREAD_MUTEX_INITIALIZER;
    if (!options.planted_lock)
        return act_insert(actor, &scene.track);
    pthread_mutex_lock(&planted);
    bool inserted = act_insert(actor, &scene.track);
    pthread_mutex_unlock(&planted);
    return inserted;
}

static void cycle(struct member *member)
{
    struct actor *actor = &member->actor;
    while (!insert(actor))
        act_work(actor, &scene.track);
    act_read(actor, &scene.track);
    keel_batch_release(act_walk(actor, &scene.track));
    act_hold(actor, &scene.track);
    act_measure(&scene.track);
    atomic_fetch_add_explicit(&member->cycles, 1, memory_order_relaxed);
}

static void *member_main(void *argument)
{
    struct member *member = argument;
    for (uint32_t shift = RUN_FREE; shift != GO_HOME; shift = scene.shift) {
        cycle(member);
        if (shift == RUN_FREE)
            continue;
        for (size_t rounds = scene.count - 1; rounds < 2 * WINDOW; rounds += scene.count - 1)
            cycle(member);
        MUST(keel_spine_compact(scene.track.spine));
        member->finished_shift = shift;
        word_wait(&scene.shift, shift);
    }
    return NULL;
}

/* Returns false if the member is blocked and excused. */
static bool await_member(struct member *member, const struct trace *victim)
{
    bool excusable = in_allocator(victim);
    uint64_t cycles = member->cycles;
    uint64_t since = now_ns();
    while (member->finished_shift != scene.shift) {
        sleep_ns(100 * MICROSECOND);
        if (member->cycles != cycles) {
            cycles = member->cycles;
            since = now_ns();
        }
        if (now_ns() - since < (excusable ? SUSPECT_NS : BLOCKED_NS))
            continue;
        struct trace waiter = trace_of(member->thread);
        if (excusable && in_allocator(&waiter))
            return false;
        if (now_ns() - since < BLOCKED_NS)
            continue;
        trace_print(victim, "The stopped thread");
        trace_print(&waiter, "A thread that waits");
        CHECK(false, "a stopped thread blocks the others, outside the allocator");
    }
    return true;
}

static bool work_shift(const struct trace *victim)
{
    word_set(&scene.shift, ++scene.last_shift);
    for (struct member *member = scene.members; member < scene.members + scene.count; member++)
        if (!pthread_equal(member->thread, victim->thread) && !await_member(member, victim))
            return false;
    return true;
}

/* Everything but the index itself, and the headers that wait for a grace period. */
static size_t bytes_left_behind(void)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    MUST(keel_spine_get_usage(&usage, scene.track.spine));
    return usage.mergers.capacity + usage.batchers.capacity + usage.workspace.capacity +
           usage.pinned.capacity;
}

static void check_others(const struct trace *victim)
{
    struct track *track = &scene.track;
    uint64_t upper = track_upper(track);
    uint64_t merges = track_stats(track).merges;
    bool progressed = work_shift(victim);
    size_t bound = bytes_left_behind();
    progressed = progressed && work_shift(victim);
    if (progressed) {
        keel_spine_stats stats = track_stats(track);
        CHECK(stats.updates <= WINDOW * track->history.rows,
              "compaction left %" PRIu64 " updates beside a stopped thread", stats.updates);
        EVENTUALLY(bytes_left_behind() <= bound,
                   "the bytes behind a stopped thread grew from %zu to %zu", bound,
                   bytes_left_behind());
        tally("inserts beside a stopped thread", track_upper(track) - upper);
        tally("merges beside a stopped thread", stats.merges - merges);
    }
    tally("stops that blocked others, both stacks in the allocator", !progressed);
    word_set(&scene.shift, RUN_FREE);
    stop_end();
}

static void stop_at_instant(struct rng *rng)
{
    const struct trace *victim = stop_at_random(rng);
    tally("stops at random instants", 1);
    tally("  with a public call of Keel on the stack", trace_has(victim, "keel_"));
    tally("  inside the allocator", in_allocator(victim));
    check_others(victim);
}

/* With a store, outputs go to files, and so do the stops. */
static keel_runtime *open_scene(struct rng *rng, unsigned workers)
{
    bool real_sizes = rng_one_in(rng, 4);
    units_shrink(real_sizes ? NULL : rng);
    /* Under a limit, taking a lease is a compare-and-swap. */
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .workers = workers,
                                     .allowance = KEEL_BYTE_LIMIT((size_t)1 << 30),
                                     .on_worker_start = stopper_admit};
    if (rng_one_in(rng, 4)) {
        settings.store = store_fresh();
        settings.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(real_sizes ? 65536 : 4096);
    }
    keel_runtime *runtime = NULL;
    MUST(keel_runtime_open(&runtime, &settings));
    track_open(&scene.track, runtime, history_draw(rng, WINDOW, real_sizes ? 3000 : 100), NULL, 6);
    scene.track.lead = LEAD;
    scene.count = options.threads ? options.threads : DEFAULT_THREADS;
    scene.shift = RUN_FREE;
    for (struct member *member = scene.members; member < scene.members + scene.count; member++) {
        *member = (struct member){.actor.rng = {rng_next(rng)}};
        member->thread = spawn(member_main, member);
    }
    /* A thread's first read section may block, so each has had it before any is stopped. */
    for (size_t i = 0; i < scene.count; i++)
        EVENTUALLY(scene.members[i].cycles != 0, "a thread did not start");
    return runtime;
}

static void run_episode(struct rng *rng)
{
    unsigned workers = (unsigned)(episode_seed() % 3);
    keel_runtime *runtime = open_scene(rng, workers);
    for (int point = 0; point < PAUSE_POINTS; point++) {
        if (point == PAUSE_WORKER_PARK && workers == 0)
            continue;
        tally("stops at pause points", 1);
        check_others(stop_at_point((enum pause_point)point));
    }
    tally("stops of the keeper", 1);
    check_others(stop_keeper());
    for (int i = 0; i < RANDOM_STOPS && (i < RANDOM_STOPS / 4 || !time_is_up()); i++) {
        stop_at_instant(rng);
        still_alive();
    }
    word_set(&scene.shift, GO_HOME);
    for (size_t i = 0; i < scene.count; i++)
        join(scene.members[i].thread);
    track_tally(&scene.track);
    keel_spine_close(scene.track.spine);
    keel_runtime_close(runtime);
}

void suite_freeze(void)
{
    stopper_install();
    for (struct rng rng; episode_begin(&rng, false);)
        run_episode(&rng);
}
