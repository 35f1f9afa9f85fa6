/* Sorting and consolidating the rows of keys that have few.
 *
 * They need no merge stream. The rows of a whole group are gathered, with each key's place in the
 * group standing for it, and go through one sort. */
#ifndef KEEL_SPINE_READ_COLLATE_H
#define KEEL_SPINE_READ_COLLATE_H

#include "spine/read/gather.h"

struct collator {
    struct shape shape; /* The spine's, but with integer keys. */
    struct rows gathered;
};

void collator_init(struct collator *collator, const struct shape *shape);

/* Replaces `out` with the consolidated rows of `count` hits, which have `rows` in all, in the order
 * of the group. Sets `ends[key]` to where the rows of a key end, unless it has none. */
keel_status collate(struct rows *out, uint32_t *ends, struct collator *collator,
                    struct consolidator *consolidator, const struct prober *prober,
                    const struct hit *hits, size_t count, size_t rows);

#endif
