#include "runtime/store/publish/recover.h"

#include "alloc/utf8.h"
#include "runtime/store/catalog/catalog_load.h"
#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/files/read_back.h"
#include "runtime/store/files/shared_spill.h"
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
    TRY(orphans_clear(store, findings->catalog_is_whole));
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
    TRY(check_files(store));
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
    TRY(lock_directory(store, options));
    TRY(read_catalog(store, options->read_only));
    TRY(choose_publication(store, options->open_publication));
    return options->read_only ? KEEL_OK : start_writing(store);
}

static void release_all(struct store *store)
{
    shared_spill_stop(&store->directory);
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
    keel_status status = io_public_status(recover(store, options));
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
        (void)(health_is_poisoned(&store->directory.health) ? orphans_delete_temporary(store)
                                                            : orphans_clear(store, true));
    }
    store->catalog.sound &= !health_is_poisoned(&store->directory.health);
    release_all(store);
}
