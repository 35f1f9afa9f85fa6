/* Fails the Nth system call of a lifecycle, for every N, in each way that it can fail.
 *
 * The lifecycle starts by recovering a store that was left by a crash, and later closes and opens
 * it again. It ends in a power cut, so an error that was swallowed shows as a lost publication. */
#include "stress/harness/errand.h"
#include "tests/support/counter.h"

#include <errno.h>
#include <fcntl.h>

enum fault {
    FAULT_ONCE,         /* EIO. */
    FAULT_FROM_THEN_ON, /* ENOSPC, even from syncs. */
    FAULT_NO_ROOM,      /* From then on, whatever needs room on the disk. */
    FAULT_NO_HANDLES,   /* From then on, whatever needs a descriptor or a mapping. */
    FAULT_HARMLESS,     /* Every call is first interrupted, and moves only some of its bytes. */
};

static struct injection {
    bool armed;
    enum fault fault;
    uint64_t index;
    uint64_t calls;
    struct rng rng;
} injection;

static int64_t perform_interrupted(void *log, struct io_call call)
{
    if (injection.calls++ % 2 == 0) {
        if (call.op == IO_CLOSE)
            io_log_perform(log, &call);
        return -EINTR;
    }
    if ((call.op == IO_READ || call.op == IO_WRITE) && call.size > 1) {
        call.size = rng_between(&injection.rng, 1, call.size - 1);
        tally("short reads and writes", 1);
    }
    return io_log_perform(log, &call);
}

/* Zero if the fault spares this call. */
static int error_for(const struct io_call *call)
{
    bool opens = call->op == IO_OPEN || call->op == IO_OPEN_DIRECTORY;
    bool needs_room =
        call->op == IO_WRITE || call->op == IO_RENAME || (opens && (call->flags & O_CREAT));
    switch (injection.fault) {
    case FAULT_NO_ROOM:
        return needs_room ? ENOSPC : 0;
    case FAULT_NO_HANDLES:
        return opens ? EMFILE : call->op == IO_MAP ? ENOMEM : 0;
    default:
        return injection.fault == FAULT_ONCE ? EIO : ENOSPC;
    }
}

static int64_t perform(void *log, const struct io_call *call)
{
    if (!injection.armed)
        return io_log_perform(log, call);
    if (injection.fault == FAULT_HARMLESS)
        return perform_interrupted(log, *call);
    uint64_t index = injection.calls++;
    int error = error_for(call);
    if (!error || index < injection.index ||
        (index > injection.index && injection.fault == FAULT_ONCE))
        return io_log_perform(log, call);
    /* A failed write may have written some bytes, and a failed close has closed. */
    struct io_call part = *call;
    part.size = rng_below(&injection.rng, call->size);
    if (call->op == IO_WRITE || call->op == IO_CLOSE)
        io_log_perform(log, &part);
    return -error;
}

static void check_poison(struct lifecycle *lifecycle)
{
    keel_runtime_stats stats = {KEEL_RUNTIME_STATS_INIT};
    if (!lifecycle->runtime)
        return;
    MUST(keel_runtime_get_stats(&stats, lifecycle->runtime));
    if (stats.poison == KEEL_OK)
        return;
    tally("runtimes poisoned", 1);
    CHECK(keel_runtime_publish(NULL, lifecycle->runtime, NULL, 0, keel_text("")) == KEEL_E_IO,
          "a poisoned runtime did not refuse to publish");
}

static bool is_expected(keel_status status, enum fault fault)
{
    if (fault == FAULT_NO_HANDLES)
        return status == KEEL_E_LIMIT || status == KEEL_E_MEMORY;
    return status == KEEL_E_IO && fault != FAULT_HARMLESS;
}

/* Returns whether the lifecycle came as far as that call. */
static bool inject(struct lifecycle_plan plan, const struct io_log *start, enum fault fault,
                   uint64_t index)
{
    struct rng rng = {plan.seed + index};
    struct io_log log = io_log_crash(start, start->count, CRASH_KILL, &rng);
    io_seam.context = &log;
    plan.bounds = &log.bounds;
    struct lifecycle lifecycle;
    lifecycle_start(&lifecycle, plan);
    injection = (struct injection){true, fault, index, .rng = rng};
    keel_status status = lifecycle_run(&lifecycle);
    CHECK(status == KEEL_OK || is_expected(status, fault), "with call %" PRIu64 " failed: %s",
          index, keel_error_message());
    tally("errors returned", status != KEEL_OK);
    injection.armed = false;
    check_poison(&lifecycle);
    lifecycle_check(&lifecycle);
    if (status != KEEL_OK && (fault == FAULT_NO_ROOM || fault == FAULT_NO_HANDLES)) {
        CHECK(lifecycle_run(&lifecycle) == KEEL_OK, "after a shortage from call %" PRIu64 " on: %s",
              index, keel_error_message());
        tally("runs resumed after a shortage", 1);
    }
    injection.armed = true;
    lifecycle_end(&lifecycle);
    injection.armed = false;
    check_no_leak();
    CHECK(io_log_open_descriptors() == 0, "with call %" PRIu64 " failed, a descriptor leaked",
          index);

    struct io_log after = io_log_crash(&log, log.count, (enum crash)rng_below(&rng, CRASHES), &rng);
    io_seam.context = &after;
    lifecycle_recover(plan);
    io_log_free(&after);
    io_log_free(&log);
    return injection.calls > index;
}

/* The log of an earlier run, killed in its second half; or for every other seed, no store at all.
 */
static struct io_log draw_start(struct lifecycle_plan plan, struct rng *rng)
{
    struct io_log log = {0};
    if (episode_seed() % 2 == 0)
        return log;
    io_seam.context = &log;
    plan.bounds = &log.bounds;
    struct lifecycle lifecycle;
    lifecycle_start(&lifecycle, plan);
    MUST(lifecycle_run(&lifecycle));
    lifecycle_end(&lifecycle);
    struct io_log start =
        io_log_crash(&log, rng_between(rng, log.count / 2, log.count), CRASH_KILL, rng);
    io_log_free(&log);
    return start;
}

/* Returns whether the errand came as far as that call. */
static bool inject_errand(const struct errand *errand, enum fault fault, uint64_t index)
{
    struct rng rng = {options.seed + index};
    struct io_log log = {0};
    const char *store = errand_begin(errand, &log);
    injection = (struct injection){true, fault, index, .rng = rng};
    keel_status status = errand->run(store, &log.bounds);
    injection.armed = false;
    CHECK(status == KEEL_OK || is_expected(status, fault), "%s, with call %" PRIu64 " failed: %s",
          errand->name, index, keel_error_message());
    check_no_leak();
    CHECK(io_log_open_descriptors() == 0, "%s leaked a descriptor", errand->name);
    struct io_log after = io_log_crash(&log, log.count, (enum crash)rng_below(&rng, CRASHES), &rng);
    io_seam.context = &after;
    errand->check(store, &after.bounds);
    io_log_free(&after);
    io_log_free(&log);
    return injection.calls > index;
}

static void sweep_errand(const struct errand *errand)
{
    inject_errand(errand, FAULT_HARMLESS, 0);
    for (uint64_t index = 0; inject_errand(errand, FAULT_ONCE, index); index += sweep_stride()) {
        for (enum fault fault = FAULT_FROM_THEN_ON; fault < FAULT_HARMLESS; fault++)
            inject_errand(errand, fault, index);
        tally("calls of an errand failed four ways", 1);
        watchdog_reset();
    }
}

void suite_iofault(void)
{
    counter_install();
    io_seam.perform = perform;
    for (struct rng rng; episode_begin(&rng, false);) {
        struct lifecycle_plan plan = {.seed = rng_next(&rng), .rounds = 4, .store = store_fresh()};
        struct io_log start = draw_start(plan, &rng);
        inject(plan, &start, FAULT_HARMLESS, 0);
        tally("calls interrupted", injection.calls / 2);
        for (uint64_t index = 0; inject(plan, &start, FAULT_ONCE, index); index += sweep_stride()) {
            inject(plan, &start, FAULT_FROM_THEN_ON, index);
            inject(plan, &start, index % 2 ? FAULT_NO_ROOM : FAULT_NO_HANDLES, index);
            tally("calls failed three ways", 1);
            watchdog_reset();
        }
        io_log_free(&start);
    }
    for (const struct errand *errand = errands; errand->name; errand++)
        sweep_errand(errand);
    tally_paths();
}
