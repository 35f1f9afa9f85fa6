/* Running short of descriptors and mappings: those of the budget, and those of the process. */
#include "tests/runtime/store/support/scratch.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <sys/resource.h>
#include <unistd.h>

/* As the kernel counts them. */
static size_t store_mappings(void)
{
    FILE *maps = fopen("/proc/self/maps", "r");
    assert_non_null(maps);
    size_t count = 0;
    for (char line[1024]; fgets(line, sizeof line, maps);)
        count += strstr(line, store_path()) != NULL;
    fclose(maps);
    return count;
}

static void assert_reopens(struct fixture *f)
{
    uint64_t hash = f->hash;
    publish(f, "");
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
}

static void budgets_have_defaults_and_least_values(void **state)
{
    struct fixture *f = *state;
    assert_refused(KEEL_E_ARGUMENT,
                   keel_runtime_open(&f->runtime, STORE_OPTIONS(.store_descriptors = 7)));
    assert_refused(KEEL_E_ARGUMENT,
                   keel_runtime_open(&f->runtime, STORE_OPTIONS(.store_mappings = 15)));
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    size_t before = process_descriptors();
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){200, usual.rlim_max}), 0);
    open_store(f, .workers = 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    keel_runtime_stats stats = runtime_stats(f->runtime);
    assert_int_equal(stats.store_descriptor_limit, 25);
    assert_int_equal(stats.store_mapping_limit, 32768);
    assert_int_equal(stats.store_descriptors, process_descriptors() - before + 1); /* To publish. */
    assert_int_equal(stats.store_mappings, store_mappings());
}

static void merges_past_the_budget_share_a_descriptor(void **state)
{
    enum {
        SPINES = 12,
        BUDGET = 10
    };
    struct fixture *f = *state;
    size_t before = process_descriptors();
    seam.slice_rows = seam.chunk_rows = 100;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(0), .store_descriptors = BUDGET);
    struct fixture all[SPINES] = {0};
    for (struct fixture *each = all; each < all + SPINES; each++) {
        each->runtime = f->runtime;
        open_spine(each, .name = each == all + SPINES - 1 ? "s" : NULL);
        insert_due(each, 4000);
        allow_merging(each);
        assert_true(work(each->spine, 1).more);
        assert_int_equal(spine_stats(each->spine).mergers, 1);
        assert_at_most(process_descriptors(), before + BUDGET);
    }
    assert_at_least(runtime_stats(f->runtime).shared_spill_bytes, 1);
    for (struct fixture *each = all; each < all + SPINES; each++) {
        compact(each);
        assert_contents(each);
        if (each < all + SPINES - 1)
            free_spine(each);
    }
    assert_int_equal(runtime_stats(f->runtime).store_descriptors, 7);
    *f = all[SPINES - 1];
    io_seam.packed_bytes = 1; /* However large, a spill in a shared file has to be copied. */
    assert_reopens(f);
}

static void a_process_with_no_descriptor_left_merges_and_publishes(void **state)
{
    struct fixture *f = *state;
    io_seam.packed_bytes = 1;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 100);
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &(struct rlimit){64, usual.rlim_max}), 0);
    int taken[64];
    size_t count = 0;
    for (uint64_t round = 1; round <= 3; round++) {
        while ((taken[count] = open("/dev/null", O_RDONLY)) >= 0)
            count++;
        for (uint64_t i = 0; i < 4; i++)
            insert(f, .first = (round * 4 + i) << 20, .count = 8000, .scattered = true);
        publish(f, "");
        compact(f);
    }
    while (count > 0)
        close(taken[--count]);
    assert_int_equal(setrlimit(RLIMIT_NOFILE, &usual), 0);
    assert_at_least(runtime_stats(f->runtime).shared_spill_bytes, 2 * MIB);
    assert_contents(f);

    insert(f, .first = 200, .count = 1);
    compact(f);
    assert_reopens(f);
}

static void a_system_with_no_descriptor_left_poisons_nothing(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    tap_fail_from(OP(IO_OPEN) | OP(IO_OPEN_DIRECTORY), 0, ENFILE);
    insert_due(f, 800);
    compact(f);
    assert_refused(KEEL_E_LIMIT, try_publish(NULL, f->runtime, f->spine, ""));
    assert_message_has(strerror(ENFILE));
    tap_reset();
    assert_reopens(f);
}

static void a_process_with_no_mapping_left_merges_and_publishes(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    tap_fail_from(OP(IO_MAP), 0, ENOMEM);
    for (uint64_t i = 0; i < 4; i++)
        insert(f, .first = i << 20, .count = 15000, .scattered = true);
    compact(f);
    assert_contents(f);
    uint64_t hash = f->hash;
    publish(f, "");
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_int_equal(store_mappings(), 1);
    assert_int_equal(runtime_stats(f->runtime).store_mappings, 1);
    tap_reset();
}

static void batches_behind_a_stalled_hold_share_files(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 2000; i++)
        insert(f, .first = i, .count = 1, .scattered = true);
    assert_at_least(spine_stats(f->spine).outputs_spilled, 2000);
    assert_at_most(store_mappings(), 140);
    assert_int_equal(runtime_stats(f->runtime).store_mappings, store_mappings());
    assert_contents(f);
    assert_reopens(f);
}

static void spills_keep_to_a_small_budget_and_give_the_disk_back(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES, .store_mappings = 16);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 40; i++)
        insert(f, .first = i << 20, .count = 5000, .scattered = true);
    assert_at_most(store_mappings(), 16);
    assert_at_least(runtime_stats(f->runtime).shared_spill_bytes, 2 * MIB);
    assert_contents(f);
    open_spine(f, .name = "s");
    insert(f, .count = 1);
    assert_eventually(runtime_stats(f->runtime).shared_spill_bytes <= MIB + 128 * KIB);
}

/* Each resting batch would keep a shared file that is otherwise dead. */
static void sharing_by_choice_stops_when_it_wastes_the_disk(void **state)
{
    struct fixture *f = *state;
    io_seam.delete_inline = true;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 130; i++)
        insert(f, .first = i, .count = 1);
    static char value[48 * KIB];
    int64_t one = 1;
    for (uint64_t round = 0; round < 800; round++) {
        struct fixture brief = {.runtime = f->runtime};
        open_spine(&brief, .shape.val = KEEL_BYTES);
        assert_ok(try_push_one(&brief, keel_u64(0), keel_bytes(value, sizeof value),
                               keel_bytes(&one, sizeof one)));
        insert_pushed(&brief);
        free_spine(&brief);
        if (round % 10 == 0)
            insert(f, .first = 1000 + round, .count = 1);
    }
    assert_in_range(runtime_stats(f->runtime).shared_spill_bytes, 8 * MIB, 18 * MIB);
    assert_contents(f);
}

static void workers_share_files_while_those_are_replaced(void **state)
{
    struct fixture *f = *state;
    open_store(f, ALL_IN_FILES, .workers = 3, .store_descriptors = KEEL_MIN_STORE_DESCRIPTORS);
    struct fixture all[4] = {0};
    for (size_t s = 0; s < COUNT_OF(all); s++) {
        all[s].runtime = f->runtime;
        open_spine(&all[s], .name = NULL);
    }
    tap_reset();
    for (uint64_t i = 0; i < 40 * COUNT_OF(all); i++) {
        insert(&all[i % COUNT_OF(all)], .first = i << 20, .count = 1500, .scattered = true);
        allow_merging(&all[i % COUNT_OF(all)]);
        assert_at_most(runtime_stats(f->runtime).store_descriptors, KEEL_MIN_STORE_DESCRIPTORS);
    }
    for (size_t s = 0; s < COUNT_OF(all); s++) {
        compact(&all[s]);
        assert_contents(&all[s]);
        free_spine(&all[s]);
    }
    assert_at_least(tap_calls(OP(IO_OPEN)), 1);
    assert_int_equal(count_files(".tmp"), 0);
}

/* Publishes a file for each batch, and returns the hash of their contents. */
static uint64_t publish_files(struct fixture *f, uint64_t files, uint64_t rows)
{
    io_seam.packed_bytes = 1;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < files; i++)
        insert(f, .first = i * rows, .count = rows, .scattered = true);
    publish(f, "");
    assert_int_equal(count_files(".keel"), files);
    return f->hash;
}

static void tiny_files_take_few_mappings(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = publish_files(f, 400, 1);
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_at_most(store_mappings(), 130);
}

static void more_files_than_the_budget_reopen(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = publish_files(f, 100, 500);
    open_store(f, .store_mappings = 32);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_at_most(store_mappings(), 32);
    tap_reset();
    publish(f, "");
    assert_string_equal(tap_log(), "mws");
    keel_snapshot *snapshot = take_snapshot(f->spine);
    close_store(f);
    assert_int_equal(contents_hash(snapshot), hash);
    keel_snapshot_release(snapshot);
    assert_int_equal(store_mappings(), 0);
}

static int64_t (*usual_perform)(void *context, const struct io_call *call);

static int64_t allow_fifty_mappings(void *context, const struct io_call *call)
{
    return call->op == IO_MAP && store_mappings() >= 50 ? -ENOMEM : usual_perform(context, call);
}

static void more_files_than_the_process_can_map_reopen(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = publish_files(f, 100, 500);
    close_store(f);
    usual_perform = io_seam.perform;
    io_seam.perform = allow_fifty_mappings;
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    assert_int_equal(runtime_stats(f->runtime).store_mapping_limit, 25);
    assert_at_most(store_mappings(), 25);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(budgets_have_defaults_and_least_values),
        STORE_TEST(merges_past_the_budget_share_a_descriptor),
        STORE_TEST(a_process_with_no_descriptor_left_merges_and_publishes),
        STORE_TEST(a_system_with_no_descriptor_left_poisons_nothing),
        STORE_TEST(a_process_with_no_mapping_left_merges_and_publishes),
        STORE_TEST(batches_behind_a_stalled_hold_share_files),
        STORE_TEST(spills_keep_to_a_small_budget_and_give_the_disk_back),
        STORE_TEST(sharing_by_choice_stops_when_it_wastes_the_disk),
        STORE_TEST(workers_share_files_while_those_are_replaced),
        STORE_TEST(tiny_files_take_few_mappings),
        STORE_TEST(more_files_than_the_budget_reopen),
        STORE_TEST(more_files_than_the_process_can_map_reopen),
    };
    return run_tests_named(tests);
}
