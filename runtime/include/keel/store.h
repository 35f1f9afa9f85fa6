/* Files and durable publication, for a runtime opened with a `store` directory.
 *
 * keel_spine_open() gives a spine back as the opened publication has it, by name, after checking
 * its shape. */
#ifndef KEEL_STORE_H
#define KEEL_STORE_H

#include <keel/read.h>
#include <keel/runtime.h>

KEEL_BEGIN_DECLS

/* Atomically and durably publishes `count` snapshots of distinct named spines, with a blob of the
 * host's. `id` may be NULL. Readers, writers and merges go on meanwhile. Any thread; blocks. */
KEEL_API keel_status keel_runtime_publish(uint64_t *id, keel_runtime *runtime,
                                          keel_snapshot *const *snapshots, size_t count,
                                          keel_datum blob);

/* The publication that the runtime opened: id 0 and an empty blob if the store had none. The blob
 * is borrowed until the runtime closes. Any thread; wait-free. */
KEEL_API keel_status keel_runtime_recovered(uint64_t *id, keel_datum *blob, keel_runtime *runtime);

KEEL_END_DECLS
#endif
