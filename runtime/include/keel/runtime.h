/* The runtime: workers, one allowance and optionally a store, shared by any number of spines.
 *
 * A runtime belongs to the process that opened it. In the child of a fork(), an inherited runtime
 * and all that came from it change no file, drop no lock and send no event. They can be read, and
 * closed or released; inserts, work, waits, keel_spine_open() and the calls of <keel/store.h> get
 * KEEL_E_CLOSED. The child may open runtimes of its own. */
#ifndef KEEL_RUNTIME_H
#define KEEL_RUNTIME_H

#include <keel/event.h>
#include <keel/spine.h>

KEEL_BEGIN_DECLS

/* The release that these headers describe, as major * 10000 + minor * 100 + patch. */
#define KEEL_VERSION 200

#define KEEL_MAX_WORKERS 1024
#define KEEL_MAX_SPINES ((size_t)1 << 20) /* Open at once in one runtime. */
#define KEEL_MIN_MERGE_RATE 1024          /* Bytes a second. */
#define KEEL_MAX_CHUNK_CACHE_BYTES ((size_t)1 << 40)
#define KEEL_FOREVER UINT64_MAX /* As a timeout, or as fuel. */

/* For `store_access`. */
#define KEEL_STORE_READ_WRITE 0
#define KEEL_STORE_READ_ONLY 1

typedef struct keel_runtime keel_runtime;

/* An option for which zero is a value: `.allowance = KEEL_BYTE_LIMIT(0)`. Any other number of bytes
 * counts as set. */
typedef struct keel_byte_limit {
    bool set;
    size_t bytes;
} keel_byte_limit;

/* clang-format off */
#define KEEL_BYTE_LIMIT(bytes) {true, (bytes)}
/* clang-format on */

typedef struct keel_runtime_options {
    size_t struct_size;
    /* Threads that merge. With none, inserts pay for merges, and the same calls always give the
     * same batches. One more thread, which frees retired headers, runs in either case, and a store
     * has another. */
    unsigned workers;
    /* Uses the portable kernels, which give the same bytes. So does KEEL_KERNEL=scalar in the
     * environment. */
    bool scalar_kernels;
    /* The limit on batches in memory: by default 8 MiB with a store, and none without. Without a
     * store, an insert that does not fit gets KEEL_E_LIMIT, and merges may overdraw. */
    keel_byte_limit allowance;
    /* With a store, the most that one output keeps in memory. Default 128 KiB. If this or the
     * allowance is zero, every output goes to a file. */
    keel_byte_limit output_ceiling;
    /* A directory, made if absent, for files and publications. See <keel/store.h>. */
    const char *store;
    unsigned keep_publications; /* Earlier publications kept beside the last. Default none. */
    uint64_t open_publication;  /* The kept publication to start from. Default the last. */
    /* Each optional. `on_worker_start` runs first on each worker. */
    void (*on_worker_start)(void *context, unsigned worker);
    keel_event_fn *on_event;
    void *context;
    /* The store's budgets. Past either, spills share files. By default an eighth of RLIMIT_NOFILE,
     * from 16 to 256 descriptors, and 32,768 mappings. <keel/store.h> has the least of each. */
    size_t store_descriptors;
    size_t store_mappings;
    /* KEEL_STORE_READ_ONLY opens a store that exists, even beside its writer. See <keel/store.h>.
     */
    uint64_t store_access;
    /* The limit on the store's cache of decoded chunks, for spines with `compression`. Default
     * 32 MiB. */
    keel_byte_limit chunk_cache;
} keel_runtime_options;

#define KEEL_RUNTIME_DEFAULTS .struct_size = sizeof(keel_runtime_options)

/* A value for `workers`: the CPUs that this thread's affinity allows, or the quota of its cgroup
 * rounded up, whichever is less. From 1 to KEEL_MAX_WORKERS. Any thread; may block. */
KEEL_API unsigned keel_automatic_workers(void);

/* KEEL_VERSION of the library that is running. Any thread; wait-free. */
KEEL_API unsigned keel_version(void);

/* Optional. A thread's first call that looks at a spine registers the thread with liburcu, which
 * aborts if it cannot map memory for that. This registers the calling thread ahead of need, until
 * it exits, or returns KEEL_E_MEMORY. keel_runtime_open() does the same. Any thread; may block. */
KEEL_API keel_status keel_thread_register(void);

/* `options` may be NULL. May block. */
KEEL_API keel_status keel_runtime_open(keel_runtime **runtime, const keel_runtime_options *options);

/* Stops merging, wakes waiters, joins every thread it started, and frees the handle. Calls on its
 * spines may overlap with this and follow it: they can still be read and must still be closed, and
 * inserts, work and waits return KEEL_E_CLOSED. What the workers did is announced before this
 * returns, and it waits for `on_event` to return on every thread. From then on no event is sent,
 * and a change to a hold may block. Of Keel's callbacks, only a lookup's may call this. Blocks. */
KEEL_API void keel_runtime_close(keel_runtime *runtime);

typedef struct keel_spine_options {
    size_t struct_size;
    const char *name; /* With a store, a named spine can be published and comes back by name. */
    keel_shape shape;
    /* The most batches, not counting those behind a hold, at which an insert goes straight in.
     * Default 64; at least 4. */
    size_t backlog_limit;
    /* Each swap also compares the sum of hash(key, val) * diff, and checks order and time bounds.
     * Needs built-in diffs or a digest. */
    bool strong_check;
    /* Spends time to save memory: columns may be bit-packed, Elias-Fano or dictionary coded. */
    bool compact_encoding;
    void *context; /* For keel_spine_context(), and for `filter`. */
    /* Optional: expiry by time or value. Reads see a row until a merge has dropped it, and
     * keel_spine_compact() shows every row to it. It is not called once the spine is closed. */
    keel_filter_fn *filter;
    /* A KEEL_COMPRESSION_* for chunks in files. It shortens the loan of key and value bytes: see
     * <keel/read.h>. A spine that was published with compressed chunks opens with either codec, but
     * not with none. */
    uint64_t compression;
} keel_spine_options;

#define KEEL_SPINE_DEFAULTS .struct_size = sizeof(keel_spine_options)

/* `options` may be NULL. Any thread; may block. */
KEEL_API keel_status keel_spine_open(keel_spine **spine, keel_runtime *runtime,
                                     const keel_spine_options *options);

/* Ends the spine's input for good, also in any publication of it: its upper frontier becomes empty,
 * and inserts get KEEL_E_CLOSED. Reads and merges go on. A second call does nothing. Any thread;
 * lock-free. */
KEEL_API keel_status keel_spine_finish(keel_spine *spine);

/* Drops the spine's batches and merges, and frees the handle, which no other call may be using.
 * Snapshots, batches, cursors, batchers and holds may be released later. It waits for workers to
 * leave the spine, and for `on_event` to return from the spine's events; none follows. Blocks. */
KEEL_API void keel_spine_close(keel_spine *spine);

/* Appends `batch`, whose lower frontier must equal the spine's upper. On success the spine takes
 * the caller's reference; a refused batch stays the caller's. A batch of another spine with the
 * same shape is copied.
 *
 * With no workers an insert pays fuel in proportion to its size. At the backlog's bound,
 * keel_spine_insert() merges until there is room, and keel_spine_try_insert() returns
 * KEEL_E_WOULD_BLOCK, to be followed by KEEL_EVENT_ROOM. Any thread; lock-free. */
KEEL_API keel_status keel_spine_insert(keel_spine *spine, keel_batch *batch);
KEEL_API keel_status keel_spine_try_insert(keel_spine *spine, keel_batch *batch);

/* Ends a round: keel_batcher_seal() at `upper`, keel_spine_insert() and keel_hold_advance(), in one
 * swap and at less cost. Readers see all of it or none, and after a failure the batcher still has
 * its updates. The batcher and the hold are the spine's own, and no event's callback may use that
 * batcher. `hold` may be NULL, and then its two frontiers are not read. Lock-free. */
KEEL_API keel_status keel_spine_commit(keel_spine *spine, keel_batcher *batcher,
                                       keel_frontier upper, keel_hold *hold, keel_frontier logical,
                                       keel_frontier physical);

typedef enum keel_effort {
    KEEL_WORK_OWED = 0, /* Merges that keep the batches few. */
    KEEL_WORK_IDLE = 1, /* Also those worth doing when there is nothing else to do. */
} keel_effort;

typedef struct keel_work {
    uint64_t spent; /* Fuel used: input updates merged, and at least 1 for each step. */
    bool more;      /* The fuel ran out before the work did. */
} keel_work;

/* Merges until `fuel` input updates are spent, overrunning by less than one slice. `done` may be
 * NULL. keel_runtime_work() takes the spines in turn, and goes on past one that has failed, whose
 * error it returns. Any thread; lock-free. */
KEEL_API keel_status keel_spine_work(keel_work *done, keel_spine *spine, uint64_t fuel,
                                     keel_effort effort);
KEEL_API keel_status keel_runtime_work(keel_work *done, keel_runtime *runtime, uint64_t fuel,
                                       keel_effort effort);

/* Gives back to the kernel all that it can: cached frames, decoded chunks, SQLite's cache, and
 * freed blocks that were allocated by this thread or by one that has ended. Workers give back
 * theirs a moment later. Waits for a publication in progress. Any thread, outside Keel's callbacks.
 */
KEEL_API keel_status keel_runtime_trim(keel_runtime *runtime);

/* Limits what the workers together write to `bytes_per_second`, as `keel_spine_stats.written_bytes`
 * counts it; 0 lifts the limit. The host's own threads are never held back, so an insert at the
 * backlog's bound still merges. Any thread; lock-free. */
KEEL_API keel_status keel_runtime_limit_merge_rate(keel_runtime *runtime,
                                                   uint64_t bytes_per_second);

/* Returns once no merge is running, owed or worth doing while idle; the batches not behind a hold
 * then have at most 12 runs. The caller helps, so this needs no worker. Any thread; lock-free. */
KEEL_API keel_status keel_spine_settle(keel_spine *spine, uint64_t timeout_ns);

/* Merges the batches that are not behind a hold into one, with times advanced as far as the holds
 * allow, and returns when that is done. Any thread; lock-free. */
KEEL_API keel_status keel_spine_compact(keel_spine *spine);

/* Waits until `time` is no longer beyond the upper frontier, so that its updates are all in. Any
 * thread; blocks. */
KEEL_API keel_status keel_spine_wait(keel_spine *spine, keel_time time, uint64_t timeout_ns);

/* A failed merge swaps nothing, and inserts, work and waits return its error until this call lets
 * merging start again. Reads go on throughout, and other spines are not held up. Any thread;
 * lock-free. */
KEEL_API keel_status keel_spine_retry(keel_spine *spine);

/* Calls `on_spine` for each open spine. The spine is borrowed; the callback may call Keel, but not
 * to close that spine or the runtime. Any thread; lock-free. */
typedef void keel_spine_fn(void *context, keel_spine *spine);
KEEL_API keel_status keel_runtime_map_spines(keel_runtime *runtime, keel_spine_fn *on_spine,
                                             void *context);

typedef struct keel_runtime_stats {
    size_t struct_size;
    uint64_t spines;
    uint64_t workers;
    const char *kernels; /* "avx2" or "scalar". */
    keel_footprint peak; /* Of the total in keel_runtime_get_usage(), without `cached`. */
    uint64_t worker_parks;
    uint64_t lease_retries; /* Compare-and-swaps on the allowance lost to another thread. */
    uint64_t outputs_retained;
    uint64_t outputs_spilled;
    uint64_t publications;
    keel_status poison; /* The failure that poisoned the store. */
    /* The store's budgets, and what is charged to them. */
    uint64_t store_descriptors;
    uint64_t store_descriptor_limit;
    uint64_t store_mappings;
    uint64_t store_mapping_limit;
    uint64_t shared_spill_bytes; /* On the disk, in files that spills share. These have no names. */
    /* Files that were found set aside, or were set aside, when the store was opened. */
    uint64_t set_aside_files;
    uint64_t set_aside_bytes;
    uint64_t merge_rate_limit;      /* Bytes a second, or 0. */
    uint64_t throttled_nanoseconds; /* That workers with work to do have waited for it. */
    /* The cache of decoded chunks. Its bytes are part of the runtime's `overhead`. */
    uint64_t chunk_cache_bytes;
    uint64_t chunk_cache_hits;
    uint64_t chunk_cache_misses;
    uint64_t catalog_bytes; /* SQLite's memory for the store. It is not in the ledger. */
    uint64_t worker_wakeups;
} keel_runtime_stats;

#define KEEL_RUNTIME_STATS_INIT .struct_size = sizeof(keel_runtime_stats)

/* Figures for the whole runtime. Any thread; lock-free. */
KEEL_API keel_status keel_runtime_get_stats(keel_runtime_stats *stats, keel_runtime *runtime);
KEEL_API keel_status keel_runtime_get_usage(keel_usage *usage, keel_runtime *runtime);
KEEL_API keel_status keel_runtime_get_allowance(keel_allowance *allowance, keel_runtime *runtime);

/* Asks the kernel about each page of the heap, so it takes about a millisecond for each GiB. Any
 * thread; may block. */
KEEL_API keel_status keel_runtime_get_residency(keel_residency *residency, keel_runtime *runtime);

/* The allowance that `batch` draws on, also after its runtime has closed. Any thread; wait-free. */
KEEL_API keel_status keel_batch_get_allowance(keel_allowance *allowance, const keel_batch *batch);

KEEL_END_DECLS
#endif
