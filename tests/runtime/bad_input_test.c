/* Bad input gets a status and a message, and changes nothing. */
#include "tests/support/diffs.h"
#include "tests/support/fixture/fixture.h"

#define assert_bad(call) assert_refused(KEEL_E_ARGUMENT, call)

static keel_batch *empty_batch(keel_spine *spine, keel_frontier lower, keel_frontier upper)
{
    keel_batcher *batcher = NULL;
    keel_batch *batch = NULL;
    assert_ok(keel_batcher_open(&batcher, spine));
    assert_ok(keel_batcher_reset(batcher, lower));
    assert_ok(keel_batcher_seal(&batch, batcher, upper));
    keel_batcher_close(batcher);
    return batch;
}

/* Shows that the spine, its batcher and its hold still work, and have only what they were given. */
static void assert_unharmed(struct fixture *f)
{
    insert(f, .count = 10);
    compact(f);
    assert_contents(f);
}

static void a_gap_or_an_overlap(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 41, 10);
    const uint64_t lowers[] = {0, 40, 42};
    for (size_t i = 0; i < COUNT_OF(lowers); i++) {
        keel_batch *batch = empty_batch(f->spine, keel_at(lowers[i]), keel_at(50));
        assert_refused(KEEL_E_FRONTIER, keel_spine_insert(f->spine, batch));
        assert_message_has("41");
        assert_refused(KEEL_E_FRONTIER, keel_spine_try_insert(f->spine, batch));
        keel_batch_release(batch);
    }
    assert_int_equal(spine_stats(f->spine).inserted_batches, 41);
    assert_unharmed(f);
}

static void the_same_batch_twice(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    push(f, .count = 10);
    keel_batch *batch = seal(f);
    assert_ok(keel_spine_insert(f->spine, keel_batch_retain(batch)));
    assert_refused(KEEL_E_FRONTIER, keel_spine_insert(f->spine, batch));
    keel_batch_release(batch);
    assert_unharmed(f);
}

static void a_time_before_the_sealed_frontier(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 5, 10);
    push(f, .count = 3);
    const uint64_t keys[] = {1, 2, 3};
    keel_updates updates = {3, {.u64 = keys}, {.u64 = keys}, .times = (uint64_t[]){5, 9, 4}};
    assert_refused(KEEL_E_FRONTIER, keel_batcher_push(f->batcher, &updates));
    updates.times = NULL;
    updates.time = keel_tick(4);
    assert_refused(KEEL_E_FRONTIER, keel_batcher_push(f->batcher, &updates));
    assert_int_equal(keel_batcher_pending(f->batcher), 3);
    assert_unharmed(f);
}

static void a_frontier_moved_back(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 5, 10);
    push(f, .count = 3);
    keel_batch *batch = NULL;
    assert_refused(KEEL_E_FRONTIER, keel_batcher_seal(&batch, f->batcher, keel_at(4)));
    assert_null(batch);

    assert_ok(keel_hold_advance(f->hold, keel_at(3), keel_at(3)));
    assert_refused(KEEL_E_FRONTIER, keel_hold_advance(f->hold, keel_at(2), keel_at(5)));
    assert_refused(KEEL_E_FRONTIER, keel_hold_advance(f->hold, keel_at(5), keel_at(2)));
    assert_ok(keel_hold_advance(f->hold, keel_at(3), keel_at(3)));
    keel_hold *hold = NULL;
    assert_refused(KEEL_E_COMPACTED,
                   keel_hold_open_at(&hold, f->spine, "h", keel_at(2), keel_at(3)));
    assert_refused(KEEL_E_COMPACTED,
                   keel_hold_open_at(&hold, f->spine, "h", keel_at(3), keel_at(2)));
    assert_int_equal(spine_stats(f->spine).holds, 1);
    assert_unharmed(f);
}

static void a_frontier_moved_sideways(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .shape.time_dims = 2);
    keel_frontier here = {1, NULL, {{2, 2}}};
    keel_frontier beside = {1, NULL, {{9, 1}}};
    keel_batch *batch = NULL;
    assert_ok(keel_batcher_seal(&batch, f->batcher, here));
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_ok(keel_hold_advance(f->hold, here, here));
    assert_refused(KEEL_E_FRONTIER, keel_batcher_seal(&batch, f->batcher, beside));
    assert_refused(KEEL_E_FRONTIER, keel_hold_advance(f->hold, beside, here));
    const uint64_t key = 1;
    keel_updates update = {1, {.u64 = &key}, {.u64 = &key}, .time = beside.first};
    assert_refused(KEEL_E_FRONTIER, keel_batcher_push(f->batcher, &update));
}

static void ignore_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)context;
    (void)index;
    (void)updates;
}

/* A cursor and a lookup refuse it alike. */
static void assert_query_refused(struct fixture *f, keel_status status, keel_query query)
{
    query.struct_size = sizeof query;
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_cursor *cursor = NULL;
    keel_column key = {.u64 = &(uint64_t){1}};
    assert_refused(status, keel_cursor_open(&cursor, snapshot, &query));
    assert_null(cursor);
    assert_refused(status, keel_snapshot_lookup(snapshot, key, 1, &query, ignore_updates, NULL));
    keel_snapshot_release(snapshot);
}

static void a_read_of_what_was_compacted(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 8, 10);
    assert_ok(keel_hold_advance(f->hold, keel_at(4), keel_at(8)));
    assert_ok(keel_spine_compact(f->spine));
    keel_frontier since = keel_at(4);
    keel_frontier inside = keel_at(6);
    assert_query_refused(f, KEEL_E_COMPACTED, (keel_query){.as_of = &(keel_time){{3}}});
    assert_query_refused(f, KEEL_E_COMPACTED, (keel_query){.through = inside});
    assert_query_refused(f, KEEL_E_COMPACTED, (keel_query){.from = since});
    assert_query_refused(f, KEEL_E_COMPACTED, (keel_query){.to = since});

    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_datum sum;
    int64_t count = 0;
    assert_refused(KEEL_E_COMPACTED, keel_cursor_sum(&sum, cursor, keel_tick(3)));
    assert_refused(KEEL_E_COMPACTED, keel_cursor_count(&count, cursor, keel_tick(3)));
    assert_ok(keel_cursor_count(&count, cursor, keel_tick(4)));
    assert_int_equal(count, 1);
    keel_cursor_close(cursor);
}

static void an_insert_after_close(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 10);
    keel_batch *batch = seal(f);
    assert_ok(keel_spine_finish(f->spine));
    assert_refused(KEEL_E_CLOSED, keel_spine_insert(f->spine, batch));
    assert_refused(KEEL_E_CLOSED, keel_spine_try_insert(f->spine, batch));
    keel_batch_release(batch);
    compact(f);
    assert_int_equal(spine_stats(f->spine).merges, 1);
    assert_contents(f);
}

static void calls_after_the_runtime_closed(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 10);
    close_runtime(f);
    allow_merging(f);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_CLOSED, keel_spine_insert(f->spine, batch));
    assert_refused(KEEL_E_CLOSED, keel_spine_work(NULL, f->spine, 1, KEEL_WORK_OWED));
    assert_refused(KEEL_E_CLOSED, keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_refused(KEEL_E_CLOSED, keel_spine_compact(f->spine));
    assert_refused(KEEL_E_CLOSED, keel_spine_wait(f->spine, keel_tick(9), KEEL_FOREVER));
    keel_batch_release(batch);
    assert_contents(f);

    keel_spine_close(f->spine);
    f->spine = NULL;
    assert_refused(KEEL_E_CLOSED, keel_hold_advance(f->hold, keel_at(9), keel_at(9)));
}

static void null_arguments_to_the_runtime(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    keel_spine *spine = NULL;
    keel_batch *batch = empty_batch(f->spine, keel_at(0), keel_at(1));
    keel_usage usage = {KEEL_USAGE_INIT};
    keel_allowance allowance = {KEEL_ALLOWANCE_INIT};
    keel_runtime_stats stats = {KEEL_RUNTIME_STATS_INIT};
    assert_bad(keel_runtime_open(NULL, NULL));
    assert_bad(keel_spine_open(NULL, f->runtime, NULL));
    assert_bad(keel_spine_open(&spine, NULL, NULL));
    assert_bad(keel_spine_finish(NULL));
    assert_bad(keel_spine_insert(NULL, batch));
    assert_bad(keel_spine_insert(f->spine, NULL));
    assert_bad(keel_spine_try_insert(NULL, batch));
    assert_bad(keel_spine_try_insert(f->spine, NULL));
    assert_bad(keel_spine_work(NULL, NULL, 1, KEEL_WORK_OWED));
    assert_bad(keel_spine_work(NULL, f->spine, 1, (keel_effort)7));
    assert_bad(keel_runtime_work(NULL, NULL, 1, KEEL_WORK_OWED));
    assert_bad(keel_runtime_work(NULL, f->runtime, 1, (keel_effort)7));
    assert_bad(keel_spine_settle(NULL, 0));
    assert_bad(keel_spine_compact(NULL));
    assert_bad(keel_spine_wait(NULL, keel_tick(0), 0));
    assert_bad(keel_spine_retry(NULL));
    assert_bad(keel_runtime_map_spines(f->runtime, NULL, NULL));
    assert_bad(keel_runtime_get_stats(NULL, f->runtime));
    assert_bad(keel_runtime_get_stats(&stats, NULL));
    assert_bad(keel_runtime_get_usage(NULL, f->runtime));
    assert_bad(keel_runtime_get_usage(&usage, NULL));
    assert_bad(keel_runtime_get_allowance(NULL, f->runtime));
    assert_bad(keel_runtime_get_allowance(&allowance, NULL));
    assert_bad(keel_batch_get_allowance(NULL, batch));
    assert_bad(keel_batch_get_allowance(&allowance, NULL));
    keel_batch_release(batch);
    assert_unharmed(f);
}

static void null_arguments_to_a_spine(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    keel_batch *batch = empty_batch(f->spine, keel_at(0), keel_at(1));
    keel_batch *out = NULL;
    keel_batcher *batcher = NULL;
    keel_hold *hold = NULL;
    assert_bad(keel_batch_get_info(NULL, batch));
    assert_bad(keel_batch_get_info(&(keel_batch_info){KEEL_BATCH_INFO_INIT}, NULL));
    assert_bad(keel_batch_combine(NULL, &batch, 1));
    assert_bad(keel_batch_combine(&out, NULL, 1));
    assert_bad(keel_batch_combine(&out, &batch, 0));
    assert_bad(keel_batch_combine(&out, (keel_batch *[]){batch, NULL}, 2));
    assert_bad(keel_batcher_open(NULL, f->spine));
    assert_bad(keel_batcher_open(&batcher, NULL));
    assert_bad(keel_batcher_push(NULL, &(keel_updates){0}));
    assert_bad(keel_batcher_push(f->batcher, NULL));
    assert_bad(keel_batcher_seal(NULL, f->batcher, keel_at(1)));
    assert_bad(keel_batcher_seal(&out, NULL, keel_at(1)));
    assert_bad(keel_batcher_reset(NULL, keel_at(1)));
    assert_bad(keel_hold_open(NULL, f->spine, "h"));
    assert_bad(keel_hold_open(&hold, NULL, "h"));
    assert_bad(keel_hold_open_at(NULL, f->spine, "h", keel_at(0), keel_at(0)));
    assert_bad(keel_hold_open_at(&hold, NULL, "h", keel_at(0), keel_at(0)));
    assert_bad(keel_hold_advance(NULL, keel_at(0), keel_at(0)));
    assert_bad(keel_spine_map_batches(f->spine, NULL, NULL));
    assert_bad(keel_spine_map_mergers(f->spine, NULL, NULL));
    assert_bad(keel_spine_map_holds(f->spine, NULL, NULL));
    assert_bad(keel_spine_walk(NULL, NULL, NULL, NULL));
    assert_bad(keel_spine_view_merger(NULL, f->spine, 1));
    assert_bad(keel_spine_view_merger(&out, NULL, 1));
    assert_bad(keel_spine_get_usage(NULL, f->spine));
    assert_bad(keel_spine_get_usage(&(keel_usage){KEEL_USAGE_INIT}, NULL));
    assert_bad(keel_spine_get_peaks(NULL, f->spine));
    assert_bad(keel_spine_get_peaks(&(keel_usage){KEEL_USAGE_INIT}, NULL));
    assert_bad(keel_spine_get_stats(NULL, f->spine));
    assert_bad(keel_spine_get_stats(&(keel_spine_stats){KEEL_SPINE_STATS_INIT}, NULL));
    keel_batch_release(batch);
    assert_unharmed(f);
}

static void null_arguments_to_a_read(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .first = 5, .count = 10);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *batch = keel_snapshot_batch(snapshot, 0);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_snapshot *no_snapshot = NULL;
    keel_cursor *no_cursor = NULL;
    keel_column key = {.u64 = &(uint64_t){5}};
    assert_bad(keel_snapshot_take(NULL, f->spine));
    assert_bad(keel_snapshot_take(&no_snapshot, NULL));
    assert_bad(keel_snapshot_refresh(NULL));
    assert_bad(keel_snapshot_refresh(&no_snapshot));
    assert_bad(keel_cursor_open(NULL, snapshot, NULL));
    assert_bad(keel_cursor_open(&no_cursor, NULL, NULL));
    assert_bad(keel_cursor_open_batch(NULL, batch, NULL));
    assert_bad(keel_cursor_open_batch(&no_cursor, NULL, NULL));
    assert_bad(keel_cursor_step_key(NULL));
    assert_bad(keel_cursor_seek_key(NULL, keel_u64(0)));
    assert_bad(keel_cursor_rewind(NULL));
    assert_bad(keel_cursor_step_val(NULL));
    assert_bad(keel_cursor_seek_val(NULL, keel_u64(0)));
    assert_bad(keel_cursor_rewind_vals(NULL));
    assert_bad(keel_cursor_updates(NULL, cursor));
    assert_bad(keel_cursor_updates(&(keel_updates){0}, NULL));
    assert_bad(keel_cursor_read(NULL, cursor));
    assert_bad(keel_cursor_read(&(keel_updates){0}, NULL));
    assert_bad(keel_cursor_sum(NULL, cursor, keel_tick(0)));
    assert_bad(keel_cursor_sum(&(keel_datum){0}, NULL, keel_tick(0)));
    assert_bad(keel_cursor_count(NULL, cursor, keel_tick(0)));
    assert_bad(keel_cursor_count(&(int64_t){0}, NULL, keel_tick(0)));
    assert_bad(keel_snapshot_lookup(NULL, key, 1, NULL, ignore_updates, NULL));
    assert_bad(keel_snapshot_lookup(snapshot, key, 1, NULL, NULL, NULL));
    assert_bad(keel_snapshot_lookup(snapshot, (keel_column){0}, 1, NULL, ignore_updates, NULL));
    assert_bad(keel_batch_lookup(NULL, key, 1, NULL, ignore_updates, NULL));
    assert_bad(keel_batch_lookup(batch, key, 1, NULL, NULL, NULL));
    assert_ok(keel_batch_lookup(batch, (keel_column){0}, 0, NULL, ignore_updates, NULL));
    assert_int_equal(keel_cursor_key(cursor).u64, 5);
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
}

static void null_handles_give_zero_and_release_nothing(void **state)
{
    (void)state;
    keel_runtime_close(NULL);
    keel_spine_close(NULL);
    keel_batcher_close(NULL);
    keel_batch_release(NULL);
    keel_hold_close(NULL);
    keel_snapshot_release(NULL);
    keel_cursor_close(NULL);
    assert_null(keel_batch_retain(NULL));
    assert_null(keel_snapshot_retain(NULL));
    assert_null(keel_snapshot_batch(NULL, 0));
    assert_null(keel_spine_name(NULL));
    assert_null(keel_spine_shape(NULL));
    assert_null(keel_spine_context(NULL));
    assert_null(keel_diff_reserve(NULL, 1));
    assert_int_equal(keel_text(NULL).size, 0);
    assert_int_equal(keel_batcher_pending(NULL), 0);
    assert_int_equal(keel_snapshot_batch_count(NULL), 0);
    assert_int_equal(keel_snapshot_description(NULL).upper.count, 0);
    assert_false(keel_cursor_has_key(NULL) || keel_cursor_has_val(NULL));
    assert_int_equal(keel_cursor_key(NULL).u64 + keel_cursor_val(NULL).u64, 0);
}

static void every_status_has_its_own_name(void **state)
{
    (void)state;
    for (int status = KEEL_OK; status <= KEEL_E_SYSTEM + 1; status++) {
        for (int other = KEEL_OK; other < status; other++)
            assert_string_not_equal(keel_status_name((keel_status)status),
                                    keel_status_name((keel_status)other));
    }
    assert_string_equal(keel_status_name(KEEL_E_WOULD_BLOCK), "would block");
}

static keel_status try_spine(struct fixture *f, keel_spine_options options)
{
    keel_spine *spine = NULL;
    options.struct_size = sizeof options;
    keel_status status = keel_spine_open(&spine, f->runtime, &options);
    keel_spine_close(spine);
    return status;
}

#define TRY_SPINE(...) try_spine(f, (keel_spine_options){__VA_ARGS__})

static void shapes_that_make_no_sense(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 0);
    assert_bad(TRY_SPINE(.shape.key = KEEL_NONE));
    assert_bad(TRY_SPINE(.shape.key = (keel_kind)9));
    assert_bad(TRY_SPINE(.shape.val = (keel_kind)9));
    assert_bad(TRY_SPINE(.shape.key = KEEL_FIXED));
    assert_bad(TRY_SPINE(.shape.val = KEEL_FIXED));
    assert_refused(KEEL_E_LIMIT, TRY_SPINE(.shape.time_dims = KEEL_MAX_TIME_DIMS + 1));
    assert_refused(KEEL_E_LIMIT, TRY_SPINE(.shape.diff_lanes = KEEL_MAX_DIFF_LANES + 1));
    assert_bad(TRY_SPINE(.backlog_limit = 3));
    assert_bad(TRY_SPINE(.shape = {.diff_lanes = 2, .diff = diff_type(DIFF_FIXED)}));
    assert_bad(TRY_SPINE(.shape = {.time_dims = 2, .diff = diff_type(DIFF_APPEND)}));
    assert_bad(TRY_SPINE(.shape.diff = diff_type(DIFF_FLOAT), .strong_check = true));
    assert_bad(TRY_SPINE(.shape.diff = diff_type(DIFF_FIXED), .strong_check = true));

    keel_diff_type type = *diff_type(DIFF_FIXED);
    type.compose = NULL;
    assert_bad(TRY_SPINE(.shape.diff = &type));
    type = *diff_type(DIFF_FIXED);
    type.is_zero = NULL;
    assert_bad(TRY_SPINE(.shape.diff = &type));
    assert_int_equal(runtime_stats(f->runtime).spines, 0);
}

static void stated_limits(void **state)
{
    struct fixture *f = *state;
    keel_runtime *runtime = NULL;
    keel_runtime_options crowd = {KEEL_RUNTIME_DEFAULTS, .workers = KEEL_MAX_WORKERS + 1};
    assert_refused(KEEL_E_LIMIT, keel_runtime_open(&runtime, &crowd));

    char name[KEEL_MAX_NAME + 2] = {0};
    memset(name, 'n', KEEL_MAX_NAME + 1);
    open_spine(f, .name = name + 1, .shape.time_dims = 2);
    assert_string_equal(keel_spine_name(f->spine), name + 1);
    keel_hold *hold = NULL;
    assert_refused(KEEL_E_LIMIT, TRY_SPINE(.name = name));
    assert_refused(KEEL_E_LIMIT, keel_hold_open(&hold, f->spine, name));
    assert_refused(KEEL_E_LIMIT, TRY_SPINE(.shape = {.key = KEEL_FIXED, .key_size = SIZE_MAX}));

    static keel_time stairs[KEEL_MAX_FRONTIER + 1];
    for (uint64_t i = 0; i < COUNT_OF(stairs); i++)
        stairs[i] = (keel_time){{i, KEEL_MAX_FRONTIER - i}};
    keel_frontier widest = keel_frontier_of(stairs, KEEL_MAX_FRONTIER);
    keel_frontier too_wide = keel_frontier_of(stairs, KEEL_MAX_FRONTIER + 1);
    keel_batch *batch = NULL;
    assert_refused(KEEL_E_LIMIT, keel_batcher_seal(&batch, f->batcher, too_wide));
    assert_refused(KEEL_E_LIMIT, keel_hold_advance(f->hold, too_wide, widest));
    push(f, .count = 10);
    assert_ok(keel_batcher_seal(&batch, f->batcher, widest));
    assert_ok(keel_spine_insert(f->spine, batch));
    assert_ok(keel_hold_advance(f->hold, widest, widest));
    assert_ok(keel_spine_compact(f->spine));
    assert_contents(f);
}

static void structs_of_other_sizes(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 7);
    keel_runtime *runtime = NULL;
    keel_spine *spine = NULL;
    assert_bad(keel_runtime_open(&runtime, &(keel_runtime_options){0}));
    assert_bad(keel_spine_open(&spine, f->runtime, &(keel_spine_options){0}));
    assert_bad(keel_spine_get_stats(&(keel_spine_stats){0}, f->spine));
    assert_bad(keel_spine_get_usage(&(keel_usage){0}, f->spine));

    /* A host built against an older header gets the members that it knows, and no more. */
    keel_spine_stats older = {.struct_size = offsetof(keel_spine_stats, batches), .batches = 99};
    assert_ok(keel_spine_get_stats(&older, f->spine));
    assert_int_equal(older.updates, 7);
    assert_int_equal(older.batches, 99);
    struct {
        keel_spine_stats known;
        uint64_t later;
    } longer = {{.struct_size = sizeof longer}, 99};
    assert_ok(keel_spine_get_stats(&longer.known, f->spine));
    assert_int_equal(longer.known.struct_size, sizeof longer.known);
    assert_int_equal(longer.later, 0);
    assert_bad(TRY_SPINE(.shape.reserved = 1));
    keel_spine_options options = {offsetof(keel_spine_options, backlog_limit), .backlog_limit = 1};
    assert_ok(keel_spine_open(&spine, f->runtime, &options));
    keel_spine_close(spine);
}

static void columns_of_the_wrong_kind(void **state)
{
    struct fixture *f = *state;
    const keel_column integers = {.u64 = (uint64_t[]){1, 2}};
    const keel_column good = {.bytes = (keel_datum[]){keel_text("abc"), keel_text("def")}};
    const keel_column ragged = {.bytes = (keel_datum[]){keel_text("abc"), keel_text("de")}};
    const keel_column dangling = {.bytes = (keel_datum[]){keel_text("abc"), keel_u64(3)}};
    const keel_column packed = {.packed = "abcdef"};
    const keel_column none = {0};
    open_spine(f, .shape = {KEEL_FIXED, KEEL_BYTES, 3, .diff = diff_type(DIFF_APPEND)});
    const keel_column bad[][3] = {
        {integers, good, good}, {ragged, good, good},   {dangling, good, good}, {none, good, good},
        {good, integers, good}, {good, dangling, good}, {good, packed, good},   {good, none, good},
        {good, good, none},     {good, good, dangling}, {good, good, packed},
    };
    for (size_t i = 0; i < COUNT_OF(bad); i++) {
        keel_updates updates = {2, bad[i][0], bad[i][1], .diffs = bad[i][2]};
        assert_bad(keel_batcher_push(f->batcher, &updates));
    }
    assert_int_equal(keel_batcher_pending(f->batcher), 0);
    assert_ok(keel_batcher_push(f->batcher, &(keel_updates){2, packed, ragged, .diffs = ragged}));
    insert_pushed(f);

    keel_cursor *cursor = open_cursor(f->spine, NULL);
    assert_bad(keel_cursor_count(&(int64_t){0}, cursor, keel_tick(0)));
    assert_bad(keel_cursor_seek_val(cursor, keel_u64(3)));
    assert_bad(keel_cursor_seek_key(cursor, keel_u64(3)));
    keel_cursor_close(cursor);

    open_spine(f, .shape.diff_lanes = 2);
    assert_bad(keel_batcher_push(f->batcher, &(keel_updates){2, integers, .vals = integers}));
}

static void arguments_that_do_not_suit_the_shape(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    keel_time flat = {{5, 1}};
    keel_frontier extra = keel_frontier_of(&flat, 1);
    keel_column key = {.u64 = &(uint64_t){1}};
    keel_datum text = keel_text("text");
    keel_batch *batch = NULL;
    assert_bad(keel_batcher_push(f->batcher, &(keel_updates){1, key, key, .time = flat}));
    assert_bad(
        keel_batcher_push(f->batcher, &(keel_updates){1, {.bytes = &text}, key, .time = {{5}}}));
    assert_bad(keel_batcher_seal(&batch, f->batcher, extra));
    assert_bad(keel_batcher_seal(&batch, f->batcher, (keel_frontier){.count = 2, .first = {{5}}}));
    assert_bad(keel_batcher_seal(&batch, f->batcher, (keel_frontier){.first = {{5}}}));
    assert_message_has("unset");
    assert_bad(keel_batcher_reset(f->batcher, (keel_frontier){0}));
    assert_bad(keel_hold_advance(f->hold, (keel_frontier){0}, keel_at(5)));
    assert_bad(keel_hold_advance(f->hold, keel_at(5), (keel_frontier){0}));
    assert_bad(keel_batcher_reset(f->batcher, extra));
    assert_bad(keel_hold_advance(f->hold, extra, keel_at(1)));
    assert_bad(keel_spine_wait(f->spine, flat, 0));
    assert_query_refused(f, KEEL_E_ARGUMENT, (keel_query){.as_of = &flat});
    assert_query_refused(f, KEEL_E_ARGUMENT, (keel_query){.through = extra});
    assert_query_refused(f, KEEL_E_ARGUMENT, (keel_query){.key_from = &text});
    assert_query_refused(f, KEEL_E_ARGUMENT, (keel_query){.key_prefix = &text});

    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_query narrowed = {KEEL_QUERY_DEFAULTS, .key_from = &(keel_datum){.u64 = 1}};
    assert_bad(keel_snapshot_lookup(snapshot, key, 1, &narrowed, ignore_updates, NULL));
    keel_snapshot_release(snapshot);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    assert_bad(keel_cursor_count(&(int64_t){0}, cursor, flat));
    assert_bad(keel_cursor_seek_key(cursor, text));
    keel_cursor_close(cursor);
    assert_unharmed(f);
}

static void batches_that_do_not_belong_together(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    struct fixture other = {.runtime = f->runtime};
    open_spine(&other, .shape.key = KEEL_BYTES);
    keel_batch *batches[] = {
        empty_batch(other.spine, keel_at(0), keel_at(1)),
        empty_batch(f->spine, keel_at(0), keel_at(1)),
        empty_batch(f->spine, keel_at(0), keel_at(2)),
    };
    keel_batch *combined = NULL;
    assert_bad(keel_spine_insert(f->spine, batches[0]));
    assert_bad(keel_batch_combine(&combined, batches, 2));
    assert_refused(KEEL_E_FRONTIER, keel_batch_combine(&combined, batches + 1, 2));
    for (size_t i = 0; i < COUNT_OF(batches); i++)
        keel_batch_release(batches[i]);
    free_spine(&other);
    assert_unharmed(f);
}

static void a_view_cannot_be_inserted(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    open_spine(f, .name = "s");
    insert_due(f, 2000);
    allow_merging(f);
    assert_true(work(f->spine, 300).more);
    keel_batch *view = NULL;
    keel_batch *combined = NULL;
    assert_ok(keel_spine_view_merger(&view, f->spine, walk(f->spine).first_merger.id));
    assert_bad(keel_batch_combine(&combined, &view, 1));
    open_spine(f, .name = "fresh");
    assert_bad(keel_spine_insert(f->spine, view));
    keel_batch_release(view);
    assert_unharmed(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(a_gap_or_an_overlap),
        FIXTURE_TEST(the_same_batch_twice),
        FIXTURE_TEST(a_time_before_the_sealed_frontier),
        FIXTURE_TEST(a_frontier_moved_back),
        FIXTURE_TEST(a_frontier_moved_sideways),
        FIXTURE_TEST(a_read_of_what_was_compacted),
        FIXTURE_TEST(an_insert_after_close),
        FIXTURE_TEST(calls_after_the_runtime_closed),
        FIXTURE_TEST(null_arguments_to_the_runtime),
        FIXTURE_TEST(null_arguments_to_a_spine),
        FIXTURE_TEST(null_arguments_to_a_read),
        FIXTURE_TEST(null_handles_give_zero_and_release_nothing),
        FIXTURE_TEST(every_status_has_its_own_name),
        FIXTURE_TEST(shapes_that_make_no_sense),
        FIXTURE_TEST(stated_limits),
        FIXTURE_TEST(structs_of_other_sizes),
        FIXTURE_TEST(columns_of_the_wrong_kind),
        FIXTURE_TEST(arguments_that_do_not_suit_the_shape),
        FIXTURE_TEST(batches_that_do_not_belong_together),
        FIXTURE_TEST(a_view_cannot_be_inserted),
    };
    return run_tests_named(tests);
}
