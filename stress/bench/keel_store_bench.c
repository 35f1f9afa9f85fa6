/* keel-store-bench: the rows on a store, on Keel through its public API, with no workers. */
#include "harness/store.h"
#include "keel_engine.h"
#include "keel_live.h"

static void *open_store(const struct store_setup *setup, const char *directory)
{
    static const uint64_t codecs[] = {[STORE_UNCOMPRESSED] = KEEL_COMPRESSION_NONE,
                                      [STORE_LZ4] = KEEL_COMPRESSION_LZ4,
                                      [STORE_ZSTD] = KEEL_COMPRESSION_ZSTD};
    keel_runtime_options runtime = {KEEL_RUNTIME_DEFAULTS, .store = directory,
                                    .allowance = KEEL_BYTE_LIMIT(setup->memory_bytes)};
    keel_spine_options spine = {KEEL_SPINE_DEFAULTS, .compression = codecs[setup->compression]};
    return table_open(&setup->live, runtime, spine);
}

static void publish(void *self)
{
    struct table *table = self;
    keel_snapshot *snapshot;
    must(keel_snapshot_take(&snapshot, table->spine));
    keel_time upper = keel_snapshot_description(snapshot).upper.first;
    must(keel_runtime_publish(NULL, table->runtime, &snapshot, 1,
                              keel_bytes(upper.at, sizeof upper.at[0])));
    keel_snapshot_release(snapshot);
}

static void settle(void *self)
{
    struct table *table = self;
    must(keel_spine_settle(table->spine, KEEL_FOREVER));
}

int main(int argc, char **argv)
{
    static const struct store_engine engine = {
        .open = open_store, .live = &keel_live, .sync = publish, .settle = settle};
    return store_main(argc, argv, &engine);
}
