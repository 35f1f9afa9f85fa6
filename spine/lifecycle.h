/* Making, restoring and freeing a spine. */
#ifndef KEEL_SPINE_LIFECYCLE_H
#define KEEL_SPINE_LIFECYCLE_H

#include "spine/spine.h"

struct spine_config {
    const char *name;
    keel_shape shape;
    size_t backlog_limit;
    bool strong_check;
    bool compact_encoding;
    void *context;
    keel_filter_fn *filter;
    uint64_t compression;
};

/* Makes a spine at the start of `size` zeroed bytes, the rest of which are the owner's. The owner's
 * `release` is owed from the moment this sets `*spine`, even if it then fails; in that case, call
 * spine_free(). */
keel_status spine_new(keel_spine **spine, size_t size, struct arena *arena,
                      struct spine_owner *owner, const struct spine_config *config);

/* Gives a new spine, which no other thread has seen, the batches of a publication. They must chain
 * from time zero. Its logical frontier becomes their greatest `since`. Takes its own references.
 * `tombstones` may be NULL. */
keel_status spine_restore(keel_spine *spine, keel_batch *const *batches, size_t count,
                          struct tombstones *tombstones, uint64_t forgets);

/* Drops every batch, merger and claim, and lets go of the struct. No thread may be merging. Unless
 * `opened`, the host's diff type is not released. */
void spine_free(keel_spine *spine, bool opened);

#endif
