#include "runtime/store/catalog/live_batches.h"

#include <stdlib.h>

/* With no `items`, only counts. */
static keel_status gather_spine(void *context, const struct manifest_spine *before,
                                const struct manifest_spine *spine)
{
    (void)before;
    struct live_batches *live = context;
    for (size_t b = 0; spine && b < spine->count; b++) {
        if (live->items && spine->batches[b].location.disk)
            live->items[live->count] = (struct live_batch){spine, &spine->batches[b]};
        live->count += spine->batches[b].location.disk != NULL;
    }
    return KEEL_OK;
}

static size_t gather(struct live_batches *live, struct manifest_range range)
{
    live->count = 0;
    const struct manifest *before = NULL;
    for (const struct manifest *next = range.first; next; next = manifest_after(range, next)) {
        (void)manifest_each_change(before, next, gather_spine, live);
        before = next;
    }
    return live->count;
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
                              struct manifest_range range)
{
    live->items = NULL;
    size_t count = gather(live, range);
    scratch_init(&live->scratch, (struct payer){account, BLOCK_WORKSPACE}, NULL, 0);
    live->items = scratch_take(&live->scratch, count * sizeof *live->items);
    if (!live->items)
        return KEEL_E_MEMORY;
    gather(live, range);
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
