#include "runtime/sched/parking.h"

enum {
    FAN_OUT = 2
};

enum sleep {
    AWAKE,
    ASLEEP,
    SIGNALLED
};

uint32_t parking_enter(struct sleeper *sleeper)
{
    uint32_t seen = eventcount_read(&sleeper->wakeups);
    RELAXED_STORE(&sleeper->parked_at, seen + 1); /* A count has 31 bits. */
    /* Pairs with the fence in wake(): either this worker sees the work, or the waker sees it. */
    fence_full();
    return seen;
}

void parking_leave(struct sleeper *sleeper)
{
    RELAXED_STORE(&sleeper->parked_at, 0);
}

static enum sleep sleep_of(const struct sleeper *sleeper)
{
    uint32_t parked_at = RELAXED_LOAD(&sleeper->parked_at);
    if (parked_at == 0)
        return AWAKE;
    return parked_at == eventcount_read(&sleeper->wakeups) + 1 ? ASLEEP : SIGNALLED;
}

/* Until `most` are woken or `enough` are on their way. The first workers are tried first, so that
 * a light load stays in few caches. */
static void wake(struct parking *parking, size_t most, size_t enough, bool insist)
{
    if (parking->count == 0)
        return;
    fence_full(); /* Pairs with the fence in parking_enter(). */
    for (unsigned i = 0; i < parking->count && most != 0 && enough != 0; i++) {
        enum sleep sleep = sleep_of(&parking->sleepers[i]);
        if (sleep == ASLEEP || (sleep == SIGNALLED && insist))
            eventcount_signal(&parking->sleepers[i].wakeups);
        most -= sleep == ASLEEP;
        enough -= sleep != AWAKE;
    }
}

void parking_wake_one(struct parking *parking)
{
    wake(parking, 1, SIZE_MAX, false);
}

void parking_wake_for(struct parking *parking, size_t tasks)
{
    wake(parking, FAN_OUT, tasks, false);
}

void parking_insist(struct parking *parking)
{
    wake(parking, 1, SIZE_MAX, true);
}

void parking_wake_all(struct parking *parking)
{
    for (unsigned i = 0; i < parking->count; i++)
        eventcount_signal(&parking->sleepers[i].wakeups);
}
