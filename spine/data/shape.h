/* The fields of a spine's updates, and how their cells compare.
 *
 * An update is a row of fields: key, value, each time coordinate, then each diff lane or the host's
 * diff. A field holds integers or bytes, and nothing below this file knows more of it than that. A
 * spine without values has the integer 0, which a column stores once. */
#ifndef KEEL_SPINE_DATA_SHAPE_H
#define KEEL_SPINE_DATA_SHAPE_H

#include "alloc/util.h"
#include "spine/kernels/kernels.h"

#include <keel/data.h>

#include <endian.h>
#include <string.h>

enum {
    FIELD_KEY,
    FIELD_VAL,
    FIELD_TIME,
    MAX_FIELDS = FIELD_TIME + KEEL_MAX_TIME_DIMS + KEEL_MAX_DIFF_LANES,
};

struct shape {
    keel_shape stated; /* With defaults filled in; `diff_lanes` is 0 with a host's diff. */
    const struct kernels *kernels;
    const char *spine_name; /* "" if it has none. For messages and files. */
    uint32_t bytes_fields;  /* One bit for each field that holds bytes. */
    uint8_t fields;
    uint8_t first_diff;
    bool ordered; /* Composition is not commutative. */
    bool strong;
    bool compact;
    uint8_t compression; /* The codec for chunks that go to files. */
};

/* Checks `stated` and fills in `shape`. A host's diff type is copied to `*type`, which must live as
 * long as the shape; its name is still the host's. */
keel_status shape_init(struct shape *shape, keel_diff_type *type, const keel_shape *stated);

/* Whether rows of one can be read as rows of the other. */
bool shape_equal(const struct shape *a, const struct shape *b);

/* Checks a name of the host's, which may be NULL. */
keel_status name_check(const char *name, const char *what);

/* Checks a key or value to search for. Bytes of any size will do. */
keel_status shape_check_datum(const struct shape *shape, unsigned field, keel_datum datum);

/* Checks that the host set the right member of a column, and that its cells are well formed. */
keel_status shape_check_column(const struct shape *shape, unsigned field, keel_column column,
                               size_t count);

/* The size of each cell of a field of bytes, or 0 if they vary. */
size_t shape_fixed_size(const struct shape *shape, unsigned field);

static inline bool shape_is_bytes(const struct shape *shape, unsigned field)
{
    return (shape->bytes_fields >> field) & 1U;
}

/* What one row adds to a chunk's raw bytes, apart from cells of bytes. */
static inline uint64_t shape_row_bytes(const struct shape *shape)
{
    return shape->fields * sizeof(uint64_t);
}

/* Diffs that would grow too large stay in equal rows. */
static inline bool shape_has_equal_rows(const struct shape *shape)
{
    return shape->stated.diff && shape->stated.diff->size == 0;
}

static inline bool shape_has_delete_markers(const struct shape *shape)
{
    return shape->stated.diff && shape->stated.diff->is_delete;
}

static inline keel_datum datum_int(uint64_t value)
{
    return (keel_datum){.u64 = value};
}

static inline keel_datum datum_bytes(const void *data, size_t size)
{
    return (keel_datum){.data = data, .size = size};
}

/* A cell of a checked column of keys, values or the host's diffs. */
static inline keel_datum shape_column_cell(const struct shape *shape, unsigned field,
                                           keel_column column, size_t index)
{
    if (column.u64)
        return datum_int(column.u64[index]);
    if (column.bytes)
        return column.bytes[index];
    size_t size = shape_fixed_size(shape, field);
    return datum_bytes((const char *)column.packed + index * size, size);
}

/* A column of one cell. */
static inline keel_column shape_column_of(const struct shape *shape, unsigned field,
                                          const keel_datum *cell)
{
    return shape_is_bytes(shape, field) ? (keel_column){.bytes = cell}
                                        : (keel_column){.u64 = &cell->u64};
}

static inline uint64_t bytes_word(keel_datum datum, size_t at)
{
    uint64_t word = 0;
    memcpy(&word, (const char *)datum.data + at, sizeof word);
    return be64toh(word);
}

/* Keys of two integers are usual, and two words that may overlap cover them with no call. */
static inline bool is_two_words(size_t size)
{
    return size - sizeof(uint64_t) <= sizeof(uint64_t);
}

static inline int bytes_compare(keel_datum a, keel_datum b)
{
    size_t common = min_size(a.size, b.size);
    assert(common == 0 || (a.data && b.data));
    if (a.size == b.size && is_two_words(common)) {
        size_t at = bytes_word(a, 0) == bytes_word(b, 0) ? common - sizeof(uint64_t) : 0;
        return compare_u64(bytes_word(a, at), bytes_word(b, at));
    }
    int order = common && a.data != b.data ? memcmp(a.data, b.data, common) : 0;
    return order ? order : compare_u64(a.size, b.size);
}

static inline bool bytes_equal(keel_datum a, keel_datum b)
{
    if (a.size != b.size)
        return false;
    assert(a.size == 0 || (a.data && b.data));
    size_t last = a.size - sizeof(uint64_t);
    if (is_two_words(a.size))
        return ((bytes_word(a, 0) ^ bytes_word(b, 0)) |
                (bytes_word(a, last) ^ bytes_word(b, last))) == 0;
    return a.data == b.data || a.size == 0 || memcmp(a.data, b.data, a.size) == 0;
}

/* How many leading bytes are the same. */
static inline size_t bytes_shared(keel_datum a, keel_datum b)
{
    size_t size = 0;
    while (size < a.size && size < b.size &&
           ((const char *)a.data)[size] == ((const char *)b.data)[size])
        size++;
    return size;
}

/* Short cells, the usual case, are copied in overlapping pieces with no call. */
static inline void bytes_copy(char *out, keel_datum cell)
{
    const char *in = cell.data;
    size_t size = cell.size;
    assert(in || size == 0);
    if (size >= 16 && size <= 32) {
        memcpy(out, in, 16);
        memcpy(out + size - 16, in + size - 16, 16);
    } else if (size >= 8 && size < 16) {
        memcpy(out, in, 8);
        memcpy(out + size - 8, in + size - 8, 8);
    } else if (size != 0) {
        memcpy(out, in, size);
    }
}

static inline int datum_compare(const struct shape *shape, unsigned field, keel_datum a,
                                keel_datum b)
{
    return shape_is_bytes(shape, field) ? bytes_compare(a, b) : compare_u64(a.u64, b.u64);
}

/* The eight bytes after the first `skip`, padded with zeros, as an integer that sorts as they do.
 */
static inline uint64_t bytes_head(keel_datum datum, size_t skip)
{
    const unsigned char *bytes = datum.data;
    uint64_t head = 0;
    if (datum.size >= skip + sizeof head)
        return bytes_word(datum, skip);
    if (datum.size <= skip)
        return 0;
    if (datum.size >= sizeof head) {
        memcpy(&head, bytes + datum.size - sizeof head, sizeof head);
        return be64toh(head) << (8 * (skip + sizeof head - datum.size));
    }
    for (size_t i = skip; i < datum.size; i++)
        head |= (uint64_t)bytes[i] << (56 - 8 * (i - skip));
    return head;
}

struct pair {
    keel_datum key;
    keel_datum val;
};

static inline int pair_compare(const struct shape *shape, const struct pair *a,
                               const struct pair *b)
{
    int order = datum_compare(shape, FIELD_KEY, a->key, b->key);
    return order ? order : datum_compare(shape, FIELD_VAL, a->val, b->val);
}

#endif
