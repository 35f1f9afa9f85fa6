#include "spine/insert.h"

#include "alloc/seam.h"

struct insertion {
    keel_spine *spine;
    keel_batch *batch;         /* NULL to finish the spine. */
    struct hold_request *move; /* Optional. */
    uint64_t added;            /* The id of the batch that went in, if any. */
    uint64_t coalesced;        /* And of the empty one that it replaced. */
};

static keel_status check_follows(const struct draft *draft, const keel_batch *batch)
{
    const char *name = batch->shape->spine_name;
    unsigned dims = batch->shape->stated.time_dims;
    struct frontier upper = list_upper(draft->list);
    struct frontier lower = batch->description.lower;
    if (upper.count == 0)
        return FAIL(KEEL_E_CLOSED, "spine \"%s\" is finished", name);
    if (!frontier_equal(lower, upper))
        return FAIL(KEEL_E_FRONTIER, "the batch %s: it starts at %s, and spine \"%s\" ends at %s",
                    frontier_at_most(upper, lower) ? "leaves a gap" : "overlaps",
                    frontier_text(lower, dims).text, name, frontier_text(upper, dims).text);
    return KEEL_OK;
}

static keel_status check_room(const keel_spine *spine, size_t backlog)
{
    if (backlog >= spine->state.policy.backlog_limit)
        return FAIL(KEEL_E_WOULD_BLOCK, "spine \"%s\" has a backlog of %zu batches",
                    keel_spine_name(spine), backlog);
    return KEEL_OK;
}

/* Appends an empty batch up to `upper`, which is `batch` unless it can lengthen the last one. */
static keel_status append_empty(struct draft *draft, struct insertion *insertion,
                                struct frontier upper)
{
    size_t count = draft->list->totals.batches;
    const keel_batch *last = count ? list_at(draft->list, count - 1) : NULL;
    struct batch_range replaced = {count - 1, 1};
    if (!last || !batch_never_had_rows(last) ||
        mergers_use(draft->mergers, draft->merger_count, replaced)) {
        last = NULL;
        replaced = (struct batch_range){count, 0};
    }
    keel_batch *batch = last ? NULL : keel_batch_retain(insertion->batch);
    if (!batch) {
        struct description description = {last ? last->description.lower : list_upper(draft->list),
                                          upper, frontier_start};
        batch = batch_new(spine_payer(insertion->spine, BLOCK_SETTLED), &insertion->spine->shape,
                          &description, NULL, 0);
        if (!batch)
            return KEEL_E_MEMORY;
        batch->inserts += last ? last->inserts : 0;
        batch_hand_over(batch);
    }
    insertion->added = batch->id;
    insertion->coalesced = last ? last->id : 0;
    keel_status status = draft_splice(draft, replaced, batch);
    keel_batch_release(batch);
    return status;
}

static keel_status append_batch(struct draft *draft, struct insertion *insertion)
{
    keel_batch *batch = insertion->batch;
    insertion->spine->owner->note_activity(insertion->spine->owner, insertion->spine,
                                           batch && batch->totals.rows != 0);
    insertion->added = insertion->coalesced = 0;
    if (!batch)
        return list_upper(draft->list).count != 0
                   ? append_empty(draft, insertion, (struct frontier){NULL, 0})
                   : KEEL_OK;
    TRY(check_follows(draft, batch));
    if (frontier_at_most(batch->description.upper, batch->description.lower))
        return KEEL_OK; /* It covers no time. */
    TRY(check_room(insertion->spine, draft->backlog));
    if (batch_never_had_rows(batch))
        return append_empty(draft, insertion, batch->description.upper);
    insertion->added = batch->id;
    return draft_splice(draft, (struct batch_range){draft->list->totals.batches, 0}, batch);
}

static keel_status edit_insert(struct draft *draft, void *context)
{
    struct insertion *insertion = context;
    TRY(append_batch(draft, insertion));
    return insertion->move && !draft->stale ? hold_edit(draft, insertion->move) : KEEL_OK;
}

static keel_status append(keel_spine *spine, keel_batch *batch, struct hold_request *move)
{
    struct insertion insertion = {.spine = spine, .batch = batch, .move = move};
    TRY(spine_change(spine, edit_insert, &insertion));
    if (insertion.added == 0)
        return KEEL_OK;
    uint64_t rows = batch ? batch->totals.rows : 0;
    RELAXED_ADD(&spine->inserted.batches, batch != NULL);
    RELAXED_ADD(&spine->inserted.updates, rows);
    RELAXED_ADD(&spine->inserted.raw_bytes, batch ? batch->totals.raw_bytes : 0);
    traffic_note_insert(&spine->traffic, rows);
    if (insertion.coalesced != 0)
        spine_notify(spine, KEEL_EVENT_BATCH_DROPPED, insertion.coalesced, 0);
    spine_notify(spine, KEEL_EVENT_BATCH_ADDED, insertion.added, rows);
    spine_notify(spine, KEEL_EVENT_UPPER, 0, 0);
    return KEEL_OK;
}

keel_status spine_finish(keel_spine *spine)
{
    return append(spine, NULL, NULL);
}

keel_status spine_adopt(keel_batch **copy, keel_spine *spine, const struct description *theirs,
                        batch_form_fn *form, void *context)
{
    struct holds *holds = NULL;
    while (!holds) {
        const struct version *version = state_enter(&spine->state);
        holds = version && block_try_retain(&version->holds->block) ? version->holds : NULL;
        state_leave(&spine->state);
        if (!version)
            return state_gone();
    }
    struct description description = *theirs;
    bool compacted = !frontier_at_most(description.since, frontier_start);
    unsigned dims = spine->shape.stated.time_dims;
    keel_status status = KEEL_OK;
    if (!frontier_at_most(description.since, holds->logical))
        status =
            FAIL(KEEL_E_COMPACTED, "the batch is compacted to %s, but spine \"%s\" is held at %s",
                 frontier_text(description.since, dims).text, keel_spine_name(spine),
                 frontier_text(holds->logical, dims).text);
    if (compacted)
        description.since = holds->logical;
    if (status == KEEL_OK)
        status = form(copy, &description, context);
    if (status == KEEL_OK) {
        (*copy)->since_rank = compacted ? holds->since_rank : 0;
        batch_hand_over(*copy);
    }
    holds_release(holds);
    return status;
}

static keel_status form_copy(keel_batch **copy, const struct description *description,
                             void *context)
{
    const struct insertion *insertion = context;
    return batch_copy(copy, spine_payer(insertion->spine, BLOCK_SETTLED), &insertion->spine->shape,
                      insertion->batch, description);
}

static keel_status adopt(keel_batch **copy, keel_spine *spine, keel_batch *batch)
{
    if (!shape_equal(&spine->shape, batch->shape))
        return FAIL(KEEL_E_ARGUMENT, "the batch has another shape than spine \"%s\"",
                    keel_spine_name(spine));
    return spine_adopt(copy, spine, &batch->description, form_copy,
                       &(struct insertion){spine, .batch = batch});
}

keel_status spine_insert(keel_spine *spine, keel_batch *batch, struct hold_request *move)
{
    if (batch->view)
        return FAIL(KEEL_E_ARGUMENT, "a view of a merger cannot be inserted");
    keel_batch *copy = NULL;
    if (batch->shape != &spine->shape)
        TRY(adopt(&copy, spine, batch));
    keel_status status = placement_admit(spine->owner->sink, copy ? copy : batch);
    if (status == KEEL_OK)
        status = append(spine, copy ? copy : batch, move);
    keel_batch_release(copy);
    if (status == KEEL_OK)
        keel_batch_release(batch);
    return status;
}

bool spine_has_room(keel_spine *spine)
{
    const struct version *version = state_enter(&spine->state);
    bool room = !version || version->backlog < spine->state.policy.backlog_limit ||
                list_upper(version->list).count == 0;
    state_leave(&spine->state);
    return room;
}

bool spine_is_pressed(keel_spine *spine)
{
    size_t limit = spine->state.policy.backlog_limit;
    const struct version *version = state_enter(&spine->state);
    bool pressed = version && version->backlog > limit - limit / 4;
    state_leave(&spine->state);
    return pressed;
}

bool spine_has_passed(keel_spine *spine, const keel_time *time)
{
    const struct version *version = state_enter(&spine->state);
    SEAM_PAUSE(PAUSE_UPPER_LOADED);
    bool passed = version && !time_beyond(time, list_upper(version->list));
    state_leave(&spine->state);
    return passed;
}
