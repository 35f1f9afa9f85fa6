/* Diffs that wrap, grow and fail, and the check on their sums before each swap. */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"
#include "tests/support/planted.h"

static void push_diff(struct fixture *f, uint64_t key, const void *diff, size_t size)
{
    assert_ok(try_push_one(f, keel_u64(key), keel_u64(0), keel_bytes(diff, size)));
}

static void assert_sum(struct fixture *f, uint64_t key, const void *wanted, size_t size)
{
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_datum sum;
    assert_ok(keel_cursor_seek_key(cursor, keel_u64(key)));
    assert_ok(keel_cursor_sum(&sum, cursor, keel_tick(f->now)));
    assert_int_equal(sum.size, size);
    assert_memory_equal(sum.data, wanted, size);
    keel_cursor_close(cursor);
}

enum grouping {
    IN_THE_BATCHER,
    IN_THE_READ,
    IN_ONE_MERGE,
    FIRST_TWO_MERGED_FIRST,
    LAST_TWO_SEALED_FIRST,
    GROUPINGS
};

static void overflow(void **state)
{
    struct fixture *f = *state;
    static const int64_t orders[][3] = {
        {INT64_MAX, 1, -1}, {1, INT64_MAX, -1}, {INT64_MAX, -1, 1},
        {-1, INT64_MAX, 1}, {1, -1, INT64_MAX}, {-1, 1, INT64_MAX},
    };
    for (size_t trial = 0; trial < COUNT_OF(orders) * GROUPINGS; trial++) {
        size_t order = trial / GROUPINGS;
        enum grouping grouping = (enum grouping)(trial % GROUPINGS);
        open_spine(f, .strong_check = true);
        for (int i = 0; i < 3; i++) {
            push_diff(f, 1, &orders[order][i], sizeof(int64_t));
            if (i == 2 || (grouping != IN_THE_BATCHER && (grouping != LAST_TWO_SEALED_FIRST || !i)))
                insert_pushed(f);
            if (grouping == FIRST_TWO_MERGED_FIRST && i == 1)
                compact(f);
        }
        if (grouping != IN_THE_READ)
            compact(f);
        assert_sum(f, 1, &(int64_t){INT64_MAX}, sizeof(int64_t));
        if (grouping == IN_THE_BATCHER || grouping == FIRST_TWO_MERGED_FIRST)
            assert_int_equal(spine_stats(f->spine).diff_wraps > 0, order < 2);
    }
}

static void a_vector_is_zero_only_when_every_lane_is(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.diff_lanes = KEEL_MAX_DIFF_LANES, .strong_check = true);
    const int64_t first[KEEL_MAX_DIFF_LANES] = {1, 2, 3, 4, 5, 6, 7, 8};
    const int64_t second[KEEL_MAX_DIFF_LANES] = {-1, -2, -3, -4, -5, -6, -7, 1};
    const int64_t sum[KEEL_MAX_DIFF_LANES] = {[7] = 9};
    push_diff(f, 1, first, sizeof first);
    insert_pushed(f);
    push_diff(f, 1, second, sizeof second);
    insert_pushed(f);
    compact(f);
    assert_sum(f, 1, sum, sizeof sum);
    assert_memory_equal(walk(f->spine).first_batch.sum.lanes, sum, sizeof sum);
}

static void a_list_grows_far_past_a_chunk_in_order(void **state)
{
    struct fixture *f = *state;
    enum {
        PIECES = 300,
        PIECE_BYTES = 1000
    };
    open_runtime(f, .workers = 2);
    open_spine(f, .shape.diff = diff_type(DIFF_APPEND));
    unsigned char *list = heap_zeroed(PIECES, PIECE_BYTES);
    for (size_t i = 0; i < PIECES; i++) {
        memset(list + i * PIECE_BYTES, (int)i, PIECE_BYTES);
        push_diff(f, 5, list + i * PIECE_BYTES, PIECE_BYTES);
        push_diff(f, 6 + i, "x", 1);
        if (i % 3 == 2) {
            insert_pushed(f);
            allow_merging(f);
        }
    }
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 1 + PIECES);
    assert_sum(f, 5, list, (size_t)PIECES * PIECE_BYTES);
    free(list);
}

/* The later writer has the earlier time. Compaction must not let the writers' order decide. */
static void parts_compose_by_time_and_then_by_writer(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.diff = diff_type(DIFF_APPEND));
    static const char *const pieces[2][2] = {{"a", "c"}, {"b", "d"}};
    keel_batch *parts[2];
    for (int writer = 0; writer < 2; writer++) {
        assert_ok(keel_batcher_reset(f->batcher, keel_at(0)));
        for (f->now = 0; f->now < 2; f->now++)
            push_diff(f, 1, pieces[writer][f->now], 1);
        parts[writer] = seal(f);
    }
    keel_batch *batch = NULL;
    assert_ok(keel_batch_combine(&batch, parts, 2));
    assert_ok(keel_spine_insert(f->spine, batch));
    keel_batch_release(parts[0]);
    keel_batch_release(parts[1]);
    assert_sum(f, 1, "abcd", 4);
    compact(f);
    assert_sum(f, 1, "abcd", 4);
}

/* More batches than one merge takes, each of more parts than that too. */
static void order_survives_hundreds_of_batches_and_parts(void **state)
{
    struct fixture *f = *state;
    enum {
        BATCHES = 150,
        PARTS = 70
    };
    open_spine(f, .shape.diff = diff_type(DIFF_APPEND));
    uint16_t list[BATCHES * PARTS];
    size_t count = 0;
    for (uint64_t time = 0; time < BATCHES; time++) {
        keel_batch *parts[PARTS];
        size_t writers = time % 50 ? 1 : PARTS;
        for (size_t i = 0; i < writers; i++, count++) {
            list[count] = (uint16_t)count;
            assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now = time)));
            push_diff(f, 1, &list[count], sizeof *list);
            parts[i] = seal(f);
        }
        keel_batch *batch = NULL;
        assert_ok(keel_batch_combine(&batch, parts, writers));
        assert_ok(keel_spine_insert(f->spine, batch));
        for (size_t i = 0; i < writers; i++)
            keel_batch_release(parts[i]);
    }
    assert_sum(f, 1, list, count * sizeof *list);
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 1);
    assert_sum(f, 1, list, count * sizeof *list);
}

/* Enough pushes that the batcher sorts and merges runs of its own, and keeps some across a seal. */
static void order_survives_a_large_batcher(void **state)
{
    struct fixture *f = *state;
    enum {
        PUSHES = 6000,
        KEYS = 3
    };
    seam.window_rows = 4;
    seam.chunk_rows = 4;
    open_spine(f, .shape.diff = diff_type(DIFF_APPEND));
    uint16_t list[PUSHES / KEYS];
    for (unsigned i = 0; i < PUSHES; i++) {
        if (i == PUSHES / 2) {
            f->now = 0;
            insert_pushed(f);
        }
        f->now = 1;
        list[i / KEYS] = (uint16_t)(i / KEYS);
        push_diff(f, i % KEYS, &list[i / KEYS], sizeof *list);
    }
    insert_pushed(f);
    for (uint64_t key = 0; key < KEYS; key++)
        assert_sum(f, key, list, sizeof list);
}

/* List append, but for a fault that the test turns on and off. */
static struct faulty {
    enum fault {
        WORKS,
        FAILS,
        ASKS_TOO_MUCH,
    } fault;
    int releases;
} faulty;

static bool faulty_compose(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    const keel_diff_type *append = diff_type(DIFF_APPEND);
    switch (((struct faulty *)context)->fault) {
    case FAILS:
        return false;
    case ASKS_TOO_MUCH:
        return keel_diff_reserve(out, KEEL_MAX_RECORD_BYTES + 1) != NULL;
    default:
        /* The last call counts. */
        return keel_diff_reserve(out, 5000) && append->compose(append->context, out, older, newer);
    }
}

static bool is_empty(void *context, keel_datum diff)
{
    (void)context;
    return diff.size == 0;
}

static void count_release(void *context)
{
    ((struct faulty *)context)->releases++;
}

static void open_faulty(struct fixture *f)
{
    free_spine(f);
    faulty = (struct faulty){0};
    /* On the stack, since Keel copies it. */
    char name[] = "faulty";
    keel_diff_type type = {KEEL_DIFF_TYPE_DEFAULTS,   .name = name,
                           .compose = faulty_compose, .is_zero = is_empty,
                           .release = count_release,  .context = &faulty};
    open_spine(f, .shape.diff = &type);
    name[0] = '?';
    assert_string_equal(keel_spine_shape(f->spine)->diff->name, "faulty");
}

static void fail_a_merge_and_retry(struct fixture *f, enum fault fault, keel_status status)
{
    open_faulty(f);
    for (int batch = 0; batch < 2; batch++) {
        for (uint64_t key = 0; key < 100; key++)
            push_diff(f, key, batch ? "new" : "old", 3);
        insert_pushed(f);
    }
    allow_merging(f);
    faulty.fault = fault;
    assert_refused(status, keel_spine_compact(f->spine));
    assert_int_equal(spine_stats(f->spine).error, status);
    assert_int_equal(spine_stats(f->spine).updates, 200);

    faulty.fault = WORKS;
    assert_sum(f, 99, "oldnew", 6);
    assert_refused(status, keel_spine_compact(f->spine));
    assert_ok(keel_spine_retry(f->spine));
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 100);
    assert_sum(f, 99, "oldnew", 6);
}

static void a_failed_composition_fails_the_merge_and_loses_nothing(void **state)
{
    fail_a_merge_and_retry(*state, FAILS, KEEL_E_COMPOSE);
}

static void diffs_too_large_to_compose_stay_apart(void **state)
{
    struct fixture *f = *state;
    open_faulty(f);
    faulty.fault = ASKS_TOO_MUCH;
    for (int batch = 0; batch < 2; batch++) {
        push_diff(f, 1, batch ? "c" : "a", 1);
        push_diff(f, 1, batch ? "d" : "b", 1);
        insert_pushed(f);
    }
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 4);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    assert_refused(KEEL_E_LIMIT, keel_cursor_sum(&(keel_datum){0}, cursor, keel_tick(f->now)));
    keel_cursor_close(cursor);
    faulty.fault = WORKS;
    assert_sum(f, 1, "abcd", 4);
}

static void a_list_fills_records_beside_its_value_in_order(void **state)
{
    struct fixture *f = *state;
    const char *letters = "abcdefghijklmnopqrstuvwxyz";
    seam.record_bytes = 8;
    open_spine(f, .shape = {.val = KEEL_BYTES, .diff = diff_type(DIFF_APPEND)});
    for (const char *letter = letters; *letter; letter++) {
        assert_ok(try_push_one(f, keel_u64(1), keel_text("val"), keel_bytes(letter, 1)));
        insert_pushed(f);
        allow_merging(f);
    }
    compact(f);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_updates updates;
    assert_ok(keel_cursor_updates(&updates, cursor));
    assert_at_most(updates.count, 10);
    for (const keel_datum *diff = updates.diffs.bytes; updates.count--; letters += diff++->size) {
        assert_in_range(diff->size, 1, 5);
        assert_memory_equal(diff->data, letters, diff->size);
    }
    assert_string_equal(letters, "");
    keel_cursor_close(cursor);
}

static void a_failed_composition_fails_a_seal_or_read_and_loses_nothing(void **state)
{
    struct fixture *f = *state;
    open_faulty(f);
    push_diff(f, 1, "a", 1);
    push_diff(f, 1, "b", 1);
    keel_batch *batch = NULL;
    faulty.fault = FAILS;
    assert_refused(KEEL_E_COMPOSE, keel_batcher_seal(&batch, f->batcher, keel_at(1)));
    faulty.fault = WORKS;
    insert_pushed(f);
    push_diff(f, 1, "c", 1);
    insert_pushed(f);

    keel_query query = {KEEL_QUERY_DEFAULTS, .as_of = &(keel_time){{9}}};
    keel_cursor *plain = open_cursor(f->spine, NULL);
    keel_cursor *as_of = open_cursor(f->spine, &query);
    keel_datum sum;
    assert_ok(keel_cursor_step_key(as_of));
    faulty.fault = FAILS;
    assert_refused(KEEL_E_COMPOSE, keel_cursor_sum(&sum, plain, keel_tick(9)));
    assert_refused(KEEL_E_COMPOSE, keel_cursor_rewind(as_of));
    assert_false(keel_cursor_has_key(as_of));
    faulty.fault = WORKS;
    assert_ok(keel_cursor_rewind(as_of));
    assert_true(keel_cursor_has_val(as_of));
    keel_cursor_close(plain);
    keel_cursor_close(as_of);
    assert_sum(f, 1, "abc", 3);
}

static void a_type_is_released_once_after_its_last_batch(void **state)
{
    struct fixture *f = *state;
    open_faulty(f);
    push_diff(f, 1, "a", 1);
    keel_batch *batch = seal(f);
    free_spine(f);
    close_runtime(f);
    assert_int_equal(faulty.releases, 0);
    keel_batch_release(batch);
    assert_int_equal(faulty.releases, 1);
}

static void insert_random_diffs(struct fixture *f, enum diff_kind kind)
{
    keel_shape shape = {0};
    diff_set_shape(&shape, kind);
    open_spine(f, .shape = shape);
    struct rng rng = {kind};
    for (uint64_t i = 0; i < 400; i++) {
        _Alignas(int64_t) unsigned char diff[DIFF_RANDOM_BYTES];
        push_diff(f, i % 200 * 2 + i / 200, diff, diff_random(diff, kind, &rng));
        if (i % 200 == 199)
            insert_pushed(f);
    }
}

static void every_type_is_checked_or_counted_as_skipped(void **state)
{
    struct fixture *f = *state;
    for (enum diff_kind kind = 0; kind < DIFF_KINDS; kind++) {
        insert_random_diffs(f, kind);
        compact(f);
        keel_spine_stats stats = spine_stats(f->spine);
        assert_int_equal(stats.checks_passed, diff_has_sums(kind));
        assert_int_equal(stats.checks_skipped, !diff_has_sums(kind));
        assert_int_equal(walk(f->spine).first_batch.sum.known, diff_has_sums(kind));
    }
}

static void a_lost_row_is_caught_for_every_type_with_sums(void **state)
{
    struct fixture *f = *state;
    plant_bug(MUTANT_DROP_UPDATE);
    for (enum diff_kind kind = 0; diff_has_sums(kind); kind++) {
        insert_random_diffs(f, kind);
        allow_merging(f);
        assert_refused(KEEL_E_CHECK, keel_spine_compact(f->spine));
    }
}

static void floats_that_round_raise_no_alarm(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.diff = diff_type(DIFF_FLOAT));
    const double diffs[] = {1e30, 0.1, -1e30, 0.7, 1e-9};
    for (uint64_t i = 0; i < 500; i++) {
        push_diff(f, i % 7, &diffs[i % COUNT_OF(diffs)], sizeof(double));
        insert_pushed(f);
        allow_merging(f);
    }
    compact(f);
    keel_spine_stats stats = spine_stats(f->spine);
    assert_int_equal(stats.checks_failed, 0);
    assert_at_least(stats.checks_skipped, 1);
}

static void one_unknown_part_makes_the_total_unknown(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.diff = diff_type(DIFF_VARIABLE));
    unsigned char wide[KEEL_MAX_SUM_BYTES + 1];
    memset(wide, 1, sizeof wide);
    keel_batch *parts[2];
    for (size_t i = 0; i < 2; i++) {
        assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now = 0)));
        push_diff(f, i, wide, KEEL_MAX_SUM_BYTES + i);
        parts[i] = seal(f);
        assert_int_equal(describe(parts[i]).sum.known, i == 0);
    }
    keel_batch *batch = NULL;
    assert_ok(keel_batch_combine(&batch, parts, 2));
    keel_batch_release(parts[0]);
    keel_batch_release(parts[1]);
    assert_false(describe(batch).sum.known);
    assert_ok(keel_spine_insert(f->spine, batch));
    compact(f);
    assert_int_equal(spine_stats(f->spine).checks_passed, 0);
    assert_int_equal(spine_stats(f->spine).checks_skipped, 1);
}

static void a_bad_merge_is_refused_and_wakes_waiters(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1);
    open_spine(f, .name = "ledger");
    for (uint64_t i = 0; i < DUE_BATCHES; i++)
        insert(f, .first = i, .count = 200 / DUE_BATCHES, .step = DUE_BATCHES, .diff = 71);
    uint64_t first_input = walk(f->spine).first_batch.id;
    struct call *waiter = call_start(call_wait, f->spine);
    assert_eventually(call_is_asleep(waiter));

    plant_bug(MUTANT_DROP_UPDATE);
    allow_merging(f);
    assert_int_equal(call_join(waiter), KEEL_E_CHECK);
    assert_text_has(call_message(), "14200");
    assert_text_has(call_message(), "14129");
    assert_int_equal(walk(f->spine).first_batch.id, first_input);
    assert_int_equal(walk(f->spine).batches, DUE_BATCHES);
    assert_eventually(walk(f->spine).mergers == 0);
    assert_int_equal(spine_stats(f->spine).checks_failed, 1);
    assert_contents(f);

    push(f, .count = 10);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_CHECK, keel_spine_insert(f->spine, batch));
    assert_message_has("14129");
    assert_refused(KEEL_E_CHECK, keel_spine_try_insert(f->spine, batch));
    assert_refused(KEEL_E_CHECK, keel_spine_work(NULL, f->spine, 1, KEEL_WORK_OWED));
    assert_refused(KEEL_E_CHECK, keel_spine_settle(f->spine, KEEL_FOREVER));

    seam.mutant = MUTANT_NONE;
    assert_ok(keel_spine_retry(f->spine));
    assert_eventually(spine_stats(f->spine).batches == 1);
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_contents(f);
}

/* Whether the spine still has the right contents after a merge that `mutant` corrupts. */
static bool survives(struct fixture *f, enum mutant mutant, bool strong_check)
{
    open_spine(f, .strong_check = strong_check);
    insert(f, .first = 0, .count = 100, .step = 2, .diff = 1);
    insert(f, .first = 1, .count = 100, .step = 2, .diff = -1);
    allow_merging(f);
    plant_bug(mutant);
    assert_int_equal(keel_spine_compact(f->spine), strong_check ? KEEL_E_CHECK : KEEL_OK);
    seam.mutant = MUTANT_NONE;
    assert_int_equal(spine_stats(f->spine).batches, strong_check ? 2 : 1);
    return spine_hash(f->spine) == f->hash;
}

static void quiet_corruption(void **state)
{
    const enum mutant mutants[] = {MUTANT_ALTER_VALUE, MUTANT_SWAP_DIFFS, MUTANT_DROP_PAIR};
    for (size_t i = 0; i < COUNT_OF(mutants); i++) {
        assert_false(survives(*state, mutants[i], false));
        assert_true(survives(*state, mutants[i], true));
    }
}

static void the_strong_check_weighs_digests(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.diff = diff_type(DIFF_DIGEST), .strong_check = true);
    for (uint64_t i = 0; i < 20; i++) {
        push_diff(f, i % 10 * 2 + i / 10, (uint64_t[]){1, 2}, 2 * sizeof(uint64_t));
        if (i % 10 == 9)
            insert_pushed(f);
    }
    allow_merging(f);
    plant_bug(MUTANT_ALTER_VALUE);
    assert_refused(KEEL_E_CHECK, keel_spine_compact(f->spine));
}

static void an_advanced_time_may_pass_upper(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .strong_check = true);
    insert_interleaved(f, 2, 100);
    assert_ok(keel_hold_advance(f->hold, keel_at(1000), keel_at(2)));
    assert_ok(keel_spine_compact(f->spine));
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_updates updates;
    assert_ok(keel_cursor_updates(&updates, cursor));
    assert_int_equal(updates.times[0], 1000);
    keel_cursor_close(cursor);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(overflow),
        FIXTURE_TEST(a_vector_is_zero_only_when_every_lane_is),
        FIXTURE_TEST(a_list_grows_far_past_a_chunk_in_order),
        FIXTURE_TEST(parts_compose_by_time_and_then_by_writer),
        FIXTURE_TEST(order_survives_hundreds_of_batches_and_parts),
        FIXTURE_TEST(order_survives_a_large_batcher),
        FIXTURE_TEST(a_failed_composition_fails_the_merge_and_loses_nothing),
        FIXTURE_TEST(diffs_too_large_to_compose_stay_apart),
        FIXTURE_TEST(a_list_fills_records_beside_its_value_in_order),
        FIXTURE_TEST(a_failed_composition_fails_a_seal_or_read_and_loses_nothing),
        FIXTURE_TEST(a_type_is_released_once_after_its_last_batch),
        FIXTURE_TEST(every_type_is_checked_or_counted_as_skipped),
        FIXTURE_TEST(a_lost_row_is_caught_for_every_type_with_sums),
        FIXTURE_TEST(floats_that_round_raise_no_alarm),
        FIXTURE_TEST(one_unknown_part_makes_the_total_unknown),
        FIXTURE_TEST(a_bad_merge_is_refused_and_wakes_waiters),
        FIXTURE_TEST(quiet_corruption),
        FIXTURE_TEST(the_strong_check_weighs_digests),
        FIXTURE_TEST(an_advanced_time_may_pass_upper),
    };
    return run_tests_named(tests);
}
