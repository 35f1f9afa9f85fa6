/* The publications that a store keeps. Under the store's lock; all zero is empty. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_HISTORY_H
#define KEEL_RUNTIME_STORE_CATALOG_HISTORY_H

#include "runtime/store/catalog/manifest.h"

struct history {
    struct manifest_range kept;
    struct manifest *current; /* The one that the next publication starts from, or NULL. */
};

static inline uint64_t history_last_id(const struct history *history)
{
    return history->kept.last ? history->kept.last->id : 0;
}

/* Takes over a committed publication, which becomes the last and the current one. */
void history_append(struct history *history, struct manifest *manifest);

/* False only if the last publication needs every file that `manifest` does. */
bool history_may_add_files(const struct history *history, const struct manifest *manifest);

/* Hands over the oldest publication, unless there is none or its id is above `last`. */
struct manifest *history_forget(struct history *history, uint64_t last);

/* A kept publication, or NULL with a message. */
struct manifest *history_find(const struct history *history, uint64_t id);

/* That one publication, or all if `id` is 0. */
keel_status history_select(struct manifest_range *range, const struct history *history,
                           uint64_t id);

#endif
