/* keelctl looks into a store, and changes nothing in it. */
#ifndef KEEL_RUNTIME_KEELCTL_KEELCTL_H
#define KEEL_RUNTIME_KEELCTL_KEELCTL_H

#include "runtime/keelctl/losses.h"
#include "runtime/store/catalog/live_batches.h"
#include "runtime/store/publish/orphans.h"
#include "runtime/store/publish/recover.h"
#include "runtime/store/publish/restore.h"

#include <keel/store.h>

struct inspection {
    const char *path;
    const char *operand;  /* The spine to dump, or the directory of a new store. */
    uint64_t publication; /* 0 unless one was asked for. */
    bool json;
    bool always_copy;
    bool salvages; /* Damage to the catalog goes to `losses`. */
    struct losses losses;
    struct arena *arena;
    struct store *store;
    struct manifest_range selected; /* That publication, or all. */
    bool saw_writer;                /* Just after the catalog was read. */
    keel_runtime *runtime; /* Has no store. Its spines give shapes to the store's batches. */
    uint64_t faults;       /* Reported so far. */
};

/* The commands. One that goes on after damage counts it in `faults` and returns KEEL_OK. */
keel_status run_stat(struct inspection *inspection);
keel_status run_verify(struct inspection *inspection);
keel_status run_dump(struct inspection *inspection);
keel_status run_backup(struct inspection *inspection);
keel_status run_restore(struct inspection *inspection);
keel_status run_salvage(struct inspection *inspection);

/* The checks of verify, with no output. */
keel_status verify_until_fault(struct inspection *inspection);

/* Prints lines, or further members of the JSON object that is open. */
keel_status show_set_aside(const struct inspection *inspection);

keel_status inspection_open(struct inspection *inspection);
void inspection_close(struct inspection *inspection);

/* What recovery would find. */
keel_status inspection_survey(struct findings *findings, const struct inspection *inspection);

/* Opens an empty spine with the shape of `published`. A host's diffs cannot be composed in it. */
keel_status inspection_open_spine(keel_spine **spine, const struct inspection *inspection,
                                  const struct manifest_spine *published);

#endif
