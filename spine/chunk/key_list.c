#include "spine/chunk/key_list.h"

struct key_list key_list_of(const struct rows *rows, size_t first, uint32_t count)
{
    const struct cells *cells = &rows->field[FIELD_KEY];
    if (shape_is_bytes(rows->shape, FIELD_KEY))
        return (struct key_list){
            .bytes = cells->bytes + first, .size = cells->size, .count = count};
    return (struct key_list){cells->constant ? NULL : cells->ints + first, .value = cells->value,
                             .count = count};
}

/* Whether a byte key differs from the one before, whose last word was `*tail`. That word usually
 * saves a comparison. */
static inline bool starts_key(uint64_t *tail, const struct key_list *list, uint32_t row)
{
    const keel_datum *keys = list->bytes;
    if (is_two_words(list->size))
        return row == 0 || !bytes_equal(datum_bytes(keys[row - 1].data, list->size),
                                        datum_bytes(keys[row].data, list->size));
    uint64_t before = *tail;
    *tail = bytes_head(keys[row], keys[row].size - min_size(keys[row].size, sizeof *tail));
    return *tail != before || row == 0 || !bytes_equal(keys[row - 1], keys[row]);
}

uint32_t key_list_repeats(const struct key_list *keys, const struct kernels *kernels)
{
    if (!keys->bytes)
        return keys->ints ? (uint32_t)kernels->count_repeats(keys->ints, keys->count)
                          : keys->count - 1;
    uint32_t repeats = 0;
    uint64_t tail = 0;
    for (uint32_t row = 0; row < keys->count; row++)
        repeats += !starts_key(&tail, keys, row);
    return repeats;
}

keel_status key_list_distinct(struct key_list *distinct, const struct key_list *keys,
                              const struct kernels *kernels, struct scratch *scratch)
{
    uint32_t *starts = scratch_take(scratch, (keys->count + TAG_STEP) * sizeof *starts);
    if (!starts)
        return KEEL_E_MEMORY;
    uint32_t count = 0;
    uint64_t tail = 0;
    if (keys->ints)
        count = (uint32_t)kernels->list_changes(starts, keys->ints, keys->count);
    for (uint32_t row = 0; keys->bytes && row < keys->count; row++) {
        starts[count] = row;
        count += starts_key(&tail, keys, row);
    }
    starts[count] = keys->count;
    void *cells =
        scratch_take(scratch, count * (keys->ints ? sizeof *keys->ints : sizeof *keys->bytes));
    if (!cells)
        return KEEL_E_MEMORY;
    if (keys->ints)
        kernels->gather(cells, keys->ints, starts, count, NULL);
    for (uint32_t key = 0; keys->bytes && key < count; key++)
        ((keel_datum *)cells)[key] = keys->bytes[starts[key]];
    *distinct = (struct key_list){
        keys->ints ? cells : NULL, keys->ints ? NULL : cells, 0, keys->size, count, starts};
    return KEEL_OK;
}
