/* What to merge next: pure functions of a version. */
#ifndef KEEL_SPINE_STATE_POLICY_H
#define KEEL_SPINE_STATE_POLICY_H

#include "spine/state/view.h"

enum {
    SETTLED_RUNS = 12
};

/* What the policy knows of a spine beside its version. It never changes. */
struct policy {
    struct sink *sink;
    size_t backlog_limit;
    struct filter filter; /* Its context is the spine's, even if it has no call. */
};

/* What keeps the spine within its bounds. There is a pick whenever the backlog is at its limit and
 * no merge is running. */
struct pick policy_owed(const struct policy *policy, const struct version *version);

/* What is worth doing when nothing is owed or running. */
struct pick policy_idle(const struct policy *policy, const struct version *version);

#endif
