#include "runtime/store/catalog/live_batches.h"

#include <stdlib.h>

/* With `items` NULL, only counts. */
static size_t gather(struct live_batch *items, const struct history *history, uint64_t publication)
{
    size_t count = 0;
    for (const struct manifest *kept = history->kept; kept; kept = kept->later) {
        if (publication != 0 && publication != kept->id)
            continue;
        for (const struct manifest_spine *spine = kept->spines; spine < kept->spines + kept->count;
             spine++) {
            for (size_t b = 0; b < spine->count; b++) {
                if (items && spine->batches[b].location.disk)
                    items[count] = (struct live_batch){spine, &spine->batches[b]};
                count += spine->batches[b].location.disk != NULL;
            }
        }
    }
    return count;
}

static int compare_file(const void *id, const void *live)
{
    return compare_u64(*(const uint64_t *)id,
                       ((const struct live_batch *)live)->batch->location.disk->id);
}

static int compare_locations(const void *a, const void *b)
{
    struct batch_location location = ((const struct live_batch *)a)->batch->location;
    int order = compare_file(&location.disk->id, b);
    return order ? order
                 : compare_u64(location.at, ((const struct live_batch *)b)->batch->location.at);
}

keel_status live_batches_list(struct live_batches *live, struct account *account,
                              const struct history *history, uint64_t publication)
{
    size_t count = gather(NULL, history, publication);
    scratch_init(&live->scratch, (struct payer){account, BLOCK_WORKSPACE}, NULL, 0);
    live->items = scratch_take(&live->scratch, count * sizeof *live->items);
    if (!live->items)
        return KEEL_E_MEMORY;
    gather(live->items, history, publication);
    qsort(live->items, count, sizeof *live->items, compare_locations);
    live->count = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || compare_locations(&live->items[live->count - 1], &live->items[i]) != 0)
            live->items[live->count++] = live->items[i];
    return KEEL_OK;
}

void live_batches_free(struct live_batches *live)
{
    scratch_clear(&live->scratch);
}

bool live_batches_use_file(const struct live_batches *live, uint64_t id)
{
    return bsearch(&id, live->items, live->count, sizeof *live->items, compare_file) != NULL;
}
