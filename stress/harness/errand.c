#include "stress/harness/errand.h"

#include "alloc/seam.h"
#include "runtime/store/files/format.h"
#include "runtime/store/files/io.h"
#include "stress/harness/digest.h"
#include "stress/harness/host_errands.h"

#include <fcntl.h>
#include <glob.h>
#include <limits.h>
#include <sqlite3.h>
#include <stdio.h>
#include <unistd.h>

#define FORMAT_1_STORE KEEL_SOURCE_DIR "/tests/store/fixtures/v1"

enum {
    SAMPLE_PUBLICATIONS = 2,
    ADDED_ROWS = 100,
};

static uint64_t sample_digests[SAMPLE_PUBLICATIONS + 1]; /* By id. */

static glob_t files_in(const char *directory, const char *pattern)
{
    char path[PATH_MAX + NAME_MAX];
    glob_t found = {0};
    snprintf(path, sizeof path, "%s/%s", directory, pattern);
    (void)glob(path, 0, NULL, &found);
    return found;
}

static struct io_file open_directory(int parent, const char *name)
{
    int64_t fd = 0;
    MUST(io_run(&fd, &(struct io_call){IO_OPEN_DIRECTORY, parent, .name = name}));
    return (struct io_file){(int)fd, name};
}

static void copy_file(struct io_file directory, const char *path)
{
    char buffer[4096];
    struct io_file to;
    int from = open(path, O_RDONLY | O_CLOEXEC);
    CHECK(from >= 0, "cannot open %s", path);
    MUST(io_open(&to, directory, strrchr(path, '/') + 1, O_WRONLY | O_CREAT));
    uint64_t offset = 0;
    for (ssize_t got; (got = read(from, buffer, sizeof buffer)) > 0; offset += (uint64_t)got)
        MUST(io_write(to, buffer, (size_t)got, offset));
    MUST(io_apply(IO_SYNC, to));
    io_discard(to);
    close(from);
}

/* Through the seam, so that the log has it, and durably. */
static void copy_sample(const char *store)
{
    MUST(io_run(NULL, &(struct io_call){IO_MAKE_DIRECTORY, .name = store}));
    struct io_file directory = open_directory(AT_FDCWD, store);
    struct io_file parent = open_directory(directory.fd, "..");
    glob_t files = files_in(FORMAT_1_STORE, "*");
    for (size_t i = 0; i < files.gl_pathc; i++)
        copy_file(directory, files.gl_pathv[i]);
    globfree(&files);
    MUST(io_apply(IO_SYNC_DIRECTORY, directory));
    MUST(io_apply(IO_SYNC_DIRECTORY, parent));
    io_discard(parent);
    io_discard(directory);
}

static uint64_t digest_at(const char *store, uint64_t id)
{
    keel_runtime *runtime = NULL;
    uint64_t digest = 0;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = store, .open_publication = id};
    CHECK(keel_runtime_open(&runtime, &settings) == KEEL_OK, "recovery failed: %s",
          keel_error_message());
    MUST(digest_of(&digest, runtime));
    keel_runtime_close(runtime);
    return digest;
}

static void check_sample(const char *store)
{
    for (uint64_t id = 1; id <= SAMPLE_PUBLICATIONS; id++)
        CHECK(digest_at(store, id) == sample_digests[id], "publication %" PRIu64 " has changed",
              id);
}

static keel_status publish_added(keel_runtime *runtime, keel_spine *spine)
{
    keel_batcher *batcher = NULL;
    keel_snapshot *snapshot = NULL;
    keel_status status = keel_batcher_open(&batcher, spine);
    for (uint64_t key = 0; status == KEEL_OK && key < ADDED_ROWS; key++)
        status = keel_batcher_push(batcher, &(keel_updates){1, .keys.u64 = &key, .vals.u64 = &key,
                                                            .diffs.i64 = &(int64_t){1}});
    if (status == KEEL_OK)
        status = keel_spine_commit(spine, batcher, keel_at(1), NULL, keel_at(0), keel_at(0));
    if (status == KEEL_OK)
        status = keel_snapshot_take(&snapshot, spine);
    if (status == KEEL_OK)
        status = keel_runtime_publish(NULL, runtime, &snapshot, 1, keel_text("upgraded"));
    keel_snapshot_release(snapshot);
    keel_batcher_close(batcher);
    return status;
}

static keel_status upgrade(const char *store, struct serial_bounds *bounds)
{
    keel_runtime *runtime = NULL;
    keel_spine *spine = NULL;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = store,
                                     .keep_publications = SAMPLE_PUBLICATIONS};
    TRY(keel_runtime_open(&runtime, &settings));
    keel_status status =
        keel_spine_open(&spine, runtime, &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "new"});
    if (status == KEEL_OK)
        status = publish_added(runtime, spine);
    bounds->acknowledged = status == KEEL_OK;
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    return status;
}

static int64_t ask_catalog(const char *store, const char *sql)
{
    char path[PATH_MAX + NAME_MAX];
    snprintf(path, sizeof path, "%s/catalog.db", store);
    sqlite3 *db = NULL;
    sqlite3_stmt *query = NULL;
    CHECK(sqlite3_open(path, &db) == SQLITE_OK &&
              sqlite3_prepare_v2(db, sql, -1, &query, NULL) == SQLITE_OK &&
              sqlite3_step(query) == SQLITE_ROW,
          "the catalog does not answer '%s'", sql);
    int64_t answer = sqlite3_column_int64(query, 0);
    sqlite3_finalize(query);
    sqlite3_close(db);
    return answer;
}

static uint64_t upgraded_digest;

/* A catalog that release 0.1 accepts must be all that it knows, and so must every complete file. */
static void check_upgrade(const char *store, const struct serial_bounds *bounds)
{
    glob_t files = files_in(store, "*.keel");
    glob_t sample = files_in(FORMAT_1_STORE, "*.keel");
    check_sample(store);
    int64_t last = ask_catalog(store, "SELECT last_publication FROM store");
    if (ask_catalog(store, "PRAGMA user_version") == FORMAT_OLDEST_VERSION) {
        CHECK(files.gl_pathc == sample.gl_pathc && last == SAMPLE_PUBLICATIONS &&
                  ask_catalog(store, "SELECT count(*) FROM files") == (int64_t)sample.gl_pathc,
              "a store of format 1 has something of format 2");
        tally("upgrades that left format 1", 1);
    }
    CHECK(last > SAMPLE_PUBLICATIONS ? digest_at(store, 0) == upgraded_digest
                                     : !bounds->acknowledged,
          "recovery failed to find the publication that upgraded the store");
    globfree(&files);
    globfree(&sample);
}

static char backup[PATH_MAX];

/* A backup of the sample, on the file system of the store, so that its files can be linked. */
static void prepare_backup(const char *store)
{
    (void)store;
    snprintf(backup, sizeof backup, "%s", backup_fresh("errand"));
    MUST(keel_store_restore(NULL, FORMAT_1_STORE, backup,
                            &(keel_backup_options){KEEL_BACKUP_DEFAULTS, .always_copy = true}));
}

static keel_status restore(const char *store, struct serial_bounds *bounds, bool always_copy)
{
    TRY(keel_store_restore(
        NULL, backup, store,
        &(keel_backup_options){KEEL_BACKUP_DEFAULTS, .always_copy = always_copy}));
    bounds->acknowledged = 1;
    return KEEL_OK;
}

static keel_status restore_by_links(const char *store, struct serial_bounds *bounds)
{
    return restore(store, bounds, false);
}

static keel_status restore_by_copies(const char *store, struct serial_bounds *bounds)
{
    return restore(store, bounds, true);
}

static void check_restore(const char *store, const struct serial_bounds *bounds)
{
    keel_runtime *runtime = NULL;
    uint64_t id = 0;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = store};
    if (MAY(keel_runtime_open(&runtime, &settings), OR(CORRUPT)))
        MUST(keel_runtime_recovered(&id, NULL, runtime));
    else
        CHECK(strstr(keel_error_message(), "catalog.db is missing or empty"), "recovery failed: %s",
              keel_error_message());
    keel_runtime_close(runtime);
    if (id != 0 || bounds->acknowledged)
        check_sample(store);
    tally("restores that left no publication", id == 0);
}

const struct errand errands[] = {
    {"upgrade", copy_sample, upgrade, check_upgrade, NULL},
    {"restore by links", prepare_backup, restore_by_links, check_restore, NULL},
    {"restore by copies", prepare_backup, restore_by_copies, check_restore, NULL},
    {"bulk load", prepare_small_files, load_in_bulk, check_host, &seam.batcher_spills},
    {"staged merge", prepare_small_files, merge_in_stages, check_host, &stages_published},
    {"repack", prepare_packed_file, abandon_packed_file, check_host, &seam.batches_repacked},
    {"read beside", prepare_small_files, read_and_back_up, check_host, NULL},
    {0},
};

/* What the errands should come to, from a run that nothing disturbs. */
static void learn_digests(void)
{
    struct io_log log = {0};
    const char *store = store_fresh();
    io_seam.context = &log;
    copy_sample(store);
    for (uint64_t id = 1; id <= SAMPLE_PUBLICATIONS; id++)
        sample_digests[id] = digest_at(store, id);
    MUST(upgrade(store, &log.bounds));
    upgraded_digest = digest_at(store, 0);
    io_log_free(&log);
}

static void reset_seams(void)
{
    units_shrink(NULL);
    io_seam = (struct io_seam){.perform = io_seam.perform, .delete_inline = true};
}

static const char *prepare(const struct errand *errand, struct io_log *log)
{
    reset_seams();
    const char *store = store_fresh();
    io_seam.context = log;
    errand->prepare(store);
    return store;
}

static void check_mark(const struct errand *errand)
{
    struct io_log log = {0};
    const char *store = prepare(errand, &log);
    uint64_t before = *errand->mark;
    MUST(errand->run(store, &log.bounds));
    CHECK(*errand->mark > before, "the errand '%s' no longer takes its path", errand->name);
    io_log_free(&log);
}

const char *errand_begin(const struct errand *errand, struct io_log *log)
{
    if (upgraded_digest == 0) {
        reset_seams();
        learn_digests();
        for (const struct errand *each = errands; each->name; each++)
            if (each->mark)
                check_mark(each);
    }
    return prepare(errand, log);
}
