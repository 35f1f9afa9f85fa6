#include "workload.h"

#include <keel/keel.h>

#include "../../docs/examples/support/check.h"

struct guest {
    keel_runtime *runtime;
    keel_spine *spine;
    keel_batcher *batcher;
    keel_hold *hold;
    uint64_t time;
};

static struct guest *guest_open(unsigned workers)
{
    struct guest *guest = calloc(1, sizeof *guest);
    if (!guest)
        abort();
    keel_runtime_options options = {KEEL_RUNTIME_DEFAULTS, .workers = workers};
    check(keel_runtime_open(&guest->runtime, &options));
    check(keel_spine_open(&guest->spine, guest->runtime,
                          &(keel_spine_options){KEEL_SPINE_DEFAULTS, .name = "guest"}));
    check(keel_batcher_open(&guest->batcher, guest->spine));
    check(keel_hold_open(&guest->hold, guest->spine, "guest"));
    return guest;
}

static void guest_feed(struct guest *guest, unsigned batches)
{
    for (uint64_t end = guest->time + batches; guest->time < end; guest->time++) {
        uint64_t keys[WORKLOAD_ROWS];
        for (uint64_t i = 0; i < WORKLOAD_ROWS; i++)
            keys[i] = i << 32 | guest->time;
        keel_updates updates = {.count = WORKLOAD_ROWS,
                                .keys.u64 = keys,
                                .vals.u64 = keys,
                                .time = keel_tick(guest->time)};
        keel_frontier upper = keel_at(guest->time + 1);
        keel_batch *batch;
        check(keel_batcher_push(guest->batcher, &updates));
        check(keel_batcher_seal(&batch, guest->batcher, upper));
        check(keel_spine_insert(guest->spine, batch));
        check(keel_hold_advance(guest->hold, upper, upper));
    }
    check(keel_spine_settle(guest->spine, KEEL_FOREVER));
}

static uint64_t guest_scan(struct guest *guest)
{
    keel_snapshot *snapshot;
    keel_cursor *cursor;
    keel_updates updates;
    uint64_t rows = 0;
    check(keel_snapshot_take(&snapshot, guest->spine));
    check(keel_cursor_open(&cursor, snapshot, NULL));
    keel_snapshot_release(snapshot);
    do {
        check(keel_cursor_read(&updates, cursor));
        rows += updates.count;
    } while (updates.count > 0);
    keel_cursor_close(cursor);
    return rows;
}

static uint64_t guest_charge(struct guest *guest)
{
    keel_allowance allowance = {KEEL_ALLOWANCE_INIT};
    check(keel_runtime_get_allowance(&allowance, guest->runtime));
    return allowance.charge;
}

static void guest_close(struct guest *guest)
{
    keel_batcher_close(guest->batcher);
    keel_hold_close(guest->hold);
    keel_spine_close(guest->spine);
    keel_runtime_close(guest->runtime);
    free(guest);
}

const struct workload workload = {guest_open, guest_feed, guest_scan, guest_charge, guest_close};
