#include "spine/stream/source.h"

keel_status source_split(struct source *parts, size_t *count, const struct source *source,
                         const struct tombstones *tombstones, const keel_batch *batch)
{
    struct run_range visible[MAX_VISIBLE_RANGES];
    size_t ranges = 0;
    TRY(tombstones_visible(visible, &ranges, tombstones, batch->shape, source->run,
                           batch->description.upper));
    for (size_t i = 0; i < ranges; i++) {
        struct run_range range = run_range_within(visible[i], source_range(source));
        if (run_range_is_empty(range))
            continue;
        struct source *part = &parts[(*count)++];
        *part = *source;
        part->at = range.at;
        part->end = range.end;
    }
    return KEEL_OK;
}
