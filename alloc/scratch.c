#include "alloc/scratch.h"

#include <string.h>

enum {
    SMALLEST_BYTES = 1024,
    LARGEST_STEP_BYTES = FRAME_BYTES
};

struct scratch_block {
    struct block block;
    struct scratch_block *older;
};

void scratch_init(struct scratch *scratch, struct payer payer, void *buffer, size_t size)
{
    *scratch = (struct scratch){.payer = payer, .next = buffer, .room = size};
}

void scratch_clear(struct scratch *scratch)
{
    for (struct scratch_block *block = scratch->blocks, *older = NULL; block; block = older) {
        older = block->older;
        block_free(&block->block);
    }
    scratch_init(scratch, scratch->payer, NULL, 0);
}

void scratch_adopt(struct scratch *scratch, struct scratch *other)
{
    for (struct scratch_block *block = other->blocks, *older = NULL; block; block = older) {
        older = block->older;
        block->older = scratch->blocks;
        scratch->blocks = block;
    }
    scratch->allocated_bytes += other->allocated_bytes;
    scratch_init(other, other->payer, NULL, 0);
}

static keel_status add_block(struct scratch *scratch, struct scratch_block *block)
{
    if (!block)
        return KEEL_E_MEMORY;
    block->older = scratch->blocks;
    scratch->blocks = block;
    scratch->next = (char *)(block + 1);
    scratch->room = block->block.size - sizeof *block;
    scratch->allocated_bytes += block->block.size;
    return KEEL_OK;
}

keel_status scratch_reserve(struct scratch *scratch, size_t size)
{
    if (size <= scratch->room)
        return KEEL_OK;
    size_t step = min_size(max_size(scratch->allocated_bytes, SMALLEST_BYTES), LARGEST_STEP_BYTES);
    return add_block(
        scratch, block_new(scratch->payer, max_size(sizeof(struct scratch_block) + size, step)));
}

keel_status scratch_expect(struct scratch *scratch, size_t size)
{
    if (size <= max_size(scratch->room, FRAME_BYTES))
        return KEEL_OK;
    return add_block(scratch, block_new_bulk(scratch->payer, SCRATCH_FRAME_BYTES));
}

const char *scratch_copy_text(struct scratch *scratch, const char *text)
{
    size_t size = strlen(text) + 1;
    char *copy = scratch_take(scratch, size);
    return copy ? memcpy(copy, text, size) : NULL;
}
