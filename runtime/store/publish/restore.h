/* Giving a spine what is published under its name. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_RESTORE_H
#define KEEL_RUNTIME_STORE_PUBLISH_RESTORE_H

#include "runtime/store/publish/store.h"
#include "spine/spine.h"

/* Claims the name of a new spine, and restores the spine from the current publication. */
keel_status store_adopt(struct store *store, keel_spine *spine);

/* Frees the name, if it was claimed. Also after store_close(). */
void store_disown(struct store *store, keel_spine *spine);

/* Gives a new spine the batches of `published`, after checking its shape. Under the store's lock.
 */
keel_status restore_spine(keel_spine *spine, const struct manifest_spine *published);

#endif
