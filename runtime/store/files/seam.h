/* The seam through which tests see, fail and replace a store's system calls.
 *
 * Every operation on a store's directory, files and catalog is one `struct io_call`; SQLite reaches
 * the disk in no other way. The exceptions change nothing there: unmapping, unlocking, and faulting
 * in or evicting mapped pages. The directory is flat, and its files are always named relative to
 * it.
 *
 * As with alloc/seam.h, set `io_seam` before opening a runtime and leave it until everything taken
 * from that runtime is freed. */
#ifndef KEEL_RUNTIME_STORE_FILES_SEAM_H
#define KEEL_RUNTIME_STORE_FILES_SEAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* With the members of the call that each uses, and its result if that is not 0. */
enum io_op {
    IO_MAKE_DIRECTORY, /* name: the store's path. */
    IO_OPEN_DIRECTORY, /* fd, name: the store's path, "." or "..". Gives a descriptor. */
    IO_LOCK,           /* fd: the directory. flags: for flock(). */
    IO_LOCK_BYTES, /* fd, offset, size: 0 for all the rest. flags: F_RDLCK, F_WRLCK or F_UNLCK. */
    IO_TEST_BYTES, /* As IO_LOCK_BYTES, but only gives 1 if that would be refused. */
    IO_LIST,       /* fd: the directory. into, size, offset: 0 to start again. Gives bytes. */
    IO_OPEN,       /* fd: the directory. name, flags: for openat(). Gives a descriptor. */
    IO_RENAME,     /* fd: the directory. name, new_name. */
    IO_LINK,       /* fd and new_fd: directories. name, new_name. */
    IO_UNLINK,     /* fd: the directory. name. */
    IO_SYNC_DIRECTORY,  /* fd. Makes its entries durable. */
    IO_SIZE,            /* fd. Gives bytes. */
    IO_READ,            /* fd, into, size, offset. Gives bytes, perhaps too few. */
    IO_WRITE,           /* fd, from, size, offset. Gives bytes, perhaps too few. */
    IO_TRUNCATE,        /* fd, offset: the new size. */
    IO_START_WRITEBACK, /* fd, offset, size: 0 for all the rest. Makes nothing durable. */
    IO_SYNC,            /* fd. Makes the file's bytes and size durable, whoever wrote them. */
    IO_MAP,             /* fd, size. Gives an address. */
    IO_CLOSE,           /* fd. It is never tried again, so perform it even to fail it. */
    IO_OPS
};

struct io_call {
    enum io_op op;
    int fd;
    int new_fd;
    int flags;
    const char *name; /* Always set: the file that `fd` is, where the list above has no name. */
    const char *new_name;
    const void *from;
    void *into;
    size_t size;
    uint64_t offset;
};

/* Makes the system call. Returns its result, or an error number negated. */
int64_t io_perform(const struct io_call *call);

#ifdef KEEL_TESTING
struct io_seam {
    /* If set, runs in place of io_perform(), on any thread. -EINTR makes the store ask again. */
    int64_t (*perform)(void *context, const struct io_call *call);
    void *context;
    /* Deletes a file on the thread that lets go of it, so that the order of calls repeats. */
    bool delete_inline;
    /* If not zero: the identities in one reservation, and the size up to which a publication packs
     * batches into one file. With a `packed_bytes` of 1, each has its own, and every spill is
     * completed in place. */
    uint64_t reserved_files;
    size_t packed_bytes;
};

extern struct io_seam io_seam;

#define IO_SEAM(name, standard) (io_seam.name ? io_seam.name : (standard))
#else
#define IO_SEAM(name, standard) (standard)
#endif

#endif
