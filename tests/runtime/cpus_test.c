/* The automatic number of workers. */
#include "runtime/cpus.h"
#include "tests/runtime/store/support/scratch.h"

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <sys/stat.h>

static void put(const char *name, const char *text)
{
    write_file(path_of(name).text, text, strlen(text));
}

static void make_directory(const char *name)
{
    assert_int_equal(mkdir(path_of(name).text, 0700), 0);
}

/* The fixture clears only the top directory. */
static void take_away(const char *const *names)
{
    for (; *names; names++)
        assert_int_equal(remove(path_of(*names).text), 0);
}

static unsigned cpus_of(const char *membership)
{
    put("membership", membership);
    return cgroup_cpus(path_of("membership").text, store_path());
}

static void the_least_quota_of_any_ancestor_counts(void **state)
{
    (void)state;
    make_directory("");
    make_directory("pod");
    make_directory("pod/a:b");
    assert_int_equal(cgroup_cpus(path_of("absent").text, store_path()), UINT_MAX);
    put("pod/a:b/cpu.max", "max 100000\n");
    assert_int_equal(cpus_of("0::/pod/a:b\n"), UINT_MAX);
    put("pod/cpu.max", "250000 100000\n");
    assert_int_equal(cpus_of("0::/pod/a:b\n"), 3);
    put("pod/a:b/cpu.max", "10000 100000\n");
    assert_int_equal(cpus_of("0::/pod/a:b\n"), 1);
    assert_int_equal(cpus_of("0::/\nnonsense\n"), UINT_MAX);
    take_away((const char *[]){"pod/a:b/cpu.max", "pod/a:b", "pod/cpu.max", NULL});
}

static void version_1_counts_even_under_the_path_of_a_host(void **state)
{
    (void)state;
    make_directory("");
    make_directory("cpu,cpuacct");
    const char *membership = "5:memory:/docker/1\n4:cpu,cpuacct:/docker/1\n";
    put("cpu,cpuacct/cpu.cfs_period_us", "50000\n");
    put("cpu,cpuacct/cpu.cfs_quota_us", "-1\n");
    assert_int_equal(cpus_of(membership), UINT_MAX);
    put("cpu,cpuacct/cpu.cfs_quota_us", "200000\n");
    assert_int_equal(cpus_of(membership), 4);
    take_away(
        (const char *[]){"cpu,cpuacct/cpu.cfs_period_us", "cpu,cpuacct/cpu.cfs_quota_us", NULL});
}

static void affinity_counts(void **state)
{
    (void)state;
    cpu_set_t all, one;
    assert_int_equal(sched_getaffinity(0, sizeof all, &all), 0);
    assert_int_equal(
        keel_automatic_workers(),
        min_size((size_t)CPU_COUNT(&all), cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup")));
    CPU_ZERO(&one);
    CPU_SET((size_t)sched_getcpu(), &one);
    assert_int_equal(sched_setaffinity(0, sizeof one, &one), 0);
    assert_int_equal(keel_automatic_workers(), 1);
    assert_int_equal(sched_setaffinity(0, sizeof all, &all), 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(the_least_quota_of_any_ancestor_counts),
        STORE_TEST(version_1_counts_even_under_the_path_of_a_host),
        STORE_TEST(affinity_counts),
    };
    return run_tests_named(tests);
}
