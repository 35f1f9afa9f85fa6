#include "runtime/store/files/health.h"

#include "runtime/store/files/io.h"

#include <stdio.h>

keel_status health_check(struct health *health)
{
    keel_status poison = RELAXED_LOAD(&health->poison);
    if (poison == KEEL_OK)
        return KEEL_OK;
    /* Acquire: pairs with the release in health_poison(), so that the message is whole. */
    if (atomic_load_explicit(&health->explained, memory_order_acquire))
        return FAIL(poison, "%s", health->message);
    return FAIL(poison, "the store has failed");
}

keel_status health_poison(struct health *health, keel_status status)
{
    keel_status none = KEEL_OK;
    if (status == KEEL_OK)
        return KEEL_OK;
    if (!atomic_compare_exchange_strong_explicit(&health->poison, &none, status,
                                                 memory_order_relaxed, memory_order_relaxed))
        return health_check(health);
    (void)snprintf(health->message, sizeof health->message, "%s", keel_error_message());
    /* Release: pairs with the acquire in health_check(). */
    atomic_store_explicit(&health->explained, true, memory_order_release);
    health->on_poison(health);
    return status;
}

keel_status health_note(struct health *health, keel_status status)
{
    bool may_pass = status == IO_E_FULL || status == KEEL_E_LIMIT || status == KEEL_E_MEMORY;
    return may_pass ? io_public_status(status) : health_poison(health, status);
}
