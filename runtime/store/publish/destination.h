/* An empty directory, in which a store is about to be made from another. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_DESTINATION_H
#define KEEL_RUNTIME_STORE_PUBLISH_DESTINATION_H

#include "runtime/store/files/directory.h"

/* Makes the directory if it is absent, and locks it as a writer does. Borrows `path`. Unless this
 * fails, end with directory_close(). */
keel_status destination_open(struct directory *directory, const char *path);

/* Deletes the catalog and batch files there, as far as it can. Keeps this thread's message. */
void destination_discard(struct io_file directory);

#endif
