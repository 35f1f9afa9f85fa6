#include "alloc/util.h"
#include "tests/support/counter.h"
#include "tests/support/fixture/assertions.h"
#include "tests/support/heap.h"

#include <keel/keel.h>

#include <pthread.h>
#include <stdio.h>
#include <string.h>

#define assert_ok(call) assert_int_equal(call, KEEL_OK)

static const struct {
    const char *name, *label;
} awkward[] = {
    {"a\"} 1\nevil{x=\"\\", "a\\\"} 1\\nevil{x=\\\"\\\\"},
    {"caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x9a\xa2", "caf\xc3\xa9 \xe2\x82\xac \xf0\x9f\x9a\xa2"},
    {"latin caf\xe9", "latin caf?"},
    {"cut \xe2\x82", "cut ??"},
    {"cut \xe2\"", "cut ?\\\""},
    {"overlong \xc0\xa2", "overlong ??"},
    {"surrogate \xed\xa0\x80", "surrogate ???"},
    {"too high \xf4\x90\x80\x80", "too high ????"},
    {"%s%n", "%s%n"},
};

static void write_text(void *file, const char *text, size_t size)
{
    fwrite(text, 1, size, file);
}

/* The caller frees the text, which starts with a newline so that every line does. */
static char *scrape(keel_status *status, keel_runtime *runtime)
{
    char *text = NULL;
    size_t size = 0;
    FILE *file = open_memstream(&text, &size);
    fputc('\n', file);
    *status = keel_runtime_metrics(runtime, write_text, file);
    fclose(file);
    return text;
}

static int compare_series(const void *a, const void *b)
{
    return strcmp(*(char *const *)a, *(char *const *)b);
}

static bool has_repeated_series(const char *text)
{
    char *copy = strdup(text), *rest = copy, **series = NULL;
    size_t count = 0, capacity = 0;
    for (char *line; (line = strsep(&rest, "\n"));) {
        if (*line && *line != '#') {
            *strrchr(line, ' ') = '\0';
            series = heap_grow(series, &capacity, count + 1, sizeof *series);
            series[count++] = line;
        }
    }
    bool repeated = false;
    if (series)
        qsort(series, count, sizeof *series, compare_series);
    for (size_t i = 1; i < count; i++)
        repeated |= strcmp(series[i - 1], series[i]) == 0;
    free(series);
    free(copy);
    return repeated;
}

static char *good_scrape(keel_runtime *runtime)
{
    keel_status status;
    char *text = scrape(&status, runtime);
    assert_ok(status);
    assert_false(has_repeated_series(text));
    return text;
}

/* The sum of the samples whose lines start with `start`, of which there must be `count`. */
static double sum_of(const char *text, const char *start, size_t count)
{
    double sum = 0;
    for (const char *line = text; (line = strstr(line, start)); line++) {
        if (line[-1] == '\n') {
            sum += strtod(memrchr(line, ' ', strcspn(line, "\n")), NULL);
            count--;
        }
    }
    if (count != 0)
        fail_msg("the wrong number of lines start with %s", start);
    return sum;
}

static keel_runtime *open_runtime(keel_byte_limit allowance)
{
    keel_runtime *runtime;
    assert_ok(keel_runtime_open(
        &runtime, &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .allowance = allowance}));
    return runtime;
}

static keel_spine *open_spine(keel_runtime *runtime, const char *name)
{
    keel_spine *spine;
    assert_ok(
        keel_spine_open(&spine, runtime, &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = name}));
    return spine;
}

/* Inserts that many batches of one new row, and merges them. */
static void feed(keel_spine *spine, uint64_t batches)
{
    keel_batcher *batcher;
    keel_hold *hold;
    assert_ok(keel_batcher_open(&batcher, spine));
    for (uint64_t time = 0; time < batches; time++) {
        keel_updates row = {.count = 1, .keys.u64 = &time, .vals.u64 = &time, .times = &time};
        keel_batch *batch;
        assert_ok(keel_batcher_push(batcher, &row));
        assert_ok(keel_batcher_seal(&batch, batcher, keel_at(time + 1)));
        assert_ok(keel_spine_insert(spine, batch));
    }
    assert_ok(keel_hold_open_at(&hold, spine, "test", keel_at(batches), keel_at(batches)));
    assert_ok(keel_spine_compact(spine));
    keel_hold_close(hold);
    keel_batcher_close(batcher);
}

static void the_text_agrees_with_the_structs(void **state)
{
    (void)state;
    keel_runtime *runtime = open_runtime((keel_byte_limit)KEEL_BYTE_LIMIT(1000000));
    keel_spine *spine = open_spine(runtime, "edges");
    feed(spine, 5);
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    keel_usage usage = {KEEL_USAGE_INIT}, peaks = {KEEL_USAGE_INIT};
    keel_allowance allowance = {KEEL_ALLOWANCE_INIT};
    assert_ok(keel_spine_get_stats(&stats, spine));
    assert_ok(keel_spine_get_usage(&usage, spine));
    assert_ok(keel_spine_get_peaks(&peaks, spine));
    assert_ok(keel_runtime_get_allowance(&allowance, runtime));
    assert_true(stats.checks_passed > 0 && usage.batches.size > 0 && allowance.charge > 0);

    const struct {
        const char *series;
        uint64_t value;
    } expected[] = {
        {"keel_runtime_spines ", 1},
        {"keel_runtime_allowance_limit_bytes ", 1000000},
        {"keel_runtime_allowance_used_bytes ", allowance.charge},
        {"keel_runtime_capacity_bytes{state=\"batches\"} ", usage.batches.capacity},
        {"keel_runtime_poison ", 0},
        {"keel_spine_updates{spine=\"edges\"} ", 5},
        {"keel_spine_batches{spine=\"edges\"} ", 1},
        {"keel_spine_inserted_batches_total{spine=\"edges\"} ", 5},
        {"keel_spine_merged_updates_total{spine=\"edges\"} ", stats.merged_updates},
        {"keel_spine_checks_total{spine=\"edges\",outcome=\"passed\"} ", stats.checks_passed},
        {"keel_spine_checks_total{spine=\"edges\",outcome=\"failed\"} ", 0},
        {"keel_spine_size_bytes{spine=\"edges\",state=\"batches\"} ", usage.batches.size},
        {"keel_spine_size_bytes{spine=\"edges\",state=\"mergers\"} ", 0},
        {"keel_spine_allocations{spine=\"edges\",state=\"batches\"} ", usage.batches.allocations},
        {"keel_spine_peak_capacity_bytes{spine=\"edges\",state=\"batches\"} ",
         peaks.batches.capacity},
        {"keel_spine_peak_overall_size_bytes{spine=\"edges\"} ", peaks.total.size},
    };
    char *text = good_scrape(runtime);
    for (size_t i = 0; i < COUNT_OF(expected); i++)
        assert_int_equal((uint64_t)sum_of(text, expected[i].series, 1), expected[i].value);
    double nanoseconds = 1e9 * sum_of(text, "keel_spine_merge_seconds_total{", 1);
    assert_in_range((uint64_t)(nanoseconds + 1), stats.merge_nanoseconds,
                    stats.merge_nanoseconds + 1);
    free(text);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
}

/* Inserts one batch, with `diff` for each of the keys `first`, `first + 2`, ... */
static void insert_alternate(keel_spine *spine, uint64_t time, uint64_t first, uint64_t count,
                             int64_t diff)
{
    keel_batcher *batcher;
    keel_batch *batch;
    assert_ok(keel_batcher_open(&batcher, spine));
    for (uint64_t key = first; key < first + 2 * count; key += 2) {
        keel_updates row = {1, .keys.u64 = &key, .vals.u64 = &key, .times = &time,
                            .diffs.i64 = &diff};
        assert_ok(keel_batcher_push(batcher, &row));
    }
    assert_ok(keel_batcher_seal(&batch, batcher, keel_at(time + 1)));
    assert_ok(keel_spine_insert(spine, batch));
    keel_batcher_close(batcher);
}

/* `samples` ends with NULL. Each is the name and value of a figure of the only spine. */
#define assert_samples(runtime, ...) check_samples(runtime, (const char *[]){__VA_ARGS__, NULL})
static void check_samples(keel_runtime *runtime, const char *const *samples)
{
    char *text = good_scrape(runtime);
    for (; *samples; samples++) {
        const char *value = strchr(*samples, ' ');
        char start[80];
        snprintf(start, sizeof start, "keel_spine_%.*s{", (int)(value - *samples), *samples);
        double got = sum_of(text, start, 1);
        if (got != strtod(value, NULL))
            fail_msg("expected %s, but got %.9f", *samples, got);
    }
    free(text);
}

/* An update of the default shape counts as 32 bytes. */
static void amplification_is_right_in_a_known_case(void **state)
{
    (void)state;
    keel_runtime *runtime = open_runtime((keel_byte_limit){0});
    keel_spine *spine = open_spine(runtime, "s");
    assert_samples(runtime, "write_amplification 0", "read_amplification 0",
                   "space_amplification 1");

    insert_alternate(spine, 0, 0, 45, 1);
    insert_alternate(spine, 1, 1, 45, 1);
    insert_alternate(spine, 2, 0, 10, -1);
    keel_hold *hold;
    assert_ok(keel_hold_open_at(&hold, spine, "test", keel_at(3), keel_at(3)));
    assert_samples(runtime, "inserted_bytes_total 3200", "raw_bytes 3200", "dead_bytes 640",
                   "written_bytes_total 0", "write_amplification 0", "read_amplification 3",
                   "space_amplification 1.25");

    assert_ok(keel_spine_compact(spine));
    assert_samples(runtime, "inserted_bytes_total 3200", "raw_bytes 2560", "dead_bytes 0",
                   "written_bytes_total 2560", "write_amplification 0.8", "read_amplification 1",
                   "space_amplification 1", "dropped_updates_total 0");

    assert_ok(keel_spine_drop_range(spine, NULL, NULL));
    assert_samples(runtime, "raw_bytes 0", "write_amplification 0.8", "space_amplification 1",
                   "dropped_updates_total 80");
    keel_hold_close(hold);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
}

static void the_merge_rate_limit_is_shown(void **state)
{
    (void)state;
    keel_runtime *runtime = open_runtime((keel_byte_limit){0});
    assert_ok(keel_runtime_limit_merge_rate(runtime, 5000));
    char *text = good_scrape(runtime);
    assert_non_null(strstr(text, "\nkeel_runtime_merge_rate_limit_bytes_per_second 5000\n"));
    assert_non_null(strstr(text, "\nkeel_runtime_throttled_seconds_total 0.000000000\n"));
    free(text);
    keel_runtime_close(runtime);
}

static void a_runtime_may_have_no_spine_and_no_limit(void **state)
{
    (void)state;
    keel_runtime *runtime = open_runtime((keel_byte_limit){0});
    char *text = good_scrape(runtime);
    assert_non_null(strstr(text, "\nkeel_runtime_allowance_limit_bytes +Inf\n"));
    assert_null(strstr(text, "keel_spine_"));
    assert_int_equal(keel_runtime_metrics(runtime, NULL, NULL), KEEL_E_ARGUMENT);
    assert_int_equal(keel_runtime_metrics(NULL, write_text, stdout), KEEL_E_ARGUMENT);
    free(text);
    keel_runtime_close(runtime);
}

/* With KEEL_METRICS_SAMPLE set, this leaves the text in that file for promtool. */
static void every_name_stays_text_and_every_spine_distinct(void **state)
{
    (void)state;
    char quotes[KEEL_MAX_NAME + 1] = "", series[128];
    memset(quotes, '"', KEEL_MAX_NAME);
    const char *shared[] = {NULL, "", "twin", "twin", "x\xfe", "x\xff", quotes, quotes};
    keel_runtime *runtime = open_runtime((keel_byte_limit){0});
    keel_spine *spines[COUNT_OF(awkward) + COUNT_OF(shared)];
    for (size_t i = 0; i < COUNT_OF(spines); i++) {
        spines[i] = open_spine(runtime, i < COUNT_OF(awkward) ? awkward[i].name
                                                              : shared[i - COUNT_OF(awkward)]);
        feed(spines[i], i + 1);
    }

    char *text = good_scrape(runtime);
    for (size_t i = 0; i < COUNT_OF(awkward); i++) {
        snprintf(series, sizeof series, "keel_spine_updates{spine=\"%s\"} ", awkward[i].label);
        assert_int_equal((size_t)sum_of(text, series, 1), i + 1);
    }
    const char *pairs[] = {"\",slot=", "twin\",slot=", "x?\",slot=", "\\\"\\\""};
    for (size_t i = 0; i < COUNT_OF(pairs); i++) {
        snprintf(series, sizeof series, "keel_spine_updates{spine=\"%s", pairs[i]);
        assert_int_equal((size_t)sum_of(text, series, 2), 2 * (COUNT_OF(awkward) + 2 * i) + 3);
    }
    assert_null(strstr(text, "\nevil"));

    const char *path = getenv("KEEL_METRICS_SAMPLE");
    if (path) {
        FILE *file = fopen(path, "w");
        assert_true(file && fputs(text + 1, file) >= 0 && fclose(file) == 0);
    }
    free(text);
    for (size_t i = 0; i < COUNT_OF(spines); i++)
        keel_spine_close(spines[i]);
    keel_runtime_close(runtime);
}

static void a_failed_allocation_gives_no_text(void **state)
{
    (void)state;
    counter_install();
    keel_runtime *runtime = open_runtime((keel_byte_limit){0});
    keel_spine *spines[20];
    for (size_t i = 0; i < COUNT_OF(spines); i++)
        spines[i] = open_spine(runtime, "many");
    for (keel_status status = KEEL_E_MEMORY; status != KEEL_OK;) {
        counter_fail_from(counter_failures());
        char *text = scrape(&status, runtime);
        assert_int_equal(status, strlen(text) > 1 ? KEEL_OK : KEEL_E_MEMORY);
        free(text);
    }
    counter_stop_failing();
    assert_true(counter_failures() >= 2);
    for (size_t i = 0; i < COUNT_OF(spines); i++)
        keel_spine_close(spines[i]);
    keel_runtime_close(runtime);
    assert_int_equal(counter_live().allocations, 0);
    counter_remove();
}

struct scraper {
    keel_runtime *runtime;
    atomic_bool done;
    int bad_scrapes;
};

static void *scrape_often(void *argument)
{
    struct scraper *scraper = argument;
    for (int i = 0; i < 100; i++) {
        keel_status status;
        char *text = scrape(&status, scraper->runtime);
        scraper->bad_scrapes += status != KEEL_OK || has_repeated_series(text);
        free(text);
    }
    atomic_store(&scraper->done, true);
    return NULL;
}

static void spines_may_come_and_go_during_a_scrape(void **state)
{
    (void)state;
    struct scraper scraper = {.runtime = open_runtime((keel_byte_limit){0})};
    keel_spine *spines[4] = {0};
    pthread_t thread;
    assert_int_equal(pthread_create(&thread, NULL, scrape_often, &scraper), 0);
    for (size_t i = 0; !atomic_load(&scraper.done); i = (i + 1) % COUNT_OF(spines)) {
        keel_spine_close(spines[i]);
        spines[i] = open_spine(scraper.runtime, "churn");
        feed(spines[i], 3);
    }
    assert_int_equal(pthread_join(thread, NULL), 0);
    assert_int_equal(scraper.bad_scrapes, 0);
    for (size_t i = 0; i < COUNT_OF(spines); i++)
        keel_spine_close(spines[i]);
    keel_runtime_close(scraper.runtime);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(the_text_agrees_with_the_structs),
        cmocka_unit_test(amplification_is_right_in_a_known_case),
        cmocka_unit_test(the_merge_rate_limit_is_shown),
        cmocka_unit_test(a_runtime_may_have_no_spine_and_no_limit),
        cmocka_unit_test(every_name_stays_text_and_every_spine_distinct),
        cmocka_unit_test(a_failed_allocation_gives_no_text),
        cmocka_unit_test(spines_may_come_and_go_during_a_scrape),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
