/* Read sections, and the retirement of the headers that they traverse.
 *
 * A *root* is a block that readers reach from a shared pointer, such as a version. The thread that
 * unlinks one passes it to rcu_retire(), and only then drops the references that the root held. A
 * header that readers reach through a root goes to rcu_free() when its last reference drops. */
#ifndef KEEL_ALLOC_RCU_H
#define KEEL_ALLOC_RCU_H

#include "alloc/block.h"

/* Gives this thread its place in liburcu's registry. Without this, its first section takes one, and
 * liburcu aborts if it cannot map memory for that. May block. */
keel_status rcu_register(void);

/* Sections nest. `account` is the one whose headers were read. Wait-free, after a thread's first.
 */
void rcu_enter(void);
void rcu_leave(struct account *account);

/* Waits until every section that has begun has ended. Not inside one. */
void rcu_synchronize(void);

/* Frees a root after a grace period. Not inside a section: once the arena is closed, this waits for
 * the grace period itself. */
void rcu_retire(struct block *root);

/* Frees a header once no reader can see it. Never blocks, and never wakes a thread. */
void rcu_free(struct block *header);

/* For the one thread that reclaims. rcu_pending() counts the blocks that wait. `retire_wakeups` is
 * signalled when there come to be any, and at rcu_close(). After that, the thread must go on until
 * nothing is pending. */
size_t rcu_pending(struct arena *arena);
void rcu_reclaim(struct arena *arena);
void rcu_close(struct arena *arena);
bool rcu_closed(struct arena *arena);

/* Holds liburcu still across a fork(), and returns whether it could. If so, rcu_after_fork() must
 * follow in both processes; in the child it forgets the threads that are gone. */
bool rcu_before_fork(void);
void rcu_after_fork(bool in_child);

#endif
