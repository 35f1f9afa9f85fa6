#include "spine/origins.h"

#include "spine/lifecycle.h"
#include "spine/stream/rewrite.h"

struct filling {
    keel_spine *spine;
    const struct origins *origins;
    struct scratch scratch;
    size_t next[MAX_ORIGINS]; /* The first batch of each that is not yet taken. */
    struct frontier since;    /* The latest of the origins'. */
    struct part *parts;       /* Of the batch being made. */
    size_t part_count;
    keel_batch **batches;
    size_t batch_count;
};

static keel_status seek_key(struct position *position, const struct shape *shape,
                            const struct run *run, const keel_datum *key)
{
    return key ? run_seek(position, shape, run,
                          &(struct boundary){.pair.key = *key, .whole_key = true})
               : KEEL_OK;
}

static keel_status keep_visible(struct chunks *chunks, const struct filling *filling,
                                const keel_snapshot *snapshot, const keel_batch *batch,
                                const struct run *run)
{
    const struct shape *shape = &filling->spine->shape;
    struct run_range wanted = {.end = run_end(run)};
    TRY(seek_key(&wanted.at, shape, run, filling->origins->from));
    TRY(seek_key(&wanted.end, shape, run, filling->origins->before));
    struct run_range visible[MAX_VISIBLE_RANGES];
    size_t count = 0;
    TRY(tombstones_visible(visible, &count, snapshot->tombstones, shape, run,
                           batch->description.upper));
    for (size_t i = 0; i < count; i++)
        TRY(rewrite_keep(chunks, &(struct rewrite){.shape = shape}, run,
                         run_range_within(visible[i], wanted)));
    return KEEL_OK;
}

/* Epochs start at 0 and skip none. */
static keel_status add_parts(struct filling *filling, const keel_snapshot *snapshot,
                             const keel_batch *batch)
{
    const struct part *last = NULL;
    for (const struct part *old = batch->parts; old < batch->parts + batch->part_count; old++) {
        struct part *part = &filling->parts[filling->part_count];
        *part = (struct part){0};
        struct chunks chunks = {.scratch = &filling->scratch,
                                .probed = old->run->filter_words != 0};
        TRY(chunks_finish(&part->run, &chunks, &filling->spine->shape,
                          keep_visible(&chunks, filling, snapshot, batch, old->run)));
        if (!part->run)
            continue;
        if (filling->part_count++ != 0)
            part->epoch = part[-1].epoch + (!last || last->epoch != old->epoch);
        last = old;
    }
    return KEEL_OK;
}

static struct frontier upper_at(const keel_snapshot *snapshot, size_t end)
{
    return list_at(snapshot, end - 1)->description.upper;
}

/* The next boundary that all origins share, and where their batches reach it. Both chains rise to
 * one frontier, so of two that differ, one that is not later is shared only if it lies inside an
 * empty batch of the other. */
static struct frontier find_ends(size_t *ends, const struct filling *filling)
{
    keel_snapshot *const *snapshots = filling->origins->snapshots;
    for (size_t i = 0; i < filling->origins->count; i++)
        ends[i] = filling->next[i] + 1;
    while (filling->origins->count == 2) {
        struct frontier uppers[] = {upper_at(snapshots[0], ends[0]),
                                    upper_at(snapshots[1], ends[1])};
        if (frontier_equal(uppers[0], uppers[1]))
            break;
        size_t behind = frontier_at_most(uppers[1], uppers[0]);
        const keel_batch *around = list_at(snapshots[!behind], ends[!behind] - 1);
        if (batch_never_had_rows(around) && frontier_at_most(uppers[behind], uppers[!behind]) &&
            frontier_at_most(around->description.lower, uppers[behind])) {
            ends[!behind]--;
            return uppers[behind];
        }
        ends[behind]++;
    }
    return upper_at(snapshots[0], ends[0]);
}

static keel_status add_batch(struct filling *filling)
{
    const struct origins *origins = filling->origins;
    size_t ends[MAX_ORIGINS] = {0};
    struct description description = list_at(origins->snapshots[0], filling->next[0])->description;
    description.upper = find_ends(ends, filling);
    if (filling->batch_count != 0)
        description.lower = filling->batches[filling->batch_count - 1]->description.upper;
    uint64_t inserts = 0;
    for (size_t i = 0; i < origins->count; i++) {
        for (; filling->next[i] < ends[i]; filling->next[i]++) {
            const keel_batch *old = list_at(origins->snapshots[i], filling->next[i]);
            TRY(add_parts(filling, origins->snapshots[i], old));
            inserts += old->inserts;
            /* One spine's `since` must be ranked, and two spines' need not be. */
            if (origins->count > 1 && old->since_rank != 0)
                description.since = filling->since;
        }
    }
    keel_batch *batch = batch_new(filling->scratch.payer, &filling->spine->shape, &description,
                                  filling->parts, filling->part_count);
    if (!batch)
        return KEEL_E_MEMORY;
    batch->inserts = inserts;
    batch_hand_over(batch);
    filling->batches[filling->batch_count++] = batch;
    return KEEL_OK;
}

static keel_status check_origin(struct filling *filling, const keel_snapshot *snapshot)
{
    const struct shape *ours = &filling->spine->shape;
    const struct shape *theirs = snapshot->shape;
    if (!shape_equal(ours, theirs))
        return FAIL(KEEL_E_ARGUMENT, "the new spine has another shape than spine \"%s\"",
                    theirs->spine_name);
    if (theirs->compression != KEEL_COMPRESSION_NONE && ours->compression == KEEL_COMPRESSION_NONE)
        return FAIL(KEEL_E_ARGUMENT, "spine \"%s\" has compression, so the new spine needs it too",
                    theirs->spine_name);
    struct frontier since =
        snapshot->most_compacted ? snapshot->most_compacted->description.since : frontier_start;
    if (frontier_at_most(filling->since, since))
        filling->since = since;
    else if (!frontier_at_most(since, filling->since))
        return FAIL(KEEL_E_FRONTIER,
                    "the spines are compacted to %s and to %s, and neither is past the other; hold "
                    "them at one frontier and compact them",
                    frontier_text(filling->since, ours->stated.time_dims).text,
                    frontier_text(since, ours->stated.time_dims).text);
    return KEEL_OK;
}

/* NULL unless every origin has one. */
static const struct tombstone *lowest_bound(const struct origins *origins)
{
    const struct tombstone *lowest = NULL;
    for (size_t i = 0; i < origins->count; i++) {
        const keel_snapshot *snapshot = origins->snapshots[i];
        const struct tombstone *bound = tombstones_bound(snapshot->tombstones);
        if (!bound)
            return NULL;
        if (!lowest || datum_compare(snapshot->shape, FIELD_KEY, bound->before, lowest->before) < 0)
            lowest = bound;
    }
    return lowest;
}

static keel_status fill(struct filling *filling)
{
    const struct origins *origins = filling->origins;
    size_t runs = 0;
    size_t most = 0;
    for (size_t i = 0; i < origins->count; i++) {
        TRY(check_origin(filling, origins->snapshots[i]));
        runs += origins->snapshots[i]->totals.runs;
        most += origins->snapshots[i]->totals.batches;
    }
    filling->parts = scratch_take(&filling->scratch, runs * sizeof *filling->parts);
    filling->batches = scratch_take(&filling->scratch, most * sizeof(keel_batch *));
    if (!filling->parts || !filling->batches)
        return KEEL_E_MEMORY;
    while (filling->next[0] < origins->snapshots[0]->totals.batches) {
        keel_status status = add_batch(filling);
        while (filling->part_count != 0)
            run_release(filling->parts[--filling->part_count].run);
        TRY(status);
    }
    keel_spine *spine = filling->spine;
    struct tombstones *tombstones = NULL;
    if (lowest_bound(origins))
        TRY(tombstones_with(&tombstones, &spine->account, &spine->shape, NULL,
                            lowest_bound(origins)));
    keel_status status =
        spine_restore(spine, filling->batches, filling->batch_count, tombstones, 0);
    tombstones_release(tombstones);
    return status;
}

static keel_status check_unused(keel_spine *spine)
{
    const keel_snapshot *list = state_enter(&spine->state)->list;
    bool used = list->totals.batches != 0 || list->forgets != 0;
    state_leave(&spine->state);
    if (used)
        return FAIL(KEEL_E_ARGUMENT,
                    "spine \"%s\" is published already; unpublish it, or use another name",
                    keel_spine_name(spine));
    return KEEL_OK;
}

keel_status spine_fill_from(keel_spine *spine, struct origins *origins)
{
    TRY(check_unused(spine));
    struct filling filling = {spine, origins, .since = frontier_start};
    scratch_init(&filling.scratch, spine_payer(spine, BLOCK_WORKSPACE), NULL, 0);
    keel_status status = fill(&filling);
    while (filling.batch_count != 0)
        keel_batch_release(filling.batches[--filling.batch_count]);
    scratch_clear(&filling.scratch);
    TRY(status);
    return keel_snapshot_take(&origins->filled, spine);
}

void snapshot_claim_chunks(const keel_snapshot *snapshot)
{
    for (size_t i = 0; i < snapshot->totals.batches; i++) {
        const keel_batch *batch = list_at(snapshot, i);
        for (const struct part *part = batch->parts; part < batch->parts + batch->part_count;
             part++) {
            for (uint32_t chunk = 0; chunk < part->run->count; chunk++) {
                run_prefetch(part->run, chunk, 1);
                block_transfer(&part->run->entries[chunk].chunk->block, snapshot->block.account);
            }
        }
    }
}
