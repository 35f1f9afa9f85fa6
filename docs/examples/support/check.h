/* The examples' error handling: say why, and stop. */
#ifndef EXAMPLES_CHECK_H
#define EXAMPLES_CHECK_H

#include <keel/status.h>

#include <stdio.h>
#include <stdlib.h>

#include "message.h"

static inline void check(keel_status status)
{
    if (status == KEEL_OK)
        return;
    fflush(stdout);
    print_message(keel_error_message());
    /* Not exit(), which two threads may not call at once. */
    _Exit(EXIT_FAILURE);
}

#endif
