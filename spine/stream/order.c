/* One sort serves the batcher, merges of any width, and reads, for every kind of key.
 *
 * Each row gets a 32-bit *tag*: its position in the low bits, and above that as many leading bits
 * of its fields as fit, counted from the least value present. Only tags are sorted, eight to a
 * register, by a merge sort that starts from whatever runs it finds. Tags are distinct, so the sort
 * is stable and every kernel gives the same answer.
 *
 * Rows whose tags differ only in position are *tied*. Most ties turn out to be in order already, or
 * equal, which a pass over each field shows without a branch. A group that is not is sorted again
 * in the same way, over its own narrower range. So nothing depends on how keys are spread, and
 * input built to defeat even that ends in a plain comparison sort. */
#include "spine/stream/order.h"

enum {
    INSERTION_ROWS = 6,
    COUNTED_ROWS = 16,
    MAX_TAGGED_ROWS = 1 << 26,
    MAX_NESTING = 24,
    ROWS_PER_RUN = 64, /* Shorter runs than this, on average, are not worth keeping. */
    HEAD_BYTES = 7,
    SAMPLED_TIES = 64,
    PAIRED_TIES = 64,          /* Fewer are mostly chance, and their keys differ. */
    MAX_RANKED_ROWS = 1 << 13, /* A position and a rank must leave room in a tag. */
};

/* How a row compares with the next. Rows that differ only in extra fields are equal, once in order.
 */
enum verdict {
    VERDICT_LESS = -1,
    VERDICT_EQUAL,
    VERDICT_GREATER,
    VERDICT_OLDER
};

/* The fields that order some rows; constant ones are left out. */
struct criteria {
    struct sorter *sorter;
    const struct kernels *kernels;
    struct criterion {
        const uint64_t *ints; /* One of these two. */
        const keel_datum *bytes;
        size_t size; /* See struct cells. */
    } by[FIELD_TIME + KEEL_MAX_TIME_DIMS + EXTRA_FIELDS];
    unsigned count;
    unsigned own_count; /* Without the extra fields. */
};

/* How far some rows are known to agree: in all criteria before `criterion`, and `skip` bytes of it.
 */
struct level {
    unsigned criterion;
    size_t skip;
};

keel_status sorter_reserve(struct sorter *sorter, struct scratch *scratch, size_t rows)
{
    if (rows <= sorter->capacity)
        return KEEL_OK;
    size_t capacity = round_up(max_size(rows, 2 * sorter->capacity), TAG_STEP);
    size_t listed = capacity + TAG_STEP;
    size_t padded = capacity + (capacity / ROWS_PER_RUN + 2) * TAG_STEP + TAG_BLOCK;
    size_t bounds = capacity / TAG_STEP + 2 * TAG_STEP;
    uint64_t *heads =
        scratch_take(scratch, capacity * (sizeof *heads + 1) +
                                  (4 * listed + 2 * padded + bounds) * sizeof(uint32_t));
    if (!heads)
        return KEEL_E_MEMORY;
    uint32_t *next = (uint32_t *)(heads + capacity);
    *sorter = (struct sorter){
        .ahead = sorter->ahead,
        .capacity = capacity,
        .heads = heads,
        .order = next,
        .equal = next + listed,
        .list = next + 2 * listed,
        .tags = next + 3 * listed,
        .runs = {next + 4 * listed, next + 4 * listed + padded},
        .bounds = next + 4 * listed + 2 * padded,
        .verdicts = (int8_t *)(next + 4 * listed + 2 * padded + bounds),
    };
    return KEEL_OK;
}

static uint32_t copy_padded(uint32_t *out, const uint32_t *tags, size_t count, size_t unit)
{
    size_t padded = round_up(count, unit);
    memset(out + padded - unit, 0xff, unit * sizeof *out);
    memcpy(out, tags, count * sizeof *out);
    return (uint32_t)padded;
}

size_t runs_middle(const uint32_t *bounds, size_t first, size_t end)
{
    uint64_t twice_middle = (uint64_t)bounds[first] + bounds[end];
    size_t cut = (first + end) / 2;
    while (cut + 1 < end && (uint64_t)bounds[cut] + bounds[cut + 1] < twice_middle)
        cut++;
    while (cut - 1 > first && (uint64_t)bounds[cut - 1] + bounds[cut] > twice_middle)
        cut--;
    return cut;
}

/* Merges the runs [first, end), which lie in the sorter's first buffer, into buffer `into`. */
static const uint32_t *merge_runs(const struct criteria *criteria, size_t first, size_t end,
                                  size_t into)
{
    const struct sorter *sorter = criteria->sorter;
    const uint32_t *bounds = sorter->bounds;
    uint32_t *out = sorter->runs[into] + bounds[first];
    if (end - first == 1)
        return into == 0 ? out
                         : memcpy(out, sorter->runs[0] + bounds[first],
                                  (bounds[end] - bounds[first]) * sizeof *out);
    size_t cut = runs_middle(bounds, first, end);
    const uint32_t *a = merge_runs(criteria, first, cut, !into);
    const uint32_t *b = merge_runs(criteria, cut, end, !into);
    criteria->kernels->merge(out, a, b, b + (bounds[end] - bounds[cut]), sorter->ahead);
    return out;
}

/* Returns the sorted tags, which may be `tags` itself. */
static const uint32_t *sort_tags(const struct criteria *criteria, const uint32_t *tags,
                                 size_t count)
{
    const struct kernels *kernels = criteria->kernels;
    uint32_t *from = criteria->sorter->runs[0];
    uint32_t *bounds = criteria->sorter->bounds;
    size_t most = count / ROWS_PER_RUN + 1;
    size_t runs = kernels->descents(bounds + 1, tags, count, most) + 1;
    if (runs == 1)
        return tags;
    bounds[0] = 0;
    if (runs <= most + 1) {
        bounds[runs] = (uint32_t)count;
        for (size_t run = 0, start = 0; run < runs; run++) {
            size_t end = bounds[run + 1];
            bounds[run + 1] =
                bounds[run] + copy_padded(from + bounds[run], tags + start, end - start, TAG_STEP);
            start = end;
        }
    } else {
        runs = copy_padded(from, tags, count, TAG_BLOCK) / TAG_STEP;
        kernels->sort_blocks(from, runs * TAG_STEP);
        for (uint32_t run = 1; run <= runs; run++)
            bounds[run] = run * TAG_STEP;
    }
    return merge_runs(criteria, 0, runs, bit_width(runs - 1) % 2);
}

/* The next seven bytes, and then how many are left, up to eight. */
SPECIALISED uint64_t head_of(keel_datum cell, size_t skip)
{
    if (cell.size >= skip + sizeof(uint64_t))
        return (bytes_head(cell, skip) & ~UINT64_C(0xff)) | (HEAD_BYTES + 1);
    return bytes_head(cell, skip) | (cell.size - min_u64(cell.size, skip));
}

/* One integer for each row that sorts as its criterion does. A NULL `order` means the rows as they
 * lie. */
static const uint64_t *heads_of(const struct criteria *criteria, struct level level,
                                const uint32_t *order, size_t count)
{
    const struct criterion *by = &criteria->by[level.criterion];
    uint64_t *heads = criteria->sorter->heads;
    assert(by->ints || by->bytes);
    if (by->ints && !order)
        return by->ints;
    if (by->ints) {
        criteria->kernels->gather(heads, by->ints, order, count, NULL);
        return heads;
    }
    const keel_datum *cells = by->bytes;
    size_t size = by->size;
    if (!order && size >= level.skip + sizeof(uint64_t)) {
#pragma GCC unroll 8
        for (size_t i = 0; i < count; i++)
            heads[i] = head_of(datum_bytes(cells[i].data, size), level.skip);
        return heads;
    }
    for (size_t i = 0; i < count; i++)
        heads[i] = head_of(cells[order ? order[i] : i], level.skip);
    return heads;
}

/* Tags the rows, below any `rank_bits` that their tags already have, and moves `level` past all
 * that tied tags will share. Returns false if the rows are all equal. */
static bool make_tags(uint32_t *tags, struct level *level, const struct criteria *criteria,
                      const uint32_t *order, size_t count, unsigned rank_bits)
{
    unsigned position_bits = bit_width(count - 1);
    unsigned room = 32 - position_bits - rank_bits;
    bool tagged = rank_bits != 0;
    while (room > 0 && level->criterion < criteria->count) {
        bool bytes = criteria->by[level->criterion].bytes != NULL;
        const uint64_t *heads = heads_of(criteria, *level, order, count);
        struct range range = criteria->kernels->range(heads, count, 0);
        unsigned needed = bit_width(range.greatest - range.least);
        /* Bytes that all heads share take up room that later ones could use. */
        size_t shared =
            min_u64((64 - bit_width(range.least ^ range.greatest)) / 8, range.least & 0xff);
        if (bytes && needed != 0 && needed < room + 8 && shared != 0 &&
            (range.greatest & 0xff) > HEAD_BYTES) {
            level->skip += shared;
            continue;
        }
        if (needed != 0) {
            unsigned taken = needed < room ? needed : room;
            room -= taken;
            struct tag_bits bits = {range.least, needed - taken, position_bits + room};
            criteria->kernels->tag(tags, heads, count, bits, !tagged);
            tagged = true;
            if (bytes || taken < needed)
                break;
        }
        if (bytes && (range.least & 0xff) > HEAD_BYTES)
            level->skip += HEAD_BYTES;
        else
            *level = (struct level){level->criterion + 1, 0};
    }
    return tagged;
}

static inline int compare_by(const struct criterion *by, uint32_t a, uint32_t b)
{
    return by->ints ? compare_u64(by->ints[a], by->ints[b])
                    : bytes_compare(by->bytes[a], by->bytes[b]);
}

static inline bool row_less(const struct criteria *criteria, unsigned first, uint32_t a, uint32_t b)
{
    for (unsigned i = first; i < criteria->count; i++) {
        int order = compare_by(&criteria->by[i], a, b);
        if (order != 0)
            return order < 0;
    }
    return false;
}

/* Insertion sort, under a merge sort for many rows. */
static void sort_by_comparing(const struct criteria *criteria, unsigned first, uint32_t *order,
                              size_t count)
{
    if (count <= INSERTION_ROWS) {
        for (size_t i = 1; i < count; i++) {
            uint32_t row = order[i];
            size_t at = i;
            for (; at > 0 && row_less(criteria, first, row, order[at - 1]); at--)
                order[at] = order[at - 1];
            order[at] = row;
        }
        return;
    }
    size_t half = count / 2;
    sort_by_comparing(criteria, first, order, half);
    sort_by_comparing(criteria, first, order + half, count - half);
    uint32_t *left = memcpy(criteria->sorter->runs[0], order, half * sizeof *order);
    for (size_t a = 0, b = half, out = 0; a < half; out++)
        order[out] =
            b < count && row_less(criteria, first, order[b], left[a]) ? order[b++] : left[a++];
}

/* Sorts the positions [first, first + count), whose rows agree up to `level`. */
static void sort_group(const struct criteria *criteria, struct level level, size_t first,
                       size_t count, unsigned nesting)
{
    uint32_t *order = criteria->sorter->order + first;
    uint32_t *tags = criteria->sorter->tags + first;
    if (count <= INSERTION_ROWS || count > MAX_TAGGED_ROWS || nesting > MAX_NESTING) {
        sort_by_comparing(criteria, level.criterion, order, count);
        return;
    }
    if (!make_tags(tags, &level, criteria, order, count, 0))
        return;
    memmove(tags, sort_tags(criteria, tags, count), count * sizeof *tags);
    uint32_t mask = (UINT32_C(1) << bit_width(count - 1)) - 1;
    const uint32_t *before = memcpy(criteria->sorter->runs[0], order, count * sizeof *order);
    for (size_t i = 0; i < count; i++)
        order[i] = before[tags[i] & mask];
    for (size_t start = 0, end = 1; level.criterion < criteria->count && end < count;
         start = end++) {
        while (end < count && (tags[start] ^ tags[end]) <= mask)
            end++;
        if (end - start > 1)
            sort_group(criteria, level, first + start, end - start, nesting + 1);
    }
}

/* Gives a verdict on the ties [first, end), a field at a time. No store's address depends on a
 * comparison, so none holds up the loads after it. */
SPECIALISED bool judge_by(const struct sorter *sorter, struct criterion by, int less, size_t first,
                          size_t end, bool ints)
{
    const uint32_t *order = sorter->order;
    const uint32_t *ties = sorter->equal;
    int8_t *verdicts = sorter->verdicts;
    bool open = false;
    assert(ints ? by.ints != NULL : by.bytes != NULL);
    for (size_t tie = first; tie < end; tie++) {
        uint32_t a = order[ties[tie]];
        uint32_t b = order[ties[tie] + 1];
        int verdict = (int)verdicts[tie];
        if (ints) {
            int next = (by.ints[a] > by.ints[b]) + (less & -(by.ints[a] < by.ints[b]));
            verdict |= next & -(verdict == VERDICT_EQUAL);
        } else if (verdict == VERDICT_EQUAL) {
            int next = bytes_compare(by.bytes[a], by.bytes[b]);
            verdict = (next > 0) - (next < 0);
        }
        verdicts[tie] = (int8_t)verdict;
        open |= verdict == VERDICT_EQUAL;
    }
    return open;
}

/* The same for a key and a value at once, which saves finding each tie's rows again. */
static bool judge_pairs(struct sorter *sorter, const uint64_t *keys, const uint64_t *vals,
                        size_t first, size_t end)
{
    __extension__ typedef unsigned __int128 wide;
    const uint32_t *order = sorter->order;
    const uint32_t *ties = sorter->equal;
    int8_t *verdicts = sorter->verdicts;
#pragma GCC unroll 2
    for (size_t tie = first; tie < end; tie++) {
        const uint32_t *rows = order + ties[tie];
        wide a = (wide)keys[rows[0]] << 64 | vals[rows[0]];
        wide b = (wide)keys[rows[1]] << 64 | vals[rows[1]];
        verdicts[tie] = (int8_t)((a > b) - (a < b));
    }
    sorter->keys_repeat = true;
    return memchr(verdicts + first, VERDICT_EQUAL, end - first) != NULL;
}

static void judge(const struct criteria *criteria, unsigned criterion, size_t first, size_t end)
{
    struct sorter *sorter = criteria->sorter;
    const struct criterion *next = &criteria->by[criterion];
    bool open = true;
    if (end - first >= PAIRED_TIES && criterion + 1 < criteria->own_count && next[0].ints &&
        next[1].ints) {
        open = judge_pairs(sorter, next[0].ints, next[1].ints, first, end);
        criterion += 2;
    } else {
        memset(sorter->verdicts + first, VERDICT_EQUAL, end - first);
    }
    for (; open && criterion < criteria->count; criterion++) {
        struct criterion by = criteria->by[criterion];
        if (criterion >= criteria->own_count)
            open = judge_by(sorter, by, VERDICT_OLDER, first, end, true);
        else if (by.ints)
            open = judge_by(sorter, by, VERDICT_LESS, first, end, true);
        else
            open = judge_by(sorter, by, VERDICT_LESS, first, end, false);
        sorter->keys_repeat |= open;
    }
}

/* `sorter->equal` lists `count` ties; leaves in it only those that are equal once all is in order.
 */
static size_t resolve_ties(const struct criteria *criteria, struct level level, size_t count)
{
    struct sorter *sorter = criteria->sorter;
    uint32_t *ties = sorter->equal;
    int8_t *verdicts = sorter->verdicts;
    judge(criteria, level.criterion, 0, count);
    const int8_t *wrong = NULL;
    for (size_t end = 0; (wrong = memchr(verdicts + end, VERDICT_GREATER, count - end));) {
        size_t start = (size_t)(wrong - verdicts);
        for (end = start + 1; end < count && ties[end] == ties[end - 1] + 1;)
            end++;
        while (start > 0 && ties[start - 1] + 1 == ties[start])
            start--;
        sort_group(criteria, level, ties[start], end - start + 1, 1);
        judge(criteria, level.criterion, start, end);
    }
    for (size_t i = 0; criteria->count > criteria->own_count && i < count; i++)
        if (verdicts[i] == VERDICT_OLDER)
            verdicts[i] = VERDICT_EQUAL;
    size_t equal = criteria->kernels->list_zero_flags(sorter->list, verdicts, count);
    if (equal != count)
        order_keep(ties, sorter->list, equal);
    return equal;
}

static size_t order_by_tags(const struct criteria *criteria, size_t count)
{
    struct sorter *sorter = criteria->sorter;
    return criteria->kernels->untag(sorter->order, sorter->equal,
                                    sort_tags(criteria, sorter->tags, count), count,
                                    bit_width(count - 1));
}

/* Whether most rows are tied and, judging by some, in groups that are out of order. */
static bool ties_are_tangled(const struct criteria *criteria, struct level level, size_t ties,
                             size_t count)
{
    if (ties < SAMPLED_TIES || ties < count / 4 || level.criterion + 1 >= criteria->count ||
        count > MAX_RANKED_ROWS)
        return false;
    size_t first = (ties - SAMPLED_TIES) / 2;
    judge(criteria, level.criterion, first, first + SAMPLED_TIES);
    size_t wrong = 0;
    for (size_t tie = first; tie < first + SAMPLED_TIES; tie++)
        wrong += criteria->sorter->verdicts[tie] == VERDICT_GREATER;
    return wrong >= SAMPLED_TIES / 16;
}

/* That is what many values for each key look like. Rather than sort each group, this puts the rank
 * of each row's key in its tag, which leaves room for its value, and sorts all the tags again. */
static size_t untangle(const struct criteria *criteria, struct level *level, size_t ties,
                       size_t count)
{
    struct sorter *sorter = criteria->sorter;
    struct criteria leading = *criteria;
    leading.count = leading.own_count = level->criterion + 1;
    size_t equal = resolve_ties(&leading, *level, ties);
    int8_t *ends_rank = memset(sorter->verdicts, 1, count);
    for (size_t i = 0; i < equal; i++)
        ends_rank[sorter->equal[i]] = 0;
    unsigned rank_bits = bit_width(count - equal);
    assert(rank_bits != 0);
    const uint32_t *order = sorter->order;
    uint32_t *tags = sorter->tags;
    uint32_t rank = 0;
    for (size_t i = 0; i < count; i++) {
        tags[order[i]] = rank << (32 - rank_bits) | order[i];
        rank += ends_rank[i] != 0;
    }
    *level = (struct level){leading.count, 0};
    make_tags(tags, level, criteria, NULL, count, rank_bits);
    return order_by_tags(criteria, count);
}

/* For a few rows: each goes after as many as have lesser keys. Fails if two keys are equal. */
static bool order_by_counting(uint32_t *order, const uint64_t *keys, size_t count)
{
    uint32_t taken = 0;
    for (uint32_t row = 0; row < count; row++) {
        uint32_t lesser = 0;
#pragma GCC unroll 4
        for (size_t other = 0; other < count; other++)
            lesser += keys[other] < keys[row];
        order[lesser] = row;
        taken |= 1U << lesser;
    }
    return taken + 1 == 1U << count;
}

static void add_criteria(struct criteria *criteria, const struct rows *rows, unsigned first,
                         unsigned end)
{
    for (unsigned field = first; field < end; field++) {
        const struct cells *cells = &rows->field[field];
        if (shape_is_bytes(rows->shape, field))
            criteria->by[criteria->count++] =
                (struct criterion){.bytes = cells->bytes, .size = cells->size};
        else if (!cells->constant)
            criteria->by[criteria->count++] = (struct criterion){.ints = cells->ints};
    }
}

void sorter_order(struct sorter *sorter, const struct rows *rows)
{
    const struct shape *shape = rows->shape;
    const struct cells *keys = &rows->field[FIELD_KEY];
    struct criteria criteria;
    criteria.sorter = sorter;
    criteria.kernels = shape->kernels;
    criteria.count = 0;
    add_criteria(&criteria, rows, 0, shape->first_diff);
    criteria.own_count = criteria.count; /* Tags stop here, so that equal rows always tie. */

    size_t count = rows->count;
    if (count <= COUNTED_ROWS && criteria.count != 0 && criteria.by[0].ints &&
        order_by_counting(sorter->order, criteria.by[0].ints, count)) {
        sorter->keys_repeat = keys->constant;
        sorter->equal_count = 0;
        return;
    }
    struct level level = {0, shape_is_bytes(shape, FIELD_KEY) ? rows->shared_key_bytes : 0};
    size_t ties = count - 1;
    if (count > INSERTION_ROWS && count <= MAX_TAGGED_ROWS &&
        make_tags(sorter->tags, &level, &criteria, NULL, count, 0)) {
        ties = sorter->tie_count = order_by_tags(&criteria, count);
        if (ties_are_tangled(&criteria, level, ties, count))
            ties = untangle(&criteria, &level, ties, count);
    } else {
        for (uint32_t i = 0; i < count; i++)
            sorter->order[i] = sorter->equal[i] = i;
    }
    add_criteria(&criteria, rows, shape->fields, rows->fields);
    sorter->keys_repeat = level.criterion != 0 || keys->constant;
    sorter->equal_count =
        ties != 0 && level.criterion < criteria.count ? resolve_ties(&criteria, level, ties) : ties;
}
