#include "runtime/store/needs.h"

#include "runtime/store/store.h"

#include <stdlib.h>

/* With `items` NULL, only counts. */
static size_t gather(struct need *items, const struct store *store, uint64_t publication)
{
    size_t count = 0;
    for (const struct manifest *kept = store->kept; kept; kept = kept->later) {
        if (publication != 0 && publication != kept->id)
            continue;
        for (const struct manifest_spine *spine = kept->spines; spine < kept->spines + kept->count;
             spine++) {
            for (size_t b = 0; b < spine->count; b++) {
                if (items && spine->batches[b].seal.disk)
                    items[count] = (struct need){spine, &spine->batches[b]};
                count += spine->batches[b].seal.disk != NULL;
            }
        }
    }
    return count;
}

static int compare_file(const void *id, const void *need)
{
    return compare_u64(*(const uint64_t *)id, ((const struct need *)need)->batch->seal.disk->id);
}

static int compare_needs(const void *a, const void *b)
{
    struct seal seal = ((const struct need *)a)->batch->seal;
    int order = compare_file(&seal.disk->id, b);
    return order ? order : compare_u64(seal.at, ((const struct need *)b)->batch->seal.at);
}

keel_status needs_list(struct needs *needs, const struct store *store, uint64_t publication)
{
    size_t count = gather(NULL, store, publication);
    scratch_init(&needs->scratch, store_payer(store, BLOCK_WORKSPACE), NULL, 0);
    needs->items = scratch_take(&needs->scratch, count * sizeof *needs->items);
    if (!needs->items)
        return KEEL_E_MEMORY;
    gather(needs->items, store, publication);
    qsort(needs->items, count, sizeof *needs->items, compare_needs);
    needs->count = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_needs(&needs->items[needs->count - 1], &needs->items[i]) != 0)
            needs->items[needs->count++] = needs->items[i];
    return KEEL_OK;
}

void needs_free(struct needs *needs)
{
    scratch_clear(&needs->scratch);
}

bool needs_file(const struct needs *needs, uint64_t id)
{
    return bsearch(&id, needs->items, needs->count, sizeof *needs->items, compare_file) != NULL;
}
