/* Seeded operations over each data shape in turn, against the tests' naive model. */
#include "tests/support/model.h"

#include "stress/harness/suite.h"
#include "tests/support/counter.h"

static struct model_report run(struct model_config config, bool with_store)
{
    struct model_report report;
    config.store = with_store ? store_fresh() : NULL;
    CHECK(model_run(&report, &config), "Keel and the model differ: %s", report.message);
    check_no_leak();
    return report;
}

static void run_episode(struct rng *rng)
{
    struct model_config config = model_config_for(episode_seed() % model_shapes(), rng_next(rng));
    config.workers = rng_one_in(rng, 4) ? 2 : 0;
    if (rng_one_in(rng, 32)) {
        config.shrink = false;
        config.steps = 30;
        config.batch_rows = 3000;
    }
    bool with_store = rng_one_in(rng, 4);
    if (with_store) {
        config.allowance = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_below(rng, 4) << 14);
        config.output_ceiling = (keel_byte_limit)KEEL_BYTE_LIMIT(rng_between(rng, 1, 16) << 10);
    }
    struct model_report report = run(config, with_store);
    if (config.workers == 0 && rng_one_in(rng, 4)) {
        CHECK(run(config, with_store).fingerprint == report.fingerprint,
              "with no workers, one seed gave two different sequences of batches");
        tally("exact replays", 1);
    }
    tally("operations", report.operations);
    tally("updates", report.updates);
    tally("rows compared", report.rows_compared);
    tally("cursor moves", report.cursor_moves);
    tally("keys found by exact seeks", report.keys_found);
    tally("matches of joins", report.matches);
    tally("commits", report.commits);
    tally("commits rightly refused", report.refused_commits);
    tally("reads rightly refused", report.refused_reads);
    tally("merges", report.merges);
    tally("outputs spilled", report.outputs_spilled);
    tally("publications", report.publications);
    tally("reopenings", report.reopenings);
    tally("key bounds raised", report.bounds_raised);
    tally("ranges dropped", report.ranges_dropped);
    tally("  that first had to help a sweep", report.drops_that_helped);
    tally("  that were recovered before their sweep", report.ranges_recovered);
    tally("reads before a range's sweep", report.reads_past_ranges);
    tally("rejected pairs seen to have lost rows", report.histories_filtered);
    tally("delete markers seen to be gone", report.markers_dropped);
    tally("updates dropped", report.dropped_updates);
}

void suite_model(void)
{
    counter_install();
    for (struct rng rng; episode_begin(&rng, false);)
        run_episode(&rng);
    tally_paths();
    uint64_t episodes = tally_of("episodes");
    tally("data shapes reached", episodes < model_shapes() ? episodes : model_shapes());
    tally("data shapes in all", model_shapes());
}
