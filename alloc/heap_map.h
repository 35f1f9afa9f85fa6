/* Where the heap lies: the 2 MiB granules of address space in which a block was allocated. mimalloc
 * does not say, nor how much of what it holds is resident. The map is the process's. */
#ifndef KEEL_ALLOC_HEAP_MAP_H
#define KEEL_ALLOC_HEAP_MAP_H

#include <keel/status.h>

/* Where huge pages are the default, the kernel refills the holes that the allocator has purged. So
 * the granules of small blocks refuse them, unless the heap `is_the_hosts` too. */
void heap_map_note(void *memory, size_t size, bool is_the_hosts);

/* The allocator may have mapped some granules afresh, which then need that advice again. */
void heap_map_renew(void);

/* Asks the kernel. Granules that have since become other anonymous memory count too. */
keel_status heap_map_resident_bytes(size_t *bytes);

#endif
