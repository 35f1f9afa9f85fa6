/* The names of a store's open spines: a hash set, under the store's lock. All zero is empty. */
#ifndef KEEL_RUNTIME_STORE_ROSTER_H
#define KEEL_RUNTIME_STORE_ROSTER_H

#include "alloc/block.h"

struct roster {
    struct roster_table *table;
    size_t count;
};

/* Borrows `name` until it is removed. Fails if an equal one is there. */
keel_status roster_add(struct roster *roster, struct payer payer, const char *name);

/* Does nothing unless this very pointer was added. An empty roster holds no memory. */
void roster_remove(struct roster *roster, const char *name);

#endif
