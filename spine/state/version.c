#include "spine/state/version.h"

bool mergers_use(const struct merging *mergers, size_t count, struct batch_range batches)
{
    for (size_t i = 0; i < count; i++)
        if (mergers[i].inputs.first < batches.first + batches.count &&
            batches.first < mergers[i].inputs.first + mergers[i].inputs.count)
            return true;
    return false;
}

bool version_has_work(const struct version *version)
{
    bool work = version->owed.action != ACTION_NONE;
    for (size_t i = 0; i < version->merger_count; i++)
        work |= merger_has_unclaimed(version->mergers[i].merger);
    return work;
}
