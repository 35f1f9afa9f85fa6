/* Publications and receipts. */
#include "alloc/error.h"
#include "spine/batch/batch.h"
#include "tests/runtime/store/support/scratch.h"

#include <inttypes.h>
#include <stdio.h>

static void reopening_gives_the_last_publication(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 1);
    assert_recovered(f, 0, "");
    open_spine(f, .name = "s");
    insert_interleaved(f, 4, 20000);
    compact(f);
    assert_int_equal(publish(f, "one"), 1);
    insert_pushed(f);
    insert(f, .first = 1U << 30, .count = 10);
    assert_int_equal(publish(f, "two"), 2);
    assert_int_equal(runtime_stats(f->runtime).publications, 2);
    assert_recovered(f, 0, "");
    uint64_t hash = f->hash;
    insert(f, .first = 1U << 31, .count = 10);

    open_store(f, .workers = 1);
    assert_recovered(f, 2, "two");
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_int_equal(f->now, 6);
    keel_hold *early = NULL;
    assert_refused(KEEL_E_COMPACTED,
                   keel_hold_open_at(&early, f->spine, "h", keel_at(3), keel_at(6)));
    insert(f, .count = 5000, .diff = -1);
    compact(f);
    assert_contents(f);
    assert_int_equal(spine_stats(f->spine).checks_skipped, 0);
    assert_int_equal(publish(f, "three"), 3);
}

static void each_batch_is_written_once_and_in_order(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 30; i++)
        insert(f, .first = i * 100, .count = 100);
    keel_snapshot *earlier = take_snapshot(f->spine);
    insert(f, .first = 1U << 20, .count = 3000, .scattered = true);
    tap_reset();
    assert_ok(keel_runtime_publish(NULL, f->runtime, &earlier, 1, keel_text("")));
    keel_snapshot_release(earlier);
    assert_string_equal(tap_log(), "CWSRmDws");
    assert_int_equal(tap_calls(BARRIERS), 3);
    assert_int_equal(spine_stats(f->spine).file_bytes, 0);
    uint64_t first_bytes = tap_batch_bytes();

    tap_reset();
    publish(f, "");
    assert_in_range(tap_batch_bytes(), 3000 * 12, 3000 * 20);
    assert_at_most(first_bytes, 3000 * 20);
    tap_reset();
    publish(f, "");
    assert_string_equal(tap_log(), "mws");
}

static void a_large_spill_is_completed_in_place(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 50000, .scattered = true);
    insert(f, .first = 50000, .count = 50000, .scattered = true);
    compact(f);
    tap_reset();
    publish(f, "");
    assert_string_equal(tap_log(), "WSRmDws");
    assert_at_most(tap_batch_bytes(), 24 * KIB + 100000 * 27 / 16); /* Entries and key indexes. */
    assert_contents(f);
    uint64_t hash = f->hash;
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
}

static void publish_mid_merge(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 1);
    open_spine(f, .name = "s");
    insert_interleaved(f, 8, 30000);
    gate_close(PAUSE_SLICE_CHUNK, 4, 1);
    allow_merging(f);
    assert_true(gate_await(PAUSE_SLICE_CHUNK, 1));
    publish(f, "frozen");
    assert_at_least(spine_stats(f->spine).mergers, 1);
    gate_open_all();
    uint64_t hash = f->hash;
    open_store(f, .workers = 0);
    assert_recovered(f, 1, "frozen");
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
}

static void publish_between_stages(void **state)
{
    struct fixture *f = *state;
    open_store(f, .allowance = KEEL_BYTE_LIMIT(64 << 20),
               .output_ceiling = KEEL_BYTE_LIMIT(64 << 20));
    open_spine(f, .name = "s");
    insert_interleaved(f, 8, 60000);
    allow_merging(f);
    while (spine_stats(f->spine).merges == 0)
        assert_true(work(f->spine, 1).more);
    keel_spine_stats staged = spine_stats(f->spine);
    assert_int_equal(staged.batches, 1);
    assert_at_least(staged.runs, 2);
    publish(f, "staged");
    uint64_t hash = f->hash;
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(spine_stats(f->spine).runs, staged.runs);
    assert_int_equal(f->hash, hash);
    compact(f);
    assert_int_equal(spine_stats(f->spine).runs, 1);
    assert_contents(f);
}

static struct {
    int64_t (*perform)(void *context, const struct io_call *call);
    atomic_bool armed, frozen;
} commit;

static int64_t freeze_commit(void *context, const struct io_call *call)
{
    if (call->op == IO_SYNC && strstr(call->name, "catalog") && commit.armed)
        for (commit.frozen = true; commit.armed;)
            sleep_ns(MILLISECOND);
    return commit.perform(context, call);
}

static keel_status call_publish(void *argument)
{
    struct fixture *f = argument;
    return try_publish(NULL, f->runtime, f->spine, "");
}

static void everything_goes_on_during_a_commit(void **state)
{
    struct fixture *f = *state;
    commit.perform = io_seam.perform;
    io_seam.perform = freeze_commit;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 100);
    commit.armed = true;
    struct call *publisher = call_start(call_publish, f);
    assert_eventually(commit.frozen);
    insert_interleaved(f, 4, 1000);
    compact(f);
    assert_contents(f);
    assert_at_least(spine_stats(f->spine).outputs_spilled, 1);
    assert_false(call_is_done(publisher));
    commit.armed = false;
    assert_ok(call_join(publisher));
}

struct writer {
    keel_runtime *runtime;
    char name[2];
};

enum {
    WRITER_ROUNDS = 40,
    WRITER_ROWS = 100
};

static keel_status write_round(keel_spine *spine, keel_batcher *batcher, keel_hold *hold,
                               uint64_t round)
{
    uint64_t keys[WRITER_ROWS];
    for (size_t i = 0; i < WRITER_ROWS; i++)
        keys[i] = rng_mix(round * WRITER_ROWS + i);
    keel_updates updates = {WRITER_ROWS, {.u64 = keys}, {.u64 = keys}, .time = keel_tick(round)};
    keel_batch *batch = NULL;
    TRY(keel_batcher_push(batcher, &updates));
    TRY(keel_batcher_seal(&batch, batcher, keel_at(round + 1)));
    TRY(keel_spine_insert(spine, batch));
    return keel_hold_advance(hold, keel_at(round), keel_at(round + 1));
}

static keel_status call_writer(void *argument)
{
    const struct writer *writer = argument;
    keel_spine *spine = NULL;
    keel_batcher *batcher = NULL;
    keel_hold *hold = NULL;
    TRY(keel_spine_open(&spine, writer->runtime,
                        &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = writer->name}));
    TRY(keel_batcher_open(&batcher, spine));
    TRY(keel_hold_open(&hold, spine, "writer"));
    for (uint64_t round = 0; round < WRITER_ROUNDS; round++) {
        TRY(write_round(spine, batcher, hold, round));
        TRY(try_publish(NULL, writer->runtime, spine, writer->name));
    }
    keel_hold_close(hold);
    keel_batcher_close(batcher);
    keel_spine_close(spine);
    return KEEL_OK;
}

struct seen {
    char text[400];
};

static void see_spine(void *context, const keel_published_spine *spine)
{
    char *text = ((struct seen *)context)->text;
    snprintf(text + strlen(text), 100, "%s:%" PRIu64 "@%" PRIu64 " ", spine->name, spine->updates,
             spine->upper.first.at[0]);
}

static void see_publication(void *context, const keel_publication_info *info)
{
    char *text = ((struct seen *)context)->text;
    snprintf(text + strlen(text), 100, "%" PRIu64 "<%" PRIu64 ":%.*s ", info->id, info->parent,
             (int)info->blob.size, (const char *)info->blob.data);
}

static void assert_spines(struct fixture *f, uint64_t publication, const char *expected)
{
    struct seen seen = {""};
    assert_ok(keel_runtime_map_published_spines(f->runtime, publication, see_spine, &seen));
    assert_string_equal(seen.text, expected);
}

static void assert_publications(struct fixture *f, const char *expected)
{
    struct seen seen = {""};
    assert_ok(keel_runtime_map_publications(f->runtime, see_publication, &seen));
    assert_string_equal(seen.text, expected);
}

static void racing_publishers_lose_nothing(void **state)
{
    struct fixture *f = *state;
    io_seam.reserved_files = 2;
    io_seam.packed_bytes = 16 * KIB;
    open_store(f, .workers = 2, .output_ceiling = KEEL_BYTE_LIMIT(0));
    struct writer writers[] = {{f->runtime, "a"}, {f->runtime, "b"}, {f->runtime, "c"}};
    struct call *calls[COUNT_OF(writers)];
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        calls[i] = call_start(call_writer, &writers[i]);
    for (size_t i = 0; i < COUNT_OF(writers); i++)
        assert_ok(call_join(calls[i]));
    open_store(f, .workers = 0);
    assert_spines(f, COUNT_OF(writers) * WRITER_ROUNDS, "a:4000@40 b:4000@40 c:4000@40 ");
    resume_spine(f, "a");
    uint64_t hash = f->hash;
    resume_spine(f, "c");
    assert_int_equal(f->hash, hash);
}

static void publish_more(struct fixture *f, const char *name, uint64_t rows, const char *blob)
{
    resume_spine(f, name);
    insert(f, .first = f->now << 20, .count = rows);
    publish(f, blob);
}

static void a_spine_that_is_left_out_stays(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    assert_spines(f, 0, "");
    publish_more(f, "b", 2, "");
    publish_more(f, "c", 3, "");
    open_store(f, .workers = 0);
    publish_more(f, "a", 1, "");
    publish_more(f, "b", 2, "");
    assert_ok(keel_runtime_publish(NULL, f->runtime, NULL, 0, keel_text("blob")));
    open_store(f, .workers = 0);
    assert_spines(f, 0, "a:1@1 b:4@2 c:3@1 ");

    uint64_t id = 0;
    assert_refused(KEEL_E_NOT_FOUND, keel_runtime_unpublish(&id, f->runtime, "d"));
    assert_ok(keel_runtime_unpublish(&id, f->runtime, "b"));
    assert_eventually(count_files(".keel") == 2);
    open_store(f, .workers = 0);
    assert_recovered(f, id, "blob");
    assert_spines(f, 0, "a:1@1 c:3@1 ");
}

static void earlier_publications_are_kept_and_opened(void **state)
{
    struct fixture *f = *state;
    open_store(f, .keep_publications = 2);
    for (const char *const *blob = (const char *const[]){"a", "b", "c", "d", NULL}; *blob; blob++) {
        resume_spine(f, "s");
        insert(f, .first = f->now * 10, .count = 10);
        compact(f);
        publish(f, *blob);
    }
    assert_publications(f, "2<1:b 3<2:c 4<3:d ");
    assert_spines(f, 3, "s:30@3 ");
    assert_refused(KEEL_E_NOT_FOUND,
                   keel_runtime_map_published_spines(f->runtime, 1, see_spine, NULL));
    assert_eventually(count_files(".keel") == 3);
    close_store(f);
    assert_refused(KEEL_E_NOT_FOUND,
                   keel_runtime_open(&f->runtime, STORE_OPTIONS(.open_publication = 1)));
    assert_message_has("keeps 2 to 4");

    open_store(f, .open_publication = 2); /* Looking forgets nothing, even if it keeps none. */
    assert_recovered(f, 2, "b");
    open_store(f, .open_publication = 2, .keep_publications = 1);
    assert_publications(f, "2<1:b 3<2:c 4<3:d ");
    publish_more(f, "s", 1, "e");
    open_store(f, .workers = 0);
    assert_publications(f, "4<3:d 5<2:e ");
    assert_spines(f, 0, "s:21@3 ");
    assert_spines(f, 4, "s:40@4 ");
}

static void a_stale_snapshot_cannot_undo_a_publication(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 1);
    keel_snapshot *stale = take_snapshot(f->spine);
    insert(f, .first = 1, .count = 1);
    publish(f, "");
    assert_refused(KEEL_E_FRONTIER,
                   keel_runtime_publish(NULL, f->runtime, &stale, 1, keel_text("")));
    keel_snapshot_release(stale);
    assert_spines(f, 0, "s:2@2 ");
}

static void many_spines_share_files_and_barriers(void **state)
{
    enum {
        SPINES = 2000
    };
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    keel_snapshot **snapshots = heap_zeroed(SPINES, sizeof(keel_snapshot *));
    char name[64];
    for (unsigned s = 0; s < SPINES; s++) {
        snprintf(name, sizeof name, "%u'); DROP TABLE spines; --\n\xff/..", s);
        open_spine(f, .name = name);
        insert(f, .first = s, .count = 1);
        snapshots[s] = take_snapshot(f->spine);
    }
    tap_reset();
    assert_ok(keel_runtime_publish(NULL, f->runtime, snapshots, SPINES, keel_bytes(NULL, 0)));
    assert_int_equal(tap_calls(BARRIERS), 3);
    open_store(f, .workers = 0);
    for (unsigned s = 0; s < SPINES; s++) {
        snprintf(name, sizeof name, "%u'); DROP TABLE spines; --\n\xff/..", s);
        resume_spine(f, name);
        assert_int_equal(f->hash, contents_hash(snapshots[s]));
        keel_snapshot_release(snapshots[s]);
    }
    free(snapshots);
}

static void a_name_is_open_once_and_keeps_its_shape(void **state)
{
    enum {
        SPINES = 200
    };
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    keel_spine *spines[SPINES] = {NULL};
    keel_spine *other = NULL;
    struct rng rng = {1};
    char name[16];
    keel_spine_options options = {KEEL_SPINE_DEFAULTS, .name = name};
    for (int step = 0; step < 3000; step++) {
        unsigned s = (unsigned)rng_below(&rng, SPINES);
        snprintf(name, sizeof name, "%u", s);
        if (!spines[s]) {
            assert_ok(keel_spine_open(&spines[s], f->runtime, &options));
            continue;
        }
        assert_refused(KEEL_E_ARGUMENT, keel_spine_open(&other, f->runtime, &options));
        assert_message_has("already open");
        keel_spine_close(spines[s]);
        spines[s] = NULL;
    }
    publish_more(f, "s", 1, "");
    free_spine(f);
    options = (keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s", .shape.key = KEEL_BYTES};
    assert_refused(KEEL_E_ARGUMENT, keel_spine_open(&other, f->runtime, &options));
    assert_message_has("spine 's' was published with the shape (key u64,");
    resume_spine(f, "s");
    close_store(f);
    for (size_t s = 0; s < SPINES; s++)
        keel_spine_close(spines[s]);
}

static void a_written_batch_has_a_receipt_and_leaves_memory(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    push(f, .count = 50000, .scattered = true);
    keel_batch *batch = seal(f);
    keel_batch *written = NULL;
    keel_receipt receipt = {KEEL_RECEIPT_INIT};
    keel_receipt again = {KEEL_RECEIPT_INIT};
    tap_reset();
    assert_ok(keel_runtime_write_batch(&written, &receipt, f->runtime, batch));
    assert_string_equal(tap_log(), "CWSRDws");
    assert_string_equal(receipt.name, last_file(".keel").text);
    assert_int_equal(receipt.bytes, tap_batch_bytes());
    assert_ok(keel_runtime_write_batch(NULL, &again, f->runtime, batch));
    assert_memory_equal(&again, &receipt, sizeof receipt);
    keel_batch_release(batch);
    assert_ok(keel_spine_insert(f->spine, written));
    assert_contents(f);
    assert_at_most(runtime_allowance(f->runtime).charge, 8 * KIB);
    tap_reset();
    publish(f, "");
    assert_string_equal(tap_log(), "mDws");

    batch = seal(f);
    assert_ok(keel_runtime_write_batch(&written, &receipt, f->runtime, batch));
    assert_int_equal(receipt.file, 0);
    assert_ok(keel_spine_insert(f->spine, written));
    keel_batch_release(batch);
    push(f, .count = 1);
    batch = seal(f);
    assert_ok(keel_runtime_write_batch(NULL, NULL, f->runtime, batch));
    assert_int_equal(count_files(".keel"), 2);
    keel_batch_release(batch);
    assert_eventually(count_files(".keel") == 1);
}

static void bad_arguments_change_nothing(void **state)
{
    struct fixture *f = *state;
    struct fixture other = {0};
    open_spine(&other, .name = "elsewhere");
    insert(&other, .count = 1);
    keel_snapshot *foreign = take_snapshot(other.spine);
    keel_datum none = keel_text("");
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_publish(NULL, other.runtime, &foreign, 1, none));
    assert_message_has("no store");
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_recovered(NULL, NULL, NULL));
    assert_refused(KEEL_E_LIMIT,
                   keel_runtime_open(&f->runtime, STORE_OPTIONS(.keep_publications = 1025)));

    open_store(f, .workers = 0);
    tap_reset();
    open_spine(f, .name = NULL);
    assert_refused(KEEL_E_ARGUMENT, try_publish(NULL, f->runtime, f->spine, ""));
    open_spine(f, .name = "s");
    keel_snapshot *twice[] = {take_snapshot(f->spine), NULL};
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_publish(NULL, f->runtime, twice, 2, none));
    twice[1] = twice[0];
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_publish(NULL, f->runtime, twice, 2, none));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_publish(NULL, f->runtime, NULL, 1, none));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_publish(NULL, f->runtime, &foreign, 1, none));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_publish(NULL, f->runtime, twice, 1, keel_u64(7)));
    assert_refused(KEEL_E_LIMIT, keel_runtime_publish(NULL, f->runtime, twice, 1,
                                                      keel_bytes("", KEEL_MAX_BLOB_BYTES + 1)));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_write_batch(NULL, NULL, f->runtime,
                                                             keel_snapshot_batch(foreign, 0)));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_write_batch(NULL, NULL, f->runtime, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_unpublish(NULL, f->runtime, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_map_publications(f->runtime, NULL, NULL));
    assert_int_equal(tap_calls(EVERY_OP), 0);
    assert_int_equal(publish(f, ""), 1);
    keel_snapshot_release(twice[0]);
    keel_snapshot_release(foreign);
    close_store(&other);
}

static void a_since_wider_than_any_hold_reopens(void **state)
{
    enum {
        WIDTH = KEEL_MAX_FRONTIER / 2 + 1
    };
    static keel_time times[2][WIDTH];
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s", .shape.time_dims = 2);
    keel_hold *holds[2] = {f->hold};
    assert_ok(keel_hold_open(&holds[1], f->spine, "other"));
    for (uint64_t h = 0; h < 2; h++) {
        assert_ok(keel_batcher_push(
            f->batcher, &(keel_updates){1, {.u64 = &h}, {.u64 = &h}, .time = keel_tick(h)}));
        insert_pushed(f);
    }
    for (uint64_t h = 0; h < 2; h++) {
        for (uint64_t i = 0; i < WIDTH; i++)
            times[h][i] = (keel_time){{1 + h + 2 * i, 5000 - h - 2 * i}};
        assert_ok(keel_hold_advance(holds[h], keel_frontier_of(times[h], WIDTH), keel_closed()));
    }
    assert_ok(keel_spine_compact(f->spine));
    publish(f, "");
    keel_hold_close(holds[1]);
    open_store(f, .workers = 0);
    open_spine(f, .name = "s", .shape.time_dims = 2);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_int_equal(keel_snapshot_description(snapshot).since.count, 2 * WIDTH);
    assert_int_equal(spine_stats(f->spine).updates, 2);
    keel_snapshot_release(snapshot);
    assert_int_equal(publish(f, ""), 2);
}

/* No legal use makes such batches, so this reaches inside them. */
static void what_recovery_would_refuse_is_not_published(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    insert_pushed(f);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *full = keel_snapshot_batch(snapshot, 0);
    keel_batch *empty = keel_snapshot_batch(snapshot, 1);

    full->parts[0].epoch++;
    assert_refused(KEEL_E_LIMIT, try_publish(NULL, f->runtime, f->spine, ""));
    assert_message_has("impossible run");
    assert_refused(KEEL_E_LIMIT, keel_runtime_write_batch(NULL, NULL, f->runtime, full));
    full->parts[0].epoch--;

    struct frontier lower = empty->description.lower;
    empty->description.lower = frontier_start;
    assert_refused(KEEL_E_LIMIT, try_publish(NULL, f->runtime, f->spine, ""));
    assert_message_has("would not reopen: the batches of a spine do not chain");
    empty->description.lower = lower;
    keel_snapshot_release(snapshot);
    assert_int_equal(publish(f, ""), 1);
}

static void a_spine_without_updates_reopens_at_its_frontiers(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    insert(f, .count = 10, .diff = -1);
    compact(f);
    assert_int_equal(spine_stats(f->spine).updates, 0);
    publish(f, "");
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->now, 2);
    insert(f, .count = 1);
    assert_contents(f);
}

static void a_spine_reopens_at_the_greatest_since_of_its_batches(void **state)
{
    static const keel_time sinces[] = {{{9}}, {{5}}};
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 10);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    for (size_t i = 0; i < COUNT_OF(sinces); i++) /* As if the older had been merged last. */
        keel_snapshot_batch(snapshot, i)->description.since = (struct frontier){&sinces[i], 1};
    keel_snapshot_release(snapshot);
    publish(f, "");
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    keel_hold *hold = NULL;
    assert_refused(KEEL_E_COMPACTED,
                   keel_hold_open_at(&hold, f->spine, "early", keel_at(8), keel_at(2)));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(reopening_gives_the_last_publication),
        STORE_TEST(each_batch_is_written_once_and_in_order),
        STORE_TEST(a_large_spill_is_completed_in_place),
        STORE_TEST(publish_mid_merge),
        STORE_TEST(publish_between_stages),
        STORE_TEST(everything_goes_on_during_a_commit),
        STORE_TEST(racing_publishers_lose_nothing),
        STORE_TEST(a_spine_that_is_left_out_stays),
        STORE_TEST(earlier_publications_are_kept_and_opened),
        STORE_TEST(a_stale_snapshot_cannot_undo_a_publication),
        STORE_TEST(many_spines_share_files_and_barriers),
        STORE_TEST(a_name_is_open_once_and_keeps_its_shape),
        STORE_TEST(a_written_batch_has_a_receipt_and_leaves_memory),
        STORE_TEST(bad_arguments_change_nothing),
        STORE_TEST(a_since_wider_than_any_hold_reopens),
        STORE_TEST(what_recovery_would_refuse_is_not_published),
        STORE_TEST(a_spine_without_updates_reopens_at_its_frontiers),
        STORE_TEST(a_spine_reopens_at_the_greatest_since_of_its_batches),
    };
    return run_tests_named(tests);
}
