/* Statuses, messages, and the conventions that every Keel header follows.
 *
 * - A call that fails returns a status, leaves a message, and changes nothing.
 * - Keel's own code never aborts, prints or installs a signal handler. liburcu aborts if it cannot
 *   map memory at a thread's first call (see keel_thread_register()), or if `membarrier` is
 *   forbidden after it has loaded.
 * - Output parameters come first. A handle returned through one is the caller's; a returned
 *   pointer is borrowed. What `_open` gives, `_close` frees; batches and snapshots are shared, and
 *   go by `_release`. Either does nothing with NULL.
 * - Structs that begin with `struct_size` may grow. Start each with its KEEL_*_DEFAULTS or
 *   KEEL_*_INIT macro, or in C++ zero it and set that member. An option left zero takes its
 *   default. A struct that Keel fills in gets the size that was filled. Other structs never change.
 * - Enums may gain values.
 * - A callback must return: no exception or longjmp() may pass through Keel.
 * - Each comment ends with who may call and the progress guarantee. "Lock-free" sets aside a
 *   thread's first call, the allocator's slow path, file I/O and the host's own callbacks.
 * - Functions that return a value and no status take a valid handle; given NULL they return zero.
 */
#ifndef KEEL_STATUS_H
#define KEEL_STATUS_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define KEEL_API __attribute__((visibility("default")))

#ifdef __cplusplus
#define KEEL_BEGIN_DECLS extern "C" {
#define KEEL_END_DECLS }
#else
#define KEEL_BEGIN_DECLS
#define KEEL_END_DECLS
#endif

KEEL_BEGIN_DECLS

typedef enum keel_status {
    KEEL_OK = 0,
    KEEL_E_ARGUMENT = 1,  /* A null, malformed or mismatched argument. */
    KEEL_E_MEMORY = 2,    /* An allocation failed. */
    KEEL_E_FRONTIER = 3,  /* A gap or overlap, a time already sealed, a frontier moved back. */
    KEEL_E_COMPACTED = 4, /* A read before `since`, or through a boundary that is gone. */
    KEEL_E_CLOSED = 5,    /* The spine is finished or closed, or its runtime closed or inherited. */
    KEEL_E_WOULD_BLOCK = 6, /* The backlog is at its bound. */
    KEEL_E_LIMIT = 7,       /* Past a stated limit, or past the allowance. */
    KEEL_E_CHECK = 8,       /* A merge's output does not match its inputs. */
    KEEL_E_COMPOSE = 9,     /* The host's composition failed. */
    KEEL_E_TIMEOUT = 10,    /* A wait ran out of time. */
    KEEL_E_NOT_FOUND = 11,  /* No such merger, spine or publication. */
    KEEL_E_IO = 12,         /* A file or the catalog failed. */
    KEEL_E_CORRUPT = 13,    /* Stored bytes are damaged. */
    KEEL_E_FORMAT = 14,     /* Stored bytes need a newer Keel. */
    KEEL_E_LOCKED = 15,     /* The store is open elsewhere. */
    KEEL_E_SYSTEM = 16,     /* A thread could not start, or mimalloc could not be loaded. */
} keel_status;

/* The cause of this thread's latest failure, valid until its next call to Keel. It is UTF-8, with
 * `?` for each byte of a name or path that is no part of a whole character. Wait-free. */
KEEL_API const char *keel_error_message(void);

/* A constant name such as "would block". Any thread; wait-free. */
KEEL_API const char *keel_status_name(keel_status status);

KEEL_END_DECLS
#endif
