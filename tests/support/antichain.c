#include "antichain.h"

#include <stdlib.h>

bool time_le(keel_time left, keel_time right)
{
    for (int dim = 0; dim < KEEL_MAX_TIME_DIMS; dim++) {
        if (left.at[dim] > right.at[dim])
            return false;
    }
    return true;
}

int time_compare(keel_time left, keel_time right)
{
    for (int dim = 0; dim < KEEL_MAX_TIME_DIMS; dim++) {
        if (left.at[dim] != right.at[dim])
            return left.at[dim] < right.at[dim] ? -1 : 1;
    }
    return 0;
}

keel_time time_join(keel_time left, keel_time right)
{
    for (int dim = 0; dim < KEEL_MAX_TIME_DIMS; dim++) {
        if (right.at[dim] > left.at[dim])
            left.at[dim] = right.at[dim];
    }
    return left;
}

keel_time time_advance(keel_time time, const struct antichain *since)
{
    keel_time meet = time;
    for (size_t i = 0; i < since->count; i++) {
        keel_time join = time_join(time, since->at[i]);
        for (int dim = 0; dim < KEEL_MAX_TIME_DIMS; dim++) {
            if (i == 0 || join.at[dim] < meet.at[dim])
                meet.at[dim] = join.at[dim];
        }
    }
    return meet;
}

bool antichain_beyond(const struct antichain *frontier, keel_time time)
{
    for (size_t i = 0; i < frontier->count; i++) {
        if (time_le(frontier->at[i], time))
            return true;
    }
    return false;
}

bool antichain_at_most(const struct antichain *earlier, const struct antichain *later)
{
    for (size_t i = 0; i < later->count; i++) {
        if (!antichain_beyond(earlier, later->at[i]))
            return false;
    }
    return true;
}

bool antichain_equal(const struct antichain *left, const struct antichain *right)
{
    return antichain_at_most(left, right) && antichain_at_most(right, left);
}

void antichain_add(struct antichain *frontier, keel_time time)
{
    if (antichain_beyond(frontier, time))
        return;
    size_t kept = 0;
    for (size_t i = 0; i < frontier->count; i++) {
        if (!time_le(time, frontier->at[i]))
            frontier->at[kept++] = frontier->at[i];
    }
    if (kept == ANTICHAIN_MAX)
        abort();
    frontier->at[kept] = time;
    frontier->count = kept + 1;
}

struct antichain antichain_from(keel_frontier frontier)
{
    struct antichain copy = {0};
    for (size_t i = 0; i < frontier.count; i++)
        antichain_add(&copy, frontier.times ? frontier.times[i] : frontier.first);
    return copy;
}

keel_frontier antichain_lend(const struct antichain *frontier)
{
    return keel_frontier_of(frontier->at, frontier->count);
}
