#include "spine/batch/audit.h"

#include <inttypes.h>

static int rows_compare(const struct shape *shape, const struct column *a, uint32_t a_row,
                        const struct column *b, uint32_t b_row)
{
    int order = 0;
    for (unsigned field = 0; order == 0 && field < shape->first_diff; field++)
        order =
            datum_compare(shape, field, image_cell(a, field, a_row), image_cell(b, field, b_row));
    return order;
}

static bool times_vary(const struct shape *shape, const struct column *image)
{
    bool vary = false;
    for (unsigned field = FIELD_TIME; field < shape->first_diff; field++)
        vary |= image[field].form != FORM_CONSTANT;
    return vary;
}

keel_status run_audit(const struct shape *shape, const struct run *run, uint32_t first,
                      uint32_t end, const struct description *description)
{
    keel_time floor = frontier_floor(description->since);
    bool strict = !shape_has_equal_rows(shape);
    SCOPED_LOANS(loans);
    loans.is_pass = true;
    const struct column *last = NULL;
    uint32_t last_row = 0;
    if (first > 0) {
        TRY(chunk_open(&last, &loans, shape, run->entries[first - 1].chunk));
        last_row = run->entries[first - 1].rows - 1;
    }
    for (const struct run_entry *entry = &run->entries[first]; entry < &run->entries[end];
         entry++) {
        uint64_t before = entry->rows_before;
        const struct column *image = NULL;
        loans_mark_cells(&loans, &(keel_datum){.data = last}, 1);
        loans_sweep(&loans, 0);
        TRY(chunk_open(&image, &loans, shape, entry->chunk));
        const struct key_index *index = chunk_key_index(entry->chunk);
        if (index &&
            !key_index_matches(index, (struct indexed_image){shape, image, entry->rows,
                                                             entry->chunk->summary.image_bytes}))
            return FAIL(KEEL_E_CHECK,
                        "the chunk at update %" PRIu64 " of a run does not match its key index",
                        before);
        uint32_t timed_rows = times_vary(shape, image) ? entry->rows : 1;
        for (uint32_t row = 0; row < entry->rows; last = image, last_row = row++) {
            if (last && rows_compare(shape, last, last_row, image, row) >= (strict ? 0 : 1))
                return FAIL(KEEL_E_CHECK, "update %" PRIu64 " of a run is out of order",
                            before + row);
            if (row >= timed_rows)
                continue;
            keel_time time = image_time(shape, image, row);
            if (!description_allows(description, &floor, time))
                return FAIL(KEEL_E_CHECK,
                            "update %" PRIu64 " of a run is at time %s, outside its description",
                            before + row, time_text(&time, shape->stated.time_dims).text);
        }
    }
    return KEEL_OK;
}
