#include "stress/harness/lifecycle.h"

#include "runtime/store/files/seam.h"
#include "tests/support/heap.h"

#include <string.h>

/* Whether this step of this round is one of those, one in `odds`, that take an optional path. */
static bool sometimes(const struct lifecycle *lifecycle, uint64_t odds)
{
    struct rng rng = {lifecycle->plan.seed + lifecycle->spines[0].upper * 1024 + lifecycle->step};
    return rng_one_in(&rng, odds);
}

static unsigned char padding_at(uint64_t serial, size_t index)
{
    return (unsigned char)rng_mix(serial << 32 | index);
}

static size_t blob_size(const struct lifecycle *lifecycle, uint64_t serial)
{
    return sizeof(struct blob_header) + rng_mix(serial) % (lifecycle->plan.blob_bytes + 1);
}

static void check_recovered(struct lifecycle *lifecycle)
{
    uint64_t id = 0;
    keel_datum blob;
    struct blob_header *found = &lifecycle->published;
    *found = (struct blob_header){0};
    MUST(keel_runtime_recovered(&id, &blob, lifecycle->runtime));
    if (blob.size >= sizeof *found)
        memcpy(found, blob.data, sizeof *found);
    CHECK(blob.size == (id ? blob_size(lifecycle, found->serial) : 0),
          "the blob has the wrong size");
    for (size_t i = sizeof *found; i < blob.size; i++)
        CHECK(((const unsigned char *)blob.data)[i] == padding_at(found->serial, i),
              "the blob is damaged");
    const struct serial_bounds *bounds = lifecycle->plan.bounds;
    CHECK(found->serial >= bounds->acknowledged && found->serial <= bounds->attempted,
          "recovery found publication %" PRIu64 ", but %" PRIu64 " was acknowledged and %" PRIu64
          " attempted",
          found->serial, (uint64_t)bounds->acknowledged, (uint64_t)bounds->attempted);
}

static keel_status open_runtime(struct lifecycle *lifecycle, struct spine_state *state)
{
    (void)state;
    if (lifecycle->runtime)
        return KEEL_OK;
    struct rng rng = {lifecycle->plan.seed + 1};
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .workers = lifecycle->plan.workers,
                                     .store = lifecycle->plan.store};
    if (settings.store) {
        settings.allowance = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_below(&rng, 4) << 13);
        settings.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_between(&rng, 1, 6) << 10);
        settings.keep_publications = (unsigned)rng_below(&rng, 3);
    }
    keel_status status = keel_runtime_open(&lifecycle->runtime, &settings);
    if (status == KEEL_OK && settings.store)
        check_recovered(lifecycle);
    return status;
}

static keel_status open_spine(struct lifecycle *lifecycle, struct spine_state *state)
{
    keel_spine_options settings =
        workload_options(&state->workload, state == lifecycle->spines ? "first" : "second");
    state->upper = lifecycle->published.uppers[state - lifecycle->spines];
    return keel_spine_open(&state->spine, lifecycle->runtime, &settings);
}

static keel_status open_hold(struct lifecycle *lifecycle, struct spine_state *state)
{
    (void)lifecycle;
    return keel_hold_open(&state->hold, state->spine, "lifecycle");
}

static keel_status read_all(struct lifecycle *lifecycle, struct spine_state *state)
{
    keel_snapshot *snapshot = NULL;
    keel_status status = keel_snapshot_take(&snapshot, state->spine);
    if (status != KEEL_OK)
        return status;
    CHECK(upper_of(snapshot) == state->upper, "a spine ends at %" PRIu64 " and not at %" PRIu64,
          upper_of(snapshot), state->upper);
    status = workload_check(&state->workload, snapshot, NULL);
    if (status == KEEL_OK)
        status = workload_check_lookup(&state->workload, snapshot,
                                       &(struct rng){lifecycle->plan.seed + state->upper});
    keel_snapshot_release(snapshot);
    return status;
}

static keel_status seal(struct lifecycle *lifecycle, struct spine_state *state)
{
    return workload_batch(&state->batch, &state->workload, state->spine, state->upper,
                          sometimes(lifecycle, 4) ? 2 : 1);
}

static keel_status write_ahead(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (!lifecycle->plan.store || !sometimes(lifecycle, 4))
        return KEEL_OK;
    keel_batch *written = NULL;
    keel_status status = keel_runtime_write_batch(&written, NULL, lifecycle->runtime, state->batch);
    if (status == KEEL_OK) {
        keel_batch_release(state->batch);
        state->batch = written;
    }
    return status;
}

static keel_status insert(struct lifecycle *lifecycle, struct spine_state *state)
{
    (void)lifecycle;
    keel_status status = keel_spine_insert(state->spine, state->batch);
    if (status == KEEL_OK) {
        state->batch = NULL;
        state->upper++;
    }
    return status;
}

static keel_status advance(struct lifecycle *lifecycle, struct spine_state *state)
{
    (void)lifecycle;
    return keel_hold_advance(state->hold, keel_at(state->upper - 1), keel_at(state->upper));
}

static keel_status work(struct lifecycle *lifecycle, struct spine_state *state)
{
    return sometimes(lifecycle, 4) ? keel_spine_compact(state->spine)
                                   : keel_spine_work(NULL, state->spine, 1, KEEL_WORK_IDLE);
}

static void note_merger(void *context, const keel_merger_info *merger)
{
    *(uint64_t *)context = merger->id;
}

static keel_status view_merger(struct lifecycle *lifecycle, struct spine_state *state)
{
    (void)lifecycle;
    uint64_t id = 0;
    keel_batch *view = NULL;
    MUST(keel_spine_map_mergers(state->spine, note_merger, &id));
    keel_status status = keel_spine_view_merger(&view, state->spine, id);
    if (status == KEEL_OK)
        status = workload_check_view(&state->workload, view);
    keel_batch_release(view);
    return status == KEEL_E_NOT_FOUND ? KEEL_OK : status;
}

static keel_status publish_as(struct lifecycle *lifecycle, struct blob_header next,
                              keel_snapshot *const *snapshots, size_t count)
{
    struct serial_bounds *bounds = lifecycle->plan.bounds;
    size_t size = blob_size(lifecycle, next.serial);
    unsigned char *blob = memcpy(heap_zeroed(size, 1), &next, sizeof next);
    for (size_t i = sizeof next; i < size; i++)
        blob[i] = padding_at(next.serial, i);
    if (bounds->attempted < next.serial)
        bounds->attempted = next.serial;
    keel_status status =
        keel_runtime_publish(NULL, lifecycle->runtime, snapshots, count, keel_bytes(blob, size));
    free(blob);
    if (status == KEEL_OK) {
        bounds->acknowledged = next.serial;
        lifecycle->published = next;
    }
    return status;
}

/* Publishes the spines up to `state`, so the others are sometimes carried over. */
static keel_status publish(struct lifecycle *lifecycle, struct spine_state *state)
{
    size_t count = (size_t)(state - lifecycle->spines) + 1;
    if (!lifecycle->plan.store || !sometimes(lifecycle, count == LIFECYCLE_SPINES ? 2 : 6))
        return KEEL_OK;
    struct blob_header next = lifecycle->published;
    next.serial++;
    keel_snapshot *snapshots[LIFECYCLE_SPINES] = {0};
    keel_status status = KEEL_OK;
    for (size_t i = 0; i < count && status == KEEL_OK; i++) {
        next.uppers[i] = lifecycle->spines[i].upper;
        status = keel_snapshot_take(&snapshots[i], lifecycle->spines[i].spine);
    }
    if (status == KEEL_OK)
        status = publish_as(lifecycle, next, snapshots, count);
    for (size_t i = 0; i < count; i++)
        keel_snapshot_release(snapshots[i]);
    return status;
}

/* Each step is taken for one spine and then for the other. Rounds repeat from FIRST_OF_ROUND. */
static keel_status (*const steps[])(struct lifecycle *, struct spine_state *) = {
    open_runtime, open_spine, open_hold, read_all,    seal,     write_ahead,
    insert,       advance,    work,      view_merger, read_all, publish,
};

enum {
    FIRST_OF_ROUND = 4 * LIFECYCLE_SPINES
};

void lifecycle_start(struct lifecycle *lifecycle, struct lifecycle_plan plan)
{
    struct rng rng = {plan.seed};
    units_shrink(&rng);
    io_seam.delete_inline = plan.workers == 0;
    io_seam.reserved_files = rng_one_in(&rng, 2) ? 4 : 0;
    io_seam.shared_bytes = rng_one_in(&rng, 2) ? 1 : 0;
    *lifecycle = (struct lifecycle){.plan = plan};
    for (size_t i = 0; i < LIFECYCLE_SPINES; i++)
        lifecycle->spines[i].workload = workload_draw(&rng, 3, 60);
}

keel_status lifecycle_run(struct lifecycle *lifecycle)
{
    const struct lifecycle_plan *plan = &lifecycle->plan;
    while (lifecycle->step < FIRST_OF_ROUND || lifecycle->rounds_done < plan->rounds) {
        size_t step = lifecycle->step;
        keel_status status =
            steps[step / LIFECYCLE_SPINES](lifecycle, &lifecycle->spines[step % LIFECYCLE_SPINES]);
        if (status != KEEL_OK)
            return status;
        if (++lifecycle->step < LENGTH(steps) * LIFECYCLE_SPINES)
            continue;
        lifecycle->step = FIRST_OF_ROUND;
        if (++lifecycle->rounds_done % 4 == 0 && plan->store)
            lifecycle_end(lifecycle);
    }
    return KEEL_OK;
}

void lifecycle_check(struct lifecycle *lifecycle)
{
    for (struct spine_state *state = lifecycle->spines;
         state < lifecycle->spines + LIFECYCLE_SPINES; state++) {
        if (!state->spine)
            continue;
        MUST(read_all(lifecycle, state));
        MAY(keel_spine_retry(state->spine), OR(IO));
    }
}

void lifecycle_end(struct lifecycle *lifecycle)
{
    for (struct spine_state *state = lifecycle->spines;
         state < lifecycle->spines + LIFECYCLE_SPINES; state++) {
        keel_batch_release(state->batch);
        keel_hold_close(state->hold);
        keel_spine_close(state->spine);
        *state = (struct spine_state){.workload = state->workload};
    }
    keel_runtime_close(lifecycle->runtime);
    lifecycle->runtime = NULL;
    lifecycle->step = 0;
}

uint64_t lifecycle_recover(struct lifecycle_plan plan)
{
    struct lifecycle lifecycle;
    plan.rounds = plan.workers = 0;
    lifecycle_start(&lifecycle, plan);
    CHECK(lifecycle_run(&lifecycle) == KEEL_OK, "recovery failed: %s", keel_error_message());
    lifecycle_end(&lifecycle);
    return lifecycle.published.serial;
}
