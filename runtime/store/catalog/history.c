#include "runtime/store/catalog/history.h"

#include <inttypes.h>

static keel_status mark_file(void *manifest, struct disk_file *disk)
{
    disk->newest_publication = ((const struct manifest *)manifest)->id;
    return KEEL_OK;
}

void history_append(struct history *history, struct manifest *manifest)
{
    struct manifest **tail = &history->kept;
    while (*tail)
        tail = &(*tail)->later;
    *tail = history->current = manifest;
    history->last = manifest->id;
    (void)manifest_each_file(manifest, mark_file, manifest);
}

static keel_status find_in_last(void *history, struct disk_file *disk)
{
    uint64_t last = ((const struct history *)history)->last;
    return last != 0 && disk->newest_publication == last ? KEEL_OK : KEEL_E_NOT_FOUND;
}

bool history_adds_files(struct history *history, const struct manifest *manifest)
{
    return manifest_each_file(manifest, find_in_last, history) != KEEL_OK;
}

void history_forget(struct history *history, uint64_t last)
{
    while (history->kept && history->kept->id <= last) {
        struct manifest *oldest = history->kept;
        history->kept = oldest->later;
        if (history->current == oldest)
            history->current = NULL;
        manifest_release(oldest);
    }
}

struct manifest *history_find(const struct history *history, uint64_t id)
{
    for (struct manifest *manifest = history->kept; manifest; manifest = manifest->later)
        if (manifest->id == id)
            return manifest;
    if (history->kept)
        error_set("there is no publication %" PRIu64 ": the store keeps %" PRIu64 " to %" PRIu64,
                  id, history->kept->id, history->last);
    else
        error_set("there is no publication %" PRIu64 ": the store has none", id);
    return NULL;
}
