#include "spine/chunk/chunk_cache.h"

#include "alloc/seam.h"

enum {
    MAX_TURNS = 64 /* In search of a slot that is not referenced. */
};

/* What every slot of a closed cache holds. */
static struct decoded closed;

struct chunk_cache *chunk_cache_new(struct account *account, size_t limit_bytes)
{
    size_t count = limit_bytes / FRAME_BYTES;
    struct chunk_cache *cache = block_new((struct payer){account, BLOCK_SETTLED},
                                          sizeof *cache + count * sizeof *cache->slots);
    if (!cache)
        return NULL;
    cache->slot_count = count;
    atomic_init(&cache->hand, 1);
    atomic_init(&cache->bytes, 0);
    atomic_init(&cache->hits, 0);
    atomic_init(&cache->misses, 0);
    for (size_t i = 0; i < count; i++) {
        atomic_init(&cache->slots[i].decoded, NULL);
        atomic_init(&cache->slots[i].referenced, false);
    }
    return cache;
}

void chunk_cache_release(struct chunk_cache *cache)
{
    if (cache && block_drop(&cache->block))
        block_free(&cache->block);
}

struct decoded *decoded_new(const struct chunk_cache *cache, size_t size)
{
    struct decoded *decoded =
        block_new_bulk((struct payer){cache->block.account, BLOCK_SETTLED}, sizeof *decoded + size);
    if (decoded) {
        decoded->ticket = 0;
        decoded->size = size;
    }
    return decoded;
}

void decoded_release(struct decoded *decoded)
{
    if (decoded && block_drop(&decoded->block))
        block_free(&decoded->block);
}

/* Ends the reference that a slot had. */
static void evict(struct chunk_cache *cache, struct decoded *decoded)
{
    if (!decoded || decoded == &closed)
        return;
    RELAXED_SUB(&cache->bytes, decoded->block.capacity);
    decoded_release(decoded);
}

/* If the slot holds `expected`, exchanges the reference to that for the one to `decoded`. */
static bool replace(struct cache_slot *slot, struct decoded *expected, struct decoded *decoded)
{
    /* Acquire-release: pairs with itself and with chunk_cache_close(), so that whoever takes an
     * image sees all of it. */
    return atomic_compare_exchange_strong_explicit(&slot->decoded, &expected, decoded,
                                                   memory_order_acq_rel, memory_order_relaxed);
}

static struct decoded *take(struct cache_slot *slot)
{
    struct decoded *decoded = RELAXED_LOAD(&slot->decoded);
    return decoded && decoded != &closed && replace(slot, decoded, NULL) ? decoded : NULL;
}

static void put(struct chunk_cache *cache, struct cache_slot *slot, struct decoded *decoded)
{
    SEAM_PAUSE(PAUSE_CACHE_SLOT);
    if (!replace(slot, NULL, decoded))
        evict(cache, decoded);
}

void chunk_cache_clear(struct chunk_cache *cache)
{
    for (size_t i = 0; i < cache->slot_count; i++)
        evict(cache, take(&cache->slots[i]));
}

void chunk_cache_close(struct chunk_cache *cache)
{
    for (size_t i = 0; i < cache->slot_count; i++) /* Acquire: pairs with replace(). */
        evict(cache,
              atomic_exchange_explicit(&cache->slots[i].decoded, &closed, memory_order_acquire));
}

struct decoded *chunk_cache_find(struct chunk_cache *cache, uint64_t ticket, bool is_pass)
{
    struct cache_slot *slot = ticket != 0 ? &cache->slots[ticket % cache->slot_count] : NULL;
    struct decoded *decoded = slot ? take(slot) : NULL;
    bool found = decoded && decoded->ticket == ticket;
    if (found) {
        block_retain(&decoded->block);
        if (!is_pass)
            RELAXED_STORE(&slot->referenced, true);
    }
    if (decoded)
        put(cache, slot, decoded);
    RELAXED_ADD(found ? &cache->hits : &cache->misses, 1);
    return found ? decoded : NULL;
}

uint64_t chunk_cache_add(struct chunk_cache *cache, struct decoded *decoded)
{
    if (cache->slot_count == 0 || decoded->block.capacity > FRAME_BYTES)
        return 0;
    struct cache_slot *slot = NULL;
    for (unsigned turns = 1;; turns++) {
        decoded->ticket = RELAXED_ADD(&cache->hand, 1);
        slot = &cache->slots[decoded->ticket % cache->slot_count];
        if (!atomic_exchange_explicit(&slot->referenced, false, memory_order_relaxed) ||
            turns == MAX_TURNS)
            break;
    }
    evict(cache, take(slot));
    block_retain(&decoded->block);
    RELAXED_ADD(&cache->bytes, decoded->block.capacity);
    put(cache, slot, decoded);
    return decoded->ticket;
}

void chunk_cache_drop(struct chunk_cache *cache, uint64_t ticket)
{
    struct cache_slot *slot = &cache->slots[ticket % cache->slot_count];
    struct decoded *decoded = take(slot);
    if (decoded && decoded->ticket != ticket)
        put(cache, slot, decoded);
    else
        evict(cache, decoded);
}
