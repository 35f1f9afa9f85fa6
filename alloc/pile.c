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

keel_status pile_reserve(struct pile *pile, size_t size)
{
    if (size <= pile->room)
        return KEEL_OK;
    size_t step = min_size(max_size(pile->allocated_bytes, SMALLEST_BYTES), LARGEST_STEP_BYTES);
    size_t total = max_size(sizeof(struct pile_block) + size, step);
    struct pile_block *block = block_new(pile->payer, total);
    if (!block)
        return KEEL_E_MEMORY;
    block->older = pile->blocks;
    pile->blocks = block;
    pile->next = (char *)(block + 1);
    pile->room = total - sizeof *block;
    pile->allocated_bytes += total;
    return KEEL_OK;
}
