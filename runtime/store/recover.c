/* Opening and closing a store. Nothing is written or deleted until the whole catalog has been read
 * and the files of the chosen publication have been checked. */
#include "runtime/store/store.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <sched.h>
#include <sys/file.h>

static keel_status lock_directory(struct store *store, const struct store_options *options)
{
    size_t size = strnlen(options->path, PATH_MAX) + 1;
    if (size == 1 || size > PATH_MAX)
        return FAIL(KEEL_E_ARGUMENT, "its path is %s", size == 1 ? "empty" : "too long");
    char *path = scratch_take(&store->constants, size);
    if (!path)
        return KEEL_E_MEMORY;
    memcpy(path, options->path, size);
    struct io_call call = {IO_MAKE_DIRECTORY, .name = path};
    int64_t result = options->read_only ? 0 : io_try(&call);
    if (result < 0 && result != -EEXIST)
        return io_fail(&call, result);
    TRY(io_run(&result, &(struct io_call){IO_OPEN_DIRECTORY, AT_FDCWD, .name = path}));
    store->directory = (struct io_file){(int)result, path};
    call = (struct io_call){IO_LOCK, store->directory.fd, .name = path,
                            .flags = LOCK_NB | (options->read_only ? LOCK_SH : LOCK_EX)};
    result = io_try(&call);
    if (result == -EWOULDBLOCK)
        return FAIL(KEEL_E_LOCKED, "it is open in another process or runtime");
    return result < 0 ? io_fail(&call, result) : KEEL_OK;
}

static keel_status refuse_any_file(void *context, const char *text)
{
    (void)context;
    if (disk_name_parse(&(struct disk_name){0}, text))
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is missing or empty, but %s is there", text);
    return KEEL_OK;
}

static keel_status refuse_unreserved_file(void *context, const char *text)
{
    const struct store *store = context;
    struct disk_name name;
    if (disk_name_parse(&name, text) && name.store == store->identity &&
        name.id >= RELAXED_LOAD(&store->reserved_end))
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is out of date: it never reserved %s", text);
    return KEEL_OK;
}

/* SQLite would take a lost database for a new one, and delete its log. */
static keel_status check_catalog_is_there(struct store *store, bool read_only)
{
    uint64_t size = 0;
    TRY(io_size_by_name(&size, store->directory, CATALOG_NAME));
    if (size > 0)
        return KEEL_OK;
    TRY(io_list(store->directory, refuse_any_file, NULL));
    TRY(io_size_by_name(&size, store->directory, CATALOG_LOG_NAME));
    if (size > 0)
        return FAIL(KEEL_E_CORRUPT, CATALOG_NAME " is missing or empty, but its log is there");
    return read_only ? FAIL(KEEL_E_NOT_FOUND, "it has no " CATALOG_NAME) : KEEL_OK;
}

static keel_status read_catalog(struct store *store, bool read_only)
{
    TRY(check_catalog_is_there(store, read_only));
    TRY(catalog_open(&store->catalog, store->directory, read_only));
    if (store->catalog.blank) {
        sqlite3_randomness(sizeof store->identity, &store->identity);
        RELAXED_STORE(&store->reserved_end, 1);
        return io_list(store->directory, refuse_any_file, NULL);
    }
    TRY(catalog_load(&store->catalog, store));
    return io_list(store->directory, refuse_unreserved_file, store);
}

static keel_status choose_publication(struct store *store, uint64_t id)
{
    id = id ? id : store->last_publication;
    if (id && !(store->current = store_find(store, id)))
        return KEEL_E_NOT_FOUND;
    keel_datum blob = id ? store->current->blob : datum_bytes("", 0);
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
            struct disk_file *disk = manifest->spines[s].batches[b].seal.disk;
            if (disk)
                TRY(disk_read_footer(&(struct footer){0}, disk));
        }
    }
    return KEEL_OK;
}

/* Makes the directory's own name durable. A parent that we may not read is not one we wrote to. */
static keel_status sync_parent(struct store *store)
{
    struct io_call call = {IO_OPEN_DIRECTORY, store->directory.fd, .name = ".."};
    int64_t fd = io_try(&call);
    if (fd < 0)
        return fd == -EACCES ? KEEL_OK : io_fail(&call, fd);
    struct io_file parent = {(int)fd, call.name};
    keel_status status = io_apply(IO_SYNC_DIRECTORY, parent);
    io_discard(parent);
    return status;
}

static keel_status start_writing(struct store *store)
{
    TRY(check_files(store->current));
    /* Temporary files go first, since on a full disk the commit needs their room. */
    TRY(store->catalog.blank ? sync_parent(store) : sweep_orphans(store, false));
    TRY(catalog_prepare(&store->catalog, store->identity));
    uint64_t first_file = RELAXED_LOAD(&store->reserved_end);
    RELAXED_STORE(&store->next_file, first_file);
    TRY(store_reserve(store, first_file));
    TRY(sweep_orphans(store, true));
    TRY(sweeper_start(store));
    RELAXED_STORE(&store->visitors.users, 1);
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

static void let_go(struct store *store)
{
    while (store->kept) {
        struct manifest *manifest = store->kept;
        store->kept = manifest->later;
        manifest_release(manifest);
    }
    store->current = NULL;
    catalog_close(&store->catalog);
    if (store->directory.fd >= 0) /* Closing is not enough if the host has forked. */
        (void)flock(store->directory.fd, LOCK_UN);
    io_discard(store->directory);
    scratch_clear(&store->constants);
}

static keel_status health_of_sink(struct sink *sink)
{
    return store_health(CONTAINER_OF(sink, struct store, sink));
}

keel_status store_open(struct store *store, struct account *account, struct spine_owner *host,
                       const struct store_options *options)
{
    store->sink.ceiling_bytes = options->ceiling_bytes;
    store->sink.create = home_create;
    store->sink.health = health_of_sink;
    store->host = host;
    store->account = account;
    store->directory.fd = -1;
    store->keep_publications = options->keep_publications;
    store->lock = (pthread_mutex_t)PTHREAD_MUTEX_INITIALIZER;
    scratch_init(&store->constants, store_payer(store, BLOCK_SETTLED), NULL, 0);
    keel_status status = recover(store, options);
    if (status == KEEL_OK)
        return KEEL_OK;
    error_set("store %.400s: %s", options->path, keel_error_message());
    store->catalog.sound = false;
    let_go(store);
    return status;
}

void store_close(struct store *store)
{
    if (store->sweeper.started) {
        latch_leave(&store->visitors);
        while (!latch_is_shut(&store->visitors))
            (void)sched_yield();
        sweeper_stop(store);
        /* What fails here is done when the store is next opened. */
        (void)sweep_orphans(store, !store_is_poisoned(store));
    }
    store->catalog.sound &= !store_is_poisoned(store);
    let_go(store);
}
