/* An allocator for the seam that counts for itself, and fails on request.
 *
 * It shares nothing with Keel's ledger, so it is the truth that the ledger is compared with. Its
 * atomics are relaxed: it adds no ordering that could hide a race from ThreadSanitizer. There is
 * one for the process, and it leaves `seam.context` alone. */
#ifndef KEEL_TESTS_COUNTER_H
#define KEEL_TESTS_COUNTER_H

#include <keel/memory.h>

/* Install and remove only while Keel has nothing allocated. Installing zeroes every figure. */
void counter_install(void);
void counter_remove(void);

/* What is allocated now. Exact while no thread allocates or frees. */
keel_footprint counter_live(void);

/* The most capacity that was live since the counter was installed or the peak was reset. */
size_t counter_peak(void);
void counter_reset_peak(void);

/* Allocations asked for, and how many of those were failed. */
uint64_t counter_requests(void);
uint64_t counter_failures(void);

/* Lets `skip` more allocations succeed and fails the next, or every one from then on. */
void counter_fail_once(uint64_t skip);
void counter_fail_from(uint64_t skip);
void counter_stop_failing(void);

#endif
