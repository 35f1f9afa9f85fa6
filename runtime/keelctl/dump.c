/* keelctl dump: a spine's updates, one to a line.
 *
 * Built-in diffs come consolidated, from a cursor. Only the host can compose its own, so those come
 * as they are stored, run after run. */
#include "runtime/keelctl/keelctl.h"
#include "runtime/keelctl/print.h"

#include <inttypes.h>
#include <unistd.h>

struct dumper {
    const struct shape *shape;
    bool json;
    struct progress progress;
};

static void print_cell(const struct dumper *dumper, unsigned field, keel_datum cell)
{
    if (shape_is_bytes(dumper->shape, field))
        print_bytes(cell, dumper->json);
    else
        printf("%" PRIu64, cell.u64);
}

/* `diff` is the bytes of the host's diff, or built-in lanes. */
static void print_update(const struct dumper *dumper, struct pair pair, const uint64_t *time,
                         keel_datum diff)
{
    const keel_shape *shape = &dumper->shape->stated;
    bool json = dumper->json;
    fputs(json ? "{\"key\":" : "", stdout);
    print_cell(dumper, FIELD_KEY, pair.key);
    if (shape->val != KEEL_NONE) {
        fputs(json ? ",\"val\":" : "\t", stdout);
        print_cell(dumper, FIELD_VAL, pair.val);
    }
    fputs(json ? ",\"time\":" : "\t", stdout);
    print_time(time, shape->time_dims, json);
    fputs(json ? ",\"diff\":" : "\t", stdout);
    bool bracket = !shape->diff && (json || shape->diff_lanes > 1);
    if (shape->diff)
        print_bytes(diff, json);
    for (unsigned lane = 0; lane < shape->diff_lanes; lane++)
        printf("%s%" PRId64, lane ? "," : bracket ? "[" : "", ((const int64_t *)diff.data)[lane]);
    fputs(bracket ? "]" : "", stdout);
    fputs(json ? "}\n" : "\n", stdout);
}

static keel_status dump_cursor(struct dumper *dumper, keel_cursor *cursor)
{
    const struct shape *shape = dumper->shape;
    keel_updates updates;
    do {
        TRY(keel_cursor_read(&updates, cursor));
        for (size_t i = 0; i < updates.count; i++) {
            struct pair pair = {shape_column_cell(shape, FIELD_KEY, updates.keys, i), {0}};
            if (shape->stated.val != KEEL_NONE)
                pair.val = shape_column_cell(shape, FIELD_VAL, updates.vals, i);
            print_update(dumper, pair, &updates.times[i * shape->stated.time_dims],
                         (keel_datum){.data = &updates.diffs.i64[i * shape->stated.diff_lanes]});
        }
        progress_add(&dumper->progress, updates.count);
    } while (updates.count > 0 && !ferror(stdout));
    return KEEL_OK;
}

static keel_status dump_range(struct dumper *dumper, const struct run *run, struct run_range range)
{
    const struct shape *shape = dumper->shape;
    SCOPED_LOANS(loans);
    for (struct position at = range.at; position_before(at, range.end) && !ferror(stdout);
         at = run_position(run, at.chunk, at.row + 1)) {
        if (at.row == 0) {
            loans_clear(&loans);
            run_read_ahead(run, at.chunk);
        }
        const struct column *image = NULL;
        TRY(chunk_open(&image, &loans, shape, run->entries[at.chunk].chunk));
        keel_time time = image_time(shape, image, at.row);
        print_update(dumper, image_pair(image, at.row), time.at,
                     image_cell(image, shape->first_diff, at.row));
        progress_add(&dumper->progress, 1);
    }
    return KEEL_OK;
}

static keel_status dump_batch(struct dumper *dumper, const keel_batch *batch,
                              const struct tombstones *tombstones)
{
    for (uint32_t p = 0; p < batch->part_count; p++) {
        struct run_range visible[MAX_VISIBLE_RANGES];
        size_t count = 0;
        TRY(tombstones_visible(visible, &count, tombstones, dumper->shape, batch->parts[p].run,
                               batch->description.upper));
        for (size_t i = 0; i < count; i++)
            TRY(dump_range(dumper, batch->parts[p].run, visible[i]));
    }
    return KEEL_OK;
}

static keel_status dump_snapshot(struct dumper *dumper, keel_snapshot *snapshot)
{
    if (dumper->shape->stated.diff) {
        for (size_t b = 0; b < keel_snapshot_batch_count(snapshot); b++)
            TRY(dump_batch(dumper, keel_snapshot_batch(snapshot, b), snapshot->tombstones));
        return KEEL_OK;
    }
    keel_cursor *cursor = NULL;
    TRY(keel_cursor_open(&cursor, snapshot, NULL));
    keel_status status = dump_cursor(dumper, cursor);
    keel_cursor_close(cursor);
    return status;
}

static keel_status choose_spine(const struct manifest_spine **published,
                                const struct inspection *inspection)
{
    const struct manifest *manifest = inspection->store->history.current;
    if (!manifest)
        return FAIL(KEEL_E_NOT_FOUND, "nothing is published");
    if (!inspection->operand && manifest->count != 1)
        return FAIL(KEEL_E_ARGUMENT, "name one of the %zu spines that `keelctl stat` lists",
                    manifest->count);
    *published = inspection->operand ? manifest_find(manifest, inspection->operand)
                                     : manifest_next(&(struct manifest_walk){.manifest = manifest});
    if (!*published)
        return FAIL(KEEL_E_NOT_FOUND, "publication %" PRIu64 " has no spine '%.300s'", manifest->id,
                    inspection->operand);
    return KEEL_OK;
}

keel_status run_dump(struct inspection *inspection)
{
    const struct manifest_spine *published = NULL;
    keel_spine *spine = NULL;
    keel_snapshot *snapshot = NULL;
    TRY(choose_spine(&published, inspection));
    TRY(inspection_open_spine(&spine, inspection, published));
    struct dumper dumper = {&spine->shape, inspection->json,
                            progress_start("dumping", manifest_updates(published))};
    dumper.progress.enabled &= !isatty(STDOUT_FILENO);
    keel_status status = restore_spine(spine, published);
    if (status == KEEL_OK)
        status = keel_snapshot_take(&snapshot, spine);
    if (status == KEEL_OK)
        status = dump_snapshot(&dumper, snapshot);
    progress_erase(&dumper.progress);
    keel_snapshot_release(snapshot);
    keel_spine_close(spine);
    return status;
}
