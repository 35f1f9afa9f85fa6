/* Scratch memory that is freed all at once. It starts in a buffer of the caller's, often on the
 * stack, so that small jobs allocate nothing. */
#ifndef KEEL_ALLOC_SCRATCH_H
#define KEEL_ALLOC_SCRATCH_H

#include "alloc/block.h"

struct scratch {
    struct payer payer;
    char *next;
    size_t room;
    struct scratch_block *blocks;
    size_t allocated_bytes;
};

/* `buffer` is aligned to 8, or NULL. */
void scratch_init(struct scratch *scratch, struct payer payer, void *buffer, size_t size);

/* Frees everything taken. The scratch can be used again, without its first buffer. */
void scratch_clear(struct scratch *scratch);

/* Makes all that was taken from `other` last as long as `scratch` does, and clears `other`. */
void scratch_adopt(struct scratch *scratch, struct scratch *other);

/* Makes sure that the next `size` bytes come from one block. */
keel_status scratch_reserve(struct scratch *scratch, size_t size);

/* For a brief job that is about to take `size` bytes or so: if that is a lot, they will come from a
 * recycled frame, whose pages are resident. */
keel_status scratch_expect(struct scratch *scratch, size_t size);

/* Returns `size` bytes aligned to 8, or NULL with a message. */
static inline void *scratch_take(struct scratch *scratch, size_t size)
{
    size = round_up(size + (size == 0), sizeof(uint64_t));
    if (size > scratch->room && scratch_reserve(scratch, size) != KEEL_OK)
        return NULL;
    void *taken = scratch->next;
    scratch->next += size;
    scratch->room -= size;
    return taken;
}

/* A copy of a string, or NULL with a message. */
const char *scratch_copy_text(struct scratch *scratch, const char *text);

#endif
