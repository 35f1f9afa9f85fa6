/* mimalloc is loaded privately and not linked: on a link line it replaces the host's malloc, and
 * even as a shared library's dependency it can replace operator new. Sanitizer builds use the
 * system allocator, which is the one they can see into. */
#include "alloc/system.h"

#include "alloc/error.h"
#include "alloc/seam.h"
#include "alloc/util.h"

#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef KEEL_TESTING
struct seam seam;
#endif

static struct {
    void *(*allocate)(size_t size);
    size_t (*usable_size)(void *memory);
    void (*deallocate)(void *memory);
    void (*collect)(bool force);
    char failure[256];
} allocator;

#ifdef KEEL_SYSTEM_ALLOCATOR
static void load(void)
{
    allocator.allocate = malloc;
    allocator.usable_size = malloc_usable_size;
    allocator.deallocate = free;
}
#else
static bool bind(void *function, void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static void load(void)
{
    void *library = dlopen(KEEL_MIMALLOC_SONAME, RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE);
    if (!library || !bind(&allocator.allocate, library, "mi_malloc") ||
        !bind(&allocator.usable_size, library, "mi_usable_size") ||
        !bind(&allocator.deallocate, library, "mi_free") ||
        !bind(&allocator.collect, library, "mi_collect"))
        (void)snprintf(allocator.failure, sizeof allocator.failure, "cannot load mimalloc: %s",
                       dlerror()); /* NOLINT(concurrency-mt-unsafe): per thread in glibc. */
}
#endif

keel_status system_load(void)
{
    static pthread_once_t once = PTHREAD_ONCE_INIT;
    (void)pthread_once(&once, load);
    return allocator.failure[0] ? FAIL(KEEL_E_SYSTEM, "%s", allocator.failure) : KEEL_OK;
}

void *system_allocate(size_t size, size_t *capacity)
{
#ifdef KEEL_TESTING
    if (seam.allocate)
        return seam.allocate(seam.context, size, capacity);
#endif
    void *memory = allocator.allocate(size);
    if (memory)
        *capacity = allocator.usable_size(memory);
    return memory;
}

void system_free(void *memory)
{
#ifdef KEEL_TESTING
    if (seam.allocate) {
        seam.deallocate(seam.context, memory);
        return;
    }
#endif
    allocator.deallocate(memory);
}

bool system_may_recycle(void)
{
#ifdef KEEL_TESTING
    if (seam.allocate)
        return false;
#endif
    return allocator.collect != NULL;
}

void system_purge(void *memory, size_t size)
{
    size_t page = (size_t)sysconf(_SC_PAGESIZE);
    size_t skip = round_up((uintptr_t)memory, page) - (uintptr_t)memory;
    if (size >= skip + page)
        (void)madvise((char *)memory + skip, (size - skip) & ~(page - 1), MADV_DONTNEED);
}

void system_collect(void)
{
    if (allocator.collect)
        allocator.collect(true);
}
