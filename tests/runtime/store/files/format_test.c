/* What this release makes of files that an earlier or a later one wrote. */
#include "spine/batch/batch.h"
#include "spine/chunk/index.h"
#include "tests/runtime/store/support/forge.h"
#include "tests/runtime/store/support/sample.h"

static uint64_t make_store(struct fixture *f)
{
    close_store(f);
    remove_store();
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 8000, .scattered = true);
    publish(f, "");
    uint64_t hash = f->hash;
    close_store(f);
    return hash;
}

static keel_sum first_sum(struct fixture *f)
{
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_sum sum = describe(keel_snapshot_batch(snapshot, 0)).sum;
    keel_snapshot_release(snapshot);
    return sum;
}

static void an_unknown_optional_section_is_skipped(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = make_store(f);
    struct forgery forgery = forge_begin();
    forge_append(&forgery, "sketches", 0);
    forge_finish(&forgery);
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_true(first_sum(f).known);
    assert_int_equal(first_sum(f).lanes[0], 8000);
}

static void an_unknown_required_section_is_refused_by_name(void **state)
{
    make_store(*state);
    struct forgery forgery = forge_begin();
    forge_append(&forgery, "zstd\033[2J", SECTION_REQUIRED);
    forge_finish(&forgery);
    assert_refused(KEEL_E_FORMAT, try_store());
    assert_message_has("'zstd?[2J'");
    assert_message_has(forgery.name.text);
}

static void a_file_without_sums_has_an_unknown_sum(void **state)
{
    struct fixture *f = *state;
    make_store(f);
    struct forgery forgery = forge_begin();
    forgery.end = (size_t)((char *)forge_section(&forgery, SECTION_SUMS) - forgery.file);
    forge_finish(&forgery);
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_false(first_sum(f).known);
    insert(f, .first = 8000, .count = 8000, .scattered = true);
    compact(f);
    assert_contents(f);
    assert_int_equal(spine_stats(f->spine).checks_skipped, 1);
    assert_int_equal(spine_stats(f->spine).checks_failed, 0);
}

static void impossible_metadata_is_refused(void **state)
{
    /* The `runs` section has three words and then 16 for each chunk. */
    static const struct {
        const char *section;
        int word;
        uint64_t value;
    } edits[] = {
        {SECTION_BATCH, -1, 7},
        {SECTION_BATCH, -1, UINT64_MAX - 7},
        {SECTION_BATCH, 0, 0},
        {SECTION_BATCH, 1, UINT64_MAX},
        {SECTION_BATCH, 2, UINT64_MAX},
        {SECTION_BATCH, 3, 9},
        {SECTION_BATCH, 4, 1},
        {SECTION_BATCH, 8, 2},
        {SECTION_SHAPE, SHAPE_KEY, 2},
        {SECTION_SHAPE, SHAPE_DIFF_LANES, 2},
        {SECTION_RUNS, 0, 0},
        {SECTION_RUNS, 0, 2},
        {SECTION_RUNS, 1, 1},
        {SECTION_RUNS, 2, 1},
        {SECTION_RUNS, 2, 1ULL << 57},
        {SECTION_RUNS, 3, 0},
        {SECTION_RUNS, 3, 36},
        {SECTION_RUNS, 3, UINT64_MAX - 7},
        {SECTION_RUNS, 5, 4096ULL << 32},
        {SECTION_RUNS, 5, UINT64_MAX},
        {SECTION_RUNS, 6, UINT32_MAX},
        {SECTION_RUNS, 7, UINT64_MAX},
        {SECTION_RUNS, 11, 5},
        {SECTION_RUNS, 16, 1},
        {SECTION_SUMS, 0, 0},
        {SECTION_SUMS, 2, 16},
        {SECTION_SUMS, 2, 72},
        {SECTION_SUMS, 2, UINT64_MAX},
        /* A count, two words for each of the three chunks, and the first index's header. */
        {SECTION_INDEXES, 0, UINT64_MAX / 16},
        {SECTION_INDEXES, 2, 4},
        {SECTION_INDEXES, 2, UINT64_MAX - 7},
        {SECTION_INDEXES, 7, 0},
        {SECTION_INDEXES, 7, UINT32_MAX},
        {SECTION_INDEXES, 7, 32ULL << 32 | 11 << 16 | 1},
        {SECTION_INDEXES, 7, 8ULL << 48 | 11 << 16 | 1},
        {SECTION_INDEXES, 8, 9},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        make_store(f);
        struct forgery forgery = forge_begin();
        forge_words(&forgery, edits[i].section)[edits[i].word] = edits[i].value;
        forge_finish(&forgery);
        keel_status status = keel_runtime_open(&f->runtime, STORE_OPTIONS());
        if (status == KEEL_OK)
            status = keel_spine_open(&f->spine, f->runtime,
                                     &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s"});
        if (status != KEEL_E_CORRUPT)
            fail_msg("edit %zu gave: %s", i, keel_status_name(status));
        assert_message_has(forgery.name.text);
    }
}

static void assert_same_datum(keel_datum left, keel_datum right)
{
    assert_int_equal(left.u64, right.u64);
    if (left.data)
        assert_memory_equal(left.data, right.data, left.size);
}

static void count_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)index;
    *(size_t *)context += updates->count;
}

static size_t look_up(keel_snapshot *snapshot, keel_datum key)
{
    size_t count = 0;
    keel_column keys = key.data ? (keel_column){.bytes = &key} : (keel_column){.u64 = &key.u64};
    assert_ok(keel_snapshot_lookup(snapshot, keys, 1, NULL, count_updates, &count));
    return count;
}

/* Returns how many updates the pair has. */
static size_t compare_pair(const keel_shape *shape, keel_cursor *const cursors[2])
{
    keel_updates updates[2];
    assert_same_datum(keel_cursor_key(cursors[0]), keel_cursor_key(cursors[1]));
    assert_same_datum(keel_cursor_val(cursors[0]), keel_cursor_val(cursors[1]));
    assert_ok(keel_cursor_updates(&updates[0], cursors[0]));
    assert_ok(keel_cursor_updates(&updates[1], cursors[1]));
    size_t count = updates[0].count;
    assert_int_equal(updates[1].count, count);
    assert_memory_equal(updates[0].times, updates[1].times, count * shape->time_dims * 8);
    for (size_t i = 0; shape->diff && i < count; i++)
        assert_same_datum(updates[0].diffs.bytes[i], updates[1].diffs.bytes[i]);
    if (!shape->diff)
        assert_memory_equal(updates[0].diffs.i64, updates[1].diffs.i64,
                            count * shape->diff_lanes * 8);
    return count;
}

/* The lookups show that the stored filters and samples still mean what they did. */
static void assert_same_spine(keel_spine *fresh, keel_spine *stored)
{
    keel_cursor *const cursors[2] = {open_cursor(fresh, NULL), open_cursor(stored, NULL)};
    keel_snapshot *snapshot = take_snapshot(stored);
    assert_true(keel_cursor_has_key(cursors[0]));
    while (keel_cursor_has_key(cursors[0])) {
        size_t count = 0;
        while (keel_cursor_has_val(cursors[0])) {
            count += compare_pair(keel_spine_shape(fresh), cursors);
            assert_ok(keel_cursor_step_val(cursors[0]));
            assert_ok(keel_cursor_step_val(cursors[1]));
        }
        assert_false(keel_cursor_has_val(cursors[1]));
        assert_int_equal(look_up(snapshot, keel_cursor_key(cursors[0])), count);
        assert_ok(keel_cursor_step_key(cursors[0]));
        assert_ok(keel_cursor_step_key(cursors[1]));
    }
    assert_false(keel_cursor_has_key(cursors[1]));
    keel_snapshot_release(snapshot);
    keel_cursor_close(cursors[0]);
    keel_cursor_close(cursors[1]);
}

/* Merging checks the stored sums against the rows. */
static void merge_all(keel_spine *spine)
{
    keel_hold *hold = NULL;
    assert_ok(keel_hold_open_at(&hold, spine, "all", keel_at(4), keel_closed()));
    assert_ok(keel_spine_compact(spine));
    assert_int_equal(spine_stats(spine).runs, 1);
    keel_hold_close(hold);
}

/* Compares the first `samples` spines of the open store with fresh ones, before and after a merge,
 * and publishes the merged ones. */
static void check_samples(struct fixture *f, enum sample samples)
{
    keel_runtime *memory = NULL;
    assert_ok(keel_runtime_open(&memory, NULL));
    for (enum sample sample = 0; sample < samples; sample++) {
        keel_spine_options options = sample_options(sample);
        keel_spine *fresh = NULL;
        keel_spine *stored = NULL;
        assert_ok(sample_make(&fresh, memory, sample));
        assert_ok(keel_spine_open(&stored, f->runtime, &options));
        assert_int_equal(spine_stats(stored).runs, 3);
        assert_same_spine(fresh, stored);
        merge_all(fresh);
        merge_all(stored);
        assert_same_spine(fresh, stored);
        assert_int_equal(spine_stats(stored).checks_skipped > 0, sample == SAMPLE_LISTS);
        assert_ok(try_publish(NULL, f->runtime, stored, ""));
        keel_spine_close(fresh);
        keel_spine_close(stored);
    }
    keel_runtime_close(memory);
}

static void open_fixture(struct fixture *f, const char *name)
{
    copy_fixture(name);
    open_store(f, .open_publication = 1);
    open_store(f, .workers = 0);
    assert_recovered(f, 2, SAMPLE_BLOB);
}

static void the_store_of_version_1_opens(void **state)
{
    open_fixture(*state, "v1");
    check_samples(*state, SAMPLES_OF_FORMAT_1);
}

/* The first chunk of a stored sample has a hash table, and these keys. */
static void assert_hashed(struct fixture *f, enum sample sample, bool grouped)
{
    keel_spine_options options = sample_options(sample);
    keel_spine *spine = NULL;
    assert_ok(keel_spine_open(&spine, f->runtime, &options));
    keel_snapshot *snapshot = take_snapshot(spine);
    const keel_batch *batch = keel_snapshot_batch(snapshot, 0);
    struct chunk *chunk = batch->parts[0].run->entries[0].chunk;
    const struct column *image = NULL;
    SCOPED_LOANS(loans);
    assert_ok(chunk_open(&image, &loans, batch->shape, chunk));
    assert_int_equal(image[FIELD_KEY].form == FORM_GROUPED, grouped);
    const struct index *index = index_of(batch->shape, image, chunk->summary.rows);
    assert_at_least(index->buckets, 1);
    assert_int_equal(index->keyed, sample == SAMPLE_KEYED);
    keel_snapshot_release(snapshot);
    keel_spine_close(spine);
}

static void assert_compressed(struct fixture *f, enum sample sample)
{
    keel_spine_options options = sample_options(sample);
    keel_spine *spine = NULL;
    assert_ok(keel_spine_open(&spine, f->runtime, &options));
    keel_snapshot *snapshot = take_snapshot(spine);
    const struct run *run = keel_snapshot_batch(snapshot, 0)->parts[0].run;
    assert_int_equal(chunk_extent(run->entries[0].chunk).compression.codec, options.compression);
    assert_int_equal(chunk_extent(run->entries[0].chunk).compression.transforms,
                     TRANSFORM_DELTAS | TRANSFORM_KEY_PLANES);
    assert_non_null(chunk_key_index(run->entries[0].chunk));
    keel_snapshot_release(snapshot);
    keel_spine_close(spine);
}

static void assert_paged(struct fixture *f, enum sample sample)
{
    keel_spine_options options = sample_options(sample);
    keel_spine *spine = NULL;
    assert_ok(keel_spine_open(&spine, f->runtime, &options));
    keel_snapshot *snapshot = take_snapshot(spine);
    assert_non_null(chunk_root(keel_snapshot_batch(snapshot, 0)->parts[0].run->entries[0].chunk));
    keel_snapshot_release(snapshot);
    keel_spine_close(spine);
}

static void the_store_of_version_2_opens(void **state)
{
    open_fixture(*state, "v2");
    assert_hashed(*state, SAMPLE_GROUPS, true);
    assert_hashed(*state, SAMPLE_PHRASES, true);
    assert_hashed(*state, SAMPLE_PROBED, false);
    assert_hashed(*state, SAMPLE_KEYED, true);
    assert_compressed(*state, SAMPLE_LZ4);
    assert_compressed(*state, SAMPLE_ZSTD);
    assert_paged(*state, SAMPLE_PAGES);
    assert_paged(*state, SAMPLE_PAGED_WORDS);
    check_samples(*state, SAMPLES);
}

/* SQLite keeps `user_version` big-endian at byte 60. The store must have been closed. */
static unsigned catalog_version(void)
{
    struct bytes catalog = read_file(path_of("catalog.db").text);
    unsigned version = (unsigned char)catalog.data[63];
    free(catalog.data);
    return version;
}

static uint64_t last_file_version(void)
{
    struct bytes file = read_file(path_of(last_file(".keel").text).text);
    struct file_header header;
    memcpy(&header, file.data, sizeof header);
    free(file.data);
    return header.version;
}

static void a_new_store_has_version_2(void **state)
{
    make_store(*state);
    assert_int_equal(catalog_version(), 2);
    assert_int_equal(last_file_version(), 2);
}

static void a_store_keeps_version_1_until_it_gets_a_file(void **state)
{
    struct fixture *f = *state;
    copy_fixture("v1");
    open_store(f, ALL_IN_FILES);
    resume_spine(f, "numbers");
    insert(f, .count = 500);
    compact(f);
    assert_at_least(spine_stats(f->spine).outputs_spilled, 1);
    close_store(f);
    assert_int_equal(catalog_version(), 1);
    assert_int_equal(last_file_version(), 1);

    open_store(f, .workers = 0);
    resume_spine(f, "numbers");
    push(f, .count = 500);
    keel_batch *batch = seal(f);
    assert_ok(keel_runtime_write_batch(NULL, NULL, f->runtime, batch));
    assert_int_equal(last_file_version(), 2); /* The file lasts only as long as the batch. */
    keel_batch_release(batch);
    close_store(f);
    assert_int_equal(catalog_version(), 2);
}

static void the_upgrade_keeps_every_publication(void **state)
{
    struct fixture *f = *state;
    const char *const blobs[] = {"", SAMPLE_BLOB, "upgraded"};
    for (uint64_t id = 1; id <= COUNT_OF(blobs); id++) {
        copy_fixture("v1");
        open_store(f, .keep_publications = 2);
        assert_ok(keel_runtime_publish(NULL, f->runtime, NULL, 0, keel_text(blobs[2])));
        close_store(f);
        assert_int_equal(catalog_version(), 2);
        assert_int_equal(last_file_version(), 1);
        open_store(f, .open_publication = id);
        assert_recovered(f, id, blobs[id - 1]);
        check_samples(f, id == 1 ? 1 : SAMPLES_OF_FORMAT_1);
        close_store(f);
    }
}

static void files_of_both_versions_make_one_spine(void **state)
{
    struct fixture *f = *state;
    copy_fixture("v1");
    open_store(f, .workers = 0);
    resume_spine(f, "numbers");
    insert(f, .count = 5000, .one_key = true);
    publish(f, "mixed");
    uint64_t hash = f->hash;
    crash_store(f);

    open_store(f, .workers = 0);
    assert_int_equal(count_files(".keel"), 3);
    assert_int_equal(last_file_version(), 2);
    resume_spine(f, "numbers");
    assert_int_equal(f->hash, hash);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    assert_int_equal(look_up(snapshot, keel_u64(7)), 3 + 5000);
    keel_snapshot_release(snapshot);
    compact(f);
    assert_contents(f);
    close_store(f);
    assert_int_equal(catalog_version(), 2);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(an_unknown_optional_section_is_skipped),
        STORE_TEST(an_unknown_required_section_is_refused_by_name),
        STORE_TEST(a_file_without_sums_has_an_unknown_sum),
        STORE_TEST(impossible_metadata_is_refused),
        STORE_TEST(the_store_of_version_1_opens),
        STORE_TEST(the_store_of_version_2_opens),
        STORE_TEST(a_new_store_has_version_2),
        STORE_TEST(a_store_keeps_version_1_until_it_gets_a_file),
        STORE_TEST(the_upgrade_keeps_every_publication),
        STORE_TEST(files_of_both_versions_make_one_spine),
    };
    return run_tests_named(tests);
}
