#include "runtime/store/catalog/catalog_copy.h"

#include <fcntl.h>
#include <string.h>

enum {
    LOG_HEADER_BYTES = 32,
    MOST_ATTEMPTS = 64,
};

/* Copies at most `limit` bytes of a file, which may be absent or shrinking. */
static keel_status copy_file(keel_datum *copy, struct scratch *scratch, struct io_file directory,
                             const char *name, uint64_t limit)
{
    struct io_file file;
    uint64_t size = 0;
    TRY(io_open(&file, directory, name, O_RDONLY));
    keel_status status = file.fd < 0 ? KEEL_OK : io_size(&size, file);
    size = min_u64(size, limit);
    void *bytes = status == KEEL_OK ? scratch_take(scratch, size) : NULL;
    size_t got = 0;
    if (status == KEEL_OK)
        status = bytes ? io_read(&got, file, bytes, size, 0) : KEEL_E_MEMORY;
    io_discard(file);
    *copy = keel_bytes(bytes, got);
    return status;
}

static bool same_start(keel_datum a, keel_datum b, uint64_t limit)
{
    size_t size = min_u64(a.size, limit);
    return size == min_u64(b.size, limit) && memcmp(a.data, b.data, size) == 0;
}

static keel_status attempt(bool *sound, struct vfs_copy *copy, struct scratch *scratch,
                           struct io_file directory)
{
    keel_datum before;
    keel_datum after;
    TRY(copy_file(&before, scratch, directory, CATALOG_LOG_NAME, LOG_HEADER_BYTES));
    TRY(copy_file(&copy->database, scratch, directory, CATALOG_NAME, UINT64_MAX));
    TRY(copy_file(&copy->log, scratch, directory, CATALOG_LOG_NAME, UINT64_MAX));
    keel_datum again = copy->database;
    if (before.size < LOG_HEADER_BYTES)
        TRY(copy_file(&again, scratch, directory, CATALOG_NAME, UINT64_MAX));
    TRY(copy_file(&after, scratch, directory, CATALOG_LOG_NAME, LOG_HEADER_BYTES));
    *sound = same_start(before, after, LOG_HEADER_BYTES) &&
             same_start(before, copy->log, LOG_HEADER_BYTES) &&
             same_start(again, copy->database, UINT64_MAX);
    return KEEL_OK;
}

keel_status catalog_copy_take(struct vfs_copy *copy, struct scratch *scratch,
                              struct io_file directory)
{
    for (unsigned attempts = 0; attempts < MOST_ATTEMPTS; attempts++) {
        bool sound = false;
        TRY(attempt(&sound, copy, scratch, directory));
        if (sound)
            return KEEL_OK;
        scratch_clear(scratch);
    }
    return FAIL(KEEL_E_LOCKED,
                "its writer replaces " CATALOG_LOG_NAME " faster than it can be read");
}

bool catalog_has_writer(struct io_file directory)
{
    struct io_file file;
    bool locked =
        io_open(&file, directory, CATALOG_NAME, O_RDONLY) == KEEL_OK && file.fd >= 0 &&
        io_try(&(struct io_call){IO_TEST_BYTES, file.fd, .name = file.name, .flags = F_RDLCK}) > 0;
    io_discard(file);
    return locked;
}
