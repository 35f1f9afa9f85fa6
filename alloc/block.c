#include "alloc/block.h"

#include "alloc/seam.h"

#include <string.h>

static _Thread_local struct {
    struct tally *tally;
    keel_footprint ours;
} counted;

void workspace_count_begin(struct tally *tally)
{
    assert(!counted.tally);
    counted.tally = tally;
    counted.ours = (keel_footprint){0};
}

void workspace_count_end(void)
{
    tally_add(counted.tally, footprint_negated(counted.ours));
    counted.tally = NULL;
}

static void count_workspace(enum block_state state, keel_footprint change)
{
    if (state != BLOCK_WORKSPACE || !counted.tally)
        return;
    footprint_add(&counted.ours, change);
    tally_add(counted.tally, change);
}

static void *refuse(size_t size)
{
    error_set("out of memory allocating %zu bytes", size);
    return NULL;
}

SPECIALISED void count_in_arena(struct arena *arena, enum pool pool, int sign, keel_footprint part)
{
    stripes_change(&arena->stripes, stripes_own(&arena->stripes), pool, sign, part);
}

void account_raise_peak(struct account *account, enum block_state state)
{
    tally_raise(&account->in[state].peak, meter_read(&account->in[state].now));
}

void account_raise_total(struct account *account)
{
    keel_footprint total = meter_read(&account->live.now);
    footprint_add(&total, meter_read(&account->in[BLOCK_RETIRED].now));
    tally_raise(&account->live.peak, total);
}

static void enter_state(struct account *account, enum block_state state, keel_footprint part)
{
    meter_change(&account->in[state].now, 1, part);
    count_workspace(state, part);
}

/* Returns the blocks left in that state. */
static uint32_t leave_state(struct account *account, enum block_state state, keel_footprint part)
{
    count_workspace(state, footprint_negated(part));
    account_raise_peak(account, state);
    return meter_change(&account->in[state].now, -1, part);
}

static void enter_ledger(struct payer payer, keel_footprint footprint)
{
    count_in_arena(payer.account->arena, POOL_LIVE, 1, footprint);
    meter_change(&payer.account->live.now, 1, footprint);
    if (payer.state != BLOCK_SETTLED)
        enter_state(payer.account, payer.state, footprint);
}

static struct block *block_init(struct block *block, struct payer payer, size_t size,
                                size_t capacity)
{
    *block = (struct block){.references = 1,
                            .state = (uint8_t)payer.state,
                            .generation = (uint8_t)system_generation,
                            .account = payer.account,
                            .size = size,
                            .capacity = capacity};
    return block;
}

static struct block *enter(struct block *block, struct payer payer, size_t size, size_t capacity)
{
    enter_ledger(payer, block_footprint(block_init(block, payer, size, capacity)));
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
    RELAXED_ADD(&account->arena->accounts, 1);
    enter(&account->block, (struct payer){account, BLOCK_SETTLED}, size, capacity);
    return account;
}

struct arena *arena_new(size_t size, size_t allowance_bytes)
{
    struct account *account = open_account(NULL, size);
    if (!account)
        return NULL;
    account->arena->generation = system_generation;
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

static struct block *in_frame(struct frame *frame, struct payer payer, size_t size, size_t capacity)
{
    struct block *block = block_init(frame_memory(frame), payer, size, capacity);
    block->in_frame = true;
    block->frame = frame;
    return block;
}

static _Thread_local struct reserve {
    struct account *account;
    size_t wanted;       /* Frames that have yet to be taken. */
    size_t unused_bytes; /* Of those handed out, and still counted in their size. */
    size_t count;
    struct frame *frames[FRAMES_AT_ONCE];
} reserve;

static keel_footprint whole_frames(size_t count)
{
    return (keel_footprint){count * FRAME_BYTES, count * FRAME_BYTES, count};
}

void block_reserve_begin(struct account *account, size_t bytes)
{
    assert(!reserve.account);
    reserve.account = account;
    reserve.wanted = bytes / FRAME_BYTES;
}

/* NULL if the block is to be made as usual. */
static struct block *take_reserved(struct payer payer, size_t size)
{
    if (payer.account != reserve.account || payer.state != BLOCK_WORKSPACE)
        return NULL;
    if (reserve.count == 0 && reserve.wanted != 0) {
        reserve.count = page_pool_take_many(reserve.frames, &payer.account->arena->pages,
                                            min_size(reserve.wanted, FRAMES_AT_ONCE));
        reserve.wanted -= reserve.count;
        enter_ledger(payer, whole_frames(reserve.count));
    }
    if (reserve.count == 0)
        return NULL;
    reserve.unused_bytes += FRAME_BYTES - size;
    return in_frame(reserve.frames[--reserve.count], payer, size, FRAME_BYTES);
}

void *block_new_bulk(struct payer payer, size_t size)
{
    /* Only whole pages can be purged, and a smaller block would waste too much of one. */
    size_t page = system_page_bytes();
    if (size < page / 4 * 3 || page > FRAME_BYTES ||
        (size > FRAME_BYTES && size != SCRATCH_FRAME_BYTES) || !system_may_recycle())
        return block_new(payer, size);
    struct arena *arena = payer.account->arena;
    /* A limit of zero means that the maintenance thread is asleep, or gone. */
    if (RELAXED_LOAD(&arena->pages.limit_bytes) == 0)
        eventcount_signal(&arena->retire_wakeups);
    size_t capacity = (size + page - 1) & ~(page - 1);
    struct block *block = capacity == FRAME_BYTES ? take_reserved(payer, size) : NULL;
    if (block)
        return block;
    struct frame *frame = page_pool_take(&arena->pages, capacity);
    if (!frame)
        return refuse(size);
    block = in_frame(frame, payer, size, capacity);
    enter_ledger(payer, block_footprint(block));
    return block;
}

/* See system_after_fork(). */
static void free_bytes(struct block *block)
{
    if (block->generation == (uint8_t)system_generation)
        system_free(block);
}

static void account_release(struct account *account)
{
    if (!block_drop(&account->block))
        return;
    struct arena *arena = account->arena;
    keel_footprint own = block_footprint(&account->block);
    if (account->finalize)
        account->finalize(account);
    if (account != &arena->account)
        free_bytes(&account->block);
    count_in_arena(arena, POOL_LIVE, -1, own);
    /* Acquire-release: as in block_drop(). */
    if (atomic_fetch_sub_explicit(&arena->accounts, 1, memory_order_acq_rel) == 1 &&
        !arena_is_inherited(arena)) {
        page_pool_destroy(&arena->pages);
        system_free(arena);
    }
}

static void leave_live(struct account *account, keel_footprint footprint)
{
    if (meter_change(&account->live.now, -1, footprint) == 0)
        account_release(account);
}

static void end_lease(struct allowance *allowance, enum lease lease, size_t capacity)
{
    if (lease == LEASE_HELD)
        allowance_return(allowance, capacity);
    else if (lease == LEASE_OVERDRAWN)
        allowance_repay(allowance, capacity);
}

void block_end_lease(struct block *block)
{
    end_lease(&block->account->arena->allowance, RELAXED_LOAD(&block->lease), block->capacity);
    RELAXED_STORE(&block->lease, LEASE_NONE);
}

/* For blocks whose bytes have been freed. */
SPECIALISED void leave_ledger(struct payer payer, enum lease lease, keel_footprint footprint)
{
    struct arena *arena = payer.account->arena;
    if (payer.state != BLOCK_SETTLED)
        leave_state(payer.account, payer.state, footprint);
    account_raise_total(payer.account);
    count_in_arena(arena, POOL_LIVE, -1, footprint);
    if (lease != LEASE_NONE)
        SEAM_PAUSE(PAUSE_LEASE_RETURN);
    end_lease(&arena->allowance, lease, footprint.capacity);
    leave_live(payer.account, footprint);
}

void block_reserve_end(void)
{
    keel_footprint unused = whole_frames(reserve.count);
    unused.size += reserve.unused_bytes;
    if (reserve.count != 0)
        page_pool_give_many(&reserve.account->arena->pages, reserve.frames, reserve.count);
    if (unused.size != 0)
        leave_ledger((struct payer){reserve.account, BLOCK_WORKSPACE}, LEASE_NONE, unused);
    reserve.account = NULL;
    reserve.count = reserve.unused_bytes = 0;
}

static struct payer payer_of(const struct block *block)
{
    return (struct payer){block->account, RELAXED_LOAD(&block->state)};
}

static void give_back(struct block *block)
{
    if (block->in_frame)
        page_pool_give(&block->account->arena->pages, block->frame, block->capacity);
    else
        free_bytes(block);
}

void block_free(struct block *block)
{
    struct payer payer = payer_of(block);
    keel_footprint footprint = block_footprint(block);
    if (block == &payer.account->block) {
        leave_live(payer.account, footprint);
        return;
    }
    enum lease lease = RELAXED_LOAD(&block->lease);
    give_back(block);
    leave_ledger(payer, lease, footprint);
}

static bool is_alike(const struct block *block, struct payer payer, enum lease lease)
{
    return block->account == payer.account && RELAXED_LOAD(&block->state) == payer.state &&
           RELAXED_LOAD(&block->lease) == lease;
}

void block_group_free(struct block_group *group)
{
    for (size_t next = 0; next < group->count;) {
        struct payer payer = payer_of(group->blocks[next]);
        enum lease lease = RELAXED_LOAD(&group->blocks[next]->lease);
        keel_footprint freed = {0};
        struct frame *frames[FRAMES_AT_ONCE];
        size_t frame_count = 0;
        for (; next < group->count && is_alike(group->blocks[next], payer, lease); next++) {
            struct block *block = group->blocks[next];
            footprint_add(&freed, block_footprint(block));
            if (block->in_frame && block->capacity == FRAME_BYTES)
                frames[frame_count++] = block->frame;
            else
                give_back(block);
        }
        if (frame_count != 0)
            page_pool_give_many(&payer.account->arena->pages, frames, frame_count);
        leave_ledger(payer, lease, freed);
    }
    group->count = 0;
}

void block_mark_retired(struct block *block, struct stripe *own)
{
    struct account *account = block->account;
    struct arena *arena = account->arena;
    keel_footprint footprint = block_footprint(block);
    if (block == &account->block)
        return; /* Its bytes stay, and stay live, until the account's last block is gone. */
    end_lease(&arena->allowance, RELAXED_LOAD(&block->lease), footprint.capacity);
    enum block_state state = RELAXED_LOAD(&block->state);
    if (state != BLOCK_SETTLED)
        leave_state(account, state, footprint);
    /* This block is not on a list yet, so the count cannot fall to zero before the retain. */
    if (meter_change(&account->in[BLOCK_RETIRED].now, 1, footprint) == 1)
        block_retain(&account->block);
    stripes_change(&arena->stripes, own, POOL_LIVE, -1, footprint);
    stripes_change(&arena->stripes, own, POOL_RETIRED, 1, footprint);
    leave_live(account, footprint);
}

static void leave_retired(struct account *account, keel_footprint freed)
{
    if (!account)
        return;
    account_raise_total(account);
    count_in_arena(account->arena, POOL_RETIRED, -1, freed);
    if (leave_state(account, BLOCK_RETIRED, freed) == 0)
        account_release(account);
}

/* Neighbours of one account leave its ledger together. */
size_t block_free_retired(struct stack_entry *entry)
{
    struct account *account = NULL;
    keel_footprint freed = {0};
    size_t count = 0;
    for (; entry; count++) {
        struct block *block = CONTAINER_OF(entry, struct block, retired);
        sanitizer_acquire(block);
        sanitizer_acquire(block->account);
        entry = entry->next;
        if (block == &block->account->block) {
            block_free(block);
            continue;
        }
        if (block->account != account) {
            leave_retired(account, freed);
            account = block->account;
            freed = (keel_footprint){0};
        }
        footprint_add(&freed, block_footprint(block));
        free_bytes(block);
    }
    leave_retired(account, freed);
    return count;
}

size_t block_grant(struct block *block, struct allowance *allowance)
{
    /* Acquire: pairs with the release in block_lease_or_overdraw(). */
    enum lease before = atomic_exchange_explicit(&block->lease, LEASE_HELD, memory_order_acquire);
    if (before == LEASE_OVERDRAWN)
        allowance_repay(allowance, block->capacity);
    return before == LEASE_HELD ? 0 : block->capacity;
}

bool block_lease(struct block *block, struct allowance *allowance)
{
    if (block_is_leased(block))
        return true;
    if (!allowance_take(allowance, block->capacity))
        return false;
    if (block_grant(block, allowance) == 0) /* Another owner leased it meanwhile. */
        allowance_return(allowance, block->capacity);
    return true;
}

bool block_lease_or_overdraw(struct block *block, struct allowance *allowance)
{
    if (block_lease(block, allowance))
        return true;
    uint8_t before = RELAXED_LOAD(&block->lease);
    if (before != LEASE_NONE)
        return before == LEASE_HELD;
    allowance_overdraw(allowance, block->capacity);
    /* Release: pairs with the acquire in block_grant(), which so never repays below zero. */
    if (!atomic_compare_exchange_strong_explicit(&block->lease, &before, LEASE_OVERDRAWN,
                                                 memory_order_release, memory_order_relaxed))
        allowance_repay(allowance, block->capacity);
    return before == LEASE_HELD;
}

void block_group_lease_or_overdraw(struct block_group *group, struct allowance *allowance)
{
    if (group->count == 0)
        return;
    size_t bytes = 0;
    for (size_t i = 0; i < group->count; i++)
        bytes += group->blocks[i]->capacity;
    bool taken = allowance_take(allowance, bytes);
    for (size_t i = 0; i < group->count; i++) {
        if (taken)
            bytes -= block_grant(group->blocks[i], allowance);
        else
            (void)block_lease_or_overdraw(group->blocks[i], allowance);
    }
    if (taken && bytes != 0) /* Another owner leased some meanwhile. */
        allowance_return(allowance, bytes);
    group->count = 0;
}

void block_set_state(struct block *block, enum block_state state)
{
    if (RELAXED_LOAD(&block->state) == state)
        return;
    enum block_state before =
        atomic_exchange_explicit(&block->state, (uint8_t)state, memory_order_relaxed);
    if (before != BLOCK_SETTLED)
        leave_state(block->account, before, block_footprint(block));
    if (state != BLOCK_SETTLED)
        enter_state(block->account, state, block_footprint(block));
}

void block_group_settle(struct block_group *group, struct account *account)
{
    keel_footprint settled[BLOCK_SETTLED] = {0};
    for (size_t i = 0; i < group->count; i++) {
        struct block *block = group->blocks[i];
        enum block_state before =
            atomic_exchange_explicit(&block->state, BLOCK_SETTLED, memory_order_relaxed);
        if (before != BLOCK_SETTLED)
            footprint_add(&settled[before], block_footprint(block));
    }
    for (enum block_state state = 0; state < BLOCK_SETTLED; state++)
        if (settled[state].allocations != 0)
            leave_state(account, state, settled[state]);
    group->count = 0;
}

void block_transfer(struct block *block, struct account *account)
{
    struct account *before = block->account;
    if (before == account)
        return;
    meter_change(&account->live.now, 1, block_footprint(block));
    block->account = account;
    account_raise_total(before);
    leave_live(before, block_footprint(block));
}
