/* How Keel reports bytes. */
#ifndef KEEL_MEMORY_H
#define KEEL_MEMORY_H

#include <keel/status.h>

KEEL_BEGIN_DECLS

typedef struct keel_footprint {
    size_t size;        /* Bytes asked for and written. */
    size_t capacity;    /* Bytes the allocator reserved; at least `size`. */
    size_t allocations; /* Blocks. */
} keel_footprint;

/* The blocks that Keel has allocated for a spine or a runtime, by state:
 *
 *     total = batches + mergers + batchers + workspace + pinned + retired + overhead + cached
 *
 * The split is exact while no other thread is inside a call. Otherwise the parts are read at
 * slightly different instants, and blocks on their way between two states count as `pinned`.
 * Thread stacks, mapped files, and what SQLite, liburcu and the allocator keep for themselves are
 * not counted. */
typedef struct keel_usage {
    size_t struct_size;
    keel_footprint total;
    keel_footprint batches;   /* The current batches: what keel_spine_map_batches() shows. */
    keel_footprint mergers;   /* Their output so far: what keel_spine_map_mergers() shows. */
    keel_footprint batchers;  /* Open batchers and the updates they keep. */
    keel_footprint workspace; /* Scratch space and unfinished output of slices being merged. */
    keel_footprint pinned;    /* Alive only for the host's snapshots, batches and cursors. */
    keel_footprint retired;   /* Headers waiting for a grace period. */
    keel_footprint overhead;  /* The spine or runtime itself: its version, list and holds. */
    keel_footprint cached;    /* Free chunk-sized blocks kept for reuse. Zero for a spine. */
} keel_usage;

#define KEEL_USAGE_INIT .struct_size = sizeof(keel_usage)

/* What the kernel counts, beside the ledger. The runtimes of a process share one heap, so with
 * several, each sees the blocks of the others as fragments. So it does the host's, if the host
 * allocates from the same mimalloc, or in the child of a fork(). */
typedef struct keel_residency {
    size_t struct_size;
    size_t heap_bytes; /* Resident, in the heap that Keel's blocks come from. */
    /* The part that is not in the ledger's `total`: freed blocks that the allocator has not given
     * back, its bookkeeping, and the unused parts of pages. */
    size_t fragment_bytes;
} keel_residency;

#define KEEL_RESIDENCY_INIT .struct_size = sizeof(keel_residency)

/* The allowance limits the capacity of batches kept in memory. `charge` never passes `limit`. */
typedef struct keel_allowance {
    size_t struct_size;
    size_t limit;     /* SIZE_MAX when there is none. */
    size_t charge;    /* Bytes under lease. */
    size_t overdraft; /* Bytes of batches that stay in memory without a lease. */
    size_t peak_charge;
    size_t peak_overdraft;
} keel_allowance;

#define KEEL_ALLOWANCE_INIT .struct_size = sizeof(keel_allowance)

KEEL_END_DECLS
#endif
