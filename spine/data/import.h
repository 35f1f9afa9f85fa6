/* Taking in the host's columns of updates. */
#ifndef KEEL_SPINE_DATA_IMPORT_H
#define KEEL_SPINE_DATA_IMPORT_H

#include "spine/data/frontier.h"
#include "spine/data/rows.h"

/* More could not be in memory; such a count is a negative one, cast. */
#define MAX_UPDATES ((size_t)1 << 40)

/* Checks that `updates` suit the shape, and that their times are beyond `lower`. */
keel_status updates_check(const struct shape *shape, const keel_updates *updates,
                          struct frontier lower);

/* Appends `count` checked updates from `first`, for which `rows` has room, or none of them. Their
 * bytes are copied to `scratch`. */
keel_status updates_import(struct rows *rows, struct scratch *scratch, const keel_updates *updates,
                           size_t first, size_t count);

/* The greatest of each time coordinate, over at least one row. */
keel_time rows_latest(const struct rows *rows);

#endif
