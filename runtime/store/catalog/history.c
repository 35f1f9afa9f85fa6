#include "runtime/store/catalog/history.h"

#include <inttypes.h>

void history_append(struct history *history, struct manifest *manifest)
{
    *(history->kept.last ? &history->kept.last->later : &history->kept.first) = manifest;
    history->kept.last = history->current = manifest;
}

static keel_status find_new_location(void *found, const struct manifest_spine *before,
                                     const struct manifest_spine *after)
{
    for (size_t b = 0, old = 0; after && b < after->count; b++) {
        const struct manifest_batch *batch = &after->batches[b];
        *(bool *)found |= batch->location.disk && !manifest_spine_has(before, &old, batch);
    }
    return KEEL_OK;
}

bool history_may_add_files(const struct history *history, const struct manifest *manifest)
{
    bool found = false;
    (void)manifest_each_change(history->kept.last, manifest, find_new_location, &found);
    return found;
}

struct manifest *history_forget(struct history *history, uint64_t last)
{
    struct manifest *oldest = history->kept.first;
    if (!oldest || oldest->id > last)
        return NULL;
    history->kept.first = oldest->later;
    if (history->kept.last == oldest)
        history->kept.last = NULL;
    if (history->current == oldest)
        history->current = NULL;
    return oldest;
}

struct manifest *history_find(const struct history *history, uint64_t id)
{
    for (struct manifest *manifest = history->kept.first; manifest; manifest = manifest->later)
        if (manifest->id == id)
            return manifest;
    if (history->kept.first)
        error_set("there is no publication %" PRIu64 ": the store keeps %" PRIu64 " to %" PRIu64,
                  id, history->kept.first->id, history_last_id(history));
    else
        error_set("there is no publication %" PRIu64 ": the store has none", id);
    return NULL;
}

keel_status history_select(struct manifest_range *range, const struct history *history, uint64_t id)
{
    *range = history->kept;
    if (id != 0)
        range->first = range->last = history_find(history, id);
    return id == 0 || range->first ? KEEL_OK : KEEL_E_NOT_FOUND;
}
