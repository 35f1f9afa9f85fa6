/* Advice to the kernel about mapped bytes. A store's mappings ask for no read-ahead, since a fault
 * would otherwise bring in as much as the device is set to, often megabytes. */
#ifndef KEEL_RUNTIME_STORE_FILES_PAGE_CACHE_H
#define KEEL_RUNTIME_STORE_FILES_PAGE_CACHE_H

#include <stddef.h>
#include <stdint.h>

/* For a new mapping. */
void page_cache_stop_read_ahead(const void *bytes, size_t size);

/* Starts to read the pages that are missing, and does not wait. */
void page_cache_request(const void *bytes, size_t size);

/* As in `struct file_ops`. */
uint32_t page_cache_fetch(const void *bytes, size_t size);
void page_cache_evict(const void *bytes, size_t size, uint32_t parts);

#endif
