/* Advancing a merge, and swapping its result in for its inputs. */
#ifndef KEEL_SPINE_SWAP_H
#define KEEL_SPINE_SWAP_H

#include "spine/spine.h"

/* Takes one step of a merge, as merger_step() does, and ends the merge if that falls to this
 * thread. It spends some fuel even if there was nothing to do. A failure also ends the merge, and
 * becomes the spine's error. */
struct spent spine_advance_merger(keel_spine *spine, struct merger *merger, unsigned redo);

#endif
