/* Reads a batch file from memory in every way that a store and its host can. */
#ifndef KEEL_STRESS_FUZZ_READER_H
#define KEEL_STRESS_FUZZ_READER_H

#include "runtime/store/files/footer_read.h"

#include <keel/keel.h>

/* The header's `file` word, which only the catalog gives a meaning, chooses how a file is read. */
enum {
    READ_STRONG = 1,
    READ_COMPACT = 2,
    READ_SCALAR = 4,
    READ_TWICE = 8,   /* Merge before advancing times, and then again in memory. */
    READ_CACHED = 16, /* Decoded chunks are kept. */
    READ_CHOICES = 32
};

/* The one file that an input may link. It has the input's own bytes. */
#define READER_LINKED_FILE 1

/* How far a file got. */
struct reading {
    keel_status status; /* The first that was not KEEL_OK. */
    uint64_t batches;
    uint64_t scanned; /* Updates that a scan of all its batches gave. */
    uint64_t merges;
    unsigned codecs; /* One bit for each KEEL_COMPRESSION_* of a chunk. */
    unsigned forms;  /* One bit for each `enum form` of a field. */
};

/* The runtime, which lasts until the process exits, and the spine that such a file is read into. */
keel_status reader_open_spine(keel_spine **spine, keel_shape shape, uint64_t choices);

/* The same for the shape that a file or an image records, and the diff type that it names. */
keel_status reader_open_recorded(keel_spine **spine, keel_datum recorded, uint64_t choices);

/* Repairs the file's checksums and reads it. A file may be refused, but it may not crash, hang or
 * leak, or be refused with a status that blames anything else; the last two abort. */
struct reading reader_read(const void *bytes, size_t size);

#endif
