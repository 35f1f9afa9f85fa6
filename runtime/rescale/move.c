/* Splitting and concatenating. The new spine is made whole first, and only then does an old one
 * lose anything, so a failure changes nothing. */
#include "runtime/sched/forget.h"
#include "runtime/spines.h"
#include "spine/origins.h"

#include <keel/rescale.h>

static keel_status fill(keel_spine *spine, void *origins)
{
    return spine_fill_from(spine, origins);
}

static keel_status conclude(struct origins *origins, keel_status status)
{
    if (status == KEEL_OK)
        snapshot_claim_chunks(origins->filled);
    keel_snapshot_release(origins->filled);
    for (size_t i = 0; i < origins->count; i++)
        keel_snapshot_release(origins->snapshots[i]);
    return status;
}

static keel_status split(keel_spine **part, keel_spine *spine, struct origins *origins,
                         const keel_spine_options *options)
{
    keel_spine *opened = NULL;
    TRY(keel_snapshot_take(&origins->snapshots[0], spine));
    TRY(spines_open(&opened, runtime_of(spine), options, fill, origins));
    keel_status status = forget_range(spine, origins->from, origins->before, origins->snapshots[0]);
    if (status == KEEL_OK)
        *part = opened;
    else
        spines_close(opened, false);
    return status;
}

keel_status keel_spine_split(keel_spine **part, keel_spine *spine, const keel_datum *from,
                             const keel_datum *before, const keel_spine_options *options)
{
    REQUIRE(part);
    REQUIRE(spine);
    TRY(scheduler_check_open(scheduler_of(spine)));
    if (from)
        TRY(shape_check_datum(&spine->shape, FIELD_KEY, *from));
    if (before)
        TRY(shape_check_datum(&spine->shape, FIELD_KEY, *before));
    struct origins origins = {.count = 1, .from = from, .before = before};
    return conclude(&origins, split(part, spine, &origins, options));
}

/* Whether `other` has no key from the first to the last of `inner`. Keys whose updates have all
 * cancelled do not count. */
static keel_status lies_apart(bool *apart, keel_cursor *inner, keel_cursor *other,
                              const struct shape *shape)
{
    TRY(keel_cursor_rewind(inner));
    if ((*apart = !keel_cursor_has_key(inner)))
        return KEEL_OK;
    TRY(keel_cursor_seek_key(other, keel_cursor_key(inner)));
    TRY(keel_cursor_last_key(inner));
    *apart = !keel_cursor_has_key(other) ||
             datum_compare(shape, FIELD_KEY, keel_cursor_key(other), keel_cursor_key(inner)) > 0;
    return KEEL_OK;
}

static keel_status check_disjoint(keel_snapshot *const *snapshots)
{
    keel_query query = {KEEL_QUERY_DEFAULTS, .start = KEEL_START_NOWHERE};
    keel_cursor *cursors[2] = {NULL, NULL};
    keel_status status = KEEL_OK;
    for (size_t i = 0; i < 2 && status == KEEL_OK; i++)
        status = keel_cursor_open(&cursors[i], snapshots[i], &query);
    bool apart = false;
    for (size_t i = 0; i < 2 && status == KEEL_OK && !apart; i++)
        status = lies_apart(&apart, cursors[i], cursors[1 - i], snapshots[0]->shape);
    keel_cursor_close(cursors[0]);
    keel_cursor_close(cursors[1]);
    if (status == KEEL_OK && !apart)
        return FAIL(KEEL_E_ARGUMENT, "the keys of spines \"%s\" and \"%s\" overlap",
                    snapshots[0]->shape->spine_name, snapshots[1]->shape->spine_name);
    return status;
}

static keel_status concat(keel_spine **whole, keel_spine *first, keel_spine *second,
                          struct origins *origins, const keel_spine_options *options)
{
    keel_snapshot **snapshots = origins->snapshots;
    TRY(keel_snapshot_take(&snapshots[0], first));
    TRY(keel_snapshot_take(&snapshots[1], second));
    unsigned dims = first->shape.stated.time_dims;
    if (!frontier_equal(list_upper(snapshots[0]), list_upper(snapshots[1])))
        return FAIL(KEEL_E_FRONTIER, "spine \"%s\" ends at %s, but spine \"%s\" ends at %s",
                    keel_spine_name(first), frontier_text(list_upper(snapshots[0]), dims).text,
                    keel_spine_name(second), frontier_text(list_upper(snapshots[1]), dims).text);
    TRY(check_disjoint(snapshots));
    return spines_open(whole, runtime_of(first), options, fill, origins);
}

keel_status keel_spine_concat(keel_spine **whole, keel_spine *first, keel_spine *second,
                              const keel_spine_options *options)
{
    REQUIRE(whole);
    REQUIRE(first);
    REQUIRE(second);
    if (first == second || runtime_of(first) != runtime_of(second) ||
        !shape_equal(&first->shape, &second->shape))
        return FAIL(KEEL_E_ARGUMENT,
                    "only two spines of one runtime and one shape can be concatenated");
    TRY(scheduler_check_open(scheduler_of(first)));
    struct origins origins = {.count = 2};
    TRY(conclude(&origins, concat(whole, first, second, &origins, options)));
    keel_spine_close(first);
    keel_spine_close(second);
    return KEEL_OK;
}
