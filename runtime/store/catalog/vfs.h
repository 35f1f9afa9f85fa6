/* How SQLite reaches the disk: through io.h, inside one directory.
 *
 * The store's one connection is the only one, so this shares no memory and ignores SQLite's
 * requests for locks. Other programs that use SQLite know nothing of the directory's lock, and one
 * that thinks itself alone checkpoints and removes the log. So the database is locked whole, with
 * the kind of lock that SQLite looks for, for as long as it is open.
 *
 * A connection that only reads is given a copy in memory, and touches no file. */
#ifndef KEEL_RUNTIME_STORE_CATALOG_VFS_H
#define KEEL_RUNTIME_STORE_CATALOG_VFS_H

#include "runtime/store/files/io.h"

#include <keel/data.h>

#include <sqlite3.h>

struct vfs_copy {
    keel_datum database;
    keel_datum log;
};

struct vfs {
    sqlite3_vfs base;
    struct io_file directory;
    const struct vfs_copy *copy; /* NULL for a writer. */
    /* The first failure. SQLite overlooks some and retries others; here nothing more is done. */
    keel_status failure;
    bool full; /* A write has found no room, which is no such failure. */
    char message[MESSAGE_BYTES];
    char name[32];
};

/* Makes `vfs->name` usable with sqlite3_open_v2(). Returns SQLite's code. */
int vfs_register(struct vfs *vfs, struct io_file directory, const struct vfs_copy *copy);
void vfs_unregister(struct vfs *vfs);

#endif
