/* Inserts: what a writer does at a bound, and the merging that it pays for. */
#include "spine/insert.h"

#include "alloc/probe.h"
#include "alloc/seam.h"
#include "runtime/sched/backpressure.h"
#include "runtime/sched/fuel.h"
#include "spine/batcher.h"
#include "spine/failure.h"

/* With no workers, an insert pays for this many passes over its rows, of which a wide one counts as
 * several. Merging an update takes one
 * for each tier and three for churn, so this keeps up with any spine that fits a machine. */
enum {
    FUEL_PER_ROW = 16,
    FUEL_PER_READ = 48, /* Up to one for each row. Reads pay for a merge's inputs until it ends. */
    FUEL_PER_REREAD = 192,
    FUEL_PER_BATCH = 256
};

keel_status keel_spine_finish(keel_spine *spine)
{
    REQUIRE(spine);
    TRY(spine_finish(spine));
    backpressure_offer_room(spine);
    return KEEL_OK;
}

static keel_status try_insert(keel_spine *spine, keel_batch *batch, struct hold_request *move)
{
    TRY(scheduler_check_open(scheduler_of(spine)));
    TRY(spine_health(spine));
    return spine_insert(spine, batch, move);
}

static uint64_t fuel_for(keel_spine *spine, const keel_batch *batch)
{
    uint64_t rows = batch->totals.raw_bytes / shape_row_bytes(&spine->shape);
    uint64_t for_reads =
        min_u64(RELAXED_LOAD(&spine->traffic.read_ratio), READ_RATIO_ONE) * FUEL_PER_READ +
        (uint64_t)RELAXED_LOAD(&spine->traffic.reread_ratio) * FUEL_PER_REREAD;
    return rows * FUEL_PER_ROW + rows * for_reads / READ_RATIO_ONE + FUEL_PER_BATCH;
}

/* The batch is in, so a merge that fails here is the next call's error. */
static void pay_fuel(keel_spine *spine, uint64_t fuel)
{
    if (scheduler_of(spine)->owner.workers == 0 && spine_has_work(spine, (struct effort){0}))
        (void)fuel_spend(&(keel_work){0}, spine, fuel, (struct effort){0});
}

static void count_stall(keel_spine *spine)
{
    RELAXED_ADD(&scheduled(spine)->stalls, 1);
    PROBE(stall, spine->shape.spine_name, 0, 0);
}

static keel_status insert_when_room(keel_spine *spine, keel_batch *batch, struct hold_request *move)
{
    keel_status status = try_insert(spine, batch, move);
    if (status == KEEL_E_WOULD_BLOCK)
        count_stall(spine);
    while (status == KEEL_E_WOULD_BLOCK) {
        TRY(fuel_help(spine));
        if (spine_has_room(spine))
            status = try_insert(spine, batch, move);
    }
    return status;
}

static void merge_after_insert(keel_spine *spine, uint64_t fuel)
{
    pay_fuel(spine, fuel);
    /* One slice now and then, as the bound nears, spares a long stall at it. */
    if (scheduler_of(spine)->owner.workers != 0 && spine_is_pressed(spine))
        (void)fuel_spend(&(keel_work){0}, spine, 1, (struct effort){.brief = true});
    /* Past the bound on overdraft, a writer spills its own. */
    while (backpressure_is_overdrawn(scheduler_of(spine)) && spine_is_overdrawn(spine) &&
           fuel_help(spine) == KEEL_OK) {
    }
}

keel_status keel_spine_insert(keel_spine *spine, keel_batch *batch)
{
    REQUIRE(spine);
    REQUIRE(batch);
    uint64_t fuel = fuel_for(spine, batch);
    TRY(insert_when_room(spine, batch, NULL));
    merge_after_insert(spine, fuel);
    return KEEL_OK;
}

keel_status keel_spine_commit(keel_spine *spine, keel_batcher *batcher, keel_frontier upper,
                              keel_hold *hold, keel_frontier logical, keel_frontier physical)
{
    REQUIRE(spine);
    REQUIRE(batcher);
    if (batcher_spine(batcher) != spine || (hold && hold->spine != spine))
        return FAIL(KEEL_E_ARGUMENT, "the batcher and the hold must be those of spine \"%s\"",
                    keel_spine_name(spine));
    struct hold_request move;
    if (hold)
        TRY(hold_request_advance(&move, hold, &logical, &physical));
    struct sealing sealing;
    TRY(batcher_prepare_seal(&sealing, batcher, &upper));
    uint64_t fuel = fuel_for(spine, sealing.batch);
    keel_status status = insert_when_room(spine, sealing.batch, hold ? &move : NULL);
    if (status != KEEL_OK) {
        batcher_abandon_seal(batcher, &sealing);
        return status;
    }
    batcher_complete_seal(batcher, &sealing);
    merge_after_insert(spine, fuel);
    return KEEL_OK;
}

static keel_status insert_within_bounds(keel_spine *spine, keel_batch *batch)
{
    struct scheduler *scheduler = scheduler_of(spine);
    bool may_overdraw = batch->overdrawn || batch->shape != &spine->shape;
    if (!may_overdraw || !backpressure_is_overdrawn(scheduler))
        return try_insert(spine, batch, NULL);
    TRY(scheduler_check_open(scheduler));
    TRY(spine_health(spine));
    return FAIL(KEEL_E_WOULD_BLOCK,
                "the batch does not fit the allowance, and others wait to spill");
}

keel_status keel_spine_try_insert(keel_spine *spine, keel_batch *batch)
{
    REQUIRE(spine);
    REQUIRE(batch);
    uint64_t fuel = fuel_for(spine, batch);
    keel_status status = insert_within_bounds(spine, batch);
    if (status == KEEL_E_WOULD_BLOCK) {
        count_stall(spine);
        backpressure_request_room(spine);
        if (!SEAM_MUTANT(MUTANT_NO_SECOND_TRY))
            status = insert_within_bounds(spine, batch);
    }
    TRY(status);
    pay_fuel(spine, fuel);
    return KEEL_OK;
}
