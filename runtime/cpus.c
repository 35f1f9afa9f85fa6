#include "runtime/cpus.h"

#include "alloc/util.h"

#include <keel/runtime.h>

#include <limits.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    MAX_CPUS = 8192 /* That Linux can be built for. */
};

/* Reads the leading numbers of a file, and leaves 0 for any that is absent, negative or "max". */
static void read_numbers(uint64_t *numbers, size_t count, const char *directory, const char *name)
{
    char text[PATH_MAX + NAME_MAX];
    (void)snprintf(text, sizeof text, "%s/%s", directory, name);
    FILE *file = fopen(text, "re");
    if (!file)
        return;
    char *next = fgets(text, sizeof text, file);
    for (size_t i = 0; next && i < count; i++) {
        long long number = strtoll(next, &next, 10);
        numbers[i] = number > 0 ? (uint64_t)number : 0;
    }
    (void)fclose(file);
}

static uint64_t quota_of(const char *directory)
{
    uint64_t quota_and_period[2] = {0};
    read_numbers(quota_and_period, 2, directory, "cpu.max");
    read_numbers(&quota_and_period[0], 1, directory, "cpu.cfs_quota_us");
    read_numbers(&quota_and_period[1], 1, directory, "cpu.cfs_period_us");
    uint64_t quota = quota_and_period[0];
    uint64_t period = quota_and_period[1];
    return quota != 0 && period != 0 ? (quota + period - 1) / period : UINT_MAX;
}

/* A container may have its own cgroup at the mount, and yet be told the host's path to it. The walk
 * ends there too. */
static uint64_t least_quota(const char *mount, const char *controllers, char *path)
{
    uint64_t least = UINT_MAX;
    for (char *slash = path + strlen(path); slash; slash = strrchr(path, '/')) {
        *slash = 0;
        char directory[PATH_MAX];
        (void)snprintf(directory, sizeof directory, "%s/%s%s", mount, controllers, path);
        least = min_u64(least, quota_of(directory));
    }
    return least;
}

unsigned cgroup_cpus(const char *membership, const char *mount)
{
    uint64_t least = UINT_MAX;
    FILE *file = fopen(membership, "re");
    if (!file)
        return UINT_MAX;
    for (char line[PATH_MAX], *rest = NULL; (rest = fgets(line, sizeof line, file));) {
        (void)strsep(&rest, ":");
        const char *controllers = strsep(&rest, ":");
        if (rest)
            least = min_u64(least, least_quota(mount, controllers, strsep(&rest, "\n")));
    }
    (void)fclose(file);
    return (unsigned)least;
}

unsigned keel_automatic_workers(void)
{
    cpu_set_t allowed[MAX_CPUS / CPU_SETSIZE];
    size_t cpus = sched_getaffinity(0, sizeof allowed, allowed) == 0
                      ? (size_t)CPU_COUNT_S(sizeof allowed, allowed)
                      : 1;
    cpus = min_size(cpus, cgroup_cpus("/proc/self/cgroup", "/sys/fs/cgroup"));
    return (unsigned)min_size(cpus, KEEL_MAX_WORKERS);
}
