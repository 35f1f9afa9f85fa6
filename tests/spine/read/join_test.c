/* The join call. The model checks its matches for every shape; these are its promises and edges. */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

/* What the steps of a join of 64-bit data came to. */
struct joined {
    uint64_t matches;
    uint64_t steps;
    uint64_t largest_step;
    uint64_t val_sum; /* Each of these weighs a match by its diff. */
    uint64_t time_sum;
    uint64_t probe_sum;
};

static keel_join *open_join(keel_spine *spine)
{
    keel_join *join = NULL;
    assert_ok(keel_join_open(&join, spine));
    return join;
}

static keel_status start(keel_join *join, keel_spine *spine, const uint64_t *keys, size_t count,
                         const keel_query *query)
{
    keel_snapshot *snapshot = take_snapshot(spine);
    keel_status status = keel_join_keys(join, snapshot, (keel_column){.u64 = keys}, count, query);
    keel_snapshot_release(snapshot);
    return status;
}

/* `keys` is NULL when a batch is joined. Returns whether there is more. */
static bool step(struct joined *joined, keel_join *join, const uint64_t *keys, size_t limit)
{
    keel_matches matches = {KEEL_MATCHES_INIT};
    assert_ok(keel_join_step(&matches, join, limit));
    const keel_updates *updates = &matches.updates;
    keys = keys ? keys : matches.probes.keys.u64;
    for (size_t i = 0; i < updates->count; i++) {
        uint64_t diff = (uint64_t)updates->diffs.i64[i];
        assert_int_equal(updates->keys.u64[i], keys[matches.probe[i]]);
        joined->val_sum += updates->vals.u64[i] * diff;
        joined->time_sum += updates->times[i] * diff;
        joined->probe_sum += matches.probe[i] * diff;
    }
    joined->matches += updates->count;
    joined->steps++;
    if (updates->count > joined->largest_step)
        joined->largest_step = updates->count;
    return matches.more;
}

static struct joined drain(keel_join *join, const uint64_t *keys, size_t limit)
{
    struct joined joined = {0};
    while (step(&joined, join, keys, limit)) {
    }
    return joined;
}

static uint64_t sum_below(uint64_t count)
{
    return count * (count - 1) / 2;
}

/* The caller frees them. */
static uint64_t *keys_below(size_t count)
{
    uint64_t *keys = heap_zeroed(count, sizeof *keys);
    for (size_t i = 0; i < count; i++)
        keys[i] = i;
    return keys;
}

/* What the values of a span's keys below `count` add up to. */
static uint64_t span_val_sum(uint64_t count)
{
    uint64_t sum = 0;
    for (uint64_t key = 0; key < count; key++)
        sum += rng_mix(~key);
    return sum;
}

static void each_probe_gets_every_match_unconsolidated(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "orders");
    push_columns(f, (uint64_t[]){0, 5, 5, UINT64_MAX}, (uint64_t[]){1, 10, 100, 1000},
                 (int64_t[]){1, 1, 2, 1}, 4);
    insert_pushed(f);
    push_columns(f, (uint64_t[]){5}, (uint64_t[]){10}, (int64_t[]){-1}, 1);
    insert_pushed(f);
    const uint64_t keys[] = {5, 4, UINT64_MAX, 5, 0, 6};
    keel_join *join = open_join(f->spine);
    assert_ok(start(join, f->spine, keys, 6, NULL));
    struct joined joined = drain(join, keys, 0);
    assert_int_equal(joined.matches, 3 + 1 + 3 + 1);
    assert_int_equal(joined.val_sum, 200 + 1000 + 200 + 1);
    assert_int_equal(joined.probe_sum, 2 * 0 + 2 + 2 * 3 + 4);
    assert_int_equal(joined.time_sum, (uint64_t)-2);

    assert_ok(start(join, f->spine, NULL, 0, NULL));
    assert_int_equal(drain(join, keys, 0).matches, 0);
    keel_join_close(join);
}

static keel_column one_cell(keel_kind kind, const keel_datum *datum)
{
    return kind == KEEL_U64 ? (keel_column){.u64 = &datum->u64} : (keel_column){.bytes = datum};
}

static void assert_cell(keel_column column, keel_datum wanted)
{
    assert_int_equal(wanted.data ? column.bytes[0].size : column.u64[0], wanted.u64);
    if (wanted.data)
        assert_memory_equal(column.bytes[0].data, wanted.data, wanted.size);
}

static void join_one_update(struct fixture *f, keel_shape shape, enum diff_kind kind)
{
    keel_datum key = shape.key == KEEL_U64 ? keel_u64(41) : keel_text("key");
    keel_datum val = shape.val == KEEL_U64 ? keel_u64(42) : keel_text("value");
    shape.key_size = shape.key == KEEL_FIXED ? key.size : 0;
    shape.val_size = shape.val == KEEL_FIXED ? val.size : 0;
    diff_set_shape(&shape, kind);
    open_spine(f, .shape = shape);
    keel_join *join = NULL;
    if (diff_is_ordered(kind)) {
        assert_refused(KEEL_E_ARGUMENT, keel_join_open(&join, f->spine));
        assert_message_has("do not commute");
        return;
    }
    int64_t lanes[DIFF_RANDOM_BYTES / sizeof(int64_t)];
    keel_datum diff = keel_bytes(lanes, 0);
    for (struct rng rng = {1}; diff.size == 0 || diff_vanishes(diff, kind);)
        diff.size = diff_random((unsigned char *)lanes, kind, &rng);
    const uint64_t time[KEEL_MAX_TIME_DIMS] = {1, 2, 3, 4};
    keel_updates update = {.count = 1, .keys = one_cell(shape.key, &key), .times = time};
    update.vals = shape.val == KEEL_NONE ? (keel_column){0} : one_cell(shape.val, &val);
    update.diffs = shape.diff ? (keel_column){.bytes = &diff} : (keel_column){.i64 = lanes};
    assert_ok(keel_batcher_push(f->batcher, &update));
    f->now = 1;
    insert_pushed(f);

    join = open_join(f->spine);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    for (int of_batch = 0; of_batch < 2; of_batch++) {
        keel_matches matches = {KEEL_MATCHES_INIT};
        assert_ok(of_batch ? keel_join_batch(join, snapshot, keel_snapshot_batch(snapshot, 0), NULL)
                           : keel_join_keys(join, snapshot, update.keys, 1, NULL));
        assert_ok(keel_join_step(&matches, join, 0));
        assert_int_equal(matches.probe[0], 0);
        assert_int_equal(matches.probes.count, of_batch);
        for (int side = 0; side <= of_batch; side++) {
            const keel_updates *got = side ? &matches.probes : &matches.updates;
            assert_int_equal(got->count, 1);
            assert_cell(got->keys, key);
            if (shape.val != KEEL_NONE)
                assert_cell(got->vals, val);
            assert_memory_equal(got->times, time, shape.time_dims * sizeof *time);
            if (shape.diff)
                assert_cell(got->diffs, diff);
            else
                assert_memory_equal(got->diffs.i64, lanes, diff.size);
        }
    }
    keel_snapshot_release(snapshot);
    keel_join_close(join);
}

static void every_shape_comes_back_in_its_columns(void **state)
{
    for (enum diff_kind diff = 0; diff < DIFF_KINDS; diff++)
        for (unsigned dims = 1; dims <= (diff_is_ordered(diff) ? 1 : KEEL_MAX_TIME_DIMS); dims++)
            for (unsigned kinds = 0; kinds < 3 * 4; kinds++)
                join_one_update(*state, (keel_shape){kinds % 3, kinds / 3, .time_dims = dims},
                                diff);
}

/* Key 7 has `rows` values at each of the times from 0 to 5. */
static void check_time_bounds(struct fixture *f, keel_join *join, uint64_t rows)
{
    const keel_time three = keel_tick(3);
    const struct {
        keel_query query;
        uint64_t rounds, time_sum;
    } cases[] = {
        {{KEEL_QUERY_DEFAULTS}, 6, 15},
        {{KEEL_QUERY_DEFAULTS, .from = keel_at(4)}, 2, 4 + 5},
        {{KEEL_QUERY_DEFAULTS, .to = keel_at(3)}, 3, 0 + 1 + 2},
        {{KEEL_QUERY_DEFAULTS, .from = keel_at(2), .to = keel_at(4)}, 2, 2 + 3},
        {{KEEL_QUERY_DEFAULTS, .from = keel_at(4), .to = keel_at(2)}, 0, 0},
        {{KEEL_QUERY_DEFAULTS, .as_of = &three}, 4, 12},
        {{KEEL_QUERY_DEFAULTS, .as_of = &three, .from = keel_at(2)}, 2, 6},
    };
    const uint64_t key = 7;
    for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
        keel_query query = cases[i].query;
        assert_ok(start(join, f->spine, &key, 1, &query));
        memset(&query, 0xff, sizeof query); /* It was copied. */
        struct joined joined = drain(join, &key, 0);
        assert_int_equal(joined.matches, cases[i].rounds * rows);
        assert_int_equal(joined.time_sum, cases[i].time_sum * rows);
    }
}

static void a_query_bounds_the_times(void **state)
{
    struct fixture *f = *state;
    const uint64_t key = 7;
    const keel_query through = {KEEL_QUERY_DEFAULTS, .through = keel_at(2)};
    for (uint64_t rows = 1; rows <= 1000; rows *= 10) {
        open_spine(f, .name = "history");
        for (uint64_t round = 0; round < 6; round++)
            insert(f, .first = round, .step = 6, .count = rows, .one_key = true);
        keel_join *join = open_join(f->spine);
        check_time_bounds(f, join, rows);
        assert_ok(start(join, f->spine, &key, 1, &through));
        assert_int_equal(drain(join, &key, 0).matches, 2 * rows);

        assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_at(6)));
        assert_ok(keel_spine_compact(f->spine));
        check_time_bounds(f, join, rows);
        assert_refused(KEEL_E_COMPACTED, start(join, f->spine, &key, 1, &through));

        insert(f, .first = 6 * rows, .count = 1, .one_key = true);
        compact(f);
        assert_ok(start(join, f->spine, &key, 1, NULL));
        assert_int_equal(drain(join, &key, 0).time_sum, 7 * (6 * rows + 1));
        keel_join_close(join);
    }
}

static void a_hot_key_comes_in_bounded_steps(void **state)
{
    struct fixture *f = *state;
    const uint64_t rows = SCALED(1000000);
    const uint64_t keys[] = {6, 7, 8};
    open_spine(f, .name = "hot");
    insert(f, .count = rows / 2, .step = 2, .one_key = true);
    insert(f, .first = 1, .count = rows / 2, .step = 2, .one_key = true);
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_at(2)));
    assert_ok(keel_spine_compact(f->spine));
    keel_join *join = open_join(f->spine);
    const size_t limits[] = {7, 100, 0, KEEL_MAX_JOIN_STEP + 1, SIZE_MAX};
    for (size_t i = 0; i < sizeof limits / sizeof *limits; i++) {
        assert_ok(start(join, f->spine, keys, 3, NULL));
        struct joined joined = drain(join, keys, limits[i]);
        assert_int_equal(joined.matches, rows);
        assert_int_equal(joined.val_sum, sum_below(rows));
        assert_int_equal(joined.largest_step, i < 2 ? limits[i] : KEEL_MAX_JOIN_STEP);
    }

    /* Rows that are read and left out count against the limit too. */
    keel_query query = {KEEL_QUERY_DEFAULTS, .from = keel_at(1)};
    assert_ok(start(join, f->spine, keys, 3, &query));
    struct joined joined = drain(join, keys, 100);
    assert_int_equal(joined.matches, rows / 2);
    assert_at_least(joined.steps, rows / 100);
    keel_join_close(join);
}

static void absent_keys_come_in_bounded_steps(void **state)
{
    struct fixture *f = *state;
    const size_t count = 50000;
    uint64_t *keys = keys_below(count);
    open_spine(f, .name = "elsewhere");
    insert(f, .first = count, .count = 100);
    keel_join *join = open_join(f->spine);
    assert_ok(start(join, f->spine, keys, count, NULL));
    struct joined joined = drain(join, keys, 1000);
    assert_int_equal(joined.matches, 0);
    assert_at_least(joined.steps, count / 2000);
    keel_join_close(join);
    free(keys);
}

static void no_key_and_no_step_allocates(void **state)
{
    struct fixture *f = *state;
    const size_t count = 40000;
    uint64_t *keys = keys_below(count);
    open_spine(f, .name = "large");
    insert_interleaved(f, 4, count / 4);
    keel_join *join = open_join(f->spine);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    for (int of_batch = 0; of_batch < 2; of_batch++) {
        uint64_t before = counter_requests();
        assert_ok(of_batch ? keel_join_batch(join, snapshot, keel_snapshot_batch(snapshot, 0), NULL)
                           : start(join, f->spine, keys, count, NULL));
        assert_at_most(counter_requests() - before, 8);
        before = counter_requests();
        assert_int_equal(drain(join, of_batch ? NULL : keys, 0).matches,
                         of_batch ? count / 4 : count);
        assert_int_equal(counter_requests(), before);
    }
    keel_snapshot_release(snapshot);
    keel_join_close(join);
    free(keys);
}

static void a_join_may_be_stopped_or_replaced(void **state)
{
    struct fixture *f = *state;
    uint64_t *keys = keys_below(1000);
    open_spine(f, .name = "stopped");
    insert_interleaved(f, 2, 500);
    keel_join *join = open_join(f->spine);
    assert_int_equal(drain(join, keys, 0).matches, 0);
    size_t idle = usage_of_spine(f->spine).pinned.size;

    struct joined joined = {0};
    assert_ok(start(join, f->spine, keys, 1000, NULL));
    assert_true(step(&joined, join, keys, 10));
    assert_ok(start(join, f->spine, keys, 20, NULL));
    assert_int_equal(drain(join, keys, 3).val_sum, span_val_sum(20));

    assert_ok(start(join, f->spine, keys, 1000, NULL));
    assert_true(step(&joined, join, keys, 10));
    compact(f);
    assert_at_least(usage_of_spine(f->spine).pinned.size, idle + 1000 * sizeof(uint64_t));
    keel_join_stop(join);
    free(keys);
    assert_int_equal(usage_of_spine(f->spine).pinned.size, idle);
    joined = drain(join, NULL, 0);
    assert_int_equal(joined.matches, 0);
    assert_int_equal(joined.steps, 1);
    keel_join_close(join);
}

/* One join is resumed across all the stages of a merge, and another begins at each. */
static void a_join_goes_on_through_a_merge_and_a_close(void **state)
{
    struct fixture *f = *state;
    const size_t count = 4000;
    uint64_t *keys = keys_below(count);
    seam.chunk_rows = 64;
    seam.slice_rows = 256;
    seam.stage_bytes = 4096;
    open_spine(f, .name = "merging");
    insert_due(f, count);
    keel_join *slow = open_join(f->spine);
    keel_join *quick = open_join(f->spine);
    struct joined joined = {0};
    assert_ok(start(slow, f->spine, keys, count, NULL));
    allow_merging(f);
    unsigned partly_merged = 0;
    while (spine_stats(f->spine).runs > 1) {
        work(f->spine, 1);
        keel_spine_stats stats = spine_stats(f->spine);
        partly_merged += stats.batches == 1 && stats.runs > 1;
        assert_true(step(&joined, slow, keys, 10));
        assert_ok(start(quick, f->spine, keys, count, NULL));
        assert_int_equal(drain(quick, keys, 0).val_sum, span_val_sum(count));
    }
    assert_at_least(partly_merged, 1);
    free_spine(f);
    close_runtime(f);
    while (step(&joined, slow, keys, 0)) {
    }
    assert_int_equal(joined.val_sum, span_val_sum(count));
    assert_int_equal(joined.probe_sum, sum_below(count));
    keel_join_close(slow);
    keel_join_close(quick);
    free(keys);
}

static void each_row_of_each_run_of_a_batch_is_a_probe(void **state)
{
    struct fixture *f = *state;
    const uint64_t rows = 5000;
    open_spine(f, .name = "self");
    keel_batch *parts[3];
    for (size_t i = 0; i < 3; i++) {
        assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now = 0)));
        push(f, .count = i == 1 ? 5 : rows);
        parts[i] = seal(f);
    }
    keel_batch *probes = NULL;
    assert_ok(keel_batch_combine(&probes, parts, 3));
    assert_ok(keel_spine_insert(f->spine, parts[0]));
    keel_batch_release(parts[1]);
    keel_batch_release(parts[2]);
    keel_batch *empty = seal(f);

    keel_join *join = open_join(f->spine);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_ok(keel_join_batch(join, snapshot, probes, NULL));
    keel_batch_release(probes);
    assert_int_equal(drain(join, NULL, 300).val_sum, 2 * span_val_sum(rows) + span_val_sum(5));
    assert_ok(keel_join_batch(join, snapshot, empty, NULL));
    assert_int_equal(drain(join, NULL, 0).matches, 0);
    keel_batch_release(empty);
    keel_snapshot_release(snapshot);
    keel_join_close(join);
}

static void probes_may_have_another_shape(void **state)
{
    struct fixture *f = *state;
    const char *const words[] = {"", "ab", "abc", "abcd", "xyz"};
    int64_t one = 1;
    keel_shape ordered = {.key = KEEL_BYTES, .val = KEEL_NONE};
    diff_set_shape(&ordered, DIFF_APPEND);
    open_spine(f, .shape = ordered);
    f->now = 9;
    for (size_t i = 0; i < 5; i++)
        assert_ok(try_push_one(f, keel_text(words[i]), keel_u64(0), keel_text("diff")));
    keel_batch *probes = seal(f);
    open_spine(f, .name = "integers");
    keel_join *join = open_join(f->spine);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_refused(KEEL_E_ARGUMENT, keel_join_batch(join, snapshot, probes, NULL));
    assert_message_has("only one has integer keys");
    keel_snapshot_release(snapshot);
    keel_join_close(join);

    open_spine(f, .shape = {.key = KEEL_FIXED, .key_size = 3});
    assert_ok(try_push_one(f, keel_text("abc"), keel_u64(1), keel_bytes(&one, sizeof one)));
    assert_ok(try_push_one(f, keel_bytes("ab", 3), keel_u64(2), keel_bytes(&one, sizeof one)));
    insert_pushed(f);
    join = open_join(f->spine);
    snapshot = take_snapshot(f->spine);
    assert_ok(keel_join_batch(join, snapshot, probes, NULL));
    keel_snapshot_release(snapshot);
    keel_batch_release(probes);
    free_spine(f);
    keel_matches matches = {KEEL_MATCHES_INIT};
    assert_ok(keel_join_step(&matches, join, 0));
    assert_false(matches.more);
    assert_int_equal(matches.updates.count, 1);
    assert_cell(matches.updates.keys, keel_text("abc"));
    assert_int_equal(matches.probe[0], 2);
    assert_int_equal(matches.probes.times[2], 9);
    assert_cell(matches.probes.diffs, keel_text("diff"));
    keel_join_close(join);
}

static void bad_arguments_are_refused(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "other");
    keel_snapshot *other = take_snapshot(f->spine);
    open_spine(f, .name = "own");
    insert(f, .count = 10);
    keel_snapshot *own = take_snapshot(f->spine);
    keel_join *join = open_join(f->spine);
    const uint64_t key = 3;
    const keel_column keys = {.u64 = &key};
    const keel_datum bound = keel_u64(1);
    keel_matches matches = {KEEL_MATCHES_INIT};
    assert_refused(KEEL_E_ARGUMENT, keel_join_open(NULL, f->spine));
    assert_refused(KEEL_E_ARGUMENT, keel_join_open(&join, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_keys(NULL, own, keys, 1, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_keys(join, NULL, keys, 1, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_keys(join, other, keys, 1, NULL));
    assert_message_has("\"own\"");
    assert_refused(KEEL_E_ARGUMENT, keel_join_keys(join, own, (keel_column){0}, 1, NULL));
    assert_refused(KEEL_E_ARGUMENT,
                   keel_join_keys(join, own, (keel_column){.bytes = &bound}, 1, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_keys(join, own, keys, 1, &(keel_query){0}));
    keel_query query = {KEEL_QUERY_DEFAULTS, .key_from = &bound};
    assert_refused(KEEL_E_ARGUMENT, keel_join_keys(join, own, keys, 1, &query));
    query = (keel_query){KEEL_QUERY_DEFAULTS, .through = keel_at(2)};
    assert_refused(KEEL_E_FRONTIER, keel_join_keys(join, own, keys, 1, &query));
    assert_refused(KEEL_E_ARGUMENT, keel_join_batch(NULL, own, keel_snapshot_batch(own, 0), NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_batch(join, NULL, keel_snapshot_batch(own, 0), NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_batch(join, own, NULL, NULL));

    assert_ok(keel_join_keys(join, own, keys, 1, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_join_step(NULL, join, 0));
    assert_refused(KEEL_E_ARGUMENT, keel_join_step(&matches, NULL, 0));
    assert_refused(KEEL_E_ARGUMENT, keel_join_step(&(keel_matches){0}, join, 0));
    assert_refused(KEEL_E_ARGUMENT,
                   keel_join_step(&(keel_matches){.struct_size = SIZE_MAX}, join, 0));
    assert_int_equal(drain(join, &key, 0).matches, 1);
    keel_join_stop(NULL);
    keel_join_close(NULL);
    keel_join_close(join);
    keel_snapshot_release(own);
    keel_snapshot_release(other);
}

/* Not even by a host that looks only at the matches, as the header's loop does. */
static void a_refused_join_is_not_taken_for_the_one_before(void **state)
{
    struct fixture *f = *state;
    const uint64_t keys[] = {1, 2, 3};
    open_spine(f, .name = "refused");
    insert(f, .count = 10);
    keel_join *join = open_join(f->spine);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_matches matches = {KEEL_MATCHES_INIT};
    for (int way = 0; way < 4; way++) {
        assert_ok(start(join, f->spine, keys, 3, NULL));
        assert_ok(keel_join_step(&matches, join, 1));
        assert_true(matches.more);
        keel_snapshot *given = way % 2 ? NULL : snapshot;
        assert_refused(KEEL_E_ARGUMENT, way < 2
                                            ? keel_join_keys(join, given, (keel_column){0}, 1, NULL)
                                            : keel_join_batch(join, given, NULL, NULL));
        for (int again = 0; again < 2; again++) {
            assert_refused(KEEL_E_ARGUMENT, keel_join_step(&matches, join, 0));
            assert_int_equal(matches.updates.count, 0);
            assert_false(matches.more);
        }
    }
    keel_join_stop(join);
    assert_ok(keel_join_step(&matches, join, 0));
    keel_snapshot_release(snapshot);
    keel_join_close(join);
}

static void members_of_a_later_release_are_zeroed(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "later");
    keel_join *join = open_join(f->spine);
    struct {
        keel_matches known;
        uint64_t unknown;
    } later = {{.struct_size = sizeof later}, 99};
    assert_ok(keel_join_step(&later.known, join, 0));
    assert_int_equal(later.known.struct_size, sizeof later.known);
    assert_int_equal(later.unknown, 0);
    keel_join_close(join);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(each_probe_gets_every_match_unconsolidated),
        FIXTURE_TEST(every_shape_comes_back_in_its_columns),
        FIXTURE_TEST(a_query_bounds_the_times),
        FIXTURE_TEST(a_hot_key_comes_in_bounded_steps),
        FIXTURE_TEST(absent_keys_come_in_bounded_steps),
        FIXTURE_TEST(no_key_and_no_step_allocates),
        FIXTURE_TEST(a_join_may_be_stopped_or_replaced),
        FIXTURE_TEST(a_join_goes_on_through_a_merge_and_a_close),
        FIXTURE_TEST(each_row_of_each_run_of_a_batch_is_a_probe),
        FIXTURE_TEST(probes_may_have_another_shape),
        FIXTURE_TEST(bad_arguments_are_refused),
        FIXTURE_TEST(a_refused_join_is_not_taken_for_the_one_before),
        FIXTURE_TEST(members_of_a_later_release_are_zeroed),
    };
    return run_tests_named(tests);
}
