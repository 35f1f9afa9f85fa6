#include "spine/chunk/column.h"

#include "spine/chunk/bitpack.h"

enum {
    GROUP_ROWS = 128
}; /* Decoded at a time, for forms that refer to other columns. */

static const struct column *inner_of(const struct column *image, const struct column *column)
{
    return image_at(image, column->at);
}

/* Which of the distinct keys a row has. */
static uint32_t group_of(struct stored_keys keys, uint32_t row)
{
    return narrow_search(keys.starts, 1, keys.count, row + 1, sizeof *keys.starts) - 1;
}

/* Of the rows [first, end) of a paged column, those that are in the leaf of the first. */
struct leaf_cells {
    const struct column *image;
    const struct column *column;
    uint32_t first; /* In the leaf. */
    uint32_t count;
};

static struct leaf_cells leaf_cells(const struct column *image, const struct column *column,
                                    uint32_t first, uint32_t end)
{
    const struct leaf_directory *leaves = leaves_of(image);
    uint32_t leaf = leaf_of_row(leaves, first);
    struct row_range rows = leaf_rows(leaves, leaf);
    const struct column *inner = leaf_image(image, leaf);
    assert(inner);
    return (struct leaf_cells){inner, &inner[column->count], first - rows.first,
                               (uint32_t)min_size(end, rows.end) - first};
}

keel_datum column_decode_cell(const struct column *image, const struct column *column, uint32_t row)
{
    switch (column->form) {
    case FORM_PACKED:
        return datum_int(column->base +
                         packed_get(image_at(image, column->at), column->width, row));
    case FORM_ELIAS_FANO:
        return datum_int(elias_fano_get(image, column, row));
    case FORM_STRIDED:
        return column_strided_cell(image, column, row);
    case FORM_OFFSETS: {
        uint64_t start = column_cell(image, inner_of(image, column), row).u64;
        uint64_t end = column_cell(image, inner_of(image, column), row + 1).u64;
        return datum_bytes(image_at(image, column->base + start), end - start);
    }
    case FORM_GROUPED: {
        struct stored_keys keys = grouped_keys(image);
        return column_cell(image, keys.column, group_of(keys, row));
    }
    case FORM_PAGED: {
        struct leaf_cells cells = leaf_cells(image, column, row, row + 1);
        return column_cell(cells.image, cells.column, cells.first);
    }
    default: {
        const struct column *inner = inner_of(image, column);
        return column_cell(image, &inner[1], (uint32_t)column_cell(image, &inner[0], row).u64);
    }
    }
}

/* Fills `ints` or `bytes`. Equal neighbouring codes share one look at the dictionary. */
SPECIALISED void read_coded(uint64_t *ints, keel_datum *bytes, const struct kernels *kernels,
                            const struct column *image, const struct column *column, uint32_t first,
                            uint32_t count)
{
    const struct column *inner = inner_of(image, column);
    uint64_t codes[GROUP_ROWS];
    uint64_t code = UINT64_MAX;
    keel_datum cell = {0};
    for (uint32_t done = 0; done < count; done += GROUP_ROWS) {
        uint32_t group = (uint32_t)min_size(count - done, GROUP_ROWS);
        column_read_ints(codes, kernels, image, &inner[0], first + done, group);
        for (uint32_t i = 0; i < group; i++) {
            if (codes[i] != code) {
                code = codes[i];
                cell = column_cell(image, &inner[1], (uint32_t)code);
            }
            if (ints)
                ints[done + i] = cell.u64;
            else
                bytes[done + i] = cell;
        }
    }
}

/* Fills `ints` or `bytes`. Rows that start a key are marked, and the marks are then counted off, so
 * that no branch depends on how many rows a key has. */
SPECIALISED void read_grouped(uint64_t *ints, keel_datum *bytes, const struct kernels *kernels,
                              const struct column *image, uint32_t first, uint32_t count)
{
    struct stored_keys keys = grouped_keys(image);
    uint32_t key = count ? group_of(keys, first) : 0;
    for (uint32_t done = 0; done < count; done += GROUP_ROWS) {
        uint32_t rows = (uint32_t)min_size(count - done, GROUP_ROWS);
        uint32_t start = first + done;
        uint8_t marks[GROUP_ROWS] = {0};
        key += keys.starts[key + 1] == start;
        uint32_t end = key + 1;
        for (; keys.starts[end] < start + rows; end++)
            marks[keys.starts[end] - start] = 1;
        union {
            uint64_t ints[GROUP_ROWS];
            keel_datum bytes[GROUP_ROWS];
        } distinct;
        uint32_t stored = end - key;
        assert(stored != 0);
        if (ints)
            column_read_ints(distinct.ints, kernels, image, keys.column, key, stored);
        else
            column_read_bytes(distinct.bytes, kernels, image, keys.column, key, stored);
#pragma GCC unroll 8
        for (size_t i = 0, at = 0; i < rows; i++) {
            at += marks[i];
            if (ints)
                ints[done + i] = distinct.ints[at];
            else
                bytes[done + i] = distinct.bytes[at];
        }
        key = end - 1;
    }
}

/* Fills `ints` or `bytes`. */
static void read_paged(uint64_t *ints, keel_datum *bytes, const struct kernels *kernels,
                       const struct column *image, const struct column *column, uint32_t first,
                       uint32_t count)
{
    for (uint32_t done = 0; done < count;) {
        struct leaf_cells cells = leaf_cells(image, column, first + done, first + count);
        if (ints)
            column_read_ints(ints + done, kernels, cells.image, cells.column, cells.first,
                             cells.count);
        else
            column_read_bytes(bytes + done, kernels, cells.image, cells.column, cells.first,
                              cells.count);
        done += cells.count;
    }
}

void column_read_ints(uint64_t *out, const struct kernels *kernels, const struct column *image,
                      const struct column *column, uint32_t first, uint32_t count)
{
    switch (column->form) {
    case FORM_CONSTANT:
        kernels->fill(out, count, column->base);
        break;
    case FORM_NARROW:
        kernels->widen(out, image_at(image, column->at + (size_t)first * column->width), count,
                       column->width, column->base);
        break;
    case FORM_PACKED:
        packed_read(out, image_at(image, column->at), column->width, first, count, column->base);
        break;
    case FORM_ELIAS_FANO:
        elias_fano_read(out, image, column, first, count);
        break;
    case FORM_GROUPED:
        read_grouped(out, NULL, kernels, image, first, count);
        break;
    case FORM_PAGED:
        read_paged(out, NULL, kernels, image, column, first, count);
        break;
    default:
        read_coded(out, NULL, kernels, image, column, first, count);
    }
}

void column_read_bytes(keel_datum *out, const struct kernels *kernels, const struct column *image,
                       const struct column *column, uint32_t first, uint32_t count)
{
    if (column->form == FORM_CODED) {
        read_coded(NULL, out, kernels, image, column, first, count);
    } else if (column->form == FORM_GROUPED) {
        read_grouped(NULL, out, kernels, image, first, count);
    } else if (column->form == FORM_PAGED) {
        read_paged(NULL, out, kernels, image, column, first, count);
    } else if (column->form == FORM_STRIDED) {
        size_t size = column->base;
        size_t stride = size * column->width;
        const char *cell = image_at(image, column->at + first * stride);
        typedef uint64_t datum_words __attribute__((vector_size(sizeof *out)));
        datum_words datum = {(uintptr_t)cell, size};
#pragma GCC unroll 8
        for (keel_datum *end = out + count; out < end; datum += (datum_words){stride, 0})
            memcpy(out++, &datum, sizeof datum);
    } else {
        const char *bytes = image_at(image, column->base);
        uint64_t offsets[GROUP_ROWS + 1];
        for (uint32_t done = 0; done < count; done += GROUP_ROWS) {
            uint32_t group = (uint32_t)min_size(count - done, GROUP_ROWS);
            column_read_ints(offsets, kernels, image, inner_of(image, column), first + done,
                             group + 1);
            for (uint32_t i = 0; i < group; i++)
                out[done + i] = datum_bytes(bytes + offsets[i], offsets[i + 1] - offsets[i]);
        }
    }
}

static uint32_t search_paged(const struct column *image, const struct column *column, bool bytes,
                             uint32_t first, uint32_t end, keel_datum target, bool after)
{
    for (bool passed = true; passed && first < end;) {
        struct leaf_cells cells = leaf_cells(image, column, first, end);
        uint32_t before = column_search(cells.image, cells.column, bytes, cells.first,
                                        cells.first + cells.count, target, after) -
                          cells.first;
        passed = before == cells.count;
        first += before;
    }
    return first;
}

uint32_t column_search(const struct column *image, const struct column *column, bool bytes,
                       uint32_t first, uint32_t end, keel_datum target, bool after)
{
    if (first >= end || (!bytes && after && target.u64 == UINT64_MAX))
        return end;
    if (column->form == FORM_PAGED)
        return search_paged(image, column, bytes, first, end, target, after);
    if (column->form == FORM_GROUPED) {
        struct stored_keys keys = grouped_keys(image);
        uint32_t key = column_search(image, keys.column, bytes, group_of(keys, first),
                                     group_of(keys, end - 1) + 1, target, after);
        return (uint32_t)min_size(max_size(keys.starts[key], first), end);
    }
    if (column->form == FORM_NARROW) {
        const void *cells = image_at(image, column->at);
        uint64_t offset = target.u64 + after - min_u64(column->base, target.u64 + after);
        switch (column->width) {
        case 1:
            return narrow_search(cells, first, end - first, offset, 1);
        case 2:
            return narrow_search(cells, first, end - first, offset, 2);
        case 4:
            return narrow_search(cells, first, end - first, offset, 4);
        default:
            return narrow_search(cells, first, end - first, offset, 8);
        }
    }
    while (first < end) {
        uint32_t middle = first + (end - first) / 2;
        int order = bytes ? bytes_compare(column_bytes_cell(image, column, middle), target)
                          : compare_u64(column_cell(image, column, middle).u64, target.u64);
        if (order < (int)after)
            first = middle + 1;
        else
            end = middle;
    }
    return first;
}

struct byte_range column_extent(const struct column *image, const struct column *column,
                                uint32_t first, uint32_t count)
{
    if (column->form == FORM_PAGED && count != 0) {
        struct leaf_cells cells = leaf_cells(image, column, first, first + count);
        return column_extent(cells.image, cells.column, cells.first, cells.count);
    }
    size_t bits = 0;
    if (column->form == FORM_NARROW)
        bits = 8 * (size_t)column->width;
    else if (column->form == FORM_PACKED)
        bits = column->width;
    else if (column->form == FORM_STRIDED && column->base <= CACHE_LINE)
        bits = 8 * column->base * column->width;
    const char *start = image_at(image, bits ? column->at + first * bits / 8 : 0);
    return (struct byte_range){start, start + count * bits / 8};
}

uint64_t column_varied_bytes(const struct column *image, const struct column *column, uint32_t rows)
{
    if (column->form == FORM_OFFSETS)
        return column_cell(image, inner_of(image, column), rows).u64 -
               column_cell(image, inner_of(image, column), 0).u64;
    uint64_t bytes = 0;
    for (uint32_t done = 0; column->form == FORM_PAGED && done < rows;) {
        struct leaf_cells cells = leaf_cells(image, column, done, rows);
        bytes += column_varied_bytes(cells.image, cells.column, cells.count);
        done += cells.count;
    }
    return bytes;
}

/* Forms nest in one order, groups or codes over offsets over integers, so no column can refer to
 * itself. */
static bool inner_valid(const struct column *image, size_t size, const struct column *inner,
                        bool bytes, uint32_t rows)
{
    return inner->form < FORM_CODED && column_valid(image, size, inner, bytes, rows);
}

static bool offsets_valid(const struct column *image, size_t size, const struct column *column,
                          uint32_t rows)
{
    if (!image_holds(size, column->at, sizeof *column) ||
        !inner_valid(image, size, inner_of(image, column), false, rows + 1))
        return false;
    uint64_t last = 0;
    for (uint32_t row = 0; row <= rows; row++) {
        uint64_t offset = column_cell(image, inner_of(image, column), row).u64;
        if (offset < last)
            return false;
        last = offset;
    }
    return image_holds(size, column->base, last);
}

static bool coded_valid(const struct column *image, size_t size, const struct column *column,
                        bool bytes, uint32_t rows)
{
    if (column->count == 0 || !image_holds(size, column->at, 2 * sizeof *column))
        return false;
    const struct column *inner = inner_of(image, column);
    if (!inner_valid(image, size, &inner[0], false, rows) ||
        !inner_valid(image, size, &inner[1], bytes, column->count))
        return false;
    for (uint32_t row = 0; row < rows; row++)
        if (column_cell(image, &inner[0], row).u64 >= column->count)
            return false;
    return true;
}

static bool grouped_valid(const struct column *image, size_t size, bool bytes, uint32_t rows)
{
    if (!image_holds(size, image->at, sizeof *image + (image->count + 1U) * sizeof(uint16_t)))
        return false;
    struct stored_keys keys = grouped_keys(image);
    bool rising = keys.starts[0] == 0 && keys.starts[keys.count] == rows;
    for (uint32_t key = 0; key < keys.count; key++)
        rising &= keys.starts[key] < keys.starts[key + 1];
    return rising && inner_valid(image, size, keys.column, bytes, keys.count);
}

bool column_valid(const struct column *image, size_t size, const struct column *column, bool bytes,
                  uint32_t rows)
{
    unsigned width = column->width;
    switch (column->form) {
    case FORM_CONSTANT:
        return !bytes && width == 0 && column->at == 0;
    case FORM_NARROW:
        return !bytes && (width == 1 || width == 2 || width == 4 || width == 8) &&
               image_holds(size, column->at, (uint64_t)rows * width);
    case FORM_PACKED:
        return !bytes && width <= PACKED_MAX_BITS &&
               image_holds(size, column->at, packed_bytes(width, rows));
    case FORM_ELIAS_FANO:
        return !bytes && width <= PACKED_MAX_BITS &&
               image_holds(size, column->at, elias_fano_bytes(column, rows)) &&
               elias_fano_valid(image, column, rows);
    case FORM_STRIDED:
        return bytes && width <= 1 && column->base <= size &&
               image_holds(size, column->at, column->base * (width ? rows : 1));
    case FORM_OFFSETS:
        return bytes && offsets_valid(image, size, column, rows);
    case FORM_CODED:
        return coded_valid(image, size, column, bytes, rows);
    case FORM_GROUPED:
        return column == image && grouped_valid(image, size, bytes, rows);
    default:
        return false;
    }
}
