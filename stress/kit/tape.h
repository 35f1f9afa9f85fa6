/* A recording of all that a store does to its disk, from which any crash can be played back.
 *
 * The model is the least that POSIX promises. A write or truncation is durable once its file is
 * synced; a created, renamed or deleted name once the directory is; and the directory itself once
 * its parent is. A power cut may keep any part of the rest, sector by sector. The catalog's calls
 * come through the same seam, so it gets the same treatment. */
#ifndef KEEL_STRESS_TAPE_H
#define KEEL_STRESS_TAPE_H

#include "runtime/store/seam.h"
#include "stress/kit/journey.h"

enum crash {
    CRASH_KILL,     /* The process dies. What it had not synced is still there, and still unsafe. */
    CRASH_DROP_ALL, /* The power goes, and nothing unsynced lasts. */
    CRASH_DROP_DATA,  /* Names last, and unsynced bytes do not. */
    CRASH_DROP_NAMES, /* The reverse. */
    CRASH_DROP_SOME,  /* Each unsynced name and sector takes its chance. */
    CRASHES
};

struct tape {
    struct promise promise; /* For the journey to keep. Each entry has a copy. */
    struct tape_entry *entries;
    size_t count;
    size_t capacity;
};

/* For `io_seam.perform`, with a tape as its context. It makes every call but the syncs, which it
 * only records. Any thread. */
int64_t tape_perform(void *tape, const struct io_call *call);

/* Crashes just before entry `point`, which may be `tape->count`. Puts what survives in place of the
 * store, and returns a tape to go on from there. */
struct tape tape_crash(const struct tape *tape, size_t point, enum crash crash, struct rng *rng);

void tape_free(struct tape *tape);

/* The store's descriptors that are open now. */
size_t tape_open_descriptors(void);

#endif
