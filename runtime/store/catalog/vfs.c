#include "runtime/store/catalog/vfs.h"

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
    bool name_synced;
};

static int outcome(struct vfs *vfs, keel_status status)
{
    if (status != KEEL_OK && !vfs->failed) {
        vfs->failed = true;
        (void)snprintf(vfs->message, sizeof vfs->message, "%s", keel_error_message());
    }
    return vfs->failed ? SQLITE_IOERR : SQLITE_OK;
}

static bool may_write(const struct vfs *vfs)
{
    return !vfs->failed && !vfs->read_only;
}

static int file_close(sqlite3_file *base)
{
    io_discard(((struct vfs_file *)base)->io);
    return SQLITE_OK;
}

static int file_read(sqlite3_file *base, void *into, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = (struct vfs_file *)base;
    size_t got = 0;
    if (file->io.fd >= 0 &&
        outcome(file->vfs, io_read(&got, file->io, into, (size_t)size, (uint64_t)offset)))
        return SQLITE_IOERR_READ;
    memset((char *)into + got, 0, (size_t)size - got);
    return got < (size_t)size ? SQLITE_IOERR_SHORT_READ : SQLITE_OK;
}

static int file_write(sqlite3_file *base, const void *from, int size, sqlite3_int64 offset)
{
    struct vfs_file *file = (struct vfs_file *)base;
    if (!may_write(file->vfs))
        return SQLITE_IOERR_WRITE;
    if (file->io.fd < 0 && outcome(file->vfs, io_open(&file->io, file->vfs->directory,
                                                      file->io.name, O_RDWR | O_CREAT)))
        return SQLITE_IOERR_WRITE;
    return outcome(file->vfs, io_write(file->io, from, (size_t)size, (uint64_t)offset));
}

static int file_truncate(sqlite3_file *base, sqlite3_int64 size)
{
    struct vfs_file *file = (struct vfs_file *)base;
    if (!may_write(file->vfs))
        return SQLITE_IOERR_TRUNCATE;
    if (file->io.fd < 0)
        return SQLITE_OK;
    struct io_call call = {IO_TRUNCATE, file->io.fd, .name = file->io.name,
                           .offset = (uint64_t)size};
    return outcome(file->vfs, io_run(NULL, &call));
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
    uint64_t size = 0;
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
    *file = (struct vfs_file){.vfs = vfs};
    if (!name || vfs->failed) /* The catalog keeps its temporary tables in memory. */
        return SQLITE_CANTOPEN;
    int mode = may_write(vfs) && (flags & SQLITE_OPEN_READWRITE) ? O_RDWR : O_RDONLY;
    if (outcome(vfs, io_open(&file->io, vfs->directory, name, mode)))
        return SQLITE_CANTOPEN;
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
        return vfs->read_only ? SQLITE_OK : SQLITE_IOERR_DELETE;
    keel_status status = io_unlink(vfs->directory, name);
    return outcome(vfs, status == KEEL_OK ? io_apply(IO_SYNC_DIRECTORY, vfs->directory) : status);
}

static int vfs_access(sqlite3_vfs *base, const char *name, int flags, int *exists)
{
    (void)flags;
    struct vfs *vfs = (struct vfs *)base;
    uint64_t size = 0;
    int code = outcome(vfs, io_size_by_name(&size, vfs->directory, name));
    *exists = size > 0;
    return code;
}

static int vfs_full_name(sqlite3_vfs *base, const char *name, int size, char *out)
{
    (void)base;
    return snprintf(out, (size_t)size, "%s", name) < size ? SQLITE_OK : SQLITE_CANTOPEN;
}

int vfs_register(struct vfs *vfs, struct io_file directory, bool read_only)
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
                        .read_only = read_only};
    (void)snprintf(vfs->name, sizeof vfs->name, "keel-%p", (void *)vfs);
    return sqlite3_vfs_register(&vfs->base, false);
}

void vfs_unregister(struct vfs *vfs)
{
    if (vfs->base.zName)
        (void)sqlite3_vfs_unregister(&vfs->base);
}
