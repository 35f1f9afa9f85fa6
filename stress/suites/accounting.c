/* Compares what the walks report with what the counting allocator holds, on an index under churn.
 *
 * There are no workers, so between two calls nothing moves but the maintenance thread, and each
 * sample waits for that. Inserts pay for the merges, which therefore stand at every stage of their
 * progress. */
#include "alloc/seam.h"
#include "stress/harness/workload.h"
#include "tests/support/counter.h"
#include "tests/support/heap.h"

#include <errno.h>
#include <stdio.h>
#include <string.h>

enum {
    ROUND_ROWS = 1000,
    INDEX_ROUNDS = 1000,
    CHURN_ROUNDS = 1000,
    LIVE_ROUNDS = 60,
    STAGED_ROUNDS = 100,
    QUARTERS = 4,
    NO_MERGE = QUARTERS, /* In place of a quarter. */
    ALL_SAMPLES,
};

struct sample {
    keel_footprint truth, batches, mergers;
    uint64_t input_updates, merged_updates; /* Of the largest merger. */
};

static struct sample *samples;
static size_t sample_count, sample_capacity;

static void add(keel_footprint *sum, keel_footprint part)
{
    sum->size += part.size;
    sum->capacity += part.capacity;
    sum->allocations += part.allocations;
}

static void add_batch(void *context, const keel_batch_info *batch)
{
    add(&((struct sample *)context)->batches, batch->memory);
}

static void add_merger(void *context, const keel_merger_info *merger)
{
    struct sample *sample = context;
    add(&sample->mergers, merger->memory);
    if (merger->input_updates > sample->input_updates) {
        sample->input_updates = merger->input_updates;
        sample->merged_updates = merger->merged_updates;
    }
}

static bool has_none_retired(keel_usage *usage, keel_runtime *runtime)
{
    MUST(keel_runtime_get_usage(usage, runtime));
    return usage->retired.allocations == 0 && usage->pinned.allocations == 0;
}

/* The full count is the two walks and the fixed overhead. It uses no total of Keel's. */
static struct sample check_full_count(keel_runtime *runtime, keel_spine *spine)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    EVENTUALLY(has_none_retired(&usage, runtime), "%zu bytes stay retired and %zu pinned",
               usage.retired.size, usage.pinned.size);
    struct sample sample = {.truth = counter_live()};
    MUST(keel_spine_map_batches(spine, add_batch, &sample));
    MUST(keel_spine_map_mergers(spine, add_merger, &sample));
    keel_footprint full = usage.overhead;
    add(&full, sample.batches);
    add(&full, sample.mergers);
    CHECK(memcmp(&full, &sample.truth, sizeof full) == 0,
          "the full count is %zu bytes in %zu, in %zu blocks; the truth is %zu in %zu, in %zu",
          full.size, full.capacity, full.allocations, sample.truth.size, sample.truth.capacity,
          sample.truth.allocations);
    return sample;
}

static void take_sample(keel_runtime *runtime, keel_spine *spine)
{
    struct sample sample = check_full_count(runtime, spine);
    samples = heap_grow(samples, &sample_capacity, sample_count + 1, sizeof sample);
    samples[sample_count++] = sample;
    tally("samples, each matched exactly by the full count", 1);
    tally("taken during a merge", sample.input_updates != 0);
}

static void run_episode(struct rng *rng)
{
    struct workload workload = {rng_next(rng), INDEX_ROUNDS, ROUND_ROWS, .steady = true};
    keel_runtime *runtime = NULL;
    keel_spine *spine = NULL;
    keel_hold *hold = NULL;
    MUST(keel_runtime_open(&runtime, NULL));
    MUST(keel_spine_open(&spine, runtime, NULL));
    MUST(keel_hold_open(&hold, spine, "churn"));
    for (uint64_t round = 0; round < INDEX_ROUNDS + CHURN_ROUNDS; round++) {
        keel_batch *batch = NULL;
        MUST(workload_batch(&batch, &workload, spine, round, 1));
        MUST(keel_spine_insert(spine, batch));
        MUST(keel_hold_advance(hold, keel_at(round), keel_at(round + 1)));
        if (round >= INDEX_ROUNDS)
            take_sample(runtime, spine);
        watchdog_reset();
    }
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, spine));
    MUST(workload_check(&workload, snapshot, NULL));
    keel_snapshot_release(snapshot);
    keel_hold_close(hold);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    check_no_leak();
}

/* A spine that is joined each round has hash tables and grouped keys, and if its rounds have few
 * `rows`, batches of a single block. One that `forgets` has tombstones too. Their samples stay out
 * of the table. */
static void run_live_episode(struct rng *rng, uint64_t rows, bool forgets)
{
    struct workload workload = workload_draw(rng, LIVE_ROUNDS / 3, rows);
    workload.forgets = forgets;
    keel_spine_options settings = workload_options(&workload, NULL);
    keel_runtime *runtime = NULL;
    keel_spine *spine = NULL;
    keel_hold *hold = NULL;
    MUST(keel_runtime_open(&runtime, NULL));
    MUST(keel_spine_open(&spine, runtime, &settings));
    MUST(keel_hold_open(&hold, spine, "live"));
    for (uint64_t round = 0; round < LIVE_ROUNDS; round++) {
        keel_batcher *batcher = NULL;
        keel_snapshot *snapshot = NULL;
        keel_frontier upper = keel_at(round + 1);
        MUST(workload_batcher(&batcher, &workload, spine, round));
        MUST(keel_spine_commit(spine, batcher, upper, hold, keel_at(round), upper));
        keel_batcher_close(batcher);
        if (forgets && rng_one_in(rng, 2))
            MUST(workload_raise_bound(&workload, spine, workload_bound_at(&workload, round),
                                      rng_one_in(rng, 2)));
        if (forgets && rng_one_in(rng, 4))
            MUST(workload_drop(&workload, spine, rng_one_in(rng, 2)));
        MUST(keel_snapshot_take(&snapshot, spine));
        MUST(workload_check_join(&workload, spine, snapshot, rng));
        keel_snapshot_release(snapshot);
        check_full_count(runtime, spine);
        tally("exact samples of spines that are joined", 1);
        tally("  and that forget", forgets);
    }
    keel_hold_close(hold);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    check_no_leak();
}

/* The one thread that merges stops inside each slice, to look at it. */
static struct {
    keel_runtime *runtime;
    keel_spine *spine;
    keel_footprint before; /* The truth as the slice, or the end of a stage, began. */
} inside;

static void check_whole_view(const keel_merger_info *merger)
{
    keel_batch *view = NULL;
    keel_batch_info info = {KEEL_BATCH_INFO_INIT};
    MUST(keel_spine_view_whole_merge(&view, inside.spine, merger->id));
    MUST(keel_batch_get_info(&info, view));
    keel_batch_release(view);
    CHECK(info.updates == merger->whole_output_updates,
          "a whole view has %" PRIu64 " updates, and its merger says %" PRIu64, info.updates,
          merger->whole_output_updates);
    tally("  and after an earlier stage", info.updates > merger->output_updates);
}

static void keep_if_at_work(void *found, const keel_merger_info *merger)
{
    if (merger->workspace.allocations != 0)
        *(keel_merger_info *)found = *merger;
}

static bool has_reclaimed(void)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    MUST(keel_runtime_get_usage(&usage, inside.runtime));
    return usage.retired.allocations == 0;
}

static void look_inside_slice(void *context, enum pause_point point)
{
    (void)context;
    if (point == PAUSE_SLICE_CLAIMED || point == PAUSE_SLICE_FILLED) {
        EVENTUALLY(has_reclaimed(), "%s", "headers stay retired");
        inside.before = counter_live();
    }
    if (point != PAUSE_SLICE_CHUNK && point != PAUSE_SLICE_BUILT)
        return;
    keel_merger_info merger = {0};
    MUST(keel_spine_map_mergers(inside.spine, keep_if_at_work, &merger));
    keel_footprint full = inside.before, truth = counter_live();
    add(&full, merger.workspace);
    CHECK(memcmp(&full, &truth, sizeof full) == 0,
          "a slice has taken %zu bytes, and its merger says %zu",
          truth.capacity - inside.before.capacity, merger.workspace.capacity);
    tally("exact samples inside a slice", 1);
    if (point == PAUSE_SLICE_BUILT && merger.id != 0)
        check_whole_view(&merger);
}

static void run_staged_episode(struct rng *rng)
{
    struct workload workload = {rng_next(rng), STAGED_ROUNDS, ROUND_ROWS, .steady = true};
    keel_hold *hold = NULL;
    seam.pause = look_inside_slice;
    seam.slice_rows = 4 * ROUND_ROWS;
    seam.stage_bytes = (size_t)256 * ROUND_ROWS;
    MUST(keel_runtime_open(&inside.runtime, NULL));
    MUST(keel_spine_open(&inside.spine, inside.runtime, NULL));
    MUST(keel_hold_open(&hold, inside.spine, "staged"));
    for (uint64_t round = 0; round < STAGED_ROUNDS; round++) {
        keel_batch *batch = NULL;
        MUST(workload_batch(&batch, &workload, inside.spine, round, 1));
        MUST(keel_spine_insert(inside.spine, batch));
        MUST(keel_hold_advance(hold, keel_at(round), keel_at(round + 1)));
    }
    MUST(keel_spine_compact(inside.spine));
    keel_hold_close(hold);
    keel_spine_close(inside.spine);
    keel_runtime_close(inside.runtime);
    seam.pause = NULL;
    seam.slice_rows = 0;
    seam.stage_bytes = 0;
    check_no_leak();
}

static unsigned quarter_of(const struct sample *sample)
{
    if (sample->input_updates == 0)
        return NO_MERGE;
    return (unsigned)(sample->merged_updates * QUARTERS / (sample->input_updates + 1));
}

static int compare_ratios(const void *left, const void *right)
{
    return (*(const double *)left > *(const double *)right) -
           (*(const double *)left < *(const double *)right);
}

static double ratio_of(const struct sample *sample, bool capacity, bool with_mergers)
{
    keel_footprint reported = sample->batches;
    if (with_mergers)
        add(&reported, sample->mergers);
    return capacity ? (double)sample->truth.capacity / (double)reported.capacity
                    : (double)sample->truth.size / (double)reported.size;
}

static void print_row(const char *title, unsigned quarter, bool capacity)
{
    double *ratios = heap_zeroed(sample_count, sizeof *ratios);
    for (int with_mergers = 0; with_mergers < 2; with_mergers++) {
        size_t count = 0;
        for (const struct sample *sample = samples; sample < samples + sample_count; sample++)
            if (quarter == ALL_SAMPLES || quarter == quarter_of(sample))
                ratios[count++] = ratio_of(sample, capacity, with_mergers);
        if (count == 0)
            break;
        qsort(ratios, count, sizeof *ratios, compare_ratios);
        if (!with_mergers)
            printf("  %-8s %-12s %7zu", capacity ? "capacity" : "size", title, count);
        printf("   %6.3f %6.3f %6.3f%s", ratios[count / 2], ratios[count * 9 / 10],
               ratios[count - 1], with_mergers ? "\n" : "");
    }
    free(ratios);
}

static void print_table(void)
{
    static const char *const titles[] = {"0-25% done",   "25-50% done", "50-75% done",
                                         "75-100% done", "no merge",    "all"};
    printf("  %-29s   %-20s   %s\n", "true / reported bytes", "map_batches alone",
           "with map_mergers");
    printf("  %29s   median    p90    max   median    p90    max\n", "samples");
    for (int capacity = 0; capacity < 2; capacity++)
        for (unsigned quarter = 0; quarter <= ALL_SAMPLES; quarter++)
            print_row(titles[quarter], quarter, capacity);
}

/* Writes the first episode's samples, in bytes of capacity. */
static void write_samples(FILE *file)
{
    fputs("updates,allocated,batches,mergers,merge_input,merge_done\n", file);
    for (size_t i = 0; i < CHURN_ROUNDS; i++)
        fprintf(file, "%zu,%zu,%zu,%zu,%" PRIu64 ",%" PRIu64 "\n", (i + 1) * 2 * ROUND_ROWS,
                samples[i].truth.capacity, samples[i].batches.capacity, samples[i].mergers.capacity,
                samples[i].input_updates, samples[i].merged_updates);
    CHECK(!ferror(file) && fclose(file) == 0, "cannot write %s", options.samples);
}

void suite_accounting(void)
{
    FILE *file = options.samples ? fopen(options.samples, "w") : NULL;
    CHECK(file || !options.samples, "cannot write %s: %s", options.samples, strerror(errno));
    counter_install();
    for (struct rng rng; episode_begin(&rng, false);) {
        run_episode(&rng);
        run_staged_episode(&rng);
        for (int forgets = 0; forgets < 2; forgets++) {
            run_live_episode(&rng, 12, forgets);
            run_live_episode(&rng, 2000, forgets);
        }
    }
    CHECK(tally_of("taken during a merge") != 0, "no sample was taken during a merge");
    CHECK(tally_of("  and after an earlier stage") != 0, "no sample followed a stage");
    print_table();
    if (file)
        write_samples(file);
    free(samples);
}
