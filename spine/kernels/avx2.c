/* Tags are sorted by bitonic networks, eight to a register. */
#include "spine/kernels/avx2.h"

#ifdef __x86_64__

#define TARGET __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define KERNEL TARGET static inline
#define CONDITIONAL_MOVES
#include "spine/kernels/loops.h"
#include "spine/kernels/pairs_loop.h"
#include "spine/kernels/two_way_loop.h"

#include <immintrin.h>

enum {
    LANES = 8
};

/* Sixteen tags. */
struct two {
    __m256i low;
    __m256i high;
};

/* TAG_STEP tags. */
struct step {
    struct two low;
    struct two high;
};

TARGET SPECIALISED __m256i load(const void *from)
{
    return _mm256_loadu_si256(from);
}

TARGET SPECIALISED struct two load_two(const uint32_t *tags)
{
    return (struct two){load(tags), load(tags + LANES)};
}

TARGET SPECIALISED void store_two(uint32_t *tags, struct two two)
{
    _mm256_storeu_si256((void *)tags, two.low);
    _mm256_storeu_si256((void *)(tags + LANES), two.high);
}

TARGET SPECIALISED struct two exchange(__m256i a, __m256i b)
{
    return (struct two){_mm256_min_epu32(a, b), _mm256_max_epu32(a, b)};
}

TARGET SPECIALISED __m256i reverse(__m256i tags)
{
    return _mm256_permutevar8x32_epi32(tags, _mm256_setr_epi32(7, 6, 5, 4, 3, 2, 1, 0));
}

/* Three ways to interleave two registers: by halves, by pairs of tags, and by single tags. */
TARGET SPECIALISED struct two interleave_halves(__m256i a, __m256i b)
{
    return (struct two){_mm256_permute2x128_si256(a, b, 0x20),
                        _mm256_permute2x128_si256(a, b, 0x31)};
}

TARGET SPECIALISED struct two interleave_pairs(__m256i a, __m256i b)
{
    return (struct two){_mm256_unpacklo_epi64(a, b), _mm256_unpackhi_epi64(a, b)};
}

TARGET SPECIALISED struct two interleave_singles(__m256i a, __m256i b)
{
    return (struct two){_mm256_unpacklo_epi32(a, b), _mm256_unpackhi_epi32(a, b)};
}

/* Sorts the bitonic sequence `a` then `b`. Each interleaving brings the tags of the next stage, at
 * distance 4, 2 and then 1, into the same lane of the two registers. */
TARGET SPECIALISED struct two sort_bitonic(__m256i a, __m256i b)
{
    struct two s = exchange(a, b);
    s = interleave_halves(s.low, s.high);
    s = exchange(s.low, s.high);
    s = interleave_singles(s.low, s.high);
    s = exchange(s.low, s.high);
    s = interleave_singles(s.low, s.high);
    s = exchange(s.low, s.high);
    s = interleave_singles(s.low, s.high);
    return interleave_halves(s.low, s.high);
}

TARGET SPECIALISED struct step load_step(const uint32_t *tags)
{
    return (struct step){load_two(tags), load_two(tags + 2 * LANES)};
}

TARGET SPECIALISED void store_step(uint32_t *tags, struct step step)
{
    store_two(tags, step.low);
    store_two(tags + 2 * LANES, step.high);
}

/* Sorts the bitonic sequence of four registers. */
TARGET SPECIALISED struct step sort_bitonic_step(__m256i a, __m256i b, __m256i c, __m256i d)
{
    struct two front = exchange(a, c);
    struct two back = exchange(b, d);
    return (struct step){sort_bitonic(front.low, back.low), sort_bitonic(front.high, back.high)};
}

/* Stores the lesser half of two sorted steps, and returns the rest. A step is this wide so that
 * there is other work to do during each shuffle. */
TARGET SPECIALISED struct step merge_steps(uint32_t *out, struct step kept, struct step next)
{
    struct two a = exchange(kept.low.low, reverse(next.high.high));
    struct two b = exchange(kept.low.high, reverse(next.high.low));
    struct two c = exchange(kept.high.low, reverse(next.low.high));
    struct two d = exchange(kept.high.high, reverse(next.low.low));
    store_step(out, sort_bitonic_step(a.low, b.low, c.low, d.low));
    return sort_bitonic_step(a.high, b.high, c.high, d.high);
}

/* The next step comes from the run whose next tag is less, which takes no branch. */
KERNEL void merge(uint32_t *out, const uint32_t *a, const uint32_t *b, const uint32_t *end,
                  struct lookahead *ahead)
{
    const uint32_t *a_end = b;
    struct step kept = merge_steps(out, load_step(a), load_step(b));
    a += TAG_STEP;
    b += TAG_STEP;
    out += TAG_STEP;
    for (; a < a_end && b < end; out += TAG_STEP) {
        size_t from_a = (size_t)0 - (*a < *b);
        const uint32_t *next = b - ((size_t)(b - a) & from_a);
        a += TAG_STEP & from_a;
        b += TAG_STEP & ~from_a;
        lookahead_step(ahead);
        kept = merge_steps(out, kept, load_step(next));
    }
    const uint32_t *rest_end = a < a_end ? a_end : end;
    for (const uint32_t *rest = a < a_end ? a : b; rest < rest_end; rest += TAG_STEP) {
        kept = merge_steps(out, kept, load_step(rest));
        out += TAG_STEP;
    }
    store_step(out, kept);
}

/* Applies one kind of interleaving to the registers `distance` apart. */
TARGET SPECIALISED void interleave_all(__m256i *rows, size_t distance, unsigned kind)
{
#pragma GCC unroll 8
    for (size_t i = 0; i < LANES; i++) {
        if (i & distance)
            continue;
        __m256i a = rows[i];
        __m256i b = rows[i + distance];
        struct two s = kind == 1 ? interleave_singles(a, b)
                                 : (kind == 2 ? interleave_pairs(a, b) : interleave_halves(a, b));
        rows[i] = s.low;
        rows[i + distance] = s.high;
    }
}

/* Sorts the eight columns of a block, transposes it, and merges its rows in fours. */
KERNEL void sort_blocks(uint32_t *tags, size_t count)
{
    static const uint8_t network[][2] = {{0, 2}, {1, 3}, {4, 6}, {5, 7}, {0, 4}, {1, 5}, {2, 6},
                                         {3, 7}, {0, 1}, {2, 3}, {4, 5}, {6, 7}, {2, 4}, {3, 5},
                                         {1, 4}, {3, 6}, {1, 2}, {3, 4}, {5, 6}};
    for (uint32_t *block = tags; block < tags + count; block += TAG_BLOCK) {
        __m256i rows[LANES];
#pragma GCC unroll 8
        for (size_t i = 0; i < LANES; i++)
            rows[i] = load(block + i * LANES);
#pragma GCC unroll 19
        for (size_t i = 0; i < COUNT_OF(network); i++) {
            struct two s = exchange(rows[network[i][0]], rows[network[i][1]]);
            rows[network[i][0]] = s.low;
            rows[network[i][1]] = s.high;
        }
        interleave_all(rows, 1, 1);
        interleave_all(rows, 2, 2);
        interleave_all(rows, 4, 4);
#pragma GCC unroll 2
        for (size_t i = 0; i < LANES; i += 4) {
            struct two a = sort_bitonic(rows[i], reverse(rows[i + 1]));
            struct two b = sort_bitonic(rows[i + 2], reverse(rows[i + 3]));
            store_step(block + i * LANES,
                       sort_bitonic_step(a.low, a.high, reverse(b.high), reverse(b.low)));
        }
    }
}

/* One bit for each lane where a <= b. */
TARGET SPECIALISED unsigned lanes_at_most(__m256i a, __m256i b)
{
    __m256i same = _mm256_cmpeq_epi32(_mm256_min_epu32(a, b), a);
    return (unsigned)_mm256_movemask_ps(_mm256_castsi256_ps(same));
}

/* Lists `first + lane` for each of eight `lanes`, writing eight entries whatever their number. */
TARGET SPECIALISED size_t list_lanes(uint32_t *list, size_t first, unsigned lanes)
{
    /* Entry n has the positions of n's bits, one in each byte. A lower bit goes in front. */
#define LANES_0(bytes) (bytes), (bytes) << 8
#define LANES_1(bytes) LANES_0(bytes), LANES_0((bytes) << 8 | 1)
#define LANES_2(bytes) LANES_1(bytes), LANES_1((bytes) << 8 | 2)
#define LANES_3(bytes) LANES_2(bytes), LANES_2((bytes) << 8 | 3)
#define LANES_4(bytes) LANES_3(bytes), LANES_3((bytes) << 8 | 4)
#define LANES_5(bytes) LANES_4(bytes), LANES_4((bytes) << 8 | 5)
#define LANES_6(bytes) LANES_5(bytes), LANES_5((bytes) << 8 | 6)
    static const uint64_t positions[256] = {LANES_6(UINT64_C(0)), LANES_6(UINT64_C(7))};
    __m256i found = _mm256_cvtepu8_epi32(_mm_loadl_epi64((const void *)&positions[lanes & 255]));
    _mm256_storeu_si256((void *)list, _mm256_add_epi32(found, _mm256_set1_epi32((int)first)));
    return (size_t)__builtin_popcount(lanes & 255);
}

/* The same for 32 lanes. */
TARGET SPECIALISED size_t list_word(uint32_t *list, size_t first, uint32_t lanes)
{
    size_t found = 0;
#pragma GCC unroll 4
    for (unsigned at = 0; at < 4 * LANES; at += LANES)
        found += list_lanes(list + found, first + at, lanes >> at);
    return found;
}

/* The same as list_word(), where there is usually at most one. */
TARGET SPECIALISED size_t list_sparse_word(uint32_t *list, size_t first, uint32_t lanes)
{
    if ((lanes & (lanes - 1)) != 0)
        return list_word(list, first, lanes);
    *list = (uint32_t)first + _tzcnt_u32(lanes);
    return lanes != 0;
}

KERNEL size_t list_nonzero(uint32_t *list, const uint64_t *values, size_t count)
{
    size_t found = 0;
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        uint32_t zeros = 0;
#pragma GCC unroll 8
        for (unsigned at = 0; at < 4 * LANES; at += 4) {
            __m256i zero = _mm256_cmpeq_epi64(load(values + i + at), _mm256_setzero_si256());
            zeros |= (uint32_t)_mm256_movemask_pd(_mm256_castsi256_pd(zero)) << at;
        }
        found += list_word(list + found, i, ~zeros);
    }
    return nonzero_from(list, found, values, i, count);
}

KERNEL size_t list_zero_flags(uint32_t *list, const int8_t *flags, size_t count)
{
    size_t found = 0;
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        __m256i zero = _mm256_cmpeq_epi8(load(flags + i), _mm256_setzero_si256());
        found += list_word(list + found, i, (uint32_t)_mm256_movemask_epi8(zero));
    }
    return zero_flags_from(list, found, flags, i, count);
}

KERNEL size_t list_changes(uint32_t *list, const uint64_t *values, size_t count)
{
    list[0] = 0;
    size_t found = 1;
    size_t i = 1;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        uint32_t repeats = 0;
#pragma GCC unroll 8
        for (unsigned at = 0; at < 4 * LANES; at += 4) {
            __m256i same = _mm256_cmpeq_epi64(load(values + i + at), load(values + i + at - 1));
            repeats |= (uint32_t)_mm256_movemask_pd(_mm256_castsi256_pd(same)) << at;
        }
        found += list_word(list + found, i, ~repeats);
    }
    return changes_from(list, found, values, i, count);
}

KERNEL size_t list_equal_pairs(uint32_t *list, struct cells_out pairs, size_t count)
{
    size_t found = 0;
    size_t i = 0;
    for (; i + 4 * LANES < count; i += 4 * LANES) {
        uint32_t equal = 0;
#pragma GCC unroll 8
        for (unsigned at = 0; at < 4 * LANES; at += 4) {
            const uint64_t *keys = pairs.keys + i + at;
            const uint64_t *vals = pairs.vals + i + at;
            __m256i same = _mm256_and_si256(_mm256_cmpeq_epi64(load(keys), load(keys + 1)),
                                            _mm256_cmpeq_epi64(load(vals), load(vals + 1)));
            equal |= (uint32_t)_mm256_movemask_pd(_mm256_castsi256_pd(same)) << at;
        }
        if (equal != 0)
            found += list_word(list + found, i, equal);
    }
    return equal_pairs_from(list, found, pairs, i, count);
}

KERNEL size_t descents(uint32_t *list, const uint32_t *tags, size_t count, size_t most)
{
    size_t found = 0;
    size_t i = 1;
    for (; i + 4 * LANES <= count && found <= most; i += 4 * LANES) {
        __m256i rising = _mm256_set1_epi32(-1);
#pragma GCC unroll 4
        for (size_t at = i; at < i + 4 * LANES; at += LANES) {
            __m256i here = load(tags + at);
            rising = _mm256_and_si256(
                rising, _mm256_cmpeq_epi32(_mm256_max_epu32(here, load(tags + at - 1)), here));
        }
        if (_mm256_movemask_epi8(rising) == -1)
            continue;
        for (size_t at = i; at < i + 4 * LANES && found <= most; at += LANES)
            found +=
                list_lanes(list + found, at, lanes_at_most(load(tags + at), load(tags + at - 1)));
    }
    return descents_from(list, found, tags, i, count, most);
}

KERNEL size_t untag(uint32_t *order, uint32_t *ties, const uint32_t *tags, size_t count,
                    unsigned position_bits)
{
    __m256i mask = _mm256_set1_epi32((int)((UINT32_C(1) << position_bits) - 1));
    size_t found = 0;
    size_t i = 0;
    for (; i + 4 * LANES < count; i += 4 * LANES) {
        uint32_t lanes = 0;
#pragma GCC unroll 4
        for (unsigned at = 0; at < 4 * LANES; at += LANES) {
            __m256i here = load(tags + i + at);
            _mm256_storeu_si256((void *)(order + i + at), _mm256_and_si256(here, mask));
            lanes |= lanes_at_most(_mm256_xor_si256(here, load(tags + i + at + 1)), mask) << at;
        }
        found += list_sparse_word(ties + found, i, lanes);
    }
    return untag_from(order, ties, found, tags, i, count, position_bits);
}

/* AVX2 compares only signed 64-bit lanes, and slowly, so four chains run side by side. */
KERNEL struct range range(const uint64_t *values, size_t count, uint64_t flip)
{
    enum {
        CHAINS = 4,
        STEP = 4 * CHAINS
    };
    if (count < 2 * STEP)
        return loop_range(values, count, flip);
    __m256i bias = _mm256_set1_epi64x((long long)(flip ^ SIGN_BIT));
    __m256i bounds[2 * CHAINS]; /* The least, then the greatest. */
    for (size_t c = 0; c < CHAINS; c++)
        bounds[c] = bounds[CHAINS + c] =
            _mm256_xor_si256(load(values + count - STEP + 4 * c), bias);
    for (size_t i = 0; i + STEP <= count; i += STEP) {
#pragma GCC unroll 4
        for (size_t c = 0; c < CHAINS; c++) {
            __m256i next = _mm256_xor_si256(load(values + i + 4 * c), bias);
            __m256i *greatest = &bounds[CHAINS + c];
            bounds[c] = _mm256_blendv_epi8(bounds[c], next, _mm256_cmpgt_epi64(bounds[c], next));
            *greatest = _mm256_blendv_epi8(*greatest, next, _mm256_cmpgt_epi64(next, *greatest));
        }
    }
    uint64_t finalists[2 * STEP];
    for (size_t c = 0; c < 2 * CHAINS; c++)
        _mm256_storeu_si256((void *)(finalists + 4 * c), _mm256_xor_si256(bounds[c], bias));
    return loop_range(finalists, 2 * STEP, flip);
}

TARGET SPECIALISED __m256i times(__m256i values, uint32_t factor)
{
    return _mm256_mullo_epi32(values, _mm256_set1_epi32((int)factor));
}

TARGET SPECIALISED __m256i fold(__m256i values)
{
    return _mm256_xor_si256(values, _mm256_srli_epi32(values, MIX_SHIFT));
}

/* filter_hash_int() of eight keys, in another order. */
TARGET SPECIALISED __m256i hash_keys(const uint64_t *keys)
{
    __m256 a = _mm256_castsi256_ps(load(keys));
    __m256 b = _mm256_castsi256_ps(load(keys + 4));
    __m256i low = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0x88));
    __m256i high = _mm256_castps_si256(_mm256_shuffle_ps(a, b, 0xdd));
    return times(fold(times(_mm256_xor_si256(low, fold(times(high, MIX_HIGH))), MIX_BOTH)),
                 MIX_LAST);
}

TARGET SPECIALISED __m256i bit_at(__m256i positions)
{
    return _mm256_sllv_epi32(_mm256_set1_epi32(1),
                             _mm256_and_si256(positions, _mm256_set1_epi32(31)));
}

KERNEL void fill_filter(uint32_t *filter, uint32_t words, const uint64_t *keys, size_t count,
                        struct lookahead *ahead)
{
    enum {
        GROUP = 128
    };
    for (; count >= GROUP; count -= GROUP, keys += GROUP) {
        uint32_t places[GROUP];
        uint32_t bits[GROUP];
#pragma GCC unroll 4
        for (size_t i = 0; i < GROUP; i += LANES) {
            if (i % 32 == 0)
                lookahead_step(ahead);
            __m256i hash = hash_keys(keys + i);
            _mm256_storeu_si256(
                (void *)(places + i),
                _mm256_mulhi_epu16(_mm256_srli_epi32(hash, 16), _mm256_set1_epi32((int)words)));
            __m256i two = _mm256_or_si256(bit_at(hash), bit_at(_mm256_srli_epi32(hash, 5)));
            _mm256_storeu_si256((void *)(bits + i),
                                _mm256_or_si256(two, bit_at(_mm256_srli_epi32(hash, 10))));
        }
        for (size_t first = 0; first < GROUP; first += 32) {
            lookahead_step(ahead);
#pragma GCC unroll 32
            for (size_t i = first; i < first + 32; i++)
                filter[places[i]] |= bits[i];
        }
    }
    loop_filter(filter, words, keys, count, NULL);
}

TARGET SPECIALISED __m256i broadcast(const uint32_t *word)
{
    return _mm256_broadcastd_epi32(_mm_loadu_si32(word));
}

/* Eight plain loads, which take two thirds of the time that a gather instruction does. */
TARGET SPECIALISED __m256i load_words(const uint32_t *words, const uint32_t *places)
{
    __m256i pairs[LANES / 2];
#pragma GCC unroll 4
    for (size_t i = 0; i < COUNT_OF(pairs); i++)
        pairs[i] = _mm256_blend_epi32(broadcast(words + places[2 * i]),
                                      broadcast(words + places[2 * i + 1]), 0xaa);
    return _mm256_blend_epi32(_mm256_blend_epi32(pairs[0], pairs[1], 0xcc),
                              _mm256_blend_epi32(pairs[2], pairs[3], 0xcc), 0xf0);
}

KERNEL size_t list_admitted(uint32_t *list, const uint32_t *filter, uint32_t words,
                            const uint32_t *hashes, const uint32_t *bits, size_t count)
{
    size_t found = 0;
    size_t i = 0;
    for (; i + 4 * LANES <= count; i += 4 * LANES) {
        uint32_t places[4 * LANES];
#pragma GCC unroll 4
        for (size_t at = 0; at < COUNT_OF(places); at += LANES)
            _mm256_storeu_si256((void *)(places + at),
                                _mm256_mulhi_epu16(_mm256_srli_epi32(load(hashes + i + at), 16),
                                                   _mm256_set1_epi32((int)words)));
        __asm__("" : "+m"(places)); /* Or the compiler takes them out of their registers, slowly. */
        uint32_t lanes = 0;
#pragma GCC unroll 4
        for (unsigned at = 0; at < COUNT_OF(places); at += LANES) {
            __m256i unset =
                _mm256_andnot_si256(load_words(filter, places + at), load(bits + i + at));
            lanes |= lanes_at_most(unset, _mm256_setzero_si256()) << at;
        }
        found += list_sparse_word(list + found, i, lanes);
    }
    return admitted_from(list, found, filter, words, hashes, bits, i, count);
}

const struct kernels kernels_avx2 = {
    LOOP_KERNELS,
    .name = "avx2",
    .range = range,
    .filter = fill_filter,
    .list_nonzero = list_nonzero,
    .list_zero_flags = list_zero_flags,
    .list_changes = list_changes,
    .list_admitted = list_admitted,
    .merge_two_way = loop_merge_two_way,
    .merge_pairs = loop_merge_pairs,
    .list_equal_pairs = list_equal_pairs,
    .descents = descents,
    .sort_blocks = sort_blocks,
    .merge = merge,
    .untag = untag,
};

#endif
