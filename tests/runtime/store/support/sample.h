/* The spines of the committed stores. Changing what they hold breaks the tests of those stores. */
#ifndef KEEL_TESTS_RUNTIME_STORE_SAMPLE_H
#define KEEL_TESTS_RUNTIME_STORE_SAMPLE_H

#include <keel/keel.h>

enum sample {
    SAMPLE_NUMBERS,  /* Integers: a merged batch, an empty one, and one of two runs. */
    SAMPLE_WORDS,    /* Byte keys and fixed values, with the strong check. */
    SAMPLE_PRODUCTS, /* Product times, two lanes and no values. It is finished. */
    SAMPLE_COMPACT,  /* The compact encoding. */
    SAMPLE_LISTS,    /* A diff type of the host's, whose order matters. */
    /* These came with format 2. */
    SAMPLE_GROUPS,  /* Integer keys that repeat. */
    SAMPLE_PHRASES, /* Byte keys that repeat. */
    SAMPLE_PROBED,  /* Distinct keys, in a spine that is read. */
    SAMPLE_KEYED,   /* Integer keys that repeat, in such a spine. */
    SAMPLE_LZ4,     /* Byte keys, with each codec. */
    SAMPLE_ZSTD,
    SAMPLE_PAGES, /* Integer keys that repeat and byte keys, merged into paged chunks. */
    SAMPLE_PAGED_WORDS,
    SAMPLES,
    SAMPLES_OF_FORMAT_1 = SAMPLE_GROUPS
};

#define SAMPLE_BLOB "offset 42\n"

keel_spine_options sample_options(enum sample sample);

/* Opens the spine, which must be new, and fills it. */
keel_status sample_make(keel_spine **spine, keel_runtime *runtime, enum sample sample);

#endif
