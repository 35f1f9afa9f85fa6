/* A runtime's spines, by slot, and the sets of slots that need attention.
 *
 * A spine with work is a bit in a set, not an item in a queue: no thread owns it, so any number can
 * work on it at once, and a stopped thread hides it from nobody. Marking costs no allocation, and
 * unmarked spines cost no time. */
#ifndef KEEL_RUNTIME_SCHED_TABLE_H
#define KEEL_RUNTIME_SCHED_TABLE_H

#include "runtime/sched/visitors.h"
#include "spine/spine.h"

#include <keel/runtime.h>

/* How lately something happened to a spine; see maintenance.c. */
enum activity {
    ACTIVITY_QUIET,
    ACTIVITY_COOLING,
    ACTIVITY_BUSY
};

/* A spine, and what the scheduler keeps for it. */
struct scheduled_spine {
    keel_spine spine;
    struct visitors visitors;  /* Threads that found the spine through the table. */
    struct visitors callbacks; /* Threads in the host's `on_event` for this spine. */
    uint32_t slot;
    struct eventcount waiters; /* For keel_spine_wait(). */
    _Atomic uint8_t activity;  /* An `enum activity`: of any change by the host, */
    _Atomic uint8_t inflow;    /* and of inserts that had rows. */
    _Atomic bool wants_room;   /* An insert was refused, and awaits KEEL_EVENT_ROOM. */
    _Atomic uint64_t stalls;
};

static inline struct scheduled_spine *scheduled(keel_spine *spine)
{
    return CONTAINER_OF(spine, struct scheduled_spine, spine);
}

enum mark {
    MARK_OPEN,
    MARK_READY,   /* The spine may have work. */
    MARK_WATCHED, /* The spine is merging or not yet quiet, so each maintenance tick visits it. */
    MARK_FAILED,  /* The spine may have an error. */
    MARK_FILE_MERGE, /* The spine may have an unfinished merge of files; see file_turns.h. */
    MARKS
};

#define NO_SLOT UINT32_MAX

struct table {
    struct account *account;
    /* Signalled when the last visitor leaves a spine that is being removed. */
    struct eventcount departures;
    _Atomic size_t count;
    _Atomic(struct table_page *) pages[KEEL_MAX_SPINES / BITSET_BITS];
};

keel_status table_add(struct table *table, keel_spine *spine);

/* Returns once no thread is visiting the spine, and none can begin to. Blocks. */
void table_remove(struct table *table, keel_spine *spine);

/* Frees the pages; no spine is left. */
void table_clear(struct table *table);

/* As for a bitset: marking follows all earlier accesses, and returns whether the mark is new;
 * unmarking precedes all later ones. */
bool table_mark(struct table *table, uint32_t slot, enum mark mark);
void table_unmark(struct table *table, uint32_t slot, enum mark mark);

/* The first marked slot from `from` on, or NO_SLOT. */
uint32_t table_next(struct table *table, uint32_t from, enum mark mark);

/* Keeps the spine in `slot` from being freed until table_leave(). If there is none, it returns
 * NULL, and takes `mark` off the slot if that is one which a hold can set after its spine has
 * closed. */
keel_spine *table_visit(struct table *table, uint32_t slot, enum mark mark);
void table_leave(struct table *table, keel_spine *spine);

/* Visits each marked spine, and returns whether there was any. */
bool table_each(struct table *table, enum mark mark, keel_spine_fn *visit, void *context);

#endif
