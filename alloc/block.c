#include "alloc/block.h"

#include "alloc/seam.h"
#include "alloc/system.h"

#include <string.h>

/* mimalloc would round anything larger up to a frame's size anyway. */
enum {
    SMALLEST_FRAMED_BYTES = FRAME_BYTES / 8 * 7 + 1
};

static void *refuse(size_t size)
{
    error_set("out of memory allocating %zu bytes", size);
    return NULL;
}

static struct block *enter(struct block *block, struct payer payer, size_t size, size_t capacity)
{
    *block = (struct block){.references = 1,
                            .state = (uint8_t)payer.state,
                            .account = payer.account,
                            .size = size,
                            .capacity = capacity};
    keel_footprint footprint = block_footprint(block);
    ledger_add(&payer.account->arena->total, footprint);
    ledger_add(&payer.account->total, footprint);
    if (payer.state != BLOCK_SETTLED)
        ledger_add(&payer.account->in[payer.state], footprint);
    return block;
}

/* A NULL `arena` makes the account the head of a new one. */
static struct account *open_account(struct arena *arena, size_t size)
{
    size_t capacity = 0;
    struct account *account = system_allocate(size, &capacity);
    if (!account)
        return refuse(size);
    memset(account, 0, size);
    account->arena = arena ? arena : (struct arena *)(void *)account;
    enter(&account->block, (struct payer){account, BLOCK_SETTLED}, size, capacity);
    return account;
}

struct arena *arena_new(size_t size, size_t allowance_bytes)
{
    struct account *account = open_account(NULL, size);
    if (!account)
        return NULL;
    account->arena->allowance.limit = allowance_bytes;
    return account->arena;
}

struct account *account_new(struct arena *arena, size_t size)
{
    return open_account(arena, size);
}

void *block_new(struct payer payer, size_t size)
{
    size_t capacity = 0;
    struct block *block = system_allocate(size, &capacity);
    return block ? enter(block, payer, size, capacity) : refuse(size);
}

void *block_new_bulk(struct payer payer, size_t size)
{
    if (size < SMALLEST_FRAMED_BYTES || size > FRAME_BYTES || !system_may_recycle())
        return block_new(payer, size);
    struct frame *frame = frames_take(&payer.account->arena->frames);
    if (!frame)
        return refuse(size);
    struct block *block = enter(frame->memory, payer, size, FRAME_BYTES);
    block->in_frame = true;
    block->frame = frame;
    return block;
}

static void arena_leave(struct arena *arena, keel_footprint footprint)
{
    if (!ledger_subtract(&arena->total, footprint))
        return;
    frames_destroy(&arena->frames);
    system_free(arena);
}

static void account_leave(struct account *account, keel_footprint footprint)
{
    if (!ledger_subtract(&account->total, footprint))
        return;
    struct arena *arena = account->arena;
    keel_footprint own = block_footprint(&account->block);
    if (account->finalize)
        account->finalize(account);
    if (account != &arena->account)
        system_free(account);
    arena_leave(arena, own);
}

static void end_lease(struct allowance *allowance, enum lease lease, size_t capacity)
{
    if (lease == LEASE_HELD)
        allowance_return(allowance, capacity);
    else if (lease == LEASE_OVERDRAWN)
        allowance_repay(allowance, capacity);
}

void block_free(struct block *block)
{
    struct account *account = block->account;
    struct arena *arena = account->arena;
    keel_footprint footprint = block_footprint(block);
    enum lease lease = RELAXED_LOAD(&block->lease);
    enum block_state state = RELAXED_LOAD(&block->state);
    if (state != BLOCK_SETTLED)
        ledger_subtract(&account->in[state], footprint);
    if (block != &account->block) {
        if (block->in_frame)
            frames_give(&arena->frames, block->frame);
        else
            system_free(block);
        /* The account's own block is still in the arena's total, so this is never the last. */
        ledger_subtract(&arena->total, footprint);
        if (lease != LEASE_NONE)
            SEAM_PAUSE(PAUSE_LEASE_RETURN);
        end_lease(&arena->allowance, lease, footprint.capacity);
    }
    account_leave(account, footprint);
}

size_t block_grant(struct block *block)
{
    enum lease before = atomic_exchange_explicit(&block->lease, LEASE_HELD, memory_order_relaxed);
    if (before == LEASE_OVERDRAWN)
        allowance_repay(&block->account->arena->allowance, block->capacity);
    return before == LEASE_HELD ? 0 : block->capacity;
}

bool block_lease(struct block *block)
{
    struct allowance *allowance = &block->account->arena->allowance;
    if (block_is_leased(block))
        return true;
    if (!allowance_take(allowance, block->capacity))
        return false;
    if (block_grant(block) == 0) /* Another owner leased it meanwhile. */
        allowance_return(allowance, block->capacity);
    return true;
}

bool block_lease_or_overdraw(struct block *block)
{
    if (block_lease(block))
        return true;
    /* Counted before it is marked, so that a racing block_grant() never repays below zero. */
    struct allowance *allowance = &block->account->arena->allowance;
    uint8_t before = RELAXED_LOAD(&block->lease);
    if (before != LEASE_NONE)
        return before == LEASE_HELD;
    allowance_overdraw(allowance, block->capacity);
    if (!atomic_compare_exchange_strong_explicit(&block->lease, &before, LEASE_OVERDRAWN,
                                                 memory_order_relaxed, memory_order_relaxed))
        allowance_repay(allowance, block->capacity);
    return before == LEASE_HELD;
}

void block_end_lease(struct block *block)
{
    end_lease(&block->account->arena->allowance, RELAXED_LOAD(&block->lease), block->capacity);
    RELAXED_STORE(&block->lease, LEASE_NONE);
}

void block_set_state(struct block *block, enum block_state state)
{
    if (RELAXED_LOAD(&block->state) == state)
        return;
    enum block_state before =
        atomic_exchange_explicit(&block->state, (uint8_t)state, memory_order_relaxed);
    if (before != BLOCK_SETTLED)
        ledger_subtract(&block->account->in[before], block_footprint(block));
    if (state != BLOCK_SETTLED)
        ledger_add(&block->account->in[state], block_footprint(block));
}
