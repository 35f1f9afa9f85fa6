#include "stress/harness/suite.h"

#include "alloc/seam.h"
#include "tests/support/counter.h"

#include <dirent.h>
#include <errno.h>
#include <limits.h>
#include <sched.h>
#include <signal.h>
#include <stdarg.h>
#include <stdio.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

enum {
    HUNG_SECONDS = 120,
    BRIEF_STRIDE = 13,
    MAX_TALLIES = 48
};

struct options options;

static uint64_t start_ns, shown_ns, episodes;
static struct tally_line {
    const char *name;
    uint64_t amount;
} tallies[MAX_TALLIES];

uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * SECOND + (uint64_t)now.tv_nsec;
}

void sleep_ns(uint64_t duration)
{
    nanosleep(&(struct timespec){(time_t)(duration / SECOND), (long)(duration % SECOND)}, NULL);
}

static void on_alarm(int signal)
{
    (void)signal;
    static const char message[] = "failed: hung for two minutes\n";
    (void)!write(STDERR_FILENO, message, sizeof message - 1);
    _exit(1);
}

void watchdog_reset(void)
{
    alarm(HUNG_SECONDS);
    bool terminal = isatty(STDERR_FILENO);
    uint64_t now = now_ns();
    if (now - shown_ns < (terminal ? SECOND : 60 * SECOND))
        return;
    shown_ns = now;
    fprintf(stderr, "  %" PRIu64 " of %" PRIu64 " s, episode %" PRIu64 "%s",
            (now - start_ns) / SECOND, options.seconds, episodes, terminal ? "\r" : "\n");
}

bool time_is_up(void)
{
    return now_ns() - start_ns >= options.seconds * SECOND;
}

uint64_t sweep_stride(void)
{
    return options.seconds == 0 ? BRIEF_STRIDE : 1;
}

uint64_t episode_seed(void)
{
    return options.seed + episodes - 1;
}

/* Leaves the seed where stress/run finds it, however the process ends. */
static void note_seed(void)
{
    char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/seed", options.scratch);
    FILE *file = fopen(path, "w");
    CHECK(file && fprintf(file, "%" PRIu64 "\n", episode_seed()) > 0 && fclose(file) == 0,
          "cannot write %s: %s", path, strerror(errno));
}

bool episode_begin(struct rng *rng, bool needed)
{
    if (episodes == 0) {
        start_ns = shown_ns = now_ns();
        sigaction(SIGALRM, &(struct sigaction){.sa_handler = on_alarm}, NULL);
    } else if (time_is_up() && !needed) {
        return false;
    }
    episodes++;
    tally("episodes", 1);
    note_seed();
    watchdog_reset();
    *rng = (struct rng){rng_mix(episode_seed())};
    return true;
}

static struct tally_line *tally_find(const char *name)
{
    struct tally_line *line = tallies;
    while (line->name && strcmp(line->name, name) != 0)
        CHECK(++line < tallies + MAX_TALLIES, "too many tallies");
    return line;
}

void tally(const char *name, uint64_t amount)
{
    struct tally_line *line = tally_find(name);
    *line = (struct tally_line){name, line->amount + amount};
}

uint64_t tally_of(const char *name)
{
    return tally_find(name)->amount;
}

void tally_paths(void)
{
    tally("merges of a key range", seam.range_merges);
    tally("merges of only some runs", seam.partial_merges);
    tally("batches swept", seam.sweep_merges);
    tally("evacuations of sparse files", seam.evacuations);
    tally("links to files written", seam.links_written);
    tally("links to files loaded", seam.links_loaded);
    tally("spills of batchers", seam.batcher_spills);
    tally("batches repacked", seam.batches_repacked);
    tally("leaves read apart", seam.leaves_loaded);
    tally("chunks decompressed", seam.chunks_decoded);
}

void tallies_print(void)
{
    if (isatty(STDERR_FILENO))
        fputs("\033[K", stderr);
    for (size_t i = 0; i < MAX_TALLIES && tallies[i].name; i++)
        printf("  %12" PRIu64 " %s\n", tallies[i].amount, tallies[i].name);
}

void fail_at(const char *file, int line, const char *format, ...)
{
    char message[2048];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(message, sizeof message, format, arguments);
    va_end(arguments);
    const char *name = strrchr(file, '/');
    fprintf(stderr, "failed: %s (%s:%d)\n", message, name ? name + 1 : file, line);
    _exit(1);
}

bool status_check(keel_status status, unsigned tolerated, const char *call, const char *file,
                  int line)
{
    if (status != KEEL_OK && (!(tolerated & 1U << status) || !*keel_error_message()))
        fail_at(file, line, "%s gave \"%s\": %s", call, keel_status_name(status),
                keel_error_message());
    return status == KEEL_OK;
}

pthread_t spawn(void *(*main)(void *), void *argument)
{
    pthread_t thread;
    int error = pthread_create(&thread, NULL, main, argument);
    CHECK(error == 0, "cannot start a thread: %s", strerror(error));
    return thread;
}

void join(pthread_t thread)
{
    CHECK(pthread_join(thread, NULL) == 0, "cannot join a thread");
}

static const char *cleared(const char *path)
{
    DIR *directory = opendir(path);
    if (!directory)
        return path;
    for (struct dirent *entry = NULL; (entry = readdir(directory));)
        if (entry->d_name[0] != '.')
            unlinkat(dirfd(directory), entry->d_name, 0);
    closedir(directory);
    CHECK(rmdir(path) == 0, "cannot remove %s: %s", path, strerror(errno));
    return path;
}

const char *store_path(void)
{
    static char path[PATH_MAX];
    if (!*path)
        snprintf(path, sizeof path, "%s/store", options.scratch);
    return path;
}

const char *store_fresh(void)
{
    return cleared(store_path());
}

const char *backup_fresh(const char *name)
{
    static char path[PATH_MAX];
    snprintf(path, sizeof path, "%s/backup-%s", options.scratch, name);
    return cleared(path);
}

void units_shrink(struct rng *rng)
{
    seam.chunk_rows = rng ? (uint32_t)rng_between(rng, 8, 48) : 0;
    seam.window_rows = rng ? (uint32_t)rng_between(rng, 8, 96) : 0;
    seam.slice_rows = rng ? (uint32_t)rng_between(rng, 24, 128) : 0;
    seam.stage_bytes = rng && rng_one_in(rng, 2) ? rng_between(rng, 2048, 16384) : 0;
    seam.saved_bytes = rng && rng_one_in(rng, 2) ? rng_between(rng, 1, 4096) : 0;
    seam.small_file_bytes = rng && !rng_one_in(rng, 4) ? (size_t)1 << rng_below(rng, 11) : 0;
    seam.waiting_bytes = seam.slice_rows % 2 ? 0 : 8 * seam.slice_rows;
}

void jitter(void)
{
    static _Thread_local struct rng rng;
    if (rng.state == 0)
        rng.state = now_ns();
    if (rng_one_in(&rng, 256))
        sleep_ns(rng_below(&rng, 500 * MICROSECOND));
    else if (rng_one_in(&rng, 16))
        sched_yield();
}

static void pause_with_jitter(void *context, enum pause_point point)
{
    (void)context;
    if (point == PAUSE_WORKER_PARK) /* Rare, and where a wake-up would be lost. */
        sleep_ns(200 * MICROSECOND);
    jitter();
}

void jitter_install(void)
{
    seam.pause = pause_with_jitter;
}

void check_no_leak(void)
{
    keel_footprint live = counter_live();
    CHECK(live.allocations == 0, "%zu blocks of %zu bytes leaked", live.allocations, live.size);
}
