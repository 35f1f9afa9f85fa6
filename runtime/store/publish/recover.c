#include "runtime/store/publish/recover.h"

#include "runtime/store/catalog/catalog_load.h"
#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/publish/orphans.h"
#include "runtime/store/publish/spill.h"

#include <keel/store.h>

#include <limits.h>
#include <sched.h>

static keel_status lock_directory(struct store *store, const struct store_options *options)
{
    size_t size = strnlen(options->path, PATH_MAX) + 1;
    if (size == 1 || size > PATH_MAX)
        return FAIL(KEEL_E_ARGUMENT, "its path is %s", size == 1 ? "empty" : "too long");
    char *path = scratch_take(&store->constants, size);
    if (!path)
        return KEEL_E_MEMORY;
    memcpy(path, options->path, size);
    return directory_open(&store->directory, path, options->read_only);
}

static keel_status refuse_any_file(void *context, const char *text)
{
    (void)context;
    if (file_name_parse(&(struct file_name){0}, text))
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is missing or empty, but %s is there", text);
    return KEEL_OK;
}

static keel_status refuse_unreserved_file(void *context, const char *text)
{
    const struct store *store = context;
    struct file_name name;
    if (file_name_parse(&name, text) && name.store == store->directory.identity &&
        name.id >= RELAXED_LOAD(&store->reserved_end))
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is out of date: it never reserved %s", text);
    return KEEL_OK;
}

/* SQLite would take a lost database for a new one, and delete its log. */
static keel_status check_catalog_is_there(struct store *store, bool read_only)
{
    uint64_t size = 0;
    TRY(io_size_by_name(&size, store->directory.io, CATALOG_NAME));
    if (size > 0)
        return KEEL_OK;
    TRY(io_list(store->directory.io, refuse_any_file, NULL));
    TRY(io_size_by_name(&size, store->directory.io, CATALOG_LOG_NAME));
    if (size > 0)
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is missing or empty, but its log is there");
    return read_only ? FAIL(KEEL_E_NOT_FOUND, "it has no " CATALOG_NAME) : KEEL_OK;
}

static keel_status read_catalog(struct store *store, bool read_only)
{
    TRY(check_catalog_is_there(store, read_only));
    TRY(catalog_open(&store->catalog, store->directory.io, read_only));
    if (store->catalog.blank) {
        sqlite3_randomness(sizeof store->directory.identity, &store->directory.identity);
        RELAXED_STORE(&store->reserved_end, 1);
        return io_list(store->directory.io, refuse_any_file, NULL);
    }
    uint64_t reserved_end = 0;
    TRY(catalog_load(&store->history, &reserved_end, &store->directory, &store->catalog));
    RELAXED_STORE(&store->reserved_end, reserved_end);
    return io_list(store->directory.io, refuse_unreserved_file, store);
}

static keel_status choose_publication(struct store *store, uint64_t id)
{
    id = id ? id : store->history.last;
    if (id && !(store->history.current = history_find(&store->history, id)))
        return KEEL_E_NOT_FOUND;
    keel_datum blob = id ? store->history.current->blob : datum_bytes("", 0);
    void *copy = scratch_take(&store->constants, blob.size);
    if (!copy)
        return KEEL_E_MEMORY;
    store->recovered_id = id;
    store->recovered_blob = datum_bytes(memcpy(copy, blob.data, blob.size), blob.size);
    return KEEL_OK;
}

static keel_status check_files(const struct manifest *manifest)
{
    for (size_t s = 0; manifest && s < manifest->count; s++) {
        for (size_t b = 0; b < manifest->spines[s].count; b++) {
            struct disk_file *disk = manifest->spines[s].batches[b].location.disk;
            if (disk)
                TRY(disk_read_footer(&(struct footer){0}, disk));
        }
    }
    return KEEL_OK;
}

static keel_status start_writing(struct store *store)
{
    TRY(check_files(store->history.current));
    /* Temporary files go first, since on a full disk the commit needs their room. */
    TRY(store->catalog.blank ? directory_sync_parent(&store->directory)
                             : orphans_delete(store, false));
    TRY(catalog_prepare(&store->catalog, store->directory.identity));
    uint64_t first_file = RELAXED_LOAD(&store->reserved_end);
    RELAXED_STORE(&store->next_file, first_file);
    TRY(store_reserve(store, first_file));
    TRY(orphans_delete(store, true));
    TRY(sweeper_start(&store->directory.sweeper, disk_delete));
    RELAXED_STORE(&store->directory.visitors.users, 1);
    return KEEL_OK;
}

static keel_status recover(struct store *store, const struct store_options *options)
{
    if (options->keep_publications > KEEL_MAX_KEPT_PUBLICATIONS)
        return FAIL(KEEL_E_LIMIT, "keep_publications is %u; the limit is %d",
                    options->keep_publications, KEEL_MAX_KEPT_PUBLICATIONS);
    TRY(lock_directory(store, options));
    TRY(read_catalog(store, options->read_only));
    TRY(choose_publication(store, options->open_publication));
    return options->read_only ? KEEL_OK : start_writing(store);
}

static void release_all(struct store *store)
{
    history_forget(&store->history, UINT64_MAX);
    catalog_close(&store->catalog);
    directory_close(&store->directory);
    scratch_clear(&store->constants);
}

keel_status store_open(struct store *store, struct account *account,
                       const struct store_options *options)
{
    store_init(store, account, options->listener);
    spill_init(store, options->ceiling_bytes);
    store->keep_publications = options->keep_publications;
    keel_status status = recover(store, options);
    if (status == KEEL_OK)
        return KEEL_OK;
    error_set("store %.400s: %s", options->path, keel_error_message());
    store->catalog.sound = false;
    release_all(store);
    return status;
}

void store_close(struct store *store)
{
    if (store->directory.sweeper.started) {
        use_count_leave(&store->directory.visitors);
        while (!use_count_is_zero(&store->directory.visitors))
            (void)sched_yield();
        sweeper_stop(&store->directory.sweeper);
        /* What fails here is done when the store is next opened. */
        (void)orphans_delete(store, !health_is_poisoned(&store->directory.health));
    }
    store->catalog.sound &= !health_is_poisoned(&store->directory.health);
    release_all(store);
}
