/* List append, with a diff type of the host's that grows and does not commute.
 *
 * The key is a visit to a shop, and a diff is some of its events, one letter each. Keel composes
 * diffs oldest first, so however the batches are merged, the sum is the events in order. */
#include <keel/keel.h>

#include <inttypes.h>
#include <string.h>

#include "support/check.h"

static bool concatenate(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    (void)context;
    char *list = keel_diff_reserve(out, older.size + newer.size);
    if (!list)
        return false;
    memcpy(list, older.data, older.size);
    memcpy(list + older.size, newer.data, newer.size);
    return true;
}

static bool is_empty(void *context, keel_datum list)
{
    (void)context;
    return list.size == 0;
}

/* Lengths add up when lists are joined, which lets Keel check that a merge loses no event. Without
 * a digest that check is skipped. */
static uint64_t length(void *context, keel_datum list)
{
    (void)context;
    return list.size;
}

static const keel_diff_type event_list = {KEEL_DIFF_TYPE_DEFAULTS, .name = "event list",
                                          .exact = true,           .compose = concatenate,
                                          .is_zero = is_empty,     .digest = length};

static const uint64_t visits[] = {7, 8};

static void print_visit(void *context, size_t index, const keel_updates *updates)
{
    (void)context;
    keel_datum list = updates->diffs.bytes[0];
    printf("at %" PRIu64 ", visit %" PRIu64 ": %.*s\n", updates->times[0], visits[index],
           (int)list.size, (const char *)list.data);
}

/* A lookup as of a time gives one update for each key: its whole list. */
static void print_visits(keel_spine *spine, keel_time time)
{
    keel_snapshot *snapshot;
    keel_query query = {KEEL_QUERY_DEFAULTS, .as_of = &time};
    check(keel_snapshot_take(&snapshot, spine));
    check(
        keel_snapshot_lookup(snapshot, (keel_column){.u64 = visits}, 2, &query, print_visit, NULL));
    keel_snapshot_release(snapshot);
}

int main(void)
{
    keel_spine_options options = {KEEL_SPINE_DEFAULTS, .name = "visits",
                                  .shape = {.val = KEEL_NONE, .diff = &event_list}};
    keel_runtime *runtime;
    keel_spine *spine;
    keel_hold *hold;
    keel_batcher *batcher;
    check(
        keel_runtime_open(&runtime, &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .workers = 1}));
    check(keel_spine_open(&spine, runtime, &options));
    check(keel_hold_open(&hold, spine, "reader"));
    check(keel_batcher_open(&batcher, spine));

    /* Enter, view, add to the basket, pay, leave. They arrive in no order of time. */
    keel_datum events[] = {keel_text("pl"), keel_text("e"), keel_text("vva"), keel_text("l"),
                           keel_text("ev")};
    keel_updates updates = {.count = 5,
                            .keys.u64 = (uint64_t[]){7, 7, 7, 8, 8},
                            .times = (uint64_t[]){2, 0, 1, 2, 1},
                            .diffs.bytes = events};
    check(keel_batcher_push(batcher, &updates));

    for (uint64_t time = 0; time <= 2; time++) {
        keel_batch *batch;
        check(keel_batcher_seal(&batch, batcher, keel_at(time + 1)));
        check(keel_spine_insert(spine, batch));
        check(keel_hold_advance(hold, keel_at(time), keel_at(time + 1)));
        print_visits(spine, keel_tick(time));
    }

    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    check(keel_spine_compact(spine));
    check(keel_spine_get_stats(&stats, spine));
    printf("compacted to %" PRIu64 " updates, with %" PRIu64 " checks skipped\n", stats.updates,
           stats.checks_skipped);
    print_visits(spine, keel_tick(2));

    keel_batcher_close(batcher);
    keel_hold_close(hold);
    keel_spine_close(spine);
    keel_runtime_close(runtime);
    return 0;
}
