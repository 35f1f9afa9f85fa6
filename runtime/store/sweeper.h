/* Deleting files: those that lose their last reference, and orphans. */
#ifndef KEEL_RUNTIME_STORE_SWEEPER_H
#define KEEL_RUNTIME_STORE_SWEEPER_H

#include "runtime/store/disk.h"

#include <pthread.h>

/* A thread that unmaps and deletes, which can take milliseconds, so that no reader does. */
struct sweeper {
    struct stack unneeded;
    _Atomic size_t waiting;
    atomic_bool stopping;
    int wake_fd; /* An eventfd, since a reader makes no futex call. */
    bool started;
    pthread_t thread;
};

keel_status sweeper_start(struct store *store);

/* Deletes what is waiting and joins the thread, once the store has no visitors. */
void sweeper_stop(struct store *store);

/* Takes a file that has no references. If the store is not open, only frees it. */
void sweeper_take(struct store *store, struct disk_file *disk);

/* For a visitor that is about to make a file: deletes some if the thread is far behind. */
void sweeper_help(struct store *store);

/* Deletes the store's temporary files, which no catalog can list, and with `sealed_too` the sealed
 * ones that no kept publication needs. Only while the store has no visitors. */
keel_status sweep_orphans(struct store *store, bool sealed_too);

#endif
