/* Merges of files take turns, since each needs room on the disk until it ends.
 *
 * A thread that is about to begin one for any spine first looks for another spine's that is
 * unfinished, and works on that instead. It begins its own only if there is nothing to do there. So
 * about as many run at once as there are threads, and no thread ever waits for another.
 *
 * A merge does not give way to a much larger one, nor if its spine nears its backlog's bound. And a
 * large merge gives way to none: its stages free its inputs as it goes. */
#ifndef KEEL_RUNTIME_SCHED_FILE_TURNS_H
#define KEEL_RUNTIME_SCHED_FILE_TURNS_H

#include "runtime/sched/scheduler.h"

/* Takes a spine that this thread is visiting, and returns the one that should have its turn. If
 * that is another, the visit has moved there. */
keel_spine *file_turns_choose(keel_spine *spine, struct effort effort);

/* Call it after each step. Returns whether the turn must end, so that the next can be chosen. */
bool file_turns_note(keel_spine *spine, struct effort effort);

#endif
