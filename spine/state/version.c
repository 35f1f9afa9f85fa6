#include "spine/state/version.h"

bool mergers_use(const struct merging *mergers, size_t count, struct batch_range batches)
{
    for (size_t i = 0; i < count; i++)
        if (mergers[i].inputs.first < batches.first + batches.count &&
            batches.first < mergers[i].inputs.first + mergers[i].inputs.count)
            return true;
    return false;
}

size_t version_tasks(const struct version *version)
{
    size_t tasks = version->owed.action != ACTION_NONE;
    for (size_t i = 0; i < version->merger_count; i++)
        tasks += merger_unclaimed(version->mergers[i].merger);
    return tasks;
}
