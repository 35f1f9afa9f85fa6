/* The layout of a batch file, which docs/store-format.md describes:
 *
 *     header, chunk images, footer, trailer
 *
 * All but the images is little-endian 64-bit words. Nothing here touches a disk. */
#ifndef KEEL_RUNTIME_STORE_FILES_FORMAT_H
#define KEEL_RUNTIME_STORE_FILES_FORMAT_H

#include "runtime/store/files/words.h"
#include "spine/chunk/chunk.h"

#include <xxhash.h>

#define FORMAT_MAGIC "KEELFILE"
#define SECTION_BATCH "batch\0\0"
#define SECTION_SHAPE "shape\0\0"
#define SECTION_RUNS "runs\0\0\0"
#define SECTION_LINKS "links\0\0"
#define SECTION_CODECS "codecs\0"
#define SECTION_SUMS "sums\0\0\0"
#define SECTION_INDEXES "indexes"

enum {
    FORMAT_VERSION = 2,
    FORMAT_OLDEST_VERSION = 1, /* Its files are files of the present format too. */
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
_Static_assert(sizeof(struct compression) == WORD_BYTES,
               "a `codecs` section has one for each chunk");

static inline uint64_t format_checksum(const void *bytes, size_t size)
{
    return XXH3_64bits(bytes, size);
}

#endif
