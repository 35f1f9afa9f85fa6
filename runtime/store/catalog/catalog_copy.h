/* A copy of the catalog and its log as they were at one commit, taken while a writer may be at
 * work.
 *
 * The database is copied first, and then the log. A checkpoint in between changes only pages that
 * the log also has, and SQLite prefers those. So the copy is sound unless the log was started
 * afresh meanwhile, which changes the salts in its header. With no log, the database itself must
 * not have changed. A writer puts off its checkpoints while a reader is here, so few copies fail.
 */
#ifndef KEEL_RUNTIME_STORE_CATALOG_CATALOG_COPY_H
#define KEEL_RUNTIME_STORE_CATALOG_CATALOG_COPY_H

#include "alloc/scratch.h"
#include "runtime/store/catalog/catalog.h"

/* The bytes last until `scratch`, which must be empty, is cleared. */
keel_status catalog_copy_take(struct vfs_copy *copy, struct scratch *scratch,
                              struct io_file directory);

/* Whether a runtime has the store open for writing at this moment. */
bool catalog_has_writer(struct io_file directory);

#endif
