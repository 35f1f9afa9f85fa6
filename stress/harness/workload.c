#include "stress/harness/workload.h"

#include "tests/support/unswept.h"

#include <endian.h>
#include <string.h>

enum {
    PUSH_ROWS = 256,
    MAX_WRITERS = 4,
    KEY_TAILS = 5,
    MAX_PROBES = 1024,
    PROBE_SLOTS = 4 * MAX_PROBES
};

/* Where a workload forgets, the key bound passes only the keys that belong to one round. The
 * droppable keys come next, and then all the others. */
#define FIRST_DROPPABLE_KEY (UINT64_C(1) << 44)
#define FIRST_LASTING_KEY (UINT64_C(1) << 45)

struct update {
    uint64_t key, val, time;
    int64_t diff;
};

struct workload workload_draw(struct rng *rng, uint64_t window, uint64_t rows)
{
    uint64_t seed = rng_next(rng);
    return (struct workload){seed, window, rows, .byte_keys = rng_one_in(rng, 3)};
}

keel_spine_options workload_options(const struct workload *workload, const char *name)
{
    return (keel_spine_options){KEEL_SPINE_DEFAULTS,
                                .name = name,
                                .shape.key = workload->byte_keys ? KEEL_BYTES : KEEL_U64,
                                .strong_check = workload->seed % 3 == 1,
                                .compact_encoding = workload->seed % 5 == 1,
                                .compression = workload->seed % 7 % (KEEL_COMPRESSION_ZSTD + 1)};
}

static uint64_t round_seed(const struct workload *workload, uint64_t round)
{
    return rng_mix(workload->seed + round);
}

static uint64_t round_rows(const struct workload *workload, uint64_t round)
{
    uint64_t seed = round_seed(workload, round);
    if (workload->steady)
        return workload->rows;
    return seed % 8 == 0 ? 0 : 1 + (seed >> 8) % workload->rows;
}

/* A round's keys are scattered, or few so that pairs repeat, or fewer so that chunks group them, or
 * a range of their own so that chunks move by reference. */
static struct update round_row(const struct workload *workload, uint64_t round, uint64_t index)
{
    uint64_t seed = round_seed(workload, round);
    uint64_t bits = rng_mix(seed + index);
    if (workload->steady)
        return (struct update){bits, rng_mix(bits), round, 1};
    uint64_t lasting = workload->forgets ? FIRST_LASTING_KEY : 0;
    uint64_t keys[] = {lasting | bits, lasting | (bits >> 16) % workload->rows,
                       lasting | (bits >> 16) % (workload->rows / 4 + 1),
                       (round + 1) * workload->rows + index};
    return (struct update){keys[(seed >> 4) % LENGTH(keys)], bits % 4, round,
                           1 + (int64_t)(bits >> 63)};
}

static uint64_t droppable_rows(const struct workload *workload, uint64_t round)
{
    return workload->forgets ? round_rows(workload, round) / 4 : 0;
}

static struct update droppable_row(const struct workload *workload, uint64_t round, uint64_t index)
{
    uint64_t bits = rng_mix(round_seed(workload, round) - index);
    return (struct update){FIRST_DROPPABLE_KEY + bits % (workload->rows + 1), round, round, 1};
}

static bool is_droppable(const struct workload *workload, uint64_t key)
{
    return workload->forgets && key >= FIRST_DROPPABLE_KEY && key < FIRST_LASTING_KEY;
}

/* As bytes, a key is its big-endian form and then a tail whose length depends on it. */
static keel_datum key_bytes(uint64_t buffer[2], uint64_t key)
{
    buffer[0] = buffer[1] = htobe64(key);
    return keel_bytes(buffer, sizeof key + key % KEY_TAILS);
}

static uint64_t key_at(const struct workload *workload, keel_column keys, size_t index)
{
    if (!workload->byte_keys)
        return keys.u64[index];
    keel_datum got = keys.bytes[index];
    uint64_t buffer[2];
    CHECK(got.size >= sizeof *buffer, "a key has only %" PRIu64 " bytes", got.size);
    memcpy(buffer, got.data, sizeof *buffer);
    uint64_t key = be64toh(buffer[0]);
    CHECK(key_bytes(buffer, key).size == got.size && memcmp(buffer, got.data, got.size) == 0,
          "the bytes of key %" PRIu64 " are damaged", key);
    return key;
}

static keel_datum key_datum(const struct workload *workload, uint64_t buffer[2], uint64_t key)
{
    return workload->byte_keys ? key_bytes(buffer, key) : keel_u64(key);
}

uint64_t workload_bound_at(const struct workload *workload, uint64_t upper)
{
    uint64_t lag = workload->seed / 7 % (workload->window + 2);
    uint64_t lead = (upper + 2) * workload->rows + round_seed(workload, upper) % workload->rows;
    return minus_or_zero(lead, lag * workload->rows);
}

keel_status workload_raise_bound(const struct workload *workload, keel_spine *spine, uint64_t key,
                                 bool sweeps)
{
    uint64_t buffer[2];
    return (sweeps ? keel_spine_raise_key_bound
                   : unswept_raise_key_bound)(spine, key_datum(workload, buffer, key));
}

keel_status workload_drop(const struct workload *workload, keel_spine *spine, bool sweeps)
{
    uint64_t buffers[2][2];
    keel_datum from = key_datum(workload, buffers[0], FIRST_DROPPABLE_KEY);
    keel_datum before = key_datum(workload, buffers[1], FIRST_LASTING_KEY);
    keel_status status = sweeps ? KEEL_E_WOULD_BLOCK : unswept_drop_range(spine, &from, &before);
    return status == KEEL_E_WOULD_BLOCK ? keel_spine_drop_range(spine, &from, &before) : status;
}

uint64_t workload_bound_of(const struct workload *workload, const keel_snapshot *snapshot)
{
    keel_datum bound = keel_snapshot_key_bound(snapshot);
    return workload->byte_keys && bound.size != 0
               ? key_at(workload, (keel_column){.bytes = &bound}, 0)
               : bound.u64;
}

/* Pushes every `stride`th row of `round` from `first` on, at `time` and multiplied by `sign`.
 * Droppable rows are only ever added. */
static keel_status push_round(keel_batcher *batcher, const struct workload *workload,
                              uint64_t round, uint64_t first, uint64_t stride, uint64_t time,
                              int64_t sign)
{
    uint64_t keys[PUSH_ROWS], vals[PUSH_ROWS], buffers[PUSH_ROWS][2];
    keel_datum strings[PUSH_ROWS];
    int64_t diffs[PUSH_ROWS];
    keel_status status = KEEL_OK;
    uint64_t retractable = round_rows(workload, round);
    uint64_t rows = retractable + (sign > 0 ? droppable_rows(workload, round) : 0);
    while (first < rows && status == KEEL_OK) {
        keel_updates updates = {.vals.u64 = vals, .diffs.i64 = diffs, .time = keel_tick(time)};
        for (; first < rows && updates.count < PUSH_ROWS; first += stride) {
            struct update row = first < retractable
                                    ? round_row(workload, round, first)
                                    : droppable_row(workload, round, first - retractable);
            size_t i = updates.count++;
            keys[i] = row.key;
            strings[i] = key_bytes(buffers[i], row.key);
            vals[i] = row.val;
            diffs[i] = sign * row.diff;
        }
        updates.keys =
            workload->byte_keys ? (keel_column){.bytes = strings} : (keel_column){.u64 = keys};
        status = keel_batcher_push(batcher, &updates);
    }
    return status;
}

static keel_status open_part(keel_batcher **opened, const struct workload *workload,
                             keel_spine *spine, uint64_t round, unsigned writer, unsigned writers)
{
    keel_batcher *batcher = NULL;
    keel_status status = keel_batcher_open(&batcher, spine);
    if (status == KEEL_OK)
        status = keel_batcher_reset(batcher, keel_at(round));
    if (status == KEEL_OK)
        status = push_round(batcher, workload, round, writer, writers, round, 1);
    if (status == KEEL_OK && round >= workload->window)
        status =
            push_round(batcher, workload, round - workload->window, writer, writers, round, -1);
    if (status == KEEL_OK)
        *opened = batcher;
    else
        keel_batcher_close(batcher);
    return status;
}

keel_status workload_batcher(keel_batcher **batcher, const struct workload *workload,
                             keel_spine *spine, uint64_t round)
{
    return open_part(batcher, workload, spine, round, 0, 1);
}

static keel_status seal_part(keel_batch **part, const struct workload *workload, keel_spine *spine,
                             uint64_t round, unsigned writer, unsigned writers)
{
    keel_batcher *batcher = NULL;
    keel_status status = open_part(&batcher, workload, spine, round, writer, writers);
    if (status == KEEL_OK)
        status = keel_batcher_seal(part, batcher, keel_at(round + 1));
    keel_batcher_close(batcher);
    return status;
}

keel_status workload_batch(keel_batch **batch, const struct workload *workload, keel_spine *spine,
                           uint64_t round, unsigned writers)
{
    if (writers == 1)
        return seal_part(batch, workload, spine, round, 0, 1);
    CHECK(writers <= MAX_WRITERS, "too many writers");
    keel_batch *parts[MAX_WRITERS] = {0};
    keel_status status = KEEL_OK;
    for (unsigned i = 0; i < writers && status == KEEL_OK; i++)
        status = seal_part(&parts[i], workload, spine, round, i, writers);
    if (status == KEEL_OK)
        status = keel_batch_combine(batch, parts, writers);
    for (unsigned i = 0; i < writers; i++)
        keel_batch_release(parts[i]);
    return status;
}

static uint64_t weight_of(struct update row)
{
    return (rng_mix(rng_mix(rng_mix(row.key) + row.val) + row.time) | 1) * (uint64_t)row.diff;
}

/* Distinct keys to search for, and a hash set of them. */
struct probes {
    size_t count;
    keel_column column;
    uint64_t keys[MAX_PROBES];
    uint64_t buffers[MAX_PROBES][2];
    keel_datum strings[MAX_PROBES];
    uint16_t slots[PROBE_SLOTS]; /* One more than an index, or 0. */
};

/* The slot that has `key`, or else the free one for it. */
static size_t slot_of(const struct probes *probes, uint64_t key)
{
    size_t slot = rng_mix(key) % PROBE_SLOTS;
    while (probes->slots[slot] != 0 && probes->keys[probes->slots[slot] - 1] != key)
        slot = (slot + 1) % PROBE_SLOTS;
    return slot;
}

/* The rounds in [lower, upper) with times advanced to `since`; of some keys, unless that is NULL.
 */
struct selection {
    uint64_t lower, upper, since;
    const struct probes *probes;
    uint64_t bound;
    struct dropped_rounds dropped;
};

static bool has_key(struct selection selection, uint64_t key)
{
    return key >= selection.bound &&
           (!selection.probes || selection.probes->slots[slot_of(selection.probes, key)]);
}

static uint64_t droppable_weight(const struct workload *workload, struct selection selection,
                                 uint64_t first_round)
{
    uint64_t weight = 0;
    for (uint64_t round = first_round > selection.lower ? first_round : selection.lower;
         round < selection.upper; round++) {
        for (uint64_t i = 0, rows = droppable_rows(workload, round); i < rows; i++) {
            struct update row = droppable_row(workload, round, i);
            row.time = round > selection.since ? round : selection.since;
            weight += has_key(selection, row.key) ? weight_of(row) : 0;
        }
    }
    return weight;
}

static uint64_t expected_weight(const struct workload *workload, struct selection selection)
{
    uint64_t weight = 0;
    for (uint64_t round = minus_or_zero(selection.lower, workload->window); round < selection.upper;
         round++) {
        uint64_t end = round + workload->window;
        bool added = round >= selection.lower;
        bool retracted = end < selection.upper;
        if (added && retracted && end <= selection.since)
            continue;
        for (uint64_t i = 0, rows = round_rows(workload, round); i < rows; i++) {
            struct update row = round_row(workload, round, i);
            if (!has_key(selection, row.key))
                continue;
            row.time = round > selection.since ? round : selection.since;
            weight += added ? weight_of(row) : 0;
            row.time = end > selection.since ? end : selection.since;
            weight -= retracted ? weight_of(row) : 0;
        }
    }
    return weight;
}

struct reading {
    const struct workload *workload;
    struct update last;
    uint64_t rows;
    uint64_t weight;
    uint64_t first_key;
    uint64_t droppable_rows;
    uint64_t first_droppable_round;
};

static void take_row(struct reading *reading, struct update row)
{
    if (reading->rows++ == 0)
        reading->first_key = row.key;
    reading->weight += weight_of(row);
    if (is_droppable(reading->workload, row.key) &&
        (reading->droppable_rows++ == 0 || row.val < reading->first_droppable_round))
        reading->first_droppable_round = row.val;
}

static bool precedes(struct update left, struct update right)
{
    if (left.key != right.key)
        return left.key < right.key;
    return left.val != right.val ? left.val < right.val : left.time < right.time;
}

static struct update update_at(const struct workload *workload, const keel_updates *updates,
                               size_t i)
{
    return (struct update){key_at(workload, updates->keys, i), updates->vals.u64[i],
                           updates->times[i], updates->diffs.i64[i]};
}

static void take_updates(void *context, size_t index, const keel_updates *updates)
{
    (void)index;
    struct reading *reading = context;
    for (size_t i = 0; i < updates->count; i++) {
        struct update row = update_at(reading->workload, updates, i);
        CHECK(row.diff != 0 && (reading->rows == 0 || precedes(reading->last, row)),
              "row %" PRIu64 " of a read is zero, repeated or out of order", reading->rows);
        reading->last = row;
        take_row(reading, row);
    }
}

/* Reads to its end, and frees, a cursor whose opening came to `status`. */
static keel_status drain(struct reading *reading, keel_cursor *cursor, keel_status status)
{
    keel_updates updates;
    while (status == KEEL_OK && (status = keel_cursor_read(&updates, cursor)) == KEEL_OK &&
           updates.count != 0)
        take_updates(reading, 0, &updates);
    keel_cursor_close(cursor);
    return status;
}

static keel_status compare(const struct reading *reading, struct selection selection,
                           keel_status status)
{
    if (status != KEEL_OK)
        return status;
    const struct workload *workload = reading->workload;
    uint64_t first = reading->droppable_rows != 0 ? reading->first_droppable_round : UINT64_MAX;
    CHECK(first >= selection.dropped.least,
          "a read has rows of round %" PRIu64 ", which were dropped at %" PRIu64, first,
          selection.dropped.least);
    first = first < selection.dropped.most ? first : selection.dropped.most;
    CHECK(reading->weight ==
              expected_weight(workload, selection) + droppable_weight(workload, selection, first),
          "a %s of %" PRIu64 " rows is not the updates from %" PRIu64 " to %" PRIu64
          " since %" PRIu64,
          selection.probes ? "search" : "scan", reading->rows, selection.lower, selection.upper,
          selection.since);
    return KEEL_OK;
}

static struct selection selection_of(const struct workload *workload, const keel_snapshot *snapshot,
                                     const keel_query *query)
{
    struct selection selection = {0, upper_of(snapshot), since_of(snapshot),
                                  .bound = workload_bound_of(workload, snapshot),
                                  .dropped.most = UINT64_MAX};
    if (query && query->through.count != 0)
        selection.upper = query->through.first.at[0];
    if (query && query->as_of) {
        selection.since = query->as_of->at[0];
        selection.upper = selection.upper > selection.since ? selection.since + 1 : selection.upper;
    }
    return selection;
}

static keel_status scan(const struct workload *workload, keel_snapshot *snapshot,
                        const keel_query *query, struct selection selection)
{
    struct reading reading = {.workload = workload};
    keel_cursor *cursor = NULL;
    keel_status status = keel_cursor_open(&cursor, snapshot, query);
    return compare(&reading, selection, drain(&reading, cursor, status));
}

keel_status workload_check(const struct workload *workload, keel_snapshot *snapshot,
                           const keel_query *query)
{
    return scan(workload, snapshot, query, selection_of(workload, snapshot, query));
}

keel_status workload_check_drops(const struct workload *workload, keel_snapshot *snapshot,
                                 struct dropped_rounds dropped)
{
    struct selection selection = selection_of(workload, snapshot, NULL);
    selection.dropped = dropped;
    return scan(workload, snapshot, NULL, selection);
}

/* Adds the keys of up to `count` rows of recent rounds, some of which have been retracted. */
static void draw_probes(struct probes *probes, const struct workload *workload, uint64_t upper,
                        size_t count, struct rng *rng)
{
    probes->count = 0;
    memset(probes->slots, 0, sizeof probes->slots);
    while (count-- > 0) {
        uint64_t round = minus_or_zero(upper, rng_below(rng, 2 * workload->window));
        bool droppable = workload->forgets && rng_one_in(rng, 4);
        uint64_t index = rng_below(rng, workload->rows);
        uint64_t key = (droppable ? droppable_row : round_row)(workload, round, index).key;
        size_t slot = slot_of(probes, key);
        if (probes->slots[slot] != 0)
            continue;
        size_t i = probes->count++;
        probes->keys[i] = key;
        probes->strings[i] = key_bytes(probes->buffers[i], key);
        probes->slots[slot] = (uint16_t)probes->count;
    }
    probes->column = workload->byte_keys ? (keel_column){.bytes = probes->strings}
                                         : (keel_column){.u64 = probes->keys};
}

static keel_status find_key(struct reading *reading, keel_snapshot *snapshot, keel_datum key)
{
    keel_cursor *cursor = NULL;
    keel_status status = keel_cursor_open(&cursor, snapshot, NULL);
    if (status == KEEL_OK)
        status = keel_cursor_find_key(cursor, key);
    for (keel_updates updates; status == KEEL_OK && keel_cursor_has_val(cursor) &&
                               (status = keel_cursor_updates(&updates, cursor)) == KEEL_OK;) {
        take_updates(reading, 0, &updates);
        status = keel_cursor_step_val(cursor);
    }
    keel_cursor_close(cursor);
    return status;
}

keel_status workload_check_lookup(const struct workload *workload, keel_snapshot *snapshot,
                                  struct rng *rng)
{
    struct probes probes = {0};
    draw_probes(&probes, workload, upper_of(snapshot), 1, rng);
    struct selection selection = selection_of(workload, snapshot, NULL);
    selection.probes = &probes;
    struct reading reading = {.workload = workload};
    keel_datum key = workload->byte_keys ? probes.strings[0] : keel_u64(probes.keys[0]);
    return compare(&reading, selection,
                   rng_one_in(rng, 2) ? find_key(&reading, snapshot, key)
                                      : keel_snapshot_lookup(snapshot, probes.column, 1, NULL,
                                                             take_updates, &reading));
}

/* Joins a batch that has a row for each key. */
static keel_status start_with_batch(keel_join *join, keel_spine *spine, keel_snapshot *snapshot,
                                    const struct probes *probes)
{
    keel_updates updates = {
        .count = probes->count, .keys = probes->column, .vals.u64 = probes->keys};
    keel_batcher *batcher = NULL;
    keel_batch *batch = NULL;
    keel_status status = keel_batcher_open(&batcher, spine);
    if (status == KEEL_OK)
        status = keel_batcher_reset(batcher, keel_at(0));
    if (status == KEEL_OK)
        status = keel_batcher_push(batcher, &updates);
    if (status == KEEL_OK)
        status = keel_batcher_seal(&batch, batcher, keel_at(1));
    if (status == KEEL_OK)
        status = keel_join_batch(join, snapshot, batch, NULL);
    keel_batch_release(batch);
    keel_batcher_close(batcher);
    return status;
}

static void take_matches(struct reading *reading, const keel_matches *matches, const uint64_t *keys)
{
    for (size_t i = 0; i < matches->updates.count; i++) {
        struct update row = update_at(reading->workload, &matches->updates, i);
        CHECK(row.key == keys[matches->probe[i]], "a match names the wrong probe");
        take_row(reading, row);
    }
}

keel_status workload_check_join(const struct workload *workload, keel_spine *spine,
                                keel_snapshot *snapshot, struct rng *rng)
{
    struct probes probes;
    size_t most = 4 * workload->rows < MAX_PROBES ? 4 * workload->rows : MAX_PROBES;
    draw_probes(&probes, workload, upper_of(snapshot), rng_between(rng, 1, most), rng);
    bool of_batch = rng_one_in(rng, 2);
    keel_join *join = NULL;
    keel_status status = keel_join_open(&join, spine);
    if (status == KEEL_OK)
        status = of_batch ? start_with_batch(join, spine, snapshot, &probes)
                          : keel_join_keys(join, snapshot, probes.column, probes.count, NULL);
    struct reading reading = {.workload = workload};
    keel_matches matches = {KEEL_MATCHES_INIT, .more = true};
    while (status == KEEL_OK && matches.more &&
           (status = keel_join_step(&matches, join, rng_below(rng, 100))) == KEEL_OK)
        take_matches(&reading, &matches, of_batch ? matches.probes.vals.u64 : probes.keys);
    keel_join_close(join);
    struct selection selection = selection_of(workload, snapshot, NULL);
    selection.probes = &probes;
    return compare(&reading, selection, status);
}

static keel_status read_batch(struct reading *reading, keel_batch_info *info, keel_batch *batch)
{
    MUST(keel_batch_get_info(info, batch));
    keel_cursor *cursor = NULL;
    keel_status status = keel_cursor_open_batch(&cursor, batch, NULL);
    return drain(reading, cursor, status);
}

/* A batch stores forgotten rows until it is merged, so its own bound may be less than `bound`. */
static keel_status check_batch(const struct workload *workload, keel_batch *batch, uint64_t bound,
                               struct dropped_rounds dropped)
{
    struct reading reading = {.workload = workload, .first_key = UINT64_MAX};
    keel_batch_info info = {KEEL_BATCH_INFO_INIT};
    keel_status status = read_batch(&reading, &info, batch);
    keel_description of = info.description;
    struct selection selection = {of.lower.first.at[0], of.upper.first.at[0], of.since.first.at[0],
                                  .bound = reading.first_key < bound ? reading.first_key : bound,
                                  .dropped = dropped};
    return compare(&reading, selection, status);
}

keel_status workload_check_batch(const struct workload *workload, keel_batch *batch)
{
    return check_batch(workload, batch, 0, (struct dropped_rounds){0, 0});
}

keel_status workload_check_batch_of(const struct workload *workload, keel_snapshot *snapshot,
                                    size_t index)
{
    return check_batch(workload, keel_snapshot_batch(snapshot, index),
                       workload_bound_of(workload, snapshot),
                       (struct dropped_rounds){0, UINT64_MAX});
}

keel_status workload_check_view(const struct workload *workload, keel_batch *view)
{
    struct reading reading = {.workload = workload};
    keel_batch_info info = {KEEL_BATCH_INFO_INIT};
    keel_status status = read_batch(&reading, &info, view);
    CHECK(status != KEEL_OK || reading.rows == info.updates,
          "a view of %" PRIu64 " updates has %" PRIu64, info.updates, reading.rows);
    return status;
}
