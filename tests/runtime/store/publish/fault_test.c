/* What happens when the disk fails. */
#include "tests/runtime/store/support/damage.h"

#include <errno.h>
#include <stdio.h>

enum {
    ROUNDS = 6,
    ROWS = 4000
};

/* What a run inserted and published before its first error. */
struct history {
    keel_status status;
    char message[1024];
    uint64_t acknowledged; /* Publication n has 2n rounds. */
    _Atomic unsigned poison_events;
};

static void on_event(void *context, const keel_event *event)
{
    struct history *history = context;
    history->poison_events += event->kind == KEEL_EVENT_ERROR && !event->spine;
}

/* Of the contents after each number of rounds. */
static uint64_t hashes[ROUNDS + 1];

static keel_status play_round(struct fixture *f, struct history *history)
{
    push(f, .first = f->now * ROWS, .count = ROWS, .scattered = true);
    keel_batch *batch = seal(f);
    hashes[f->now] = f->hash;
    keel_status status =
        f->now == 3 ? keel_runtime_write_batch(NULL, NULL, f->runtime, batch) : KEEL_OK;
    if (status == KEEL_OK)
        status = keel_spine_insert(f->spine, batch);
    if (status != KEEL_OK) {
        keel_batch_release(batch);
        return status;
    }
    allow_merging(f);
    if (f->now % 2)
        return keel_spine_compact(f->spine);
    return try_publish(&history->acknowledged, f->runtime, f->spine, "");
}

static void start(struct fixture *f, struct history *history)
{
    *history = (struct history){.status = KEEL_OK};
    remove_store();
    io_seam.delete_inline = true;
    io_seam.packed_bytes = 500 * KIB;
    io_seam.reserved_files = 3;
    open_store(f, .on_event = on_event, .context = history);
    open_spine(f, .name = "s");
}

static void play(struct fixture *f, struct history *history)
{
    while (history->status == KEEL_OK && f->now < ROUNDS)
        history->status = play_round(f, history);
    snprintf(history->message, sizeof history->message, "%s", keel_error_message());
}

static void assert_poisoned(struct fixture *f, const struct history *history, const char *cause)
{
    assert_int_equal(runtime_stats(f->runtime).poison, KEEL_E_IO);
    assert_int_equal(history->poison_events, 1);
    if (history->status != KEEL_OK) { /* A deletion may fail after the last call has succeeded. */
        assert_int_equal(history->status, KEEL_E_IO);
        assert_text_has(history->message, cause);
    }
    tap_reset();
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_IO, keel_runtime_write_batch(NULL, NULL, f->runtime, batch));
    assert_refused(KEEL_E_IO, keel_spine_insert(f->spine, batch));
    keel_batch_release(batch);
    (void)keel_spine_retry(f->spine);
    assert_refused(KEEL_E_IO, keel_spine_compact(f->spine));
    assert_refused(KEEL_E_IO, try_publish(NULL, f->runtime, f->spine, ""));
    assert_message_has(cause);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_int_equal(contents_hash(snapshot),
                     hashes[keel_snapshot_description(snapshot).upper.first.at[0]]);
    keel_snapshot_release(snapshot);
    close_store(f);
    assert_int_equal(tap_calls(OP(IO_WRITE) | BARRIERS), 0);
}

static void assert_reopens_whole(struct fixture *f, const struct history *history)
{
    uint64_t id = 0;
    open_store(f, .workers = 0);
    assert_ok(keel_runtime_recovered(&id, NULL, f->runtime));
    assert_in_range(id, history->acknowledged, history->acknowledged + 1);
    resume_spine(f, "s");
    assert_int_equal(f->now, 2 * id);
    assert_int_equal(f->hash, hashes[f->now]);
    assert_int_equal(count_files(".tmp"), 0);
    publish(f, "");
    close_store(f);
}

/* Returns how many calls there were to fail. */
static uint64_t fail_each(struct fixture *f, unsigned ops, int error)
{
    for (uint64_t skip = 0;; skip++) {
        struct history history;
        start(f, &history);
        struct call *waiter = call_start(call_wait, f->spine);
        tap_fail(ops, skip, error);
        play(f, &history);
        if (!tap_has_failed()) {
            tap_reset();
            assert_ok(history.status);
            assert_ok(keel_spine_finish(f->spine));
            assert_ok(call_join(waiter));
            close_store(f);
            return skip;
        }
        assert_int_equal(call_join(waiter), KEEL_E_IO);
        assert_poisoned(f, &history, strerror(error));
        assert_reopens_whole(f, &history);
    }
}

static void failed_write(void **state)
{
    assert_at_least(fail_each(*state, OP(IO_WRITE), EIO), 30);
}

static void a_sync_that_finds_no_room_poisons(void **state)
{
    assert_at_least(fail_each(*state, BARRIERS, ENOSPC), 9);
}

static void failed_sync(void **state)
{
    assert_at_least(fail_each(*state, BARRIERS | OP(IO_START_WRITEBACK), EIO), 12);
}

static void any_other_call_fails(void **state)
{
    assert_at_least(
        fail_each(*state, OP(IO_OPEN) | OP(IO_RENAME) | OP(IO_UNLINK) | OP(IO_MAP), EIO), 15);
}

static void a_sleeping_waiter_wakes_when_a_worker_fails(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_interleaved(f, 8, 30000);
    struct call *waiter = call_start(call_wait, f->spine);
    assert_eventually(call_is_asleep(waiter));
    tap_fail(OP(IO_WRITE), 1, ENOSPC);
    allow_merging(f);
    assert_int_equal(call_join(waiter), KEEL_E_IO);
    assert_text_has(call_message(), strerror(ENOSPC));
    assert_contents(f);
}

static void short_and_interrupted_calls_are_no_failure(void **state)
{
    struct fixture *f = *state;
    struct history history;
    tap_stutter();
    start(f, &history);
    play(f, &history);
    assert_ok(history.status);
    assert_reopens_whole(f, &history);
}

static void a_failure_while_opening_loses_nothing(void **state)
{
    struct fixture *f = *state;
    size_t descriptors = process_descriptors();
    for (int fresh = 0; fresh < 2; fresh++) {
        bool failed = true;
        for (uint64_t skip = 0; failed; skip++) {
            struct history history = {.acknowledged = 0};
            remove_store();
            if (!fresh) {
                start(f, &history);
                while (history.acknowledged == 0)
                    assert_ok(play_round(f, &history));
                close_store(f);
            }
            tap_fail(EVERY_OP, skip, EIO);
            keel_status status = try_store();
            failed = tap_has_failed();
            tap_reset();
            if (status != KEEL_OK) {
                assert_int_equal(status, KEEL_E_IO);
                assert_message_has(strerror(EIO));
            }
            assert_reopens_whole(f, &history);
        }
    }
    assert_int_equal(process_descriptors(), descriptors);
}

static void a_publication_that_runs_out_of_memory_can_be_repeated(void **state)
{
    struct fixture *f = *state;
    keel_status status = KEEL_E_MEMORY;
    for (uint64_t skip = 0; status != KEEL_OK; skip++) {
        struct history history;
        start(f, &history);
        insert_interleaved(f, 2, 40000);
        compact(f);
        for (uint64_t i = 0; i < 12; i++)
            insert(f, .first = i * ROWS, .count = ROWS, .scattered = true);
        uint64_t descriptors = runtime_stats(f->runtime).store_descriptors;
        counter_fail_once(skip);
        status = try_publish(NULL, f->runtime, f->spine, "");
        counter_stop_failing();
        assert_true(status == KEEL_E_MEMORY || skip > 12);
        assert_int_equal(runtime_stats(f->runtime).store_descriptors, descriptors);
        uint64_t id = publish(f, "again");
        uint64_t hash = f->hash;
        open_store(f, .workers = 0);
        assert_recovered(f, id, "again");
        resume_spine(f, "s");
        assert_int_equal(f->hash, hash);
        close_store(f);
    }
}

static void a_spine_that_fails_to_open_leaves_its_name_free(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = make_store(f);
    keel_status status = KEEL_E_MEMORY;
    for (uint64_t skip = 0; status != KEEL_OK; skip++) {
        keel_spine *spine = NULL;
        open_store(f, .workers = 0);
        counter_fail_once(skip);
        status = keel_spine_open(&spine, f->runtime,
                                 &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s"});
        counter_stop_failing();
        assert_int_equal(status, spine ? KEEL_OK : KEEL_E_MEMORY);
        keel_spine_close(spine);
        resume_spine(f, "s");
        assert_int_equal(f->hash, hash);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(failed_write),
        STORE_TEST(a_sync_that_finds_no_room_poisons),
        STORE_TEST(failed_sync),
        STORE_TEST(any_other_call_fails),
        STORE_TEST(a_sleeping_waiter_wakes_when_a_worker_fails),
        STORE_TEST(short_and_interrupted_calls_are_no_failure),
        STORE_TEST(a_failure_while_opening_loses_nothing),
        STORE_TEST(a_publication_that_runs_out_of_memory_can_be_repeated),
        STORE_TEST(a_spine_that_fails_to_open_leaves_its_name_free),
    };
    return run_tests_named(tests);
}
