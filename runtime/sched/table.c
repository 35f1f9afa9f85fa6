#include "runtime/sched/table.h"

#include "alloc/rcu.h"

struct table_page {
    struct block block;
    struct bitset marks[MARKS];
    _Atomic uint32_t used; /* Slots taken, or promised to a thread that is looking for one. */
    _Atomic(keel_spine *) spines[BITSET_BITS];
};

static struct table_page *page_at(struct table *table, size_t index)
{
    /* Acquire: pairs with the release in make_page(). */
    return index < COUNT_OF(table->pages)
               ? atomic_load_explicit(&table->pages[index], memory_order_acquire)
               : NULL;
}

static struct table_page *make_page(struct table *table, size_t index)
{
    struct table_page *page = page_at(table, index);
    if (page)
        return page;
    struct table_page *ours =
        block_new((struct payer){table->account, BLOCK_SETTLED}, sizeof *ours);
    if (!ours)
        return NULL;
    memset(ours->marks, 0, sizeof *ours - offsetof(struct table_page, marks));
    for (size_t mark = 0; mark < MARKS; mark++)
        bitset_init(&ours->marks[mark]);
    /* Release, and acquire on failure: each pairs with the other, and with page_at(). */
    if (atomic_compare_exchange_strong_explicit(&table->pages[index], &page, ours,
                                                memory_order_acq_rel, memory_order_acquire))
        return ours;
    block_free(&ours->block);
    return page;
}

static void take_slot(struct table_page *page, uint32_t first_slot, uint32_t hint,
                      keel_spine *spine)
{
    for (uint32_t i = hint;; i = (i + 1) % BITSET_BITS) {
        keel_spine *none = NULL;
        if (RELAXED_LOAD(&page->spines[i]))
            continue;
        scheduled(spine)->slot = first_slot + i;
        /* Release: pairs with the acquire in table_visit(). */
        if (atomic_compare_exchange_strong_explicit(&page->spines[i], &none, spine,
                                                    memory_order_release, memory_order_relaxed))
            return;
    }
}

keel_status table_add(struct table *table, keel_spine *spine)
{
    for (uint32_t index = 0; index < COUNT_OF(table->pages); index++) {
        struct table_page *page = make_page(table, index);
        if (!page)
            return KEEL_E_MEMORY;
        uint32_t used = RELAXED_LOAD(&page->used);
        while (used < BITSET_BITS &&
               !atomic_compare_exchange_weak_explicit(&page->used, &used, used + 1,
                                                      memory_order_relaxed, memory_order_relaxed)) {
        }
        if (used == BITSET_BITS)
            continue;
        take_slot(page, index * BITSET_BITS, used, spine);
        table_mark(table, scheduled(spine)->slot, MARK_OPEN);
        RELAXED_ADD(&table->count, 1);
        return KEEL_OK;
    }
    return FAIL(KEEL_E_LIMIT, "a runtime has at most %zu spines open", KEEL_MAX_SPINES);
}

void table_remove(struct table *table, keel_spine *spine)
{
    struct scheduled_spine *entry = scheduled(spine);
    visitors_close(&entry->visitors, &table->departures);
    struct table_page *page = page_at(table, entry->slot / BITSET_BITS);
    table_unmark(table, entry->slot, MARK_OPEN);
    table_unmark(table, entry->slot, MARK_FAILED);
    RELAXED_STORE(&page->spines[entry->slot % BITSET_BITS], NULL);
    RELAXED_SUB(&page->used, 1);
    RELAXED_SUB(&table->count, 1);
}

void table_clear(struct table *table)
{
    for (size_t index = 0; page_at(table, index); index++)
        block_free(&page_at(table, index)->block);
}

bool table_mark(struct table *table, uint32_t slot, enum mark mark)
{
    return bitset_add(&page_at(table, slot / BITSET_BITS)->marks[mark], slot % BITSET_BITS);
}

void table_unmark(struct table *table, uint32_t slot, enum mark mark)
{
    bitset_remove(&page_at(table, slot / BITSET_BITS)->marks[mark], slot % BITSET_BITS);
}

uint32_t table_next(struct table *table, uint32_t from, enum mark mark)
{
    for (struct table_page *page = NULL; (page = page_at(table, from / BITSET_BITS));) {
        unsigned bit = bitset_next(&page->marks[mark], from % BITSET_BITS);
        from += bit - from % BITSET_BITS;
        if (bit < BITSET_BITS)
            return from;
    }
    return NO_SLOT;
}

static keel_spine *try_visit(struct table *table, uint32_t slot)
{
    rcu_enter();
    /* Acquire: pairs with the release in take_slot(). */
    keel_spine *spine = atomic_load_explicit(
        &page_at(table, slot / BITSET_BITS)->spines[slot % BITSET_BITS], memory_order_acquire);
    bool entered = spine && visitors_enter(&scheduled(spine)->visitors);
    rcu_leave(spine ? &spine->account : table->account);
    return entered ? spine : NULL;
}

keel_spine *table_visit(struct table *table, uint32_t slot, enum mark mark)
{
    keel_spine *spine = try_visit(table, slot);
    if (spine || mark == MARK_OPEN || mark == MARK_FAILED)
        return spine;
    /* A new spine may take the slot and be marked at any moment, so look again afterwards. */
    table_unmark(table, slot, mark);
    spine = try_visit(table, slot);
    if (spine)
        table_mark(table, slot, mark);
    return spine;
}

void table_leave(struct table *table, keel_spine *spine)
{
    visitors_leave(&scheduled(spine)->visitors, &table->departures);
}

bool table_each(struct table *table, enum mark mark, keel_spine_fn *visit, void *context)
{
    bool any = false;
    for (uint32_t slot = 0; (slot = table_next(table, slot, mark)) != NO_SLOT; slot++) {
        keel_spine *spine = table_visit(table, slot, mark);
        if (spine) {
            visit(context, spine);
            table_leave(table, spine);
            any = true;
        }
    }
    return any;
}
