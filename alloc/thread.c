#include "alloc/thread.h"

#include <signal.h>
#include <string.h>

keel_status thread_start(pthread_t *thread, void *(*main)(void *), void *argument, const char *name)
{
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, main, argument);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    char reason[128];
    if (error != 0)
        return FAIL(KEEL_E_SYSTEM, "cannot start the thread %s: %s", name,
                    strerror_r(error, reason, sizeof reason));
    (void)pthread_setname_np(*thread, name);
    return KEEL_OK;
}
