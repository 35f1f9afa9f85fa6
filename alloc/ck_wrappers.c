#include "alloc/ck_wrappers.h"

#include "alloc/seam.h"

#include <limits.h>
#include <linux/futex.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

#ifdef __clang__
#pragma clang attribute push(__attribute__((no_sanitize("thread"))), apply_to = function)
#define UNSEEN
#else
#define UNSEEN __attribute__((no_sanitize("thread")))
/* GCC will not inline an instrumented function into one that is not, so CK's own are marked too. */
#include <ck_cc.h>
#undef CK_CC_INLINE
#define CK_CC_INLINE UNSEEN inline
#endif

#include <ck_bitmap.h>
#include <ck_ec.h>
#include <ck_stack.h>

enum {
    NS_PER_SECOND = 1000000000,
    WORD_BITS = CK_BITMAP_BLOCK
};

_Static_assert(sizeof(struct stack) == sizeof(ck_stack_t), "a stack is a ck_stack");
_Static_assert(sizeof(struct stack_entry) == sizeof(ck_stack_entry_t), "and so are its entries");
_Static_assert(sizeof(struct eventcount) == sizeof(struct ck_ec32), "an eventcount is a ck_ec32");
_Static_assert(offsetof(ck_bitmap_t, map) == sizeof(unsigned), "a bitset is a ck_bitmap");

UNSEEN void fence_full(void)
{
    ck_pr_fence_memory();
}

UNSEEN void stack_push(struct stack *stack, struct stack_entry *entry)
{
    ck_pr_fence_release();
    ck_stack_push_upmc((ck_stack_t *)stack, (ck_stack_entry_t *)entry);
}

UNSEEN struct stack_entry *stack_pop(struct stack *stack)
{
    ck_stack_entry_t *entry = SEAM_MUTANT(MUTANT_STACK_ABA)
                                  ? ck_stack_pop_upmc((ck_stack_t *)stack)
                                  : ck_stack_pop_mpmc((ck_stack_t *)stack);
    ck_pr_fence_acquire();
    return (struct stack_entry *)entry;
}

UNSEEN struct stack_entry *stack_pop_all(struct stack *stack)
{
    ck_stack_entry_t *entries = ck_stack_batch_pop_upmc((ck_stack_t *)stack);
    ck_pr_fence_acquire();
    return (struct stack_entry *)entries;
}

UNSEEN void stack_push_many(struct stack *stack, struct stack_entry *const *entries, size_t count)
{
    ck_pr_fence_store(); /* A stale pop may follow these links, to entries that must be whole. */
    for (size_t i = 1; i < count; i++)
        ck_pr_store_ptr(&entries[i]->next, entries[i - 1]);
    ck_stack_t *shared = (ck_stack_t *)stack;
    struct stack_entry *head = ck_pr_load_ptr(&stack->words[0]);
    do {
        ck_pr_store_ptr(&entries[0]->next, head);
        ck_pr_fence_release(); /* Pairs with the acquire that ends each pop. */
    } while (!ck_pr_cas_ptr_value(&shared->head, head, entries[count - 1], &head));
}

/* As in ck_stack_pop_mpmc(), every pop changes the generation. So if that and the head are still
 * the same, so is all that lies beneath the head. */
UNSEEN size_t stack_pop_many(struct stack_entry **entries, struct stack *stack, size_t count)
{
    ck_stack_t *shared = (ck_stack_t *)stack;
    for (;;) {
        ck_stack_t seen = {.generation = ck_pr_load_ptr(&shared->generation)};
        ck_pr_fence_load(); /* The generation is no newer than the head and the links. */
        seen.head = ck_pr_load_ptr(&shared->head);
        struct stack_entry *rest = (struct stack_entry *)seen.head;
        size_t found = 0;
        for (; rest && found < count; rest = ck_pr_load_ptr(&rest->next))
            entries[found++] = rest;
        if (found == 0)
            return 0;
        ck_stack_t next = {.head = (ck_stack_entry_t *)rest, .generation = seen.generation + 1};
        ck_pr_fence_load_atomic();
        if (ck_pr_cas_ptr_2(shared, &seen, &next)) {
            ck_pr_fence_acquire(); /* Pairs with the release of each push. */
            return found;
        }
    }
}

void bitset_init(struct bitset *set)
{
    ck_bitmap_init((ck_bitmap_t *)set, BITSET_BITS, false);
}

UNSEEN bool bitset_add(struct bitset *set, unsigned bit)
{
    /* Pairs with the fence in bitset_remove(): either this thread sees the bit gone and sets it, or
     * the remover sees what this thread did before. */
    ck_pr_fence_memory();
    return !ck_bitmap_test((ck_bitmap_t *)set, bit) && !ck_bitmap_bts((ck_bitmap_t *)set, bit);
}

UNSEEN void bitset_remove(struct bitset *set, unsigned bit)
{
    ck_bitmap_reset((ck_bitmap_t *)set, bit);
    ck_pr_fence_memory();
}

UNSEEN unsigned bitset_next(const struct bitset *set, unsigned from)
{
    const ck_bitmap_t *bitmap = (const ck_bitmap_t *)set;
    for (; from < BITSET_BITS; from = (from / WORD_BITS + 1) * WORD_BITS) {
        unsigned word = ck_pr_load_uint(&bitmap->map[from / WORD_BITS]) >> (from % WORD_BITS);
        if (word) {
            ck_pr_fence_acquire();
            return from + (unsigned)__builtin_ctz(word);
        }
    }
    return BITSET_BITS;
}

static int read_clock(const struct ck_ec_ops *ops, struct timespec *now)
{
    (void)ops;
    return clock_gettime(CLOCK_MONOTONIC, now);
}

static void futex_wait(const struct ck_ec_wait_state *state, const uint32_t *word, uint32_t seen,
                       const struct timespec *deadline)
{
    (void)state;
    (void)syscall(SYS_futex, word, FUTEX_WAIT_BITSET_PRIVATE, seen, deadline, NULL,
                  FUTEX_BITSET_MATCH_ANY);
}

static void futex_wake(const struct ck_ec_ops *ops, const uint32_t *word)
{
    (void)ops;
    (void)syscall(SYS_futex, word, FUTEX_WAKE_PRIVATE, INT_MAX, NULL, NULL, 0);
}

/* CK polls with backoff for a second, to cover single producers that signal without an atomic. Ours
 * are atomic, so the first sleep is the whole second. */
static const struct ck_ec_ops futex_ops = {
    .gettime = read_clock,
    .wait32 = futex_wait,
    .wake32 = futex_wake,
    .initial_wait_ns = NS_PER_SECOND - 1,
};
static const struct ck_ec_mode many_producers = {.ops = &futex_ops, .single_producer = false};

UNSEEN uint32_t eventcount_read(const struct eventcount *count)
{
    return ck_ec32_value((const struct ck_ec32 *)count);
}

UNSEEN void eventcount_signal(struct eventcount *count)
{
    ck_pr_fence_release();
    ck_ec32_inc((struct ck_ec32 *)count, &many_producers);
}

/* CK looks at the deadline only between sleeps, so each sleep is cut short here. */
static int end_by_deadline(const struct ck_ec_wait_state *state, struct timespec *wake)
{
    const struct timespec *deadline = state->data;
    if (deadline->tv_sec < wake->tv_sec ||
        (deadline->tv_sec == wake->tv_sec && deadline->tv_nsec < wake->tv_nsec))
        *wake = *deadline;
    return 0;
}

UNSEEN bool eventcount_wait(struct eventcount *count, uint32_t seen, uint64_t deadline_ns)
{
    struct timespec deadline = {(time_t)(deadline_ns / NS_PER_SECOND),
                                (long)(deadline_ns % NS_PER_SECOND)};
    bool timed = deadline_ns != UINT64_MAX;
    return ck_ec32_wait_pred((struct ck_ec32 *)count, &many_producers, seen,
                             timed ? end_by_deadline : NULL, &deadline,
                             timed ? &deadline : NULL) == 0;
}

#ifdef __clang__
#pragma clang attribute pop
#endif
