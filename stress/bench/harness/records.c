#include "records.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

/* Random sequences, apart from those of input.c and live_input.c. */
enum {
    FIELDS = 32,
    WORDS,
    SPELLINGS
};

#define VOCABULARY_BITS 12
#define MIN_WORD 2
#define MAX_WORD 9

/* Each doubling of the vocabulary is as likely as the last, which is near to Zipf's law. */
static size_t write_word(char *text, uint64_t draw)
{
    static const char letters[] = "eeeettaaooiinnsshhrrdlcumwfgypbv";
    uint64_t ranks = UINT64_C(1) << (draw % VOCABULARY_BITS);
    uint64_t spelling = random_at(SPELLINGS, ranks + (draw >> 32) % ranks);
    size_t size = MIN_WORD + (spelling >> 56) % (MAX_WORD - MIN_WORD + 1);
    for (size_t i = 0; i < size; i++, spelling >>= 5)
        text[i] = letters[spelling % 32];
    text[size] = ' ';
    return size + 1;
}

size_t write_record(char *text, uint64_t seed)
{
    static const char *const states[] = {"created", "paid", "shipped", "returned"};
    static const char *const regions[] = {"eu-west", "eu-north", "us-east", "us-west", "ap-south"};
    char record[MAX_VAL_TEXT + MAX_WORD + 1];
    uint64_t fields = random_at(FIELDS, seed);
    size_t size = MIN_VAL_TEXT + seed % (MAX_VAL_TEXT - MIN_VAL_TEXT + 1);
    size_t used =
        (size_t)snprintf(record, sizeof record,
                         "{\"time\":%" PRIu64 ",\"state\":\"%s\",\"region\":\"%s\","
                         "\"cents\":%" PRIu64 ",\"note\":\"",
                         1700000000 + fields % 10000000, states[(fields >> 24) % COUNT_OF(states)],
                         regions[(fields >> 32) % COUNT_OF(regions)], (fields >> 40) % 100000);
    while (used < size)
        used += write_word(record + used, random_at(WORDS, seed + used));
    record[size - 2] = '"';
    record[size - 1] = '}';
    memcpy(text, record, size);
    return size;
}
