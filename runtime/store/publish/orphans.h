/* Files of a store that no kept publication needs.
 *
 * A temporary file is garbage, since no commit names a file before its final name is durable. A
 * complete one is garbage only if the intent marker shows that the catalog has lost no commit that
 * could need it. Otherwise it is *set aside*: renamed, so that no release of Keel touches it again.
 *
 * Nothing here may overlap with a visitor to the directory. */
#ifndef KEEL_RUNTIME_STORE_PUBLISH_ORPHANS_H
#define KEEL_RUNTIME_STORE_PUBLISH_ORPHANS_H

#include "runtime/store/publish/store.h"

#define SET_ASIDE_SUFFIX ".aside"

/* What a listing of the directory shows about a catalog that has just been loaded. */
struct findings {
    bool catalog_is_whole;        /* So every orphan is garbage. */
    uint64_t missing_publication; /* The newest that was begun and is not in the catalog, or 0. */
    uint64_t orphans;             /* Complete ones. */
};

keel_status orphans_survey(struct findings *findings, struct store *store);

/* Shows the files that have been set aside, and with `findings`, those that opening will set aside.
 */
typedef keel_status set_aside_fn(void *context, const char *name, uint64_t bytes);
keel_status orphans_each_set_aside(struct store *store, const struct findings *findings,
                                   set_aside_fn *on_file, void *context);

keel_status orphans_delete_temporary(struct store *store);

/* Sets aside a copy of the catalog and its log, if a lost commit may be in them. It has to come
 * before the first write, which empties the log. */
keel_status orphans_keep_catalog(struct store *store, const struct findings *findings);

/* Deletes every orphan and marker, except that unless the catalog is known to be whole, complete
 * files are durably set aside. If the store `has_readers`, complete files go to its `pinned`, to be
 * deleted later. */
keel_status orphans_clear(struct store *store, bool catalog_is_whole, bool has_readers);

#endif
