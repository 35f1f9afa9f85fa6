#include "spine/data/shape.h"

#include "alloc/error.h"

keel_datum keel_u64(uint64_t value)
{
    return datum_int(value);
}

keel_datum keel_bytes(const void *data, size_t size)
{
    return datum_bytes(data || size ? data : "", size);
}

keel_datum keel_text(const char *text)
{
    return datum_bytes(text, text ? strlen(text) : 0);
}

keel_status name_check(const char *name, const char *what)
{
    if (name && strnlen(name, KEEL_MAX_NAME + 1) > KEEL_MAX_NAME)
        return FAIL(KEEL_E_LIMIT, "the name of a %s is longer than %d bytes", what, KEEL_MAX_NAME);
    return KEEL_OK;
}

static keel_status check_kind(keel_kind kind, size_t size, const char *what)
{
    if ((unsigned)kind > KEEL_NONE)
        return FAIL(KEEL_E_ARGUMENT, "shape.%s is %d, which is not a keel_kind", what, (int)kind);
    if ((kind == KEEL_FIXED) != (size != 0))
        return FAIL(KEEL_E_ARGUMENT, "shape.%s_size must be set for KEEL_FIXED, and only then",
                    what);
    if (size > KEEL_MAX_RECORD_BYTES)
        return FAIL(KEEL_E_LIMIT, "shape.%s_size is %zu; a record holds at most %zu bytes", what,
                    size, KEEL_MAX_RECORD_BYTES);
    return KEEL_OK;
}

static keel_status import_diff_type(keel_diff_type *type, const keel_shape *stated)
{
    TRY(struct_import(type, sizeof *type, stated->diff, "keel_diff_type"));
    /* The host may copy what keel_spine_shape() lends, into a struct of its own size. */
    type->struct_size = min_size(type->struct_size, sizeof *type);
    TRY(name_check(type->name, "diff type"));
    if (!type->compose || !type->is_zero)
        return FAIL(KEEL_E_ARGUMENT, "a diff type needs both `compose` and `is_zero`");
    if (stated->diff_lanes != 0)
        return FAIL(KEEL_E_ARGUMENT, "a shape has either `diff_lanes` or a `diff` type, not both");
    if (type->size > KEEL_MAX_RECORD_BYTES)
        return FAIL(KEEL_E_LIMIT, "a diff of %zu bytes is more than a record holds", type->size);
    if (type->commutative && type->is_delete)
        return FAIL(KEEL_E_ARGUMENT, "a delete marker hides earlier diffs, so it cannot commute");
    if (!type->commutative && stated->time_dims > 1)
        return FAIL(KEEL_E_ARGUMENT,
                    "diffs that are not commutative need totally ordered times, not %u coordinates",
                    stated->time_dims);
    return KEEL_OK;
}

static unsigned bytes_bit(keel_kind kind, unsigned field)
{
    return (unsigned)(kind == KEEL_FIXED || kind == KEEL_BYTES) << field;
}

keel_status shape_init(struct shape *shape, keel_diff_type *type, const keel_shape *stated)
{
    TRY(check_kind(stated->key, stated->key_size, "key"));
    TRY(check_kind(stated->val, stated->val_size, "val"));
    if (stated->reserved != 0)
        return FAIL(KEEL_E_ARGUMENT, "the shape sets a member that this release lacks");
    if (stated->key == KEEL_NONE)
        return FAIL(KEEL_E_ARGUMENT, "a spine may lack values, but not keys");
    if (stated->time_dims > KEEL_MAX_TIME_DIMS)
        return FAIL(KEEL_E_LIMIT, "times have %u coordinates; the limit is %d", stated->time_dims,
                    KEEL_MAX_TIME_DIMS);
    if (stated->diff_lanes > KEEL_MAX_DIFF_LANES)
        return FAIL(KEEL_E_LIMIT, "diffs have %u lanes; the limit is %d", stated->diff_lanes,
                    KEEL_MAX_DIFF_LANES);
    if (stated->diff)
        TRY(import_diff_type(type, stated));

    *shape = (struct shape){.stated = *stated};
    shape->stated.time_dims += stated->time_dims == 0;
    shape->first_diff = (uint8_t)(FIELD_TIME + shape->stated.time_dims);
    unsigned diff_fields = stated->diff_lanes + (stated->diff_lanes == 0);
    shape->fields = (uint8_t)(shape->first_diff + diff_fields);
    unsigned bytes_fields = bytes_bit(stated->key, FIELD_KEY) | bytes_bit(stated->val, FIELD_VAL);
    if (stated->diff) {
        shape->stated.diff = type;
        shape->ordered = !type->commutative;
        bytes_fields |= 1U << shape->first_diff;
    } else {
        shape->stated.diff_lanes = diff_fields;
    }
    shape->bytes_fields = bytes_fields;
    return KEEL_OK;
}

static bool diff_types_equal(const keel_diff_type *a, const keel_diff_type *b)
{
    if (!a || !b)
        return a == b;
    return a->size == b->size && a->commutative == b->commutative && a->exact == b->exact &&
           !a->digest == !b->digest && strcmp(a->name ? a->name : "", b->name ? b->name : "") == 0;
}

bool shape_equal(const struct shape *a, const struct shape *b)
{
    const keel_shape *x = &a->stated;
    const keel_shape *y = &b->stated;
    return x->key == y->key && x->val == y->val && x->key_size == y->key_size &&
           x->val_size == y->val_size && x->time_dims == y->time_dims &&
           x->diff_lanes == y->diff_lanes && diff_types_equal(x->diff, y->diff);
}

size_t shape_fixed_size(const struct shape *shape, unsigned field)
{
    if (field == FIELD_KEY)
        return shape->stated.key_size;
    if (field == FIELD_VAL)
        return shape->stated.val_size;
    return shape_is_bytes(shape, field) ? shape->stated.diff->size : 0;
}

static const char *field_name(unsigned field)
{
    return field == FIELD_KEY ? "key" : (field == FIELD_VAL ? "value" : "diff");
}

keel_status shape_check_datum(const struct shape *shape, unsigned field, keel_datum datum)
{
    if (shape_is_bytes(shape, field) && !datum.data && datum.size != 0)
        return FAIL(KEEL_E_ARGUMENT, "this spine's %ss are bytes, but got an integer or null data",
                    field_name(field));
    if (!shape_is_bytes(shape, field) && datum.data)
        return FAIL(KEEL_E_ARGUMENT, "this spine's %ss are not bytes; use keel_u64()",
                    field_name(field));
    return KEEL_OK;
}

static keel_status check_cells(const struct shape *shape, unsigned field, const keel_datum *cells,
                               size_t count)
{
    size_t fixed = shape_fixed_size(shape, field);
    for (size_t i = 0; i < count; i++) {
        if (!cells[i].data && cells[i].size != 0)
            return FAIL(KEEL_E_ARGUMENT, "%s %zu has a size but null data", field_name(field), i);
        if (fixed && cells[i].size != fixed)
            return FAIL(KEEL_E_ARGUMENT, "%s %zu has %zu bytes, but this spine's have %zu",
                        field_name(field), i, (size_t)cells[i].size, fixed);
        if (cells[i].size > KEEL_MAX_RECORD_BYTES)
            return FAIL(KEEL_E_LIMIT, "%s %zu has %zu bytes; a record holds at most %zu",
                        field_name(field), i, (size_t)cells[i].size, KEEL_MAX_RECORD_BYTES);
    }
    return KEEL_OK;
}

keel_status shape_check_column(const struct shape *shape, unsigned field, keel_column column,
                               size_t count)
{
    int set = !!column.u64 + !!column.i64 + !!column.bytes + !!column.packed;
    const char *wanted = "`u64` alone";
    bool right = set == 1 && column.u64;
    if (shape_is_bytes(shape, field)) {
        bool fixed = shape_fixed_size(shape, field) != 0;
        wanted = fixed ? "`bytes` or `packed`" : "`bytes` alone";
        right = set == 1 && (column.bytes || (fixed && column.packed));
    } else if (field == shape->first_diff) {
        wanted = "`i64` alone";
        right = set == 0 ? shape->stated.diff_lanes == 1 : set == 1 && column.i64;
    } else if (field == FIELD_VAL && shape->stated.val == KEEL_NONE) {
        wanted = "nothing";
        right = set == 0;
    }
    if (!right && count != 0)
        return FAIL(KEEL_E_ARGUMENT, "for this spine, the column of %ss must set %s",
                    field_name(field), wanted);
    return column.bytes ? check_cells(shape, field, column.bytes, count) : KEEL_OK;
}
