/* Each test stops a thread at the one point where two users of a file could collide. */
#include "runtime/runtime.h"
#include "runtime/store/files/shared_spill.h"
#include "tests/runtime/store/support/scratch.h"

#include <sched.h>

static struct directory *directory_of(struct fixture *f)
{
    return &f->runtime->store.directory;
}

static void owe_a_merge_into_a_file(struct fixture *f)
{
    close_store(f);
    remove_store();
    io_seam.packed_bytes = 1;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(0));
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 50000);
    allow_merging(f);
}

static void a_late_slice_cannot_harm_a_complete_file(void **state)
{
    struct fixture *f = *state;
    const enum pause_point points[] = {PAUSE_SLICE_CHUNK, PAUSE_EXTENT_LOADED};
    for (size_t i = 0; i < COUNT_OF(points); i++) {
        owe_a_merge_into_a_file(f);
        gate_close(points[i], 0, 1);
        struct call *late = call_start(call_compact, f->spine);
        assert_true(gate_await(points[i], 1));
        compact(f);
        publish(f, "");
        gate_open_all();
        assert_ok(call_join(late));
        assert_int_equal(runtime_stats(f->runtime).poison, KEEL_OK);
        uint64_t hash = f->hash;
        open_store(f, .workers = 0);
        resume_spine(f, "s");
        assert_int_equal(f->hash, hash);
    }
}

static void a_spill_whose_shared_file_is_replaced_takes_the_next(void **state)
{
    struct fixture *f = *state;
    io_seam.delete_inline = true;
    open_store(f, .output_ceiling = KEEL_BYTE_LIMIT(0),
               .store_descriptors = KEEL_MIN_STORE_DESCRIPTORS);
    open_spine(f, .name = "s");
    insert_interleaved(f, 2, 100);
    allow_merging(f);
    gate_close(PAUSE_SHARE_FOUND, 0, 1);
    struct call *spiller = call_start(call_compact, f->spine);
    assert_true(gate_await(PAUSE_SHARE_FOUND, 1));
    assert_ok(shared_spill_start(directory_of(f)));
    gate_open_all();
    assert_ok(call_join(spiller));
    assert_contents(f);
    assert_int_equal(runtime_stats(f->runtime).store_mappings, 1);
}

/* A gate for one system call. Its atomics are relaxed, so that it hides no race. */
static struct {
    enum io_op op;
    _Atomic bool armed;
    _Atomic bool holding;
} slow;

static int64_t perform_slowly(void *context, const struct io_call *call)
{
    (void)context;
    if (RELAXED_LOAD(&slow.armed) && call->op == slow.op &&
        atomic_exchange_explicit(&slow.armed, false, memory_order_relaxed))
        for (RELAXED_STORE(&slow.holding, true); RELAXED_LOAD(&slow.holding);)
            (void)sched_yield();
    return io_perform(call);
}

static void install_slow(enum io_op op)
{
    slow.op = op;
    io_seam.perform = perform_slowly;
}

static void two_slices_that_each_create_a_file_agree_on_one(void **state)
{
    struct fixture *f = *state;
    install_slow(IO_OPEN);
    owe_a_merge_into_a_file(f);
    RELAXED_STORE(&slow.armed, true);
    struct call *loser = call_start(call_compact, f->spine);
    assert_eventually(RELAXED_LOAD(&slow.holding));
    gate_close(PAUSE_SLICE_CHUNK, 0, 1);
    struct call *winner = call_start(call_compact, f->spine);
    assert_true(gate_await(PAUSE_SLICE_CHUNK, 1));
    assert_int_equal(count_files(".tmp"), 1);
    RELAXED_STORE(&slow.holding, false);
    assert_ok(call_join(loser));
    gate_open_all();
    assert_ok(call_join(winner));
    assert_eventually(count_files(".tmp") == 1);
    assert_contents(f);
}

static void a_file_dropped_during_a_slow_deletion_is_freed_at_close(void **state)
{
    struct fixture *f = *state;
    install_slow(IO_UNLINK);
    open_store(f, ALL_IN_FILES);
    for (int i = 0; i < 2; i++) {
        open_spine(f, .name = NULL);
        insert(f, .count = 100);
        RELAXED_STORE(&slow.armed, i == 0);
        free_spine(f);
        assert_eventually(RELAXED_LOAD(&slow.holding));
    }
    struct call *closer = call_start(call_close, f->runtime);
    assert_eventually(RELAXED_LOAD(&directory_of(f)->sweeper.stopping));
    f->runtime = NULL;
    RELAXED_STORE(&slow.holding, false);
    assert_ok(call_join(closer));
    assert_int_equal(counter_live().allocations, 0);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(a_late_slice_cannot_harm_a_complete_file),
        STORE_TEST(a_spill_whose_shared_file_is_replaced_takes_the_next),
        STORE_TEST(two_slices_that_each_create_a_file_agree_on_one),
        STORE_TEST(a_file_dropped_during_a_slow_deletion_is_freed_at_close),
    };
    return run_tests_named(tests);
}
