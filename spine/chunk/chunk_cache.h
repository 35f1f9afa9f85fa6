/* Decoded images of compressed chunks, and a store's bounded cache of them.
 *
 * The cache is a ring of slots under the CLOCK policy. Each turn of its hand is a *ticket*, which
 * names a slot and is never used again. A chunk remembers the ticket of its image, so there is no
 * table to search.
 *
 * A thread touches a cached image only after it has taken it out of its slot, and with it the
 * slot's reference. So no image is freed under a reader, and none needs a grace period. Whoever
 * comes meanwhile finds the slot empty, which is only a miss: nobody waits. */
#ifndef KEEL_SPINE_CHUNK_CHUNK_CACHE_H
#define KEEL_SPINE_CHUNK_CHUNK_CACHE_H

#include "alloc/block.h"

struct decoded {
    struct block block;
    uint64_t ticket;
    size_t size;
    uint64_t unused; /* So that an image in a frame starts on a cache line. */
    uint64_t image[];
};

struct cache_slot {
    _Atomic(struct decoded *) decoded;
    atomic_bool referenced;
};

/* Each file of the store holds a reference. Images are charged to the cache's account. */
struct chunk_cache {
    struct block block;
    size_t slot_count;
    _Atomic uint64_t hand;
    _Atomic uint64_t bytes;
    _Atomic uint64_t hits;
    _Atomic uint64_t misses;
    struct cache_slot slots[];
};

/* Each returns NULL with a message if memory is short. */
struct chunk_cache *chunk_cache_new(struct account *account, size_t limit_bytes);
struct decoded *decoded_new(const struct chunk_cache *cache, size_t size);

/* These take NULL. */
void chunk_cache_release(struct chunk_cache *cache);
void decoded_release(struct decoded *decoded);

void chunk_cache_clear(struct chunk_cache *cache);

/* Empties the cache for good. It can still be asked. */
void chunk_cache_close(struct chunk_cache *cache);

/* A new reference to the image with that ticket, or NULL. No image has the ticket 0. A pass does
 * not prolong its stay. */
struct decoded *chunk_cache_find(struct chunk_cache *cache, uint64_t ticket, bool is_pass);

/* Offers an image that no other thread has seen. Returns its ticket, or 0. */
uint64_t chunk_cache_add(struct chunk_cache *cache, struct decoded *decoded);

/* Makes room, where an image will not be asked for again. */
void chunk_cache_drop(struct chunk_cache *cache, uint64_t ticket);

#endif
