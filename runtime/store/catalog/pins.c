#include "runtime/store/catalog/pins.h"

#include <fcntl.h>

/* A `count` of 0 has no end. */
static struct io_call on_ids(enum io_op op, struct io_file directory, int type, uint64_t first,
                             uint64_t count)
{
    return (struct io_call){
        op, directory.fd, .name = directory.name, .flags = type, .offset = first, .size = count};
}

static keel_status set_pins(struct io_file directory, int type, uint64_t first, uint64_t count)
{
    struct io_call call = on_ids(IO_LOCK_BYTES, directory, type, first, count);
    return io_run(NULL, &call);
}

keel_status pins_take_all(struct io_file directory)
{
    return set_pins(directory, F_RDLCK, 0, 0);
}

keel_status pins_keep_only(struct io_file directory, struct manifest_range range)
{
    if (!range.first)
        return set_pins(directory, F_UNLCK, 0, 0);
    TRY(set_pins(directory, F_UNLCK, range.last->id + 1, 0));
    return set_pins(directory, F_UNLCK, 0, range.first->id);
}

void pins_drop(struct io_file directory)
{
    if (directory.fd >= 0)
        (void)fcntl(directory.fd, F_OFD_SETLK, &(struct flock){.l_type = F_UNLCK});
}

bool pins_exist(struct io_file directory, uint64_t first, uint64_t last)
{
    struct io_call call = on_ids(IO_TEST_BYTES, directory, F_WRLCK, first, last - first + 1);
    return io_try(&call) > 0;
}
