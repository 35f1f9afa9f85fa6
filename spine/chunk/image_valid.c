#include "spine/chunk/image_valid.h"

#include "spine/chunk/index.h"

static bool field_valid(const struct shape *shape, const struct column *image, unsigned field,
                        size_t size, uint32_t rows)
{
    const struct column *column = &image[field];
    if (!column_valid(image, size, column, shape_is_bytes(shape, field), rows))
        return false;
    size_t fixed = shape_fixed_size(shape, field);
    uint32_t sized = column->form == FORM_STRIDED ? 1 : rows;
    for (uint32_t row = 0; fixed != 0 && row < sized; row++)
        if (column_cell(image, column, row).size != fixed)
            return false;
    return true;
}

bool leaf_valid(const struct shape *shape, const struct column *leaf, size_t size, uint32_t rows)
{
    bool valid = shape->fields * sizeof *leaf <= size;
    for (unsigned field = 0; valid && field < shape->fields; field++)
        valid = field_valid(shape, leaf, field, size, rows);
    return valid && index_valid(shape, leaf, size, rows);
}

bool paged_root_valid(const struct shape *shape, const struct column *root, size_t image_bytes,
                      uint32_t rows)
{
    for (unsigned field = 0; field < shape->fields; field++) {
        const struct column *column = &root[field];
        if (column->form == FORM_PAGED
                ? column->at != shape->fields * sizeof *root || column->count != field
                : field == FIELD_KEY || column->form != FORM_CONSTANT ||
                      !column_valid(root, 0, column, shape_is_bytes(shape, field), rows))
            return false;
    }
    const struct leaf_directory *leaves = leaves_of(root);
    bool valid = leaves->count - 1U < MAX_LEAVES && leaves->ends[leaves->count - 1] == rows &&
                 leaves->offsets[0] >= paged_root_bytes(shape);
    for (uint32_t leaf = 0; valid && leaf < MAX_LEAVES; leaf++)
        valid = leaf >= leaves->count
                    ? leaves->ends[leaf] == UINT16_MAX
                    : leaf_rows(leaves, leaf).first < leaves->ends[leaf] &&
                          leaves->offsets[leaf] % sizeof(uint64_t) == 0 &&
                          leaves->offsets[leaf] < leaf_end(leaves, leaf, image_bytes);
    return valid;
}

bool image_valid(const struct shape *shape, const struct column *image, size_t size, uint32_t rows)
{
    if (size < sizeof *image || !image_is_paged(image))
        return leaf_valid(shape, image, size, rows);
    bool valid = size >= paged_root_bytes(shape) && image->width == 0 &&
                 paged_root_valid(shape, image, size, rows);
    for (uint32_t leaf = 0; valid && leaf < leaves_of(image)->count; leaf++) {
        const struct leaf_directory *leaves = leaves_of(image);
        valid = leaf_valid(shape, leaf_image(image, leaf),
                           leaf_end(leaves, leaf, size) - leaves->offsets[leaf],
                           leaves->ends[leaf] - leaf_rows(leaves, leaf).first);
    }
    return valid;
}
