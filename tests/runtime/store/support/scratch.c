#include "tests/runtime/store/support/scratch.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <sqlite3.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

static char parent[200];
static char store[220];
static char other[220];

pid_t start_program(const char *path, const posix_spawn_file_actions_t *actions,
                    const char *const *arguments)
{
    const char *words[16] = {EMULATOR, path};
    for (size_t i = 1; arguments[i]; i++) {
        assert_true(i + 2 < sizeof words / sizeof *words);
        words[i + 1] = arguments[i];
    }
    char *const *command = (char *const *)(*EMULATOR ? words : words + 1);
    pid_t pid = 0;
    assert_int_equal(posix_spawnp(&pid, command[0], actions, NULL, command, environ), 0);
    return pid;
}

int scratch_setup(void **state)
{
    const char *temporary = getenv("TMPDIR");
    snprintf(parent, sizeof parent, "%s/keel-test-XXXXXX", temporary ? temporary : "/tmp");
    assert_non_null(mkdtemp(parent));
    snprintf(store, sizeof store, "%s/store", parent);
    snprintf(other, sizeof other, "%s/other", parent);
    tap_install();
    return fixture_setup(state);
}

int scratch_teardown(void **state)
{
    int result = fixture_teardown(state);
    tap_remove();
    remove_store();
    remove_other();
    return rmdir(parent) == 0 ? result : -1;
}

const char *store_path(void)
{
    return store;
}

const char *other_path(void)
{
    return other;
}

static struct name join(const char *directory, const char *name)
{
    struct name path;
    assert_at_most(snprintf(path.text, sizeof path.text, "%s/%s", directory, name),
                   sizeof path.text - 1);
    return path;
}

struct name path_of(const char *name)
{
    return join(store, name);
}

struct listing {
    struct name *names;
    size_t count;
};

static struct listing list(const char *directory, const char *suffix)
{
    struct dirent **entries = NULL;
    int count = scandir(directory, &entries, NULL, alphasort);
    struct listing listing = {heap_zeroed(count < 0 ? 0 : (size_t)count, sizeof(struct name)), 0};
    for (int i = 0; i < count; i++) {
        const char *name = entries[i]->d_name;
        if (name[0] != '.' && strlen(name) >= strlen(suffix) &&
            strcmp(name + strlen(name) - strlen(suffix), suffix) == 0)
            snprintf(listing.names[listing.count++].text, sizeof(struct name), "%s", name);
        free(entries[i]);
    }
    free(entries);
    return listing;
}

static void remove_directory(const char *directory)
{
    struct listing listing = list(directory, "");
    for (size_t i = 0; i < listing.count; i++)
        assert_int_equal(remove(join(directory, listing.names[i].text).text), 0);
    free(listing.names);
    (void)remove(directory);
}

void remove_store(void)
{
    remove_directory(store);
}

void remove_other(void)
{
    remove_directory(other);
}

void swap_stores(void)
{
    struct name spare = join(parent, "spare");
    (void)rename(store, spare.text); /* Either may be absent. */
    (void)rename(other, store);
    (void)rename(spare.text, other);
}

size_t count_files(const char *suffix)
{
    struct listing listing = list(store, suffix);
    free(listing.names);
    return listing.count;
}

struct name last_file(const char *suffix)
{
    struct listing listing = list(store, suffix);
    assert_at_least(listing.count, 1);
    struct name last = listing.names[listing.count - 1];
    free(listing.names);
    return last;
}

uint64_t directory_hash(void)
{
    struct listing listing = list(store, "");
    uint64_t hash = 0;
    for (size_t i = 0; i < listing.count; i++) {
        const char *name = listing.names[i].text;
        struct bytes bytes = read_file(path_of(name).text);
        hash = XXH3_64bits_withSeed(name, strlen(name), hash);
        hash = XXH3_64bits_withSeed(bytes.data, bytes.size, hash);
        free(bytes.data);
    }
    free(listing.names);
    return hash;
}

void copy_fixture(const char *name)
{
    struct name from = join(KEEL_SOURCE_DIR "/tests/store/fixtures", name);
    struct listing listing = list(from.text, "");
    assert_at_least(listing.count, 2);
    remove_store();
    assert_int_equal(mkdir(store, 0777), 0);
    for (size_t i = 0; i < listing.count; i++) {
        struct bytes bytes = read_file(join(from.text, listing.names[i].text).text);
        write_file(path_of(listing.names[i].text).text, bytes.data, bytes.size);
        free(bytes.data);
    }
    free(listing.names);
}

static struct bytes read_and_close(int fd)
{
    struct stat status;
    assert_int_equal(fstat(fd, &status), 0);
    struct bytes bytes = {heap_zeroed((size_t)status.st_size + 1, 1), (size_t)status.st_size};
    assert_int_equal(read(fd, bytes.data, bytes.size), bytes.size);
    close(fd);
    return bytes;
}

/* The store's thread may be deleting garbage. A file that goes meanwhile went before the kill. */
void crash_store(struct fixture *f)
{
    struct listing listing = list(store, "");
    struct bytes *files = heap_zeroed(listing.count, sizeof *files);
    for (size_t i = 0; i < listing.count; i++) {
        int fd = open(path_of(listing.names[i].text).text, O_RDONLY);
        if (fd >= 0 || errno != ENOENT)
            files[i] = read_and_close(fd);
    }
    close_store(f);
    remove_store();
    assert_int_equal(mkdir(store, 0777), 0);
    for (size_t i = 0; i < listing.count; i++) {
        if (files[i].data)
            write_file(path_of(listing.names[i].text).text, files[i].data, files[i].size);
        free(files[i].data);
    }
    free(files);
    free(listing.names);
}

struct bytes read_file(const char *path)
{
    return read_and_close(open(path, O_RDONLY));
}

void write_file(const char *path, const void *data, size_t size)
{
    int fd = open(path, O_WRONLY | O_CREAT, 0666);
    assert_int_equal(write(fd, data, size), size);
    assert_int_equal(ftruncate(fd, (off_t)size), 0);
    close(fd);
}

void flip_bit(const char *name, size_t offset)
{
    int fd = open(path_of(name).text, O_RDWR);
    unsigned char byte = 0;
    assert_int_equal(pread(fd, &byte, 1, (off_t)offset), 1);
    byte ^= (unsigned char)(1U << (rng_mix(offset) % 8));
    assert_int_equal(pwrite(fd, &byte, 1, (off_t)offset), 1);
    close(fd);
}

void edit_catalog(const char *sql)
{
    sqlite3 *db = NULL;
    assert_int_equal(sqlite3_open(path_of("catalog.db").text, &db), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, "PRAGMA synchronous = OFF", NULL, NULL, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_exec(db, sql, NULL, NULL, NULL), SQLITE_OK);
    assert_int_equal(sqlite3_close(db), SQLITE_OK);
}

void close_store(struct fixture *f)
{
    free_spine(f);
    close_runtime(f);
}

keel_status try_store(void)
{
    keel_runtime *runtime = NULL;
    keel_status status = keel_runtime_open(&runtime, STORE_OPTIONS());
    if (status == KEEL_OK)
        keel_runtime_close(runtime);
    return status;
}

void resume_spine(struct fixture *f, const char *name)
{
    open_spine(f, .name = name);
    keel_snapshot *snapshot = take_snapshot(f->spine);
    f->now = keel_snapshot_description(snapshot).upper.first.at[0];
    f->hash = contents_hash(snapshot);
    keel_snapshot_release(snapshot);
}

keel_status try_publish(uint64_t *id, keel_runtime *runtime, keel_spine *spine, const char *blob)
{
    keel_snapshot *snapshot = NULL;
    keel_status status = keel_snapshot_take(&snapshot, spine);
    if (status == KEEL_OK)
        status = keel_runtime_publish(id, runtime, &snapshot, 1, keel_text(blob));
    keel_snapshot_release(snapshot);
    return status;
}

uint64_t publish(struct fixture *f, const char *blob)
{
    uint64_t id = 0;
    assert_ok(try_publish(&id, f->runtime, f->spine, blob));
    return id;
}

void assert_recovered(struct fixture *f, uint64_t id, const char *blob)
{
    uint64_t recovered = UINT64_MAX;
    keel_datum bytes;
    assert_ok(keel_runtime_recovered(&recovered, &bytes, f->runtime));
    assert_int_equal(recovered, id);
    assert_int_equal(bytes.size, strlen(blob));
    assert_memory_equal(bytes.data, blob, bytes.size);
}
