#include "stress/harness/levels.h"

#include <dirent.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

/* A sanitizer holds on to freed memory and its mappings. */
#ifndef __has_feature
#define __has_feature(feature) 0
#endif
#if defined(__SANITIZE_ADDRESS__) || defined(__SANITIZE_THREAD__) ||                               \
    __has_feature(address_sanitizer) || __has_feature(thread_sanitizer)
#define JUDGED_LEVELS LEVEL_MAPPINGS
#else
#define JUDGED_LEVELS LEVELS
#endif

/* A level may rise by a quarter, and by its slack. */
static const struct {
    const char *early;
    const char *late;
    uint64_t slack;
} kinds[LEVELS] = {
    {"KiB of disk, early", "KiB of disk, late", 1024},
    {"descriptors, early", "descriptors, late", 4},
    {"mappings, early", "mappings, late", 16},
    {"KiB resident, early", "KiB resident, late", 8192},
};

/* Adds up the sizes of a directory's entries, or counts them. */
static uint64_t measure_directory(const char *path, bool sizes)
{
    DIR *directory = opendir(path);
    CHECK(directory, "cannot list %s", path);
    uint64_t total = 0;
    struct stat status;
    for (struct dirent *entry = NULL; (entry = readdir(directory));)
        if (entry->d_name[0] != '.' && fstatat(dirfd(directory), entry->d_name, &status, 0) == 0)
            total += sizes ? (uint64_t)status.st_size : 1;
    closedir(directory);
    return total;
}

static uint64_t count_mappings(void)
{
    FILE *file = fopen("/proc/self/maps", "r");
    CHECK(file, "cannot read /proc/self/maps");
    uint64_t lines = 0;
    for (int byte; (byte = getc_unlocked(file)) != EOF;)
        lines += byte == '\n';
    fclose(file);
    return lines;
}

static uint64_t resident_bytes(void)
{
    char line[200];
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK(file && fgets(line, sizeof line, file) && strchr(line, ' '),
          "cannot read /proc/self/statm");
    fclose(file);
    uint64_t pages = strtoull(strchr(line, ' '), NULL, 10);
    return pages * (uint64_t)getpagesize();
}

void levels_sample(struct levels *levels, keel_runtime *runtime)
{
    if (levels->offered++ % (UINT64_C(1) << levels->halvings) != 0)
        return;
    if (levels->count == MOST_SAMPLES) {
        for (size_t level = 0; level < LEVELS; level++)
            for (size_t i = 0; i < MOST_SAMPLES / 2; i++)
                levels->samples[level][i] = levels->samples[level][2 * i];
        levels->count = MOST_SAMPLES / 2;
        levels->halvings++;
    }
    keel_runtime_stats stats = {KEEL_RUNTIME_STATS_INIT};
    MUST(keel_runtime_get_stats(&stats, runtime));
    const uint64_t now[LEVELS] = {
        (measure_directory(store_path(), true) + stats.shared_spill_bytes) / 1024,
        measure_directory("/proc/self/fd", false), count_mappings(), resident_bytes() / 1024};
    for (size_t level = 0; level < LEVELS; level++)
        levels->samples[level][levels->count] = now[level];
    levels->count++;
}

static int compare_samples(const void *a, const void *b)
{
    return (*(const uint64_t *)a > *(const uint64_t *)b) -
           (*(const uint64_t *)a < *(const uint64_t *)b);
}

static uint64_t median(uint64_t *samples, size_t count)
{
    qsort(samples, count, sizeof *samples, compare_samples);
    return samples[count / 2];
}

void levels_check(struct levels *levels, bool disk_only)
{
    size_t quarter = levels->count / 4;
    CHECK(quarter != 0, "there are only %zu samples", levels->count);
    for (size_t level = 0; level < (disk_only ? LEVEL_DISK + 1 : JUDGED_LEVELS); level++) {
        uint64_t early = median(levels->samples[level] + quarter, quarter);
        uint64_t late = median(levels->samples[level] + levels->count - quarter, quarter);
        tally(disk_only ? "KiB of disk among kills, early" : kinds[level].early, early);
        tally(disk_only ? "KiB of disk among kills, late" : kinds[level].late, late);
        CHECK(late <= early + early / 4 + kinds[level].slack,
              "no levelling off: %" PRIu64 " %s, against %" PRIu64 " earlier", late,
              kinds[level].late, early);
    }
}
