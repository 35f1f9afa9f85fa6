/* Pins: how a reader, in any process, keeps a writer from deleting its files.
 *
 * A pin on publication N is a shared lock on byte N of the store's directory. The writer only tests
 * for pins and takes no such lock, so neither ever waits for the other, and the kernel drops the
 * pins of a reader that dies.
 *
 * A reader pins every id, then reads the catalog, then keeps only the pins of what it found. The
 * writer commits, and then tests for a pin on each publication that it has forgotten. If the test
 * finds none, any later reader finds that commit, and has no use for what it forgot. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_PINS_H
#define KEEL_RUNTIME_STORE_CATALOG_PINS_H

#include "runtime/store/catalog/manifest.h"

keel_status pins_take_all(struct io_file directory);
keel_status pins_keep_only(struct io_file directory, struct manifest_range range);

/* Closing the directory is not enough if the host has forked. */
void pins_drop(struct io_file directory);

/* Whether a reader pins any publication from `first` to `last`. Where the system cannot tell, no
 * reader could have taken a pin either. */
bool pins_exist(struct io_file directory, uint64_t first, uint64_t last);

/* No publication has the id 0, so that is pinned only while a reader reads the catalog. */
static inline bool pins_catalog_is_being_read(struct io_file directory)
{
    return pins_exist(directory, 0, 0);
}

#endif
