#include "stress/harness/exchange.h"

#include <keel/arrow.h>

#include <string.h>
#include <sys/mman.h>

enum {
    KEYS_BACK = 16,
    PARTS = 4,
    IMAGE_BYTES = 4 << 20,
};

static uint64_t pair_hash(const struct workload *workload, const keel_cursor *cursor)
{
    keel_datum key = keel_cursor_key(cursor);
    uint64_t hash = keel_cursor_val(cursor).u64 * 31 + key.u64;
    for (size_t i = 0; workload->byte_keys && i < key.size; i++)
        hash = hash * 31 + ((const unsigned char *)key.data)[i];
    return hash;
}

/* The last values of the last few keys are the same from either side. */
static void read_backwards(const struct workload *workload, keel_snapshot *snapshot)
{
    keel_cursor *cursor = NULL;
    MUST(keel_cursor_open(&cursor, snapshot,
                          &(keel_query){KEEL_QUERY_DEFAULTS, .start = KEEL_START_LAST}));
    uint64_t seen[KEYS_BACK];
    size_t count = 0;
    while (count < KEYS_BACK && keel_cursor_has_key(cursor)) {
        seen[count++] = pair_hash(workload, cursor);
        MUST(keel_cursor_step_key_back(cursor));
    }
    MUST(keel_cursor_has_key(cursor) ? keel_cursor_step_key(cursor) : keel_cursor_rewind(cursor));
    while (count > 0) {
        uint64_t last = 0;
        while (keel_cursor_has_val(cursor)) {
            last = pair_hash(workload, cursor);
            MUST(keel_cursor_step_val(cursor));
        }
        CHECK(last == seen[--count], "a key differs when it is read backwards");
        MUST(keel_cursor_step_key(cursor));
    }
    CHECK(!keel_cursor_has_key(cursor), "there is a key after the last");
    keel_cursor_close(cursor);
}

static void add_updates(void *total, const keel_range_info *range)
{
    *(uint64_t *)total += range->updates;
}

static void divide(keel_snapshot *snapshot)
{
    keel_range_info whole = {KEEL_RANGE_INFO_INIT};
    uint64_t total = 0;
    MUST(keel_snapshot_measure(&whole, snapshot, NULL, NULL));
    MUST(keel_snapshot_map_ranges(snapshot, NULL, NULL, PARTS, add_updates, &total));
    CHECK(total == whole.updates, "the parts have %" PRIu64 " updates of %" PRIu64, total,
          whole.updates);
}

struct image {
    char *bytes;
    size_t size;
};

static bool append(void *context, keel_datum bytes)
{
    struct image *image = context;
    CHECK(image->size + bytes.size <= IMAGE_BYTES, "the image of a round is too large");
    memcpy(image->bytes + image->size, bytes.data, bytes.size);
    image->size += bytes.size;
    return true;
}

static keel_batch *through_wire(keel_batch *batch, keel_spine *spine)
{
    struct image image = {
        mmap(NULL, IMAGE_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0), 0};
    CHECK(image.bytes != MAP_FAILED, "there is no memory for an image");
    keel_batch *copy = NULL;
    MUST(keel_batch_encode(batch, NULL, NULL, append, &image));
    MAY(keel_batch_decode(&copy, spine, keel_bytes(image.bytes, image.size)), OR(CLOSED));
    munmap(image.bytes, IMAGE_BYTES);
    return copy;
}

static keel_batch *through_arrow(keel_batch *batch, keel_spine *spine, uint64_t round)
{
    struct ArrowArrayStream stream;
    keel_batcher *batcher = NULL;
    keel_batch *copy = NULL;
    MUST(keel_batch_export_arrow(&stream, batch, NULL, NULL));
    MUST(keel_batcher_open(&batcher, spine));
    MUST(keel_batcher_reset(batcher, keel_at(round)));
    if (MAY(keel_batcher_push_arrow_stream(batcher, &stream, NULL, keel_tick(round)), OR(CLOSED)))
        MAY(keel_batcher_seal(&copy, batcher, keel_at(round + 1)), OR(CLOSED));
    keel_batcher_close(batcher);
    stream.release(&stream);
    return copy;
}

static void carry_round(struct shared_spine *shared, uint64_t round, bool as_arrow)
{
    keel_batch *batch = NULL;
    if (!MAY(workload_batch(&batch, &shared->workload, shared->spine, round, 1), OR(CLOSED)))
        return;
    keel_batch *copy =
        as_arrow ? through_arrow(batch, shared->spine, round) : through_wire(batch, shared->spine);
    if (copy)
        MUST(workload_check_batch(&shared->workload, copy));
    keel_batch_release(copy);
    keel_batch_release(batch);
}

void op_exchange(struct client *client, struct shared_spine *shared)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    uint64_t choice = rng_below(&client->rng, 4);
    if (choice == 0)
        read_backwards(&shared->workload, snapshot);
    else if (choice == 1)
        divide(snapshot);
    else
        carry_round(shared, upper_of(snapshot), choice == 2);
    keel_snapshot_release(snapshot);
    client->stats[STAT_EXCHANGE]++;
}
