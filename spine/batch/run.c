#include "spine/batch/run.h"

#include "spine/chunk/index.h"

void totals_add(struct totals *total, const struct totals *part)
{
    total->rows += part->rows;
    total->repeats += part->repeats;
    total->retractions += part->retractions;
    total->file_bytes += part->file_bytes;
    footprint_add(&total->memory, part->memory);
}

/* Leaves a whole head inside the fence. */
static uint32_t shared_bytes(const uint64_t *a, const uint64_t *b)
{
    for (uint32_t word = 0; word < FENCE_WORDS - 1; word++)
        if (a[word] != b[word])
            return word * 8 + (uint32_t)__builtin_clzll(a[word] ^ b[word]) / 8;
    return (FENCE_WORDS - 1) * 8;
}

static struct run_entry entry_of(const struct shape *shape, struct chunk *chunk, uint64_t before)
{
    struct run_entry entry = {
        .chunk = chunk, .rows_before = before, .rows = (uint16_t)chunk->summary.rows};
    const struct column *image = (const struct column *)chunk->tail;
    const struct index *index = chunk->file ? NULL : index_of(shape, image, entry.rows);
    if (index && index->filter_words + index->buckets != 0) {
        entry.filter = image_at(image, index->filter_at);
        entry.filter_words = index->filter_words;
        entry.buckets = index->buckets;
        entry.groups_at = image->form == FORM_GROUPED ? (uint16_t)image->at : 0;
    }
    return entry;
}

static struct interpolation interpolation_of(const uint64_t *heads, uint32_t count)
{
    struct interpolation line = {.least = heads[0], .greatest = heads[count - 1]};
    uint64_t spread = line.greatest - line.least;
    if (spread >= count)
        line.slope = UINT64_MAX / (spread / (count - 1));
    /* A head that leads to chunk i is guessed between the heads of chunks i - 1 and i. */
    uint32_t ahead = 0;
    for (uint32_t i = 1, previous = 0; i < count; i++) {
        uint32_t guess = interpolation_guess(&line, heads[i]);
        line.behind = (uint32_t)max_size(line.behind, guess - min_size(guess, i));
        ahead = (uint32_t)max_size(ahead, i - min_size(previous, i));
        previous = guess;
    }
    line.width = (uint32_t)min_size((size_t)line.behind + ahead + 1, count);
    return line;
}

void run_init(struct run *run, const struct shape *shape, struct chunk *const *chunks, size_t count)
{
    run->count = (uint32_t)count;
    run->skip = shape_is_bytes(shape, FIELD_KEY)
                    ? shared_bytes(chunks[0]->summary.fence, chunks[count - 1]->summary.fence)
                    : 0;
    uint64_t *heads = (uint64_t *)&run->entries[count];
    struct totals totals = {.memory = block_footprint(&run->block)};
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_CHUNKS < count)
            prefetch_range(chunks[i + PREFETCH_CHUNKS], sizeof(struct chunk) + 2 * CACHE_LINE);
        const struct chunk_summary *summary = &chunks[i]->summary;
        run->entries[i] = entry_of(shape, chunks[i], totals.rows);
        heads[i] = fence_head(summary->fence, run->skip);
        totals_add(&totals, &(struct totals){summary->rows, summary->repeats, summary->retractions,
                                             chunks[i]->file ? summary->image_bytes : 0,
                                             block_footprint(&chunks[i]->block)});
    }
    run->line = interpolation_of(heads, run->count);
    run->totals = totals;
}

struct run *run_new(struct payer payer, const struct shape *shape, struct chunk *const *chunks,
                    size_t count)
{
    struct run *run = block_new(payer, run_bytes(count));
    if (run)
        run_init(run, shape, chunks, count);
    return run;
}

void run_release(struct run *run)
{
    if (!run || !block_drop(&run->block))
        return;
    for (uint32_t i = 0; i < run->count; i++) {
        run_prefetch(run, i, 1);
        chunk_release(run->entries[i].chunk);
    }
    block_free(&run->block);
}

void run_settle(struct run *run)
{
    if (RELAXED_LOAD(&run->block.state) == BLOCK_SETTLED)
        return;
    for (uint32_t i = 0; i < run->count; i++) {
        run_prefetch(run, i, 1);
        block_set_state(&run->entries[i].chunk->block, BLOCK_SETTLED);
    }
    block_set_state(&run->block, BLOCK_SETTLED);
}

keel_status chunks_share(struct chunks *chunks, const struct run *run, uint32_t first)
{
    for (uint32_t i = first; run && i < run->count; i++) {
        run_prefetch(run, i, 1);
        struct chunk *chunk = run->entries[i].chunk;
        if (block_is_embedded(&chunk->block))
            TRY(chunk_copy(&chunk, chunks->scratch->payer, NULL, chunk, NULL));
        else
            chunk_retain(chunk);
        TRY(chunks_push(chunks, chunk));
    }
    return KEEL_OK;
}

keel_status chunks_finish(struct run **run, struct chunks *chunks, const struct shape *shape,
                          keel_status status)
{
    *run = NULL;
    if (status == KEEL_OK && chunks->count != 0) {
        *run = run_new(chunks->scratch->payer, shape, chunks->items, chunks->count);
        status = *run ? KEEL_OK : KEEL_E_MEMORY;
    }
    for (size_t i = 0; !*run && i < chunks->count; i++)
        chunk_release(chunks->items[i]);
    chunks->count = 0;
    return status;
}
