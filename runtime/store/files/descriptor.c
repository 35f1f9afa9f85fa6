#include "runtime/store/files/descriptor.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

struct stand_ins descriptor_begin(void)
{
    struct stand_ins held = {.count = 0};
    while (held.count < STANDARD_DESCRIPTORS) {
        int fd = open("/", O_PATH | O_CLOEXEC);
        if (fd >= STANDARD_DESCRIPTORS)
            (void)close(fd);
        if (fd < 0 || fd >= STANDARD_DESCRIPTORS)
            break;
        held.fds[held.count++] = fd;
    }
    return held;
}

int descriptor_end(const struct stand_ins *stand_ins, int fd)
{
    /* Another thread has freed a standard descriptor since descriptor_begin(). */
    int low = fd < STANDARD_DESCRIPTORS ? fd : -1;
    if (low >= 0)
        fd = fcntl(low, F_DUPFD_CLOEXEC, STANDARD_DESCRIPTORS);
    int error = errno;
    if (low >= 0)
        (void)close(low);
    for (size_t i = 0; i < stand_ins->count; i++)
        (void)close(stand_ins->fds[i]);
    errno = error;
    return fd;
}
