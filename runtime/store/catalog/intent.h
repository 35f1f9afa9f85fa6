/* The intent marker: a witness, outside the catalog, of the newest publication that was begun.
 *
 * SQLite takes a damaged or shortened log for one whose last commits never happened. So the catalog
 * alone cannot show that a file which it does not list is garbage. The marker is an empty file
 * whose name holds the id of a publication, and it is renamed before each commit. That is made
 * durable first whenever the publication needs a file that the one before does not, by the
 * directory sync that such a file's own name takes. Hence, if the catalog has the publication that
 * the marker names, no lost commit needs any other file.
 *
 * The name also holds the catalog's reservation, which every opening raises. That voids a marker
 * once a release that keeps none has opened the store. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_INTENT_H
#define KEEL_RUNTIME_STORE_CATALOG_INTENT_H

#include "runtime/store/catalog/catalog.h"

enum {
    INTENT_NAME_BYTES = 64
};

struct intent {
    uint64_t reserved_end;
    uint64_t publication;
};

/* Whether `text` is the name of a marker. */
bool intent_parse(struct intent *intent, const char *text);

keel_status intent_create(struct io_file directory, struct intent intent);

/* Renames the marker, and updates `*intent` if that succeeds. */
keel_status intent_advance(struct intent *intent, struct io_file directory, struct intent next);

#endif
