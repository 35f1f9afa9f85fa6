/* What Keel takes from Concurrency Kit: stacks, bitmaps and event counts.
 *
 * CK is inline assembly that ThreadSanitizer cannot follow, so it is kept to ck_wrappers.c. A
 * caller that hands data over through a stack marks that with sanitizer_release() and
 * sanitizer_acquire(). */
#ifndef KEEL_ALLOC_CK_WRAPPERS_H
#define KEEL_ALLOC_CK_WRAPPERS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#if defined(__SANITIZE_THREAD__)
#define KEEL_THREAD_SANITIZER
#elif defined(__has_feature)
#if __has_feature(thread_sanitizer)
#define KEEL_THREAD_SANITIZER
#endif
#endif
#ifdef KEEL_THREAD_SANITIZER
#include <sanitizer/tsan_interface.h>
#define sanitizer_release(object) __tsan_release(object)
#define sanitizer_acquire(object) __tsan_acquire(object)
#else
#define sanitizer_release(object) ((void)(object))
#define sanitizer_acquire(object) ((void)(object))
#endif

/* Orders all earlier accesses before all later ones. */
void fence_full(void);

/* A lock-free stack; all zero is empty. One that stack_pop_all() empties is not popped otherwise.
 * With the other two, entries must stay readable after they leave, and have `next` NULL at first.
 */
struct stack_entry {
    struct stack_entry *next;
};

struct stack {
    _Alignas(16) void *words[2];
};

void stack_push(struct stack *stack, struct stack_entry *entry);
struct stack_entry *stack_pop(struct stack *stack);
struct stack_entry *stack_pop_all(struct stack *stack);

/* The same for several entries, with one compare-and-swap. `count` is at least one, and
 * stack_pop_many() returns how many it found. */
void stack_push_many(struct stack *stack, struct stack_entry *const *entries, size_t count);
size_t stack_pop_many(struct stack_entry **entries, struct stack *stack, size_t count);

/* A set of small numbers. Each call is a full barrier on the side that its protocol needs: adding
 * follows all earlier accesses, and removing precedes all later ones. */
enum {
    BITSET_BITS = 1024
};

struct bitset {
    unsigned words[1 + BITSET_BITS / (8 * sizeof(unsigned))];
};

void bitset_init(struct bitset *set);
/* Returns whether `bit` is new. */
bool bitset_add(struct bitset *set, unsigned bit);
void bitset_remove(struct bitset *set, unsigned bit);
/* The least member that is at least `from`, or BITSET_BITS. */
unsigned bitset_next(const struct bitset *set, unsigned from);

/* An event count; all zero is ready. Read it, test the condition, then wait on what was read: a
 * signal after the read ends the wait. A signal makes a system call only if someone sleeps. */
struct eventcount {
    uint32_t word;
};

uint32_t eventcount_read(const struct eventcount *count);
void eventcount_signal(struct eventcount *count);
/* Returns false if clock_ns() reached `deadline_ns` first. UINT64_MAX is never. */
bool eventcount_wait(struct eventcount *count, uint32_t seen, uint64_t deadline_ns);

#endif
