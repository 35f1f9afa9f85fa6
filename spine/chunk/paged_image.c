#include "spine/chunk/paged_image.h"

#include "alloc/seam.h"

enum {
    FULL_SHARE = 64, /* A leaf that leaves no more of its room is full. */
    KEY_SHARE = 16,  /* It gives up this part of its rows, rather than end inside a key. */
    MAX_PADDING = LEAF_BYTES / 8,
};

#define MAX_ROWS ((size_t)SEAM_LIMIT(chunk_rows, CHUNK_MAX_ROWS))
#define MAX_LEAF_ROWS (MAX_ROWS / 3 + 1)

static keel_status plan_rows(struct image_plan *leaf, const struct rows *rows, size_t count,
                             struct scratch *scratch)
{
    leaf->count = (uint32_t)count;
    return image_plan(leaf, rows, INDEX_SAMPLED, scratch);
}

/* Plans nearly as many of `most` rows as fit in `room`, or else one. The search keeps a count that
 * fits and one that does not, and guesses between them from the bytes for each row. */
static keel_status fit_leaf(struct image_plan *leaf, const struct rows *rows, size_t most,
                            size_t guess, size_t room, struct scratch *scratch)
{
    size_t fits = 0;
    for (size_t too_many = most + 1; fits + 1 < too_many;) {
        guess = min_size(max_size(guess, fits + 1), most);
        TRY(plan_rows(leaf, rows, guess < too_many ? guess : (fits + too_many) / 2, scratch));
        *(leaf->bytes <= room ? &fits : &too_many) = leaf->count;
        guess = leaf->count * room / leaf->bytes;
        if (fits == leaf->count && (guess == fits || leaf->bytes >= room - room / FULL_SHARE))
            return KEEL_OK;
        if (guess < fits)
            guess = too_many;
    }
    return fits != 0 && fits != leaf->count ? plan_rows(leaf, rows, fits, scratch) : KEEL_OK;
}

static bool goes_on_with_key(const struct rows *rows, size_t row)
{
    return row < rows->count &&
           datum_compare(rows->shape, FIELD_KEY, rows_cell(rows, FIELD_KEY, row - 1),
                         rows_cell(rows, FIELD_KEY, row)) == 0;
}

/* Fewer rows may take more bytes, where a column changes its form. */
static keel_status end_with_whole_key(struct image_plan *leaf, const struct rows *rows, size_t room,
                                      struct scratch *scratch)
{
    uint32_t planned = leaf->count;
    uint32_t count = planned;
    for (; goes_on_with_key(rows, leaf->first + count); count--)
        if (planned - count == planned / KEY_SHARE)
            return KEEL_OK;
    if (count == planned)
        return KEEL_OK;
    TRY(plan_rows(leaf, rows, count, scratch));
    return leaf->bytes <= room ? KEEL_OK : plan_rows(leaf, rows, planned, scratch);
}

/* A leaf ends before the next page, or if no row fits there, before the page after its first row.
 * Leaves `leaf->count` 0 if that is past the end of a chunk. */
static keel_status plan_leaf(struct image_plan *leaf, const struct rows *rows, size_t most,
                             uint32_t *leaf_rows, size_t at, struct scratch *scratch)
{
    for (size_t least = 1; at + least <= CHUNK_IMAGE_BYTES; least = leaf->bytes) {
        size_t room = min_size(round_up(at + least, LEAF_BYTES), CHUNK_IMAGE_BYTES) - at;
        TRY(fit_leaf(leaf, rows, most, *leaf_rows * room / LEAF_BYTES, room, scratch));
        if (leaf->count < most)
            *leaf_rows =
                (uint32_t)max_size(leaf->count * LEAF_BYTES / max_size(room, leaf->bytes), 1);
        if (leaf->bytes <= room)
            return end_with_whole_key(leaf, rows, room, scratch);
    }
    leaf->count = 0;
    return KEEL_OK;
}

keel_status paged_plan(struct paged_plan *plan, const struct rows *rows, size_t first,
                       uint32_t *leaf_rows, struct scratch *scratch)
{
    *plan = (struct paged_plan){first, .bytes = paged_root_bytes(rows->shape), .is_full = true};
    if (!(plan->leaves = scratch_take(scratch, MAX_LEAVES * sizeof *plan->leaves)))
        return KEEL_E_MEMORY;
    while (plan->leaf_count < MAX_LEAVES && plan->count < MAX_ROWS) {
        struct image_plan *leaf = &plan->leaves[plan->leaf_count];
        leaf->first = first + plan->count;
        if (leaf->first == rows->count) {
            plan->is_full = false;
            break;
        }
        size_t page = round_up(plan->bytes, LEAF_BYTES);
        size_t at = page - plan->bytes <= MAX_PADDING ? page : plan->bytes;
        size_t most =
            min_size(rows->count - leaf->first, min_size(MAX_ROWS - plan->count, MAX_LEAF_ROWS));
        TRY(plan_leaf(leaf, rows, most, leaf_rows, at, scratch));
        if (leaf->count == 0)
            break;
        plan->offsets[plan->leaf_count++] = (uint16_t)at;
        plan->count += leaf->count;
        plan->bytes = at + leaf->bytes;
    }
    return KEEL_OK;
}

static struct column descriptor_of(const struct paged_plan *plan, const struct shape *shape,
                                   unsigned field)
{
    struct column first = plan->leaves[0].layouts[field].column;
    bool constant = field != FIELD_KEY;
    for (const struct image_plan *leaf = plan->leaves; leaf < plan->leaves + plan->leaf_count;
         leaf++)
        constant &= leaf->layouts[field].column.form == FORM_CONSTANT &&
                    leaf->layouts[field].column.base == first.base;
    return constant ? first
                    : (struct column){.at = shape->fields * (uint32_t)sizeof first,
                                      .form = FORM_PAGED,
                                      .count = (uint16_t)field};
}

static void write_directory(struct leaf_directory *leaves, const struct rows *rows,
                            const struct paged_plan *plan)
{
    const struct shape *shape = rows->shape;
    *leaves = (struct leaf_directory){.count = (uint16_t)plan->leaf_count};
    memset(leaves->ends, 0xff, sizeof leaves->ends);
    if (shape_is_bytes(shape, FIELD_KEY))
        leaves->skip =
            (uint32_t)bytes_shared(rows_cell(rows, FIELD_KEY, plan->first),
                                   rows_cell(rows, FIELD_KEY, plan->first + plan->count - 1));
    for (uint32_t leaf = 0; leaf < plan->leaf_count; leaf++) {
        size_t end = plan->leaves[leaf].first + plan->leaves[leaf].count;
        leaves->ends[leaf] = (uint16_t)(end - plan->first);
        leaves->offsets[leaf] = plan->offsets[leaf];
        leaves->heads[leaf] = leaf_head(leaves, shape, rows_cell(rows, FIELD_KEY, end - 1));
        if (leaf + 1 < plan->leaf_count &&
            leaf_head(leaves, shape, rows_cell(rows, FIELD_KEY, end)) == leaves->heads[leaf])
            leaves->ties |= (uint16_t)(1U << leaf);
    }
}

void paged_write(struct chunk *chunk, const struct rows *rows, const struct paged_plan *plan)
{
    const struct shape *shape = rows->shape;
    struct column *image = (struct column *)chunk->tail;
    for (unsigned field = 0; field < shape->fields; field++)
        image[field] = descriptor_of(plan, shape, field);
    struct leaf_directory *leaves = (void *)&image[shape->fields];
    write_directory(leaves, rows, plan);
    assert(plan->offsets[0] == paged_root_bytes(shape));
    bool keys_repeat = leaves->ties != 0;
    for (uint32_t i = 0; i < plan->leaf_count; i++) {
        const struct image_plan *leaf = &plan->leaves[i];
        char *start = (char *)image + plan->offsets[i];
        size_t bytes = leaf_end(leaves, i, plan->bytes) - plan->offsets[i];
        image_write_cells((struct column *)(void *)start, shape, leaf, NULL);
        memset(start + leaf->bytes, 0, bytes - leaf->bytes);
        leaves->checksums[i] = hash_bytes(datum_bytes(start, bytes));
        keys_repeat |= leaf->key_repeats != 0;
    }
    chunk->summary =
        (struct chunk_summary){.rows = plan->count, .image_bytes = (uint32_t)plan->bytes};
    image_summarise(chunk, rows, plan->first, keys_repeat);
}
