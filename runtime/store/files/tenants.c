#include "runtime/store/files/tenants.h"

void tenant_free(struct tenant *tenant)
{
    /* Acquire-release: pairs with itself, so the second caller has seen the first one's use. */
    if (!atomic_exchange_explicit(&tenant->shared, false, memory_order_acq_rel))
        block_free(tenant->block);
}

static void prune(struct tenants *tenants)
{
    for (struct tenant **link = &tenants->first, *tenant = NULL; (tenant = *link);) {
        if (RELAXED_LOAD(&tenant->block->references) != 0) {
            link = &tenant->next;
            continue;
        }
        *link = tenant->next;
        tenants->count--;
        tenant_free(tenant);
    }
    tenants->pruned_count = tenants->count;
}

void tenants_add(struct tenants *tenants, struct tenant *tenant)
{
    if (tenants->count >= 2 * tenants->pruned_count)
        prune(tenants);
    RELAXED_STORE(&tenant->shared, true);
    tenant->next = tenants->first;
    tenants->first = tenant;
    tenants->count++;
}

struct tenant *tenants_take(struct tenants *tenants)
{
    for (struct tenant *tenant = NULL; (tenant = tenants->first);) {
        tenants->first = tenant->next;
        tenants->count--;
        if (block_try_retain(tenant->block)) {
            RELAXED_STORE(&tenant->shared, false);
            return tenant;
        }
        tenant_free(tenant);
    }
    return NULL;
}

void tenants_clear(struct tenants *tenants)
{
    struct tenant *alive = tenants_take(tenants);
    assert(!alive);
    (void)alive;
}
