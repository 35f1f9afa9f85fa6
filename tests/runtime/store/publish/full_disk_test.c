/* A full disk fails what meets it, and the same runtime goes on once there is room. */
#include "tests/runtime/store/support/scratch.h"

#include <errno.h>
#include <sys/resource.h>

enum {
    ROUNDS = 4,
    ROWS = 1500,
    NEEDS_ROOM = OP(IO_WRITE) | OP(IO_RENAME),
};

/* A host that can take a failed step again. */
struct progress {
    unsigned step;
    keel_batch *batch;
    uint64_t acknowledged;
    uint64_t acknowledged_hash;
};

static keel_status take_step(struct fixture *f, struct progress *progress)
{
    keel_status status = KEEL_OK;
    switch (progress->step % 4) {
    case 0:
        if (!progress->batch) {
            push(f, .first = f->now * ROWS, .count = ROWS, .scattered = true);
            progress->batch = seal(f);
        }
        return f->now == 3 ? keel_runtime_write_batch(NULL, NULL, f->runtime, progress->batch)
                           : KEEL_OK;
    case 1:
        if ((status = keel_spine_insert(f->spine, progress->batch)) == KEEL_OK)
            progress->batch = NULL;
        return status;
    case 2:
        allow_merging(f);
        return f->now % 2 ? KEEL_OK : keel_spine_compact(f->spine);
    default:
        if ((status = try_publish(&progress->acknowledged, f->runtime, f->spine, "")) == KEEL_OK)
            progress->acknowledged_hash = f->hash;
        return status;
    }
}

static keel_status play(struct fixture *f, struct progress *progress)
{
    keel_status status = KEEL_OK;
    while (progress->step < 4 * ROUNDS && (status = take_step(f, progress)) == KEEL_OK)
        progress->step++;
    return status;
}

static struct progress start(struct fixture *f)
{
    close_store(f);
    remove_store();
    io_seam.delete_inline = true;
    io_seam.packed_bytes = 100 * KIB;
    io_seam.reserved_files = 3;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(0));
    open_spine(f, .name = "s");
    return (struct progress){0};
}

static void assert_survives_a_crash(struct fixture *f, const struct progress *progress)
{
    keel_batch_release(progress->batch);
    crash_store(f);
    open_store(f, .workers = 0);
    assert_recovered(f, progress->acknowledged, "");
    resume_spine(f, "s");
    assert_int_equal(f->hash, progress->acknowledged_hash);
}

static void assert_resumes(struct fixture *f, struct progress *progress)
{
    assert_int_equal(runtime_stats(f->runtime).poison, KEEL_OK);
    assert_ok(keel_spine_retry(f->spine));
    assert_ok(play(f, progress));
    assert_int_equal(progress->acknowledged, ROUNDS);
    assert_contents(f);
}

/* Returns how many calls there were at which the disk could fill. */
static uint64_t fill_at_each_call(struct fixture *f, bool resumes)
{
    for (uint64_t skip = 0;; skip++) {
        int error = skip % 2 ? EDQUOT : ENOSPC;
        struct progress progress = start(f);
        tap_fail_from(NEEDS_ROOM, skip, error);
        keel_status status = play(f, &progress);
        if (!tap_has_failed()) {
            tap_reset();
            assert_ok(status);
            return skip;
        }
        assert_int_equal(status, KEEL_E_IO);
        assert_ok(keel_spine_retry(f->spine));
        assert_refused(KEEL_E_IO, play(f, &progress));
        assert_message_has(strerror(error));
        tap_reset();
        if (resumes)
            assert_resumes(f, &progress);
        assert_survives_a_crash(f, &progress);
    }
}

static void the_host_resumes_wherever_the_disk_filled(void **state)
{
    assert_at_least(fill_at_each_call(*state, true), 60);
}

static void a_crash_on_a_full_disk_keeps_what_was_acknowledged(void **state)
{
    assert_at_least(fill_at_each_call(*state, false), 60);
}

static void a_file_size_limit_raises_no_signal(void **state)
{
    struct fixture *f = *state;
    struct rlimit usual;
    assert_int_equal(getrlimit(RLIMIT_FSIZE, &usual), 0);
    for (rlim_t limit = 0; limit <= 80 * KIB; limit += 40 * KIB) {
        struct progress progress = start(f);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &(struct rlimit){limit, usual.rlim_max}), 0);
        keel_status status = play(f, &progress);
        assert_int_equal(setrlimit(RLIMIT_FSIZE, &usual), 0);
        assert_int_equal(status, KEEL_E_IO);
        assert_message_has(strerror(EFBIG));
        assert_resumes(f, &progress);
        assert_survives_a_crash(f, &progress);
    }
}

static struct {
    int64_t (*perform)(void *context, const struct io_call *call);
    const char *name;   /* Writes to this file find no room, */
    uint64_t skip;      /* after so many, */
    bool writes_anyway; /* though their bytes may land. */
    uint64_t refusals;
} disk;

static int64_t refuse_one_file(void *context, const struct io_call *call)
{
    if (call->op != IO_WRITE || !disk.name || strcmp(call->name, disk.name) != 0)
        return disk.perform(context, call);
    if (disk.skip > 0) {
        disk.skip--;
        return disk.perform(context, call);
    }
    if (disk.writes_anyway)
        (void)disk.perform(context, call);
    disk.refusals++;
    return -ENOSPC;
}

static void install_disk(void)
{
    memset(&disk, 0, sizeof disk);
    disk.perform = io_seam.perform;
    io_seam.perform = refuse_one_file;
}

static void a_checkpoint_that_finds_no_room_fails_no_commit(void **state)
{
    static char blob[600 * KIB];
    struct fixture *f = *state;
    install_disk();
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    disk.name = "catalog.db";
    disk.skip = 3;
    for (int i = 0; i < 4; i++) {
        memset(blob, 'a' + i, sizeof blob - 1);
        publish(f, blob);
    }
    assert_at_least(disk.refusals, 2);
    disk.name = NULL;
    crash_store(f);
    open_store(f, .workers = 0);
    assert_recovered(f, 4, blob);
}

/* Bytes that are in the log already can complete a frame whose write failed. */
static void a_refused_commit_never_appears(void **state)
{
    struct fixture *f = *state;
    install_disk();
    disk.writes_anyway = true;
    for (uint64_t skip = 0;; skip++) {
        struct progress progress = start(f);
        disk.name = "catalog.db-wal";
        disk.skip = skip;
        keel_status status = try_publish(NULL, f->runtime, f->spine, "");
        disk.name = NULL;
        if (status == KEEL_OK)
            break;
        assert_survives_a_crash(f, &progress);
    }
    assert_at_least(disk.refusals, 4);
}

/* The refused commit may still be in the log, so its files must stay. */
static void a_log_that_cannot_be_cut_back_poisons(void **state)
{
    struct fixture *f = *state;
    const unsigned steps[] = {OP(IO_TRUNCATE), OP(IO_SYNC)};
    install_disk();
    disk.writes_anyway = true;
    for (size_t i = 0; i < COUNT_OF(steps); i++) {
        start(f);
        disk.name = "catalog.db-wal";
        tap_fail(steps[i], 0, EIO);
        assert_refused(KEEL_E_IO, try_publish(NULL, f->runtime, f->spine, ""));
        disk.name = NULL;
        assert_true(tap_has_failed());
        assert_int_equal(runtime_stats(f->runtime).poison, KEEL_E_IO);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(the_host_resumes_wherever_the_disk_filled),
        STORE_TEST(a_crash_on_a_full_disk_keeps_what_was_acknowledged),
        STORE_TEST(a_file_size_limit_raises_no_signal),
        STORE_TEST(a_checkpoint_that_finds_no_room_fails_no_commit),
        STORE_TEST(a_refused_commit_never_appears),
        STORE_TEST(a_log_that_cannot_be_cut_back_poisons),
    };
    return run_tests_named(tests);
}
