#include "stress/harness/lifecycle.h"

#include "runtime/store/files/seam.h"
#include "tests/support/heap.h"
#include "tests/support/unswept.h"

#include <string.h>

enum {
    FIRST_OF_ROUND = 4 * LIFECYCLE_SPINES /* See `steps`. */
};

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

/* Takes the uppers that the spines must have from the blob, and returns the publication's id. */
static uint64_t read_recovered(struct lifecycle *lifecycle)
{
    uint64_t id = 0;
    keel_datum blob;
    struct blob_header found = {0};
    MUST(keel_runtime_recovered(&id, &blob, lifecycle->runtime));
    if (blob.size >= sizeof found)
        memcpy(&found, blob.data, sizeof found);
    CHECK(blob.size == (id ? blob_size(lifecycle, found.serial) : 0),
          "the blob has the wrong size");
    for (size_t i = sizeof found; i < blob.size; i++)
        CHECK(((const unsigned char *)blob.data)[i] == padding_at(found.serial, i),
              "the blob is damaged");
    CHECK(id - found.serial <= 1, "publication %" PRIu64 " has the blob of %" PRIu64, id,
          found.serial);
    bool first = id == found.serial;
    memcpy(lifecycle->published, found.raced && first ? found.uppers_if_first : found.uppers,
           sizeof found.uppers);
    if (!found.raced && !first)
        lifecycle->published[1] = 0;
    lifecycle->may_unpublish = false;
    return id;
}

static void note_oldest(void *oldest, const keel_publication_info *publication)
{
    if (*(uint64_t *)oldest == 0)
        *(uint64_t *)oldest = publication->id;
}

/* Opens the oldest kept publication, so that the next one rolls the store back. */
static keel_status open_earlier(struct lifecycle *lifecycle, keel_runtime_options settings)
{
    MUST(
        keel_runtime_map_publications(lifecycle->runtime, note_oldest, &settings.open_publication));
    if (settings.open_publication == lifecycle->last_id)
        return KEEL_OK;
    keel_runtime_close(lifecycle->runtime);
    lifecycle->runtime = NULL;
    keel_status status = keel_runtime_open(&lifecycle->runtime, &settings);
    if (status == KEEL_OK) {
        CHECK(read_recovered(lifecycle) == settings.open_publication, "another publication opened");
        tally("earlier publications opened", 1);
    }
    return status;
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
        settings.store_descriptors = rng_one_in(&rng, 4) ? KEEL_MIN_STORE_DESCRIPTORS : 0;
        settings.store_mappings = rng_one_in(&rng, 4) ? KEEL_MIN_STORE_MAPPINGS : 0;
    }
    keel_status status = keel_runtime_open(&lifecycle->runtime, &settings);
    if (status != KEEL_OK || !settings.store)
        return status;
    uint64_t id = lifecycle->last_id = read_recovered(lifecycle);
    const struct serial_bounds *bounds = lifecycle->plan.bounds;
    CHECK(id >= bounds->acknowledged && id <= bounds->attempted,
          "recovery found publication %" PRIu64 ", but %" PRIu64 " was acknowledged and %" PRIu64
          " attempted",
          id, (uint64_t)bounds->acknowledged, (uint64_t)bounds->attempted);
    /* A lifecycle of no rounds is there to check the last publication. */
    bool rolls_back = lifecycle->plan.rounds != 0 && rng_mix(lifecycle->plan.seed + id) % 3 == 0;
    return rolls_back ? open_earlier(lifecycle, settings) : KEEL_OK;
}

static uint64_t bound_at(const struct workload *workload, uint64_t upper)
{
    return workload->forgets && upper != 0 ? workload_bound_at(workload, upper) : 0;
}

static uint64_t last_drop_at(const struct workload *workload, uint64_t upper)
{
    return workload->forgets ? upper - upper % (2 + workload->seed / 11 % 2) : 0;
}

static keel_status open_spine(struct lifecycle *lifecycle, struct spine_state *state)
{
    keel_spine_options settings =
        workload_options(&state->workload, state == lifecycle->spines ? "first" : "second");
    state->upper = lifecycle->published[state - lifecycle->spines];
    state->bound = bound_at(&state->workload, state->upper);
    state->dropped = last_drop_at(&state->workload, state->upper);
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
    CHECK(workload_bound_of(&state->workload, snapshot) == state->bound,
          "a spine's key bound is not %" PRIu64, state->bound);
    if (lifecycle->step < FIRST_OF_ROUND)
        tally("ranges recovered before their sweep", unswept_ranges(snapshot));
    status = workload_check_drops(&state->workload, snapshot,
                                  (struct dropped_rounds){state->dropped, state->dropped});
    if (status == KEEL_OK)
        status = workload_check_lookup(&state->workload, snapshot,
                                       &(struct rng){lifecycle->plan.seed + state->upper});
    keel_snapshot_release(snapshot);
    return status;
}

static keel_status join_keys(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (!sometimes(lifecycle, 2))
        return KEEL_OK;
    keel_snapshot *snapshot = NULL;
    keel_status status = keel_snapshot_take(&snapshot, state->spine);
    if (status == KEEL_OK)
        status = workload_check_join(&state->workload, state->spine, snapshot,
                                     &(struct rng){lifecycle->plan.seed + state->upper});
    keel_snapshot_release(snapshot);
    return status;
}

static keel_status seal(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (rng_mix(lifecycle->plan.seed + state->workload.seed + state->upper) % 3 == 0)
        return workload_batcher(&state->batcher, &state->workload, state->spine, state->upper);
    return workload_batch(&state->batch, &state->workload, state->spine, state->upper,
                          sometimes(lifecycle, 4) ? 2 : 1);
}

static keel_status write_ahead(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (!lifecycle->plan.store || !state->batch || !sometimes(lifecycle, 4))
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
    keel_frontier upper = keel_at(state->upper + 1);
    keel_status status = state->batch
                             ? keel_spine_insert(state->spine, state->batch)
                             : keel_spine_commit(state->spine, state->batcher, upper, state->hold,
                                                 keel_at(state->upper), upper);
    if (status == KEEL_OK) {
        keel_batcher_close(state->batcher);
        state->batcher = NULL;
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

static keel_status raise_bound(struct lifecycle *lifecycle, struct spine_state *state)
{
    uint64_t bound = bound_at(&state->workload, state->upper);
    if (bound == state->bound)
        return KEEL_OK;
    keel_status status =
        workload_raise_bound(&state->workload, state->spine, bound, sometimes(lifecycle, 2));
    if (status == KEEL_OK)
        state->bound = bound;
    return status;
}

/* Mostly with no sweep, so that the publication which follows has the range. */
static keel_status drop_range(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (last_drop_at(&state->workload, state->upper) == state->dropped)
        return KEEL_OK;
    keel_status status = workload_drop(&state->workload, state->spine, sometimes(lifecycle, 3));
    if (status == KEEL_OK)
        state->dropped = state->upper;
    return status;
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

static void raise_to(_Atomic uint64_t *bound, uint64_t id)
{
    for (uint64_t seen = *bound; seen < id && !atomic_compare_exchange_weak(bound, &seen, id);) {
    }
}

/* One call that publishes `count` spines from `first`. */
struct publisher {
    const struct lifecycle *lifecycle;
    struct blob_header header;
    size_t first;
    size_t count;
    uint64_t id;
    keel_status status;
};

static void *run_publisher(void *argument)
{
    struct publisher *publisher = argument;
    const struct lifecycle *lifecycle = publisher->lifecycle;
    const struct blob_header *header = &publisher->header;
    size_t size = blob_size(lifecycle, header->serial);
    unsigned char *blob = memcpy(heap_zeroed(size, 1), header, sizeof *header);
    for (size_t i = sizeof *header; i < size; i++)
        blob[i] = padding_at(header->serial, i);
    keel_snapshot *snapshots[LIFECYCLE_SPINES] = {0};
    keel_status status = KEEL_OK;
    for (size_t i = 0; i < publisher->count && status == KEEL_OK; i++)
        status = keel_snapshot_take(&snapshots[i], lifecycle->spines[publisher->first + i].spine);
    if (status == KEEL_OK) {
        raise_to(&lifecycle->plan.bounds->attempted, header->serial + header->raced);
        status = keel_runtime_publish(&publisher->id, lifecycle->runtime, snapshots,
                                      publisher->count, keel_bytes(blob, size));
    }
    if (status == KEEL_OK)
        raise_to(&lifecycle->plan.bounds->acknowledged, publisher->id);
    for (size_t i = 0; i < publisher->count; i++)
        keel_snapshot_release(snapshots[i]);
    free(blob);
    publisher->status = status;
    return NULL;
}

/* Each of two threads publishes one spine, and must carry over what the other has published. */
static void race(struct publisher *both)
{
    struct publisher racers[LIFECYCLE_SPINES];
    for (size_t i = 0; i < LIFECYCLE_SPINES; i++) {
        racers[i] = (struct publisher){both->lifecycle, both->header, .first = i, .count = 1};
        struct blob_header *header = &racers[i].header;
        header->raced = 1;
        memcpy(header->uppers_if_first, both->lifecycle->published, sizeof header->uppers);
        header->uppers_if_first[i] = header->uppers[i];
    }
    pthread_t other = spawn(run_publisher, &racers[1]);
    run_publisher(&racers[0]);
    join(other);
    both->status = racers[0].status != KEEL_OK ? racers[0].status : racers[1].status;
    both->id = racers[0].id > racers[1].id ? racers[0].id : racers[1].id;
    tally("races to publish", 1);
}

/* Publishes the spines up to `state`, so the others are sometimes carried over. */
static keel_status publish(struct lifecycle *lifecycle, struct spine_state *state)
{
    size_t count = (size_t)(state - lifecycle->spines) + 1;
    if (!lifecycle->plan.store || !sometimes(lifecycle, count == LIFECYCLE_SPINES ? 2 : 6))
        return KEEL_OK;
    struct publisher publisher = {lifecycle, {.serial = lifecycle->last_id + 1}, .count = count};
    for (size_t i = 0; i < LIFECYCLE_SPINES; i++)
        publisher.header.uppers[i] =
            i < count ? lifecycle->spines[i].upper : lifecycle->published[i];
    bool races = lifecycle->plan.workers != 0 && count == LIFECYCLE_SPINES && state->upper % 2;
    if (races)
        race(&publisher);
    else
        run_publisher(&publisher);
    if (publisher.status != KEEL_OK)
        return publisher.status;
    CHECK(publisher.id == publisher.header.serial + races, "a publication has the wrong id");
    lifecycle->last_id = publisher.id;
    memcpy(lifecycle->published, publisher.header.uppers, sizeof lifecycle->published);
    lifecycle->may_unpublish = !races && lifecycle->published[1] != 0;
    return KEEL_OK;
}

/* Takes the second spine out. It stays open, so a later publication brings its files back. */
static keel_status unpublish(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (state == lifecycle->spines || !lifecycle->may_unpublish || !sometimes(lifecycle, 4))
        return KEEL_OK;
    struct serial_bounds *bounds = lifecycle->plan.bounds;
    raise_to(&bounds->attempted, lifecycle->last_id + 1);
    keel_status status = keel_runtime_unpublish(NULL, lifecycle->runtime, "second");
    if (status == KEEL_OK) {
        raise_to(&bounds->acknowledged, ++lifecycle->last_id);
        lifecycle->published[1] = 0;
        lifecycle->may_unpublish = false;
        tally("spines unpublished", 1);
    }
    return status;
}

/* The reader is read some publications after it opened, and then closed. */
static keel_status read_beside(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (!lifecycle->plan.store || !sometimes(lifecycle, 4))
        return KEEL_OK;
    if (!lifecycle->reader) {
        keel_runtime_options settings = {KEEL_RUNTIME_DEFAULTS, .store = lifecycle->plan.store,
                                         .store_access = KEEL_STORE_READ_ONLY};
        return keel_runtime_open(&lifecycle->reader, &settings);
    }
    struct lifecycle seen = {
        .plan = lifecycle->plan, .runtime = lifecycle->reader, .step = lifecycle->step};
    struct spine_state *spine = &seen.spines[state - lifecycle->spines];
    spine->workload = state->workload;
    read_recovered(&seen);
    keel_status status = open_spine(&seen, spine);
    if (status == KEEL_OK)
        status = read_all(&seen, spine);
    keel_spine_close(spine->spine);
    keel_runtime_close(lifecycle->reader);
    lifecycle->reader = NULL;
    tally("readers beside the writer", 1);
    return status;
}

static keel_status back_up(struct lifecycle *lifecycle, struct spine_state *state)
{
    if (state == lifecycle->spines || lifecycle->last_id == 0 || !sometimes(lifecycle, 8))
        return KEEL_OK;
    keel_backup_info info = {KEEL_BACKUP_INFO_INIT};
    keel_status status = keel_runtime_backup(&info, lifecycle->runtime, backup_fresh("host"), NULL);
    CHECK(status != KEEL_OK || info.publication == lifecycle->last_id,
          "a backup lacks the last publication");
    tally("backups of a running store", status == KEEL_OK);
    return status;
}

/* Each step is taken for one spine and then for the other. Rounds repeat from FIRST_OF_ROUND. */
static keel_status (*const steps[])(struct lifecycle *, struct spine_state *) = {
    open_runtime, open_spine, open_hold, read_all,    seal,        write_ahead,
    insert,       advance,    work,      view_merger, raise_bound, drop_range,
    read_all,     join_keys,  publish,   unpublish,   read_beside, back_up,
};

void lifecycle_start(struct lifecycle *lifecycle, struct lifecycle_plan plan)
{
    struct rng rng = {plan.seed};
    units_shrink(&rng);
    io_seam.delete_inline = plan.workers == 0;
    io_seam.reserved_files = rng_one_in(&rng, 2) ? 4 : 0;
    io_seam.packed_bytes = (size_t[]){0, 1, 1, 2048, 3072}[rng_below(&rng, 5)];
    *lifecycle = (struct lifecycle){.plan = plan};
    for (size_t i = 0; i < LIFECYCLE_SPINES; i++)
        lifecycle->spines[i].workload = workload_draw(&rng, 3, 60);
    lifecycle->spines[rng_below(&rng, LIFECYCLE_SPINES)].workload.forgets = true;
}

static void close_writer(struct lifecycle *lifecycle)
{
    for (struct spine_state *state = lifecycle->spines;
         state < lifecycle->spines + LIFECYCLE_SPINES; state++) {
        keel_batch_release(state->batch);
        keel_batcher_close(state->batcher);
        keel_hold_close(state->hold);
        keel_spine_close(state->spine);
        *state = (struct spine_state){.workload = state->workload};
    }
    keel_runtime_close(lifecycle->runtime);
    lifecycle->runtime = NULL;
    lifecycle->step = 0;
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
            close_writer(lifecycle);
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
    close_writer(lifecycle);
    keel_runtime_close(lifecycle->reader);
    lifecycle->reader = NULL;
}

uint64_t lifecycle_recover(struct lifecycle_plan plan)
{
    struct lifecycle lifecycle;
    plan.rounds = plan.workers = 0;
    lifecycle_start(&lifecycle, plan);
    CHECK(lifecycle_run(&lifecycle) == KEEL_OK, "recovery failed: %s", keel_error_message());
    lifecycle_end(&lifecycle);
    return lifecycle.last_id;
}
