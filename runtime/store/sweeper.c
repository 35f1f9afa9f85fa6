#include "runtime/store/sweeper.h"

#include "alloc/thread.h"
#include "runtime/store/needs.h"
#include "runtime/store/store.h"

#include <errno.h>
#include <sys/eventfd.h>
#include <unistd.h>

enum {
    FAR_BEHIND = 256
};

/* After a commit fails, the catalog may or may not list its files, so all sealed ones stay. */
static void delete_file(struct store *store, struct disk_file *disk)
{
    if (!RELAXED_LOAD(&disk->sealed) || !store_is_poisoned(store))
        (void)store_poison(store, io_unlink(store->directory, disk_name(disk)));
    disk_free(disk);
}

static void delete_waiting(struct store *store)
{
    for (struct stack_entry *entry = stack_pop_all(&store->sweeper.unneeded); entry;) {
        struct disk_file *disk = CONTAINER_OF(entry, struct disk_file, unneeded);
        sanitizer_acquire(disk);
        entry = entry->next;
        delete_file(store, disk);
        RELAXED_SUB(&store->sweeper.waiting, 1);
    }
}

static void *sweep(void *context)
{
    struct store *store = context;
    for (bool stopping = false; !stopping;) {
        eventfd_t wakes = 0;
        (void)eventfd_read(store->sweeper.wake_fd, &wakes);
        /* Acquire: pairs with the release in sweeper_stop(), which follows the last push. */
        stopping = atomic_load_explicit(&store->sweeper.stopping, memory_order_acquire);
        delete_waiting(store);
    }
    return NULL;
}

keel_status sweeper_start(struct store *store)
{
    struct sweeper *sweeper = &store->sweeper;
    char buffer[128];
    sweeper->wake_fd = eventfd(0, EFD_CLOEXEC);
    if (sweeper->wake_fd < 0)
        return FAIL(KEEL_E_SYSTEM, "cannot make an eventfd: %s",
                    strerror_r(errno, buffer, sizeof buffer));
    keel_status status = thread_start(&sweeper->thread, sweep, store, "keel-sweeper");
    sweeper->started = status == KEEL_OK;
    if (!sweeper->started)
        (void)close(sweeper->wake_fd);
    return status;
}

void sweeper_stop(struct store *store)
{
    struct sweeper *sweeper = &store->sweeper;
    /* Release: pairs with the acquire in sweep(). */
    atomic_store_explicit(&sweeper->stopping, true, memory_order_release);
    (void)eventfd_write(sweeper->wake_fd, 1);
    (void)pthread_join(sweeper->thread, NULL);
    (void)close(sweeper->wake_fd);
}

void sweeper_take(struct store *store, struct disk_file *disk)
{
    if (!latch_enter(&store->visitors)) {
        disk_free(disk);
        return;
    }
    if (IO_SEAM(delete_inline, false)) {
        delete_file(store, disk);
    } else {
        RELAXED_ADD(&store->sweeper.waiting, 1);
        sanitizer_release(disk);
        stack_push(&store->sweeper.unneeded, &disk->unneeded);
        (void)eventfd_write(store->sweeper.wake_fd, 1);
    }
    latch_leave(&store->visitors);
}

void sweeper_help(struct store *store)
{
    if (RELAXED_LOAD(&store->sweeper.waiting) > FAR_BEHIND)
        delete_waiting(store);
}

struct orphanage {
    struct store *store;
    const struct needs *needs; /* NULL to keep every sealed file. */
};

static keel_status delete_orphan(void *context, const char *text)
{
    const struct orphanage *orphanage = context;
    struct disk_name name;
    if (!disk_name_parse(&name, text) || name.store != orphanage->store->identity ||
        (name.sealed && (!orphanage->needs || needs_file(orphanage->needs, name.id))))
        return KEEL_OK;
    return io_unlink(orphanage->store->directory, text);
}

keel_status sweep_orphans(struct store *store, bool sealed_too)
{
    if (!sealed_too)
        return io_list(store->directory, delete_orphan, &(struct orphanage){store, NULL});
    struct needs needs;
    TRY(needs_list(&needs, store, 0));
    keel_status status =
        io_list(store->directory, delete_orphan, &(struct orphanage){store, &needs});
    needs_free(&needs);
    return status;
}
