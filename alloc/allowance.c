#include "alloc/allowance.h"

#include "alloc/error.h"
#include "alloc/probe.h"
#include "alloc/seam.h"

bool allowance_take(struct allowance *allowance, size_t bytes)
{
    if (allowance->limit == SIZE_MAX) {
        peak_raise(&allowance->peak_charge, RELAXED_ADD(&allowance->charge, bytes) + bytes);
        return true;
    }
    size_t charge = RELAXED_LOAD(&allowance->charge);
    SEAM_PAUSE(PAUSE_LEASE_TAKE);
    while (bytes <= allowance->limit - charge) {
        if (atomic_compare_exchange_strong_explicit(&allowance->charge, &charge, charge + bytes,
                                                    memory_order_relaxed, memory_order_relaxed)) {
            peak_raise(&allowance->peak_charge, charge + bytes);
            return true;
        }
        RELAXED_ADD(&allowance->retries, 1);
        PROBE(lease_retry, bytes, charge, allowance->limit);
    }
    return false;
}

void allowance_return(struct allowance *allowance, size_t bytes)
{
    RELAXED_SUB(&allowance->charge, SEAM_MUTANT(MUTANT_DOUBLE_RETURN) ? 2 * bytes : bytes);
}

void allowance_overdraw(struct allowance *allowance, size_t bytes)
{
    peak_raise(&allowance->peak_overdraft, RELAXED_ADD(&allowance->overdraft, bytes) + bytes);
}

void allowance_repay(struct allowance *allowance, size_t bytes)
{
    RELAXED_SUB(&allowance->overdraft, bytes);
}

keel_status allowance_report(keel_allowance *report, const struct allowance *allowance)
{
    keel_allowance ours = {
        .limit = allowance->limit,
        .charge = RELAXED_LOAD(&allowance->charge),
        .overdraft = RELAXED_LOAD(&allowance->overdraft),
        .peak_charge = RELAXED_LOAD(&allowance->peak_charge),
        .peak_overdraft = RELAXED_LOAD(&allowance->peak_overdraft),
    };
    return struct_export(report, &ours, sizeof ours, "keel_allowance");
}
