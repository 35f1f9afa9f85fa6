/* Joins, checked against a scan that the model has already vouched for.
 *
 * A match is filed under the number of its probe in place of its key. Once consolidated, each
 * probe must then have exactly the scan's rows of its key. */
#include "model_state.h"

enum {
    MOST_PROBES = 300,
    ENOUGH_MATCHES = 1000,
};

struct probes {
    size_t keys[MOST_PROBES];
    size_t count;
    keel_column column;
};

static void draw_probes(struct probes *probes, struct model *model)
{
    const struct rows *rows = &model->scanned;
    size_t wanted = rng_below(&model->rng, rng_one_in(&model->rng, 8) ? MOST_PROBES + 1 : 24);
    keel_datum *datums = model_column_begin(&model->columns[0], wanted + 1);
    rows_clear(&model->expected);
    for (probes->count = 0; probes->count < wanted && model->expected.count < ENOUGH_MATCHES;
         probes->count++) {
        size_t key = probes->keys[probes->count] = model_random_key(model);
        datums[probes->count] = model->keys.at[key];
        for (size_t i = rows_seek(rows, key, 0); i < rows->count && rows->at[i].key == key; i++) {
            struct row row = rows->at[i];
            row.key = probes->count;
            rows_add(&model->expected, row, rows_diff(rows, i));
        }
    }
    probes->column = model_column_end(model, &model->columns[0], &model->keys, probes->count);
}

/* A batch of another spine, in which each probe's value is its number. */
static void seal_probes(struct model *model, const struct probes *probes)
{
    keel_spine_options options = {KEEL_SPINE_DEFAULTS, .shape.key = model->config.key,
                                  .shape.key_size = model->keys.fixed_size,
                                  .compact_encoding = rng_one_in(&model->rng, 4)};
    uint64_t numbers[MOST_PROBES];
    for (size_t i = 0; i < probes->count; i++)
        numbers[i] = i;
    keel_updates updates = {.count = probes->count, .keys = probes->column, .vals.u64 = numbers};
    EXPECT_OK(keel_spine_open(&model->probe_spine, model->runtime, &options));
    EXPECT_OK(keel_batcher_open(&model->probe_batcher, model->probe_spine));
    EXPECT_OK(keel_batcher_push(model->probe_batcher, &updates));
    EXPECT_OK(keel_batcher_seal(&model->probes, model->probe_batcher, keel_at(1)));
}

void model_free_probes(struct model *model)
{
    keel_batch_release(model->probes);
    keel_batcher_close(model->probe_batcher);
    keel_spine_close(model->probe_spine);
    model->probes = NULL;
    model->probe_batcher = NULL;
    model->probe_spine = NULL;
}

static void collect_matches(struct model *model, const struct probes *probes,
                            const keel_matches *matches, bool of_batch)
{
    struct rows *rows = &model->scratch;
    size_t first = rows->count;
    model_collect(model, rows, &matches->updates);
    for (size_t i = 0; i < matches->updates.count; i++) {
        size_t probe = matches->probe[i];
        if (of_batch) {
            EXPECT(probe < matches->probes.count);
            keel_datum key = domain_datum(&model->keys, matches->probes.keys, probe);
            EXPECT(domain_find(&model->keys, key) == rows->at[first + i].key);
            probe = matches->probes.vals.u64[probe];
        }
        EXPECT(probe < probes->count && probes->keys[probe] == rows->at[first + i].key);
        rows->at[first + i].key = probe;
    }
    model->report->matches += matches->updates.count;
}

void model_check_join(struct model *model, keel_snapshot *snapshot, const keel_query *query)
{
    struct rng *rng = &model->rng;
    model->doing = "a join";
    struct probes probes;
    draw_probes(&probes, model);
    bool of_batch = model->runtime && rng_one_in(rng, 3);
    if (of_batch) {
        seal_probes(model, &probes);
        EXPECT_OK(keel_join_batch(model->join, snapshot, model->probes, query));
        model_free_probes(model);
    } else {
        EXPECT_OK(keel_join_keys(model->join, snapshot, probes.column, probes.count, query));
    }

    bool abandons = rng_one_in(rng, 8); /* The next join then finds this one under way. */
    uint64_t longest = rng_one_in(rng, 2) ? 8 : 200;
    keel_matches matches = {KEEL_MATCHES_INIT};
    rows_clear(&model->scratch);
    do {
        size_t limit = rng_below(rng, longest);
        EXPECT_OK(keel_join_step(&matches, model->join, limit));
        EXPECT(matches.updates.count <= (limit ? limit : KEEL_MAX_JOIN_STEP));
        collect_matches(model, &probes, &matches, of_batch);
    } while (matches.more && !abandons);
    if (matches.more)
        return;
    rows_consolidate(&model->scratch, model->config.diff);
    model_compare(model, &model->scratch, &model->expected, 0, model->expected.count);
}
