/* Shapes and descriptions, as files and the catalog both record them. */
#ifndef KEEL_RUNTIME_STORE_FILES_RECORD_H
#define KEEL_RUNTIME_STORE_FILES_RECORD_H

#include "spine/data/frontier.h"
#include "spine/data/shape.h"

enum shape_word {
    SHAPE_KEY,
    SHAPE_VAL,
    SHAPE_KEY_SIZE,
    SHAPE_VAL_SIZE,
    SHAPE_TIME_DIMS,
    SHAPE_DIFF_LANES, /* Zero for a diff type of the host's, which the rest describe. */
    SHAPE_DIFF_SIZE,
    SHAPE_DIFF_TRAITS,
    SHAPE_WORDS
};

/* What decides how a host's diffs are ordered and summed. */
enum {
    TRAIT_COMMUTATIVE = 1,
    TRAIT_EXACT = 2,
    TRAIT_DIGEST = 4,
};

struct shape_record {
    uint64_t words[SHAPE_WORDS];
    const char *diff_name; /* Borrowed; "" for built-in diffs. */
};

struct shape_record shape_record_of(const struct shape *shape);
bool shape_record_equal(const struct shape_record *a, const struct shape_record *b);

/* The shape that was recorded. A host's diff type goes to `*type`, without its callbacks. */
keel_shape shape_record_export(keel_diff_type *type, const struct shape_record *record);

/* The same, with callbacks that compose nothing, for copying and checking without the host. */
keel_shape shape_record_stand_in(keel_diff_type *type, const struct shape_record *record);

struct shape_text {
    char text[KEEL_MAX_NAME + 200];
};
struct shape_text shape_record_text(const struct shape_record *record);

/* Whether the coordinates past `dims` are zero. */
bool time_valid(const keel_time *time, uint64_t dims);

/* Whether a description that was read back could be a batch's. */
bool description_valid(const struct description *description, uint64_t dims);
bool description_equal(const struct description *a, const struct description *b);

#endif
