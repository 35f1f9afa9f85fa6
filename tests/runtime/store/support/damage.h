/* A small store to damage, and checks of what opening it then does. */
#ifndef KEEL_TESTS_RUNTIME_STORE_SUPPORT_DAMAGE_H
#define KEEL_TESTS_RUNTIME_STORE_SUPPORT_DAMAGE_H

#include "tests/runtime/store/support/scratch.h"

/* Leaves a closed store with two batches in one file, and returns the hash of their contents. */
uint64_t make_store(struct fixture *f);

/* Reads all of that store, which must fail or give `hash`. */
keel_status read_store(uint64_t hash);

/* Opening the store must fail so, and change no byte of it. */
void assert_refused_untouched(keel_status status, const char *message);

#endif
