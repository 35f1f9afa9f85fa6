/* How much of the disk merges take, and how often they write a byte. */
#include "tests/runtime/store/support/scratch.h"

#include <dirent.h>
#include <sys/stat.h>

enum {
    SPINES = 6
};

static uint64_t batch_file_bytes(void)
{
    uint64_t bytes = 0;
    DIR *directory = opendir(store_path());
    assert_non_null(directory);
    struct stat status;
    for (const struct dirent *entry; (entry = readdir(directory));)
        if (fstatat(dirfd(directory), entry->d_name, &status, 0) == 0 && S_ISREG(status.st_mode) &&
            !strstr(entry->d_name, "catalog"))
            bytes += (uint64_t)status.st_size;
    assert_int_equal(closedir(directory), 0);
    return bytes;
}

/* The most is on the disk when a stage is about to be swapped in. */
static _Atomic uint64_t peak_bytes;
static _Atomic size_t peak_descriptors;

static _Atomic(keel_runtime *) watched;

static void note_peak(void *context, enum pause_point point)
{
    (void)context;
    keel_runtime *runtime = watched;
    if (!runtime)
        return;
    if (point == PAUSE_MERGE_CHECKED)
        peak_bytes = max_u64(peak_bytes, batch_file_bytes());
    if (point == PAUSE_SLICE_BUILT)
        peak_descriptors = max_size(peak_descriptors, runtime_stats(runtime).store_descriptors);
}

static void watch_peaks(struct fixture *f)
{
    peak_bytes = peak_descriptors = 0;
    watched = f->runtime;
}

static void open_watchable(struct fixture *f)
{
    watched = NULL;
    seam.pause = note_peak;
    io_seam.delete_inline = true;
    open_store(f, ALL_IN_FILES);
}

/* Every unit is about a 64th of its real size. */
static void open_small(struct fixture *f)
{
    seam.chunk_rows = 64;
    seam.slice_rows = 256;
    seam.small_file_bytes = 4 * KIB;
    open_watchable(f);
}

static void a_merge_frees_its_inputs_as_it_goes(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < DUE_BATCHES; i++)
        insert(f, .first = i << 32, .count = 16000, .scattered = true);
    uint64_t before = batch_file_bytes();
    seam.stage_bytes = before / 12;
    watch_peaks(f);
    allow_merging(f);
    work(f->spine, UINT64_MAX);
    assert_int_equal(spine_stats(f->spine).runs, 1);
    assert_in_range(peak_bytes, before + 1, before + before / 4);
    assert_at_most(batch_file_bytes(), before + before / 32);
    assert_contents(f);
}

static void an_output_holds_one_descriptor_for_all_its_files(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    open_spine(f, .name = "s");
    size_t idle = runtime_stats(f->runtime).store_descriptors;
    watch_peaks(f);
    insert(f, .count = 16000, .scattered = true);
    assert_in_range(count_files(".tmp"), 12, 16);
    assert_int_equal(peak_descriptors, idle + 1);
    assert_contents(f);
}

/* Each spine's merge takes several turns, and frees nothing until it ends. */
static void owe_merges(struct fixture *spines, struct fixture *f)
{
    for (size_t s = 0; s < SPINES; s++) {
        spines[s] = (struct fixture){.runtime = f->runtime};
        open_spine(&spines[s], .name = NULL);
        insert_due(&spines[s], 80000);
        assert_ok(keel_spine_settle(spines[s].spine, KEEL_FOREVER));
    }
}

static void assert_merged(struct fixture *spines)
{
    for (size_t s = 0; s < SPINES; s++) {
        assert_eventually(spine_stats(spines[s].spine).batches == 1);
        assert_contents(&spines[s]);
        free_spine(&spines[s]);
    }
}

static void the_merges_of_many_spines_take_turns(void **state)
{
    struct fixture *f = *state;
    struct fixture spines[SPINES];
    seam.small_file_bytes = 256 * KIB;
    open_watchable(f);
    owe_merges(spines, f);
    uint64_t before = batch_file_bytes();
    watch_peaks(f);
    for (size_t s = 0; s < SPINES; s++)
        allow_merging(&spines[s]);
    for (keel_work done = {.more = true}; done.more;)
        assert_ok(keel_runtime_work(&done, f->runtime, 20000, KEEL_WORK_OWED));
    assert_in_range(peak_bytes, before + 1, before + before / 4);
    assert_merged(spines);
}

static void a_worker_finishes_one_merge_before_it_begins_another(void **state)
{
    struct fixture *f = *state;
    struct fixture spines[SPINES];
    seam.small_file_bytes = 256 * KIB;
    io_seam.delete_inline = true;
    open_store(f, ALL_IN_FILES, .workers = 1);
    owe_merges(spines, f);
    gate_close(PAUSE_SLICE_CLAIMED, 0, 1);
    for (size_t s = 0; s < SPINES; s++)
        allow_merging(&spines[s]);
    assert_true(gate_await(PAUSE_SLICE_CLAIMED, 1));
    gate_close(PAUSE_MERGE_CHECKED, 0, 1);
    gate_open(PAUSE_SLICE_CLAIMED);
    assert_true(gate_await(PAUSE_MERGE_CHECKED, 1));
    uint64_t mergers = 0;
    for (size_t s = 0; s < SPINES; s++)
        mergers += spine_stats(spines[s].spine).mergers;
    gate_open_all();
    assert_int_equal(mergers, 1);
    assert_merged(spines);
}

static void batches_that_overlap_nothing_are_written_once(void **state)
{
    struct fixture *f = *state;
    open_small(f);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 512; i++) {
        insert(f, .first = i * 512, .count = 512);
        allow_merging(f);
    }
    compact(f);
    assert_at_most(tap_batch_bytes(), spine_stats(f->spine).file_bytes * 21 / 20);
    assert_contents(f);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_merge_frees_its_inputs_as_it_goes),
        STORE_TEST(an_output_holds_one_descriptor_for_all_its_files),
        STORE_TEST(the_merges_of_many_spines_take_turns),
        STORE_TEST(a_worker_finishes_one_merge_before_it_begins_another),
        STORE_TEST(batches_that_overlap_nothing_are_written_once),
    };
    return run_tests_named(tests);
}
