/* A publication in memory. It is immutable once committed.
 *
 * Its spines lie in pages, in the order of their names. A publication shares with the one that it
 * was made from every page in which nothing changed, so making, comparing and freeing one all cost
 * little more than the change. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_MANIFEST_H
#define KEEL_RUNTIME_STORE_CATALOG_MANIFEST_H

#include "runtime/store/catalog/manifest_spine.h"

struct manifest {
    struct block block;
    struct manifest *later;       /* The publication with the next id. Set once, and not owned. */
    struct manifest *next_pinned; /* Among those that are forgotten, and that a reader needs. */
    uint64_t id;
    uint64_t parent;
    keel_datum blob;
    size_t count;       /* Of spines, */
    uint64_t spine_sum; /* and the sum of their checksums. */
    size_t page_count;
    struct manifest_page *pages[];
};

struct spine_edit {
    const char *name;
    struct manifest_spine *spine; /* NULL takes the name out. */
};

/* Makes `base`, which may be NULL, with `edits`, whose names must ascend. It copies the blob and
 * takes its own references. The ids are the caller's to set. */
keel_status manifest_new(struct manifest **out, struct payer payer, const struct manifest *base,
                         const struct spine_edit *edits, size_t count, keel_datum blob);

/* Wherever one of these takes a manifest, that may be NULL, and then has no spines. */
struct manifest *manifest_retain(struct manifest *manifest);
void manifest_release(struct manifest *manifest);
const struct manifest_spine *manifest_find(const struct manifest *manifest, const char *name);

/* Goes through the spines in order, from `{manifest}`. */
struct manifest_walk {
    const struct manifest *manifest;
    size_t page;
    size_t slot;
};

/* NULL after the last. */
const struct manifest_spine *manifest_next(struct manifest_walk *walk);

/* Calls `on_change` for each name whose spine is not the very same in both, until it fails. A spine
 * is NULL on the side that lacks it. */
typedef keel_status manifest_change_fn(void *context, const struct manifest_spine *before,
                                       const struct manifest_spine *after);
keel_status manifest_each_change(const struct manifest *before, const struct manifest *after,
                                 manifest_change_fn *on_change, void *context);

/* Calls `on_file` with each file of each batch, until it fails. */
typedef keel_status manifest_file_fn(void *context, struct disk_file *disk);
keel_status manifest_each_file(const struct manifest *manifest, manifest_file_fn *on_file,
                               void *context);

/* Each covers what the catalog records of a publication, since SQLite has no checksums. */
uint64_t manifest_checksum(const struct manifest *manifest);
uint64_t manifest_checksum_in_format_1(const struct manifest *manifest);

/* Consecutive publications, or none if both are NULL. */
struct manifest_range {
    struct manifest *first;
    struct manifest *last;
};

/* It never reads the last one's `later`, so whoever holds references to all needs no lock. */
static inline struct manifest *manifest_after(struct manifest_range range,
                                              const struct manifest *manifest)
{
    return manifest == range.last ? NULL : manifest->later;
}

#endif
