/* The allowance and its leases: directly, and as a host sees them. */
#include "alloc/block.h"
#include "alloc/system.h"
#include "tests/support/fixture/fixture.h"

static void an_exact_fit_succeeds_and_a_refusal_changes_nothing(void **state)
{
    (void)state;
    struct allowance allowance = {.limit = 100};
    assert_true(allowance_take(&allowance, 60));
    assert_false(allowance_take(&allowance, 41));
    assert_false(allowance_take(&allowance, SIZE_MAX - 59));
    assert_int_equal(allowance.charge, 60);
    assert_int_equal(allowance.peak_charge, 60);
    assert_true(allowance_take(&allowance, 40));
    assert_false(allowance_take(&allowance, 1));
    allowance_return(&allowance, 100);
    assert_int_equal(allowance.charge, 0);
    assert_int_equal(allowance.peak_charge, 100);
}

static keel_status take_60(void *allowance)
{
    return allowance_take(allowance, 60) ? KEEL_OK : KEEL_E_LIMIT;
}

static void a_frozen_taker_blocks_nobody_and_then_sees_what_they_took(void **state)
{
    (void)state;
    for (size_t taken = 40; taken <= 41; taken++) {
        struct allowance allowance = {.limit = 100};
        gate_close(PAUSE_LEASE_TAKE, 0, 1);
        struct call *frozen = call_start(take_60, &allowance);
        assert_true(gate_await(PAUSE_LEASE_TAKE, 1));
        assert_true(allowance_take(&allowance, taken));
        gate_open(PAUSE_LEASE_TAKE);
        assert_int_equal(call_join(frozen), taken == 40 ? KEEL_OK : KEEL_E_LIMIT);
        assert_int_equal(allowance.charge, taken == 40 ? 100 : 41);
        assert_int_equal(allowance.retries, 1);
    }
}

struct race {
    struct allowance allowance;
    _Atomic size_t held; /* Counted after taking and before returning, so never too high. */
    _Atomic uint64_t seeds;
};

static keel_status take_until_refused(void *argument)
{
    struct race *race = argument;
    struct rng rng = {race->seeds++};
    for (uint64_t round = 0; round < SCALED(40000); round++) {
        size_t mine = 0;
        size_t bytes = 0;
        while (allowance_take(&race->allowance, bytes = rng_between(&rng, 1, 400))) {
            mine += bytes;
            if (atomic_fetch_add(&race->held, bytes) + bytes > race->allowance.limit)
                return KEEL_E_LIMIT;
        }
        race->held -= mine;
        allowance_return(&race->allowance, mine);
    }
    return KEEL_OK;
}

static void racing_threads_never_pass_the_limit(void **state)
{
    (void)state;
    struct race race = {.allowance.limit = 1000};
    struct call *calls[4];
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        calls[i] = call_start(take_until_refused, &race);
    for (size_t i = 0; i < COUNT_OF(calls); i++)
        assert_int_equal(call_join(calls[i]), KEEL_OK);
    assert_int_equal(race.allowance.charge, 0);
    assert_in_range(race.allowance.peak_charge, 601, 1000);
}

static struct arena *open_arena(size_t limit)
{
    assert_ok(system_load());
    struct arena *arena = arena_new(sizeof *arena, limit);
    assert_non_null(arena);
    return arena;
}

static struct block *new_block(struct arena *arena, size_t size)
{
    struct block *block = block_new_bulk((struct payer){&arena->account, BLOCK_SETTLED}, size);
    assert_non_null(block);
    return block;
}

static void a_block_is_charged_once_at_its_real_capacity(void **state)
{
    (void)state;
    counter_remove();
    const size_t sizes[] = {100, 5000, 60000, 64 * KIB, 600000};
    struct arena *arena = open_arena(2 * MIB);
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        struct block *block = new_block(arena, sizes[i]);
        assert_at_least(block->capacity, sizes[i]);
        memset(block + 1, 1, block->capacity - sizeof *block);
        assert_true(block_lease(block, &arena->allowance) && block_lease(block, &arena->allowance));
        assert_int_equal(arena->allowance.charge, block->capacity);
        assert_int_equal(stripes_read(&arena->stripes, POOL_LIVE).size, sizeof *arena + sizes[i]);
        block_free(block);
        assert_int_equal(arena->allowance.charge, 0);
    }
    assert_int_equal(stripes_peak(&arena->stripes).size, sizeof *arena + 600000);
    assert_int_equal(stripes_peak(&arena->stripes).allocations, 2);
    block_free(&arena->account.block);
}

static void overdraft_is_repaid_by_a_lease_or_by_freeing(void **state)
{
    (void)state;
    struct arena *arena = open_arena(1500);
    struct block *blocks[3];
    for (size_t i = 0; i < COUNT_OF(blocks); i++) {
        blocks[i] = new_block(arena, 1000);
        assert_int_equal(block_lease_or_overdraw(blocks[i], &arena->allowance), i == 0);
        assert_int_equal(block_lease_or_overdraw(blocks[i], &arena->allowance), i == 0);
    }
    size_t capacity = blocks[0]->capacity;
    assert_int_equal(arena->allowance.overdraft, 2 * capacity);
    block_free(blocks[0]);
    assert_true(block_lease(blocks[1], &arena->allowance));
    assert_int_equal(arena->allowance.overdraft, capacity);
    block_free(blocks[2]);
    assert_int_equal(arena->allowance.overdraft, 0);
    assert_int_equal(arena->allowance.charge, capacity);
    assert_int_equal(arena->allowance.peak_overdraft, 2 * capacity);

    /* The block keeps the arena, and is its last owner. */
    block_free(&arena->account.block);
    assert_int_equal(counter_live().allocations, 2);
    block_free(blocks[1]);
}

static keel_status drop_block(void *block)
{
    if (block_drop(block))
        block_free(block);
    return KEEL_OK;
}

static void the_last_owner_frees_the_bytes_and_then_returns_the_charge(void **state)
{
    (void)state;
    struct arena *arena = open_arena(MIB);
    struct block *block = new_block(arena, 1000);
    size_t capacity = block->capacity;
    assert_true(block_lease(block, &arena->allowance));
    block_retain(block);
    assert_false(block_drop(block));
    gate_close(PAUSE_LEASE_RETURN, 0, 1);
    struct call *owner = call_start(drop_block, block);
    assert_true(gate_await(PAUSE_LEASE_RETURN, 1));
    assert_int_equal(counter_live().allocations, 1);
    assert_int_equal(arena->allowance.charge, capacity);
    gate_open(PAUSE_LEASE_RETURN);
    assert_int_equal(call_join(owner), KEEL_OK);
    assert_int_equal(arena->allowance.charge, 0);
    block_free(&arena->account.block);
}

static void the_charge_is_the_capacity_of_the_batches(void **state)
{
    struct fixture *f = *state;
    open_spine(f, .name = "s");
    assert_int_equal(runtime_allowance(f->runtime).limit, SIZE_MAX);
    insert_interleaved(f, 3, 20000);
    insert(f, .first = 100000, .count = 20000);
    assert_int_equal(runtime_allowance(f->runtime).charge, walk(f->spine).batch_memory.capacity);
    compact(f);
    assert_at_least(spine_stats(f->spine).chunks_moved, 1);
    assert_int_equal(runtime_allowance(f->runtime).charge, walk(f->spine).batch_memory.capacity);
    free_spine(f);
    assert_int_equal(runtime_allowance(f->runtime).charge, 0);
}

static keel_status insert_under_limit(struct fixture *f, size_t limit, size_t *needed)
{
    open_runtime(f, .allowance = KEEL_BYTE_LIMIT(limit));
    open_spine(f, .name = "s");
    push(f, .count = 20000, .scattered = true);
    keel_batch *batch = seal(f);
    *needed = describe(batch).memory.capacity;
    keel_allowance before = runtime_allowance(f->runtime);
    keel_status status = keel_spine_insert(f->spine, batch);
    if (status != KEEL_OK) {
        keel_allowance after = runtime_allowance(f->runtime);
        assert_memory_equal(&before, &after, sizeof before);
        assert_int_equal(batch_hash(batch), f->hash);
        keel_batch_release(batch);
    }
    return status;
}

static void an_insert_that_does_not_fit_is_refused(void **state)
{
    struct fixture *f = *state;
    size_t needed = 0;
    assert_refused(KEEL_E_LIMIT, insert_under_limit(f, 0, &needed));
    assert_refused(KEEL_E_LIMIT, insert_under_limit(f, needed - 1, &needed));
    assert_ok(insert_under_limit(f, needed, &needed));
    assert_int_equal(runtime_allowance(f->runtime).charge, needed);
}

static void a_merge_may_overdraw_and_is_reported(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .allowance.bytes = 400 * KIB);
    open_spine(f, .name = "s");
    insert(f, .first = 0, .count = 10000, .scattered = true);
    insert(f, .first = 10000, .count = 10000, .scattered = true);
    compact(f);
    keel_allowance allowance = runtime_allowance(f->runtime);
    assert_at_most(allowance.peak_charge, 400 * KIB);
    assert_at_least(allowance.peak_overdraft, 1);
    assert_int_equal(allowance.charge + allowance.overdraft, walk(f->spine).batch_memory.capacity);
    assert_contents(f);

    /* The limit would mean nothing if overdraft left room for more. */
    push(f, .first = 20000, .count = 10000, .scattered = true);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_LIMIT, keel_spine_insert(f->spine, batch));
    keel_batch_release(batch);
}

static keel_status release_batch(void *batch)
{
    keel_batch_release(batch);
    return KEEL_OK;
}

static void a_charge_outlives_worker_spine_and_runtime(void **state)
{
    struct fixture *f = *state;
    open_runtime(f, .workers = 1, .allowance = KEEL_BYTE_LIMIT(64 * MIB));
    open_spine(f, .name = "s");
    insert_due(f, 40000);
    allow_merging(f);
    assert_eventually(spine_stats(f->spine).batches == 1);
    keel_batch *probe = seal(f);
    size_t probe_bytes = describe(probe).memory.capacity;
    keel_snapshot *snapshot = take_snapshot(f->spine);
    keel_batch *merged = keel_batch_retain(keel_snapshot_batch(snapshot, 0));
    keel_snapshot_release(snapshot);
    free_spine(f);
    close_runtime(f);

    keel_allowance allowance = {KEEL_ALLOWANCE_INIT};
    assert_ok(keel_batch_get_allowance(&allowance, probe));
    assert_int_equal(allowance.limit, 64 * MIB);
    assert_int_equal(allowance.charge, describe(merged).memory.capacity + probe_bytes);
    assert_int_equal(call_join(call_start(release_batch, merged)), KEEL_OK);
    assert_ok(keel_batch_get_allowance(&allowance, probe));
    assert_int_equal(allowance.charge, probe_bytes);
    keel_batch_release(probe);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(an_exact_fit_succeeds_and_a_refusal_changes_nothing),
        FIXTURE_TEST(a_frozen_taker_blocks_nobody_and_then_sees_what_they_took),
        FIXTURE_TEST(racing_threads_never_pass_the_limit),
        FIXTURE_TEST(a_block_is_charged_once_at_its_real_capacity),
        FIXTURE_TEST(overdraft_is_repaid_by_a_lease_or_by_freeing),
        FIXTURE_TEST(the_last_owner_frees_the_bytes_and_then_returns_the_charge),
        FIXTURE_TEST(the_charge_is_the_capacity_of_the_batches),
        FIXTURE_TEST(an_insert_that_does_not_fit_is_refused),
        FIXTURE_TEST(a_merge_may_overdraw_and_is_reported),
        FIXTURE_TEST(a_charge_outlives_worker_spine_and_runtime),
    };
    return run_tests_named(tests);
}
