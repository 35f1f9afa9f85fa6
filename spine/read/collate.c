#include "spine/read/collate.h"

void collator_init(struct collator *collator, const struct shape *shape)
{
    collator->shape = *shape;
    collator->shape.bytes_fields &= ~(1U << FIELD_KEY);
    rows_init(&collator->gathered, &collator->shape, shape->ordered ? EXTRA_FIELDS : 0);
}

/* Puts each key in place of its number. Last first, since a datum is wider than a number. */
static void name_keys(struct rows *rows, uint32_t *ends, const struct prober *prober)
{
    struct cells *keys = &rows->field[FIELD_KEY];
    bool bytes = shape_is_bytes(rows->shape, FIELD_KEY);
    if (keys->constant) {
        ends[keys->value] = (uint32_t)rows->count;
        keel_datum key = prober->keys[keys->value];
        keys->value = key.u64;
        keys->constant = !bytes;
        for (size_t row = 0; bytes && row < rows->count; row++)
            keys->bytes[row] = key;
        return;
    }
    for (size_t row = 0; row < rows->count; row++)
        ends[keys->ints[row]] = (uint32_t)row + 1;
    for (size_t row = rows->count; row-- > 0;) {
        keel_datum key = prober->keys[keys->ints[row]];
        if (bytes)
            keys->bytes[row] = key;
        else
            keys->ints[row] = key.u64;
    }
}

keel_status collate(struct rows *out, uint32_t *ends, struct collator *collator,
                    struct consolidator *consolidator, const struct prober *prober,
                    const struct hit *hits, size_t count, size_t rows)
{
    struct scratch *scratch = consolidator->scratch;
    struct rows *gathered = &collator->gathered;
    gathered->count = out->count = 0;
    scratch_clear(&consolidator->composed);
    TRY(rows_reserve(gathered, scratch, rows + ROW_STEP));
    TRY(rows_reserve(out, scratch, rows));
    gather_hits(gathered, rows_append_ints(gathered, FIELD_KEY), 0, prober, hits, count);
    if (prober->count == 1) {
        gathered->field[FIELD_KEY].constant = true;
        gathered->field[FIELD_KEY].value = 0;
    }
    const struct shape *shape = out->shape;
    out->shape = &collator->shape;
    keel_status status = consolidate(out, consolidator, gathered, false);
    out->shape = shape;
    if (out->count != 0)
        name_keys(out, ends, prober);
    return status;
}
