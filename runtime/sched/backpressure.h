/* Telling a writer whose insert was refused when to try again.
 *
 * An insert is refused at its spine's bound on the backlog, or at the runtime's bound on batches
 * that wait for a file. The writer then requests KEEL_EVENT_ROOM and tries once more, so room is
 * either seen by that second try or announced. */
#ifndef KEEL_RUNTIME_SCHED_BACKPRESSURE_H
#define KEEL_RUNTIME_SCHED_BACKPRESSURE_H

#include "runtime/sched/scheduler.h"

/* Whether inserted batches that wait for a file have reached their bound. Those of a failed spine
 * do not count: nothing will spill them, and that spine takes no more. */
bool backpressure_is_overdrawn(struct scheduler *scheduler);

/* Asks for KEEL_EVENT_ROOM. The caller must try its insert again afterwards. */
void backpressure_request_room(keel_spine *spine);

/* Sends KEEL_EVENT_ROOM if it was requested. The next insert may be refused for another reason. */
void backpressure_offer_room(keel_spine *spine);
void backpressure_offer_room_to_all(struct scheduler *scheduler);

/* Offers room on every spine, if the batches that wait for a file are under their bound again. */
void backpressure_offer_spill_room(struct scheduler *scheduler);

/* Makes the offers that `event` calls for, after wakeups_dispatch() has seen it. */
void backpressure_after_event(struct scheduler *scheduler, const keel_event *event);

#endif
