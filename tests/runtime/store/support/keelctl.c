#include "tests/runtime/store/support/keelctl.h"

#include <sqlite3.h>
#include <sys/mman.h>
#include <sys/wait.h>
#include <unistd.h>

char out[1 << 20];
char err[1 << 12];

int run_with(int out_fd, int err_fd, const char *const *arguments)
{
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out_fd, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err_fd, STDERR_FILENO);
    pid_t pid = start_program(KEEL_BIN_DIR "/keelctl", &actions, arguments);
    int status = 0;
    posix_spawn_file_actions_destroy(&actions);
    assert_int_equal(waitpid(pid, &status, 0), pid);
    assert_true(WIFEXITED(status));
    return WEXITSTATUS(status);
}

static void collect(char *text, size_t size, int fd)
{
    ssize_t got = pread(fd, text, size, 0);
    assert_in_range(got, 0, size - 1);
    text[got] = '\0';
    close(fd);
}

int run_keelctl(const char *const *arguments)
{
    int out_fd = memfd_create("out", MFD_CLOEXEC);
    int err_fd = memfd_create("err", MFD_CLOEXEC);
    int status = run_with(out_fd, err_fd, arguments);
    collect(out, sizeof out, out_fd);
    collect(err, sizeof err, err_fd);
    return status;
}

void assert_json(const char *path, const char *expected)
{
    sqlite3 *db = NULL;
    sqlite3_stmt *query = NULL;
    assert_int_equal(sqlite3_open(":memory:", &db), SQLITE_OK);
    sqlite3_prepare_v2(db, "SELECT json_extract(?, ?)", -1, &query, NULL);
    sqlite3_bind_text(query, 1, out, (int)strcspn(out, "\n"), SQLITE_STATIC);
    sqlite3_bind_text(query, 2, path, -1, SQLITE_STATIC);
    assert_int_equal(sqlite3_step(query), SQLITE_ROW);
    assert_non_null(sqlite3_column_text(query, 0));
    assert_string_equal((const char *)sqlite3_column_text(query, 0), expected);
    sqlite3_finalize(query);
    sqlite3_close(db);
}
