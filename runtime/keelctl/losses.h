/* The list of what a salvage could not copy. */
#ifndef KEEL_RUNTIME_KEELCTL_LOSSES_H
#define KEEL_RUNTIME_KEELCTL_LOSSES_H

#include "runtime/store/catalog/manifest_spine.h"

struct loss {
    struct loss *next;
    const char *message;
    /* Both borrowed, or NULL for damage that is not in one batch. */
    const struct manifest_spine *spine;
    const struct manifest_batch *batch;
    uint64_t updates;
    /* For some chunks of a run: the fence of the chunk before, if there is one, and of the last. */
    bool has_from;
    bool has_through;
    uint64_t from[FENCE_WORDS];
    uint64_t through[FENCE_WORDS];
};

struct losses {
    struct loss *first;
    struct loss *last;
    struct scratch scratch;
};

/* A shortage of memory or descriptors says nothing about the store. */
static inline bool is_damage(keel_status status)
{
    return status == KEEL_E_CORRUPT || status == KEEL_E_CHECK || status == KEEL_E_IO ||
           status == KEEL_E_FORMAT;
}

void losses_init(struct losses *losses, struct account *account);
void losses_free(struct losses *losses);

/* Each adds a loss, with this thread's message. The second suits a `struct damage_listener`. */
keel_status losses_add(struct losses *losses, struct loss loss);
keel_status losses_add_message(void *losses);

/* Prints a line for each, or the elements of a JSON array. */
void losses_print(const struct losses *losses, bool json);

#endif
