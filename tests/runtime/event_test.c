/* What a host that owns its threads is told. */
#include "tests/support/fixture/fixture.h"
#include "tests/support/planted.h"

#include <stdio.h>

#define KINDS (KEEL_EVENT_ERROR + 1)

/* Sums and counts do not depend on the order in which threads deliver events. */
static struct heard {
    _Atomic uint64_t counts[KINDS];
    _Atomic uint64_t id_hashes[KINDS];
    _Atomic uint64_t updates[KINDS];
    _Atomic uint64_t upper; /* As the latest KEEL_EVENT_UPPER read it from the spine. */
    _Atomic uint64_t failed_merges;
    _Atomic uint64_t strangers;
    char error[512];
} heard;

static void read_upper(keel_spine *spine)
{
    keel_snapshot *snapshot = NULL;
    if (keel_snapshot_take(&snapshot, spine) != KEEL_OK)
        return;
    keel_frontier upper = keel_snapshot_description(snapshot).upper;
    heard.upper = upper.count ? upper.first.at[0] : UINT64_MAX;
    keel_snapshot_release(snapshot);
}

static void hear(void *context, const keel_event *event)
{
    if (context != &heard || keel_spine_context(event->spine) != &heard ||
        event->struct_size != sizeof *event)
        heard.strangers++;
    heard.id_hashes[event->kind] += rng_mix(event->id);
    heard.updates[event->kind] += event->updates;
    if (event->kind == KEEL_EVENT_UPPER)
        read_upper(event->spine);
    if (event->kind == KEEL_EVENT_MERGE_ENDED && event->status != KEEL_OK)
        heard.failed_merges++;
    if (event->kind == KEEL_EVENT_ERROR && event->status == KEEL_E_CHECK)
        snprintf(heard.error, sizeof heard.error, "%s", event->message);
    heard.counts[event->kind]++;
}

static void listen_to(struct fixture *f, unsigned workers)
{
    free_spine(f);
    close_runtime(f);
    memset(&heard, 0, sizeof heard);
    open_runtime(f, .workers = workers, .on_event = hear, .context = &heard);
    open_spine(f, .backlog_limit = 8, .context = &heard);
}

static void upper_is_announced_after_it_moves(void **state)
{
    struct fixture *f = *state;
    listen_to(f, 0);
    insert(f, .count = 5);
    assert_int_equal(heard.upper, 1);
    insert_pushed(f);
    insert_pushed(f);
    assert_int_equal(heard.upper, 3);
    compact(f);
    assert_int_equal(heard.counts[KEEL_EVENT_UPPER], 3);
    assert_ok(keel_spine_finish(f->spine));
    assert_ok(keel_spine_finish(f->spine));
    assert_int_equal(heard.upper, UINT64_MAX);
    assert_int_equal(heard.counts[KEEL_EVENT_UPPER], 4);
    assert_int_equal(heard.strangers, 0);
}

static void a_host_that_works_only_when_told_misses_nothing(void **state)
{
    struct fixture *f = *state;
    listen_to(f, 0);
    struct rng rng = {1};
    uint64_t answered = 0;
    for (uint64_t round = 0; round < 300; round++) {
        if (rng_one_in(&rng, 4))
            allow_merging(f);
        else
            insert(f, .first = round, .count = rng_below(&rng, 300), .diff = round % 2 ? 1 : -1);
        if (heard.counts[KEEL_EVENT_WORK] == answered)
            assert_int_equal(spine_stats(f->spine).merge_debt, 0);
        while (heard.counts[KEEL_EVENT_WORK] > answered) {
            answered = heard.counts[KEEL_EVENT_WORK];
            while (work(f->spine, 100).more) {
            }
        }
    }
    assert_at_least(answered, 10);
    assert_contents(f);
}

static void room_follows_would_block(void **state)
{
    struct fixture *f = *state;
    listen_to(f, 1);
    gate_close(PAUSE_SLICE_BUILT, 0, 1);
    insert_interleaved(f, 8, 100);
    allow_merging(f);
    assert_true(gate_await(PAUSE_SLICE_BUILT, 1));
    push(f, .count = 10);
    keel_batch *batch = seal(f);
    assert_refused(KEEL_E_WOULD_BLOCK, keel_spine_try_insert(f->spine, batch));
    assert_int_equal(heard.counts[KEEL_EVENT_ROOM], 0);
    gate_open(PAUSE_SLICE_BUILT);
    assert_eventually(heard.counts[KEEL_EVENT_ROOM] > 0);
    assert_ok(keel_spine_try_insert(f->spine, batch));
    compact(f);
    close_runtime(f);
    assert_int_equal(heard.counts[KEEL_EVENT_ROOM], 1);
}

/* A writer that sleeps until it is told of room would hang if one announcement were lost. */
static void room_is_never_lost_to_a_race(void **state)
{
    struct fixture *f = *state;
    listen_to(f, 2);
    assert_ok(keel_hold_advance(f->hold, keel_at(UINT64_MAX), keel_closed()));
    for (uint64_t round = 0; round < SCALED(10000); round++) {
        push(f, .first = round % 50, .count = 20);
        keel_batch *batch = seal(f);
        for (keel_status status = KEEL_E_WOULD_BLOCK; status != KEEL_OK;) {
            assert_int_equal(status, KEEL_E_WOULD_BLOCK);
            uint64_t rooms = heard.counts[KEEL_EVENT_ROOM];
            status = keel_spine_try_insert(f->spine, batch);
            assert_eventually(status != KEEL_E_WOULD_BLOCK ||
                              heard.counts[KEEL_EVENT_ROOM] > rooms);
        }
    }
    assert_contents(f);
}

static void hash_id(void *context, const keel_batch_info *batch)
{
    *(uint64_t *)context += rng_mix(batch->id);
}

static void hash_merger_id(void *context, const keel_merger_info *merger)
{
    *(uint64_t *)context += rng_mix(merger->id);
}

/* The runtime is closed. A worker may have begun one more merge after the spine settled. */
static void assert_events_mirror_the_spine(struct fixture *f)
{
    uint64_t ids = 0;
    uint64_t running = 0;
    assert_ok(keel_spine_map_batches(f->spine, hash_id, &ids));
    assert_ok(keel_spine_map_mergers(f->spine, hash_merger_id, &running));
    keel_spine_stats stats = spine_stats(f->spine);
    const keel_event_kind added = KEEL_EVENT_BATCH_ADDED;
    const keel_event_kind dropped = KEEL_EVENT_BATCH_DROPPED;
    assert_int_equal(heard.counts[added] - heard.counts[dropped], stats.batches);
    assert_int_equal(heard.id_hashes[added] - heard.id_hashes[dropped], ids);
    assert_int_equal(heard.updates[added] - heard.updates[dropped], stats.updates);
    assert_int_equal(heard.counts[KEEL_EVENT_MERGE_ENDED], stats.merges);
    assert_int_equal(heard.id_hashes[KEEL_EVENT_MERGE_BEGUN],
                     heard.id_hashes[KEEL_EVENT_MERGE_ENDED] + running);
    assert_int_equal(heard.failed_merges + heard.strangers, 0);
}

static void events_alone_keep_a_mirror_of_the_batches(void **state)
{
    struct fixture *f = *state;
    seam.chunk_rows = 32;
    seam.slice_rows = 128;
    seam.stage_bytes = 8 * KIB;
    for (unsigned workers = 0; workers <= 2; workers += 2) {
        listen_to(f, workers);
        for (uint64_t round = 0; round < 200; round++) {
            insert(f, .first = round * 7, .count = round % 5 < 2 ? 0 : 40, .scattered = true);
            allow_merging(f);
        }
        assert_ok(keel_spine_settle(f->spine, KEEL_FOREVER));
        close_runtime(f);
        assert_events_mirror_the_spine(f);
    }
}

/* The worker stops between changing the spine and saying so, and goes on once a close has begun. */
static void closing_loses_no_event_of_a_worker(void **state)
{
    struct fixture *f = *state;
    for (uint64_t earlier_changes = 0; earlier_changes < 2; earlier_changes++) {
        listen_to(f, 1);
        insert_due(f, 200);
        gate_close(PAUSE_VERSION_SWAPPED, earlier_changes, 1);
        allow_merging(f);
        assert_true(gate_await(PAUSE_VERSION_SWAPPED, 1));
        struct call *closer = call_start(call_close, f->runtime);
        f->runtime = NULL;
        assert_eventually(keel_spine_wait(f->spine, keel_tick(0), 0) == KEEL_E_CLOSED);
        gate_open_all();
        assert_ok(call_join(closer));
        assert_int_equal(heard.counts[KEEL_EVENT_MERGE_ENDED], 1);
        assert_events_mirror_the_spine(f);
    }
}

static void a_failed_merge_is_announced_with_its_cause(void **state)
{
    struct fixture *f = *state;
    listen_to(f, 0);
    insert_due(f, 200);
    allow_merging(f);
    plant_bug(MUTANT_DROP_UPDATE);
    assert_refused(KEEL_E_CHECK, keel_runtime_work(NULL, f->runtime, KEEL_FOREVER, KEEL_WORK_OWED));
    assert_string_equal(heard.error, keel_error_message());
    assert_int_equal(heard.counts[KEEL_EVENT_ERROR], 1);
    assert_int_equal(heard.failed_merges, 1);
    assert_int_equal(heard.counts[KEEL_EVENT_BATCH_DROPPED], 0);

    seam.mutant = MUTANT_NONE;
    uint64_t before = heard.counts[KEEL_EVENT_WORK];
    assert_ok(keel_spine_retry(f->spine));
    assert_at_least(heard.counts[KEEL_EVENT_WORK], before + 1);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        FIXTURE_TEST(upper_is_announced_after_it_moves),
        FIXTURE_TEST(a_host_that_works_only_when_told_misses_nothing),
        FIXTURE_TEST(room_follows_would_block),
        FIXTURE_TEST(room_is_never_lost_to_a_race),
        FIXTURE_TEST(events_alone_keep_a_mirror_of_the_batches),
        FIXTURE_TEST(closing_loses_no_event_of_a_worker),
        FIXTURE_TEST(a_failed_merge_is_announced_with_its_cause),
    };
    return run_tests_named(tests);
}
