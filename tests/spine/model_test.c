/* Seeded random runs against the naive model. KEEL_TEST_SEED picks other runs. */
#include "tests/support/fixture/fixture.h"
#include "tests/support/model.h"
#include "tests/support/planted.h"

static uint64_t first_seed(void)
{
    const char *text = getenv("KEEL_TEST_SEED");
    return text ? rng_mix(strtoull(text, NULL, 0)) >> 16 : 0;
}

/* Runs `config`, and adds what it reached to `total`. */
static uint64_t run(struct model_report *total, const struct model_config *config)
{
    struct model_report report;
    if (!model_run(&report, config))
        fail_msg("%s", report.message);
    assert_int_equal(counter_live().allocations, 0);
    total->rows_compared += report.rows_compared;
    total->refused_reads += report.refused_reads;
    total->merger_views += report.merger_views;
    total->keys_found += report.keys_found;
    total->found_backwards += report.found_backwards;
    total->rows_sent += report.rows_sent;
    total->rows_through_arrow += report.rows_through_arrow;
    total->ranges_measured += report.ranges_measured;
    total->rescalings += report.rescalings;
    total->matches += report.matches;
    total->commits += report.commits;
    total->refused_commits += report.refused_commits;
    total->merges += report.merges;
    total->chunks_moved += report.chunks_moved;
    total->bounds_raised += report.bounds_raised;
    total->drops_that_helped += report.drops_that_helped;
    total->reads_past_ranges += report.reads_past_ranges;
    total->histories_filtered += report.histories_filtered;
    total->markers_dropped += report.markers_dropped;
    total->dropped_updates += report.dropped_updates;
    return report.fingerprint;
}

static struct model_report run_every_shape(unsigned workers)
{
    struct model_report total = {0};
    size_t shapes = model_shapes();
    assert_int_equal(shapes, 3 * 4 * (8 + 3 * 6));
    for (size_t i = 0; i < shapes * (SANITIZED ? 1 : 3); i++) {
        struct model_config config = model_config_for(i, first_seed() + workers * 10000 + i);
        config.workers = workers ? 1 + (unsigned)(i / 3) % workers : 0;
        config.steps = SANITIZED ? 40 : 60;
        run(&total, &config);
    }
    assert_at_least(total.merges, shapes);
    assert_at_least(total.rows_compared, 100 * shapes);
    assert_at_least(total.refused_reads, 1);
    assert_at_least(total.keys_found, shapes);
    assert_at_least(total.found_backwards, 10 * shapes);
    assert_at_least(total.rows_sent, 10 * shapes);
    assert_at_least(total.rows_through_arrow, 10 * shapes);
    assert_at_least(total.ranges_measured, shapes / 2);
    assert_at_least(total.rescalings, shapes / 16);
    assert_at_least(total.matches, 100 * shapes);
    assert_at_least(total.commits, shapes);
    assert_at_least(total.refused_commits, shapes / 4);
    assert_at_least(seam.later_groups, 1);
    assert_at_least(seam.keys_collated, shapes);
    assert_at_least(seam.keys_streamed, shapes);
    assert_at_least(total.chunks_moved, 1);
    assert_at_least(total.bounds_raised, shapes / 8);
    assert_at_least(total.histories_filtered, 1);
    assert_at_least(total.markers_dropped, 1);
    assert_at_least(total.dropped_updates, shapes);
    assert_at_least(seam.sweep_merges, shapes / 8);
    return total;
}

static void every_shape_without_workers(void **state)
{
    (void)state;
    struct model_report total = run_every_shape(0);
    assert_at_least(total.merger_views, 10);
    assert_at_least(total.drops_that_helped, 1);
    assert_at_least(total.reads_past_ranges, 10);
    assert_at_least(seam.range_merges, 1);
}

static void every_shape_with_workers(void **state)
{
    (void)state;
    run_every_shape(3);
}

/* 64-bit data takes the tuned kernels, so it gets every pattern many times over. */
static void integers_in_every_pattern(void **state)
{
    (void)state;
    struct model_report total = {0};
    for (unsigned i = 0; i < SCALED(240); i++) {
        struct model_config config = model_config_for(0, first_seed() + 100000 + i);
        config.pattern = (enum key_pattern)(i % KEY_PATTERNS);
        config.val = i / KEY_PATTERNS % 2 ? KEEL_NONE : KEEL_U64;
        config.batch_rows = 300;
        config.shrink = i / KEY_PATTERNS % 4 < 2;
        run(&total, &config);
    }
    assert_at_least(total.merges, SCALED(240));
}

/* Batches of many real chunks, from the real allocator. */
static void real_limits(void **state)
{
    (void)state;
    counter_remove();
    struct model_report total = {0};
    for (unsigned i = 0; i < (SANITIZED ? 3 : 12); i++) {
        uint64_t seed = first_seed() + 200000 + i;
        struct model_config config = model_config_for(i % 2 ? rng_mix(seed) : i / 2, seed);
        config.shrink = false;
        config.workers = i % 3;
        config.steps = 30;
        config.batch_rows = SANITIZED ? 6000 : 14000;
        run(&total, &config);
    }
    assert_at_least(total.rows_compared, 10000);
}

static void a_seed_replays_without_workers_on_either_kernel(void **state)
{
    (void)state;
    struct model_report total = {0};
    uint64_t previous = 0;
    for (unsigned i = 0; i < 12; i++) {
        struct model_config config = model_config_for(i * 29, first_seed() + 300000 + i);
        uint64_t fingerprint = run(&total, &config);
        config.scalar_kernels = !config.scalar_kernels;
        assert_int_equal(run(&total, &config), fingerprint);
        assert_int_not_equal(fingerprint, previous);
        previous = fingerprint;
    }
}

/* The plain sum misses this bug, so only the model can be what reports it. */
static void the_model_sees_a_planted_bug(void **state)
{
    (void)state;
    struct model_report report;
    plant_bug(MUTANT_ALTER_VALUE);
    assert_false(model_run(&report, &(struct model_config){.seed = 1, .steps = 200}));
    assert_text_has(report.message, "the model has");
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(every_shape_without_workers),
        FIXTURE_TEST(every_shape_with_workers),
        FIXTURE_TEST(integers_in_every_pattern),
        FIXTURE_TEST(real_limits),
        FIXTURE_TEST(a_seed_replays_without_workers_on_either_kernel),
        FIXTURE_TEST(the_model_sees_a_planted_bug),
    };
    return run_tests_named(tests);
}
