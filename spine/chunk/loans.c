#include "spine/chunk/loans.h"

#include <string.h>

enum {
    FIRST_CAPACITY = 16
};

static struct loan *loan_of(const struct loans *loans, const struct chunk *chunk)
{
    for (size_t i = loans_count(loans); i-- > 0;)
        if (loans->list->items[i].chunk == chunk)
            return &loans->list->items[i];
    return NULL;
}

const void *loans_find(const struct loans *loans, const struct chunk *chunk)
{
    const struct loan *loan = loan_of(loans, chunk);
    return loan ? loan->decoded->image : NULL;
}

static keel_status make_room(struct loans *loans, struct account *account)
{
    struct loan_list *old = loans->list;
    if (old && old->count < old->capacity)
        return KEEL_OK;
    size_t capacity = old ? 2 * old->capacity : FIRST_CAPACITY;
    struct loan_list *list = block_new((struct payer){account, BLOCK_SETTLED},
                                       sizeof *list + capacity * sizeof *list->items);
    if (!list)
        return KEEL_E_MEMORY;
    list->capacity = capacity;
    list->count = loans_count(loans);
    list->bytes = loans_bytes(loans);
    if (old) {
        memcpy(list->items, old->items, old->count * sizeof *old->items);
        block_free(&old->block);
    }
    loans->list = list;
    return KEEL_OK;
}

keel_status loans_add(struct loans *loans, const struct chunk *chunk, struct decoded *decoded)
{
    keel_status status = make_room(loans, decoded->block.account);
    if (status != KEEL_OK) {
        decoded_release(decoded);
        return status;
    }
    loans->list->items[loans->list->count++] = (struct loan){chunk, decoded, false};
    loans->list->bytes += decoded->size;
    loans->grown = true;
    return KEEL_OK;
}

void loans_mark_chunk(struct loans *loans, const struct chunk *chunk)
{
    struct loan *loan = loan_of(loans, chunk);
    if (loan)
        loan->marked = true;
}

/* An empty cell may point just past its image. */
void loans_mark_cells(struct loans *loans, const keel_datum *cells, size_t count)
{
    for (size_t i = 0; i < loans_count(loans); i++) {
        struct loan *loan = &loans->list->items[i];
        uintptr_t start = (uintptr_t)loan->decoded->image;
        size_t size = loan->decoded->size;
        size_t cell = loan->marked ? count : 0;
        while (cell < count && (uintptr_t)cells[cell].data - start > size)
            cell++;
        loan->marked |= cell < count;
    }
}

void loans_sweep(struct loans *loans, size_t spared)
{
    struct loan_list *list = loans->list;
    loans->grown &= spared != 0;
    if (!list)
        return;
    size_t kept = 0;
    for (size_t i = 0; i < list->count; i++) {
        struct loan loan = list->items[i];
        if (i < spared || loan.marked) {
            list->items[kept++] = (struct loan){loan.chunk, loan.decoded, false};
        } else {
            list->bytes -= loan.decoded->size;
            decoded_release(loan.decoded);
        }
    }
    list->count = kept;
}

void loans_free(struct loans *loans)
{
    for (size_t i = 0; i < loans->list->count; i++)
        decoded_release(loans->list->items[i].decoded);
    block_free(&loans->list->block);
    loans->list = NULL;
    loans->grown = false;
}
