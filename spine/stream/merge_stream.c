#include "spine/stream/merge_stream.h"

#include "spine/stream/decode.h"

enum {
    LOOKAHEAD_ROWS = 512, /* A smaller window follows a seek, and may be the last. */
    DIRECT_ROWS = 128,    /* So many of one source are worth a window of their own. */
};

keel_status merge_stream_init(struct merge_stream *stream, const struct shape *shape,
                              struct scratch *scratch, struct loans *loans,
                              const struct selection *selection, size_t capacity)
{
    stream->shape = shape;
    stream->selection = selection;
    stream->loans = loans;
    stream->source_count = stream->heap_count = 0;
    stream->capacity = capacity;
    stream->rows_left = 0;
    stream->reuse = stream->pages = stream->drops_markers = false;
    stream->ahead.count = 0;
    rows_init(&stream->window, shape, shape->ordered ? EXTRA_FIELDS : 0);
    consolidator_init(&stream->consolidator, scratch);
    stream->consolidator.sorter.ahead = &stream->ahead;
    stream->heap = scratch_take(scratch, (3 * capacity + 1) * sizeof *stream->heap);
    return stream->heap ? KEEL_OK : KEEL_E_MEMORY;
}

void merge_stream_clear(struct merge_stream *stream)
{
    scratch_clear(&stream->consolidator.composed);
}

/* A source's head is in its current chunk, and an offer may have opened the next. */
void merge_stream_mark_loans(const struct merge_stream *stream)
{
    for (size_t i = 0; i < stream->source_count; i++) {
        const struct run *run = stream->sources[i].run;
        size_t first = stream->sources[i].at.chunk;
        for (size_t chunk = first; chunk < min_size(first + 2, run->count); chunk++)
            loans_mark_chunk(stream->loans, run->entries[chunk].chunk);
    }
}

static bool heap_less(const struct merge_stream *stream, uint32_t a, uint32_t b)
{
    int order = pair_compare(stream->shape, &stream->sources[a].head, &stream->sources[b].head);
    return order != 0 ? order < 0 : a < b;
}

static uint32_t heap_pop(struct merge_stream *stream)
{
    uint32_t *heap = stream->heap;
    uint32_t least = heap[0];
    uint32_t moved = heap[--stream->heap_count];
    size_t at = 0;
    for (size_t child = 1; child < stream->heap_count; at = child, child = 2 * at + 1) {
        child += child + 1 < stream->heap_count && heap_less(stream, heap[child + 1], heap[child]);
        if (!heap_less(stream, heap[child], moved))
            break;
        heap[at] = heap[child];
    }
    heap[at] = moved;
    return least;
}

/* Does nothing for a source with no rows left. */
static keel_status heap_push(struct merge_stream *stream, uint32_t index)
{
    struct source *source = &stream->sources[index];
    if (!position_before(source->at, source->end))
        return KEEL_OK;
    TRY(run_pair(&source->head, stream->loans, stream->shape, source->run, source->at));
    size_t at = stream->heap_count++;
    for (; at > 0 && heap_less(stream, index, stream->heap[(at - 1) / 2]); at = (at - 1) / 2)
        stream->heap[at] = stream->heap[(at - 1) / 2];
    stream->heap[at] = index;
    return KEEL_OK;
}

keel_status merge_stream_start(struct merge_stream *stream, struct source *sources, size_t count)
{
    stream->sources = sources;
    stream->source_count = count;
    stream->interleaved = stream->reused_last = false;
    stream->heap_count = 0;
    stream->rows_left = 0;
    for (uint32_t i = 0; i < count; i++) {
        if (position_before(sources[i].at, sources[i].end))
            stream->rows_left += source_rows(&sources[i], sources[i].end);
        sources[i].fetched = 0;
        sources[i].last_share = 0;
        TRY(heap_push(stream, i));
    }
    return KEEL_OK;
}

keel_status merge_stream_moved(struct merge_stream *stream, size_t rows)
{
    size_t count = stream->heap_count;
    uint32_t *moved = memcpy(stream->heap + stream->capacity, stream->heap, count * sizeof *moved);
    stream->rows_left -= rows;
    stream->reused_last = false;
    stream->heap_count = 0;
    for (size_t i = 0; i < count; i++)
        TRY(heap_push(stream, moved[i]));
    return KEEL_OK;
}

/* Whether a chunk, read alone, is already sorted and consolidated at the advanced times. */
static bool stands_alone(const struct merge_stream *stream, const struct chunk_summary *summary)
{
    return summary->repeats == 0 || time_at_most(&stream->selection->floor, &summary->least);
}

static bool is_half_full(const struct chunk *chunk)
{
    return chunk->summary.image_bytes >= CHUNK_IMAGE_BYTES / 2 ||
           chunk->summary.rows >= SEAM_LIMIT(chunk_rows, CHUNK_MAX_ROWS) / 2;
}

/* Whether the source is at a whole chunk that is worth keeping, if nothing overlaps it. A small one
 * is if it lies between others that are kept, since there is nothing to fill it with. */
static bool at_reusable_chunk(const struct merge_stream *stream, const struct source *source)
{
    const struct run *run = source->run;
    uint32_t chunk = source->at.chunk;
    if (source->at.row != 0 || chunk == source->end.chunk || block_is_embedded(&run->block) ||
        (stream->pages && run->entries[chunk].resident))
        return false;
    const struct chunk_summary *summary = &run->entries[chunk].chunk->summary;
    if (stream->drops_markers && summary->retractions != 0 &&
        time_at_most(&summary->least, &stream->selection->floor))
        return false;
    return (is_half_full(run->entries[chunk].chunk) ||
            (stream->reused_last && chunk + 1 < run->count &&
             is_half_full(run->entries[chunk + 1].chunk))) &&
           stands_alone(stream, summary);
}

/* Whether every other source starts after `pair`. */
static bool others_follow(const struct merge_stream *stream, const struct pair *pair)
{
    for (size_t child = 1; child <= 2 && child < stream->heap_count; child++)
        if (pair_compare(stream->shape, &stream->sources[stream->heap[child]].head, pair) <= 0)
            return false;
    return true;
}

keel_status merge_stream_reuse(struct chunk **chunk, struct merge_stream *stream)
{
    *chunk = NULL;
    struct source *source = &stream->sources[stream->heap[0]];
    if (!at_reusable_chunk(stream, source))
        return KEEL_OK;
    struct pair last;
    TRY(run_last_pair(&last, stream->loans, stream->shape, source->run, source->at.chunk));
    if (!others_follow(stream, &last))
        return KEEL_OK;
    struct position next = {source->at.chunk + 1, 0};
    if (position_before(next, source->end)) {
        struct pair first;
        TRY(run_pair(&first, stream->loans, stream->shape, source->run, next));
        if (pair_compare(stream->shape, &first, &last) == 0)
            return KEEL_OK;
    }
    *chunk = source->run->entries[source->at.chunk].chunk;
    stream->rows_left -= source_rows(source, next);
    stream->reused_last = true;
    source->at = next;
    return heap_push(stream, heap_pop(stream));
}

/* A window being chosen: the rows of `members` up to `pivot`, or all their rows if it is unbounded.
 */
struct choice {
    uint32_t *members;
    size_t count;
    size_t rows_wanted;
    size_t rows_offered;
    bool bounded;
    struct pair pivot;
    struct pair reach; /* While unbounded, the greatest pair that members offer. */
};

/* A source's share of a window, so that all would end at about the same key. That is its share of
 * the rows that are left, unless windows came out small and it gave more: a small run may be dense
 * in one place. */
static size_t fair_share(const struct merge_stream *stream, const struct source *source,
                         size_t rows)
{
    double share = (double)source_rows(source, source->end) / (double)(stream->rows_left + 1);
    if (source->last_share > share)
        share = (share + source->last_share) / 2;
    return max_size((size_t)(share * (double)rows), rows / 64) + 1;
}

/* Sets `stop` one past the last of up to `*rows` rows, and reads that row. An offer stays in one
 * chunk, so that the next can be reused, unless the sources are interleaved anyway. */
static keel_status offer_rows(struct pair *last, size_t *rows, const struct merge_stream *stream,
                              struct source *source)
{
    struct position from = source->at;
    size_t skipped = source_end_row(source, from.chunk) - from.row;
    struct position next = {from.chunk + 1, 0};
    if (*rows > skipped && stream->interleaved && position_before(next, source->end))
        from = next;
    else
        skipped = 0;
    size_t taken = min_size(*rows - skipped, source_end_row(source, from.chunk) - from.row);
    *rows = skipped + taken;
    source->stop = (struct position){from.chunk, from.row + (uint32_t)taken};
    return run_pair(last, stream->loans, stream->shape, source->run,
                    (struct position){from.chunk, source->stop.row - 1});
}

/* The least source offers its share of the window, or all of it if no other is near. Unless that is
 * all it has, the window cannot pass the last row offered. */
static keel_status admit(struct choice *choice, struct merge_stream *stream)
{
    const struct shape *shape = stream->shape;
    struct source *source = &stream->sources[stream->heap[0]];
    size_t offer = choice->rows_wanted;
    struct pair last;
    bool alone = choice->count == 0 && !stream->interleaved;
    if (alone) {
        TRY(offer_rows(&last, &offer, stream, source));
        alone = others_follow(stream, &last);
    }
    if (!alone) {
        offer = fair_share(stream, source, choice->rows_wanted);
        TRY(offer_rows(&last, &offer, stream, source));
    }
    bool all = !position_before(run_position(source->run, source->stop.chunk, source->stop.row),
                                source->end);
    choice->rows_offered += offer;
    if (choice->rows_offered > 2 * choice->rows_wanted) { /* Full: admit only ties from now on. */
        last = source->head;
        all = false;
    }
    if (!all && (!choice->bounded || pair_compare(shape, &last, &choice->pivot) < 0)) {
        choice->pivot = last;
        choice->bounded = true;
    }
    if (!choice->bounded && (choice->count == 0 || pair_compare(shape, &last, &choice->reach) > 0))
        choice->reach = last;

    uint32_t index = heap_pop(stream);
    size_t at = choice->count++;
    for (; at > 0 && choice->members[at - 1] > index; at--)
        choice->members[at] = choice->members[at - 1];
    choice->members[at] = index;
    return KEEL_OK;
}

/* Whether all that is left makes one small window, and has no chunk that is worth keeping. */
static bool is_last_of_few(const struct merge_stream *stream, size_t rows)
{
    size_t few = min_size(DIRECT_ROWS, SEAM_LIMIT(chunk_rows, CHUNK_MAX_ROWS) / 2);
    return stream->rows_left < min_size(rows, few) && stream->shape->bytes_fields == 0 &&
           stream->source_count <= DIRECT_ROWS;
}

static void admit_all(struct choice *choice, struct merge_stream *stream)
{
    for (uint32_t i = 0; i < stream->source_count; i++)
        if (position_before(stream->sources[i].at, stream->sources[i].end))
            choice->members[choice->count++] = i;
    stream->heap_count = 0;
}

static bool admits_next(const struct choice *choice, const struct merge_stream *stream)
{
    const struct pair *next = merge_stream_peek(stream);
    if (!next)
        return false;
    if (choice->bounded)
        return pair_compare(stream->shape, next, &choice->pivot) <= 0;
    /* Rows that no others overlap need no sorting. */
    bool apart = (choice->count == 1 && choice->rows_offered >= DIRECT_ROWS) ||
                 (stream->reuse && at_reusable_chunk(stream, &stream->sources[stream->heap[0]]));
    return !apart || pair_compare(stream->shape, next, &choice->reach) <= 0;
}

/* Moves `stop` from the end of the source's offer to its first row past `pivot`. Its first row is
 * known not to be, so every window makes progress. */
static keel_status find_stop(struct source *source, const struct merge_stream *stream,
                             const struct pair *pivot)
{
    const struct shape *shape = stream->shape;
    const struct boundary boundary = {*pivot, .after = true};
    uint32_t chunk = source->at.chunk;
    struct position offered = source->stop;
    struct row_range range = {source->at.row + 1,
                              chunk == offered.chunk ? offered.row : source_end_row(source, chunk)};
    for (;;) {
        const struct column *image = NULL;
        TRY(chunk_open_rows(&image, stream->loans, shape, source->run->entries[chunk].chunk,
                            range));
        uint32_t row = image_seek(shape, image, range, &boundary);
        source->stop = run_position(source->run, chunk, row);
        if (row < range.end || !position_before(source->stop, source->end))
            return KEEL_OK;
        struct pair next; /* The pivot's history may go on past the offer. */
        TRY(run_pair(&next, stream->loans, shape, source->run, source->stop));
        if (!boundary_follows(shape, &boundary, &next))
            return KEEL_OK;
        chunk = source->stop.chunk;
        range = (struct row_range){source->stop.row + 1, position_before(source->stop, offered)
                                                             ? offered.row
                                                             : source_end_row(source, chunk)};
    }
}

static keel_status load_source(struct rows *out, struct merge_stream *stream, struct source *source)
{
    while (position_before(source->at, source->stop)) {
        uint32_t chunk = source->at.chunk;
        uint32_t end =
            chunk == source->stop.chunk ? source->stop.row : source_end_row(source, chunk);
        TRY(decode_rows(out, stream->loans, stream->selection, source, chunk,
                        (struct row_range){source->at.row, end}));
        source->at = run_position(source->run, chunk, end);
    }
    return KEEL_OK;
}

/* Which keys the rows have is not known until they are read, so this goes by their share. */
static void look_ahead_at_groups(struct lookahead *ahead, const struct column *image, uint32_t rows,
                                 struct row_range range)
{
    enum {
        SPARE_KEYS = 16
    };
    struct stored_keys keys = image_keys(image, rows);
    uint32_t first = range.first * keys.count / rows;
    uint32_t end = (uint32_t)min_size(range.end * keys.count / rows + SPARE_KEYS, keys.count);
    lookahead_add(ahead, column_extent(image, keys.column, first, end - first));
    lookahead_add(ahead, (struct byte_range){(const char *)(keys.starts + first),
                                             (const char *)(keys.starts + end)});
}

void merge_stream_look_ahead(struct merge_stream *stream, struct source *source, size_t rows)
{
    const struct run *run = source->run;
    uint64_t first = run_rows_before(run, source->at);
    uint64_t end =
        min_u64(first + fair_share(stream, source, rows) + 16, run_rows_before(run, source->end));
    first = max_u64(first, source->fetched);
    source->fetched = max_u64(first, end);
    for (const struct run_entry *entry = &run->entries[source->at.chunk]; first < end; entry++) {
        uint64_t stop = min_u64(end, entry->rows_before + entry->rows);
        const struct column *image = chunk_peek(entry->chunk);
        struct row_range range = {(uint32_t)(first - entry->rows_before),
                                  (uint32_t)(stop - entry->rows_before)};
        if (image && first < stop && image->form == FORM_GROUPED)
            look_ahead_at_groups(&stream->ahead, image, entry->rows, range);
        for (unsigned field = 0; image && first < stop && field < stream->shape->fields; field++) {
            uint64_t value = 0;
            if (!decode_constant(&value, stream->shape, &stream->selection->floor, image,
                                 &entry->chunk->summary, field))
                lookahead_add(&stream->ahead, column_extent(image, &image[field], range.first,
                                                            range.end - range.first));
        }
        first = max_u64(first, stop);
    }
}

keel_status merge_stream_next(struct merge_stream *stream, struct rows *out, size_t rows)
{
    keel_datum least = merge_stream_peek(stream)->key;
    stream->reused_last = false;
    struct choice choice = {.members = stream->heap + stream->capacity, .rows_wanted = rows};
    if (is_last_of_few(stream, rows))
        admit_all(&choice, stream);
    while (choice.count == 0 || admits_next(&choice, stream))
        TRY(admit(&choice, stream));

    size_t total = 0;
    size_t largest = 0;
    for (size_t i = 0; i < choice.count; i++) {
        struct source *source = &stream->sources[choice.members[i]];
        if (choice.bounded)
            TRY(find_stop(source, stream, &choice.pivot));
        else
            source->stop = source->end;
        total += source_rows(source, source->stop);
        largest = max_size(largest, source_rows(source, source->stop));
    }
    stream->interleaved = largest < total - total / 16;
    bool held_back = choice.count > 1 && total < rows / 2;
    for (size_t i = 0; total != stream->rows_left && i < choice.count; i++) {
        struct source *source = &stream->sources[choice.members[i]];
        bool dense = held_back || source->last_share != 0;
        source->last_share = dense ? (float)source_rows(source, source->stop) / (float)total : 0;
    }
    stream->ahead.count = 0;
    stream->rows_left -= total;
    SEAM_COUNT(rows_streamed, total);

    const struct source *first = &stream->sources[choice.members[0]];
    const struct run_entry *entry = &first->run->entries[first->at.chunk];
    bool direct = choice.count == 1 && first->at.row + total <= entry->rows &&
                  (total == 1 || stands_alone(stream, &entry->chunk->summary));
    struct rows *into = direct ? out : &stream->window;
    stream->window.count = 0;
    into->keys_repeat |= direct;
    TRY(rows_reserve(into, stream->consolidator.scratch, total));
    uint32_t *bounds = choice.members + stream->capacity;
    size_t runs = bounds[0] = 0;
    for (size_t i = 0; i < choice.count; i++) {
        TRY(load_source(into, stream, &stream->sources[choice.members[i]]));
        if (stream->window.count != bounds[runs])
            bounds[++runs] = (uint32_t)stream->window.count;
        if (stream->rows_left == 0)
            continue;
        TRY(heap_push(stream, choice.members[i]));
        if (!direct && rows >= LOOKAHEAD_ROWS)
            merge_stream_look_ahead(stream, &stream->sources[choice.members[i]], rows);
    }
    if (shape_is_bytes(stream->shape, FIELD_KEY))
        stream->window.shared_key_bytes =
            bytes_shared(least, choice.bounded ? choice.pivot.key : choice.reach.key);
    /* Tags cost less than pairs for each level of merging, but much more where they tie. The oldest
     * source is usually the largest, and its chunk is grouped if keys repeat much. */
    bool ties_cost_more =
        largest >= total / 4 && stream->consolidator.sorter.tie_count >= total / 16;
    if ((entry->starts_at == 0 && !ties_cost_more) || total < WINDOW_ROWS / 16)
        return consolidate(out, &stream->consolidator, &stream->window, false);
    return consolidate_runs(out, &stream->consolidator, &stream->window, bounds, runs);
}
