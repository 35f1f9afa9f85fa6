/* Keel is a polite guest. The workload is linked in, or is the plugin that argv[1] names. */
#include <dirent.h>
#include <dlfcn.h>
#include <malloc.h>
#include <pthread.h>
#include <setjmp.h>
#include <signal.h>
#include <stdarg.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <urcu/urcu-bp.h>
#include <urcu/urcu-memb.h>

#include "workload.h"

#include <cmocka.h>

#define MAX_THREADS 64

static const struct workload *keel;

/* The file whose definition of `symbol` newly loaded code would get. */
static const char *provider_of(const char *symbol)
{
    Dl_info info;
    assert_true(dladdr(dlsym(RTLD_DEFAULT, symbol), &info));
    return info.dli_fname;
}

static void malloc_and_new_stay_the_hosts(void **state)
{
    (void)state;
    struct guest *guest = keel->open(1);
    keel->feed(guest, 20);
    assert_non_null(dlopen(KEEL_MIMALLOC_SONAME, RTLD_LAZY | RTLD_NOLOAD));

    assert_non_null(strstr(provider_of("malloc"), "libc.so"));
    assert_non_null(strstr(provider_of("free"), "libc.so"));
    size_t before = mallinfo2().uordblks;
    void *volatile block = malloc(50000);
    size_t after = mallinfo2().uordblks;
    free(block);
    assert_true(after >= before + 50000);

    assert_non_null(dlopen("libstdc++.so.6", RTLD_LAZY | RTLD_GLOBAL));
    assert_non_null(strstr(provider_of("_Znwm"), "libstdc++"));
    assert_non_null(strstr(provider_of("_ZdlPv"), "libstdc++"));
    keel->close(guest);
}

static size_t list_threads(long ids[MAX_THREADS])
{
    size_t count = 0;
    DIR *tasks = opendir("/proc/self/task");
    if (!tasks)
        abort();
    for (struct dirent *task; count < MAX_THREADS && (task = readdir(tasks));) {
        if (task->d_name[0] != '.')
            ids[count++] = strtol(task->d_name, NULL, 10);
    }
    closedir(tasks);
    return count;
}

static void assert_named_and_deaf(long thread)
{
    char path[64], status[4096] = "";
    snprintf(path, sizeof path, "/proc/self/task/%ld/status", thread);
    FILE *file = fopen(path, "r");
    assert_non_null(file);
    assert_true(fread(status, 1, sizeof status - 1, file) > 0);
    fclose(file);

    assert_memory_equal(status, "Name:\tkeel", strlen("Name:\tkeel"));
    unsigned long long blocked = strtoull(strstr(status, "SigBlk:") + strlen("SigBlk:"), NULL, 16);
    const int signals[] = {SIGHUP,  SIGINT,  SIGQUIT, SIGUSR1, SIGUSR2,
                           SIGPIPE, SIGALRM, SIGTERM, SIGCHLD};
    for (size_t i = 0; i < sizeof signals / sizeof *signals; i++)
        assert_true(blocked >> (signals[i] - 1) & 1);
}

static void threads_are_named_and_block_signals(void **state)
{
    (void)state;
    long before[MAX_THREADS], after[MAX_THREADS];
    size_t old_count = list_threads(before), started = 0;
    struct guest *guest = keel->open(3);
    size_t count = list_threads(after);
    for (size_t i = 0; i < count; i++) {
        size_t old = 0;
        while (old < old_count && before[old] != after[i])
            old++;
        if (old == old_count) {
            assert_named_and_deaf(after[i]);
            started++;
        }
    }
    assert_int_equal(started, 3 + 1); /* The workers, and the one that frees headers. */
    keel->close(guest);
}

static void the_hosts_signals_are_left_alone(void **state)
{
    (void)state;
    struct sigaction before[NSIG] = {0}, after;
    sigset_t mask, old_mask;
    sigemptyset(&mask);
    sigaddset(&mask, SIGUSR1);
    pthread_sigmask(SIG_SETMASK, &mask, &old_mask);
    for (int number = 1; number <= SIGSYS; number++)
        sigaction(number, NULL, &before[number]);

    struct guest *guest = keel->open(2);
    keel->feed(guest, 20);
    pthread_sigmask(SIG_SETMASK, &old_mask, &mask);
    for (int number = 1; number <= SIGSYS; number++) {
        sigaction(number, NULL, &after);
        assert_ptr_equal(after.sa_handler, before[number].sa_handler);
        assert_int_equal(sigismember(&mask, number), number == SIGUSR1);
    }
    keel->close(guest);
}

struct rcu_host {
    struct guest *guest;
    atomic_bool done;
    uint64_t torn_scans;
};

/* Reads a spine from inside the host's own read sections, of Keel's flavour and of another. */
static void *read_under_rcu(void *argument)
{
    struct rcu_host *host = argument;
    urcu_memb_register_thread();
    do {
        urcu_memb_read_lock();
        urcu_bp_read_lock();
        host->torn_scans += keel->scan(host->guest) % WORKLOAD_ROWS != 0;
        urcu_bp_read_unlock();
        urcu_memb_read_unlock();
    } while (!atomic_load(&host->done));
    urcu_memb_unregister_thread();
    return NULL;
}

static void a_host_may_use_liburcu_too(void **state)
{
    (void)state;
    urcu_memb_register_thread();
    struct rcu_host host = {.guest = keel->open(1)};
    pthread_t reader;
    assert_int_equal(pthread_create(&reader, NULL, read_under_rcu, &host), 0);
    for (int round = 0; round < 10; round++) {
        keel->feed(host.guest, 5);
        urcu_bp_synchronize_rcu();
        urcu_memb_synchronize_rcu();
    }
    atomic_store(&host.done, true);
    assert_int_equal(pthread_join(reader, NULL), 0);
    assert_int_equal(host.torn_scans, 0);
    assert_int_equal(keel->scan(host.guest), 50 * WORKLOAD_ROWS);
    keel->close(host.guest);

    assert_false(urcu_bp_read_ongoing());
    urcu_bp_synchronize_rcu();
    urcu_memb_unregister_thread();
}

static void *feed_hundred(void *guest)
{
    keel->feed(guest, 100);
    return NULL;
}

static void two_runtimes_do_not_interfere(void **state)
{
    (void)state;
    struct guest *idle = keel->open(0), *busy = keel->open(2), *brief = keel->open(1);
    keel->feed(idle, 3);
    uint64_t idle_charge = keel->charge(idle);
    assert_true(idle_charge > 0);
    assert_int_equal(keel->charge(busy), 0);

    pthread_t feeder;
    assert_int_equal(pthread_create(&feeder, NULL, feed_hundred, busy), 0);
    keel->feed(brief, 30);
    uint64_t brief_rows = keel->scan(brief);
    keel->close(brief);
    assert_int_equal(pthread_join(feeder, NULL), 0);

    assert_int_equal(brief_rows, 30 * WORKLOAD_ROWS);
    assert_int_equal(keel->scan(busy), 100 * WORKLOAD_ROWS);
    keel->close(busy);
    assert_int_equal(keel->charge(idle), idle_charge);
    keel->feed(idle, 3);
    assert_int_equal(keel->scan(idle), 6 * WORKLOAD_ROWS);
    keel->close(idle);
}

int main(int argc, char **argv)
{
    /* RTLD_GLOBAL is the way of loading that could most easily change the host's symbols. */
    void *scope = dlopen(argc > 1 ? argv[1] : NULL, RTLD_NOW | RTLD_GLOBAL);
    keel = scope ? dlsym(scope, "workload") : NULL;
    if (!keel) {
        fprintf(stderr, "%s\n", dlerror());
        return 1;
    }
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_hosts_signals_are_left_alone),
        cmocka_unit_test(malloc_and_new_stay_the_hosts),
        cmocka_unit_test(threads_are_named_and_block_signals),
        cmocka_unit_test(a_host_may_use_liburcu_too),
        cmocka_unit_test(two_runtimes_do_not_interfere),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
