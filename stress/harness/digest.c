#include "stress/harness/digest.h"

#include "spine/spine.h"

#include <xxhash.h>

struct digester {
    keel_runtime *runtime;
    uint64_t digest;
    keel_status status;
};

static void mix(struct digester *digester, const void *bytes, size_t size)
{
    digester->digest = XXH3_64bits_withSeed(bytes, size, digester->digest);
}

static void mix_cell(struct digester *digester, keel_datum cell)
{
    mix(digester, cell.data ? cell.data : &cell.u64, cell.data ? cell.size : sizeof cell.u64);
}

static keel_status mix_rows(struct digester *digester, const struct shape *shape,
                            keel_cursor *cursor)
{
    size_t dims = shape->stated.time_dims;
    size_t lanes = shape->stated.diff_lanes;
    for (keel_updates updates = {.count = 1}; updates.count != 0;) {
        TRY(keel_cursor_read(&updates, cursor));
        for (size_t i = 0; i < updates.count; i++) {
            mix_cell(digester, shape_column_cell(shape, FIELD_KEY, updates.keys, i));
            if (shape->stated.val != KEEL_NONE)
                mix_cell(digester, shape_column_cell(shape, FIELD_VAL, updates.vals, i));
            mix(digester, &updates.times[i * dims], dims * sizeof(uint64_t));
            mix(digester, &updates.diffs.i64[i * lanes], lanes * sizeof(int64_t));
        }
    }
    return KEEL_OK;
}

static void mix_spine(void *context, const keel_published_spine *published)
{
    struct digester *digester = context;
    mix(digester, published->name, strlen(published->name));
    mix(digester, &published->updates, sizeof published->updates);
    if (digester->status != KEEL_OK || published->shape.diff)
        return;
    keel_spine *spine = NULL;
    keel_snapshot *snapshot = NULL;
    keel_cursor *cursor = NULL;
    keel_spine_options settings = {KEEL_SPINE_DEFAULTS, .name = published->name,
                                   .shape = published->shape};
    keel_status status = keel_spine_open(&spine, digester->runtime, &settings);
    if (status == KEEL_OK)
        status = keel_snapshot_take(&snapshot, spine);
    if (status == KEEL_OK)
        status = keel_cursor_open(&cursor, snapshot, NULL);
    digester->status = status == KEEL_OK ? mix_rows(digester, &spine->shape, cursor) : status;
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    keel_spine_close(spine);
}

keel_status digest_of(uint64_t *digest, keel_runtime *runtime)
{
    struct digester digester = {.runtime = runtime};
    keel_datum blob;
    TRY(keel_runtime_recovered(NULL, &blob, runtime));
    mix(&digester, blob.data, blob.size);
    TRY(keel_runtime_map_published_spines(runtime, 0, mix_spine, &digester));
    *digest = digester.digest;
    return digester.status;
}
