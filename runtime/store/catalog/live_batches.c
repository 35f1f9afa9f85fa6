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

static int compare_locations(const void *a, const void *b)
{
    const struct batch_location *ours = &((const struct live_batch *)a)->batch->location;
    const struct batch_location *theirs = &((const struct live_batch *)b)->batch->location;
    int order = compare_u64(ours->disk->id, theirs->disk->id);
    return order ? order : compare_u64(ours->at, theirs->at);
}

static int compare_files(const void *a, const void *b)
{
    return disk_compare_id(&(*(struct disk_file *const *)a)->id, b);
}

static keel_status list_files(struct live_batches *live)
{
    size_t count = 0;
    for (size_t i = 0; i < live->count; i++)
        count += location_file_count(&live->items[i].batch->location);
    struct disk_file **files = live->files =
        scratch_take(&live->scratch, count * sizeof(struct disk_file *));
    if (!files) {
        scratch_clear(&live->scratch);
        return KEEL_E_MEMORY;
    }
    for (size_t i = 0, next = 0; i < live->count; i++)
        for (size_t f = 0; f < location_file_count(&live->items[i].batch->location); f++)
            files[next++] = location_file(&live->items[i].batch->location, f);
    qsort(files, count, sizeof(struct disk_file *), compare_files);
    live->file_count = 0;
    for (size_t i = 0; i < count; i++)
        if (i == 0 || files[i] != files[live->file_count - 1])
            files[live->file_count++] = files[i];
    return KEEL_OK;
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
    return list_files(live);
}

void live_batches_free(struct live_batches *live)
{
    scratch_clear(&live->scratch);
}

bool live_batches_use_file(const struct live_batches *live, uint64_t id)
{
    return bsearch(&id, live->files, live->file_count, sizeof(struct disk_file *),
                   disk_compare_id) != NULL;
}
