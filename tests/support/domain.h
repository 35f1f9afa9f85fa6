/* The keys, or the values, that a model run may use: sorted and distinct, so that the model can
 * work with their indexes. */
#ifndef KEEL_TESTS_DOMAIN_H
#define KEEL_TESTS_DOMAIN_H

#include "rng.h"

#include <keel/data.h>

enum key_pattern {
    KEYS_UNIFORM,
    KEYS_CLUSTERED,
    KEYS_FEW,
    KEYS_ASCENDING,
    KEYS_DESCENDING,
    KEYS_LONG_PREFIX,
    KEY_PATTERNS
};

#define DOMAIN_ABSENT SIZE_MAX

struct domain {
    keel_kind kind;
    size_t fixed_size; /* For KEEL_FIXED. */
    enum key_pattern pattern;
    keel_datum *at;
    size_t count;
    size_t picks;
};

/* Makes up to `count` members. Half of all domains include the edges: 0 and UINT64_MAX, or the
 * empty string and runs of 0x00 and 0xff. */
void domain_make(struct domain *domain, keel_kind kind, enum key_pattern pattern, size_t count,
                 struct rng *rng);
void domain_free(struct domain *domain);

/* The index of a member to write. One member in four is never picked, for seeks to miss. */
size_t domain_pick(struct domain *domain, struct rng *rng);

/* The index of `datum`, or DOMAIN_ABSENT. */
size_t domain_find(const struct domain *domain, keel_datum datum);

/* Row `index` of a column that Keel lent. */
keel_datum domain_datum(const struct domain *domain, keel_column column, size_t index);

/* Byte strings in memcmp order, a prefix first. */
int byte_order(keel_datum left, keel_datum right);

#endif
