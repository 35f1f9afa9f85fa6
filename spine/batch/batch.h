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
    bool advanced : 1; /* All its rows were merged at its batch's `since`. */
    bool flat : 1; /* It was merged at a `since` past all its times, so it has no old versions. */
    /* The policy cannot follow `run`, so batch_new() copies here what it needs. */
    bool in_memory : 1;
    uint64_t rows;
    uint64_t raw_bytes;
    uint64_t repeat_bytes; /* This and the next are shares of `raw_bytes`; see chunk_summary. */
    uint64_t retraction_bytes;
};

/* What pays for a merge; see spine/state/policy.c. */
enum charge {
    CHARGE_NOTHING,
    CHARGE_READS,
    CHARGE_GUESS,
};

/* Where a merge that goes in stages has got to, in the batch that is the result of one. */
struct stage {
    uint64_t merged_rows; /* The input consumed so far. */
    uint64_t rows_left;
    size_t retained_bytes; /* The output that is in memory. */
    uint32_t first_run;    /* The parts that are still being merged. */
    uint32_t run_count;
    uint32_t output_chunks; /* The first of those parts begins with the output so far. */
    enum charge charge;
    bool spilled;
    bool thorough;
};

struct keel_batch {
    struct block block;
    uint64_t id;
    const struct shape *shape; /* Lives as long as the account of `block`. */
    struct description description;
    struct totals totals;  /* Its own header included. */
    const struct sum *sum; /* In the same block. */
    /* A store's record of where the batch is published. Owned, and used under its lock. */
    struct file *file;
    uint64_t inserts;    /* The inserts that it covers. */
    uint64_t since_rank; /* Orders `since` among one spine's batches; see spine/state/holds.h. */
    const struct stage *stage; /* NULL unless it is partly merged. */
    bool overdrawn : 1;        /* It has rows in memory for which a lease was refused. */
    bool fresh : 1;            /* It came from a batcher, or from combining or writing such. */
    bool view : 1;             /* A merger's partial output. */
    bool sparse : 1;           /* Much of its files is dead; see file_shares.h. */
    bool small : 1;
    uint32_t part_count;
    struct part parts[];
};

/* Makes a batch that covers one insert, with its sum taken from its chunks' summaries. Takes its
 * own references to the runs. Returns NULL with a message if memory is short. */
keel_batch *batch_new(struct payer payer, const struct shape *shape,
                      const struct description *description, const struct part *parts,
                      size_t count);

/* The same for the result of a stage, if `stage` is not NULL. */
keel_batch *batch_new_staged(struct payer payer, const struct shape *shape,
                             const struct description *description, const struct part *parts,
                             size_t count, const struct stage *stage);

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

/* Copies a batch into memory, under another description and an equal shape that `payer` keeps
 * alive. */
keel_status batch_copy(keel_batch **copy, struct payer payer, const struct shape *shape,
                       const keel_batch *batch, const struct description *description);

/* Leases and settles a new batch in memory that no merge made, and notes if it is overdrawn. */
void batch_hand_over(keel_batch *batch);

/* Leases a batch's chunks in memory, and if it has no others its headers too, as overdraft where
 * that is refused. Returns whether none was. */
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

/* The raw bytes of its retractions, delete markers and old versions. */
static inline uint64_t batch_churn_bytes(const keel_batch *batch)
{
    uint64_t bytes = 0;
    for (uint32_t i = 0; i < batch->part_count; i++)
        bytes += batch->parts[i].retraction_bytes + batch->parts[i].repeat_bytes;
    return bytes;
}

static inline size_t batch_chunk_count(const keel_batch *batch)
{
    size_t count = 0;
    for (uint32_t i = 0; i < batch->part_count; i++)
        count += batch->parts[i].run->count;
    return count;
}

/* A new id, for a batch or a merger. */
uint64_t id_next(void);

/* Nothing in such a batch has cancelled, so any frontier inside it is a clean cut. */
static inline bool batch_never_had_rows(const keel_batch *batch)
{
    return batch->totals.rows == 0 && batch->since_rank == 0;
}

#endif
