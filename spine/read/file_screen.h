/* The first step of a probe where some runs are in files. Each key goes through the resident
 * filters of every such run, and the reads of all the chunks that may have it are started, before
 * the probe waits for any. */
#ifndef KEEL_SPINE_READ_FILE_SCREEN_H
#define KEEL_SPINE_READ_FILE_SCREEN_H

#include "spine/read/query.h"

enum {
    GROUP_KEYS = 256 /* The most in a group. */
};

/* The keys of a group that one run may have. */
struct passed_keys {
    uint64_t bits[GROUP_KEYS / 64];
};

static inline bool run_is_screened(const struct run *run)
{
    return run->totals.file_bytes != 0;
}

/* Sets `passed[i]` for each source whose run is screened. */
keel_status file_screen(struct passed_keys *passed, const struct reading *reading,
                        const keel_datum *keys, const uint32_t *hashes, uint32_t count);

/* Lists them in order, and returns how many there are. */
size_t passed_keys_list(uint32_t *list, const struct passed_keys *passed);

#endif
