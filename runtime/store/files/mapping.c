#include "runtime/store/files/mapping.h"

#include "runtime/store/files/page_cache.h"

#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    DOUBLINGS = 16
};

static struct mapping *allocate(struct directory *directory, uint64_t size, size_t copy_bytes)
{
    struct mapping *mapping =
        block_new(directory_payer(directory, BLOCK_SETTLED), sizeof *mapping + copy_bytes);
    if (mapping) {
        mapping->smaller = NULL;
        mapping->base = (const char *)mapping->copy;
        mapping->size = size;
        mapping->mapped_bytes = 0;
    }
    return mapping;
}

static keel_status conclude(struct mapping **out, struct mapping *mapping, keel_status status)
{
    if (status == KEEL_OK)
        *out = mapping;
    else
        block_free(&mapping->block);
    return status;
}

keel_status mapping_new(struct mapping **out, struct directory *directory, struct io_file file,
                        uint64_t size)
{
    struct mapping *mapping = allocate(directory, size, 0);
    if (!mapping)
        return KEEL_E_MEMORY;
    int64_t address = 0;
    keel_status status =
        io_run(&address, &(struct io_call){IO_MAP, file.fd, .name = file.name, .size = size});
    if (status == KEEL_OK) {
        mapping->base = (const char *)(intptr_t)address;
        mapping->mapped_bytes = size;
        page_cache_stop_read_ahead(mapping->base, size);
        budget_overdraw(&directory->mappings);
    }
    return conclude(out, mapping, status);
}

keel_status mapping_read(struct mapping **out, struct directory *directory, struct io_file file,
                         uint64_t size)
{
    struct mapping *mapping = allocate(directory, size, size);
    return mapping ? conclude(out, mapping, io_read_all(file, mapping->copy, size, 0))
                   : KEEL_E_MEMORY;
}

keel_status mapping_borrow(struct mapping **out, struct directory *directory, const char *base,
                           uint64_t size)
{
    *out = allocate(directory, size, 0);
    if (!*out)
        return KEEL_E_MEMORY;
    (*out)->base = base;
    return KEEL_OK;
}

void mapping_trim(struct mapping *mapping, uint64_t size)
{
    size = round_up(size, (size_t)getpagesize());
    if (size < mapping->mapped_bytes &&
        munmap((char *)mapping->base + size, mapping->mapped_bytes - size) == 0)
        mapping->mapped_bytes = size;
}

void mapping_free(struct mapping *mapping, struct directory *directory)
{
    if (mapping->mapped_bytes != 0) {
        (void)munmap((char *)mapping->base, mapping->mapped_bytes);
        budget_return(&directory->mappings, 1);
    }
    block_free(&mapping->block);
}

uint64_t mapping_threshold(const struct directory *directory)
{
    size_t eighth = RELAXED_LOAD(&directory->mappings.limit) / 8;
    size_t used = RELAXED_LOAD(&directory->mappings.used);
    if (used < 6 * eighth)
        return 0;
    if (used >= 7 * eighth)
        return UINT64_MAX;
    return (uint64_t)SMALL_SPILL_BYTES << ((used - 6 * eighth) * DOUBLINGS / eighth);
}
