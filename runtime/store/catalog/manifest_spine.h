/* One spine as a publication has it. It is immutable, holds a reference to each file that it needs,
 * and is shared by the publications that carry it over. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_MANIFEST_SPINE_H
#define KEEL_RUNTIME_STORE_CATALOG_MANIFEST_SPINE_H

#include "runtime/store/files/batch_location.h"
#include "spine/batch/tombstones.h"

/* How the catalog names a complete file. */
struct catalog_file {
    uint64_t id;
    uint64_t bytes;
    uint64_t checksum; /* The footer's. */
};

static inline struct catalog_file catalog_file_of(const struct disk_file *disk)
{
    return disk ? (struct catalog_file){disk->id, disk->bytes, disk->checksum}
                : (struct catalog_file){0};
}

struct manifest_batch {
    struct description description;
    uint64_t updates;
    struct batch_location location; /* All zero if the batch has no rows. */
    /* Rises from each batch to the next. Unlike a position, it stays when earlier ones merge. */
    uint64_t ordinal;
    /* The links as they are written, so that a transaction allocates nothing. Not in a draft. */
    const struct catalog_file *links;
};

/* Its `upper` and `serial` are not used. */
struct manifest_tombstone {
    struct tombstone keys;
    size_t batches; /* The oldest, in which it hides rows; 0 for the key bound. */
};

/* A *draft* is one of these with no block or checksum, which borrows all that it points to. */
struct manifest_spine {
    struct block block;
    const char *name;
    struct shape_record shape;
    struct manifest_batch *batches;
    size_t count;
    struct manifest_tombstone *tombstones;
    size_t tombstone_count;
    uint64_t forgets; /* Of its snapshot. It is not stored, and is 0 after recovery. */
    uint64_t checksum;
};

/* Copies a draft. Publication and recovery both come through this, so what one accepts the other
 * does. It refuses with KEEL_E_LIMIT. */
keel_status manifest_spine_new(struct manifest_spine **out, struct payer payer,
                               const struct manifest_spine *draft);
void manifest_spine_release(struct manifest_spine *spine);

/* Gives a draft's batches their ordinals. Those that `earlier` also has keep theirs, unless too
 * many new ones come before them. `earlier` may be NULL. */
void manifest_spine_number(struct manifest_spine *draft, const struct manifest_spine *earlier);

/* A draft with the same contents. */
static inline struct manifest_spine manifest_spine_draft(const struct manifest_spine *spine)
{
    return (struct manifest_spine){.name = spine->name,
                                   .shape = spine->shape,
                                   .batches = spine->batches,
                                   .count = spine->count,
                                   .tombstones = spine->tombstones,
                                   .tombstone_count = spine->tombstone_count,
                                   .forgets = spine->forgets};
}

/* Whether `spine`, which may be NULL, has an equal batch. `*next` starts at 0, and lets batches
 * that are asked for in order be found in one pass. */
bool manifest_spine_has(const struct manifest_spine *spine, size_t *next,
                        const struct manifest_batch *batch);

/* These compare what the catalog records. */
bool manifest_spine_equal(const struct manifest_spine *a, const struct manifest_spine *b);
bool manifest_batch_equal(const struct manifest_batch *a, const struct manifest_batch *b);
bool manifest_tombstone_equal(const struct manifest_tombstone *a,
                              const struct manifest_tombstone *b);

/* Continues a checksum over all of a spine but its ordinals. */
uint64_t manifest_spine_mix(uint64_t checksum, const struct manifest_spine *spine);

struct frontier manifest_upper(const struct manifest_spine *spine);
uint64_t manifest_updates(const struct manifest_spine *spine);

/* A draft's entry for a batch that has its location, if it needs one. Under the store's lock. */
static inline struct manifest_batch manifest_batch_of(const keel_batch *batch)
{
    return (struct manifest_batch){.description = batch->description,
                                   .updates = batch->totals.rows,
                                   .location = batch_location_of(batch)};
}

/* Checks a batch from a footer against its entry. If they differ, it releases and clears `*batch`.
 */
keel_status manifest_check_batch(keel_batch **batch, const struct manifest_batch *entry);

/* Makes a batch from its entry, charged to `account`. Under the store's lock. */
keel_status manifest_load_batch(keel_batch **batch, struct account *account,
                                const struct shape *shape, const struct manifest_batch *entry);

#endif
