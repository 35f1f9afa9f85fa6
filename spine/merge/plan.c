#include "spine/merge/plan.h"

enum {
    SMALL_MERGE_SLICES = 40,
    PIECES_PER_SLICE = 16,
    RATIO_SAMPLES = 16, /* Of each run. */
    GUESSED_RATIO =
        4, /* For rows that have yet to be compressed. Too low a guess makes small files. */
    SLICES_PER_THREAD = 16,
    MAX_SLICE_DIVISOR = 4, /* Each slice cuts a chunk of each source, and ends with a short one. */
};

static keel_status seek_cut(struct source *sources, size_t count, const struct shape *shape,
                            struct cut cut, bool end)
{
    if (cut.kind == CUT_NONE)
        return KEEL_OK;
    SCOPED_LOANS(loans);
    struct boundary boundary = {.after = cut.kind == CUT_AFTER};
    TRY(run_pair(&boundary.pair, &loans, shape, sources[cut.source].run, cut.row));
    for (size_t i = 0; i < count; i++)
        TRY(run_seek(end ? &sources[i].end : &sources[i].at, shape, sources[i].run, &boundary));
    return KEEL_OK;
}

keel_status sources_narrow(struct source *sources, size_t count, const struct shape *shape,
                           struct key_range range)
{
    TRY(seek_cut(sources, count, shape, range.from, false));
    TRY(seek_cut(sources, count, shape, range.to, true));
    for (size_t i = 0; i < count; i++)
        if (position_before(sources[i].end, sources[i].at))
            return FAIL(KEEL_E_CORRUPT, "a merge cannot advance: its inputs are out of order");
    return KEEL_OK;
}

struct planner {
    const struct shape *shape;
    const struct source *sources;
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
    return &run_of(planner, cut)->entries[cut.row.chunk].chunk->summary;
}

/* With whole chunks, rows are read only where the fences tie. */
static keel_status ends_before(bool *before, const struct planner *planner, struct cut a,
                               struct cut b)
{
    const struct chunk_summary *ours = summary_at(planner, a);
    const struct chunk_summary *theirs = summary_at(planner, b);
    int order = a.row.row + 1 == ours->rows && b.row.row + 1 == theirs->rows
                    ? fence_compare(ours->fence, theirs->fence)
                    : 0;
    *before = order < 0;
    if (order != 0)
        return KEEL_OK;
    SCOPED_LOANS(loans);
    struct pair a_last;
    struct pair b_last;
    TRY(run_pair(&a_last, &loans, planner->shape, run_of(planner, a), a.row));
    TRY(run_pair(&b_last, &loans, planner->shape, run_of(planner, b), b.row));
    *before = pair_compare(planner->shape, &a_last, &b_last) < 0;
    return KEEL_OK;
}

/* Passes the piece that ends first, and sets its rows. There is one. */
static keel_status pass_piece(struct cut *first, uint32_t *rows, struct planner *planner)
{
    bool found = false;
    for (uint32_t source = 0; source < planner->count; source++) {
        struct cut cut = {CUT_AFTER, source, planner->next[source]};
        if (!position_before(cut.row, planner->sources[source].end))
            continue;
        cut.row.row = (uint32_t)min_size(cut.row.row + planner->piece_rows,
                                         source_end_row(&planner->sources[source], cut.row.chunk)) -
                      1;
        bool before = true;
        if (found)
            TRY(ends_before(&before, planner, cut, *first));
        if (before)
            *first = cut;
        found = true;
    }
    struct position *next = &planner->next[first->source];
    run_prefetch(run_of(planner, *first), next->chunk, offsetof(struct chunk, summary.least));
    *rows = first->row.row + 1 - next->row;
    *next = run_position(run_of(planner, *first), next->chunk, first->row.row + 1);
    return KEEL_OK;
}

/* At least what the pieces of a source add up to. */
static uint64_t source_bytes(const struct shape *shape, const struct source *source)
{
    const struct run *run = source->run;
    if (source_rows(source, source->end) == run->totals.rows &&
        (run->totals.file_bytes == 0 || shape->compression == KEEL_COMPRESSION_NONE))
        return totals_bytes(&run->totals);
    uint64_t bytes = 0;
    for (uint32_t c = source->at.chunk; c < source->end.chunk + (source->end.row != 0); c++) {
        uint16_t resident = run->entries[c].resident;
        bytes += resident != 0 && resident != UINT16_MAX
                     ? resident
                     : run->entries[c].chunk->summary.image_bytes;
    }
    return bytes;
}

/* Slices go by the size of images, and stages and files by what is stored. */
static double compression_ratio(const struct source *sources, size_t count)
{
    uint64_t images = 1;
    uint64_t stored = 1;
    for (size_t i = 0; i < count; i++) {
        const struct run *run = sources[i].run;
        for (uint32_t c = 0; c < run->count; c += run->count / RATIO_SAMPLES + 1) {
            uint64_t weight = run->count / RATIO_SAMPLES + 1;
            images += weight * run->entries[c].chunk->summary.image_bytes;
            stored += weight * chunk_stored_bytes(run->entries[c].chunk);
        }
    }
    return (double)images / (double)stored;
}

/* At the end of a stage, each thread waits for about half a slice. */
static unsigned slice_divisor(uint64_t bytes, struct plan_terms terms)
{
    if (terms.workers == 0 || bytes < 2 * SLICE_BYTES(2))
        return 1;
    uint64_t wanted = SLICES_PER_THREAD * ((uint64_t)terms.workers + 1) * SLICE_BYTES(2);
    return (unsigned)min_u64(wanted / min_u64(bytes, terms.stage_bytes) + 1, MAX_SLICE_DIVISOR);
}

keel_status plan_slices(struct plan *plan, const struct shape *shape, struct scratch *scratch,
                        const struct source *sources, size_t count, struct plan_terms terms)
{
    struct planner planner = {shape, sources, count, CHUNK_MAX_ROWS,
                              scratch_take(scratch, count * sizeof *planner.next)};
    if (!planner.next)
        return KEEL_E_MEMORY;
    uint64_t rows_left = 0;
    uint64_t bytes_left = 0;
    bool in_files = false;
    for (size_t i = 0; i < count; i++) {
        planner.next[i] = sources[i].at;
        rows_left += source_rows(&sources[i], sources[i].end);
        bytes_left += source_bytes(shape, &sources[i]);
        in_files |= sources[i].run->totals.file_bytes != 0;
    }
    unsigned divisor = count <= 2 && !in_files ? slice_divisor(bytes_left, terms) : 1;
    uint64_t slice_rows = SLICE_ROWS(count, divisor);
    if (count > 2 && terms.workers == 0 && !in_files)
        slice_rows *= UNSHARED_FACTOR;
    uint64_t slice_bytes =
        min_u64(SLICE_BYTES(count) / divisor, max_u64(terms.file_bytes, SLICE_BYTES(3)));
    size_t most = min_u64(rows_left / slice_rows + bytes_left / slice_bytes, rows_left) + 1;
    if (count > 2 && most <= SMALL_MERGE_SLICES && !in_files)
        planner.piece_rows = (uint32_t)(slice_rows / max_size(count, PIECES_PER_SLICE) + 1);
    *plan = (struct plan){.cuts = scratch_take(scratch, most * sizeof(struct cut))};
    if (!plan->cuts)
        return KEEL_E_MEMORY;

    uint64_t rows = 0;
    uint64_t bytes = 0;
    struct cut cut = {0};
    bool compresses = shape->compression != KEEL_COMPRESSION_NONE && terms.file_bytes != UINT64_MAX;
    double ratio = in_files ? compression_ratio(sources, count) : (compresses ? GUESSED_RATIO : 1);
    /* What is left counts from the last cut; what is within a slice of the end needs no more. */
    while (rows_left > slice_rows || bytes_left > slice_bytes) {
        struct cut previous = cut;
        uint32_t piece_rows = 0;
        TRY(pass_piece(&cut, &piece_rows, &planner));
        const struct chunk_summary *summary = summary_at(&planner, cut);
        rows += piece_rows;
        bytes += (uint64_t)summary->image_bytes * piece_rows / summary->rows;
        if (rows == rows_left)
            break;
        /* Where one run is alone, a chunk that is not cut can move by reference. */
        bool alone = previous.kind != CUT_NONE && previous.source == cut.source;
        if ((rows < slice_rows && bytes < slice_bytes) ||
            (alone && cut.row.row + 1 < summary->rows))
            continue;
        plan->cuts[plan->count++] = cut;
        rows_left -= rows;
        bytes_left -= bytes;
        plan->bytes += (uint64_t)((double)bytes / ratio);
        rows = bytes = 0;
        if (plan->bytes >= terms.stage_bytes &&
            (uint64_t)((double)bytes_left / ratio) >= terms.stage_bytes / 4)
            return KEEL_OK;
    }
    plan->cuts[plan->count++] = (struct cut){0};
    plan->bytes += (uint64_t)((double)bytes_left / ratio);
    plan->whole = true;
    return KEEL_OK;
}

keel_status plan_parts(struct plan *plan, const struct shape *shape, struct scratch *scratch,
                       const struct source *sources, size_t count, size_t parts)
{
    struct planner planner = {shape, sources, count, 0,
                              scratch_take(scratch, count * sizeof *planner.next)};
    *plan = (struct plan){.cuts = scratch_take(scratch, parts * sizeof *plan->cuts)};
    if (!planner.next || !plan->cuts)
        return KEEL_E_MEMORY;
    struct totals left = {0};
    for (size_t i = 0; i < count; i++) {
        planner.next[i] = sources[i].at;
        struct totals totals = run_range_totals(shape, sources[i].run, source_range(&sources[i]));
        totals_add(&left, &totals);
    }
    /* A cut may be late by a piece of each source, which together are an eighth of a part. */
    planner.piece_rows =
        (uint32_t)min_u64(left.rows / parts / (8 * (count + 1)) + 1, CHUNK_MAX_ROWS);
    for (uint64_t passed = 0; left.rows != 0 && plan->count + 1 < parts;) {
        struct cut cut = {0};
        uint32_t rows = 0;
        TRY(pass_piece(&cut, &rows, &planner));
        left.rows -= rows;
        passed += chunk_share(shape, summary_at(&planner, cut), rows);
        if ((double)passed * (double)parts >= (double)left.raw_bytes * (double)(plan->count + 1))
            plan->cuts[plan->count++] = cut;
    }
    return KEEL_OK;
}
