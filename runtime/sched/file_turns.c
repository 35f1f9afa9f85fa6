#include "runtime/sched/file_turns.h"

#include "alloc/seam.h"
#include "spine/insert.h"

enum {
    LARGE_MERGE_BYTES = 128 * 1024 * 1024,
    LARGER_RATIO = 4,
};

/* A smaller merge is over within a turn or two. */
#define SMALL_MERGE_BYTES (2 * (uint64_t)SEAM_LIMIT(small_file_bytes, 512 * 1024))

static bool may_give_way(struct file_work work)
{
    return work.unfinished_bytes < SMALL_MERGE_BYTES && work.next_bytes >= SMALL_MERGE_BYTES &&
           work.next_bytes <= LARGE_MERGE_BYTES;
}

/* A mark that is lost in a race comes back with the spine's next step. */
static bool goes_first(keel_spine *other, uint64_t bytes)
{
    uint64_t unfinished = spine_file_work(other, (struct effort){0}).unfinished_bytes;
    if (unfinished >= SMALL_MERGE_BYTES)
        return unfinished <= LARGER_RATIO * bytes && spine_has_work(other, (struct effort){0});
    table_unmark(&scheduler_of(other)->table, scheduled(other)->slot, MARK_FILE_MERGE);
    return false;
}

keel_spine *file_turns_choose(keel_spine *spine, struct effort effort)
{
    struct table *table = &scheduler_of(spine)->table;
    if (table_next(table, 0, MARK_FILE_MERGE) == NO_SLOT)
        return spine;
    struct file_work work = spine_file_work(spine, effort);
    if (!may_give_way(work) || spine_is_pressed(spine))
        return spine;
    for (uint32_t slot = 0; (slot = table_next(table, slot, MARK_FILE_MERGE)) != NO_SLOT; slot++) {
        keel_spine *other = table_visit(table, slot, MARK_FILE_MERGE);
        if (!other)
            continue;
        bool first = goes_first(other, work.next_bytes);
        table_leave(table, first ? spine : other);
        if (first)
            return other;
    }
    return spine;
}

bool file_turns_note(keel_spine *spine, struct effort effort)
{
    if (!spine->owner->sink)
        return false;
    struct file_work work = spine_file_work(spine, effort);
    if (work.unfinished_bytes >= SMALL_MERGE_BYTES)
        table_mark(&scheduler_of(spine)->table, scheduled(spine)->slot, MARK_FILE_MERGE);
    return may_give_way(work);
}
