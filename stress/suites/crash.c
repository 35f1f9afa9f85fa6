/* Simulated power cuts and real kills. After each, the store must open to one whole publication, no
 * older than the last that was acknowledged. */
#include "stress/harness/errand.h"

#include <glob.h>
#include <signal.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LEAST_POINTS = 1000,
    RUNS = 3,
    POINTS_PER_RUN = 40,
    LOST_LOGS_PER_RUN = 8,
    KILLS = 8,
};

static void run_lifecycle(struct lifecycle_plan plan)
{
    struct lifecycle lifecycle;
    lifecycle_start(&lifecycle, plan);
    MUST(lifecycle_run(&lifecycle));
    lifecycle_end(&lifecycle);
}

static struct lifecycle_plan logged(struct lifecycle_plan plan, struct io_log *log)
{
    io_seam.perform = io_log_perform;
    io_seam.context = log;
    plan.bounds = &log->bounds;
    return plan;
}

static void tally_outcome(uint64_t serial, const struct serial_bounds *bounds)
{
    tally("crash points", 1);
    tally("that fell inside a publication", bounds->attempted > bounds->acknowledged);
    tally("that kept one not yet acknowledged", serial > bounds->acknowledged);
}

/* Crashes at an entry of the log from `first` on. */
static struct io_log crash_at_random(const struct io_log *log, size_t first, struct rng *rng)
{
    size_t point = rng_between(rng, first, log->count);
    return io_log_crash(log, point, (enum crash)rng_below(rng, CRASHES), rng);
}

/* The publication that a reader finds, which does no recovery. */
static uint64_t read_unrecovered(struct lifecycle_plan plan)
{
    keel_runtime *reader = NULL;
    uint64_t id = 0;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = plan.store,
                                     .store_access = KEEL_STORE_READ_ONLY};
    CHECK(keel_runtime_open(&reader, &settings) == KEEL_OK, "recovery failed for a reader: %s",
          keel_error_message());
    MUST(keel_runtime_recovered(&id, NULL, reader));
    keel_runtime_close(reader);
    tally("that a reader opened first", 1);
    return id;
}

/* Crashes, and sometimes crashes again inside the recovery that follows. */
static void try_point(struct lifecycle_plan plan, const struct io_log *log, size_t first,
                      struct rng *rng)
{
    struct io_log after = crash_at_random(log, first, rng);
    size_t recovery = after.count;
    plan = logged(plan, &after);
    bool reads = after.bounds.acknowledged != 0;
    uint64_t seen = reads ? read_unrecovered(plan) : 0;
    CHECK(after.count == recovery, "a reader changed the store");
    uint64_t id = lifecycle_recover(plan);
    CHECK(!reads || seen == id, "a reader found publication %" PRIu64 ", and recovery %" PRIu64,
          seen, id);
    tally_outcome(id, &after.bounds);
    if (rng_one_in(rng, 3)) {
        tally("that fell inside a recovery", 1);
        try_point(plan, &after, recovery, rng);
    }
    io_log_free(&after);
}

/* Recovers from one crash twice, the second time with the catalog's log cut short. That may lose
 * publications or be refused, but must keep every file that the first recovery found a use for. */
static void try_lost_log(struct lifecycle_plan plan, const struct io_log *log, size_t first,
                         struct rng *rng)
{
    char path[4096];
    struct rng same = *rng;
    struct io_log whole = crash_at_random(log, first, &same);
    uint64_t last = lifecycle_recover(logged(plan, &whole));
    glob_t needed = {0};
    snprintf(path, sizeof path, "%s/*.keel", plan.store);
    (void)glob(path, 0, NULL, &needed);

    struct io_log damaged = crash_at_random(log, first, rng);
    struct stat file;
    snprintf(path, sizeof path, "%s/catalog.db-wal", plan.store);
    if (stat(path, &file) == 0)
        CHECK(truncate(path, (off_t)rng_between(rng, 0, (uint64_t)file.st_size)) == 0,
              "cannot cut the log");
    logged(plan, &damaged);
    keel_runtime *runtime = NULL;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = plan.store};
    if (MAY(keel_runtime_open(&runtime, &settings), OR(CORRUPT))) {
        uint64_t id = 0;
        MUST(keel_runtime_recovered(&id, NULL, runtime));
        tally("shortened logs that gave an earlier publication", id < last);
        keel_runtime_close(runtime);
    }
    for (size_t i = 0; i < needed.gl_pathc; i++) {
        snprintf(path, sizeof path, "%s.aside", needed.gl_pathv[i]);
        CHECK(access(needed.gl_pathv[i], F_OK) == 0 || access(path, F_OK) == 0,
              "a shortened log made recovery delete %s", needed.gl_pathv[i]);
    }
    globfree(&needed);
    io_log_free(&whole);
    io_log_free(&damaged);
}

/* Each run is crashed at many points, and the next run starts from one more such crash. */
static void cut_power(struct lifecycle_plan plan, struct rng *rng)
{
    struct io_log log = {0};
    for (int run = 0; run < RUNS; run++) {
        size_t first = log.count;
        run_lifecycle(logged(plan, &log));
        for (int i = 0; i < POINTS_PER_RUN; i++)
            try_point(plan, &log, first, rng);
        for (int i = 0; i < LOST_LOGS_PER_RUN; i++)
            try_lost_log(plan, &log, first, rng);
        struct io_log next = crash_at_random(&log, first, rng);
        io_log_free(&log);
        log = next;
    }
    io_log_free(&log);
    io_seam.perform = NULL;
}

static _Atomic int64_t *calls_left;

static int64_t count_down(void *context, const struct io_call *call)
{
    (void)context;
    --*calls_left;
    return io_perform(call);
}

/* The child makes real system calls. It is killed from outside, a little after some number of them,
 * so the signal can land anywhere. */
static void kill_child(struct lifecycle_plan plan, struct rng *rng)
{
    *calls_left = (int64_t)rng_below(rng, 400);
    pid_t child = fork();
    CHECK(child >= 0, "cannot fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        io_seam.perform = count_down;
        plan.rounds = UINT64_MAX;
        run_lifecycle(plan);
        _exit(1);
    }
    int status = 0;
    while (*calls_left > 0) {
        CHECK(waitpid(child, &status, WNOHANG) == 0, "the child ended by itself");
        sleep_ns(rng_below(rng, 200 * MICROSECOND));
    }
    CHECK(kill(child, SIGKILL) == 0 && waitpid(child, &status, 0) == child && WIFSIGNALED(status) &&
              WTERMSIG(status) == SIGKILL,
          "the child ended by itself");
}

/* Half of the stores go to the next child as they are, so that kills land in recovery too. */
static void kill_for_real(struct lifecycle_plan plan, struct rng *rng)
{
    struct shared {
        struct serial_bounds bounds;
        _Atomic int64_t calls_left;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED, "cannot map shared memory");
    plan.bounds = &shared->bounds;
    calls_left = &shared->calls_left;
    store_fresh();
    for (int i = 1; i <= KILLS; i++) {
        kill_child(plan, rng);
        tally("real kills", 1);
        if (i == KILLS || rng_one_in(rng, 2))
            tally_outcome(lifecycle_recover(plan), plan.bounds);
    }
    munmap(shared, sizeof *shared);
}

/* Cuts an errand at every point, in every way. A brief pass takes the ways in turn. */
static void cut_errand(const struct errand *errand, struct rng *rng)
{
    struct io_log log = {0};
    io_seam.perform = io_log_perform;
    const char *store = errand_begin(errand, &log);
    size_t first = log.count;
    MUST(errand->run(store, &log.bounds));
    for (size_t point = first; point <= log.count; point++) {
        for (unsigned crash = 0; crash < CRASHES; crash++) {
            if (options.seconds == 0 && crash != (point + options.seed) % CRASHES)
                continue;
            struct io_log after = io_log_crash(&log, point, (enum crash)crash, rng);
            io_seam.context = &after;
            errand->check(store, &after.bounds);
            io_log_free(&after);
            tally("cuts of an errand", 1);
        }
    }
    io_log_free(&log);
    io_seam.perform = NULL;
}

void suite_crash(void)
{
    uint64_t least = options.seconds == 0 ? 0 : LEAST_POINTS;
    for (struct rng rng; episode_begin(&rng, tally_of("crash points") < least);) {
        struct lifecycle_plan plan = {.seed = rng_next(&rng), .rounds = 9, .store = store_fresh()};
        plan.workers = rng_one_in(&rng, 3) ? 2 : 0;
        /* Large blobs fill the catalog's log, so that checkpoints are cut too. */
        plan.blob_bytes = rng_one_in(&rng, 8) ? 1 << 20 : 100;
        cut_power(plan, &rng);
        kill_for_real(plan, &rng);
    }
    for (const struct errand *errand = errands; errand->name; errand++)
        cut_errand(errand, &(struct rng){options.seed});
    tally_paths();
}
