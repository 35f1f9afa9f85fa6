/* Keel survives dlclose(): a thread that has read a spine exits after its plugin is closed. */
#include <dlfcn.h>
#include <pthread.h>
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include "workload.h"

#include <cmocka.h>

struct visit {
    const char *path;
    uint64_t rows;
    int closed;
};

static void *load_use_and_unload(void *argument)
{
    struct visit *visit = argument;
    void *plugin = dlopen(visit->path, RTLD_NOW);
    const struct workload *keel = plugin ? dlsym(plugin, "workload") : NULL;
    if (!keel)
        return dlerror();
    struct guest *guest = keel->open(1);
    keel->feed(guest, 20);
    visit->rows = keel->scan(guest);
    keel->close(guest);
    visit->closed = dlclose(plugin) == 0;
    return NULL;
}

static void a_reader_exits_after_dlclose(void **state)
{
    for (int round = 0; round < 3; round++) {
        struct visit visit = {.path = *state};
        pthread_t thread;
        void *error;
        assert_int_equal(pthread_create(&thread, NULL, load_use_and_unload, &visit), 0);
        assert_int_equal(pthread_join(thread, &error), 0);
        assert_null(error);
        assert_true(visit.closed);
        assert_int_equal(visit.rows, 20 * WORKLOAD_ROWS);
    }
}

int main(int argc, char **argv)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test_prestate(a_reader_exits_after_dlclose, argv[argc - 1]),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
