/* Elias-Fano splits each ascending offset into `width` low bits, which are packed, and a high part,
 * which is unary: row r sets bit r + high. At `at` lie, each padded to 8 bytes:
 *
 *     uint64_t highs[count]      the unary bits
 *     uint16_t marks[marks]      the position of the bit of every 64th row
 *     packed lows
 *
 * where `marks` is rows / 64 + 1, and is stored first as a uint64_t so that a read needs no row
 * count. */
#include "spine/chunk/bitpack.h"

enum {
    WORD_BITS = 64,
    ROWS_PER_MARK = 64
};

void packed_read(uint64_t *out, const void *cells, unsigned bits, uint32_t first, uint32_t count,
                 uint64_t base)
{
    for (uint32_t i = 0; i < count; i++)
        out[i] = base + packed_get(cells, bits, (size_t)first + i);
}

void packed_write(void *cells, unsigned bits, const uint64_t *values, uint32_t count, uint64_t base)
{
    memset(cells, 0, packed_bytes(bits, count));
    char *next = cells;
    uint64_t word = 0;
    unsigned used = 0; /* Under 8 between cells. */
    for (uint32_t i = 0; i < count; i++) {
        word |= ((values[i] - base) & ((UINT64_C(1) << bits) - 1)) << used;
        used += bits;
        memcpy(next, &word, sizeof word);
        next += used / 8;
        word >>= used / 8 * 8;
        used %= 8;
    }
}

struct sections {
    const uint64_t *highs;
    const uint16_t *marks;
    const void *lows;
};

static size_t mark_count(uint32_t rows)
{
    return rows / ROWS_PER_MARK + 1;
}

static size_t marks_at(const struct column *column)
{
    return (1 + (size_t)column->count) * sizeof(uint64_t);
}

static size_t lows_at(const struct column *column, size_t marks)
{
    return marks_at(column) + round_up(marks * sizeof(uint16_t), sizeof(uint64_t));
}

static struct sections sections_of(const struct column *image, const struct column *column)
{
    const uint64_t *words = image_at(image, column->at);
    return (struct sections){words + 1, image_at(image, column->at + marks_at(column)),
                             image_at(image, column->at + lows_at(column, words[0]))};
}

struct column elias_fano_column(uint64_t least, uint64_t greatest, uint32_t count)
{
    uint64_t gap = (greatest - least) / count;
    unsigned low_bits = (unsigned)min_size(gap ? bit_width(gap) - 1 : 0, PACKED_MAX_BITS);
    /* The high parts stay under 2 * count or 256, so positions fit a mark. */
    uint64_t last_bit = ((greatest - least) >> low_bits) + count - 1;
    return (struct column){.base = least,
                           .form = FORM_ELIAS_FANO,
                           .width = (uint8_t)low_bits,
                           .count = (uint16_t)(last_bit / WORD_BITS + 1)};
}

size_t elias_fano_bytes(const struct column *column, uint32_t rows)
{
    return lows_at(column, mark_count(rows)) + packed_bytes(column->width, rows);
}

void elias_fano_write(void *cells, const struct column *column, const uint64_t *values,
                      uint32_t count)
{
    size_t lows = lows_at(column, mark_count(count));
    uint64_t *words = memset(cells, 0, lows);
    uint16_t *marks = (uint16_t *)(void *)((char *)cells + marks_at(column));
    words[0] = mark_count(count);
    for (uint32_t row = 0; row < count; row++) {
        uint64_t bit = ((values[row] - column->base) >> column->width) + row;
        words[1 + bit / WORD_BITS] |= UINT64_C(1) << (bit % WORD_BITS);
        if (row % ROWS_PER_MARK == 0)
            marks[row / ROWS_PER_MARK] = (uint16_t)bit;
    }
    packed_write((char *)cells + lows, column->width, values, count, column->base);
}

/* Returns the word that holds the bit of `row`, with all earlier bits cleared. */
static uint64_t seek_bit(size_t *index, const struct sections *sections, uint32_t row)
{
    unsigned mark = sections->marks[row / ROWS_PER_MARK];
    unsigned skip = row % ROWS_PER_MARK;
    *index = mark / WORD_BITS;
    uint64_t word = sections->highs[*index] & (UINT64_MAX << (mark % WORD_BITS));
    uint64_t counts = running_counts(word);
    while (skip >= counts >> 56) {
        skip -= (unsigned)(counts >> 56);
        word = sections->highs[++*index];
        counts = running_counts(word);
    }
    return word & UINT64_MAX << select_bit(word, counts, skip);
}

void elias_fano_read(uint64_t *out, const struct column *image, const struct column *column,
                     uint32_t first, uint32_t count)
{
    if (count == 0)
        return;
    struct sections sections = sections_of(image, column);
    unsigned low_bits = column->width;
    uint64_t base = column->base;
    size_t index = 0;
    uint64_t word = seek_bit(&index, &sections, first);
    for (uint32_t row = first; row < first + count; row++, word &= word - 1) {
        while (word == 0)
            word = sections.highs[++index];
        uint64_t high = index * WORD_BITS + (unsigned)__builtin_ctzll(word) - row;
        *out++ = base + (high << low_bits) + packed_get(sections.lows, low_bits, row);
    }
}

uint64_t elias_fano_get(const struct column *image, const struct column *column, uint32_t row)
{
    uint64_t value = 0;
    elias_fano_read(&value, image, column, row, 1);
    return value;
}

bool elias_fano_valid(const struct column *image, const struct column *column, uint32_t rows)
{
    if (*(const uint64_t *)image_at(image, column->at) != mark_count(rows))
        return false;
    struct sections sections = sections_of(image, column);
    uint32_t row = 0;
    for (size_t index = 0; index < column->count; index++) {
        for (uint64_t word = sections.highs[index]; word; word &= word - 1, row++) {
            size_t bit = index * WORD_BITS + (unsigned)__builtin_ctzll(word);
            if (row == rows ||
                (row % ROWS_PER_MARK == 0 && sections.marks[row / ROWS_PER_MARK] != bit))
                return false;
        }
    }
    return row == rows;
}
