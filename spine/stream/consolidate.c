#include "spine/stream/consolidate.h"

#include "alloc/seam.h"
#include "spine/data/diff.h"

void consolidator_init(struct consolidator *consolidator, struct scratch *scratch)
{
    *consolidator = (struct consolidator){.scratch = scratch};
    scratch_init(&consolidator->composed, scratch->payer, NULL, 0);
}

/* Each of these folds the sorted diffs that follow `out`'s rows, lists the survivors in the
 * sorter's `list`, and counts them. A group of equal rows survives in one of them. */

static size_t fold_lanes(struct rows *out, struct consolidator *consolidator, size_t count)
{
    const struct shape *shape = out->shape;
    const struct sorter *sorter = &consolidator->sorter;
    const uint64_t *nonzero = NULL;
    uint64_t wraps = 0;
    for (unsigned field = shape->first_diff; field < shape->fields; field++) {
        uint64_t *diffs = out->field[field].ints + out->count;
#pragma GCC unroll 4
        for (size_t i = 0, end = sorter->equal_count; i < end; i++) {
            uint64_t *pair = diffs + sorter->equal[i];
            uint64_t sum = pair[0] + pair[1];
            wraps += ((pair[0] ^ sum) & (pair[1] ^ sum)) >> 63;
            pair[0] = 0;
            pair[1] = sum;
        }
        for (size_t i = 0; nonzero && i < count; i++)
            sorter->heads[i] = nonzero[i] | diffs[i];
        nonzero = nonzero ? sorter->heads : diffs;
    }
    consolidator->wraps += wraps;
    return shape->kernels->list_nonzero(sorter->list, nonzero, count);
}

/* What a record has left for its diff. */
static size_t diff_room(const struct rows *rows, size_t row)
{
    size_t room = SEAM_LIMIT(record_bytes, KEEL_MAX_RECORD_BYTES);
    for (unsigned field = FIELD_KEY; field <= FIELD_VAL; field++)
        if (shape_is_bytes(rows->shape, field))
            room -= min_size(room, rows->field[field].bytes[row].size);
    return room;
}

/* A group whose diffs are too large to compose survives in several rows. */
static keel_status fold_host_diffs(size_t *kept, struct rows *out,
                                   struct consolidator *consolidator, const struct rows *in,
                                   bool zeros)
{
    const struct shape *shape = out->shape;
    const struct sorter *sorter = &consolidator->sorter;
    keel_datum *diffs = rows_append_bytes(out, shape->first_diff, 0); /* Sizes may change. */
    *kept = 0;
    for (size_t first = 0, next_equal = 0, last = 0; first < in->count; first = ++last) {
        for (; next_equal < sorter->equal_count && sorter->equal[next_equal] == last; next_equal++)
            last++;
        size_t left = last - first + 1;
        if (left > 1)
            TRY(diffs_compose(shape, &consolidator->composed, diff_room(in, sorter->order[first]),
                              diffs + first, &left));
        for (size_t row = first; row < first + left; row++)
            if (!(zeros || last > first) || !diff_is_zero(shape, diffs[row]))
                sorter->list[(*kept)++] = (uint32_t)row;
    }
    return KEEL_OK;
}

/* Appends the surviving diffs to `out`, and leaves only the survivors in the sorter's order. */
static keel_status fold(size_t *kept, struct rows *out, struct consolidator *consolidator,
                        const struct rows *in, bool zeros)
{
    const struct shape *shape = in->shape;
    struct sorter *sorter = &consolidator->sorter;
    for (unsigned field = shape->first_diff; field < shape->fields; field++) {
        if (in->field[field].constant)
            shape->kernels->fill(rows_append_ints(out, field), in->count, in->field[field].value);
        else
            rows_append_gathered(out, field, in, sorter->order, in->count, sorter->ahead);
    }
    if (shape->stated.diff)
        TRY(fold_host_diffs(kept, out, consolidator, in, zeros));
    else
        *kept = fold_lanes(out, consolidator, in->count);
    if (*kept == in->count)
        return KEEL_OK;
    for (unsigned field = shape->first_diff; field < shape->fields; field++)
        rows_keep(out, field, out->count, sorter->list, *kept);
    order_keep(sorter->order, sorter->list, *kept);
    return KEEL_OK;
}

keel_status consolidate(struct rows *out, struct consolidator *consolidator, const struct rows *in,
                        bool zeros)
{
    if (in->count == 0)
        return KEEL_OK;
    const struct shape *shape = in->shape;
    struct sorter *sorter = &consolidator->sorter;
    TRY(sorter_reserve(sorter, consolidator->scratch, in->count));
    TRY(rows_reserve(out, consolidator->scratch, in->count));
    sorter_order(sorter, in);

    const struct cells *first_lane = &in->field[shape->first_diff];
    zeros &= !first_lane->constant || first_lane->value == 0;
    size_t count = in->count;
    unsigned gathered = shape->fields;
    if (sorter->equal_count != 0 || zeros) {
        TRY(fold(&count, out, consolidator, in, zeros));
        gathered = shape->first_diff;
    }
    for (unsigned field = 0; count != 0 && field < gathered; field++)
        rows_append_gathered(out, field, in, sorter->order, count, sorter->ahead);
    out->count += count;
    out->keys_repeat |= sorter->keys_repeat;
    return KEEL_OK;
}

/* Whether the rows differ only in integer keys and values. */
static bool are_plain_pairs(const struct rows *rows)
{
    bool plain = rows->shape->bytes_fields == 0 && rows->shape->stated.diff_lanes == 1;
    for (unsigned field = 0; field < rows->fields; field++)
        plain &= rows->field[field].constant == (field >= FIELD_TIME);
    return plain;
}

struct pair_merge {
    const struct kernels *kernels;
    struct lookahead *ahead;
    const uint32_t *bounds;
    struct cells_out buffers[2]; /* The runs lie in the first. */
};

static void merge_pair_runs(const struct pair_merge *merge, size_t first, size_t end, size_t into)
{
    const uint32_t *bounds = merge->bounds;
    struct cells_out out = cells_from(merge->buffers[into], bounds[first]);
    struct cells_out in = cells_from(merge->buffers[!into], bounds[first]);
    if (end - first > 1) {
        size_t cut = runs_middle(bounds, first, end);
        merge_pair_runs(merge, first, cut, !into);
        merge_pair_runs(merge, cut, end, !into);
        merge->kernels->merge_pairs(out, in, bounds[cut] - bounds[first],
                                    bounds[end] - bounds[first], merge->ahead);
    } else if (into != 0) {
        cells_copy(out, in, bounds[end] - bounds[first]);
    }
}

keel_status consolidate_runs(struct rows *out, struct consolidator *consolidator, struct rows *in,
                             const uint32_t *bounds, size_t runs)
{
    if (runs < 2 || !are_plain_pairs(in))
        return consolidate(out, consolidator, in, false);
    const struct shape *shape = in->shape;
    struct sorter *sorter = &consolidator->sorter;
    size_t count = in->count;
    TRY(sorter_reserve(sorter, consolidator->scratch, count));
    TRY(rows_reserve(in, consolidator->scratch, PAIR_LANE_ROWS));
    TRY(rows_reserve(out, consolidator->scratch, count + PAIR_LANE_ROWS));
    struct cells_out merged = {rows_append_ints(out, FIELD_KEY), rows_append_ints(out, FIELD_VAL)};
    struct cells_out given = {in->field[FIELD_KEY].ints, in->field[FIELD_VAL].ints};
    merge_pair_runs(&(struct pair_merge){shape->kernels, sorter->ahead, bounds, {given, merged}}, 0,
                    runs, 1);
    sorter->equal_count = shape->kernels->list_equal_pairs(sorter->equal, merged, count);
    uint64_t diff = in->field[shape->first_diff].value;
    if (sorter->equal_count == 0) {
        rows_append_constant(out, shape->first_diff, count, diff);
    } else {
        shape->kernels->fill(rows_append_ints(out, shape->first_diff), count, diff);
        count = fold_lanes(out, consolidator, count);
        rows_keep(out, FIELD_KEY, out->count, sorter->list, count);
        rows_keep(out, FIELD_VAL, out->count, sorter->list, count);
        rows_keep(out, shape->first_diff, out->count, sorter->list, count);
    }
    for (unsigned field = FIELD_TIME; count != 0 && field < shape->first_diff; field++)
        rows_append_constant(out, field, count, in->field[field].value);
    out->count += count;
    out->keys_repeat = true;
    return KEEL_OK;
}
