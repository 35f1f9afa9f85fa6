/* Making a publication from a store's files alone, when its catalog gives none.
 *
 * Each footer names its batches' spines and times. Of the batches that cover the same times, the
 * widest is taken, and of those the newest. What only the catalog knew is gone: the blob, the
 * tombstones, batches with no rows, and whether a batch was published at all. */
#ifndef KEEL_RUNTIME_KEELCTL_REBUILD_H
#define KEEL_RUNTIME_KEELCTL_REBUILD_H

#include "runtime/keelctl/losses.h"
#include "runtime/store/catalog/manifest.h"

/* The publication has the id 1. It sets the directory's `identity`, from the files. */
keel_status rebuild_publication(struct manifest **manifest, struct losses *losses,
                                struct directory *directory);

#endif
