#include "alloc/heap_map.h"

#include "alloc/error.h"
#include "alloc/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    GRANULE_BYTES = 2 * 1024 * 1024,
    GRANULES = 1 << 20,             /* Addresses that are 2 TiB apart share one. */
    SMALL_BLOCK_BYTES = 128 * 1024, /* These lie in segments of whole granules. */
    MIN_PAGE_BYTES = 4096,
};

/* The epoch in which each was last noted, or 0. These are hints, and order nothing. */
static _Atomic uint8_t granules[GRANULES];
static _Atomic uint8_t epoch = 1;

static _Atomic uint8_t *granule_of(uintptr_t address)
{
    return &granules[address / GRANULE_BYTES % GRANULES];
}

static __attribute__((noinline)) void note(char *memory, size_t size, bool is_the_hosts)
{
    char *first = memory - (uintptr_t)memory % GRANULE_BYTES;
    bool advises = size <= SMALL_BLOCK_BYTES && !is_the_hosts;
    uint8_t now = RELAXED_LOAD(&epoch);
    if (advises)
        (void)madvise(first, GRANULE_BYTES, MADV_NOHUGEPAGE);
    for (char *granule = first; granule < memory + size; granule += GRANULE_BYTES) {
        /* Epochs are odd, so an even one leaves the advice to the next small block. */
        bool is_done = size <= SMALL_BLOCK_BYTES && granule == first;
        if (is_done || RELAXED_LOAD(granule_of((uintptr_t)granule)) == 0)
            RELAXED_STORE(granule_of((uintptr_t)granule), is_done ? now : 2);
    }
}

void heap_map_note(void *memory, size_t size, bool is_the_hosts)
{
    if (size > SMALL_BLOCK_BYTES ||
        RELAXED_LOAD(granule_of((uintptr_t)memory)) != RELAXED_LOAD(&epoch))
        note(memory, size, is_the_hosts);
}

void heap_map_renew(void)
{
    RELAXED_ADD(&epoch, 2);
}

static size_t resident_between(uintptr_t start, uintptr_t end)
{
    size_t page_bytes = (size_t)getpagesize();
    size_t pages = 0;
    for (uintptr_t next = 0; start < end; start = next) {
        next = min_u64(round_up(start + 1, GRANULE_BYTES), end);
        unsigned char resident[GRANULE_BYTES / MIN_PAGE_BYTES];
        /* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gave the address as a number. */
        if (RELAXED_LOAD(granule_of(start)) == 0 ||
            mincore((void *)start, next - start, resident) != 0)
            continue;
        for (size_t page = 0; page < (next - start) / page_bytes; page++)
            pages += resident[page] & 1;
    }
    return pages * page_bytes;
}

keel_status heap_map_resident_bytes(size_t *bytes)
{
    FILE *maps = fopen("/proc/self/maps", "re");
    if (!maps)
        return FAIL(KEEL_E_SYSTEM, "cannot read /proc/self/maps");
    *bytes = 0;
    char *line = NULL;
    for (size_t capacity = 0; getline(&line, &capacity, maps) > 0;) {
        char *rest = NULL;
        uintptr_t start = strtoumax(line, &rest, 16);
        uintptr_t end = strtoumax(rest + 1, &rest, 16);
        static const char anonymous[] = " rw-p 00000000 00:00 0 ";
        if (strncmp(rest, anonymous, sizeof anonymous - 1) == 0)
            *bytes += resident_between(start, end);
    }
    free(line);
    (void)fclose(maps);
    return KEEL_OK;
}
