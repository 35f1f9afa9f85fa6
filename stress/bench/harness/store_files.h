/* What the harness does to the files of a store, which lie in one directory. */
#ifndef BENCH_STORE_FILES_H
#define BENCH_STORE_FILES_H

#include <stdint.h>

/* The blocks that the files take on the disk. */
uint64_t store_disk_bytes(const char *directory);

/* Takes the files' pages out of the page cache, as a shortage of memory would: those that this
 * process has mapped too, and dirty ones once they are written. It syncs nothing. */
void store_drop_pages(const char *directory);

#endif
