/* Files that many spills share, so that a spill needs no descriptor or mapping of its own.
 *
 * From the moment a store opens it has one such file open and mapped. It is replaced when it has
 * grown enough, but only if the next can be made; otherwise it goes on growing. So however short
 * descriptors are, a merge has somewhere to write. A shared file has no name: a publication copies
 * from it, and it is gone when the last spill in it is. */
#ifndef KEEL_RUNTIME_STORE_FILES_SHARED_SPILL_H
#define KEEL_RUNTIME_STORE_FILES_SHARED_SPILL_H

#include "runtime/store/files/disk.h"

/* Open the first file, and let go of the last. Neither may overlap with the calls below. */
keel_status shared_spill_start(struct directory *directory);
void shared_spill_stop(struct directory *directory);

/* Whether a spill of about `bytes` should share even though it could have a file of its own. */
bool shared_spill_is_better(struct directory *directory, uint64_t bytes);

/* Replaces the open file, if that is due and possible. */
void shared_spill_renew(struct directory *directory);

/* Returns a reference to the open file, joined, for about `bytes`. Lock-free. */
struct disk_file *shared_spill_join(struct directory *directory, uint64_t bytes);

#endif
