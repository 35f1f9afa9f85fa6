/* A hook for the store's seam that counts its system calls, and fails them on request.
 *
 * It leaves out the barriers themselves, which no test that keeps the power on could miss. */
#ifndef KEEL_TESTS_RUNTIME_STORE_TAP_H
#define KEEL_TESTS_RUNTIME_STORE_TAP_H

#include "runtime/store/files/seam.h"

#define OP(op) (1U << (op))
#define BARRIERS (OP(IO_SYNC) | OP(IO_SYNC_DIRECTORY))
#define EVERY_OP (OP(IO_OPS) - 1)

/* Only while no store is open. Both also reset the seam's other members. */
void tap_install(void);
void tap_remove(void);

/* Zeroes the counts and the log, and stops failing. */
void tap_reset(void);

/* Calls of the kinds in `ops`: on anything, or on the catalog alone. */
uint64_t tap_calls(unsigned ops);
uint64_t tap_catalog_calls(unsigned ops);

/* Bytes written to batch files. */
uint64_t tap_batch_bytes(void);

/* Lets `skip` calls of those kinds succeed, and fails the next with `error`. */
void tap_fail(unsigned ops, uint64_t skip, int error);

/* The same, but every later call of those kinds fails too, until the reset. */
void tap_fail_from(unsigned ops, uint64_t skip, int error);
bool tap_has_failed(void);

/* Interrupts every other call, and halves every read and write. */
void tap_stutter(void);

/* The first calls since the reset that create (C), write (W), sync (S) or rename (R) a batch file,
 * rename the intent marker (m), sync a directory (D), or write (w) or sync (s) the catalog. Repeats
 * appear once. */
const char *tap_log(void);

#endif
