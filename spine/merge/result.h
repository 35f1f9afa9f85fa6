/* The end of a merge: its slots become a batch, which is checked and placed.
 *
 * After a stage that is not the last, that batch holds the output so far and what remains of each
 * input, and the consumed chunks go with the old inputs. Any thread may repeat these steps. Racing
 * threads agree on one result before its file is completed. */
#ifndef KEEL_SPINE_MERGE_RESULT_H
#define KEEL_SPINE_MERGE_RESULT_H

#include "spine/merge/merger.h"

/* Lends the checked batch that is to replace the merger's inputs. Every slot is filled. */
keel_status merger_result(keel_batch **result, struct merger *merger);

/* The rows in the slots filled so far, as a batch. */
keel_status merger_view(keel_batch **view, struct merger *merger);

#endif
