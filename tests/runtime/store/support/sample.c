#include "tests/runtime/store/support/sample.h"

#include "alloc/error.h"
#include "tests/support/rng.h"

#include <stdio.h>
#include <string.h>

static bool append(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    (void)context;
    char *room = keel_diff_reserve(out, older.size + newer.size);
    if (room) {
        memcpy(room, older.data, older.size);
        memcpy(room + older.size, newer.data, newer.size);
    }
    return room != NULL;
}

static bool is_empty(void *context, keel_datum diff)
{
    (void)context;
    return diff.size == 0;
}

keel_spine_options sample_options(enum sample sample)
{
    static const keel_diff_type list = {KEEL_DIFF_TYPE_DEFAULTS, .name = "list", .exact = true,
                                        .compose = append, .is_zero = is_empty};
    static const keel_spine_options options[SAMPLES] = {
        {KEEL_SPINE_DEFAULTS, .name = "numbers"},
        {KEEL_SPINE_DEFAULTS, .name = "words", .strong_check = true,
         .shape = {.key = KEEL_BYTES, .val = KEEL_FIXED, .val_size = 2}},
        {KEEL_SPINE_DEFAULTS, .name = "products",
         .shape = {.val = KEEL_NONE, .time_dims = 2, .diff_lanes = 2}},
        {KEEL_SPINE_DEFAULTS, .name = "compact", .compact_encoding = true},
        {KEEL_SPINE_DEFAULTS, .name = "lists", .shape = {.diff = &list}},
        {KEEL_SPINE_DEFAULTS, .name = "groups"},
        {KEEL_SPINE_DEFAULTS, .name = "phrases", .shape = {.key = KEEL_BYTES}},
        {KEEL_SPINE_DEFAULTS, .name = "probed"},
        {KEEL_SPINE_DEFAULTS, .name = "keyed"},
        {KEEL_SPINE_DEFAULTS, .name = "lz4", .shape = {.key = KEEL_BYTES},
         .compression = KEEL_COMPRESSION_LZ4},
        {KEEL_SPINE_DEFAULTS, .name = "zstd", .shape = {.key = KEEL_BYTES},
         .compression = KEEL_COMPRESSION_ZSTD},
        {KEEL_SPINE_DEFAULTS, .name = "pages"},
        {KEEL_SPINE_DEFAULTS, .name = "paged words", .shape = {.key = KEEL_BYTES}},
    };
    return options[sample];
}

/* Pushes update `n` of a round. */
static keel_status push_one(keel_batcher *batcher, enum sample sample, uint64_t round, uint64_t n)
{
    uint64_t key = n;
    uint64_t val = n * n + round;
    int64_t diffs[2] = {n % 5 == 4 ? -2 : 1, (int64_t)n};
    char text[64] = {0};
    keel_datum bytes = keel_bytes(
        text, (size_t)snprintf(text, sizeof text, "word\t%u\xff%c", (unsigned)(n * 7 + round), 0));
    bytes.size += n < 20 ? 0 : n - 20; /* Each way of hashing a key. */
    keel_updates update = {.count = 1, .keys.u64 = &key, .time = keel_tick(round)};
    if (sample == SAMPLE_WORDS) {
        update.keys = (keel_column){.bytes = &bytes};
        update.vals.packed = text + 4;
    } else if (sample == SAMPLE_PRODUCTS) {
        update.time.at[1] = n % 3;
    } else {
        update.vals.u64 = &val;
    }
    if (sample == SAMPLE_COMPACT) {
        key = n * 37 + rng_mix(n + round) % 37;
        val = rng_mix(n % 6);
    }
    if (sample == SAMPLE_KEYED ||
        sample == SAMPLE_PAGES) /* The first key has too many rows for its bucket to count. */
        key = rng_mix(n < 20 ? 0 : n / 4);
    if (sample == SAMPLE_GROUPS || sample == SAMPLE_PROBED)
        key = rng_mix(sample == SAMPLE_GROUPS ? n / 12 : n + 1000 * round);
    if (sample == SAMPLE_PHRASES) {
        int width = (int)(n / 8 * 3 + 1);
        bytes =
            keel_bytes(text, (size_t)snprintf(text, sizeof text, "%.*u", width, (unsigned)n / 8));
        update.keys = (keel_column){.bytes = &bytes};
    }
    if (sample == SAMPLE_LZ4 || sample == SAMPLE_ZSTD || sample == SAMPLE_PAGED_WORDS)
        update.keys = (keel_column){.bytes = &bytes};
    if (sample == SAMPLE_LISTS) {
        val = 0;
        bytes = keel_bytes(&"abcdefgh"[round], 1);
        update.diffs.bytes = &bytes;
    } else {
        update.diffs.i64 = diffs;
    }
    return keel_batcher_push(batcher, &update);
}

/* Seals every `writers`th update of a round, from `first`. */
static keel_status seal_part(keel_batch **part, keel_spine *spine, enum sample sample,
                             uint64_t round, uint64_t first, uint64_t writers)
{
    static const uint64_t rows[SAMPLES] = {200, 60,  40, 600, 5,   240, 120,
                                           200, 200, 60, 60,  200, 60};
    keel_batcher *batcher = NULL;
    TRY(keel_batcher_open(&batcher, spine));
    keel_status status = KEEL_OK;
    for (uint64_t n = first; status == KEEL_OK && round != 2 && n < rows[sample]; n += writers)
        status = push_one(batcher, sample, round, n);
    /* With product times, a frontier of two elements. */
    keel_time upper[2] = {keel_tick(round + 1), {{0, 9 + round}}};
    if (status == KEEL_OK)
        status = keel_batcher_seal(part, batcher,
                                   keel_frontier_of(upper, sample == SAMPLE_PRODUCTS ? 2 : 1));
    keel_batcher_close(batcher);
    return status;
}

static keel_status insert_round(keel_spine *spine, enum sample sample, uint64_t round)
{
    keel_batch *parts[2] = {NULL, NULL};
    keel_batch *batch = NULL;
    TRY(seal_part(&parts[0], spine, sample, round, 0, 2));
    keel_status status = seal_part(&parts[1], spine, sample, round, 1, 2);
    if (status == KEEL_OK)
        status = keel_batch_combine(&batch, parts, 2);
    if (status == KEEL_OK)
        status = keel_spine_insert(spine, batch);
    keel_batch_release(parts[0]);
    keel_batch_release(parts[1]);
    return status;
}

static void ignore_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)context, (void)index, (void)updates;
}

static keel_status probe(keel_spine *spine)
{
    static const uint64_t keys[1000];
    keel_snapshot *snapshot = NULL;
    TRY(keel_snapshot_take(&snapshot, spine));
    keel_status status =
        keel_snapshot_lookup(snapshot, (keel_column){.u64 = keys}, sizeof keys / sizeof *keys, NULL,
                             ignore_updates, NULL);
    keel_snapshot_release(snapshot);
    return status;
}

/* Rounds 0 and 1 are merged, round 2 is empty, and round 3 stays as its two writers left it. */
keel_status sample_make(keel_spine **spine, keel_runtime *runtime, enum sample sample)
{
    keel_spine_options options = sample_options(sample);
    TRY(keel_spine_open(spine, runtime, &options));
    if (sample == SAMPLE_PROBED || sample == SAMPLE_KEYED)
        TRY(probe(*spine));
    TRY(insert_round(*spine, sample, 0));
    TRY(insert_round(*spine, sample, 1));
    keel_hold *hold = NULL;
    keel_time merged[2] = {keel_tick(2), {{0, 10}}};
    TRY(keel_hold_open_at(&hold, *spine, "sample", keel_at(1),
                          keel_frontier_of(merged, sample == SAMPLE_PRODUCTS ? 2 : 1)));
    keel_status status = keel_spine_compact(*spine);
    keel_hold_close(hold);
    TRY(status);
    TRY(insert_round(*spine, sample, 2));
    TRY(insert_round(*spine, sample, 3));
    return sample == SAMPLE_PRODUCTS ? keel_spine_finish(*spine) : KEEL_OK;
}
