/* What lookups, scans and merges read from files, and what they leave in the page cache. */
#include "runtime/store/files/page_cache.h"
#include "spine/batch/audit.h"
#include "tests/runtime/store/support/forge.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

enum {
    CHUNK_ROWS = 256,
    RUNS = 3,
    RUN_CHUNKS = 64,
    ROWS = RUNS * RUN_CHUNKS * CHUNK_ROWS,
    ABSENT = 4000,
};

/* A page cache that holds whole chunks, and stands in for the kernel's. */
static struct cache {
    const struct file_ops *real;
    struct cached {
        const struct file *file;
        uint64_t offset;
        uint64_t bytes;
        enum {
            OUT,
            REQUESTED,
            IN
        } state;
    } chunks[RUNS * RUN_CHUNKS];
    size_t count;
    size_t unrequested; /* Loads that had to wait for a whole read. */
    size_t in_flight;
    size_t most_in_flight;
    size_t fetches;
} cache;

static struct cached *find_cached(const struct file *file, struct extent extent)
{
    size_t i = 0;
    while (cache.chunks[i].file != file ||
           extent.offset - cache.chunks[i].offset >= cache.chunks[i].bytes)
        assert_true(++i < cache.count);
    return &cache.chunks[i];
}

static keel_status cache_load(const void **image, struct file *file, struct extent extent,
                              size_t size)
{
    struct cached *cached = find_cached(file, extent);
    cache.unrequested += cached->state == OUT;
    cache.in_flight -= cached->state == REQUESTED;
    cached->state = IN;
    return cache.real->load(image, file, extent, size);
}

static uint32_t cache_fetch(struct file *file, struct extent extent, size_t size)
{
    (void)size;
    struct cached *cached = find_cached(file, extent);
    cache.fetches++;
    if (cached->state != OUT)
        return 0;
    cached->state = REQUESTED;
    cache.most_in_flight = max_size(cache.most_in_flight, ++cache.in_flight);
    return 1;
}

static void cache_request(struct file *file, struct extent extent, size_t size)
{
    (void)cache_fetch(file, extent, size);
}

static void cache_evict(struct file *file, struct extent extent, size_t size, uint32_t parts)
{
    (void)size;
    assert_int_equal(parts, 1);
    find_cached(file, extent)->state = OUT;
}

static size_t count_cached(void)
{
    size_t count = 0;
    for (size_t i = 0; i < cache.count; i++)
        count += cache.chunks[i].state != OUT;
    return count;
}

static void install_cache(keel_snapshot *snapshot)
{
    static struct file_ops ops;
    cache = (struct cache){0};
    for (size_t b = 0; b < keel_snapshot_batch_count(snapshot); b++) {
        const struct run *run = keel_snapshot_batch(snapshot, b)->parts[0].run;
        for (uint32_t c = 0; c < run->count; c++) {
            struct chunk *chunk = run->entries[c].chunk;
            cache.real = cache.real ? cache.real : chunk->file->ops;
            chunk->file->ops = &ops;
            assert_true(cache.count < COUNT_OF(cache.chunks));
            cache.chunks[cache.count++] = (struct cached){chunk->file, chunk_extent(chunk).offset,
                                                          chunk_stored_bytes(chunk), OUT};
        }
    }
    ops = *cache.real;
    ops.load = cache_load;
    ops.fetch = cache_fetch;
    ops.request = cache_request;
    ops.evict = cache_evict;
}

static keel_snapshot *reopen(struct fixture *f, keel_shape shape)
{
    uint64_t hash = f->hash;
    uint64_t now = f->now;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s", .shape = shape);
    f->hash = hash;
    f->now = now;
    seam.chunks_loaded = seam.leaves_loaded = 0;
    return take_snapshot(f->spine);
}

/* The even keys below 2 * ROWS, in interleaved runs, none of which is cached. */
static keel_snapshot *open_cold(struct fixture *f)
{
    seam.chunk_rows = CHUNK_ROWS;
    seam.window_rows = CHUNK_ROWS;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    for (uint64_t run = 0; run < RUNS; run++)
        insert(f, .first = 2 * run, .count = ROWS / RUNS, .step = 2 * RUNS);
    publish(f, "");
    keel_snapshot *snapshot = reopen(f, (keel_shape){0});
    install_cache(snapshot);
    return snapshot;
}

static void count_updates(void *count, size_t index, const keel_updates *updates)
{
    (void)index;
    *(size_t *)count += updates->count;
}

static size_t look_up(keel_snapshot *snapshot, uint64_t first, uint64_t step, size_t count)
{
    static uint64_t keys[ABSENT];
    for (size_t i = 0; i < count; i++)
        keys[i] = first + i * step;
    size_t found = 0;
    assert_ok(keel_snapshot_lookup(snapshot, (keel_column){.u64 = keys}, count, NULL, count_updates,
                                   &found));
    return found;
}

static void an_absent_key_seldom_reads_and_a_present_one_reads_its_chunk(void **state)
{
    keel_snapshot *snapshot = open_cold(*state);
    for (uint64_t i = 0; i < 50; i++)
        assert_int_equal(look_up(snapshot, i * 1950, 0, 1), 1);
    assert_in_range(seam.chunks_loaded, 50, 52);
    seam.chunks_loaded = 0;
    for (uint64_t i = 0; i < 400; i++)
        assert_int_equal(look_up(snapshot, 1 + i * 242, 0, 1), 0);
    assert_int_equal(look_up(snapshot, 3, 242, 400), 0);
    assert_at_most(seam.chunks_loaded, 800 * RUNS / 100);
    keel_snapshot_release(snapshot);
}

static void filters_are_in_the_ledger(void **state)
{
    struct fixture *f = *state;
    keel_snapshot_release(open_cold(f));
    assert_in_range(usage_of_spine(f->spine).batches.size, ROWS * 2, ROWS * 4);
}

static keel_datum long_key(char text[64], uint64_t number)
{
    return keel_bytes(text, (size_t)snprintf(text, 64, "%048" PRIu64, number));
}

static void keys_that_fences_cannot_tell_apart_read_no_more(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    keel_shape shape = {.key = KEEL_BYTES};
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s", .shape = shape);
    char text[64];
    for (uint64_t i = 0; i < 4096; i++)
        assert_ok(
            try_push_one(f, long_key(text, 2 * i), keel_u64(i), keel_bytes(&(int64_t){1}, 8)));
    insert_pushed(f);
    publish(f, "");
    keel_snapshot *snapshot = reopen(f, shape);
    for (uint64_t i = 0; i < 40; i++) {
        keel_datum key = long_key(text, 193 * i);
        size_t found = 0;
        assert_ok(keel_snapshot_lookup(snapshot, (keel_column){.bytes = &key}, 1, NULL,
                                       count_updates, &found));
        assert_int_equal(found, i % 2 == 0);
    }
    assert_in_range(seam.chunks_loaded + seam.leaves_loaded, 20, 24);
    keel_snapshot_release(snapshot);
}

static void a_batch_gets_the_filters_of_the_files_that_it_links(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = CHUNK_ROWS;
    seam.stage_bytes = 32 * KIB;
    seam.small_file_bytes = KIB;
    seam.slice_rows = 1024;
    io_seam.packed_bytes = 2 * KIB;
    open_store(f, ALL_IN_FILES);
    open_spine(f, .name = "s");
    insert(f, .count = 8192, .step = 4);
    insert(f, .first = 2, .count = 8192, .step = 4);
    compact(f);
    publish(f, "");
    keel_snapshot *snapshot = reopen(f, (keel_shape){0});
    assert_at_least(seam.links_loaded, 2);
    const struct run *run = keel_snapshot_batch(snapshot, 0)->parts[0].run;
    for (uint32_t c = 0; c < run->count; c++)
        assert_non_null(chunk_key_index(run->entries[c].chunk));
    assert_int_equal(look_up(snapshot, 0, 8, ABSENT), ABSENT);
    keel_snapshot_release(snapshot);
}

static void the_reads_of_a_round_are_in_flight_together(void **state)
{
    keel_snapshot *snapshot = open_cold(*state);
    assert_int_equal(look_up(snapshot, 0, 1550, 60), 60);
    assert_int_equal(cache.unrequested, 0);
    assert_at_least(cache.most_in_flight, 60);

    /* Warm rounds soon stop asking, and notice when the cache has lost their chunks. */
    for (int round = 0; round < 5; round++)
        look_up(snapshot, 0, 1550, 60);
    cache.fetches = 0;
    look_up(snapshot, 0, 1550, 60);
    assert_at_most(cache.fetches, 3);
    for (size_t i = 0; i < cache.count; i++)
        cache.chunks[i].state = OUT;
    look_up(snapshot, 0, 1550, 60);
    assert_at_least(count_cached(), 60 - 32);
    keel_snapshot_release(snapshot);
}

static void assert_still_cached(const struct cache *before)
{
    for (size_t i = 0; i < cache.count; i++)
        assert_true(before->chunks[i].state == OUT || cache.chunks[i].state != OUT);
}

static void a_scan_reads_ahead_and_gives_back_what_it_brought_in(void **state)
{
    struct fixture *f = *state;
    keel_snapshot *snapshot = open_cold(f);
    seam.scan_kept_bytes = 1;
    look_up(snapshot, 30000, 3100, 10);
    struct cache before = cache;
    assert_int_equal(contents_hash(snapshot), f->hash);
    assert_at_most(cache.unrequested, 2 * RUNS);
    assert_at_least(cache.most_in_flight, 16 * RUNS);
    assert_still_cached(&before);
    assert_at_most(count_cached(), 12 + 8 * RUNS);
    keel_snapshot_release(snapshot);
}

static void a_small_scan_keeps_what_it_read(void **state)
{
    struct fixture *f = *state;
    keel_snapshot *snapshot = open_cold(f);
    assert_int_equal(contents_hash(snapshot), f->hash);
    assert_int_equal(count_cached(), cache.count);
    keel_snapshot_release(snapshot);
}

static void a_merge_reads_ahead_and_gives_back_what_it_brought_in(void **state)
{
    struct fixture *f = *state;
    keel_snapshot *snapshot = open_cold(f);
    look_up(snapshot, 30000, 3100, 10);
    struct cache before = cache;
    compact(f);
    assert_contents(f);
    /* The cuts between slices are sought before the slices are read. */
    assert_at_most(cache.unrequested, cache.count / 16);
    assert_still_cached(&before);
    assert_at_most(count_cached(), 12 + cache.count / 16);
    keel_snapshot_release(snapshot);
}

static void a_copy_of_a_batch_reads_ahead(void **state)
{
    struct fixture *f = *state;
    keel_snapshot *snapshot = open_cold(f);
    keel_spine *other = NULL;
    assert_ok(keel_spine_open(&other, f->runtime, NULL));
    assert_ok(keel_spine_insert(other, keel_batch_retain(keel_snapshot_batch(snapshot, 0))));
    assert_int_equal(cache.unrequested, 0);
    assert_at_least(cache.most_in_flight, 16);
    keel_spine_close(other);
    keel_snapshot_release(snapshot);
}

static void an_audit_finds_a_filter_that_hides_keys(void **state)
{
    struct fixture *f = *state;
    open_store(f, .workers = 0);
    open_spine(f, .name = "s");
    insert(f, .count = 1000);
    publish(f, "");
    close_store(f);
    struct forgery forgery = forge_begin();
    struct section *section = forge_section(&forgery, SECTION_INDEXES);
    forge_words(&forgery, SECTION_INDEXES)[section->size / WORD_BYTES - 4] = 0; /* Remainders. */
    forge_finish(&forgery);
    keel_snapshot *snapshot = reopen(f, (keel_shape){0});
    const keel_batch *batch = keel_snapshot_batch(snapshot, 0);
    assert_refused(KEEL_E_CHECK,
                   run_audit(batch->shape, batch->parts[0].run, 0, 1, &batch->description));
    assert_message_has("key index");
    keel_snapshot_release(snapshot);
}

/* The kernel's own cache. It cannot evict from a file system that lies in memory. */
static void a_fault_reads_one_page_and_a_fetch_names_the_rest(void **state)
{
    (void)state;
    size_t page = (size_t)getpagesize();
    char *zeros = heap_zeroed(16, page);
    write_file(store_path(), zeros, 16 * page);
    free(zeros);
    int fd = open(store_path(), O_RDONLY);
    assert_int_equal(unlink(store_path()), 0);
    assert_int_equal(fsync(fd), 0);
    assert_int_equal(posix_fadvise(fd, 0, 0, POSIX_FADV_DONTNEED), 0);
    char *bytes = mmap(NULL, 16 * page, PROT_READ, MAP_SHARED, fd, 0);
    assert_int_equal(close(fd), 0);
    unsigned char cached = 0;
    bool evicted = mincore(bytes, page, &cached) == 0 && !(cached & 1);
    page_cache_stop_read_ahead(bytes, 16 * page);
    assert_int_equal(*(volatile char *)&bytes[5 * page], 0);
    uint32_t missing = page_cache_fetch(bytes + page + 8, 8 * page);
    page_cache_evict(bytes + page + 8, 8 * page, missing);
    uint32_t kept = ~page_cache_fetch(bytes + 5 * page, page) & 1;
    assert_int_equal(munmap(bytes, 16 * page), 0);
    if (!evicted)
        skip();
    assert_int_equal(missing, 0x1ff & ~(1U << 4));
    assert_true(kept);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(an_absent_key_seldom_reads_and_a_present_one_reads_its_chunk),
        STORE_TEST(filters_are_in_the_ledger),
        STORE_TEST(keys_that_fences_cannot_tell_apart_read_no_more),
        STORE_TEST(a_batch_gets_the_filters_of_the_files_that_it_links),
        STORE_TEST(the_reads_of_a_round_are_in_flight_together),
        STORE_TEST(a_scan_reads_ahead_and_gives_back_what_it_brought_in),
        STORE_TEST(a_small_scan_keeps_what_it_read),
        STORE_TEST(a_merge_reads_ahead_and_gives_back_what_it_brought_in),
        STORE_TEST(a_copy_of_a_batch_reads_ahead),
        STORE_TEST(an_audit_finds_a_filter_that_hides_keys),
        STORE_TEST(a_fault_reads_one_page_and_a_fetch_names_the_rest),
    };
    return run_tests_named(tests);
}
