#include "spine/merge/plan.h"

struct planner {
    const struct shape *shape;
    const struct part *sources;
    size_t count;
    uint32_t *next; /* For each source, its first chunk that has not ended yet. */
};

static const struct chunk_summary *summary_at(const struct planner *planner, struct cut cut)
{
    return &planner->sources[cut.source].run->entries[cut.chunk].chunk->summary;
}

/* Rows are read only where the fences tie. */
static keel_status ends_before(bool *before, const struct planner *planner, struct cut a,
                               struct cut b)
{
    const uint64_t *a_fence = summary_at(planner, a)->fence;
    const uint64_t *b_fence = summary_at(planner, b)->fence;
    for (size_t word = 0; word < FENCE_WORDS; word++) {
        *before = a_fence[word] < b_fence[word];
        if (a_fence[word] != b_fence[word])
            return KEEL_OK;
    }
    struct pair a_last;
    struct pair b_last;
    TRY(run_last_pair(&a_last, planner->shape, planner->sources[a.source].run, a.chunk));
    TRY(run_last_pair(&b_last, planner->shape, planner->sources[b.source].run, b.chunk));
    *before = pair_compare(planner->shape, &a_last, &b_last) < 0;
    return KEEL_OK;
}

/* Passes the chunk that ends first. There is one. */
static keel_status pass_chunk(struct cut *first, struct planner *planner)
{
    bool found = false;
    for (uint32_t source = 0; source < planner->count; source++) {
        struct cut cut = {source, planner->next[source]};
        if (cut.chunk == planner->sources[source].run->count)
            continue;
        bool before = true;
        if (found)
            TRY(ends_before(&before, planner, cut, *first));
        if (before)
            *first = cut;
        found = true;
    }
    planner->next[first->source]++;
    return KEEL_OK;
}

keel_status plan_slices(struct plan *plan, const struct shape *shape, struct pile *pile,
                        const struct part *sources, size_t count, uint64_t stage_bytes)
{
    uint64_t slice_rows = SLICE_ROWS(count);
    uint64_t slice_bytes = SLICE_BYTES(count);
    struct totals left = {0};
    size_t chunks = 0;
    for (size_t i = 0; i < count; i++) {
        totals_add(&left, &sources[i].run->totals);
        chunks += sources[i].run->count;
    }
    uint64_t bytes_left = totals_bytes(&left);
    size_t most = min_u64(left.rows / slice_rows + bytes_left / slice_bytes, chunks) + 1;
    struct planner planner = {shape, sources, count, pile_take(pile, count * sizeof(uint32_t))};
    *plan = (struct plan){.cuts = pile_take(pile, most * sizeof(struct cut))};
    if (!planner.next || !plan->cuts)
        return KEEL_E_MEMORY;
    memset(planner.next, 0, count * sizeof *planner.next);

    uint64_t rows = 0;
    uint64_t bytes = 0;
    uint64_t planned_bytes = 0;
    /* `left` counts from the last cut; what is within a slice of the end needs no more. */
    while ((left.rows > slice_rows || bytes_left > slice_bytes) && chunks-- > 1) {
        struct cut cut = {0, 0};
        TRY(pass_chunk(&cut, &planner));
        rows += summary_at(&planner, cut)->rows;
        bytes += summary_at(&planner, cut)->image_bytes;
        if (rows < slice_rows && bytes < slice_bytes)
            continue;
        plan->cuts[plan->count++] = cut;
        left.rows -= rows;
        bytes_left -= bytes;
        planned_bytes += bytes;
        rows = bytes = 0;
        if (planned_bytes >= stage_bytes && bytes_left >= stage_bytes / 4)
            return KEEL_OK;
    }
    plan->cuts[plan->count++] = (struct cut){0, 0};
    plan->whole = true;
    return KEEL_OK;
}
