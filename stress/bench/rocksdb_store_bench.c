/* rocksdb-store-bench LAYOUT ROW...: RocksDB as an engine of the rows on a store.
 *
 * It stores no times or diffs, since no input retracts. It has no log: a sync is a flush, and with
 * memtables this small there are as many of those in any case. A layout says where a key's values
 * are:
 *
 *     put      the key has one value, so the input must have distinct keys
 *     merge    a merge operator appends them, and a round is one MultiGet
 *     prefix   each is the end of a key of its own, and a probe is a seek under a prefix filter
 */
#include "harness/store.h"

#include <endian.h>
#include <rocksdb/c.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define WORD sizeof(uint64_t)
#define POLL_INTERVAL_NS 2000000

static enum layout {
    PUT,
    MERGE,
    PREFIX
} layout;

/* An unsorted memtable, sorted once when it is flushed: for loads that no read interrupts. */
#define BULK_MEMTABLE "memtable=vector;"
/* Levels, so that a key is in few runs; and blocks that each lie in one page. Keel's filters have
 * 12 bits a key for rows of this size. */
#define FOR_READS                                                                                  \
    "max_bytes_for_level_base=32M;target_file_size_base=8M;"                                       \
    "block_based_table_factory={filter_policy=bloomfilter:12;block_align=true;"
/* As many sorted runs as Keel may leave, and blocks as large as its chunks. */
#define FOR_WRITES                                                                                 \
    "compaction_style=kCompactionStyleUniversal;level0_file_num_compaction_trigger=12;"            \
    "block_based_table_factory={filter_policy=bloomfilter:10;block_size=64K;"

static const char *const tunings[] = {
    [READ_NOTHING] = BULK_MEMTABLE FOR_WRITES,
    [READ_LOOKUP] = BULK_MEMTABLE FOR_READS,
    [READ_JOIN] =
        "memtable_prefix_bloom_size_ratio=0.05;memtable_whole_key_filtering=true;" FOR_READS,
};

static const char *const compressions[] = {
    [STORE_UNCOMPRESSED] = "kNoCompression",
    [STORE_LZ4] = "kLZ4Compression",
    [STORE_ZSTD] = "kZSTD;compression_opts={level=1}",
};

struct probe {
    uint64_t key; /* Big-endian. */
    size_t index;
};

struct database {
    bool text;
    rocksdb_t *db;
    rocksdb_column_family_handle_t *family;
    rocksdb_readoptions_t *read_options;
    rocksdb_writeoptions_t *write_options;
    rocksdb_flushoptions_t *flush_options;
    rocksdb_writebatch_t *batch;
    char *error;
    struct probe probes[LIVE_ROUND_SIZE];
    const char *keys[LIVE_ROUND_SIZE]; /* Those of the probes, as MultiGet takes them. */
    size_t sizes[LIVE_ROUND_SIZE];
};

static void check(const char *error)
{
    if (error)
        die("%s", error);
}

static uint64_t word_at(const char *bytes)
{
    uint64_t word;
    memcpy(&word, bytes, sizeof word);
    return word;
}

static char *append(void *state, const char *key, size_t key_size, const char *old, size_t old_size,
                    const char *const *operands, const size_t *sizes, int count,
                    unsigned char *success, size_t *size)
{
    (void)state, (void)key, (void)key_size;
    *size = old_size;
    for (int i = 0; i < count; i++)
        *size += sizes[i];
    char *vals = malloc(*size ? *size : 1);
    if (!vals)
        die("no memory for a key's values");
    char *next = old ? mempcpy(vals, old, old_size) : vals;
    for (int i = 0; i < count; i++)
        next = mempcpy(next, operands[i], sizes[i]);
    *success = 1;
    return vals;
}

static char *append_operands(void *state, const char *key, size_t key_size,
                             const char *const *operands, const size_t *sizes, int count,
                             unsigned char *success, size_t *size)
{
    return append(state, key, key_size, NULL, 0, operands, sizes, count, success, size);
}

static const char *append_name(void *state)
{
    (void)state;
    return "append";
}

static void append_destroy(void *state)
{
    (void)state;
}

/* A second memtable fills while one is flushed. A row that reads as it goes gives half of its
 * memory to the block cache. Filters and indexes are resident, outside that. */
static rocksdb_options_t *make_options(const struct store_setup *setup)
{
    bool reads = setup->live.read == READ_JOIN;
    size_t memtable_bytes = reads ? setup->memory_bytes / 2 : setup->memory_bytes;
    char text[1024], *error = NULL;
    (void)snprintf(text, sizeof text,
                   "create_if_missing=true;allow_concurrent_memtable_write=false;"
                   "level0_slowdown_writes_trigger=64;level0_stop_writes_trigger=128;"
                   "write_buffer_size=%zu;compression=%s;%sblock_cache=%zu;%s}",
                   memtable_bytes, compressions[setup->compression], tunings[setup->live.read],
                   setup->memory_bytes / 2,
                   layout == PREFIX ? "whole_key_filtering=false" : "whole_key_filtering=true");
    rocksdb_options_t *defaults = rocksdb_options_create(), *options = rocksdb_options_create();
    rocksdb_get_options_from_string(defaults, text, options, &error);
    check(error);
    rocksdb_options_destroy(defaults);
    if (layout == MERGE)
        rocksdb_options_set_merge_operator(
            options, rocksdb_mergeoperator_create(NULL, append_destroy, append, append_operands,
                                                  NULL, append_name));
    if (layout == PREFIX)
        rocksdb_options_set_prefix_extractor(options,
                                             rocksdb_slicetransform_create_fixed_prefix(WORD));
    return options;
}

static void *open_database(const struct store_setup *setup, const char *directory)
{
    if ((layout == PUT) != (setup->live.pattern == LIVE_DISTINCT))
        die("store-live takes the layout merge or prefix, and the other rows take put");
    struct database *database = allocate(1, sizeof *database);
    database->text = setup->live.text;
    rocksdb_options_t *options = make_options(setup);
    database->db = rocksdb_open_column_families(options, directory, 1, (const char *[]){"default"},
                                                (const rocksdb_options_t *[]){options},
                                                &database->family, &database->error);
    check(database->error);
    rocksdb_options_destroy(options);
    database->read_options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_prefix_same_as_start(database->read_options, layout == PREFIX);
    database->write_options = rocksdb_writeoptions_create();
    rocksdb_writeoptions_disable_WAL(database->write_options, 1);
    database->flush_options = rocksdb_flushoptions_create();
    database->batch = rocksdb_writebatch_create();
    return database;
}

static void add_integers(rocksdb_writebatch_t *batch, uint64_t key, uint64_t val)
{
    uint64_t pair[2] = {htobe64(key), val};
    const char *bytes = (const char *)pair;
    if (layout == PUT)
        rocksdb_writebatch_put(batch, bytes, WORD, bytes + WORD, WORD);
    else if (layout == MERGE)
        rocksdb_writebatch_merge(batch, bytes, WORD, bytes + WORD, WORD);
    else
        rocksdb_writebatch_put(batch, bytes, sizeof pair, "", 0);
}

static void insert(void *self, const struct live_round *round)
{
    struct database *database = self;
    const struct text *keys = round->keys.texts, *vals = round->vals.texts;
    rocksdb_writebatch_clear(database->batch);
    for (size_t i = 0; i < round->count; i++) {
        if (keys)
            rocksdb_writebatch_put(database->batch, keys[i].data, keys[i].size, vals[i].data,
                                   vals[i].size);
        else
            add_integers(database->batch, round->keys.integers[i], round->vals.integers[i]);
    }
    rocksdb_write(database->db, database->write_options, database->batch, &database->error);
    check(database->error);
}

static uint64_t probe_by_get(struct database *database, size_t count)
{
    rocksdb_pinnableslice_t *found[LIVE_ROUND_SIZE];
    char *errors[LIVE_ROUND_SIZE];
    for (size_t i = 0; i < count; i++) {
        database->keys[i] = (const char *)&database->probes[i].key;
        database->sizes[i] = WORD;
    }
    rocksdb_batched_multi_get_cf(database->db, database->read_options, database->family, count,
                                 database->keys, database->sizes, found, errors, true);
    uint64_t sum = 0;
    for (size_t i = 0; i < count; i++) {
        check(errors[i]);
        if (!found[i])
            continue;
        size_t size;
        const char *vals = rocksdb_pinnableslice_value(found[i], &size);
        for (size_t offset = 0; offset < size; offset += WORD)
            sum += weigh_match(database->probes[i].index, word_at(vals + offset), 1);
        rocksdb_pinnableslice_destroy(found[i]);
    }
    return sum;
}

static void close_iterator(struct database *database, rocksdb_iterator_t *row)
{
    rocksdb_iter_get_error(row, &database->error);
    check(database->error);
    rocksdb_iter_destroy(row);
}

static uint64_t probe_by_seek(struct database *database, size_t count)
{
    uint64_t sum = 0;
    size_t size;
    rocksdb_iterator_t *row = rocksdb_create_iterator(database->db, database->read_options);
    for (const struct probe *probe = database->probes; probe < database->probes + count; probe++)
        for (rocksdb_iter_seek(row, (const char *)&probe->key, WORD); rocksdb_iter_valid(row);
             rocksdb_iter_next(row))
            sum += weigh_match(probe->index, word_at(rocksdb_iter_key(row, &size) + WORD), 1);
    close_iterator(database, row);
    return sum;
}

static int compare_probes(const void *left, const void *right)
{
    return memcmp(left, right, WORD);
}

static uint64_t probe(void *self, const struct live_round *round)
{
    struct database *database = self;
    for (size_t i = 0; i < round->count; i++)
        database->probes[i] = (struct probe){htobe64(round->probes.integers[i]), i};
    qsort(database->probes, round->count, sizeof *database->probes, compare_probes);
    return (layout == PREFIX ? probe_by_seek : probe_by_get)(database, round->count);
}

static uint64_t weigh_entry(const struct database *database, const rocksdb_iterator_t *row)
{
    size_t key_size, size;
    const char *key = rocksdb_iter_key(row, &key_size), *vals = rocksdb_iter_value(row, &size);
    if (database->text)
        return weigh_row(fold_text(key, key_size), fold_text(vals, size), 1);
    if (layout == PREFIX)
        return weigh_row(be64toh(word_at(key)), word_at(key + WORD), 1);
    uint64_t sum = 0;
    for (size_t offset = 0; offset < size; offset += WORD)
        sum += weigh_row(be64toh(word_at(key)), word_at(vals + offset), 1);
    return sum;
}

static uint64_t contents(void *self)
{
    struct database *database = self;
    rocksdb_readoptions_t *options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_fill_cache(options, 0);
    rocksdb_readoptions_set_total_order_seek(options, 1);
    rocksdb_iterator_t *row = rocksdb_create_iterator(database->db, options);
    uint64_t sum = 0;
    for (rocksdb_iter_seek_to_first(row); rocksdb_iter_valid(row); rocksdb_iter_next(row))
        sum += weigh_entry(database, row);
    close_iterator(database, row);
    rocksdb_readoptions_destroy(options);
    return sum;
}

/* This ends an ingest too, so compactions stay unfinished. */
static void flush(void *self)
{
    struct database *database = self;
    rocksdb_flush(database->db, database->flush_options, &database->error);
    check(database->error);
}

static bool is_busy(const struct database *database)
{
    static const char *const properties[] = {"rocksdb.num-immutable-mem-table",
                                             "rocksdb.compaction-pending",
                                             "rocksdb.num-running-compactions"};
    for (size_t i = 0; i < COUNT_OF(properties); i++) {
        uint64_t value;
        if (rocksdb_property_int(database->db, properties[i], &value) != 0)
            die("RocksDB has no %s", properties[i]);
        if (value != 0)
            return true;
    }
    return false;
}

static void quiesce(void *self)
{
    while (is_busy(self))
        nanosleep(&(struct timespec){.tv_nsec = POLL_INTERVAL_NS}, NULL);
}

static void close_database(void *self)
{
    struct database *database = self;
    rocksdb_writebatch_destroy(database->batch);
    rocksdb_flushoptions_destroy(database->flush_options);
    rocksdb_writeoptions_destroy(database->write_options);
    rocksdb_readoptions_destroy(database->read_options);
    rocksdb_column_family_handle_destroy(database->family);
    rocksdb_close(database->db);
    free(database);
}

int main(int argc, char **argv)
{
    static const char *const layouts[] = {[PUT] = "put", [MERGE] = "merge", [PREFIX] = "prefix"};
    static const struct live_engine live = {
        .probe = probe, .insert = insert, .contents = contents, .close = close_database};
    static const struct store_engine engine = {open_database, &live, flush, flush, quiesce};
    for (size_t i = 0; argc > 1 && i < COUNT_OF(layouts); i++) {
        if (strcmp(argv[1], layouts[i]) == 0) {
            layout = (enum layout)i;
            return store_main(argc - 1, argv + 1, &engine);
        }
    }
    die("usage: rocksdb-store-bench put|merge|prefix ROW... [--scale F]");
}
