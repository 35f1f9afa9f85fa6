/* Batches, and the batcher that forms them.
 *
 * A batch is immutable and reference-counted. It may outlive its spine and its runtime. */
#ifndef KEEL_BATCH_H
#define KEEL_BATCH_H

#include <keel/data.h>
#include <keel/memory.h>

KEEL_BEGIN_DECLS

typedef struct keel_spine keel_spine;
typedef struct keel_batch keel_batch;
typedef struct keel_batcher keel_batcher;

typedef struct keel_batch_info {
    size_t struct_size;
    uint64_t id; /* Unique in the process. Nothing else here ever changes for an id. */
    keel_description description;
    uint64_t updates;
    size_t runs;           /* Sorted sequences that a read must search. */
    keel_footprint memory; /* Its header, directories and chunks. */
    uint64_t file_bytes;   /* Bytes of chunks that are in a file and not in memory. */
    keel_sum sum;
} keel_batch_info;

#define KEEL_BATCH_INFO_INIT .struct_size = sizeof(keel_batch_info)

/* Describes `batch`; the frontiers are borrowed from it. Any thread; wait-free. */
KEEL_API keel_status keel_batch_get_info(keel_batch_info *info, const keel_batch *batch);

/* Takes another reference and returns `batch`. Any thread; wait-free. */
KEEL_API keel_batch *keel_batch_retain(keel_batch *batch);

/* Drops a reference. The last one frees the bytes and returns their leases. Any thread;
 * lock-free. */
KEEL_API void keel_batch_release(keel_batch *batch);

/* Makes one batch of `count` parts that several writers sealed, each with its own batcher of the
 * same spine, over the same interval; keel_runtime_write_batch() may have written them since. Only
 * parts of a few rows are copied, and one insert makes them all visible. Updates of one pair at one
 * time compose in the order of `parts`. The caller keeps its references to the parts. Any thread;
 * lock-free. */
KEEL_API keel_status keel_batch_combine(keel_batch **batch, keel_batch *const *parts, size_t count);

/* Opens a batcher whose first batch starts at the spine's upper frontier. One thread at a time may
 * use a batcher, and a spine may have many. It stays usable after its spine is closed. Lock-free,
 * as are the calls below. */
KEEL_API keel_status keel_batcher_open(keel_batcher **batcher, keel_spine *spine);

/* Copies in `updates`, in any order, at any times not yet sealed. Takes all of them or none.
 *
 * With a store, batchers together keep about the allowance in memory, and sort the rest through
 * files. A push or a seal may then write, and fail with KEEL_E_IO, which loses nothing. */
KEEL_API keel_status keel_batcher_push(keel_batcher *batcher, const keel_updates *updates);

/* Forms the consolidated batch of the updates not beyond `upper`, and keeps the rest. The next
 * batch starts at `upper`. */
KEEL_API keel_status keel_batcher_seal(keel_batch **batch, keel_batcher *batcher,
                                       keel_frontier upper);

/* Drops the updates that the batcher keeps, and makes its next batch start at `lower`. */
KEEL_API keel_status keel_batcher_reset(keel_batcher *batcher, keel_frontier lower);

/* How many updates the batcher keeps. Some may yet cancel. */
KEEL_API uint64_t keel_batcher_pending(const keel_batcher *batcher);

KEEL_API void keel_batcher_close(keel_batcher *batcher);

KEEL_END_DECLS
#endif
