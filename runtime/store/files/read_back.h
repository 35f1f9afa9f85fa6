/* Bringing a complete file into memory, and checking that it is the one that was written.
 *
 * Readers are lent a file's bytes for as long as they hold a batch, so a mapping can never be taken
 * back. A file that cannot have one is therefore copied: to the heap if it is tiny, and otherwise
 * to a shared file. All of this is under the store's lock. */
#ifndef KEEL_RUNTIME_STORE_FILES_READ_BACK_H
#define KEEL_RUNTIME_STORE_FILES_READ_BACK_H

#include "runtime/store/files/disk.h"

/* The footer lasts as long as `disk`. */
keel_status read_back(struct footer *footer, struct disk_file *disk);

/* The same checks for a store that is opening, and may not write yet. Of a file that would go to a
 * shared one, it checks only the size. KEEL_E_MEMORY may mean that the process has no mapping left.
 */
keel_status read_back_check(struct disk_file *disk);

#endif
