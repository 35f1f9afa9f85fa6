/* Fails the Nth system call of a journey, for every N, in each way that it can fail.
 *
 * The journey starts by recovering a store that was left by a crash, and later closes and opens it
 * again. It ends in a power cut, so an error that was swallowed shows as a lost publication. */
#include "stress/kit/tape.h"
#include "tests/support/counter.h"

#include <errno.h>

enum fault {
    FAULT_ONCE,         /* EIO. */
    FAULT_FROM_THEN_ON, /* ENOSPC. */
    FAULT_HARMLESS,     /* Every call is first interrupted, and moves only some of its bytes. */
};

static struct injection {
    bool armed;
    enum fault fault;
    uint64_t index;
    uint64_t calls;
    struct rng rng;
} injection;

static int64_t perform_grudgingly(void *tape, struct io_call call)
{
    if (injection.calls++ % 2 == 0) {
        if (call.op == IO_CLOSE)
            tape_perform(tape, &call);
        return -EINTR;
    }
    if ((call.op == IO_READ || call.op == IO_WRITE) && call.size > 1) {
        call.size = rng_between(&injection.rng, 1, call.size - 1);
        tally("short reads and writes", 1);
    }
    return tape_perform(tape, &call);
}

static int64_t perform(void *tape, const struct io_call *call)
{
    if (!injection.armed)
        return tape_perform(tape, call);
    if (injection.fault == FAULT_HARMLESS)
        return perform_grudgingly(tape, *call);
    uint64_t index = injection.calls++;
    if (index < injection.index || (index > injection.index && injection.fault == FAULT_ONCE))
        return tape_perform(tape, call);
    /* A failed write may have written some bytes, and a failed close has closed. */
    struct io_call part = *call;
    part.size = rng_below(&injection.rng, call->size);
    if (call->op == IO_WRITE || call->op == IO_CLOSE)
        tape_perform(tape, &part);
    return injection.fault == FAULT_ONCE ? -EIO : -ENOSPC;
}

static void check_poison(struct journey *journey)
{
    keel_runtime_stats stats = {KEEL_RUNTIME_STATS_INIT};
    if (!journey->runtime)
        return;
    MUST(keel_runtime_get_stats(&stats, journey->runtime));
    if (stats.poison == KEEL_OK)
        return;
    tally("runtimes poisoned", 1);
    CHECK(keel_runtime_publish(NULL, journey->runtime, NULL, 0, keel_text("")) == KEEL_E_IO,
          "a poisoned runtime did not refuse to publish");
}

/* Returns whether the journey came as far as that call. */
static bool inject(struct journey_plan plan, const struct tape *start, enum fault fault,
                   uint64_t index)
{
    struct rng rng = {plan.seed + index};
    struct tape tape = tape_crash(start, start->count, CRASH_KILL, &rng);
    io_seam.context = &tape;
    plan.promise = &tape.promise;
    struct journey journey;
    journey_start(&journey, plan);
    injection = (struct injection){true, fault, index, .rng = rng};
    keel_status status = journey_go(&journey);
    CHECK(status == KEEL_OK || (status == KEEL_E_IO && fault != FAULT_HARMLESS),
          "with call %" PRIu64 " failed: %s", index, keel_error_message());
    tally("errors returned", status != KEEL_OK);
    injection.armed = false;
    check_poison(&journey);
    journey_check(&journey);
    injection.armed = true;
    journey_end(&journey);
    injection.armed = false;
    check_no_leak();
    CHECK(tape_open_descriptors() == 0, "with call %" PRIu64 " failed, a descriptor leaked", index);

    struct tape after = tape_crash(&tape, tape.count, (enum crash)rng_below(&rng, CRASHES), &rng);
    io_seam.context = &after;
    journey_recover(plan);
    tape_free(&after);
    tape_free(&tape);
    return injection.calls > index;
}

/* An earlier life, killed in its second half; or for every other seed, no store at all. */
static struct tape draw_start(struct journey_plan plan, struct rng *rng)
{
    struct tape tape = {0};
    if (episode_seed() % 2 == 0)
        return tape;
    io_seam.context = &tape;
    plan.promise = &tape.promise;
    struct journey journey;
    journey_start(&journey, plan);
    MUST(journey_go(&journey));
    journey_end(&journey);
    struct tape start =
        tape_crash(&tape, rng_between(rng, tape.count / 2, tape.count), CRASH_KILL, rng);
    tape_free(&tape);
    return start;
}

void suite_iofault(void)
{
    counter_install();
    io_seam.perform = perform;
    for (struct rng rng; episode_begin(&rng, false);) {
        struct journey_plan plan = {.seed = rng_next(&rng), .rounds = 4, .store = store_fresh()};
        struct tape start = draw_start(plan, &rng);
        inject(plan, &start, FAULT_HARMLESS, 0);
        tally("calls interrupted", injection.calls / 2);
        for (uint64_t index = 0; inject(plan, &start, FAULT_ONCE, index); index += sweep_stride()) {
            inject(plan, &start, FAULT_FROM_THEN_ON, index);
            tally("calls failed both ways", 1);
            still_alive();
        }
        tape_free(&start);
    }
}
