/* Size is raw bytes (see chunk.h), and work is raw bytes written. Every merge is paid for by
 * inserted bytes, in one of three ways, so no input can make the total run away. docs/costs.md adds
 * them up.
 *
 * By climbing. Runs fall into tiers by powers of eight, and eight of a tier make one of the next: a
 * pass costs about the same for two inputs as for eight. A byte climbs each tier once. In files
 * a tier may wait for sixteen.
 *
 * By arriving. A byte reaches the oldest run once, and is dropped once. So a merge into the oldest
 * run is owed only where a fixed share of its input is about to do one or the other (reclaim.c). A
 * retraction that finds nothing to cancel has arrived, and promises nothing again.
 *
 * From credit, which each inserted byte earns (merge_budget.c). It pays for what speeds reads, and
 * for guesses. A guess that proves right costs nothing, and wrong ones soon stop. */
#include "spine/state/policy.h"

#include "spine/state/reclaim.h"

#include <math.h>

enum {
    FILE_TIER_RUNS =
        16, /* A pass through files costs more, so a spine that is not probed makes fewer. */
    CROWDED_INPUTS = 16,
    MIN_READ_MERGE_ROWS = 32, /* Reads are weighed when the newest batch has this many. */
    TAIL_RATIO = 4,           /* An idle spine merges at most this part of itself to speed reads. */
};

/* Costs, in the time that a merge takes for one raw byte. */
enum {
    PROBE_COST = 56,
    FILE_PROBE_COST = 120,
    FILTERED_PROBE_COST = 8, /* In a run that is small enough for a filter of its own. */
    VISIT_COST = 100,        /* Of a run to a call that reads, whatever its keys. */
    REREAD_COST = 2000,      /* Between that of a page which is cached and of one which is not. */
    MERGE_COST = 3000,
    RUN_COST = 640,
    FILE_BYTE_COST = 4,
};

static bool is_pick(struct pick pick)
{
    return pick.action != ACTION_NONE;
}

static bool is_busy(const struct version *version, size_t batch)
{
    return mergers_use(version->mergers, version->merger_count, (struct batch_range){batch, 1});
}

/* A batch that was refused its lease goes to a file alone, so it needs no hold's consent. */
static struct pick pick_overdrawn(const struct version *version)
{
    size_t index = list_find_overdrawn(version->list, 0);
    while (index < version->list->totals.batches && is_busy(version, index))
        index = list_find_overdrawn(version->list, index + 1);
    if (index >= version->list->totals.batches)
        return NO_PICK;
    const keel_batch *batch = list_at(version->list, index);
    if (batch->stage)
        return pick_next_stage(index);
    uint32_t first = 0;
    while (first + 1 < batch->part_count && !batch->parts[first].in_memory)
        first++;
    uint32_t end = first + 1;
    while (end < batch->part_count && end - first < MAX_INPUTS && batch->parts[end].in_memory &&
           batch->parts[end].epoch == batch->parts[first].epoch)
        end++;
    return (struct pick){{index, 1}, first, (uint8_t)(end - first), .action = ACTION_MERGE};
}

static struct pick pick_sweep(const struct version *version)
{
    const struct sweep *sweep = &version->sweep;
    struct pick pick = {{sweep->next, 0}, .action = ACTION_SWEEP};
    size_t left = version->list->totals.batches - sweep->next;
    if (!sweep->running || left == 0)
        return sweep->running || sweep->wanted ? pick : NO_PICK;
    while (pick.inputs.count < min_size(left, MAX_INPUTS) &&
           !is_busy(version, sweep->next + pick.inputs.count) &&
           !list_at(version->list, sweep->next + pick.inputs.count)->stage)
        pick.inputs.count++;
    if (pick.inputs.count != 0)
        return pick;
    return is_busy(version, sweep->next) ? NO_PICK : pick_next_stage(sweep->next);
}

/* What an earlier merge has left to do. */
static struct pick pick_unfinished(const struct view *view)
{
    for (size_t i = 0; i < view->count; i++) {
        const struct view_run *run = &view->runs[i];
        if (run->batch->stage && !run->busy)
            return pick_next_stage(run->index);
        if (run->batch->sparse && !run->busy)
            return (struct pick){{run->index, 1}, .action = ACTION_EVACUATE};
    }
    return NO_PICK;
}

/* When a full tier is a flush, and for how many runs that and a tier of flushed runs may wait. */
struct tier_terms {
    size_t flush_bytes;
    size_t flush_runs;
    size_t file_runs;
};

static bool is_in_memory(const struct view_run *run)
{
    return run->batch->totals.file_bytes == 0;
}

static bool was_flushed(const struct view_run *run)
{
    return !is_in_memory(run) && run->batch->inserts >= TIER_RUNS;
}

static bool is_flush(const struct view *view, size_t first, size_t end, struct tier_terms terms)
{
    uint64_t bytes = 0;
    for (size_t i = first; i < end; i++) {
        if (!is_in_memory(&view->runs[i]))
            return false;
        bytes += view->runs[i].part->rows ? view->runs[i].part->run->totals.memory.capacity : 0;
    }
    return bytes > terms.flush_bytes;
}

/* Smaller runs that lie between those of a tier are merged along with them, and so are the rest of
 * the writers of the last one's batch. A flush takes all that it has waited for. */
static struct pick pick_in_tier(const struct view *view, const uint8_t *tiers, unsigned tier,
                                struct tier_terms terms)
{
    size_t first = 0;
    size_t members = 0;
    for (size_t i = 0; i < view->count; i++) {
        if (view->runs[i].busy || tiers[i] > tier) {
            members = 0;
        } else if (tiers[i] == tier) {
            first = members++ == 0 ? i : first;
            if (members < (was_flushed(&view->runs[i]) ? terms.file_runs : TIER_RUNS))
                continue;
            size_t end = i + 1;
            bool flushes = terms.flush_bytes != SIZE_MAX && is_flush(view, first, end, terms);
            while (end < view->count && tiers[end] <= tier && !view->runs[end].busy &&
                   (view->runs[end].batch == view->runs[i].batch ||
                    (flushes && is_in_memory(&view->runs[end]))))
                end++;
            if (flushes && end == view->count && end - first < terms.flush_runs)
                return NO_PICK;
            return view_pick(view, first, end - first, CHARGE_NOTHING);
        }
    }
    return NO_PICK;
}

static struct pick pick_tier(const struct policy *policy, const struct view *view,
                             bool defers_flush, bool crowded)
{
    struct tier_terms terms = {
        policy->sink ? policy->sink->ceiling_bytes : SIZE_MAX,
        defers_flush && !crowded ? min_size(policy->backlog_limit, MAX_INPUTS) / 2 : 0,
        crowded || read_ratio_is_probed(view->version->read_ratio) ? TIER_RUNS : FILE_TIER_RUNS};
    uint8_t tiers[VIEW_RUNS];
    uint16_t members[TIERS] = {0};
    uint32_t full = 0;
    for (size_t i = 0; i < view->count; i++) {
        unsigned tier = tier_of(view->runs[i].part->raw_bytes);
        tiers[i] = (uint8_t)tier;
        if (!view->runs[i].busy && ++members[tier] == TIER_RUNS)
            full |= 1U << tier;
    }
    struct pick pick = NO_PICK;
    for (; full != 0 && !is_pick(pick); full &= full - 1)
        pick = pick_in_tier(view, tiers, (unsigned)__builtin_ctz(full), terms);
    return pick;
}

static bool weighs_reads(const struct version *version, const keel_batch *newest)
{
    return version->read_ratio != 0 && version->budget.credit > 0 &&
           newest->totals.rows >= MIN_READ_MERGE_ROWS;
}

static uint64_t probe_cost(const struct part *part)
{
    if (!part->in_memory)
        return FILE_PROBE_COST;
    return part->rows > RUN_FILTER_MAX_KEYS ? PROBE_COST : FILTERED_PROBE_COST;
}

/* Each boundary between runs costs every search a probe, which is rent, and a merge buys boundaries
 * off. The newest runs are merged once the rent paid on theirs equals the price. The boundary
 * before a run has been there since the rows after it began to arrive, and keys come in proportion
 * to rows, and calls to inserts. In files it costs more, where keys are found on both sides. */
static struct pick pick_for_reads(const struct view *view)
{
    const struct version *version = view->version;
    if (!weighs_reads(version, list_at(version->list, version->backlog - 1)))
        return NO_PICK;
    uint64_t reread_ratio = min_u64(version->reread_ratio, READ_RATIO_ONE); /* At one boundary. */
    size_t best = 0;
    uint64_t rows = 0;
    uint64_t inserts = 0;
    uint64_t rent = 0;
    uint64_t file_rent = 0;
    uint64_t price = MERGE_COST;
    for (size_t taken = 1;
         taken <= min_size(view->count, MAX_INPUTS) && !view->runs[view->count - taken].busy;
         taken++) {
        const struct view_run *run = &view->runs[view->count - taken];
        const struct part *part = run->part;
        if (part->rows == 0) /* An empty batch costs a read nothing. */
            continue;
        rent += rows * probe_cost(part) + inserts * VISIT_COST;
        file_rent += part->in_memory ? 0 : rows * REREAD_COST;
        inserts += part == run->batch->parts ? run->batch->inserts : 0;
        rows += part->rows;
        price += RUN_COST + part->raw_bytes * (part->in_memory ? 1 : FILE_BYTE_COST);
        if (rent * version->read_ratio + file_rent * reread_ratio >= price * READ_RATIO_ONE)
            best = taken;
    }
    return best != 0 ? view_pick(view, view->count - best, best, CHARGE_READS) : NO_PICK;
}

/* The merge that does the most ordering for each byte it moves: the entropy of its inputs' sizes.
 */
static struct pick pick_most_even(const struct view *view)
{
    struct batch_range best = {0, 0};
    double best_entropy = 0;
    for (size_t first = 0; first < view->count; first++) {
        double total = 0;
        double weighted = 0;
        for (size_t i = first; i < view->count && i < first + CROWDED_INPUTS && !view->runs[i].busy;
             i++) {
            double size = (double)view->runs[i].part->raw_bytes + TIER_UNIT_BYTES;
            total += size;
            weighted += size * log2(size);
            double entropy = log2(total) - weighted / total;
            if (i > first && (best.count == 0 || entropy > best_entropy)) {
                best = (struct batch_range){first, i + 1 - first};
                best_entropy = entropy;
            }
        }
    }
    return best.count != 0 ? view_pick(view, best.first, best.count, CHARGE_READS) : NO_PICK;
}

static size_t crowd_of(size_t backlog_limit)
{
    return backlog_limit - (backlog_limit + 3) / 4;
}

static bool is_crowded(const struct policy *policy, const struct view *view)
{
    size_t after_merges = view->unseen + view->version->merger_count;
    if (after_merges + view->count <= crowd_of(policy->backlog_limit))
        return false;
    for (size_t i = 0; i < view->count; i++)
        after_merges += !view->runs[i].busy;
    return after_merges > crowd_of(policy->backlog_limit);
}

static bool may_have_dead_rows(const struct policy *policy, const struct version *version)
{
    return version->list->totals.irregular != 0 || version->list->shape->stated.diff ||
           policy->filter.call;
}

/* Dead rows come before tiers, since a merge for them may make the others needless. */
static struct pick pick_in_backlog(const struct policy *policy, const struct view *view)
{
    const struct version *version = view->version;
    struct pick pick = version->list->totals.irregular != 0 ? pick_unfinished(view) : NO_PICK;
    bool crowded = is_crowded(policy, view);
    unsigned surveys = crowded ? 0 : reclaim_surveys_due(version);
    if (!is_pick(pick) && (surveys != 0 || may_have_dead_rows(policy, version)))
        pick = reclaim_owed(view, policy->filter.call != NULL, surveys);
    if (!is_pick(pick))
        pick = pick_for_reads(view);
    if (!is_pick(pick))
        pick = pick_tier(policy, view, version->defers_flush, crowded);
    return !is_pick(pick) && crowded ? pick_most_even(view) : pick;
}

static uint64_t census_between(const keel_snapshot *leaf, size_t first, size_t end)
{
    uint64_t census = 0;
    for (size_t i = first; i < end; i++)
        census += census_of(leaf->items[i].batch->totals.raw_bytes);
    return census;
}

/* With one plain run to a batch and no reads to weigh, only a tier can be owed, and a count of
 * their members needs no view. */
static bool is_plainly_content(const struct policy *policy, const struct version *version)
{
    static_assert(LIST_FANOUT < 1 << CENSUS_BITS, "a leaf's census must not overflow");
    const keel_snapshot *list = version->list;
    if (list->height != 0 || may_have_dead_rows(policy, version) ||
        reclaim_surveys_due(version) != 0 ||
        weighs_reads(version, list->items[version->backlog - 1].batch) ||
        version->backlog + version->merger_count > crowd_of(policy->backlog_limit))
        return false;
    if (!census_has_full_tier(list->totals.census))
        return true;
    uint64_t census = list->totals.census - census_between(list, version->backlog, list->count);
    for (size_t i = 0; i < version->merger_count; i++) {
        struct batch_range busy = version->mergers[i].inputs;
        census -=
            census_between(list, busy.first, min_size(busy.first + busy.count, version->backlog));
    }
    return !census_has_full_tier(census);
}

/* Out of line, so that the shortcut does not set up a view's frame. */
__attribute__((noinline)) static struct pick pick_from_view(const struct policy *policy,
                                                            const struct version *version)
{
    struct view view;
    view_init(&view, version, version->backlog);
    return pick_in_backlog(policy, &view);
}

struct pick policy_owed(const struct policy *policy, const struct version *version)
{
    if (version->merger_count == MAX_MERGERS)
        return NO_PICK;
    struct pick pick = placement_spills(policy->sink) ? pick_overdrawn(version) : NO_PICK;
    if (!is_pick(pick))
        pick = pick_sweep(version);
    if (is_pick(pick) || version->backlog == 0)
        return pick;
    return is_plainly_content(policy, version) ? NO_PICK : pick_from_view(policy, version);
}

/* A read pays as much for a small run as for a large one, so the newest runs become one where that
 * moves little of the spine, and at least doubles each. */
static struct pick pick_tail(const struct view *view)
{
    size_t best = 0;
    uint64_t bytes = 0;
    uint64_t largest = 0;
    for (size_t count = 1; count <= min_size(view->count, MAX_INPUTS); count++) {
        const struct part *part = view->runs[view->count - count].part;
        bytes += part->raw_bytes;
        largest = max_u64(largest, part->raw_bytes);
        if ((part->rows != 0 && !part->in_memory) ||
            bytes > view->version->list->totals.raw_bytes / TAIL_RATIO)
            break;
        if (largest != 0 && 2 * largest <= bytes)
            best = count;
    }
    return best != 0 && view->version->budget.credit > 0
               ? view_pick(view, view->count - best, best, CHARGE_READS)
               : NO_PICK;
}

struct pick policy_idle(const struct policy *policy, const struct version *version)
{
    const struct tombstones *tombstones = version->list->tombstones;
    if (version->merger_count != 0)
        return NO_PICK;
    if (tombstones &&
        (tombstones->serial != version->sweep.serial || version->sweep.fed_bytes != 0))
        return (struct pick){.action = ACTION_SWEEP};
    struct view view;
    view_init(&view, version, version->backlog);
    struct pick pick = reclaim_idle(&view);
    if (!is_pick(pick))
        pick = pick_tier(policy, &view, false, false);
    if (!is_pick(pick))
        pick = pick_tail(&view);
    size_t runs = view.unseen;
    for (size_t i = 0; i < view.count; i++)
        runs += view.runs[i].part->rows != 0;
    return !is_pick(pick) && runs > SETTLED_RUNS ? pick_most_even(&view) : pick;
}
