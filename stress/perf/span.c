/* How many threads one large merge could keep busy, and what it costs in memory.
 *
 * The merge is planned for some number of workers, which are held in their start hook while this
 * thread takes every step and times it. Stages follow each other, so the *span* is the sum over
 * them of planning, the longest slice, and the last step up to its swap. That counts the last slice
 * as well as the longest. The merge is then made again by the workers, for its peak. */
#include "large_merge.h"
#include "spine/work.h"
#include "support.h"

#include <inttypes.h>
#include <semaphore.h>
#include <stdio.h>
#include <time.h>

enum {
    MAX_RUNS = 64,
    MAX_MILLIONS = 4000
};

struct timing {
    sem_t dismissed;
    uint64_t step_began_ns;
    uint64_t longest_slice_ns; /* In this stage. */
    uint64_t span_ns;
    uint64_t stages;
    uint64_t slices;
};

static uint64_t thread_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (uint64_t)now.tv_sec * 1000000000U + (uint64_t)now.tv_nsec;
}

static void hold_worker(void *context, unsigned worker)
{
    (void)worker;
    sem_wait(&((struct timing *)context)->dismissed);
}

static void count_slices(void *context, const keel_merger_info *merger)
{
    ((struct timing *)context)->slices += merger->slices;
}

static void on_event(void *context, const keel_event *event)
{
    struct timing *timing = context;
    if (event->kind == KEEL_EVENT_MERGE_BEGUN) {
        uint64_t now = thread_ns();
        timing->span_ns += now - timing->step_began_ns;
        timing->step_began_ns = now;
        timing->longest_slice_ns = 0;
        timing->stages++;
        must(keel_spine_map_mergers(event->spine, count_slices, timing));
    } else if (event->kind == KEEL_EVENT_MERGE_ENDED) {
        timing->span_ns += timing->longest_slice_ns + thread_ns() - timing->step_began_ns;
    }
}

/* keel_spine_compact(), a step at a time. */
static uint64_t time_steps(struct timing *timing, keel_spine *spine)
{
    uint64_t start = thread_ns();
    struct compaction goal = spine_compaction(spine);
    for (struct spent spent = {.fuel = 1}; spent.fuel != 0;) {
        timing->step_began_ns = thread_ns();
        must(spine_step(&spent, spine, (struct effort){.compaction = &goal}));
        uint64_t took = thread_ns() - timing->step_began_ns;
        if (took > timing->longest_slice_ns)
            timing->longest_slice_ns = took;
    }
    return thread_ns() - start;
}

static void print_span(unsigned workers, uint64_t runs, uint64_t updates)
{
    struct timing timing = {0};
    sem_init(&timing.dismissed, 0, 0);
    keel_runtime *runtime = NULL;
    must(keel_runtime_open(&runtime,
                           &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .workers = workers,
                                                   .on_worker_start = hold_worker,
                                                   .on_event = on_event, .context = &timing}));
    struct large_merge merge = large_merge_open(runtime, runs, updates);
    large_merge_allow(&merge);
    uint64_t work_ns = time_steps(&timing, merge.spine);
    large_merge_close(&merge);
    for (unsigned i = 0; i < workers; i++)
        sem_post(&timing.dismissed);
    keel_runtime_close(runtime);
    printf("{\"stages\":%" PRIu64 ",\"slices\":%" PRIu64 ",\"work_ns\":%" PRIu64
           ",\"span_ns\":%" PRIu64,
           timing.stages, timing.slices, work_ns, timing.span_ns);
}

static void print_peak(unsigned workers, uint64_t runs, uint64_t updates)
{
    keel_runtime *runtime = NULL;
    must(keel_runtime_open(&runtime,
                           &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .workers = workers}));
    struct large_merge merge = large_merge_open(runtime, runs, updates);
    keel_usage before = {KEEL_USAGE_INIT};
    keel_usage peaks = {KEEL_USAGE_INIT};
    must(keel_spine_get_usage(&before, merge.spine));
    large_merge_allow(&merge);
    must(keel_spine_compact(merge.spine));
    must(keel_spine_get_peaks(&peaks, merge.spine));
    large_merge_close(&merge);
    keel_runtime_close(runtime);
    printf(",\"bytes\":%zu,\"peak_bytes\":%zu}\n", before.total.capacity, peaks.total.capacity);
}

int main(int argc, char **argv)
{
    unsigned workers = argc == 4 ? number(argv[1], MAX_THREADS) : 0;
    unsigned runs = argc == 4 ? number(argv[2], MAX_RUNS) : 0;
    uint64_t updates = argc == 4 ? UINT64_C(1000000) * number(argv[3], MAX_MILLIONS) : 0;
    if (workers == 0 || runs < 2 || updates == 0) {
        fputs("usage: keel-span WORKERS RUNS MILLIONS\n", stderr);
        return 2;
    }
    print_span(workers, runs, updates);
    print_peak(workers, runs, updates);
    return 0;
}
