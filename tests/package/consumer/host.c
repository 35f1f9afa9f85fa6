/* A host in C. It prints 3. */
#include <keel/keel.h>

#include <stdio.h>

static void print_count(void *context, size_t index, const keel_updates *updates)
{
    (void)context;
    (void)index;
    printf("%d\n", (int)updates->diffs.i64[0]);
}

int main(void)
{
    const uint64_t keys[] = {7, 9, 7, 7}, vals[] = {1, 1, 1, 1};
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS, .workers = 1};
    keel_updates updates = {.count = 4, .keys.u64 = keys, .vals.u64 = vals};
    keel_runtime *runtime = NULL;
    keel_spine *spine = NULL;
    keel_batcher *batcher = NULL;
    keel_batch *batch = NULL;
    keel_snapshot *snapshot = NULL;
    if (keel_runtime_open(&runtime, &options) || keel_spine_open(&spine, runtime, NULL) ||
        keel_batcher_open(&batcher, spine) || keel_batcher_push(batcher, &updates) ||
        keel_batcher_seal(&batch, batcher, keel_at(1)) || keel_spine_insert(spine, batch) ||
        keel_snapshot_take(&snapshot, spine) ||
        keel_snapshot_lookup(snapshot, updates.keys, 1, NULL, print_count, NULL)) {
        fprintf(stderr, "%s\n", keel_error_message());
        return 1;
    }
    keel_snapshot_release(snapshot);
    keel_batcher_close(batcher);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    return 0;
}
