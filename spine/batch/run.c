#include "spine/batch/run.h"

#include "spine/chunk/index.h"
#include "spine/chunk/paging.h"

enum {
    READ_AHEAD_CHUNKS = 16
};

void totals_add(struct totals *total, const struct totals *part)
{
    total->rows += part->rows;
    total->raw_bytes += part->raw_bytes;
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

static const struct column *image_in_memory(const struct chunk *chunk)
{
    return chunk->file ? NULL : (const struct column *)chunk->tail;
}

static const struct index *index_in_memory(const struct shape *shape, const struct chunk *chunk)
{
    return chunk->file ? NULL : index_of(shape, image_in_memory(chunk), chunk->summary.rows);
}

static struct run_entry entry_of(const struct shape *shape, struct chunk *chunk, bool hashed,
                                 uint64_t before)
{
    static const struct bucket full_bucket = {.spilled = UINT8_MAX};
    static const uint32_t full_word = UINT32_MAX;
    struct run_entry entry = {.slots = hashed ? (const void *)&full_bucket : &full_word,
                              .slot_count = 1,
                              .rows = (uint16_t)chunk->summary.rows,
                              .chunk = chunk,
                              .rows_before = before & UINT64_MAX >> 16,
                              .slot_bytes = hashed ? sizeof full_bucket : sizeof full_word};
    const struct column *image = image_in_memory(chunk);
    if (!image) {
        const struct key_index *index = chunk_key_index(chunk);
        entry.filter_words = index ? index->words : NULL;
        entry.root = chunk_root(chunk);
        entry.filter = index ? index->filter : (struct quotient_filter){0};
        return entry;
    }
    struct stored_keys keys = image_keys(image, entry.rows);
    entry.resident = (uint16_t)min_size(chunk->summary.image_bytes, UINT16_MAX);
    entry.keys = *keys.column;
    entry.vals = image[FIELD_VAL];
    const struct index *index = index_of(shape, image, entry.rows);
    unsigned count = !index ? 0 : (hashed ? index->buckets : index->filter_words);
    /* The last fails only for an image that Keel did not write. */
    if (count != 0 && entry.resident != UINT16_MAX &&
        (!hashed || shape_is_bytes(shape, FIELD_KEY) || entry.keys.form == FORM_NARROW)) {
        entry.slots = image_at(image, index->filter_at);
        entry.slot_count = (uint16_t)count;
        if (hashed && index->keyed)
            entry.slot_bytes = sizeof(struct keyed_bucket);
    }
    if (column_has_slack(&entry.vals, entry.rows, chunk->summary.image_bytes))
        entry.val_width = entry.vals.width;
    entry.starts_at = keys.starts ? (uint16_t)(image->at + sizeof *image) : 0;
    return entry;
}

/* Whether most chunks have hash tables, judging by a few. */
static bool is_hashed(const struct shape *shape, struct chunk *const *chunks, size_t count)
{
    int votes = 0;
    for (size_t i = 0; i < count; i += count / 8 + 1) {
        const struct index *index = index_in_memory(shape, chunks[i]);
        votes += index ? (index->buckets != 0) - (index->filter_words != 0) : 0;
    }
    return votes > 0;
}

static unsigned fields_unlike(const struct shape *shape, const struct column *image,
                              const struct column *first)
{
    unsigned unlike = 0;
    for (unsigned field = FIELD_VAL; field < shape->fields; field++)
        if (!image || !first || image[field].form != FORM_CONSTANT ||
            image[field].base != first[field].base)
            unlike |= 1U << field;
    return unlike;
}

static uint32_t stored_key_count(const struct chunk *chunk)
{
    return image_keys(image_in_memory(chunk), chunk->summary.rows).count;
}

static size_t filter_words_for(struct chunk *const *chunks, size_t count)
{
    size_t keys = 0;
    for (size_t i = 0; i < count && keys <= RUN_FILTER_MAX_KEYS; i++) {
        if (chunks[i]->file)
            return 0;
        keys += stored_key_count(chunks[i]);
    }
    return run_filter_words(keys);
}

static void fill_filter(struct run *run, const struct shape *shape)
{
    uint32_t *filter = memset((void *)run_filter(run), 0, run->filter_words * sizeof *filter);
    for (const struct run_entry *entry = run->entries; entry < run->entries + run->count; entry++)
        filter_add_image(filter, run->filter_words, shape, image_in_memory(entry->chunk),
                         entry->rows);
}

static void fill_guide(struct run *run)
{
    const uint64_t *heads = run_heads(run);
    uint32_t *guide = (uint32_t *)run_guide(run);
    size_t cells = GUIDE_CELLS_PER_CHUNK * (size_t)run->count;
    run->slope = UINT64_MAX / ((heads[run->count - 1] - heads[0]) / cells + 1);
    size_t filled = 0;
    size_t farthest = 0; /* Of a chunk, in cells, from where a straight line would put it. */
    for (uint32_t i = 0; i < run->count; i++) {
        size_t cell = min_size(guide_cell(run->slope, heads[0], heads[i]), cells);
        size_t straight = GUIDE_CELLS_PER_CHUNK * (size_t)i;
        farthest = max_size(farthest, max_size(cell, straight) - min_size(cell, straight));
        while (filled <= cell)
            guide[filled++] = i;
    }
    while (filled < run_guide_words(run->count))
        guide[filled++] = run->count - 1;
    run->is_even = farthest <= 3 * GUIDE_CELLS_PER_CHUNK + cells / 16;
}

static bool is_new(const struct chunk *chunk)
{
    return RELAXED_LOAD(&chunk->block.state) != BLOCK_SETTLED ||
           !(chunk->file || block_is_leased(&chunk->block));
}

void run_init(struct run *run, const struct shape *shape, struct chunk *const *chunks, size_t count,
              size_t filter_words)
{
    run->count = (uint32_t)count;
    run->filter_words = (uint16_t)filter_words;
    run->skip = shape_is_bytes(shape, FIELD_KEY)
                    ? shared_bytes(chunks[0]->summary.fence, chunks[count - 1]->summary.fence)
                    : 0;
    run->hashed = is_hashed(shape, chunks, count);
    run->in_memory = false;
    run->new_chunks = (struct row_range){0};
    unsigned varying = 0;
    uint64_t *heads = (uint64_t *)&run->entries[count];
    struct totals totals = {.memory = block_footprint(&run->block)};
    for (size_t i = 0; i < count; i++) {
        if (i + PREFETCH_CHUNKS < count)
            prefetch_lines(chunks[i + PREFETCH_CHUNKS], sizeof(struct chunk) + 2 * CACHE_LINE,
                           true);
        const struct chunk_summary *summary = &chunks[i]->summary;
        run->entries[i] = entry_of(shape, chunks[i], run->hashed, totals.rows);
        varying |= fields_unlike(shape, image_in_memory(chunks[i]), image_in_memory(chunks[0]));
        run->in_memory |= !chunks[i]->file;
        if (is_new(chunks[i]))
            run->new_chunks = (struct row_range){
                run->new_chunks.end != 0 ? run->new_chunks.first : (uint32_t)i, (uint32_t)i + 1};
        heads[i] = fence_head(summary->fence, run->skip);
        totals_add(&totals, &(struct totals){summary->rows, chunk_raw_bytes(shape, summary),
                                             chunks[i]->file ? chunk_stored_bytes(chunks[i]) : 0,
                                             block_footprint(&chunks[i]->block)});
    }
    run->is_even = false;
    if (count > 1)
        fill_guide(run);
    run->varying = (uint16_t)varying;
    run->totals = totals;
    if (filter_words != 0)
        fill_filter(run, shape);
}

static struct run *make(struct payer payer, const struct shape *shape, struct chunk *const *chunks,
                        size_t count, size_t filter_words)
{
    struct run *run = block_new(payer, run_bytes(count, filter_words));
    if (run)
        run_init(run, shape, chunks, count, filter_words);
    return run;
}

struct run *run_new(struct payer payer, const struct shape *shape, struct chunk *const *chunks,
                    size_t count)
{
    return make(payer, shape, chunks, count, 0);
}

void run_release(struct run *run)
{
    if (!run || !block_drop(&run->block))
        return;
    struct block_group unused;
    unused.count = 0;
    for (uint32_t i = 0; i < run->count; i++) {
        run_prefetch(run, i, 1);
        struct chunk *chunk = run->entries[i].chunk;
        if (chunk_drop(chunk) && block_group_add(&unused, &chunk->block))
            block_group_free(&unused);
    }
    block_group_free(&unused);
    block_free(&run->block);
}

void run_times(keel_time *least, keel_time *greatest, const struct run *run)
{
    *least = run->entries[0].chunk->summary.least;
    *greatest = run->entries[0].chunk->summary.greatest;
    for (uint32_t i = 1; i < run->count; i++) {
        const struct chunk_summary *summary = &run->entries[i].chunk->summary;
        for (unsigned d = 0; d < KEEL_MAX_TIME_DIMS; d++) {
            least->at[d] = min_u64(least->at[d], summary->least.at[d]);
            greatest->at[d] = max_u64(greatest->at[d], summary->greatest.at[d]);
        }
    }
}

void run_settle(struct run *run)
{
    if (RELAXED_LOAD(&run->block.state) == BLOCK_SETTLED)
        return;
    struct block_group group;
    group.count = 0;
    for (uint32_t i = run->new_chunks.first; i < run->new_chunks.end; i++) {
        run_prefetch(run, i, 1);
        struct block *block = &run->entries[i].chunk->block;
        if (RELAXED_LOAD(&block->state) != BLOCK_SETTLED && block_group_add(&group, block))
            block_group_settle(&group, run->block.account);
    }
    (void)block_group_add(&group, &run->block);
    block_group_settle(&group, run->block.account);
}

keel_status chunks_share(struct chunks *chunks, const struct run *run, uint32_t first, uint32_t end)
{
    for (uint32_t i = first; i < end; i++) {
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
        *run = make(chunks->scratch->payer, shape, chunks->items, chunks->count,
                    chunks->probed ? filter_words_for(chunks->items, chunks->count) : 0);
        status = *run ? KEEL_OK : KEEL_E_MEMORY;
    }
    for (size_t i = 0; !*run && i < chunks->count; i++)
        chunk_release(chunks->items[i]);
    chunks->count = 0;
    return status;
}

void run_read_ahead(const struct run *run, uint32_t index)
{
    size_t end = min_size((size_t)index + READ_AHEAD_CHUNKS + 1, run->count);
    for (size_t next = index == 0 ? 0 : (size_t)index + READ_AHEAD_CHUNKS; next < end; next++)
        (void)chunk_fetch(run->entries[next].chunk);
}

struct position run_position_of(const struct run *run, uint64_t row)
{
    uint32_t chunk = 0;
    for (uint32_t end = run->count; end - chunk > 1;) {
        uint32_t middle = chunk + (end - chunk) / 2;
        *(run->entries[middle].rows_before <= row ? &chunk : &end) = middle;
    }
    return (struct position){chunk, (uint32_t)(row - run->entries[chunk].rows_before)};
}

struct totals run_range_totals(const struct shape *shape, const struct run *run,
                               struct run_range range)
{
    struct totals totals = {0};
    for (; !run_range_is_empty(range); range.at = (struct position){range.at.chunk + 1, 0}) {
        run_prefetch(run, range.at.chunk, offsetof(struct chunk, summary.repeats));
        const struct chunk *chunk = run->entries[range.at.chunk].chunk;
        uint32_t all = chunk->summary.rows;
        uint32_t rows = (range.at.chunk == range.end.chunk ? range.end.row : all) - range.at.row;
        totals.rows += rows;
        totals.raw_bytes += chunk_share(shape, &chunk->summary, rows);
        totals.file_bytes += chunk->file ? chunk_stored_bytes(chunk) * rows / all : 0;
        totals.memory.capacity += chunk->block.capacity * rows / all;
    }
    return totals;
}
