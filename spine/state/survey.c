#include "spine/state/survey.h"

#include "spine/batch/seek.h"
#include "spine/chunk/index.h"

enum {
    PILOT_SAMPLES = 16, /* If a third were dead, all these would live one time in 650. */
    SAMPLES = 64,
    IDLE_SAMPLES = 256,
    DEAD_RATIO = 3, /* A merge is worth it if it drops one part in this many. */
    IDLE_DEAD_RATIO = 16,
    CROSSING_RATIO = 4, /* Of the rows that a merge touches to the dead ones that readers cross. */
    MOVED_CHUNKS = 256, /* Moving this many by reference costs about as much as writing one. */
};

struct surveyor {
    struct survey *survey;
    const struct shape *shape;
    keel_time floor;
    size_t count;
    const struct run *runs[MAX_INPUTS];
    const struct part *oldest;
    uint64_t raw_bytes;
    uint64_t overhead_bytes; /* What any merge costs, for the chunks that it leaves alone. */
};

static const struct chunk_summary *summary_of(const struct run *run, uint32_t chunk)
{
    return &run->entries[chunk].chunk->summary;
}

/* What merging a chunk into the oldest run is sure to drop, or else to put where it promises
 * nothing again. A retraction counts for itself and the row that it meets. */
static uint64_t promise_of(const struct surveyor *surveyor, size_t run, uint32_t chunk)
{
    const struct shape *shape = surveyor->shape;
    const struct chunk_summary *summary = summary_of(surveyor->runs[run], chunk);
    if ((summary->retractions | summary->repeats) == 0)
        return 0;
    if (!time_at_most(&summary->greatest, &surveyor->floor)) {
        surveyor->survey->waits_for_hold |= summary->greatest.at[0] > surveyor->floor.at[0];
        return 0;
    }
    uint32_t rows = time_at_most(&summary->greatest, &summary->least) ? 0 : summary->repeats;
    if (run != 0)
        rows += 2 * summary->retractions;
    else
        rows += shape_has_delete_markers(shape) ? summary->retractions
                                                : (uint32_t)min_size(rows, summary->retractions);
    return chunk_share(shape, summary, rows);
}

struct estimate {
    uint64_t cost;
    uint64_t promise;
};

/* Every chunk that the range touches costs, and only those wholly inside it promise. */
static keel_status estimate_range(struct estimate *estimate, const struct surveyor *surveyor,
                                  struct key_range range)
{
    struct source sources[MAX_INPUTS];
    for (size_t i = 0; i < surveyor->count; i++)
        sources[i] = source_of(surveyor->runs[i], 0);
    TRY(sources_narrow(sources, surveyor->count, surveyor->shape, range));
    *estimate = (struct estimate){.cost = surveyor->overhead_bytes};
    for (size_t i = 0; i < surveyor->count; i++) {
        const struct source *source = &sources[i];
        for (struct position at = source->at; position_before(at, source->end);
             at = (struct position){at.chunk + 1, 0}) {
            estimate->cost += chunk_raw_bytes(surveyor->shape, summary_of(source->run, at.chunk));
            if (at.row == 0 && at.chunk < source->end.chunk)
                estimate->promise += promise_of(surveyor, i, at.chunk);
        }
    }
    return KEEL_OK;
}

static void propose(struct survey *survey, struct key_range range, enum charge charge)
{
    survey->worth_merging = true;
    survey->range = range;
    survey->charge = charge;
}

static keel_status survey_crossing(const struct surveyor *surveyor)
{
    struct survey *survey = surveyor->survey;
    struct stretch stretch = survey->crossing;
    uint32_t source = 0;
    while (source < surveyor->count &&
           stretch_tag(surveyor->runs[source]->totals.rows) != stretch.run_tag)
        source++;
    const struct run *run = source < surveyor->count ? surveyor->runs[source] : NULL;
    uint64_t end = stretch.first_row + stretch.rows;
    survey->budget.crossing_price = 0;
    if (!run || stretch.rows == 0 || end > run->totals.rows)
        return KEEL_OK;
    /* The stretch may go on in other runs, as far as this one's neighbouring rows. */
    struct key_range range = {
        {CUT_BEFORE, source, run_position_of(run, stretch.first_row - (stretch.first_row != 0))},
        {CUT_AFTER, source, run_position_of(run, min_u64(end, run->totals.rows - 1))}};
    struct estimate estimate;
    TRY(estimate_range(&estimate, surveyor, range));
    uint64_t price =
        min_u64(estimate.cost / shape_row_bytes(surveyor->shape) / CROSSING_RATIO, UINT32_MAX);
    if (survey->budget.crossed_rows >= price)
        propose(survey, range, CHARGE_READS);
    else
        survey->budget.crossing_price = (uint32_t)price;
    return KEEL_OK;
}

/* Whether one chunk ends before another. A chunk in a file is not read to break a tie. */
static bool ends_before(const struct surveyor *surveyor, struct cut a, struct cut b)
{
    const struct chunk *ours = surveyor->runs[a.source]->entries[a.row.chunk].chunk;
    const struct chunk *theirs = surveyor->runs[b.source]->entries[b.row.chunk].chunk;
    int order = fence_compare(ours->summary.fence, theirs->summary.fence);
    const struct column *our_image = order == 0 ? chunk_peek(ours) : NULL;
    const struct column *their_image = order == 0 ? chunk_peek(theirs) : NULL;
    if (!our_image || !their_image || ours->file || theirs->file)
        return order < 0;
    struct pair our_last = image_pair(our_image, ours->summary.rows - 1);
    struct pair their_last = image_pair(their_image, theirs->summary.rows - 1);
    return pair_compare(surveyor->shape, &our_last, &their_last) < 0;
}

/* The end of the next chunk of all, or CUT_NONE. */
static struct cut next_chunk(const struct surveyor *surveyor, uint32_t *next)
{
    struct cut least = {0};
    for (uint32_t i = 0; i < surveyor->count; i++) {
        struct cut cut = {CUT_AFTER, i, {next[i], 0}};
        if (next[i] < surveyor->runs[i]->count &&
            (least.kind == CUT_NONE || ends_before(surveyor, cut, least)))
            least = cut;
    }
    if (least.kind != CUT_NONE) {
        const struct run *run = surveyor->runs[least.source];
        run_prefetch(run, least.row.chunk, sizeof(struct chunk));
        least.row.row = run->entries[next[least.source]++].rows - 1U;
    }
    return least;
}

/* Chunks whose fences tie may have been taken out of order. */
static keel_status is_reversed(bool *reversed, const struct surveyor *surveyor,
                               struct key_range range)
{
    SCOPED_LOANS(loans);
    struct pair from;
    struct pair to;
    TRY(run_pair(&from, &loans, surveyor->shape, surveyor->runs[range.from.source],
                 range.from.row));
    TRY(run_pair(&to, &loans, surveyor->shape, surveyor->runs[range.to.source], range.to.row));
    *reversed = pair_compare(surveyor->shape, &from, &to) > 0;
    return KEEL_OK;
}

/* Takes the chunks in the order in which they end, and finds the sequence whose promise most
 * exceeds its cost. The first of them may begin long before the others, so it is tried without as
 * well. */
static keel_status survey_ranges(const struct surveyor *surveyor)
{
    uint32_t next[MAX_INPUTS] = {0};
    struct key_range best = {0};
    int64_t best_gain = (int64_t)surveyor->overhead_bytes;
    struct cut first = {0};
    int64_t gain = 0;
    for (struct cut end; (end = next_chunk(surveyor, next)).kind != CUT_NONE;) {
        if (gain <= 0) {
            first = end;
            gain = 0;
        }
        gain += DEAD_RATIO * (int64_t)promise_of(surveyor, end.source, end.row.chunk) -
                (int64_t)chunk_raw_bytes(surveyor->shape,
                                         summary_of(surveyor->runs[end.source], end.row.chunk));
        if (gain > best_gain) {
            best = (struct key_range){first, end};
            best_gain = gain;
        }
    }
    struct key_range tries[] = {best, best};
    tries[0].from = (struct cut){CUT_BEFORE, best.from.source, {best.from.row.chunk, 0}};
    for (size_t i = 0; best.to.kind != CUT_NONE && i < COUNT_OF(tries); i++) {
        bool reversed = false;
        TRY(is_reversed(&reversed, surveyor, tries[i]));
        if (reversed)
            continue;
        struct estimate estimate;
        TRY(estimate_range(&estimate, surveyor, tries[i]));
        if (estimate.promise != 0 && DEAD_RATIO * estimate.promise >= estimate.cost) {
            propose(surveyor->survey, tries[i], CHARGE_NOTHING);
            break;
        }
    }
    return KEEL_OK;
}

enum fate {
    FATE_LIVES,
    FATE_COMPOSES, /* With a later row. Only built-in diffs are then sure to take less room. */
    FATE_DIES,
    FATES
};

struct sampled_row {
    struct pair pair;
    keel_time time; /* Advanced. */
    enum fate fate;
};

static bool is_marker(const struct shape *shape, const struct column *image, uint32_t row)
{
    const keel_diff_type *type = shape->stated.diff;
    return shape_has_delete_markers(shape) &&
           type->is_delete(type->context, image_cell(image, shape->first_diff, row));
}

static keel_time advanced_time(const struct surveyor *surveyor, const struct column *image,
                               uint32_t row)
{
    keel_time time = image_time(surveyor->shape, image, row);
    for (unsigned d = 0; d < KEEL_MAX_TIME_DIMS; d++)
        time.at[d] = max_u64(time.at[d], surveyor->floor.at[d]);
    return time;
}

/* Notes whether a merge would make one row of the sampled one and a later one. */
static keel_status compare_with(struct sampled_row *sampled, const struct surveyor *surveyor,
                                const struct run *run, struct position at)
{
    if (at.chunk == run->count)
        return KEEL_OK;
    SCOPED_LOANS(loans);
    const struct column *image = NULL;
    TRY(chunk_open_rows(&image, &loans, surveyor->shape, run->entries[at.chunk].chunk,
                        (struct row_range){at.row, at.row + 1}));
    struct pair pair = image_pair(image, at.row);
    if (pair_compare(surveyor->shape, &pair, &sampled->pair) != 0)
        return KEEL_OK;
    keel_time time = advanced_time(surveyor, image, at.row);
    if (memcmp(&time, &sampled->time, sizeof time) == 0)
        sampled->fate = !surveyor->shape->stated.diff || is_marker(surveyor->shape, image, at.row)
                            ? FATE_DIES
                            : FATE_COMPOSES;
    surveyor->survey->waits_for_hold |= time.at[0] != sampled->time.at[0];
    return KEEL_OK;
}

/* About the raw bytes of the rows before `row`. Only a column of offsets tells rows apart by size.
 */
static uint64_t bytes_before(const struct shape *shape, const struct column *image, uint32_t row)
{
    uint64_t bytes = row * shape_row_bytes(shape);
    for (unsigned field = 0; field < shape->fields; field++)
        bytes += column_varied_bytes(image, &image[field], row);
    return bytes;
}

/* The row that lies a `fraction` of the way through a chunk's bytes. */
static uint32_t row_at(const struct shape *shape, const struct column *image, uint32_t rows,
                       double fraction)
{
    if (shape->bytes_fields == 0)
        return (uint32_t)min_size((size_t)(fraction * rows), rows - 1);
    uint64_t offset = (uint64_t)(fraction * (double)bytes_before(shape, image, rows));
    uint32_t row = 0;
    while (rows - row > 1) {
        uint32_t middle = row + (rows - row) / 2;
        *(bytes_before(shape, image, middle) <= offset ? &row : &rows) = middle;
    }
    return row;
}

static keel_status find_fate(enum fate *fate, const struct surveyor *surveyor, size_t source,
                             uint32_t chunk, double fraction)
{
    const struct shape *shape = surveyor->shape;
    const struct run *run = surveyor->runs[source];
    SCOPED_LOANS(loans);
    const struct column *image = NULL;
    TRY(chunk_open(&image, &loans, shape, run->entries[chunk].chunk));
    struct position at = {chunk, row_at(shape, image, run->entries[chunk].rows, fraction)};
    struct sampled_row row = {image_pair(image, at.row), advanced_time(surveyor, image, at.row),
                              FATE_LIVES};
    if (is_marker(shape, image, at.row)) {
        row.fate = time_at_most(&row.time, &surveyor->floor) ? FATE_DIES : FATE_LIVES;
        surveyor->survey->waits_for_hold |= row.fate == FATE_LIVES;
    }
    if (row.fate != FATE_DIES)
        TRY(compare_with(&row, surveyor, run, run_position(run, at.chunk, at.row + 1)));
    for (size_t i = source + 1; i < surveyor->count && row.fate != FATE_DIES; i++) {
        bool may_have = false;
        TRY(run_may_have(&may_have, shape, surveyor->runs[i], row.pair.key));
        if (!may_have)
            continue;
        TRY(run_seek(&at, shape, surveyor->runs[i], &(struct boundary){.pair = row.pair}));
        TRY(compare_with(&row, surveyor, surveyor->runs[i], at));
    }
    *fate = row.fate;
    return KEEL_OK;
}

/* One row from each of `samples` equal shares of the bytes, so large rows count for more. */
static keel_status count_fates(unsigned *fates, const struct surveyor *surveyor, unsigned samples)
{
    uint64_t stride = max_u64(surveyor->raw_bytes / samples, 1);
    uint64_t passed = 0;
    uint64_t largest = 1;
    unsigned taken = 0;
    for (size_t i = 0; i < surveyor->count; i++) {
        for (uint32_t chunk = 0; chunk < surveyor->runs[i]->count; chunk++) {
            run_prefetch(surveyor->runs[i], chunk, sizeof(struct chunk));
            const struct chunk_summary *summary = summary_of(surveyor->runs[i], chunk);
            uint64_t bytes = chunk_raw_bytes(surveyor->shape, summary);
            for (; taken < samples; taken++) {
                uint64_t offset = taken * stride +
                                  hash_int(hash_int(surveyor->raw_bytes + taken)) % stride - passed;
                if (offset >= bytes)
                    break;
                enum fate fate = FATE_LIVES;
                TRY(find_fate(&fate, surveyor, i, chunk, (double)offset / (double)bytes));
                fates[fate]++;
            }
            passed += bytes;
            largest = max_u64(largest, bytes);
        }
    }
    surveyor->survey->budget.chunk_bits = (uint8_t)bit_width(largest);
    return KEEL_OK;
}

static keel_status survey_sample(const struct surveyor *surveyor)
{
    struct survey *survey = surveyor->survey;
    bool idle = survey->kinds & SURVEY_IDLE;
    unsigned samples = idle ? IDLE_SAMPLES : SAMPLES;
    unsigned ratio = idle ? IDLE_DEAD_RATIO : DEAD_RATIO;
    const struct part *oldest = surveyor->oldest;
    uint64_t newer_bytes = surveyor->raw_bytes - oldest->raw_bytes;
    /* With built-in diffs, a row is replaced by one of its own size. */
    bool possible = surveyor->shape->stated.diff ||
                    ratio * (newer_bytes + oldest->repeat_bytes) >= surveyor->raw_bytes;
    if (possible && !idle) {
        unsigned pilot[FATES] = {0};
        TRY(count_fates(pilot, surveyor, PILOT_SAMPLES));
        possible = pilot[FATE_LIVES] != PILOT_SAMPLES;
    }
    unsigned fates[FATES] = {0};
    if (possible)
        TRY(count_fates(fates, surveyor, samples));
    unsigned dead = fates[FATE_COMPOSES] + fates[FATE_DIES];
    survey->budget.dead_percent = (uint8_t)(100 * dead / samples);
    bool paid = ratio * fates[FATE_DIES] >= samples || ratio * newer_bytes >= surveyor->raw_bytes;
    if (ratio * dead >= samples && (paid || survey->budget.credit >= 0))
        propose(survey, (struct key_range){0}, paid ? CHARGE_NOTHING : CHARGE_GUESS);
    return KEEL_OK;
}

keel_status survey_run(struct survey *survey)
{
    struct surveyor surveyor = {survey, survey->batches[0]->shape,
                                .floor = frontier_floor(survey->holds->logical)};
    for (size_t i = 0; i < survey->count; i++) {
        for (uint32_t p = 0; p < survey->batches[i]->part_count; p++) {
            const struct run *run = surveyor.runs[surveyor.count++] =
                survey->batches[i]->parts[p].run;
            surveyor.oldest = surveyor.oldest ? surveyor.oldest : survey->batches[i]->parts;
            surveyor.raw_bytes += run->totals.raw_bytes;
        }
    }
    surveyor.overhead_bytes = surveyor.raw_bytes / MOVED_CHUNKS;
    survey->done = survey->kinds;
    if (!surveyor.oldest)
        return KEEL_OK;
    if (survey->kinds & SURVEY_CROSSING)
        TRY(survey_crossing(&surveyor));
    if (survey->kinds & SURVEY_RANGES && !survey->worth_merging)
        TRY(survey_ranges(&surveyor));
    if (survey->worth_merging) /* There may be more such ranges. */
        survey->done &= SURVEY_CROSSING;
    else if (survey->kinds & SURVEY_SAMPLE)
        TRY(survey_sample(&surveyor));
    return KEEL_OK;
}

void survey_note(struct merge_budget *budget, const struct survey *survey)
{
    const struct merge_budget *seen = &survey->budget;
    if (survey->done & SURVEY_CROSSING) {
        budget->crossing_price = seen->crossing_price;
        budget->crossed_rows = 0;
    }
    if (survey->done & SURVEY_RANGES)
        budget->unsurveyed_bytes -= min_u64(budget->unsurveyed_bytes, seen->unsurveyed_bytes);
    if (survey->done & SURVEY_SAMPLE) {
        budget->unsampled_bytes -= min_u64(budget->unsampled_bytes, seen->unsampled_bytes);
        budget->dead_percent = seen->dead_percent;
        budget->chunk_bits = seen->chunk_bits;
        budget->idle_rank = 0;
    }
    if (survey->done & SURVEY_IDLE)
        budget->idle_rank = survey->waits_for_hold ? survey->holds->since_rank + 1 : UINT64_MAX;
}
