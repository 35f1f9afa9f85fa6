/* Kernels written once in plain C. A file defines KERNEL as its target and includes this, and the
 * compiler vectorises what it can. */
#ifndef KEEL_SPINE_KERNELS_LOOPS_H
#define KEEL_SPINE_KERNELS_LOOPS_H

#include "spine/kernels/filter.h"
#include "spine/kernels/kernels.h"
#include "spine/kernels/narrow.h"

#include <string.h>

#ifndef KERNEL
#define KERNEL static inline
#endif

KERNEL void loop_fill(uint64_t *out, size_t count, uint64_t value)
{
    for (size_t i = 0; i < count; i++)
        out[i] = value;
}

SPECIALISED void widen_as(uint64_t *restrict out, const void *restrict cells, size_t count,
                          unsigned width, uint64_t base)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++)
        out[i] = base + narrow_load(cells, i, width);
}

KERNEL void loop_widen(uint64_t *out, const void *cells, size_t count, unsigned width,
                       uint64_t base)
{
    if (width == 8)
        widen_as(out, cells, count, 8, base);
    else if (width == 4)
        widen_as(out, cells, count, 4, base);
    else if (width == 2)
        widen_as(out, cells, count, 2, base);
    else
        widen_as(out, cells, count, 1, base);
}

SPECIALISED void narrow_as(void *restrict cells, const uint64_t *restrict in, size_t count,
                           unsigned width, uint64_t base)
{
#pragma GCC unroll 4
    for (size_t i = 0; i < count; i++) {
        uint64_t offset = in[i] - base;
        if (width == 8)
            ((uint64_t *)cells)[i] = offset;
        else if (width == 4)
            ((uint32_t *)cells)[i] = (uint32_t)offset;
        else if (width == 2)
            ((uint16_t *)cells)[i] = (uint16_t)offset;
        else
            ((uint8_t *)cells)[i] = (uint8_t)offset;
    }
}

KERNEL void loop_narrow(void *cells, const uint64_t *in, size_t count, unsigned width,
                        uint64_t base)
{
    if (width == 8)
        narrow_as(cells, in, count, 8, base);
    else if (width == 4)
        narrow_as(cells, in, count, 4, base);
    else if (width == 2)
        narrow_as(cells, in, count, 2, base);
    else
        narrow_as(cells, in, count, 1, base);
}

/* Plain loads and stores. The empty statement keeps the compiler from making vectors of them, which
 * like gather instructions are slower. */
SPECIALISED void gather_four(uint64_t *out, const uint64_t *in, const uint32_t *order)
{
    uint64_t front = 0;
    uint64_t back = 0;
    memcpy(&front, order, sizeof front);
    memcpy(&back, order + 2, sizeof back);
    uint64_t a = in[(uint32_t)front];
    uint64_t b = in[front >> 32];
    uint64_t c = in[(uint32_t)back];
    uint64_t d = in[back >> 32];
    __asm__("" : "+r"(a), "+r"(b), "+r"(c), "+r"(d));
    out[0] = a;
    out[1] = b;
    out[2] = c;
    out[3] = d;
}

KERNEL void loop_gather(uint64_t *out, const uint64_t *in, const uint32_t *order, size_t count,
                        struct lookahead *ahead)
{
    enum {
        GROUP = 64
    };
    size_t i = 0;
    for (; i + GROUP <= count; i += GROUP) {
        lookahead_step(ahead);
#pragma GCC unroll 16
        for (size_t at = i; at < i + GROUP; at += 4)
            gather_four(out + at, in, order + at);
    }
    for (; i + 4 <= count; i += 4)
        gather_four(out + i, in, order + i);
    for (; i < count; i++)
        out[i] = in[order[i]];
}

KERNEL void loop_raise(uint64_t *values, size_t count, uint64_t floor)
{
    for (size_t i = 0; i < count; i++)
        values[i] = max_u64(values[i], floor);
}

KERNEL struct range loop_range(const uint64_t *values, size_t count, uint64_t flip)
{
    struct range range = {UINT64_MAX, 0};
    for (size_t i = 0; i < count; i++) {
        range.least = min_u64(range.least, values[i] ^ flip);
        range.greatest = max_u64(range.greatest, values[i] ^ flip);
    }
    return (struct range){range.least ^ flip, range.greatest ^ flip};
}

KERNEL size_t loop_count_repeats(const uint64_t *values, size_t count)
{
    size_t repeats = 0;
#pragma GCC unroll 4
    for (size_t i = 1; i < count; i++)
        repeats += values[i] == values[i - 1];
    return repeats;
}

KERNEL size_t loop_count_negative(const uint64_t *values, size_t count)
{
    size_t negative = 0;
    for (size_t i = 0; i < count; i++)
        negative += values[i] >> 63;
    return negative;
}

KERNEL void loop_bucket_words(uint32_t *restrict words, uint32_t buckets,
                              const uint64_t *restrict keys, size_t count)
{
    for (size_t i = 0; i < count; i++)
        words[i] = bucket_word(filter_hash_int(keys[i]), buckets);
}

KERNEL void loop_filter(uint32_t *filter, uint32_t words, const uint64_t *keys, size_t count,
                        struct lookahead *ahead)
{
    for (size_t i = 0; i < count; i++) {
        if (i % 16 == 0)
            lookahead_step(ahead);
        uint32_t hash = filter_hash_int(keys[i]);
        filter[filter_word(hash, words)] |= filter_bits(hash);
    }
}

KERNEL void loop_hash(uint32_t *restrict hashes, uint32_t *restrict bits,
                      uint64_t *restrict needles, const uint64_t *restrict keys, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        hashes[i] = filter_hash_int(keys[i]);
        bits[i] = filter_bits(hashes[i]);
        needles[i] = bucket_needle(hashes[i]);
    }
}

KERNEL void loop_tag(uint32_t *tags, const uint64_t *values, size_t count, struct tag_bits bits,
                     bool first)
{
    if (first)
#pragma GCC unroll 2
        for (uint32_t i = 0; i < (uint32_t)count; i++)
            tags[i] = i | (uint32_t)((values[i] - bits.base) >> bits.down) << bits.up;
    else
        for (size_t i = 0; i < count; i++)
            tags[i] |= (uint32_t)((values[i] - bits.base) >> bits.down) << bits.up;
}

/* These start at `from`, so that a vector loop can leave them its tail. */
SPECIALISED size_t nonzero_from(uint32_t *list, size_t found, const uint64_t *values, size_t from,
                                size_t count)
{
    for (size_t i = from; i < count; i++) {
        list[found] = (uint32_t)i;
        found += values[i] != 0;
    }
    return found;
}

SPECIALISED size_t zero_flags_from(uint32_t *list, size_t found, const int8_t *flags, size_t from,
                                   size_t count)
{
    for (size_t i = from; i < count; i++) {
        list[found] = (uint32_t)i;
        found += flags[i] == 0;
    }
    return found;
}

SPECIALISED size_t changes_from(uint32_t *list, size_t found, const uint64_t *values, size_t from,
                                size_t count)
{
    for (size_t i = from; i < count; i++) {
        list[found] = (uint32_t)i;
        found += values[i] != values[i - 1];
    }
    return found;
}

SPECIALISED size_t admitted_from(uint32_t *list, size_t found, const uint32_t *filter,
                                 uint32_t words, const uint32_t *hashes, const uint32_t *bits,
                                 size_t from, size_t count)
{
    for (size_t i = from; i < count; i++) {
        list[found] = (uint32_t)i;
        found += (bits[i] & ~filter[filter_word(hashes[i], words)]) == 0;
    }
    return found;
}

SPECIALISED size_t equal_pairs_from(uint32_t *list, size_t found, struct cells_out pairs,
                                    size_t from, size_t count)
{
    for (size_t i = from; i + 1 < count; i++) {
        list[found] = (uint32_t)i;
        found += ((pairs.keys[i] ^ pairs.keys[i + 1]) | (pairs.vals[i] ^ pairs.vals[i + 1])) == 0;
    }
    return found;
}

SPECIALISED size_t descents_from(uint32_t *list, size_t found, const uint32_t *tags, size_t from,
                                 size_t count, size_t most)
{
    for (size_t i = from; i < count && found <= most; i++) {
        list[found] = (uint32_t)i;
        found += tags[i] < tags[i - 1];
    }
    return found;
}

SPECIALISED size_t untag_from(uint32_t *order, uint32_t *ties, size_t found, const uint32_t *tags,
                              size_t from, size_t count, unsigned position_bits)
{
    uint32_t mask = (UINT32_C(1) << position_bits) - 1;
    for (size_t i = from; i < count; i++) {
        order[i] = tags[i] & mask;
        ties[found] = (uint32_t)i;
        found += i + 1 < count && (tags[i] ^ tags[i + 1]) <= mask;
    }
    return found;
}

#define LOOP_KERNELS                                                                               \
    .fill = loop_fill, .widen = loop_widen, .narrow = loop_narrow, .gather = loop_gather,          \
    .raise = loop_raise, .count_repeats = loop_count_repeats,                                      \
    .count_negative = loop_count_negative, .tag = loop_tag, .hash = loop_hash,                     \
    .bucket_words = loop_bucket_words

#endif
