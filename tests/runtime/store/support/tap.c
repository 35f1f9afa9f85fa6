#include "tests/runtime/store/support/tap.h"

#include <errno.h>
#include <fcntl.h>
#include <pthread.h>
#include <string.h>

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static struct tap {
    uint64_t calls[2][IO_OPS]; /* By whether they are on the catalog. */
    uint64_t batch_bytes;
    unsigned failing_ops;
    uint64_t skip;
    int error;
    bool failed;
    bool persists;
    bool stutters;
    char log[256];
} tap;

static void record(const struct io_call *call)
{
    static const char letters[2][IO_OPS] = {
        {[IO_WRITE] = 'W', [IO_SYNC] = 'S', [IO_RENAME] = 'R', [IO_SYNC_DIRECTORY] = 'D'},
        {[IO_WRITE] = 'w', [IO_SYNC] = 's', [IO_RENAME] = 'm'}};
    bool catalog = strncmp(call->name, "catalog.db", strlen("catalog.db")) == 0;
    tap.calls[catalog][call->op]++;
    if (call->op == IO_WRITE && !catalog)
        tap.batch_bytes += call->size;
    bool creates = call->op == IO_OPEN && (call->flags & O_EXCL);
    char letter = (char)(creates ? 'C' : letters[catalog][call->op]);
    size_t length = strlen(tap.log);
    if (length + 1 < sizeof tap.log && (length == 0 || tap.log[length - 1] != letter))
        tap.log[length] = letter;
}

/* Returns the error to give, or 0. */
static int decide(struct io_call *call)
{
    static _Thread_local bool interrupt;
    interrupt = !interrupt;
    if (tap.stutters && interrupt)
        return EINTR;
    if (tap.stutters && (call->op == IO_READ || call->op == IO_WRITE))
        call->size -= call->size / 2;
    record(call);
    if (!(tap.failing_ops & OP(call->op)) || tap.skip-- > 0)
        return 0;
    tap.failing_ops = tap.persists ? tap.failing_ops : 0;
    tap.skip = 0;
    tap.failed = true;
    return tap.error;
}

static int64_t perform(void *context, const struct io_call *asked)
{
    (void)context;
    struct io_call call = *asked;
    pthread_mutex_lock(&lock);
    int error = decide(&call);
    pthread_mutex_unlock(&lock);
    if (error && call.op == IO_CLOSE)
        (void)io_perform(&call);
    if (error || (OP(call.op) & (BARRIERS | OP(IO_START_WRITEBACK))))
        return -error;
    return io_perform(&call);
}

void tap_install(void)
{
    tap_reset();
    io_seam = (struct io_seam){.perform = perform};
}

void tap_remove(void)
{
    io_seam = (struct io_seam){0};
}

void tap_reset(void)
{
    pthread_mutex_lock(&lock);
    tap = (struct tap){0};
    pthread_mutex_unlock(&lock);
}

static struct tap current(void)
{
    pthread_mutex_lock(&lock);
    struct tap copy = tap;
    pthread_mutex_unlock(&lock);
    return copy;
}

static uint64_t count(bool catalog, unsigned ops)
{
    struct tap now = current();
    uint64_t total = 0;
    for (unsigned op = 0; op < IO_OPS; op++)
        total += ops & OP(op) ? now.calls[catalog][op] : 0;
    return total;
}

uint64_t tap_calls(unsigned ops)
{
    return count(false, ops) + count(true, ops);
}

uint64_t tap_catalog_calls(unsigned ops)
{
    return count(true, ops);
}

uint64_t tap_batch_bytes(void)
{
    return current().batch_bytes;
}

static void start_failing(unsigned ops, uint64_t skip, int error, bool persists)
{
    pthread_mutex_lock(&lock);
    tap.failing_ops = ops;
    tap.skip = skip;
    tap.error = error;
    tap.failed = false;
    tap.persists = persists;
    pthread_mutex_unlock(&lock);
}

void tap_fail(unsigned ops, uint64_t skip, int error)
{
    start_failing(ops, skip, error, false);
}

void tap_fail_from(unsigned ops, uint64_t skip, int error)
{
    start_failing(ops, skip, error, true);
}

bool tap_has_failed(void)
{
    return current().failed;
}

void tap_stutter(void)
{
    pthread_mutex_lock(&lock);
    tap.stutters = true;
    pthread_mutex_unlock(&lock);
}

const char *tap_log(void)
{
    static struct tap copy;
    copy = current();
    return copy.log;
}
