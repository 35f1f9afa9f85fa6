/* The rows of a round are a function of its spine and time, and a publication's blob has the upper
 * frontier of each spine. So a store says what it must hold. `bounds` count the publications after
 * the prepared one. */
#include "stress/harness/host_errands.h"

#include "runtime/store/files/seam.h"
#include "spine/spine.h"

#include <limits.h>
#include <stdio.h>

enum {
    SPINES = 3,
    MAIN_ROUND_ROWS = 128, /* Of spine 0. */
    SIDE_ROUND_ROWS = 4,
    ROWS_PER_PUSH = 8,
    PARTS = 2,
    MERGED_ROUNDS = 8, /* A full tier. */
};

#define TWICE(call) ((call) == KEEL_OK ? KEEL_OK : (call))

struct writer {
    keel_runtime *runtime;
    struct serial_bounds *bounds;
    keel_spine *spines[SPINES]; /* Each NULL unless it is open. */
    uint64_t uppers[SPINES];
};

_Atomic uint64_t stages_published;
static char unchecked_backup[PATH_MAX];

static uint64_t round_rows(size_t spine)
{
    return spine == 0 ? MAIN_ROUND_ROWS : SIDE_ROUND_ROWS;
}

/* A row's value is its number in its spine. */
static uint64_t key_of(size_t spine, uint64_t row)
{
    return rng_mix(row * SPINES + spine);
}

static keel_status open_spine(keel_spine **spine, keel_runtime *runtime, size_t index)
{
    static const char *const names[SPINES] = {"main", "open", "closed"};
    return keel_spine_open(spine, runtime,
                           &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = names[index]});
}

static void read_uppers(uint64_t *uppers, keel_runtime *runtime)
{
    keel_datum blob;
    MUST(keel_runtime_recovered(NULL, &blob, runtime));
    CHECK(blob.size == SPINES * sizeof *uppers, "recovery failed to find a publication's blob");
    memcpy(uppers, blob.data, blob.size);
}

static keel_status check_rows(keel_cursor *cursor, size_t spine, uint64_t rows)
{
    uint64_t found = 0, last = 0;
    for (keel_updates updates = {.count = 1}; updates.count != 0;) {
        TRY(keel_cursor_read(&updates, cursor));
        for (size_t i = 0; i < updates.count; i++) {
            uint64_t key = updates.keys.u64[i], row = updates.vals.u64[i];
            CHECK(row < rows && key == key_of(spine, row) && updates.diffs.i64[i] == 1 &&
                      (found == 0 || key > last),
                  "spine %zu has a row that is wrong or out of order", spine);
            last = key;
            found++;
        }
    }
    CHECK(found == rows, "spine %zu has %" PRIu64 " rows of %" PRIu64, spine, found, rows);
    return KEEL_OK;
}

static keel_status check_spine(keel_spine *spine, size_t index, uint64_t upper)
{
    keel_snapshot *snapshot = NULL;
    keel_cursor *cursor = NULL;
    TRY(keel_snapshot_take(&snapshot, spine));
    keel_status status = keel_cursor_open(&cursor, snapshot, NULL);
    if (status == KEEL_OK)
        status = check_rows(cursor, index, upper * round_rows(index));
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    return status;
}

static keel_status check_publication(keel_runtime *runtime)
{
    uint64_t uppers[SPINES];
    read_uppers(uppers, runtime);
    for (size_t index = 0; index < SPINES; index++) {
        keel_spine *spine = NULL;
        TRY(open_spine(&spine, runtime, index));
        keel_status status = check_spine(spine, index, uppers[index]);
        keel_spine_close(spine);
        TRY(status);
    }
    return KEEL_OK;
}

static uint64_t check_store(const char *store, uint64_t access)
{
    keel_runtime *runtime = NULL;
    uint64_t id = 0;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = store, .store_access = access};
    CHECK(keel_runtime_open(&runtime, &settings) == KEEL_OK, "recovery failed: %s",
          keel_error_message());
    MUST(keel_runtime_recovered(&id, NULL, runtime));
    MUST(check_publication(runtime));
    keel_runtime_close(runtime);
    return id;
}

void check_host(const char *store, const struct serial_bounds *bounds)
{
    uint64_t seen = check_store(store, KEEL_STORE_READ_ONLY);
    uint64_t id = check_store(store, KEEL_STORE_READ_WRITE);
    CHECK(id > bounds->acknowledged && id <= bounds->attempted + 1,
          "recovery found publication %" PRIu64 ", but %" PRIu64 " was acknowledged", id,
          bounds->acknowledged + 1);
    CHECK(seen == id, "a reader found publication %" PRIu64 ", and recovery %" PRIu64, seen, id);
    if (*unchecked_backup)
        check_store(unchecked_backup, KEEL_STORE_READ_ONLY);
    *unchecked_backup = 0;
}

/* Pushes every `step`th row of the spine's next round, from the `first`. */
static keel_status push_rows(keel_batcher *batcher, const struct writer *writer, size_t spine,
                             uint64_t first, uint64_t step)
{
    uint64_t keys[ROWS_PER_PUSH], vals[ROWS_PER_PUSH], time = writer->uppers[spine];
    uint64_t row = time * round_rows(spine) + first, end = (time + 1) * round_rows(spine);
    while (row < end) {
        keel_updates updates = {.keys.u64 = keys, .vals.u64 = vals, .time = {{time}}};
        for (; updates.count < ROWS_PER_PUSH && row < end; updates.count++, row += step) {
            keys[updates.count] = key_of(spine, row);
            vals[updates.count] = row;
        }
        TRY(TWICE(keel_batcher_push(batcher, &updates)));
    }
    return KEEL_OK;
}

static keel_status seal_rows(keel_batch **batch, const struct writer *writer, size_t spine,
                             uint64_t first, uint64_t step)
{
    keel_batcher *batcher = NULL;
    TRY(keel_batcher_open(&batcher, writer->spines[spine]));
    keel_status status = push_rows(batcher, writer, spine, first, step);
    if (status == KEEL_OK)
        status = TWICE(keel_batcher_seal(batch, batcher, keel_at(writer->uppers[spine] + 1)));
    keel_batcher_close(batcher);
    return status;
}

/* Takes the batch, even if it fails. */
static keel_status insert(struct writer *writer, size_t spine, keel_batch *batch)
{
    keel_status status = keel_spine_insert(writer->spines[spine], batch);
    if (status == KEEL_OK)
        writer->uppers[spine]++;
    else
        keel_batch_release(batch);
    return status;
}

static keel_status add_round(struct writer *writer, size_t spine)
{
    keel_batch *batch = NULL;
    TRY(seal_rows(&batch, writer, spine, 0, 1));
    return insert(writer, spine, batch);
}

/* Publishes the first `count` spines, and carries over the others. */
static keel_status publish(struct writer *writer, size_t count)
{
    keel_snapshot *snapshots[SPINES] = {0};
    keel_status status = KEEL_OK;
    for (size_t i = 0; i < count && status == KEEL_OK; i++)
        status = keel_snapshot_take(&snapshots[i], writer->spines[i]);
    if (status == KEEL_OK) {
        writer->bounds->attempted++;
        status = keel_runtime_publish(NULL, writer->runtime, snapshots, count,
                                      keel_bytes(writer->uppers, sizeof writer->uppers));
    }
    writer->bounds->acknowledged += status == KEEL_OK;
    for (size_t i = 0; i < count; i++)
        keel_snapshot_release(snapshots[i]);
    return status;
}

/* Lets all that spine 0 has be merged. */
static keel_status release_times(struct writer *writer)
{
    keel_hold *hold = NULL;
    keel_frontier upper = keel_at(writer->uppers[0]);
    TRY(keel_hold_open(&hold, writer->spines[0], "errand"));
    keel_status status = keel_hold_advance(hold, upper, upper);
    keel_hold_close(hold);
    return status;
}

static keel_status replace_files(struct writer *writer)
{
    TRY(release_times(writer));
    TRY(keel_spine_compact(writer->spines[0]));
    return publish(writer, 1);
}

/* Runs `job` with the first `count` spines open. Every output of a merge goes to a file. */
static keel_status run_writer(const char *store, struct serial_bounds *bounds, size_t count,
                              keel_status (*job)(struct writer *writer))
{
    struct writer writer = {.bounds = bounds};
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = store,
                                     .output_ceiling = KEEL_BYTE_LIMIT(0)};
    TRY(keel_runtime_open(&writer.runtime, &settings));
    uint64_t id = 0;
    MUST(keel_runtime_recovered(&id, NULL, writer.runtime));
    if (id != 0)
        read_uppers(writer.uppers, writer.runtime);
    keel_status status = KEEL_OK;
    for (size_t i = 0; i < count && status == KEEL_OK; i++)
        status = open_spine(&writer.spines[i], writer.runtime, i);
    if (status == KEEL_OK)
        status = job(&writer);
    for (size_t i = 0; i < count; i++)
        keel_spine_close(writer.spines[i]);
    keel_runtime_close(writer.runtime);
    return status;
}

/* Spine 0 gets two batches, which nothing lets merge yet. */
static keel_status fill(struct writer *writer)
{
    TRY(add_round(writer, 0));
    for (size_t spine = 0; spine < SPINES; spine++)
        TRY(add_round(writer, spine));
    return publish(writer, SPINES);
}

void prepare_small_files(const char *store)
{
    seam.chunk_rows = 32;
    seam.slice_rows = 64;
    seam.stage_bytes = 2048;
    seam.small_file_bytes = 512;
    io_seam.packed_bytes = 1024;
    MUST(run_writer(store, &(struct serial_bounds){0}, SPINES, fill));
}

void prepare_packed_file(const char *store)
{
    io_seam.packed_bytes = 6144;
    MUST(run_writer(store, &(struct serial_bounds){0}, SPINES, fill));
}

static keel_status load_parts(struct writer *writer)
{
    keel_batch *parts[PARTS] = {0}, *sealed = NULL, *whole = NULL;
    keel_status status = seal_rows(&sealed, writer, 0, 0, PARTS);
    if (status == KEEL_OK)
        status = keel_runtime_write_batch(&parts[0], NULL, writer->runtime, sealed);
    keel_batch_release(sealed);
    if (status == KEEL_OK)
        status = seal_rows(&parts[1], writer, 0, 1, PARTS);
    if (status == KEEL_OK)
        status = TWICE(keel_batch_combine(&whole, parts, PARTS));
    for (size_t i = 0; i < PARTS; i++)
        keel_batch_release(parts[i]);
    TRY(status);
    TRY(insert(writer, 0, whole));
    return publish(writer, 1);
}

keel_status load_in_bulk(const char *store, struct serial_bounds *bounds)
{
    seam.window_rows = 12;
    seam.waiting_bytes = 1;
    return run_writer(store, bounds, 1, load_parts);
}

static keel_status is_between_stages(bool *between, keel_spine *spine)
{
    keel_snapshot *snapshot = NULL;
    TRY(keel_snapshot_take(&snapshot, spine));
    const keel_batch *batch = keel_snapshot_batch(snapshot, 0);
    *between = batch->stage && batch->stage->spilled;
    keel_snapshot_release(snapshot);
    return KEEL_OK;
}

static keel_status publish_stages(struct writer *writer)
{
    while (writer->uppers[0] < MERGED_ROUNDS)
        TRY(add_round(writer, 0));
    TRY(publish(writer, 1));
    TRY(release_times(writer));
    bool between = false;
    for (keel_work work = {.more = true}; work.more && !between;) {
        TRY(keel_spine_work(&work, writer->spines[0], 1, KEEL_WORK_IDLE));
        TRY(is_between_stages(&between, writer->spines[0]));
    }
    TRY(publish(writer, 1));
    stages_published += between;
    return replace_files(writer);
}

keel_status merge_in_stages(const char *store, struct serial_bounds *bounds)
{
    return run_writer(store, bounds, 1, publish_stages);
}

/* The second publication shows where the open spine now takes its batch to be. */
static keel_status repack_beside_open_spine(struct writer *writer)
{
    TRY(replace_files(writer));
    TRY(check_spine(writer->spines[1], 1, writer->uppers[1]));
    return publish(writer, 2);
}

keel_status abandon_packed_file(const char *store, struct serial_bounds *bounds)
{
    return run_writer(store, bounds, 2, repack_beside_open_spine);
}

static keel_status poison_of(keel_runtime *runtime)
{
    keel_runtime_stats stats = {KEEL_RUNTIME_STATS_INIT};
    MUST(keel_runtime_get_stats(&stats, runtime));
    return stats.poison;
}

static keel_status back_up(struct writer *writer)
{
    const char *path = backup_fresh("errand");
    keel_status poison = poison_of(writer->runtime);
    keel_status status = keel_runtime_backup(NULL, writer->runtime, path, NULL);
    CHECK(poison_of(writer->runtime) == poison, "a backup poisoned its runtime");
    snprintf(unchecked_backup, sizeof unchecked_backup, "%s", status == KEEL_OK ? path : "");
    return status;
}

static keel_status write_beside_reader(struct writer *writer)
{
    keel_runtime *reader = NULL;
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = store_path(),
                                     .store_access = KEEL_STORE_READ_ONLY};
    TRY(publish(writer, 1)); /* So that the reader has a log to read. */
    TRY(keel_runtime_open(&reader, &settings));
    keel_status status = replace_files(writer);
    if (status == KEEL_OK)
        status = check_publication(reader);
    keel_runtime_close(reader);
    TRY(status);
    return back_up(writer);
}

keel_status read_and_back_up(const char *store, struct serial_bounds *bounds)
{
    return run_writer(store, bounds, 1, write_beside_reader);
}
