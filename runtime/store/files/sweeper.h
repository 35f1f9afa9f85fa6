/* A thread that unmaps and deletes files, which can take milliseconds, so that no reader does. */
#ifndef KEEL_RUNTIME_STORE_FILES_SWEEPER_H
#define KEEL_RUNTIME_STORE_FILES_SWEEPER_H

#include "alloc/ck_wrappers.h"
#include "alloc/error.h"
#include "alloc/util.h"
#include <pthread.h>

struct sweeper {
    void (*dispose)(struct stack_entry *entry);
    struct stack queue;
    _Atomic size_t waiting;
    atomic_bool stopping;
    int wake_fd; /* An eventfd, since a reader makes no futex call. */
    bool started;
    pthread_t thread;
};

keel_status sweeper_start(struct sweeper *sweeper, void (*dispose)(struct stack_entry *entry));

/* Disposes of what is waiting and joins the thread. No other call may overlap with this. */
void sweeper_stop(struct sweeper *sweeper);

/* Queues `entry` for `dispose`. Takes no lock and waits for nothing. */
void sweeper_push(struct sweeper *sweeper, struct stack_entry *entry);

/* For a thread that is about to make a file: empties the queue if the sweeper is far behind. */
void sweeper_help(struct sweeper *sweeper);

#endif
