#include "loads.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    ROUND_ROWS = 64,
    LIVE_ROUNDS = 256,     /* A round's rows are retracted this many rounds later. */
    STEADY_KEYS = 1 << 16, /* What readers look up; never retracted. */
    PUBLISH_ROUNDS = 64,
    ALLOWANCE_BYTES = 64 << 20,
};

static void lock(const struct actor *actor)
{
    if (actor->stage->mutex)
        pthread_mutex_lock(actor->stage->mutex);
}

static void unlock(const struct actor *actor)
{
    if (actor->stage->mutex)
        pthread_mutex_unlock(actor->stage->mutex);
}

/* Each key is its own value. */
static void push(struct actor *actor, uint64_t first, size_t count, int64_t diff)
{
    uint64_t keys[ROUND_ROWS];
    int64_t diffs[ROUND_ROWS];
    for (size_t i = 0; i < count; i++) {
        keys[i] = key_of(first + i);
        diffs[i] = diff;
    }
    must(keel_batcher_push(actor->batcher, &(keel_updates){.count = count,
                                                           .keys.u64 = keys,
                                                           .vals.u64 = keys,
                                                           .diffs.i64 = diffs,
                                                           .time = keel_tick(actor->serial)}));
}

static void publish(struct actor *actor)
{
    keel_snapshot *snapshot = NULL;
    must(keel_snapshot_take(&snapshot, actor->spine));
    must(keel_runtime_publish(NULL, actor->stage->runtime, &snapshot, 1, keel_text("")));
    keel_snapshot_release(snapshot);
}

static void write_round(struct actor *actor)
{
    uint64_t round = actor->serial;
    push(actor, STEADY_KEYS + round * ROUND_ROWS, ROUND_ROWS, 1);
    if (round >= LIVE_ROUNDS)
        push(actor, STEADY_KEYS + (round - LIVE_ROUNDS) * ROUND_ROWS, ROUND_ROWS, -1);
    keel_frontier upper = keel_at(++actor->serial);
    keel_batch *batch = NULL;
    must(keel_batcher_seal(&batch, actor->batcher, upper));
    keel_frontier theirs =
        keel_at(atomic_load_explicit(&actor->neighbour->upper, memory_order_relaxed));
    lock(actor);
    must(keel_spine_insert(actor->spine, batch));
    must(keel_hold_advance(actor->own_hold, upper, upper));
    must(keel_hold_advance(actor->neighbour_hold, theirs, keel_closed()));
    unlock(actor);
    atomic_store_explicit(&actor->upper, actor->serial, memory_order_relaxed);
    if (actor->stage->store && round % PUBLISH_ROUNDS == 0)
        publish(actor);
}

static void add_value(void *context, size_t index, const keel_updates *updates)
{
    (void)index;
    for (size_t i = 0; i < updates->count; i++)
        *(uint64_t *)context += updates->vals.u64[i] * (uint64_t)updates->diffs.i64[i];
}

static void look_up(struct actor *actor, keel_snapshot *snapshot)
{
    uint64_t key = key_of((key_of(++actor->serial) >> 32) % STEADY_KEYS);
    uint64_t value = 0;
    must(keel_snapshot_lookup(snapshot, (keel_column){.u64 = &key}, 1, NULL, add_value, &value));
    if (value != key) {
        fputs("keel-load: a reader got a wrong answer\n", stderr);
        _Exit(1);
    }
}

static void read_refreshed(struct actor *actor)
{
    lock(actor);
    must(keel_snapshot_refresh(&actor->snapshot));
    look_up(actor, actor->snapshot);
    unlock(actor);
}

static void read_taken(struct actor *actor)
{
    keel_snapshot *snapshot = NULL;
    lock(actor);
    must(keel_snapshot_take(&snapshot, actor->neighbour->spine));
    look_up(actor, snapshot);
    keel_snapshot_release(snapshot);
    unlock(actor);
}

static void lease_once(struct actor *actor)
{
    push(actor, actor->serial, 1, 1);
    keel_batch *batch = NULL;
    lock(actor);
    must(keel_batcher_seal(&batch, actor->batcher, keel_at(++actor->serial)));
    keel_batch_release(batch);
    unlock(actor);
}

const struct load *load_named(const char *name)
{
    static const struct load loads[] = {
        {"read", read_refreshed, .reads = true},
        {"snapshot", read_taken, .reads = true},
        {"write", write_round, .reads = false},
        {"lease", lease_once, .limited = true},
    };
    for (size_t i = 0; i < sizeof loads / sizeof *loads; i++)
        if (strcmp(loads[i].name, name) == 0)
            return &loads[i];
    return NULL;
}

static void open_writers(struct stage *stage, struct actor *actors, unsigned count)
{
    for (unsigned i = 0; i < count; i++) {
        char name[32];
        snprintf(name, sizeof name, "load-%u", i);
        must(keel_spine_open(&actors[i].spine, stage->runtime,
                             &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = name}));
        must(keel_batcher_open(&actors[i].batcher, actors[i].spine));
        must(keel_hold_open(&actors[i].own_hold, actors[i].spine, "writer"));
    }
    for (unsigned i = 0; i < count; i++) {
        actors[i].neighbour = &actors[(i + 1) % count];
        must(keel_hold_open(&actors[i].neighbour_hold, actors[i].neighbour->spine, "neighbour"));
    }
}

void stage_open(struct stage *stage)
{
    keel_runtime_options options = {
        KEEL_RUNTIME_DEFAULTS, .workers = stage->workers, .store = stage->store,
        .allowance = {.bytes = stage->load->limited ? ALLOWANCE_BYTES : 0}};
    must(keel_runtime_open(&stage->runtime, &options));
    for (unsigned i = 0; i <= stage->threads; i++)
        stage->actors[i].stage = stage;
    if (!stage->load->reads) {
        open_writers(stage, stage->actors, stage->threads);
        return;
    }
    struct actor *writer = &stage->actors[stage->threads];
    open_writers(stage, writer, 1);
    for (uint64_t first = 0; first < STEADY_KEYS; first += ROUND_ROWS)
        push(writer, first, ROUND_ROWS, 1);
    write_round(writer);
    for (unsigned i = 0; i < stage->threads; i++) {
        stage->actors[i].neighbour = writer;
        stage->actors[i].serial = (uint64_t)i << 40;
        must(keel_snapshot_take(&stage->actors[i].snapshot, writer->spine));
    }
}

void stage_feed(struct stage *stage)
{
    write_round(&stage->actors[stage->threads]);
}

void stage_close(struct stage *stage)
{
    for (unsigned i = 0; i <= stage->threads; i++) {
        struct actor *actor = &stage->actors[i];
        keel_snapshot_release(actor->snapshot);
        keel_hold_close(actor->own_hold);
        keel_hold_close(actor->neighbour_hold);
        keel_batcher_close(actor->batcher);
        keel_spine_close(actor->spine);
    }
    keel_runtime_close(stage->runtime);
}
