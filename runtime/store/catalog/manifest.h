/* A publication in memory. It is immutable once committed, and holds a reference to each file that
 * it needs. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_MANIFEST_H
#define KEEL_RUNTIME_STORE_CATALOG_MANIFEST_H

#include "runtime/store/files/batch_location.h"
#include "spine/batch/tombstones.h"

struct manifest_batch {
    struct description description;
    uint64_t updates;
    struct batch_location location; /* All zero if the batch has no rows. */
};

/* Its `upper` and `serial` are not used. */
struct manifest_tombstone {
    struct tombstone keys;
    size_t batches; /* The oldest, in which it hides rows; 0 for the key bound. */
};

struct manifest_spine {
    const char *name;
    struct shape_record shape;
    struct manifest_batch *batches;
    size_t count;
    struct manifest_tombstone *tombstones;
    size_t tombstone_count;
    uint64_t forgets; /* Of its snapshot. It is not stored, and is 0 after recovery. */
};

struct manifest {
    struct block block;
    struct manifest *later; /* Among those that a store keeps. */
    uint64_t id;
    uint64_t parent;
    keel_datum blob;
    struct manifest_spine *spines; /* In the order of their names. */
    size_t count;
    struct scratch scratch;
};

/* Each of these copies what it is given into room that the one before made. Publication and
 * recovery both come through them, so what one accepts the other does. They refuse with
 * KEEL_E_LIMIT. */
keel_status manifest_new(struct manifest **out, struct payer payer, keel_datum blob, size_t spines);
keel_status manifest_add_spine(struct manifest *manifest, const char *name,
                               const struct shape_record *shape, size_t batches);
keel_status manifest_add_batch(struct manifest *manifest, const struct manifest_batch *batch);
keel_status manifest_add_tombstone(struct manifest *manifest,
                                   const struct manifest_tombstone *tombstone);

/* Adds a spine of another manifest, with its batches and tombstones. */
keel_status manifest_carry_over(struct manifest *manifest, const struct manifest_spine *spine);

/* Calls `on_file` with each file of each batch, until it fails. `manifest` may be NULL.
 */
typedef keel_status manifest_file_fn(void *context, struct disk_file *disk);
keel_status manifest_each_file(const struct manifest *manifest, manifest_file_fn *on_file,
                               void *context);

void manifest_release(struct manifest *manifest);

/* `manifest` may be NULL. */
const struct manifest_spine *manifest_find(const struct manifest *manifest, const char *name);

/* Covers all that the catalog records of a publication, since SQLite has no checksums of its own.
 */
uint64_t manifest_checksum(const struct manifest *manifest);

struct frontier manifest_upper(const struct manifest_spine *spine);
uint64_t manifest_updates(const struct manifest_spine *spine);

/* Makes a batch from its entry, charged to `account`. Under the store's lock. */
keel_status manifest_load_batch(keel_batch **batch, struct account *account,
                                const struct shape *shape, const struct manifest_batch *entry);

#endif
