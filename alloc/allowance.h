/* The byte limit on batches kept in memory.
 *
 *     charge    = the capacity of every block with a lease  <= limit
 *     overdraft = the capacity of every block that needed one and was refused
 *
 * The counters guard no data, so every access is relaxed: one compare-and-swap on one word is what
 * keeps racing threads under the limit. */
#ifndef KEEL_ALLOC_ALLOWANCE_H
#define KEEL_ALLOC_ALLOWANCE_H

#include "alloc/util.h"

#include <keel/memory.h>

struct allowance {
    size_t limit;
    _Atomic size_t charge;
    _Atomic size_t overdraft;
    _Atomic size_t peak_charge;
    _Atomic size_t peak_overdraft;
    _Atomic uint64_t retries;
};

/* Never blocks. An exact fit succeeds, and a refusal changes nothing. */
bool allowance_take(struct allowance *allowance, size_t bytes);
void allowance_return(struct allowance *allowance, size_t bytes);

void allowance_overdraw(struct allowance *allowance, size_t bytes);
void allowance_repay(struct allowance *allowance, size_t bytes);

keel_status allowance_report(keel_allowance *report, const struct allowance *allowance);

#endif
