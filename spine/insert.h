/* Appending batches. */
#ifndef KEEL_SPINE_INSERT_H
#define KEEL_SPINE_INSERT_H

#include "spine/hold.h"

/* Appends `batch` and takes the caller's reference, or returns KEEL_E_WOULD_BLOCK at the backlog's
 * bound. `move`, unless it is NULL, takes effect in the same swap. */
keel_status spine_insert(keel_spine *spine, keel_batch *batch, struct hold_request *move);

/* Makes the upper frontier empty. */
keel_status spine_finish(keel_spine *spine);

/* Whether the backlog is under its bound, whether it is in the last quarter of that, and whether
 * `time` is no longer beyond the upper frontier. */
bool spine_has_room(keel_spine *spine);
bool spine_is_pressed(keel_spine *spine);
bool spine_has_passed(keel_spine *spine, const keel_time *time);

/* Has `form` make a batch in the spine's account, of rows from elsewhere. If those have been
 * compacted, it takes the spine's logical frontier as its `since`, which must not be earlier. */
typedef keel_status batch_form_fn(keel_batch **batch, const struct description *description,
                                  void *context);
keel_status spine_adopt(keel_batch **copy, keel_spine *spine, const struct description *theirs,
                        batch_form_fn *form, void *context);

#endif
