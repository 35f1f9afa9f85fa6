/* Blocks, and the accounts and arena that they are charged to.
 *
 * Every allocation is a struct that begins with a `struct block`: the shared owner of its bytes and
 * of their lease. A block keeps its account alive and an account its arena, so the last reference
 * can drop on any thread, at any time.
 *
 *     account.live    = its blocks that are not retired, the account's own among them
 *     account.in[s]   = its blocks in state s
 *     arena.stripes   = the sum of its accounts' `live`, and apart from that, of their retired
 *
 * Retired blocks are kept out of `live` so that the thread which frees them never disturbs it.
 */
#ifndef KEEL_ALLOC_BLOCK_H
#define KEEL_ALLOC_BLOCK_H

#include "alloc/allowance.h"
#include "alloc/error.h"
#include "alloc/page_pool.h"
#include "alloc/stripes.h"
#include "alloc/system.h"

/* What a block is for, where a walk of the spine's version cannot tell. */
enum block_state {
    BLOCK_BATCHER,
    BLOCK_WORKSPACE,
    BLOCK_RETIRED,
    BLOCK_SETTLED, /* Reachable from a version, or pinned by the host. */
};

enum lease {
    LEASE_NONE,
    LEASE_HELD,
    LEASE_OVERDRAWN,
};

struct block {
    _Atomic uint32_t references;
    _Atomic uint8_t state;
    _Atomic uint8_t lease;
    bool in_frame;
    uint8_t generation; /* The system_generation that allocated it. */
    struct account *account;
    size_t size;
    size_t capacity;
    union {
        struct frame *frame;
        struct stack_entry retired;
    };
};

/* The blocks of one spine, or the runtime's own. It lives in a block charged to itself: free that
 * like any other, and its bytes stay until the account's last block is gone. */
struct account {
    struct block block; /* Has one reference for all live blocks, and one for all retired. */
    struct arena *arena;
    struct ledger live; /* Its peak counts retired blocks too. */
    struct ledger in[BLOCK_SETTLED];
    void (*finalize)(struct account *account); /* Optional; runs just before the bytes go. */
};

/* What one runtime's accounts share. */
struct arena {
    struct account account;
    unsigned generation; /* The system_generation that made it. */
    _Atomic size_t accounts;
    struct stripes stripes;
    struct page_pool pages;
    struct eventcount retire_wakeups;
    char apart[CACHE_LINE];
    struct allowance allowance;
    char apart_too[CACHE_LINE];
};

/* Where new blocks are charged. */
struct payer {
    struct account *account;
    enum block_state state;
};

/* Each returns `size` zeroed bytes that begin with the struct named, or NULL with a message. An
 * arena is let go by freeing its account's block, after system_load() has succeeded. */
struct arena *arena_new(size_t size, size_t allowance_bytes);
struct account *account_new(struct arena *arena, size_t size);

/* Bring the peak of one state, or of the total, up to date. */
void account_raise_peak(struct account *account, enum block_state state);
void account_raise_total(struct account *account);

/* Each returns `size` bytes that begin with a block holding one reference, or NULL with a message.
 * The rest is not initialised. block_new_bulk() may use a frame, so its blocks cannot be retired.
 */
void *block_new(struct payer payer, size_t size);
void *block_new_bulk(struct payer payer, size_t size);

/* Between these two calls, the workspace that this thread takes and gives up also counts in
 * `tally`, which other threads may read and count in too. The end takes out what is left. They do
 * not nest.
 */
void workspace_count_begin(struct tally *tally);
void workspace_count_end(void);

/* Between these two calls, this thread takes the frames for up to `bytes` of an account's workspace
 * several at a time, so that threads seldom meet at the pool and the ledger. A frame counts from
 * then on, and with its whole size until the end. They do not nest. */
void block_reserve_begin(struct account *account, size_t bytes);
void block_reserve_end(void);

/* Frees the bytes, and then returns their lease. */
void block_free(struct block *block);

/* Blocks of one arena that change together, so that the shared figures change once for those that
 * are alike. A group is passed to one of the calls below, which empty it, when it is full and at
 * the end. */
struct block_group {
    size_t count;
    struct block *blocks[FRAMES_AT_ONCE];
};

/* Returns whether the group is now full. */
static inline bool block_group_add(struct block_group *group, struct block *block)
{
    group->blocks[group->count++] = block;
    return group->count == COUNT_OF(group->blocks);
}

void block_group_free(struct block_group *group);
void block_group_settle(struct block_group *group, struct account *account);
void block_group_lease_or_overdraw(struct block_group *group, struct allowance *allowance);

/* Charges a settled block, to which the caller has a reference, to another account of its arena.
 * Once a chunk is shared, only its last owner may read its `account`, and so the calls that lease
 * and settle one are told that. One thread at a time for each block. */
void block_transfer(struct block *block, struct account *account);

/* Takes a lease for the block's capacity, unless it has one. Returns whether it has one now. */
bool block_lease(struct block *block, struct allowance *allowance);

/* The same, but a refusal is recorded as overdraft. */
bool block_lease_or_overdraw(struct block *block, struct allowance *allowance);

/* Gives the block a lease out of bytes already taken from the allowance, unless it has one.
 * Returns the bytes used. */
size_t block_grant(struct block *block, struct allowance *allowance);

/* Ends the lease or the overdraft of a block that has no other owner. */
void block_end_lease(struct block *block);

/* Counts a block as retired, and ends its lease ahead of its bytes. */
void block_mark_retired(struct block *block, struct stripe *own);

/* Frees a list of retired blocks, and returns how many there were. */
size_t block_free_retired(struct stack_entry *entry);

/* Moves a block between the states other than BLOCK_RETIRED. */
void block_set_state(struct block *block, enum block_state state);

/* Whether this process is the child of a fork(), and the arena was made before that. */
static inline bool arena_is_inherited(const struct arena *arena)
{
    return arena->generation != system_generation;
}

/* Makes the header of a struct that lies inside another block. It has no bytes of its own to count
 * or lease, and must be neither retained nor freed: it goes with the outer block. */
static inline void block_embed(struct block *inner, const struct block *outer)
{
    *inner = (struct block){
        .references = 1, .state = BLOCK_SETTLED, .lease = LEASE_HELD, .account = outer->account};
}

static inline bool block_is_embedded(const struct block *block)
{
    return block->capacity == 0;
}

static inline bool block_is_leased(const struct block *block)
{
    return RELAXED_LOAD(&block->lease) == LEASE_HELD;
}

static inline keel_footprint block_footprint(const struct block *block)
{
    return (keel_footprint){block->size, block->capacity, !block_is_embedded(block)};
}

static inline void block_retain(struct block *block)
{
    RELAXED_ADD(&block->references, 1);
}

/* For a block found inside a read section: takes a reference unless the last one has gone.
 * Relaxed, since the load that found the block already acquired its contents. */
static inline bool block_try_retain(struct block *block)
{
    uint32_t seen = RELAXED_LOAD(&block->references);
    while (seen != 0)
        if (atomic_compare_exchange_weak_explicit(&block->references, &seen, seen + 1,
                                                  memory_order_relaxed, memory_order_relaxed))
            return true;
    return false;
}

/* Drops a reference, and returns whether none is left. */
static inline bool block_drop(struct block *block)
{
    /* Acquire-release: pairs with itself, so the last owner has seen every other owner's use. */
    return atomic_fetch_sub_explicit(&block->references, 1, memory_order_acq_rel) == 1;
}

#endif
