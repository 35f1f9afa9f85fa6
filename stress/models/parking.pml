/* Marks, the bell, and parking: runtime/worker.c, events.c, table.c and keeper.c.
 *
 * Two producers give work to a spine, whose slot may still bear the mark of an earlier spine. Two
 * workers do it, while a thread of the host's may call keel_runtime_work(). The bell is
 * Concurrency Kit's event count, taken on trust: a ring is one step.
 *
 * Shown: once all is still, no work is left, with no help from the keeper's timer. If a producer
 * stops for good, one tick of the keeper is enough. Closing ends every worker. */

#define WORKERS 2
#define bell_ring() rung = (1 << WORKERS) - 1
#define bell_read() rung = rung & ~(1 << me)
#define bell_wait() rung & (1 << me)

bool seated;
byte work;
bool marked;
byte rung; /* A bit for each worker: the bell has rung since it was read. */
bool closed;

bool stopped;
byte finished;

inline mark_ready() {
    if
    :: marked
    :: d_step { !marked -> marked = true }; bell_ring()
    fi
}

/* A turn may end early, for want of fuel. */
inline runtime_spend() {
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
    :: seated
    :: else ->
        marked = false;
        if
#ifndef BUG_TIDY_WITHOUT_SECOND_LOOK
        :: seated -> marked = true
#endif
        :: else -> goto visited
        fi
    fi;
    if
    :: has_fuel -> runtime_spend()
    :: else
    fi;
visited:
    skip
}

proctype worker(byte me) {
    do
    :: bell_read();
        if
        :: closed -> break
        :: else
        fi;
        if
        :: marked -> visit(true)
        :: else ->
#ifdef BUG_READ_BELL_AFTER_LOOKING
            bell_read();
#endif
            if
            :: closed
            :: else -> bell_wait()
            fi
        fi
    od;
    finished++
}

proctype producer() provided (_pid != 1 || !stopped) {
    seated = true;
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
    :: seated -> runtime_spend()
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
#ifdef BUG_KEEPER_RINGS_ONLY_FOR_NEW_MARK
            mark_ready()
#else
            marked = true;
            bell_ring()
#endif
        :: else
        fi
    :: skip
    fi;
    timeout;
    assert(work == 0);
    closed = true;
    bell_ring();
    timeout;
    assert(finished == WORKERS)
}
