/* Marks, the workers' eventcounts, and parking: runtime/sched/.
 *
 * Producers give work to a spine, whose slot may still bear the mark of an earlier spine. Two
 * workers do it, while a thread of the host's may call keel_runtime_work(). The eventcount is
 * Concurrency Kit's, taken on trust: a signal is one step. So is liburcu's grace period.
 *
 * Shown: once all is still, no work is left, though the maintenance thread never runs. With that
 * thread, whose ticks visit only a spine that is watched, the same holds if a producer stops for
 * good after its read section, or one of two workers as it parks. Closing ends every worker. */

#define WORKERS 2
#define wake_all() signalled = (1 << WORKERS) - 1
#define eventcount_read() signalled = signalled & ~(1 << me)
#define eventcount_wait() signalled & (1 << me)

bool in_table;
byte work;
bool marked;
byte signalled; /* A bit for each worker: a signal has come since it read the eventcount. */
byte parked;    /* And another: it shows what it read. */
bool closed;

#define QUIET 0
#define BUSY 2
byte activity;
bool watched;
bool maintenance_signalled;
byte in_section; /* A bit for each producer. */
byte awaited;    /* Those that the grace period still waits for. */

bool may_stop;
bool worker_stops;
byte futile_ticks;
byte finished;

#ifdef BUG_SIGNALLED_WORKER_COUNTS_AS_WOKEN
#define asleep(worker) (parked & (1 << worker))
#else
#define asleep(worker) (parked & ~signalled & (1 << worker))
#endif

inline wake_one() {
    if
    :: asleep(0) -> signalled = signalled | 1
    :: else ->
        if
        :: asleep(1) -> signalled = signalled | 2
        :: else
        fi
    fi
}

inline mark_ready() {
    if
    :: marked
    :: d_step { !marked -> marked = true }; wake_one()
    fi
}

/* A turn may end early, for want of fuel. */
inline fuel_spend() {
    do
    :: d_step { work > 0 -> work-- }
    :: atomic { work > 0 -> work--; break }
    :: work == 0 ->
        marked = false;
#ifndef BUG_NO_SECOND_LOOK
        if
        :: work > 0 -> mark_ready()
        :: else
        fi;
#endif
        break
    od
}

/* table_visit(), which tidies away a stale mark, and then the turn. */
inline visit(has_fuel) {
    if
    :: in_table
    :: else ->
        marked = false;
        if
#ifndef BUG_TIDY_WITHOUT_SECOND_LOOK
        :: in_table -> marked = true
#endif
        :: else -> goto visited
        fi
    fi;
    if
    :: has_fuel -> fuel_spend()
    :: else
    fi;
visited:
    skip
}

proctype worker(byte me) {
    do
    :: if
        :: closed -> break
        :: else
        fi;
        if
        :: marked -> visit(true)
        :: else ->
            eventcount_read();
            parked = parked | (1 << me);
            if
#ifndef BUG_NO_LOOK_AFTER_PARKING
            :: marked
#endif
            :: closed
            :: else ->
#ifdef BUG_READ_EVENTCOUNT_AFTER_LOOKING
                eventcount_read();
#endif
                eventcount_wait()
            fi;
            d_step { parked = parked & ~(1 << me); futile_ticks = 0 }
        fi
    od;
    finished++
}

/* Left out where there is no maintenance thread to see it. */
inline note_activity() {
    if
    :: (may_stop || worker_stops) && activity != BUSY ->
        activity = BUSY;
        if
        :: watched
        :: d_step { !watched -> watched = true }; maintenance_signalled = true
        fi
    :: else
    fi
}

proctype producer(byte mine) {
    atomic { in_table = true; in_section = in_section | mine * (may_stop || worker_stops) };
#ifndef BUG_ACTIVITY_NOTED_AFTER_SECTION
    note_activity();
#endif
    work++;
    d_step { in_section = in_section & ~mine; awaited = awaited & ~mine };
    if
    :: may_stop && mine == 1 -> false
    :: d_step { may_stop && mine == 1 && !marked -> marked = true }; false /* Before its signal. */
    :: skip
    fi;
#ifdef BUG_ACTIVITY_NOTED_AFTER_SECTION
    note_activity();
#endif
    mark_ready()
}

/* The visit of a tick to a watched spine. Time is not modelled: ticks come at any pace. */
inline cool() {
    watched = false;
    seen = activity;
    d_step { activity = (seen != QUIET && activity == seen -> seen - 1 : activity) };
    if
#ifndef BUG_WORK_LEAVES_THE_WATCH
    :: work > 0 -> watched = true
#endif
    :: activity != QUIET -> watched = true
    :: else
    fi;
    if
    :: work > 0 ->
#ifdef BUG_TICK_SIGNALS_ONLY_FOR_NEW_MARK
        mark_ready()
#else
        marked = true;
        wake_one()
#endif
        ;
        /* Ticks never end while there is work, so they must soon wake the worker that can do it. */
        d_step { futile_ticks = futile_ticks + ((parked & ~signalled) >> 1); assert(futile_ticks < 3) }
    :: else
    fi
}

proctype maintenance() {
    byte seen;
    do
    :: maintenance_signalled = false;
        if
        :: watched ->
            cool();
#ifndef BUG_NO_GRACE_PERIOD
            if
            :: seen == BUSY -> awaited = in_section; awaited == 0
            :: else
            fi;
#endif
            seen = 0
        :: else -> maintenance_signalled
        fi
    od
}

/* With workers, the host's thread changes no mark unless it runs out of work, as a worker's turn does. */
proctype host() {
#ifdef BUG_HOST_TIDIES_MARKS
    if
    :: marked -> visit(false)
    :: else
    fi;
#endif
    if
    :: in_table -> fuel_spend()
    :: skip
    fi
}

init {
    atomic {
        run producer(1);
        run worker(1);
        if
        :: may_stop = true; in_table = true; run producer(2); run maintenance()
        :: worker_stops = true; parked = 1; in_table = true; run maintenance()
        :: run producer(2); run worker(0)
        :: run worker(0); run host()
        :: run worker(0); run host(); marked = true
        fi
    };
    timeout;
    assert(work == 0);
    closed = true;
    wake_all();
    timeout;
    assert(finished == (may_stop || worker_stops -> 1 : WORKERS))
}
