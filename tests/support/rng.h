/* A seeded generator (SplitMix64): the same seed gives the same numbers on every machine. */
#ifndef KEEL_TESTS_RNG_H
#define KEEL_TESTS_RNG_H

#include <stdbool.h>
#include <stdint.h>

/* Start one with `struct rng rng = {seed};`. */
struct rng {
    uint64_t state;
};

/* A bijection that scatters consecutive integers. */
static inline uint64_t rng_mix(uint64_t value)
{
    value = (value ^ (value >> 30)) * 0xbf58476d1ce4e5b9U;
    value = (value ^ (value >> 27)) * 0x94d049bb133111ebU;
    return value ^ (value >> 31);
}

static inline uint64_t rng_next(struct rng *rng)
{
    rng->state += 0x9e3779b97f4a7c15U;
    return rng_mix(rng->state);
}

/* In [0, bound), or zero if `bound` is. */
static inline uint64_t rng_below(struct rng *rng, uint64_t bound)
{
    return bound ? rng_next(rng) % bound : 0;
}

/* In [least, most]. */
static inline uint64_t rng_between(struct rng *rng, uint64_t least, uint64_t most)
{
    return least + rng_below(rng, most - least + 1);
}

static inline bool rng_one_in(struct rng *rng, uint64_t odds)
{
    return rng_below(rng, odds) == 0;
}

#endif
