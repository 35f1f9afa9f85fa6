/* A file that holds chunks. A store implements it. */
#ifndef KEEL_SPINE_CHUNK_FILE_H
#define KEEL_SPINE_CHUNK_FILE_H

#include "spine/chunk/chunk_cache.h"

/* What an image went through before its codec. */
enum {
    TRANSFORM_DELTAS = 1,     /* delta.h */
    TRANSFORM_KEY_PLANES = 2, /* key_planes.h */
    TRANSFORMS_KNOWN = TRANSFORM_DELTAS | TRANSFORM_KEY_PLANES,
};

/* All zero for an image that is stored as it is. */
struct compression {
    uint32_t bytes; /* Before the zeros that pad them to a multiple of 8. */
    uint16_t codec;
    uint16_t transforms;
};

/* What to append to a file for a chunk. */
struct stored_image {
    const void *bytes;
    size_t size;
    struct compression compression;
    bool is_paged;
};

/* Where a chunk's image lies in a file, and how. */
struct extent {
    uint64_t offset;
    uint64_t checksum; /* Of the bytes in the file. */
    struct compression compression;
};

static inline uint64_t stored_bytes(struct compression compression, uint32_t image_bytes)
{
    return compression.codec != 0 ? round_up(compression.bytes, sizeof(uint64_t)) : image_bytes;
}

/* The head of a store's own struct. Every chunk and batch in the file holds a reference. */
struct file {
    struct block block;
    const struct file_ops *ops;
    _Atomic uint64_t bytes; /* Of images on the disk, however few of its chunks are left. */
    struct chunk_cache *cache;
    bool is_minor; /* Its chunks are of a minor run; see key_index.h. Set before any append. */
};

/* Any number of threads may call these at once. */
struct file_ops {
    /* Writes an image to an extent of its own, aligned to 8 and a large one that is paged to a
     * page. A thread that has lost a race may call this during or after `finish`; it may then fail,
     * which harms nothing. */
    keel_status (*append)(struct extent *extent, struct file *file, struct stored_image image);
    /* Ends the appends. Racing threads may each call this. */
    keel_status (*finish)(struct file *file);
    /* Lends an appended image, or a leaf of one, for the life of the file, also before `finish`.
     * Every call verifies the checksum. */
    keel_status (*load)(const void **image, struct file *file, struct extent extent, size_t size);
    /* Starts to read what the page cache lacks of an image, and does not wait. Returns a bit for
     * each part of the image that was missing. */
    uint32_t (*fetch)(struct file *file, struct extent extent, size_t size);
    /* The same, without asking what is missing. */
    void (*request)(struct file *file, struct extent extent, size_t size);
    /* Takes such parts out of the page cache again. Lent bytes stay valid. */
    void (*evict)(struct file *file, struct extent extent, size_t size, uint32_t parts);
    /* The file's name, for messages. Borrowed. */
    const char *(*name)(const struct file *file);
    /* Called when the last reference to the file is gone, perhaps on a reader's thread or after the
     * runtime has closed. Frees the block. */
    void (*destroy)(struct file *file);
};

static inline struct file *file_retain(struct file *file)
{
    block_retain(&file->block);
    return file;
}

static inline void file_release(struct file *file)
{
    if (file && block_drop(&file->block))
        file->ops->destroy(file);
}

#endif
