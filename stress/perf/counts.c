/* Runs a fixed amount of one load, with as many workers as threads, and prints what was counted
 * meanwhile as JSON. */
#include "large_merge.h"
#include "loads.h"
#include "shared_lines.h"

#include <inttypes.h>
#include <sched.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

enum {
    OPERATIONS = 64 * 1024, /* For all threads together. */
    OPERATIONS_PER_FEED = 256,
    PACED_ROUNDS = 2048,
    MERGE_UPDATES = 16 * 1000 * 1000,
    UPDATES_PER_UNIT = 4096, /* About a chunk. */
    PAUSE_NS = 100 * 1000,
};

static keel_runtime_stats stats_of(keel_runtime *runtime)
{
    keel_runtime_stats stats = {KEEL_RUNTIME_STATS_INIT};
    must(keel_runtime_get_stats(&stats, runtime));
    return stats;
}

static keel_runtime_stats start_counting(keel_runtime *runtime)
{
    (void)shared_lines_take();
    return stats_of(runtime);
}

static void print_since(const keel_runtime_stats *before, keel_runtime *runtime, uint64_t units)
{
    keel_runtime_stats now = stats_of(runtime);
    struct line_counts lines = shared_lines_take();
    printf("{\"units\":%" PRIu64 ",\"shared\":%" PRIu64 ",\"hottest\":%" PRIu64
           ",\"failed\":%" PRIu64 ",\"parks\":%" PRIu64 ",\"wakeups\":%" PRIu64 "}\n",
           units, lines.shared_writes, lines.hottest_writes, lines.failed_swaps,
           now.worker_parks - before->worker_parks, now.worker_wakeups - before->worker_wakeups);
}

static void await_sleep(keel_runtime *runtime)
{
    for (;; nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL)) {
        keel_runtime_stats stats = stats_of(runtime);
        if (stats.worker_parks - stats.worker_wakeups == stats.workers)
            return;
    }
}

static pthread_barrier_t started;
static pthread_mutex_t feeding = PTHREAD_MUTEX_INITIALIZER;

/* Yielding mixes the threads as more cores would. */
static void *operate(void *context)
{
    struct actor *actor = context;
    struct stage *stage = actor->stage;
    pthread_barrier_wait(&started);
    for (unsigned done = 1; done <= OPERATIONS / stage->threads; done++, sched_yield()) {
        stage->load->operate(actor);
        if (!stage->load->reads || done % OPERATIONS_PER_FEED != 0)
            continue;
        pthread_mutex_lock(&feeding);
        stage_feed(stage);
        pthread_mutex_unlock(&feeding);
    }
    return NULL;
}

static void count_threads(struct stage *stage)
{
    pthread_t threads[MAX_THREADS];
    pthread_barrier_init(&started, NULL, stage->threads);
    keel_runtime_stats before = start_counting(stage->runtime);
    for (unsigned i = 0; i < stage->threads; i++)
        threads[i] = start_thread(operate, &stage->actors[i]);
    uint64_t operations = 0;
    for (unsigned i = 0; i < stage->threads; i++) {
        pthread_join(threads[i], NULL);
        operations += OPERATIONS / stage->threads;
    }
    print_since(&before, stage->runtime, operations);
}

/* Each round finds every worker asleep. */
static void count_paced(struct stage *stage)
{
    keel_runtime_stats before = start_counting(stage->runtime);
    for (unsigned round = 0; round < PACED_ROUNDS; round++) {
        stage->load->operate(stage->actors);
        nanosleep(&(struct timespec){.tv_nsec = PAUSE_NS}, NULL);
        await_sleep(stage->runtime);
    }
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    must(keel_spine_get_stats(&stats, stage->actors->spine));
    print_since(&before, stage->runtime, stats.merges);
}

static void count_merge(struct stage *stage)
{
    struct large_merge merge = large_merge_open(stage->runtime, 2, MERGE_UPDATES);
    keel_runtime_stats before = start_counting(stage->runtime);
    large_merge_allow(&merge);
    must(keel_spine_compact(merge.spine));
    await_sleep(stage->runtime);
    print_since(&before, stage->runtime, MERGE_UPDATES / UPDATES_PER_UNIT);
    large_merge_close(&merge);
}

int main(int argc, char **argv)
{
    static struct stage stage;
    bool paced = argc == 3 && strcmp(argv[1], "paced") == 0;
    bool merges = argc == 3 && strcmp(argv[1], "merge") == 0;
    if (argc != 3 || !(stage.load = load_named(paced || merges ? "write" : argv[1])) ||
        !(stage.workers = number(argv[2], MAX_THREADS))) {
        fputs("usage: keel-counts read|snapshot|write|lease|paced|merge THREADS\n", stderr);
        return 2;
    }
    stage.threads = paced || merges ? 1 : stage.workers;
    stage_open(&stage);
    await_sleep(stage.runtime);
    (paced ? count_paced : merges ? count_merge : count_threads)(&stage);
    stage_close(&stage);
    return 0;
}
