#include "large_merge.h"

#include "support.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    ROWS_PER_PUSH = 4096
};

static void push_run(keel_batcher *batcher, uint64_t run, uint64_t rows)
{
    for (uint64_t first = 0; first < rows; first += ROWS_PER_PUSH) {
        uint64_t keys[ROWS_PER_PUSH];
        uint64_t vals[ROWS_PER_PUSH];
        size_t count = rows - first < ROWS_PER_PUSH ? rows - first : ROWS_PER_PUSH;
        for (size_t i = 0; i < count; i++) {
            vals[i] = key_of(run * rows + first + i);
            keys[i] = (first + i) << 32 | key_of(vals[i] ^ vals[i] >> 29) >> 32;
        }
        must(keel_batcher_push(
            batcher, &(keel_updates){count, {.u64 = keys}, {.u64 = vals}, .time = keel_tick(run)}));
    }
}

struct large_merge large_merge_open(keel_runtime *runtime, uint64_t runs, uint64_t updates)
{
    struct large_merge merge = {.runs = runs, .updates = updates / runs * runs};
    keel_batcher *batcher = NULL;
    must(keel_spine_open(&merge.spine, runtime, NULL));
    must(keel_hold_open(&merge.hold, merge.spine, "load"));
    must(keel_batcher_open(&batcher, merge.spine));
    for (uint64_t run = 0; run < runs; run++) {
        keel_batch *batch = NULL;
        push_run(batcher, run, updates / runs);
        must(keel_batcher_seal(&batch, batcher, keel_at(run + 1)));
        must(keel_spine_insert(merge.spine, batch));
    }
    keel_batcher_close(batcher);
    return merge;
}

void large_merge_allow(struct large_merge *merge)
{
    must(keel_hold_advance(merge->hold, keel_at(merge->runs), keel_at(merge->runs)));
}

void large_merge_close(struct large_merge *merge)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    must(keel_spine_get_stats(&stats, merge->spine));
    if (stats.runs != 1 || stats.updates != merge->updates) {
        fputs("keel-load: the merge did not leave one run of all the updates\n", stderr);
        _Exit(1);
    }
    keel_hold_close(merge->hold);
    keel_spine_close(merge->spine);
}
