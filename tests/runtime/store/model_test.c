/* Every shape against the naive model, with spills, publications and reopenings. Its cursors and
 * lookups make the seek-edges scenario for files. */
#include "tests/runtime/store/support/scratch.h"
#include "tests/support/model.h"

static void every_shape_agrees_with_the_model(void **state)
{
    (void)state;
    const keel_byte_limit limits[] = {KEEL_BYTE_LIMIT(0), KEEL_BYTE_LIMIT(4 * KIB), {0}};
    struct model_report total = {0};
    for (size_t shape = 0; shape < model_shapes(); shape += SANITIZED ? 5 : 1) {
        struct rng rng = {shape};
        struct model_config config = model_config_for(shape, shape + 1);
        config.store = store_path();
        config.allowance = limits[rng_below(&rng, COUNT_OF(limits))];
        config.output_ceiling = limits[rng_below(&rng, COUNT_OF(limits))];
        config.workers = rng_one_in(&rng, 4) ? 2 : 0;
        struct model_report report;
        if (!model_run(&report, &config))
            fail_msg("%s", report.message);
        total.outputs_spilled += report.outputs_spilled;
        total.publications += report.publications;
        total.reopenings += report.reopenings;
        total.ranges_recovered += report.ranges_recovered;
        remove_store();
    }
    assert_at_least(total.outputs_spilled, 30);
    assert_at_least(total.publications, 30);
    assert_at_least(total.reopenings, 30);
    assert_at_least(seam.chunks_decoded, 100);
    if (SANITIZED)
        return; /* A fifth of the shapes may miss the rarer paths. */
    assert_at_least(total.ranges_recovered, 1);
    assert_at_least(seam.partial_merges, 1);
    assert_at_least(seam.evacuations, 1);
    assert_at_least(seam.links_loaded, 1);
    assert_at_least(seam.batcher_spills, 1);
    assert_at_least(seam.batches_repacked, 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {STORE_TEST(every_shape_agrees_with_the_model)};
    return run_tests_named(tests);
}
