/* The blocks that refer to a file, listed with it so that they can be pointed elsewhere.
 *
 * A tenant's last reference may drop on any thread, which cannot take it off the list. So its bytes
 * are freed by whichever comes second: that thread, or the list when it finds the tenant gone. */
#ifndef KEEL_RUNTIME_STORE_FILES_TENANTS_H
#define KEEL_RUNTIME_STORE_FILES_TENANTS_H

#include "alloc/block.h"

struct tenant {
    struct block *block; /* That this is a part of. */
    struct tenant *next;
    atomic_bool shared; /* With a list. */
};

/* Under the store's lock. All zero is empty. */
struct tenants {
    struct tenant *first;
    size_t count;
    size_t pruned_count; /* What was left when those that are gone were last taken off. */
};

/* For a tenant that is on no list. The caller has a reference to it. */
void tenants_add(struct tenants *tenants, struct tenant *tenant);

/* Takes the first off the list, with a new reference. NULL once none is left. */
struct tenant *tenants_take(struct tenants *tenants);

/* For a file that has no references, and so no tenant that has any. */
void tenants_clear(struct tenants *tenants);

/* In place of block_free(), after the last reference. */
void tenant_free(struct tenant *tenant);

#endif
