/* System calls that are repeated until they are whole, and fail with the file's name. */
#ifndef KEEL_RUNTIME_STORE_FILES_IO_H
#define KEEL_RUNTIME_STORE_FILES_IO_H

#include "alloc/error.h"
#include "runtime/store/files/seam.h"

/* The status of a call that found no room on the disk and left no doubt about what is durable. It
 * stays inside the store: the host is given KEEL_E_IO. */
#define IO_E_FULL ((keel_status)255)

static inline keel_status io_public_status(keel_status status)
{
    return status == IO_E_FULL ? KEEL_E_IO : status;
}

/* An open file or directory. The name is borrowed. */
struct io_file {
    int fd;
    const char *name;
};

/* Returns the call's result, or an error number negated. Leaves no message. */
int64_t io_try(const struct io_call *call);

/* Leaves the message for a failed `result`. Returns IO_E_FULL, KEEL_E_LIMIT if descriptors are
 * short, KEEL_E_MEMORY if mappings are, and otherwise KEEL_E_IO. */
keel_status io_fail(const struct io_call *call, int64_t result);

/* Both of those. `result` may be NULL. */
keel_status io_run(int64_t *result, const struct io_call *call);

/* Sets `file->fd` to -1 if there is no such file and `flags` does not create it. */
keel_status io_open(struct io_file *file, struct io_file directory, const char *name, int flags);

/* For the operations that take nothing but the file. */
keel_status io_apply(enum io_op op, struct io_file file);

keel_status io_size(uint64_t *size, struct io_file file);

/* Zero for a file that is not there. */
keel_status io_size_by_name(uint64_t *size, struct io_file directory, const char *name);

/* Reads exactly `size` bytes. */
keel_status io_read_all(struct io_file file, void *into, size_t size, uint64_t offset);

/* Reads until `size` bytes or the end of the file. */
keel_status io_read(size_t *got, struct io_file file, void *into, size_t size, uint64_t offset);
keel_status io_write(struct io_file file, const void *from, size_t size, uint64_t offset);

/* Copies `size` bytes from the start of `from` to `offset` in `to`. */
keel_status io_copy(struct io_file to, uint64_t offset, struct io_file from, uint64_t size);

keel_status io_rename(struct io_file directory, const char *name, const char *new_name);

/* A file that is not there is no error. */
keel_status io_unlink(struct io_file directory, const char *name);

/* Closes a file whose fate no longer matters, and keeps this thread's message. */
void io_discard(struct io_file file);

/* Calls `on_name` for each entry, until one fails. */
keel_status io_list(struct io_file directory, keel_status (*on_name)(void *context, const char *),
                    void *context);

/* Faults in mapped bytes, so that a file that cannot be read gives an error and not SIGBUS. */
keel_status io_touch(const void *bytes, size_t size, const char *name);

#endif
