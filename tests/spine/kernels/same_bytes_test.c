/* The scalar and the tuned kernels write the same bytes. */
#include "spine/batch/batch.h"
#include "spine/kernels/dispatch.h"
#include "tests/support/domain.h"
#include "tests/support/fixture/fixture.h"

struct trial {
    keel_kind key;
    enum key_pattern pattern;
    uint64_t seed;
};

static void push_random(struct fixture *f, struct domain *keys, struct rng *rng)
{
    /* Each column of each batch gets a width of its own, and some are constant. */
    uint64_t val_mask = UINT64_MAX >> rng_below(rng, 64);
    uint64_t diff_reach = rng_one_in(rng, 2) ? 1 : (uint64_t)1 << rng_below(rng, 40);
    int64_t sign = rng_one_in(rng, 3) ? -1 : 1;
    bool vals_repeat = rng_one_in(rng, 2);
    for (uint64_t rows = rng_below(rng, SANITIZED ? 1500 : 12000); rows > 0; rows--) {
        keel_datum key = keys->at[domain_pick(keys, rng)];
        uint64_t val = vals_repeat ? rng_below(rng, 2) : rng_next(rng) & val_mask;
        int64_t diff = sign * (int64_t)rng_between(rng, 1, diff_reach);
        assert_ok(try_push_one(f, key, keel_u64(val), keel_bytes(&diff, sizeof diff)));
    }
}

/* The result outlives the runtime that the next call closes. */
static keel_snapshot *merge_with(struct fixture *f, struct trial trial, bool scalar)
{
    struct rng rng = {trial.seed};
    struct domain keys;
    domain_make(&keys, trial.key, trial.pattern, SANITIZED ? 1500 : 8000, &rng);
    open_runtime(f, .scalar_kernels = scalar);
    open_spine(f, .shape = {.key = trial.key, .key_size = keys.fixed_size},
               .compact_encoding = rng_one_in(&rng, 3));
    for (uint64_t batches = rng_between(&rng, 2, 5); batches > 0; batches--) {
        push_random(f, &keys, &rng);
        insert_pushed(f);
    }
    domain_free(&keys);
    assert_ok(keel_hold_advance(f->hold, keel_at(rng_below(&rng, 6)), keel_closed()));
    assert_ok(keel_spine_compact(f->spine));
    return take_snapshot(f->spine);
}

static const struct run *only_run(keel_snapshot *snapshot)
{
    assert_int_equal(keel_snapshot_batch_count(snapshot), 1);
    const keel_batch *batch = keel_snapshot_batch(snapshot, 0);
    assert_int_equal(batch->part_count, 1);
    return batch->parts[0].run;
}

static void assert_same_chunks(const struct run *left, const struct run *right)
{
    assert_int_equal(left->count, right->count);
    for (uint32_t i = 0; i < left->count; i++) {
        const struct chunk *a = left->entries[i].chunk;
        const struct chunk *b = right->entries[i].chunk;
        assert_at_most(a->block.size, 64 * KIB);
        assert_int_equal(a->summary.image_bytes, b->summary.image_bytes);
        assert_int_equal(a->summary.rows, b->summary.rows);
        assert_int_equal(a->summary.repeats, b->summary.repeats);
        assert_int_equal(a->summary.retractions, b->summary.retractions);
        assert_true(memcmp(a->tail, b->tail, a->summary.image_bytes) == 0);
    }
}

static void both_kernels_write_the_same_chunks(void **state)
{
    if (kernels_best() == &kernels_scalar)
        skip(); /* There is one set here, which reference_test.c checks. */
    /* Recycled memory, so that a byte that neither kernel writes is likely to differ. */
    counter_remove();
    const keel_kind kinds[] = {KEEL_U64, KEEL_BYTES, KEEL_U64, KEEL_FIXED};
    for (uint64_t seed = 0; seed < (SANITIZED ? 1 : 3) * COUNT_OF(kinds) * KEY_PATTERNS; seed++) {
        struct trial trial = {kinds[seed / KEY_PATTERNS % COUNT_OF(kinds)],
                              (enum key_pattern)(seed % KEY_PATTERNS), seed};
        keel_snapshot *scalar = merge_with(*state, trial, true);
        keel_snapshot *tuned = merge_with(*state, trial, false);
        assert_same_chunks(only_run(scalar), only_run(tuned));
        keel_snapshot_release(scalar);
        keel_snapshot_release(tuned);
    }
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(both_kernels_write_the_same_chunks)};
    return run_tests_named(tests);
}
