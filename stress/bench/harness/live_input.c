#include "live_input.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Random sequences, apart from those of input.c. */
enum {
    SHUFFLES = 16,
    IDS,
    ROW_COUNTS,
    REPLACED,
    KEY_SIZES,
    VAL_SIZES,
    LETTERS
};

#define CLUSTERS 8
#define ASCENDING_SPREAD (16 * LIVE_ROUND_SIZE) /* Rows among which one key's arrive. */
#define MAX_ROWS_PER_KEY 20
#define MIN_KEY_TEXT 12
#define MAX_KEY_TEXT 30

static void shuffle(uint32_t *items, size_t count)
{
    for (size_t left = count; left > 1; left--) {
        size_t pick = random_at(SHUFFLES, left) % left;
        uint32_t last = items[left - 1];
        items[left - 1] = items[pick];
        items[pick] = last;
    }
}

uint64_t *keys_of_ids(size_t count, enum key_kind kind)
{
    uint32_t *numbers = allocate(count, sizeof *numbers);
    for (size_t id = 0; id < count; id++)
        numbers[id] = (uint32_t)id;
    if (kind == KEYS_DENSE || kind == KEYS_CLUSTERED)
        shuffle(numbers, count);
    uint64_t *keys = allocate(count, sizeof *keys);
    for (size_t id = 0; id < count; id++) {
        uint64_t number = numbers[id];
        if (kind == KEYS_HASHED)
            keys[id] = uniform_key(number);
        else if (kind == KEYS_CLUSTERED)
            keys[id] = (uniform_key(number % CLUSTERS) << 32) + number / CLUSTERS;
        else
            keys[id] = number;
    }
    free(numbers);
    return keys;
}

/* Makes update `index` add the input's `nth` row. */
static void add_row(struct live_input *input, size_t index, size_t nth, enum key_kind kind)
{
    const struct live_setup *setup = &input->setup;
    size_t rows = setup->preload ? setup->preload : setup->updates;
    uint64_t id = random_at(IDS, nth);
    if (setup->pattern == LIVE_DISTINCT)
        id = nth;
    else if (kind == KEYS_ASCENDING)
        id = (nth + id % (rows < ASCENDING_SPREAD ? rows : ASCENDING_SPREAD)) * setup->keys / rows;
    else
        id %= setup->keys;
    input->ids[index] = (uint32_t)id;
    input->vals.integers[index] = uniform_val(index);
}

static void retract(struct live_input *input, size_t index, size_t earlier)
{
    input->ids[index] = input->ids[earlier];
    input->vals.integers[index] = input->vals.integers[earlier];
    input->diffs[index] = -1;
}

static void draw_window(struct live_input *input, enum key_kind kind)
{
    size_t window = input->setup.preload;
    for (size_t index = 0; index < window; index++)
        add_row(input, index, index, kind);
    for (size_t oldest = 0, index = window; index < input->count; oldest++, index += 2) {
        retract(input, index, oldest < window ? oldest : window + 2 * (oldest - window) + 1);
        add_row(input, index + 1, window + oldest, kind);
    }
}

/* A table in which each key has 1 to MAX_ROWS_PER_KEY rows. Returns how many keys that makes. */
static size_t draw_table(struct live_input *input, enum key_kind kind)
{
    size_t rows = input->setup.preload;
    uint32_t id = 0;
    for (size_t index = 0; index < rows; id++) {
        size_t end = index + 1 + random_at(ROW_COUNTS, id) % MAX_ROWS_PER_KEY;
        for (; index < end && index < rows; index++) {
            input->ids[index] = id;
            input->vals.integers[index] = uniform_val(index);
        }
    }
    if (kind != KEYS_ASCENDING)
        shuffle(input->ids, rows);
    return id;
}

static void draw_skewed(struct live_input *input, enum key_kind kind)
{
    size_t rows = input->setup.preload;
    if (rows == 0)
        die("%s has no table to update", input->setup.name);
    size_t keys = draw_table(input, kind);
    size_t *added_by = allocate(rows, sizeof *added_by);
    for (size_t row = 0; row < rows; row++)
        added_by[row] = row;
    for (size_t index = rows; index < input->count; index += 2) {
        size_t row = random_at(REPLACED, index) % rows;
        retract(input, index, added_by[row]);
        added_by[row] = index + 1;
        input->ids[index + 1] = input->ids[index];
        input->vals.integers[index + 1] = uniform_val(index + 1);
    }
    free(added_by);
    input->probe_ids = allocate(input->count, sizeof *input->probe_ids);
    for (size_t index = rows; index < input->count; index++)
        input->probe_ids[index] = (uint32_t)(keys - zipf_rank(index, keys));
}

/* Sets the id, the integer value and the diff of each update. */
static void draw_updates(struct live_input *input, enum key_kind kind)
{
    enum live_pattern pattern = input->setup.pattern;
    input->probe_ids = input->ids = allocate(input->count, sizeof *input->ids);
    input->vals.integers = allocate(input->count, sizeof *input->vals.integers);
    if (pattern == LIVE_WINDOW || pattern == LIVE_SKEWED) {
        input->diffs = allocate(input->count, sizeof *input->diffs);
        for (size_t index = 0; index < input->count; index++)
            input->diffs[index] = 1;
    }
    if (pattern == LIVE_WINDOW)
        draw_window(input, kind);
    else if (pattern == LIVE_SKEWED)
        draw_skewed(input, kind);
    else
        for (size_t index = 0; index < input->count; index++)
            add_row(input, index, index, kind);
    for (size_t index = 0; index < input->count; index++)
        if (input->ids[index] >= input->id_count)
            input->id_count = input->ids[index] + (size_t)1;
}

static uint64_t *look_up_ids(const uint64_t *keys, const uint32_t *ids, size_t count)
{
    uint64_t *column = allocate(count, sizeof *column);
    for (size_t index = 0; index < count; index++)
        column[index] = keys[ids[index]];
    return column;
}

/* "user:0012345@mail.exam": as with a host's names, the first 8 bytes tell few keys apart. */
static size_t write_key(char *text, uint64_t number)
{
    char name[64];
    (void)snprintf(name, sizeof name, "user:%07llu@mail.example.org/inbox",
                   (unsigned long long)number);
    size_t size = MIN_KEY_TEXT + random_at(KEY_SIZES, number) % (MAX_KEY_TEXT - MIN_KEY_TEXT + 1);
    size_t least = strcspn(name, "@");
    size = size < least ? least : size;
    memcpy(text, name, size);
    return size;
}

/* A common opening, then random letters. */
static size_t write_val(char *text, uint64_t seed)
{
    static const char opening[] = {'{', '"', 'b', 'o', 'd', 'y', '"', ':', ' ', '"'};
    size_t size = MIN_VAL_TEXT + random_at(VAL_SIZES, seed) % (MAX_VAL_TEXT - MIN_VAL_TEXT + 1);
    for (size_t offset = 0; offset < size; offset += sizeof(uint64_t)) {
        uint64_t letters =
            (random_at(LETTERS, seed + offset) & 0x0f0f0f0f0f0f0f0fU) + 0x6161616161616161U;
        memcpy(text + offset, &letters, sizeof letters);
    }
    memcpy(text, opening, sizeof opening);
    return size;
}

/* Replaces a column of integers with the texts that they stand for, and returns their bytes. */
static char *spell(struct column *column, size_t count, size_t most_bytes, spell_fn *write)
{
    char *bytes = allocate(count, most_bytes);
    column->texts = allocate(count, sizeof *column->texts);
    char *next = bytes;
    for (size_t index = 0; index < count; index++) {
        column->texts[index] = (struct text){next, write(next, column->integers[index])};
        next += column->texts[index].size;
    }
    free(column->integers);
    column->integers = NULL;
    return bytes;
}

void live_input_spell(struct live_input *input, spell_fn *spell_val)
{
    input->setup.text = true;
    input->key_bytes = spell(&input->keys, input->count, MAX_KEY_TEXT, write_key);
    input->val_bytes = spell(&input->vals, input->count, MAX_VAL_TEXT, spell_val);
    input->probes = input->keys;
}

void live_input_make(struct live_input *input, const struct live_setup *setup, double scale,
                     enum key_kind kind)
{
    *input = (struct live_input){.setup = *setup};
    input->setup.keys = scaled(setup->keys, scale, 1);
    input->setup.updates = scaled(setup->updates, scale, setup->round_size);
    input->setup.preload = setup->preload ? scaled(setup->preload, scale, LIVE_ROUND_SIZE) : 0;
    input->count = input->setup.preload + input->setup.updates;
    draw_updates(input, kind);

    /* A text key holds a serial number. */
    bool serial = setup->text && kind != KEYS_ASCENDING;
    uint64_t *keys = keys_of_ids(input->id_count, serial ? KEYS_DENSE : kind);
    input->keys.integers = look_up_ids(keys, input->ids, input->count);
    input->probes = input->keys;
    if (setup->text)
        live_input_spell(input, write_val);
    if (input->probe_ids != input->ids)
        input->probes.integers = look_up_ids(keys, input->probe_ids, input->count);
    free(keys);
}

void live_input_free(struct live_input *input)
{
    if (input->probe_ids != input->ids) {
        free(input->probe_ids);
        free(input->probes.integers);
    }
    free(input->ids);
    free(input->keys.integers);
    free(input->keys.texts);
    free(input->vals.integers);
    free(input->vals.texts);
    free(input->diffs);
    free(input->key_bytes);
    free(input->val_bytes);
}

static struct column column_from(struct column column, size_t first)
{
    return column.texts ? (struct column){.texts = column.texts + first}
                        : (struct column){.integers = column.integers + first};
}

struct live_round live_input_round(const struct live_input *input, uint64_t time, size_t first,
                                   size_t count)
{
    return (struct live_round){
        .time = time,
        .count = count,
        .probes = column_from(input->probes, first),
        .keys = column_from(input->keys, first),
        .vals = column_from(input->vals, first),
        .diffs = input->diffs ? input->diffs + first : NULL,
    };
}
