/* Runtimes that only read, beside a writer. */
#include "tests/runtime/store/support/damage.h"

#include <errno.h>
#include <signal.h>
#include <sys/wait.h>
#include <unistd.h>

#define READ_ONLY .store_access = KEEL_STORE_READ_ONLY

static const char *program;

static keel_runtime *open_reader(void)
{
    keel_runtime *reader = NULL;
    assert_ok(keel_runtime_open(&reader, STORE_OPTIONS(READ_ONLY)));
    return reader;
}

/* Every publication here has the hash of its spine as its blob. */
static uint64_t assert_whole(keel_runtime *reader)
{
    uint64_t id = 0;
    keel_datum blob;
    keel_spine *spine = NULL;
    assert_ok(keel_runtime_recovered(&id, &blob, reader));
    assert_ok(
        keel_spine_open(&spine, reader, &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "s"}));
    assert_at_least(blob.size, sizeof(uint64_t));
    assert_memory_equal(&(uint64_t){spine_hash(spine)}, blob.data, sizeof(uint64_t));
    keel_spine_close(spine);
    return id;
}

static void open_writer(struct fixture *f)
{
    io_seam.delete_inline = true;
    open_store(f, .workers = 0);
    resume_spine(f, "s");
}

static keel_status try_turn_over(uint64_t *id, struct fixture *f, size_t blob_bytes)
{
    insert(f, .count = 50);
    compact(f);
    char *blob = heap_zeroed(blob_bytes, 1);
    memset(blob, (int)f->now, blob_bytes);
    memcpy(blob, &f->hash, sizeof f->hash);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_status status =
        keel_runtime_publish(id, f->runtime, &snapshot, 1, keel_bytes(blob, blob_bytes));
    keel_snapshot_release(snapshot);
    free(blob);
    return status;
}

/* Publishes one batch, in a new file. */
static uint64_t turn_over(struct fixture *f)
{
    uint64_t id = 0;
    assert_ok(try_turn_over(&id, f, sizeof f->hash));
    return id;
}

static bool exists(struct name name)
{
    return access(path_of(name.text).text, F_OK) == 0;
}

static void a_reader_changes_nothing(void **state)
{
    struct fixture *f = *state;
    assert_refused(KEEL_E_IO, keel_runtime_open(&f->runtime, STORE_OPTIONS(READ_ONLY)));
    assert_int_not_equal(access(store_path(), F_OK), 0);
    assert_refused(KEEL_E_ARGUMENT,
                   keel_runtime_open(&f->runtime, STORE_OPTIONS(.store_access = 2)));
    assert_refused(
        KEEL_E_ARGUMENT,
        keel_runtime_open(&f->runtime, &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, READ_ONLY}));
    open_writer(f);
    insert_due(f, 800);
    publish(f, "");
    uint64_t hash = f->hash;
    crash_store(f);
    uint64_t before = directory_hash();
    tap_reset();

    open_store(f, READ_ONLY, .workers = 1);
    resume_spine(f, "s");
    assert_int_equal(f->hash, hash);
    allow_merging(f);
    push(f, .count = 1);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_CLOSED, keel_spine_insert(f->spine, batch));
    assert_message_has("reading only");
    assert_refused(KEEL_E_CLOSED, keel_runtime_write_batch(NULL, NULL, f->runtime, batch));
    keel_batch_release(batch);
    assert_refused(KEEL_E_CLOSED, keel_spine_compact(f->spine));
    assert_refused(KEEL_E_CLOSED, try_publish(NULL, f->runtime, f->spine, ""));
    assert_refused(KEEL_E_CLOSED, keel_runtime_unpublish(NULL, f->runtime, "s"));
    assert_int_equal(runtime_stats(f->runtime).poison, KEEL_OK);
    assert_int_equal(spine_stats(f->spine).batches, DUE_BATCHES);
    close_store(f);
    assert_string_equal(tap_log(), "");
    assert_int_equal(directory_hash(), before);
}

static void a_reader_pins_only_its_own_files(void **state)
{
    struct fixture *f = *state;
    open_writer(f);
    turn_over(f);
    struct name first = last_file(".keel");
    keel_runtime *reader = open_reader();
    for (int i = 0; i < 5; i++)
        turn_over(f);
    assert_true(exists(first));
    assert_int_equal(count_files(".keel"), 2);
    assert_int_equal(assert_whole(reader), 1);
    keel_runtime_close(reader);
    turn_over(f);
    assert_int_equal(count_files(".keel"), 1);
}

static void pins_outlast_the_writer(void **state)
{
    struct fixture *f = *state;
    open_writer(f);
    turn_over(f);
    struct name first = last_file(".keel");
    keel_runtime *reader = open_reader();
    turn_over(f);
    tap_fail(OP(IO_WRITE), 3, ENOSPC); /* The marker is left ahead of the catalog. */
    assert_refused(KEEL_E_IO, try_turn_over(NULL, f, sizeof f->hash));
    assert_message_has("catalog.db");
    for (int i = 0; i < 2; i++) {
        open_writer(f);
        turn_over(f);
        assert_true(exists(first));
        assert_int_equal(count_files(".aside"), 0);
    }
    keel_runtime_close(reader);
    turn_over(f);
    assert_int_equal(count_files(".keel"), 1);
}

static void a_pinned_file_that_is_set_aside_keeps_its_name_too(void **state)
{
    struct fixture *f = *state;
    open_writer(f);
    turn_over(f);
    struct name first = last_file(".keel");
    keel_runtime *reader = open_reader();
    turn_over(f);
    close_store(f);
    assert_int_equal(unlink(path_of(last_file("-0000000000000002").text).text),
                     0); /* The marker. */
    open_writer(f);
    assert_true(exists(first));
    keel_runtime_close(reader);
    turn_over(f);
    assert_false(exists(first));
    assert_text_has(last_file(".keel.aside").text, first.text);
}

static void a_reader_that_is_killed_pins_nothing(void **state)
{
    struct fixture *f = *state;
    open_writer(f);
    turn_over(f);
    pid_t reader = start_program(program, NULL, (const char *const[]){"", store_path(), NULL});
    int how = 0;
    assert_int_equal(waitpid(reader, &how, WUNTRACED), reader);
    assert_true(WIFSTOPPED(how));
    turn_over(f);
    size_t files = count_files(".keel");
    assert_int_equal(kill(reader, SIGKILL), 0);
    assert_int_equal(waitpid(reader, NULL, 0), reader);
    assert_int_equal(files, 2);
    turn_over(f);
    assert_int_equal(count_files(".keel"), 1);
}

/* What the writer does between two of a reader's system calls. */
enum interruption {
    PUBLISHES,
    RESTARTS,       /* Which checkpoints the log and starts it afresh. */
    COMES_AND_GOES, /* The store has no log before or after. */
    INTERRUPTIONS
};

static struct interrupter {
    struct io_seam tap;
    struct fixture *f;
    enum interruption interruption;
    int64_t calls_left;
} interrupter;

static void interrupt(struct fixture *f)
{
    if (interrupter.interruption != PUBLISHES)
        open_writer(f);
    assert_ok(try_turn_over(NULL, f, 20 * KIB));
    turn_over(f);
    if (interrupter.interruption == COMES_AND_GOES)
        close_store(f);
}

/* Reads are cut in two, so that the writer also comes in the middle of a file. */
static int64_t perform(void *context, const struct io_call *asked)
{
    struct io_call call = *asked;
    if (call.op == IO_READ && call.offset == 0 && call.size > 4 * KIB)
        call.size /= 2;
    if (call.op != IO_CLOSE && interrupter.calls_left-- == 0)
        interrupt(interrupter.f);
    return interrupter.tap.perform(context, &call);
}

static void the_writer_may_act_at_any_point_of_an_opening(void **state)
{
    struct fixture *f = *state;
    interrupter = (struct interrupter){io_seam, f, .calls_left = -1};
    io_seam.perform = perform;
    for (; interrupter.interruption < INTERRUPTIONS; interrupter.interruption++) {
        for (int64_t point = 0, left = -1; left < 0; point += SANITIZED ? 4 : 1) {
            close_store(f);
            remove_store();
            open_writer(f);
            turn_over(f);
            open_writer(f);
            uint64_t acknowledged = turn_over(f);
            if (interrupter.interruption == COMES_AND_GOES)
                close_store(f);
            interrupter.calls_left = point;
            keel_runtime *reader = open_reader();
            left = interrupter.calls_left;
            interrupter.calls_left = -1;
            assert_at_least(assert_whole(reader), acknowledged);
            keel_runtime_close(reader);
        }
    }
}

static int64_t publish_at_each_read(void *context, const struct io_call *call)
{
    if (call->op == IO_READ && call->size > 4 * KIB && interrupter.calls_left > 0) {
        int64_t left = interrupter.calls_left;
        interrupter.calls_left = 0;
        assert_ok(try_turn_over(NULL, interrupter.f, 1100 * KIB)); /* Due a checkpoint. */
        interrupter.calls_left = left - 1;
    }
    return interrupter.tap.perform(context, call);
}

static void a_busy_writer_does_not_starve_a_reader(void **state)
{
    struct fixture *f = *state;
    interrupter = (struct interrupter){io_seam, f, .calls_left = 0};
    io_seam.perform = publish_at_each_read;
    open_writer(f);
    assert_ok(try_turn_over(NULL, f, 1100 * KIB));
    interrupter.calls_left = 10;
    keel_runtime *reader = open_reader();
    assert_in_range(interrupter.calls_left, 1, 9);
    interrupter.calls_left = 0;
    assert_whole(reader);
    keel_runtime_close(reader);
}

int main(int argc, char **argv)
{
    if (argc > 1) {
        struct fixture f = {0};
        open_runtime(&f, .store = argv[1], READ_ONLY);
        return raise(SIGSTOP);
    }
    program = argv[0];
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_reader_changes_nothing),
        STORE_TEST(a_reader_pins_only_its_own_files),
        STORE_TEST(pins_outlast_the_writer),
        STORE_TEST(a_pinned_file_that_is_set_aside_keeps_its_name_too),
        STORE_TEST(a_reader_that_is_killed_pins_nothing),
        STORE_TEST(the_writer_may_act_at_any_point_of_an_opening),
        STORE_TEST(a_busy_writer_does_not_starve_a_reader),
    };
    return run_tests_named(tests);
}
