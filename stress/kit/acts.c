#include "stress/kit/acts.h"

/* The flag is read after the call: one that saw the runtime closed must find it set. */
#define UNLESS_CLOSED(track, call, tolerated) unless_closed(track, call, tolerated, #call, __LINE__)

static bool unless_closed(struct track *track, keel_status status, unsigned tolerated,
                          const char *call, int line)
{
    if (status == KEEL_E_CLOSED && track->closing)
        return false;
    return status_check(status, tolerated, call, __FILE__, line);
}

void track_open(struct track *track, keel_runtime *runtime, struct history history,
                const char *name, size_t backlog_limit)
{
    *track = (struct track){.history = history};
    keel_spine_options spine_options = history_options(&history, name);
    spine_options.backlog_limit = backlog_limit;
    MUST(keel_spine_open(&track->spine, runtime, &spine_options));
}

keel_spine_stats track_stats(struct track *track)
{
    keel_spine_stats stats = {KEEL_SPINE_STATS_INIT};
    MUST(keel_spine_get_stats(&stats, track->spine));
    /* A merge on a host's thread may find that the store has closed under it. */
    bool cut_short = stats.error == KEEL_E_CLOSED && track->closing;
    CHECK((stats.error == KEEL_OK || cut_short) && stats.checks_failed == 0, "a merge failed: %s",
          keel_status_name(stats.error));
    return stats;
}

void track_tally(struct track *track)
{
    keel_spine_stats stats = track_stats(track);
    tally("merges", stats.merges);
    tally("outputs spilled", stats.outputs_spilled);
    tally("version swaps lost and retried", stats.version_retries);
    tally("slices redone for another thread", stats.slices_helped);
}

void actor_tally(const struct actor *actor)
{
    static const char *const names[DEEDS] = {
        [DEED_INSERT] = "inserts",
        [DEED_REFUSAL] = "inserts beaten or refused",
        [DEED_READ] = "snapshots checked",
        [DEED_WALK] = "walks",
        [DEED_VIEW] = "merger views read",
        [DEED_HOLD] = "holds checked",
        [DEED_SPINE] = "spines opened and freed",
    };
    for (size_t deed = 0; deed < DEEDS; deed++)
        if (actor->deeds[deed] != 0)
            tally(names[deed], actor->deeds[deed]);
}

uint64_t track_upper(struct track *track)
{
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, track->spine));
    uint64_t upper = upper_of(snapshot);
    keel_snapshot_release(snapshot);
    return upper;
}

/* Returns NULL if the spine's frontiers have passed these already. */
static keel_hold *try_hold(struct track *track, uint64_t logical, uint64_t physical)
{
    keel_hold *hold = NULL;
    UNLESS_CLOSED(track,
                  keel_hold_open_at(&hold, track->spine, "actor", keel_at(track->lead + logical),
                                    keel_at(track->lead + physical)),
                  OR(COMPACTED));
    return hold;
}

bool act_insert(struct actor *actor, struct track *track)
{
    struct rng *rng = &actor->rng;
    uint64_t round = track_upper(track);
    keel_batch *batch = NULL;
    MUST(history_batch(&batch, &track->history, track->spine, round, rng_one_in(rng, 4) ? 3 : 1));
    unsigned tolerated = OR(FRONTIER) | actor->tolerated;
    bool inserted = rng_one_in(rng, 4)
                        ? UNLESS_CLOSED(track, keel_spine_try_insert(track->spine, batch),
                                        tolerated | OR(WOULD_BLOCK))
                        : UNLESS_CLOSED(track, keel_spine_insert(track->spine, batch), tolerated);
    actor->deeds[inserted ? DEED_INSERT : DEED_REFUSAL]++;
    if (!inserted) {
        keel_batch_release(batch);
        return false;
    }
    /* Release: pairs with the acquire in act_read(). */
    atomic_store_explicit(&track->acknowledged, round + 1, memory_order_release);
    CHECK(track_upper(track) > round, "a thread does not see its own insert");
    keel_hold_close(try_hold(track, minus_or_zero(round, 2), round + 1));
    return true;
}

void act_read(struct actor *actor, struct track *track)
{
    struct rng *rng = &actor->rng;
    /* Acquire: pairs with the release in act_insert(). Only now and then, since this ordering would
     * hide one that Keel lacks from ThreadSanitizer. */
    uint64_t least =
        rng_one_in(rng, 8) ? atomic_load_explicit(&track->acknowledged, memory_order_acquire) : 0;
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, track->spine));
    for (int pass = 0; pass < 2; pass++) {
        CHECK(upper_of(snapshot) >= least, "a snapshot ends at %" PRIu64 ", before %" PRIu64,
              upper_of(snapshot), least);
        least = upper_of(snapshot);
        size_t batches = keel_snapshot_batch_count(snapshot);
        if (rng_one_in(rng, 2))
            MUST(history_check(&track->history, snapshot, NULL));
        else if (batches == 0 || rng_one_in(rng, 2))
            MUST(history_check_lookup(&track->history, snapshot, rng));
        else
            MUST(history_check_batch(&track->history,
                                     keel_snapshot_batch(snapshot, rng_below(rng, batches))));
        actor->deeds[DEED_READ]++;
        MUST(keel_snapshot_refresh(&snapshot));
    }
    keel_snapshot_release(snapshot);
}

struct walk {
    uint64_t upper;
    uint64_t merger; /* The id of the last one, or 0. */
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

keel_batch *act_walk(struct actor *actor, struct track *track)
{
    struct walk walk = {0};
    MUST(keel_spine_walk(track->spine, walk_batch, walk_merger, &walk));
    actor->deeds[DEED_WALK]++;
    keel_batch *view = NULL;
    if (walk.merger &&
        MAY(keel_spine_view_merger(&view, track->spine, walk.merger), OR(NOT_FOUND))) {
        MUST(history_check_view(&track->history, view));
        actor->deeds[DEED_VIEW]++;
    }
    return view;
}

void act_hold(struct actor *actor, struct track *track)
{
    uint64_t upper = track_upper(track);
    uint64_t logical = minus_or_zero(upper, 2);
    keel_hold *hold = try_hold(track, logical, upper);
    if (!hold)
        return;
    act_work(actor, track);
    keel_snapshot *snapshot = NULL;
    MUST(keel_snapshot_take(&snapshot, track->spine));
    CHECK(since_of(snapshot) <= track->lead + logical, "a spine was compacted past a hold");
    keel_time time = keel_tick(track->lead + logical + rng_below(&actor->rng, 4));
    keel_frontier boundary = keel_at(upper);
    keel_query query = {KEEL_QUERY_DEFAULTS, .as_of = &time,
                        .through = track->lead == 0 ? boundary : (keel_frontier){0}};
    MUST(history_check(&track->history, snapshot, &query));
    upper = upper_of(snapshot);
    keel_snapshot_release(snapshot);
    UNLESS_CLOSED(track,
                  keel_hold_advance(hold, keel_at(track->lead + minus_or_zero(upper, 2)),
                                    keel_at(track->lead + upper)),
                  0);
    keel_hold_close(hold);
    actor->deeds[DEED_HOLD]++;
}

void act_work(struct actor *actor, struct track *track)
{
    struct rng *rng = &actor->rng;
    keel_spine *spine = track->spine;
    keel_effort effort = rng_one_in(rng, 4) ? KEEL_WORK_IDLE : KEEL_WORK_OWED;
    if (rng_one_in(rng, 16))
        UNLESS_CLOSED(track, keel_spine_compact(spine), 0);
    else if (rng_one_in(rng, 16))
        UNLESS_CLOSED(track, keel_spine_settle(spine, MILLISECOND), OR(TIMEOUT));
    else
        UNLESS_CLOSED(track, keel_spine_work(NULL, spine, rng_below(rng, 500), effort), 0);
}

static void check_hold(void *context, const keel_hold_info *hold)
{
    (void)context;
    CHECK(hold->name[0] != '\0' && hold->logical.count == 1, "a walk shows a damaged hold");
}

void act_measure(struct track *track)
{
    keel_usage usage = {KEEL_USAGE_INIT};
    MUST(keel_spine_get_usage(&usage, track->spine));
    MUST(keel_spine_get_peaks(&usage, track->spine));
    MUST(keel_spine_map_holds(track->spine, check_hold, NULL));
    track_stats(track);
}
