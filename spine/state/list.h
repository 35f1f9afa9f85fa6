/* A spine's batches, oldest first, as an immutable tree. A snapshot is a reference to its root.
 *
 * A change copies one path and shares the rest, so it costs no more as batches pile up behind a
 * hold. Up to LIST_FANOUT batches, the usual case, it is one array. Nodes are RCU headers. */
#ifndef KEEL_SPINE_STATE_LIST_H
#define KEEL_SPINE_STATE_LIST_H

#include "spine/batch/batch.h"
#include "spine/batch/tombstones.h"
#include "spine/state/tier.h"
#include "spine/state/traffic.h"

#include <keel/read.h>

enum {
    LIST_FANOUT = 64
};

/* Adjacent batches, by position in the list. */
struct batch_range {
    size_t first;
    size_t count;
};

struct list_totals {
    uint32_t batches; /* More of either would not fit in memory. */
    uint32_t runs;
    uint64_t rows;
    uint64_t raw_bytes;
    uint64_t census;    /* Of the batches, each taken as one run. */
    uint32_t irregular; /* Batches that are not one run in memory, of new rows. */
    uint64_t file_bytes;
    size_t overdrawn_bytes; /* The capacity of batches that are overdrawn. */
    keel_footprint memory;  /* Of the batches. */
    keel_footprint nodes;
};

union list_item {
    keel_batch *batch; /* At height 0. */
    keel_snapshot *node;
};

struct keel_snapshot {
    struct block block;
    const struct shape *shape;
    struct traffic *traffic; /* Where readers count. It lives as long as the account. */
    uint32_t count;
    uint32_t height;
    struct list_totals totals;
    const keel_batch *most_compacted; /* Has the greatest `since`; NULL in an empty list. */
    struct tombstones *tombstones;    /* Optional, and only at the root. Owned. */
    uint64_t forgets; /* The serial of the last tombstone, even if it is gone. Only at the root. */
    union list_item items[];
};

/* Each returns a new list, or NULL with a message. list_splice() puts `batch` in place of `removed`
 * batches from `first`, or at the end if that is none; it takes its own reference. */
keel_snapshot *list_new(struct account *account, const struct shape *shape,
                        struct traffic *traffic);
keel_snapshot *list_splice(const keel_snapshot *list, size_t first, size_t removed,
                           keel_batch *batch);

/* The same batches under other tombstones, which may be NULL. Takes its own reference. */
keel_snapshot *list_with_tombstones(const keel_snapshot *list, struct tombstones *tombstones);

/* list_splice() for a list that is to take another's place in a version. Usually nothing else holds
 * the old one, so the new one borrows its references to the batches, and inherits them if so. */
struct list_replacement {
    keel_snapshot *old; /* Pinned, and so is `next` while it borrows. */
    keel_snapshot *next;
    size_t first;
    size_t removed;
    bool borrows;
};

/* Takes over a reference to `old`. Whether or not it sets `next`, end with list_conclude(). */
void list_propose(struct list_replacement *replacement, keel_snapshot *old, size_t first,
                  size_t removed, keel_batch *batch);

/* Drops the version's reference to the old list if the next was `installed`, or else that one. */
void list_conclude(const struct list_replacement *replacement, bool installed);

keel_batch *list_descend(const keel_snapshot *list, size_t index);

static inline keel_batch *list_at(const keel_snapshot *list, size_t index)
{
    return list->height == 0 ? list->items[index].batch : list_descend(list, index);
}

/* Borrows `count` batches from `first`. */
void list_read(keel_batch **batches, const keel_snapshot *list, size_t first, size_t count);

/* The first batch whose lower, or else upper, frontier passes `test`, or the count of batches. The
 * frontiers only rise, so once one passes all later ones must. */
typedef bool frontier_test(struct frontier edge, struct frontier bound);
size_t list_search(const keel_snapshot *list, bool lower, frontier_test *test,
                   struct frontier bound);

/* The first overdrawn batch from `first` on, or the count of batches. */
size_t list_find_overdrawn(const keel_snapshot *list, size_t first);

struct frontier list_upper(const keel_snapshot *list);

#endif
