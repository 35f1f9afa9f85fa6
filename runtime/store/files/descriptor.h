/* Keeping new descriptors off 0, 1 and 2.
 *
 * A host that has closed those may still log to them, from any thread and at any moment. So while a
 * descriptor is being made, each of them that is free is held by a stand-in that refuses reads and
 * writes just as a closed one does. */
#ifndef KEEL_RUNTIME_STORE_FILES_DESCRIPTOR_H
#define KEEL_RUNTIME_STORE_FILES_DESCRIPTOR_H

#include <stddef.h>

enum {
    STANDARD_DESCRIPTORS = 3
};

struct stand_ins {
    int fds[STANDARD_DESCRIPTORS];
    size_t count;
};

struct stand_ins descriptor_begin(void);

/* Takes the result of the call that made a descriptor, and returns it in the same form. */
int descriptor_end(const struct stand_ins *stand_ins, int fd);

#endif
