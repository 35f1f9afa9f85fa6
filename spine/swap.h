/* Advancing a merge, and swapping its result in for its inputs. */
#ifndef KEEL_SPINE_SWAP_H
#define KEEL_SPINE_SWAP_H

#include "spine/spine.h"

/* Takes one step of a merge, as merger_step() does, and ends the merge if that falls to this
 * thread. Returns the fuel spent. A failure also ends the merge, and becomes the spine's error. */
uint64_t spine_advance_merger(keel_spine *spine, struct merger *merger, bool redo);

#endif
