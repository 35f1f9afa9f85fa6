/* Retirement in stripes, and ripe lists: alloc/rcu.c. version.pml has the same with one stripe.
 *
 * Each of two writers unlinks a root and retires it in a stripe of its own. Both roots refer to one
 * header, which a reader may reach through either. The maintenance thread reclaims, and the runtime
 * closes at any moment, stripe by stripe.
 *
 * Shown: nothing is freed twice, or while the reader can reach it; and the maintenance thread ends
 * only once everything that it was given is freed. */

#define HEADER 2 /* Blocks 0 and 1 are the roots. */
#define BIT(n) (1 << (n))
#define COUNT(set) (((set) & 1) + ((set) >> 1 & 1) + ((set) >> 2 & 1))

byte allocated = 7;
bool linked[2] = true;
byte references = 2;
byte reach;   /* What the reader's section can reach. */
byte section; /* Counts the ends of its sections. */

byte retiring[2];
byte retire_list[2];
byte ripe[2];
bool closed[2];
byte running = 4;

inline free_all(blocks) {
    d_step {
        assert((allocated & (blocks)) == (blocks));
        assert((reach & (blocks)) == 0);
        allocated = allocated & ~(blocks)
    }
}

inline synchronize() {
    d_step { awaited = (reach != 0 -> section : 255) };
    d_step { awaited != section -> awaited = 0 }
}

inline enlist(stripe, block) { retire_list[stripe] = retire_list[stripe] | BIT(block) }

inline replace_ripe(stripe, list) {
    d_step { mine = ripe[stripe]; ripe[stripe] = list };
    free_all(mine);
    d_step { retiring[stripe] = retiring[stripe] - COUNT(mine); mine = 0 }
}

inline rcu_free() {
    if
    :: d_step { retiring[me] != 0 -> retiring[me]++ }; enlist(me, HEADER)
    :: retiring[me] == 0 ->
#ifdef BUG_ONLY_OWN_STRIPE
        free_all(BIT(HEADER))
#else
        if
        :: d_step { retiring[1 - me] != 0 -> retiring[1 - me]++ }; enlist(1 - me, HEADER)
        :: retiring[1 - me] == 0 -> free_all(BIT(HEADER))
        fi
#endif
    fi
}

proctype writer(byte me) {
    byte mine, awaited;
    linked[me] = false;
    if
    :: d_step { !closed[me] -> retiring[me]++ }; replace_ripe(me, 0); enlist(me, me)
    :: closed[me] -> synchronize(); free_all(BIT(me))
    fi;
    if
    :: d_step { references == 2 -> references-- }
    :: d_step { references == 1 -> references-- }; rcu_free()
    fi;
    running--
}

proctype reader() {
    do
    :: section < 2 ->
        if
        :: d_step { linked[0] -> reach = BIT(0) | BIT(HEADER) }
        :: d_step { linked[1] -> reach = BIT(1) | BIT(HEADER) }
        :: skip
        fi;
        d_step { reach = 0; section++ }
    :: else -> break
    od;
    running--
}

inline take(stripe) {
    replace_ripe(stripe, 0);
    d_step { taken[stripe] = retire_list[stripe]; retire_list[stripe] = 0 }
}

proctype maintenance() {
    byte taken[2];
    byte mine, awaited;
    bool was_closed, pending;
    do
    :: was_closed = closed[1];
        pending = retiring[0] != 0;
        pending = pending || retiring[1] != 0;
        if
        :: pending ->
            take(0);
            take(1);
#ifndef BUG_RIPE_TOO_SOON
            synchronize();
#endif
            replace_ripe(0, taken[0]);
            replace_ripe(1, taken[1])
        :: !pending && was_closed -> break
        :: else
        fi
    od;
    running--
}

init {
    atomic { run writer(0); run writer(1); run reader(); run maintenance() };
#ifdef BUG_CLOSE_LAST_STRIPE_FIRST
    closed[1] = true;
    closed[0] = true;
#else
    closed[0] = true;
    closed[1] = true;
#endif
    timeout;
    assert(running == 0);
    assert(allocated == 0)
}
