/* The policy's merges for dead rows. All go into the oldest run, which is where rows cancel, old
 * versions meet, and delete markers have nothing beneath them. */
#ifndef KEEL_SPINE_STATE_RECLAIM_H
#define KEEL_SPINE_STATE_RECLAIM_H

#include "spine/state/view.h"

/* The bits of `enum survey_kind` that are due while rows flow. */
unsigned reclaim_surveys_due(const struct version *version);

/* A merge if a third of the oldest runs promises to go, or else one of `surveys`. The view is of
 * the backlog, and the spine `filters` if it has a filter of the host's. */
struct pick reclaim_owed(const struct view *view, bool filters, unsigned surveys);

struct pick reclaim_idle(const struct view *view);

/* The raw bytes that a merge of the backlog would drop, as far as the policy can tell. */
uint64_t reclaim_dead_bytes(const struct version *version);

/* The bytes that may be inserted between two searches for dead rows that nothing counts. */
uint64_t reclaim_period(uint64_t spine_bytes);

#endif
