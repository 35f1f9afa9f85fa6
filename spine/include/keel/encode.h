/* Encodings under which keys and values sort as the host's own values do.
 *
 * Every call here may be made from any thread, and is wait-free. */
#ifndef KEEL_ENCODE_H
#define KEEL_ENCODE_H

#include <keel/data.h>

KEEL_BEGIN_DECLS

/* One number as a KEEL_U64. Doubles that compare equal encode alike, so -0.0 comes back as 0.0.
 * All NaNs encode as one, which sorts after infinity. A float converts to a double exactly. */
KEEL_API uint64_t keel_encode_i64(int64_t value);
KEEL_API uint64_t keel_encode_f64(double value);
KEEL_API int64_t keel_decode_i64(uint64_t code);
KEEL_API double keel_decode_f64(uint64_t code);

typedef enum keel_field_kind {
    KEEL_FIELD_U64 = 0,
    KEEL_FIELD_I64 = 1,
    KEEL_FIELD_F64 = 2,
    KEEL_FIELD_BYTES = 3,
    /* `bytes` holds such an integer as memory does: `.bytes = keel_bytes(&wide, 16)`. */
    KEEL_FIELD_I128 = 4,
    KEEL_FIELD_U128 = 5,
    /* Add one of these to the kind of a field that may be NULL. They say where NULL sorts, whether
     * or not the field is `descending`. */
    KEEL_FIELD_NULLS_FIRST = 0x100,
    KEEL_FIELD_NULLS_LAST = 0x200,
    /* And add this too if it is NULL. Its value is then not read. Decoding sets or clears it. */
    KEEL_FIELD_IS_NULL = 0x400,
} keel_field_kind;

/* One field of a tuple: `{KEEL_FIELD_I64, .i64 = -3}`. */
typedef struct keel_field {
    keel_field_kind kind;
    bool descending; /* Greater values sort first. */
    union {
        uint64_t u64;
        int64_t i64;
        double f64;
        keel_datum bytes;
    };
} keel_field;

/* Writes `fields` into `buffer`, as bytes for KEEL_BYTES or KEEL_FIXED, and points `*tuple` at
 * them. Tuples with the same kinds and directions sort as their fields do, first field first. A
 * tuple starts with the encoding of its leading fields, and no other does, so that is a
 * `key_prefix`.
 *
 * A number takes 8 or 16 bytes, big-endian. Bytes take their size, 1 for each zero, and 2. A field
 * that may be NULL takes 1 more, and a NULL number as many as any other. If `capacity` is too small
 * the status is KEEL_E_LIMIT, and `*tuple` has no data and the size that is needed. */
KEEL_API keel_status keel_encode_tuple(keel_datum *tuple, void *buffer, size_t capacity,
                                       const keel_field *fields, size_t count);

/* Reads the first `count` fields of `tuple`. A tuple does not describe itself: set each `kind` and
 * `descending` as they were for encoding. Bytes and 128-bit integers are written into `buffer`, for
 * which the size of the tuple is always enough; without such fields it may be NULL. */
KEEL_API keel_status keel_decode_tuple(keel_field *fields, size_t count, void *buffer,
                                       size_t capacity, keel_datum tuple);

KEEL_END_DECLS
#endif
