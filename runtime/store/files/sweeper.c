#include "runtime/store/files/sweeper.h"

#include "alloc/thread.h"
#include "runtime/store/files/descriptor.h"
#include "runtime/store/files/seam.h"
#include <errno.h>
#include <string.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    FAR_BEHIND = 256
};

static void drain(struct sweeper *sweeper)
{
    for (struct stack_entry *entry = stack_pop_all(&sweeper->queue), *next; entry; entry = next) {
        sanitizer_acquire(entry);
        next = entry->next;
        sweeper->dispose(entry);
        RELAXED_SUB(&sweeper->waiting, 1);
    }
}

static void *sweep(void *context)
{
    struct sweeper *sweeper = context;
    for (bool stopping = false; !stopping;) {
        eventfd_t wakes = 0;
        (void)eventfd_read(sweeper->wake_fd, &wakes);
        /* Acquire: pairs with the release in sweeper_stop(), which follows the last push. */
        stopping = atomic_load_explicit(&sweeper->stopping, memory_order_acquire);
        drain(sweeper);
    }
    return NULL;
}

keel_status sweeper_start(struct sweeper *sweeper, void (*dispose)(struct stack_entry *entry))
{
    char buffer[128];
    sweeper->dispose = dispose;
    struct stand_ins stand_ins = descriptor_begin();
    sweeper->wake_fd = descriptor_end(&stand_ins, eventfd(0, EFD_CLOEXEC));
    if (sweeper->wake_fd < 0)
        return FAIL(KEEL_E_SYSTEM, "cannot make an eventfd: %s",
                    strerror_r(errno, buffer, sizeof buffer));
    keel_status status = thread_start(&sweeper->thread, sweep, sweeper, "keel-sweeper");
    sweeper->started = status == KEEL_OK;
    if (!sweeper->started)
        (void)close(sweeper->wake_fd);
    return status;
}

void sweeper_stop(struct sweeper *sweeper)
{
    /* Release: pairs with the acquire in sweep(). */
    atomic_store_explicit(&sweeper->stopping, true, memory_order_release);
    (void)eventfd_write(sweeper->wake_fd, 1);
    (void)pthread_join(sweeper->thread, NULL);
    (void)close(sweeper->wake_fd);
}

void sweeper_push(struct sweeper *sweeper, struct stack_entry *entry)
{
    if (IO_SEAM(delete_inline, false)) {
        sweeper->dispose(entry);
        return;
    }
    RELAXED_ADD(&sweeper->waiting, 1);
    sanitizer_release(entry);
    stack_push(&sweeper->queue, entry);
    (void)eventfd_write(sweeper->wake_fd, 1);
}

void sweeper_help(struct sweeper *sweeper)
{
    if (RELAXED_LOAD(&sweeper->waiting) > FAR_BEHIND)
        drain(sweeper);
}
