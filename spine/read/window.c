#include "spine/read/window.h"

keel_status window_init(struct window *window, const struct shape *shape, struct scratch *scratch,
                        const struct selection *selection, size_t sources)
{
    rows_init(&window->rows, shape, 0);
    window->lent.count = 0;
    window->spare = NULL;
    window->spare_rows = 0;
    return merge_stream_init(&window->stream, shape, scratch, selection, sources);
}

keel_status window_fill(struct window *window, size_t *size)
{
    window->rows.count = 0;
    window->lent.count = 0;
    while (window->rows.count == 0 && merge_stream_peek(&window->stream)) {
        merge_stream_clear(&window->stream);
        *size = min_size(*size, WINDOW_ROWS);
        keel_status status = merge_stream_next(&window->stream, &window->rows, *size);
        *size *= 2;
        if (status != KEEL_OK) {
            window->rows.count = 0;
            return status;
        }
    }
    return KEEL_OK;
}

keel_status window_lend(struct window *window)
{
    struct rows *rows = &window->rows;
    if (window->lent.count == rows->count)
        return KEEL_OK;
    size_t words = rows_lend_words(rows->shape);
    if (words != 0 && window->spare_rows < rows->count) {
        uint64_t *spare = scratch_take(window->stream.consolidator.scratch,
                                       rows->capacity * words * sizeof *spare);
        if (!spare)
            return KEEL_E_MEMORY;
        window->spare = spare;
        window->spare_rows = rows->capacity;
    }
    window->lent = rows_lend(rows, window->spare);
    return KEEL_OK;
}
