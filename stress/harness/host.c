#include "stress/harness/host.h"

#include "tests/support/heap.h"

#include <string.h>

enum {
    LARGE_BYTES = 6000,
    LARGE_ROWS = 300, /* For VALUES_LARGE_AT_FIRST. */
    LONGEST_LIFE = 300,
    QUEUES = 5,
};

static bool keep_newer(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    (void)context, (void)older;
    void *room = keel_diff_reserve(out, newer.size);
    return room && memcpy(room, newer.data, newer.size);
}

static bool never_zero(void *context, keel_datum diff)
{
    (void)context, (void)diff;
    return false;
}

static bool is_marker(void *context, keel_datum diff)
{
    (void)context;
    return diff.size == 1;
}

void host_open(struct host *host, const keel_runtime_options *runtime, uint64_t seed,
               size_t updates, enum host_kind kind)
{
    static const keel_diff_type last_write = {KEEL_DIFF_TYPE_DEFAULTS, .name = "last write",
                                              .compose = keep_newer, .is_zero = never_zero,
                                              .is_delete = is_marker};
    *host = (struct host){.rng = {seed}, .update_count = 1};
    struct rng *rng = &host->rng;
    host->order = (enum key_order)rng_below(rng, KEY_ORDERS);
    host->sizes =
        rng_one_in(rng, 3) ? VALUES_INTEGERS : (enum value_sizes)rng_below(rng, VALUE_SIZES);
    host->upserts = kind == HOST_UPSERTS || (kind == HOST_ANY && rng_one_in(rng, 4));
    host->writers = rng_one_in(rng, 6) ? (unsigned)rng_between(rng, 2, HOST_MAX_WRITERS) : 1;
    if (kind == HOST_COUNTS)
        host->order = KEYS_SCATTERED;
    if (kind == HOST_QUEUE) {
        host->order = KEYS_RISING;
        host->sizes = VALUES_INTEGERS;
        host->writers = 1;
    }
    host->rows = heap_zeroed(updates, sizeof *host->rows);
    host->updates = heap_zeroed(updates + 1, sizeof *host->updates);
    host->times = heap_zeroed(HOST_MAX_ROUNDS + LONGEST_LIFE + 1, sizeof *host->times);
    keel_spine_options spine = {
        KEEL_SPINE_DEFAULTS, .shape.val = host->sizes == VALUES_INTEGERS ? KEEL_U64 : KEEL_BYTES};
    if (host->upserts)
        spine.shape = (keel_shape){.val = KEEL_NONE, .diff = &last_write};
    MUST(keel_runtime_open(&host->runtime, runtime));
    MUST(keel_spine_open(&host->spine, host->runtime, &spine));
    MUST(keel_hold_open(&host->hold, host->spine, "host"));
    for (unsigned i = 0; i < host->writers; i++)
        MUST(keel_batcher_open(&host->batchers[i], host->spine));
}

void host_close(struct host *host)
{
    for (unsigned i = 0; i < host->writers; i++)
        keel_batcher_close(host->batchers[i]);
    keel_hold_close(host->hold);
    keel_spine_close(host->spine);
    keel_runtime_close(host->runtime);
    free(host->rows);
    free(host->updates);
    free(host->times);
}

uint64_t host_key(const struct host *host, uint32_t row)
{
    switch (host->order) {
    case KEYS_RISING:
        return row;
    case KEYS_FALLING:
        return UINT32_MAX - row;
    case KEYS_IN_QUEUES:
        return (uint64_t)(row % QUEUES) << 32 | row;
    case KEYS_AS_TIMERS:
        return (row + rng_mix(row) % 4096) << 32 | row;
    default:
        return rng_mix(row);
    }
}

static size_t value_bytes(const struct host *host, uint32_t row)
{
    if ((host->sizes == VALUES_RARELY_LARGE && rng_mix(~row) % 128 == 0) ||
        (host->sizes == VALUES_LARGE_AT_FIRST && row < LARGE_ROWS))
        return LARGE_BYTES;
    return host->sizes == VALUES_ALIKE ? 40 + rng_mix(~row) % 40 : 8;
}

/* Four fields, and for a cell of bytes those, with what an image adds for the row. */
static uint64_t update_bytes(const struct host *host, uint32_t row, int32_t diff)
{
    if (host->upserts)
        return 48 + (diff > 0 ? value_bytes(host, row) : 1);
    return host->sizes == VALUES_INTEGERS ? 32 : 48 + value_bytes(host, row);
}

static void push_update(struct host *host, uint32_t row, int32_t diff, uint64_t time)
{
    static uint64_t words[LARGE_BYTES / sizeof(uint64_t)];
    words[0] = row;
    uint64_t key = host_key(host, row);
    keel_datum bytes = keel_bytes(words, host->upserts && diff < 0 ? 1 : value_bytes(host, row));
    keel_updates update = {.count = 1, .keys.u64 = &key, .times = &time};
    if (host->upserts) {
        update.diffs.bytes = &bytes;
    } else {
        update.vals = host->sizes == VALUES_INTEGERS ? (keel_column){.u64 = words}
                                                     : (keel_column){.bytes = &bytes};
    }
    int64_t lane = diff;
    update.diffs.i64 = host->upserts ? NULL : &lane;
    MUST(keel_batcher_push(host->batchers[row % host->writers], &update));

    struct host_time *at = &host->times[time];
    host->updates[host->update_count] = (struct host_update){row, diff, 0};
    *(at->first ? &host->updates[at->last].next : &at->first) = host->update_count;
    at->last = host->update_count++;
    host->rows[row].count += diff;
}

static bool is_removable(const struct host *host, uint32_t row)
{
    return row >= host->bound && row < host->row_count && host->rows[row].count > 0 &&
           !host->rows[row].expires;
}

static void remove_row(struct host *host, uint32_t row)
{
    if (is_removable(host, row)) {
        push_update(host, row, -host->rows[row].count, host->now);
        host->removed = row;
    }
}

static void remove_oldest(struct host *host)
{
    while (host->oldest < host->row_count && !is_removable(host, host->oldest))
        host->oldest++;
    remove_row(host, host->oldest);
}

static uint32_t any_row(struct host *host)
{
    return (uint32_t)rng_between(&host->rng, host->oldest, host->row_count);
}

static void set_compacted(struct host *host, uint32_t row, int32_t count)
{
    int32_t *compacted = &host->rows[row].compacted;
    host->live_bytes += (uint64_t)((count != 0) - (*compacted != 0)) * update_bytes(host, row, 1);
    *compacted = count;
}

static void raise_bound(struct host *host, uint32_t rows)
{
    for (; rows > 0 && host->bound < host->row_count; rows--)
        set_compacted(host, host->bound++, 0);
    MUST(keel_spine_raise_key_bound(host->spine, keel_u64(host_key(host, host->bound))));
    host->bound_moves++;
}

static void push_one(struct host *host, enum habit habit, uint32_t rows)
{
    uint32_t row = any_row(host);
    if (habit == HABIT_SLIDE || habit == HABIT_DRAIN)
        remove_oldest(host);
    if (habit == HABIT_CHURN || habit == HABIT_RECYCLE)
        remove_row(host, habit == HABIT_CHURN ? row : host->row_count - rows);
    if (habit == HABIT_REPEAT && is_removable(host, row)) {
        push_update(host, row, 1, host->now);
        host->repeats = true;
    }
    if (habit == HABIT_DRAIN || habit == HABIT_REPEAT || habit == HABIT_TICK)
        return;
    row = host->row_count++;
    push_update(host, row, habit == HABIT_ORPHAN ? -1 : 1, host->now);
    host->rows[row].expires = habit == HABIT_EXPIRE;
    if (habit == HABIT_EXPIRE)
        push_update(host, row, -1, host->now + rng_between(&host->rng, 1, LONGEST_LIFE));
}

void host_push(struct host *host, enum habit habit, uint32_t rows)
{
    for (uint32_t i = 0; i < rows; i++)
        push_one(host, habit, rows);
    if (habit == HABIT_BOUND && host->order == KEYS_RISING)
        raise_bound(host, rows);
}

keel_batch *host_seal(struct host *host)
{
    for (uint32_t u = host->times[host->now++].first; u != 0; u = host->updates[u].next) {
        uint64_t bytes = update_bytes(host, host->updates[u].row, host->updates[u].diff);
        host->retractions += host->updates[u].diff < 0;
        host->inserted_bytes += bytes;
        host->history_bytes += bytes;
    }
    keel_batch *parts[HOST_MAX_WRITERS];
    for (unsigned i = 0; i < host->writers; i++)
        MUST(keel_batcher_seal(&parts[i], host->batchers[i], keel_at(host->now)));
    if (host->writers == 1)
        return parts[0];
    keel_batch *batch = NULL;
    MUST(keel_batch_combine(&batch, parts, host->writers));
    for (unsigned i = 0; i < host->writers; i++)
        keel_batch_release(parts[i]);
    return batch;
}

/* The spine may merge only what both frontiers have passed, so all else counts as history. */
void host_move_hold(struct host *host, uint64_t logical, uint64_t physical)
{
    MUST(keel_hold_advance(host->hold, keel_at(logical), keel_at(physical)));
    host->logical = logical;
    for (; host->applied < logical && host->applied < physical; host->applied++) {
        for (uint32_t u = host->times[host->applied].first; u != 0; u = host->updates[u].next) {
            struct host_update update = host->updates[u];
            host->history_bytes -= update_bytes(host, update.row, update.diff);
            if (update.row >= host->bound)
                set_compacted(host, update.row,
                              host->upserts ? update.diff > 0
                                            : host->rows[update.row].compacted + update.diff);
        }
    }
}
