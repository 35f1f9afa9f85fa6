#include "spine/merge/output.h"

#include "alloc/probe.h"
#include "alloc/seam.h"
#include "spine/batch/index.h"

bool output_needs_file(const keel_spine *spine, const struct totals *inputs)
{
    const struct sink *sink = spine->host->sink;
    if (!sink)
        return false;
    /* A sample for every 16 rows, and the filter. Dictionaries hold no more than the inputs do. */
    uint64_t bound =
        inputs->rows / 16 * sizeof(uint16_t) + index_filter_bytes(&spine->shape, inputs->rows);
    if (spine->shape.compact)
        bound += inputs->memory.size + inputs->file_bytes;
    return bound >= min_size(sink->ceiling_bytes, spine->account.arena->allowance.limit);
}

void output_init(struct output *output, keel_spine *spine, uint64_t merger, bool starts_in_file,
                 size_t retained_bytes)
{
    *output = (struct output){spine, merger, starts_in_file, retained_bytes, NULL};
}

void output_clear(struct output *output)
{
    file_release(RELAXED_LOAD(&output->file));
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
    struct sink *sink = output->spine->host->sink;
    struct file *ours = NULL;
    TRY(sink->create(&ours, sink, output->spine));
    /* Release, and acquire on failure: each pairs with the other, and with file_of(). */
    if (!atomic_compare_exchange_strong_explicit(&output->file, file, ours, memory_order_acq_rel,
                                                 memory_order_acquire)) {
        file_release(ours);
        return KEEL_OK;
    }
    *file = ours;
    PROBE(spill, output->spine->name, output->merger, RELAXED_LOAD(&output->retained_bytes));
    spine_notify(output->spine, KEEL_EVENT_SPILL, output->merger, 0);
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
    return total <= output->spine->host->sink->ceiling_bytes && block_lease(block);
}

void output_undo(const struct placement *placement)
{
    RELAXED_SUB(&placement->output->retained_bytes, placement->retained_bytes);
}

static keel_status move_chunk(struct chunk **chunk, keel_spine *spine, struct file *file)
{
    struct chunk *copy = NULL;
    TRY(chunk_copy(&copy, spine_payer(spine, BLOCK_WORKSPACE), &spine->shape, *chunk, file));
    chunk_release(*chunk);
    *chunk = copy;
    return KEEL_OK;
}

keel_status output_place(struct chunk **chunk, void *placement)
{
    struct placement *ours = placement;
    struct output *output = ours->output;
    if (!output->spine->host->sink) {
        /* A merge frees more than it takes, so it may overdraw. */
        block_lease_or_overdraw(&(*chunk)->block);
    } else {
        if (in_memory(output) && (*chunk)->file)
            TRY(move_chunk(chunk, output->spine, NULL));
        if (!in_memory(output) || !retain(ours, &(*chunk)->block)) {
            struct file *file = NULL;
            TRY(spill(&file, output));
            TRY(move_chunk(chunk, output->spine, file));
        }
    }
    if (RELAXED_LOAD(&(*chunk)->block.references) > 1) /* An input holds the other. */
        footprint_add(&ours->reused, block_footprint(&(*chunk)->block));
    SEAM_PAUSE(PAUSE_SLICE_CHUNK);
    return KEEL_OK;
}

keel_status output_place_batch(keel_batch **batch, struct output *output)
{
    const struct sink *sink = output->spine->host->sink;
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
    TRY(batch_copy(&copy, spine_payer(output->spine, BLOCK_WORKSPACE), *batch, file));
    keel_batch_release(*batch);
    *batch = copy;
    return KEEL_OK;
}
