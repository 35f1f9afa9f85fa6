/* The model's input: random updates, pushed in every form that Keel takes, and sealed. */
#include "heap.h"
#include "model_state.h"

#include <pthread.h>
#include <string.h>

enum {
    WIDEST_FRONTIER = 3,
};

keel_time model_time_beyond(struct model *model, const struct antichain *frontier)
{
    keel_time time = frontier->at[rng_below(&model->rng, frontier->count)];
    uint64_t reach = rng_one_in(&model->rng, 8) ? 8 : 2;
    for (unsigned dim = 0; dim < model->config.time_dims; dim++)
        time.at[dim] += model->time_stride * rng_below(&model->rng, reach);
    return time;
}

struct antichain model_frontier_past(struct model *model, const struct antichain *frontier)
{
    struct antichain past = {0};
    for (uint64_t n = rng_between(&model->rng, 1, WIDEST_FRONTIER); n > 0; n--) {
        keel_time time = model_time_beyond(model, frontier);
        time.at[rng_below(&model->rng, model->config.time_dims)] += model->time_stride;
        antichain_add(&past, time);
    }
    return past;
}

keel_datum *model_column_begin(struct model_column *column, size_t count)
{
    column->datums = heap_grow(column->datums, &column->datum_capacity, count, sizeof(keel_datum));
    return column->datums;
}

/* Lays the column's datums back to back: integers, or `size` bytes each. */
static void *pack(struct model_column *column, size_t count, size_t size)
{
    column->packed = heap_grow(column->packed, &column->packed_capacity, count * size, 1);
    for (size_t i = 0; i < count; i++) {
        const keel_datum *datum = &column->datums[i];
        memcpy(column->packed + i * size, datum->data ? datum->data : &datum->u64, size);
    }
    return column->packed;
}

static keel_column bytes_column(struct model *model, struct model_column *column, size_t count,
                                size_t fixed_size)
{
    if (fixed_size > 0 && rng_one_in(&model->rng, 2))
        return (keel_column){.packed = pack(column, count, fixed_size)};
    return (keel_column){.bytes = column->datums};
}

keel_column model_column_end(struct model *model, struct model_column *column,
                             const struct domain *domain, size_t count)
{
    if (domain->kind == KEEL_NONE)
        return (keel_column){0};
    if (domain->kind == KEEL_U64)
        return (keel_column){.u64 = pack(column, count, sizeof(uint64_t))};
    return bytes_column(model, column, count, domain->fixed_size);
}

/* How the updates of one push are drawn. */
struct push {
    unsigned writer;
    bool one_time; /* All at `time`, with no column of times. */
    bool all_ones; /* With no column of diffs. */
    keel_time time;
    size_t retract; /* If less than `retract_end`, the next earlier update to take back. */
    size_t retract_end;
};

static void add_update(struct model *model, struct push *push)
{
    struct rng *rng = &model->rng;
    struct row row = {0};
    unsigned char diff[DIFF_RANDOM_BYTES];
    size_t size = 0;
    if (push->retract == push->retract_end && push->retract > 0 && rng_one_in(rng, 6)) {
        push->retract = rng_below(rng, model->pushed.count);
        push->retract_end = push->retract + 1;
    }
    if (push->retract < push->retract_end) {
        row = model->pushed.at[push->retract];
        size = row.diff_size;
        memcpy(diff, rows_diff(&model->pushed, push->retract++).data, size);
        diff_negate(diff, size, model->config.diff);
    } else {
        row.key = domain_pick(&model->keys, rng);
        row.val = domain_pick(&model->vals, rng);
        size = diff_random(diff, model->config.diff, rng);
    }
    if (push->all_ones)
        memcpy(diff, &(int64_t){1}, sizeof(int64_t));
    row.time = push->one_time ? push->time : model_time_beyond(model, &model->uppers[model->epoch]);
    row.age = row.time.at[0];
    row.writer = push->writer;
    rows_add(&model->pushed, row, keel_bytes(diff, size));
}

/* The last `count` rows pushed, as columns. */
static keel_updates as_columns(struct model *model, const struct push *push, size_t count)
{
    struct model_column *columns = model->columns;
    keel_datum *keys = model_column_begin(&columns[0], count);
    keel_datum *vals = model_column_begin(&columns[1], count);
    keel_datum *times = model_column_begin(&columns[2], count);
    keel_datum *diffs = model_column_begin(&columns[3], count);
    size_t time_size = model->config.time_dims * sizeof(uint64_t);
    for (size_t i = 0; i < count; i++) {
        size_t index = model->pushed.count - count + i;
        const struct row *row = &model->pushed.at[index];
        keys[i] = model->keys.at[row->key];
        vals[i] = model->vals.at[row->val];
        times[i] = keel_bytes(&row->time, time_size);
        diffs[i] = rows_diff(&model->pushed, index);
    }

    keel_updates updates = {.count = count};
    updates.keys = model_column_end(model, &columns[0], &model->keys, count);
    updates.vals = model_column_end(model, &columns[1], &model->vals, count);
    if (push->one_time)
        updates.time = push->time;
    else
        updates.times = pack(&columns[2], count, time_size);
    if (diff_type(model->config.diff))
        updates.diffs = bytes_column(model, &columns[3], count, diff_size(model->config.diff));
    else if (!push->all_ones)
        updates.diffs.i64 = pack(&columns[3], count, diff_size(model->config.diff));
    return updates;
}

void model_push(struct model *model)
{
    struct rng *rng = &model->rng;
    size_t count = rng_below(rng, rng_one_in(rng, 4) ? 4 : model->config.batch_rows + 1);
    struct push push = {0};
    push.writer = (unsigned)rng_below(rng, model->config.writers);
    push.one_time = rng_one_in(rng, 2);
    push.all_ones = model->config.diff == DIFF_I64 && rng_one_in(rng, 3);
    push.time = model_time_beyond(model, &model->uppers[model->epoch]);
    if (!rng_one_in(rng, 3))
        push.retract = push.retract_end = model->pushed.count;
    if (rng_one_in(rng, 5))
        push.retract = rng_below(rng, push.retract_end);
    for (size_t i = 0; i < count; i++)
        add_update(model, &push);

    keel_updates updates = as_columns(model, &push, count);
    EXPECT_OK(keel_batcher_push(model->batchers[push.writer], &updates));
    model->report->updates += count;
}

struct seal {
    pthread_t thread;
    keel_batch **part;
    keel_batcher *batcher;
    keel_frontier upper;
    keel_status status;
    bool threaded;
};

static void *seal_part(void *argument)
{
    struct seal *seal = argument;
    seal->status = keel_batcher_seal(seal->part, seal->batcher, seal->upper);
    return NULL;
}

static void seal_parts(struct model *model, keel_frontier upper)
{
    struct seal seals[MODEL_MAX_WRITERS];
    unsigned writers = model->config.writers;
    bool parallel = model->config.workers > 0 && rng_one_in(&model->rng, 8);
    for (unsigned i = 0; i < writers; i++) {
        struct seal *seal = &seals[i];
        *seal = (struct seal){.part = &model->parts[i], .batcher = model->batchers[i]};
        seal->upper = upper;
        seal->threaded =
            parallel && i + 1 < writers && !pthread_create(&seal->thread, NULL, seal_part, seal);
        if (!seal->threaded)
            seal_part(seal);
    }
    for (unsigned i = 0; i < writers; i++) {
        if (seals[i].threaded)
            pthread_join(seals[i].thread, NULL);
    }
    for (unsigned i = 0; i < writers; i++)
        model_expect_ok(model, seals[i].status, "keel_batcher_seal");
}

/* The logical frontier follows the uppers loosely: it may lag, lead, or be incomparable. */
struct model_hold *model_draw_hold_move(struct model *model)
{
    struct rng *rng = &model->rng;
    struct model_hold *hold = &model->holds[rng_below(rng, MODEL_HOLDS)];
    if (!hold->handle)
        hold = &model->holds[0];
    hold->physical =
        rng_one_in(rng, 2) ? model->epoch : rng_between(rng, hold->physical, model->epoch);
    if (!rng_one_in(rng, 3)) {
        struct antichain target = model->uppers[rng_between(rng, model->epoch / 2, model->epoch)];
        if (rng_one_in(rng, 3))
            target = model_frontier_past(model, &target);
        struct antichain logical = {0};
        for (size_t i = 0; i < target.count; i++) {
            keel_time floor = hold->logical.at[rng_below(rng, hold->logical.count)];
            antichain_add(&logical, time_join(target.at[i], floor));
        }
        hold->logical = logical;
    }
    return hold;
}

/* The hold's move is refused after the batch has been formed, and must take that with it. */
static void commit_backwards(struct model *model, keel_frontier upper)
{
    const struct model_hold *hold = &model->holds[0];
    if (hold->physical == 0)
        return;
    EXPECT(keel_spine_commit(model->spine, model->batchers[0], upper, hold->handle,
                             antichain_lend(&hold->logical),
                             antichain_lend(&model->uppers[0])) == KEEL_E_FRONTIER);
    model->report->refused_commits++;
}

static void commit(struct model *model, keel_frontier upper)
{
    model->epoch++;
    const struct model_hold *hold = rng_one_in(&model->rng, 3) ? model_draw_hold_move(model) : NULL;
    EXPECT_OK(keel_spine_commit(model->spine, model->batchers[0], upper, hold ? hold->handle : NULL,
                                hold ? antichain_lend(&hold->logical) : (keel_frontier){0},
                                hold ? antichain_lend(&model->uppers[hold->physical])
                                     : (keel_frontier){0}));
    model->report->commits++;
}

void model_insert(struct model *model)
{
    struct antichain *upper = &model->uppers[model->epoch + 1];
    *upper = model_frontier_past(model, &model->uppers[model->epoch]);
    if (rng_one_in(&model->rng, 8))
        commit_backwards(model, antichain_lend(upper));
    if (model->config.writers == 1 && rng_one_in(&model->rng, 2)) {
        commit(model, antichain_lend(upper));
        return;
    }
    seal_parts(model, antichain_lend(upper));
    if (model->config.writers > 1)
        EXPECT_OK(keel_batch_combine(&model->batch, model->parts, model->config.writers));
    else
        model->batch = keel_batch_retain(model->parts[0]);
    for (unsigned i = 0; i < model->config.writers; i++) {
        keel_batch_release(model->parts[i]);
        model->parts[i] = NULL;
    }
    if (rng_one_in(&model->rng, 8))
        model_check_batch(model, model->batch, 0);

    keel_status status = KEEL_E_WOULD_BLOCK;
    if (rng_one_in(&model->rng, 2))
        status = keel_spine_try_insert(model->spine, model->batch);
    if (status == KEEL_E_WOULD_BLOCK)
        status = keel_spine_insert(model->spine, model->batch);
    model_expect_ok(model, status, "keel_spine_insert");
    model->batch = NULL;
    model->epoch++;
}
