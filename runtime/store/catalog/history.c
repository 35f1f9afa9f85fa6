#include "runtime/store/catalog/history.h"

#include <inttypes.h>

void history_append(struct history *history, struct manifest *manifest)
{
    struct manifest **tail = &history->kept;
    while (*tail)
        tail = &(*tail)->later;
    *tail = history->current = manifest;
    history->last = manifest->id;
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
