/* Making a batch of the chunks of a published one that pass every check. */
#ifndef KEEL_RUNTIME_KEELCTL_SALVAGE_BATCH_H
#define KEEL_RUNTIME_KEELCTL_SALVAGE_BATCH_H

#include "runtime/keelctl/losses.h"
#include "spine/spine.h"

/* The result has the entry's description, perhaps no rows, and no location. Its chunks are still in
 * the damaged store. `spine` lends its shape and account. */
keel_status salvage_batch(keel_batch **batch, struct losses *losses, keel_spine *spine,
                          const struct manifest_spine *published,
                          const struct manifest_batch *entry);

#endif
