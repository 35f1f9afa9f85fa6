#include "spine/batch/time_index.h"

enum {
    DIGIT_BITS = 8,
    DIGITS = 1 << DIGIT_BITS
};

static bool limit_of(uint64_t *limit, keel_time least, unsigned coordinate, struct frontier upper)
{
    bool found = false;
    least.at[coordinate] = *limit = UINT64_MAX;
    for (const keel_time *element = upper.times; element < upper.times + upper.count; element++) {
        if (time_at_most(element, &least)) {
            *limit = min_u64(*limit, element->at[coordinate]);
            found = true;
        }
    }
    return found;
}

bool time_index_limit(uint64_t *limit, const struct time_index *index, struct frontier upper)
{
    return limit_of(limit, index->least, index->coordinate, upper);
}

/* The coordinate in which the rows reach furthest past the frontier. */
static unsigned choose_coordinate(const struct shape *shape, const keel_time *least,
                                  const keel_time *greatest, struct frontier upper)
{
    unsigned best = 0;
    uint64_t best_reach = 0;
    for (unsigned d = 0; d < shape->stated.time_dims; d++) {
        uint64_t limit = 0;
        limit_of(&limit, *least, d, upper);
        uint64_t reach = greatest->at[d] - min_u64(greatest->at[d], max_u64(limit, least->at[d]));
        if (reach > best_reach) {
            best = d;
            best_reach = reach;
        }
    }
    return best;
}

struct timed_row {
    uint64_t offset; /* From the least time. */
    struct position row;
};

/* A radix sort, from the lowest digit. Returns whichever array has the result. */
static struct timed_row *sort_rows(struct timed_row *rows, struct timed_row *spare, size_t count,
                                   uint64_t greatest)
{
    for (unsigned shift = 0; shift < 64 && greatest >> shift != 0; shift += DIGIT_BITS) {
        size_t next[DIGITS + 1] = {0};
        for (size_t i = 0; i < count; i++)
            next[(rows[i].offset >> shift) % DIGITS + 1]++;
        for (size_t digit = 1; digit < DIGITS; digit++)
            next[digit] += next[digit - 1];
        for (size_t i = 0; i < count; i++)
            spare[next[(rows[i].offset >> shift) % DIGITS]++] = rows[i];
        struct timed_row *sorted = spare;
        spare = rows;
        rows = sorted;
    }
    return rows;
}

static void fill(struct time_index *index, struct timed_row *rows, const struct run *run,
                 uint64_t greatest)
{
    uint64_t least = index->least.at[index->coordinate];
    size_t count = 0;
    for (uint32_t chunk = 0; chunk < run->count; chunk++)
        for (uint32_t row = 0; row < run->entries[chunk].rows; row++)
            rows[count++] = (struct timed_row){
                image_cell(run_image(run, chunk), FIELD_TIME + index->coordinate, row).u64 - least,
                {chunk, row}};
    rows = sort_rows(rows, rows + count, count, greatest - least);
    for (size_t i = 0; i < count; i++)
        index->rows[i] = rows[i].row;
}

keel_status time_index_new(struct time_index **out, struct payer payer, const struct shape *shape,
                           const struct run *run, struct frontier upper)
{
    SCOPED_LOANS(none);
    const struct column *image = NULL;
    for (uint32_t chunk = 0; chunk < run->count; chunk++) {
        run_read_ahead(run, chunk);
        TRY(chunk_open(&image, &none, shape, run->entries[chunk].chunk));
    }
    struct scratch scratch;
    scratch_init(&scratch, payer, NULL, 0);
    struct timed_row *rows = scratch_take(&scratch, 2 * run->totals.rows * sizeof *rows);
    struct time_index *index = *out =
        rows ? block_new(payer, sizeof *index + run->totals.rows * sizeof *index->rows) : NULL;
    if (index) {
        keel_time greatest;
        run_times(&index->least, &greatest, run);
        index->coordinate = choose_coordinate(shape, &index->least, &greatest, upper);
        fill(index, rows, run, greatest.at[index->coordinate]);
    }
    scratch_clear(&scratch);
    return index ? KEEL_OK : KEEL_E_MEMORY;
}

void time_index_release(struct time_index *index)
{
    if (index && block_drop(&index->block))
        block_free(&index->block);
}
