#include "spine/data/diff.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    LARGE_DIFF_BYTES = 1024,
    MAX_OPERANDS = 34, /* Each is under half the size of the one before. */
};

struct keel_diff_writer {
    struct scratch *scratch; /* NULL when the result is a sum, which must fit `sum`. */
    struct scratch *own;     /* For a large result. */
    uint64_t *sum;
    size_t most_bytes;
    keel_datum result;
    keel_status status;
};

void *keel_diff_reserve(keel_diff_writer *out, size_t size)
{
    if (!out)
        return NULL;
    void *room = NULL;
    if (!out->scratch) {
        room = size <= KEEL_MAX_SUM_BYTES ? out->sum : NULL;
    } else if (size > out->most_bytes) {
        out->status = KEEL_E_LIMIT;
    } else {
        room = scratch_take(size >= LARGE_DIFF_BYTES ? out->own : out->scratch, size);
        out->status = room ? KEEL_OK : KEEL_E_MEMORY;
    }
    out->result = datum_bytes(room, size);
    return room;
}

/* A diff that waits to be composed. A large one that composition made is freed when it has been. */
struct operand {
    keel_datum diff;
    struct scratch own;
};

static keel_status compose(struct operand *result, const keel_diff_type *type,
                           struct scratch *scratch, size_t most_bytes, keel_datum older,
                           keel_datum newer)
{
    keel_diff_writer out = {.scratch = scratch, .own = &result->own, .most_bytes = most_bytes};
    bool composed = type->compose(type->context, &out, older, newer);
    TRY(out.status);
    if (!composed)
        return FAIL(KEEL_E_COMPOSE, "the diff type \"%s\" failed to compose two diffs", type->name);
    if (!out.result.data)
        return FAIL(KEEL_E_COMPOSE, "the diff type \"%s\" composed without reserving a result",
                    type->name);
    if (type->size && out.result.size != type->size)
        return FAIL(KEEL_E_COMPOSE, "the diff type \"%s\" composed %zu bytes, not its %zu",
                    type->name, (size_t)out.result.size, type->size);
    result->diff = out.result;
    return KEEL_OK;
}

struct composer {
    const keel_diff_type *type;
    struct scratch *scratch;
    size_t most_bytes;
    keel_datum *finished; /* Where the next goes. */
    size_t depth;
    struct operand stack[MAX_OPERANDS];
};

/* Takes the oldest `count` operands as they are. */
static void finish_operands(struct composer *composer, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        *composer->finished++ = composer->stack[i].diff;
        scratch_adopt(composer->scratch, &composer->stack[i].own);
    }
    composer->depth -= count;
    memmove(composer->stack, composer->stack + count, composer->depth * sizeof *composer->stack);
}

static keel_status compose_newest(struct composer *composer)
{
    struct operand *older = &composer->stack[composer->depth - 2];
    struct operand result = {.own.payer = composer->scratch->payer};
    keel_status status = compose(&result, composer->type, composer->scratch, composer->most_bytes,
                                 older[0].diff, older[1].diff);
    if (status != KEEL_OK) {
        scratch_clear(&result.own);
        if (status == KEEL_E_LIMIT)
            finish_operands(composer, composer->depth - 1);
        return status == KEEL_E_LIMIT ? KEEL_OK : status;
    }
    scratch_clear(&older[0].own);
    scratch_clear(&older[1].own);
    *older = result;
    composer->depth--;
    return KEEL_OK;
}

static bool newest_are_alike(const struct composer *composer)
{
    const struct operand *end = &composer->stack[composer->depth];
    return composer->depth > 1 && end[-2].diff.size <= 2 * end[-1].diff.size;
}

/* One pass. Neighbours of like size go first, as in a merge sort, so a diff that grows is copied
 * log n times, and a long one that gains short ones only once. */
static keel_status compose_all(struct composer *composer, const keel_datum *diffs, size_t count)
{
    for (size_t i = 0; i < count; i++) {
        composer->stack[composer->depth++] =
            (struct operand){diffs[i], .own.payer = composer->scratch->payer};
        while (newest_are_alike(composer) || (composer->depth > 1 && i + 1 == count))
            TRY(compose_newest(composer));
    }
    return KEEL_OK;
}

keel_status diffs_compose(const struct shape *shape, struct scratch *scratch, size_t most_bytes,
                          keel_datum *diffs, size_t *count)
{
    struct composer composer;
    composer.type = shape->stated.diff;
    composer.scratch = scratch;
    composer.most_bytes = most_bytes;
    composer.depth = 0;
    keel_status status = KEEL_OK;
    for (size_t before = 0; status == KEEL_OK && *count > 1 && *count != before;) {
        before = *count;
        composer.finished = diffs;
        status = compose_all(&composer, diffs, before);
        finish_operands(&composer, composer.depth);
        *count = (size_t)(composer.finished - diffs);
    }
    return status;
}

static void sum_forget(struct sum *total)
{
    *total = (struct sum){.known = false};
}

void sum_add_lanes(struct sum *total, const uint64_t *lanes, size_t count)
{
    if (!total->known)
        return;
    uint64_t any = 0;
    for (size_t lane = 0; lane < count; lane++)
        any |= total->lanes[lane] += lanes[lane];
    total->size = any ? (uint32_t)(count * sizeof *lanes) : 0;
}

static bool sums_itself(const keel_diff_type *type)
{
    return type && !type->digest && type->commutative && type->exact;
}

/* A sum that outgrows its room, or that the host cannot form, is unknown; that is no error. */
static void sum_add_own(const keel_diff_type *type, struct sum *total, keel_datum diff)
{
    uint64_t next[KEEL_MAX_DIFF_LANES];
    keel_diff_writer out = {.sum = next, .result = diff};
    if (total->size != 0) {
        out.result.data = NULL;
        if (!type->compose(type->context, &out, datum_bytes(total->lanes, total->size), diff))
            out.result.data = NULL;
    }
    if (!out.result.data || out.result.size == 0 || out.result.size > KEEL_MAX_SUM_BYTES ||
        (type->size && out.result.size != type->size)) {
        bool zero = out.result.data && out.result.size == 0 && !type->size &&
                    type->is_zero(type->context, out.result);
        *total = (struct sum){.known = zero};
        return;
    }
    *total = (struct sum){.known = true};
    if (!type->is_zero(type->context, out.result)) {
        total->size = (uint32_t)out.result.size;
        memcpy(total->lanes, out.result.data, total->size);
    }
}

void sum_add_diff(const struct shape *shape, struct sum *total, keel_datum diff)
{
    const keel_diff_type *type = shape->stated.diff;
    if (type->digest)
        sum_add_lanes(total, &(uint64_t){type->digest(type->context, diff)}, 1);
    else if (sums_itself(type) && total->known)
        sum_add_own(type, total, diff);
    else
        sum_forget(total);
}

void sum_add(const struct shape *shape, struct sum *total, const struct sum *part)
{
    if (!total->known || !part->known) {
        sum_forget(total);
        return;
    }
    total->weighed &= part->weighed;
    total->weight = total->weighed ? total->weight + part->weight : 0;
    if (part->size == 0)
        return;
    if (sums_itself(shape->stated.diff))
        sum_add_own(shape->stated.diff, total, datum_bytes(part->lanes, part->size));
    else
        sum_add_lanes(total, part->lanes, part->size / sizeof *part->lanes);
}

keel_sum sum_export(const struct sum *sum)
{
    keel_sum theirs = {.known = sum->known, .size = sum->size};
    memcpy(theirs.bytes, sum->lanes, sizeof theirs.bytes);
    return theirs;
}

struct sum_text sum_text(const struct shape *shape, const struct sum *sum)
{
    struct sum_text out = {"0"};
    size_t used = 0;
    if (!sum->known)
        return (struct sum_text){"unknown"};
    if (sums_itself(shape->stated.diff)) {
        for (size_t i = 0; i < sum->size; i++)
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%02x",
                                     i ? "" : "bytes ", ((const unsigned char *)sum->lanes)[i]);
    } else {
        for (size_t i = 0; i < sum->size / sizeof *sum->lanes; i++)
            used += (size_t)snprintf(out.text + used, sizeof out.text - used, "%s%" PRId64,
                                     i ? ", " : "", (int64_t)sum->lanes[i]);
    }
    return out;
}
