#include "stress/kit/journey.h"

#include "runtime/store/seam.h"
#include "tests/support/heap.h"

#include <string.h>

/* Whether this step of this round is one of those, one in `odds`, that take an optional path. */
static bool sometimes(const struct journey *journey, uint64_t odds)
{
    struct rng rng = {journey->plan.seed + journey->lanes[0].upper * 1024 + journey->step};
    return rng_one_in(&rng, odds);
}

static unsigned char padding_at(uint64_t serial, size_t index)
{
    return (unsigned char)rng_mix(serial << 32 | index);
}

static size_t blob_size(const struct journey *journey, uint64_t serial)
{
    return sizeof(struct milestone) + rng_mix(serial) % (journey->plan.blob_bytes + 1);
}

static void check_recovered(struct journey *journey)
{
    uint64_t id = 0;
    keel_datum blob;
    struct milestone *found = &journey->published;
    *found = (struct milestone){0};
    MUST(keel_runtime_recovered(&id, &blob, journey->runtime));
    if (blob.size >= sizeof *found)
        memcpy(found, blob.data, sizeof *found);
    CHECK(blob.size == (id ? blob_size(journey, found->serial) : 0), "the blob has the wrong size");
    for (size_t i = sizeof *found; i < blob.size; i++)
        CHECK(((const unsigned char *)blob.data)[i] == padding_at(found->serial, i),
              "the blob is damaged");
    const struct promise *promise = journey->plan.promise;
    CHECK(found->serial >= promise->acknowledged && found->serial <= promise->attempted,
          "recovery found publication %" PRIu64 ", but %" PRIu64 " was acknowledged and %" PRIu64
          " attempted",
          found->serial, (uint64_t)promise->acknowledged, (uint64_t)promise->attempted);
}

static keel_status open_runtime(struct journey *journey, struct lane *lane)
{
    (void)lane;
    if (journey->runtime)
        return KEEL_OK;
    struct rng rng = {journey->plan.seed + 1};
    keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .workers = journey->plan.workers,
                                     .store = journey->plan.store};
    if (settings.store) {
        settings.allowance = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_below(&rng, 4) << 13);
        settings.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_between(&rng, 1, 6) << 10);
        settings.keep_publications = (unsigned)rng_below(&rng, 3);
    }
    keel_status status = keel_runtime_open(&journey->runtime, &settings);
    if (status == KEEL_OK && settings.store)
        check_recovered(journey);
    return status;
}

static keel_status open_spine(struct journey *journey, struct lane *lane)
{
    keel_spine_options settings =
        history_options(&lane->history, lane == journey->lanes ? "first" : "second");
    lane->upper = journey->published.uppers[lane - journey->lanes];
    return keel_spine_open(&lane->spine, journey->runtime, &settings);
}

static keel_status open_hold(struct journey *journey, struct lane *lane)
{
    (void)journey;
    return keel_hold_open(&lane->hold, lane->spine, "journey");
}

static keel_status read_all(struct journey *journey, struct lane *lane)
{
    keel_snapshot *snapshot = NULL;
    keel_status status = keel_snapshot_take(&snapshot, lane->spine);
    if (status != KEEL_OK)
        return status;
    CHECK(upper_of(snapshot) == lane->upper, "a spine ends at %" PRIu64 " and not at %" PRIu64,
          upper_of(snapshot), lane->upper);
    status = history_check(&lane->history, snapshot, NULL);
    if (status == KEEL_OK)
        status = history_check_lookup(&lane->history, snapshot,
                                      &(struct rng){journey->plan.seed + lane->upper});
    keel_snapshot_release(snapshot);
    return status;
}

static keel_status seal(struct journey *journey, struct lane *lane)
{
    return history_batch(&lane->batch, &lane->history, lane->spine, lane->upper,
                         sometimes(journey, 4) ? 2 : 1);
}

static keel_status write_ahead(struct journey *journey, struct lane *lane)
{
    if (!journey->plan.store || !sometimes(journey, 4))
        return KEEL_OK;
    keel_batch *written = NULL;
    keel_status status = keel_runtime_write_batch(&written, NULL, journey->runtime, lane->batch);
    if (status == KEEL_OK) {
        keel_batch_release(lane->batch);
        lane->batch = written;
    }
    return status;
}

static keel_status insert(struct journey *journey, struct lane *lane)
{
    (void)journey;
    keel_status status = keel_spine_insert(lane->spine, lane->batch);
    if (status == KEEL_OK) {
        lane->batch = NULL;
        lane->upper++;
    }
    return status;
}

static keel_status advance(struct journey *journey, struct lane *lane)
{
    (void)journey;
    return keel_hold_advance(lane->hold, keel_at(lane->upper - 1), keel_at(lane->upper));
}

static keel_status work(struct journey *journey, struct lane *lane)
{
    return sometimes(journey, 4) ? keel_spine_compact(lane->spine)
                                 : keel_spine_work(NULL, lane->spine, 1, KEEL_WORK_IDLE);
}

static void note_merger(void *context, const keel_merger_info *merger)
{
    *(uint64_t *)context = merger->id;
}

static keel_status view_merger(struct journey *journey, struct lane *lane)
{
    (void)journey;
    uint64_t id = 0;
    keel_batch *view = NULL;
    MUST(keel_spine_map_mergers(lane->spine, note_merger, &id));
    keel_status status = keel_spine_view_merger(&view, lane->spine, id);
    if (status == KEEL_OK)
        status = history_check_view(&lane->history, view);
    keel_batch_release(view);
    return status == KEEL_E_NOT_FOUND ? KEEL_OK : status;
}

static keel_status publish_as(struct journey *journey, struct milestone next,
                              keel_snapshot *const *snapshots, size_t count)
{
    struct promise *promise = journey->plan.promise;
    size_t size = blob_size(journey, next.serial);
    unsigned char *blob = memcpy(heap_zeroed(size, 1), &next, sizeof next);
    for (size_t i = sizeof next; i < size; i++)
        blob[i] = padding_at(next.serial, i);
    if (promise->attempted < next.serial)
        promise->attempted = next.serial;
    keel_status status =
        keel_runtime_publish(NULL, journey->runtime, snapshots, count, keel_bytes(blob, size));
    free(blob);
    if (status == KEEL_OK) {
        promise->acknowledged = next.serial;
        journey->published = next;
    }
    return status;
}

/* Publishes the spines up to `lane`, so the others are sometimes carried over. */
static keel_status publish(struct journey *journey, struct lane *lane)
{
    size_t count = (size_t)(lane - journey->lanes) + 1;
    if (!journey->plan.store || !sometimes(journey, count == JOURNEY_LANES ? 2 : 6))
        return KEEL_OK;
    struct milestone next = journey->published;
    next.serial++;
    keel_snapshot *snapshots[JOURNEY_LANES] = {0};
    keel_status status = KEEL_OK;
    for (size_t i = 0; i < count && status == KEEL_OK; i++) {
        next.uppers[i] = journey->lanes[i].upper;
        status = keel_snapshot_take(&snapshots[i], journey->lanes[i].spine);
    }
    if (status == KEEL_OK)
        status = publish_as(journey, next, snapshots, count);
    for (size_t i = 0; i < count; i++)
        keel_snapshot_release(snapshots[i]);
    return status;
}

/* Each is taken for one lane and then the other. Rounds repeat from FIRST_OF_ROUND. */
static keel_status (*const steps[])(struct journey *, struct lane *) = {
    open_runtime, open_spine, open_hold, read_all,    seal,     write_ahead,
    insert,       advance,    work,      view_merger, read_all, publish,
};

enum {
    FIRST_OF_ROUND = 4 * JOURNEY_LANES
};

void journey_start(struct journey *journey, struct journey_plan plan)
{
    struct rng rng = {plan.seed};
    units_shrink(&rng);
    io_seam.delete_inline = plan.workers == 0;
    io_seam.reserved_files = rng_one_in(&rng, 2) ? 4 : 0;
    io_seam.shared_bytes = rng_one_in(&rng, 2) ? 1 : 0;
    *journey = (struct journey){.plan = plan};
    for (size_t i = 0; i < JOURNEY_LANES; i++)
        journey->lanes[i].history = history_draw(&rng, 3, 60);
}

keel_status journey_go(struct journey *journey)
{
    const struct journey_plan *plan = &journey->plan;
    while (journey->step < FIRST_OF_ROUND || journey->rounds_done < plan->rounds) {
        size_t step = journey->step;
        keel_status status =
            steps[step / JOURNEY_LANES](journey, &journey->lanes[step % JOURNEY_LANES]);
        if (status != KEEL_OK)
            return status;
        if (++journey->step < LENGTH(steps) * JOURNEY_LANES)
            continue;
        journey->step = FIRST_OF_ROUND;
        if (++journey->rounds_done % 4 == 0 && plan->store)
            journey_end(journey);
    }
    return KEEL_OK;
}

void journey_check(struct journey *journey)
{
    for (struct lane *lane = journey->lanes; lane < journey->lanes + JOURNEY_LANES; lane++) {
        if (!lane->spine)
            continue;
        MUST(read_all(journey, lane));
        MAY(keel_spine_retry(lane->spine), OR(IO));
    }
}

void journey_end(struct journey *journey)
{
    for (struct lane *lane = journey->lanes; lane < journey->lanes + JOURNEY_LANES; lane++) {
        keel_batch_release(lane->batch);
        keel_hold_close(lane->hold);
        keel_spine_close(lane->spine);
        *lane = (struct lane){.history = lane->history};
    }
    keel_runtime_close(journey->runtime);
    journey->runtime = NULL;
    journey->step = 0;
}

uint64_t journey_recover(struct journey_plan plan)
{
    struct journey journey;
    plan.rounds = plan.workers = 0;
    journey_start(&journey, plan);
    CHECK(journey_go(&journey) == KEEL_OK, "recovery failed: %s", keel_error_message());
    journey_end(&journey);
    return journey.published.serial;
}
