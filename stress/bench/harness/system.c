/* Clocks, memory figures and scratch directories. */
#ifndef _GNU_SOURCE
#define _GNU_SOURCE
#endif
#include "harness.h"

#include <errno.h>
#include <ftw.h>
#include <malloc.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

void die(const char *format, ...)
{
    char message[512];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    (void)fprintf(stderr, "%s: %s\n", program_invocation_short_name, message);
    _Exit(EXIT_FAILURE);
}

void *allocate(size_t count, size_t size)
{
    void *block = calloc(count, size);
    if (!block)
        die("no memory for %zu items of %zu bytes", count, size);
    explicit_bzero(block, count * size);
    return block;
}

static uint64_t clock_ns(clockid_t clock)
{
    struct timespec now;
    clock_gettime(clock, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

uint64_t wall_ns(void)
{
    return clock_ns(CLOCK_MONOTONIC);
}

uint64_t cpu_ns(void)
{
    return clock_ns(CLOCK_PROCESS_CPUTIME_ID);
}

uint64_t thread_cpu_ns(void)
{
    return clock_ns(CLOCK_THREAD_CPUTIME_ID);
}

static uint64_t read_field(const char *path, const char *field)
{
    FILE *file = fopen(path, "re");
    if (!file)
        die("cannot open %s (errno %d)", path, errno);
    char line[256];
    size_t length = strlen(field);
    while (fgets(line, sizeof line, file)) {
        if (strncmp(line, field, length) == 0 && line[length] == ':') {
            (void)fclose(file);
            return strtoull(line + length + 1, NULL, 10);
        }
    }
    die("%s has no %s", path, field);
}

size_t status_bytes(const char *field)
{
    return (size_t)read_field("/proc/self/status", field) * 1024;
}

uint64_t io_bytes(const char *field)
{
    return read_field("/proc/self/io", field);
}

size_t malloc_bytes(void)
{
    struct mallinfo2 info = mallinfo2();
    return info.uordblks + info.hblkhd;
}

char *scratch_make(void)
{
    const char *parent = secure_getenv("TMPDIR");
    char *path;
    if (asprintf(&path, "%s/keel-bench-XXXXXX", parent ? parent : "/tmp") < 0)
        die("no memory for a path");
    if (!mkdtemp(path))
        die("cannot make %s (errno %d)", path, errno);
    return path;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *place)
{
    (void)status, (void)type, (void)place;
    return remove(path);
}

void scratch_remove(char *path)
{
    if (nftw(path, remove_entry, 16, FTW_DEPTH | FTW_PHYS) != 0)
        die("cannot remove %s (errno %d)", path, errno);
    free(path);
}
