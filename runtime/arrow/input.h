/* Finding a layout's column in a record batch, and reading its cells. As in all of Arrow's C
 * interfaces, buffers have no sizes, so they are taken to be as long as their arrays say. */
#ifndef KEEL_RUNTIME_ARROW_INPUT_H
#define KEEL_RUNTIME_ARROW_INPUT_H

#include "runtime/arrow/layout.h"

struct arrow_input {
    const struct arrow_column *column;
    struct arrow_type type;
    size_t index;   /* Among the record batch's children, or SIZE_MAX if it is absent. */
    unsigned words; /* Cells for each row. */
    bool is_list;
    /* Of the present record batch. */
    const struct ArrowArray *array;
    size_t first;
};

/* Checks the type of a column of `part`. */
keel_status arrow_input_find(struct arrow_input *input, const struct ArrowSchema *schema,
                             const struct arrow_part *part, const struct arrow_column *column);

/* Checks the column's array, and that it has no null unless it may. */
keel_status arrow_input_open(struct arrow_input *input, const struct ArrowArray *batch);

/* The first of some cells that is null, or `count`. */
size_t arrow_first_null(const struct ArrowArray *array, size_t first, size_t count);

/* Reads a cell as the layout's type. It borrows any bytes. */
keel_status arrow_input_read(keel_field *cell, const struct arrow_input *input, size_t index);

/* The cells themselves, if they are of the layout's own type and of one size, and aligned. */
const void *arrow_input_lend(const struct arrow_input *input);

#endif
