/* A thread's first read, once the kernel has no memory to give. */
#include "tests/support/fixture/fixture.h"

#include <sys/mman.h>
#include <sys/resource.h>

/* Each kind of reader alone would outgrow liburcu's registry. */
enum {
    READERS = 40
};

static keel_spine *spine;
static pthread_barrier_t ready, exhausted, finished;
static _Atomic unsigned reads, refusals;

static void read_when_exhausted(bool registers_late)
{
    pthread_barrier_wait(&ready);
    pthread_barrier_wait(&exhausted);
    keel_snapshot *snapshot = NULL;
    if (registers_late && keel_thread_register() == KEEL_E_MEMORY)
        refusals++;
    else if (keel_snapshot_take(&snapshot, spine) == KEEL_OK)
        reads++;
    keel_snapshot_release(snapshot);
    pthread_barrier_wait(&finished);
}

static void read_on_worker(void *context, unsigned worker)
{
    (void)context, (void)worker;
    read_when_exhausted(false);
}

static keel_status register_early(void *unused)
{
    (void)unused;
    keel_status status = keel_thread_register();
    read_when_exhausted(true);
    return status;
}

static keel_status register_late(void *unused)
{
    (void)unused;
    read_when_exhausted(true);
    return KEEL_OK;
}

static void workers_and_registered_threads_read_with_no_memory_left(void **state)
{
    struct fixture *f = *state;
    if (SANITIZED)
        skip(); /* A sanitizer needs memory of its own. */
    pthread_barrier_t *barriers[] = {&ready, &exhausted, &finished};
    for (size_t i = 0; i < COUNT_OF(barriers); i++)
        pthread_barrier_init(barriers[i], NULL, 2 * READERS + 2);
    open_runtime(f, .workers = READERS, .on_worker_start = read_on_worker);
    open_spine(f, .name = "s");
    spine = f->spine;
    struct call *calls[READERS + 1];
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = call_start(i < READERS ? register_early : register_late, NULL);

    struct rlimit before;
    getrlimit(RLIMIT_AS, &before);
    pthread_barrier_wait(&ready);
    setrlimit(RLIMIT_AS, &(struct rlimit){0, before.rlim_max});
    bool limited = mmap(NULL, 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0) == MAP_FAILED;
    pthread_barrier_wait(&exhausted);
    pthread_barrier_wait(&finished);
    setrlimit(RLIMIT_AS, &before);

    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_ok(call_join(calls[i]));
    if (!limited)
        skip(); /* An emulator ignores the limit. */
    assert_int_equal(reads, 2 * READERS);
    assert_int_equal(refusals, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(workers_and_registered_threads_read_with_no_memory_left)};
    return run_tests_named(tests);
}
