#include "spine/batch/file_shares.h"

/* From the last, since neighbouring chunks are mostly in one file. */
struct file_share *file_shares_find(const struct file_shares *shares, const struct file *file)
{
    for (size_t i = shares->count; i-- > 0;)
        if (shares->items[i].file == file)
            return &shares->items[i];
    return NULL;
}

static struct file_share *append(struct file_shares *shares, struct scratch *scratch,
                                 struct file_share share)
{
    if (shares->count == shares->capacity) {
        size_t capacity = 2 * shares->capacity + 8;
        struct file_share *items = scratch_take(scratch, capacity * sizeof *items);
        if (!items)
            return NULL;
        if (shares->count != 0)
            memcpy(items, shares->items, shares->count * sizeof *items);
        *shares = (struct file_shares){items, shares->count, capacity};
    }
    shares->items[shares->count] = share;
    return &shares->items[shares->count++];
}

keel_status file_shares_add(struct file_shares *shares, struct scratch *scratch,
                            const keel_batch *batch)
{
    struct file_share *share = NULL;
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = 0; run->totals.file_bytes != 0 && c < run->count; c++) {
            const struct chunk *chunk = run->entries[c].chunk;
            if (!chunk->file)
                continue;
            if (!share || share->file != chunk->file)
                share = file_shares_find(shares, chunk->file);
            if (!share &&
                !(share = append(shares, scratch, (struct file_share){chunk->file, 0, p, c})))
                return KEEL_E_MEMORY;
            share->bytes += chunk_stored_bytes(chunk);
        }
    }
    return KEEL_OK;
}
