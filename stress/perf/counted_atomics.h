/* Included ahead of each of the library's sources in keel-counts, so that every atomic write
 * reports its address. Threads share nothing by plain writes, which would be data races. */
#ifndef KEEL_STRESS_PERF_COUNTED_ATOMICS_H
#define KEEL_STRESS_PERF_COUNTED_ATOMICS_H

#include "stress/perf/shared_lines.h"

#include <stdatomic.h>

/* The comma takes the `_Atomic` off the type. */
#define COUNTED(object) ((__typeof__((void)0, *(object)) *)shared_lines_write(object))

#undef atomic_store_explicit
#undef atomic_exchange_explicit
#undef atomic_fetch_add_explicit
#undef atomic_fetch_sub_explicit
#undef atomic_fetch_or_explicit
#undef atomic_fetch_and_explicit
#undef atomic_compare_exchange_strong_explicit
#undef atomic_compare_exchange_weak_explicit

#define atomic_store_explicit(object, ...) __atomic_store_n(COUNTED(object), __VA_ARGS__)
#define atomic_exchange_explicit(object, ...) __atomic_exchange_n(COUNTED(object), __VA_ARGS__)
#define atomic_fetch_add_explicit(object, ...) __atomic_fetch_add(COUNTED(object), __VA_ARGS__)
#define atomic_fetch_sub_explicit(object, ...) __atomic_fetch_sub(COUNTED(object), __VA_ARGS__)
#define atomic_fetch_or_explicit(object, ...) __atomic_fetch_or(COUNTED(object), __VA_ARGS__)
#define atomic_fetch_and_explicit(object, ...) __atomic_fetch_and(COUNTED(object), __VA_ARGS__)
#define atomic_compare_exchange_strong_explicit(object, expected, desired, ...)                    \
    shared_lines_swap(                                                                             \
        __atomic_compare_exchange_n(COUNTED(object), expected, desired, false, __VA_ARGS__))
#define atomic_compare_exchange_weak_explicit atomic_compare_exchange_strong_explicit

#endif
