/* Workers, parking, backpressure, waits and closing. */
#include "runtime/runtime.h"
#include "tests/support/fixture/fixture.h"

#include <semaphore.h>
#include <time.h>

/* Over a quarter of a second, all threads together may use a twentieth of it. */
static bool is_idle(void)
{
    return process_cpu_ns_over(SECOND / 4) < SECOND / 80;
}

struct starts {
    _Atomic unsigned workers;
    _Atomic unsigned calls;
    _Atomic bool on_main_thread;
    pthread_t main_thread;
};

static void note_start(void *context, unsigned worker)
{
    struct starts *starts = context;
    starts->workers |= 1U << worker;
    starts->calls++;
    if (pthread_equal(pthread_self(), starts->main_thread))
        starts->on_main_thread = true;
}

static void each_worker_runs_the_start_hook_once(void **state)
{
    struct fixture *f = *state;
    struct starts starts = {.main_thread = pthread_self()};
    open_runtime(f, .workers = 5, .on_worker_start = note_start, .context = &starts);
    assert_int_equal(runtime_stats(f->runtime).workers, 5);
    close_runtime(f);
    assert_int_equal(starts.workers, 0x1f);
    assert_int_equal(starts.calls, 5);
    assert_false(starts.on_main_thread);
}

static void the_kernels_can_be_forced_to_scalar(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .scalar_kernels = true);
    assert_string_equal(runtime_stats(f->runtime).kernels, "scalar");
    if (getenv("KEEL_KERNEL"))
        return;
    setenv("KEEL_KERNEL", "scalar", 1);
    open_runtime(f, .workers = 0);
    unsetenv("KEEL_KERNEL");
    assert_string_equal(runtime_stats(f->runtime).kernels, "scalar");
#ifdef __x86_64__
    open_runtime(f, .workers = 0);
    assert_string_equal(runtime_stats(f->runtime).kernels,
                        __builtin_cpu_supports("avx2") ? "avx2" : "scalar");
#endif
}

/* Only the counting allocator is watched, so no call to Keel can be what empties the spine. */
static void retract_all(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_pushed(f);
    compact(f); /* The first merge allocates the spine's counters. */
    free_batcher(f);
    assert_eventually(usage_of_spine(f->spine).retired.allocations == 0);
    keel_footprint empty = counter_live();

    assert_ok(keel_batcher_open(&f->batcher, f->spine));
    uint64_t rows = SCALED(1000000);
    insert(f, .count = rows, .scattered = true);
    /* The retractions come in ever smaller batches, which no rule of sizes alone would merge. */
    for (uint64_t left = rows; left > 0; left /= 8) {
        allow_merging(f);
        insert(f, .first = left / 8, .count = left - left / 8, .scattered = true, .diff = -1);
    }
    free_batcher(f);
    allow_merging(f);
    /* The same blocks, which now have frontiers other than time zero to store. */
    assert_eventually(counter_live().allocations <= empty.allocations &&
                      counter_live().capacity <= empty.capacity + 8 * sizeof(keel_time));
    assert_int_equal(spine_stats(f->spine).updates, 0);
}

static void a_quiet_spine_cancels_once_the_logical_hold_moves(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert(f, .count = 1000, .diff = 1);
    insert(f, .count = 1000, .diff = -1);
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_at(2)));
    assert_ok(keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).updates, 2000);
    allow_merging(f);
    assert_eventually(spine_stats(f->spine).updates == 0);
}

static void small_behind_large(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_due(f, 60000);
    gate_close(PAUSE_SLICE_CLAIMED, 0, 1);
    allow_merging(f);
    assert_true(gate_await(PAUSE_SLICE_CLAIMED, 1));
    uint64_t large = walk(f->spine).first_merger.id;

    /* The worker gets one slice for each tiny batch, and this thread never helps. */
    for (int round = 0; round < 200; round++) {
        push(f, .first = (uint64_t)round, .count = 1);
        assert_ok(keel_spine_try_insert(f->spine, seal(f)));
        allow_merging(f);
        gate_step(PAUSE_SLICE_CLAIMED);
        assert_true(gate_await(PAUSE_SLICE_CLAIMED, 1));
    }
    keel_merger_info merger = walk(f->spine).first_merger;
    assert_int_equal(merger.id, large);
    assert_in_range(merger.slices_done, 1, merger.slices - 1);
    assert_at_least(spine_stats(f->spine).merges, 5);
    assert_contents(f);
}

/* Inserts until the backlog is full, and returns the batch that was refused. */
static keel_batch *fill_backlog(struct fixture *f, size_t limit)
{
    for (size_t i = 0; i <= limit; i++) {
        push(f, .first = i, .count = 100, .step = 3);
        keel_batch *batch = seal(f);
        if (spine_stats(f->spine).backlog == limit) {
            assert_refused(KEEL_E_WOULD_BLOCK, keel_spine_try_insert(f->spine, batch));
            return batch;
        }
        assert_ok(keel_spine_try_insert(f->spine, batch));
    }
    fail_msg("the backlog never came to %zu", limit);
    return NULL;
}

static void freeze_workers_mid_merge(struct fixture *f, unsigned workers, uint64_t batches)
{
    insert_interleaved(f, batches, 10000 / batches);
    gate_close(PAUSE_SLICE_BUILT, 0, workers);
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_closed()));
    assert_true(gate_await(PAUSE_SLICE_BUILT, workers));
}

static void backlog(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    const size_t limits[] = {4, 0};
    for (size_t i = 0; i < COUNT_OF(limits); i++) {
        size_t limit = limits[i] ? limits[i] : 64;
        open_runtime(f, .workers = 2);
        open_spine(f, .backlog_limit = limits[i]);
        freeze_workers_mid_merge(f, 2, limit < DUE_BATCHES ? limit : DUE_BATCHES);
        keel_batch *refused = fill_backlog(f, limit);
        assert_int_equal(spine_stats(f->spine).batches, limit);
        assert_int_equal(spine_stats(f->spine).stalls, 1);
        assert_int_equal(spine_hash(f->spine) + batch_hash(refused), f->hash);

        /* A writer that helps needs neither worker. */
        assert_ok(keel_spine_insert(f->spine, refused));
        for (uint64_t round = 0; round < 200; round++) {
            insert(f, .first = round, .count = 50);
            assert_at_most(spine_stats(f->spine).backlog, limit);
        }
        assert_contents(f);
        gate_open(PAUSE_SLICE_BUILT);
    }
}

static void work_that_arrives_as_a_worker_parks_is_done(void **state)
{
    struct fixture *f = *state;
    const enum pause_point points[] = {PAUSE_WORKER_PARK, PAUSE_WORK_CLEARED};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        open_runtime(f, .workers = 1);
        open_spine(f, .name = "s");
        insert_due(f, 200);
        gate_close(points[i], 0, 1);
        allow_merging(f);
        assert_true(gate_await(points[i], 1));
        insert_due(f, 200);
        allow_merging(f);
        gate_open(points[i]);
        assert_eventually(spine_stats(f->spine).batches <= 2);
    }
}

/* As when a thread stops between marking a spine and signalling: all who follow find the mark set.
 */
static void a_mark_that_nobody_signalled_is_served(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_due(f, 200);
    assert_eventually(runtime_stats(f->runtime).worker_parks > 0);
    assert_true(table_mark(&f->runtime->scheduler.table, scheduled(f->spine)->slot, MARK_READY));
    allow_merging(f);
    assert_eventually(spine_stats(f->spine).batches == 1);
}

static bool all_sleep(keel_runtime *runtime)
{
    keel_runtime_stats stats = runtime_stats(runtime);
    return stats.worker_parks - stats.worker_wakeups == stats.workers;
}

/* The maintenance thread is stopped, since its ticks wake workers too. */
static void open_sleeping_workers(struct fixture *f, unsigned workers)
{
    gate_close(PAUSE_MAINTENANCE_TICK, 0, 1);
    open_runtime(f, .workers = workers);
    open_spine(f, .name = "s");
    assert_true(gate_await(PAUSE_MAINTENANCE_TICK, 1));
    assert_eventually(all_sleep(f->runtime));
}

static void a_small_merge_wakes_few_of_many_workers(void **state)
{
    struct fixture *f = *state;
    open_sleeping_workers(f, 32);
    for (int round = 0; round < 20; round++) {
        uint64_t merges = spine_stats(f->spine).merges;
        insert_due(f, 200);
        allow_merging(f);
        assert_eventually(spine_stats(f->spine).merges > merges && all_sleep(f->runtime));
    }
    assert_in_range(runtime_stats(f->runtime).worker_wakeups, 1, 8 * spine_stats(f->spine).merges);
    gate_open_all();
}

static void a_large_merge_wakes_a_worker_for_each_slice(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    open_sleeping_workers(f, 16);
    insert_due(f, 10000);
    gate_close(PAUSE_SLICE_BUILT, 0, 16);
    allow_merging(f);
    assert_true(gate_await(PAUSE_SLICE_BUILT, 16));
    gate_open_all();
    assert_eventually(spine_stats(f->spine).batches == 1);
    assert_contents(f);
}

static void new_work_does_not_wait_for_a_long_slice(void **state)
{
    struct fixture *f = *state;
    open_sleeping_workers(f, 4);
    insert_due(f, 4000);
    gate_close(PAUSE_SLICE_BUILT, 0, 1);
    allow_merging(f);
    assert_true(gate_await(PAUSE_SLICE_BUILT, 1));
    insert_due(f, 80);
    allow_merging(f);
    assert_eventually(spine_stats(f->spine).merges != 0);
    gate_open_all();
}

static void a_stopped_worker_keeps_no_work_from_the_others(void **state)
{
    struct fixture *f = *state;
    gate_close(PAUSE_WORKER_PARK, 0, 2);
    open_runtime(f, .workers = 3);
    assert_true(gate_await(PAUSE_WORKER_PARK, 2));
    open_spine(f, .name = "s");
    insert_due(f, 200);
    allow_merging(f);
    assert_eventually(spine_stats(f->spine).batches == 1);
    gate_open_all();
}

static void post_on_merge_end(void *context, const keel_event *event)
{
    if (event->kind == KEEL_EVENT_MERGE_ENDED)
        sem_post(context);
}

static bool owes_work(keel_spine *spine)
{
    keel_spine_stats stats = spine_stats(spine);
    return stats.merge_debt > 0 || stats.mergers > 0;
}

/* Each insert follows the end of the last merge at once, when the worker is on its way to sleep. */
static void sleep_race(void **state)
{
    struct fixture *f = *state;
    static sem_t merged;
    sem_init(&merged, 0, 0);
    open_runtime(f, .workers = 1, .on_event = post_on_merge_end, .context = &merged);
    open_spine(f, .backlog_limit = 4);
    assert_ok(keel_hold_advance(f->hold, keel_at(UINT64_MAX), keel_closed()));
    for (uint64_t i = 0; i < SCALED(100000); i++) {
        push(f, .count = 1);
        assert_ok(keel_spine_try_insert(f->spine, seal(f)));
        while (owes_work(f->spine)) {
            struct timespec deadline = {.tv_sec = time(NULL) + (time_t)(PATIENCE / SECOND)};
            assert_int_equal(sem_timedwait(&merged, &deadline), 0);
        }
    }
    assert_at_least(spine_stats(f->spine).merges, SCALED(100000) / 4);
    assert_at_least(runtime_stats(f->runtime).worker_parks, 1);
    assert_contents(f);
    assert_eventually(is_idle());
}

static void count_spine(void *context, keel_spine *spine)
{
    *(uint64_t *)context += keel_spine_context(spine) == context;
}

static void many_spines(void **state)
{
    struct fixture *f = *state;
    uint64_t count = SANITIZED ? BITSET_BITS : 10000; /* Enough to fill a page of the table. */
    uint64_t listed = 0;
    open_runtime(f, .workers = 2);
    size_t threads = process_threads();
    size_t descriptors = process_descriptors();
    size_t before = counter_live().capacity;
    struct fixture *spines = heap_zeroed(count, sizeof *spines);
    for (uint64_t i = 0; i < count; i++) {
        spines[i].runtime = f->runtime;
        open_spine(&spines[i], .context = &listed);
        insert(&spines[i], .first = i, .count = 1);
        allow_merging(&spines[i]);
        free_batcher(&spines[i]);
    }
    assert_eventually(is_idle());
    assert_eventually(usage_of_runtime(f->runtime).retired.allocations == 0);
    size_t each = (counter_live().capacity - before) / count;
    print_message("a spine of one row, with a hold: %zu bytes\n", each);
    assert_at_most(process_threads(), threads);
    assert_int_equal(process_descriptors(), descriptors);
    assert_int_equal(runtime_stats(f->runtime).spines, count);
    assert_ok(keel_runtime_map_spines(f->runtime, count_spine, &listed));
    assert_int_equal(listed, count);

    for (uint64_t i = 0; i < count; i++) {
        assert_contents(&spines[i]);
        free_spine(&spines[i]);
    }
    free(spines);
    assert_int_equal(runtime_stats(f->runtime).spines, 0);
    assert_at_most(each, 2 * KIB);
}

static void runtime_work_is_bounded_and_reaches_every_spine(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 256;
    open_runtime(f, .workers = 0);
    struct fixture spines[3];
    for (size_t i = 0; i < COUNT_OF(spines); i++) {
        spines[i] = (struct fixture){.runtime = f->runtime};
        open_spine(&spines[i], .name = "s");
        insert_due(&spines[i], 10000);
        allow_merging(&spines[i]);
    }
    keel_work done = {.more = true};
    for (int call = 0; done.more; call++) {
        assert_ok(keel_runtime_work(&done, f->runtime, 300, KEEL_WORK_IDLE));
        assert_at_most(done.spent, 300 + 256 + DUE_BATCHES * 32);
        for (size_t i = 0; call == 10 && i < COUNT_OF(spines); i++)
            assert_in_range(spine_stats(spines[i].spine).merged_updates, 1, 9999);
    }
    for (size_t i = 0; i < COUNT_OF(spines); i++) {
        assert_int_equal(spine_stats(spines[i].spine).batches, 1);
        assert_contents(&spines[i]);
        free_spine(&spines[i]);
    }
}

static keel_status wait_for_two(void *spine)
{
    return keel_spine_wait(spine, keel_tick(2), PATIENCE);
}

static void a_wait_ends_when_upper_passes_the_time(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    struct call *waiters[] = {call_start(wait_for_two, f->spine),
                              call_start(wait_for_two, f->spine)};
    insert(f, .count = 1);
    insert(f, .count = 1);
    assert_ok(keel_spine_wait(f->spine, keel_tick(1), 0));
    assert_refused(KEEL_E_TIMEOUT, keel_spine_wait(f->spine, keel_tick(2), 0));
    uint64_t began = clock_ns();
    assert_refused(KEEL_E_TIMEOUT, keel_spine_wait(f->spine, keel_tick(2), 30 * MILLISECOND));
    assert_at_least(clock_ns() - began, 30 * MILLISECOND);

    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_eventually(call_is_asleep(waiters[i]));
    insert_pushed(f);
    for (size_t i = 0; i < COUNT_OF(waiters); i++)
        assert_int_equal(call_join(waiters[i]), KEEL_OK);

    struct call *waiter = call_start(call_wait, f->spine);
    assert_eventually(call_is_asleep(waiter));
    assert_ok(keel_spine_finish(f->spine));
    assert_int_equal(call_join(waiter), KEEL_OK);
}

static uint64_t time_to_time_out(keel_spine *spine)
{
    uint64_t began = clock_ns();
    assert_refused(KEEL_E_TIMEOUT, keel_spine_wait(spine, keel_tick(0), MILLISECOND));
    return clock_ns() - began;
}

/* Concurrency Kit sleeps a second at a time, whatever the deadline, unless it is told not to. */
static void a_short_timeout_is_not_rounded_up(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    assert_eventually(time_to_time_out(f->spine) < SECOND / 2);
}

static void a_wait_under_product_times_needs_every_element_to_pass(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.time_dims = 2);
    keel_batch *batch = NULL;
    const keel_time upper[] = {{{5, 0}}, {{0, 3}}};
    assert_ok(keel_batcher_seal(&batch, f->batcher, keel_frontier_of(upper, 2)));
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_ok(keel_spine_wait(f->spine, (keel_time){{4, 2}}, KEEL_FOREVER));
    assert_refused(KEEL_E_TIMEOUT, keel_spine_wait(f->spine, (keel_time){{4, 3}}, 0));
}

static void settling_can_time_out_and_go_on_later(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    open_spine(f, .name = "s");
    assert_ok(keel_spine_settle(f->spine, 0));
    insert_due(f, 10000);
    allow_merging(f);
    assert_refused(KEEL_E_TIMEOUT, keel_spine_settle(f->spine, 0));
    assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER - 1));
    assert_int_equal(spine_stats(f->spine).batches, 1);
}

static keel_batch *waiting_batch;

static keel_status insert_waiting_batch(void *spine)
{
    return keel_spine_insert(spine, waiting_batch);
}

static void close_busy(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    open_runtime(f, .workers = 2);
    size_t threads = process_threads();
    open_spine(f, .backlog_limit = 4);
    freeze_workers_mid_merge(f, 2, 4);
    struct fixture queued = {.runtime = f->runtime};
    open_spine(&queued, .name = "queued");
    insert_due(&queued, 10000);
    allow_merging(&queued);

    /* A writer is stopped while it helps to make room, in a merge that has far to go. */
    waiting_batch = fill_backlog(f, 4);
    gate_close(PAUSE_SLICE_CLAIMED, 0, 1);
    struct call *writer = call_start(insert_waiting_batch, f->spine);
    assert_true(gate_await(PAUSE_SLICE_CLAIMED, 1));
    struct call *waiter = call_start(call_wait, f->spine);
    assert_eventually(call_is_asleep(waiter));

    struct call *closer = call_start(call_close, f->runtime);
    f->runtime = NULL;
    assert_int_equal(call_join(waiter), KEEL_E_CLOSED);
    gate_open_all();
    assert_int_equal(call_join(closer), KEEL_OK);
    assert_int_equal(call_join(writer), KEEL_E_CLOSED);
    assert_eventually(process_threads() <= threads - 3);
    assert_at_most(spine_stats(f->spine).merged_updates, 1500);
    assert_at_most(spine_stats(queued.spine).merged_updates, 1000);

    assert_int_equal(spine_hash(f->spine) + batch_hash(waiting_batch), f->hash);
    assert_contents(&queued);
    keel_batch_release(waiting_batch);
    free_spine(&queued);
}

static void a_spine_can_be_freed_under_a_working_worker(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    for (enum pause_point point = PAUSE_MERGE_PLANNED; point <= PAUSE_WORK_CLEARED; point++) {
        open_runtime(f, .workers = 1);
        open_spine(f, .name = "s");
        insert_due(f, 1000);
        gate_close(point, 0, 1);
        allow_merging(f);
        assert_true(gate_await(point, 1));
        struct call *freer = call_start(call_close_spine, f->spine);
        f->spine = NULL;
        assert_eventually(call_is_done(freer) || call_is_asleep(freer));
        gate_open(point);
        assert_int_equal(call_join(freer), KEEL_OK);
        free_spine(f);
        assert_eventually(runtime_allowance(f->runtime).charge == 0);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_worker_runs_the_start_hook_once),
        FIXTURE_TEST(the_kernels_can_be_forced_to_scalar),
        FIXTURE_TEST(retract_all),
        FIXTURE_TEST(a_quiet_spine_cancels_once_the_logical_hold_moves),
        FIXTURE_TEST(small_behind_large),
        FIXTURE_TEST(backlog),
        FIXTURE_TEST(work_that_arrives_as_a_worker_parks_is_done),
        FIXTURE_TEST(a_mark_that_nobody_signalled_is_served),
        FIXTURE_TEST(a_small_merge_wakes_few_of_many_workers),
        FIXTURE_TEST(a_large_merge_wakes_a_worker_for_each_slice),
        FIXTURE_TEST(new_work_does_not_wait_for_a_long_slice),
        FIXTURE_TEST(a_stopped_worker_keeps_no_work_from_the_others),
        FIXTURE_TEST(sleep_race),
        FIXTURE_TEST(many_spines),
        FIXTURE_TEST(runtime_work_is_bounded_and_reaches_every_spine),
        FIXTURE_TEST(a_wait_ends_when_upper_passes_the_time),
        FIXTURE_TEST(a_short_timeout_is_not_rounded_up),
        FIXTURE_TEST(a_wait_under_product_times_needs_every_element_to_pass),
        FIXTURE_TEST(settling_can_time_out_and_go_on_later),
        FIXTURE_TEST(close_busy),
        FIXTURE_TEST(a_spine_can_be_freed_under_a_working_worker),
    };
    return run_tests_named(tests);
}
