/* Compressed chunks: their size, what readers keep decoded, the cache, and damage. */
#include "spine/batch/batch.h"
#include "spine/chunk/codec.h"
#include "tests/runtime/store/support/forge.h"
#include "tests/runtime/store/support/keelctl.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    ROUNDS = 4,
    ROWS = 8000,
    KEY_BYTES = 20,
    VAL_BYTES = 150,
    CHUNK_ROWS = 32, /* Where a test wants many chunks. */
};

struct row {
    char key[KEY_BYTES + 1];
    char val[VAL_BYTES + 1];
};

/* Both parts sort as `n` does. */
static struct row row_of(uint64_t n, uint64_t rows_per_key)
{
    struct row row;
    (void)snprintf(row.key, sizeof row.key, "%020" PRIu64, n / rows_per_key);
    (void)snprintf(row.val, sizeof row.val, "%020" PRIu64 "%-130" PRIu64, n, rng_mix(n) % 1000);
    return row;
}

static keel_datum key_of(const struct row *row)
{
    return keel_bytes(row->key, KEY_BYTES);
}

static void assert_bytes(keel_datum got, const char *wanted)
{
    assert_int_equal(got.size, strlen(wanted));
    assert_memory_equal(got.data, wanted, got.size);
}

static void open_text(struct fixture *f, uint64_t compression)
{
    open_spine(f, .name = "s", .shape = {.key = KEEL_BYTES, .val = KEEL_BYTES},
               .compression = compression);
}

static void push_rows(struct fixture *f, uint64_t first, uint64_t step, uint64_t rows_per_key,
                      int64_t diff)
{
    for (uint64_t n = first; n < ROWS; n += step) {
        struct row row = row_of(n, rows_per_key);
        assert_ok(try_push_one(f, key_of(&row), keel_bytes(row.val, VAL_BYTES),
                               keel_bytes(&diff, sizeof diff)));
    }
}

/* Interleaved batches, all in files. */
static void fill(struct fixture *f, uint64_t compression, size_t cache_bytes, uint64_t rows_per_key)
{
    open_store(f, ALL_IN_FILES, .chunk_cache = KEEL_BYTE_LIMIT(cache_bytes));
    open_text(f, compression);
    for (uint64_t round = 0; round < ROUNDS; round++) {
        push_rows(f, round, ROUNDS, rows_per_key, 1);
        insert_pushed(f);
    }
}

/* Returns the most that was allocated at once, beyond what was before. */
static size_t scan(struct fixture *f, uint64_t rows_per_key)
{
    size_t before = counter_live().capacity;
    counter_reset_peak();
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    uint64_t n = 0;
    while (keel_cursor_has_key(cursor)) {
        keel_datum key = keel_cursor_key(cursor);
        for (; keel_cursor_has_val(cursor); n++) {
            struct row row = row_of(n, rows_per_key);
            assert_bytes(key, row.key);
            assert_bytes(keel_cursor_val(cursor), row.val);
            assert_ok(keel_cursor_step_val(cursor));
        }
        assert_ok(keel_cursor_step_key(cursor));
    }
    assert_int_equal(n, ROWS);
    keel_cursor_close(cursor);
    return counter_peak() - before;
}

static void each_codec_shrinks_the_files_and_reopens_with_the_other(void **state)
{
    struct fixture *f = *state;
    uint64_t bytes[KEEL_COMPRESSION_ZSTD + 1];
    for (uint64_t codec = 0; codec < COUNT_OF(bytes); codec++) {
        fill(f, codec, MIB, 1);
        compact(f);
        bytes[codec] = spine_stats(f->spine).file_bytes;
        publish(f, "");
        open_store(f, .workers = 0);
        open_text(f, codec == KEEL_COMPRESSION_LZ4 ? KEEL_COMPRESSION_ZSTD : KEEL_COMPRESSION_LZ4);
        scan(f, 1);
        close_store(f);
        assert_int_equal(keelctl("verify", store_path()), 0);
        remove_store();
    }
    assert_at_most(bytes[KEEL_COMPRESSION_LZ4], bytes[KEEL_COMPRESSION_NONE] / 4);
    assert_at_most(bytes[KEEL_COMPRESSION_ZSTD], bytes[KEEL_COMPRESSION_LZ4]);
}

static void a_host_that_counts_on_the_longer_loan_is_refused(void **state)
{
    struct fixture *f = *state;
    fill(f, KEEL_COMPRESSION_LZ4, 0, 1);
    publish(f, "");
    open_store(f, .workers = 0);
    keel_spine *spine = NULL;
    keel_spine_options options = {KEEL_SPINE_DEFAULTS, .name = "s",
                                  .shape = {.key = KEEL_BYTES, .val = KEEL_BYTES}};
    assert_refused(KEEL_E_ARGUMENT, keel_spine_open(&spine, f->runtime, &options));
    assert_message_has("published with compression");
    options.compression = KEEL_COMPRESSION_ZSTD + 1;
    assert_refused(KEEL_E_ARGUMENT, keel_spine_open(&spine, f->runtime, &options));
    open_text(f, KEEL_COMPRESSION_LZ4);
    scan(f, 1);
}

static void ascending_integers_of_each_width_shrink(void **state)
{
    static const uint64_t steps[] = {1, 3, 70000, UINT64_C(1) << 40};
    struct fixture *f = *state;
    for (size_t i = 0; i < 2 * COUNT_OF(steps); i++) {
        uint64_t keys[4000];
        uint64_t zeros[COUNT_OF(keys)] = {0};
        int64_t diffs[COUNT_OF(keys)];
        for (size_t row = 0; row < COUNT_OF(keys); row++) {
            keys[row] = row * steps[i / 2];
            diffs[row] = 1;
        }
        open_store(f, ALL_IN_FILES);
        open_spine(f, .compression = i % 2 ? KEEL_COMPRESSION_LZ4 : KEEL_COMPRESSION_ZSTD);
        push_columns(f, keys, zeros, diffs, COUNT_OF(keys));
        insert_pushed(f);
        assert_in_range(spine_stats(f->spine).file_bytes, 1, COUNT_OF(keys) / 3);
        assert_contents(f);
    }
}

static void random_bytes_are_stored_as_they_are(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s", .compression = KEEL_COMPRESSION_ZSTD);
    insert(f, .count = ROWS, .scattered = true);
    seam.chunks_decoded = 0;
    assert_contents(f);
    assert_int_equal(seam.chunks_decoded, 0);
}

/* Filters can outweigh the images, and are not dead rows. */
static void a_reopened_file_is_not_taken_for_sparse(void **state)
{
    struct fixture *f = *state;
    fill(f, KEEL_COMPRESSION_ZSTD, 0, 1);
    compact(f);
    publish(f, "");
    open_store(f, .workers = 0);
    open_text(f, KEEL_COMPRESSION_ZSTD);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    const struct run *run = keel_snapshot_batch(snapshot, 0)->parts[0].run;
    assert_at_most(run->entries[0].chunk->file->bytes, run->totals.file_bytes + 64);
    keel_snapshot_release(snapshot);
}

static void a_bulk_load_is_compressed(void **state)
{
    struct fixture *f = *state;
    seam.waiting_bytes = 64 * KIB;
    seam.batcher_spills = 0;
    open_store(f, ALL_IN_FILES);
    open_text(f, KEEL_COMPRESSION_LZ4);
    for (unsigned copies = 0; copies < 4; copies++)
        push_rows(f, 0, 1, 1, 1);
    insert_pushed(f);
    assert_at_least(seam.batcher_spills, 1);
    assert_at_most(spine_stats(f->spine).file_bytes, ROWS * VAL_BYTES / 3);
    scan(f, 1);
}

#define READER_BYTES ((size_t)ROWS * VAL_BYTES / 4)

static void shrink(void)
{
    seam.chunk_rows = CHUNK_ROWS;
    seam.window_rows = 2 * CHUNK_ROWS;
}

static void a_scan_keeps_few_chunks_and_decodes_each_once(void **state)
{
    struct fixture *f = *state;
    shrink();
    fill(f, KEEL_COMPRESSION_LZ4, 0, ROWS / 2);
    seam.chunks_decoded = 0;
    assert_at_most(scan(f, ROWS / 2), READER_BYTES);
    assert_in_range(seam.chunks_decoded, ROWS / CHUNK_ROWS, ROWS / CHUNK_ROWS + 3 * ROUNDS);
}

static void crossing_dead_rows_keeps_few_chunks(void **state)
{
    struct fixture *f = *state;
    shrink();
    fill(f, KEEL_COMPRESSION_LZ4, 0, 1);
    push_rows(f, 0, 1, 1, -1);
    insert_pushed(f);
    size_t before = counter_live().capacity;
    counter_reset_peak();
    keel_time now = keel_tick(f->now);
    keel_cursor *cursor = open_cursor(f->spine, &(keel_query){KEEL_QUERY_DEFAULTS, .as_of = &now});
    assert_false(keel_cursor_has_key(cursor));
    keel_cursor_close(cursor);
    assert_at_most(counter_peak() - before, READER_BYTES);
}

/* With no cache, a loan that ended too early is a use after free. */
static void what_a_cursor_lent_can_be_its_next_argument(void **state)
{
    struct fixture *f = *state;
    shrink();
    fill(f, KEEL_COMPRESSION_LZ4, 0, 5);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    for (uint64_t i = 0; i < 200; i++) {
        struct row row = row_of(rng_mix(i) % ROWS, 5);
        assert_ok(keel_cursor_seek_key(cursor, key_of(&row)));
        keel_updates updates;
        assert_ok(keel_cursor_read(&updates, cursor));
        keel_datum lent = updates.keys.bytes[updates.count - 1];
        memcpy(row.key, lent.data, KEY_BYTES);
        assert_ok(keel_cursor_find_key(cursor, lent));
        assert_bytes(keel_cursor_key(cursor), row.key);
        assert_ok(keel_cursor_seek_val(cursor, keel_cursor_val(cursor)));
        assert_true(keel_cursor_has_val(cursor));
    }
    keel_cursor_close(cursor);
}

static uint64_t check_matches(const keel_updates *updates, uint64_t rows_per_key)
{
    for (size_t i = 0; i < updates->count; i++) {
        char number[KEY_BYTES + 1] = {0};
        memcpy(number, updates->vals.bytes[i].data, KEY_BYTES);
        struct row row = row_of(strtoull(number, NULL, 10), rows_per_key);
        assert_bytes(updates->keys.bytes[i], row.key);
        assert_bytes(updates->vals.bytes[i], row.val);
    }
    return updates->count;
}

static void count_whole_key(void *count, size_t index, const keel_updates *updates)
{
    (void)index;
    *(uint64_t *)count += check_matches(updates, ROWS);
}

static void a_large_key_is_joined_and_looked_up_a_few_chunks_at_a_time(void **state)
{
    struct fixture *f = *state;
    shrink();
    fill(f, KEEL_COMPRESSION_LZ4, 0, ROWS);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    struct row row = row_of(0, ROWS);
    keel_datum key = key_of(&row);
    keel_join *join = NULL;
    assert_ok(keel_join_open(&join, f->spine));
    size_t before = counter_live().capacity;
    counter_reset_peak();
    uint64_t count = 0;
    assert_ok(keel_join_keys(join, snapshot, (keel_column){.bytes = &key}, 1, NULL));
    keel_matches matches = {KEEL_MATCHES_INIT};
    do {
        assert_ok(keel_join_step(&matches, join, 100));
        count += check_matches(&matches.updates, ROWS);
    } while (matches.more);
    keel_join_stop(join);
    assert_ok(keel_snapshot_lookup(snapshot, (keel_column){.bytes = &key}, 1, NULL, count_whole_key,
                                   &count));
    assert_int_equal(count, 2 * ROWS);
    assert_at_most(counter_peak() - before, READER_BYTES);
    keel_join_close(join);
    keel_snapshot_release(snapshot);
}

static void count_rows(void *count, size_t index, const keel_updates *updates)
{
    (void)index;
    *(uint64_t *)count += check_matches(updates, 1);
}

/* Chunks that were paged before the spine had the option keep their leaves, and are read whole. */
static void a_paged_chunk_is_compressed_as_it_is(void **state)
{
    struct fixture *f = *state;
    seam.small_file_bytes = 64 * KIB; /* A receipt copies a batch that is in several files. */
    fill(f, KEEL_COMPRESSION_NONE, MIB, 1);
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_closed()));
    assert_ok(keel_spine_compact(f->spine));
    publish(f, "");
    open_store(f, .workers = 0);
    open_text(f, KEEL_COMPRESSION_ZSTD);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *paged = keel_snapshot_batch(snapshot, 0);
    assert_non_null(chunk_root(paged->parts[0].run->entries[0].chunk));
    keel_batch *copy = NULL;
    assert_ok(keel_runtime_write_batch(&copy, NULL, f->runtime, paged));
    keel_snapshot_release(snapshot);
    const struct chunk *chunk = copy->parts[0].run->entries[0].chunk;
    assert_true(chunk_is_compressed(chunk) && chunk_key_index(chunk)->root_bytes != 0);
    struct row row = row_of(100, 1);
    keel_datum key = key_of(&row);
    uint64_t rows = 0;
    assert_ok(keel_batch_lookup(copy, (keel_column){.bytes = &key}, 1, NULL, count_rows, &rows));
    assert_int_equal(rows, 1);
    keel_batch_release(copy);
}

static void look_up(keel_snapshot *snapshot, uint64_t n)
{
    struct row row = row_of(n, 1);
    keel_datum key = key_of(&row);
    uint64_t count = 0;
    assert_ok(
        keel_snapshot_lookup(snapshot, (keel_column){.bytes = &key}, 1, NULL, count_rows, &count));
    assert_int_equal(count, 1);
}

static void the_cache_keeps_to_its_limit_and_keeps_what_is_used(void **state)
{
    struct fixture *f = *state;
    const size_t limit = 4 * FRAME_BYTES;
    const uint64_t stride = FRAME_BYTES / VAL_BYTES; /* More than a chunk. */
    fill(f, KEEL_COMPRESSION_LZ4, limit, 1);
    compact(f);
    assert_at_most(usage_of_runtime(f->runtime).overhead.capacity, limit / 4);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    look_up(snapshot, 0);
    for (uint64_t n = stride; n < ROWS; n += stride) {
        look_up(snapshot, n);
        uint64_t misses = runtime_stats(f->runtime).chunk_cache_misses;
        look_up(snapshot, 0);
        assert_int_equal(runtime_stats(f->runtime).chunk_cache_misses, misses);
    }
    keel_runtime_stats stats = runtime_stats(f->runtime);
    assert_in_range(stats.chunk_cache_bytes, limit / 4, limit);
    assert_at_least(stats.chunk_cache_hits, ROWS / stride);
    assert_in_range(usage_of_runtime(f->runtime).overhead.capacity, stats.chunk_cache_bytes,
                    stats.chunk_cache_bytes + limit / 4);
    keel_snapshot_release(snapshot);
    free_spine(f);
    assert_int_equal(runtime_stats(f->runtime).chunk_cache_bytes, 0);
}

static void trimming_empties_the_caches(void **state)
{
    struct fixture *f = *state;
    fill(f, KEEL_COMPRESSION_LZ4, MIB, 1);
    publish(f, "");
    keel_snapshot *snapshot = take_snapshot(f->spine);
    look_up(snapshot, 0);
    keel_runtime_stats before = runtime_stats(f->runtime);
    assert_at_least(before.chunk_cache_bytes, 1);
    assert_ok(keel_runtime_trim(f->runtime));
    assert_int_equal(runtime_stats(f->runtime).chunk_cache_bytes, 0);
    assert_in_range(runtime_stats(f->runtime).catalog_bytes, KIB, before.catalog_bytes - 4 * KIB);
    look_up(snapshot, 0);
    keel_snapshot_release(snapshot);
    publish(f, "");
}

static keel_status look_up_first(void *snapshot)
{
    look_up(snapshot, 0);
    return KEEL_OK;
}

static void a_reader_frozen_in_the_cache_holds_up_no_other_and_no_closing(void **state)
{
    struct fixture *f = *state;
    fill(f, KEEL_COMPRESSION_LZ4, FRAME_BYTES, 1);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    look_up(snapshot, 0);
    gate_close(PAUSE_CACHE_SLOT, 0, 1);
    struct call *frozen = call_start(look_up_first, snapshot);
    assert_true(gate_await(PAUSE_CACHE_SLOT, 1));
    look_up(snapshot, 0);
    look_up(snapshot, ROWS - 1);
    close_store(f);
    gate_open(PAUSE_CACHE_SLOT);
    assert_ok(call_join(frozen));
    look_up(snapshot, ROWS / 2);
    keel_snapshot_release(snapshot);
}

/* Leaves a closed store with one batch, in one file. */
static struct forgery begin_forgery(struct fixture *f, uint64_t codec)
{
    remove_store();
    open_store(f, .workers = 0);
    open_text(f, codec);
    push_rows(f, 0, 40, 1, 1);
    insert_pushed(f);
    publish(f, "");
    close_store(f);
    return forge_begin();
}

static void assert_read_refused(struct fixture *f, keel_status status, const char *message)
{
    open_store(f, .workers = 0);
    keel_spine *spine = NULL;
    counter_reset_peak();
    keel_status got =
        keel_spine_open(&spine, f->runtime,
                        &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s",
                                              .shape = {.key = KEEL_BYTES, .val = KEEL_BYTES},
                                              .compression = KEEL_COMPRESSION_LZ4});
    if (got == KEEL_OK) {
        keel_snapshot *snapshot = take_snapshot(spine);
        keel_cursor *cursor = NULL;
        got = keel_cursor_open(&cursor, snapshot, NULL);
        keel_snapshot_release(snapshot);
    }
    assert_int_equal(got, status);
    assert_message_has(message);
    assert_at_most(counter_peak(), 2 * (size_t)MAX_COMPRESSED_IMAGE_BYTES);
    keel_spine_close(spine);
    close_store(f);
}

static struct chunk_entry *first_entry(const struct forgery *forgery)
{
    return (struct chunk_entry *)(forge_words(forgery, SECTION_RUNS) + 3);
}

static void a_wrong_size_is_refused_in_bounded_memory(void **state)
{
    struct fixture *f = *state;
    const struct {
        uint32_t image_bytes;
        const char *message;
    } forged[] = {{16 * KIB, "does not decompress"},
                  {MAX_COMPRESSED_IMAGE_BYTES, "does not decompress"},
                  {MAX_COMPRESSED_IMAGE_BYTES + 8, "impossible entry"},
                  {128, "impossible entry"}};
    for (uint64_t codec = KEEL_COMPRESSION_LZ4; codec <= KEEL_COMPRESSION_ZSTD; codec++) {
        for (size_t i = 0; i < COUNT_OF(forged); i++) {
            struct forgery forgery = begin_forgery(f, codec);
            first_entry(&forgery)->image_bytes = forged[i].image_bytes;
            forge_finish(&forgery);
            assert_read_refused(f, KEEL_E_CORRUPT, forged[i].message);
        }
    }
}

static void damaged_bytes_and_unknown_codecs_are_refused(void **state)
{
    struct fixture *f = *state;
    for (uint64_t codec = KEEL_COMPRESSION_LZ4; codec <= KEEL_COMPRESSION_ZSTD; codec++) {
        for (int repaired = 0; repaired < 2; repaired++) {
            struct forgery forgery = begin_forgery(f, codec);
            struct chunk_entry *entry = first_entry(&forgery);
            const struct compression *how = (void *)forge_words(&forgery, SECTION_CODECS);
            memset(forgery.file + entry->offset, 0xff, how->bytes);
            if (repaired)
                entry->checksum =
                    format_checksum(forgery.file + entry->offset, stored_bytes(*how, 0));
            forge_finish(&forgery);
            assert_read_refused(f, KEEL_E_CORRUPT, repaired ? "does not decompress" : "checksum");
        }
    }
    struct forgery forgery = begin_forgery(f, KEEL_COMPRESSION_LZ4);
    ((struct compression *)forge_words(&forgery, SECTION_CODECS))->codec = 9;
    forge_finish(&forgery);
    assert_read_refused(f, KEEL_E_FORMAT, "codec 9 ");
    forgery = begin_forgery(f, KEEL_COMPRESSION_LZ4);
    ((struct compression *)forge_words(&forgery, SECTION_CODECS))->transforms = 4;
    forge_finish(&forgery);
    assert_read_refused(f, KEEL_E_FORMAT, "transforms 4");
}

static void keelctl_dumps_and_salvages_a_compressed_store(void **state)
{
    struct fixture *f = *state;
    struct forgery forgery = begin_forgery(f, KEEL_COMPRESSION_ZSTD);
    forge_finish(&forgery);
    assert_int_equal(keelctl("dump", store_path()), 0);
    assert_text_has(out, row_of(ROWS - 40, 1).key);
    assert_int_equal(keelctl("salvage", store_path(), other_path()), 0);
    swap_stores();
    forgery = forge_begin();
    assert_int_equal(((struct compression *)forge_words(&forgery, SECTION_CODECS))->codec,
                     KEEL_COMPRESSION_ZSTD);
    forge_finish(&forgery);
    assert_int_equal(keelctl("verify", store_path()), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(each_codec_shrinks_the_files_and_reopens_with_the_other),
        STORE_TEST(a_host_that_counts_on_the_longer_loan_is_refused),
        STORE_TEST(ascending_integers_of_each_width_shrink),
        STORE_TEST(a_paged_chunk_is_compressed_as_it_is),
        STORE_TEST(random_bytes_are_stored_as_they_are),
        STORE_TEST(a_reopened_file_is_not_taken_for_sparse),
        STORE_TEST(a_bulk_load_is_compressed),
        STORE_TEST(a_scan_keeps_few_chunks_and_decodes_each_once),
        STORE_TEST(crossing_dead_rows_keeps_few_chunks),
        STORE_TEST(what_a_cursor_lent_can_be_its_next_argument),
        STORE_TEST(a_large_key_is_joined_and_looked_up_a_few_chunks_at_a_time),
        STORE_TEST(the_cache_keeps_to_its_limit_and_keeps_what_is_used),
        STORE_TEST(trimming_empties_the_caches),
        STORE_TEST(a_reader_frozen_in_the_cache_holds_up_no_other_and_no_closing),
        STORE_TEST(a_wrong_size_is_refused_in_bounded_memory),
        STORE_TEST(damaged_bytes_and_unknown_codecs_are_refused),
        STORE_TEST(keelctl_dumps_and_salvages_a_compressed_store),
    };
    return run_tests_named(tests);
}
