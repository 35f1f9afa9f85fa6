#include "runtime/store/publish/spill.h"

static keel_status start_spill(struct file **file, struct store *store, uint64_t bytes)
{
    TRY(health_check(&store->directory.health));
    sweeper_help(&store->directory.sweeper);
    uint64_t id = 0;
    TRY(store_identify(&id, store));
    return batch_file_create(file, &store->directory, id, bytes);
}

static keel_status create(struct file **file, struct sink *sink, uint64_t bytes)
{
    struct store *store = CONTAINER_OF(sink, struct store, sink);
    if (!use_count_enter(&store->directory.visitors))
        return FAIL(KEEL_E_CLOSED, "the runtime is closed");
    keel_status status = start_spill(file, store, bytes);
    use_count_leave(&store->directory.visitors);
    return status;
}

static keel_status health(struct sink *sink)
{
    return store_check_writable(CONTAINER_OF(sink, struct store, sink));
}

void spill_init(struct store *store, size_t ceiling_bytes)
{
    store->sink.ceiling_bytes = ceiling_bytes;
    store->sink.create = create;
    store->sink.health = health;
}
