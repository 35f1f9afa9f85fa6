#include "spine/state/view.h"

void view_init(struct view *view, const struct version *version, size_t batches)
{
    static const struct part no_rows;
    view->version = version;
    view->shape = version->list->shape;
    view->unseen = 0;
    size_t count = 0;
    uint32_t index = 0;
    for (; index < batches && count < VIEW_RUNS; index++) {
        const keel_batch *batch = list_at(version->list, index);
        struct view_run run = {batch->part_count ? batch->parts : &no_rows, batch, index, false};
        view->runs[count++] = run;
        for (uint32_t p = 1; p < batch->part_count; p++) {
            if (count == VIEW_RUNS) {
                view->unseen = batch->part_count - p;
                break;
            }
            run.part++;
            view->runs[count++] = run;
        }
    }
    view->count = count;
    view->unseen += batches - index;
    for (size_t m = 0; m < version->merger_count; m++) {
        struct batch_range inputs = version->mergers[m].inputs;
        for (size_t i = inputs.first;
             i < count && view->runs[i].index < inputs.first + inputs.count; i++)
            view->runs[i].busy |= view->runs[i].index >= inputs.first;
    }
    SEAM_COUNT(list_steps, count);
}

static uint32_t part_index(const struct view_run *run)
{
    return run->part->rows != 0 ? (uint32_t)(run->part - run->batch->parts) : 0;
}

static bool same_epoch(const struct view_run *a, const struct view_run *b)
{
    return a->batch == b->batch && a->part->epoch == b->part->epoch;
}

/* Whether the part before, or after, is of the same epoch. */
static bool epoch_goes_on(const struct view_run *run, int step)
{
    return part_index(run) + (uint32_t)step < run->batch->part_count &&
           run->part[step].epoch == run->part->epoch;
}

static struct pick pick_epoch(const struct view_run *run, enum charge charge)
{
    const struct part *parts = run->batch->parts;
    uint32_t first = part_index(run);
    while (first > 0 && parts[first - 1].epoch == run->part->epoch)
        first--;
    uint32_t end = first;
    while (end < run->batch->part_count && end - first < MAX_INPUTS &&
           parts[end].epoch == run->part->epoch)
        end++;
    return (struct pick){
        {run->index, 1}, first, (uint8_t)(end - first), ACTION_MERGE, .charge = (uint8_t)charge};
}

struct pick view_pick(const struct view *view, size_t first, size_t count, enum charge charge)
{
    const struct view_run *from = &view->runs[first];
    const struct view_run *last = from + min_size(count, MAX_INPUTS) - 1;
    const struct view_run *wider_from = from;
    const struct view_run *wider_last = last;
    while (epoch_goes_on(wider_from, -1))
        wider_from--;
    while (epoch_goes_on(wider_last, 1) && wider_last + 1 < view->runs + view->count)
        wider_last++;
    if (count > 1 && wider_last - wider_from < MAX_INPUTS && !epoch_goes_on(wider_last, 1)) {
        from = wider_from;
        last = wider_last;
    }
    if (view->shape->ordered && !same_epoch(from, last) &&
        (epoch_goes_on(from, -1) || epoch_goes_on(last, 1)))
        return pick_epoch(epoch_goes_on(from, -1) ? from : last, charge);
    unsigned sources = 0;
    for (const struct view_run *run = from; run <= last; run++)
        sources += run->part->rows != 0;
    return (struct pick){{from->index, last->index + 1 - from->index},
                         part_index(from),
                         (uint8_t)sources,
                         ACTION_MERGE,
                         .charge = (uint8_t)charge};
}
