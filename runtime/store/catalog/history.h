/* The publications that a store keeps. Under the store's lock; all zero is empty. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_HISTORY_H
#define KEEL_RUNTIME_STORE_CATALOG_HISTORY_H

#include "runtime/store/catalog/manifest.h"

struct history {
    struct manifest *kept;    /* Oldest first. */
    struct manifest *current; /* The one that the next publication starts from, or NULL. */
    uint64_t last;            /* The id of the newest. */
};

/* Takes over a committed publication, which becomes the last and the current one. */
void history_append(struct history *history, struct manifest *manifest);

/* Whether `manifest` needs a file that the last publication does not. */
bool history_adds_files(struct history *history, const struct manifest *manifest);

/* Lets go of the publications up to and including `last`. */
void history_forget(struct history *history, uint64_t last);

/* A kept publication, or NULL with a message. */
struct manifest *history_find(const struct history *history, uint64_t id);

#endif
