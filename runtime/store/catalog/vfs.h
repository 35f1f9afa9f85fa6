/* How SQLite reaches the disk: through io.h, inside one directory.
 *
 * The store's lock on that directory makes its one connection the only one, so this takes no locks
 * and shares no memory. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_VFS_H
#define KEEL_RUNTIME_STORE_CATALOG_VFS_H

#include "runtime/store/files/io.h"

#include <sqlite3.h>

struct vfs {
    sqlite3_vfs base;
    struct io_file directory;
    bool read_only;
    /* The first failure. SQLite overlooks some and retries others; here nothing more is done. */
    bool failed;
    char message[MESSAGE_BYTES];
    char name[32];
};

/* Makes `vfs->name` usable with sqlite3_open_v2(). Returns SQLite's code. */
int vfs_register(struct vfs *vfs, struct io_file directory, bool read_only);
void vfs_unregister(struct vfs *vfs);

#endif
