#include "spine/batch/tombstones.h"

#include "alloc/rcu.h"
#include "spine/batch/seek.h"

static size_t key_bytes(keel_datum key)
{
    return key.data ? round_up(key.size, sizeof(uint64_t)) : 0;
}

static keel_datum keep_key(char **tail, keel_datum key)
{
    if (key.data)
        key.data = memcpy(*tail, key.data, key.size);
    *tail += key_bytes(key);
    return key;
}

static keel_status assemble(struct tombstones **out, struct account *account, uint64_t serial,
                            const struct tombstone *const *items, size_t count)
{
    size_t bytes = sizeof **out + count * sizeof **items;
    for (size_t i = 0; i < count; i++)
        bytes += frontier_bytes(items[i]->upper) + key_bytes(items[i]->from) +
                 key_bytes(items[i]->before);
    struct tombstones *set = *out = block_new((struct payer){account, BLOCK_SETTLED}, bytes);
    if (!set)
        return KEEL_E_MEMORY;
    set->serial = serial;
    set->count = count;
    char *tail = (char *)&set->items[count];
    for (size_t i = 0; i < count; i++) {
        struct tombstone *item = &set->items[i];
        *item = *items[i];
        item->upper = frontier_copy(&(keel_time *){(void *)tail}, item->upper);
        tail += frontier_bytes(item->upper);
        item->from = keep_key(&tail, item->from);
        item->before = keep_key(&tail, item->before);
    }
    return KEEL_OK;
}

keel_status tombstones_with(struct tombstones **set, struct account *account,
                            const struct shape *shape, const struct tombstones *old,
                            const struct tombstone *added)
{
    assert(added->is_bound || tombstones_dropped_ranges(old) < MAX_DROPPED_RANGES);
    const struct tombstone *items[MAX_TOMBSTONES];
    size_t count = 0;
    size_t next = added->is_bound && tombstones_bound(old);
    while (!added->is_bound && next < tombstones_count(old) &&
           datum_compare(shape, FIELD_KEY, old->items[next].from, added->from) <= 0)
        items[count++] = &old->items[next++];
    items[count++] = added;
    while (next < tombstones_count(old))
        items[count++] = &old->items[next++];
    return assemble(set, account, added->serial, items, count);
}

keel_status tombstones_after(struct tombstones **set, const struct tombstones *old, uint64_t serial)
{
    const struct tombstone *items[MAX_TOMBSTONES];
    size_t count = 0;
    for (const struct tombstone *item = old->items; item < old->items + old->count; item++)
        if (item->is_bound || item->serial > serial)
            items[count++] = item;
    *set = NULL;
    return count != 0 ? assemble(set, old->block.account, old->serial, items, count) : KEEL_OK;
}

struct tombstones *tombstones_retain(struct tombstones *set)
{
    if (set)
        block_retain(&set->block);
    return set;
}

void tombstones_release(struct tombstones *set)
{
    if (set && block_drop(&set->block))
        rcu_free(&set->block);
}

const struct tombstone *tombstones_bound(const struct tombstones *set)
{
    return set && set->items[0].is_bound ? &set->items[0] : NULL;
}

size_t tombstones_dropped_ranges(const struct tombstones *set)
{
    return tombstones_count(set) - (tombstones_bound(set) != NULL);
}

static keel_status seek_key(struct position *position, const struct shape *shape,
                            const struct run *run, keel_datum key)
{
    *position = (struct position){0, 0};
    if (key.u64 == 0) /* The least key, of either kind. */
        return KEEL_OK;
    return run_seek(position, shape, run, &(struct boundary){.pair.key = key, .whole_key = true});
}

keel_status tombstones_visible(struct run_range *ranges, size_t *count,
                               const struct tombstones *set, const struct shape *shape,
                               const struct run *run, struct frontier upper)
{
    struct position at = {0, 0};
    *count = 0;
    for (size_t i = 0; i < tombstones_count(set) && at.chunk < run->count; i++) {
        const struct tombstone *tombstone = &set->items[i];
        if (!frontier_at_most(upper, tombstone->upper))
            continue;
        struct run_range hidden = {.end = run_end(run)};
        TRY(seek_key(&hidden.at, shape, run, tombstone->from));
        if (!tombstone->endless)
            TRY(seek_key(&hidden.end, shape, run, tombstone->before));
        if (run_range_is_empty(hidden) || !position_before(at, hidden.end))
            continue;
        if (position_before(at, hidden.at))
            ranges[(*count)++] = (struct run_range){at, hidden.at};
        at = hidden.end;
    }
    if (at.chunk < run->count)
        ranges[(*count)++] = (struct run_range){at, run_end(run)};
    return KEEL_OK;
}
