/* A batch: runs under a description.
 *
 * The header is read inside RCU sections and is retired; its runs are reached only with a
 * reference, and go the moment the last one drops. A *small* batch is a single block, with its run
 * and chunk embedded, so nothing else may share those. */
#ifndef KEEL_SPINE_BATCH_BATCH_H
#define KEEL_SPINE_BATCH_BATCH_H

#include "spine/batch/run.h"
#include "spine/data/frontier.h"
#include "spine/data/rows.h"

#include <keel/batch.h>

/* Order-sensitive diffs compose by epoch, then stored time, then position among the parts. Parts
 * share an epoch when they are the work of several writers over one interval. Epochs start at 0 and
 * never fall from one part to the next. */
struct part {
    struct run *run;
    uint32_t epoch;
};

struct keel_batch {
    struct block block;
    uint64_t id;
    const struct shape *shape; /* Lives as long as the account of `block`. */
    struct description description;
    struct totals totals; /* Its own header included. */
    struct sum sum;
    /* The file that holds its rows: where its chunks are, or for a batch in memory, the copy that a
     * store made to publish it. Set once, and owned. */
    _Atomic(struct file *) file;
    uint64_t inserts;     /* The inserts that it covers. */
    uint64_t since_rank;  /* Orders `since` among one spine's batches; see spine/state/holds.h. */
    uint64_t merged_rows; /* If it is the result of a stage, the input consumed so far; else 0. */
    bool has_output : 1;  /* Its first part is the output of those stages. */
    bool overdrawn : 1;   /* It has rows, and was sealed without a lease for all of them. */
    bool fresh : 1;       /* It came from a batcher, or from combining such. */
    bool view : 1;        /* A merger's partial output. */
    bool small : 1;
    uint32_t part_count;
    struct part parts[];
};

/* Makes a batch that covers one insert, with its sum taken from its chunks' summaries. Takes its
 * own references to the runs. Returns NULL with a message if memory is short. */
keel_batch *batch_new(struct payer payer, const struct shape *shape,
                      const struct description *description, const struct part *parts,
                      size_t count);

/* The most that is made a small batch: too few rows for an index, and few enough bytes that they
 * may wait with the header for a grace period. */
enum {
    SMALL_BATCH_ROWS = 32,
    SMALL_BATCH_BYTES = 4096
};

/* Makes a small batch of sorted and consolidated rows, at least one, in the account of `scratch`.
 */
keel_status batch_new_small(keel_batch **batch, const struct description *description,
                            const struct rows *rows, struct scratch *scratch);

/* Makes an equal batch, with a new id, whose chunks are all in `file`, or all new copies in memory
 * if that is NULL. Chunks already in `file` are shared. The caller finishes the file. */
keel_status batch_copy(keel_batch **copy, struct payer payer, const keel_batch *batch,
                       struct file *file);

/* The same under another description, and an equal shape that `payer` keeps alive. */
keel_status batch_copy_as(keel_batch **copy, struct payer payer, const struct shape *shape,
                          const keel_batch *batch, const struct description *description,
                          struct file *file);

/* Leases and settles a new batch in memory that no merge made, and notes if it is overdrawn. */
void batch_hand_over(keel_batch *batch);

/* Leases every block of a batch in memory, as overdraft where that is refused. Returns whether none
 * was. */
bool batch_lease(keel_batch *batch);

/* Turns all of a batch's overdraft into leases, or refuses with KEEL_E_LIMIT. */
keel_status batch_repay(keel_batch *batch);

/* Moves all of a batch's blocks to BLOCK_SETTLED. */
void batch_settle(keel_batch *batch);

keel_batch_info batch_info(const keel_batch *batch);

static inline uint32_t batch_epochs(const keel_batch *batch)
{
    return batch->part_count ? batch->parts[batch->part_count - 1].epoch + 1 : 0;
}

/* A new id, for a batch or a merger. */
uint64_t id_next(void);

#endif
