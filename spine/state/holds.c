#include "spine/state/holds.h"

#include "alloc/rcu.h"

void hold_release(keel_hold *hold)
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
static struct holds *allocate(keel_time **storage, struct account *account, size_t claims,
                              size_t times_bytes)
{
    struct holds *holds = block_new((struct payer){account, BLOCK_SETTLED},
                                    sizeof *holds + claims * sizeof(struct claim) + times_bytes);
    if (holds) {
        holds->count = 0;
        *storage = (keel_time *)&holds->claims[claims];
    }
    return holds;
}

struct holds *holds_new(struct account *account, struct frontier logical, uint64_t since_rank)
{
    keel_time *storage = NULL;
    struct holds *holds = allocate(&storage, account, 0, frontier_bytes(logical));
    if (holds) {
        holds->logical = frontier_copy(&storage, logical);
        holds->physical = frontier_start;
        holds->since_rank = since_rank;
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

struct holds *holds_after(const struct holds *old, const struct claim *changed, bool is_new)
{
    size_t count = old->count + is_new;
    size_t times = 0;
    for (size_t i = 0; i < count; i++)
        times += next_claim(old, changed, i)->logical.count +
                 next_claim(old, changed, i)->physical.count;
    /* Room for the claims, their meets, and old frontiers that may stay put. */
    bool alone = count == 1 && changed->logical.count != 0 && !RELAXED_LOAD(&changed->hold->closed);
    bool shared = alone && frontier_equal(changed->logical, changed->physical);
    size_t bytes = (shared ? changed->logical.count : times) * sizeof(keel_time);
    if (!alone)
        bytes += bytes + frontier_bytes(old->logical) + frontier_bytes(old->physical);
    keel_time *storage = NULL;
    struct holds *holds = allocate(&storage, old->block.account, count, bytes);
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
        copy->physical = shared ? copy->logical : frontier_copy(&storage, claim->physical);
    }
    holds->logical = meet(&storage, holds, false);
    if (holds->logical.count == 0)
        holds->logical = frontier_copy(&storage, old->logical);
    holds->physical =
        holds->count != 0 ? meet(&storage, holds, true) : frontier_copy(&storage, old->physical);
    holds->since_rank = old->since_rank + !frontier_at_most(holds->logical, old->logical);
    return holds;
}
