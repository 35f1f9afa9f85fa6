/* A store's poison: the first failure after which nothing more may be written. */
#ifndef KEEL_RUNTIME_STORE_FILES_HEALTH_H
#define KEEL_RUNTIME_STORE_FILES_HEALTH_H

#include "alloc/error.h"
#include "alloc/util.h"

struct health {
    /* Called once, by the thread whose failure poisoned the store. */
    void (*on_poison)(struct health *health);
    _Atomic keel_status poison;
    atomic_bool explained; /* `message` has been written. */
    char message[MESSAGE_BYTES];
};

/* Poisons the store unless `status` is KEEL_OK, and returns its first poison. */
keel_status health_poison(struct health *health, keel_status status);

/* Takes the outcome of writing, and returns it as the host should see it. A lack of room,
 * descriptors or memory may pass, and fails only the caller. Any other failure is poison. */
keel_status health_note(struct health *health, keel_status status);

/* The poison, with its message. */
keel_status health_check(struct health *health);

static inline bool health_is_poisoned(const struct health *health)
{
    return RELAXED_LOAD(&health->poison) != KEEL_OK;
}

#endif
