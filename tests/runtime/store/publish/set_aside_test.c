/* Which files recovery deletes, which it sets aside, and how the host hears of that. */
#include "tests/runtime/store/support/scratch.h"

#include <errno.h>
#include <stdio.h>
#include <unistd.h>

struct heard {
    unsigned events;
    uint64_t publication;
    char message[1024];
};

static void on_event(void *context, const keel_event *event)
{
    struct heard *heard = context;
    if (event->kind != KEEL_EVENT_SET_ASIDE)
        return;
    heard->events++;
    heard->publication = event->id;
    snprintf(heard->message, sizeof heard->message, "%s", event->message);
}

static struct heard reopen(struct fixture *f)
{
    static struct heard heard;
    heard = (struct heard){0};
    open_store(f, .on_event = on_event, .context = &heard);
    return heard;
}

static size_t log_bytes(void)
{
    struct bytes log = read_file(path_of("catalog.db-wal").text);
    free(log.data);
    return log.size;
}

/* Crashes after three publications that each add a file. Returns where the second's commit begins.
 */
static size_t publish_and_crash(struct fixture *f)
{
    size_t second = 0;
    close_store(f);
    remove_store();
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    for (uint64_t i = 0; i < 3; i++) {
        insert(f, .first = i * 10, .count = 10);
        publish(f, "");
        second = i == 0 ? log_bytes() : second;
    }
    crash_store(f);
    return second;
}

static void assert_later_files_set_aside(struct fixture *f)
{
    struct name last = last_file(".keel");
    struct bytes file = read_file(path_of(last.text).text);
    size_t damaged_log_bytes = log_bytes();
    struct heard heard = reopen(f);
    uint64_t id = 0;
    assert_ok(keel_runtime_recovered(&id, NULL, f->runtime));
    assert_in_range(id, 1, 2);
    assert_int_equal(count_files(".keel"), id);
    assert_int_equal(count_files(".keel.aside"), 3 - id);
    assert_int_equal(heard.events, 1);
    assert_int_equal(heard.publication, 3);
    assert_text_has(heard.message, "publication 3 was begun");
    assert_int_equal(runtime_stats(f->runtime).set_aside_files, 3 - id + 2); /* With the catalog. */
    assert_at_least(runtime_stats(f->runtime).set_aside_bytes, file.size + damaged_log_bytes);
    struct bytes kept = read_file(path_of(last_file(".keel.aside").text).text);
    assert_int_equal(kept.size, file.size);
    assert_memory_equal(kept.data, file.data, file.size);
    free(kept.data);
    free(file.data);
}

static void a_flipped_bit_in_the_log_loses_no_file(void **state)
{
    size_t offset = publish_and_crash(*state);
    for (size_t end = log_bytes(); offset < end; offset += 4099) {
        publish_and_crash(*state);
        flip_bit("catalog.db-wal", offset);
        assert_later_files_set_aside(*state);
    }
}

/* Nothing in such a log shows that it was ever longer. */
static void a_log_cut_between_commits_loses_no_file(void **state)
{
    struct fixture *f = *state;
    size_t second = publish_and_crash(f);
    assert_int_equal(truncate(path_of("catalog.db-wal").text, (off_t)second), 0);
    assert_later_files_set_aside(f);

    resume_spine(f, "s");
    insert(f, .count = 1);
    publish(f, "");
    struct heard heard = reopen(f);
    assert_int_equal(heard.events, 1);
    assert_int_equal(heard.publication, 0);
    assert_int_equal(count_files(".aside"), 4);
    while (count_files(".aside") > 0)
        assert_int_equal(unlink(path_of(last_file(".aside").text).text), 0);
    assert_int_equal(reopen(f).events, 0);
}

static void a_lost_publication_without_files_is_reported(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    publish(f, "one");
    publish(f, "two");
    crash_store(f);
    flip_bit("catalog.db-wal", log_bytes() - 100);
    assert_int_equal(reopen(f).publication, 2);
    assert_recovered(f, 1, "one");
}

/* Leaves one published file, and one that only a receipt names. Returns the marker's name. */
static struct name crash_with_an_orphan(struct fixture *f)
{
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "");
    push(f, .count = 10);
    keel_batch *batch = seal(f);
    assert_ok(keel_runtime_write_batch(NULL, NULL, f->runtime, batch));
    crash_store(f);
    keel_batch_release(batch);
    assert_int_equal(count_files(".keel"), 2);
    return last_file("-0000000000000001");
}

static void proven_garbage_is_deleted_quietly(void **state)
{
    struct fixture *f = *state;
    crash_with_an_orphan(f);
    assert_int_equal(reopen(f).events, 0);
    assert_int_equal(runtime_stats(f->runtime).set_aside_files, 0);
    close_store(f);
    assert_int_equal(count_files(""), 2);
}

/* The first release keeps no marker, and does not update one that it finds. */
static void a_missing_or_stale_marker_proves_nothing(void **state)
{
    struct fixture *f = *state;
    for (int stale = 0; stale < 2; stale++) {
        close_store(f);
        remove_store();
        struct name marker = crash_with_an_orphan(f);
        if (stale)
            edit_catalog("UPDATE store SET reserved = 2 * reserved");
        else
            assert_int_equal(unlink(path_of(marker.text).text), 0);
        assert_int_equal(reopen(f).events, 1);
        assert_int_equal(count_files(".keel.aside"), 1);
    }
}

static void a_recovery_that_is_cut_short_keeps_the_damaged_log(void **state)
{
    struct fixture *f = *state;
    bool failed = true;
    for (uint64_t skip = 0; failed; skip++) {
        flip_bit("catalog.db-wal", publish_and_crash(f) + 100);
        struct bytes log = read_file(path_of("catalog.db-wal").text);
        tap_fail_from(OP(IO_WRITE) | OP(IO_RENAME) | OP(IO_UNLINK) | BARRIERS, skip, EIO);
        (void)try_store();
        failed = tap_has_failed();
        tap_reset();
        reopen(f);
        assert_int_equal(count_files(".keel.aside"), 2);
        /* The log's copy is the last of the names. */
        struct bytes kept = read_file(path_of(last_file("1.aside").text).text);
        assert_int_equal(kept.size, log.size);
        assert_memory_equal(kept.data, log.data, log.size);
        free(kept.data);
        free(log.data);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_flipped_bit_in_the_log_loses_no_file),
        STORE_TEST(a_log_cut_between_commits_loses_no_file),
        STORE_TEST(a_lost_publication_without_files_is_reported),
        STORE_TEST(proven_garbage_is_deleted_quietly),
        STORE_TEST(a_missing_or_stale_marker_proves_nothing),
        STORE_TEST(a_recovery_that_is_cut_short_keeps_the_damaged_log),
    };
    return run_tests_named(tests);
}
