/* Each kernel of each set that this processor runs, against the plainest code that does its job. */
#include "spine/kernels/dispatch.h"
#include "spine/kernels/filter.h"
#include "tests/support/fixture/fixture.h"

enum {
    MOST = 1600,
    ROOM = MOST + 2 * TAG_BLOCK
};

struct trial {
    const struct kernels *kernels;
    struct rng rng;
    size_t count;
    uint64_t values[ROOM];
};

/* Counts on both sides of every vector width, and values from all equal to all different. */
static void for_each_trial(void (*check)(struct trial *trial))
{
    const struct kernels *sets[] = {&kernels_scalar, kernels_best()};
    for (uint64_t seed = 0; seed < 600; seed++) {
        static struct trial trial;
        trial = (struct trial){sets[seed % 2], .rng = {seed / 2}};
        trial.count = seed < 300 ? seed / 2 + 1 : rng_between(&trial.rng, 1, MOST);
        uint64_t mask = UINT64_MAX >> (rng_one_in(&trial.rng, 2) ? rng_between(&trial.rng, 60, 63)
                                                                 : rng_below(&trial.rng, 2) * 20);
        for (size_t i = 0; i < ROOM; i++)
            trial.values[i] = rng_next(&trial.rng) & mask;
        check(&trial);
    }
}

static int compare_values(const void *a, const void *b)
{
    return compare_u64(*(const uint64_t *)a, *(const uint64_t *)b);
}

static int compare_tags(const void *a, const void *b)
{
    return compare_u64(*(const uint32_t *)a, *(const uint32_t *)b);
}

static void check_columns(struct trial *t)
{
    uint64_t out[ROOM];
    uint64_t cells[ROOM];
    uint32_t order[ROOM];
    for (unsigned width = 1; width <= 8; width *= 2) {
        t->kernels->narrow(cells, t->values, t->count, width, 5);
        t->kernels->widen(out, cells, t->count, width, 7);
        for (size_t i = 0; i < t->count; i++)
            assert_int_equal(out[i], ((t->values[i] - 5) & UINT64_MAX >> (64 - 8 * width)) + 7);
    }
    for (size_t i = 0; i < t->count; i++)
        order[i] = (uint32_t)rng_below(&t->rng, t->count);
    t->kernels->gather(out, t->values, order, t->count, NULL);
    t->kernels->raise(out, t->count, t->values[0]);
    t->kernels->fill(cells, t->count, t->values[1]);
    for (size_t i = 0; i < t->count; i++) {
        assert_int_equal(out[i], max_u64(t->values[order[i]], t->values[0]));
        assert_int_equal(cells[i], t->values[1]);
    }
}

static void check_counts(struct trial *t)
{
    uint64_t flip = rng_one_in(&t->rng, 2) ? SIGN_BIT : 0;
    struct range range = {UINT64_MAX, 0};
    size_t repeats = 0;
    size_t negative = 0;
    for (size_t i = 0; i < t->count; i++) {
        range = (struct range){min_u64(range.least, t->values[i] ^ flip),
                               max_u64(range.greatest, t->values[i] ^ flip)};
        repeats += i != 0 && t->values[i] == t->values[i - 1];
        negative += (int64_t)t->values[i] < 0;
    }
    assert_int_equal(t->kernels->range(t->values, t->count, flip).least, range.least ^ flip);
    assert_int_equal(t->kernels->range(t->values, t->count, flip).greatest, range.greatest ^ flip);
    assert_int_equal(t->kernels->count_repeats(t->values, t->count), repeats);
    assert_int_equal(t->kernels->count_negative(t->values, t->count), negative);
}

static void assert_listed(const uint32_t *list, size_t found, const bool *wanted, size_t count)
{
    size_t next = 0;
    for (size_t i = 0; i < count; i++)
        if (wanted[i])
            assert_int_equal(list[next++], i);
    assert_int_equal(found, next);
}

static void check_lists(struct trial *t)
{
    uint32_t list[ROOM];
    uint32_t tags[ROOM];
    int8_t flags[ROOM];
    bool nonzero[ROOM] = {0}, zero[ROOM] = {0}, changes[ROOM] = {0}, descends[ROOM] = {0};
    for (size_t i = 0; i < t->count; i++) {
        flags[i] = (int8_t)t->values[i];
        tags[i] = (uint32_t)(t->values[i] << 11 | i);
        nonzero[i] = t->values[i] != 0;
        zero[i] = flags[i] == 0;
        changes[i] = i == 0 || t->values[i] != t->values[i - 1];
        descends[i] = i != 0 && tags[i] < tags[i - 1];
    }
    assert_listed(list, t->kernels->list_nonzero(list, t->values, t->count), nonzero, t->count);
    assert_listed(list, t->kernels->list_zero_flags(list, flags, t->count), zero, t->count);
    assert_listed(list, t->kernels->list_changes(list, t->values, t->count), changes, t->count);
    assert_listed(list, t->kernels->descents(list, tags, t->count, t->count), descends, t->count);
}

static void check_hashes(struct trial *t)
{
    enum {
        WORDS = 613
    };
    uint32_t filter[WORDS] = {0};
    uint32_t wanted[WORDS] = {0};
    uint32_t words[ROOM];
    t->kernels->filter(filter, WORDS, t->values, t->count, NULL);
    t->kernels->bucket_words(words, WORDS, t->values, t->count);
    for (size_t i = 0; i < t->count; i++) {
        uint32_t hash = filter_hash_int(t->values[i]);
        wanted[filter_word(hash, WORDS)] |= filter_bits(hash);
        assert_int_equal(words[i], bucket_word(hash, WORDS));
    }
    assert_memory_equal(filter, wanted, sizeof filter);

    uint32_t hashes[ROOM], bits[ROOM], list[ROOM];
    bool admitted[ROOM] = {0};
    uint64_t needles[ROOM];
    t->kernels->hash(hashes, bits, needles, t->values, t->count);
    for (size_t word = 0; word < WORDS; word++)
        filter[word] &= ~(1U << rng_below(&t->rng, 32));
    for (size_t i = 0; i < t->count; i++) {
        uint32_t hash = filter_hash_int(t->values[i]);
        assert_int_equal(hashes[i], hash);
        assert_int_equal(bits[i], filter_bits(hash));
        assert_int_equal(needles[i], bucket_tag(hash) * UINT64_C(0x010101010101) |
                                         (uint64_t)bucket_spill_bit(hash) << 56);
        admitted[i] = filter_admits(&filter[filter_word(hash, WORDS)], hash);
    }
    assert_listed(list, t->kernels->list_admitted(list, filter, WORDS, hashes, bits, t->count),
                  admitted, t->count);
}

static void check_tags(struct trial *t)
{
    uint32_t tags[ROOM], wanted[ROOM], merged[ROOM], order[ROOM], ties[ROOM];
    size_t padded = round_up(t->count, TAG_BLOCK);
    memset(tags, 0xff, sizeof tags);
    memset(wanted, 0xff, sizeof wanted);
    t->kernels->tag(tags, t->values, t->count, (struct tag_bits){0, 1, 11}, true);
    for (uint32_t i = 0; i < t->count; i++)
        wanted[i] = (uint32_t)(t->values[i] >> 1) << 11 | i;
    assert_memory_equal(tags, wanted, sizeof tags);

    t->kernels->sort_blocks(tags, padded);
    for (size_t first = 0; first < padded; first += TAG_STEP)
        for (size_t i = first + 1; i < first + TAG_STEP; i++)
            assert_at_most(tags[i - 1], tags[i]);
    size_t cut = TAG_STEP * rng_between(&t->rng, 1, padded / TAG_STEP - 1);
    qsort(tags, cut, sizeof *tags, compare_tags);
    qsort(tags + cut, padded - cut, sizeof *tags, compare_tags);
    t->kernels->merge(merged, tags, tags + cut, tags + padded, NULL);
    qsort(wanted, padded, sizeof *wanted, compare_tags);
    assert_memory_equal(merged, wanted, padded * sizeof *merged);

    bool tied[ROOM] = {0};
    size_t found = t->kernels->untag(order, ties, merged, t->count, 11);
    for (size_t i = 0; i < t->count; i++) {
        assert_int_equal(order[i], merged[i] % 2048);
        tied[i] = i + 1 < t->count && merged[i] >> 11 == merged[i + 1] >> 11;
    }
    assert_listed(ties, found, tied, t->count);
}

static int compare_pairs(const void *a, const void *b)
{
    int order = compare_values(a, b);
    return order != 0 ? order : compare_values((const uint64_t *)a + 1, (const uint64_t *)b + 1);
}

static void check_pairs(struct trial *t)
{
    if (t->count < 2)
        return;
    uint64_t rows[ROOM][2] = {0}, keys[2][ROOM], vals[2][ROOM];
    size_t cut = rng_between(&t->rng, 1, t->count - 1);
    uint64_t kinds = rng_between(&t->rng, 1, t->count);
    for (size_t i = 0; i < t->count; i++) {
        rows[i][0] = t->values[rng_below(&t->rng, kinds)];
        rows[i][1] = t->values[rng_below(&t->rng, 4)];
    }
    if (rng_one_in(&t->rng, 4)) /* So that one input ends before the other begins. */
        qsort(rows, t->count, sizeof *rows, compare_pairs);
    qsort(rows, cut, sizeof *rows, compare_pairs);
    qsort(rows + cut, t->count - cut, sizeof *rows, compare_pairs);
    for (size_t i = 0; i < t->count; i++) {
        keys[0][i] = rows[i][0];
        vals[0][i] = rows[i][1];
    }
    struct cells_out out = {keys[1], vals[1]};
    t->kernels->merge_pairs(out, (struct cells_out){keys[0], vals[0]}, cut, t->count, NULL);
    qsort(rows, t->count, sizeof *rows, compare_pairs);
    bool equal[ROOM] = {0};
    for (size_t i = 0; i < t->count; i++) {
        assert_int_equal(out.keys[i], rows[i][0]);
        assert_int_equal(out.vals[i], rows[i][1]);
        equal[i] = i + 1 < t->count && compare_pairs(rows[i], rows[i + 1]) == 0;
    }
    uint32_t list[ROOM];
    assert_listed(list, t->kernels->list_equal_pairs(list, out, t->count), equal, t->count);
}

/* The columns end where the kernel must stop, so a sanitizer sees any step past that. */
static void check_disordered_pairs(struct trial *t)
{
    if (t->count < 2)
        return;
    uint64_t *columns[4];
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        columns[i] = heap_zeroed(t->count + (i < 2 ? PAIR_LANE_ROWS : 0), sizeof(uint64_t));
    for (size_t i = 0; i < t->count + PAIR_LANE_ROWS; i++) {
        columns[0][i] = t->values[i];
        columns[1][i] = t->values[i] | 1;
    }
    t->kernels->merge_pairs((struct cells_out){columns[2], columns[3]},
                            (struct cells_out){columns[0], columns[1]},
                            rng_between(&t->rng, 1, t->count - 1), t->count, NULL);
    for (size_t i = 0; i < t->count; i++)
        assert_int_equal(columns[3][i], columns[2][i] | 1);
    for (size_t i = 0; i < COUNT_OF(columns); i++)
        free(columns[i]);
}

static void check_two_way(struct trial *t)
{
    uint64_t other[ROOM], a_vals[ROOM] = {0}, b_vals[ROOM] = {0}, keys[ROOM], vals[ROOM];
    for (size_t i = 0; i < t->count; i++) {
        other[i] = t->values[rng_below(&t->rng, ROOM)];
        a_vals[i] = i;
        b_vals[i] = ~i;
    }
    qsort(t->values, t->count, sizeof *other, compare_values);
    qsort(other, t->count, sizeof *other, compare_values);
    bool with_vals = rng_one_in(&t->rng, 2);
    size_t from_a = t->kernels->merge_two_way(
        (struct cells_out){keys, with_vals ? vals : NULL},
        (struct cells_in){t->values, with_vals ? a_vals : NULL, t->count},
        (struct cells_in){other, with_vals ? b_vals : NULL, t->count}, t->count);
    size_t a = 0;
    for (size_t row = 0, b = 0; row < t->count; row++) {
        bool takes_a = t->values[a] <= other[b];
        assert_int_equal(keys[row], takes_a ? t->values[a] : other[b]);
        uint64_t val = takes_a ? a_vals[a++] : b_vals[b++];
        assert_true(!with_vals || vals[row] == val);
    }
    assert_int_equal(from_a, a);
}

#define KERNEL_TEST(name)                                                                          \
    static void name(void **state)                                                                 \
    {                                                                                              \
        (void)state;                                                                               \
        for_each_trial(check_##name);                                                              \
    }

KERNEL_TEST(columns)
KERNEL_TEST(counts)
KERNEL_TEST(lists)
KERNEL_TEST(hashes)
KERNEL_TEST(tags)
KERNEL_TEST(pairs)
KERNEL_TEST(disordered_pairs)
KERNEL_TEST(two_way)

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(columns),          cmocka_unit_test(counts),  cmocka_unit_test(lists),
        cmocka_unit_test(hashes),           cmocka_unit_test(tags),    cmocka_unit_test(pairs),
        cmocka_unit_test(disordered_pairs), cmocka_unit_test(two_way),
    };
    return run_tests_named(tests);
}
