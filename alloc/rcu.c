/* A stripe's `retiring` counts the blocks that it has taken and not yet freed, and holds the CLOSED
 * bit.
 *
 * A header can be seen by a reader without a reference only through a root that held one. That root
 * was counted in some stripe before it dropped the reference, and stays counted there until a grace
 * period after it was unlinked. So a thread that drops a header's last reference and then finds
 * each count zero knows that no reader is left, and frees it on the spot. That is why a reader
 * never has to wake the reclaimer, and why releases need no thread once the runtime is gone.
 *
 * After a grace period the reclaimer leaves a short list `ripe`, for the next thread that retires a
 * root in that stripe. That is most likely the one that allocated those blocks, for which freeing
 * them is several times cheaper. What nobody has taken by its next visit, the reclaimer frees.
 *
 * The `bp` flavour registers the host's threads by itself. Its calls stay out of line, which keeps
 * hosts clear of the LGPL. */
#include "alloc/rcu.h"

#include "alloc/seam.h"

#include <signal.h>
#include <sys/mman.h>
#include <urcu/urcu-bp.h>

#define CLOSED (SIZE_MAX / 2 + 1)

enum {
    MAX_RIPE_BLOCKS = 16384,      /* Bounds the pause of the thread that frees them. */
    REGISTRY_BYTES = 1024 * 1024, /* The most that the registry grows by, up to 4,096 threads. */
};

keel_status rcu_register(void)
{
    static _Thread_local bool registered;
    if (registered)
        return KEEL_OK;
    /* liburcu has no way to fail, so first see that the kernel would give it what it may ask for.
     */
    void *room =
        mmap(NULL, REGISTRY_BYTES, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    if (room == MAP_FAILED)
        return FAIL(KEEL_E_MEMORY, "out of memory registering a thread");
    (void)munmap(room, REGISTRY_BYTES);
    urcu_bp_register_thread();
    registered = true;
    return KEEL_OK;
}

void rcu_enter(void)
{
    urcu_bp_read_lock();
}

void rcu_leave(struct account *account)
{
    sanitizer_release(account);
    urcu_bp_read_unlock();
}

void rcu_synchronize(void)
{
    urcu_bp_synchronize_rcu();
}

/* Counts one more block, unless the bits `mask` of the count are `refuse`. */
static bool count_unless(size_t *before, struct stripe *stripe, size_t mask, size_t refuse)
{
    /* Acquire: pairs with the release in free_list(), so that a caller who frees at once does so
     * after the readers that the grace period waited for. */
    *before = atomic_load_explicit(&stripe->retiring, memory_order_acquire);
    while ((*before & mask) != refuse)
        if (atomic_compare_exchange_weak_explicit(&stripe->retiring, before, *before + 1,
                                                  memory_order_acquire, memory_order_acquire))
            return true;
    return false;
}

static void enlist(struct stripe *stripe, struct block *block)
{
    block_mark_retired(block, stripe);
    SEAM_PAUSE(PAUSE_RETIRE);
    sanitizer_release(block);
    stack_push(&stripe->retire_list, &block->retired);
}

static void free_list(struct stripe *stripe, struct stack_entry *list)
{
    /* Release: pairs with the acquire in count_unless(). */
    if (list)
        atomic_fetch_sub_explicit(&stripe->retiring, block_free_retired(list),
                                  memory_order_release);
}

static void replace_ripe(struct stripe *stripe, struct stack_entry *list)
{
    /* Acquire-release: pairs with itself, so whoever takes a list does so after its grace period.
     */
    if (list || RELAXED_LOAD(&stripe->ripe))
        free_list(stripe, atomic_exchange_explicit(&stripe->ripe, list, memory_order_acq_rel));
}

void rcu_retire(struct block *root)
{
    struct arena *arena = root->account->arena;
    struct stripe *stripe = stripes_own(&arena->stripes);
    size_t before = 0;
    if (SEAM_MUTANT(MUTANT_EARLY_FREE)) {
        block_free(root);
    } else if (count_unless(&before, stripe, CLOSED, CLOSED)) {
        /* These come first: once `root` is on the list, nothing keeps the arena alive for this
         * thread. */
        if (before == 0)
            eventcount_signal(&arena->retire_wakeups);
        replace_ripe(stripe, NULL);
        enlist(stripe, root);
    } else {
        rcu_synchronize();
        sanitizer_acquire(root->account);
        block_free(root);
    }
}

void rcu_free(struct block *header)
{
    struct stripes *stripes = &header->account->arena->stripes;
    size_t own = (size_t)(stripes_own(stripes) - stripes->of);
    /* The root's thread had its stripe before it dropped its reference, and so before now. */
    size_t used = stripes_in_use();
    for (size_t i = 0, before = 0; i < used; i++) {
        struct stripe *stripe = &stripes->of[own + i - (own + i < used ? 0 : used)];
        if (count_unless(&before, stripe, ~CLOSED, 0)) {
            enlist(stripe, header);
            return;
        }
    }
    block_free(header);
}

size_t rcu_pending(struct arena *arena)
{
    size_t retiring = 0;
    for (size_t i = 0; i < STRIPES; i++)
        retiring += RELAXED_LOAD(&arena->stripes.of[i].retiring) & ~CLOSED;
    return retiring;
}

void rcu_reclaim(struct arena *arena)
{
    struct stripe *stripes = arena->stripes.of;
    struct stack_entry *lists[STRIPES];
    bool any = false;
    for (size_t i = 0; i < STRIPES; i++) {
        replace_ripe(&stripes[i], NULL);
        lists[i] = stack_pop_all(&stripes[i].retire_list);
        any |= lists[i] != NULL;
    }
    if (!any)
        return;
    rcu_synchronize();
    for (size_t i = 0; i < STRIPES; i++) {
        if (RELAXED_LOAD(&stripes[i].retiring) <= MAX_RIPE_BLOCKS) /* And so not CLOSED. */
            replace_ripe(&stripes[i], lists[i]);
        else
            free_list(&stripes[i], lists[i]);
    }
}

void rcu_close(struct arena *arena)
{
    /* Release: pairs with the acquire in rcu_closed(), which so sees every stripe closed. */
    for (size_t i = 0; i < STRIPES; i++)
        atomic_fetch_or_explicit(&arena->stripes.of[i].retiring, CLOSED, memory_order_release);
    eventcount_signal(&arena->retire_wakeups);
}

bool rcu_closed(struct arena *arena)
{
    /* Acquire: pairs with the release in rcu_close(). */
    return (atomic_load_explicit(&arena->stripes.of[STRIPES - 1].retiring, memory_order_acquire) &
            CLOSED) != 0;
}

static bool blocks_every_signal(void)
{
    sigset_t all;
    sigset_t blocked;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_BLOCK, NULL, &blocked);
    for (int number = 1; number <= SIGRTMAX; number++)
        if (number != SIGKILL && number != SIGSTOP && sigismember(&all, number) == 1 &&
            sigismember(&blocked, number) != 1)
            return false;
    return true;
}

/* urcu_bp_before_fork() takes the locks of a grace period, so it would never return to a thread
 * that is in a section, or that has called it already, as the host or another copy of Keel may
 * have. The only sign of that is that it leaves every signal blocked. */
bool rcu_before_fork(void)
{
    if (blocks_every_signal() || rcu_register() != KEEL_OK || urcu_bp_read_ongoing())
        return false;
    urcu_bp_before_fork();
    return true;
}

void rcu_after_fork(bool in_child)
{
    if (in_child)
        urcu_bp_after_fork_child();
    else
        urcu_bp_after_fork_parent();
}
