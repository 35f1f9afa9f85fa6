/* keel-bench: the harness's rows on Keel, and the rows that only Keel has. */
#include "harness/command.h"
#include "keel_engine.h"
#include "keel_live.h"

#include <inttypes.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>

#define STORE_MEMORY_UPDATES 100000000
#define STORE_MEMORY_LIMIT_MIB 128
#define SAMPLE_INTERVAL_NS 2000000

static pthread_t start_thread(void *(*run)(void *context), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context) != 0)
        die("cannot start a thread");
    return thread;
}

/* The baseline of `merge-limit`: as many bytes as the inputs of `merge` hold, copied into memory
 * that is already resident. */
static struct result merge_memcpy(double scale)
{
    struct session session;
    session_open(&session, &keel_engine, &setup_merge, scale);
    session_stage(&session);
    struct subject *subject = session.self;
    keel_usage usage = {KEEL_USAGE_INIT};
    must(keel_spine_get_usage(&usage, subject->spine));
    size_t size = usage.batches.size;
    unsigned char *to = allocate(size, 1);
    unsigned char *from = allocate(size, 1);
    memset(from, 0x5a, size);

    /* Called through a volatile pointer, so that the compiler keeps the copy. */
    void *(*volatile copy)(void *, const void *, size_t) = memcpy;
    uint64_t start = wall_ns();
    copy(to, from, size);
    double value = (double)(wall_ns() - start) / (double)session.input.count;
    free(from);
    free(to);
    return (struct result){value, "ns/update", .checksum = session_close(&session)};
}

/* The ledger's peak dates from the spine's opening, so it bounds the compaction's from above. */
static struct result merge_peak(double scale)
{
    struct session session;
    session_open(&session, &keel_engine, &setup_ingest, scale);
    session_load(&session);
    struct subject *subject = session.self;
    uint64_t before = keel_engine.heap_bytes(subject);
    keel_engine.merge(subject);
    uint64_t after = keel_engine.heap_bytes(subject);
    keel_usage peaks = {KEEL_USAGE_INIT};
    must(keel_spine_get_peaks(&peaks, subject->spine));
    return (struct result){(double)peaks.total.capacity / MIB, "MiB",
                           .baseline = (double)(before > after ? before : after) / MIB,
                           .checksum = session_close(&session)};
}

static void *merge_subject(void *subject)
{
    keel_engine.merge(subject);
    return NULL;
}

/* What the machine allows two threads: each merges in a runtime of its own. */
static struct result merge_apart(double scale)
{
    struct session sessions[2];
    for (size_t i = 0; i < COUNT_OF(sessions); i++) {
        session_open(&sessions[i], &keel_engine, &setup_merge_bytes, scale);
        session_stage(&sessions[i]);
    }
    uint64_t start = wall_ns();
    pthread_t thread = start_thread(merge_subject, sessions[1].self);
    merge_subject(sessions[0].self);
    pthread_join(thread, NULL);
    double value = (double)(wall_ns() - start) / (double)(2 * sessions[0].input.count);
    session_close(&sessions[1]);
    return (struct result){value, "ns/update", .checksum = session_close(&sessions[0])};
}

struct reader {
    struct subject *subject;
    /* Relaxed: it carries no data, and pthread_join() orders the result. */
    atomic_bool stop;
    double ns_per_read;
};

/* Looks up a random key of those that the snapshot must hold, and checks what it finds. */
static void read_once(keel_snapshot **snapshot, uint64_t serial)
{
    must(keel_snapshot_refresh(snapshot));
    uint64_t held =
        keel_snapshot_description(*snapshot).upper.first.at[0] * setup_ingest.round_size;
    uint64_t index = random_at(0, serial) % held;
    uint64_t key = uniform_key(index);
    if (snapshot_lookup(*snapshot, &key, 1) != (key ^ uniform_val(index)))
        die("a reader got the wrong answer for update %" PRIu64 " of %" PRIu64, index, held);
}

static void *read_until_stopped(void *context)
{
    struct reader *reader = context;
    struct subject *subject = reader->subject;
    keel_snapshot *snapshot;
    must(keel_snapshot_take(&snapshot, subject->spine));
    must(keel_spine_wait(subject->spine, keel_tick(0), KEEL_FOREVER));
    uint64_t reads = 0;
    uint64_t start = wall_ns();
    do {
        subject_lock(subject);
        read_once(&snapshot, reads++);
        subject_unlock(subject);
    } while (!atomic_load_explicit(&reader->stop, memory_order_relaxed));
    reader->ns_per_read = (double)(wall_ns() - start) / (double)reads;
    keel_snapshot_release(snapshot);
    return NULL;
}

static struct result read_during_ingest(double scale, pthread_mutex_t *mutex)
{
    struct session session;
    session_open(&session, &keel_engine, &setup_ingest, scale);
    struct reader reader = {.subject = session.self};
    reader.subject->mutex = mutex;
    pthread_t thread = start_thread(read_until_stopped, &reader);
    session_load(&session);
    atomic_store_explicit(&reader.stop, true, memory_order_relaxed);
    pthread_join(thread, NULL);
    struct result result = {reader.ns_per_read, "ns/read", .writer = session.wall_ns};
    result.checksum = session_close(&session);
    return result;
}

static struct result read_contended(double scale)
{
    return read_during_ingest(scale, NULL);
}

static struct result read_locked(double scale)
{
    static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    return read_during_ingest(scale, &mutex);
}

/* The kernel keeps no peak of anonymous memory, so a thread samples it. */
struct sampler {
    atomic_bool stop; /* Relaxed, as for the reader. */
    size_t peak_bytes;
};

static void *sample_until_stopped(void *context)
{
    struct sampler *sampler = context;
    do {
        size_t bytes = status_bytes("RssAnon") + status_bytes("VmSwap");
        if (bytes > sampler->peak_bytes)
            sampler->peak_bytes = bytes;
        nanosleep(&(struct timespec){.tv_nsec = SAMPLE_INTERVAL_NS}, NULL);
    } while (!atomic_load_explicit(&sampler->stop, memory_order_relaxed));
    return NULL;
}

/* Makes the input a round at a time, so that it takes no memory. Returns its hash. */
static uint64_t stream_uniform(void *subject, size_t updates, size_t round_size)
{
    uint64_t *keys = allocate(round_size, sizeof *keys);
    uint64_t *vals = allocate(round_size, sizeof *vals);
    struct round round = {.count = round_size, .keys = keys, .vals = vals};
    uint64_t hash = 0;
    for (size_t first = 0; first < updates; first += round_size, round.time++) {
        for (size_t i = 0; i < round_size; i++) {
            keys[i] = uniform_key(first + i);
            vals[i] = uniform_val(first + i);
        }
        hash += digest_of_round(&round);
        keel_engine.insert(subject, &round, true);
    }
    free(keys);
    free(vals);
    return hash;
}

static struct result store_memory(double scale)
{
    struct sampler sampler = {0};
    pthread_t thread = start_thread(sample_until_stopped, &sampler);
    size_t updates = scaled(STORE_MEMORY_UPDATES, scale, setup_store.round_size);
    void *subject = keel_engine.open(&setup_store, 0);
    uint64_t hash = stream_uniform(subject, updates, setup_store.round_size);
    keel_engine.settle(subject);
    digest_check(&keel_engine, subject, hash);
    keel_engine.close(subject);
    atomic_store_explicit(&sampler.stop, true, memory_order_relaxed);
    pthread_join(thread, NULL);
    return (struct result){(double)sampler.peak_bytes / MIB, "MiB",
                           .baseline = STORE_MEMORY_LIMIT_MIB, .checksum = hash};
}

/* How many times an update of `ingest` is merged, on average. */
static struct result ingest_passes(double scale)
{
    size_t updates = scaled(setup_ingest.updates, scale, setup_ingest.round_size);
    struct subject *subject = keel_engine.open(&setup_ingest, 0);
    uint64_t hash = stream_uniform(subject, updates, setup_ingest.round_size);
    keel_engine.settle(subject);
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    must(keel_spine_get_stats(&stats, subject->spine));
    digest_check(&keel_engine, subject, hash);
    keel_engine.close(subject);
    return (struct result){(double)stats.merged_updates / (double)updates, "passes/update",
                           .checksum = hash};
}

int main(int argc, char **argv)
{
    static const struct own_row own[] = {
        {"merge-memcpy", merge_memcpy},     {"merge-peak", merge_peak},
        {"read-contended", read_contended}, {"read-locked", read_locked},
        {"store-memory", store_memory},     {"ingest-passes", ingest_passes},
        {"merge-apart", merge_apart},
    };
    static const struct program program = {&keel_engine, &keel_live, own, COUNT_OF(own)};
    return harness_main(argc, argv, &program);
}
