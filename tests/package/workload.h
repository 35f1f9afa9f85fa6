/* A use of Keel that a test can link or load, and call without seeing Keel's headers. */
#ifndef TESTS_PACKAGE_WORKLOAD_H
#define TESTS_PACKAGE_WORKLOAD_H

#include <stdint.h>

#define WORKLOAD_ROWS 1000 /* In each batch. */

struct guest;

/* Each call ends the process with Keel's message if it fails. */
struct workload {
    /* A runtime with one spine. */
    struct guest *(*open)(unsigned workers);
    /* Inserts batches of new rows, and lets them merge. */
    void (*feed)(struct guest *guest, unsigned batches);
    /* Rows that a scan finds. Any thread. */
    uint64_t (*scan)(struct guest *guest);
    /* Bytes charged to the runtime's allowance. */
    uint64_t (*charge)(struct guest *guest);
    void (*close)(struct guest *guest);
};

__attribute__((visibility("default"))) extern const struct workload workload;

#endif
