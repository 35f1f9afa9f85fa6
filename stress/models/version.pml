/* The version swap, reference taking, and retirement: spine/state/version.c, spine/snapshot.c and
 * alloc/rcu.c.
 *
 * Two writers make two changes while a reader takes a snapshot; or, so that a version's address can
 * come back, three changes that share one list. The maintenance thread reclaims, and the runtime
 * closes at any moment. Freed addresses are used again. A list stands for every kind of header.
 * stripes.pml has several retire lists, and inherit.pml what becomes of a list's batches.
 *
 * Shown: nothing is freed twice, or while a read section can reach it, or touched once freed; no
 * change is lost; and nothing leaks. */

#define READER 2
#define MAINTENANCE 3

/* Blocks: versions, then lists. */
#define VERSIONS 5
#define BLOCKS (2 * VERSIONS)
#define BIT(n) (1 << (n))

short allocated = BIT(0) | BIT(VERSIONS);
byte list_of[VERSIONS];
byte changes_in[VERSIONS];
byte references[BLOCKS];
byte current = 0;

byte retiring;
bool closed;
short retire_list;

short reach[READER + 1];  /* The blocks that each thread's read section can reach. */
byte awaited[MAINTENANCE + 1]; /* The threads that each one's grace period still waits for. */

byte changes;
byte running;
hidden byte i;

#define TOUCH(block) assert(allocated & BIT(block))

inline allocate(block, first) {
    block = first;
    do
    :: allocated & BIT(block) -> block++
    :: else -> break
    od;
    allocated = allocated | BIT(block)
}

inline free_all(blocks) {
    assert((allocated & (blocks)) == (blocks));
    assert(((reach[0] | reach[1] | reach[READER]) & (blocks)) == 0);
    allocated = allocated & ~(blocks);
    for (i : 0 .. VERSIONS - 1) {
        if
        :: (blocks) & BIT(i) -> list_of[i] = 0; changes_in[i] = 0
        :: else
        fi
    };
    skip
}

inline block_free(block) { d_step { free_all(BIT(block)) } }

/* Entering any earlier would only protect more. */
inline version_enter() {
    d_step { old = current; old_list = list_of[old]; reach[me] = BIT(old) | BIT(old_list) }
}

inline version_leave() {
    d_step {
        reach[me] = 0;
        awaited[0] = awaited[0] & ~BIT(me);
        awaited[1] = awaited[1] & ~BIT(me);
        awaited[MAINTENANCE] = awaited[MAINTENANCE] & ~BIT(me)
    }
}

inline synchronize() {
    awaited[me] = (reach[0] != 0) | (reach[1] != 0) << 1 | (reach[READER] != 0) << READER;
    awaited[me] == 0
}

inline enlist(block) { retire_list = retire_list | BIT(block) }

inline rcu_retire(root) {
#ifdef BUG_NO_GRACE_PERIOD
    block_free(root)
#else
    if
    :: d_step { !closed -> retiring++ }; enlist(root)
    :: closed ->
#ifndef BUG_NO_GRACE_PERIOD_ONCE_CLOSED
        synchronize();
#endif
        block_free(root)
    fi
#endif
}

/* With no root waiting for a grace period, a header is freed at once. */
inline release(header) {
    if
    :: d_step { references[header] > 1 -> TOUCH(header); references[header]-- }
    :: d_step { references[header] <= 1 -> assert(references[header] == 1); references[header]-- };
        if
        :: d_step { retiring != 0 -> retiring++ }; enlist(header)
        :: retiring == 0 -> block_free(header)
        fi
    fi
}

inline try_retain(header) {
    d_step {
#ifdef BUG_RETAIN_FROM_ZERO
        pinned = true;
#else
        pinned = references[header] != 0;
#endif
        references[header] = references[header] + pinned
    }
}

/* The read section of one attempt(). */
inline attempt() {
    version_enter();
    if
    :: d_step { list = old_list; pinned = true } /* A change of holds shares the list. */
    :: changes == 2 -> try_retain(old_list);
        if
        :: d_step { pinned -> allocate(list, VERSIONS); references[list] = 1 }; release(old_list)
        :: !pinned
        fi
    fi;
    if
    :: d_step {
            pinned -> allocate(version, 0);
            list_of[version] = list;
            changes_in[version] = changes_in[old] + 1
        };
#ifdef BUG_SWAP_OUTSIDE_SECTION
        version_leave();
#endif
        d_step {
            if
            :: current == old ->
                won = true;
                current = version;
                reach[me] = reach[me] | BIT(version) | BIT(list)
            :: else -> free_all(BIT(version))
            fi;
            version = 0
        }
    :: d_step { !pinned -> list = old_list }
    fi;
    version_leave()
}

inline release_if_changed(header) {
    if
    :: list != old_list -> release(header)
    :: else
    fi
}

proctype writer(byte me, left) {
    byte old, old_list, list, version;
    bool pinned, won;
    do
    :: left > 0 ->
        attempt();
        if
        :: won ->
#ifdef BUG_RELEASE_BEFORE_RETIRE
            release_if_changed(old_list);
            rcu_retire(old)
#else
            rcu_retire(old);
            release_if_changed(old_list)
#endif
        :: else -> release_if_changed(list)
        fi;
        atomic { left = left - won; old = 0; old_list = 0; list = 0; pinned = false; won = false }
    :: atomic { left == 0 -> running--; break }
    od
}

proctype reader(byte me) {
    byte old, old_list;
    bool pinned;
    do
    :: !pinned -> version_enter(); try_retain(old_list); atomic { version_leave(); old = 0 }
    :: pinned -> break
    od;
    release(old_list);
    atomic { old_list = 0; running-- }
}

proctype maintenance(byte me) {
    short taken;
    byte count;
    do
    :: d_step { retire_list != 0 -> taken = retire_list; retire_list = 0 };
        synchronize();
        d_step {
            free_all(taken);
            for (i : 0 .. BLOCKS - 1) { count = count + ((taken >> i) & 1) };
            taken = 0
        };
        d_step { retiring = retiring - count; count = 0 }
    :: atomic { closed && retiring == 0 -> running--; break }
    od
}

init {
    atomic {
        list_of[0] = VERSIONS;
        references[VERSIONS] = 1;
        if
        :: changes = 3; running = 3
        :: changes = 2; running = 4; run reader(READER)
        fi;
        run writer(0, 1);
        run writer(1, changes - 1);
        run maintenance(MAINTENANCE)
    };
    closed = true;
    timeout;
    assert(running == 0);
    assert(changes_in[current] == changes);
    assert(allocated == (BIT(current) | BIT(list_of[current])));
    assert(references[list_of[current]] == 1)
}
