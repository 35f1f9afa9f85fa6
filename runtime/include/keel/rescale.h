/* Rescaling: measuring ranges of keys, and moving them between spines.
 *
 * Within a runtime, chunks move by reference, in memory and in files, and at most the two chunks of
 * each run at a range's ends are read. Between processes, use <keel/wire.h>. */
#ifndef KEEL_RESCALE_H
#define KEEL_RESCALE_H

#include <keel/read.h>
#include <keel/runtime.h>

KEEL_BEGIN_DECLS

#define KEEL_MAX_RANGES 65536

/* What a snapshot stores in a range of keys, counting updates that will cancel. */
typedef struct keel_range_info {
    size_t struct_size;
    const keel_datum *from; /* NULL where the range is open. */
    const keel_datum *before;
    uint64_t updates;
    /* These take the rows of a chunk to be of one size. */
    uint64_t raw_bytes; /* As in keel_spine_stats. */
    uint64_t memory_bytes;
    uint64_t file_bytes;
} keel_range_info;

#define KEEL_RANGE_INFO_INIT .struct_size = sizeof(keel_range_info)

/* Measures the keys from `from` and before `before`; NULL leaves that end open. It goes by the
 * summaries of chunks. Any thread; lock-free. */
KEEL_API keel_status keel_snapshot_measure(keel_range_info *info, keel_snapshot *snapshot,
                                           const keel_datum *from, const keel_datum *before);

/* What this gets is borrowed for the call. It may call Keel, but not to release the snapshot or
 * close the runtime. */
typedef void keel_range_fn(void *context, const keel_range_info *range);

/* Divides such a range into `parts` adjacent ones whose `raw_bytes` are equal to about an eighth,
 * and shows them in order. There are fewer if keys are few, since a key is never divided. With many
 * chunks for each part, it reads only those in which a part ends. Any thread; lock-free. */
KEEL_API keel_status keel_snapshot_map_ranges(keel_snapshot *snapshot, const keel_datum *from,
                                              const keel_datum *before, size_t parts,
                                              keel_range_fn *on_range, void *context);

/* Moves the keys from `from` and before `before` into a new spine, which is opened with `options`.
 * That needs the same shape, `compression` if `spine` has it, and a name under which nothing is
 * published. It gets the same batch boundaries, history and key bound, and no hold. Updates that
 * wait in a batcher stay there.
 *
 * To `spine`, this is keel_spine_drop_range(), with its limit on keys. Publish both in one call,
 * and a crash leaves each key in exactly one. The split fails with KEEL_E_FRONTIER if another
 * thread inserts or forgets meanwhile. Until `spine` has swept the range, the usage of both counts
 * its chunks. Any thread; may block. */
KEEL_API keel_status keel_spine_split(keel_spine **part, keel_spine *spine, const keel_datum *from,
                                      const keel_datum *before, const keel_spine_options *options);

/* Makes a new spine, opened as above, of all that `first` and `second` have, and closes those two.
 * They are of one runtime and have one upper frontier, and one has no key between the least and the
 * greatest of the other. Keys whose updates have cancelled do not count; if those may overlap and
 * diffs do not commute, compact first. The new spine has the batch boundaries that both had, the
 * later `since` and the lower key bound.
 *
 * What is published under the old names stays. Publish the new spine, with a blob that says so, and
 * then keel_runtime_unpublish() them. No other call may be using either spine. Blocks. */
KEEL_API keel_status keel_spine_concat(keel_spine **whole, keel_spine *first, keel_spine *second,
                                       const keel_spine_options *options);

KEEL_END_DECLS
#endif
