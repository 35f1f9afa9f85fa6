/* Updates as Arrow record batches, through Arrow's C Data and C Stream interfaces. Nothing of
 * Arrow's is linked.
 *
 * A *layout* says which columns make up the key and the value. With none, the columns are:
 *
 *     key, val   uint64, fixed-size binary or large binary, as the spine's kinds are
 *     time       uint64, or with several coordinates a fixed-size list of them
 *     diff       int64, or a fixed-size list of lanes, or binary for a type of the host's
 *
 * An error about a column names it. */
#ifndef KEEL_ARROW_H
#define KEEL_ARROW_H

#include <keel/encode.h>
#include <keel/join.h>

KEEL_BEGIN_DECLS

/* The two interfaces are these definitions and guards, which Arrow asks each project to have. */
#ifndef ARROW_C_DATA_INTERFACE
#define ARROW_C_DATA_INTERFACE

#define ARROW_FLAG_DICTIONARY_ORDERED 1
#define ARROW_FLAG_NULLABLE 2
#define ARROW_FLAG_MAP_KEYS_SORTED 4

struct ArrowSchema {
    const char *format;
    const char *name;
    const char *metadata;
    int64_t flags;
    int64_t n_children;
    struct ArrowSchema **children;
    struct ArrowSchema *dictionary;
    void (*release)(struct ArrowSchema *);
    void *private_data;
};

struct ArrowArray {
    int64_t length;
    int64_t null_count;
    int64_t offset;
    int64_t n_buffers;
    int64_t n_children;
    const void **buffers;
    struct ArrowArray **children;
    struct ArrowArray *dictionary;
    void (*release)(struct ArrowArray *);
    void *private_data;
};
#endif

#ifndef ARROW_C_STREAM_INTERFACE
#define ARROW_C_STREAM_INTERFACE

struct ArrowArrayStream {
    int (*get_schema)(struct ArrowArrayStream *, struct ArrowSchema *out);
    int (*get_next)(struct ArrowArrayStream *, struct ArrowArray *out);
    const char *(*get_last_error)(struct ArrowArrayStream *);
    void (*release)(struct ArrowArrayStream *);
    void *private_data;
};
#endif

#define KEEL_MAX_ARROW_FIELDS 1024 /* In a key, and in a value. */

/* One column of a key or value: `{"price", "d:18,2", KEEL_FIELD_NULLS_LAST}`. */
typedef struct keel_arrow_field {
    const char *name;
    /* Arrow's format for a boolean, integer, float32 or float64, decimal128, date, time, timestamp,
     * duration, string or binary. It is what Keel gives. It also takes integers of any width that
     * fit, and strings or binary in any layout, views included. */
    const char *format;
    keel_field_kind nulls; /* KEEL_FIELD_NULLS_FIRST or _LAST; or 0, and a null is an error. */
    bool descending;
} keel_arrow_field;

/* For KEEL_U64, the one field is a number of at most 64 bits, stored by keel_encode_i64() or
 * keel_encode_f64() unless it is unsigned. Otherwise a lone field of strings or binary, which is
 * ascending and never null, is stored as it is, and any other fields as keel_encode_tuple() does.
 */
typedef struct keel_arrow_layout {
    size_t struct_size;
    const keel_arrow_field *keys;
    size_t key_count;
    const keel_arrow_field *vals;
    size_t val_count;
    const char *time; /* The names of these two columns. */
    const char *diff;
} keel_arrow_layout;

#define KEEL_ARROW_LAYOUT_DEFAULTS .struct_size = sizeof(keel_arrow_layout)

/* keel_batcher_push() for a record batch, which stays the caller's. Columns are found by name, in
 * any case, and others are ignored. Unless the layout names them, the times may be absent, to put
 * all at `time`, and one-lane diffs too, to make each +1. `layout` may be NULL. Columns that are as
 * Keel takes them are copied only into the batcher. Progress is as for that call. */
KEEL_API keel_status keel_batcher_push_arrow(keel_batcher *batcher,
                                             const struct ArrowSchema *schema,
                                             const struct ArrowArray *array,
                                             const keel_arrow_layout *layout, keel_time time);

/* The same for each record batch of a stream, which the caller still releases. After a failure the
 * batcher keeps those that came before; keel_batcher_reset() drops them. A failure of the stream's
 * own is KEEL_E_IO. It blocks wherever the stream does. */
KEEL_API keel_status keel_batcher_push_arrow_stream(keel_batcher *batcher,
                                                    struct ArrowArrayStream *stream,
                                                    const keel_arrow_layout *layout,
                                                    keel_time time);

/* A stream of what a cursor would read, in order. `query` and `layout` are copied, and may be NULL.
 *
 * Chunks hold offsets and not values, so each record batch of a few thousand rows is written when
 * it is asked for. It counts as `pinned`, and may outlive the stream, spine and runtime. One thread
 * at a time may use the stream, and any may release what it gave; all of it is lock-free. */
KEEL_API keel_status keel_snapshot_export_arrow(struct ArrowArrayStream *stream,
                                                keel_snapshot *snapshot, const keel_query *query,
                                                const keel_arrow_layout *layout);
KEEL_API keel_status keel_batch_export_arrow(struct ArrowArrayStream *stream, keel_batch *batch,
                                             const keel_query *query,
                                             const keel_arrow_layout *layout);

/* The same for the matches of a join that has been started. On success the stream owns `join`, and
 * closes it. A join of keys adds the column `probe`, their index. A join of a batch adds the value,
 * time and diff of the probe's row, as `probes` lays them out, by default as `probe_val`,
 * `probe_time` and `probe_diff`. */
KEEL_API keel_status keel_join_export_arrow(struct ArrowArrayStream *stream, keel_join *join,
                                            const keel_arrow_layout *layout,
                                            const keel_arrow_layout *probes);

KEEL_END_DECLS
#endif
