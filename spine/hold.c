#include "spine/hold.h"

static keel_status check_forward(const struct hold_request *request, struct frontier from,
                                 struct frontier to, const char *which)
{
    if (frontier_at_most(from, to))
        return KEEL_OK;
    const keel_hold *hold = request->claim.hold;
    unsigned dims = hold->spine->shape.stated.time_dims;
    if (request->kind == HOLD_ADVANCE)
        return FAIL(KEEL_E_FRONTIER, "hold \"%s\" cannot move its %s frontier back from %s to %s",
                    hold->name, which, frontier_text(from, dims).text,
                    frontier_text(to, dims).text);
    return FAIL(KEEL_E_COMPACTED,
                "hold \"%s\" cannot open at the %s frontier %s: the spine's is %s", hold->name,
                which, frontier_text(to, dims).text, frontier_text(from, dims).text);
}

keel_status hold_edit(struct draft *draft, void *context)
{
    struct hold_request *request = context;
    struct claim *claim = &request->claim;
    keel_spine *spine = claim->hold->spine;
    spine->owner->note_activity(spine->owner, spine, false);
    struct holds *old = draft->holds;
    struct claim before = {claim->hold, old->logical, old->physical};
    bool is_new = true;
    for (size_t i = 0; i < old->count; i++) {
        if (old->claims[i].hold == claim->hold) {
            before = old->claims[i];
            is_new = false;
        }
    }
    if (request->kind == HOLD_OPEN_HERE || request->kind == HOLD_CLOSE)
        *claim = before;
    TRY(check_forward(request, before.logical, claim->logical, "logical"));
    TRY(check_forward(request, before.physical, claim->physical, "physical"));
    if (request->kind == HOLD_ADVANCE && frontier_at_most(claim->logical, before.logical) &&
        frontier_at_most(claim->physical, before.physical))
        return KEEL_OK;
    if (!draft_pin(draft, &old->block))
        return KEEL_OK;
    struct holds *holds = holds_after(old, claim, is_new);
    holds_release(old);
    return draft_set_holds(draft, holds);
}

static keel_status submit(struct hold_request *request)
{
    return spine_change(request->claim.hold->spine, hold_edit, request);
}

static keel_status import_frontiers(struct claim *claim, const keel_spine *spine,
                                    const keel_frontier *logical, const keel_frontier *physical)
{
    unsigned dims = spine->shape.stated.time_dims;
    TRY(frontier_import(&claim->logical, logical, dims, "the logical frontier"));
    return frontier_import(&claim->physical, physical, dims, "the physical frontier");
}

static keel_status open_hold(keel_hold **hold, keel_spine *spine, const char *name,
                             struct hold_request *request)
{
    TRY(name_check(name, "hold"));
    size_t size = strlen(name) + 1;
    keel_hold *opened = block_new(spine_payer(spine, BLOCK_SETTLED), sizeof *opened + size);
    if (!opened)
        return KEEL_E_MEMORY;
    opened->spine = spine;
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
    return open_hold(hold, spine, name, &(struct hold_request){.kind = HOLD_OPEN_HERE});
}

keel_status keel_hold_open_at(keel_hold **hold, keel_spine *spine, const char *name,
                              keel_frontier logical, keel_frontier physical)
{
    REQUIRE(hold);
    REQUIRE(spine);
    REQUIRE(name);
    struct hold_request request = {.kind = HOLD_OPEN_AT};
    TRY(import_frontiers(&request.claim, spine, &logical, &physical));
    return open_hold(hold, spine, name, &request);
}

keel_status hold_request_advance(struct hold_request *request, keel_hold *hold,
                                 const keel_frontier *logical, const keel_frontier *physical)
{
    request->kind = HOLD_ADVANCE;
    request->claim.hold = hold;
    return import_frontiers(&request->claim, hold->spine, logical, physical);
}

keel_status keel_hold_advance(keel_hold *hold, keel_frontier logical, keel_frontier physical)
{
    REQUIRE(hold);
    struct hold_request request;
    TRY(hold_request_advance(&request, hold, &logical, &physical));
    return submit(&request);
}

void keel_hold_close(keel_hold *hold)
{
    if (!hold)
        return;
    RELAXED_STORE(&hold->closed, true);
    (void)submit(&(struct hold_request){.kind = HOLD_CLOSE, .claim.hold = hold});
    hold_release(hold);
}
