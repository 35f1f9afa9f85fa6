/* A runtime's spines: opening and closing one, and going over all. */
#ifndef KEEL_RUNTIME_SPINES_H
#define KEEL_RUNTIME_SPINES_H

#include "runtime/runtime.h"

/* Runs on a new spine, once it has what was published, and before any other thread can see it. */
typedef keel_status spine_fill_fn(keel_spine *spine, void *context);

/* keel_spine_open(), with an optional `fill`. */
keel_status spines_open(keel_spine **spine, keel_runtime *runtime,
                        const keel_spine_options *options, spine_fill_fn *fill, void *context);

/* keel_spine_close(). A spine that the host never got does not release its diff type. */
void spines_close(keel_spine *spine, bool releases_type);

#endif
