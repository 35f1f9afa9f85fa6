#include "stress/harness/io_log.h"

#include "tests/support/heap.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum {
    SECTOR_BYTES = 512,
    NAME_BYTES = 64,
    MAX_DESCRIPTORS = 4096,
};

/* Files are numbered from 1 as they are created. These numbers are not files. */
#define DIRECTORY SIZE_MAX
#define PARENT (SIZE_MAX - 1)
#define NO_FILE (SIZE_MAX - 2)
#define ELSEWHERE (SIZE_MAX - 3) /* Another directory than the store, or a file in one. */

struct io_log_entry {
    enum io_op op; /* IO_OPEN is a creation, and IO_SYNC is any sync. */
    size_t target; /* What must be synced to make this durable, or what a sync syncs. */
    size_t file;   /* The file that this entry gives `name` to, or NO_FILE. */
    char name[NAME_BYTES];
    char old_name[NAME_BYTES]; /* The name that this entry removes. */
    uint64_t offset;
    size_t size;
    unsigned char *bytes;
    bool survived; /* It came through a power cut, so it is on the disk. */
    uint64_t acknowledged, attempted;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static size_t targets[MAX_DESCRIPTORS];
static size_t open_descriptors, files_created;

static struct io_log_entry *append(struct io_log *log, struct io_log_entry entry)
{
    log->entries = heap_grow(log->entries, &log->capacity, log->count + 1, sizeof entry);
    if (entry.bytes)
        entry.bytes = memcpy(heap_zeroed(entry.size, 1), entry.bytes, entry.size);
    entry.acknowledged = log->bounds.acknowledged;
    entry.attempted = log->bounds.attempted;
    log->entries[log->count] = entry;
    return &log->entries[log->count++];
}

static void append_naming(struct io_log *log, enum io_op op, size_t file, const char *name,
                          const char *old_name)
{
    struct io_log_entry *entry = append(log, (struct io_log_entry){op, DIRECTORY, .file = file});
    snprintf(entry->name, NAME_BYTES, "%s", name);
    snprintf(entry->old_name, NAME_BYTES, "%s", old_name);
}

static size_t file_named(const struct io_log *log, const char *name)
{
    for (size_t i = log->count; i-- > 0;) {
        const struct io_log_entry *entry = &log->entries[i];
        if (strcmp(entry->name, name) == 0)
            return entry->file;
        if (strcmp(entry->old_name, name) == 0)
            break;
    }
    return NO_FILE;
}

static bool is_elsewhere(const struct io_call *call)
{
    if (call->op == IO_MAKE_DIRECTORY || call->fd == AT_FDCWD)
        return strcmp(call->name, store_path()) != 0;
    return targets[call->op == IO_LINK ? call->new_fd : call->fd] == ELSEWHERE;
}

/* A file from another directory is durable already. Only its new name is not. */
static size_t import_file(struct io_log *log, const struct io_call *link)
{
    size_t file = ++files_created;
    struct stat status;
    int fd = openat(link->fd, link->name, O_RDONLY | O_CLOEXEC);
    CHECK(fd >= 0 && fstat(fd, &status) == 0, "cannot open %s", link->name);
    size_t size = (size_t)status.st_size;
    unsigned char *bytes = heap_zeroed(size, 1);
    CHECK(read(fd, bytes, size) == status.st_size && close(fd) == 0, "cannot read %s", link->name);
    append(log,
           (struct io_log_entry){IO_WRITE, file, .size = size, .bytes = bytes, .survived = true});
    free(bytes);
    return file;
}

static size_t record_open(struct io_log *log, const struct io_call *call)
{
    if (is_elsewhere(call))
        return ELSEWHERE;
    if (call->op == IO_OPEN_DIRECTORY)
        return strcmp(call->name, "..") == 0 ? PARENT : DIRECTORY;
    size_t file = file_named(log, call->name);
    if (file == NO_FILE) {
        file = ++files_created;
        append_naming(log, IO_OPEN, file, call->name, "");
    } else if (call->flags & O_TRUNC) {
        append(log, (struct io_log_entry){IO_TRUNCATE, .target = file});
    }
    return file;
}

static void record(struct io_log *log, const struct io_call *call, int64_t result)
{
    bool counts_descriptors =
        call->op == IO_OPEN_DIRECTORY || call->op == IO_OPEN || call->op == IO_CLOSE;
    if (!counts_descriptors && is_elsewhere(call))
        return;
    switch (call->op) {
    case IO_MAKE_DIRECTORY:
        append(log, (struct io_log_entry){IO_MAKE_DIRECTORY, .target = PARENT});
        break;
    case IO_OPEN_DIRECTORY:
    case IO_OPEN:
        CHECK(result < MAX_DESCRIPTORS, "the store has thousands of descriptors open");
        targets[result] = record_open(log, call);
        open_descriptors++;
        break;
    case IO_CLOSE:
        open_descriptors--;
        break;
    case IO_RENAME:
        append_naming(log, IO_RENAME, file_named(log, call->name), call->new_name, call->name);
        break;
    case IO_LINK:
        append_naming(log, IO_LINK,
                      targets[call->fd] == ELSEWHERE ? import_file(log, call)
                                                     : file_named(log, call->name),
                      call->new_name, "");
        break;
    case IO_UNLINK:
        append_naming(log, IO_UNLINK, NO_FILE, "", call->name);
        break;
    case IO_WRITE:
    case IO_TRUNCATE:
        append(log, (struct io_log_entry){call->op, targets[call->fd], .offset = call->offset,
                                          .size = (size_t)result, .bytes = (void *)call->from});
        break;
    default:
        break;
    }
}

/* While a call is being logged: the descriptor that reached the C library's sync, or -1. */
static _Thread_local int *synced_fd;

/* The linker sends the library's syncs here. A logged one is noted, and need not reach the disk. */
static int intercept(int fd, int (*real)(int))
{
    if (!synced_fd)
        return real(fd);
    *synced_fd = fd;
    return 0;
}

int real_fsync(int fd) __asm__("__real_fsync");
int real_fdatasync(int fd) __asm__("__real_fdatasync");
int wrap_fsync(int fd) __asm__("__wrap_fsync");
int wrap_fdatasync(int fd) __asm__("__wrap_fdatasync");

int wrap_fsync(int fd)
{
    return intercept(fd, real_fsync);
}

int wrap_fdatasync(int fd)
{
    return intercept(fd, real_fdatasync);
}

int64_t io_log_perform(void *log, const struct io_call *call)
{
    int synced = -1;
    pthread_mutex_lock(&lock);
    synced_fd = &synced;
    int64_t result = call->op == IO_START_WRITEBACK ? 0 : io_perform(call);
    synced_fd = NULL;
    if (synced >= 0 && targets[synced] != ELSEWHERE)
        append(log, (struct io_log_entry){IO_SYNC, .target = targets[synced]});
    if (result >= 0)
        record(log, call, result);
    pthread_mutex_unlock(&lock);
    return result;
}

size_t io_log_open_descriptors(void)
{
    pthread_mutex_lock(&lock);
    size_t count = open_descriptors;
    pthread_mutex_unlock(&lock);
    return count;
}

void io_log_free(struct io_log *log)
{
    for (size_t i = 0; i < log->count; i++)
        free(log->entries[i].bytes);
    free(log->entries);
    *log = (struct io_log){0};
}

static bool is_synced(const struct io_log *log, size_t index, size_t point)
{
    for (size_t i = index + 1; i < point; i++)
        if (log->entries[i].op == IO_SYNC && log->entries[i].target == log->entries[index].target)
            return true;
    return false;
}

static bool unsynced_lasts(const struct io_log_entry *entry, enum crash crash, struct rng *rng)
{
    bool is_name = entry->target == DIRECTORY || entry->target == PARENT;
    if (crash == CRASH_DROP_SOME)
        return !rng_one_in(rng, is_name ? 2 : 4);
    return crash == (is_name ? CRASH_DROP_DATA : CRASH_DROP_NAMES);
}

static void append_torn(struct io_log *log, struct io_log_entry write, struct rng *rng)
{
    for (size_t left = write.size; left > 0; left -= write.size) {
        size_t room = SECTOR_BYTES - write.offset % SECTOR_BYTES;
        write.size = left < room ? left : room;
        if (rng_one_in(rng, 2))
            append(log, write);
        write.offset += write.size;
        write.bytes += write.size;
    }
}

static void append_survivor(struct io_log *after, struct io_log_entry entry, bool synced,
                            enum crash crash, struct rng *rng)
{
    entry.survived = true;
    if (!synced && crash == CRASH_DROP_SOME && entry.op == IO_WRITE && rng_one_in(rng, 4))
        append_torn(after, entry, rng);
    else if (synced || unsynced_lasts(&entry, crash, rng))
        append(after, entry);
}

static void restore_file(const struct io_log *log, int directory, const char *name, size_t file)
{
    int fd = openat(directory, name, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0666);
    bool restored = fd >= 0;
    for (size_t i = 0; restored && i < log->count; i++) {
        const struct io_log_entry *entry = &log->entries[i];
        off_t offset = (off_t)entry->offset;
        if (entry->target == file && entry->op == IO_WRITE)
            restored = pwrite(fd, entry->bytes, entry->size, offset) == (ssize_t)entry->size;
        else if (entry->target == file && entry->op == IO_TRUNCATE)
            restored = ftruncate(fd, offset) == 0;
    }
    CHECK(restored && close(fd) == 0, "cannot write %s: %s", name, strerror(errno));
}

/* Makes the store what the whole of `log` leaves. If that is no directory, empties the log. */
static void restore(struct io_log *log)
{
    const char *path = store_fresh();
    if (log->count == 0 || log->entries[0].op != IO_MAKE_DIRECTORY) {
        while (log->count > 0)
            free(log->entries[--log->count].bytes);
        return;
    }
    int directory = mkdir(path, 0777) == 0 ? open(path, O_RDONLY | O_CLOEXEC) : -1;
    CHECK(directory >= 0, "cannot make %s: %s", path, strerror(errno));
    for (size_t i = 0; i < log->count; i++) {
        const struct io_log_entry *entry = &log->entries[i];
        if (entry->name[0] && file_named(log, entry->name) == entry->file)
            restore_file(log, directory, entry->name, entry->file);
    }
    close(directory);
}

struct io_log io_log_crash(const struct io_log *log, size_t point, enum crash crash,
                           struct rng *rng)
{
    struct io_log after = {0};
    bool at_end = point == log->count;
    after.bounds.acknowledged =
        at_end ? log->bounds.acknowledged : log->entries[point].acknowledged;
    after.bounds.attempted = at_end ? log->bounds.attempted : log->entries[point].attempted;
    for (size_t i = 0; i < point; i++) {
        const struct io_log_entry *entry = &log->entries[i];
        if (crash == CRASH_KILL)
            append(&after, *entry);
        else if (entry->op != IO_SYNC)
            append_survivor(&after, *entry, entry->survived || is_synced(log, i, point), crash,
                            rng);
    }
    restore(&after);
    return after;
}
