#include "alloc/thread.h"

#include "alloc/rcu.h"

#include <semaphore.h>
#include <signal.h>
#include <string.h>

/* On the starter's stack, and so gone once `registered` is posted. */
struct launch {
    void *(*main)(void *);
    void *argument;
    keel_status status;
    sem_t registered;
};

static void *register_and_run(void *context)
{
    struct launch *launch = context;
    void *(*main)(void *) = launch->main;
    void *argument = launch->argument;
    keel_status status = rcu_register();
    launch->status = status;
    (void)sem_post(&launch->registered);
    return status == KEEL_OK ? main(argument) : NULL;
}

keel_status thread_start(pthread_t *thread, void *(*main)(void *), void *argument, const char *name)
{
    struct launch launch = {.main = main, .argument = argument};
    (void)sem_init(&launch.registered, 0, 0);
    sigset_t all;
    sigset_t before;
    (void)sigfillset(&all);
    (void)pthread_sigmask(SIG_SETMASK, &all, &before);
    int error = pthread_create(thread, NULL, register_and_run, &launch);
    (void)pthread_sigmask(SIG_SETMASK, &before, NULL);
    while (error == 0 && sem_wait(&launch.registered) != 0) {
    }
    (void)sem_destroy(&launch.registered);
    char reason[128];
    if (error != 0)
        return FAIL(KEEL_E_SYSTEM, "cannot start the thread %s: %s", name,
                    strerror_r(error, reason, sizeof reason));
    if (launch.status != KEEL_OK) {
        (void)pthread_join(*thread, NULL);
        return FAIL(launch.status, "out of memory starting the thread %s", name);
    }
    (void)pthread_setname_np(*thread, name);
    return KEEL_OK;
}
