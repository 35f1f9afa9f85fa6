/* Paged chunks at their real size: what a search reads of them, and that it finds the same rows. */
#include "spine/batch/audit.h"
#include "tests/runtime/store/support/forge.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    KEY_BYTES = 80,
    LARGEST_VALUE = 70000,
    ONE_PAGE_KEYS = 40000,
};

enum key_style {
    INTEGERS,
    NUMBERED, /* All share a prefix. */
    TENANTS,  /* Each tenant's share more than a head holds. */
};

/* Only the even keys, from 2 to twice `count`, are present. */
struct table {
    enum key_style keys;
    uint32_t count;
    uint64_t most_rows;
    size_t most_value_bytes; /* Or 0, for integers. */
    bool compact;
};

static uint64_t last_key(const struct table *table)
{
    return 2 * (uint64_t)table->count;
}

static keel_datum key_of(char text[KEY_BYTES], const struct table *table, uint64_t n)
{
    if (table->keys == INTEGERS)
        return keel_u64(n * n + 7);
    int size =
        table->keys == NUMBERED
            ? snprintf(text, KEY_BYTES, "user:%08" PRIu64 "%.*s", n, (int)(n % 5), "@mail")
            : snprintf(text, KEY_BYTES, "%04" PRIu64 "/orders/by-customer/%020" PRIu64, n / 500, n);
    return keel_bytes(text, (size_t)size);
}

static uint64_t rows_of(const struct table *table, uint64_t n)
{
    if (n % 2 != 0 || n == 0 || n > last_key(table))
        return 0;
    return 1 + rng_mix(n) % (n % 64 == 0 ? table->most_rows : min_u64(table->most_rows, 6));
}

/* Most are short. The first word tells each from all others. */
static keel_datum value_of(const struct table *table, uint64_t n, uint64_t row)
{
    static uint64_t words[LARGEST_VALUE / 8 + 2];
    words[0] = rng_mix(n << 20 | row);
    if (table->most_value_bytes == 0)
        return keel_u64(words[0]);
    size_t most = words[0] % 16 == 0 ? table->most_value_bytes : 100;
    return keel_bytes(words, sizeof *words + (words[0] >> 8) % most);
}

static uint64_t weigh(keel_datum value)
{
    uint64_t word = 0;
    if (value.data)
        memcpy(&word, value.data, sizeof word);
    return word + value.u64;
}

static uint64_t weight_of(const struct table *table, uint64_t n)
{
    uint64_t weight = 0;
    for (uint64_t row = 0; row < rows_of(table, n); row++)
        weight += weigh(value_of(table, n, row));
    return weight;
}

static void open_table(struct fixture *f, const struct table *table)
{
    open_store(f, .workers = 0);
    open_spine(f, .name = "s", .compact_encoding = table->compact,
               .shape = {.key = table->keys == INTEGERS ? KEEL_U64 : KEEL_BYTES,
                         .val = table->most_value_bytes ? KEEL_BYTES : KEEL_U64});
    seam.chunks_loaded = seam.leaves_loaded = 0;
}

static const struct run *only_run(const keel_snapshot *snapshot)
{
    assert_int_equal(keel_snapshot_batch_count(snapshot), 1);
    return keel_snapshot_batch(snapshot, 0)->parts[0].run;
}

/* Times stay apart, so that they vary within a leaf. */
static void publish_table(struct fixture *f, const struct table *table)
{
    remove_store();
    open_table(f, table);
    char text[KEY_BYTES];
    for (uint64_t half = 0; half < 2; half++) {
        for (uint64_t n = 2; n <= last_key(table); n += 2)
            for (uint64_t row = (half + n / 2) % 2; row < rows_of(table, n); row += 2)
                assert_ok(try_push_one(f, key_of(text, table, n), value_of(table, n, row),
                                       keel_bytes(&(int64_t){1}, sizeof(int64_t))));
        insert_pushed(f);
    }
    assert_ok(keel_hold_advance(f->hold, keel_at(0), keel_closed()));
    assert_ok(keel_spine_compact(f->spine));
    publish(f, "");
    close_store(f);
}

/* No leaf of it has been read. */
static keel_snapshot *open_cold(struct fixture *f, const struct table *table)
{
    open_table(f, table);
    return take_snapshot(f->spine);
}

static keel_datum cell_of(keel_column column, size_t row)
{
    return column.bytes ? column.bytes[row] : keel_u64(column.u64[row]);
}

static void add_weight(void *weight, size_t index, const keel_updates *updates)
{
    (void)index;
    for (size_t row = 0; row < updates->count; row++)
        *(uint64_t *)weight += weigh(cell_of(updates->vals, row));
}

static keel_column column_of(keel_datum *key)
{
    return key->data ? (keel_column){.bytes = key} : (keel_column){.u64 = &key->u64};
}

static keel_status try_look_up(uint64_t *weight, keel_snapshot *snapshot, keel_datum key)
{
    *weight = 0;
    return keel_snapshot_lookup(snapshot, column_of(&key), 1, NULL, add_weight, weight);
}

/* The keys from 0 to past the last, in a scattered order. */
static uint64_t nth_key(const struct table *table, uint64_t nth)
{
    return nth * 7919 % (last_key(table) + 3);
}

static void check_lookups(keel_snapshot *snapshot, const struct table *table)
{
    char text[KEY_BYTES];
    for (uint64_t nth = 0; nth < last_key(table) + 3; nth++) {
        uint64_t weight = 0;
        assert_ok(try_look_up(&weight, snapshot, key_of(text, table, nth_key(table, nth))));
        assert_int_equal(weight, weight_of(table, nth_key(table, nth)));
    }
}

static void check_joins(keel_spine *spine, keel_snapshot *snapshot, const struct table *table)
{
    enum {
        ROUND = 50
    };
    keel_join *join = NULL;
    assert_ok(keel_join_open(&join, spine));
    for (uint64_t first = 0; first < last_key(table) + 3; first += ROUND) {
        char texts[ROUND][KEY_BYTES];
        keel_datum keys[ROUND];
        uint64_t ints[ROUND];
        uint64_t weights[ROUND] = {0};
        for (size_t i = 0; i < ROUND; i++)
            ints[i] = (keys[i] = key_of(texts[i], table, nth_key(table, first + i))).u64;
        assert_ok(keel_join_keys(
            join, snapshot,
            keys[0].data ? (keel_column){.bytes = keys} : (keel_column){.u64 = ints}, ROUND, NULL));
        for (keel_matches found = {KEEL_MATCHES_INIT, .more = true}; found.more;) {
            assert_ok(keel_join_step(&found, join, 100));
            for (size_t row = 0; row < found.updates.count; row++)
                weights[found.probe[row]] += weigh(cell_of(found.updates.vals, row));
        }
        for (size_t i = 0; i < ROUND; i++)
            assert_int_equal(weights[i], weight_of(table, nth_key(table, first + i)));
    }
    keel_join_close(join);
}

static void assert_at_key(const keel_cursor *cursor, const struct table *table, uint64_t n)
{
    assert_int_equal(keel_cursor_has_key(cursor), rows_of(table, n) != 0);
    char text[KEY_BYTES];
    keel_datum wanted = key_of(text, table, n);
    if (rows_of(table, n) != 0)
        assert_int_equal(keel_cursor_key(cursor).u64, wanted.u64);
    if (rows_of(table, n) != 0 && wanted.data)
        assert_memory_equal(keel_cursor_key(cursor).data, wanted.data, wanted.size);
}

/* Each seeks an absent key. */
static void check_seeks(keel_spine *spine, const struct table *table)
{
    keel_cursor *cursor = open_cursor(spine, NULL);
    char text[KEY_BYTES];
    for (uint64_t nth = 0; nth < 600; nth++) {
        uint64_t n = min_u64(nth_key(table, nth) | 1, last_key(table) + 1);
        bool back = nth % 3 == 0;
        assert_ok((back ? keel_cursor_seek_key_back
                        : keel_cursor_seek_key)(cursor, key_of(text, table, n)));
        assert_at_key(cursor, table, back ? n - 1 : n + 1);
    }
    if (table->keys != INTEGERS) { /* These lack the prefix of every chunk. */
        assert_ok(keel_cursor_seek_key(cursor, keel_text("!!!!!!!!!!!!~~~~~~~~")));
        assert_at_key(cursor, table, 2);
        assert_ok(keel_cursor_seek_key(cursor, keel_text("~")));
        assert_false(keel_cursor_has_key(cursor));
    }
    keel_cursor_close(cursor);
}

static void every_read_finds_the_rows_of_any_table(void **state)
{
    static const struct table tables[] = {
        {INTEGERS, 20000, .most_rows = 1},
        {INTEGERS, 4000, .most_rows = 20},
        {INTEGERS, 1000, .most_rows = 6000},
        {INTEGERS, 12000, .most_rows = 20, .compact = true},
        {INTEGERS, 600, .most_rows = 3, .most_value_bytes = LARGEST_VALUE},
        {NUMBERED, 3000, .most_rows = 40, .most_value_bytes = 300},
        {NUMBERED, 1000, .most_rows = 1, .most_value_bytes = 5000, .compact = true},
        {TENANTS, 6000, .most_rows = 2},
    };
    struct fixture *f = *state;
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
        publish_table(f, table);
        for (unsigned way = 0; way < 3; way++) {
            keel_snapshot *snapshot = open_cold(f, table);
            if (way == 0)
                check_lookups(snapshot, table);
            else if (way == 1)
                check_joins(f->spine, snapshot, table);
            else
                check_seeks(f->spine, table);
            assert_at_least(seam.leaves_loaded, 1);
            const keel_batch *batch = keel_snapshot_batch(snapshot, 0);
            assert_ok(run_audit(batch->shape, only_run(snapshot), 0, only_run(snapshot)->count,
                                &batch->description));
            keel_snapshot_release(snapshot);
        }
        close_store(f);
    }
}

static void a_key_is_in_one_page_and_pages_are_full(void **state)
{
    static const struct table tables[] = {
        {INTEGERS, ONE_PAGE_KEYS, .most_rows = 1},
        {INTEGERS, ONE_PAGE_KEYS, .most_rows = 6},
        {NUMBERED, ONE_PAGE_KEYS / 4, .most_rows = 1, .most_value_bytes = 100}};
    struct fixture *f = *state;
    for (const struct table *table = tables; table < tables + COUNT_OF(tables); table++) {
        publish_table(f, table);
        keel_snapshot *snapshot = open_cold(f, table);
        const struct run *run = only_run(snapshot);
        char text[KEY_BYTES];
        for (uint64_t i = 1; i <= 30; i++)
            assert_ok(try_look_up(&(uint64_t){0}, snapshot,
                                  key_of(text, table, i * (table->count / 31) * 2)));
        assert_int_equal(seam.leaves_loaded, 30);
        assert_int_equal(seam.chunks_loaded, 0);
        size_t leaves = 0;
        for (uint32_t c = 0; c < run->count; c++) {
            const struct chunk *chunk = run->entries[c].chunk;
            for (uint32_t leaf = 0; chunk_root(chunk) && leaf < leaves_of(chunk_root(chunk))->count;
                 leaf++, leaves++) {
                size_t bytes = 0;
                struct extent at =
                    chunk_leaves_extent(&bytes, chunk, (struct row_range){leaf, leaf + 1});
                assert_at_most(at.offset % LEAF_BYTES + bytes, LEAF_BYTES);
            }
        }
        assert_at_least(leaves * LEAF_BYTES, run->totals.file_bytes - run->totals.file_bytes / 50);
        assert_at_most(leaves * LEAF_BYTES, run->totals.file_bytes + run->totals.file_bytes / 20);
        keel_snapshot_release(snapshot);
        close_store(f);
    }
}

static const struct table small = {INTEGERS, 20000, .most_rows = 1};

static void a_damaged_leaf_fails_its_own_keys_and_any_merge(void **state)
{
    struct fixture *f = *state;
    publish_table(f, &small);
    struct name file = last_file(".keel");
    flip_bit(file.text, 3 * LEAF_BYTES + 2000);
    keel_snapshot *snapshot = open_cold(f, &small);
    size_t refused = 0;
    for (uint64_t n = 2; n <= last_key(&small); n += 2) {
        uint64_t weight = 0;
        keel_status status = try_look_up(&weight, snapshot, key_of(NULL, &small, n));
        assert_true(status == KEEL_E_CORRUPT || weight == weight_of(&small, n));
        refused += status == KEEL_E_CORRUPT;
    }
    assert_in_range(refused, 200, 400);
    assert_message_has(file.text);
    keel_snapshot_release(snapshot);
    f->now = 2;
    assert_ok(keel_batcher_reset(f->batcher, keel_at(f->now)));
    insert(f, .count = 20000, .step = 80000);
    allow_merging(f);
    assert_refused(KEEL_E_CORRUPT, keel_spine_compact(f->spine));
}

/* The first chunk's root, as the footer has it. */
static struct column *forged_root(const struct forgery *forgery)
{
    const uint64_t *words = forge_words(forgery, SECTION_INDEXES);
    return (struct column *)key_index_root((const void *)((const char *)words + words[2]));
}

static keel_status look_up_all(keel_spine *spine)
{
    keel_snapshot *snapshot = take_snapshot(spine);
    keel_status status = KEEL_OK;
    for (uint64_t n = 2; status == KEEL_OK && n <= last_key(&small); n += 2)
        status = try_look_up(&(uint64_t){0}, snapshot, key_of(NULL, &small, n));
    keel_snapshot_release(snapshot);
    return status;
}

static void a_forged_root_is_refused(void **state)
{
    enum {
        DIRECTORY = 4 * sizeof(struct column),
        ENDS = DIRECTORY + offsetof(struct leaf_directory, ends),
        OFFSETS = DIRECTORY + offsetof(struct leaf_directory, offsets),
    };
    static const struct {
        size_t at;
        uint16_t value;
    } edits[] = {
        {offsetof(struct column, at), 8},
        {offsetof(struct column, form), FORM_PAGED}, /* Not a copy. */
        {sizeof(struct column) + offsetof(struct column, count), 9},
        {sizeof(struct column) + offsetof(struct column, form), FORM_NARROW},
        {DIRECTORY + offsetof(struct leaf_directory, count), 0},
        {DIRECTORY + offsetof(struct leaf_directory, count), MAX_LEAVES + 1},
        {ENDS, 0},
        {ENDS, 1000},
        {ENDS + 2, 600}, /* In order, and more rows than the leaf has. */
        {OFFSETS, 0},
        {OFFSETS + 2, LEAF_BYTES + 4},
        {OFFSETS + 30, UINT16_MAX - 7},
    };
    struct fixture *f = *state;
    for (size_t i = 0; i < COUNT_OF(edits); i++) {
        publish_table(f, &small);
        struct forgery forgery = forge_begin();
        memcpy((char *)forged_root(&forgery) + edits[i].at, &edits[i].value, sizeof(uint16_t));
        forge_finish(&forgery);
        keel_status status = keel_runtime_open(&f->runtime, STORE_OPTIONS());
        if (status == KEEL_OK)
            status = keel_spine_open(&f->spine, f->runtime,
                                     &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s"});
        if (status == KEEL_OK)
            status = look_up_all(f->spine);
        if (status != KEEL_E_CORRUPT)
            fail_msg("edit %zu gave: %s", i, keel_status_name(status));
        assert_message_has(forgery.name.text);
        close_store(f);
    }
}

/* A spine that is given another's batch, and has no store, copies its chunks to memory. */
static void paged_chunks_are_read_in_memory_too(void **state)
{
    static const struct table table = {NUMBERED, 3000, .most_rows = 40, .most_value_bytes = 300};
    struct fixture *f = *state;
    publish_table(f, &table);
    keel_snapshot *stored = open_cold(f, &table);
    struct fixture memory = {0};
    open_spine(&memory, .shape = {.key = KEEL_BYTES, .val = KEEL_BYTES});
    assert_ok(keel_spine_insert(memory.spine, keel_batch_retain(keel_snapshot_batch(stored, 0))));
    keel_snapshot_release(stored);
    keel_snapshot *snapshot = take_snapshot(memory.spine);
    assert_int_equal(only_run(snapshot)->entries[0].keys.form, FORM_PAGED);
    check_lookups(snapshot, &table);
    check_joins(memory.spine, snapshot, &table);
    check_seeks(memory.spine, &table);
    keel_snapshot_release(snapshot);
    free_spine(&memory);
    close_runtime(&memory);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(every_read_finds_the_rows_of_any_table),
        STORE_TEST(a_key_is_in_one_page_and_pages_are_full),
        STORE_TEST(a_damaged_leaf_fails_its_own_keys_and_any_merge),
        STORE_TEST(a_forged_root_is_refused),
        STORE_TEST(paged_chunks_are_read_in_memory_too),
    };
    return run_tests_named(tests);
}
