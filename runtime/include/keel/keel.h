/* Keel: a multithreaded merge runtime. Start with <keel/status.h> for the conventions.
 *
 * <keel/arrow.h> is left out, since it defines names of Arrow's. <keel/keel.hpp> is for C++. */
#ifndef KEEL_KEEL_H
#define KEEL_KEEL_H

#include <keel/batch.h>
#include <keel/data.h>
#include <keel/encode.h>
#include <keel/event.h>
#include <keel/forget.h>
#include <keel/join.h>
#include <keel/memory.h>
#include <keel/metrics.h>
#include <keel/read.h>
#include <keel/rescale.h>
#include <keel/runtime.h>
#include <keel/spine.h>
#include <keel/status.h>
#include <keel/store.h>
#include <keel/wire.h>

#endif
