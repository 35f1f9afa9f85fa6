/* What the store asks of the kernel itself, below the seam that other tests use. */
#include "tests/runtime/store/support/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/syscall.h>
#include <unistd.h>

static char synced[4096]; /* The last part of the name of each file that was synced. */
static int parent_error;

static int note_sync(int fd)
{
    char link[64];
    char path[512] = "";
    snprintf(link, sizeof link, "/proc/self/fd/%d", fd);
    if (readlink(link, path, sizeof path - 1) < 0)
        return -1;
    const char *name = strrchr(path, '/') + 1;
    if (strncmp(name, "keel-test-", strlen("keel-test-")) == 0)
        name = "parent";
    else if (strstr(name, ".tmp"))
        name = "batches";
    snprintf(strchr(synced, 0), sizeof synced - strlen(synced), "%s ", name);
    errno = strcmp(name, "parent") == 0 ? parent_error : 0;
    return errno ? -1 : 0;
}

/* These take the place of the C library's. */
int fsync(int fd)
{
    return note_sync(fd);
}

int fdatasync(int fildes)
{
    return note_sync(fildes);
}

static void every_barrier_reaches_the_kernel(void **state)
{
    struct fixture *f = *state;
    tap_remove();
    *synced = 0;
    open_store(f, .workers = 0);
    assert_text_has(synced, "parent ");
    assert_text_has(synced, "catalog.db store ");
    assert_text_has(synced, "catalog.db-wal store ");
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    *synced = 0;
    publish(f, "");
    assert_string_equal(synced, "batches store catalog.db-wal ");
    *synced = 0;
    close_store(f);
    assert_text_has(synced, "catalog.db ");
}

/* A store at a mount point of a squashfs image. */
static void a_parent_that_has_no_sync_is_no_failure(void **state)
{
    (void)state;
    tap_remove();
    assert_int_equal(mkdir(store_path(), 0777), 0);
    parent_error = EIO;
    assert_refused(KEEL_E_IO, try_store());
    parent_error = EINVAL;
    assert_ok(try_store());
    assert_ok(try_store());
    parent_error = 0;
}

static unsigned standard_descriptors_open(void)
{
    unsigned count = 0;
    for (int fd = 0; fd < 3; fd++)
        count += fcntl(fd, F_GETFD) >= 0;
    return count;
}

static atomic_bool logging;

/* Fails if a line ever goes anywhere. Writing to a closed descriptor is the point, and in write()
 * ThreadSanitizer would report it. */
static keel_status call_log(void *argument)
{
    (void)argument;
    while (logging)
        if (syscall(SYS_write, STDERR_FILENO, "logged\n\n", 8) >= 0)
            return KEEL_E_IO;
    return KEEL_OK;
}

/* Nothing may assert while the descriptors are closed, so that cmocka's output is not lost. */
static void no_file_takes_a_standard_descriptor(void **state)
{
    struct fixture *f = *state;
    int saved[3];
    assert_ok(try_store()); /* When SQLite first seeds itself, it fills them with /dev/null. */
    logging = true;
    for (int fd = 0; fd < 3; fd++)
        saved[fd] = fcntl(fd, F_DUPFD_CLOEXEC, 3);
    for (int fd = 0; fd < 3; fd++)
        close(fd);
    struct call *logger = call_start(call_log, NULL);
    keel_status status = KEEL_OK;
    unsigned taken = 0;
    for (int i = 0; i < 20 && status == KEEL_OK; i++) {
        keel_runtime *runtime = NULL;
        if ((status = keel_runtime_open(&runtime, STORE_OPTIONS())) == KEEL_OK)
            status = keel_runtime_publish(NULL, runtime, NULL, 0, keel_text(""));
        taken += standard_descriptors_open();
        keel_runtime_close(runtime);
    }
    logging = false;
    keel_status logged = call_join(logger);
    for (int fd = 0; fd < 3; fd++) {
        dup2(saved[fd], fd);
        close(saved[fd]);
    }
    assert_ok(status);
    assert_int_equal(logged, KEEL_OK);
    assert_int_equal(taken, 0);
    open_store(f, .workers = 0);
    assert_recovered(f, 20, "");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(every_barrier_reaches_the_kernel),
        STORE_TEST(a_parent_that_has_no_sync_is_no_failure),
        STORE_TEST(no_file_takes_a_standard_descriptor),
    };
    return run_tests_named(tests);
}
