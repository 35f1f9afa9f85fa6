/* What Keel does around a fork(), so that the child can open runtimes of its own.
 *
 * The child has only the thread that forked. So what runtimes share must not be in the hands of
 * another thread at that moment: liburcu's registry, SQLite's global state, and the allocator. The
 * first two are locked across the fork, and the child leaves the third behind. What belongs to one
 * runtime needs nothing, since the child never frees, locks or writes through it; see
 * runtime_is_inherited(). */
#ifndef KEEL_RUNTIME_FORK_H
#define KEEL_RUNTIME_FORK_H

#include <keel/status.h>

/* Sets up what runtimes share, with no fork() in between. Call it before opening each. */
keel_status fork_safe_setup(bool uses_sqlite);

#endif
