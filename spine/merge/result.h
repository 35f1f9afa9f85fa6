/* The end of a merge: its slots become a batch, which is checked and placed.
 *
 * The slots take the place of the base's rows in the merged range, and the other sources lose
 * theirs. Every run also loses what tombstones hide. Only the chunks that those ranges cut are
 * written again, and the consumed ones go with the old inputs. Any thread may repeat these steps.
 * Racing threads agree on one result before its file is completed. */
#ifndef KEEL_SPINE_MERGE_RESULT_H
#define KEEL_SPINE_MERGE_RESULT_H

#include "spine/merge/merger.h"

/* Lends the checked batch that is to replace the merger's inputs. Every slot is filled. Adds the
 * chunks that it writes again to `*spent`. */
keel_status merger_result(keel_batch **result, struct spent *spent, struct merger *merger);

/* The rows in the slots filled so far, and if `whole` those of earlier stages, as a batch. */
keel_status merger_view(keel_batch **view, struct merger *merger, bool whole);

#endif
