/* The one place where bytes come from: mimalloc, or a test's allocator. */
#ifndef KEEL_ALLOC_SYSTEM_H
#define KEEL_ALLOC_SYSTEM_H

#include <keel/status.h>

/* Must have succeeded before any call below. */
keel_status system_load(void);

/* Returns memory aligned to 16 and its real capacity, or NULL. */
void *system_allocate(size_t size, size_t *capacity);
void system_free(void *memory);

/* False when a sanitizer or a test must see each allocation, so that none may be recycled. */
bool system_may_recycle(void);

/* Gives the whole pages inside a range back to the kernel. They read as zero afterwards. */
void system_purge(void *memory, size_t size);

/* Gives back what other threads freed of this thread's allocations. Call before a long sleep. */
void system_collect(void);

#endif
