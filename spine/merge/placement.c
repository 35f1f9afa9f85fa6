#include "spine/merge/placement.h"

#include "alloc/seam.h"
#include "spine/chunk/index.h"

enum {
    MIN_OVERDRAFT_BYTES = 1024 * 1024
};

/* With no file to spill to, a batch that is overdrawn must get its leases now. */
keel_status placement_admit(const struct sink *sink, keel_batch *batch)
{
    return batch->overdrawn && !sink ? batch_repay(batch) : KEEL_OK;
}

void placement_count_unspilled(struct sink *sink, size_t before, size_t after)
{
    if (sink && before != after)
        RELAXED_ADD(&sink->unspilled_bytes, after - before);
}

bool placement_is_overdrawn(struct sink *sink, const struct allowance *allowance,
                            size_t excused_bytes)
{
    /* Signed, since two threads' changes to the count may land in either order. */
    ptrdiff_t unspilled =
        sink ? (ptrdiff_t)(RELAXED_LOAD(&sink->unspilled_bytes) - excused_bytes) : 0;
    return unspilled > 0 && (size_t)unspilled >= max_size(allowance->limit, MIN_OVERDRAFT_BYTES);
}

static bool index_needs_file(const struct output *output, const struct totals *inputs)
{
    /* A sample for every 16 rows, and the filter. Dictionaries hold no more than the inputs do. */
    uint64_t bound =
        inputs->rows / 16 * sizeof(uint16_t) + index_filter_bytes(output->shape, inputs->rows);
    if (output->shape->compact)
        bound += totals_bytes(inputs);
    return bound >= min_size(output->sink->ceiling_bytes, output->account->arena->allowance.limit);
}

void output_init(struct output *output, struct sink *sink, keel_batch *const *inputs, size_t count,
                 const struct totals *totals, size_t retained_bytes)
{
    *output = (struct output){sink, inputs[0]->block.account, inputs[0]->shape,
                              totals_bytes(totals), .retained_bytes = retained_bytes};
    output->starts_in_file =
        sink && (index_needs_file(output, totals) || (count == 1 && inputs[0]->overdrawn));
    output->staged = !output->starts_in_file && totals->file_bytes == 0 &&
                     (!sink || totals_bytes(totals) <= sink->ceiling_bytes);
}

void output_clear(struct output *output, keel_batch *result)
{
    /* The inputs' leases go first to an output that overdrew, or inserts would take them, and each
     * merge would raise the limit in effect. */
    if (result && !output->sink && RELAXED_LOAD(&output->account->arena->allowance.overdraft) != 0)
        batch_lease(result);
    file_release(RELAXED_LOAD(&output->file));
}

bool output_take_spill_news(struct output *output)
{
    return RELAXED_LOAD(&output->spill_is_news) &&
           atomic_exchange_explicit(&output->spill_is_news, false, memory_order_relaxed);
}

static struct payer workspace(const struct output *output)
{
    return (struct payer){output->account, BLOCK_WORKSPACE};
}

static struct file *file_of(struct output *output)
{
    /* Acquire: pairs with the release in spill(), so the file's struct is whole. */
    return atomic_load_explicit(&output->file, memory_order_acquire);
}

static keel_status spill(struct file **file, struct output *output)
{
    *file = file_of(output);
    if (*file)
        return KEEL_OK;
    struct sink *sink = output->sink;
    struct file *ours = NULL;
    TRY(sink->create(&ours, sink, output->input_bytes));
    /* Release, and acquire on failure: each pairs with the other, and with file_of(). */
    if (!atomic_compare_exchange_strong_explicit(&output->file, file, ours, memory_order_acq_rel,
                                                 memory_order_acquire)) {
        file_release(ours);
        return KEEL_OK;
    }
    *file = ours;
    RELAXED_STORE(&output->spill_is_news, true);
    return KEEL_OK;
}

static bool in_memory(struct output *output)
{
    return !output->starts_in_file && !file_of(output);
}

static bool retain(struct placement *placement, struct block *block)
{
    struct output *output = placement->output;
    size_t total = RELAXED_ADD(&output->retained_bytes, block->capacity) + block->capacity;
    placement->retained_bytes += block->capacity;
    return total <= output->sink->ceiling_bytes && block_lease(block);
}

void output_undo(const struct placement *placement)
{
    RELAXED_SUB(&placement->output->retained_bytes, placement->retained_bytes);
}

static keel_status move_chunk(struct chunk **chunk, const struct output *output, struct file *file)
{
    struct chunk *copy = NULL;
    TRY(chunk_copy(&copy, workspace(output), output->shape, *chunk, file));
    chunk_release(*chunk);
    *chunk = copy;
    return KEEL_OK;
}

keel_status output_place(struct chunk **chunk, void *placement)
{
    struct placement *ours = placement;
    struct output *output = ours->output;
    if (!output->sink) {
        /* A merge frees more than it takes, so it may overdraw. */
        block_lease_or_overdraw(&(*chunk)->block);
    } else {
        if (in_memory(output) && (*chunk)->file)
            TRY(move_chunk(chunk, output, NULL));
        if (!in_memory(output) || !retain(ours, &(*chunk)->block)) {
            struct file *file = NULL;
            TRY(spill(&file, output));
            TRY(move_chunk(chunk, output, file));
        }
    }
    if (RELAXED_LOAD(&(*chunk)->block.references) > 1) /* An input holds the other. */
        footprint_add(&ours->reused, block_footprint(&(*chunk)->block));
    SEAM_PAUSE(PAUSE_SLICE_CHUNK);
    return KEEL_OK;
}

keel_status output_place_batch(keel_batch **batch, struct output *output)
{
    const struct sink *sink = output->sink;
    const struct totals *totals = &(*batch)->totals;
    if (!sink || totals->rows == 0) {
        batch_lease(*batch);
        return KEEL_OK;
    }
    if (in_memory(output) && totals->file_bytes == 0 &&
        totals->memory.capacity <= sink->ceiling_bytes && batch_repay(*batch) == KEEL_OK)
        return KEEL_OK;
    struct file *file = NULL;
    keel_batch *copy = NULL;
    TRY(spill(&file, output));
    TRY(batch_copy(&copy, workspace(output), *batch, file));
    keel_batch_release(*batch);
    *batch = copy;
    return KEEL_OK;
}
