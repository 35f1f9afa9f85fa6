/* A pass over the data costs about the same whether it merges two batches or eight, so merges are
 * wide: batches fall into tiers by powers of eight, and eight of a tier make one of the next. An
 * update is rewritten log8(n) times, and a spine has at most seven batches in each tier.
 *
 * A spine that is read wants fewer. Each boundary between batches costs every search a probe, which
 * is rent; a merge buys the boundaries off. The newest batches are merged as soon as the rent paid
 * on their boundaries equals the price, so these merges never cost more than the probes that led to
 * them. Read as often as it is written, a spine of small rows then merges its large batches in twos
 * and threes.
 *
 * Where that would leave too many, the merge chosen is the one that does the most ordering for each
 * row it moves: the entropy of its inputs' sizes. Where retractions promise that a third of the
 * spine will cancel, all of it is merged. */
#include "spine/state/policy.h"

#include <math.h>

enum {
    TIER_BITS = 3,
    TIER_BATCHES = 1 << TIER_BITS,
    VIEW_BATCHES = 2 * MAX_INPUTS, /* A longer backlog is worked through from its oldest end. */
    CROWDED_INPUTS = 16,
    MIN_CHURN_ROWS = 256,
    TAIL_RATIO = 4,          /* An idle spine merges at most this part of itself to speed reads. */
    FILE_REWRITE_RATIO = 16, /* A file is rewritten while idle only to drop this part of it. */
};

/* Costs, in the time that a merge takes to copy one byte. */
enum {
    PROBE_COST = 48,
    FILTERED_PROBE_COST = 12, /* In a run that is small enough for a filter of its own. */
    ROW_COST = 16,
    MERGE_COST = 3000,
    FILE_BYTE_COST = 8,
};

struct view {
    const struct version *version;
    const struct shape *shape;
    keel_time floor; /* Of the logical frontier. */
    size_t count;
    keel_batch *batches[VIEW_BATCHES];
    bool busy[VIEW_BATCHES];
};

static const struct batch_range no_merge = {0, 0};

static void view_init(struct view *view, const struct version *version)
{
    view->version = version;
    view->shape = version->list->shape;
    view->floor = frontier_floor(version->holds->logical);
    view->count = min_size(version->backlog, VIEW_BATCHES);
    list_read(view->batches, version->list, 0, view->count);
    memset(view->busy, 0, sizeof view->busy);
    for (size_t i = 0; i < version->merger_count; i++) {
        struct batch_range inputs = version->mergers[i].inputs;
        for (size_t at = inputs.first; at < inputs.first + inputs.count && at < view->count; at++)
            view->busy[at] = true;
    }
    SEAM_COUNT(list_steps, view->count);
}

/* A batch that was refused its lease goes to a file alone, so it needs no hold's consent. */
static struct batch_range pick_overdrawn(const struct version *version)
{
    for (struct batch_range batch = {0, 1};; batch.first++) {
        batch.first = list_find_overdrawn(version->list, batch.first);
        if (batch.first >= version->list->totals.batches)
            return no_merge;
        if (!mergers_use(version->mergers, version->merger_count, batch))
            return batch;
    }
}

static struct batch_range pick_next_stage(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++)
        if (view->batches[i]->merged_rows != 0 && !view->busy[i])
            return (struct batch_range){i, 1};
    return no_merge;
}

/* Whether the logical frontier has reached the batch, so that its times can meet earlier ones. */
static bool reached(const struct view *view, const keel_batch *batch)
{
    keel_time earliest = frontier_floor(batch->description.lower);
    for (unsigned d = 0; d < view->shape->stated.time_dims; d++)
        if (view->floor.at[d] != 0 && view->floor.at[d] >= earliest.at[d])
            return true;
    return false;
}

/* The oldest batches up to the first that is busy, and what merging them might drop. */
struct prospect {
    struct batch_range inputs;
    uint64_t rows;
    uint64_t file_bytes;
    uint64_t newer_rows; /* In reached batches after the first. */
    uint64_t cancelling; /* Rows that those batches might cancel, their own included. */
};

static struct prospect prospect_of(const struct view *view)
{
    struct prospect prospect = {0};
    bool reaching = true;
    for (size_t i = 0; i < view->count && i < MAX_INPUTS && !view->busy[i]; i++) {
        const struct totals *totals = &view->batches[i]->totals;
        prospect.inputs.count++;
        prospect.rows += totals->rows;
        prospect.file_bytes += totals->file_bytes;
        if (i == 0 || !reaching)
            continue;
        prospect.newer_rows += totals->rows;
        /* Nothing says which of the host's diffs replace others: guess that most do. */
        uint64_t cancelling =
            view->shape->stated.diff ? totals->rows - totals->rows / 3 : 2 * totals->retractions;
        if (cancelling != 0 && (reaching = reached(view, view->batches[i])))
            prospect.cancelling += cancelling;
    }
    return prospect;
}

static bool may_cancel(const struct version *version)
{
    return version->list->totals.retractions != 0 || version->list->shape->stated.diff;
}

static struct batch_range pick_cancelling(const struct view *view)
{
    if (!may_cancel(view->version))
        return no_merge;
    struct prospect prospect = prospect_of(view);
    return prospect.rows >= MIN_CHURN_ROWS && 3 * prospect.cancelling >= prospect.rows
               ? prospect.inputs
               : no_merge;
}

static unsigned tier_of(const keel_batch *batch)
{
    return (bit_width(batch->totals.rows | 1) - 1) / TIER_BITS;
}

/* Smaller batches that lie between those of a tier are merged along with them. */
static struct batch_range pick_in_tier(const struct view *view, const uint8_t *tiers, unsigned tier)
{
    size_t first = 0;
    size_t members = 0;
    for (size_t i = 0; i < view->count; i++) {
        if (view->busy[i] || tiers[i] > tier) {
            members = 0;
        } else if (tiers[i] == tier) {
            first = members++ == 0 ? i : first;
            if (members == TIER_BATCHES)
                return (struct batch_range){first, min_size(i + 1 - first, MAX_INPUTS)};
        }
    }
    return no_merge;
}

static struct batch_range pick_tier(const struct view *view)
{
    uint8_t tiers[VIEW_BATCHES];
    uint32_t digits[TIER_BITS] = {0}; /* Bit t of each makes up the count of tier t, in binary. */
    uint32_t full = 0;
    for (size_t i = 0; i < view->count; i++) {
        unsigned tier = tier_of(view->batches[i]);
        uint32_t carry = (uint32_t)!view->busy[i] << tier;
        for (unsigned digit = 0; digit < TIER_BITS; digit++) {
            digits[digit] ^= carry;
            carry &= ~digits[digit];
        }
        full |= carry;
        tiers[i] = (uint8_t)tier;
    }
    struct batch_range inputs = no_merge;
    for (; full != 0 && inputs.count == 0; full &= full - 1)
        inputs = pick_in_tier(view, tiers, (unsigned)__builtin_ctz(full));
    return inputs;
}

/* The boundary before a batch has been there since the rows after it began to arrive, and reads
 * come in proportion to rows. `busy` may be NULL. */
static struct batch_range pick_for_reads(const struct version *version, keel_batch *const *batches,
                                         const bool *busy, size_t count)
{
    struct batch_range inputs = no_merge;
    uint64_t rows = 0;
    uint64_t rent = 0;
    uint64_t price = MERGE_COST;
    for (size_t taken = 1; version->read_ratio != 0 && taken <= min_size(count, MAX_INPUTS) &&
                           !(busy && busy[count - taken]);
         taken++) {
        const struct totals *totals = &batches[count - taken]->totals;
        uint64_t probe_cost = totals->rows > RUN_FILTER_MAX_KEYS ? PROBE_COST : FILTERED_PROBE_COST;
        if (totals->rows != 0) /* An empty batch costs a read nothing. */
            rent += rows * version->read_ratio * probe_cost / READ_RATIO_ONE;
        rows += totals->rows;
        price +=
            totals->rows * ROW_COST + totals->memory.size + totals->file_bytes * FILE_BYTE_COST;
        if (rent >= price)
            inputs = (struct batch_range){count - taken, taken};
    }
    return inputs;
}

static struct batch_range pick_most_even(const struct view *view)
{
    struct batch_range best = no_merge;
    double best_entropy = 0;
    for (size_t first = 0; first < view->count; first++) {
        double total = 0;
        double weighted = 0;
        for (size_t i = first; i < view->count && i < first + CROWDED_INPUTS && !view->busy[i];
             i++) {
            double size = (double)view->batches[i]->totals.rows + 1;
            total += size;
            weighted += size * log2(size);
            double entropy = log2(total) - weighted / total;
            if (i > first && (best.count == 0 || entropy > best_entropy)) {
                best = (struct batch_range){first, i + 1 - first};
                best_entropy = entropy;
            }
        }
    }
    return best;
}

static bool is_crowded(const struct version *version, size_t limit)
{
    size_t after_merges = version->backlog;
    for (size_t i = 0; i < version->merger_count; i++)
        after_merges -= version->mergers[i].inputs.count - 1;
    return after_merges > limit - (limit + 3) / 4;
}

struct batch_range policy_owed(const struct policy *policy, const struct version *version)
{
    if (version->merger_count == MAX_MERGERS)
        return no_merge;
    struct batch_range inputs = placement_spills(policy->sink) ? pick_overdrawn(version) : no_merge;
    if (inputs.count != 0 || version->backlog == 0)
        return inputs;
    struct view view;
    view_init(&view, version);
    inputs = pick_next_stage(&view);
    if (inputs.count == 0)
        inputs = pick_cancelling(&view);
    if (inputs.count == 0)
        inputs = pick_for_reads(version, view.batches, view.busy, view.count);
    if (inputs.count == 0)
        inputs = pick_tier(&view);
    if (inputs.count == 0 && is_crowded(version, policy->backlog_limit))
        inputs = pick_most_even(&view);
    return inputs;
}

bool policy_still_content(const struct policy *policy, const struct version *version,
                          size_t first_new)
{
    size_t joined = version->backlog - first_new; /* Coalescing can make this wrap. */
    if (may_cancel(version) || joined > 1 || version->list->height != 0 ||
        is_crowded(version, policy->backlog_limit))
        return false;
    const union list_item *items = version->list->items;
    if (pick_for_reads(version, &items->batch, NULL, version->backlog).count != 0)
        return false;
    if (joined == 0)
        return true;
    unsigned tier = tier_of(items[first_new].batch);
    size_t members = 1;
    for (size_t i = first_new; i-- > 0 && tier_of(items[i].batch) <= tier;)
        members += tier_of(items[i].batch) == tier;
    return members < TIER_BATCHES && items[first_new].batch->merged_rows == 0;
}

/* Rows of a batch that a later `since`, or its own writers, might consolidate. */
static uint64_t loose_rows(const struct view *view, const keel_batch *batch)
{
    const struct shape *shape = view->shape;
    const struct description *description = &batch->description;
    if (batch->part_count > 1 && (shape->stated.diff || batch->totals.retractions != 0))
        return batch->totals.rows;
    bool flat =
        shape->stated.time_dims == 1 && frontier_at_most(description->upper, description->since);
    return !flat && batch->since_rank < view->version->holds->since_rank && reached(view, batch)
               ? batch->totals.repeats
               : 0;
}

/* In memory, chunks that nothing overlaps move by reference, so even one retraction is worth it. */
static struct batch_range pick_idle_cancelling(const struct view *view)
{
    struct prospect prospect = prospect_of(view);
    uint64_t promise = prospect.cancelling;
    if (prospect.inputs.count > 1 && reached(view, view->batches[1]))
        promise += min_u64(view->batches[0]->totals.retractions, prospect.newer_rows);
    for (size_t i = 0; i < prospect.inputs.count; i++)
        promise += loose_rows(view, view->batches[i]);
    bool worth =
        prospect.file_bytes != 0 ? promise * FILE_REWRITE_RATIO >= prospect.rows : promise != 0;
    return worth || (prospect.rows == 0 && prospect.inputs.count > 1) ? prospect.inputs : no_merge;
}

/* A read pays as much for a small run as for a large one, so the newest batches become one where
 * that moves little of the spine. Each row's batch at least doubles, so however often the spine
 * falls idle, this rewrites a row at most log2(n) times. */
static struct batch_range pick_tail(const struct view *view)
{
    struct batch_range tail = no_merge;
    uint64_t rows = 0;
    uint64_t largest = 0;
    for (size_t count = 1; count <= min_size(view->count, MAX_INPUTS); count++) {
        const struct totals *totals = &view->batches[view->count - count]->totals;
        rows += totals->rows;
        largest = max_u64(largest, totals->rows);
        if (totals->file_bytes != 0 || rows > view->version->list->totals.rows / TAIL_RATIO)
            break;
        if (largest != 0 && 2 * largest <= rows)
            tail = (struct batch_range){view->count - count, count};
    }
    return tail;
}

struct batch_range policy_idle(const struct version *version)
{
    if (version->merger_count != 0 || version->backlog == 0)
        return no_merge;
    struct view view;
    view_init(&view, version);
    struct batch_range inputs = pick_idle_cancelling(&view);
    if (inputs.count == 0)
        inputs = pick_tail(&view);
    if (inputs.count != 0)
        return inputs;
    size_t runs = version->backlog - view.count;
    for (size_t i = 0; i < view.count; i++) {
        runs += view.batches[i]->part_count;
        if (view.batches[i]->part_count > 1)
            inputs = (struct batch_range){i, 1};
    }
    if (runs <= SETTLED_RUNS)
        return no_merge;
    return inputs.count != 0 ? inputs : pick_most_even(&view);
}
