#include "stress/harness/operations.h"

#include "tests/support/unswept.h"

/* The flag is read after the call: one that saw the runtime closed must find it set. */
#define UNLESS_CLOSED(shared, call, tolerated)                                                     \
    unless_closed(shared, call, tolerated, #call, __LINE__)

static bool unless_closed(struct shared_spine *shared, keel_status status, unsigned tolerated,
                          const char *call, int line)
{
    if (status == KEEL_E_CLOSED && shared->closing)
        return false;
    return status_check(status, tolerated, call, __FILE__, line);
}

void shared_spine_open(struct shared_spine *shared, keel_runtime *runtime, struct workload workload,
                       const char *name, size_t backlog_limit)
{
    *shared = (struct shared_spine){.workload = workload};
    keel_spine_options spine_options = workload_options(&workload, name);
    spine_options.backlog_limit = backlog_limit;
    MUST(keel_spine_open(&shared->spine, runtime, &spine_options));
}

keel_spine_stats shared_spine_stats(struct shared_spine *shared)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    MUST(keel_spine_get_stats(&stats, shared->spine));
    /* A merge on a host's thread may find that the store has closed under it. */
    bool cut_short = stats.error == KEEL_E_CLOSED && shared->closing;
    CHECK((stats.error == KEEL_OK || cut_short) && stats.checks_failed == 0, "a merge failed: %s",
          keel_status_name(stats.error));
    return stats;
}

void shared_spine_tally(struct shared_spine *shared)
{
    keel_spine_stats stats = shared_spine_stats(shared);
    tally("merges", stats.merges);
    tally("outputs spilled", stats.outputs_spilled);
    tally("version swaps lost and retried", stats.version_retries);
    tally("slices redone for another thread", stats.slices_helped);
}

void client_tally(const struct client *client)
{
    static const char *const names[STATS] = {
        [STAT_INSERT] = "inserts",
        [STAT_COMMIT] = "inserts that were commits",
        [STAT_REFUSAL] = "inserts beaten or refused",
        [STAT_READ] = "snapshots checked",
        [STAT_JOIN] = "joins checked",
        [STAT_EXCHANGE] = "reverse reads, divisions and round trips checked",
        [STAT_WALK] = "walks",
        [STAT_VIEW] = "merger views read",
        [STAT_HOLD] = "holds checked",
        [STAT_SPINE] = "spines opened and freed",
        [STAT_BOUND] = "key bounds raised",
        [STAT_DROP] = "ranges dropped",
        [STAT_UNSWEPT] = "snapshots checked before a range's sweep",
    };
    for (size_t stat = 0; stat < STATS; stat++)
        if (client->stats[stat] != 0)
            tally(names[stat], client->stats[stat]);
}

uint64_t shared_spine_upper(struct shared_spine *shared)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    uint64_t upper = upper_of(snapshot);
    keel_snapshot_release(snapshot);
    return upper;
}

/* Returns NULL if the spine's frontiers have passed these already. */
static keel_hold *try_hold(struct shared_spine *shared, uint64_t logical, uint64_t physical)
{
    keel_hold *hold = NULL;
    UNLESS_CLOSED(shared,
                  keel_hold_open_at(&hold, shared->spine, "client",
                                    keel_at(shared->hold_offset + logical),
                                    keel_at(shared->hold_offset + physical)),
                  OR(COMPACTED));
    return hold;
}

static bool insert_round(struct client *client, struct shared_spine *shared, uint64_t round)
{
    struct rng *rng = &client->rng;
    keel_batch *batch = NULL;
    MUST(workload_batch(&batch, &shared->workload, shared->spine, round,
                        rng_one_in(rng, 4) ? 3 : 1));
    unsigned tolerated = OR(FRONTIER) | client->tolerated;
    bool inserted = rng_one_in(rng, 4)
                        ? UNLESS_CLOSED(shared, keel_spine_try_insert(shared->spine, batch),
                                        tolerated | OR(WOULD_BLOCK))
                        : UNLESS_CLOSED(shared, keel_spine_insert(shared->spine, batch), tolerated);
    if (!inserted)
        keel_batch_release(batch);
    return inserted;
}

/* A commit that is beaten must leave the batcher its updates, and the hold where it was. */
static bool commit_round(struct client *client, struct shared_spine *shared, uint64_t round)
{
    keel_batcher *batcher = NULL;
    MUST(workload_batcher(&batcher, &shared->workload, shared->spine, round));
    uint64_t logical = minus_or_zero(round, 2);
    keel_hold *hold = try_hold(shared, logical, round);
    keel_frontier since = keel_at(shared->hold_offset + logical);
    bool committed =
        UNLESS_CLOSED(shared,
                      keel_spine_commit(shared->spine, batcher, keel_at(round + 1), hold, since,
                                        keel_at(shared->hold_offset + round + 1)),
                      OR(FRONTIER) | client->tolerated);
    if (hold) {
        keel_status back = keel_hold_advance(hold, since, keel_at(shared->hold_offset + round));
        CHECK(back == (committed ? KEEL_E_FRONTIER : KEEL_OK) || shared->closing,
              "a commit and its hold's move came apart");
    }
    keel_hold_close(hold);
    if (committed) {
        CHECK(keel_batcher_pending(batcher) == 0, "a commit left updates in its batcher");
    } else {
        keel_batch *batch = NULL;
        MUST(keel_batcher_seal(&batch, batcher, keel_at(round + 1)));
        MUST(workload_check_batch(&shared->workload, batch));
        keel_batch_release(batch);
    }
    keel_batcher_close(batcher);
    client->stats[STAT_COMMIT] += committed;
    return committed;
}

bool op_insert(struct client *client, struct shared_spine *shared)
{
    uint64_t round = shared_spine_upper(shared);
    bool inserted =
        (rng_one_in(&client->rng, 3) ? commit_round : insert_round)(client, shared, round);
    client->stats[inserted ? STAT_INSERT : STAT_REFUSAL]++;
    if (!inserted)
        return false;
    /* Release: pairs with the acquire in op_read(). */
    atomic_store_explicit(&shared->acknowledged, round + 1, memory_order_release);
    CHECK(shared_spine_upper(shared) > round, "a thread does not see its own insert");
    keel_hold_close(try_hold(shared, minus_or_zero(round, 2), round + 1));
    return true;
}

/* Release: pairs with the acquires in check_forgotten(). */
static void raise_to(_Atomic uint64_t *word, uint64_t value)
{
    uint64_t seen = atomic_load_explicit(word, memory_order_relaxed);
    while (seen < value && !atomic_compare_exchange_weak_explicit(
                               word, &seen, value, memory_order_release, memory_order_relaxed)) {
    }
}

void op_raise_bound(struct client *client, struct shared_spine *shared)
{
    const struct workload *workload = &shared->workload;
    if (!workload->forgets)
        return;
    uint64_t key = workload_bound_at(workload, shared_spine_upper(shared));
    client->stats[STAT_BOUND] += UNLESS_CLOSED(
        shared, workload_raise_bound(workload, shared->spine, key, true), OR(ARGUMENT));
    if (shared->closing)
        return;
    /* Even if it was refused, since then another thread's is higher. */
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    CHECK(workload_bound_of(workload, snapshot) >= key, "a thread does not see its own key bound");
    keel_snapshot_release(snapshot);
    raise_to(&shared->bound, key);
}

/* All but the last call leave their sweep to it, or to another thread. */
void op_drop(struct client *client, struct shared_spine *shared, unsigned count)
{
    if (!shared->workload.forgets)
        return;
    uint64_t upper = shared_spine_upper(shared);
    /* Whoever sees the drop sees this too, through the spine's version. */
    atomic_fetch_add_explicit(&shared->drops_begun, 1, memory_order_relaxed);
    while (count > 0 &&
           UNLESS_CLOSED(shared, workload_drop(&shared->workload, shared->spine, count == 1), 0)) {
        client->stats[STAT_DROP]++;
        raise_to(&shared->upper_before_drop, upper);
        count--;
    }
    raise_to(&shared->upper_after_drop, shared_spine_upper(shared));
    /* Release: pairs with the acquire in check_forgotten(). */
    atomic_fetch_add_explicit(&shared->drops_ended, 1, memory_order_release);
}

/* A snapshot lacks what was forgotten before it was taken, and has what came after every drop. */
static void check_forgotten(struct shared_spine *shared)
{
    uint64_t bound = atomic_load_explicit(&shared->bound, memory_order_acquire);
    struct dropped_rounds dropped = {
        atomic_load_explicit(&shared->upper_before_drop, memory_order_acquire), UINT64_MAX};
    uint64_t ended = atomic_load_explicit(&shared->drops_ended, memory_order_acquire);
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    if (atomic_load_explicit(&shared->drops_begun, memory_order_relaxed) == ended)
        dropped.most = atomic_load_explicit(&shared->upper_after_drop, memory_order_relaxed);
    CHECK(workload_bound_of(&shared->workload, snapshot) >= bound, "a key bound moved down");
    MUST(workload_check_drops(&shared->workload, snapshot, dropped));
    keel_snapshot_release(snapshot);
}

void op_read(struct client *client, struct shared_spine *shared)
{
    struct rng *rng = &client->rng;
    /* Acquire: pairs with the release in op_insert(). Only now and then, since this ordering would
     * hide one that Keel lacks from ThreadSanitizer. */
    uint64_t least =
        rng_one_in(rng, 8) ? atomic_load_explicit(&shared->acknowledged, memory_order_acquire) : 0;
    if (least != 0 && shared->workload.forgets)
        check_forgotten(shared);
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    for (int pass = 0; pass < 2; pass++) {
        CHECK(upper_of(snapshot) >= least, "a snapshot ends at %" PRIu64 ", before %" PRIu64,
              upper_of(snapshot), least);
        least = upper_of(snapshot);
        size_t batches = keel_snapshot_batch_count(snapshot);
        if (rng_one_in(rng, 2))
            MUST(workload_check(&shared->workload, snapshot, NULL));
        else if (batches == 0 || rng_one_in(rng, 2))
            MUST(workload_check_lookup(&shared->workload, snapshot, rng));
        else
            MUST(workload_check_batch_of(&shared->workload, snapshot, rng_below(rng, batches)));
        client->stats[STAT_UNSWEPT] += unswept_ranges(snapshot) != 0;
        client->stats[STAT_READ]++;
        MUST(keel_snapshot_refresh(&snapshot));
    }
    keel_snapshot_release(snapshot);
}

void op_join(struct client *client, struct shared_spine *shared)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    MUST(workload_check_join(&shared->workload, shared->spine, snapshot, &client->rng));
    keel_snapshot_release(snapshot);
    client->stats[STAT_JOIN]++;
}

struct walk {
    uint64_t upper;
    uint64_t merger; /* The id of the last merger seen, or 0. */
};

static void walk_batch(void *context, const keel_batch_info *batch)
{
    struct walk *walk = context;
    CHECK(batch->description.lower.first.at[0] == walk->upper, "a walk's batches do not chain");
    CHECK(batch->memory.size <= batch->memory.capacity, "a batch is larger than its capacity");
    walk->upper = batch->description.upper.first.at[0];
}

static void walk_merger(void *context, const keel_merger_info *merger)
{
    struct walk *walk = context;
    CHECK(merger->description.upper.first.at[0] <= walk->upper,
          "a merger's inputs are not among the batches");
    CHECK(merger->slices_done <= merger->slices && merger->merged_updates <= merger->input_updates,
          "a merger has done more than all of its work");
    walk->merger = merger->id;
}

keel_batch *op_walk(struct client *client, struct shared_spine *shared)
{
    struct walk walk = {0};
    MUST(keel_spine_walk(shared->spine, walk_batch, walk_merger, &walk));
    client->stats[STAT_WALK]++;
    keel_batch *view = NULL;
    if (walk.merger &&
        MAY(keel_spine_view_merger(&view, shared->spine, walk.merger), OR(NOT_FOUND))) {
        MUST(workload_check_view(&shared->workload, view));
        client->stats[STAT_VIEW]++;
    }
    return view;
}

void op_hold(struct client *client, struct shared_spine *shared)
{
    uint64_t upper = shared_spine_upper(shared);
    uint64_t logical = minus_or_zero(upper, 2);
    keel_hold *hold = try_hold(shared, logical, upper);
    if (!hold)
        return;
    op_work(client, shared);
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, shared->spine));
    CHECK(since_of(snapshot) <= shared->hold_offset + logical, "a spine was compacted past a hold");
    keel_time time = keel_tick(shared->hold_offset + logical + rng_below(&client->rng, 4));
    keel_frontier boundary = keel_at(upper);
    keel_query query = {KEEL_QUERY_DEFAULTS, .as_of = &time,
                        .through = shared->hold_offset == 0 ? boundary : (keel_frontier){0}};
    MUST(workload_check(&shared->workload, snapshot, &query));
    upper = upper_of(snapshot);
    keel_snapshot_release(snapshot);
    UNLESS_CLOSED(shared,
                  keel_hold_advance(hold, keel_at(shared->hold_offset + minus_or_zero(upper, 2)),
                                    keel_at(shared->hold_offset + upper)),
                  0);
    keel_hold_close(hold);
    client->stats[STAT_HOLD]++;
}

void op_work(struct client *client, struct shared_spine *shared)
{
    struct rng *rng = &client->rng;
    keel_spine *spine = shared->spine;
    keel_effort effort = rng_one_in(rng, 4) ? KEEL_WORK_IDLE : KEEL_WORK_OWED;
    if (rng_one_in(rng, 16))
        UNLESS_CLOSED(shared, keel_spine_compact(spine), 0);
    else if (rng_one_in(rng, 16))
        UNLESS_CLOSED(shared, keel_spine_settle(spine, MILLISECOND), OR(TIMEOUT));
    else
        UNLESS_CLOSED(shared, keel_spine_work(NULL, spine, rng_below(rng, 500), effort), 0);
}

static void check_hold(void *context, const keel_hold_info *hold)
{
    (void)context;
    CHECK(hold->name[0] != '\0' && hold->logical.count == 1, "a walk shows a damaged hold");
}

void op_measure(struct shared_spine *shared)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    MUST(keel_spine_get_usage(&usage, shared->spine));
    MUST(keel_spine_get_peaks(&usage, shared->spine));
    MUST(keel_spine_map_holds(shared->spine, check_hold, NULL));
    shared_spine_stats(shared);
}
