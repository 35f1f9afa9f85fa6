#include "runtime/store/files/io.h"

#include "alloc/util.h"
#include "runtime/store/files/page_cache.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

static int64_t attempt(const struct io_call *call)
{
#ifdef KEEL_TESTING
    if (io_seam.perform)
        return io_seam.perform(io_seam.context, call);
#endif
    return io_perform(call);
}

int64_t io_try(const struct io_call *call)
{
    int64_t result = attempt(call);
    while (result == -EINTR) /* Linux has closed the descriptor even so. */
        result = call->op == IO_CLOSE ? 0 : attempt(call);
    return result;
}

/* A sync or a close that finds no room may have dropped bytes that an earlier write accepted. */
static keel_status status_of(enum io_op op, int error)
{
    bool reports_writeback =
        op == IO_SYNC || op == IO_SYNC_DIRECTORY || op == IO_START_WRITEBACK || op == IO_CLOSE;
    if (reports_writeback)
        return KEEL_E_IO;
    if (error == ENOSPC || error == EDQUOT || error == EFBIG)
        return IO_E_FULL;
    if (error == EMFILE || error == ENFILE)
        return KEEL_E_LIMIT;
    return op == IO_MAP && (error == ENOMEM || error == EAGAIN) ? KEEL_E_MEMORY : KEEL_E_IO;
}

keel_status io_fail(const struct io_call *call, int64_t result)
{
    static const char *const verbs[IO_OPS] = {
        [IO_MAKE_DIRECTORY] = "make the directory",
        [IO_OPEN_DIRECTORY] = "open the directory",
        [IO_LOCK] = "lock",
        [IO_LOCK_BYTES] = "lock",
        [IO_TEST_BYTES] = "test the lock on",
        [IO_LIST] = "list",
        [IO_OPEN] = "open",
        [IO_RENAME] = "rename",
        [IO_LINK] = "link",
        [IO_UNLINK] = "delete",
        [IO_SYNC_DIRECTORY] = "sync the directory",
        [IO_SIZE] = "find the size of",
        [IO_READ] = "read",
        [IO_WRITE] = "write",
        [IO_TRUNCATE] = "truncate",
        [IO_START_WRITEBACK] = "write back",
        [IO_SYNC] = "sync",
        [IO_MAP] = "map",
        [IO_CLOSE] = "close",
    };
    char buffer[128];
    return FAIL(status_of(call->op, (int)-result), "cannot %s %s: %s", verbs[call->op], call->name,
                strerror_r((int)-result, buffer, sizeof buffer));
}

keel_status io_run(int64_t *result, const struct io_call *call)
{
    int64_t got = io_try(call);
    if (result)
        *result = got;
    return got < 0 ? io_fail(call, got) : KEEL_OK;
}

keel_status io_open(struct io_file *file, struct io_file directory, const char *name, int flags)
{
    struct io_call call = {IO_OPEN, directory.fd, .name = name, .flags = flags};
    int64_t fd = io_try(&call);
    *file = (struct io_file){fd < 0 ? -1 : (int)fd, name};
    return fd >= 0 || (fd == -ENOENT && !(flags & O_CREAT)) ? KEEL_OK : io_fail(&call, fd);
}

keel_status io_apply(enum io_op op, struct io_file file)
{
    return io_run(NULL, &(struct io_call){op, file.fd, .name = file.name});
}

keel_status io_size(uint64_t *size, struct io_file file)
{
    int64_t result = 0;
    TRY(io_run(&result, &(struct io_call){IO_SIZE, file.fd, .name = file.name}));
    *size = (uint64_t)result;
    return KEEL_OK;
}

keel_status io_size_by_name(uint64_t *size, struct io_file directory, const char *name)
{
    struct io_file file;
    *size = 0;
    TRY(io_open(&file, directory, name, O_RDONLY));
    keel_status status = file.fd < 0 ? KEEL_OK : io_size(size, file);
    io_discard(file);
    return status;
}

keel_status io_read(size_t *got, struct io_file file, void *into, size_t size, uint64_t offset)
{
    int64_t step = 1;
    for (*got = 0; *got < size && step > 0; *got += (size_t)step)
        TRY(io_run(&step, &(struct io_call){IO_READ, file.fd, .name = file.name,
                                            .into = (char *)into + *got, .size = size - *got,
                                            .offset = offset + *got}));
    return KEEL_OK;
}

keel_status io_read_all(struct io_file file, void *into, size_t size, uint64_t offset)
{
    size_t got = 0;
    TRY(io_read(&got, file, into, size, offset));
    return got == size ? KEEL_OK : FAIL(KEEL_E_IO, "cannot read %s: it was cut short", file.name);
}

keel_status io_write(struct io_file file, const void *from, size_t size, uint64_t offset)
{
    for (size_t done = 0; done < size;) {
        struct io_call call = {IO_WRITE,
                               file.fd,
                               .name = file.name,
                               .from = (const char *)from + done,
                               .size = size - done,
                               .offset = offset + done};
        int64_t step = io_try(&call);
        if (step <= 0)
            return io_fail(&call, step ? step : -ENOSPC);
        done += (size_t)step;
    }
    return KEEL_OK;
}

keel_status io_copy(struct io_file to, uint64_t offset, struct io_file from, uint64_t size)
{
    char buffer[16384];
    for (uint64_t done = 0; done < size; done += sizeof buffer) {
        size_t step = min_u64(size - done, sizeof buffer);
        TRY(io_read_all(from, buffer, step, done));
        TRY(io_write(to, buffer, step, offset + done));
    }
    return KEEL_OK;
}

keel_status io_rename(struct io_file directory, const char *name, const char *new_name)
{
    return io_run(NULL,
                  &(struct io_call){IO_RENAME, directory.fd, .name = name, .new_name = new_name});
}

keel_status io_unlink(struct io_file directory, const char *name)
{
    struct io_call call = {IO_UNLINK, directory.fd, .name = name};
    int64_t result = io_try(&call);
    return result >= 0 || result == -ENOENT ? KEEL_OK : io_fail(&call, result);
}

void io_discard(struct io_file file)
{
    if (file.fd >= 0)
        (void)io_try(&(struct io_call){IO_CLOSE, file.fd, .name = file.name});
}

keel_status io_list(struct io_file directory, keel_status (*on_name)(void *context, const char *),
                    void *context)
{
    _Alignas(struct dirent64) char entries[8192];
    struct io_call call = {IO_LIST, directory.fd, .name = directory.name, .into = entries,
                           .size = sizeof entries};
    for (int64_t size = 1; size > 0; call.offset += (uint64_t)size) {
        TRY(io_run(&size, &call));
        for (int64_t at = 0; at < size;) {
            unsigned short length;
            memcpy(&length, entries + at + offsetof(struct dirent64, d_reclen), sizeof length);
            TRY(on_name(context, entries + at + offsetof(struct dirent64, d_name)));
            at += length;
        }
    }
    return KEEL_OK;
}

keel_status io_touch(const void *bytes, size_t size, const char *name)
{
    size_t lead = (uintptr_t)bytes & ((size_t)getpagesize() - 1);
    if (lead + size > (size_t)getpagesize())
        page_cache_request(bytes, size);
    /* Linux before 5.14 refuses the advice, and then the pages come as they are read. */
    if (madvise((char *)bytes - lead, lead + size, MADV_POPULATE_READ) != 0 &&
        (errno == EFAULT || errno == EHWPOISON))
        return FAIL(KEEL_E_IO, "cannot read %s: it was cut short, or its disk has failed", name);
    return KEEL_OK;
}
