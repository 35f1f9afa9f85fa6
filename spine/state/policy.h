/* Which batches to merge next: pure functions of a version. An empty range means no merge. */
#ifndef KEEL_SPINE_STATE_POLICY_H
#define KEEL_SPINE_STATE_POLICY_H

#include "spine/state/version.h"

enum {
    SETTLED_RUNS = 12
};

/* What the policy knows of a spine beside its version. It never changes. */
struct policy {
    struct sink *sink;
    size_t backlog_limit;
};

/* The merge that keeps the batches few. There is one whenever the backlog is at its bound and no
 * merge is running. */
struct batch_range policy_owed(const struct policy *policy, const struct version *version);

/* For a version that owed nothing until a hold moved, or the batches from `first_new` on joined its
 * backlog: true if a quick look shows that it still owes nothing. */
bool policy_still_content(const struct policy *policy, const struct version *version,
                          size_t first_new);

/* A merge worth doing when none is owed or running. */
struct batch_range policy_idle(const struct version *version);

#endif
