/* The cache of free frames. */
#include "alloc/block.h"
#include "alloc/system.h"
#include "tests/support/fixture/fixture.h"

#include <inttypes.h>
#include <stdio.h>

static struct arena *open_arena(void)
{
    if (SANITIZED)
        skip(); /* Nothing is recycled there, so that the sanitizer sees each block. */
    counter_remove();
    assert_ok(system_load());
    struct arena *arena = arena_new(sizeof *arena, SIZE_MAX);
    assert_non_null(arena);
    return arena;
}

static void freed_frames_are_reused_up_to_a_bound(void **state)
{
    (void)state;
    struct arena *arena = open_arena();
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

static bool has_flag(const void *memory, const char *flag)
{
    FILE *file = fopen("/proc/self/smaps", "re");
    assert_non_null(file);
    bool inside = false, asks = false;
    for (char line[512]; fgets(line, sizeof line, file);) {
        char *rest = NULL;
        uintptr_t first = strtoumax(line, &rest, 16);
        if (*rest == '-')
            inside =
                (uintptr_t)memory >= first && (uintptr_t)memory < strtoumax(rest + 1, NULL, 16);
        asks |= inside && strncmp(line, "VmFlags:", 8) == 0 && strstr(line, flag);
    }
    assert_int_equal(fclose(file), 0);
    return asks;
}

static bool asks_for_huge_pages(const void *memory)
{
    return has_flag(memory, " hg");
}

static void small_blocks_refuse_huge_pages(void **state)
{
    (void)state;
    struct arena *arena = open_arena();
    struct payer payer = {&arena->account, BLOCK_SETTLED};
    struct block *frame = block_new_bulk(payer, FRAME_BYTES);
    struct block *small = block_new(payer, 100);
    assert_int_equal(has_flag(small, " nh"), asks_for_huge_pages(frame));
    block_free(small);
    block_free(frame);
    block_free(&arena->account.block);
}

static void lease_settle_or_free(int call, struct block_group *group, struct account *account)
{
    if (call == 0)
        block_group_lease_or_overdraw(group, &account->arena->allowance);
    else if (call == 1)
        block_group_settle(group, account);
    else
        block_group_free(group);
}

static void reserved_frames_leave_the_ledger_exact(void **state)
{
    (void)state;
    struct arena *arena = open_arena();
    struct account *account = &arena->account;
    const struct meter *workspace = &account->in[BLOCK_WORKSPACE].now;
    keel_footprint start = meter_read(&account->live.now);
    page_pool_limit(&arena->pages, 4 * MIB);
    for (size_t reserved = 0; reserved <= 40; reserved += 4) {
        struct block *blocks[FRAMES_AT_ONCE + 3];
        keel_footprint taken = {0};
        block_reserve_begin(account, reserved * FRAME_BYTES);
        for (size_t i = 0; i < COUNT_OF(blocks); i++) {
            blocks[i] =
                block_new_bulk((struct payer){account, BLOCK_WORKSPACE}, FRAME_BYTES - 300 * i);
            footprint_add(&taken, block_footprint(blocks[i]));
            assert_in_range(meter_read(workspace).capacity, taken.capacity, taken.capacity + MIB);
        }
        block_reserve_end();
        assert_same_footprint(meter_read(workspace), taken);

        for (int call = 0; call < 3; call++) {
            struct block_group group = {0};
            for (size_t i = 0; i < COUNT_OF(blocks); i++)
                if (block_group_add(&group, blocks[i]))
                    lease_settle_or_free(call, &group, account);
            lease_settle_or_free(call, &group, account);
            assert_int_equal(arena->allowance.charge, call < 2 ? taken.capacity : 0);
            assert_same_footprint(meter_read(workspace), call < 1 ? taken : (keel_footprint){0});
        }
        assert_same_footprint(meter_read(&account->live.now), start);
        assert_same_footprint(stripes_read(&arena->stripes, POOL_LIVE), start);
    }
    block_free(&account->block);
}

static void a_region_with_holes_is_not_refilled(void **state)
{
    (void)state;
    struct arena *arena = open_arena();
    struct payer payer = {&arena->account, BLOCK_SETTLED};
    struct block *blocks[64];
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        blocks[i] = block_new_bulk(payer, FRAME_BYTES);
    bool kernel_has_them = asks_for_huge_pages(blocks[0]);
    for (size_t i = 1; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    assert_false(asks_for_huge_pages(blocks[0]));
    for (size_t i = 1; i < COUNT_OF(blocks); i++)
        blocks[i] = block_new_bulk(payer, FRAME_BYTES);
    assert_int_equal(asks_for_huge_pages(blocks[0]), kernel_has_them);
    for (size_t i = 0; i < COUNT_OF(blocks); i++)
        block_free(blocks[i]);
    block_free(&arena->account.block);
}

static void frames_cover_whole_pages_of_any_size(void **state)
{
    (void)state;
    for (seam.page_bytes = 4 * KIB; seam.page_bytes <= 64 * KIB; seam.page_bytes *= 4) {
        struct arena *arena = open_arena();
        page_pool_limit(&arena->pages, MIB);
        for (size_t size = FRAME_BYTES; size >= KIB; size -= KIB) {
            struct block *block =
                block_new_bulk((struct payer){&arena->account, BLOCK_SETTLED}, size);
            assert_int_equal(block->in_frame, size >= seam.page_bytes / 4 * 3);
            if (block->in_frame)
                assert_int_equal(((uintptr_t)block | block->capacity) % seam.page_bytes, 0);
            block_free(block);
        }
        block_free(&arena->account.block);
    }
    seam.page_bytes = 0;
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(freed_frames_are_reused_up_to_a_bound),
        FIXTURE_TEST(small_blocks_refuse_huge_pages),
        FIXTURE_TEST(reserved_frames_leave_the_ledger_exact),
        FIXTURE_TEST(a_region_with_holes_is_not_refilled),
        FIXTURE_TEST(frames_cover_whole_pages_of_any_size),
    };
    return run_tests_named(tests);
}
