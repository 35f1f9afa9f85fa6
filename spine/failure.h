/* A spine's error. It lies beside the version and not in it, since a merge that failed for want of
 * memory may be unable to build one. An RCU root. */
#ifndef KEEL_SPINE_FAILURE_H
#define KEEL_SPINE_FAILURE_H

#include "spine/spine.h"

/* Records this thread's message as the spine's error, unless it has one. Returns `status`. */
keel_status spine_fail(keel_spine *spine, keel_status status);

/* The spine's error or its store's, with the message. */
keel_status spine_health(keel_spine *spine);
void spine_retry(keel_spine *spine);

/* Inside a read section: the error, KEEL_OK if there is none, and the bytes that record it. */
keel_status failure_status(keel_spine *spine);
keel_footprint failure_footprint(keel_spine *spine);

/* The bytes that wait for a file in a spine that has an error; zero if it has none. */
size_t failure_overdrawn_bytes(keel_spine *spine);

/* Forgets the error. */
void failure_clear(keel_spine *spine);

#endif
