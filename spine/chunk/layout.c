#include "spine/chunk/layout.h"

#include "spine/chunk/bitpack.h"
#include "spine/chunk/index.h"

enum {
    DICTIONARY_MAX_CELLS = 1024, /* Unless the cells are in order, when it needs no table. */
    DICTIONARY_SLOTS = 4 * DICTIONARY_MAX_CELLS,
    DICTIONARY_MAX_PROBES = 64,
};

/* What is known of some cells. */
enum cell_order {
    CELLS_ANY,
    CELLS_ASCENDING,
    CELLS_SIGNED, /* Integers that are near each other as int64_t. */
};

struct chooser {
    const struct kernels *kernels;
    struct scratch *scratch;
    bool compact;
};

static size_t padded(size_t bytes)
{
    return round_up(bytes, sizeof(uint64_t));
}

static void prefer(struct layout *layout, struct column column, size_t bytes)
{
    if (bytes < layout->bytes) {
        layout->column = column;
        layout->bytes = bytes;
    }
}

static struct range range_of(const struct chooser *chooser, const uint64_t *ints, uint32_t count,
                             enum cell_order order)
{
    if (order == CELLS_ASCENDING)
        return (struct range){ints[0], ints[count - 1]};
    if (order == CELLS_SIGNED)
        return chooser->kernels->range(ints, count, SIGN_BIT);
    /* Hashes and the like show within a few cells that they need all their bytes. */
    struct range sample = chooser->kernels->range(ints, min_size(count, 8), 0);
    if (!chooser->compact && sample.greatest - sample.least > UINT32_MAX)
        return (struct range){0, UINT64_MAX};
    return chooser->kernels->range(ints, count, 0);
}

/* Keys from a damaged file may not, and Elias-Fano would then write outside its column. */
static bool ascends(const uint64_t *ints, uint32_t count)
{
    bool descends = false;
    for (uint32_t i = 1; i < count; i++)
        descends |= ints[i] < ints[i - 1];
    return !descends;
}

static void choose_ints(struct layout *layout, const struct chooser *chooser, const uint64_t *ints,
                        uint32_t count, enum cell_order order)
{
    struct range range = range_of(chooser, ints, count, order);
    unsigned bits = bit_width(range.greatest - range.least);
    *layout =
        (struct layout){{.base = range.least, .form = FORM_CONSTANT}, .count = count, .ints = ints};
    if (bits == 0)
        return;
    uint8_t width = bits > 32 ? 8 : (bits > 16 ? 4 : (bits > 8 ? 2 : 1));
    layout->column =
        (struct column){.base = width == 8 ? 0 : range.least, .form = FORM_NARROW, .width = width};
    layout->bytes = padded((size_t)count * width);
    if (!chooser->compact)
        return;
    if (bits <= PACKED_MAX_BITS)
        prefer(layout,
               (struct column){.base = range.least, .form = FORM_PACKED, .width = (uint8_t)bits},
               packed_bytes(bits, count));
    if (order == CELLS_ASCENDING && ascends(ints, count)) {
        struct column column = elias_fano_column(range.least, range.greatest, count);
        prefer(layout, column, elias_fano_bytes(&column, count));
    }
}

static bool all_equal(const keel_datum *cells, uint32_t count)
{
    for (uint32_t i = count - 1; i > 0; i--)
        if (!bytes_equal(cells[i], cells[0]))
            return false;
    return true;
}

static keel_status choose_bytes(struct layout *layout, const struct chooser *chooser,
                                const keel_datum *cells, uint32_t count, bool one_size)
{
    size_t size = cells[0].size;
    size_t differences = 0;
    for (uint32_t i = one_size ? count : 0; i < count; i++)
        differences |= cells[i].size ^ size;
    *layout = (struct layout){.count = count, .cells = cells};
    if (differences == 0) {
        uint8_t step = !all_equal(cells, count);
        layout->column = (struct column){.base = size, .form = FORM_STRIDED, .width = step};
        layout->bytes = padded(step ? count * size : size);
        return KEEL_OK;
    }
    uint64_t *offsets = scratch_take(chooser->scratch, ((size_t)count + 1) * sizeof *offsets);
    layout->inner = scratch_take(chooser->scratch, sizeof *layout->inner);
    if (!offsets || !layout->inner)
        return KEEL_E_MEMORY;
    offsets[0] = 0;
    for (uint32_t i = 0; i < count; i++)
        offsets[i + 1] = offsets[i] + cells[i].size;
    choose_ints(layout->inner, chooser, offsets, count + 1, CELLS_ASCENDING);
    layout->column.form = FORM_OFFSETS;
    layout->bytes = sizeof(struct column) + layout->inner->bytes + padded(offsets[count]);
    return KEEL_OK;
}

/* The distinct cells of a layout, in order of first appearance. */
struct dictionary {
    const struct layout *of;
    uint32_t *rows; /* Where each first appears. */
    uint32_t count;
    uint64_t *codes;
};

static bool rows_equal(const struct layout *layout, uint32_t a, uint32_t b)
{
    return layout->ints ? layout->ints[a] == layout->ints[b]
                        : bytes_equal(layout->cells[a], layout->cells[b]);
}

static void gather_neighbours(struct dictionary *dictionary)
{
    for (uint32_t row = 0; row < dictionary->of->count; row++) {
        dictionary->rows[dictionary->count] = row;
        dictionary->count += row == 0 || !rows_equal(dictionary->of, row - 1, row);
        dictionary->codes[row] = dictionary->count - 1;
    }
}

/* Returns false, early, if the cells are too varied. */
static bool gather_anywhere(struct dictionary *dictionary)
{
    const struct layout *of = dictionary->of;
    uint16_t slots[DICTIONARY_SLOTS] = {0}; /* A code plus one. */
    for (uint32_t row = 0; row < of->count; row++) {
        size_t slot = (of->ints ? hash_int(of->ints[row]) : hash_bytes(of->cells[row])) >> 32;
        for (unsigned probes = 0;; probes++, slot++) {
            slot %= DICTIONARY_SLOTS;
            if (slots[slot] == 0 || rows_equal(of, dictionary->rows[slots[slot] - 1], row))
                break;
            if (probes == DICTIONARY_MAX_PROBES)
                return false;
        }
        if (slots[slot] == 0) {
            if (dictionary->count == DICTIONARY_MAX_CELLS)
                return false;
            dictionary->rows[dictionary->count++] = row;
            slots[slot] = (uint16_t)dictionary->count;
        }
        dictionary->codes[row] = slots[slot] - 1U;
    }
    return true;
}

static keel_status choose_entries(struct layout *layout, const struct chooser *chooser,
                                  const struct dictionary *dictionary, enum cell_order order)
{
    const struct layout *of = dictionary->of;
    void *entries = scratch_take(chooser->scratch, dictionary->count * sizeof(keel_datum));
    if (!entries)
        return KEEL_E_MEMORY;
    if (!of->ints) {
        for (uint32_t i = 0; i < dictionary->count; i++)
            ((keel_datum *)entries)[i] = of->cells[dictionary->rows[i]];
        return choose_bytes(layout, chooser, entries, dictionary->count, false);
    }
    for (uint32_t i = 0; i < dictionary->count; i++)
        ((uint64_t *)entries)[i] = of->ints[dictionary->rows[i]];
    choose_ints(layout, chooser, entries, dictionary->count, order);
    return KEEL_OK;
}

/* In an ascending column this stores each repeated key once, at little over a bit for each row. */
static keel_status try_dictionary(struct layout *layout, const struct chooser *chooser,
                                  enum cell_order order)
{
    struct dictionary dictionary = {
        .of = layout,
        .rows = scratch_take(chooser->scratch, layout->count * sizeof *dictionary.rows),
        .codes = scratch_take(chooser->scratch, layout->count * sizeof *dictionary.codes),
    };
    struct layout *inner = scratch_take(chooser->scratch, 2 * sizeof *inner);
    if (!dictionary.rows || !dictionary.codes || !inner)
        return KEEL_E_MEMORY;
    if (order == CELLS_ASCENDING)
        gather_neighbours(&dictionary);
    else if (!gather_anywhere(&dictionary))
        return KEEL_OK;
    if (dictionary.count == layout->count)
        return KEEL_OK;
    choose_ints(&inner[0], chooser, dictionary.codes, layout->count,
                order == CELLS_ASCENDING ? order : CELLS_ANY);
    TRY(choose_entries(&inner[1], chooser, &dictionary, order));
    prefer(layout, (struct column){.form = FORM_CODED, .count = (uint16_t)dictionary.count},
           2 * sizeof(struct column) + inner[0].bytes + inner[1].bytes);
    if (layout->column.form == FORM_CODED)
        layout->inner = inner;
    return KEEL_OK;
}

keel_status layout_choose(struct layout *layout, const struct shape *shape, struct scratch *scratch,
                          const struct rows *rows, unsigned field, size_t first, uint32_t count)
{
    const struct cells *cells = &rows->field[field];
    struct chooser chooser = {shape->kernels, scratch, shape->compact};
    enum cell_order order = field == FIELD_KEY ? CELLS_ASCENDING : CELLS_ANY;
    if (field >= shape->first_diff)
        order = CELLS_SIGNED;
    if (cells->constant)
        layout_plain(layout, cells, count);
    else if (shape_is_bytes(shape, field))
        TRY(choose_bytes(layout, &chooser, cells->bytes + first, count, cells->size != 0));
    else
        choose_ints(layout, &chooser, cells->ints + first, count, order);
    /* A dictionary has two descriptors, and codes of at least a bit. */
    if (shape->compact && layout->bytes > 2 * sizeof(struct column) + packed_bytes(1, count))
        TRY(try_dictionary(layout, &chooser, order));
    return KEEL_OK;
}

static size_t starts_bytes(uint32_t distinct)
{
    return padded(((size_t)distinct + 1) * sizeof(uint16_t));
}

/* To save less than an eighth would not repay the step that groups add to every read. */
bool layout_wants_groups(const struct layout *layout, uint32_t distinct)
{
    size_t bytes =
        sizeof(struct column) + starts_bytes(distinct) + layout->bytes * distinct / layout->count;
    return layout->column.form != FORM_CODED && bytes < layout->bytes - layout->bytes / 8;
}

keel_status layout_group(struct layout *layout, const struct shape *shape, struct scratch *scratch,
                         const struct key_list *distinct)
{
    struct chooser chooser = {shape->kernels, scratch, shape->compact};
    struct layout *inner = scratch_take(scratch, sizeof *inner);
    if (!inner)
        return KEEL_E_MEMORY;
    if (distinct->ints)
        choose_ints(inner, &chooser, distinct->ints, distinct->count, CELLS_ASCENDING);
    else
        TRY(choose_bytes(inner, &chooser, distinct->bytes, distinct->count, distinct->size != 0));
    *layout = (struct layout){{.form = FORM_GROUPED, .count = (uint16_t)distinct->count},
                              sizeof(struct column) + starts_bytes(distinct->count) + inner->bytes,
                              layout->count,
                              .inner = inner,
                              .starts = distinct->starts};
    return KEEL_OK;
}

/* Takes `bytes` of the image, with their padding zeroed. */
static void *take(struct column *image, size_t *used, size_t bytes)
{
    char *start = (char *)image + *used;
    *used += bytes;
    if (bytes != 0)
        memset(start + bytes - sizeof(uint64_t), 0, sizeof(uint64_t));
    return start;
}

static void write_bytes(char *out, const keel_datum *cells, uint32_t count)
{
    for (uint32_t i = 0; i < count; i++) {
        bytes_copy(out, cells[i]);
        out += cells[i].size;
    }
}

/* With one size for all, the compiler takes bytes_copy()'s choice out of the loop. */
static void write_strided(char *out, const keel_datum *cells, uint32_t count, size_t size)
{
#pragma GCC unroll 4
    for (uint32_t i = 0; i < count; i++)
        bytes_copy(out + i * size, datum_bytes(cells[i].data, size));
}

void layout_write(struct column *column, struct column *image, size_t *used,
                  const struct kernels *kernels, const struct layout *layout)
{
    *column = layout->column;
    if (column->form == FORM_CONSTANT)
        return;
    column->at = (uint32_t)*used;
    if (layout->ints == image_at(image, *used)) {
        *used += layout->bytes;
        return;
    }
    if (column->form == FORM_GROUPED) {
        struct column *inner = take(image, used, sizeof *inner);
        uint16_t *starts = take(image, used, starts_bytes(column->count));
        for (size_t key = 0, count = column->count; key <= count; key++)
            starts[key] = (uint16_t)layout->starts[key];
        layout_write(inner, image, used, kernels, layout->inner);
        return;
    }
    if (column->form == FORM_OFFSETS || column->form == FORM_CODED) {
        size_t count = column->form == FORM_CODED ? 2 : 1;
        struct column *inner = take(image, used, count * sizeof *inner);
        for (size_t i = 0; i < count; i++)
            layout_write(&inner[i], image, used, kernels, &layout->inner[i]);
        if (column->form == FORM_CODED)
            return;
        column->base = *used;
    }
    void *cells = take(image, used, column->at + layout->bytes - *used);
    switch (column->form) {
    case FORM_NARROW:
        kernels->narrow(cells, layout->ints, layout->count, column->width, column->base);
        break;
    case FORM_PACKED:
        packed_write(cells, column->width, layout->ints, layout->count, column->base);
        break;
    case FORM_ELIAS_FANO:
        elias_fano_write(cells, column, layout->ints, layout->count);
        break;
    case FORM_STRIDED:
        write_strided(cells, layout->cells, column->width ? layout->count : 1, column->base);
        break;
    default:
        write_bytes(cells, layout->cells, layout->count);
    }
}
