#include "spine/merge/external_merge.h"

#include "spine/merge/plan.h"

enum {
    BUFFER_WORDS = 1024,
    /* A run that is only merged again need not be cut as finely. */
    UNSEARCHED_FILE_RATIO = 16,
};

struct writer {
    struct sink *sink;
    const struct shape *shape;
    struct payer payer;
    bool searched;
    uint64_t file_bytes;
    struct file *file; /* The one that is being written, or NULL. */
};

static keel_status end_file(struct writer *writer, keel_status status)
{
    if (writer->file && status == KEEL_OK)
        status = writer->file->ops->finish(writer->file);
    file_release(writer->file);
    writer->file = NULL;
    return status;
}

/* Leaves no file if there is no store to make one in. */
static keel_status start_file(struct writer *writer)
{
    keel_status status = writer->sink
                             ? writer->sink->create(&writer->file, writer->sink, writer->file_bytes)
                             : KEEL_OK;
    if (status != KEEL_E_CLOSED)
        return status;
    writer->sink = NULL;
    return KEEL_OK;
}

static keel_status write_chunk(struct chunk **copy, struct writer *writer, struct chunk *chunk)
{
    struct file *file = writer->file;
    if (writer->searched)
        return chunk_copy(copy, writer->payer, writer->shape, chunk, file);
    struct extent extent; /* Not compressed, since a time index reads it in any order. */
    TRY(file->ops->append(&extent, file,
                          stored_as_it_is(chunk_peek(chunk), chunk->summary.image_bytes)));
    *copy = chunk_in_file(writer->payer, &chunk->summary, file, extent, NULL);
    return *copy ? KEEL_OK : KEEL_E_MEMORY;
}

static keel_status place(struct chunk **chunk, void *context)
{
    struct writer *writer = context;
    struct chunk *copy = NULL;
    bool moves = !(*chunk)->file || (writer->searched && writer->shape->compression != 0);
    if (moves && !writer->file)
        TRY(start_file(writer));
    if (moves && writer->file)
        TRY(write_chunk(&copy, writer, *chunk));
    else if ((*chunk)->file && writer->searched && !chunk_key_index(*chunk))
        TRY(chunk_add_index(&copy, writer->payer, writer->shape, *chunk));
    if (copy) {
        chunk_release(*chunk);
        *chunk = copy;
    }
    bool full = writer->file && RELAXED_LOAD(&writer->file->bytes) >= writer->file_bytes;
    return full ? end_file(writer, KEEL_OK) : KEEL_OK;
}

static keel_status merge_slice(struct chunks *chunks, struct rewrite *whole, struct key_range range,
                               struct scratch *scratch)
{
    struct rewrite slice = *whole;
    size_t bytes = whole->source_count * sizeof *whole->sources;
    if (!(slice.sources = scratch_take(scratch, bytes)))
        return KEEL_E_MEMORY;
    memcpy(slice.sources, whole->sources, bytes);
    TRY(sources_narrow(slice.sources, slice.source_count, slice.shape, range));
    struct run *run = NULL;
    TRY(rewrite_run(&run, &slice, scratch));
    whole->wraps += slice.wraps;
    keel_status status = run ? chunks_share(chunks, run, 0, run->count) : KEEL_OK;
    run_release(run);
    return status;
}

/* A slice reads the chunk at its ends in every source, so it takes one of the plan's for each. */
static keel_status merge_slices(struct chunks *chunks, struct rewrite *rewrite)
{
    struct plan plan;
    TRY(plan_slices(&plan, rewrite->shape, chunks->scratch, rewrite->sources, rewrite->source_count,
                    (struct plan_terms){UINT64_MAX, UINT64_MAX, 0}));
    struct key_range range = {0};
    for (size_t done = 0; done < plan.count; range.from = range.to) {
        done = min_size(done + rewrite->source_count, plan.count);
        range.to = plan.cuts[done - 1];
        uint64_t buffer[BUFFER_WORDS];
        struct scratch scratch;
        scratch_init(&scratch, chunks->scratch->payer, buffer, sizeof buffer);
        keel_status status = merge_slice(chunks, rewrite, range, &scratch);
        scratch_clear(&scratch);
        TRY(status);
    }
    return KEEL_OK;
}

keel_status external_merge(struct run **run, struct rewrite *rewrite, struct sink *sink,
                           bool searched, struct scratch *scratch)
{
    struct totals totals = {0};
    for (size_t i = 0; i < rewrite->source_count; i++)
        totals_add(&totals, &rewrite->sources[i].run->totals);
    uint64_t least = searched ? 0 : UNSEARCHED_FILE_RATIO * placement_file_bytes(0, 0);
    struct writer writer = {sink, rewrite->shape, scratch->payer, searched,
                            .file_bytes =
                                max_u64(placement_file_bytes(totals_bytes(&totals), 0), least)};
    rewrite->run_rows = totals.rows;
    rewrite->for_file = sink != NULL;
    rewrite->is_part = true;
    rewrite->place = place;
    rewrite->context = &writer;
    struct chunks chunks = {.scratch = scratch};
    keel_status status = end_file(&writer, merge_slices(&chunks, rewrite));
    rewrite->context = NULL;
    return chunks_finish(run, &chunks, rewrite->shape, status);
}
