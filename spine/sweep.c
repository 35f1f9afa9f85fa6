#include "spine/sweep.h"

#include "spine/batch/seek.h"

#include <keel/forget.h>

enum {
    MOVED_CHUNKS = 128 /* Keeping this many by reference costs less than writing one. */
};

struct request {
    keel_spine *spine;
    struct tombstone tombstone;
    bool sweeps;
    const keel_snapshot *seen;
};

static keel_status edit_forget(struct draft *draft, void *context)
{
    struct request *request = context;
    keel_spine *spine = request->spine;
    const struct tombstones *old = draft->list->tombstones;
    const struct tombstone *bound = tombstones_bound(old);
    struct tombstone added = request->tombstone;
    if (request->seen && (request->seen->forgets != draft->list->forgets ||
                          !frontier_equal(list_upper(request->seen), list_upper(draft->list))))
        return FAIL(KEEL_E_FRONTIER, "another thread changed spine \"%s\" meanwhile",
                    keel_spine_name(spine));
    if (added.is_bound) {
        int order = datum_compare(&spine->shape, FIELD_KEY, added.before,
                                  bound ? bound->before : added.from);
        if (order <= 0)
            return order == 0
                       ? KEEL_OK
                       : FAIL(KEEL_E_ARGUMENT, "the key bound of spine \"%s\" cannot move down",
                              keel_spine_name(spine));
    } else if (tombstones_dropped_ranges(old) == MAX_DROPPED_RANGES) {
        return FAIL(KEEL_E_WOULD_BLOCK, "spine \"%s\" has %d ranges to free",
                    keel_spine_name(spine), MAX_DROPPED_RANGES);
    } else {
        added.upper = list_upper(draft->list);
    }
    spine->owner->note_activity(spine->owner, spine, false);
    added.serial = draft->list->forgets + 1;
    draft->sweep.wanted |= request->sweeps;
    struct tombstones *tombstones = NULL;
    TRY(tombstones_with(&tombstones, &spine->account, &spine->shape, old, &added));
    keel_status status = draft_set_tombstones(draft, tombstones);
    tombstones_release(tombstones);
    return status;
}

static keel_status import_key(keel_datum *key, const keel_spine *spine, keel_datum theirs)
{
    TRY(shape_check_datum(&spine->shape, FIELD_KEY, theirs));
    bool bytes = shape_is_bytes(&spine->shape, FIELD_KEY);
    if (bytes && theirs.size > KEEL_MAX_BOUND_BYTES)
        return FAIL(KEEL_E_LIMIT, "a key to forget by has %zu bytes; the limit is %d",
                    (size_t)theirs.size, KEEL_MAX_BOUND_BYTES);
    *key = bytes && theirs.size == 0 ? least_key(&spine->shape) : theirs;
    return KEEL_OK;
}

/* Whether a sweep would free more than twice the chunks that it would write. The oldest batches are
 * the largest, so only those are looked at. */
static keel_status is_worth_sweeping(bool *worth, const keel_snapshot *list, keel_datum key)
{
    struct boundary boundary = {.pair.key = key, .whole_key = true};
    uint64_t freed = 0;
    uint64_t written = 0;
    for (size_t i = 0; i < min_size(list->totals.batches, MAX_INPUTS); i++) {
        const keel_batch *batch = list_at(list, i);
        for (const struct part *part = batch->parts; part < batch->parts + batch->part_count;
             part++) {
            const struct run *run = part->run;
            uint32_t chunks = 0;
            TRY(run_seek_chunk(&chunks, batch->shape, run, &boundary));
            freed += chunks;
            if (chunks != 0 && chunks != run->count)
                written += 1 + run->count / MOVED_CHUNKS;
        }
    }
    *worth = freed > 2 * written;
    return KEEL_OK;
}

keel_status spine_raise_key_bound(keel_spine *spine, keel_datum key)
{
    struct request request = {spine,
                              .tombstone = {.from = least_key(&spine->shape), .is_bound = true}};
    TRY(import_key(&request.tombstone.before, spine, key));
    keel_snapshot *list = NULL;
    TRY(state_take_list(&list, &spine->state, NULL));
    keel_status status = is_worth_sweeping(&request.sweeps, list, request.tombstone.before);
    keel_snapshot_release(list);
    TRY(status);
    return spine_change(spine, edit_forget, &request);
}

keel_status spine_drop_range(keel_spine *spine, const keel_datum *from, const keel_datum *before,
                             const keel_snapshot *seen)
{
    keel_datum least = least_key(&spine->shape);
    struct request request = {
        spine, {.from = least, .before = least, .endless = !before}, true, seen};
    struct tombstone *range = &request.tombstone;
    if (from)
        TRY(import_key(&range->from, spine, *from));
    if (before)
        TRY(import_key(&range->before, spine, *before));
    int order = before ? datum_compare(&spine->shape, FIELD_KEY, range->from, range->before) : -1;
    if (order > 0)
        return FAIL(KEEL_E_ARGUMENT, "the range to drop ends before it begins");
    return order < 0 ? spine_change(spine, edit_forget, &request) : KEEL_OK;
}

keel_datum keel_snapshot_key_bound(const keel_snapshot *snapshot)
{
    if (!snapshot)
        return datum_int(0);
    const struct tombstone *bound = tombstones_bound(snapshot->tombstones);
    return bound ? bound->before : least_key(snapshot->shape);
}

bool spine_is_sweeping(keel_spine *spine)
{
    const struct version *version = state_enter(&spine->state);
    bool sweeping = version && (version->sweep.running || version->sweep.wanted);
    state_leave(&spine->state);
    return sweeping;
}

struct advance {
    struct sweep seen;
    keel_batch *const *clean;
    size_t count;
};

static keel_status edit_pass(struct draft *draft, void *context)
{
    const struct advance *advance = context;
    struct sweep *sweep = &draft->sweep;
    for (size_t i = 0;
         i < advance->count && sweep->running && sweep->serial == advance->seen.serial &&
         sweep->next < draft->list->totals.batches &&
         list_at(draft->list, sweep->next) == advance->clean[i];
         i++) {
        sweep->next++;
        draft->changed = true;
    }
    return KEEL_OK;
}

static keel_status edit_turn(struct draft *draft, void *context)
{
    const struct advance *advance = context;
    struct sweep *sweep = &draft->sweep;
    const struct tombstones *old = draft->list->tombstones;
    if (sweep->running != advance->seen.running ||
        (sweep->running && sweep->next < draft->list->totals.batches))
        return KEEL_OK;
    draft->changed = true;
    if (!sweep->running) {
        *sweep = (struct sweep){old ? old->serial : sweep->serial, .running = old != NULL};
        return KEEL_OK;
    }
    sweep->running = false;
    sweep->next = 0;
    if (tombstones_dropped_ranges(old) == 0)
        return KEEL_OK;
    struct tombstones *left = NULL;
    TRY(tombstones_after(&left, old, sweep->serial));
    keel_status status = draft_set_tombstones(draft, left);
    tombstones_release(left);
    return status;
}

static keel_status has_hidden_rows(bool *hidden, const struct tombstones *tombstones,
                                   const keel_batch *batch)
{
    for (uint32_t p = 0; p < batch->part_count && !*hidden; p++) {
        const struct run *run = batch->parts[p].run;
        struct run_range visible[MAX_VISIBLE_RANGES];
        size_t count = 0;
        TRY(tombstones_visible(visible, &count, tombstones, batch->shape, run,
                               batch->description.upper));
        *hidden = count != 1 || !run_range_is_whole(run, visible[0]);
    }
    return KEEL_OK;
}

keel_status sweep_advance(size_t *clean, keel_spine *spine, struct sweep seen,
                          const struct tombstones *tombstones, keel_batch *const *batches,
                          size_t count)
{
    struct advance advance = {seen, batches, 0};
    for (bool hidden = false; advance.count < count; advance.count++) {
        TRY(has_hidden_rows(&hidden, tombstones, batches[advance.count]));
        if (hidden)
            break;
    }
    *clean = advance.count;
    return spine_change(spine, count != 0 ? edit_pass : edit_turn, &advance);
}
