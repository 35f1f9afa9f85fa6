/* The seams through which tests fail allocations, freeze threads and plant bugs.
 *
 * They exist only when KEEL_TESTING is defined; the release library compiles them out. Set
 * `seam` before opening a runtime and leave it until everything taken from that runtime is freed.
 * A hook that must change in between keeps its own atomic state behind `context`. */
#ifndef KEEL_ALLOC_SEAM_H
#define KEEL_ALLOC_SEAM_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/* Places where a thread can be stopped. Those marked RCU are inside a read section: a thread
 * stopped there holds up the maintenance thread, and so retired headers, idle merges and the
 * trimming of cached blocks, but no call. */
enum pause_point {
    PAUSE_LEASE_TAKE,       /* The allowance is read; the compare-and-swap is next. */
    PAUSE_LEASE_RETURN,     /* A block's bytes are freed; its charge is not yet returned. */
    PAUSE_RETIRE,           /* A header is counted as retired, and not yet on the list. */
    PAUSE_VERSION_LOADED,   /* RCU. A change has read the version that it will replace. */
    PAUSE_VERSION_SWAPPED,  /* A change is installed; what it replaced is not yet released. */
    PAUSE_SNAPSHOT_LOADED,  /* RCU. A reader has seen a list and has no reference yet. */
    PAUSE_WALK,             /* RCU. An accounting walk has read the version. */
    PAUSE_MERGE_PLANNED,    /* A merger is built and not yet in a version. */
    PAUSE_SLICE_CLAIMED,    /* A slice is claimed; no row is read. */
    PAUSE_SLICE_CHUNK,      /* Inside a slice, after each chunk of output. */
    PAUSE_SLICE_BUILT,      /* A slice's output is whole and not yet in its slot. */
    PAUSE_SLICE_FILLED,     /* It is in its slot, or discarded. */
    PAUSE_MERGE_CHECKED,    /* The output batch is built and checked; the swap is next. */
    PAUSE_MERGE_ENDED,      /* The swap is done, and this thread has let go of the inputs. */
    PAUSE_WORK_EXHAUSTED,   /* A spine was found to have no work; its ready bit is still set. */
    PAUSE_WORK_CLEARED,     /* A spine's ready bit is cleared; the second look is next. */
    PAUSE_WORKER_PARK,      /* A worker found no work and is about to sleep. */
    PAUSE_UPPER_LOADED,     /* RCU. A waiter has read the version whose upper frontier it tests. */
    PAUSE_MAINTENANCE_TICK, /* The maintenance thread is about to visit the watched spines. */
    /* The rest follow a refusal, a failure or a spill, so only some workloads reach them. */
    PAUSE_FIRST_RARE,
    PAUSE_ROOM_REQUESTED = PAUSE_FIRST_RARE, /* Of the spine, and not yet of the runtime. */
    PAUSE_FAILURE_CLEARED, /* A spine marked as failed was found healthy; the mark is still set. */
    PAUSE_SHARE_FOUND,     /* A spill holds the open shared file, and has not joined it. */
    PAUSE_EXTENT_LOADED,   /* An append has read the file's end; the compare-and-swap is next. */
    PAUSE_CACHE_SLOT,      /* A decoded image is out of its slot, and about to go in. */
    PAUSE_POINTS
};

/* Planted bugs. */
enum mutant {
    MUTANT_NONE,
    MUTANT_DROP_UPDATE,     /* A merge loses a row. */
    MUTANT_ALTER_VALUE,     /* A merge changes an integer value. */
    MUTANT_SWAP_DIFFS,      /* A merge exchanges two unequal built-in diffs. */
    MUTANT_DROP_PAIR,       /* A merge loses a +1 and a -1 on different keys. */
    MUTANT_EARLY_FREE,      /* Headers are freed with no grace period. */
    MUTANT_RELAXED_PUBLISH, /* A version is installed with relaxed ordering. */
    MUTANT_DOUBLE_RETURN,   /* A lease is returned twice. */
    MUTANT_SKIP_SYNC,       /* A file is completed without being synced. */
    MUTANT_NO_FSYNC,        /* The system call that syncs a directory is not made. */
    MUTANT_NO_FDATASYNC,    /* Nor is the one that syncs a file. */
    MUTANT_LOST_WAKEUP,     /* A worker sleeps through work that arrives as it parks. */
    MUTANT_STACK_ABA,       /* stack_pop() compares the head alone. */
    MUTANT_NO_SECOND_TRY,   /* A refused insert requests room, and does not try again. */
    MUTANT_NO_SECOND_LOOK,  /* A worker unmarks a spine, and does not look at it again. */
    MUTANT_LATE_EVENTCOUNT, /* A waiter reads the eventcount after its check. */
    MUTANT_OLD_RETRACTIONS, /* Retractions that have found nothing to cancel promise to again. */
    MUTANT_FREE_GUESSES,    /* An idle spine is merged on a guess, whatever the credit. */
    MUTANT_NO_RANGES,       /* Nothing looks for ranges of keys that are dead. */
};

#ifdef KEEL_TESTING
#include <stdatomic.h>

struct seam {
    /* If set, every byte that Keel allocates comes from here, aligned to 16. `allocate` returns
     * NULL to fail, and sets `*capacity` to at least `size`. */
    void *(*allocate)(void *context, size_t size, size_t *capacity);
    void (*deallocate)(void *context, void *memory);
    void (*pause)(void *context, enum pause_point point);
    void *context;
    /* May change at any time. */
    _Atomic enum mutant mutant;
    /* If set, may damage what a merge's slice has just produced: a `struct rows`, from `first` on.
     */
    void (*_Atomic alter_rows)(void *rows, size_t first);
    _Atomic uint64_t list_steps;      /* Entries of batch lists copied, or weighed by the policy. */
    _Atomic uint64_t batches_visited; /* By a search of a list, or by a read. */
    _Atomic uint64_t rows_streamed;   /* Read by merge streams, dead ones included. */
    _Atomic uint64_t frames_taken;    /* From the page pool, one by one. */
    /* Which ways lookups took. */
    _Atomic uint64_t later_groups; /* Groups of keys after a call's first. */
    _Atomic uint64_t keys_collated;
    _Atomic uint64_t keys_streamed;
    /* Which ways merges and the store took. */
    _Atomic uint64_t range_merges;   /* Of some keys, for dead rows. */
    _Atomic uint64_t partial_merges; /* Of some of their inputs' runs. */
    _Atomic uint64_t sweep_merges;
    _Atomic uint64_t evacuations;
    _Atomic uint64_t batcher_spills;
    _Atomic uint64_t links_written;
    _Atomic uint64_t links_loaded;
    _Atomic uint64_t batches_repacked;
    _Atomic uint64_t chunks_decoded;
    _Atomic uint64_t chunks_loaded; /* From files, for the first time. */
    _Atomic uint64_t leaves_loaded; /* The same, apart from their chunks. */
    /* If not zero, these shrink the units of work, so that small tests reach every path. */
    uint32_t chunk_rows;
    uint32_t window_rows;
    uint32_t slice_rows;
    size_t stage_bytes;
    size_t small_file_bytes;
    size_t survey_bytes;
    size_t scan_kept_bytes;
    size_t waiting_bytes; /* That batchers keep in memory. */
    size_t saved_bytes;   /* Of credit. */
    size_t record_bytes;  /* For composed diffs. */
    size_t page_bytes;    /* If not zero, stands in for the kernel's. */
};

extern struct seam seam;

#define SEAM_COUNT(name, amount) atomic_fetch_add_explicit(&seam.name, amount, memory_order_relaxed)
#define SEAM_PAUSE(point) (seam.pause ? seam.pause(seam.context, point) : (void)0)
#define SEAM_ALTER(rows, first) (seam.alter_rows ? seam.alter_rows(rows, first) : (void)0)
#define SEAM_MUTANT(which) (atomic_load_explicit(&seam.mutant, memory_order_relaxed) == (which))
#define SEAM_LIMIT(name, standard) (seam.name ? seam.name : (standard))
#else
#define SEAM_COUNT(name, amount) ((void)0)
#define SEAM_PAUSE(point) ((void)0)
#define SEAM_ALTER(rows, first) ((void)(first))
#define SEAM_MUTANT(which) false
#define SEAM_LIMIT(name, standard) (standard)
#endif

#endif
