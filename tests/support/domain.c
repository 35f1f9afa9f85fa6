#include "domain.h"

#include "heap.h"

#include <string.h>

enum {
    LONG_PREFIX_BYTES = 37,
    LONGEST_BYTES = 300,
    CLUSTERS = 5,
    EDGES = 6,
};

int byte_order(keel_datum left, keel_datum right)
{
    size_t shared = left.size < right.size ? left.size : right.size;
    int order = shared ? memcmp(left.data, right.data, shared) : 0;
    return order ? order : (left.size > right.size) - (left.size < right.size);
}

static int compare_integers(const void *left, const void *right)
{
    const keel_datum *a = left;
    const keel_datum *b = right;
    return (a->u64 > b->u64) - (a->u64 < b->u64);
}

static int compare_bytes(const void *left, const void *right)
{
    return byte_order(*(const keel_datum *)left, *(const keel_datum *)right);
}

static bool has_bytes(const struct domain *domain)
{
    return domain->kind == KEEL_FIXED || domain->kind == KEEL_BYTES;
}

/* `layout` is drawn once for a domain, and decides how wide and how far apart its members are. */
static uint64_t make_integer(enum key_pattern pattern, uint64_t layout, size_t index,
                             struct rng *rng)
{
    unsigned shift = (unsigned)(layout % 7) * 8;
    switch (pattern) {
    case KEYS_CLUSTERED: {
        uint64_t cluster = rng_mix(layout + rng_below(rng, CLUSTERS));
        return cluster + rng_below(rng, 4 * index + 4);
    }
    case KEYS_ASCENDING:
    case KEYS_DESCENDING:
        return (layout >> (shift + 1)) + index * (1 + layout % 3);
    case KEYS_LONG_PREFIX:
        return layout << 20 | rng_below(rng, 1 << 20);
    default:
        /* All of one width, or of every magnitude at once. */
        shift = layout & 32 ? (unsigned)rng_below(rng, 64) : shift;
        return rng_next(rng) >> (layout & 8 ? shift : 0);
    }
}

/* The integer, big-endian, after any prefix. Variable sizes cut it short or pad it with bytes from
 * a small alphabet, so that members are prefixes of one another and differ by trailing zeros. */
static size_t make_bytes(unsigned char *out, const struct domain *domain, uint64_t layout,
                         uint64_t integer, struct rng *rng)
{
    size_t prefix = domain->pattern == KEYS_LONG_PREFIX ? LONG_PREFIX_BYTES : 0;
    /* Prefixes of every length, so that a sort learns little from each few bytes. */
    if (prefix && domain->kind == KEEL_BYTES && (layout & 32))
        prefix = rng_below(rng, LONGEST_BYTES - 12);
    size_t size = domain->fixed_size;
    if (domain->kind == KEEL_BYTES && rng_one_in(rng, 40))
        size = rng_between(rng, prefix, LONGEST_BYTES);
    else if (domain->kind == KEEL_BYTES)
        size = prefix + rng_between(rng, 5, 12);
    else if (prefix + 8 > size)
        prefix = size > 8 && prefix ? size - 8 : 0;

    static const unsigned char alphabet[] = {0x00, 0x00, 0x01, 0x80, 0xff};
    memset(out, 'p', prefix);
    for (size_t at = prefix; at < size; at++)
        out[at] = alphabet[rng_below(rng, sizeof alphabet)];
    size_t digits = domain->kind == KEEL_FIXED && size < 8 ? size : 8;
    for (size_t digit = 0; digit < digits; digit++)
        out[prefix + digit] = (unsigned char)(integer >> (8 * (digits - 1 - digit)));
    return size;
}

static keel_datum make_member(const struct domain *domain, uint64_t layout, size_t index,
                              struct rng *rng)
{
    bool edge = index < EDGES && (layout & 16);
    uint64_t integer = make_integer(domain->pattern, layout, index, rng);
    if (!has_bytes(domain)) {
        static const uint64_t edges[EDGES] = {0,         UINT64_MAX,     1,
                                              INT64_MAX, UINT64_MAX - 1, (uint64_t)INT64_MAX + 1};
        return keel_u64(edge ? edges[index] : integer);
    }
    unsigned char bytes[LONGEST_BYTES];
    size_t size = make_bytes(bytes, domain, layout, integer, rng);
    if (edge) {
        static const size_t sizes[EDGES] = {0, 8, 1, 9, 9, 1};
        size = domain->kind == KEEL_BYTES ? sizes[index] : size;
        memset(bytes, index % 2 ? 0xff : 0x00, size);
    }
    /* Each is a block of its own, so that ASan sees a read past its end. */
    void *member = heap_zeroed(size, 1);
    memcpy(member, bytes, size);
    return (keel_datum){.data = member, .size = size};
}

static void free_member(keel_datum member)
{
    free((void *)member.data);
}

void domain_make(struct domain *domain, keel_kind kind, enum key_pattern pattern, size_t count,
                 struct rng *rng)
{
    static const size_t fixed_sizes[] = {1, 3, 8, 12, 16, 50};
    *domain = (struct domain){.kind = kind, .pattern = pattern, .count = 1};
    if (kind == KEEL_FIXED)
        domain->fixed_size = fixed_sizes[rng_below(rng, sizeof fixed_sizes / sizeof *fixed_sizes)];
    if (pattern == KEYS_FEW)
        count = rng_between(rng, 2, 8);
    domain->at = heap_zeroed(count, sizeof *domain->at);
    if (kind == KEEL_NONE)
        return;

    uint64_t layout = rng_next(rng);
    for (size_t index = 0; index < count; index++)
        domain->at[index] = make_member(domain, layout, index, rng);
    int (*compare)(const void *, const void *) =
        has_bytes(domain) ? compare_bytes : compare_integers;
    qsort(domain->at, count, sizeof *domain->at, compare);
    for (size_t index = 1; index < count; index++) {
        if (compare(&domain->at[domain->count - 1], &domain->at[index]) == 0)
            free_member(domain->at[index]);
        else
            domain->at[domain->count++] = domain->at[index];
    }
}

void domain_free(struct domain *domain)
{
    for (size_t index = 0; index < domain->count; index++)
        free_member(domain->at[index]);
    free(domain->at);
    *domain = (struct domain){0};
}

size_t domain_pick(struct domain *domain, struct rng *rng)
{
    size_t index = rng_below(rng, domain->count);
    if (domain->pattern == KEYS_ASCENDING)
        index = domain->picks++ % domain->count;
    if (domain->pattern == KEYS_DESCENDING)
        index = domain->count - 1 - domain->picks++ % domain->count;
    return index % 4 == 2 ? index - 1 : index;
}

size_t domain_find(const struct domain *domain, keel_datum datum)
{
    const keel_datum *found = bsearch(&datum, domain->at, domain->count, sizeof datum,
                                      has_bytes(domain) ? compare_bytes : compare_integers);
    return found ? (size_t)(found - domain->at) : DOMAIN_ABSENT;
}

keel_datum domain_datum(const struct domain *domain, keel_column column, size_t index)
{
    if (domain->kind == KEEL_NONE)
        return (keel_datum){0};
    return has_bytes(domain) ? column.bytes[index] : keel_u64(column.u64[index]);
}
