/* `arena.retiring` counts the blocks that wait for a grace period, and holds the CLOSED bit.
 *
 * A header can be seen by a reader without a reference only through a root that held one. That root
 * was counted here before it dropped the reference, and stays counted until a grace period after it
 * was unlinked. So a thread that drops a header's last reference and finds the count zero knows
 * that no reader is left, and frees it on the spot. That is why a reader never has to wake the
 * reclaimer, and why releases need no thread once the runtime is gone.
 *
 * The `bp` flavour registers the host's threads by itself. Its calls stay out of line, which keeps
 * hosts clear of the LGPL. */
#include "alloc/rcu.h"

#include "alloc/seam.h"

#include <urcu/urcu-bp.h>

#define CLOSED (SIZE_MAX / 2 + 1)

void rcu_enter(void)
{
    urcu_bp_read_lock();
}

void rcu_leave(struct account *account)
{
    sanitizer_release(account);
    urcu_bp_read_unlock();
}

/* Counts one more block, unless the bits `mask` of the count are `refuse`. */
static bool count_unless(size_t *before, struct arena *arena, size_t mask, size_t refuse)
{
    /* Acquire: pairs with the release in rcu_reclaim(), so that a caller who frees at once does so
     * after the readers that the grace period waited for. */
    *before = atomic_load_explicit(&arena->retiring, memory_order_acquire);
    while ((*before & mask) != refuse)
        if (atomic_compare_exchange_weak_explicit(&arena->retiring, before, *before + 1,
                                                  memory_order_acquire, memory_order_acquire))
            return true;
    return false;
}

static void enlist(struct arena *arena, struct block *block)
{
    block_mark_retired(block);
    SEAM_PAUSE(PAUSE_RETIRE);
    sanitizer_release(block);
    stack_push(&arena->retire_list, &block->retired);
}

void rcu_retire(struct block *root)
{
    struct arena *arena = root->account->arena;
    size_t before = 0;
    if (SEAM_MUTANT(MUTANT_EARLY_FREE)) {
        block_free(root);
    } else if (count_unless(&before, arena, CLOSED, CLOSED)) {
        /* Ring first: once `root` is on the list, nothing keeps the arena alive for this thread. */
        if (before == 0)
            bell_ring(&arena->retire_bell);
        enlist(arena, root);
    } else {
        urcu_bp_synchronize_rcu();
        sanitizer_acquire(root->account);
        block_free(root);
    }
}

void rcu_free(struct block *header)
{
    struct arena *arena = header->account->arena;
    size_t before = 0;
    if (count_unless(&before, arena, ~CLOSED, 0))
        enlist(arena, header);
    else
        block_free(header);
}

bool rcu_pending(struct arena *arena)
{
    return (RELAXED_LOAD(&arena->retiring) & ~CLOSED) != 0;
}

void rcu_reclaim(struct arena *arena)
{
    struct stack_entry *entry = stack_pop_all(&arena->retire_list);
    if (!entry)
        return;
    urcu_bp_synchronize_rcu();
    size_t count = block_free_retired(entry);
    /* Release: pairs with the acquire in count_unless(). */
    atomic_fetch_sub_explicit(&arena->retiring, count, memory_order_release);
}

void rcu_close(struct arena *arena)
{
    atomic_fetch_or_explicit(&arena->retiring, CLOSED, memory_order_relaxed);
    bell_ring(&arena->retire_bell);
}

bool rcu_closed(struct arena *arena)
{
    return (RELAXED_LOAD(&arena->retiring) & CLOSED) != 0;
}
