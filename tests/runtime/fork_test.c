/* The child of a fork(): what it inherits touches nothing, and what it opens works. */
#include "alloc/system.h"
#include "tests/runtime/store/support/scratch.h"

#include <malloc.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/wait.h>
#include <unistd.h>
#include <urcu/urcu-bp.h>

static void skip_if_sanitized(void)
{
    if (SANITIZED)
        skip(); /* Their runtimes do not survive a fork beside other threads. */
}

/* A failed assertion aborts the child, which would otherwise go on to the next test. */
static pid_t start_child(pid_t (*fork_with)(void), void (*run)(struct fixture *f),
                         struct fixture *f)
{
    pid_t child = fork_with();
    if (child != 0)
        return child;
    setenv("CMOCKA_TEST_ABORT", "1", 1);
    signal(SIGSEGV, SIG_DFL);
    alarm(PATIENCE / SECOND);
    seam.pause = NULL;
    run(f);
    _exit(0);
}

static void assert_succeeds(pid_t child)
{
    int status = -1;
    assert_int_equal(waitpid(child, &status, 0), child);
    assert_int_equal(status, 0);
}

static _Atomic uint64_t events;
static keel_snapshot *old_snapshot; /* The last owner of its files. */
static uint64_t old_hash;

static void count_event(void *context, const keel_event *event)
{
    (void)context, (void)event;
    events++;
}

static void use_inherited_handles(struct fixture *f)
{
    uint64_t events_before = events;
    size_t descriptors = process_descriptors();
    assert_int_equal(contents_hash(old_snapshot), old_hash);
    assert_contents(f);
    tap_reset();

    push(f, .count = 10);
    keel_batch *batch = seal(f);
    keel_spine *other = NULL;
    assert_refused(KEEL_E_CLOSED, keel_spine_insert(f->spine, batch));
    assert_message_has("fork()");
    assert_refused(KEEL_E_CLOSED, keel_spine_try_insert(f->spine, batch));
    assert_refused(KEEL_E_CLOSED, keel_spine_work(NULL, f->spine, KEEL_FOREVER, KEEL_WORK_IDLE));
    assert_refused(KEEL_E_CLOSED, keel_spine_settle(f->spine, KEEL_FOREVER));
    assert_refused(KEEL_E_CLOSED, keel_spine_compact(f->spine));
    assert_refused(KEEL_E_CLOSED, keel_spine_wait(f->spine, keel_tick(f->now), KEEL_FOREVER));
    assert_refused(KEEL_E_CLOSED, keel_spine_retry(f->spine));
    assert_refused(KEEL_E_CLOSED, keel_spine_open(&other, f->runtime, NULL));
    assert_refused(KEEL_E_CLOSED, keel_runtime_work(NULL, f->runtime, 1, KEEL_WORK_OWED));
    assert_refused(KEEL_E_CLOSED, try_publish(NULL, f->runtime, f->spine, "child"));
    assert_refused(KEEL_E_CLOSED, keel_runtime_unpublish(NULL, f->runtime, "s"));
    assert_refused(KEEL_E_CLOSED, keel_runtime_write_batch(NULL, NULL, f->runtime, batch));
    assert_ok(keel_spine_finish(f->spine));
    keel_batch_release(batch);
    keel_snapshot_release(old_snapshot);
    free_spine(f);
    close_runtime(f);

    assert_int_equal(tap_calls(EVERY_OP), 0);
    assert_int_equal(process_descriptors(), descriptors);
    assert_int_equal(events, events_before);
}

static void inherited_handles_touch_nothing(void **state)
{
    struct fixture *f = *state;
    skip_if_sanitized();
    io_seam.delete_inline = true; /* So the directory is still while the threads are. */
    gate_close(PAUSE_WORKER_PARK, 0, 1);
    open_store(f, ALL_IN_FILES, .workers = 1, .on_event = count_event);
    assert_true(gate_await(PAUSE_WORKER_PARK, 1));
    open_spine(f, .name = "s");
    insert(f, .count = 100);
    compact(f);
    old_snapshot = take_snapshot(f->spine);
    old_hash = f->hash;
    insert(f, .count = 100);
    compact(f);
    publish(f, "before");

    /* At the fork, the worker is in the spine and has a file half written. */
    insert(f, .count = 100);
    gate_close(PAUSE_SLICE_BUILT, 0, 1);
    gate_open(PAUSE_WORKER_PARK);
    assert_true(gate_await(PAUSE_SLICE_BUILT, 1));
    uint64_t files = directory_hash();
    assert_succeeds(start_child(fork, use_inherited_handles, f));
    assert_int_equal(directory_hash(), files);
    assert_int_equal(try_store(), KEEL_E_LOCKED);

    gate_open_all();
    keel_snapshot_release(old_snapshot);
    uint64_t id = publish(f, "after");
    uint64_t hash = f->hash;
    open_store(f, .workers = 0);
    assert_recovered(f, id, "after");
    resume_spine(f, "s");
    assert_int_equal(spine_hash(f->spine), hash);
}

/* Also closes what it inherited, so that blocks of two allocators are let go. */
static void use_own_runtime(struct fixture *f)
{
    open_store(f, .workers = 1);
    resume_spine(f, "child");
    for (uint64_t round = 0; round < 20; round++) {
        insert(f, .first = round, .count = 500);
        allow_merging(f);
    }
    publish(f, "");
    assert_contents(f);
    close_store(f);
}

/* Leaves Keel and SQLite in use, with mimalloc, and no grace period to come. */
static void open_parent(struct fixture *f)
{
    skip_if_sanitized();
    counter_remove();
    assert_ok(try_store());
    open_spine(f, .name = "parent");
    insert(f, .count = 1000);
    assert_eventually(usage_of_runtime(f->runtime).retired.allocations == 0);
}

static void ignore_batch(void *context, const keel_batch_info *batch)
{
    (void)context, (void)batch;
}

static keel_status call_walk(void *spine)
{
    return keel_spine_map_batches(spine, ignore_batch, NULL);
}

static void a_child_does_not_wait_for_a_reader_that_is_gone(void **state)
{
    struct fixture *f = *state;
    open_parent(f);
    gate_close(PAUSE_WALK, 0, 1);
    struct call *reader = call_start(call_walk, f->spine);
    assert_true(gate_await(PAUSE_WALK, 1));
    assert_succeeds(start_child(fork, use_own_runtime, f));
    gate_open_all();
    assert_ok(call_join(reader));
}

static pid_t forked;

static keel_status call_fork(void *fixture)
{
    forked = start_child(fork, use_own_runtime, fixture);
    return KEEL_OK;
}

static void a_fork_waits_for_a_thread_inside_sqlite(void **state)
{
    struct fixture *f = *state;
    open_parent(f);
    sqlite3_mutex *mutex = sqlite3_mutex_alloc(SQLITE_MUTEX_STATIC_MEM);
    sqlite3_mutex_enter(mutex);
    struct call *forker = call_start(call_fork, f);
    assert_eventually(call_is_done(forker) || call_is_asleep(forker));
    sqlite3_mutex_leave(mutex);
    assert_ok(call_join(forker));
    assert_succeeds(forked);
}

static size_t malloc_grows_by(size_t size)
{
    size_t before = mallinfo2().uordblks;
    void *memory = system_allocate(size, &size);
    size_t after = mallinfo2().uordblks;
    system_free(memory);
    return after - before;
}

static void allocate_without_mimalloc(struct fixture *f)
{
    (void)f;
    assert_at_least(malloc_grows_by(50000), 50000);
}

static void a_child_leaves_mimalloc_alone(void **state)
{
    struct fixture *f = *state;
    open_parent(f);
    assert_succeeds(start_child(fork, allocate_without_mimalloc, f));
    assert_int_equal(malloc_grows_by(50000), 0);
}

static pid_t fork_holding_liburcu(void)
{
    urcu_bp_before_fork();
    pid_t child = fork();
    if (child == 0)
        urcu_bp_after_fork_child();
    else
        urcu_bp_after_fork_parent();
    return child;
}

static void a_host_may_hold_liburcu_across_the_fork_itself(void **state)
{
    struct fixture *f = *state;
    open_parent(f);
    assert_succeeds(start_child(fork_holding_liburcu, use_own_runtime, f));
}

static void do_nothing(struct fixture *f)
{
    (void)f;
}

static keel_status call_synchronize(void *unused)
{
    (void)unused;
    urcu_bp_synchronize_rcu();
    return KEEL_OK;
}

static void a_fork_inside_a_read_section_returns(void **state)
{
    struct fixture *f = *state;
    open_parent(f);
    urcu_bp_read_lock();
    struct call *waiter = call_start(call_synchronize, NULL);
    assert_eventually(call_is_asleep(waiter));
    pid_t child = start_child(fork, do_nothing, f);
    urcu_bp_read_unlock();
    assert_ok(call_join(waiter));
    assert_succeeds(child);
}

static _Atomic bool busy;

static keel_status keep_busy(void *fixture)
{
    struct fixture *f = fixture;
    keel_status status = KEEL_OK;
    while (busy && status == KEEL_OK) {
        keel_batch *batch = NULL;
        status = try_push_one(f, keel_u64(f->now % 100), keel_u64(0),
                              keel_bytes(&(int64_t){1}, sizeof(int64_t)));
        if (status == KEEL_OK)
            status = keel_batcher_seal(&batch, f->batcher, keel_at(++f->now));
        if (status == KEEL_OK)
            status = keel_spine_insert(f->spine, batch);
    }
    return status;
}

static void children_of_a_busy_host_work(void **state)
{
    struct fixture *f = *state;
    open_parent(f);
    struct fixture other = {0};
    open_runtime(&other, .workers = 1);
    open_spine(&other, .name = "busy");
    assert_ok(keel_hold_advance(other.hold, keel_at(UINT64_MAX), keel_closed()));
    busy = true;
    struct call *writer = call_start(keep_busy, &other);
    for (int i = 0; i < 8; i++)
        assert_succeeds(start_child(fork, use_own_runtime, f));
    busy = false;
    assert_ok(call_join(writer));
    free_spine(&other);
    close_runtime(&other);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        STORE_TEST(inherited_handles_touch_nothing),
        STORE_TEST(a_child_does_not_wait_for_a_reader_that_is_gone),
        STORE_TEST(a_fork_waits_for_a_thread_inside_sqlite),
        STORE_TEST(a_child_leaves_mimalloc_alone),
        STORE_TEST(a_host_may_hold_liburcu_across_the_fork_itself),
        STORE_TEST(a_fork_inside_a_read_section_returns),
        STORE_TEST(children_of_a_busy_host_work),
    };
    return run_tests_named(tests);
}
