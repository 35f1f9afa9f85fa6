/* Making batches durable. */
#ifndef KEEL_RUNTIME_STORE_SEAL_H
#define KEEL_RUNTIME_STORE_SEAL_H

#include "runtime/store/home.h"

/* Gives each of the distinct `batches` that has rows a seal, unless it has one, and returns once
 * their files and names are durable. Recording them is the caller's job. Under the store's lock. */
keel_status seal_batches(struct store *store, keel_batch *const *batches, size_t count);

/* All zero for a batch with no rows, or with no seal yet. */
static inline struct seal seal_of(const keel_batch *batch)
{
    const struct home *home = home_of(batch);
    return home && batch->totals.rows ? home->seal : (struct seal){0};
}

#endif
