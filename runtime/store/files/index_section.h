/* A footer's `indexes` section: the key indexes of the images in that file, found by their offsets.
 * It belongs to no batch, so a batch that links the file gets them without writing them again. */
#ifndef KEEL_RUNTIME_STORE_FILES_INDEX_SECTION_H
#define KEEL_RUNTIME_STORE_FILES_INDEX_SECTION_H

#include "runtime/store/files/format.h"
#include "spine/batch/file_shares.h"

/* The indexes for a section that is yet to be written. Start with all zero. */
struct index_list {
    struct listed_index *items;
    size_t count;
    size_t capacity;
};

/* Adds the index for a copy of `chunk` at `extent`. It borrows from the chunk and `scratch`. */
keel_status index_list_add(struct index_list *list, struct scratch *scratch,
                           const struct shape *shape, struct chunk *chunk, struct extent extent);

/* Adds those of the chunks that make up a share of `batch` alone. */
keel_status index_list_add_share(struct index_list *list, struct scratch *scratch,
                                 const keel_batch *batch, const struct file_share *share);

/* Encodes the section, and returns its size. With `out` NULL it only measures. */
size_t index_section_encode(char *out, struct index_list *list);

/* The contents of such a section, or all zero for a file that has none. */
struct index_section {
    const char *bytes;
    size_t size;
};

/* Lends the index of the image that `entry` describes, or NULL if it has none. Returns false if
 * the section is malformed. */
bool index_section_find(const struct key_index **index, struct index_section section,
                        const struct shape *shape, const struct chunk_entry *entry);

#endif
