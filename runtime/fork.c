#include "runtime/fork.h"

#include "alloc/rcu.h"
#include "alloc/system.h"

#include <pthread.h>
#include <sqlite3.h>

/* In the order in which SQLite nests them. It holds each only briefly. */
static const int sqlite_mutexes[] = {SQLITE_MUTEX_STATIC_PRNG, SQLITE_MUTEX_STATIC_MAIN,
                                     SQLITE_MUTEX_STATIC_VFS1, SQLITE_MUTEX_STATIC_LRU,
                                     SQLITE_MUTEX_STATIC_PMEM, SQLITE_MUTEX_STATIC_MEM};

static struct {
    int handler_error;
    pthread_mutex_t lock; /* Held across a fork, and guards the rest. */
    bool loaded;
    bool uses_sqlite;
    bool holds_libraries; /* The fork in progress has locked liburcu and SQLite. */
} process = {.lock = PTHREAD_MUTEX_INITIALIZER};

static void each_sqlite_mutex(void (*apply)(sqlite3_mutex *mutex))
{
    for (size_t i = 0; process.uses_sqlite && i < COUNT_OF(sqlite_mutexes); i++)
        apply(sqlite3_mutex_alloc(sqlite_mutexes[i]));
}

/* Where liburcu is held already, another copy of Keel may hold SQLite too. */
static void before_fork(void)
{
    (void)pthread_mutex_lock(&process.lock);
    process.holds_libraries = process.loaded && rcu_before_fork();
    if (process.holds_libraries)
        each_sqlite_mutex(sqlite3_mutex_enter);
}

static void after_fork(bool in_child)
{
    if (in_child && process.loaded)
        system_after_fork();
    if (process.holds_libraries) {
        each_sqlite_mutex(sqlite3_mutex_leave);
        rcu_after_fork(in_child);
    }
    (void)pthread_mutex_unlock(&process.lock);
}

static void after_fork_in_parent(void)
{
    after_fork(false);
}

static void after_fork_in_child(void)
{
    after_fork(true);
}

/* At load, and so ahead of the host's handlers, which then run outside these: the host's may call
 * Keel, or hold liburcu themselves. */
__attribute__((constructor(101))) static void register_handlers(void)
{
    process.handler_error = pthread_atfork(before_fork, after_fork_in_parent, after_fork_in_child);
}

static keel_status set_up(bool uses_sqlite)
{
    if (process.handler_error != 0)
        return FAIL(KEEL_E_MEMORY, "out of memory registering handlers for fork()");
    TRY(system_load());
    process.loaded = true;
    /* If this fails, so does opening the catalog, which reports it. */
    if (uses_sqlite && sqlite3_initialize() == SQLITE_OK)
        process.uses_sqlite = true;
    return KEEL_OK;
}

keel_status fork_safe_setup(bool uses_sqlite)
{
    (void)pthread_mutex_lock(&process.lock);
    keel_status status = set_up(uses_sqlite);
    (void)pthread_mutex_unlock(&process.lock);
    return status;
}
