#include "spine/state/state.h"

#include "alloc/probe.h"
#include "alloc/seam.h"
#include "spine/state/reclaim.h"

bool draft_pin(struct draft *draft, struct block *header)
{
    draft->stale |= !block_try_retain(header);
    return !draft->stale;
}

static void extend_backlog(struct draft *draft)
{
    for (; draft->backlog < draft->list->totals.batches; draft->backlog++) {
        const keel_batch *batch = list_at(draft->list, draft->backlog);
        if (!frontier_at_most(batch->description.upper, draft->holds->physical))
            break;
        merge_budget_earn(&draft->budget, batch, &draft->list->totals);
    }
}

keel_status draft_splice(struct draft *draft, struct batch_range replaced, keel_batch *batch)
{
    keel_snapshot *old = draft->list;
    if (!draft_pin(draft, &old->block))
        return KEEL_OK;
    list_propose(draft->replacement, old, replaced.first, replaced.count, batch);
    if (!draft->replacement->next)
        return KEEL_E_MEMORY;
    draft->list = draft->replacement->next;
    draft->changed = true;
    if (replaced.count == 0 && tombstones_bound(old->tombstones)) {
        draft->sweep.fed_bytes += batch->totals.raw_bytes;
        draft->sweep.wanted |=
            draft->sweep.fed_bytes >= reclaim_period(draft->list->totals.raw_bytes);
    }
    for (size_t i = 0; i < draft->merger_count; i++)
        if (draft->mergers[i].inputs.first > replaced.first)
            draft->mergers[i].inputs.first -= replaced.count - 1;
    if (draft->sweep.next > replaced.first)
        draft->sweep.next = (uint32_t)(draft->sweep.next >= replaced.first + replaced.count
                                           ? draft->sweep.next - (replaced.count - 1)
                                           : replaced.first);
    /* Only an empty batch that is lengthened can leave the backlog. */
    if (draft->backlog > replaced.first)
        draft->backlog -=
            replaced.count - frontier_at_most(batch->description.upper, draft->holds->physical);
    extend_backlog(draft);
    return KEEL_OK;
}

keel_status draft_swap(struct draft *draft, struct batch_range inputs, const struct merger *merger,
                       keel_batch *result)
{
    TRY(draft_splice(draft, inputs, result));
    if (draft->stale)
        return KEEL_OK;
    merge_budget_spend(&draft->budget, merger, result, draft->list->totals.raw_bytes);
    const struct tombstones *applied = merger->terms.tombstones;
    if (draft->sweep.running && draft->sweep.next == inputs.first && applied &&
        applied->serial >= draft->sweep.serial)
        draft->sweep.next++;
    return KEEL_OK;
}

keel_status draft_set_tombstones(struct draft *draft, struct tombstones *tombstones)
{
    keel_snapshot *old = draft->list;
    if (!draft_pin(draft, &old->block))
        return KEEL_OK;
    *draft->replacement =
        (struct list_replacement){.old = old, .next = list_with_tombstones(old, tombstones)};
    if (!draft->replacement->next)
        return KEEL_E_MEMORY;
    draft->list = draft->replacement->next;
    draft->changed = true;
    return KEEL_OK;
}

keel_status draft_set_holds(struct draft *draft, struct holds *holds)
{
    if (!holds)
        return KEEL_E_MEMORY;
    draft->holds = holds;
    draft->changed = true;
    extend_backlog(draft);
    return KEEL_OK;
}

void draft_begin_merger(struct draft *draft, struct merger *merger, struct batch_range inputs)
{
    draft->mergers[draft->merger_count++] = (struct merging){merger, inputs};
    draft->changed = true;
}

struct batch_range draft_end_merger(struct draft *draft, struct merger *merger)
{
    for (size_t i = 0; i < draft->merger_count; i++) {
        if (draft->mergers[i].merger != merger)
            continue;
        struct batch_range inputs = draft->mergers[i].inputs;
        memmove(&draft->mergers[i], &draft->mergers[i + 1],
                (--draft->merger_count - i) * sizeof *draft->mergers);
        draft->ended = merger;
        draft->changed = true;
        return inputs;
    }
    return (struct batch_range){0, 0};
}

/* A batch that waits behind a hold changes nothing that the policy weighs. */
static bool only_waits(const struct version *version, const struct version *old)
{
    return version->backlog == old->backlog && version->holds == old->holds &&
           version->merger_count == old->merger_count && version->read_ratio == old->read_ratio &&
           version->reread_ratio == old->reread_ratio &&
           version->defers_flush == old->defers_flush &&
           version->list->totals.overdrawn_bytes == 0 && !version->sweep.running &&
           !version->sweep.wanted && reclaim_surveys_due(version) == 0;
}

static struct pick owed_after(const struct policy *policy, const struct version *version,
                              const struct version *old)
{
    if (!old || old->owed.action != ACTION_NONE || !only_waits(version, old))
        return policy_owed(policy, version);
    assert(policy_owed(policy, version).action == ACTION_NONE);
    return old->owed;
}

static struct version *version_of(struct state *state, const struct draft *draft)
{
    size_t mergers_bytes = draft->merger_count * sizeof *draft->mergers;
    struct version *version =
        block_new((struct payer){state->account, BLOCK_SETTLED}, sizeof *version + mergers_bytes);
    if (!version)
        return NULL;
    version->list = draft->list;
    version->holds = draft->holds;
    version->backlog = draft->backlog;
    version->budget = draft->budget;
    version->sweep = draft->sweep;
    version->merger_count = (uint16_t)draft->merger_count;
    bool same_list = draft->old && draft->old->list == draft->list;
    version->read_ratio =
        same_list ? draft->old->read_ratio : RELAXED_LOAD(&draft->list->traffic->read_ratio);
    version->reread_ratio =
        same_list ? draft->old->reread_ratio : RELAXED_LOAD(&draft->list->traffic->reread_ratio);
    version->defers_flush =
        same_list ? draft->old->defers_flush
                  : placement_defers_flush(state->policy.sink, &state->account->arena->allowance);
    if (!same_list)
        version->budget.crossed_rows = RELAXED_LOAD(&draft->list->traffic->crossed_rows);
    memcpy(version->mergers, draft->mergers, mergers_bytes);
    version->owed = owed_after(&state->policy, version, draft->old);
    return version;
}

/* Keeps the figures that follow from the list. */
static void note_list(struct state *state, const keel_snapshot *old, const keel_snapshot *list)
{
    size_t before = old ? old->totals.overdrawn_bytes : 0;
    size_t after = list ? list->totals.overdrawn_bytes : 0;
    placement_count_unspilled(state->policy.sink, before, after);
    if (list)
        tally_raise(&state->peak_batches, list->totals.memory);
}

static bool install(struct state *state, const struct version *old, struct version *version)
{
    struct version *expected = (struct version *)old;
    if (SEAM_MUTANT(MUTANT_RELAXED_PUBLISH))
        return atomic_compare_exchange_strong_explicit(&state->version, &expected, version,
                                                       memory_order_relaxed, memory_order_relaxed);
    /* Release: pairs with the acquire in state_enter(). */
    return atomic_compare_exchange_strong_explicit(&state->version, &expected, version,
                                                   memory_order_release, memory_order_relaxed);
}

/* What an attempt leaves to be done outside its read section. */
struct outcome {
    struct version *retired;
    struct list_replacement replacement;
    struct holds *holds;
    struct merger *merger;
    bool has_work;
    bool again;
};

static keel_status attempt(struct outcome *outcome, struct state *state, const struct version *old,
                           edit_fn *edit, void *context)
{
    SEAM_PAUSE(PAUSE_VERSION_LOADED);
    struct draft draft;
    draft.list = old->list;
    draft.holds = old->holds;
    draft.backlog = old->backlog;
    draft.budget = old->budget;
    draft.sweep = old->sweep;
    draft.merger_count = old->merger_count;
    memcpy(draft.mergers, old->mergers, old->merger_count * sizeof *old->mergers);
    draft.old = old;
    draft.replacement = &outcome->replacement;
    draft.ended = NULL;
    draft.changed = draft.stale = false;

    keel_status status = edit(&draft, context);
    struct version *version = NULL;
    if (status == KEEL_OK && draft.changed && !draft.stale &&
        !(version = version_of(state, &draft)))
        status = KEEL_E_MEMORY;
    bool won = version && install(state, old, version);
    if (draft.holds != old->holds)
        outcome->holds = won ? old->holds : draft.holds;
    if (won) {
        outcome->retired = (struct version *)old;
        outcome->merger = draft.ended;
        outcome->has_work = version_tasks(version) != 0;
        if (draft.list != old->list)
            note_list(state, old->list, draft.list);
    } else if (version) {
        block_free(&version->block);
    }
    outcome->again = draft.stale || (version && !won);
    if (outcome->again)
        PROBE(version_retry, old->list->shape->spine_name, 0, 0);
    return status;
}

keel_status state_change(bool *has_work, struct state *state, edit_fn *edit, void *context)
{
    for (;;) {
        struct outcome outcome = {0};
        const struct version *old = state_enter(state);
        keel_status status = old ? attempt(&outcome, state, old, edit, context) : state_gone();
        state_leave(state);
        if (outcome.retired) {
            SEAM_PAUSE(PAUSE_VERSION_SWAPPED);
            rcu_retire(&outcome.retired->block);
        }
        if (outcome.replacement.old)
            list_conclude(&outcome.replacement, outcome.retired != NULL);
        holds_release(outcome.holds);
        merger_release(outcome.merger);
        *has_work = outcome.has_work;
        if (!outcome.again)
            return status;
        RELAXED_ADD(&state->version_retries, 1);
    }
}

keel_status state_start(struct state *state, keel_snapshot *list, struct holds *holds)
{
    struct draft draft = {.list = list, .holds = holds, .sweep.wanted = list && list->tombstones};
    struct version *version = list && holds ? version_of(state, &draft) : NULL;
    if (!version) {
        keel_snapshot_release(list);
        holds_release(holds);
        return KEEL_E_MEMORY;
    }
    state_stop(state);
    note_list(state, NULL, list);
    install(state, NULL, version);
    return KEEL_OK;
}

void state_stop(struct state *state)
{
    /* Acquire: pairs with the release in install(), as a reader's load does. */
    struct version *version = atomic_exchange_explicit(&state->version, NULL, memory_order_acquire);
    if (!version)
        return;
    struct draft last = {.list = version->list, .holds = version->holds};
    for (; last.merger_count < version->merger_count; last.merger_count++)
        last.mergers[last.merger_count] = version->mergers[last.merger_count];
    note_list(state, last.list, NULL);
    rcu_retire(&version->block);
    keel_snapshot_release(last.list);
    holds_release(last.holds);
    for (size_t i = 0; i < last.merger_count; i++)
        merger_release(last.mergers[i].merger);
}

keel_status state_take_list(keel_snapshot **list, struct state *state, const keel_snapshot *known)
{
    for (;;) {
        const struct version *version = state_enter(state);
        keel_snapshot *current = version ? version->list : NULL;
        SEAM_PAUSE(PAUSE_SNAPSHOT_LOADED);
        bool taken = current && (current == known || block_try_retain(&current->block));
        if (current && !taken)
            PROBE(reference_retry, current->shape->spine_name, 0, 0);
        state_leave(state);
        if (!current)
            return state_gone();
        if (taken) {
            *list = current;
            return KEEL_OK;
        }
        RELAXED_ADD(&state->reference_retries, 1);
    }
}
