/* Keel as an engine of the rows on a live spine: its public API, default options, no workers. */
#ifndef BENCH_KEEL_LIVE_H
#define BENCH_KEEL_LIVE_H

#include "harness/live.h"

extern const struct live_engine keel_live;

#endif
