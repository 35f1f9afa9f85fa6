/* Files of a store that no kept publication needs. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_ORPHANS_H
#define KEEL_RUNTIME_STORE_PUBLISH_ORPHANS_H

#include "runtime/store/publish/store.h"

/* Deletes the store's temporary files, which no catalog can list, and with `complete_too` the
 * complete orphans. Only while the directory has no visitors. */
keel_status orphans_delete(struct store *store, bool complete_too);

#endif
