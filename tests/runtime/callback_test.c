/* What waits for a slow event callback on one of the host's threads, and what does not. */
#include "runtime/runtime.h"
#include "tests/support/fixture/fixture.h"

#include <semaphore.h>

static _Thread_local bool is_slow; /* This thread's next callback blocks until `resumed`. */
static sem_t entered, resumed;
static _Atomic uint64_t slow_threads_events;
static _Thread_local bool is_counted;

static void hear(void *context, const keel_event *event)
{
    (void)context, (void)event;
    slow_threads_events += is_counted;
    if (!is_slow)
        return;
    is_slow = false;
    sem_post(&entered);
    sem_wait(&resumed);
}

static keel_status advance_slowly(void *hold)
{
    is_slow = is_counted = true;
    return keel_hold_advance(hold, keel_at(0), keel_closed());
}

static keel_status insert_slowly(void *fixture)
{
    struct fixture *f = fixture;
    keel_batch *batch = NULL;
    is_slow = is_counted = true;
    TRY(keel_batcher_seal(&batch, f->batcher, keel_at(f->now + 1)));
    return keel_spine_insert(f->spine, batch);
}

static void open_listening(struct fixture *f, unsigned workers)
{
    sem_init(&entered, 0, 0);
    sem_init(&resumed, 0, 0);
    slow_threads_events = 0;
    open_runtime(f, .workers = workers, .on_event = hear);
    open_spine(f, .name = "s");
}

static struct call *start_slow(call_fn *function, void *argument)
{
    struct call *call = call_start(function, argument);
    sem_wait(&entered);
    return call;
}

static void finish_slow(struct call *call)
{
    sem_post(&resumed);
    assert_ok(call_join(call));
}

static void closing_a_runtime_waits_for_a_callback(void **state)
{
    struct fixture *f = *state;
    open_listening(f, 0);
    push(f, .count = 1);
    struct call *writer = start_slow(insert_slowly, f);
    struct arena *arena = &f->runtime->arena; /* The spine keeps it. */
    struct call *closer = call_start(call_close, f->runtime);
    f->runtime = NULL;
    assert_eventually(call_is_done(closer) || call_is_asleep(closer));
    /* The close also sleeps to join the maintenance thread, but only once it has closed the arena.
     */
    bool waited = !rcu_closed(arena);
    finish_slow(writer);
    assert_ok(call_join(closer));
    assert_true(waited);

    is_counted = true;
    uint64_t events = slow_threads_events;
    assert_ok(keel_spine_finish(f->spine));
    is_counted = false;
    assert_int_equal(slow_threads_events, events);
}

/* A hold is the one handle that sends events and may be in use while its spine closes. */
static void closing_a_spine_waits_for_a_callback(void **state)
{
    struct fixture *f = *state;
    open_listening(f, 0);
    insert_due(f, 200);
    struct call *holder = start_slow(advance_slowly, f->hold);
    struct call *closer = call_start(call_close_spine, f->spine);
    f->spine = NULL;
    assert_eventually(call_is_done(closer) || call_is_asleep(closer));
    bool waited = !call_is_done(closer);
    finish_slow(holder);
    assert_ok(call_join(closer));
    assert_true(waited);
}

static void an_event_that_a_spines_close_overtakes_is_dropped(void **state)
{
    struct fixture *f = *state;
    open_listening(f, 0);
    insert_due(f, 200);
    gate_close(PAUSE_VERSION_SWAPPED, 0, 1);
    struct call *holder = call_start(advance_slowly, f->hold);
    assert_true(gate_await(PAUSE_VERSION_SWAPPED, 1));
    keel_spine_close(f->spine);
    f->spine = NULL;
    gate_open_all();
    finish_slow(holder);
    assert_int_equal(slow_threads_events, 0);
}

/* There is no tick, which would find the work anyway. */
static void workers_do_not_wait_for_a_callback(void **state)
{
    struct fixture *f = *state;
    gate_close(PAUSE_MAINTENANCE_TICK, 0, 1);
    open_listening(f, 1);
    insert_due(f, 200);
    struct call *holder = start_slow(advance_slowly, f->hold);
    assert_eventually(spine_stats(f->spine).batches == 1);
    finish_slow(holder);
}

static keel_status wait_for_zero(void *spine)
{
    return keel_spine_wait(spine, keel_tick(0), KEEL_FOREVER);
}

static void waiters_do_not_wait_for_a_callback(void **state)
{
    struct fixture *f = *state;
    open_listening(f, 0);
    struct call *waiter = call_start(wait_for_zero, f->spine);
    assert_eventually(gate_arrivals(PAUSE_UPPER_LOADED) > 0 && call_is_asleep(waiter));
    push(f, .count = 1);
    struct call *writer = start_slow(insert_slowly, f);
    assert_eventually(call_is_done(waiter));
    assert_ok(call_join(waiter));
    finish_slow(writer);
}

struct closing_lookup {
    struct fixture *f;
    size_t rows;
};

static void close_and_count(void *context, size_t index, const keel_updates *updates)
{
    struct closing_lookup *lookup = context;
    free_spine(lookup->f);
    close_runtime(lookup->f);
    for (size_t row = 0; row < updates->count; row++)
        lookup->rows += updates->keys.u64[row] == index;
}

static void a_lookups_callback_may_close_the_spine_and_runtime(void **state)
{
    struct fixture *f = *state;
    open_listening(f, 1);
    uint64_t keys[1000];
    for (size_t i = 0; i < COUNT_OF(keys); i++)
        keys[i] = i;
    insert(f, .count = COUNT_OF(keys));
    insert(f, .count = COUNT_OF(keys));
    keel_snapshot *snapshot = take_snapshot(f->spine);
    struct closing_lookup lookup = {f, 0};
    assert_ok(keel_snapshot_lookup(snapshot, (keel_column){.u64 = keys}, COUNT_OF(keys), NULL,
                                   close_and_count, &lookup));
    assert_int_equal(lookup.rows, 2 * COUNT_OF(keys));
    keel_snapshot_release(snapshot);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(closing_a_runtime_waits_for_a_callback),
        FIXTURE_TEST(closing_a_spine_waits_for_a_callback),
        FIXTURE_TEST(an_event_that_a_spines_close_overtakes_is_dropped),
        FIXTURE_TEST(workers_do_not_wait_for_a_callback),
        FIXTURE_TEST(waiters_do_not_wait_for_a_callback),
        FIXTURE_TEST(a_lookups_callback_may_close_the_spine_and_runtime),
    };
    return run_tests_named(tests);
}
