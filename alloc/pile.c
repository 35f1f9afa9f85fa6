#include "alloc/pile.h"

enum {
    SMALLEST_BYTES = 1024,
    LARGEST_STEP_BYTES = FRAME_BYTES
};

struct pile_block {
    struct block block;
    struct pile_block *older;
};

void pile_init(struct pile *pile, struct payer payer, void *buffer, size_t size)
{
    *pile = (struct pile){.payer = payer, .next = buffer, .room = size};
}

void pile_clear(struct pile *pile)
{
    for (struct pile_block *block = pile->blocks, *older = NULL; block; block = older) {
        older = block->older;
        block_free(&block->block);
    }
    pile_init(pile, pile->payer, NULL, 0);
}

static keel_status add_block(struct pile *pile, struct pile_block *block)
{
    if (!block)
        return KEEL_E_MEMORY;
    block->older = pile->blocks;
    pile->blocks = block;
    pile->next = (char *)(block + 1);
    pile->room = block->block.size - sizeof *block;
    pile->allocated_bytes += block->block.size;
    return KEEL_OK;
}

keel_status pile_reserve(struct pile *pile, size_t size)
{
    if (size <= pile->room)
        return KEEL_OK;
    size_t step = min_size(max_size(pile->allocated_bytes, SMALLEST_BYTES), LARGEST_STEP_BYTES);
    return add_block(pile,
                     block_new(pile->payer, max_size(sizeof(struct pile_block) + size, step)));
}

keel_status pile_expect(struct pile *pile, size_t size)
{
    if (size <= max_size(pile->room, FRAME_BYTES))
        return KEEL_OK;
    return add_block(pile, block_new_bulk(pile->payer, SCRATCH_FRAME_BYTES));
}
