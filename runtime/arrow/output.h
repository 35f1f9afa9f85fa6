/* Schemas and record batches for the host. Each is one tree in memory of its own, which goes when
 * its last node is released, since a consumer may move a child out and release the rest. */
#ifndef KEEL_RUNTIME_ARROW_OUTPUT_H
#define KEEL_RUNTIME_ARROW_OUTPUT_H

#include "runtime/arrow/layout.h"

/* The updates that fill one layout's columns. */
struct arrow_rows {
    keel_updates updates;
    const size_t *order; /* Which of them each row has, or NULL for each in turn. */
};

keel_status arrow_output_schema(struct ArrowSchema *schema, struct payer payer,
                                const struct arrow_layout *layouts, size_t layout_count);

/* There is one of `rows` for each layout. */
keel_status arrow_output_batch(struct ArrowArray *batch, struct payer payer,
                               const struct arrow_layout *layouts, size_t layout_count,
                               const struct arrow_rows *rows, size_t count);

#endif
