/* The one place where bytes come from: mimalloc, malloc() after a fork(), or a test's allocator. */
#ifndef KEEL_ALLOC_SYSTEM_H
#define KEEL_ALLOC_SYSTEM_H

#include <keel/status.h>

/* Starts at 1, and rises in the child of each fork() that follows system_load(). It changes only
 * while the process has one thread. */
extern unsigned system_generation;

/* Must have succeeded before any call below. One thread at a time. */
keel_status system_load(void);

/* For the child of a fork(): begins a generation, and allocates with malloc() from now on. What
 * earlier generations allocated must not be freed. */
void system_after_fork(void);

/* Returns memory aligned to 16 and its real capacity, or NULL. */
void *system_allocate(size_t size, size_t *capacity);
void system_free(void *memory);

/* False when AddressSanitizer or a test must see each allocation, so that none may be recycled. */
bool system_may_recycle(void);

size_t system_page_bytes(void);

/* madvise() for the whole pages inside a range. */
void system_advise(void *memory, size_t size, int advice);

/* Gives the whole pages inside a range back to the kernel. They read as zero afterwards. */
void system_purge(void *memory, size_t size);

/* Gives back what has been freed of the allocations of this thread, and of threads that have ended.
 */
void system_collect(void);

#endif
