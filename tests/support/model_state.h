/* What the parts of the model share. It owns every handle, so a failure can unwind from anywhere.
 */
#ifndef KEEL_TESTS_MODEL_STATE_H
#define KEEL_TESTS_MODEL_STATE_H

#include "model_config.h"
#include "rows.h"
#include "wire.h"

#include <keel/arrow.h>
#include <keel/keel.h>

#include <setjmp.h>
#include <stdatomic.h>

enum {
    MODEL_HOLDS = 2,
    MODEL_OLD_SNAPSHOTS = 3,
};

/* `epoch` and `physical` index the model's `uppers`. */
struct model_snapshot {
    keel_snapshot *handle;
    size_t epoch;
    size_t physical; /* Boundaries from this one on were held when it was taken. */
    size_t forgets;  /* How many of the model's `forgets` came before it. */
};

/* A call that forgot the keys [from, before) in the batches before `epoch`. */
struct model_forget {
    size_t from;
    size_t before;
    size_t epoch; /* EVERY_EPOCH for the key bound. */
};

#define EVERY_EPOCH SIZE_MAX

/* What a read is of: the updates whose original times are beyond `lower` and not beyond `upper`,
 * less those that the first `forgets` calls forgot. */
struct interval {
    struct antichain lower;
    struct antichain upper;
    struct antichain since;
    size_t forgets;
    bool stored;    /* It is a batch by itself, which may still store a key that is forgotten. */
    bool compacted; /* It has nothing that a merge may drop. */
};

struct model_hold {
    keel_hold *handle;
    struct antichain logical;
    size_t physical;
};

/* Room for one column that is passed to Keel. */
struct model_column {
    keel_datum *datums;
    unsigned char *packed;
    size_t datum_capacity;
    size_t packed_capacity;
};

struct model {
    struct model_config config;
    struct model_report *report;
    struct rng rng;
    jmp_buf unwind;
    const char *doing;

    struct domain keys;
    struct domain vals;
    uint64_t time_stride;
    struct rows pushed;       /* Every update pushed, at its original time. */
    struct antichain *uppers; /* Every upper frontier that the spine has had. */
    size_t epoch;             /* The index of the current upper frontier. */
    size_t published_epoch;
    uint64_t publication;
    uint64_t compacted_batch; /* The id of the last that a compaction left. */
    size_t compacted_forgets; /* The `forget_count` then. */

    struct model_forget *forgets;
    size_t forget_count;
    size_t forget_capacity;
    size_t published_forgets;
    size_t *first_epochs; /* For each key, the first that the read being checked has. */
    uint64_t published_updates;
    uint64_t restored_updates; /* What the spine opened with. */
    keel_diff_type diff_with_markers;
    _Atomic bool spine_is_open;
    _Atomic(const char *) filter_fault; /* What a call of the filter got wrong. */

    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batchers[MODEL_MAX_WRITERS];
    keel_batch *parts[MODEL_MAX_WRITERS];
    keel_batch *batch;
    keel_cursor *cursor;
    keel_join *join; /* NULL if the diffs do not commute. */
    keel_spine *probe_spine;
    keel_batcher *probe_batcher;
    keel_batch *probes;
    keel_spine_options options; /* Those of `spine`. */
    char name[32];
    unsigned names;    /* Used so far. */
    keel_spine *other; /* A part of the spine, or a copy. */
    keel_batcher *other_batcher;
    keel_snapshot *other_snapshot;
    keel_batch *copy;
    struct ArrowArrayStream stream;
    struct wire_image image;
    struct model_hold holds[MODEL_HOLDS];
    struct model_snapshot current;
    struct model_snapshot old[MODEL_OLD_SNAPSHOTS];

    struct rows expected; /* What the model says of the read being checked. */
    struct rows scanned;  /* What Keel's scan of it gave. */
    struct rows scratch;
    struct model_column columns[4];
};

/* Ends the run with a message. */
_Noreturn void model_fail(struct model *model, const char *format, ...)
    __attribute__((format(printf, 2, 3)));
void model_expect(struct model *model, bool holds, const char *what);
void model_expect_ok(struct model *model, keel_status status, const char *call);

#define EXPECT(condition) model_expect(model, condition, #condition)
#define EXPECT_OK(call) model_expect_ok(model, call, #call)

keel_spine_stats model_stats(struct model *model);

/* The first epoch that no merge can have reached, since a hold keeps its boundary. */
size_t model_held_epoch(const struct model *model);

static inline bool is_set(keel_frontier frontier)
{
    return frontier.count != 0 || frontier.times;
}

/* model_expect.c */

/* Sets `model->expected`. `query` may be NULL. */
void model_expect_rows(struct model *model, const struct interval *interval,
                       const keel_query *query);

/* Where Keel is free to have dropped rows or not, makes `model->expected` agree with `got`. */
void model_allow_drops(struct model *model, const struct rows *got, const struct interval *interval,
                       const keel_query *query);

/* model_forget.c */

void model_raise_bound(struct model *model);
void model_drop_range(struct model *model);
void model_drop_many_ranges(struct model *model);

/* Drops the keys [from, before), which must include some of the domain's. */
void model_drop_keys(struct model *model, size_t from, size_t before);

void model_check_bound(struct model *model, const struct model_snapshot *snapshot);

/* model_expiry.c */

/* Gives a spine the filter and the delete markers that the configuration asks for. */
void model_set_expiry(struct model *model, keel_spine_options *options);
bool model_rejects(const struct model *model, const struct row *row);
bool model_is_marker(const struct model *model, keel_datum diff);

/* model_write.c */

/* A time beyond `frontier`, and a frontier strictly past it. */
keel_time model_time_beyond(struct model *model, const struct antichain *frontier);
struct antichain model_frontier_past(struct model *model, const struct antichain *frontier);

/* Space for `count` datums, and then those datums as a column of `domain`'s kind. */
keel_datum *model_column_begin(struct model_column *column, size_t count);
keel_column model_column_end(struct model *model, struct model_column *column,
                             const struct domain *domain, size_t count);

void model_push(struct model *model);
void model_insert(struct model *model);

/* Draws later frontiers for one of the holds, which the caller must then move there. */
struct model_hold *model_draw_hold_move(struct model *model);

/* model_cursor.c: these read `model->cursor`, or look up in a snapshot or else a batch. */

void model_collect(struct model *model, struct rows *rows, const keel_updates *updates);
void model_scan(struct model *model);

/* Any key, or half the time one near a row of the scan. */
size_t model_random_key(struct model *model);

void model_check_moves(struct model *model, const struct antichain *since, const keel_time *as_of);
void model_check_lookups(struct model *model, keel_snapshot *snapshot, keel_batch *batch,
                         const keel_query *query);

/* Fails unless `got` is exactly rows [first, end) of `wanted`. */
void model_compare(struct model *model, const struct rows *got, const struct rows *wanted,
                   size_t first, size_t end);

/* model_join.c */

void model_check_join(struct model *model, keel_snapshot *snapshot, const keel_query *query);
void model_free_probes(struct model *model);

/* model_exchange.c: these compare with `model->scanned`. */

void model_check_wire(struct model *model, keel_snapshot *snapshot, keel_batch *batch);
void model_check_arrow(struct model *model, keel_snapshot *snapshot, keel_batch *batch,
                       const keel_query *query);
void model_check_ranges(struct model *model, keel_snapshot *snapshot);

/* Fails unless the cursor reads exactly rows [first, end) of the scan, and closes it. */
void model_expect_cursor(struct model *model, size_t first, size_t end);

/* Closes `other`, and all that goes with it. */
void model_free_other(struct model *model);

/* model_read.c */

void model_take_snapshot(struct model *model);
void model_check_contents(struct model *model, const struct model_snapshot *snapshot);
void model_check_query(struct model *model, const struct model_snapshot *snapshot);
void model_check_mergers(struct model *model);

/* Merges may have applied the first `forgets` calls to `batch`. */
void model_check_batch(struct model *model, keel_batch *batch, size_t forgets);

#endif
