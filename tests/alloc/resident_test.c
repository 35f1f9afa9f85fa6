/* Memory goes back to the system. Each trial has a process of its own, so that it starts with none.
 */
#include "alloc/error.h"
#include "tests/support/fixture/fixture.h"

#include <semaphore.h>
#include <sys/wait.h>
#include <unistd.h>

static sem_t filled, dismissed;
static unsigned workers;
static bool merges_as_it_goes; /* Or else every batch stays as the writer allocated it. */

/* Stays alive and idle afterwards, as a host's thread would. */
static keel_status fill_and_idle(void *argument)
{
    struct fixture *f = argument;
    keel_status status = KEEL_OK;
    for (uint64_t round = 0; round < 4000 && status == KEEL_OK; round++) {
        uint64_t keys[2048];
        int64_t diffs[COUNT_OF(keys)];
        for (uint64_t i = 0; i < COUNT_OF(keys); i++) {
            keys[i] = rng_mix(round % 2000 * COUNT_OF(keys) + i);
            diffs[i] = round < 2000 ? 1 : -1;
        }
        keel_updates updates = {COUNT_OF(keys), {.u64 = keys}, {.u64 = keys}, .diffs.i64 = diffs};
        updates.time = keel_tick(f->now++);
        keel_batch *batch = NULL;
        status = keel_batcher_push(f->batcher, &updates);
        if (status == KEEL_OK)
            status = keel_batcher_seal(&batch, f->batcher, keel_at(f->now));
        if (status == KEEL_OK)
            status = keel_spine_insert(f->spine, batch);
        /* Nothing cancels yet. */
        if (status == KEEL_OK && merges_as_it_goes)
            status = keel_hold_advance(f->hold, keel_at(0), keel_at(f->now));
    }
    sem_post(&filled);
    sem_wait(&dismissed);
    return status;
}

static void resident_memory_goes_back(void **state)
{
    struct fixture *f = *state;
    counter_remove();
    sem_init(&filled, 0, 0);
    sem_init(&dismissed, 0, 0);
    size_t start = process_resident_bytes();
    open_runtime(f, .workers = workers);
    open_spine(f, .name = "s");
    struct call *writer = call_start(fill_and_idle, f);
    sem_wait(&filled);
    assert_at_least(process_resident_bytes(), start + 100 * MIB);
    allow_merging(f);
    if (workers == 0)
        assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_eventually(spine_stats(f->spine).updates == 0);

    uint64_t quiet = clock_ns();
    while (process_resident_bytes() > start + 16 * MIB && clock_ns() - quiet < 2 * SECOND)
        sleep_ns(10 * MILLISECOND);
    size_t resident = process_resident_bytes();
    print_message("%u workers: %.1f MiB still resident\n", workers,
                  ((double)resident - (double)start) / MIB);
    sem_post(&dismissed);
    assert_int_equal(call_join(writer), KEEL_OK);
    assert_at_most(resident, start + 16 * MIB);
    assert_at_most(usage_of_runtime(f->runtime).total.capacity, 16 * MIB);
}

/* Batches of one small block each, which the spine's hold keeps apart. */
static keel_status fill_with_small_batches(void *argument)
{
    struct fixture *f = argument;
    for (uint64_t keys[32] = {0}; f->now < 100000;) {
        for (size_t i = 0; i < COUNT_OF(keys); i++)
            keys[i] = rng_mix(f->now * COUNT_OF(keys) + i);
        keel_updates updates = {
            COUNT_OF(keys), {.u64 = keys}, {.u64 = keys}, .time = keel_tick(f->now)};
        keel_batch *batch = NULL;
        TRY(keel_batcher_push(f->batcher, &updates));
        TRY(keel_batcher_seal(&batch, f->batcher, keel_at(++f->now)));
        TRY(keel_spine_insert(f->spine, batch));
    }
    return KEEL_OK;
}

/* Returns the resident bytes that it must come back to. */
static size_t fill_and_free(struct fixture *f, bool on_this_thread)
{
    counter_remove();
    size_t start = process_resident_bytes();
    open_runtime(f, .workers = workers);
    open_spine(f, .name = "s");
    assert_ok(on_this_thread ? fill_with_small_batches(f)
                             : call_join(call_start(fill_with_small_batches, f)));
    assert_at_least(process_resident_bytes(), start + 100 * MIB);
    free_spine(f);
    return start + 16 * MIB;
}

static void the_blocks_of_a_thread_that_ended_go_back(void **state)
{
    size_t bound = fill_and_free(*state, false);
    assert_eventually(process_resident_bytes() <= bound);
}

/* A closed spine's own block waits for a grace period too, and never counts as retired. */
static size_t blocks_in_use(keel_runtime *runtime)
{
    keel_usage usage = usage_of_runtime(runtime);
    return usage.total.allocations - usage.cached.allocations;
}

static void trimming_gives_back_the_callers_blocks(void **state)
{
    struct fixture *f = *state;
    size_t bound = fill_and_free(f, true);
    /* The runtime and its table are left, and mimalloc may keep the segment of each. */
    assert_eventually(blocks_in_use(f->runtime) == 2);
    assert_ok(keel_runtime_trim(f->runtime));
    assert_int_equal(usage_of_runtime(f->runtime).cached.capacity, 0);
    assert_at_most(process_resident_bytes(), bound + 64 * MIB);
}

/* mimalloc 2 keeps these blocks until their thread allocates again. */
static void what_stays_resident_is_in_the_ledger_or_a_fragment(void **state)
{
    struct fixture *f = *state;
    size_t start = fill_and_free(f, true) - 16 * MIB;
    assert_eventually(blocks_in_use(f->runtime) == 2);
    for (int trimmed = 0; trimmed < 2; trimmed++) {
        keel_residency residency = {KEEL_RESIDENCY_INIT};
        size_t before = process_resident_bytes();
        size_t ledger = usage_of_runtime(f->runtime).total.capacity;
        assert_ok(keel_runtime_get_residency(&residency, f->runtime));
        assert_at_most(residency.heap_bytes, before);
        assert_at_most(process_resident_bytes(),
                       start + ledger + residency.fragment_bytes + 12 * MIB);
        assert_ok(keel_runtime_trim(f->runtime));
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(resident_memory_goes_back),
        FIXTURE_TEST(the_blocks_of_a_thread_that_ended_go_back),
        FIXTURE_TEST(trimming_gives_back_the_callers_blocks),
        FIXTURE_TEST(what_stays_resident_is_in_the_ledger_or_a_fragment),
    };
    if (SANITIZED)
        return EXIT_SKIPPED; /* Those builds use the sanitizer's allocator, which keeps what is
                                freed. */
    int failures = 0;
    for (unsigned trial = 0; trial < 4; trial++) {
        workers = trial % 2 * 2;
        merges_as_it_goes = trial >= 2;
        pid_t child = fork();
        if (child == 0)
            return run_tests_named(tests);
        int status = 0;
        failures += child < 0 || waitpid(child, &status, 0) != child || status != 0;
    }
    return failures;
}
