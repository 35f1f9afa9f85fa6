/* The layout of a batch file, which docs/store.md describes:
 *
 *     header, chunk images, footer, trailer
 *
 * All but the images is little-endian 64-bit words. Nothing here touches a disk. */
#ifndef KEEL_RUNTIME_STORE_FORMAT_H
#define KEEL_RUNTIME_STORE_FORMAT_H

#include "runtime/store/record.h"

#include <xxhash.h>

#define FORMAT_MAGIC "KEELFILE"
#define SECTION_BATCH "batch\0\0"
#define SECTION_SHAPE "shape\0\0"
#define SECTION_RUNS "runs\0\0\0"
#define SECTION_SUMS "sums\0\0\0"

enum {
    FORMAT_VERSION = 1,
    WORD_BYTES = 8,
    SECTION_REQUIRED = 1,
    SUM_KNOWN = 1,
    SUM_WEIGHED = 2,
};

struct file_header {
    char magic[WORD_BYTES];
    uint64_t version;
    uint64_t store;
    uint64_t file;
};

struct file_trailer {
    uint64_t footer_offset;
    uint64_t footer_checksum;
    char magic[WORD_BYTES];
};

/* The footer is a sequence of these, each followed by its contents. A `batch` section begins a
 * batch, and those up to the next describe it. */
struct section {
    char tag[WORD_BYTES];
    uint64_t flags;
    uint64_t size; /* A multiple of 8. */
};

/* In a `runs` section. */
struct chunk_entry {
    uint64_t offset;
    uint64_t checksum;
    uint32_t rows;
    uint32_t image_bytes;
    uint32_t repeats;
    uint32_t retractions;
    uint64_t fence[FENCE_WORDS];
    keel_time least;
    keel_time greatest;
};

_Static_assert(sizeof(struct chunk_entry) == 128, "the format is fixed");

static inline uint64_t format_checksum(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

/* Encodes the sections of `batch`, whose chunks lie at `extents`, and returns their size. With
 * `out` NULL it only measures. */
size_t footer_encode(char *out, const keel_batch *batch, const struct extent *extents);

/* A footer whose checksum and framing are sound. It borrows the file's bytes and name. */
struct footer {
    const char *name;
    struct file_header header;
    const char *sections;
    size_t size;
    uint64_t offset; /* In the file; the images end here. */
    uint64_t checksum;
};

/* Checks the header, trailer and footer of the `size` bytes at `file`, which is aligned to 8. */
keel_status footer_open(struct footer *footer, const char *name, const void *file, size_t size);

/* Checks the batch whose sections begin `at` bytes into the footer, and makes it a batch of
 * `spine` whose chunks are in `file`. */
keel_status footer_load_batch(keel_batch **batch, const struct footer *footer, uint64_t at,
                              keel_spine *spine, struct file *file);

#endif
