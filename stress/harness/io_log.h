/* A recording of all that a store does to its disk, from which any crash can be played back.
 *
 * The model is the least that POSIX promises. A write or truncation is durable once its file is
 * synced; a created, renamed or deleted name once the directory is; and the directory itself once
 * its parent is. A power cut may keep any part of the rest, sector by sector. The catalog's calls
 * come through the same seam, so it gets the same treatment. Only the directory at store_path() is
 * recorded. */
#ifndef KEEL_STRESS_IO_LOG_H
#define KEEL_STRESS_IO_LOG_H

#include "runtime/store/files/seam.h"
#include "stress/harness/lifecycle.h"

enum crash {
    CRASH_KILL,     /* The process dies. What it had not synced is still there, and still unsafe. */
    CRASH_DROP_ALL, /* The power goes, and nothing unsynced lasts. */
    CRASH_DROP_DATA,  /* Names last, and unsynced bytes do not. */
    CRASH_DROP_NAMES, /* Unsynced bytes last, and unsynced names do not. */
    CRASH_DROP_SOME,  /* Each unsynced name and sector takes its chance. */
    CRASHES
};

struct io_log {
    struct serial_bounds bounds; /* The lifecycle updates these. Each entry has a copy. */
    struct io_log_entry *entries;
    size_t count;
    size_t capacity;
};

/* For `io_seam.perform`, with a log as its context. A sync counts only if it gets as far as the C
 * library, and goes no further. Any thread. */
int64_t io_log_perform(void *log, const struct io_call *call);

/* Crashes just before entry `point`, which may be `log->count`. Puts what survives in place of the
 * store, and returns a log to go on from there. */
struct io_log io_log_crash(const struct io_log *log, size_t point, enum crash crash,
                           struct rng *rng);

void io_log_free(struct io_log *log);

/* The store's descriptors that are open now. */
size_t io_log_open_descriptors(void);

#endif
