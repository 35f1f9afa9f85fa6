/* Making a store from the publications of another. <keel/store.h> describes it, as
 * keel_runtime_backup(). */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_BACKUP_H
#define KEEL_RUNTIME_STORE_PUBLISH_BACKUP_H

#include "runtime/store/publish/store.h"
#include <keel/store.h>

/* Takes the store's lock only to choose the publications. */
keel_status store_backup(keel_backup_info *info, struct store *store, const char *path,
                         const keel_backup_options *options);

#endif
