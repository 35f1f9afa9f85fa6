/* The sizes of ranges of keys, and the keys that divide one evenly. */
#include "spine/merge/plan.h"
#include "spine/read/query.h"

#include <keel/rescale.h>

enum {
    BUFFER_WORDS = 512
};

static keel_status read_range(struct reading *reading, struct scratch *scratch,
                              keel_snapshot *snapshot, const keel_datum *from,
                              const keel_datum *before)
{
    keel_query query = {KEEL_QUERY_DEFAULTS, .key_from = from, .key_before = before};
    TRY(reading_init(reading, scratch, (struct subject){.snapshot = snapshot}, &query));
    if (from && before && datum_compare(snapshot->shape, FIELD_KEY, *from, *before) > 0)
        return FAIL(KEEL_E_ARGUMENT, "the range ends before it begins");
    return KEEL_OK;
}

/* Adds the rows before the range's end to it, and moves the sources past them. */
static keel_status take_range(keel_range_info *range, const struct reading *reading, bool is_last)
{
    for (size_t i = 0; i < reading->count; i++) {
        struct source *source = &reading->sources[i];
        struct run_range taken = source_range(source);
        if (!is_last)
            TRY(run_seek(&taken.end, reading->shape, source->run,
                         &(struct boundary){.pair.key = *range->before, .whole_key = true}));
        taken = run_range_within(taken, source_range(source));
        if (run_range_is_empty(taken))
            continue;
        struct totals totals = run_range_totals(reading->shape, source->run, taken);
        range->updates += totals.rows;
        range->raw_bytes += totals.raw_bytes;
        range->memory_bytes += totals.memory.capacity;
        range->file_bytes += totals.file_bytes;
        source->at = taken.end;
    }
    return KEEL_OK;
}

static keel_status cut_key(keel_datum *key, struct scratch *scratch, const struct reading *reading,
                           struct cut cut)
{
    SCOPED_LOANS(loans);
    struct pair pair;
    TRY(run_pair(&pair, &loans, reading->shape, reading->sources[cut.source].run, cut.row));
    *key = pair.key;
    if (loans_count(&loans) == 0 || !shape_is_bytes(reading->shape, FIELD_KEY))
        return KEEL_OK;
    char *copy = scratch_take(scratch, key->size);
    if (!copy)
        return KEEL_E_MEMORY;
    bytes_copy(copy, *key);
    key->data = copy;
    return KEEL_OK;
}

/* All the ranges are found before any is shown, so that a failure shows none. */
static keel_status divide(keel_range_info **ranges, size_t *count, struct scratch *scratch,
                          const struct reading *reading, keel_range_info whole)
{
    struct plan plan = {0};
    if (*count > 1)
        TRY(plan_parts(&plan, reading->shape, scratch, reading->sources, reading->count, *count));
    keel_datum *keys = scratch_take(scratch, plan.count * sizeof *keys);
    keel_range_info *range = *ranges = scratch_take(scratch, (plan.count + 1) * sizeof *range);
    if (!keys || !range)
        return KEEL_E_MEMORY;
    *range = whole;
    for (size_t i = 0; i < plan.count; i++) {
        TRY(cut_key(&keys[i], scratch, reading, plan.cuts[i]));
        range->before = &keys[i];
        TRY(take_range(range, reading, false));
        if (range->updates != 0) {
            *++range = whole;
            range->from = &keys[i];
        }
    }
    range->before = whole.before;
    *count = (size_t)(range - *ranges) + 1;
    return take_range(range, reading, true);
}

keel_status keel_snapshot_map_ranges(keel_snapshot *snapshot, const keel_datum *from,
                                     const keel_datum *before, size_t parts,
                                     keel_range_fn *on_range, void *context)
{
    REQUIRE(snapshot);
    REQUIRE(on_range);
    if (parts == 0 || parts > KEEL_MAX_RANGES)
        return FAIL(parts == 0 ? KEEL_E_ARGUMENT : KEEL_E_LIMIT,
                    "a range is divided into 1 to %d parts, not %zu", KEEL_MAX_RANGES, parts);
    uint64_t buffer[BUFFER_WORDS];
    struct scratch scratch;
    scratch_init(&scratch, subject_payer((struct subject){.snapshot = snapshot}), buffer,
                 sizeof buffer);
    struct reading reading;
    keel_range_info *ranges = NULL;
    keel_status status = read_range(&reading, &scratch, snapshot, from, before);
    if (status == KEEL_OK)
        status = divide(&ranges, &parts, &scratch, &reading,
                        (keel_range_info){KEEL_RANGE_INFO_INIT, .from = from, .before = before});
    for (size_t i = 0; status == KEEL_OK && i < parts; i++)
        on_range(context, &ranges[i]);
    scratch_clear(&scratch);
    return status;
}

static void keep_range(void *kept, const keel_range_info *range)
{
    *(keel_range_info *)kept = *range;
}

keel_status keel_snapshot_measure(keel_range_info *info, keel_snapshot *snapshot,
                                  const keel_datum *from, const keel_datum *before)
{
    REQUIRE(snapshot);
    keel_range_info ours;
    TRY(keel_snapshot_map_ranges(snapshot, from, before, 1, keep_range, &ours));
    return struct_export(info, &ours, sizeof ours, "keel_range_info");
}
