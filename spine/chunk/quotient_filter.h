/* A static quotient filter, for keys whose false positives cost a read from the disk. With
 * remainders of `bits` bits it lets one absent key in 2^bits through, and takes 2.25 bits more than
 * that for each key. A Bloom filter of the same size lets through four to eight times as many.
 *
 * A hash gives a quotient below the number of keys, and a remainder. The remainders lie in order of
 * their quotients, after an Elias-Fano column of where those of each quotient start. */
#ifndef KEEL_SPINE_CHUNK_QUOTIENT_FILTER_H
#define KEEL_SPINE_CHUNK_QUOTIENT_FILTER_H

#include "alloc/scratch.h"

enum {
    QUOTIENT_MAX_BITS = 16
};

/* Its words lie elsewhere. */
struct quotient_filter {
    uint16_t keys; /* At least one. */
    uint16_t bits;
};

/* A multiple of 8. */
size_t quotient_filter_bytes(struct quotient_filter filter);

/* Takes a filter_hash() for each key. */
keel_status quotient_filter_write(void *words, struct quotient_filter filter,
                                  const uint32_t *hashes, struct scratch *scratch);

void quotient_filter_prefetch(const void *words, struct quotient_filter filter, uint32_t hash);
bool quotient_filter_admits(const void *words, struct quotient_filter filter, uint32_t hash);

/* Whether no search could leave the words. */
bool quotient_filter_valid(const void *words, struct quotient_filter filter);

#endif
