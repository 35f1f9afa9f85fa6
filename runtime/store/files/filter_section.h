/* A footer's `filters` section: the key filters of the images in that file, found by their offsets.
 * It belongs to no batch, so a batch that links the file gets them without writing them again. */
#ifndef KEEL_RUNTIME_STORE_FILES_FILTER_SECTION_H
#define KEEL_RUNTIME_STORE_FILES_FILTER_SECTION_H

#include "runtime/store/files/format.h"
#include "spine/batch/file_shares.h"

/* The filters for a section that is yet to be written. Start with all zero. */
struct filter_list {
    struct listed_filter *items;
    size_t count;
    size_t capacity;
};

/* Adds the filter for a copy of `chunk` at `offset`. It borrows from the chunk and `scratch`. */
keel_status filter_list_add(struct filter_list *list, struct scratch *scratch,
                            const struct shape *shape, struct chunk *chunk, uint64_t offset);

/* Adds those of the chunks that make up a share of `batch` alone. */
keel_status filter_list_add_share(struct filter_list *list, struct scratch *scratch,
                                  const keel_batch *batch, const struct file_share *share);

/* Encodes the section, and returns its size. With `out` NULL it only measures. */
size_t filter_section_encode(char *out, struct filter_list *list);

/* The contents of such a section, or all zero for a file that has none. */
struct filter_section {
    const char *bytes;
    size_t size;
};

/* Lends the filter of the image that `entry` describes, or NULL if it has none. Returns false if
 * the section is malformed. */
bool filter_section_find(const struct key_filter **filter, struct filter_section section,
                         const struct shape *shape, const struct chunk_entry *entry);

#endif
