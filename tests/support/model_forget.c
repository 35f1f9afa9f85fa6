/* The model's calls that forget by key. Half of them leave the sweep to later work. */
#include "heap.h"
#include "model_state.h"
#include "unswept.h"

static void note(struct model *model, struct model_forget forget)
{
    model->forgets =
        heap_grow(model->forgets, &model->forget_capacity, model->forget_count + 1, sizeof forget);
    model->forgets[model->forget_count++] = forget;
}

/* The index of the key bound after `forgets` calls, or DOMAIN_ABSENT. */
static size_t bound_after(const struct model *model, size_t forgets)
{
    while (forgets-- > 0) {
        if (model->forgets[forgets].epoch == EVERY_EPOCH)
            return model->forgets[forgets].before;
    }
    return DOMAIN_ABSENT;
}

void model_check_bound(struct model *model, const struct model_snapshot *snapshot)
{
    size_t wanted = bound_after(model, snapshot->forgets);
    keel_datum bound = keel_snapshot_key_bound(snapshot->handle);
    if (wanted == DOMAIN_ABSENT)
        EXPECT(bound.u64 == 0);
    else
        EXPECT(domain_find(&model->keys, bound) == wanted);
}

/* Mostly by a little, so that keys are left to read. */
void model_raise_bound(struct model *model)
{
    struct rng *rng = &model->rng;
    const struct domain *keys = &model->keys;
    size_t bound = bound_after(model, model->forget_count);
    if (bound == DOMAIN_ABSENT)
        bound = 0;
    if (bound > 0 && rng_one_in(rng, 4))
        EXPECT(keel_spine_raise_key_bound(model->spine, keys->at[rng_below(rng, bound)]) ==
               KEEL_E_ARGUMENT);
    bound += rng_below(rng, (keys->count - bound - 1) / (rng_one_in(rng, 8) ? 1 : 6) + 1);
    if (rng_one_in(rng, 2))
        EXPECT_OK(keel_spine_raise_key_bound(model->spine, keys->at[bound]));
    else
        EXPECT_OK(unswept_raise_key_bound(model->spine, keys->at[bound]));
    note(model, (struct model_forget){0, bound, EVERY_EPOCH});
    model->report->bounds_raised++;
}

static void drop(struct model *model, size_t from, size_t before, bool sweeps)
{
    const struct domain *keys = &model->keys;
    const keel_datum *first = from == 0 && rng_one_in(&model->rng, 2) ? NULL : &keys->at[from];
    const keel_datum *end = before == keys->count ? NULL : &keys->at[before];
    keel_status status = sweeps ? KEEL_OK : unswept_drop_range(model->spine, first, end);
    if (status == KEEL_E_WOULD_BLOCK)
        model->report->drops_that_helped++;
    if (sweeps || status == KEEL_E_WOULD_BLOCK)
        status = keel_spine_drop_range(model->spine, first, end);
    model_expect_ok(model, status, "keel_spine_drop_range");
    note(model, (struct model_forget){from, before, model->epoch});
    model->report->ranges_dropped++;
}

void model_drop_keys(struct model *model, size_t from, size_t before)
{
    drop(model, from, before, true);
}

void model_drop_range(struct model *model)
{
    struct rng *rng = &model->rng;
    const struct domain *keys = &model->keys;
    size_t from = rng_one_in(rng, 6) ? 0 : rng_below(rng, keys->count);
    size_t longest = (keys->count - from) >> rng_below(rng, 4);
    size_t before = rng_one_in(rng, 6) ? keys->count : from + rng_below(rng, longest + 1);
    if (from < before && before < keys->count && rng_one_in(rng, 8))
        EXPECT(keel_spine_drop_range(model->spine, &keys->at[before], &keys->at[from]) ==
               KEEL_E_ARGUMENT);
    drop(model, from, before, rng_one_in(rng, 2));
}

/* About as many as may wait for a sweep, each of a key or two. */
void model_drop_many_ranges(struct model *model)
{
    struct rng *rng = &model->rng;
    size_t keys = model->keys.count;
    for (uint64_t left = UNSWEPT_MAX_RANGES - 2 + rng_below(rng, 8); left > 0; left--) {
        size_t from = rng_below(rng, keys);
        drop(model, from, from + 1 + (from + 1 < keys && rng_one_in(rng, 4)), false);
    }
}
