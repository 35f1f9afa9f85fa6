/* A load is a setup and a run of it, which gives the figures of several rows. */
#include "store.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "command.h"
#include "records.h"
#include "store_files.h"

#define MILLION ((size_t)1000000)
#define KIB 1024.0
#define PAGE_BYTES 4096
#define MAX_FIGURES 4

/* A pass of lookups begins with no page cached, and ends before it has read a tenth of the store.
 * These are for each million rows. */
#define PASSES 16
#define ABSENT_KEYS_PER_PASS 500
#define PRESENT_KEYS_PER_PASS 20
#define PRESENT_KEYS 48 /* A random sequence. */

struct store {
    const struct store_engine *engine;
    void *self;
    char *directory;
    struct store_setup setup; /* With its sizes scaled. */
    struct live_input input;
    uint64_t *answers;
    uint64_t contents;
};

static void open_store(struct store *store)
{
    store->self = store->engine->open(&store->setup, store->directory);
}

static void close_store(struct store *store)
{
    store->engine->live->close(store->self);
}

static void quiesce(struct store *store)
{
    if (store->engine->quiesce)
        store->engine->quiesce(store->self);
}

static struct live_round round_at(const struct store *store, size_t time)
{
    return live_input_round(&store->input, time, time * LIVE_ROUND_SIZE, LIVE_ROUND_SIZE);
}

static void insert(struct store *store, size_t time)
{
    struct live_round round = round_at(store, time);
    store->engine->live->insert(store->self, &round);
    if ((time + 1) % ROUNDS_PER_SYNC == 0)
        store->engine->sync(store->self);
}

static void ingest(struct store *store)
{
    for (size_t time = 0; time < store->input.count / LIVE_ROUND_SIZE; time++)
        insert(store, time);
    store->engine->settle(store->self);
    store->engine->sync(store->self);
}

static void check_contents(struct store *store)
{
    if (store->engine->live->contents(store->self) != store->contents)
        die("the rows read back differ from the input");
}

static void look_up(struct store *store, bool present, size_t nth)
{
    const struct live_input *input = &store->input;
    size_t index = random_at(PRESENT_KEYS, nth) % input->count;
    uint64_t key = present ? input->keys.integers[index] : uniform_key(input->count + nth);
    struct live_round round = {.count = 1, .probes = {.integers = &key}};
    if (store->engine->live->probe(store->self, &round) !=
        (present ? input->vals.integers[index] : 0))
        die("the answer for %s key is wrong", present ? "a present" : "an absent");
}

/* If `restarts`, each pass has the store newly opened. What opening reads is not counted. */
static struct result read_cold(struct store *store, bool present, bool restarts)
{
    size_t keys = scaled(present ? PRESENT_KEYS_PER_PASS : ABSENT_KEYS_PER_PASS,
                         (double)store->input.count / MILLION, 1);
    uint64_t bytes = 0;
    for (size_t pass = 0; pass < PASSES; pass++) {
        if (restarts) {
            close_store(store);
            open_store(store);
        }
        quiesce(store);
        store_drop_pages(store->directory);
        uint64_t before = io_bytes("read_bytes");
        for (size_t i = 0; i < keys; i++)
            look_up(store, present, pass * keys + i);
        bytes += io_bytes("read_bytes") - before;
    }
    if (present && bytes == 0)
        die("lookups read nothing from a device; is %s in memory?", store->directory);
    /* Nothing at all counts as one page, so that there is a ratio. */
    bytes = bytes ? bytes : PAGE_BYTES;
    return (struct result){.value = (double)bytes / KIB / (double)(PASSES * keys),
                           .unit = "KiB/key"};
}

static void run_cold(struct result *figures, struct store *store)
{
    ingest(store);
    quiesce(store);
    figures[0] = read_cold(store, false, true);
    figures[1] = read_cold(store, true, true);
    check_contents(store);
    figures[2] = read_cold(store, false, false);
    figures[3] = read_cold(store, true, false);
}

static struct result per_update(const struct store *store, double amount, const char *unit)
{
    return (struct result){.value = amount / (double)store->input.setup.updates, .unit = unit};
}

/* Each round begins with no page cached. The time to drop them is left out, but not what the
 * engine's threads do meanwhile. */
static void run_live(struct result *figures, struct store *store)
{
    size_t first = store->input.setup.preload / LIVE_ROUND_SIZE;
    for (size_t time = 0; time < first; time++)
        insert(store, time);
    quiesce(store);

    uint64_t cpu_start = cpu_ns(), read_start = io_bytes("read_bytes");
    uint64_t dropping_ns = 0, rounds_ns = 0;
    for (size_t time = first; time < store->input.count / LIVE_ROUND_SIZE; time++) {
        uint64_t start = thread_cpu_ns();
        store_drop_pages(store->directory);
        dropping_ns += thread_cpu_ns() - start;

        start = wall_ns();
        struct live_round round = round_at(store, time);
        if (store->engine->live->probe(store->self, &round) != store->answers[time - first])
            die("the matches after %zu timed rounds are wrong", time - first);
        insert(store, time);
        rounds_ns += wall_ns() - start;
    }
    figures[0] = per_update(store, (double)(cpu_ns() - cpu_start - dropping_ns), "ns/update");
    figures[1] = per_update(store, (double)rounds_ns, "ns/update");
    uint64_t bytes = io_bytes("read_bytes") - read_start;
    figures[2] = per_update(store, (double)(bytes ? bytes : PAGE_BYTES) / KIB, "KiB/update");
    check_contents(store);
}

/* A write counts when it dirties a page, even if its file is deleted before the device gets it. */
static void run_text(struct result *figures, struct store *store)
{
    uint64_t cpu_start = cpu_ns(), written = io_bytes("write_bytes");
    ingest(store);
    figures[0] = per_update(store, (double)(cpu_ns() - cpu_start), "ns/update");
    written = io_bytes("write_bytes") - written;
    close_store(store);
    figures[1] = per_update(store, (double)store_disk_bytes(store->directory), "bytes/update");
    figures[2] = per_update(store, (double)written, "bytes/update");
    open_store(store);
    check_contents(store);
}

#define DEFAULT_MEMORY .memory_bytes = (size_t)8 << 20
#define DISTINCT(call, count)                                                                      \
    .live = {.pattern = LIVE_DISTINCT,                                                             \
             .read = (call),                                                                       \
             .updates = (count),                                                                   \
             .round_size = LIVE_ROUND_SIZE}
#define TIMED_UPDATES ((size_t)ROUNDS_PER_SYNC * LIVE_ROUND_SIZE)

static const struct load {
    const char *rows[MAX_FIGURES];
    void (*run)(struct result *figures, struct store *store);
    struct store_setup setup;
} loads[] = {
    {{"cold-miss", "cold-hit", "cold-miss-again", "cold-hit-again"},
     run_cold,
     {DISTINCT(READ_LOOKUP, 10 * MILLION), DEFAULT_MEMORY}},
    {{"store-live", "store-live-wall", "store-live-reads"},
     run_live,
     {.live = {.pattern = LIVE_GROWING,
               .read = READ_JOIN,
               .keys = MILLION / 2,
               .preload = 4 * MILLION - TIMED_UPDATES,
               .updates = TIMED_UPDATES,
               .round_size = LIVE_ROUND_SIZE},
      .memory_bytes = (size_t)4 << 20}},
    {{"store-text", "store-text-size", "store-text-writes"},
     run_text,
     {DISTINCT(READ_NOTHING, MILLION), STORE_ZSTD, DEFAULT_MEMORY}},
    {{"lz4-text", "lz4-text-size", "lz4-text-writes"},
     run_text,
     {DISTINCT(READ_NOTHING, MILLION), STORE_LZ4, DEFAULT_MEMORY}},
};

static void run_load(struct result *figures, const struct load *load,
                     const struct store_engine *engine, double scale)
{
    struct store store = {.engine = engine, .setup = load->setup, .directory = scratch_make()};
    bool text = load->run == run_text;
    live_input_make(&store.input, &load->setup.live, scale, text ? KEYS_DENSE : KEYS_HASHED);
    if (text)
        live_input_spell(&store.input, write_record);
    store.setup.live = store.input.setup;
    store.setup.memory_bytes = scaled(load->setup.memory_bytes, scale, PAGE_BYTES);
    store.answers = live_answers(&store.contents, &store.input);
    open_store(&store);
    load->run(figures, &store);
    close_store(&store);
    for (size_t i = 0; i < MAX_FIGURES; i++)
        figures[i].checksum = store.contents;
    scratch_remove(store.directory);
    free(store.answers);
    live_input_free(&store.input);
}

/* Returns the load that has a row, and sets `*figure` to the row's place in it. */
static const struct load *find_row(size_t *figure, const char *name)
{
    for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++)
        for (*figure = 0; *figure < MAX_FIGURES && load->rows[*figure]; ++*figure)
            if (strcmp(load->rows[*figure], name) == 0)
                return load;
    die("%s is no row; --help lists the rows", name);
}

static void print_help(const char *program)
{
    printf("usage: %s ROW... [--scale F]\n\nRows on one line may be named together:\n", program);
    for (const struct load *load = loads; load < loads + COUNT_OF(loads); load++) {
        for (size_t i = 0; i < MAX_FIGURES && load->rows[i]; i++)
            printf("%s%s", i == 0 ? "  " : " ", load->rows[i]);
        printf("\n");
    }
}

int store_main(int argc, char **argv, const struct store_engine *engine)
{
    struct command command = command_parse(argc, argv);
    if (command.help) {
        print_help(argv[0]);
        return EXIT_SUCCESS;
    }
    if (command.count == 0)
        die("name a row; --help lists them");
    if (command.keys != KEYS_HASHED)
        die("--keys is for the rows on a live spine");
    size_t figure;
    const struct load *load = find_row(&figure, command.names[0]);
    for (size_t i = 1; i < command.count; i++)
        if (find_row(&figure, command.names[i]) != load)
            die("%s and %s have different setups; run them apart", command.names[0],
                command.names[i]);
    struct result figures[MAX_FIGURES] = {0};
    run_load(figures, load, engine, command.scale);
    for (size_t i = 0; i < command.count; i++) {
        find_row(&figure, command.names[i]);
        print_result(command.names[i], &figures[figure]);
    }
    return EXIT_SUCCESS;
}
