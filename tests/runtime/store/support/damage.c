#include "tests/runtime/store/support/damage.h"

void assert_refused_untouched(keel_status status, const char *message)
{
    uint64_t before = directory_hash();
    assert_refused(status, try_store());
    assert_message_has(message);
    assert_int_equal(directory_hash(), before);
}

uint64_t make_store(struct fixture *f)
{
    remove_store();
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 40, .scattered = true);
    insert(f, .count = 3);
    publish(f, "blob");
    uint64_t hash = f->hash;
    close_store(f);
    return hash;
}

static void ignore_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)context, (void)index, (void)updates;
}

keel_status read_store(uint64_t hash)
{
    keel_runtime *runtime = NULL;
    keel_spine *spine = NULL;
    keel_cursor *cursor = NULL;
    keel_snapshot *snapshot = NULL;
    keel_status status = keel_runtime_open(&runtime, STORE_OPTIONS());
    if (status == KEEL_OK)
        status = keel_spine_open(&spine, runtime,
                                 &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s"});
    if (status == KEEL_OK)
        status = keel_cursor_open(&cursor, snapshot = take_snapshot(spine), NULL);
    for (keel_updates updates = {.count = 1}; status == KEEL_OK && updates.count > 0;)
        status = keel_cursor_read(&updates, cursor);
    if (status == KEEL_OK)
        assert_int_equal(contents_hash(snapshot), hash);
    else if (snapshot)
        assert_int_equal(keel_snapshot_lookup(snapshot, (keel_column){.u64 = &(uint64_t){0}}, 1,
                                              NULL, ignore_updates, NULL),
                         status);
    keel_cursor_close(cursor);
    keel_snapshot_release(snapshot);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    return status;
}
