#include "spine/batch/batch.h"

#include "alloc/rcu.h"
#include "spine/chunk/image.h"

uint64_t id_next(void)
{
    enum {
        IDS_AT_ONCE = 256 /* Threads take ranges, so that they seldom meet here. */
    };
    static _Atomic uint64_t taken;
    static _Thread_local uint64_t last;
    if (last % IDS_AT_ONCE == 0)
        last = RELAXED_ADD(&taken, IDS_AT_ONCE);
    return ++last;
}

/* Makes a batch with no parts yet, and `extra_bytes` at its end. */
static keel_batch *allocate(struct payer payer, const struct shape *shape,
                            const struct description *description, size_t parts, size_t extra_bytes)
{
    keel_batch *batch = block_new(payer, sizeof *batch + parts * sizeof *batch->parts +
                                             description_bytes(description) + extra_bytes);
    if (!batch)
        return NULL;
    memset(&batch->id, 0, sizeof *batch - offsetof(keel_batch, id));
    batch->id = id_next();
    batch->shape = shape;
    batch->description = description_copy((keel_time *)&batch->parts[parts], description);
    batch->totals.memory = block_footprint(&batch->block);
    batch->inserts = 1;
    return batch;
}

/* `sum` may be NULL. */
static void add_part(keel_batch *batch, struct sum *sum, struct part part)
{
    const struct run *run = part.run;
    part.in_memory = run->in_memory;
    part.rows = run->totals.rows;
    part.raw_bytes = run->totals.raw_bytes;
    part.repeat_bytes = part.retraction_bytes = 0;
    for (uint32_t chunk = 0; chunk < run->count; chunk++) {
        run_prefetch(run, chunk, sizeof(struct chunk));
        const struct chunk_summary *summary = &run->entries[chunk].chunk->summary;
        part.repeat_bytes += chunk_share(batch->shape, summary, summary->repeats);
        part.retraction_bytes += chunk_share(batch->shape, summary, summary->retractions);
        if (sum)
            sum_add(batch->shape, sum, &summary->sum);
    }
    batch->parts[batch->part_count++] = part;
    totals_add(&batch->totals, &run->totals);
}

keel_batch *batch_new_staged(struct payer payer, const struct shape *shape,
                             const struct description *description, const struct part *parts,
                             size_t count, const struct stage *stage)
{
    size_t extra_bytes = sizeof(struct sum) + (stage ? sizeof *stage : 0);
    keel_batch *batch = allocate(payer, shape, description, count, extra_bytes);
    if (!batch)
        return NULL;
    struct sum *sum = (void *)((char *)batch + batch->block.size - extra_bytes);
    *sum = SUM_ZERO;
    batch->sum = sum;
    batch->stage = stage ? memcpy(sum + 1, stage, sizeof *stage) : NULL;
    for (size_t i = 0; i < count; i++) {
        run_retain(parts[i].run);
        add_part(batch, sum, parts[i]);
    }
    return batch;
}

keel_batch *batch_new(struct payer payer, const struct shape *shape,
                      const struct description *description, const struct part *parts, size_t count)
{
    return batch_new_staged(payer, shape, description, parts, count, NULL);
}

keel_status batch_new_small(keel_batch **batch, const struct description *description,
                            const struct rows *rows, struct scratch *scratch)
{
    struct image_plan plan;
    TRY(image_plan_plain(&plan, rows, INDEX_SAMPLED, scratch));
    size_t filter_words = run_filter_words(rows->count);
    size_t inner_bytes = run_bytes(1, filter_words) + sizeof(struct chunk) + plan.bytes;
    *batch = allocate((struct payer){scratch->payer.account, BLOCK_SETTLED}, rows->shape,
                      description, 1, inner_bytes);
    if (!*batch)
        return KEEL_E_MEMORY;
    struct run *run = (void *)((char *)*batch + (*batch)->block.size - inner_bytes);
    struct chunk *chunk = (void *)((char *)run + run_bytes(1, filter_words));
    block_embed(&chunk->block, &(*batch)->block);
    chunk_init(chunk);
    image_write(chunk, rows, &plan, NULL);
    block_embed(&run->block, &(*batch)->block);
    run_init(run, rows->shape, &chunk, 1, filter_words);
    add_part(*batch, NULL, (struct part){.run = run});
    (*batch)->sum = &chunk->summary.sum;
    (*batch)->small = true;
    return KEEL_OK;
}

/* The parts that are blocks of their own. */
static uint32_t batch_outer_parts(const keel_batch *batch)
{
    return batch->small ? 0 : batch->part_count;
}

keel_batch *keel_batch_retain(keel_batch *batch)
{
    if (batch)
        block_retain(&batch->block);
    return batch;
}

void keel_batch_release(keel_batch *batch)
{
    if (!batch || !block_drop(&batch->block))
        return;
    for (uint32_t i = 0; i < batch_outer_parts(batch); i++)
        run_release(batch->parts[i].run);
    file_release(batch->file);
    rcu_free(&batch->block);
}

static keel_status copy_chunks(struct chunks *chunks, const struct shape *shape,
                               const struct run *run)
{
    for (uint32_t i = 0; i < run->count; i++) {
        struct chunk *chunk = NULL;
        run_read_ahead(run, i);
        TRY(chunk_copy(&chunk, chunks->scratch->payer, shape, run->entries[i].chunk, NULL));
        TRY(chunks_push(chunks, chunk));
    }
    return KEEL_OK;
}

keel_status batch_copy(keel_batch **copy, struct payer payer, const struct shape *shape,
                       const keel_batch *batch, const struct description *description)
{
    struct scratch scratch;
    scratch_init(&scratch, payer, NULL, 0);
    struct part *parts = scratch_take(&scratch, batch->part_count * sizeof *parts);
    keel_status status = parts ? KEEL_OK : KEEL_E_MEMORY;
    struct chunks chunks = {.scratch = &scratch};
    uint32_t count = 0;
    for (; status == KEEL_OK && count < batch->part_count; count++) {
        parts[count] = (struct part){.epoch = batch->parts[count].epoch};
        status = copy_chunks(&chunks, shape, batch->parts[count].run);
        status = chunks_finish(&parts[count].run, &chunks, shape, status);
    }
    *copy = status == KEEL_OK ? batch_new(payer, shape, description, parts, count) : NULL;
    for (uint32_t i = 0; i < count; i++)
        run_release(parts[i].run);
    scratch_clear(&scratch);
    TRY(status);
    return *copy ? KEEL_OK : KEEL_E_MEMORY;
}

/* Adds up what `visit` returns for each block that needs a lease. */
SPECIALISED size_t visit_blocks(keel_batch *batch,
                                size_t (*visit)(struct block *, struct allowance *))
{
    struct allowance *allowance = &batch->block.account->arena->allowance;
    bool headers = batch->totals.file_bytes == 0;
    size_t total = 0;
    for (uint32_t i = 0; i < batch_outer_parts(batch); i++) {
        struct run *run = batch->parts[i].run;
        for (uint32_t c = run->new_chunks.first; run->in_memory && c < run->new_chunks.end; c++) {
            run_prefetch(run, c, 1);
            if (run->entries[c].resident != 0)
                total += visit(&run->entries[c].chunk->block, allowance);
        }
        total += headers ? visit(&run->block, allowance) : 0;
    }
    return total + (headers ? visit(&batch->block, allowance) : 0);
}

static size_t refused_lease(struct block *block, struct allowance *allowance)
{
    return !block_lease_or_overdraw(block, allowance);
}

static size_t unleased_bytes(struct block *block, struct allowance *allowance)
{
    (void)allowance;
    return block_is_leased(block) ? 0 : block->capacity;
}

bool batch_lease(keel_batch *batch)
{
    return visit_blocks(batch, refused_lease) == 0;
}

/* All or nothing, with one change to the allowance. Returns the bytes that were refused. */
static size_t lease_at_once(keel_batch *batch)
{
    struct allowance *allowance = &batch->block.account->arena->allowance;
    size_t needed = visit_blocks(batch, unleased_bytes);
    if (!allowance_take(allowance, needed))
        return needed;
    size_t granted = visit_blocks(batch, block_grant);
    if (granted < needed) /* Another owner leased some meanwhile. */
        allowance_return(allowance, needed - granted);
    return 0;
}

keel_status batch_repay(keel_batch *batch)
{
    const struct allowance *allowance = &batch->block.account->arena->allowance;
    size_t refused = lease_at_once(batch);
    if (refused != 0)
        return FAIL(KEEL_E_LIMIT,
                    "the batch needs %zu more bytes; %zu of the allowance's %zu are used", refused,
                    RELAXED_LOAD(&allowance->charge), allowance->limit);
    return KEEL_OK;
}

void batch_settle(keel_batch *batch)
{
    for (uint32_t i = 0; i < batch_outer_parts(batch); i++)
        run_settle(batch->parts[i].run);
    block_set_state(&batch->block, BLOCK_SETTLED);
}

keel_batch_info batch_info(const keel_batch *batch)
{
    return (keel_batch_info){
        KEEL_BATCH_INFO_INIT,
        .id = batch->id,
        .description = description_export(&batch->description),
        .updates = batch->totals.rows,
        .runs = batch->part_count,
        .memory = batch->totals.memory,
        .file_bytes = batch->totals.file_bytes,
        .sum = sum_export(batch->sum),
    };
}

keel_status keel_batch_get_info(keel_batch_info *info, const keel_batch *batch)
{
    REQUIRE(batch);
    keel_batch_info ours = batch_info(batch);
    return struct_export(info, &ours, sizeof ours, "keel_batch_info");
}

void batch_hand_over(keel_batch *batch)
{
    batch->overdrawn = lease_at_once(batch) != 0 && !batch_lease(batch) && batch->totals.rows != 0;
    batch_settle(batch);
}

static keel_status check_part(const keel_batch *part, const keel_batch *first, size_t index)
{
    if (!part)
        return FAIL(KEEL_E_ARGUMENT, "part %zu is null", index);
    if (part->block.account != first->block.account)
        return FAIL(KEEL_E_ARGUMENT, "part %zu belongs to another spine than part 0", index);
    if (!part->fresh)
        return FAIL(KEEL_E_ARGUMENT, "part %zu did not come from a batcher", index);
    const struct description *ours = &part->description;
    const struct description *theirs = &first->description;
    unsigned dims = part->shape->stated.time_dims;
    if (!frontier_equal(ours->lower, theirs->lower) || !frontier_equal(ours->upper, theirs->upper))
        return FAIL(KEEL_E_FRONTIER, "part %zu covers %s to %s, but part 0 covers %s to %s", index,
                    frontier_text(ours->lower, dims).text, frontier_text(ours->upper, dims).text,
                    frontier_text(theirs->lower, dims).text,
                    frontier_text(theirs->upper, dims).text);
    return KEEL_OK;
}

/* A run that came twice would be counted twice, and freed once. */
static keel_status gather_parts(struct part *all, keel_batch *const *parts, size_t count)
{
    size_t total = 0;
    for (size_t i = 0; i < count; i++) {
        for (uint32_t j = 0; j < parts[i]->part_count; j++) {
            for (size_t seen = 0; seen < total; seen++)
                if (all[seen].run == parts[i]->parts[j].run)
                    return FAIL(KEEL_E_ARGUMENT, "part %zu repeats an earlier one", i);
            all[total++] = parts[i]->parts[j];
        }
    }
    return KEEL_OK;
}

/* Replaces `*run` with a new reference to it, or with a copy if it is embedded. */
static keel_status share_run(struct run **run, const struct shape *shape, struct scratch *scratch)
{
    if (!block_is_embedded(&(*run)->block)) {
        run_retain(*run);
        return KEEL_OK;
    }
    struct chunks chunks = {.scratch = scratch};
    return chunks_finish(run, &chunks, shape, chunks_share(&chunks, *run, 0, 1));
}

keel_status keel_batch_combine(keel_batch **batch, keel_batch *const *parts, size_t count)
{
    REQUIRE(batch);
    REQUIRE(parts);
    if (count == 0)
        return FAIL(KEEL_E_ARGUMENT, "there are no parts to combine");
    size_t runs = 0;
    for (size_t i = 0; i < count; i++) {
        TRY(check_part(parts[i], parts[0], i));
        runs += parts[i]->part_count;
    }
    if (runs > KEEL_MAX_WRITERS)
        return FAIL(KEEL_E_LIMIT, "%zu writers have updates; the limit is %d", runs,
                    KEEL_MAX_WRITERS);
    struct part all[KEEL_MAX_WRITERS];
    TRY(gather_parts(all, parts, count));
    struct scratch scratch;
    scratch_init(&scratch, (struct payer){parts[0]->block.account, BLOCK_SETTLED}, NULL, 0);
    keel_status status = KEEL_OK;
    size_t shared = 0;
    for (; status == KEEL_OK && shared < runs; shared++)
        status = share_run(&all[shared].run, parts[0]->shape, &scratch);
    keel_batch *combined = status == KEEL_OK ? batch_new(scratch.payer, parts[0]->shape,
                                                         &parts[0]->description, all, runs)
                                             : NULL;
    while (shared > 0)
        run_release(all[--shared].run);
    scratch_clear(&scratch);
    if (!combined)
        return KEEL_E_MEMORY;
    combined->fresh = true;
    batch_hand_over(combined);
    *batch = combined;
    return KEEL_OK;
}
