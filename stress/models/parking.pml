/* Marks, the workers' eventcount, and parking: runtime/sched/.
 *
 * Two producers give work to a spine, whose slot may still bear the mark of an earlier spine. Two
 * workers do it, while a thread of the host's may call keel_runtime_work(). The eventcount is
 * Concurrency Kit's, taken on trust: a signal is one step.
 *
 * Shown: once all is still, no work is left, with no help from the maintenance thread's timer. If a
 * producer stops for good, one tick of that thread is enough. Closing ends every worker. */

#define WORKERS 2
#define eventcount_signal() signalled = (1 << WORKERS) - 1
#define eventcount_read() signalled = signalled & ~(1 << me)
#define eventcount_wait() signalled & (1 << me)

bool in_table;
byte work;
bool marked;
byte signalled; /* A bit for each worker: a signal has come since it read the eventcount. */
bool closed;

bool stopped;
byte finished;

inline mark_ready() {
    if
    :: marked
    :: d_step { !marked -> marked = true }; eventcount_signal()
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
    :: eventcount_read();
        if
        :: closed -> break
        :: else
        fi;
        if
        :: marked -> visit(true)
        :: else ->
#ifdef BUG_READ_EVENTCOUNT_AFTER_LOOKING
            eventcount_read();
#endif
            if
            :: closed
            :: else -> eventcount_wait()
            fi
        fi
    od;
    finished++
}

proctype producer() provided (_pid != 1 || !stopped) {
    in_table = true;
    work++;
    mark_ready()
}

/* With workers, it changes no mark unless it runs out of work, as a worker's turn does. */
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
        if
        :: marked = true
        :: skip
        fi;
        run producer();
        run producer();
        run host();
        run worker(0);
        run worker(1)
    };
    if
    :: stopped = true;
        timeout;
        if
        :: work > 0 ->
#ifdef BUG_TICK_SIGNALS_ONLY_FOR_NEW_MARK
            mark_ready()
#else
            marked = true;
            eventcount_signal()
#endif
        :: else
        fi
    :: skip
    fi;
    timeout;
    assert(work == 0);
    closed = true;
    eventcount_signal();
    timeout;
    assert(finished == WORKERS)
}
