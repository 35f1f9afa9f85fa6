/* Merging runs straight into files, on one thread and in one call: the passes of a batcher's
 * external sort. It goes a slice at a time, so it reads ahead and takes little memory however large
 * the runs are. */
#ifndef KEEL_SPINE_MERGE_EXTERNAL_MERGE_H
#define KEEL_SPINE_MERGE_EXTERNAL_MERGE_H

#include "spine/merge/placement.h"
#include "spine/stream/rewrite.h"

/* rewrite_run() for sources that are whole runs. Only a run that will be `searched` gets key
 * filters. With no `sink`, or once its store is closed, new chunks stay in memory. */
keel_status external_merge(struct run **run, struct rewrite *rewrite, struct sink *sink,
                           bool searched, struct scratch *scratch);

#endif
