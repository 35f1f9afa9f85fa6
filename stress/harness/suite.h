/* What every suite shares: its options, its clock, and how it reports and fails.
 *
 * A suite runs episodes until its time is up. Each episode draws everything from one seed, and the
 * next takes the seed after it, so a failure names the `--seed` at which to start again. */
#ifndef KEEL_STRESS_SUITE_H
#define KEEL_STRESS_SUITE_H

#include "tests/support/rng.h"

#include <inttypes.h>
#include <keel/keel.h>
#include <pthread.h>
#include <stdatomic.h>

#define MICROSECOND UINT64_C(1000)
#define MILLISECOND (1000 * MICROSECOND)
#define SECOND (1000 * MILLISECOND)
#define LENGTH(array) (sizeof(array) / sizeof *(array))

enum {
    MAX_THREADS = 256
};

struct options {
    uint64_t seconds;
    uint64_t seed;
    uint64_t threads;    /* Zero for the suite's default. */
    const char *samples; /* Where `accounting` writes its samples, or NULL. */
    const char *scratch; /* An empty directory, which the caller removes. */
    bool planted_lock;   /* Puts a mutex around inserts, which `freeze` must find. */
};

extern struct options options;

/* Begins an episode and seeds `rng` for it, unless time is up, there has been one, and no more are
 * `needed`. */
bool episode_begin(struct rng *rng, bool needed);
uint64_t episode_seed(void);
bool time_is_up(void);

/* A sweep tries every point, except in the brief pass of `--seconds 0`. */
uint64_t sweep_stride(void);

/* A suite that goes two minutes with neither this call nor a new episode fails as hung. */
void watchdog_reset(void);

/* Adds to a figure that the suite prints when it ends. `name` must be a constant. Main thread. */
void tally(const char *name, uint64_t amount);
uint64_t tally_of(const char *name);
void tallies_print(void);

/* Tallies how often the process has taken the rarer ways of merging and publishing. Call it once.
 */
void tally_paths(void);

/* Ends the process with status 1. Any thread. */
_Noreturn __attribute__((format(printf, 3, 4))) void fail_at(const char *file, int line,
                                                             const char *format, ...);

/* Returns whether `status` is KEEL_OK. Fails unless it is that, or among the bits `tolerated`. */
bool status_check(keel_status status, unsigned tolerated, const char *call, const char *file,
                  int line);

#define CHECK(condition, ...) ((condition) ? (void)0 : fail_at(__FILE__, __LINE__, __VA_ARGS__))
#define OR(status) (1U << KEEL_E_##status)
#define MAY(call, tolerated) status_check(call, tolerated, #call, __FILE__, __LINE__)
#define MUST(call) ((void)status_check(call, 0, #call, __FILE__, __LINE__))

/* Polls until `condition` holds, and fails if it does not within 20 seconds. */
#define EVENTUALLY(condition, ...)                                                                 \
    for (uint64_t give_up = now_ns() + 20 * SECOND; !(condition); sleep_ns(100 * MICROSECOND))     \
    CHECK(now_ns() < give_up, __VA_ARGS__)

uint64_t now_ns(void);
void sleep_ns(uint64_t duration);
pthread_t spawn(void *(*main)(void *), void *argument);
void join(pthread_t thread);

/* The path for a store, where there is now nothing. It is the same each time. */
const char *store_fresh(void);
const char *store_path(void);

/* The same for a backup. The path lasts until the next call. */
const char *backup_fresh(const char *name);

/* Draws tiny chunks, windows, slices, stages and files. With NULL, restores the real sizes. */
void units_shrink(struct rng *rng);

/* A pause hook that sometimes yields and sometimes sleeps. It orders nothing. */
void jitter(void);
void jitter_install(void);

/* Fails if the counting allocator has anything live. */
void check_no_leak(void);

void suite_model(void);
void suite_torture(void);
void suite_freeze(void);
void suite_leases(void);
void suite_frames(void);
void suite_accounting(void);
void suite_oom(void);
void suite_iofault(void);
void suite_crash(void);
void suite_costs(void);
void suite_soak(void);

#endif
