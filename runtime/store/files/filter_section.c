#include "runtime/store/files/filter_section.h"

#include <stdlib.h>

struct listed_filter {
    uint64_t offset;
    const struct key_filter *filter;
};

/* The section has a count, so many of these in order, and then the filters. */
struct filter_entry {
    uint64_t offset; /* Of the image, in the file. */
    uint64_t at;     /* Of the filter, in the section's contents. */
};

static keel_status make_filter(const struct key_filter **out, struct scratch *scratch,
                               const struct shape *shape, struct chunk *chunk)
{
    const struct chunk_summary *summary = &chunk->summary;
    SCOPED_LOANS(loans);
    const struct column *image = NULL;
    TRY(chunk_open(&image, &loans, shape, chunk));
    struct key_filter plan;
    key_filter_plan(&plan, shape, image, summary->rows, summary->image_bytes, !chunk->file);
    struct key_filter *filter = scratch_take(scratch, key_filter_bytes(&plan));
    if (!filter)
        return KEEL_E_MEMORY;
    *filter = plan;
    key_filter_fill(filter, shape, image, summary->rows);
    *out = filter;
    return KEEL_OK;
}

keel_status filter_list_add(struct filter_list *list, struct scratch *scratch,
                            const struct shape *shape, struct chunk *chunk, uint64_t offset)
{
    const struct key_filter *filter = chunk_filter(chunk);
    if (!filter)
        TRY(make_filter(&filter, scratch, shape, chunk));
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 8;
        struct listed_filter *items = scratch_take(scratch, capacity * sizeof *items);
        if (!items)
            return KEEL_E_MEMORY;
        if (list->count != 0)
            memcpy(items, list->items, list->count * sizeof *items);
        *list = (struct filter_list){items, list->count, capacity};
    }
    list->items[list->count++] = (struct listed_filter){offset, filter};
    return KEEL_OK;
}

keel_status filter_list_add_share(struct filter_list *list, struct scratch *scratch,
                                  const keel_batch *batch, const struct file_share *share)
{
    uint64_t left = share->bytes;
    for (uint32_t p = share->part; left != 0 && p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = p == share->part ? share->chunk : 0; left != 0 && c < run->count; c++) {
            struct chunk *chunk = run->entries[c].chunk;
            if (chunk->file != share->file)
                continue;
            TRY(filter_list_add(list, scratch, batch->shape, chunk, chunk_extent(chunk).offset));
            left -= chunk_stored_bytes(chunk);
        }
    }
    return KEEL_OK;
}

static int compare_offsets(const void *a, const void *b)
{
    return compare_u64(((const struct listed_filter *)a)->offset,
                       ((const struct listed_filter *)b)->offset);
}

size_t filter_section_encode(char *out, struct filter_list *list)
{
    uint64_t count = list->count;
    if (count == 0)
        return 0;
    char *contents = out ? out + sizeof(struct section) : NULL;
    if (out)
        qsort(list->items, count, sizeof *list->items, compare_offsets);
    size_t size = WORD_BYTES + count * sizeof(struct filter_entry);
    for (size_t i = 0; i < count; i++) {
        const struct key_filter *filter = list->items[i].filter;
        struct filter_entry entry = {list->items[i].offset, size};
        if (out) {
            memcpy(contents + WORD_BYTES + i * sizeof entry, &entry, sizeof entry);
            memcpy(contents + size, filter, key_filter_bytes(filter));
        }
        size += key_filter_bytes(filter);
    }
    if (out) {
        memcpy(out, &(struct section){SECTION_FILTERS, 0, size}, sizeof(struct section));
        memcpy(contents, &count, sizeof count);
    }
    return sizeof(struct section) + size;
}

static int compare_entry(const void *offset, const void *entry)
{
    return compare_u64(*(const uint64_t *)offset, ((const struct filter_entry *)entry)->offset);
}

bool filter_section_find(const struct key_filter **filter, struct filter_section section,
                         const struct shape *shape, const struct chunk_entry *entry)
{
    *filter = NULL;
    if (section.size == 0)
        return true;
    uint64_t count = 0;
    memcpy(&count, section.bytes, sizeof count);
    if (count > (section.size - WORD_BYTES) / sizeof(struct filter_entry))
        return false;
    const struct filter_entry *found =
        bsearch(&entry->offset, section.bytes + WORD_BYTES, count, sizeof *found, compare_entry);
    if (!found)
        return true;
    if (!image_holds(section.size, found->at, sizeof **filter))
        return false;
    *filter = (const void *)(section.bytes + found->at);
    return key_filter_valid(*filter, shape, entry->rows) &&
           image_holds(section.size, found->at, key_filter_bytes(*filter));
}
