#include "runtime/store/catalog/vfs.h"

#include "alloc/util.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>

enum {
    SECTOR_BYTES = 4096,
    LONGEST_NAME = 64,
};

struct vfs_file {
    sqlite3_file base;
    struct vfs *vfs;
    struct io_file io; /* Until it is first written, it may be absent and have no descriptor. */
    int kind;          /* Among the flags that SQLite opened it with. */
    bool name_synced;
    keel_datum copy; /* All of it, if the connection only reads. */
};

static void keep_message(struct vfs *vfs)
{
    (void)snprintf(vfs->message, sizeof vfs->message, "%s", keel_error_message());
}

static int outcome(struct vfs *vfs, keel_status status)
{
    if (status != KEEL_OK && vfs->failure == KEEL_OK) {
        vfs->failure = io_public_status(status);
        keep_message(vfs);
    }
    return vfs->failure != KEEL_OK ? SQLITE_IOERR : SQLITE_OK;
}

static bool may_write(const struct vfs *vfs)
{
    return vfs->failure == KEEL_OK && !vfs->copy;
}

static keel_status lock_database(const struct vfs_file *file)
{
    if (!(file->kind & SQLITE_OPEN_MAIN_DB) || file->io.fd < 0)
        return KEEL_OK;
    struct io_call call = {IO_LOCK_BYTES, file->io.fd, .name = file->io.name, .flags = F_WRLCK};
    int64_t result = io_try(&call);
    if (result == -EAGAIN || result == -EACCES)
        return FAIL(KEEL_E_LOCKED, "another program has %s open", call.name);
    return result < 0 ? io_fail(&call, result) : KEEL_OK;
}

static int file_close(sqlite3_file *base)
{
    struct vfs_file *file = (struct vfs_file *)base;
    if (file->io.fd >= 0) /* Closing is not enough if the host has forked. */
        (void)fcntl(file->io.fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
    io_discard(file->io);
    return SQLITE_OK;
}

static int file_read(sqlite3_file *base, void *into, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = (struct vfs_file *)base;
    size_t got = 0;
    if ((uint64_t)offset < file->copy.size) {
        got = min_size((size_t)size, file->copy.size - (size_t)offset);
        memcpy(into, (const char *)file->copy.data + offset, got);
    }
    if (file->io.fd >= 0 &&
        outcome(file->vfs, io_read(&got, file->io, into, (size_t)size, (uint64_t)offset)))
        return SQLITE_IOERR_READ;
    memset((char *)into + got, 0, (size_t)size - got);
    return got < (size_t)size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static keel_status truncate_at(struct io_file file, uint64_t size)
{
    return io_run(NULL, &(struct io_call){IO_TRUNCATE, file.fd, .name = file.name, .offset = size});
}

/* A commit that found no room must not appear after a crash, since its files may be deleted. Where
 * the log already had bytes, those could complete a frame that was written only in part. */
static keel_status void_log_from(struct io_file log, uint64_t offset, size_t size)
{
    uint64_t log_bytes = 0;
    TRY(io_size(&log_bytes, log));
    if (log_bytes < offset + size)
        return KEEL_OK;
    TRY(truncate_at(log, offset));
    return io_apply(IO_SYNC, log);
}

static int file_write(sqlite3_file *base, const void *from, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = (struct vfs_file *)base;
    struct vfs *vfs = file->vfs;
    if (!may_write(vfs))
        return SQLITE_IOERR_WRITE;
    if (file->io.fd < 0 &&
        (outcome(vfs, io_open(&file->io, vfs->directory, file->io.name, O_RDWR | O_CREAT)) ||
         outcome(vfs, lock_database(file))))
        return SQLITE_IOERR_WRITE;
    keel_status status = io_write(file->io, from, (size_t)size, (uint64_t)offset);
    if (status != IO_E_FULL)
        return outcome(vfs, status);
    vfs->full = true;
    keep_message(vfs);
    if ((file->kind & SQLITE_OPEN_WAL) &&
        outcome(vfs, void_log_from(file->io, (uint64_t)offset, (size_t)size)))
        return SQLITE_IOERR_WRITE;
    return SQLITE_FULL;
}

static int file_truncate(sqlite3_file *base, sqlite3_int64 size)
{
    struct vfs_file *file = (struct vfs_file *)base;
    if (!may_write(file->vfs))
        return SQLITE_IOERR_TRUNCATE;
    if (file->io.fd < 0)
        return SQLITE_OK;
    return outcome(file->vfs, truncate_at(file->io, (uint64_t)size));
}

/* A file's first sync covers its name too, which an earlier process may have made and not synced.
 */
static int file_sync(sqlite3_file *base, int flags)
{
    (void)flags;
    struct vfs_file *file = (struct vfs_file *)base;
    if (!may_write(file->vfs))
        return SQLITE_IOERR_FSYNC;
    if (file->io.fd < 0)
        return SQLITE_OK;
    keel_status status = io_apply(IO_SYNC, file->io);
    if (status == KEEL_OK && !file->name_synced)
        status = io_apply(IO_SYNC_DIRECTORY, file->vfs->directory);
    file->name_synced = true;
    return outcome(file->vfs, status);
}

static int file_size(sqlite3_file *base, sqlite3_int64 *out)
{
    struct vfs_file *file = (struct vfs_file *)base;
    uint64_t size = file->copy.size;
    int code = outcome(file->vfs, file->io.fd < 0 ? KEEL_OK : io_size(&size, file->io));
    *out = (sqlite3_int64)size;
    return code;
}

static int file_lock(sqlite3_file *base, int level)
{
    (void)base, (void)level;
    return SQLITE_OK;
}

static int file_is_reserved(sqlite3_file *base, int *reserved)
{
    (void)base;
    *reserved = 0;
    return SQLITE_OK;
}

static int file_control(sqlite3_file *base, int op, void *argument)
{
    (void)base, (void)op, (void)argument;
    return SQLITE_NOTFOUND;
}

static int file_sector_size(sqlite3_file *base)
{
    (void)base;
    return SECTOR_BYTES;
}

/* SQLite's own default: a write that is interrupted harms no bytes but its own. */
static int file_characteristics(sqlite3_file *base)
{
    (void)base;
    return SQLITE_IOCAP_POWERSAFE_OVERWRITE;
}

static keel_datum copy_named(const struct vfs_copy *copy, const char *name)
{
    const char *suffix = strrchr(name, '-');
    return !suffix ? copy->database : strcmp(suffix, "-wal") == 0 ? copy->log : (keel_datum){0};
}

static int vfs_open(sqlite3_vfs *base, const char *name, sqlite3_file *out, int flags, int *granted)
{
    static const sqlite3_io_methods methods = {
        .iVersion = 1,
        .xClose = file_close,
        .xRead = file_read,
        .xWrite = file_write,
        .xTruncate = file_truncate,
        .xSync = file_sync,
        .xFileSize = file_size,
        .xLock = file_lock,
        .xUnlock = file_lock,
        .xCheckReservedLock = file_is_reserved,
        .xFileControl = file_control,
        .xSectorSize = file_sector_size,
        .xDeviceCharacteristics = file_characteristics,
    };
    struct vfs *vfs = (struct vfs *)base;
    struct vfs_file *file = (struct vfs_file *)out;
    *file = (struct vfs_file){.vfs = vfs, .io = {-1, name}, .kind = flags};
    if (!name || vfs->failure != KEEL_OK) /* The catalog keeps its temporary tables in memory. */
        return SQLITE_CANTOPEN;
    int mode = may_write(vfs) && (flags & SQLITE_OPEN_READWRITE) ? O_RDWR : O_RDONLY;
    if (vfs->copy)
        file->copy = copy_named(vfs->copy, name);
    else if (outcome(vfs, io_open(&file->io, vfs->directory, name, mode)))
        return SQLITE_CANTOPEN;
    if (outcome(vfs, lock_database(file))) {
        io_discard(file->io);
        return SQLITE_CANTOPEN;
    }
    file->base.pMethods = &methods;
    if (granted)
        *granted = flags;
    return SQLITE_OK;
}

/* Always durable, so that no stale journal can come back. */
static int vfs_delete(sqlite3_vfs *base, const char *name, int sync_directory)
{
    (void)sync_directory;
    struct vfs *vfs = (struct vfs *)base;
    if (!may_write(vfs))
        return vfs->copy ? SQLITE_OK : SQLITE_IOERR_DELETE;
    keel_status status = io_unlink(vfs->directory, name);
    return outcome(vfs, status == KEEL_OK ? io_apply(IO_SYNC_DIRECTORY, vfs->directory) : status);
}

static int vfs_access(sqlite3_vfs *base, const char *name, int flags, int *exists)
{
    (void)flags;
    struct vfs *vfs = (struct vfs *)base;
    uint64_t size = vfs->copy ? copy_named(vfs->copy, name).size : 0;
    int code = outcome(vfs, vfs->copy ? KEEL_OK : io_size_by_name(&size, vfs->directory, name));
    *exists = size > 0;
    return code;
}

static int vfs_full_name(sqlite3_vfs *base, const char *name, int size, char *out)
{
    (void)base;
    return snprintf(out, (size_t)size, "%s", name) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

int vfs_register(struct vfs *vfs, struct io_file directory, const struct vfs_copy *copy)
{
    /* The usual VFS lends its clock, its sleep and its randomness, none of which uses `vfs`. */
    const sqlite3_vfs *usual = sqlite3_vfs_find("unix");
    if (!usual)
        return SQLITE_NOMEM;
    *vfs = (struct vfs){.base = {.iVersion = 1,
                                 .szOsFile = sizeof(struct vfs_file),
                                 .mxPathname = LONGEST_NAME,
                                 .zName = vfs->name,
                                 .xOpen = vfs_open,
                                 .xDelete = vfs_delete,
                                 .xAccess = vfs_access,
                                 .xFullPathname = vfs_full_name,
                                 .xRandomness = usual->xRandomness,
                                 .xSleep = usual->xSleep,
                                 .xCurrentTime = usual->xCurrentTime},
                        .directory = directory,
                        .copy = copy};
    (void)snprintf(vfs->name, sizeof vfs->name, "keel-%p", (void *)vfs);
    return sqlite3_vfs_register(&vfs->base, false);
}

void vfs_unregister(struct vfs *vfs)
{
    if (vfs->base.zName)
        (void)sqlite3_vfs_unregister(&vfs->base);
}
