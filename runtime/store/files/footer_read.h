/* Checking a batch file's footer, and making batches from it. */
#ifndef KEEL_RUNTIME_STORE_FILES_FOOTER_READ_H
#define KEEL_RUNTIME_STORE_FILES_FOOTER_READ_H

#include "runtime/store/files/index_section.h"

/* A footer whose checksum and framing are sound. It borrows the file's bytes and name. */
struct footer {
    const char *name;
    struct file_header header;
    const char *sections;
    size_t size;
    uint64_t offset; /* In the file; the images end here. */
    uint64_t checksum;
    struct index_section indexes;
};

/* Checks the header, trailer and footer of the `size` bytes at `file`, which is aligned to 8. */
keel_status footer_open(struct footer *footer, const char *name, const void *file, size_t size);

/* About how much of the footer's file is for the batch whose sections begin at `at`: those, and its
 * images and indexes there. All of the file, if they are malformed. */
uint64_t footer_batch_bytes(const struct footer *footer, uint64_t at);

/* A file that a batch's chunks may be in. */
struct chunk_file {
    struct file *file;
    uint64_t id;
    uint64_t images_end;
    struct index_section indexes;
};

/* Checks the batch whose sections begin `at` bytes into the footer, and makes it a batch, charged
 * to `account`. The first of `files` is the footer's own, and the rest are those that it links. */
keel_status footer_load_batch(keel_batch **batch, const struct footer *footer, uint64_t at,
                              struct account *account, const struct shape *shape,
                              const struct chunk_file *files, size_t file_count);

/* What a footer says of a batch, for a reader that has no catalog. It borrows the footer's bytes.
 */
struct batch_outline {
    uint64_t at;
    uint64_t next;     /* Where to look for the next batch. */
    const char *spine; /* NULL if there is no batch left. */
    struct shape_record shape;
    struct description description;
    uint64_t updates;
    const uint64_t *links;
    size_t link_count;
};

/* Outlines the first batch at or after `from`, which is 0 or an outline's `next`. */
keel_status footer_outline(struct batch_outline *outline, const struct footer *footer,
                           uint64_t from);

#endif
