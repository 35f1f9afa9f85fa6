/* The Arrow types that a column may have, from their format strings. */
#ifndef KEEL_RUNTIME_ARROW_TYPE_H
#define KEEL_RUNTIME_ARROW_TYPE_H

#include <keel/arrow.h>

enum arrow_storage {
    ARROW_UNSUPPORTED,
    ARROW_NULLS, /* No buffers: every cell is null. */
    ARROW_BITS,
    ARROW_UNSIGNED,
    ARROW_SIGNED,
    ARROW_FLOAT,
    ARROW_DECIMAL,
    ARROW_LIST, /* Of `width` cells each, in a child. */
    /* The rest are bytes. */
    ARROW_FIXED_BYTES,
    ARROW_OFFSETS, /* Of `width` bytes each. */
    ARROW_VIEWS,
};

struct arrow_type {
    const char *format; /* Borrowed. */
    enum arrow_storage storage;
    bool is_text;
    size_t width; /* In bytes. */
    long precision;
    long scale;
};

struct arrow_type arrow_type_of(const char *format);

static inline bool arrow_is_bytes(const struct arrow_type *type)
{
    return type->storage >= ARROW_FIXED_BYTES;
}

static inline bool arrow_is_integer(const struct arrow_type *type)
{
    return type->storage == ARROW_UNSIGNED || type->storage == ARROW_SIGNED;
}

/* How its cells are held in a tuple. */
keel_field_kind arrow_field_kind(const struct arrow_type *type);

/* Whether cells of `theirs` mean the same as cells of `ours`, if they fit. */
bool arrow_type_takes(const struct arrow_type *ours, const struct arrow_type *theirs);

/* Whether a boolean or integer type can hold a value, whose top bit is a sign if `is_signed`. */
bool arrow_holds(const struct arrow_type *type, uint64_t value, bool is_signed);

#endif
