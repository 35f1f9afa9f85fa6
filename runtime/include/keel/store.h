/* Files and durable publication, for a runtime opened with a `store` directory.
 *
 * Only a publication makes data survive: closing the runtime does not publish. keel_spine_open()
 * gives a spine back by name, as the current publication has it, after checking its shape. The
 * current publication is the one that the runtime opened, and then the last that it made.
 *
 * A full disk fails only the call or the merge that met it, with KEEL_E_IO. Once there is room,
 * repeat the call, or use keel_spine_retry(). When descriptors or mappings are short, spills share
 * files. Any other failure to write, and any failed sync, *poisons* the runtime: inserts, work,
 * writes and publications return that first error from then on, and reads go on. Close it and open
 * it again. `poison` in keel_runtime_stats tells the two apart.
 *
 * Opening a store deletes only files that are provably garbage. It renames others to NAME.aside,
 * counts them in keel_runtime_stats and sends KEEL_EVENT_SET_ASIDE, until the host deletes them.
 *
 * A store has one writer, and any number of runtimes with KEEL_STORE_READ_ONLY, in any processes.
 * Each of those sees the publications that were kept when it opened, for as long as it is open, and
 * the writer keeps their files for it. Neither waits for the other. Such a runtime changes no file:
 * its inserts, work, waits, receipts and publications get KEEL_E_CLOSED.
 *
 * Without a store, each call on a runtime returns KEEL_E_ARGUMENT. None may overlap with
 * keel_runtime_close(). */
#ifndef KEEL_STORE_H
#define KEEL_STORE_H

#include <keel/read.h>
#include <keel/runtime.h>

KEEL_BEGIN_DECLS

#define KEEL_MAX_BLOB_BYTES ((size_t)64 << 20)
#define KEEL_MAX_KEPT_PUBLICATIONS 1024
#define KEEL_MIN_STORE_DESCRIPTORS 8
#define KEEL_MIN_STORE_MAPPINGS 16

/* Atomically and durably publishes `count` snapshots of distinct named spines, with a blob of the
 * host's. A spine that the current publication has and `snapshots` leaves out is carried over as it
 * was. A snapshot that ends before what is published of its spine, or that would bring back keys
 * which that has forgotten, gets KEEL_E_FRONTIER.
 *
 * What this accepts will reopen. After an error that poisons the runtime, reopening may or may not
 * find this publication; after any other it will not, and the call can be repeated. `id` may be
 * NULL. Readers, writers and merges go on meanwhile. Any thread; blocks. */
KEEL_API keel_status keel_runtime_publish(uint64_t *id, keel_runtime *runtime,
                                          keel_snapshot *const *snapshots, size_t count,
                                          keel_datum blob);

/* Publishes the current publication again, blob and all, without the spine `name`. This is the only
 * way in which a spine leaves a store. `id` may be NULL. Any thread; blocks. */
KEEL_API keel_status keel_runtime_unpublish(uint64_t *id, keel_runtime *runtime, const char *name);

/* The publication that the runtime opened: id 0 and an empty blob if the store had none. The blob
 * is borrowed until the runtime closes. Either output may be NULL. Any thread; wait-free. */
KEEL_API keel_status keel_runtime_recovered(uint64_t *id, keel_datum *blob, keel_runtime *runtime);

/* Says that a file is whole, synced and in the catalog. */
typedef struct keel_receipt {
    size_t struct_size;
    uint64_t file;     /* Its identity, which the store never uses again. */
    uint64_t bytes;    /* Its size. It may hold other batches too. */
    uint64_t checksum; /* Of its footer, which holds those of its chunks. */
    char name[48];     /* Inside the store's directory. */
} keel_receipt;

#define KEEL_RECEIPT_INIT .struct_size = sizeof(keel_receipt)

/* Writes a batch of one of the runtime's spines to a file, unless it is in a complete one already,
 * so that no publication has to. `*written` is an equal batch that is read from the file and draws
 * nothing on the allowance; it can be inserted in place of `batch`, which stays the caller's.
 *
 * The file lasts while either batch does, or a publication needs it. It is not itself a
 * publication. A batch with no rows needs no file, and its receipt is all zero. Either output may
 * be NULL. Any thread; blocks. */
KEEL_API keel_status keel_runtime_write_batch(keel_batch **written, keel_receipt *receipt,
                                              keel_runtime *runtime, keel_batch *batch);

typedef struct keel_publication_info {
    size_t struct_size;
    uint64_t id;     /* They count up from 1. */
    uint64_t parent; /* The publication that was current when this one was made, or 0. */
    keel_datum blob;
    size_t spines;
} keel_publication_info;

typedef struct keel_published_spine {
    size_t struct_size;
    const char *name;
    /* If it has a `diff` type, that has no callbacks: open the spine with the host's own. */
    keel_shape shape;
    keel_frontier upper;
    size_t batches;
    uint64_t updates;
} keel_published_spine;

/* What these get is borrowed for the call. They may call Keel, but not close the runtime. */
typedef void keel_publication_fn(void *context, const keel_publication_info *publication);
typedef void keel_published_spine_fn(void *context, const keel_published_spine *spine);

/* Shows the kept publications, oldest first. Any of them can be a runtime's `open_publication`. Any
 * thread; may block. */
KEEL_API keel_status keel_runtime_map_publications(keel_runtime *runtime,
                                                   keel_publication_fn *on_publication,
                                                   void *context);

/* Shows the spines of a kept publication in the order of their names. Publication 0 is the current
 * one, and has no spines in a new store. Any thread; may block. */
KEEL_API keel_status keel_runtime_map_published_spines(keel_runtime *runtime, uint64_t publication,
                                                       keel_published_spine_fn *on_spine,
                                                       void *context);

typedef struct keel_backup_options {
    size_t struct_size;
    uint64_t publication; /* Only this kept publication. By default, all. */
    /* Copies every file. Otherwise files are hard links where the file system allows, which cost
     * nothing, and are no protection from damage to the file or the disk. */
    bool always_copy;
} keel_backup_options;

#define KEEL_BACKUP_DEFAULTS .struct_size = sizeof(keel_backup_options)

typedef struct keel_backup_info {
    size_t struct_size;
    uint64_t publication; /* The last that the new store has. */
    uint64_t files;       /* Batch files. */
    uint64_t bytes;
    uint64_t copied_files; /* Those of them that are not hard links. */
    uint64_t copied_bytes;
} keel_backup_info;

#define KEEL_BACKUP_INFO_INIT .struct_size = sizeof(keel_backup_info)

/* Makes `path`, which must be absent or an empty directory, a durable store with the publications
 * that are kept now. With none, it returns KEEL_E_NOT_FOUND. It checks each file's size and
 * identity, but reads no chunk: `keelctl verify` does.
 *
 * A failure deletes what it made inside `path`, and never poisons the runtime. What a crash leaves
 * there is whole, or has no publication and cannot be restored. The runtime may be read-only or
 * poisoned. Publications go on meanwhile. `info` and `options` may be NULL. Any thread; blocks. */
KEEL_API keel_status keel_runtime_backup(keel_backup_info *info, keel_runtime *runtime,
                                         const char *path, const keel_backup_options *options);

/* Makes `path` a store from the one at `backup`, as keel_runtime_backup() does from a read-only
 * runtime. The backup stays as it is, and can be restored again. Any thread; blocks. */
KEEL_API keel_status keel_store_restore(keel_backup_info *info, const char *backup,
                                        const char *path, const keel_backup_options *options);

KEEL_END_DECLS
#endif
