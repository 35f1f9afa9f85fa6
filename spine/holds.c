#include "spine/holds.h"

#include "spine/version.h"

static void hold_release(keel_hold *hold)
{
    if (block_drop(&hold->block))
        rcu_free(&hold->block);
}

void holds_release(struct holds *holds)
{
    if (!holds || !block_drop(&holds->block))
        return;
    for (size_t i = 0; i < holds->count; i++)
        hold_release(holds->claims[i].hold);
    rcu_free(&holds->block);
}

keel_footprint holds_footprint(const struct holds *holds)
{
    keel_footprint total = block_footprint(&holds->block);
    for (size_t i = 0; i < holds->count; i++)
        footprint_add(&total, block_footprint(&holds->claims[i].hold->block));
    return total;
}

/* Sets `*storage` to room for `times_bytes` of frontiers. */
static struct holds *allocate(keel_time **storage, keel_spine *spine, size_t claims,
                              size_t times_bytes)
{
    struct holds *holds = block_new(spine_payer(spine, BLOCK_SETTLED),
                                    sizeof *holds + claims * sizeof(struct claim) + times_bytes);
    if (holds) {
        holds->count = 0;
        *storage = (keel_time *)&holds->claims[claims];
    }
    return holds;
}

struct holds *holds_new(keel_spine *spine, struct frontier logical, uint64_t horizon)
{
    keel_time *storage = NULL;
    struct holds *holds = allocate(&storage, spine, 0, frontier_bytes(logical));
    if (holds) {
        holds->logical = frontier_copy(&storage, logical);
        holds->physical = frontier_start;
        holds->horizon = horizon;
    }
    return holds;
}

static struct frontier meet(keel_time **storage, const struct holds *holds, bool physical)
{
    struct frontier met = {*storage, 0};
    for (size_t i = 0; i < holds->count; i++) {
        struct frontier frontier = physical ? holds->claims[i].physical : holds->claims[i].logical;
        if (holds->count == 1)
            return frontier;
        for (size_t j = 0; j < frontier.count; j++)
            met.count = antichain_insert(*storage, met.count, &frontier.times[j]);
    }
    *storage += met.count;
    return met;
}

/* The `index`th claim of the set after `old`, in which `changed` replaces or follows the others. */
static const struct claim *next_claim(const struct holds *old, const struct claim *changed,
                                      size_t index)
{
    return index < old->count && old->claims[index].hold != changed->hold ? &old->claims[index]
                                                                          : changed;
}

static struct holds *holds_after(const struct holds *old, const struct claim *changed, bool is_new)
{
    size_t count = old->count + is_new;
    size_t times = 0;
    for (size_t i = 0; i < count; i++)
        times += next_claim(old, changed, i)->logical.count +
                 next_claim(old, changed, i)->physical.count;
    /* Room for the claims, their meets, and old frontiers that may stay put. */
    bool alone = count == 1 && changed->logical.count != 0 && !RELAXED_LOAD(&changed->hold->closed);
    size_t bytes = times * sizeof(keel_time);
    if (!alone)
        bytes += bytes + frontier_bytes(old->logical) + frontier_bytes(old->physical);
    keel_time *storage = NULL;
    struct holds *holds = allocate(&storage, spine_of(&old->block), count, bytes);
    if (!holds)
        return NULL;
    for (size_t i = 0; i < count; i++) {
        const struct claim *claim = next_claim(old, changed, i);
        if (RELAXED_LOAD(&claim->hold->closed))
            continue;
        block_retain(&claim->hold->block);
        struct claim *copy = &holds->claims[holds->count++];
        copy->hold = claim->hold;
        copy->logical = frontier_copy(&storage, claim->logical);
        copy->physical = frontier_copy(&storage, claim->physical);
    }
    holds->logical = meet(&storage, holds, false);
    if (holds->logical.count == 0)
        holds->logical = frontier_copy(&storage, old->logical);
    holds->physical =
        holds->count != 0 ? meet(&storage, holds, true) : frontier_copy(&storage, old->physical);
    holds->horizon = old->horizon + !frontier_at_most(holds->logical, old->logical);
    return holds;
}

struct request {
    enum {
        OPEN_HERE,
        OPEN_AT,
        ADVANCE,
        CLOSE
    } kind;
    struct claim claim;
};

static keel_status check_forward(const struct request *request, struct frontier from,
                                 struct frontier to, const char *which)
{
    if (frontier_at_most(from, to))
        return KEEL_OK;
    const keel_hold *hold = request->claim.hold;
    unsigned dims = spine_of(&hold->block)->shape.stated.time_dims;
    if (request->kind == ADVANCE)
        return FAIL(KEEL_E_FRONTIER, "hold \"%s\" cannot move its %s frontier back from %s to %s",
                    hold->name, which, frontier_text(from, dims).text,
                    frontier_text(to, dims).text);
    return FAIL(KEEL_E_COMPACTED,
                "hold \"%s\" cannot open at the %s frontier %s: the spine's is %s", hold->name,
                which, frontier_text(to, dims).text, frontier_text(from, dims).text);
}

static keel_status edit_holds(struct draft *draft, void *context)
{
    struct request *request = context;
    struct claim *claim = &request->claim;
    struct holds *old = draft->holds;
    struct claim before = {claim->hold, old->logical, old->physical};
    bool is_new = true;
    for (size_t i = 0; i < old->count; i++) {
        if (old->claims[i].hold == claim->hold) {
            before = old->claims[i];
            is_new = false;
        }
    }
    if (request->kind == OPEN_HERE || request->kind == CLOSE)
        *claim = before;
    TRY(check_forward(request, before.logical, claim->logical, "logical"));
    TRY(check_forward(request, before.physical, claim->physical, "physical"));
    if (request->kind == ADVANCE && frontier_at_most(claim->logical, before.logical) &&
        frontier_at_most(claim->physical, before.physical))
        return KEEL_OK;
    if (!draft_pin(draft, &old->block))
        return KEEL_OK;
    struct holds *holds = holds_after(old, claim, is_new);
    holds_release(old);
    return draft_set_holds(draft, holds);
}

static keel_status submit(struct request *request)
{
    keel_spine *spine = spine_of(&request->claim.hold->block);
    TRY(version_change(spine, edit_holds, request));
    spine->host->stir(spine->host, spine);
    return KEEL_OK;
}

static keel_status import_frontiers(struct claim *claim, const keel_spine *spine,
                                    const keel_frontier *logical, const keel_frontier *physical)
{
    unsigned dims = spine->shape.stated.time_dims;
    TRY(frontier_import(&claim->logical, logical, dims, "the logical frontier"));
    return frontier_import(&claim->physical, physical, dims, "the physical frontier");
}

static keel_status open_hold(keel_hold **hold, keel_spine *spine, const char *name,
                             struct request *request)
{
    TRY(name_check(name, "hold"));
    size_t size = strlen(name) + 1;
    keel_hold *opened = block_new(spine_payer(spine, BLOCK_SETTLED), sizeof *opened + size);
    if (!opened)
        return KEEL_E_MEMORY;
    atomic_init(&opened->closed, false);
    memcpy(opened->name, name, size);
    request->claim.hold = opened;
    keel_status status = submit(request);
    if (status == KEEL_OK)
        *hold = opened;
    else
        hold_release(opened);
    return status;
}

keel_status keel_hold_open(keel_hold **hold, keel_spine *spine, const char *name)
{
    REQUIRE(hold);
    REQUIRE(spine);
    REQUIRE(name);
    return open_hold(hold, spine, name, &(struct request){.kind = OPEN_HERE});
}

keel_status keel_hold_open_at(keel_hold **hold, keel_spine *spine, const char *name,
                              keel_frontier logical, keel_frontier physical)
{
    REQUIRE(hold);
    REQUIRE(spine);
    REQUIRE(name);
    struct request request = {.kind = OPEN_AT};
    TRY(import_frontiers(&request.claim, spine, &logical, &physical));
    return open_hold(hold, spine, name, &request);
}

keel_status keel_hold_advance(keel_hold *hold, keel_frontier logical, keel_frontier physical)
{
    REQUIRE(hold);
    struct request request = {.kind = ADVANCE, .claim.hold = hold};
    TRY(import_frontiers(&request.claim, spine_of(&hold->block), &logical, &physical));
    return submit(&request);
}

void keel_hold_close(keel_hold *hold)
{
    if (!hold)
        return;
    RELAXED_STORE(&hold->closed, true);
    (void)submit(&(struct request){.kind = CLOSE, .claim.hold = hold});
    hold_release(hold);
}
