/* The names of a store's open spines: a hash set, under the store's lock. All zero is empty. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_OPEN_NAMES_H
#define KEEL_RUNTIME_STORE_PUBLISH_OPEN_NAMES_H

#include "alloc/block.h"

struct open_names {
    struct name_table *table;
    size_t count;
};

/* Borrows `name` until it is removed. Fails if an equal one is there. */
keel_status open_names_add(struct open_names *set, struct payer payer, const char *name);

/* Does nothing unless this very pointer was added. An empty set holds no memory. */
void open_names_remove(struct open_names *set, const char *name);

#endif
