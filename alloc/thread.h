/* Starting Keel's own threads. */
#ifndef KEEL_ALLOC_THREAD_H
#define KEEL_ALLOC_THREAD_H

#include "alloc/error.h"

#include <pthread.h>

/* The thread takes none of the host's signals. It is registered for read sections before this
 * returns, so that it cannot abort when memory runs short later. */
keel_status thread_start(pthread_t *thread, void *(*main)(void *), void *argument,
                         const char *name);

#endif
