/* Simulated power cuts and real kills. After each, the store must open to one whole publication, no
 * older than the last that was acknowledged. */
#include "stress/kit/tape.h"

#include <signal.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

enum {
    LEAST_POINTS = 1000,
    LIVES = 3,
    POINTS_PER_LIFE = 40,
    KILLS = 8,
};

static void live(struct journey_plan plan)
{
    struct journey journey;
    journey_start(&journey, plan);
    MUST(journey_go(&journey));
    journey_end(&journey);
}

static struct journey_plan taped(struct journey_plan plan, struct tape *tape)
{
    io_seam.perform = tape_perform;
    io_seam.context = tape;
    plan.promise = &tape->promise;
    return plan;
}

static void tally_outcome(uint64_t serial, const struct promise *promise)
{
    tally("crash points", 1);
    tally("that fell inside a publication", promise->attempted > promise->acknowledged);
    tally("that kept one not yet acknowledged", serial > promise->acknowledged);
}

/* Crashes somewhere from `first` on. */
static struct tape crash_at_random(const struct tape *tape, size_t first, struct rng *rng)
{
    size_t point = rng_between(rng, first, tape->count);
    return tape_crash(tape, point, (enum crash)rng_below(rng, CRASHES), rng);
}

/* Crashes, and sometimes crashes again inside the recovery that follows. */
static void try_point(struct journey_plan plan, const struct tape *tape, size_t first,
                      struct rng *rng)
{
    struct tape after = crash_at_random(tape, first, rng);
    size_t recovery = after.count;
    tally_outcome(journey_recover(taped(plan, &after)), &after.promise);
    if (rng_one_in(rng, 3)) {
        tally("that fell inside a recovery", 1);
        try_point(plan, &after, recovery, rng);
    }
    tape_free(&after);
}

/* Each life is crashed at many points, and the next starts from one more of them. */
static void cut_power(struct journey_plan plan, struct rng *rng)
{
    struct tape tape = {0};
    for (int life = 0; life < LIVES; life++) {
        size_t first = tape.count;
        live(taped(plan, &tape));
        for (int i = 0; i < POINTS_PER_LIFE; i++)
            try_point(plan, &tape, first, rng);
        struct tape next = crash_at_random(&tape, first, rng);
        tape_free(&tape);
        tape = next;
    }
    tape_free(&tape);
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
static void kill_child(struct journey_plan plan, struct rng *rng)
{
    *calls_left = (int64_t)rng_below(rng, 400);
    pid_t child = fork();
    CHECK(child >= 0, "cannot fork");
    if (child == 0) {
        prctl(PR_SET_PDEATHSIG, SIGKILL);
        io_seam.perform = count_down;
        plan.rounds = UINT64_MAX;
        live(plan);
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
static void kill_for_real(struct journey_plan plan, struct rng *rng)
{
    struct shared {
        struct promise promise;
        _Atomic int64_t calls_left;
    } *shared =
        mmap(NULL, sizeof *shared, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
    CHECK(shared != MAP_FAILED, "cannot map shared memory");
    plan.promise = &shared->promise;
    calls_left = &shared->calls_left;
    store_fresh();
    for (int i = 1; i <= KILLS; i++) {
        kill_child(plan, rng);
        tally("real kills", 1);
        if (i == KILLS || rng_one_in(rng, 2))
            tally_outcome(journey_recover(plan), plan.promise);
    }
    munmap(shared, sizeof *shared);
}

void suite_crash(void)
{
    uint64_t least = options.seconds == 0 ? 0 : LEAST_POINTS;
    for (struct rng rng; episode_begin(&rng, tally_of("crash points") < least);) {
        struct journey_plan plan = {.seed = rng_next(&rng), .rounds = 9, .store = store_fresh()};
        plan.workers = rng_one_in(&rng, 3) ? 2 : 0;
        /* Large blobs fill the catalog's log, so that checkpoints are cut too. */
        plan.blob_bytes = rng_one_in(&rng, 8) ? 1 << 20 : 100;
        cut_power(plan, &rng);
        kill_for_real(plan, &rng);
    }
}
