#include "spine/chunk/image.h"

#include "spine/chunk/image_sum.h"

static bool repeats_previous(const struct rows *rows, unsigned field, size_t row)
{
    keel_datum a = rows_cell(rows, field, row - 1);
    keel_datum b = rows_cell(rows, field, row);
    return shape_is_bytes(rows->shape, field) ? bytes_equal(a, b) : a.u64 == b.u64;
}

/* Plans the index, once the layouts are chosen, and sizes the image. */
static void plan_index(struct image_plan *plan, const struct shape *shape, enum indexing indexing,
                       struct key_list keys)
{
    struct index_plan *index = &plan->index;
    *index = (struct index_plan){keys, .rows = plan->count,
                                 .repeats = !keys.starts && plan->key_repeats != 0};
    size_t used = index_cells_at(shape, index);
    for (unsigned field = 0; field < shape->fields; field++)
        used += plan->layouts[field].bytes;
    uint32_t distinct = plan->count - plan->key_repeats;
    if (plan->count >= INDEX_MIN_ROWS && indexing != INDEX_SAMPLED) {
        if (!shape->compact && distinct > 1 && (indexing == INDEX_HASHED || keys.starts)) {
            index->keyed = indexing == INDEX_HASHED && keys.starts && keys.ints;
            uint32_t load = index->keyed ? KEYED_LOAD : BUCKET_LOAD;
            index->buckets = (uint16_t)((distinct + load - 1) / load);
            used = round_up(used, bucket_bytes(index->keyed));
        } else {
            index->filter_words =
                (uint16_t)(index_filter_bytes(shape, distinct) / sizeof(uint32_t));
        }
    }
    index->filter_at = (uint32_t)used;
    plan->bytes =
        used + index->filter_words * sizeof(uint32_t) + index->buckets * bucket_bytes(index->keyed);
}

keel_status image_plan(struct image_plan *plan, const struct rows *rows, enum indexing indexing,
                       struct scratch *scratch)
{
    const struct shape *shape = rows->shape;
    for (unsigned field = 0; field < shape->fields; field++)
        TRY(layout_choose(&plan->layouts[field], shape, scratch, rows, field, plan->first,
                          plan->count));
    struct key_list keys = key_list_of(rows, plan->first, plan->count);
    plan->key_repeats = rows->keys_repeat ? key_list_repeats(&keys, shape->kernels) : 0;
    if (plan->key_repeats != 0 &&
        layout_wants_groups(&plan->layouts[FIELD_KEY], plan->count - plan->key_repeats)) {
        TRY(key_list_distinct(&keys, &keys, shape->kernels, scratch));
        TRY(layout_group(&plan->layouts[FIELD_KEY], shape, scratch, &keys));
    }
    plan_index(plan, shape, indexing, keys);
    return KEEL_OK;
}

keel_status image_plan_plain(struct image_plan *plan, const struct rows *rows,
                             enum indexing indexing, struct scratch *scratch)
{
    const struct shape *shape = rows->shape;
    plan->first = 0;
    plan->count = (uint32_t)rows->count;
    for (unsigned field = 0; field < shape->fields; field++) {
        if (shape_is_bytes(shape, field))
            TRY(layout_choose(&plan->layouts[field], shape, scratch, rows, field, 0, plan->count));
        else
            layout_plain(&plan->layouts[field], &rows->field[field], plan->count);
    }
    struct key_list keys = key_list_of(rows, 0, plan->count);
    plan->key_repeats = rows->keys_repeat ? key_list_repeats(&keys, shape->kernels) : 0;
    plan_index(plan, shape, indexing, keys);
    return KEEL_OK;
}

void image_summarise(struct chunk *chunk, const struct rows *rows, size_t first, bool keys_repeat)
{
    const struct shape *shape = rows->shape;
    const struct column *image = (const struct column *)chunk->tail;
    struct chunk_summary *summary = &chunk->summary;
    size_t end = first + summary->rows;
    fence_of(summary->fence, shape, rows_cell(rows, FIELD_KEY, end - 1));
    assert(shape->first_diff < shape->fields && shape->fields == rows->fields);
    bool times_vary = false;
    for (unsigned field = FIELD_TIME; field < shape->first_diff; field++) {
        struct range range = {image[field].base, image[field].base};
        if (image[field].form != FORM_CONSTANT) {
            range = shape->kernels->range(rows->field[field].ints + first, summary->rows, 0);
            times_vary = true;
        }
        summary->least.at[field - FIELD_TIME] = range.least;
        summary->greatest.at[field - FIELD_TIME] = range.greatest;
    }
    for (size_t row = times_vary && keys_repeat ? first + 1 : end; row <= end && row < rows->count;
         row++)
        summary->repeats +=
            repeats_previous(rows, FIELD_VAL, row) && repeats_previous(rows, FIELD_KEY, row);
    const struct column *lane = &image[shape->first_diff];
    if (lane->form == FORM_CONSTANT)
        summary->retractions = lane->base >= SIGN_BIT ? summary->rows : 0;
    else if (!shape->stated.diff)
        summary->retractions = (uint32_t)shape->kernels->count_negative(
            rows->field[shape->first_diff].ints + first, summary->rows);
    else if (shape_has_delete_markers(shape))
        for (size_t row = first; row < end; row++)
            summary->retractions += shape->stated.diff->is_delete(
                shape->stated.diff->context, rows_cell(rows, shape->first_diff, row));
    summary->sum = image_sum(shape, image, (struct row_range){0, summary->rows});
}

void image_write_cells(struct column *image, const struct shape *shape,
                       const struct image_plan *plan, struct lookahead *ahead)
{
    index_write(image, shape, &plan->index, ahead);
    size_t used = index_cells_at(shape, &plan->index);
    for (unsigned field = 0; field < shape->fields; field++)
        layout_write(&image[field], image, &used, shape->kernels, &plan->layouts[field]);
    if (used < plan->index.filter_at)
        memset((char *)image + used, 0, plan->index.filter_at - used);
}

void image_write(struct chunk *chunk, const struct rows *rows, const struct image_plan *plan,
                 struct lookahead *ahead)
{
    image_write_cells((struct column *)chunk->tail, rows->shape, plan, ahead);
    chunk->summary =
        (struct chunk_summary){.rows = plan->count, .image_bytes = (uint32_t)plan->bytes};
    image_summarise(chunk, rows, plan->first, plan->key_repeats != 0);
}
