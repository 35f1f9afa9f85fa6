/* The cache of free frames. */
#include "alloc/block.h"
#include "alloc/system.h"
#include "tests/support/fixture/fixture.h"

static void freed_frames_are_reused_up_to_a_bound(void **state)
{
    (void)state;
    if (SANITIZED)
        skip(); /* Nothing is recycled there, so that the sanitizer sees each block. */
    counter_remove();
    assert_ok(system_load());
    struct arena *arena = arena_new(sizeof *arena, SIZE_MAX);
    assert_non_null(arena);
    struct payer payer = {&arena->account, BLOCK_SETTLED};
    page_pool_limit(&arena->pages, (size_t)4 * FRAME_BYTES);
    struct block *blocks[10];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_new_bulk(payer, FRAME_BYTES);
    uintptr_t last_kept = (uintptr_t)blocks[3];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    assert_int_equal(page_pool_cached(&arena->pages).allocations, 4);
    struct block *again = block_new_bulk(payer, FRAME_BYTES);
    assert_int_equal((uintptr_t)again, last_kept);
    block_free(again);
    page_pool_limit(&arena->pages, 0);
    assert_int_equal(page_pool_cached(&arena->pages).allocations, 0);
    block_free(&arena->account.block);
}

int main(void)
{
    const struct CMUnitTest tests[] = {FIXTURE_TEST(freed_frames_are_reused_up_to_a_bound)};
    return run_tests_named(tests);
}
