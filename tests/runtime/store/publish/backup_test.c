/* Backups of a running store, and restoring them. */
#include "runtime/store/files/format.h"
#include "tests/runtime/store/support/damage.h"
#include "tests/runtime/store/support/linked.h"
#include "tests/support/fixture/keys.h"

#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#define OPTIONS(...) (&(keel_backup_options){KEEL_BACKUP_DEFAULTS, __VA_ARGS__})

static keel_backup_info back_up(struct fixture *f, const keel_backup_options *options)
{
    keel_backup_info info = {KEEL_BACKUP_INFO_INIT};
    remove_other();
    assert_ok(keel_runtime_backup(&info, f->runtime, other_path(), options));
    return info;
}

static nlink_t links_to(struct name name)
{
    struct stat status;
    assert_int_equal(stat(path_of(name.text).text, &status), 0);
    return status.st_nlink;
}

/* Destroys the store, restores it from the backup, and opens its spine. */
static void lose_and_restore(struct fixture *f)
{
    close_store(f);
    remove_store();
    assert_ok(keel_store_restore(NULL, other_path(), store_path(), NULL));
    open_store(f, .workers = 0);
    resume_spine(f, "s");
}

static void a_backup_outlasts_its_store_and_any_restore(void **state)
{
    struct fixture *f = *state;
    struct name files[LINKED_FILES];
    make_linked(f, files, 1);
    drop_keys_unswept(f, (struct number_range){5, 900});
    uint64_t id = publish(f, "backed up");
    uint64_t hash = spine_hash(f->spine);
    insert(f, .count = 10); /* Not published. */
    tap_reset();
    keel_backup_info info = back_up(f, NULL);
    assert_int_equal(info.publication, id);
    assert_int_equal(info.files, LINKED_FILES + 1);
    assert_int_equal(info.copied_files + info.copied_bytes + tap_batch_bytes(), 0);
    assert_int_equal(links_to(files[0]), 2);

    for (int i = 0; i < 2; i++) {
        lose_and_restore(f);
        assert_recovered(f, id, "backed up");
        assert_int_equal(f->hash, hash);
        insert(f, .count = 7000);
        compact(f);
        assert_int_equal(publish(f, ""), id + 1);
    }
}

static void it_has_every_kept_publication_or_the_one_asked_for(void **state)
{
    struct fixture *f = *state;
    copy_fixture("v1");
    uint64_t before = directory_hash();
    open_store(f, .store_access = KEEL_STORE_READ_ONLY);
    assert_int_equal(back_up(f, NULL).files, 2);
    keel_runtime *backup = NULL;
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS, .store = other_path(),
                                    .open_publication = 1};
    assert_ok(keel_runtime_open(&backup, &options));
    keel_runtime_close(backup);
    keel_backup_info info = back_up(f, OPTIONS(.publication = 1));
    assert_int_equal(info.publication, 1);
    assert_int_equal(info.files, 1);
    close_store(f);
    assert_int_equal(directory_hash(), before);
    swap_stores();
    open_store(f, .workers = 0);
    assert_recovered(f, 1, "");
    resume_spine(f, "numbers");
    assert_int_equal(publish(f, ""), 2);
}

static void files_are_copied_where_links_cannot_serve(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = make_store(f);
    open_store(f, .workers = 0);
    const int errors[] = {0, EXDEV, EPERM, EMLINK};
    for (size_t i = 0; i < COUNT_OF(errors); i++) {
        tap_fail(OP(IO_LINK), 0, errors[i]);
        keel_backup_info info = back_up(f, OPTIONS(.always_copy = errors[i] == 0));
        assert_int_equal(info.copied_files, 1);
        assert_int_equal(info.copied_bytes, info.bytes);
        assert_int_equal(links_to(last_file(".keel")), 1);
        lose_and_restore(f);
        assert_int_equal(f->hash, hash);
    }
}

static struct io_seam tap;

/* Forgets the publication that is being backed up, before its file is looked at. */
static int64_t publish_meanwhile(void *f, const struct io_call *call)
{
    if (call->op == IO_MAKE_DIRECTORY) {
        insert((struct fixture *)f, .count = 30);
        compact(f);
        publish(f, "meanwhile");
    }
    return tap.perform(tap.context, call);
}

static void publications_go_on_during_a_backup(void **state)
{
    struct fixture *f = *state;
    uint64_t hash = make_store(f);
    io_seam.delete_inline = true;
    tap = io_seam;
    open_store(f, .workers = 0);
    resume_spine(f, "s");
    io_seam.perform = publish_meanwhile;
    io_seam.context = f;
    back_up(f, NULL);
    io_seam = tap;
    assert_int_equal(runtime_stats(f->runtime).publications, 1);
    assert_int_equal(count_files(".keel"), 1);
    lose_and_restore(f);
    assert_recovered(f, 1, "blob");
    assert_int_equal(f->hash, hash);
}

static void a_failed_backup_leaves_nothing_and_poisons_nothing(void **state)
{
    struct fixture *f = *state;
    make_store(f);
    open_store(f, .workers = 0);
    keel_status status = KEEL_E_IO;
    uint64_t failures = 0;
    for (; status != KEEL_OK; failures++) {
        tap_fail(OP(IO_WRITE) | BARRIERS, failures, failures % 2 ? EIO : ENOSPC);
        status = keel_runtime_backup(NULL, f->runtime, other_path(), OPTIONS(.always_copy = true));
        assert_true(status == KEEL_OK || (status == KEEL_E_IO && rmdir(other_path()) == 0));
    }
    assert_at_least(failures, 10);
    tap_fail(OP(IO_SYNC), 0, EIO);
    assert_int_equal(runtime_stats(f->runtime).poison, KEEL_OK);
    assert_refused(KEEL_E_IO, keel_runtime_publish(NULL, f->runtime, NULL, 0, keel_text("")));
    assert_int_equal(back_up(f, NULL).publication, 1); /* A poisoned store can still be saved. */
}

static void mistakes_lose_nothing(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    assert_refused(KEEL_E_NOT_FOUND, keel_runtime_backup(NULL, f->runtime, other_path(), NULL));
    open_spine(f, .name = "s");
    insert(f, .count = 10);
    publish(f, "");
    assert_refused(KEEL_E_NOT_FOUND,
                   keel_runtime_backup(NULL, f->runtime, other_path(), OPTIONS(.publication = 2)));
    assert_refused(KEEL_E_ARGUMENT,
                   keel_runtime_backup(&(keel_backup_info){0}, f->runtime, other_path(), NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_backup(NULL, f->runtime, NULL, NULL));
    assert_refused(KEEL_E_ARGUMENT, keel_runtime_backup(NULL, f->runtime, "", NULL));
    assert_refused(KEEL_E_IO, keel_store_restore(NULL, other_path(), store_path(), NULL));
    assert_int_not_equal(access(other_path(), F_OK), 0);
    back_up(f, NULL);
    uint64_t before = directory_hash();
    assert_refused(KEEL_E_LOCKED, keel_runtime_backup(NULL, f->runtime, store_path(), NULL));
    assert_refused(KEEL_E_LOCKED, keel_store_restore(NULL, other_path(), store_path(), NULL));
    assert_int_equal(directory_hash(), before);
    close_store(f);
    before = directory_hash();
    assert_refused(KEEL_E_ARGUMENT, keel_store_restore(NULL, other_path(), store_path(), NULL));
    assert_message_has("not empty");
    assert_int_equal(directory_hash(), before);

    remove_other();
    open_store(f, .workers = 0);
    struct name file = last_file(".keel");
    flip_bit(file.text, offsetof(struct file_header, file));
    assert_refused(KEEL_E_CORRUPT, keel_runtime_backup(NULL, f->runtime, other_path(), NULL));
    assert_message_has(file.text);
    assert_int_equal(truncate(path_of(file.text).text, 100), 0);
    assert_refused(KEEL_E_CORRUPT, keel_runtime_backup(NULL, f->runtime, other_path(), NULL));
    assert_int_equal(unlink(path_of(file.text).text), 0);
    assert_refused(KEEL_E_CORRUPT, keel_runtime_backup(NULL, f->runtime, other_path(), NULL));
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_backup_outlasts_its_store_and_any_restore),
        STORE_TEST(it_has_every_kept_publication_or_the_one_asked_for),
        STORE_TEST(files_are_copied_where_links_cannot_serve),
        STORE_TEST(publications_go_on_during_a_backup),
        STORE_TEST(a_failed_backup_leaves_nothing_and_poisons_nothing),
        STORE_TEST(mistakes_lose_nothing),
    };
    return run_tests_named(tests);
}
