/* The batcher, batches, many writers, and records of every size. */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

#include <sys/mman.h>

static const int64_t one = 1;
#define PLUS_ONE keel_bytes(&one, sizeof one)

static void sealing_consolidates_and_keeps_the_future(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    const uint64_t keys[] = {9, 3, 9, 5, 3, 5, 1, 9};
    const uint64_t vals[] = {1, 2, 1, 0, 2, 0, 4, 0};
    const uint64_t times[] = {2, 1, 2, 0, 7, 0, 3, 1};
    const int64_t diffs[] = {1, 4, 2, 6, -4, -6, 8, -1};
    keel_updates updates = {8, {.u64 = keys}, {.u64 = vals}, times, {.i64 = diffs}, {{0}}};
    assert_ok(keel_batcher_push(f->batcher, &updates));

    keel_batch *batch = NULL;
    assert_ok(keel_batcher_seal(&batch, f->batcher, keel_at(3)));
    assert_int_equal(keel_batcher_pending(f->batcher), 2);
    keel_batch_info info = describe(batch);
    assert_int_equal(info.updates, 3);
    assert_int_equal(info.description.lower.first.at[0], 0);
    assert_int_equal(info.description.upper.times[0].at[0], 3);
    assert_true(info.sum.known);
    assert_int_equal(info.sum.lanes[0], 6);
    assert_ok(keel_spine_insert(f->spine, batch));

    keel_cursor *cursor = open_cursor(f->spine, NULL);
    assert_ok(keel_cursor_read(&updates, cursor));
    assert_int_equal(updates.count, 3);
    assert_memory_equal(updates.keys.u64, ((uint64_t[]){3, 9, 9}), 3 * sizeof(uint64_t));
    assert_memory_equal(updates.vals.u64, ((uint64_t[]){2, 0, 1}), 3 * sizeof(uint64_t));
    assert_memory_equal(updates.times, ((uint64_t[]){1, 1, 2}), 3 * sizeof(uint64_t));
    assert_memory_equal(updates.diffs.i64, ((int64_t[]){4, -1, 3}), 3 * sizeof(int64_t));
    keel_cursor_close(cursor);

    assert_ok(keel_batcher_seal(&batch, f->batcher, keel_closed()));
    assert_int_equal(keel_batcher_pending(f->batcher), 0);
    assert_int_equal(describe(batch).sum.lanes[0], 4);
    assert_int_equal(describe(batch).description.upper.count, 0);
    assert_ok(keel_spine_insert(f->spine, batch));
}

static void a_reset_drops_what_was_kept(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    push(f, .count = 100);
    assert_ok(keel_batcher_reset(f->batcher, keel_at(5)));
    assert_int_equal(keel_batcher_pending(f->batcher), 0);
    f->now = 5;
    keel_batch *batch = seal(f);
    keel_batch_info info = describe(batch);
    assert_int_equal(info.description.lower.first.at[0], 5);
    assert_int_equal(info.updates, 0);
    assert_true(info.sum.known);
    assert_int_equal(info.sum.size, 0);
    keel_batch_release(batch);
}

static void a_frontier_is_sorted_and_loses_dominated_times(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.time_dims = 2);
    const keel_time times[] = {{{5, 1}}, {{6, 6}}, {{1, 5}}, {{5, 1}}, {{3, 3}}};
    keel_batch *batch = NULL;
    assert_ok(keel_batcher_seal(&batch, f->batcher, keel_frontier_of(times, COUNT_OF(times))));
    keel_frontier upper = describe(batch).description.upper;
    const keel_time least[] = {{{1, 5}}, {{3, 3}}, {{5, 1}}};
    assert_int_equal(upper.count, 3);
    assert_memory_equal(upper.times, least, sizeof least);
    assert_true(keel_time_beyond((keel_time){{3, 4}}, upper));
    assert_false(keel_time_beyond((keel_time){{2, 4}}, upper));
    assert_false(keel_time_beyond((keel_time){{9, 9}}, keel_closed()));
    keel_batch_release(batch);
}

static void ids_are_unique_and_never_change(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    push(f, .count = 10);
    keel_batch *batch = seal(f);
    keel_batch_info before = describe(batch);
    assert_ok(keel_spine_insert(f->spine, keel_batch_retain(batch)));
    assert_int_equal(walk(f->spine).first_batch.id, before.id);
    insert(f, .first = 5, .count = 10);
    compact(f);
    assert_int_not_equal(walk(f->spine).first_batch.id, before.id);

    keel_batch_info after = describe(batch);
    assert_int_equal(after.id, before.id);
    assert_int_equal(after.updates, 10);
    assert_same_footprint(after.memory, before.memory);
    keel_batch_release(batch);
}

static void a_batch_of_another_spine_is_copied(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "source");
    push(f, .count = 20000, .scattered = true);
    uint64_t hash = f->hash;
    keel_batch *batch = seal(f);
    open_runtime(f, .workers = 0);
    open_spine(f, .name = "copy", .strong_check = true);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_same_footprint(counter_live(), usage_of_runtime(f->runtime).total);

    f->hash = hash;
    assert_ok(keel_batcher_reset(f->batcher, keel_at(++f->now)));
    insert(f, .count = 100);
    compact(f);
    assert_contents(f);
}

static size_t bytes_for_scattered_keys(struct fixture *f, keel_kind val)
{
    open_spine(f, .shape.val = val);
    for (uint64_t i = 0; i < 10000; i++)
        assert_ok(try_push_one(f, keel_u64(rng_mix(i)), keel_u64(rng_mix(~i)), PLUS_ONE));
    insert_pushed(f);
    return walk(f->spine).batch_memory.size;
}

static void a_spine_without_values_stores_none(void **state)
{
    size_t with = bytes_for_scattered_keys(*state, KEEL_U64);
    size_t without = bytes_for_scattered_keys(*state, KEEL_NONE);
    assert_at_least(with, without + 10000 * sizeof(uint64_t) * 99 / 100);
}

enum {
    WRITERS = 4,
    WRITER_ROWS = 5000,
};

struct writer {
    keel_spine *spine;
    uint64_t index;
    keel_batch *part;
};

static keel_status write_part(void *argument)
{
    struct writer *writer = argument;
    uint64_t keys[WRITER_ROWS];
    for (uint64_t i = 0; i < WRITER_ROWS; i++)
        keys[i] = i * (writer->index + 1);
    keel_updates updates = {.count = WRITER_ROWS, .keys.u64 = keys, .vals.u64 = keys};
    keel_batcher *batcher = NULL;
    keel_status status = keel_batcher_open(&batcher, writer->spine);
    if (status == KEEL_OK)
        status = keel_batcher_push(batcher, &updates);
    if (status == KEEL_OK)
        status = keel_batcher_seal(&writer->part, batcher, keel_at(1));
    keel_batcher_close(batcher);
    return status;
}

static void parts_become_visible_together_with_no_merge(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    struct writer writers[WRITERS];
    struct call *calls[WRITERS];
    keel_batch *parts[WRITERS];
    for (uint64_t i = 0; i < WRITERS; i++) {
        writers[i] = (struct writer){f->spine, i, NULL};
        calls[i] = call_start(write_part, &writers[i]);
    }
    for (int i = 0; i < WRITERS; i++) {
        assert_int_equal(call_join(calls[i]), KEEL_OK);
        parts[i] = writers[i].part;
        f->hash += batch_hash(parts[i]);
    }

    size_t before = counter_live().size;
    keel_batch *batch = NULL;
    assert_ok(keel_batch_combine(&batch, parts, WRITERS));
    assert_at_most(counter_live().size, before + 2 * KIB);
    for (int i = 0; i < WRITERS; i++)
        keel_batch_release(parts[i]);
    assert_int_equal(spine_hash(f->spine), 0);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_contents(f);
    assert_int_equal(spine_stats(f->spine).runs, WRITERS);
    assert_int_equal(spine_stats(f->spine).merged_updates, 0);

    f->now = 1;
    compact(f);
    assert_int_equal(spine_stats(f->spine).runs, 1);
    assert_contents(f);
}

/* Record `number` of `size` bytes: all alike but for the last. */
static keel_datum record(unsigned char *bytes, size_t size, unsigned char number)
{
    bytes[size - 1] = number;
    return keel_bytes(bytes, size);
}

static void assert_same_bytes(keel_datum got, keel_datum wanted)
{
    assert_int_equal(got.size, wanted.size);
    assert_true(memcmp(got.data, wanted.data, wanted.size) == 0);
}

static void large_keys_and_values_merge_seek_and_cancel(void **state)
{
    struct fixture *f = *state;
    static const size_t sizes[] = {30 * KIB, 64 * KIB - 1, 64 * KIB, 64 * KIB + 1,
                                   SANITIZED ? 200 * KIB : 3 * MIB};
    const int64_t minus_one = -1;
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        open_spine(f, .shape = {.key = KEEL_BYTES, .val = KEEL_BYTES}, .strong_check = true,
                   .compact_encoding = i % 2);
        unsigned char *bytes = heap_zeroed(sizes[i], 1);
        for (unsigned char number = 0; number < 6; number++) {
            keel_datum large = record(bytes, sizes[i], (unsigned char)(number * 5 % 6));
            assert_ok(try_push_one(f, large, large, PLUS_ONE));
            assert_ok(try_push_one(f, keel_text("small"), large, PLUS_ONE));
            if (number % 2)
                insert_pushed(f);
        }
        keel_datum gone = record(bytes, sizes[i], 3);
        assert_ok(try_push_one(f, gone, gone, keel_bytes(&minus_one, sizeof minus_one)));
        insert_pushed(f);
        compact(f);
        assert_int_equal(spine_stats(f->spine).updates, 11);

        keel_cursor *cursor = open_cursor(f->spine, NULL);
        assert_ok(keel_cursor_seek_key(cursor, gone));
        assert_same_bytes(keel_cursor_key(cursor), record(bytes, sizes[i], 4));
        assert_ok(keel_cursor_seek_key(cursor, keel_text("small")));
        assert_ok(keel_cursor_seek_val(cursor, record(bytes, sizes[i], 5)));
        assert_same_bytes(keel_cursor_val(cursor), record(bytes, sizes[i], 5));
        keel_cursor_close(cursor);
        free(bytes);
    }
}

static void a_record_of_256_mib_survives_a_merge(void **state)
{
    struct fixture *f = *state;
    size_t size = SANITIZED ? 4 * MIB : 256 * MIB;
    unsigned char *bytes = heap_zeroed(size, 1);
    for (size_t at = 0; at < size; at += MIB)
        bytes[at] = (unsigned char)(at / MIB + 1);
    open_spine(f, .shape.val = KEEL_BYTES);
    assert_ok(try_push_one(f, keel_u64(5), record(bytes, size, 77), PLUS_ONE));
    insert_pushed(f);
    free_batcher(f);
    assert_ok(keel_batcher_open(&f->batcher, f->spine));
    for (uint64_t key = 4; key <= 6; key++)
        assert_ok(try_push_one(f, keel_u64(key), keel_text(""), PLUS_ONE));
    insert_pushed(f);
    compact(f);

    keel_cursor *cursor = open_cursor(f->spine, NULL);
    assert_ok(keel_cursor_seek_key(cursor, keel_u64(5)));
    assert_int_equal(keel_cursor_val(cursor).size, 0);
    assert_ok(keel_cursor_step_val(cursor));
    assert_same_bytes(keel_cursor_val(cursor), keel_bytes(bytes, size));
    assert_at_most(counter_live().size, size + MIB);
    keel_cursor_close(cursor);
    free(bytes);
}

/* The bytes cannot be read, so a refusal that looked at them would crash. */
static void a_record_past_the_limit_is_refused_unread(void **state)
{
    struct fixture *f = *state;
    size_t limit = KEEL_MAX_RECORD_BYTES;
    void *sealed = mmap(NULL, limit + 1, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    assert_ptr_not_equal(sealed, MAP_FAILED);
    open_spine(f, .shape = {KEEL_BYTES, KEEL_BYTES, .diff = diff_type(DIFF_APPEND)});
    const size_t sizes[][3] = {
        {limit + 1, 0, 0},         {0, limit + 1, 0}, {0, 0, limit + 1},
        {limit / 2, limit / 2, 1}, {SIZE_MAX, 2, 0},  {SIZE_MAX / 2 + 1, SIZE_MAX / 2 + 1, 1},
    };
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        assert_refused(KEEL_E_LIMIT, try_push_one(f, keel_bytes(sealed, sizes[i][0]),
                                                  keel_bytes(sealed, sizes[i][1]),
                                                  keel_bytes(sealed, sizes[i][2])));
        assert_message_has("1073741824");
    }
    assert_int_equal(keel_batcher_pending(f->batcher), 0);
    assert_at_most(counter_peak(), MIB);
    munmap(sealed, limit + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(sealing_consolidates_and_keeps_the_future),
        FIXTURE_TEST(a_reset_drops_what_was_kept),
        FIXTURE_TEST(a_frontier_is_sorted_and_loses_dominated_times),
        FIXTURE_TEST(ids_are_unique_and_never_change),
        FIXTURE_TEST(a_batch_of_another_spine_is_copied),
        FIXTURE_TEST(a_spine_without_values_stores_none),
        FIXTURE_TEST(parts_become_visible_together_with_no_merge),
        FIXTURE_TEST(large_keys_and_values_merge_seek_and_cancel),
        FIXTURE_TEST(a_record_of_256_mib_survives_a_merge),
        FIXTURE_TEST(a_record_past_the_limit_is_refused_unread),
    };
    return run_tests_named(tests);
}
