/* Copying the rows of many short hits into columns. */
#ifndef KEEL_SPINE_READ_GATHER_H
#define KEEL_SPINE_READ_GATHER_H

#include "spine/read/probe.h"

/* Appends the selected rows of `count` hits. It leaves their keys to the
 * caller, and for each row writes `first_key` plus the key's place in the group to `keys`. Both
 * outputs have room for ROW_STEP more. */
void gather_hits(struct rows *out, uint64_t *keys, uint64_t first_key, const struct prober *prober,
                 const struct hit *hits, size_t count);

#endif
