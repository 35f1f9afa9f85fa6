/* Prometheus text, from the public statistics.
 *
 * The format wants all of a family's samples together, so every spine is read once into a sample,
 * and the tables below then run over the samples. Those come straight from the allocator, so that
 * a scrape does not appear in the figures it reports. */
#include "alloc/error.h"
#include "alloc/system.h"
#include "alloc/utf8.h"
#include "alloc/util.h"

#include <keel/metrics.h>

#include <inttypes.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum {
    LABELS_BYTES = 2 * KEEL_MAX_NAME + 64,
    LINE_BYTES = LABELS_BYTES + 256,
    BUFFER_BYTES = 4096
};

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "a size is read as 64 bits");

struct runtime_sample {
    keel_runtime_stats stats;
    keel_usage usage;
    keel_allowance allowance;
};

struct spine_sample {
    keel_spine_stats stats;
    keel_usage usage;
    keel_usage peaks;
    uint64_t write_amplification;
    uint64_t space_amplification;
    char labels[LABELS_BYTES];
};

enum figure_kind {
    GAUGE,
    COUNTER,
    NANOSECONDS,  /* A counter, shown in seconds. */
    RATIO,        /* A gauge, held in billionths. */
    STATUS,       /* A gauge, held as a keel_status. */
    LIMIT,        /* A gauge; SIZE_MAX is no limit. */
    SPINE_STATES, /* A gauge with a sample for each state of a keel_usage. */
    RUNTIME_STATES,
};

/* One family. The row after it may have the same name, no help, and another `label`. */
struct figure {
    const char *name;
    enum figure_kind kind;
    size_t offset;
    const char *help;
    const char *label;
};

#define RUNTIME(member) .offset = offsetof(struct runtime_sample, member)
#define SPINE(member) .offset = offsetof(struct spine_sample, member)

/* clang-format off */
static const struct figure runtime_figures[] = {
    {"spines", GAUGE, RUNTIME(stats.spines), "Open spines."},
    {"workers", GAUGE, RUNTIME(stats.workers), "Threads that merge."},
    {"size_bytes", RUNTIME_STATES, RUNTIME(usage.total.size), "Bytes written."},
    {"capacity_bytes", RUNTIME_STATES, RUNTIME(usage.total.capacity), "Bytes reserved."},
    {"allocations", RUNTIME_STATES, RUNTIME(usage.total.allocations), "Blocks."},
    {"peak_size_bytes", GAUGE, RUNTIME(stats.peak.size), "Most bytes written, cache aside."},
    {"peak_capacity_bytes", GAUGE, RUNTIME(stats.peak.capacity),
     "Most bytes reserved, cache aside."},
    {"peak_allocations", GAUGE, RUNTIME(stats.peak.allocations), "Most blocks, cache aside."},
    {"allowance_limit_bytes", LIMIT, RUNTIME(allowance.limit), "The limit on batches in memory."},
    {"allowance_used_bytes", GAUGE, RUNTIME(allowance.charge), "Bytes under lease."},
    {"allowance_peak_used_bytes", GAUGE, RUNTIME(allowance.peak_charge), "Most bytes under lease."},
    {"overdraft_bytes", GAUGE, RUNTIME(allowance.overdraft), "Bytes of batches with no lease."},
    {"peak_overdraft_bytes", GAUGE, RUNTIME(allowance.peak_overdraft), "Most overdraft."},
    {"outputs_total", COUNTER, RUNTIME(stats.outputs_retained), "Outputs, by where they went.",
     "outcome=\"retained\""},
    {"outputs_total", COUNTER, RUNTIME(stats.outputs_spilled), NULL, "outcome=\"spilled\""},
    {"publications_total", COUNTER, RUNTIME(stats.publications), "Publications made."},
    {"poison", STATUS, RUNTIME(stats.poison), "The status of the store's first failure, or 0."},
    {"store_descriptors", GAUGE, RUNTIME(stats.store_descriptors), "The store's descriptors."},
    {"store_descriptor_limit", GAUGE, RUNTIME(stats.store_descriptor_limit),
     "The budget for descriptors."},
    {"store_mappings", GAUGE, RUNTIME(stats.store_mappings), "Mappings of the store's files."},
    {"store_mapping_limit", GAUGE, RUNTIME(stats.store_mapping_limit), "The budget for mappings."},
    {"shared_spill_bytes", GAUGE, RUNTIME(stats.shared_spill_bytes), "Bytes in shared spills."},
    {"catalog_bytes", GAUGE, RUNTIME(stats.catalog_bytes), "Memory that SQLite keeps for the store."},
    {"chunk_cache_bytes", GAUGE, RUNTIME(stats.chunk_cache_bytes), "Decoded chunks in the cache."},
    {"chunk_cache_hits_total", COUNTER, RUNTIME(stats.chunk_cache_hits),
     "Compressed chunks that were found there."},
    {"chunk_cache_misses_total", COUNTER, RUNTIME(stats.chunk_cache_misses),
     "Compressed chunks that had to be decoded."},
    {"set_aside_files", GAUGE, RUNTIME(stats.set_aside_files), "Files that recovery set aside."},
    {"set_aside_bytes", GAUGE, RUNTIME(stats.set_aside_bytes), "Bytes that recovery set aside."},
    {"merge_rate_limit_bytes_per_second", GAUGE, RUNTIME(stats.merge_rate_limit),
     "The limit on what workers write, or 0."},
    {"throttled_seconds_total", NANOSECONDS, RUNTIME(stats.throttled_nanoseconds),
     "Time that workers have waited for that limit."},
    {"worker_parks_total", COUNTER, RUNTIME(stats.worker_parks), "Times a worker went to sleep."},
    {"worker_wakeups_total", COUNTER, RUNTIME(stats.worker_wakeups), "Times a worker was woken."},
    {"lease_retries_total", COUNTER, RUNTIME(stats.lease_retries), "Races lost for a lease."},
};

static const struct figure spine_figures[] = {
    {"updates", GAUGE, SPINE(stats.updates), "Updates in the batches."},
    {"batches", GAUGE, SPINE(stats.batches), "Batches."},
    {"runs", GAUGE, SPINE(stats.runs), "Sorted sequences that a read must search."},
    {"mergers", GAUGE, SPINE(stats.mergers), "Merges in progress."},
    {"holds", GAUGE, SPINE(stats.holds), "Open holds."},
    {"backlog_batches", GAUGE, SPINE(stats.backlog), "Batches not behind a hold."},
    {"merge_debt_updates", GAUGE, SPINE(stats.merge_debt), "Input left in running and due merges."},
    {"file_bytes", GAUGE, SPINE(stats.file_bytes), "Bytes of chunks in files."},
    {"raw_bytes", GAUGE, SPINE(stats.raw_bytes), "The size of the updates in the batches."},
    {"dead_bytes", GAUGE, SPINE(stats.dead_bytes), "An estimate of those that could be dropped."},
    {"write_amplification", RATIO, SPINE(write_amplification),
     "Bytes written by merges for each byte inserted."},
    {"read_amplification", GAUGE, SPINE(stats.runs), "Runs that a read may have to search."},
    {"space_amplification", RATIO, SPINE(space_amplification),
     "Bytes held for each live byte, by estimate."},
    {"error", STATUS, SPINE(stats.error), "The status of a failed merge, or 0."},
    {"size_bytes", SPINE_STATES, SPINE(usage.total.size), "Bytes written."},
    {"capacity_bytes", SPINE_STATES, SPINE(usage.total.capacity), "Bytes reserved."},
    {"allocations", SPINE_STATES, SPINE(usage.total.allocations), "Blocks."},
    {"peak_size_bytes", SPINE_STATES, SPINE(peaks.total.size), "Most bytes written."},
    {"peak_capacity_bytes", SPINE_STATES, SPINE(peaks.total.capacity), "Most bytes reserved."},
    {"peak_allocations", SPINE_STATES, SPINE(peaks.total.allocations), "Most blocks."},
    {"peak_overall_size_bytes", GAUGE, SPINE(peaks.total.size),
     "Most bytes written in all states at once."},
    {"peak_overall_capacity_bytes", GAUGE, SPINE(peaks.total.capacity),
     "Most bytes reserved in all states at once."},
    {"peak_overall_allocations", GAUGE, SPINE(peaks.total.allocations),
     "Most blocks in all states at once."},
    {"inserted_batches_total", COUNTER, SPINE(stats.inserted_batches), "Batches inserted."},
    {"inserted_updates_total", COUNTER, SPINE(stats.inserted_updates), "Updates inserted."},
    {"inserted_bytes_total", COUNTER, SPINE(stats.inserted_bytes), "Raw bytes inserted."},
    {"written_bytes_total", COUNTER, SPINE(stats.written_bytes), "Raw bytes written by merges."},
    {"dropped_updates_total", COUNTER, SPINE(stats.dropped_updates), "Updates forgotten."},
    {"merges_total", COUNTER, SPINE(stats.merges), "Merges and stages swapped in."},
    {"merged_updates_total", COUNTER, SPINE(stats.merged_updates), "Input updates merged."},
    {"merge_seconds_total", NANOSECONDS, SPINE(stats.merge_nanoseconds),
     "Time spent merging, over all threads."},
    {"chunks_moved_total", COUNTER, SPINE(stats.chunks_moved), "Chunks merged without a copy."},
    {"stalls_total", COUNTER, SPINE(stats.stalls), "Inserts that met the backlog's bound."},
    {"checks_total", COUNTER, SPINE(stats.checks_passed), "Sum checks, by outcome.",
     "outcome=\"passed\""},
    {"checks_total", COUNTER, SPINE(stats.checks_skipped), NULL, "outcome=\"skipped\""},
    {"checks_total", COUNTER, SPINE(stats.checks_failed), NULL, "outcome=\"failed\""},
    {"diff_wraps_total", COUNTER, SPINE(stats.diff_wraps), "Additions of diffs that wrapped."},
    {"outputs_total", COUNTER, SPINE(stats.outputs_retained), "Outputs, by where they went.",
     "outcome=\"retained\""},
    {"outputs_total", COUNTER, SPINE(stats.outputs_spilled), NULL, "outcome=\"spilled\""},
    {"version_retries_total", COUNTER, SPINE(stats.version_retries), "Races lost for a change."},
    {"reference_retries_total", COUNTER, SPINE(stats.reference_retries),
     "Races lost for a snapshot."},
    {"slices_helped_total", COUNTER, SPINE(stats.slices_helped), "Work redone for another thread."},
    {"slices_discarded_total", COUNTER, SPINE(stats.slices_discarded), "Slices finished second."},
};
/* clang-format on */

#define STATE(name)                                                                                \
    {                                                                                              \
        "state=\"" #name "\"", offsetof(keel_usage, name) - offsetof(keel_usage, total)            \
    }

/* There is no sample for the total, so that a sum over the states is right. */
static const struct state {
    const char *label;
    size_t past_total;
} states[] = {STATE(batches), STATE(mergers), STATE(batchers), STATE(workspace),
              STATE(pinned),  STATE(retired), STATE(overhead), STATE(cached) /* Runtime only. */};

struct writer {
    keel_text_fn *on_text;
    void *context;
    const char *prefix;
    size_t size;
    char buffer[BUFFER_BYTES];
};

static void flush(struct writer *out)
{
    out->on_text(out->context, out->buffer, out->size);
    out->size = 0;
}

__attribute__((format(printf, 2, 3))) static void write_line(struct writer *out, const char *format,
                                                             ...)
{
    if (out->size > BUFFER_BYTES - LINE_BYTES)
        flush(out);
    va_list arguments;
    va_start(arguments, format);
    out->size += (size_t)vsnprintf(out->buffer + out->size, LINE_BYTES, format, arguments);
    va_end(arguments);
}

static void write_heading(struct writer *out, const struct figure *figure)
{
    if (!figure->help)
        return;
    bool counts = figure->kind == COUNTER || figure->kind == NANOSECONDS;
    write_line(out, "# HELP %s%s %s\n", out->prefix, figure->name, figure->help);
    write_line(out, "# TYPE %s%s %s\n", out->prefix, figure->name, counts ? "counter" : "gauge");
}

/* No floating point, whose decimal mark would follow the host's locale. */
static void write_sample(struct writer *out, const struct figure *figure, const void *source,
                         const char *labels, const char *label)
{
    const uint64_t second = 1000000000;
    const void *member = (const char *)source + figure->offset;
    uint64_t value =
        figure->kind == STATUS ? *(const keel_status *)member : *(const uint64_t *)member;
    char number[32] = "+Inf";
    if (figure->kind == NANOSECONDS || figure->kind == RATIO)
        snprintf(number, sizeof number, "%" PRIu64 ".%09" PRIu64, value / second, value % second);
    else if (figure->kind != LIMIT || value != SIZE_MAX)
        snprintf(number, sizeof number, "%" PRIu64, value);

    if (*labels || *label)
        write_line(out, "%s%s{%s%s%s} %s\n", out->prefix, figure->name, labels,
                   *labels && *label ? "," : "", label, number);
    else
        write_line(out, "%s%s %s\n", out->prefix, figure->name, number);
}

static void write_samples(struct writer *out, const struct figure *figure, const void *source,
                          const char *labels)
{
    if (figure->kind != SPINE_STATES && figure->kind != RUNTIME_STATES) {
        write_sample(out, figure, source, labels, figure->label ? figure->label : "");
        return;
    }
    for (size_t i = 0; i < COUNT_OF(states) - (figure->kind == SPINE_STATES); i++)
        write_sample(out, figure, (const char *)source + states[i].past_total, labels,
                     states[i].label);
}

static void label_with_name(char labels[LABELS_BYTES], const char *name)
{
    char *out = stpcpy(labels, "spine=\"");
    for (size_t size = 0; *name; name += max_size(size, 1)) {
        size = utf8_size(name);
        if (*name == '\\' || *name == '"' || *name == '\n')
            *out++ = '\\';
        if (size == 0)
            *out++ = '?';
        else
            out = mempcpy(out, *name == '\n' ? "n" : name, size);
    }
    memcpy(out, "\"", 2);
}

struct samples {
    struct spine_sample *items;
    size_t count;
    size_t capacity;
    keel_status status;
};

static keel_status samples_grow(struct samples *samples)
{
    size_t bytes = (2 * samples->count + 4) * sizeof *samples->items, capacity_bytes = 0;
    struct spine_sample *items = system_allocate(bytes, &capacity_bytes);
    if (!items)
        return FAIL(KEEL_E_MEMORY, "cannot allocate %zu bytes for metrics", bytes);
    if (samples->items) {
        memcpy(items, samples->items, samples->count * sizeof *items);
        system_free(samples->items);
    }
    samples->items = items;
    samples->capacity = bytes / sizeof *items;
    return KEEL_OK;
}

/* In billionths, and no more than a billion. */
static uint64_t ratio_of(uint64_t part, uint64_t whole)
{
    double ratio = (double)part / (double)max_u64(whole, 1);
    return (uint64_t)((ratio < 1e9 ? ratio : 1e9) * 1e9);
}

static keel_status samples_add(struct samples *samples, keel_spine *spine)
{
    if (samples->count == samples->capacity)
        TRY(samples_grow(samples));
    struct spine_sample *sample = &samples->items[samples->count];
    *sample = (struct spine_sample){
        .stats = {KEEL_SPINE_STATS_INIT}, .usage = {KEEL_USAGE_INIT}, .peaks = {KEEL_USAGE_INIT}};
    TRY(keel_spine_get_stats(&sample->stats, spine));
    TRY(keel_spine_get_usage(&sample->usage, spine));
    TRY(keel_spine_get_peaks(&sample->peaks, spine));
    const keel_spine_stats *stats = &sample->stats;
    sample->write_amplification = ratio_of(stats->written_bytes, stats->inserted_bytes);
    sample->space_amplification =
        ratio_of(max_u64(stats->raw_bytes, 1), stats->raw_bytes - stats->dead_bytes);
    label_with_name(sample->labels, keel_spine_name(spine));
    samples->count++;
    return KEEL_OK;
}

static void sample_spine(void *context, keel_spine *spine)
{
    struct samples *samples = context;
    if (samples->status == KEEL_OK)
        samples->status = samples_add(samples, spine);
}

static int compare_samples(const void *left, const void *right)
{
    const struct spine_sample *a = left, *b = right;
    int order = strcmp(a->labels, b->labels);
    return order ? order : compare_u64(a->stats.slot, b->stats.slot);
}

/* Prometheus refuses two samples with the same labels. */
static void tell_apart(struct samples *samples)
{
    struct spine_sample *items = samples->items;
    if (samples->count > 1)
        qsort(items, samples->count, sizeof *items, compare_samples);
    bool like_previous = false;
    for (size_t i = 0; i < samples->count; i++) {
        char *labels = items[i].labels;
        size_t size = strlen(labels);
        bool like_next = i + 1 < samples->count && strcmp(labels, items[i + 1].labels) == 0;
        if (like_previous || like_next || strcmp(labels, "spine=\"\"") == 0)
            snprintf(labels + size, LABELS_BYTES - size, ",slot=\"%" PRIu64 "\"",
                     items[i].stats.slot);
        like_previous = like_next;
    }
}

static void render(struct writer *out, const struct runtime_sample *runtime,
                   const struct samples *spines)
{
    out->prefix = "keel_runtime_";
    for (size_t f = 0; f < COUNT_OF(runtime_figures); f++) {
        write_heading(out, &runtime_figures[f]);
        write_samples(out, &runtime_figures[f], runtime, "");
    }
    out->prefix = "keel_spine_";
    for (size_t f = 0; spines->count > 0 && f < COUNT_OF(spine_figures); f++) {
        write_heading(out, &spine_figures[f]);
        for (size_t i = 0; i < spines->count; i++)
            write_samples(out, &spine_figures[f], &spines->items[i], spines->items[i].labels);
    }
    flush(out);
}

keel_status keel_runtime_metrics(keel_runtime *runtime, keel_text_fn *on_text, void *context)
{
    REQUIRE(runtime);
    REQUIRE(on_text);
    struct runtime_sample sample = {
        {KEEL_RUNTIME_STATS_INIT}, {KEEL_USAGE_INIT}, {KEEL_ALLOWANCE_INIT}};
    TRY(keel_runtime_get_stats(&sample.stats, runtime));
    TRY(keel_runtime_get_usage(&sample.usage, runtime));
    TRY(keel_runtime_get_allowance(&sample.allowance, runtime));

    struct samples spines = {0};
    unsigned generation = system_generation; /* `on_text` may fork. */
    keel_status status = keel_runtime_map_spines(runtime, sample_spine, &spines);
    if (status == KEEL_OK)
        status = spines.status;
    if (status == KEEL_OK) {
        tell_apart(&spines);
        render(&(struct writer){.on_text = on_text, .context = context}, &sample, &spines);
    }
    if (spines.items && generation == system_generation)
        system_free(spines.items);
    return status;
}
