/* Scratch memory that is freed all at once. It starts in a buffer of the caller's, often on the
 * stack, so that small jobs allocate nothing. */
#ifndef KEEL_ALLOC_PILE_H
#define KEEL_ALLOC_PILE_H

#include "alloc/block.h"

struct pile {
    struct payer payer;
    char *next;
    size_t room;
    struct pile_block *blocks;
    size_t allocated_bytes;
};

/* `buffer` is aligned to 8, or NULL. */
void pile_init(struct pile *pile, struct payer payer, void *buffer, size_t size);

/* Frees everything taken. The pile can be used again, without its first buffer. */
void pile_clear(struct pile *pile);

/* Makes sure that the next `size` bytes come from one block. */
keel_status pile_reserve(struct pile *pile, size_t size);

/* For a brief job that is about to take `size` bytes or so: if that is a lot, they will come from a
 * recycled frame, whose pages are resident. */
keel_status pile_expect(struct pile *pile, size_t size);

/* Returns `size` bytes aligned to 8, or NULL with a message. */
static inline void *pile_take(struct pile *pile, size_t size)
{
    size = round_up(size + (size == 0), sizeof(uint64_t));
    if (size > pile->room && pile_reserve(pile, size) != KEEL_OK)
        return NULL;
    void *taken = pile->next;
    pile->next += size;
    pile->room -= size;
    return taken;
}

#endif
