#include "runtime/store/publish/recover.h"

#include "alloc/utf8.h"
#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/catalog/pins.h"
#include "runtime/store/files/read_back.h"
#include "runtime/store/files/shared_spill.h"
#include "runtime/store/publish/load.h"
#include "runtime/store/publish/orphans.h"
#include "runtime/store/publish/spill.h"

#include <keel/store.h>

#include <inttypes.h>
#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/resource.h>

/* The default budgets: a share of RLIMIT_NOFILE within bounds, and half of Linux's usual
 * vm.max_map_count. */
enum {
    DESCRIPTOR_SHARE = 8,
    FEWEST_DESCRIPTORS = 16,
    MOST_DESCRIPTORS = 256,
    DEFAULT_MAPPINGS = 32768,
};

static keel_status open_directory(struct store *store, const struct store_options *options)
{
    size_t size = strnlen(options->path, PATH_MAX) + 1;
    if (size == 1 || size > PATH_MAX)
        return FAIL(KEEL_E_ARGUMENT, "its path is %s", size == 1 ? "empty" : "too long");
    char *path = scratch_take(&store->constants, size);
    if (!path)
        return KEEL_E_MEMORY;
    memcpy(path, options->path, size);
    return directory_open(&store->directory, path, store->read_only);
}

static keel_status choose_publication(struct store *store, uint64_t id)
{
    id = id ? id : history_last_id(&store->history);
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

static keel_status check_file(void *context, struct disk_file *disk)
{
    (void)context;
    return read_back_check(disk);
}

static keel_status unmap_file(void *context, struct disk_file *disk)
{
    (void)context;
    disk_unmap(disk);
    return KEEL_OK;
}

/* If the process runs out of mappings, the store gives half of its own back, and keeps to the rest.
 */
static keel_status check_files(struct store *store)
{
    struct budget *mappings = &store->directory.mappings;
    for (;;) {
        keel_status status = manifest_each_file(store->history.current, check_file, NULL);
        size_t half = RELAXED_LOAD(&mappings->used) / 2;
        if (status != KEEL_E_MEMORY || half < KEEL_MIN_STORE_MAPPINGS)
            return status;
        RELAXED_STORE(&mappings->limit, half);
        (void)manifest_each_file(store->history.current, unmap_file, NULL);
    }
}

static keel_status count_set_aside(void *context, const char *name, uint64_t bytes)
{
    (void)name;
    struct store *store = context;
    store->set_aside_files++;
    store->set_aside_bytes += bytes;
    return KEEL_OK;
}

/* Leaves a directory in which the catalog is durable and lists every complete file. */
static keel_status tidy(struct findings *findings, struct store *store)
{
    TRY(orphans_survey(findings, store));
    /* Temporary files go first, since on a full disk what follows needs their room. */
    TRY(store->catalog.blank ? directory_sync_parent(&store->directory)
                             : orphans_delete_temporary(store));
    TRY(orphans_keep_catalog(store, findings));
    TRY(catalog_prepare(&store->catalog, store->directory.identity));
    /* A reader may have seen a commit that was then lost. */
    store->pinned.files_through = history_last_id(&store->history) + 1;
    TRY(orphans_clear(store, findings->catalog_is_whole,
                      pins_exist(store->directory.io, 1, store->pinned.files_through)));
    return orphans_each_set_aside(store, NULL, count_set_aside, store);
}

static void announce_set_aside(struct store *store, const struct findings *findings)
{
    char missing[200] = "";
    char message[MESSAGE_BYTES];
    if (findings->missing_publication != 0)
        (void)snprintf(missing, sizeof missing,
                       "publication %" PRIu64 " was begun, but the catalog ends at %" PRIu64
                       ": a crash cut it short, or the log is damaged; ",
                       findings->missing_publication, history_last_id(&store->history));
    (void)snprintf(message, sizeof message,
                   "%s%" PRIu64 " files are set aside as %.400s/*" SET_ASIDE_SUFFIX, missing,
                   store->set_aside_files, store->directory.io.name);
    utf8_repair(message);
    store_notify(store, (keel_event){.kind = KEEL_EVENT_SET_ASIDE,
                                     .id = findings->missing_publication,
                                     .message = message});
}

static keel_status start_writing(struct store *store)
{
    struct directory *directory = &store->directory;
    struct findings findings;
    TRY(tidy(&findings, store));
    uint64_t first_file = RELAXED_LOAD(&store->reserved_end);
    RELAXED_STORE(&store->next_file, first_file);
    TRY(store_reserve(store, first_file));
    store->intent =
        (struct intent){RELAXED_LOAD(&store->reserved_end), history_last_id(&store->history)};
    TRY(intent_create(directory->io, store->intent));
    TRY(shared_spill_start(directory));
    TRY(sweeper_start(&directory->sweeper, disk_delete));
    directory->wants_spare = true;
    directory_renew_spare(directory);
    RELAXED_STORE(&directory->visitors.users, 1);
    if (store->set_aside_files != 0)
        announce_set_aside(store, &findings);
    return KEEL_OK;
}

static size_t default_descriptors(void)
{
    struct rlimit limit = {0};
    (void)getrlimit(RLIMIT_NOFILE, &limit);
    return min_size(max_size(limit.rlim_cur / DESCRIPTOR_SHARE, FEWEST_DESCRIPTORS),
                    MOST_DESCRIPTORS);
}

static keel_status set_budgets(struct directory *directory, const struct store_options *options)
{
    size_t descriptors = options->descriptors ? options->descriptors : default_descriptors();
    size_t mappings = options->mappings ? options->mappings : DEFAULT_MAPPINGS;
    if (descriptors < KEEL_MIN_STORE_DESCRIPTORS || mappings < KEEL_MIN_STORE_MAPPINGS)
        return FAIL(KEEL_E_ARGUMENT, "store_descriptors must be at least %d, and store_mappings %d",
                    KEEL_MIN_STORE_DESCRIPTORS, KEEL_MIN_STORE_MAPPINGS);
    RELAXED_STORE(&directory->descriptors.limit, descriptors);
    RELAXED_STORE(&directory->descriptors.used, DIRECTORY_DESCRIPTORS);
    RELAXED_STORE(&directory->mappings.limit, mappings);
    return KEEL_OK;
}

static keel_status recover(struct store *store, const struct store_options *options)
{
    if (options->keep_publications > KEEL_MAX_KEPT_PUBLICATIONS)
        return FAIL(KEEL_E_LIMIT, "keep_publications is %u; the limit is %d",
                    options->keep_publications, KEEL_MAX_KEPT_PUBLICATIONS);
    TRY(set_budgets(&store->directory, options));
    if (options->chunk_cache_bytes > KEEL_MAX_CHUNK_CACHE_BYTES)
        return FAIL(KEEL_E_LIMIT, "chunk_cache is %zu bytes; the limit is %zu",
                    options->chunk_cache_bytes, KEEL_MAX_CHUNK_CACHE_BYTES);
    store->directory.cache = chunk_cache_new(store->directory.account, options->chunk_cache_bytes);
    if (!store->directory.cache)
        return KEEL_E_MEMORY;
    TRY(open_directory(store, options));
    TRY(store_load(store));
    TRY(choose_publication(store, options->open_publication));
    if (options->mode == STORE_INSPECT)
        return KEEL_OK;
    TRY(check_files(store));
    if (options->mode == STORE_WRITE)
        return start_writing(store);
    store_unload_catalog(store);
    return KEEL_OK;
}

static void release_all(struct store *store)
{
    shared_spill_stop(&store->directory);
    pinned_clear(&store->pinned);
    for (struct manifest *manifest; (manifest = history_forget(&store->history, UINT64_MAX));)
        manifest_release(manifest);
    store_unload_catalog(store);
    if (store->read_only)
        pins_drop(store->directory.io);
    directory_close(&store->directory);
    if (store->directory.cache)
        chunk_cache_close(store->directory.cache);
    chunk_cache_release(store->directory.cache);
    store->directory.cache = NULL;
    scratch_clear(&store->constants);
}

keel_status store_open(struct store *store, struct account *account,
                       const struct store_options *options)
{
    store_init(store, account, options->listener);
    spill_init(store, options->ceiling_bytes);
    store->read_only = options->mode != STORE_WRITE;
    store->catalog.damage = options->damage;
    store->keep_publications = options->keep_publications;
    keel_status status = io_public_status(recover(store, options));
    RELAXED_STORE(&store->catalog_memory, catalog_memory(&store->catalog));
    if (status == KEEL_OK)
        return KEEL_OK;
    error_set("store %.400s: %s", options->path, keel_error_message());
    store->catalog.sound = false;
    release_all(store);
    return status;
}

/* Files that readers pin are left for the next opening, with the marker that proves them garbage.
 */
static keel_status tidy_on_closing(struct store *store, bool pinned)
{
    if (health_is_poisoned(&store->directory.health))
        return orphans_delete_temporary(store);
    if (!pinned)
        return orphans_clear(store, true, false);
    struct intent last = {RELAXED_LOAD(&store->reserved_end), history_last_id(&store->history)};
    TRY(intent_advance(&store->intent, store->directory.io, last));
    return orphans_delete_temporary(store);
}

void store_close(struct store *store)
{
    store_lock(store);
    store->closed = true;
    store_unlock(store);
    if (store->directory.sweeper.started) {
        bool pinned = pinned_review(&store->pinned, store->directory.io);
        use_count_leave(&store->directory.visitors);
        while (!use_count_is_zero(&store->directory.visitors))
            (void)sched_yield();
        sweeper_stop(&store->directory.sweeper);
        /* What fails here is done when the store is next opened. */
        (void)tidy_on_closing(store, pinned);
    }
    store_lock(store);
    store->catalog.sound &= !health_is_poisoned(&store->directory.health);
    release_all(store);
    store_unlock(store);
}
