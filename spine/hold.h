/* Opening, moving and closing holds. */
#ifndef KEEL_SPINE_HOLD_H
#define KEEL_SPINE_HOLD_H

#include "spine/spine.h"

struct hold_request {
    enum {
        HOLD_OPEN_HERE,
        HOLD_OPEN_AT,
        HOLD_ADVANCE,
        HOLD_CLOSE
    } kind;
    struct claim claim;
};

/* Checks the host's frontiers, and borrows them for a request to move `hold`. */
keel_status hold_request_advance(struct hold_request *request, keel_hold *hold,
                                 const keel_frontier *logical, const keel_frontier *physical);

/* The edit_fn that carries out a `struct hold_request`. */
keel_status hold_edit(struct draft *draft, void *context);

#endif
