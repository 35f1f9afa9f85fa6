#include "runtime/store/publish/open_names.h"

#include <string.h>
#include <xxhash.h>

/* Open addressing with linear probing, at most half full. */
struct name_table {
    struct block block;
    size_t mask;
    const char *names[];
};

/* The slot that holds `name`, or the empty one where it belongs. */
static size_t slot_of(const struct name_table *table, const char *name)
{
    size_t slot = XXH3_64bits(name, strlen(name)) & table->mask;
    while (table->names[slot] && strcmp(table->names[slot], name) != 0)
        slot = (slot + 1) & table->mask;
    return slot;
}

static keel_status grow(struct open_names *set, struct payer payer)
{
    struct name_table *old = set->table;
    size_t slots = old ? 2 * (old->mask + 1) : 16;
    struct name_table *table = block_new(payer, sizeof *table + slots * sizeof *table->names);
    if (!table)
        return KEEL_E_MEMORY;
    table->mask = slots - 1;
    memset(table->names, 0, slots * sizeof *table->names);
    for (size_t i = 0; old && i <= old->mask; i++)
        if (old->names[i])
            table->names[slot_of(table, old->names[i])] = old->names[i];
    if (old)
        block_free(&old->block);
    set->table = table;
    return KEEL_OK;
}

keel_status open_names_add(struct open_names *set, struct payer payer, const char *name)
{
    if (!set->table || 2 * set->count > set->table->mask)
        TRY(grow(set, payer));
    const char **slot = &set->table->names[slot_of(set->table, name)];
    if (*slot)
        return FAIL(KEEL_E_ARGUMENT, "a spine named '%s' is already open in this store", name);
    *slot = name;
    set->count++;
    return KEEL_OK;
}

void open_names_remove(struct open_names *set, const char *name)
{
    struct name_table *table = set->table;
    size_t slot = table ? slot_of(table, name) : 0;
    if (!table || table->names[slot] != name)
        return;
    table->names[slot] = NULL;
    /* Those that probed past the gap are placed again. */
    while (table->names[slot = (slot + 1) & table->mask]) {
        const char *moved = table->names[slot];
        table->names[slot] = NULL;
        table->names[slot_of(table, moved)] = moved;
    }
    if (--set->count == 0) {
        block_free(&table->block);
        set->table = NULL;
    }
}
