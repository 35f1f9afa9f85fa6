/* Runs one load for `contention`.
 *
 * It prints "ready", waits for a line, runs, prints its figures as JSON, and waits for the end of
 * its input. So perf can watch the run alone. The threads that are measured are all named "load",
 * and wait by sleeping, so that every futex call of theirs belongs to the load. */
#include "loads.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/resource.h>
#include <time.h>

enum {
    MILLISECOND_NS = 1000000,
    MAX_MILLISECONDS = 3600 * 1000,
    /* Latencies are counted in 16 buckets for each power of two. */
    FINE_BITS = 4,
    BUCKETS = 64 << FINE_BITS,
};

enum phase {
    PHASE_READY,
    PHASE_RUN,
    PHASE_REPORT,
    PHASE_END
};

struct meter {
    _Alignas(128) struct actor *actor;
    pthread_t thread;
    uint64_t operations;
    uint64_t switches;
    uint64_t latencies[BUCKETS];
};

static _Alignas(128) _Atomic enum phase phase;
static _Alignas(128) _Atomic unsigned arrivals;

static uint64_t now_ns(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (uint64_t)now.tv_sec * 1000 * MILLISECOND_NS + (uint64_t)now.tv_nsec;
}

static void nap(void)
{
    nanosleep(&(struct timespec){.tv_nsec = MILLISECOND_NS}, NULL);
}

static unsigned bucket_of(uint64_t ns)
{
    unsigned shift = 63 - (unsigned)__builtin_clzll(ns | 1U << FINE_BITS) - FINE_BITS;
    return (shift << FINE_BITS) + (unsigned)(ns >> shift);
}

static uint64_t bucket_floor(unsigned bucket)
{
    unsigned shift = bucket < 2U << FINE_BITS ? 0 : (bucket >> FINE_BITS) - 1;
    return (uint64_t)(bucket - (shift << FINE_BITS)) << shift;
}

static uint64_t thread_switches(void)
{
    struct rusage usage;
    getrusage(RUSAGE_THREAD, &usage);
    return (uint64_t)(usage.ru_nvcsw + usage.ru_nivcsw);
}

static void arrive_and_await(enum phase wanted)
{
    arrivals++;
    while (phase < wanted)
        nap();
}

static void await_arrivals(unsigned count)
{
    while (arrivals < count)
        nap();
}

static void *measure(void *context)
{
    struct meter *meter = context;
    const struct load *load = meter->actor->stage->load;
    prctl(PR_SET_NAME, "load");
    load->operate(meter->actor); /* A thread's first read section registers it, under a lock. */
    arrive_and_await(PHASE_RUN);
    uint64_t switches = thread_switches();
    for (uint64_t start = now_ns(); phase == PHASE_RUN; meter->operations++) {
        load->operate(meter->actor);
        uint64_t end = now_ns();
        meter->latencies[bucket_of(end - start)]++;
        start = end;
    }
    meter->switches = thread_switches() - switches;
    arrive_and_await(PHASE_END);
    return NULL;
}

static uint64_t percentile(const struct meter *total, double share)
{
    uint64_t seen = total->latencies[0];
    unsigned bucket = 0;
    while ((double)seen < share * (double)total->operations)
        seen += total->latencies[++bucket];
    return bucket_floor(bucket);
}

static void add_stats(void *context, keel_spine *spine)
{
    keel_spine_stats *total = context;
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    must(keel_spine_get_stats(&stats, spine));
    total->version_retries += stats.version_retries;
    total->reference_retries += stats.reference_retries;
    total->slices_helped += stats.slices_helped;
    total->slices_discarded += stats.slices_discarded;
    total->stalls += stats.stalls;
}

static void report(const struct stage *stage, const struct meter *meters, uint64_t ns)
{
    struct meter total = {0};
    for (unsigned i = 0; i < stage->threads; i++) {
        total.operations += meters[i].operations;
        total.switches += meters[i].switches;
        for (unsigned bucket = 0; bucket < BUCKETS; bucket++)
            total.latencies[bucket] += meters[i].latencies[bucket];
    }
    keel_spine_stats spines = {KEEL_SPINE_STATS_INIT};
    keel_runtime_stats runtime = {KEEL_RUNTIME_STATS_INIT};
    must(keel_runtime_map_spines(stage->runtime, add_stats, &spines));
    must(keel_runtime_get_stats(&runtime, stage->runtime));
    const struct {
        const char *name;
        uint64_t value;
    } figures[] = {
        {"ns", ns},
        {"operations", total.operations},
        {"switches", total.switches},
        {"p50", percentile(&total, 0.5)},
        {"p99", percentile(&total, 0.99)},
        {"p999", percentile(&total, 0.999)},
        {"version_retry", spines.version_retries},
        {"reference_retry", spines.reference_retries},
        {"lease_retry", runtime.lease_retries},
        {"slice_helped", spines.slices_helped},
        {"slice_discarded", spines.slices_discarded},
        {"stall", spines.stalls},
        {"park", runtime.worker_parks},
    };
    for (size_t i = 0; i < sizeof figures / sizeof *figures; i++)
        printf("%c\"%s\":%" PRIu64, i ? ',' : '{', figures[i].name, figures[i].value);
    puts("}");
    fflush(stdout);
}

static void run(struct stage *stage, struct meter *meters, uint64_t milliseconds)
{
    for (unsigned i = 0; i < stage->threads; i++) {
        meters[i].actor = &stage->actors[i];
        meters[i].thread = start_thread(measure, &meters[i]);
    }
    await_arrivals(stage->threads);
    puts("ready");
    fflush(stdout);
    if (getchar() == EOF)
        _Exit(1);
    uint64_t start = now_ns();
    for (phase = PHASE_RUN; now_ns() - start < milliseconds * MILLISECOND_NS; nap())
        if (stage->load->reads)
            stage_feed(stage);
    phase = PHASE_REPORT;
    uint64_t ns = now_ns() - start;
    await_arrivals(2 * stage->threads);
    report(stage, meters, ns);
    while (getchar() != EOF) {
    }
    phase = PHASE_END;
    for (unsigned i = 0; i < stage->threads; i++)
        pthread_join(meters[i].thread, NULL);
}

int main(int argc, char **argv)
{
    static struct stage stage;
    static struct meter meters[MAX_THREADS];
    static _Alignas(128) pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    if ((argc != 5 && argc != 6) || !(stage.load = load_named(argv[1])) ||
        (strcmp(argv[2], "keel") != 0 && strcmp(argv[2], "mutex") != 0) ||
        !number(argv[3], MAX_THREADS) || !number(argv[4], MAX_MILLISECONDS)) {
        fputs(
            "usage: keel-load read|snapshot|write|lease keel|mutex THREADS MILLISECONDS [STORE]\n",
            stderr);
        return 2;
    }
    stage.mutex = strcmp(argv[2], "mutex") == 0 ? &mutex : NULL;
    stage.threads = number(argv[3], MAX_THREADS);
    stage.workers = 1;
    stage.store = argv[5];
    stage_open(&stage);
    run(&stage, meters, number(argv[4], MAX_MILLISECONDS));
    stage_close(&stage);
    return 0;
}
