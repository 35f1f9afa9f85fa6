#include "runtime/store/files/directory.h"

#include <errno.h>
#include <fcntl.h>
#include <sys/file.h>

keel_status directory_open(struct directory *directory, const char *path, bool read_only)
{
    struct io_call call = {IO_MAKE_DIRECTORY, .name = path};
    int64_t result = read_only ? 0 : io_try(&call);
    if (result < 0 && result != -EEXIST)
        return io_fail(&call, result);
    TRY(io_run(&result, &(struct io_call){IO_OPEN_DIRECTORY, AT_FDCWD, .name = path}));
    directory->io = (struct io_file){(int)result, path};
    call = (struct io_call){IO_LOCK, directory->io.fd, .name = path,
                            .flags = LOCK_NB | (read_only ? LOCK_SH : LOCK_EX)};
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
}

/* A parent that we may not read is not one that we wrote to. */
keel_status directory_sync_parent(const struct directory *directory)
{
    struct io_call call = {IO_OPEN_DIRECTORY, directory->io.fd, .name = ".."};
    int64_t fd = io_try(&call);
    if (fd < 0)
        return fd == -EACCES ? KEEL_OK : io_fail(&call, fd);
    struct io_file parent = {(int)fd, call.name};
    keel_status status = io_apply(IO_SYNC_DIRECTORY, parent);
    io_discard(parent);
    return status;
}

keel_status directory_sync_names(struct directory *directory)
{
    if (directory->names_unsynced)
        TRY(health_note(&directory->health, io_apply(IO_SYNC_DIRECTORY, directory->io)));
    directory->names_unsynced = false;
    return KEEL_OK;
}
