#include "spine/stream/rewrite.h"

#include "spine/chunk/paging.h"
#include "spine/stream/merge_two_way.h"

/* Past this, the rows that refer to composed diffs are written out, so that those can be freed. */
enum {
    COMPOSED_BYTES = 1024 * 1024
};

enum {
    BUFFER_WORDS = 512
};

/* Sizes the buffers once, so that they do not grow in steps. */
static keel_status reserve(struct merge_stream *stream, struct encoder *encoder,
                           struct scratch *scratch)
{
    size_t window = WINDOW_ROWS + WINDOW_ROWS / 8;
    TRY(scratch_expect(scratch, stream->rows_left * stream->shape->fields * sizeof(uint64_t)));
    TRY(rows_reserve(&encoder->rows, scratch, min_u64(stream->rows_left, 2 * window)));
    if (stream->heap_count < 2)
        return KEEL_OK;
    TRY(rows_reserve(&stream->window, scratch, min_u64(stream->rows_left, window)));
    return sorter_reserve(&stream->consolidator.sorter, scratch,
                          min_u64(stream->rows_left, window));
}

static keel_status pump(struct rewrite *rewrite, struct merge_stream *stream,
                        struct encoder *encoder)
{
    double share = rewrite->spilling_share;
    for (bool two_way = rewrite->reuse; merge_stream_peek(stream);) {
        struct chunk *whole = NULL;
        stream->pages = encoder->leaf_rows != 0 || share != 0;
        two_way &= !stream->pages;
        if (rewrite->reuse)
            TRY(merge_stream_reuse(&whole, stream));
        if (whole) {
            rewrite->reused_chunks++;
            TRY(encoder_reuse(encoder, whole));
            continue;
        }
        if (two_way)
            TRY(merge_two_way(&two_way, stream, encoder));
        if (two_way)
            continue;
        if (encoder->rows.capacity == 0)
            TRY(reserve(stream, encoder, encoder->chunks.scratch));
        size_t first = encoder->rows.count;
        uint64_t rows_left = stream->rows_left;
        TRY(merge_stream_next(stream, &encoder->rows, WINDOW_ROWS));
        if (rewrite->expiry)
            TRY(expiry_apply(rewrite->expiry, &encoder->rows, first,
                             encoder->chunks.scratch->payer));
        if (rewrite->is_slice)
            SEAM_ALTER(&encoder->rows, first);
        if (share != 0 &&
            (double)encoder->rows.count > share * (double)(rows_left - stream->rows_left))
            encoder_aim_at_file(encoder);
        share = 0;
        bool flush = stream->consolidator.composed.allocated_bytes > COMPOSED_BYTES;
        TRY(encoder_drain(encoder, flush));
        if (flush)
            merge_stream_clear(stream);
    }
    return encoder_drain(encoder, true);
}

static uint32_t end_chunk(const struct source *source)
{
    return source->end.chunk + (source->end.row != 0);
}

/* Asks for a source's chunks, and for a slice as many again, which the next one will need. */
static void borrow_source(const struct source *source, bool is_slice)
{
    uint32_t end = end_chunk(source);
    size_t more = is_slice ? end - source->at.chunk : 0;
    for (size_t c = source->at.chunk; c < min_size(end + more, source->run->count); c++)
        chunk_borrow(source->run->entries[c].chunk);
}

static keel_status verify_source(struct loans *loans, const struct shape *shape,
                                 const struct source *source)
{
    const struct column *image = NULL;
    for (uint32_t c = source->at.chunk; c < end_chunk(source); c++)
        TRY(chunk_open_verified(&image, loans, shape, source->run->entries[c].chunk));
    return KEEL_OK;
}

static bool reads_files(const struct source *source)
{
    return source->run->totals.file_bytes != 0 && position_before(source->at, source->end);
}

static keel_status merge(struct run **run, struct rewrite *rewrite, struct loans *loans,
                         struct scratch *scratch)
{
    struct merge_stream stream;
    TRY(merge_stream_init(&stream, rewrite->shape, scratch, loans, &rewrite->selection,
                          rewrite->source_count));
    stream.reuse = rewrite->reuse;
    stream.drops_markers = rewrite->expiry != NULL;
    TRY(merge_stream_start(&stream, rewrite->sources, rewrite->source_count));
    rewrite->input_rows = stream.rows_left;

    struct encoder encoder;
    encoder_init(&encoder, rewrite->shape, scratch, max_u64(rewrite->run_rows, stream.rows_left),
                 rewrite->probed);
    if (rewrite->for_file)
        encoder_aim_at_file(&encoder);
    encoder.chunks.probed &= !rewrite->is_part;
    encoder.place = rewrite->place;
    encoder.context = rewrite->context;
    keel_status status = pump(rewrite, &stream, &encoder);
    rewrite->wraps = stream.consolidator.wraps;
    merge_stream_clear(&stream);
    return chunks_finish(run, &encoder.chunks, rewrite->shape, status);
}

/* All the reads are started before any is waited for. The decoded images are all kept to the end,
 * which is why a large merge comes in slices. */
static keel_status merge_files(struct run **run, struct rewrite *rewrite, struct scratch *scratch)
{
    SCOPED_LOANS(loans);
    loans.is_pass = true;
    size_t count = rewrite->source_count;
    struct source *sources = scratch_take(scratch, count * sizeof *sources);
    if (!sources)
        return KEEL_E_MEMORY;
    memcpy(sources, rewrite->sources, count * sizeof *sources);
    for (size_t i = 0; i < count; i++)
        if (reads_files(&sources[i]))
            borrow_source(&sources[i], rewrite->is_slice);
    for (size_t i = 0; i < count; i++)
        if (reads_files(&sources[i]))
            TRY(verify_source(&loans, rewrite->shape, &sources[i]));
    keel_status status = merge(run, rewrite, &loans, scratch);
    for (size_t i = 0; i < count; i++)
        for (uint32_t c = sources[i].at.chunk; c < sources[i].end.chunk; c++)
            chunk_give_back(sources[i].run->entries[c].chunk);
    return status;
}

keel_status rewrite_run(struct run **run, struct rewrite *rewrite, struct scratch *scratch)
{
    *run = NULL;
    for (size_t i = 0; i < rewrite->source_count; i++)
        if (reads_files(&rewrite->sources[i]))
            return merge_files(run, rewrite, scratch);
    SCOPED_LOANS(none);
    return merge(run, rewrite, &none, scratch);
}

static keel_status rewrite_cut_chunk(struct chunks *chunks, struct rewrite *cuts,
                                     const struct run *run, struct run_range range)
{
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, chunks->scratch->payer, buffer, sizeof buffer);
    struct rewrite rewrite = {.shape = cuts->shape,
                              .sources =
                                  &(struct source){.run = run, .at = range.at, .end = range.end},
                              .source_count = 1,
                              .run_rows = run->totals.rows,
                              .probed = run->hashed,
                              .for_file = chunk_root(run->entries[range.at.chunk].chunk) != NULL,
                              .is_part = true,
                              .place = cuts->place,
                              .context = cuts->context};
    struct run *cut = NULL;
    keel_status status = rewrite_run(&cut, &rewrite, &scratch);
    scratch_clear(&scratch);
    cuts->input_rows += rewrite.input_rows;
    if (cut)
        status = chunks_share(chunks, cut, 0, cut->count);
    run_release(cut);
    return status;
}

keel_status rewrite_keep(struct chunks *chunks, struct rewrite *cuts, const struct run *run,
                         struct run_range range)
{
    if (range.at.row != 0 && range.at.chunk < range.end.chunk) {
        struct position next = {range.at.chunk + 1, 0};
        TRY(rewrite_cut_chunk(chunks, cuts, run, (struct run_range){range.at, next}));
        range.at = next;
    }
    if (range.at.chunk < range.end.chunk) {
        TRY(chunks_share(chunks, run, range.at.chunk, range.end.chunk));
        range.at = (struct position){range.end.chunk, 0};
    }
    return run_range_is_empty(range) ? KEEL_OK : rewrite_cut_chunk(chunks, cuts, run, range);
}
