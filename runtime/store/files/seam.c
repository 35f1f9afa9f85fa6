#include "runtime/store/files/seam.h"

#include "alloc/seam.h"
#include "runtime/store/files/descriptor.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <unistd.h>

#ifdef KEEL_TESTING
struct io_seam io_seam;
#endif

/* Passing RLIMIT_FSIZE raises SIGXFSZ, which would end a host that has no handler for it. */
static bool within_size_limit(uint64_t end)
{
    struct rlimit limit;
    if (getrlimit(RLIMIT_FSIZE, &limit) != 0 || end <= limit.rlim_cur)
        return true;
    errno = EFBIG;
    return false;
}

static int64_t size_of(int fd)
{
    struct stat status;
    if (fstat(fd, &status) != 0)
        return -1;
    if (S_ISREG(status.st_mode))
        return status.st_size;
    errno = S_ISDIR(status.st_mode) ? EISDIR : EINVAL;
    return -1;
}

static int open_at(int directory, const char *name, int flags)
{
    struct stand_ins stand_ins = descriptor_begin();
    return descriptor_end(&stand_ins, openat(directory, name, flags | O_CLOEXEC, 0666));
}

/* The lock belongs to the open file, so the host cannot drop it by closing another descriptor. */
static int lock_bytes(const struct io_call *call, int command)
{
    struct flock range = {.l_type = (short)call->flags,
                          .l_whence = SEEK_SET,
                          .l_start = (off_t)call->offset,
                          .l_len = (off_t)call->size};
    if (fcntl(call->fd, command, &range) != 0)
        return -1;
    return command == F_OFD_GETLK && range.l_type != F_UNLCK;
}

static int64_t system_call(const struct io_call *call)
{
    int fd = call->fd;
    off_t offset = (off_t)call->offset;
    switch (call->op) {
    case IO_MAKE_DIRECTORY:
        return mkdir(call->name, 0777);
    case IO_OPEN_DIRECTORY:
        return open_at(fd, call->name, O_RDONLY | O_DIRECTORY);
    case IO_LOCK:
        return flock(fd, call->flags);
    case IO_LOCK_BYTES:
        return lock_bytes(call, F_OFD_SETLK);
    case IO_TEST_BYTES:
        return lock_bytes(call, F_OFD_GETLK);
    case IO_LIST:
        return !offset && lseek(fd, 0, SEEK_SET) ? -1 : getdents64(fd, call->into, call->size);
    case IO_OPEN: /* Without O_NONBLOCK, a FIFO in a file's place would hang the call. */
        return open_at(fd, call->name, call->flags | O_NONBLOCK);
    case IO_RENAME:
        return renameat(fd, call->name, fd, call->new_name);
    case IO_LINK:
        return linkat(fd, call->name, call->new_fd, call->new_name, 0);
    case IO_UNLINK:
        return unlinkat(fd, call->name, 0);
    case IO_SYNC_DIRECTORY:
        return SEAM_MUTANT(MUTANT_NO_FSYNC) ? 0 : fsync(fd);
    case IO_SIZE:
        return size_of(fd);
    case IO_READ:
        return pread(fd, call->into, call->size, offset);
    case IO_WRITE:
        return within_size_limit(call->offset + call->size)
                   ? pwrite(fd, call->from, call->size, offset)
                   : -1;
    case IO_TRUNCATE:
        return offset <= size_of(fd) || within_size_limit(call->offset) ? ftruncate(fd, offset)
                                                                        : -1;
    case IO_START_WRITEBACK:
        return sync_file_range(fd, offset, (off_t)call->size, SYNC_FILE_RANGE_WRITE) != 0 &&
                       errno != ENOSYS
                   ? -1
                   : 0;
    case IO_SYNC:
        return SEAM_MUTANT(MUTANT_NO_FDATASYNC) ? 0 : fdatasync(fd);
    case IO_MAP:
        return (intptr_t)mmap(NULL, call->size, PROT_READ, MAP_SHARED, fd, 0);
    default:
        return close(fd);
    }
}

int64_t io_perform(const struct io_call *call)
{
    int64_t result = system_call(call);
    return result == -1 ? -errno : result;
}
