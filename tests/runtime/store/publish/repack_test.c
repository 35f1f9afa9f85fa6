/* Files that batches share are reclaimed once they are mostly dead. */
#include "tests/runtime/store/support/scratch.h"
#include "tests/support/diffs.h"

#include <errno.h>
#include <stdio.h>

enum {
    ROUNDS = 12,
    BUSY_ROWS = 600,
    RESTING_ROWS = 20,
    PACKED = 32 * 1024,
};

enum resting {
    CLOSED,
    OPEN,
    REPUBLISHED
};

struct host {
    struct fixture busy;
    struct fixture resting[ROUNDS];
    uint64_t hashes[ROUNDS];
    size_t count;
};

static struct name resting_name(size_t round)
{
    struct name name;
    snprintf(name.text, sizeof name.text, "resting-%zu", round);
    return name;
}

static void start(struct host *host, struct fixture *f, unsigned kept)
{
    io_seam.packed_bytes = PACKED;
    io_seam.delete_inline = true;
    open_store(f, .keep_publications = kept);
    *host = (struct host){.busy.runtime = f->runtime};
    open_spine(&host->busy, .name = "busy");
}

/* Publishes a new small spine, and a busy one whose rows are all replaced. */
static keel_status publish_round(struct host *host, enum resting how)
{
    size_t round = host->count++;
    struct fixture *resting = &host->resting[round];
    resting->runtime = host->busy.runtime;
    struct name name = resting_name(round);
    open_spine(resting, .name = name.text);
    insert(resting, .first = round * RESTING_ROWS, .count = RESTING_ROWS, .scattered = true);
    host->hashes[round] = resting->hash;
    if (round != 0)
        push(&host->busy, .first = (round - 1) * BUSY_ROWS, .count = BUSY_ROWS, .diff = -1,
             .scattered = true);
    insert(&host->busy, .first = round * BUSY_ROWS, .count = BUSY_ROWS, .scattered = true);
    compact(&host->busy);

    keel_snapshot *snapshots[ROUNDS + 1] = {take_snapshot(host->busy.spine)};
    size_t count = 1;
    for (size_t i = how == REPUBLISHED ? 0 : round; i <= round; i++)
        snapshots[count++] = take_snapshot(host->resting[i].spine);
    keel_status status =
        keel_runtime_publish(NULL, resting->runtime, snapshots, count, keel_text("blob"));
    while (count > 0)
        keel_snapshot_release(snapshots[--count]);
    if (how == CLOSED)
        free_spine(resting);
    return status;
}

static void stop(struct host *host)
{
    free_spine(&host->busy);
    for (size_t i = 0; i < host->count; i++)
        free_spine(&host->resting[i]);
}

/* Of the spines from `first` to `end`. */
static void assert_reopens(const struct host *host, struct fixture *f, size_t first, size_t end)
{
    open_store(f, .workers = 0);
    for (size_t i = first; i < end; i++) {
        resume_spine(f, resting_name(i).text);
        assert_int_equal(f->hash, host->hashes[i]);
    }
}

static size_t count_large_files(void)
{
    size_t count = 0;
    struct name name = last_file(".keel");
    for (unsigned id = 0; id < 4 * ROUNDS; id++) {
        snprintf(name.text + 9, 32, "%016x.keel", id);
        FILE *file = fopen(path_of(name.text).text, "r");
        if (!file)
            continue;
        count += fseek(file, 0, SEEK_END) == 0 && ftell(file) > 16 * BUSY_ROWS;
        assert_int_equal(fclose(file), 0);
    }
    return count;
}

static void resting_spines_do_not_keep_dead_batches(void **state)
{
    struct fixture *f = *state;
    for (enum resting how = CLOSED; how <= REPUBLISHED; how++) {
        struct host host;
        start(&host, f, 0);
        seam.batches_repacked = 0;
        for (size_t round = 0; round < ROUNDS; round++) {
            assert_ok(publish_round(&host, how));
            assert_in_range(count_large_files(), 1, 2);
        }
        assert_in_range(seam.batches_repacked, ROUNDS - 2, ROUNDS - 1); /* Each once. */
        stop(&host);
        assert_reopens(&host, f, 0, ROUNDS);
        assert_recovered(f, ROUNDS, "blob");
        close_store(f);
        remove_store();
    }
}

static void they_are_reclaimed_among_many_spines_too(void **state)
{
    struct fixture *f = *state;
    struct host host;
    start(&host, f, 0);
    for (size_t i = 0; i < 300; i++) {
        open_spine(f, .name = resting_name(ROUNDS + i).text);
        publish(f, "");
    }
    seam.batches_repacked = 0;
    for (size_t round = 0; round < ROUNDS; round++)
        assert_ok(publish_round(&host, CLOSED));
    assert_in_range(seam.batches_repacked, ROUNDS - 2, ROUNDS - 1);
    stop(&host);
    assert_reopens(&host, f, 0, ROUNDS);
}

static void a_kept_publication_keeps_its_files(void **state)
{
    struct fixture *f = *state;
    struct host host;
    start(&host, f, 2);
    for (size_t round = 0; round < 3; round++)
        assert_ok(publish_round(&host, CLOSED));
    assert_int_equal(seam.batches_repacked, 2);
    stop(&host);
    open_store(f, .open_publication = 2);
    resume_spine(f, resting_name(0).text);
    assert_int_equal(f->hash, host.hashes[0]);
}

static void the_file_of_a_receipt_stays(void **state)
{
    struct fixture *f = *state;
    struct host host;
    start(&host, f, 0);
    assert_ok(publish_round(&host, OPEN));
    keel_snapshot *snapshot = take_snapshot(host.resting[0].spine);
    keel_receipt receipt = {KEEL_RECEIPT_INIT};
    assert_ok(
        keel_runtime_write_batch(NULL, &receipt, f->runtime, keel_snapshot_batch(snapshot, 0)));
    keel_snapshot_release(snapshot);
    for (size_t round = 1; round < 5; round++)
        assert_ok(publish_round(&host, CLOSED));
    assert_at_least(seam.batches_repacked, 1);
    free(read_file(path_of(receipt.name).text).data);
    stop(&host);
}

/* The store has never seen the type's callbacks in this run. */
static void a_recovered_spine_of_the_hosts_diffs_is_moved_unopened(void **state)
{
    struct fixture *f = *state;
    io_seam.packed_bytes = PACKED;
    io_seam.delete_inline = true;
    open_store(f, .workers = 0);
    keel_shape shape = {.diff = diff_type(DIFF_VARIABLE)};
    open_spine(f, .name = "resting", .shape = shape);
    assert_ok(try_push_one(f, keel_u64(1), keel_u64(2), keel_text("diff")));
    insert_pushed(f);
    assert_ok(keel_spine_raise_key_bound(f->spine, keel_u64(1)));
    struct fixture large = {.runtime = f->runtime};
    open_spine(&large, .name = "large");
    insert(&large, .count = 1500, .scattered = true);
    keel_snapshot *both[] = {take_snapshot(f->spine), take_snapshot(large.spine)};
    assert_ok(keel_runtime_publish(NULL, f->runtime, both, 2, keel_text("")));
    keel_snapshot_release(both[0]);
    keel_snapshot_release(both[1]);
    free_spine(&large);

    open_store(f, .workers = 0);
    assert_ok(keel_runtime_unpublish(NULL, f->runtime, "large"));
    assert_int_equal(count_files(".keel"), 1);
    assert_int_equal(count_large_files(), 0);
    open_store(f, .workers = 0);
    open_spine(f, .name = "resting", .shape = shape);
    keel_cursor *cursor = open_cursor(f->spine, NULL);
    keel_updates updates;
    assert_ok(keel_cursor_read(&updates, cursor));
    assert_int_equal(updates.count, 1);
    assert_memory_equal(updates.diffs.bytes[0].data, "diff", 4);
    keel_cursor_close(cursor);
}

static void a_damaged_file_stays_and_holds_up_nothing(void **state)
{
    struct fixture *f = *state;
    struct host host;
    start(&host, f, 0);
    assert_ok(publish_round(&host, CLOSED));
    struct name damaged = last_file(".keel");
    flip_bit(damaged.text, 32 + 17 * BUSY_ROWS - 300); /* In the resting spine's chunk. */
    for (size_t round = 1; round < 8; round++)
        assert_ok(publish_round(&host, CLOSED));
    assert_in_range(count_large_files(), 2, 3);
    free(read_file(path_of(damaged.text).text).data);
    stop(&host);
    assert_reopens(&host, f, 1, 8);
}

/* Removing the busy spine repacks. Whatever fails in it, it is whole or absent. */
static void sweep_failures(struct fixture *f, bool memory)
{
    bool failed = true;
    for (uint64_t skip = 0; failed; skip++) {
        struct host host;
        start(&host, f, 0);
        assert_ok(publish_round(&host, OPEN));
        assert_ok(publish_round(&host, OPEN));
        keel_snapshot *snapshot = take_snapshot(host.resting[0].spine);
        uint64_t failures = counter_failures();
        if (memory)
            counter_fail_once(skip);
        else
            tap_fail(EVERY_OP, skip, skip % 2 ? ENOSPC : EIO);
        keel_status status = keel_runtime_unpublish(NULL, f->runtime, "busy");
        failed = memory ? counter_failures() != failures : tap_has_failed();
        counter_stop_failing();
        tap_reset();
        assert_true(failed || (status == KEEL_OK && count_large_files() == 1));
        if (runtime_stats(f->runtime).poison == KEEL_OK)
            assert_ok(keel_runtime_publish(NULL, f->runtime, &snapshot, 1, keel_text("")));
        keel_snapshot_release(snapshot);
        stop(&host);
        assert_reopens(&host, f, 0, 2);
        close_store(f);
        remove_store();
    }
}

static void no_failure_of_the_disk_loses_a_batch(void **state)
{
    sweep_failures(*state, false);
}

static void no_failure_to_allocate_loses_a_batch(void **state)
{
    sweep_failures(*state, true);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(resting_spines_do_not_keep_dead_batches),
        STORE_TEST(they_are_reclaimed_among_many_spines_too),
        STORE_TEST(a_kept_publication_keeps_its_files),
        STORE_TEST(the_file_of_a_receipt_stays),
        STORE_TEST(a_recovered_spine_of_the_hosts_diffs_is_moved_unopened),
        STORE_TEST(a_damaged_file_stays_and_holds_up_nothing),
        STORE_TEST(no_failure_of_the_disk_loses_a_batch),
        STORE_TEST(no_failure_to_allocate_loses_a_batch),
    };
    return run_tests_named(tests);
}
