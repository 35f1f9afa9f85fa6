#include "runtime/arrow/layout.h"

#include "alloc/utf8.h"

#include <stdio.h>

enum {
    TEXT_BYTES = 32
};

static keel_status add_column(struct arrow_column *column, struct scratch *scratch,
                              const keel_arrow_field *field)
{
    if (!field->name || !field->format)
        return FAIL(KEEL_E_ARGUMENT, "each field of a layout needs a name and a format");
    const char *format = scratch_copy_text(scratch, field->format);
    *column = (struct arrow_column){scratch_copy_text(scratch, field->name), arrow_type_of(format),
                                    field->nulls, field->descending};
    if (!format || !column->name)
        return KEEL_E_MEMORY;
    enum arrow_storage storage = column->type.storage;
    if (storage == ARROW_UNSUPPORTED || storage == ARROW_NULLS || storage == ARROW_LIST ||
        storage == ARROW_VIEWS)
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column, "cannot be laid out with the format \"%.40s\"",
                           format);
    if (field->nulls != 0 && field->nulls != KEEL_FIELD_NULLS_FIRST &&
        field->nulls != KEEL_FIELD_NULLS_LAST)
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column,
                           "has `nulls` %u, which does not say where they sort",
                           (unsigned)field->nulls);
    return KEEL_OK;
}

static keel_status choose_encoding(struct arrow_part *part, bool holds_bytes)
{
    const struct arrow_column *first = part->columns;
    bool is_plain = part->count == 1 && first->nulls == 0 && !first->descending;
    if (holds_bytes) {
        part->encoding =
            is_plain && arrow_is_bytes(&first->type) ? ENCODED_AS_BYTES : ENCODED_AS_TUPLE;
        return KEEL_OK;
    }
    part->encoding = ENCODED_AS_NUMBER;
    if (!is_plain || arrow_field_kind(&first->type) > KEEL_FIELD_F64)
        return COLUMN_FAIL(KEEL_E_ARGUMENT, first,
                           "needs %s: KEEL_U64 holds one ascending number, and no null",
                           "KEEL_BYTES");
    return KEEL_OK;
}

static keel_status add_part(struct arrow_part *part, struct scratch *scratch,
                            const keel_arrow_field *fields, size_t count)
{
    if (count > KEEL_MAX_ARROW_FIELDS)
        return FAIL(KEEL_E_LIMIT, "a key or value has at most %d fields", KEEL_MAX_ARROW_FIELDS);
    REQUIRE(fields);
    if (!(part->columns = scratch_take(scratch, count * sizeof *part->columns)))
        return KEEL_E_MEMORY;
    for (; part->count < count; part->count++)
        TRY(add_column(&part->columns[part->count], scratch, &fields[part->count]));
    return KEEL_OK;
}

/* A key, a value or the host's diff. With no fields, it is one column called `name`. */
static keel_status add_cells(struct arrow_part *part, struct scratch *scratch,
                             const struct shape *shape, unsigned field,
                             const keel_arrow_field *fields, size_t count, const char *name)
{
    char format[TEXT_BYTES];
    part->fixed_bytes = shape_fixed_size(shape, field);
    (void)snprintf(format, sizeof format, "w:%zu", part->fixed_bytes);
    keel_arrow_field whole = {.name = name, .format = format};
    if (part->fixed_bytes == 0)
        whole.format = shape_is_bytes(shape, field) ? "Z" : "L";
    TRY(count != 0 ? add_part(part, scratch, fields, count) : add_part(part, scratch, &whole, 1));
    return choose_encoding(part, shape_is_bytes(shape, field));
}

static keel_status add_words(struct arrow_part *part, struct scratch *scratch, const char *name,
                             const char *format, unsigned words)
{
    part->encoding = ENCODED_AS_WORDS;
    part->words = words;
    return add_part(part, scratch, &(keel_arrow_field){.name = name, .format = format}, 1);
}

keel_status arrow_layout_init(struct arrow_layout *layout, struct scratch *scratch,
                              const struct shape *shape, const keel_arrow_layout *theirs,
                              const char *prefix)
{
    keel_arrow_layout ours;
    TRY(struct_import(&ours, sizeof ours, theirs, "keel_arrow_layout"));
    static const char *const defaults[PARTS] = {"key", "val", "time", "diff"};
    char names[PARTS][TEXT_BYTES];
    for (size_t i = 0; i < PARTS; i++)
        (void)snprintf(names[i], sizeof names[i], "%s%s", prefix, defaults[i]);
    *layout = (struct arrow_layout){0};
    struct arrow_part *parts = layout->parts;
    TRY(add_cells(&parts[PART_KEY], scratch, shape, FIELD_KEY, ours.keys, ours.key_count,
                  names[PART_KEY]));
    if (shape->stated.val != KEEL_NONE)
        TRY(add_cells(&parts[PART_VAL], scratch, shape, FIELD_VAL, ours.vals, ours.val_count,
                      names[PART_VAL]));
    else if (ours.val_count != 0)
        return FAIL(KEEL_E_ARGUMENT,
                    "the layout has fields for a value, and spine \"%s\" has no values",
                    shape->spine_name);
    parts[PART_TIME].is_optional = !ours.time;
    TRY(add_words(&parts[PART_TIME], scratch, ours.time ? ours.time : names[PART_TIME], "L",
                  shape->stated.time_dims));
    const char *diff = ours.diff ? ours.diff : names[PART_DIFF];
    parts[PART_DIFF].is_optional = !ours.diff && shape->stated.diff_lanes == 1;
    return shape->stated.diff
               ? add_cells(&parts[PART_DIFF], scratch, shape, shape->first_diff, NULL, 0, diff)
               : add_words(&parts[PART_DIFF], scratch, diff, "l", shape->stated.diff_lanes);
}

static size_t columns_named(const struct arrow_layout *layouts, size_t count, const char *name)
{
    size_t found = 0;
    for (size_t i = 0; i < count * PARTS; i++) {
        const struct arrow_part *part = &layouts[i / PARTS].parts[i % PARTS];
        for (size_t c = 0; c < part->count; c++)
            found += strcmp(part->columns[c].name, name) == 0;
    }
    return found;
}

keel_status arrow_check_names(const struct arrow_layout *layouts, size_t count)
{
    for (size_t i = 0; i < count * PARTS; i++) {
        const struct arrow_part *part = &layouts[i / PARTS].parts[i % PARTS];
        for (size_t c = 0; c < part->count; c++) {
            size_t found = columns_named(layouts, count, part->columns[c].name);
            if (found > 1)
                return COLUMN_FAIL(KEEL_E_ARGUMENT, &part->columns[c], "is laid out %zu times",
                                   found);
        }
    }
    return KEEL_OK;
}

keel_status arrow_check_integer(const struct arrow_column *column, uint64_t value, bool is_signed,
                                size_t row)
{
    if (arrow_holds(&column->type, value, is_signed))
        return KEEL_OK;
    bool negative = is_signed && (int64_t)value < 0;
    return COLUMN_FAIL(KEEL_E_ARGUMENT, column,
                       "has %s%llu in row %zu, which \"%.40s\" cannot hold", negative ? "-" : "",
                       (unsigned long long)(negative ? 0 - value : value), row,
                       column->type.format);
}

keel_status arrow_check_bytes(const struct arrow_column *column, keel_datum bytes, size_t row)
{
    const struct arrow_type *type = &column->type;
    if (type->storage == ARROW_FIXED_BYTES && bytes.size != type->width)
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column, "has %zu bytes in row %zu, not %zu",
                           (size_t)bytes.size, row, type->width);
    if (type->is_text && !utf8_is_valid(bytes.data, bytes.size))
        return COLUMN_FAIL(KEEL_E_ARGUMENT, column, "is not UTF-8 in row %zu; lay it out as binary",
                           row);
    return KEEL_OK;
}
