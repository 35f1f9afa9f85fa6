#include "runtime/store/files/record.h"

#include <inttypes.h>
#include <stdio.h>

struct shape_record shape_record_of(const struct shape *shape)
{
    const keel_shape *stated = &shape->stated;
    struct shape_record record = {
        .words = {[SHAPE_KEY] = stated->key,
                  [SHAPE_VAL] = stated->val,
                  [SHAPE_KEY_SIZE] = stated->key == KEEL_FIXED ? stated->key_size : 0,
                  [SHAPE_VAL_SIZE] = stated->val == KEEL_FIXED ? stated->val_size : 0,
                  [SHAPE_TIME_DIMS] = stated->time_dims,
                  [SHAPE_DIFF_LANES] = stated->diff_lanes},
        .diff_name = "",
    };
    const keel_diff_type *type = stated->diff;
    if (type) {
        record.words[SHAPE_DIFF_SIZE] = type->size;
        record.words[SHAPE_DIFF_TRAITS] = (type->commutative ? TRAIT_COMMUTATIVE : 0U) |
                                          (type->exact ? TRAIT_EXACT : 0U) |
                                          (type->digest ? TRAIT_DIGEST : 0U);
        record.diff_name = type->name ? type->name : "";
    }
    return record;
}

bool shape_record_equal(const struct shape_record *a, const struct shape_record *b)
{
    return memcmp(a->words, b->words, sizeof a->words) == 0 &&
           strcmp(a->diff_name, b->diff_name) == 0;
}

keel_shape shape_record_export(keel_diff_type *type, const struct shape_record *record)
{
    const uint64_t *words = record->words;
    /* A host of release 0.1 may copy it, with no room for the later members. */
    *type = (keel_diff_type){.struct_size = offsetof(keel_diff_type, is_delete),
                             .name = record->diff_name,
                             .size = words[SHAPE_DIFF_SIZE],
                             .commutative = words[SHAPE_DIFF_TRAITS] & TRAIT_COMMUTATIVE,
                             .exact = words[SHAPE_DIFF_TRAITS] & TRAIT_EXACT};
    return (keel_shape){.key = (keel_kind)words[SHAPE_KEY],
                        .val = (keel_kind)words[SHAPE_VAL],
                        .key_size = words[SHAPE_KEY_SIZE],
                        .val_size = words[SHAPE_VAL_SIZE],
                        .time_dims = (unsigned)words[SHAPE_TIME_DIMS],
                        .diff_lanes = (unsigned)words[SHAPE_DIFF_LANES],
                        .diff = words[SHAPE_DIFF_LANES] ? NULL : type};
}

static bool cannot_compose(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    (void)context, (void)out, (void)older, (void)newer;
    return false;
}

static bool never_zero(void *context, keel_datum diff)
{
    (void)context, (void)diff;
    return false;
}

static uint64_t no_digest(void *context, keel_datum diff)
{
    (void)context, (void)diff;
    return 0;
}

keel_shape shape_record_stand_in(keel_diff_type *type, const struct shape_record *record)
{
    keel_shape shape = shape_record_export(type, record);
    type->compose = cannot_compose;
    type->is_zero = never_zero;
    type->digest = record->words[SHAPE_DIFF_TRAITS] & TRAIT_DIGEST ? no_digest : NULL;
    return shape;
}

struct kind_text {
    char text[32];
};

static struct kind_text kind_text(uint64_t kind, uint64_t size)
{
    static const char *const names[] = {
        [KEEL_U64] = "u64", [KEEL_BYTES] = "bytes", [KEEL_NONE] = "none"};
    struct kind_text out;
    if (kind == KEEL_FIXED)
        (void)snprintf(out.text, sizeof out.text, "fixed(%" PRIu64 ")", size);
    else
        (void)snprintf(out.text, sizeof out.text, "%s", kind < COUNT_OF(names) ? names[kind] : "?");
    return out;
}

struct shape_text shape_record_text(const struct shape_record *record)
{
    const uint64_t *words = record->words;
    struct shape_text out;
    int used =
        snprintf(out.text, sizeof out.text, "key %s, val %s, time %" PRIu64 " x u64, diff ",
                 kind_text(words[SHAPE_KEY], words[SHAPE_KEY_SIZE]).text,
                 kind_text(words[SHAPE_VAL], words[SHAPE_VAL_SIZE]).text, words[SHAPE_TIME_DIMS]);
    char *rest = out.text + used;
    size_t room = sizeof out.text - (size_t)used;
    uint64_t size = words[SHAPE_DIFF_SIZE];
    uint64_t traits = words[SHAPE_DIFF_TRAITS];
    if (words[SHAPE_DIFF_LANES])
        (void)snprintf(rest, room, "%" PRIu64 " x i64", words[SHAPE_DIFF_LANES]);
    else
        (void)snprintf(rest, room, "'%s' %s%s%s%s", record->diff_name,
                       kind_text(size ? KEEL_FIXED : KEEL_BYTES, size).text,
                       traits & TRAIT_COMMUTATIVE ? " commutative" : "",
                       traits & TRAIT_EXACT ? " exact" : "",
                       traits & TRAIT_DIGEST ? " digested" : "");
    return out;
}

bool time_valid(const keel_time *time, uint64_t dims)
{
    for (uint64_t dim = dims; dim < KEEL_MAX_TIME_DIMS; dim++)
        if (time->at[dim] != 0)
            return false;
    return true;
}

/* KEEL_MAX_FRONTIER bounds what the host passes in. A `since` is the meet of any number of holds,
 * and can be wider. */
static bool antichain_valid(struct frontier frontier, uint64_t dims)
{
    for (size_t i = 0; i < frontier.count; i++) {
        const keel_time *time = &frontier.times[i];
        if (!time_valid(time, dims))
            return false;
        for (const keel_time *other = frontier.times; other < time; other++)
            if (time_at_most(time, other) || time_at_most(other, time))
                return false;
    }
    return true;
}

bool description_valid(const struct description *description, uint64_t dims)
{
    return antichain_valid(description->lower, dims) && antichain_valid(description->upper, dims) &&
           antichain_valid(description->since, dims) &&
           frontier_at_most(description->lower, description->upper);
}

bool description_equal(const struct description *a, const struct description *b)
{
    return frontier_equal(a->lower, b->lower) && frontier_equal(a->upper, b->upper) &&
           frontier_equal(a->since, b->since);
}
