/* A new batch list borrows the old one's references, and inherits them: list_propose() and
 * list_conclude() in spine/state/list.c.
 *
 * Two writers make three changes that each keep one batch, while a reader takes a snapshot and then
 * the spine is closed. version.pml shows that headers outlast the read sections that see them, so
 * here each list has an address of its own.
 *
 * Shown: the batch lives while any list does, and its references end at zero. */

#define LISTS 8
#define NONE 255

byte references[LISTS];
byte lists = 1;
byte current = 0;
byte batch = 1; /* Its references. */
byte running = 3;

inline try_retain(list) {
    d_step { pinned = references[list] != 0; references[list] = references[list] + pinned }
}

inline drop_batch() { d_step { assert(batch != 0); batch-- } }

inline release(list) {
    if
    :: d_step { references[list] > 1 -> references[list]-- }
    :: d_step { references[list] <= 1 -> assert(references[list] == 1); references[list]-- };
        drop_batch()
    fi
}

inline inherit() {
    if
#ifdef BUG_INHERIT_WHILE_SHARED
    :: d_step { references[old] >= 2 -> references[old] = references[old] - 2 }
#else
    :: d_step { references[old] == 2 -> references[old] = 0 }
#endif
    :: references[old] != 2 ->
#ifdef BUG_RELEASE_BEFORE_RETAIN
        references[old]--;
        release(old);
        d_step { assert(batch != 0); batch++ }
#else
        d_step { assert(batch != 0); batch++ };
        references[old]--;
        release(old)
#endif
    fi;
#ifndef BUG_NEXT_UNPINNED
    release(next)
#endif
}

proctype writer(byte left) {
    byte old, next;
    bool pinned;
    do
    :: atomic { left > 0 -> old = current };
        if
        :: old == NONE -> left = 0
        :: else -> try_retain(old);
            if
            :: d_step {
                    pinned -> next = lists;
                    lists++;
#ifdef BUG_NEXT_UNPINNED
                    references[next] = 1
#else
                    references[next] = 2
#endif
                };
                if
                :: d_step { current == old -> current = next; left-- }; inherit()
                :: d_step { current != old -> references[next] = 0 }; release(old)
                fi
            :: !pinned
            fi
        fi
    :: atomic { left == 0 -> running--; break }
    od
}

proctype reader() {
    byte list = current;
    bool pinned;
    if
    :: list != NONE -> try_retain(list)
    :: else
    fi;
    if
    :: pinned -> assert(batch != 0); release(list)
    :: else
    fi;
    running--
}

init {
    byte last;
    atomic { references[0] = 1; run writer(1); run writer(2); run reader() };
    d_step { last = current; current = NONE };
    release(last);
    timeout;
    assert(running == 0);
    assert(batch == 0)
}
