/* A file's first bytes in memory, and which files deserve a mapping of their own. */
#ifndef KEEL_RUNTIME_STORE_FILES_MAPPING_H
#define KEEL_RUNTIME_STORE_FILES_MAPPING_H

#include "runtime/store/files/directory.h"

enum {
    /* With fewer mappings than this, none is worth saving. */
    FEW_MAPPINGS = 128,
    SMALL_SPILL_BYTES = 64 * 1024,
};

struct mapping {
    struct block block;
    struct mapping *smaller; /* An earlier mapping of the same file. */
    const char *base;
    uint64_t size;
    uint64_t mapped_bytes; /* What there is to unmap: zero if `base` points to a copy. */
    uint64_t copy[];
};

/* Maps `size` bytes, which may pass the end of the file. It charges the budget without asking. */
keel_status mapping_new(struct mapping **out, struct directory *directory, struct io_file file,
                        uint64_t size);

/* Stand in for a mapping: with a copy on the heap, or with one that the caller keeps at `base`. */
keel_status mapping_read(struct mapping **out, struct directory *directory, struct io_file file,
                         uint64_t size);
keel_status mapping_borrow(struct mapping **out, struct directory *directory, const char *base,
                           uint64_t size);

/* Gives back the addresses past `size`, which nobody will read. */
void mapping_trim(struct mapping *mapping, uint64_t size);

void mapping_free(struct mapping *mapping, struct directory *directory);

/* The least size at which a file gets a mapping of its own. It is zero until three quarters of the
 * budget are used, and then doubles steadily, so that what is left goes to the largest files. The
 * last eighth is kept for files that are shared or still growing. */
uint64_t mapping_threshold(const struct directory *directory);

#endif
