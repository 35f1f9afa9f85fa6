#include "stress/fuzz/wire.h"

#include "runtime/wire/format.h"
#include "spine/batch/audit.h"
#include "stress/fuzz/queries.h"
#include "tests/support/heap.h"
#include "tests/support/wire.h"

#include <stdio.h>

enum {
    HEAD_AT = 3 * WORD_BYTES
};

bool wire_is_image(const void *bytes, size_t size)
{
    return size >= HEAD_AT && memcmp(bytes, WIRE_MAGIC, WORD_BYTES) == 0;
}

static keel_status use(struct reading *reading, keel_spine *spine, keel_batch *batch)
{
    const struct run *run = batch->part_count != 0 ? batch->parts->run : NULL;
    if (run)
        TRY(run_audit(batch->shape, run, 0, run->count, &batch->description));
    reading->batches = 1;
    if (!run || !frontier_equal(batch->description.lower, frontier_start))
        return KEEL_OK;
    TRY(keel_spine_insert(spine, keel_batch_retain(batch)));
    keel_snapshot *snapshot = NULL;
    TRY(keel_spine_compact(spine));
    TRY(keel_snapshot_take(&snapshot, spine));
    keel_status status = query_every_way(&reading->scanned, spine, snapshot);
    keel_snapshot_release(snapshot);
    return status;
}

static void receive(struct reading *reading, keel_spine *spine, keel_datum image)
{
    keel_time latest = {{0}};
    for (unsigned dim = 0; dim < keel_spine_shape(spine)->time_dims; dim++)
        latest.at[dim] = UINT64_MAX;
    keel_batch *batch = NULL;
    reading->status = keel_batch_decode(&batch, spine, image);
    keel_hold *hold = NULL;
    if (reading->status == KEEL_E_COMPACTED &&
        keel_hold_open_at(&hold, spine, "", keel_frontier_of(&latest, 1), keel_closed()) == KEEL_OK)
        reading->status = keel_batch_decode(&batch, spine, image);
    keel_status status = batch ? use(reading, spine, batch) : reading->status;
    bool is_refusal = status == KEEL_E_CORRUPT || status == KEEL_E_FORMAT ||
                      status == KEEL_E_ARGUMENT || status == KEEL_E_COMPACTED;
    if (status != KEEL_OK && (batch || !is_refusal)) {
        fprintf(stderr, "an image ended in %s: %s\n", keel_status_name(status),
                keel_error_message());
        abort();
    }
    keel_batch_release(batch);
    keel_hold_close(hold);
}

struct reading wire_read(const void *bytes, size_t size)
{
    char *copy = memcpy(heap_zeroed(size, 1), bytes, size);
    wire_repair(copy, size);
    keel_spine *spine = NULL;
    struct reading reading = {
        .status = reader_open_recorded(&spine, keel_bytes(copy + HEAD_AT, size - HEAD_AT),
                                       size / WORD_BYTES)};
    if (spine)
        receive(&reading, spine, keel_bytes(copy, size));
    keel_spine_close(spine);
    free(copy);
    return reading;
}
