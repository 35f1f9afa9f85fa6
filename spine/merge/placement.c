#include "spine/merge/placement.h"

#include "alloc/seam.h"
#include "spine/chunk/index.h"

enum {
    MIN_OVERDRAFT_BYTES = 1024 * 1024,
    MIN_WAITING_BYTES = 2 * 1024 * 1024, /* Less is not worth a pass through a file. */
    FILES_IN_A_MERGE = 1024, /* A file with less of the input than one in this many is small. */
    WASTE_RATIO = 4, /* Of a batch's bytes in files to the dead bytes in its sparse files. */
    MINOR_RATIO = 8,
    FILES_IN_A_RUN = 16,
    FILES_IN_A_SPINE = 128, /* The files that eight runs have partly consumed are a 16th of it. */
};

#define SMALL_FILE_BYTES ((uint64_t)SEAM_LIMIT(small_file_bytes, 512 * 1024))
#define LARGE_RUN_BYTES ((uint64_t)SEAM_LIMIT(small_file_bytes, DEFAULT_CEILING_BYTES * 3 / 2))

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

void placement_count_waiting(struct sink *sink, size_t before, size_t after)
{
    if (sink && before != after)
        RELAXED_ADD(&sink->waiting_bytes, after - before);
}

bool placement_spills_waiting(struct sink *sink, const struct allowance *allowance, size_t bytes)
{
    return sink && bytes >= SEAM_LIMIT(waiting_bytes, MIN_WAITING_BYTES) &&
           RELAXED_LOAD(&sink->waiting_bytes) >= SEAM_LIMIT(waiting_bytes, allowance->limit);
}

keel_status placement_review_files(keel_batch *batch, struct scratch *scratch)
{
    struct file_shares files = {0};
    TRY(file_shares_add(&files, scratch, batch));
    uint64_t waste = 0;
    for (const struct file_share *share = files.items; share < files.items + files.count; share++)
        waste += file_share_is_sparse(share) ? RELAXED_LOAD(&share->file->bytes) - share->bytes : 0;
    batch->sparse = waste > batch->totals.file_bytes / WASTE_RATIO + 2 * SMALL_FILE_BYTES;
    return KEEL_OK;
}

uint64_t placement_file_bytes(uint64_t run_bytes, uint64_t spine_bytes)
{
    return max_u64(2 * SMALL_FILE_BYTES,
                   max_u64(run_bytes / FILES_IN_A_RUN, spine_bytes / FILES_IN_A_SPINE));
}

bool placement_is_large(uint64_t run_bytes)
{
    return run_bytes > LARGE_RUN_BYTES;
}

double placement_spilling_share(const struct sink *sink, uint64_t run_bytes)
{
    return sink && sink->ceiling_bytes <= DEFAULT_CEILING_BYTES && placement_is_large(run_bytes)
               ? (double)LARGE_RUN_BYTES / (double)run_bytes
               : 0;
}

bool placement_is_minor(uint64_t run_bytes, uint64_t spine_bytes)
{
    return run_bytes < spine_bytes / MINOR_RATIO;
}

static bool index_needs_file(const struct output *output, uint64_t rows)
{
    /* A sample for every 16 rows, and the filter. Dictionaries hold no more than the inputs do. */
    uint64_t bound = rows / 16 * sizeof(uint16_t) + index_filter_bytes(output->shape, rows);
    if (output->shape->compact)
        bound += output->input_bytes;
    return bound >= min_size(output->sink->ceiling_bytes, output->account->arena->allowance.limit);
}

static keel_status choose_evacuated(struct file_shares *files, struct scratch *scratch,
                                    keel_batch *const *inputs, size_t count)
{
    uint64_t total = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(file_shares_add(files, scratch, inputs[i]));
        total += inputs[i]->totals.file_bytes;
    }
    uint64_t least = max_u64(SMALL_FILE_BYTES, total / FILES_IN_A_MERGE);
    size_t chosen = 0;
    for (size_t i = 0; i < files->count; i++)
        if (files->items[i].bytes < least || file_share_is_sparse(&files->items[i]))
            files->items[chosen++] = files->items[i];
    files->count = chosen;
    return KEEL_OK;
}

keel_status output_init(struct output *output, struct scratch *scratch, struct sink *sink,
                        keel_batch *const *inputs, size_t count, uint64_t rows, uint64_t bytes)
{
    const struct stage *stage = inputs[0]->stage;
    *output = (struct output){sink, inputs[0]->block.account, inputs[0]->shape, bytes,
                              .retained_bytes = stage ? stage->retained_bytes : 0};
    if (!sink)
        return KEEL_OK;
    output->starts_in_file = (stage && stage->spilled) || index_needs_file(output, rows) ||
                             (count == 1 && inputs[0]->overdrawn);
    return choose_evacuated(&output->evacuated, scratch, inputs, count);
}

void output_clear(struct output *output, keel_batch *result)
{
    /* The inputs' leases go first to an output that overdrew, or inserts would take them, and each
     * merge would raise the limit in effect. */
    if (result && !output->sink && RELAXED_LOAD(&output->account->arena->allowance.overdraft) != 0)
        batch_lease(result);
    for (size_t i = 0; i < output_file_count(output); i++)
        file_release(RELAXED_LOAD(&output->files[i]));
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

static struct file *file_of(struct output *output, uint32_t index)
{
    /* Acquire: pairs with the release in spill(), so the file's struct is whole. */
    return atomic_load_explicit(&output->files[index], memory_order_acquire);
}

static keel_status spill(struct file **file, struct output *output, uint32_t index)
{
    *file = file_of(output, index);
    if (*file)
        return KEEL_OK;
    struct sink *sink = output->sink;
    struct file *ours = NULL;
    TRY(sink->create(&ours, sink, output->input_bytes / output->slice_files));
    ours->is_minor = output->is_minor;
    /* Release, and acquire on failure: each pairs with the other, and with file_of(). */
    if (!atomic_compare_exchange_strong_explicit(&output->files[index], file, ours,
                                                 memory_order_acq_rel, memory_order_acquire)) {
        file_release(ours);
        return KEEL_OK;
    }
    *file = ours;
    if (!atomic_exchange_explicit(&output->spilled, true, memory_order_relaxed))
        RELAXED_STORE(&output->spill_is_news, true);
    return KEEL_OK;
}

bool output_is_spilled(const struct output *output)
{
    return output->starts_in_file || RELAXED_LOAD(&output->spilled);
}

static bool retain(struct placement *placement, struct block *block)
{
    struct output *output = placement->output;
    size_t total = RELAXED_ADD(&output->retained_bytes, block->capacity) + block->capacity;
    placement->retained_bytes += block->capacity;
    return total <= output->sink->ceiling_bytes &&
           block_lease(block, &output->account->arena->allowance);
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

static keel_status place_in_store(struct chunk **chunk, struct placement *placement)
{
    struct output *output = placement->output;
    if ((*chunk)->file && !file_shares_find(&output->evacuated, (*chunk)->file))
        return KEEL_OK;
    if (!output_is_spilled(output) && (*chunk)->file)
        TRY(move_chunk(chunk, output, NULL));
    if (!output_is_spilled(output) && retain(placement, &(*chunk)->block))
        return KEEL_OK;
    struct file *file = NULL;
    TRY(spill(&file, output, placement->file));
    TRY(move_chunk(chunk, output, file));
    placement->file_bytes += chunk_stored_bytes(*chunk);
    return KEEL_OK;
}

keel_status output_place(struct chunk **chunk, void *placement)
{
    struct placement *ours = placement;
    if (ours->output->sink)
        TRY(place_in_store(chunk, ours));
    if (RELAXED_LOAD(&(*chunk)->block.references) > 1) /* An input holds the other. */
        footprint_add(&ours->reused, block_footprint(&(*chunk)->block));
    else
        ours->written_bytes += chunk_raw_bytes(ours->output->shape, &(*chunk)->summary);
    SEAM_PAUSE(PAUSE_SLICE_CHUNK);
    return KEEL_OK;
}

/* A merge frees more than it takes, so it may overdraw. */
void output_lease(const struct output *output, const struct run *run)
{
    struct allowance *allowance = &output->account->arena->allowance;
    struct block_group group;
    group.count = 0;
    for (uint32_t i = 0; !output->sink && i < run->count; i++) {
        struct block *block = &run->entries[i].chunk->block;
        if (!block_is_leased(block) && block_group_add(&group, block))
            block_group_lease_or_overdraw(&group, allowance);
    }
    block_group_lease_or_overdraw(&group, allowance);
}

bool output_evacuates(const struct output *output, const struct chunk *chunk)
{
    const struct file_share *share =
        chunk->file ? file_shares_find(&output->evacuated, chunk->file) : NULL;
    return share && file_share_is_sparse(share);
}

bool output_retain(struct output *output, keel_batch *batch, bool all_new)
{
    const struct totals *totals = &batch->totals;
    if (!output->sink || totals->rows == 0)
        return true;
    return !output_is_spilled(output) &&
           !(all_new && totals->file_bytes == 0 &&
             totals->memory.capacity > output->sink->ceiling_bytes) &&
           batch_repay(batch) == KEEL_OK;
}

keel_status output_spill(struct run **run, uint32_t chunks, struct output *output,
                         struct scratch *scratch)
{
    struct chunks list = {.scratch = scratch};
    keel_status status = chunks_share(&list, *run, 0, (*run)->count);
    for (uint32_t i = 0; status == KEEL_OK && i < chunks; i++) {
        struct file *file = NULL;
        if (!list.items[i]->file &&
            (status = spill(&file, output, output->slice_files - 1)) == KEEL_OK)
            status = move_chunk(&list.items[i], output, file);
    }
    struct run *moved = NULL;
    TRY(chunks_finish(&moved, &list, output->shape, status));
    run_release(*run);
    *run = moved;
    return KEEL_OK;
}

keel_status output_review(struct output *output, keel_batch *batch, struct scratch *scratch)
{
    batch->overdrawn = !batch_lease(batch) && output->sink && batch->totals.rows != 0;
    return batch->totals.file_bytes == 0 || batch->stage ? KEEL_OK
                                                         : placement_review_files(batch, scratch);
}

keel_status output_finish_file(struct output *output, uint32_t file)
{
    struct file *made = file_of(output, file);
    return made ? made->ops->finish(made) : KEEL_OK;
}

keel_status output_finish(struct output *output)
{
    for (uint32_t file = 0; file < output_file_count(output); file++)
        TRY(output_finish_file(output, file));
    return KEEL_OK;
}
