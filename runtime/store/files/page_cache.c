#include "runtime/store/files/page_cache.h"

#include "alloc/util.h"

#include <sys/mman.h>
#include <unistd.h>

enum {
    REQUEST_BYTES = 128 * 1024, /* The kernel may cut a longer request short. */
    PARTS = 32,
};

/* Whole pages, in at most PARTS parts of one size but for the last. */
struct pages {
    char *start;
    size_t bytes;
    size_t page_bytes;
    size_t part_bytes;
};

static struct pages pages_of(const void *bytes, size_t size)
{
    size_t page = (size_t)getpagesize();
    size_t lead = (uintptr_t)bytes & (page - 1);
    size_t whole = round_up(lead + size, page);
    return (struct pages){(char *)bytes - lead, whole, page, round_up(whole, PARTS * page) / PARTS};
}

void page_cache_stop_read_ahead(const void *bytes, size_t size)
{
    (void)madvise((void *)bytes, size, MADV_RANDOM);
}

void page_cache_request(const void *bytes, size_t size)
{
    struct pages pages = pages_of(bytes, size);
    size_t step = max_size(REQUEST_BYTES, pages.page_bytes);
    for (size_t at = 0; at < pages.bytes; at += step)
        (void)madvise(pages.start + at, min_size(pages.bytes - at, step), MADV_WILLNEED);
}

uint32_t page_cache_fetch(const void *bytes, size_t size)
{
    struct pages pages = pages_of(bytes, size);
    unsigned char cached[256];
    size_t step = sizeof cached * pages.page_bytes;
    uint32_t missing = 0;
    bool known = true;
    for (size_t at = 0; known && at < pages.bytes; at += step) {
        size_t length = min_size(pages.bytes - at, step);
        known = mincore(pages.start + at, length, cached) == 0;
        for (size_t i = 0; known && i * pages.page_bytes < length; i++)
            if (!(cached[i] & 1))
                missing |= 1U << (at + i * pages.page_bytes) / pages.part_bytes;
    }
    if (missing != 0 || !known)
        page_cache_request(bytes, size);
    return missing;
}

/* Linux before 5.4 refuses the advice, and then the pages stay. */
void page_cache_evict(const void *bytes, size_t size, uint32_t parts)
{
    struct pages pages = pages_of(bytes, size);
    for (uint64_t left = parts; left != 0;) {
        size_t first = (size_t)__builtin_ctzll(left);
        size_t end = first + (size_t)__builtin_ctzll(~(left >> first));
        size_t at = min_size(first * pages.part_bytes, pages.bytes);
        (void)madvise(pages.start + at, min_size(end * pages.part_bytes, pages.bytes) - at,
                      MADV_PAGEOUT);
        left = left >> end << end;
    }
}
