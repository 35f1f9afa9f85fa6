/* Batchers that hold more than the allowance, and parts that were written apart. */
#include "tests/runtime/store/support/scratch.h"

#include <errno.h>

enum {
    ROWS = 40000,
    WAITING_BYTES = 32 * 1024,
};

/* A batcher sorts 512 rows at a time, and spills a few of those runs. */
static void open_small(struct fixture *f)
{
    seam.window_rows = 256;
    seam.chunk_rows = 128;
    seam.slice_rows = 512;
    seam.waiting_bytes = WAITING_BYTES;
    io_seam.delete_inline = true;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s", .strong_check = true);
}

static keel_usage peaks_of(keel_spine *spine)
{
    keel_usage peaks = {KEEL_USAGE_INIT};
    assert_ok(keel_spine_get_peaks(&peaks, spine));
    return peaks;
}

static void assert_survives(struct fixture *f)
{
    assert_contents(f);
    publish(f, "");
    uint64_t hash = f->hash;
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
}

static void a_load_at_one_time_keeps_to_the_allowance(void **state)
{
    struct fixture *f = *state;
    open_store(f, .allowance = KEEL_BYTE_LIMIT(2 * MIB));
    open_spine(f, .name = "s");
    uint64_t rows = SANITIZED ? 200000 : 1000000;
    push(f, .count = rows, .scattered = true);
    push(f, .count = 1000, .scattered = true, .diff = -1);
    assert_at_most(usage_of_spine(f->spine).batchers.size, 3 * MIB);
    keel_batch *batch = seal(f);
    keel_batch_info info = describe(batch);
    assert_int_equal(info.updates, rows - 1000);
    assert_int_equal(info.runs, 1);
    assert_at_most(info.memory.size, 2 * rows);
    assert_at_most(peaks_of(f->spine).total.size, 5 * MIB + info.memory.size);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_int_equal(runtime_allowance(f->runtime).overdraft, 0);
    assert_survives(f);
}

static void batchers_share_the_bound(void **state)
{
    struct fixture *f = *state;
    open_store(f, .allowance = KEEL_BYTE_LIMIT(5 * MIB));
    open_spine(f, .name = "s");
    struct fixture other = {.runtime = f->runtime};
    open_spine(&other, .name = "other");
    push(&other, .count = 230000, .scattered = true);
    assert_int_equal(seam.batcher_spills, 0);
    push(f, .count = 140000, .scattered = true);
    assert_int_equal(seam.batcher_spills, 1);
    free_spine(&other);
    push(f, .first = 140000, .count = 200000, .scattered = true);
    assert_int_equal(seam.batcher_spills, 1);
}

static void a_load_in_key_order_is_written_once_and_gets_filters(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    insert(f, .count = ROWS, .step = 2);
    assert_at_most(tap_batch_bytes(), spine_stats(f->spine).file_bytes * 21 / 20);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    seam.chunks_loaded = 0;
    for (uint64_t key = 1; key < 2 * ROWS; key += 202)
        assert_ok(keel_cursor_find_key(cursor, keel_u64(key)));
    keel_cursor_close(cursor);
    assert_at_most(seam.chunks_loaded, 10);
    assert_survives(f);
}

static void seals_take_their_times_from_runs_in_files(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    enum {
        TIMES = 100
    };
    for (uint64_t i = 0; i < ROWS; i++) {
        uint64_t key = rng_mix(i);
        assert_ok(keel_batcher_push(f->batcher, &(keel_updates){1, .keys.u64 = &key, .vals.u64 = &i,
                                                                .time = keel_tick(i % TIMES),
                                                                .diffs.i64 = &(int64_t){1}}));
    }
    assert_at_least(seam.batcher_spills, 10);
    tap_reset();
    for (uint64_t time = 0; time < TIMES; time++) {
        keel_batch *batch = seal(f);
        assert_int_equal(describe(batch).updates, ROWS / TIMES);
        keel_batch_release(batch);
    }
    assert_int_equal(keel_batcher_pending(f->batcher), 0);
    assert_at_most(tap_batch_bytes(), 4 * 18 * ROWS);
    assert_int_equal(count_files(".tmp"), 0);
}

static void a_full_disk_refuses_a_push_or_a_seal_and_loses_nothing(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    push(f, .count = 5000, .scattered = true);
    static uint64_t keys[5000];
    static int64_t diffs[5000];
    for (size_t i = 0; i < COUNT_OF(keys); i++) {
        keys[i] = i;
        diffs[i] = 1;
    }
    tap_fail_from(OP(IO_WRITE), 20, ENOSPC);
    assert_refused(
        KEEL_E_IO,
        keel_batcher_push(f->batcher, &(keel_updates){COUNT_OF(keys), .keys.u64 = keys,
                                                      .vals.u64 = keys, .diffs.i64 = diffs}));
    keel_batch *batch = NULL;
    assert_refused(KEEL_E_IO, keel_batcher_seal(&batch, f->batcher, keel_at(1)));
    assert_int_equal(keel_batcher_pending(f->batcher), 5000);
    tap_reset();
    insert_pushed(f);
    assert_int_equal(runtime_stats(f->runtime).poison, KEEL_OK);
    assert_survives(f);
}

static void a_batcher_outlives_its_store(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    push(f, .count = 5000, .scattered = true);
    close_runtime(f);
    seam.batcher_spills = 0;
    push(f, .first = 5000, .count = 20000, .scattered = true);
    assert_int_equal(seam.batcher_spills, 1); /* It tries once. */
    keel_batch *batch = seal(f);
    assert_int_equal(batch_hash(batch), f->hash);
    keel_batch_release(batch);
    assert_int_equal(count_files(".tmp"), 0);
}

static void parts_that_were_written_apart_combine(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    keel_batch *parts[4];
    for (uint64_t i = 0; i < COUNT_OF(parts); i++) {
        assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now = 0)));
        push(f, .first = i * 1000, .count = i == 1 ? 3 : 3000, .scattered = true);
        keel_batch *sealed = parts[i] = seal(f);
        if (i == 0)
            continue;
        assert_ok(keel_runtime_write_batch(&parts[i], NULL, f->runtime, sealed));
        keel_batch_release(sealed);
    }
    keel_batch *batch = NULL;
    assert_ok(keel_batch_combine(&batch, parts, COUNT_OF(parts)));
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        keel_batch_release(parts[i]);
    assert_int_equal(describe(batch).runs, COUNT_OF(parts));
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_survives(f);
    compact(f);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_load_at_one_time_keeps_to_the_allowance),
        STORE_TEST(batchers_share_the_bound),
        STORE_TEST(a_load_in_key_order_is_written_once_and_gets_filters),
        STORE_TEST(seals_take_their_times_from_runs_in_files),
        STORE_TEST(a_full_disk_refuses_a_push_or_a_seal_and_loses_nothing),
        STORE_TEST(a_batcher_outlives_its_store),
        STORE_TEST(parts_that_were_written_apart_combine),
    };
    return run_tests_named(tests);
}
