/* The usual fixture, with a directory for a store and the tap in the store's seam. */
#ifndef KEEL_TESTS_RUNTIME_STORE_SCRATCH_H
#define KEEL_TESTS_RUNTIME_STORE_SCRATCH_H

#include "tests/runtime/store/support/tap.h"
#include "tests/support/fixture/fixture.h"

#include <spawn.h>

#define STORE_TEST(test) cmocka_unit_test_setup_teardown(test, scratch_setup, scratch_teardown)
int scratch_setup(void **state);
int scratch_teardown(void **state);

/* Where the test's store is. It does not exist at first. */
const char *store_path(void);
void remove_store(void);

/* Another such place, for a store that is made from the first. swap_stores() exchanges what the
 * two hold, so that the helpers here can look at either. */
const char *other_path(void);
void remove_other(void);
void swap_stores(void);

/* Starts a program of this build, under the emulator if there is one. Skips `arguments[0]`. */
pid_t start_program(const char *path, const posix_spawn_file_actions_t *actions,
                    const char *const *arguments);

/* Closes the store, and puts back its files as they were while it was open: what a kill leaves. */
void crash_store(struct fixture *f);

/* Makes it a copy of a store in tests/store/fixtures. */
void copy_fixture(const char *name);

/* Closes what is open and opens the store: open_store(f, .workers = 1). */
#define STORE_OPTIONS(...)                                                                         \
    (&(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .store = store_path(), __VA_ARGS__})
#define open_store(f, ...) (close_store(f), fixture_open_runtime(f, STORE_OPTIONS(__VA_ARGS__)))
#define ALL_IN_FILES .allowance = KEEL_BYTE_LIMIT(0)
void close_store(struct fixture *f);

/* Tries to open the store, and closes it again. Keeps the message. */
keel_status try_store(void);

/* Opens a spine of 64-bit data as the fixture's, whose `now` and `hash` go on from its contents. */
void resume_spine(struct fixture *f, const char *name);

/* Publishes one spine with `blob`, and returns the id. */
uint64_t publish(struct fixture *f, const char *blob);
keel_status try_publish(uint64_t *id, keel_runtime *runtime, keel_spine *spine, const char *blob);
void assert_recovered(struct fixture *f, uint64_t id, const char *blob);

struct name {
    char text[512];
};

/* A file's path; how many names end in `suffix`; and the last of them in sorted order. */
struct name path_of(const char *name);
size_t count_files(const char *suffix);
struct name last_file(const char *suffix);

/* A hash of the name and bytes of every file. */
uint64_t directory_hash(void);

/* The caller frees `data`, which ends with an extra zero. */
struct bytes {
    char *data;
    size_t size;
};

struct bytes read_file(const char *path);
void write_file(const char *path, const void *data, size_t size);
void flip_bit(const char *name, size_t offset);

/* Runs SQL on the catalog of a store that is closed. */
void edit_catalog(const char *sql);

#endif
