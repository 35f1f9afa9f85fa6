/* Claiming slices, helping, and the end of a merge: spine/merge/merger.c and finish.c, as
 * spine/work.c calls them.
 *
 * Three workers share one merger. The first may stop for good between any two steps, and any slice
 * may fail. The clock is left out: once a merger has been stamped, it may be judged stalled.
 *
 * Shown: the other two end the merge, each in a bounded number of steps; it ends once; what is
 * swapped in has every slice; and a slot or the result, once filled, never changes. */

#define WORKERS 3
#define SLICES 2
#define me _pid

byte claimed; /* The code lets it pass SLICES, which means the same. */
byte filled;
bool stamped;
byte slot[SLICES]; /* The worker that filled it, counting from 1. */
byte result;       /* Likewise. */
bool in_version = true;

bool stopped;
byte ends;
byte owned[WORKERS + 1]; /* The runs and batches that each worker has handed over. */
byte finished;

#define OWES(w) ((slot[0] == w) + (slot[1] == w) + (result == w))

/* One version_change(), which version.pml shows to be atomic. */
inline end_merger() {
    d_step { ends = ends + in_version; in_version = false }
}

inline merge_slice() {
    if
#ifdef BUG_FILL_WITHOUT_COMPARING
    :: d_step { slot[slice] = me; owned[me]++ };
#else
    :: d_step { slot[slice] == 0 -> slot[slice] = me; owned[me]++ };
#endif
#ifdef BUG_LAST_CLAIM_ENDS_MERGE
        slice++
#else
        d_step { filled++; slice = (filled == SLICES -> SLICES : 0) }
#endif
    :: d_step { slot[slice] != 0 -> slice = 0 } /* It came second, or failed and was not needed. */
    :: d_step { slot[slice] == 0 -> slice = 0 }; end_merger() /* It failed. */
    fi
}

inline merger_finish() {
    d_step {
        assert(slot[0] != 0 && slot[1] != 0);
        if
        :: result == 0 -> result = me; owned[me]++
        :: else
        fi
    };
#ifdef BUG_SWAP_WITHOUT_LOOKING
    d_step { in_version = false; ends++ }
#else
    end_merger()
#endif
}

/* `slice` is SLICES once every slot is known to be filled. */
inline merger_advance() {
#ifndef BUG_STAMP_AFTER_CLAIM
    stamped = true;
#endif
    if
    :: d_step { claimed < SLICES -> slice = claimed; claimed++ }
    :: atomic { claimed == SLICES && !redo -> goto next }
    :: claimed == SLICES && redo ->
        do
        :: d_step { slice < SLICES && slot[slice] != 0 -> slice++ }
        :: else -> break
        od
    fi;
#ifdef BUG_STAMP_AFTER_CLAIM
    stamped = true;
#endif
    if
    :: atomic { slice < SLICES -> redo = false }; merge_slice()
    :: else
    fi;
    if
    :: slice == SLICES -> merger_finish()
    :: else
    fi
}

proctype worker() provided (me != 1 || !stopped) {
    byte slice, steps;
    bool redo;
    do
    :: if
        :: in_version && claimed < SLICES
#ifndef BUG_NO_HELPING
        :: d_step { in_version && claimed == SLICES && stamped -> redo = true }
#endif
        :: atomic { !in_version -> steps = 0; finished = finished + (me != 1); break }
        fi;
        merger_advance();
next:   atomic {
            steps = steps + (me == 2); /* The other that does not stop is its twin. */
            assert(steps <= SLICES + 2);
            assert(owned[me] == OWES(me));
            slice = 0;
            redo = false
        }
    od
}

init {
    /* A merger with one slice left to claim stands for those that have only one. */
    atomic {
        if
        :: skip
        :: slot[0] = WORKERS + 1; claimed = 1; filled = 1
        fi;
        run worker();
        run worker();
        run worker()
    };
    stopped = true;
    timeout;
    assert(finished == WORKERS - 1);
    assert(ends == 1)
}
