#include "spine/waiting.h"

#include "spine/merge/external_merge.h"

enum {
    MERGE_RATIO = 8, /* A run is merged again once those after it hold this many times its rows. */
    SCAN_RATIO = 16, /* To take more of a run than one row in this many, it is better to scan it. */
    BUFFER_WORDS = 1024,
};

static void count_wraps(const struct run_maker *maker, uint64_t wraps)
{
    if (wraps != 0)
        RELAXED_ADD(maker->wraps, wraps);
}

keel_status run_of_rows(struct run **run, const struct run_maker *maker, const struct rows *rows)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, maker->payer, buffer, sizeof buffer);
    struct consolidator consolidator;
    consolidator_init(&consolidator, &scratch);
    struct encoder encoder;
    encoder_init(&encoder, maker->shape, &scratch, rows->count, maker->probed);
    keel_status status = consolidate(&encoder.rows, &consolidator, rows, true);
    if (status == KEEL_OK)
        status = encoder_drain(&encoder, true);
    status = chunks_finish(run, &encoder.chunks, maker->shape, status);
    count_wraps(maker, consolidator.wraps);
    scratch_clear(&consolidator.composed);
    scratch_clear(&scratch);
    return status;
}

enum purpose {
    TO_WAIT,
    TO_SPILL,
    TO_SEAL,
};

static bool is_in_files(const struct run *run)
{
    return run->totals.file_bytes != 0;
}

/* Sources are clipped at `from` and `to`, where they say so. */
static keel_status merge_sources(struct run **run, const struct run_maker *maker,
                                 enum purpose purpose, struct source *sources, size_t count,
                                 struct frontier from, struct frontier to)
{
    bool clipped = false;
    bool external = purpose == TO_SPILL;
    for (size_t i = 0; i < count; i++) {
        clipped |= sources[i].clip_from || sources[i].clip_to;
        external |= is_in_files(sources[i].run);
    }
    if (count == 1 && !clipped && !external) {
        *run = run_retain((struct run *)sources[0].run);
        return KEEL_OK;
    }
    struct rewrite rewrite = {.shape = maker->shape,
                              .selection = {.from = from, .to = to},
                              .sources = sources,
                              .source_count = count,
                              .reuse = !clipped,
                              .probed = maker->probed};
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, maker->payer, buffer, sizeof buffer);
    keel_status status =
        external ? external_merge(run, &rewrite, maker->sink, purpose == TO_SEAL, &scratch)
                 : rewrite_run(run, &rewrite, &scratch);
    scratch_clear(&scratch);
    count_wraps(maker, rewrite.wraps);
    return status;
}

static struct waiting_run waiting_run_of(struct run *run)
{
    struct waiting_run waiting = {.run = run};
    if (run)
        run_times(&waiting.least, &waiting.greatest, run);
    return waiting;
}

static void waiting_run_release(const struct waiting_run *waiting)
{
    run_release(waiting->run);
    time_index_release(waiting->index);
}

static uint64_t rows_left(const struct waiting_run *waiting)
{
    return waiting->run->totals.rows - waiting->gone;
}

static struct source source_left(const struct waiting_run *waiting)
{
    struct source source = source_of(waiting->run, 0);
    source.clip_from = waiting->gone != 0;
    return source;
}

static void recount(struct waiting *waiting)
{
    if (!waiting->sink)
        return;
    size_t bytes = 0;
    for (size_t i = 0; i < waiting->count; i++)
        if (!is_in_files(waiting->runs[i].run))
            bytes += waiting->runs[i].run->totals.memory.capacity;
    placement_count_waiting(waiting->sink, waiting->counted_bytes, bytes);
    waiting->counted_bytes = bytes;
}

static void replace_from(struct waiting *waiting, size_t first, struct run *run)
{
    while (waiting->count > first)
        waiting_run_release(&waiting->runs[--waiting->count]);
    if (run)
        waiting->runs[waiting->count++] = waiting_run_of(run);
    recount(waiting);
}

static keel_status merge_from(struct waiting *waiting, const struct run_maker *maker,
                              enum purpose purpose, size_t first)
{
    struct source sources[MAX_WAITING_RUNS];
    for (size_t i = first; i < waiting->count; i++)
        sources[i - first] = source_left(&waiting->runs[i]);
    struct run *merged = NULL;
    TRY(merge_sources(&merged, maker, purpose, sources, waiting->count - first, maker->lower,
                      frontier_start));
    replace_from(waiting, first, merged);
    return KEEL_OK;
}

static keel_status make_room(struct waiting *waiting, const struct run_maker *maker)
{
    size_t first = MAX_WAITING_RUNS - MERGE_RATIO;
    uint64_t later_rows = 0;
    for (size_t i = MAX_WAITING_RUNS; i-- > 0; later_rows += rows_left(&waiting->runs[i]))
        if (i < first && rows_left(&waiting->runs[i]) * MERGE_RATIO <= later_rows)
            first = i;
    return merge_from(waiting, maker, TO_WAIT, first);
}

keel_status waiting_spill(struct waiting *waiting, const struct run_maker *maker)
{
    if (!maker->sink ||
        !placement_spills_waiting(waiting->sink, &maker->payer.account->arena->allowance,
                                  waiting->counted_bytes))
        return KEEL_OK;
    size_t first = 0;
    while (first < waiting->count && is_in_files(waiting->runs[first].run))
        first++;
    TRY(merge_from(waiting, maker, TO_SPILL, first));
    SEAM_COUNT(batcher_spills, 1);
    if (waiting->counted_bytes != 0) { /* The store is closed. */
        placement_count_waiting(waiting->sink, waiting->counted_bytes, 0);
        waiting->sink = NULL;
    }
    return KEEL_OK;
}

keel_status waiting_add(struct waiting *waiting, const struct run_maker *maker,
                        const struct rows *rows)
{
    if (waiting->count == MAX_WAITING_RUNS)
        TRY(make_room(waiting, maker));
    struct run *run = NULL;
    TRY(run_of_rows(&run, maker, rows));
    replace_from(waiting, waiting->count, run);
    return KEEL_OK;
}

struct waiting *waiting_new(struct payer payer, struct sink *sink)
{
    struct waiting *waiting = block_new(payer, sizeof *waiting);
    if (waiting) {
        waiting->sink = sink;
        waiting->counted_bytes = waiting->count = 0;
    }
    return waiting;
}

struct waiting *waiting_copy(const struct waiting *waiting)
{
    struct waiting *copy =
        waiting_new((struct payer){waiting->block.account, BLOCK_BATCHER}, waiting->sink);
    for (; copy && copy->count < waiting->count; copy->count++) {
        const struct waiting_run *run = &waiting->runs[copy->count];
        copy->runs[copy->count] = *run;
        run_retain(run->run);
        if (run->index)
            block_retain(&run->index->block);
    }
    return copy;
}

void waiting_free(struct waiting *waiting)
{
    if (waiting) {
        replace_from(waiting, 0, NULL);
        block_free(&waiting->block);
    }
}

uint64_t waiting_rows(const struct waiting *waiting)
{
    uint64_t rows = 0;
    for (size_t i = 0; waiting && i < waiting->count; i++)
        rows += rows_left(&waiting->runs[i]);
    return rows;
}

/* The rows of a seal, in push order: some sources, and after them rows that were picked one by one.
 */
struct taking {
    const struct run_maker *maker;
    struct frontier upper;
    struct scratch scratch;
    struct rows picked;
    size_t count;
    struct source sources[MAX_WAITING_RUNS]; /* Each holds a reference. */
};

static keel_status end_picked(struct taking *taking)
{
    struct run *run = NULL;
    if (taking->picked.count != 0)
        TRY(run_of_rows(&run, taking->maker, &taking->picked));
    taking->picked.count = 0;
    if (run)
        taking->sources[taking->count++] = source_of(run, 0);
    return KEEL_OK;
}

static keel_status take_by_scan(struct taking *taking, const struct waiting_run *waiting, bool all)
{
    TRY(end_picked(taking));
    run_retain(waiting->run);
    taking->sources[taking->count] = source_left(waiting);
    taking->sources[taking->count++].clip_to = !all;
    return KEEL_OK;
}

static keel_status pick_row(struct taking *taking, const struct run *run, struct position at)
{
    struct rows *rows = &taking->picked;
    TRY(rows_reserve(rows, &taking->scratch, 1));
    for (unsigned field = 0; field < rows->fields; field++) {
        keel_datum cell = image_cell(run_image(run, at.chunk), field, at.row);
        if (shape_is_bytes(rows->shape, field))
            *rows_append_bytes(rows, field, cell.size) = cell;
        else
            rows_append_constant(rows, field, 1, cell.u64);
    }
    rows->count++;
    return KEEL_OK;
}

/* Where the candidates end in the index. */
static uint64_t end_of_candidates(const struct taking *taking, const struct waiting_run *waiting)
{
    const struct time_index *index = waiting->index;
    uint64_t first = waiting->passed;
    uint64_t end = waiting->run->totals.rows;
    uint64_t limit = 0;
    if (!time_index_limit(&limit, index, taking->upper))
        return end;
    for (uint64_t step = 1; first < end; step *= 2) {
        uint64_t rank = first + min_u64(step - 1, (end - first) / 2);
        if (time_index_time(index, taking->maker->shape, waiting->run, rank).at[index->coordinate] <
            limit)
            first = rank + 1;
        else
            end = rank;
        step = min_u64(step, end);
    }
    return end;
}

/* Picks the due rows among the candidates, and says what that leaves. */
static keel_status take_by_index(struct waiting_run *after, struct taking *taking, uint64_t end)
{
    const struct time_index *index = after->index;
    const struct shape *shape = taking->maker->shape;
    for (uint64_t rank = after->passed; rank < end; rank++) {
        keel_time time = time_index_time(index, shape, after->run, rank);
        if (time_beyond(&time, taking->upper))
            continue;
        after->passed += after->passed == rank;
        if (time_beyond(&time, taking->maker->lower)) {
            TRY(pick_row(taking, after->run, index->rows[rank]));
            after->gone++;
        }
    }
    if (after->passed < after->run->totals.rows)
        after->least.at[index->coordinate] =
            time_index_time(index, shape, after->run, after->passed).at[index->coordinate];
    return KEEL_OK;
}

static keel_status ensure_index(struct waiting_run *waiting, const struct taking *taking)
{
    if (!waiting->run || waiting->index || time_at_most(&waiting->greatest, &waiting->least))
        return KEEL_OK;
    return time_index_new(&waiting->index, taking->maker->payer, taking->maker->shape, waiting->run,
                          taking->upper);
}

static keel_status rewrite_rest(struct waiting_run *after, const struct taking *taking,
                                const struct run *run)
{
    struct source source = source_of(run, 0);
    source.clip_from = true;
    *after = (struct waiting_run){0};
    TRY(merge_sources(&after->run, taking->maker, TO_WAIT, &source, 1, taking->upper,
                      frontier_start));
    *after = waiting_run_of(after->run);
    return ensure_index(after, taking);
}

/* Sets what becomes of a run that has rows before the seal's frontier, and may have later ones. */
static keel_status take_from(struct waiting_run *after, struct taking *taking,
                             const struct waiting_run *waiting)
{
    *after = (struct waiting_run){0};
    if (!time_beyond(&waiting->greatest, taking->upper))
        return take_by_scan(taking, waiting, true);
    uint64_t rows = waiting->run->totals.rows;
    uint64_t end = waiting->index ? end_of_candidates(taking, waiting) : rows;
    if (!waiting->index ||
        (end - waiting->passed > rows / SCAN_RATIO && end - waiting->passed > WINDOW_ROWS)) {
        TRY(take_by_scan(taking, waiting, false));
        return rewrite_rest(after, taking, waiting->run);
    }
    *after = *waiting;
    TRY(take_by_index(after, taking, end));
    return 2 * after->gone >= rows ? rewrite_rest(after, taking, waiting->run) : KEEL_OK;
}

static keel_status take_all(struct run **ready, struct split *split, struct waiting *waiting,
                            struct taking *taking)
{
    for (size_t i = 0; i < waiting->count; i++) {
        struct waiting_run *run = &waiting->runs[i];
        if (time_beyond(&run->least, taking->upper)) {
            /* An index is half as large as narrow rows, so one in files waits until it is cut. */
            TRY(is_in_files(run->run) ? KEEL_OK : ensure_index(run, taking));
            continue;
        }
        struct run_change *change = &split->changes[split->count++];
        change->position = i;
        TRY(take_from(&change->after, taking, run));
    }
    TRY(end_picked(taking));
    return taking->count != 0 ? merge_sources(ready, taking->maker, TO_SEAL, taking->sources,
                                              taking->count, taking->maker->lower, taking->upper)
                              : KEEL_OK;
}

keel_status waiting_split(struct run **ready, struct split *split, struct waiting *waiting,
                          const struct run_maker *maker, struct frontier upper)
{
    uint64_t buffer[BUFFER_WORDS / 4];
    struct taking taking;
    taking.maker = maker;
    taking.upper = upper;
    taking.count = split->count = 0;
    scratch_init(&taking.scratch, maker->payer, buffer, sizeof buffer);
    rows_init(&taking.picked, maker->shape, 0);
    keel_status status = take_all(ready, split, waiting, &taking);
    while (taking.count > 0)
        run_release((struct run *)taking.sources[--taking.count].run);
    scratch_clear(&taking.scratch);
    return status;
}

void waiting_commit(struct waiting *waiting, const struct split *split)
{
    bool emptied = false;
    for (const struct run_change *change = split->changes; change < split->changes + split->count;
         change++) {
        struct waiting_run *run = &waiting->runs[change->position];
        if (change->after.run != run->run)
            waiting_run_release(run);
        *run = change->after;
        emptied |= !run->run;
    }
    size_t count = emptied ? 0 : waiting->count;
    for (size_t i = count; i < waiting->count; i++)
        if (waiting->runs[i].run)
            waiting->runs[count++] = waiting->runs[i];
    waiting->count = count;
    recount(waiting);
}

static void take_back(struct block *block)
{
    block_end_lease(block);
    block_set_state(block, BLOCK_BATCHER);
}

void waiting_abandon(struct waiting *waiting, const struct split *split)
{
    for (const struct run_change *change = split->changes; change < split->changes + split->count;
         change++) {
        struct run *run = waiting->runs[change->position].run;
        if (change->after.run != run)
            waiting_run_release(&change->after);
        /* What the batch shared with the batcher was leased and settled with it. */
        for (uint32_t chunk = 0; chunk < run->count; chunk++)
            take_back(&run->entries[chunk].chunk->block);
        take_back(&run->block);
        run->new_chunks = (struct row_range){0, run->count};
    }
}
