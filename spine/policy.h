/* Which batches to merge next: pure functions of a version. A span of none means no merge. */
#ifndef KEEL_SPINE_POLICY_H
#define KEEL_SPINE_POLICY_H

#include "spine/version.h"

enum {
    SETTLED_RUNS = 12
};

/* The merge that keeps the batches few. There is one whenever the backlog is at its bound and no
 * merge is running. */
struct span policy_owed(const struct version *version);

/* For a version that owed nothing until a hold moved, or the batches from `first_new` on joined its
 * backlog: true if a quick look shows that it still owes nothing. */
bool policy_still_content(const struct version *version, size_t first_new);

/* A merge worth doing when none is owed or running. */
struct span policy_idle(const struct version *version);

/* Whether a merge could be started or advanced at once, with no thread's work repeated. */
bool version_has_work(const struct version *version);

#endif
