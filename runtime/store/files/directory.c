#include "runtime/store/files/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

keel_status directory_open(struct directory *directory, const char *path, bool read_only)
{
    struct io_call call = {IO_OPEN_DIRECTORY, AT_FDCWD, .name = path};
    int64_t result = io_try(&call);
    if (result == -ENOENT && !read_only) {
        struct io_call make = {IO_MAKE_DIRECTORY, .name = path};
        result = io_try(&make);
        if (result < 0 && result != -EEXIST)
            return io_fail(&make, result);
        result = io_try(&call);
    }
    if (result < 0)
        return io_fail(&call, result);
    directory->io = (struct io_file){(int)result, path};
    if (read_only)
        return KEEL_OK;
    call = (struct io_call){IO_LOCK, directory->io.fd, .name = path, .flags = LOCK_NB | LOCK_EX};
    result = io_try(&call);
    if (result == -EWOULDBLOCK)
        return FAIL(KEEL_E_LOCKED, "it is open in another process or runtime");
    return result < 0 ? io_fail(&call, result) : KEEL_OK;
}

void directory_close(struct directory *directory)
{
    if (directory->io.fd >= 0) /* Closing is not enough if the host has forked. */
        (void)flock(directory->io.fd, LOCK_UN);
    io_discard(directory->io);
    io_discard((struct io_file){directory->spare_fd, "."});
    directory->wants_spare = false;
}

keel_status directory_open_file(struct io_file *file, struct directory *directory, const char *name,
                                int flags)
{
    keel_status status = io_open(file, directory->io, name, flags);
    if (status != KEEL_E_LIMIT || directory->spare_fd < 0)
        return status;
    io_discard((struct io_file){directory->spare_fd, "."});
    directory->spare_fd = -1;
    return io_open(file, directory->io, name, flags);
}

void directory_renew_spare(struct directory *directory)
{
    if (!directory->wants_spare || directory->spare_fd >= 0)
        return;
    int64_t fd = io_try(&(struct io_call){IO_OPEN_DIRECTORY, directory->io.fd, .name = "."});
    directory->spare_fd = fd < 0 ? -1 : (int)fd;
}

/* A parent that cannot be read, or whose file system has no sync because it is never written, such
 * as squashfs, is not one in which the store was just made. */
keel_status directory_sync_parent(const struct directory *directory)
{
    struct io_call call = {IO_OPEN_DIRECTORY, directory->io.fd, .name = ".."};
    int64_t fd = io_try(&call);
    if (fd < 0)
        return fd == -EACCES ? KEEL_OK : io_fail(&call, fd);
    call = (struct io_call){IO_SYNC_DIRECTORY, (int)fd, .name = call.name};
    int64_t result = io_try(&call);
    io_discard((struct io_file){call.fd, call.name});
    return result >= 0 || result == -EINVAL || result == -EROFS ? KEEL_OK : io_fail(&call, result);
}

keel_status directory_sync_names(struct directory *directory)
{
    if (directory->names_unsynced)
        TRY(health_note(&directory->health, io_apply(IO_SYNC_DIRECTORY, directory->io)));
    directory->names_unsynced = false;
    return KEEL_OK;
}
