/* A spine whose one batch has its chunks in several files. */
#ifndef KEEL_TESTS_RUNTIME_STORE_SUPPORT_LINKED_H
#define KEEL_TESTS_RUNTIME_STORE_SUPPORT_LINKED_H

#include "tests/runtime/store/support/scratch.h"

enum {
    LINKED_FILES = 3,
    LINKED_ROWS = 2048, /* In each. */
};

/* Opens a store that keeps `kept` earlier publications, and in it the spine "s". Publishes each
 * range of LINKED_ROWS keys to a file of its own, and then merges them without publishing. */
void make_linked(struct fixture *f, struct name files[LINKED_FILES], unsigned kept);

#endif
