#include "spine/state/list.h"

#include "alloc/rcu.h"
#include "alloc/seam.h"

/* References to the items of a node being formed. A splice adds at most one. */
struct items {
    uint32_t height;
    size_t count;
    union list_item at[LIST_FANOUT + 1];
};

static void release_items(const union list_item *items, size_t count, uint32_t height)
{
    for (size_t i = 0; i < count; i++) {
        if (height == 0)
            keel_batch_release(items[i].batch);
        else
            keel_snapshot_release(items[i].node);
    }
}

keel_snapshot *keel_snapshot_retain(keel_snapshot *snapshot)
{
    if (snapshot)
        block_retain(&snapshot->block);
    return snapshot;
}

void keel_snapshot_release(keel_snapshot *snapshot)
{
    if (snapshot && block_drop(&snapshot->block)) {
        release_items(snapshot->items, snapshot->count, snapshot->height);
        tombstones_release(snapshot->tombstones);
        rcu_free(&snapshot->block);
    }
}

static struct list_totals totals_of(const keel_batch *batch)
{
    return (struct list_totals){
        .batches = 1,
        .runs = batch->part_count,
        .rows = batch->totals.rows,
        .raw_bytes = batch->totals.raw_bytes,
        .census = census_of(batch->totals.raw_bytes),
        .irregular = batch->part_count > 1 || batch->stage ||
                     (batch_churn_bytes(batch) | batch->totals.file_bytes) != 0,
        .file_bytes = batch->totals.file_bytes,
        .overdrawn_bytes = batch->overdrawn ? batch->totals.memory.capacity : 0,
        .memory = batch->totals.memory,
    };
}

/* `sign` is 1 or -1. */
SPECIALISED void totals_change(struct list_totals *totals, int sign, const struct list_totals *part)
{
    totals->batches += (uint32_t)sign * part->batches;
    totals->runs += (uint32_t)sign * part->runs;
    totals->rows += (size_t)sign * part->rows;
    totals->raw_bytes += (size_t)sign * part->raw_bytes;
    totals->census += (uint64_t)sign * part->census;
    totals->irregular += (uint32_t)sign * part->irregular;
    totals->file_bytes += (size_t)sign * part->file_bytes;
    totals->overdrawn_bytes += (size_t)sign * part->overdrawn_bytes;
    footprint_add(&totals->memory, sign < 0 ? footprint_negated(part->memory) : part->memory);
    footprint_add(&totals->nodes, sign < 0 ? footprint_negated(part->nodes) : part->nodes);
}

static const keel_batch *more_compacted(const keel_batch *most, const keel_batch *batch)
{
    return !most || batch->since_rank > most->since_rank ? batch : most;
}

/* What all the nodes of one list have in common. */
struct family {
    struct account *account;
    const struct shape *shape;
    struct traffic *traffic;
};

static struct family family_of(const keel_snapshot *node)
{
    return (struct family){node->block.account, node->shape, node->traffic};
}

static keel_snapshot *node_allocate(struct family family, uint32_t height, size_t count)
{
    keel_snapshot *node = block_new((struct payer){family.account, BLOCK_SETTLED},
                                    sizeof *node + count * sizeof *node->items);
    if (node) {
        node->shape = family.shape;
        node->traffic = family.traffic;
        node->tombstones = NULL;
        node->forgets = 0;
        node->count = (uint32_t)count;
        node->height = height;
        SEAM_COUNT(list_steps, count);
    }
    return node;
}

static void set_tombstones(keel_snapshot *root, const keel_snapshot *old,
                           struct tombstones *tombstones)
{
    root->tombstones = tombstones_retain(tombstones);
    root->forgets = tombstones ? tombstones->serial : old->forgets;
}

/* Takes over the references, even if it fails. */
static keel_snapshot *node_new(struct family family, uint32_t height, const union list_item *items,
                               size_t count)
{
    keel_snapshot *node = node_allocate(family, height, count);
    if (!node) {
        release_items(items, count, height);
        return NULL;
    }
    struct list_totals totals = {.nodes = block_footprint(&node->block)};
    const keel_batch *most = NULL;
    for (size_t i = 0; i < count; i++) {
        node->items[i] = items[i];
        struct list_totals part = height == 0 ? totals_of(items[i].batch) : items[i].node->totals;
        totals_change(&totals, 1, &part);
        most = more_compacted(most, height == 0 ? items[i].batch : items[i].node->most_compacted);
    }
    node->totals = totals;
    node->most_compacted = most;
    return node;
}

keel_snapshot *list_new(struct account *account, const struct shape *shape, struct traffic *traffic)
{
    return node_new((struct family){account, shape, traffic}, 0, NULL, 0);
}

/* Adds `items` to `parent` as no node, one, or two if they overflow. Takes over the references. */
static bool add_nodes(struct items *parent, struct family family, const struct items *items)
{
    bool whole = true;
    for (size_t first = 0; first < items->count; first += LIST_FANOUT) {
        keel_snapshot *node = node_new(family, items->height, items->at + first,
                                       min_size(items->count - first, LIST_FANOUT));
        if (node)
            parent->at[parent->count++].node = node;
        whole &= node != NULL;
    }
    return whole;
}

/* Adds to `parent` what becomes of `node` when its batches [first, end) give way to `batch`, which
 * may be NULL. Nodes are dropped when empty and never rebalanced; the tree is flattened once it is
 * small. */
static bool splice(struct items *parent, const keel_snapshot *node, size_t first, size_t end,
                   keel_batch *batch)
{
    struct items items;
    items.height = node->height;
    items.count = 0;
    bool whole = true;
    for (size_t i = 0, start = 0; node->height != 0 && i < node->count; i++) {
        keel_snapshot *child = node->items[i].node;
        size_t stop = start + child->totals.batches;
        bool gets_batch = batch && (first < stop || i + 1 == node->count);
        if (gets_batch || (first < stop && start < end))
            whole &= splice(&items, child, first - min_size(first, start),
                            min_size(end, stop) - start, gets_batch ? batch : NULL);
        else
            items.at[items.count++].node = keel_snapshot_retain(child);
        batch = gets_batch ? NULL : batch;
        start = stop;
    }
    for (size_t i = 0; node->height == 0 && i <= node->count; i++) {
        if (i == first && batch)
            items.at[items.count++].batch = keel_batch_retain(batch);
        if (i < node->count && (i < first || i >= end))
            items.at[items.count++].batch = keel_batch_retain(node->items[i].batch);
    }
    return add_nodes(parent, family_of(node), &items) && whole;
}

static keel_snapshot *flatten(keel_snapshot *list)
{
    union list_item items[LIST_FANOUT];
    size_t count = list->totals.batches;
    for (size_t i = 0; i < count; i++)
        items[i].batch = keel_batch_retain(list_at(list, i));
    keel_snapshot *flat = node_new(family_of(list), 0, items, count);
    keel_snapshot_release(list);
    return flat;
}

keel_snapshot *list_splice(const keel_snapshot *list, size_t first, size_t removed,
                           keel_batch *batch)
{
    struct items top;
    top.height = list->height + 1;
    top.count = 0;
    if (!splice(&top, list, first, first + removed, batch) || top.count == 0) {
        release_items(top.at, top.count, top.height);
        return NULL;
    }
    keel_snapshot *root =
        top.count > 1 ? node_new(family_of(list), top.height, top.at, top.count) : top.at[0].node;
    if (root && root->height != 0 && root->totals.batches <= LIST_FANOUT / 2)
        root = flatten(root);
    if (root)
        set_tombstones(root, list, list->tombstones);
    return root;
}

keel_snapshot *list_with_tombstones(const keel_snapshot *list, struct tombstones *tombstones)
{
    for (size_t i = 0; i < list->count; i++)
        block_retain(list->height == 0 ? &list->items[i].batch->block
                                       : &list->items[i].node->block);
    keel_snapshot *root = node_new(family_of(list), list->height, list->items, list->count);
    if (root)
        set_tombstones(root, list, tombstones);
    return root;
}

/* A leaf that has its own reference only to `batch`. */
static keel_snapshot *borrowing_leaf(const keel_snapshot *old, size_t first, size_t removed,
                                     keel_batch *batch)
{
    keel_snapshot *leaf = node_allocate(family_of(old), 0, old->count - removed + 1);
    if (!leaf)
        return NULL;
    memcpy(leaf->items, old->items, first * sizeof *old->items);
    leaf->items[first].batch = keel_batch_retain(batch);
    for (size_t i = first + 1; i < leaf->count; i++)
        leaf->items[i] = old->items[i - 1 + removed];

    struct list_totals totals = totals_of(batch);
    totals_change(&totals, 1, &old->totals);
    const keel_batch *most = more_compacted(old->most_compacted, batch);
    bool most_left = false;
    for (size_t i = first; i < first + removed; i++) {
        struct list_totals part = totals_of(old->items[i].batch);
        totals_change(&totals, -1, &part);
        most_left |= old->items[i].batch == most;
    }
    for (size_t i = 0; most_left && i < leaf->count; i++)
        most = more_compacted(i == 0 ? NULL : most, leaf->items[i].batch);
    totals.nodes = block_footprint(&leaf->block);
    leaf->totals = totals;
    leaf->most_compacted = most;
    set_tombstones(leaf, old, old->tombstones);
    return leaf;
}

void list_propose(struct list_replacement *replacement, keel_snapshot *old, size_t first,
                  size_t removed, keel_batch *batch)
{
    bool borrows = old->height == 0 && old->count - removed < LIST_FANOUT;
    keel_snapshot *next = (borrows ? borrowing_leaf : list_splice)(old, first, removed, batch);
    if (next && borrows)
        RELAXED_STORE(&next->block.references, 2);
    *replacement = (struct list_replacement){old, next, first, removed, next && borrows};
}

/* Until this is done the pin on the old list keeps the batches, and the pin on the next keeps any
 * other thread from inheriting or releasing what it does not own yet. */
static void inherit(const struct list_replacement *replacement)
{
    keel_snapshot *old = replacement->old;
    keel_snapshot *next = replacement->next;
    uint32_t ours = 2;
    /* Acquire-release: as in block_drop(). */
    if (atomic_compare_exchange_strong_explicit(&old->block.references, &ours, 0,
                                                memory_order_acq_rel, memory_order_relaxed)) {
        release_items(old->items + replacement->first, replacement->removed, 0);
        tombstones_release(old->tombstones);
        rcu_free(&old->block);
    } else {
        for (size_t i = 0; i < next->count; i++)
            if (i != replacement->first)
                keel_batch_retain(next->items[i].batch);
        (void)block_drop(&old->block);
        keel_snapshot_release(old);
    }
    keel_snapshot_release(next);
}

void list_conclude(const struct list_replacement *replacement, bool installed)
{
    if (replacement->borrows && installed) {
        inherit(replacement);
        return;
    }
    if (replacement->borrows) {
        keel_batch_release(replacement->next->items[replacement->first].batch);
        tombstones_release(replacement->next->tombstones);
        block_free(&replacement->next->block);
    } else {
        keel_snapshot_release(installed ? replacement->old : replacement->next);
    }
    keel_snapshot_release(replacement->old);
}

/* Returns the leaf that holds batch `*index`, and makes that its position there. */
static const keel_snapshot *leaf_of(const keel_snapshot *node, size_t *index)
{
    while (node->height != 0) {
        const union list_item *item = node->items;
        for (; *index >= item->node->totals.batches; item++)
            *index -= item->node->totals.batches;
        node = item->node;
    }
    return node;
}

keel_batch *list_descend(const keel_snapshot *list, size_t index)
{
    const keel_snapshot *leaf = leaf_of(list, &index);
    return leaf->items[index].batch;
}

void list_read(keel_batch **batches, const keel_snapshot *list, size_t first, size_t count)
{
    for (size_t done = 0; done < count;) {
        size_t at = first + done;
        const keel_snapshot *leaf = leaf_of(list, &at);
        while (at < leaf->count && done < count)
            batches[done++] = leaf->items[at++].batch;
    }
}

size_t list_find_overdrawn(const keel_snapshot *list, size_t first)
{
    for (size_t i = 0, start = 0; list->totals.overdrawn_bytes != 0 && i < list->count; i++) {
        if (list->height == 0) {
            if (i >= first && list->items[i].batch->overdrawn)
                return i;
            continue;
        }
        const keel_snapshot *child = list->items[i].node;
        size_t found = list_find_overdrawn(child, first - min_size(first, start));
        if (found < child->totals.batches)
            return start + found;
        start += child->totals.batches;
    }
    return list->totals.batches;
}

static const keel_batch *last_batch(const keel_snapshot *node, size_t item)
{
    for (; node->height != 0; item = node->count - 1)
        node = node->items[item].node;
    return node->items[item].batch;
}

size_t list_search(const keel_snapshot *list, bool lower, frontier_test *test,
                   struct frontier bound)
{
    size_t first = 0;
    for (size_t end = list->count; first < end;) {
        SEAM_COUNT(batches_visited, 1);
        size_t middle = first + (end - first) / 2;
        const struct description *description = &last_batch(list, middle)->description;
        if (test(lower ? description->lower : description->upper, bound))
            end = middle;
        else
            first = middle + 1;
    }
    if (first == list->count || list->height == 0)
        return first == list->count ? list->totals.batches : first;
    size_t before = 0;
    for (size_t i = 0; i < first; i++)
        before += list->items[i].node->totals.batches;
    return before + list_search(list->items[first].node, lower, test, bound);
}

struct frontier list_upper(const keel_snapshot *list)
{
    return list->count ? last_batch(list, list->count - 1)->description.upper : frontier_start;
}
