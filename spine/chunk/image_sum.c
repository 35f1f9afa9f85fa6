#include "spine/chunk/image_sum.h"

#include "spine/chunk/index.h"

enum {
    GROUP_ROWS = 256
};

union group {
    uint64_t ints[GROUP_ROWS];
    keel_datum bytes[GROUP_ROWS];
};

/* Some rows of an image. */
struct piece {
    const struct shape *shape;
    const struct column *image;
    uint32_t first;
    uint32_t count;
};

static void read_group(union group *group, const struct piece *piece, unsigned field)
{
    const struct kernels *kernels = piece->shape->kernels;
    const struct column *column = &piece->image[field];
    if (shape_is_bytes(piece->shape, field))
        column_read_bytes(group->bytes, kernels, piece->image, column, piece->first, piece->count);
    else
        column_read_ints(group->ints, kernels, piece->image, column, piece->first, piece->count);
}

/* Each hash is odd, so that no product with a nonzero diff is zero. */
static void hash_pairs(uint64_t *hashes, const struct piece *piece)
{
    union group group;
    memset(hashes, 0, piece->count * sizeof *hashes);
    for (unsigned field = FIELD_KEY; field <= FIELD_VAL; field++) {
        bool bytes = shape_is_bytes(piece->shape, field);
        read_group(&group, piece, field);
        for (uint32_t i = 0; i < piece->count; i++) {
            uint64_t cell = bytes ? hash_bytes(group.bytes[i]) : group.ints[i];
            hashes[i] = hash_int(hash_int(hashes[i] + cell)) | (field == FIELD_VAL);
        }
    }
}

static void sum_piece(struct sum *sum, const struct piece *piece)
{
    const struct shape *shape = piece->shape;
    const keel_diff_type *type = shape->stated.diff;
    uint64_t hashes[GROUP_ROWS];
    union group group;
    if (shape->strong)
        hash_pairs(hashes, piece);
    if (type) {
        read_group(&group, piece, shape->first_diff);
        for (uint32_t i = 0; i < piece->count && sum->known; i++) {
            uint64_t before = sum->lanes[0];
            sum_add_diff(shape, sum, group.bytes[i]);
            if (shape->strong) /* The strong check has a digest, which the sum has just gained. */
                sum->weight += hashes[i] * (sum->lanes[0] - before);
        }
        return;
    }
    uint64_t lanes[KEEL_MAX_DIFF_LANES] = {0};
    for (unsigned lane = 0; lane < shape->stated.diff_lanes; lane++) {
        read_group(&group, piece, shape->first_diff + lane);
        for (uint32_t i = 0; i < piece->count; i++)
            lanes[lane] += group.ints[i];
        uint64_t lane_factor = hash_int(lane) | 1;
        for (uint32_t i = 0; shape->strong && i < piece->count; i++)
            sum->weight += hashes[i] * lane_factor * group.ints[i];
    }
    sum_add_lanes(sum, lanes, shape->stated.diff_lanes);
}

struct sum image_sum(const struct shape *shape, const struct column *image, struct row_range rows)
{
    const struct column *diffs = &image[shape->first_diff];
    if (!shape->strong && shape->stated.diff_lanes == 1 && diffs->form == FORM_CONSTANT) {
        uint64_t lane = diffs->base * (rows.end - rows.first);
        return (struct sum){.known = true, .size = lane ? sizeof lane : 0, .lanes = {lane}};
    }
    struct sum sum = {.known = true, .weighed = shape->strong};
    for (uint32_t first = rows.first; first < rows.end && sum.known; first += GROUP_ROWS)
        sum_piece(&sum, &(struct piece){shape, image, first,
                                        (uint32_t)min_size(rows.end - first, GROUP_ROWS)});
    return sum;
}
