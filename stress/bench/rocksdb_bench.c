/* rocksdb-bench MODE store-ingest: RocksDB as an engine of the harness.
 *
 * A pair is one big-endian key, and its diff the value. No input repeats a pair, so a plain put
 * does the work of a merge operator. Both modes are set for writing: no compression, and universal
 * compaction that leaves as many sorted runs as Keel may.
 *
 *     log     writes go to the log, which is synced where Keel publishes
 *     flush   no log; the memtable is flushed, and so synced, where Keel publishes
 */
#include "harness/command.h"

#include <endian.h>
#include <rocksdb/c.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SORTED_RUNS 12
#define MEMTABLE_BYTES ((size_t)8 << 20) /* Small enough to be sorted in cache. */

static bool use_log;

struct database {
    rocksdb_t *db;
    rocksdb_writeoptions_t *write_options;
    rocksdb_flushoptions_t *flush_options;
    rocksdb_writebatch_t *batch;
    char *directory;
    char *error;
};

static void check(const struct database *database)
{
    if (database->error)
        die("%s", database->error);
}

static void *open_database(const struct setup *setup, size_t key_size)
{
    (void)key_size;
    if (!setup->store)
        die("RocksDB runs only store-ingest");
    struct database *database = allocate(1, sizeof *database);
    database->directory = scratch_make();
    rocksdb_options_t *options = rocksdb_options_create();
    rocksdb_options_set_create_if_missing(options, 1);
    rocksdb_options_set_compression(options, rocksdb_no_compression);
    rocksdb_options_set_compaction_style(options, rocksdb_universal_compaction);
    rocksdb_options_set_level0_file_num_compaction_trigger(options, MAX_SORTED_RUNS);
    rocksdb_options_set_level0_slowdown_writes_trigger(options, 64);
    rocksdb_options_set_level0_stop_writes_trigger(options, 128);
    rocksdb_options_set_write_buffer_size(options, MEMTABLE_BYTES);
    rocksdb_options_set_max_write_buffer_number(options, 4);
    /* An unsorted memtable, sorted once when it is flushed: RocksDB's setting for bulk loads. */
    rocksdb_options_set_memtable_vector_rep(options);
    rocksdb_options_set_allow_concurrent_memtable_write(options, 0);
    rocksdb_options_set_manual_wal_flush(options, 1);
    database->db = rocksdb_open(options, database->directory, &database->error);
    rocksdb_options_destroy(options);
    check(database);
    database->write_options = rocksdb_writeoptions_create();
    rocksdb_writeoptions_disable_WAL(database->write_options, !use_log);
    database->flush_options = rocksdb_flushoptions_create();
    database->batch = rocksdb_writebatch_create();
    return database;
}

static void insert(void *self, const struct round *round, bool follow)
{
    (void)follow;
    struct database *database = self;
    const uint64_t *keys = round->keys;
    rocksdb_writebatch_clear(database->batch);
    for (size_t i = 0; i < round->count; i++) {
        uint64_t pair[2] = {htobe64(keys[i]), htobe64(round->vals[i])};
        char diff = 1;
        rocksdb_writebatch_put(database->batch, (const char *)pair, sizeof pair, &diff, 1);
    }
    rocksdb_write(database->db, database->write_options, database->batch, &database->error);
    check(database);
    if ((round->time + 1) % ROUNDS_PER_SYNC != 0)
        return;
    if (use_log)
        rocksdb_flush_wal(database->db, 1, &database->error);
    else
        rocksdb_flush(database->db, database->flush_options, &database->error);
    check(database);
}

/* The flush sorts the last memtable, so that it can be searched. Compactions stay unfinished. */
static void settle(void *self)
{
    struct database *database = self;
    rocksdb_flush(database->db, database->flush_options, &database->error);
    check(database);
}

static void digest_database(void *self, struct digest *digest)
{
    struct database *database = self;
    rocksdb_readoptions_t *options = rocksdb_readoptions_create();
    rocksdb_readoptions_set_fill_cache(options, 0);
    rocksdb_iterator_t *row = rocksdb_create_iterator(database->db, options);
    for (rocksdb_iter_seek_to_first(row); rocksdb_iter_valid(row); rocksdb_iter_next(row)) {
        size_t size;
        uint64_t pair[2];
        memcpy(pair, rocksdb_iter_key(row, &size), sizeof pair);
        uint64_t key = be64toh(pair[0]);
        digest_add(digest, &key, 0, be64toh(pair[1]), *rocksdb_iter_value(row, &size));
    }
    rocksdb_iter_get_error(row, &database->error);
    rocksdb_iter_destroy(row);
    rocksdb_readoptions_destroy(options);
    check(database);
}

static void close_database(void *self)
{
    struct database *database = self;
    rocksdb_writebatch_destroy(database->batch);
    rocksdb_flushoptions_destroy(database->flush_options);
    rocksdb_writeoptions_destroy(database->write_options);
    rocksdb_close(database->db);
    scratch_remove(database->directory);
    free(database);
}

int main(int argc, char **argv)
{
    static const struct engine engine = {.open = open_database,
                                         .insert = insert,
                                         .settle = settle,
                                         .digest = digest_database,
                                         .close = close_database};
    if (argc < 2 || (strcmp(argv[1], "log") != 0 && strcmp(argv[1], "flush") != 0))
        die("usage: rocksdb-bench log|flush store-ingest [--scale F]");
    use_log = strcmp(argv[1], "log") == 0;
    return harness_main(argc - 1, argv + 1, &(struct program){.engine = &engine});
}
