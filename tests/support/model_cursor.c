/* Cursor moves and lookups, checked against a scan that the model has already vouched for. */
#include "model_state.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

enum {
    MOVES = 24,
    MOST_PROBES = 40,
};

/* A key or value that was never written gets an index that matches no row of the model's. */
void model_collect(struct model *model, struct rows *rows, const keel_updates *updates)
{
    unsigned dims = model->config.time_dims;
    size_t size = diff_size(model->config.diff);
    bool built_in = !diff_type(model->config.diff);
    for (size_t i = 0; i < updates->count; i++) {
        struct row row = {
            .key = domain_find(&model->keys, domain_datum(&model->keys, updates->keys, i)),
            .val = domain_find(&model->vals, domain_datum(&model->vals, updates->vals, i)),
        };
        memcpy(row.time.at, updates->times + i * dims, dims * sizeof(uint64_t));
        rows_add(rows, row,
                 built_in ? keel_bytes(updates->diffs.i64 + i * (size / sizeof(int64_t)), size)
                          : updates->diffs.bytes[i]);
    }
}

struct row_text {
    char text[200];
};

static struct row_text describe_row(const struct rows *rows, size_t index, size_t end)
{
    struct row_text out = {"no row"};
    if (index >= end)
        return out;
    const struct row *row = &rows->at[index];
    const uint64_t *at = row->time.at;
    uint64_t head = 0;
    memcpy(&head, rows_diff(rows, index).data, row->diff_size < 8 ? row->diff_size : 8);
    (void)snprintf(out.text, sizeof out.text,
                   "key #%zd val #%zd at (%" PRIu64 ",%" PRIu64 ",%" PRIu64 ",%" PRIu64
                   ") diff 0x%" PRIx64 " of %zu bytes",
                   row->key, row->val, at[0], at[1], at[2], at[3], head, row->diff_size);
    return out;
}

void model_compare(struct model *model, const struct rows *got, const struct rows *wanted,
                   size_t first, size_t end)
{
    size_t i = 0;
    while (i < got->count && first + i < end &&
           row_compare(&got->at[i], &wanted->at[first + i]) == 0 &&
           byte_order(rows_diff(got, i), rows_diff(wanted, first + i)) == 0)
        i++;
    model->report->rows_compared += i;
    if (i < got->count || first + i < end) {
        struct row_text mine = describe_row(wanted, first + i, end);
        struct row_text theirs = describe_row(got, i, got->count);
        model_fail(model, "row %zu of %zu is %s; the model has %s, of %zu", i, got->count,
                   theirs.text, mine.text, end - first);
    }
}

static bool same_pair(const struct row *left, const struct row *right)
{
    return left->key == right->key && left->val == right->val;
}

void model_scan(struct model *model)
{
    struct rows *rows = &model->scanned;
    rows_clear(rows);
    keel_updates updates;
    do {
        size_t first = rows->count;
        EXPECT_OK(keel_cursor_read(&updates, model->cursor));
        model_collect(model, rows, &updates);
        if (first > 0 && first < rows->count)
            EXPECT(!same_pair(&rows->at[first - 1], &rows->at[first]));
        EXPECT(rows->count <= model->pushed.count);
    } while (updates.count > 0);

    for (size_t i = 0; i < rows->count; i++) {
        EXPECT(i == 0 || row_compare(&rows->at[i - 1], &rows->at[i]) < 0);
        EXPECT(!diff_vanishes(rows_diff(rows, i), model->config.diff));
    }
}

/* Where the cursor should be, as indexes into the scan. */
struct place {
    size_t key;     /* The first row of its key. */
    size_t key_end; /* Equal to `key` when it is on none. */
    size_t pair;    /* The first row of its pair, or `key_end` when it is on no value. */
    bool reading;   /* It is on no key because of keel_cursor_read(). */
};

static struct place place_at(const struct rows *rows, size_t row)
{
    size_t end = row < rows->count ? rows_seek(rows, rows->at[row].key + 1, 0) : row;
    return (struct place){row, end, row, false};
}

static size_t pair_end(const struct rows *rows, struct place place)
{
    if (place.pair == place.key_end)
        return place.pair;
    return rows_seek(rows, rows->at[place.pair].key, rows->at[place.pair].val + 1);
}

static struct place read_run(struct model *model, struct place place)
{
    keel_updates updates;
    EXPECT_OK(keel_cursor_read(&updates, model->cursor));
    size_t end = place.pair + updates.count;
    EXPECT(end <= model->scanned.count);
    EXPECT(updates.count > 0 || end == model->scanned.count);
    rows_clear(&model->scratch);
    model_collect(model, &model->scratch, &updates);
    model_compare(model, &model->scratch, &model->scanned, place.pair, end);
    return (struct place){end, end, end, true};
}

size_t model_random_key(struct model *model)
{
    const struct rows *rows = &model->scanned;
    if (rows->count == 0 || rng_one_in(&model->rng, 2))
        return rng_below(&model->rng, model->keys.count);
    size_t key = rows->at[rng_below(&model->rng, rows->count)].key;
    return (key + rng_one_in(&model->rng, 4)) % model->keys.count;
}

static struct place find_key(struct model *model)
{
    const struct rows *rows = &model->scanned;
    model->doing = "keel_cursor_find_key";
    size_t key = model_random_key(model);
    EXPECT_OK(keel_cursor_find_key(model->cursor, model->keys.at[key]));
    size_t row = rows_seek(rows, key, 0);
    bool present = row < rows->count && rows->at[row].key == key;
    model->report->keys_found += present;
    return place_at(rows, present ? row : rows->count);
}

static struct place move_among_keys(struct model *model, struct place place)
{
    const struct rows *rows = &model->scanned;
    uint64_t choice = rng_below(&model->rng, 13);
    if (choice == 0) {
        model->doing = "keel_cursor_rewind";
        EXPECT_OK(keel_cursor_rewind(model->cursor));
        return place_at(rows, 0);
    }
    if (choice == 1) {
        model->doing = "keel_cursor_read after a move";
        return read_run(model, place);
    }
    if (choice < 6 && !place.reading) {
        model->doing = "keel_cursor_step_key";
        EXPECT_OK(keel_cursor_step_key(model->cursor));
        return place_at(rows, place.key_end);
    }
    if (choice >= 10)
        return find_key(model);
    model->doing = "keel_cursor_seek_key";
    size_t key = model_random_key(model);
    EXPECT_OK(keel_cursor_seek_key(model->cursor, model->keys.at[key]));
    return place_at(rows, rows_seek(rows, key, 0));
}

static struct place move_among_vals(struct model *model, struct place place)
{
    const struct rows *rows = &model->scanned;
    uint64_t choice = rng_below(&model->rng, 6);
    if (choice == 0) {
        model->doing = "keel_cursor_rewind_vals";
        EXPECT_OK(keel_cursor_rewind_vals(model->cursor));
        place.pair = place.key;
    } else if (choice < 3 && model->vals.kind != KEEL_NONE) {
        model->doing = "keel_cursor_seek_val";
        size_t val = rng_below(&model->rng, model->vals.count);
        EXPECT_OK(keel_cursor_seek_val(model->cursor, model->vals.at[val]));
        if (place.key < place.key_end)
            place.pair = rows_seek(rows, rows->at[place.key].key, val);
    } else {
        model->doing = "keel_cursor_step_val";
        EXPECT_OK(keel_cursor_step_val(model->cursor));
        place.pair = pair_end(rows, place);
    }
    return place;
}

/* On the last pair before `row`, if that is from `least` on. */
static struct place place_before(const struct rows *rows, size_t row, size_t least,
                                 struct place otherwise)
{
    if (row == least)
        return otherwise;
    const struct row *last = &rows->at[row - 1];
    struct place place = place_at(rows, rows_seek(rows, last->key, 0));
    place.pair = rows_seek(rows, last->key, last->val);
    return place;
}

static struct place move_back_among_keys(struct model *model, struct place place)
{
    const struct rows *rows = &model->scanned;
    uint64_t choice = rng_below(&model->rng, 8);
    size_t end = rows->count;
    if (choice == 0) {
        model->doing = "keel_cursor_last_key";
        EXPECT_OK(keel_cursor_last_key(model->cursor));
    } else if (choice < 6 && !place.reading) {
        model->doing = "keel_cursor_step_key_back";
        EXPECT_OK(keel_cursor_step_key_back(model->cursor));
        end = place.key < place.key_end ? place.key : 0;
    } else {
        model->doing = "keel_cursor_seek_key_back";
        size_t key = model_random_key(model);
        EXPECT_OK(keel_cursor_seek_key_back(model->cursor, model->keys.at[key]));
        end = rows_seek(rows, key + 1, 0);
    }
    return place_before(rows, end, 0, place_at(rows, rows->count));
}

static struct place move_back_among_vals(struct model *model, struct place place)
{
    const struct rows *rows = &model->scanned;
    uint64_t choice = rng_below(&model->rng, 6);
    size_t end = place.key_end;
    if (choice == 0) {
        model->doing = "keel_cursor_last_val";
        EXPECT_OK(keel_cursor_last_val(model->cursor));
    } else if (choice < 3 && model->vals.kind != KEEL_NONE) {
        model->doing = "keel_cursor_seek_val_back";
        size_t val = rng_below(&model->rng, model->vals.count);
        EXPECT_OK(keel_cursor_seek_val_back(model->cursor, model->vals.at[val]));
        if (place.key < place.key_end)
            end = rows_seek(rows, rows->at[place.key].key, val + 1);
    } else {
        model->doing = "keel_cursor_step_val_back";
        EXPECT_OK(keel_cursor_step_val_back(model->cursor));
        end = place.pair < place.key_end ? place.pair : place.key;
    }
    place.pair = place.key_end;
    return place_before(rows, end, place.key, place);
}

static void check_datum(struct model *model, const struct domain *domain, keel_datum datum,
                        const size_t *index)
{
    if (index)
        EXPECT(domain_find(domain, datum) == *index);
    else
        EXPECT(!datum.data && datum.u64 == 0);
}

static void check_place(struct model *model, struct place place)
{
    const struct rows *rows = &model->scanned;
    bool on_key = place.key < place.key_end;
    bool on_val = place.pair < place.key_end;
    EXPECT(keel_cursor_has_key(model->cursor) == on_key);
    EXPECT(keel_cursor_has_val(model->cursor) == on_val);
    check_datum(model, &model->keys, keel_cursor_key(model->cursor),
                on_key ? &rows->at[place.key].key : NULL);
    check_datum(model, &model->vals, keel_cursor_val(model->cursor),
                on_val ? &rows->at[place.pair].val : NULL);

    keel_updates updates;
    EXPECT_OK(keel_cursor_updates(&updates, model->cursor));
    rows_clear(&model->scratch);
    model_collect(model, &model->scratch, &updates);
    model_compare(model, &model->scratch, rows, place.pair, pair_end(rows, place));
}

static void check_sum(struct model *model, struct place place, keel_time time)
{
    const struct rows *rows = &model->scanned;
    struct rows *total = &model->scratch;
    rows_clear(total);
    for (size_t i = place.pair, end = pair_end(rows, place); i < end; i++) {
        if (time_le(rows->at[i].time, time))
            rows_add(total, (struct row){0}, rows_diff(rows, i));
    }
    rows_consolidate(total, model->config.diff);

    keel_datum sum;
    EXPECT_OK(keel_cursor_sum(&sum, model->cursor, time));
    EXPECT((sum.data == NULL) == (total->count == 0));
    EXPECT(!sum.data || byte_order(sum, rows_diff(total, 0)) == 0);
    if (!diff_type(model->config.diff)) {
        int64_t wanted = sum.data ? *(const int64_t *)sum.data : 0;
        int64_t count = 0;
        EXPECT_OK(keel_cursor_count(&count, model->cursor, time));
        EXPECT(count == wanted);
    }
}

/* A time beyond `since` that is likely to fall within the pair's history. */
static keel_time time_to_sum(struct model *model, struct place place, const struct antichain *since)
{
    keel_time time = model_time_beyond(model, since);
    if (place.pair == place.key_end)
        return time;
    size_t row = rng_between(&model->rng, place.pair, pair_end(&model->scanned, place) - 1);
    return time_join(time, model->scanned.at[row].time);
}

void model_check_moves(struct model *model, const struct antichain *since, const keel_time *as_of)
{
    size_t end = model->scanned.count;
    struct place place = {end, end, end, true};
    uint64_t backwards = rng_below(&model->rng, 5); /* Of four moves. */
    for (int move = 0; move < MOVES; move++) {
        bool back = rng_below(&model->rng, 4) < backwards;
        if (place.reading || rng_one_in(&model->rng, 2))
            place = (back ? move_back_among_keys : move_among_keys)(model, place);
        else
            place = (back ? move_back_among_vals : move_among_vals)(model, place);
        model->report->found_backwards += back && place.pair < place.key_end;
        check_place(model, place);
        if (rng_one_in(&model->rng, 3))
            check_sum(model, place, as_of ? *as_of : time_to_sum(model, place, since));
    }
    model->report->cursor_moves += MOVES;
}

struct lookups {
    struct model *model;
    size_t probes[MOST_PROBES];
    size_t count;
    size_t latest;
    bool in_order;
};

static void on_lookup(void *context, size_t index, const keel_updates *updates)
{
    struct lookups *lookups = context;
    struct rows *rows = &lookups->model->scratch;
    size_t first = rows->count;
    model_collect(lookups->model, rows, updates);
    lookups->in_order &= index >= lookups->latest && index < lookups->count && updates->count > 0 &&
                         rows->at[first].key == lookups->probes[index];
    lookups->latest = index;
}

void model_check_lookups(struct model *model, keel_snapshot *snapshot, keel_batch *batch,
                         const keel_query *query)
{
    model->doing = "a lookup";
    struct lookups lookups = {.model = model, .in_order = true};
    size_t count = rng_between(&model->rng, 1, model->keys.count < 16 ? 3 : MOST_PROBES);
    keel_datum *datums = model_column_begin(&model->columns[0], count);
    rows_clear(&model->expected);
    for (; lookups.count < count; lookups.count++) {
        const struct rows *rows = &model->scanned;
        size_t key = lookups.probes[lookups.count] = model_random_key(model);
        datums[lookups.count] = model->keys.at[key];
        for (size_t i = rows_seek(rows, key, 0); i < rows->count && rows->at[i].key == key; i++)
            rows_add(&model->expected, rows->at[i], rows_diff(rows, i));
    }

    keel_column keys = model_column_end(model, &model->columns[0], &model->keys, count);
    rows_clear(&model->scratch);
    if (snapshot)
        EXPECT_OK(keel_snapshot_lookup(snapshot, keys, count, query, on_lookup, &lookups));
    else
        EXPECT_OK(keel_batch_lookup(batch, keys, count, query, on_lookup, &lookups));
    EXPECT(lookups.in_order);
    model_compare(model, &model->scratch, &model->expected, 0, model->expected.count);
}
