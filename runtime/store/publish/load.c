/* A writer may be at work beside a reader. It makes the catalog, then its log, then a reservation
 * and then a file, so these are looked at in the opposite order. */
#include "runtime/store/publish/load.h"

#include "runtime/store/catalog/catalog_copy.h"
#include "runtime/store/catalog/catalog_load.h"
#include "runtime/store/catalog/pins.h"

/* The batch file with the greatest identity, of one of the stores that have files here. */
struct newest_file {
    struct newest_file *next;
    struct file_name name;
};

struct census {
    struct scratch scratch;
    struct newest_file *stores;
};

static keel_status count_name(void *context, const char *text)
{
    struct census *census = context;
    struct file_name name;
    if (!file_name_parse(&name, text))
        return KEEL_OK;
    struct newest_file *newest = census->stores;
    while (newest && newest->name.store != name.store)
        newest = newest->next;
    if (!newest) {
        if (!(newest = scratch_take(&census->scratch, sizeof *newest)))
            return KEEL_E_MEMORY;
        *newest = (struct newest_file){census->stores, name};
        census->stores = newest;
    }
    if (name.id > newest->name.id)
        newest->name = name;
    return KEEL_OK;
}

static keel_status refuse_any_file(const struct census *census)
{
    if (!census->stores)
        return KEEL_OK;
    char text[FILE_NAME_BYTES];
    file_name_format(text, census->stores->name);
    return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is missing or empty, but %s is there", text);
}

static keel_status refuse_unreserved_file(const struct census *census, const struct store *store)
{
    for (const struct newest_file *newest = census->stores; newest; newest = newest->next) {
        if (newest->name.store != store->directory.identity ||
            newest->name.id < RELAXED_LOAD(&store->reserved_end))
            continue;
        char text[FILE_NAME_BYTES];
        file_name_format(text, newest->name);
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is out of date: it never reserved %s", text);
    }
    return KEEL_OK;
}

/* SQLite would take a lost database for a new one, and delete its log. */
static keel_status check_catalog_is_there(const struct store *store, const struct census *census)
{
    uint64_t log_bytes = 0;
    uint64_t bytes = 0;
    TRY(io_size_by_name(&log_bytes, store->directory.io, CATALOG_LOG_NAME));
    TRY(io_size_by_name(&bytes, store->directory.io, CATALOG_NAME));
    if (bytes > 0)
        return KEEL_OK;
    TRY(refuse_any_file(census));
    if (log_bytes > 0)
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is missing or empty, but its log is there");
    return store->read_only ? FAIL(KEEL_E_NOT_FOUND, "it has no " CATALOG_NAME) : KEEL_OK;
}

static keel_status load(struct store *store, struct census *census)
{
    struct io_file directory = store->directory.io;
    TRY(io_list(directory, count_name, census));
    TRY(check_catalog_is_there(store, census));
    if (store->read_only) {
        TRY(pins_take_all(directory));
        TRY(catalog_copy_take(&store->catalog_copy, &store->catalog_bytes, directory));
    }
    TRY(catalog_open(&store->catalog, directory, store->read_only ? &store->catalog_copy : NULL));
    if (store->catalog.blank) {
        sqlite3_randomness(sizeof store->directory.identity, &store->directory.identity);
        RELAXED_STORE(&store->reserved_end, 1);
        return refuse_any_file(census);
    }
    uint64_t reserved_end = 0;
    TRY(catalog_load(&store->history, &reserved_end, &store->directory, &store->catalog));
    RELAXED_STORE(&store->reserved_end, reserved_end);
    return catalog_tolerate(&store->catalog, refuse_unreserved_file(census, store));
}

keel_status store_load(struct store *store)
{
    struct census census = {.stores = NULL};
    uint64_t buffer[16];
    scratch_init(&census.scratch, directory_payer(&store->directory, BLOCK_WORKSPACE), buffer,
                 sizeof buffer);
    keel_status status = load(store, &census);
    scratch_clear(&census.scratch);
    TRY(catalog_tolerate(&store->catalog, status));
    return store->read_only ? pins_keep_only(store->directory.io, store->history.kept) : KEEL_OK;
}

void store_unload_catalog(struct store *store)
{
    catalog_close(&store->catalog);
    scratch_clear(&store->catalog_bytes);
}
