#include "runtime/store/files/index_section.h"

#include <stdlib.h>

struct listed_index {
    uint64_t offset;
    const struct key_index *index;
};

/* The section has a count, so many of these in order, and then the indexes. */
struct index_entry {
    uint64_t offset; /* Of the image, in the file. */
    uint64_t at;     /* Of the index, in the section's contents. */
};

keel_status index_list_add(struct index_list *list, struct scratch *scratch,
                           const struct shape *shape, struct chunk *chunk, struct extent extent)
{
    const struct key_index *index = NULL;
    TRY(chunk_index_for(&index, scratch, shape, chunk, extent, !chunk->file));
    if (list->count == list->capacity) {
        size_t capacity = 2 * list->capacity + 8;
        struct listed_index *items = scratch_take(scratch, capacity * sizeof *items);
        if (!items)
            return KEEL_E_MEMORY;
        if (list->count != 0)
            memcpy(items, list->items, list->count * sizeof *items);
        *list = (struct index_list){items, list->count, capacity};
    }
    list->items[list->count++] = (struct listed_index){extent.offset, index};
    return KEEL_OK;
}

keel_status index_list_add_share(struct index_list *list, struct scratch *scratch,
                                 const keel_batch *batch, const struct file_share *share)
{
    uint64_t left = share->bytes;
    for (uint32_t p = share->part; left != 0 && p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = p == share->part ? share->chunk : 0; left != 0 && c < run->count; c++) {
            struct chunk *chunk = run->entries[c].chunk;
            if (chunk->file != share->file)
                continue;
            TRY(index_list_add(list, scratch, batch->shape, chunk, chunk_extent(chunk)));
            left -= chunk_stored_bytes(chunk);
        }
    }
    return KEEL_OK;
}

static int compare_offsets(const void *a, const void *b)
{
    return compare_u64(((const struct listed_index *)a)->offset,
                       ((const struct listed_index *)b)->offset);
}

size_t index_section_encode(char *out, struct index_list *list)
{
    uint64_t count = list->count;
    if (count == 0)
        return 0;
    char *contents = out ? out + sizeof(struct section) : NULL;
    if (out)
        qsort(list->items, count, sizeof *list->items, compare_offsets);
    size_t size = WORD_BYTES + count * sizeof(struct index_entry);
    for (size_t i = 0; i < count; i++) {
        const struct key_index *index = list->items[i].index;
        struct index_entry entry = {list->items[i].offset, size};
        if (out) {
            memcpy(contents + WORD_BYTES + i * sizeof entry, &entry, sizeof entry);
            memcpy(contents + size, index, key_index_bytes(index));
        }
        size += key_index_bytes(index);
    }
    if (out) {
        memcpy(out, &(struct section){SECTION_INDEXES, 0, size}, sizeof(struct section));
        memcpy(contents, &count, sizeof count);
    }
    return sizeof(struct section) + size;
}

static int compare_entry(const void *offset, const void *entry)
{
    return compare_u64(*(const uint64_t *)offset, ((const struct index_entry *)entry)->offset);
}

bool index_section_find(const struct key_index **index, struct index_section section,
                        const struct shape *shape, const struct chunk_entry *entry)
{
    *index = NULL;
    if (section.size == 0)
        return true;
    uint64_t count = 0;
    memcpy(&count, section.bytes, sizeof count);
    if (count > (section.size - WORD_BYTES) / sizeof(struct index_entry))
        return false;
    const struct index_entry *found =
        bsearch(&entry->offset, section.bytes + WORD_BYTES, count, sizeof *found, compare_entry);
    if (!found)
        return true;
    if (!image_holds(section.size, found->at, sizeof **index))
        return false;
    *index = (const void *)(section.bytes + found->at);
    return key_index_valid(*index, section.size - found->at, shape, entry->rows,
                           entry->image_bytes);
}
