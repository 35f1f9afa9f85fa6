#include "spine/data/frontier.h"

#include "alloc/error.h"
#include "alloc/util.h"

#include <inttypes.h>
#include <stdio.h>
#include <string.h>

static const keel_time time_zero;
const struct frontier frontier_start = {&time_zero, 1};

keel_time keel_tick(uint64_t time)
{
    return (keel_time){{time}};
}

keel_frontier keel_at(uint64_t time)
{
    return (keel_frontier){.count = 1, .first = {{time}}};
}

keel_frontier keel_frontier_of(const keel_time *times, size_t count)
{
    if (count == 1 && !times) /* Would pass for time zero; make it one that is refused. */
        return (keel_frontier){.count = SIZE_MAX};
    return count ? (keel_frontier){count, times, times ? times[0] : time_zero} : keel_closed();
}

keel_frontier keel_closed(void)
{
    return (keel_frontier){.times = &time_zero};
}

static struct frontier frontier_borrow(const keel_frontier *theirs)
{
    return theirs->times ? (struct frontier){theirs->times, theirs->count}
                         : (struct frontier){&theirs->first, min_size(theirs->count, 1)};
}

bool keel_time_beyond(keel_time time, keel_frontier frontier)
{
    return time_beyond(&time, frontier_borrow(&frontier));
}

bool wide_frontier_at_most(struct frontier a, struct frontier b)
{
    for (size_t i = 0; i < b.count; i++)
        if (!time_beyond(&b.times[i], a))
            return false;
    return true;
}

bool frontier_equal(struct frontier a, struct frontier b)
{
    return frontier_at_most(a, b) && frontier_at_most(b, a);
}

keel_time frontier_floor(struct frontier frontier)
{
    keel_time floor = frontier.count ? frontier.times[0] : time_zero;
    for (size_t i = 1; i < frontier.count; i++)
        for (unsigned d = 0; d < KEEL_MAX_TIME_DIMS; d++)
            floor.at[d] = min_u64(floor.at[d], frontier.times[i].at[d]);
    return floor;
}

/* Advancing raises a coordinate to the floor, which changes `cut <= time` only if the cut's
 * coordinate is above zero and at most the floor. */
bool frontier_separates(struct frontier cut, struct frontier since)
{
    keel_time floor = frontier_floor(since);
    for (size_t i = 0; i < cut.count; i++)
        for (unsigned d = 0; d < KEEL_MAX_TIME_DIMS; d++)
            if (cut.times[i].at[d] != 0 && cut.times[i].at[d] <= floor.at[d])
                return false;
    return true;
}

static bool sorts_before(const keel_time *a, const keel_time *b)
{
    for (unsigned d = 0; d < KEEL_MAX_TIME_DIMS; d++)
        if (a->at[d] != b->at[d])
            return a->at[d] < b->at[d];
    return false;
}

size_t antichain_insert(keel_time *times, size_t count, const keel_time *time)
{
    if (time_beyond(time, (struct frontier){times, count}))
        return count;
    size_t kept = 0;
    for (size_t i = 0; i < count; i++)
        if (!time_at_most(time, &times[i]))
            times[kept++] = times[i];
    size_t at = kept;
    for (; at > 0 && sorts_before(time, &times[at - 1]); at--)
        times[at] = times[at - 1];
    times[at] = *time;
    return kept + 1;
}

static bool is_start(struct frontier frontier)
{
    return frontier.count == 1 && time_at_most(frontier.times, &time_zero);
}

size_t frontier_bytes(struct frontier frontier)
{
    return is_start(frontier) ? 0 : frontier.count * sizeof(keel_time);
}

struct frontier frontier_copy(keel_time **storage, struct frontier frontier)
{
    if (is_start(frontier))
        return frontier_start;
    if (frontier.count == 1) {
        **storage = frontier.times[0];
        return (struct frontier){(*storage)++, 1};
    }
    struct frontier copy = {*storage, 0};
    for (size_t i = 0; i < frontier.count; i++)
        copy.count = antichain_insert(*storage, copy.count, &frontier.times[i]);
    *storage += copy.count;
    return copy;
}

size_t description_bytes(const struct description *description)
{
    return frontier_bytes(description->lower) + frontier_bytes(description->upper) +
           frontier_bytes(description->since);
}

struct description description_copy(keel_time *storage, const struct description *description)
{
    struct description copy;
    copy.lower = frontier_copy(&storage, description->lower);
    copy.upper = frontier_copy(&storage, description->upper);
    copy.since = frontier_copy(&storage, description->since);
    return copy;
}

keel_status time_import(const keel_time *time, unsigned dims, const char *what)
{
    for (unsigned d = dims; d < KEEL_MAX_TIME_DIMS; d++)
        if (time->at[d] != 0)
            return FAIL(KEEL_E_ARGUMENT, "%s sets coordinate %u, but this spine's times have %u",
                        what, d + 1, dims);
    return KEEL_OK;
}

keel_status frontier_import(struct frontier *frontier, const keel_frontier *theirs, unsigned dims,
                            const char *what)
{
    if (!frontier_is_set(theirs))
        return FAIL(KEEL_E_ARGUMENT, "%s is unset; for the empty one, use keel_closed()", what);
    if (theirs->count > 1 && !theirs->times)
        return FAIL(KEEL_E_ARGUMENT, "%s has elements, but its `times` is null", what);
    if (theirs->count > KEEL_MAX_FRONTIER)
        return FAIL(KEEL_E_LIMIT, "%s has %zu elements; the limit is %d", what, theirs->count,
                    KEEL_MAX_FRONTIER);
    *frontier = frontier_borrow(theirs);
    for (size_t i = 0; i < frontier->count; i++)
        TRY(time_import(&frontier->times[i], dims, what));
    return KEEL_OK;
}

keel_frontier frontier_export(struct frontier frontier)
{
    return keel_frontier_of(frontier.times, frontier.count);
}

keel_description description_export(const struct description *description)
{
    return (keel_description){frontier_export(description->lower),
                              frontier_export(description->upper),
                              frontier_export(description->since)};
}

struct frontier_text time_text(const keel_time *time, unsigned dims)
{
    struct frontier_text out = {""};
    size_t used = 0;
    for (unsigned d = 0; d < dims; d++)
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRIu64 "%s",
                                 dims > 1 && d == 0 ? "(" : "", time->at[d],
                                 dims == 1 ? "" : (d + 1 < dims ? ", " : ")"));
    return out;
}

struct frontier_text frontier_text(struct frontier frontier, unsigned dims)
{
    struct frontier_text out = {"["};
    size_t used = 1;
    for (size_t i = 0; i < frontier.count; i++) {
        struct frontier_text time = time_text(&frontier.times[i], dims);
        bool fits = used + strlen(time.text) + sizeof ", , ...]" <= sizeof out.text;
        used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%s", i ? ", " : "",
                                 fits ? time.text : "...");
        if (!fits)
            break;
    }
    out.text[used] = ']';
    return out;
}
