#include "spine/merge/plan.h"

enum {
    SMALL_MERGE_SLICES = 40,
    PIECES_PER_SLICE = 16
};

struct planner {
    const struct shape *shape;
    const struct part *sources;
    size_t count;
    uint32_t piece_rows;
    struct position *next; /* For each source, where its next piece starts. */
};

static const struct run *run_of(const struct planner *planner, struct cut cut)
{
    return planner->sources[cut.source].run;
}

static const struct chunk_summary *summary_at(const struct planner *planner, struct cut cut)
{
    return &run_of(planner, cut)->entries[cut.last.chunk].chunk->summary;
}

/* With whole chunks, rows are read only where the fences tie. */
static keel_status ends_before(bool *before, const struct planner *planner, struct cut a,
                               struct cut b)
{
    const uint64_t *a_fence = summary_at(planner, a)->fence;
    const uint64_t *b_fence = summary_at(planner, b)->fence;
    for (size_t word = 0; planner->piece_rows == CHUNK_MAX_ROWS && word < FENCE_WORDS; word++) {
        *before = a_fence[word] < b_fence[word];
        if (a_fence[word] != b_fence[word])
            return KEEL_OK;
    }
    struct pair a_last;
    struct pair b_last;
    TRY(run_pair(&a_last, planner->shape, run_of(planner, a), a.last));
    TRY(run_pair(&b_last, planner->shape, run_of(planner, b), b.last));
    *before = pair_compare(planner->shape, &a_last, &b_last) < 0;
    return KEEL_OK;
}

/* Passes the piece that ends first, and sets its rows. There is one. */
static keel_status pass_piece(struct cut *first, uint32_t *rows, struct planner *planner)
{
    bool found = false;
    for (uint32_t source = 0; source < planner->count; source++) {
        struct cut cut = {source, planner->next[source]};
        const struct run *run = run_of(planner, cut);
        if (cut.last.chunk == run->count)
            continue;
        cut.last.row = (uint32_t)min_size(cut.last.row + planner->piece_rows,
                                          run->entries[cut.last.chunk].rows) -
                       1;
        bool before = true;
        if (found)
            TRY(ends_before(&before, planner, cut, *first));
        if (before)
            *first = cut;
        found = true;
    }
    struct position *next = &planner->next[first->source];
    *rows = first->last.row + 1 - next->row;
    *next = run_position(run_of(planner, *first), next->chunk, first->last.row + 1);
    return KEEL_OK;
}

keel_status plan_slices(struct plan *plan, const struct shape *shape, struct scratch *scratch,
                        const struct part *sources, size_t count, uint64_t stage_bytes)
{
    uint64_t slice_rows = SLICE_ROWS(count);
    uint64_t slice_bytes = SLICE_BYTES(count);
    struct totals left = {0};
    for (size_t i = 0; i < count; i++)
        totals_add(&left, &sources[i].run->totals);
    uint64_t bytes_left = totals_bytes(&left);
    size_t most = min_u64(left.rows / slice_rows + bytes_left / slice_bytes, left.rows) + 1;
    struct planner planner = {shape, sources, count, CHUNK_MAX_ROWS,
                              scratch_take(scratch, count * sizeof *planner.next)};
    if (count > 2 && most <= SMALL_MERGE_SLICES && left.file_bytes == 0)
        planner.piece_rows = (uint32_t)(slice_rows / PIECES_PER_SLICE + 1);
    *plan = (struct plan){.cuts = scratch_take(scratch, most * sizeof(struct cut))};
    if (!planner.next || !plan->cuts)
        return KEEL_E_MEMORY;
    memset(planner.next, 0, count * sizeof *planner.next);

    uint64_t rows = 0;
    uint64_t bytes = 0;
    uint64_t planned_bytes = 0;
    /* `left` counts from the last cut; what is within a slice of the end needs no more. */
    while (left.rows > slice_rows || bytes_left > slice_bytes) {
        struct cut cut = {0};
        uint32_t piece_rows = 0;
        TRY(pass_piece(&cut, &piece_rows, &planner));
        const struct chunk_summary *summary = summary_at(&planner, cut);
        rows += piece_rows;
        bytes += (uint64_t)summary->image_bytes * piece_rows / summary->rows;
        if (rows == left.rows)
            break;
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
    plan->cuts[plan->count++] = (struct cut){0};
    plan->whole = true;
    return KEEL_OK;
}
