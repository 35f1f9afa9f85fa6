/* mimalloc is loaded privately and not linked: on a link line it replaces the host's malloc, and
 * even as a shared library's dependency it can replace operator new. Sanitizer builds use the
 * system allocator, which is the one they can see into. */
#include "alloc/system.h"

#include "alloc/ck_wrappers.h"
#include "alloc/error.h"
#include "alloc/heap_map.h"
#include "alloc/seam.h"
#include "alloc/util.h"

#include <dlfcn.h>
#include <malloc.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#ifdef KEEL_TESTING
struct seam seam;
#endif

unsigned system_generation = 1;

static struct allocator {
    void *(*allocate)(size_t size);
    size_t (*usable_size)(void *memory);
    void (*deallocate)(void *memory);
    void (*collect)(bool force); /* Optional. */
    bool is_the_hosts;
} allocator;

static const struct allocator libc_allocator = {malloc, malloc_usable_size, free, NULL, true};

#ifdef KEEL_SYSTEM_ALLOCATOR
static keel_status load(struct allocator *loaded)
{
    *loaded = libc_allocator;
    return KEEL_OK;
}
#else
static bool bind(void *function, void *library, const char *name)
{
    void *symbol = dlsym(library, name);
    memcpy(function, &symbol, sizeof symbol);
    return symbol != NULL;
}

static keel_status load(struct allocator *loaded)
{
    int flags = RTLD_NOW | RTLD_LOCAL | RTLD_NODELETE;
    /* mimalloc calls its own public functions, which would bind to those of a host's other version.
     * Not for every host, since a sanitizer ends a process that uses this flag. */
    if (dlsym(RTLD_DEFAULT, "mi_malloc"))
        flags |= RTLD_DEEPBIND;
    loaded->is_the_hosts = dlopen(KEEL_MIMALLOC_SONAME, flags | RTLD_NOLOAD) != NULL;
    /* As with a run path: where the build found it, and then wherever the loader looks. */
    void *library = dlopen(KEEL_MIMALLOC_DIRECTORY KEEL_MIMALLOC_SONAME, flags);
    if (!library)
        library = dlopen(KEEL_MIMALLOC_SONAME, flags);
    if (!library || !bind(&loaded->allocate, library, "mi_malloc") ||
        !bind(&loaded->usable_size, library, "mi_usable_size") ||
        !bind(&loaded->deallocate, library, "mi_free") ||
        !bind(&loaded->collect, library, "mi_collect"))
        /* NOLINTNEXTLINE(concurrency-mt-unsafe): per thread in glibc. */
        return FAIL(KEEL_E_SYSTEM, "cannot load mimalloc: %s", dlerror());
    return KEEL_OK;
}
#endif

keel_status system_load(void)
{
    if (allocator.allocate)
        return KEEL_OK;
    struct allocator loaded;
    TRY(load(&loaded));
    allocator = loaded;
    return KEEL_OK;
}

/* mimalloc does nothing about fork(), and may wait for ever on a thread that was inside it. */
void system_after_fork(void)
{
    allocator = libc_allocator;
    system_generation++;
}

void *system_allocate(size_t size, size_t *capacity)
{
#ifdef KEEL_TESTING
    if (seam.allocate)
        return seam.allocate(seam.context, size, capacity);
#endif
    void *memory = allocator.allocate(size);
    if (memory) {
        *capacity = allocator.usable_size(memory);
        heap_map_note(memory, size, allocator.is_the_hosts);
    }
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
#if defined(KEEL_SYSTEM_ALLOCATOR) && !defined(KEEL_THREAD_SANITIZER)
    return false;
#else
    return true;
#endif
}

size_t system_page_bytes(void)
{
    return SEAM_LIMIT(page_bytes, (size_t)getpagesize());
}

void system_advise(void *memory, size_t size, int advice)
{
    size_t page = system_page_bytes();
    size_t skip = round_up((uintptr_t)memory, page) - (uintptr_t)memory;
    if (size >= skip + page)
        (void)madvise((char *)memory + skip, (size - skip) & ~(page - 1), advice);
}

void system_purge(void *memory, size_t size)
{
    system_advise(memory, size, MADV_DONTNEED);
}

void system_collect(void)
{
    if (!allocator.collect)
        return;
    allocator.deallocate(allocator.allocate(1)); /* A thread with no heap yet collects nothing. */
    allocator.collect(true);
    heap_map_renew();
}
