/* Checking a chunk's image against what its footer records. */
#ifndef KEEL_RUNTIME_KEELCTL_CHUNK_CHECK_H
#define KEEL_RUNTIME_KEELCTL_CHUNK_CHECK_H

#include "spine/chunk/chunk.h"

/* Only the host can add its own diffs. */
static inline bool chunk_sum_is_checked(const struct shape *shape, const struct chunk *chunk)
{
    return chunk->summary.sum.known && !shape->stated.diff;
}

/* Checks the checksum, the last key and the sum. A wrong record gives KEEL_E_CHECK. */
keel_status chunk_check(const struct shape *shape, struct chunk *chunk);

#endif
