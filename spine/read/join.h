/* A join in progress. It probes for a group of keys, hands over their rows, and goes on to the
 * next. */
#ifndef KEEL_SPINE_READ_JOIN_H
#define KEEL_SPINE_READ_JOIN_H

#include "alloc/block.h"
#include "spine/data/shape.h"

#include <keel/join.h>

/* `shape` lives as long as `account`. */
keel_status join_new(keel_join **join, struct account *account, const struct shape *shape);

struct join_sides {
    struct payer payer;
    const struct shape *shape;
    const struct shape *probes; /* NULL unless a batch is being joined. */
};

struct join_sides join_sides(const keel_join *join);

#endif
