#include "spine/read/join.h"

#include "spine/read/gather.h"
#include "spine/stream/decode.h"

enum {
    LONG_HIT_ROWS = 32, /* From here on, a hit is decoded as a range. */
    PROBE_ROWS = 1024,  /* Of a batch, decoded at a time. */
    STEP_ROOM = KEEL_MAX_JOIN_STEP + ROW_STEP,
    STEP_LOAN_BYTES = 4 * 1024 * 1024, /* A step ends once it has decoded this much. */
    BUFFER_WORDS = 1024
};

_Static_assert(sizeof(size_t) == sizeof(uint64_t), "the index of a probe is gathered as a word");

/* The rows of a batch whose keys are searched for. */
struct probe_rows {
    keel_batch *batch;
    uint32_t part;
    struct position next;
    struct rows rows;
    uint64_t *spare;
    keel_updates lent;
    struct loans loans;
};

struct keel_join {
    struct block block;
    keel_snapshot *snapshot; /* NULL between joins. */
    keel_status failure;
    struct reading reading;
    struct prober prober;
    struct loans loans;
    struct hit *hit; /* The next to hand over. */

    keel_column keys;
    size_t key_count;
    size_t next_key; /* The first after the prober's group. */
    struct probe_rows probes;

    /* A step's output. It is allocated once, from `lasting`. */
    struct rows matches;
    uint64_t *probe_of;
    uint64_t *spare;
    struct scratch lasting;

    struct scratch scratch; /* For one join. */
    uint64_t buffer[BUFFER_WORDS];
};

keel_status join_new(keel_join **join, struct account *account, const struct shape *shape)
{
    if (shape->ordered)
        return FAIL(
            KEEL_E_ARGUMENT,
            "the diffs of spine \"%s\" do not commute, and a join keeps no order; use a lookup",
            shape->spine_name);
    struct payer payer = {account, BLOCK_SETTLED};
    keel_join *made = block_new(payer, sizeof *made);
    if (!made)
        return KEEL_E_MEMORY;
    memset(&made->snapshot, 0, offsetof(keel_join, buffer) - offsetof(keel_join, snapshot));
    scratch_init(&made->scratch, payer, NULL, 0);
    scratch_init(&made->lasting, payer, NULL, 0);
    rows_init(&made->matches, shape, 0);
    size_t words = 1 + rows_lend_words(shape);
    made->probe_of = scratch_take(&made->lasting, STEP_ROOM * words * sizeof(uint64_t));
    if (!made->probe_of || rows_reserve(&made->matches, &made->lasting, STEP_ROOM) != KEEL_OK) {
        keel_join_close(made);
        return KEEL_E_MEMORY;
    }
    made->spare = made->probe_of + STEP_ROOM;
    *join = made;
    return KEEL_OK;
}

void keel_join_stop(keel_join *join)
{
    if (!join)
        return;
    join->failure = KEEL_OK;
    if (!join->snapshot)
        return;
    loans_clear(&join->loans);
    loans_clear(&join->probes.loans);
    scratch_clear(&join->scratch);
    keel_snapshot_release(join->snapshot);
    keel_batch_release(join->probes.batch);
    join->snapshot = NULL;
    join->probes.batch = NULL;
}

void keel_join_close(keel_join *join)
{
    if (!join)
        return;
    keel_join_stop(join);
    scratch_clear(&join->lasting);
    block_free(&join->block);
}

/* Keeps a failure, so that a later step is never taken for the end of the matches. */
static keel_status note_outcome(keel_join *join, keel_status status)
{
    if (status != KEEL_OK) {
        keel_join_stop(join);
        join->failure = status;
    }
    return status;
}

/* Either `keys` has `count` of them, or there are `probes`. */
static keel_status start(keel_join *join, keel_snapshot *snapshot, keel_column keys, size_t count,
                         keel_batch *probes, const keel_query *query)
{
    REQUIRE(snapshot);
    /* These may be alive only through the earlier join. */
    keel_snapshot_retain(snapshot);
    keel_batch_retain(probes);
    keel_join_stop(join);
    join->snapshot = snapshot;
    join->probes.batch = probes;
    const struct shape *shape = join->matches.shape;
    if (snapshot->shape != shape)
        return FAIL(KEEL_E_ARGUMENT, "the join is for spine \"%s\", and the snapshot is of another",
                    shape->spine_name);
    TRY(shape_check_column(shape, FIELD_KEY, keys, count));
    scratch_init(&join->scratch, join->scratch.payer, join->buffer, sizeof join->buffer);
    TRY(reading_init(&join->reading, &join->scratch, (struct subject){.snapshot = snapshot},
                     query));
    if (join->reading.narrows_keys)
        return FAIL(KEEL_E_ARGUMENT, "the query of a join cannot narrow its keys");
    TRY(prober_init(&join->prober, &join->reading, &join->scratch, &join->loans,
                    probes ? probes->totals.rows : count));
    join->hit = join->prober.hits_end;
    join->keys = keys;
    join->key_count = count;
    join->next_key = 0;
    return KEEL_OK;
}

keel_status keel_join_keys(keel_join *join, keel_snapshot *snapshot, keel_column keys, size_t count,
                           const keel_query *query)
{
    REQUIRE(join);
    return note_outcome(join, start(join, snapshot, keys, count, NULL, query));
}

static keel_status start_probes(struct probe_rows *probes, struct scratch *scratch,
                                const struct shape *joined)
{
    const struct shape *shape = probes->batch->shape;
    if (shape_is_bytes(shape, FIELD_KEY) != shape_is_bytes(joined, FIELD_KEY))
        return FAIL(KEEL_E_ARGUMENT, "of the batch and spine \"%s\", only one has integer keys",
                    joined->spine_name);
    size_t rows = min_u64(probes->batch->totals.rows, PROBE_ROWS);
    probes->part = 0;
    probes->next = (struct position){0, 0};
    probes->lent = (keel_updates){0};
    rows_init(&probes->rows, shape, 0);
    probes->spare = scratch_take(scratch, rows * rows_lend_words(shape) * sizeof *probes->spare);
    return probes->spare ? rows_reserve(&probes->rows, scratch, rows) : KEEL_E_MEMORY;
}

static keel_status start_with_batch(keel_join *join, keel_snapshot *snapshot, keel_batch *probes,
                                    const keel_query *query)
{
    REQUIRE(probes);
    TRY(start(join, snapshot, (keel_column){0}, 0, probes, query));
    return start_probes(&join->probes, &join->scratch, snapshot->shape);
}

keel_status keel_join_batch(keel_join *join, keel_snapshot *snapshot, keel_batch *probes,
                            const keel_query *query)
{
    REQUIRE(join);
    return note_outcome(join, start_with_batch(join, snapshot, probes, query));
}

static bool has_probe_rows(const struct probe_rows *probes)
{
    return probes->batch && probes->part < probes->batch->part_count;
}

/* Makes the batch's next rows the keys to search for. */
static keel_status next_probe_rows(keel_join *join)
{
    struct probe_rows *probes = &join->probes;
    struct source source = source_of(probes->batch->parts[probes->part].run, 0);
    struct position at = probes->next;
    uint32_t end = (uint32_t)min_size(at.row + PROBE_ROWS, source.run->entries[at.chunk].rows);
    probes->rows.count = 0;
    if (at.row == 0)
        loans_clear(&probes->loans);
    TRY(decode_rows(&probes->rows, &probes->loans, &(struct selection){0}, &source, at.chunk,
                    (struct row_range){at.row, end}));
    probes->next = run_position(source.run, at.chunk, end);
    if (!position_before(probes->next, source.end)) {
        probes->part++;
        probes->next = (struct position){0, 0};
    }
    probes->lent = rows_lend(&probes->rows, probes->spare);
    join->keys = probes->lent.keys;
    join->key_count = probes->lent.count;
    join->next_key = 0;
    return KEEL_OK;
}

/* Gives their keys to the rows that were gathered from `first` on. */
static void name_keys(keel_join *join, size_t first, size_t first_key)
{
    struct rows *matches = &join->matches;
    size_t count = matches->count - first;
    const uint64_t *probe_of = join->probe_of + first;
    matches->count = first;
    if (shape_is_bytes(matches->shape, FIELD_KEY)) {
        keel_datum *out = rows_append_bytes(matches, FIELD_KEY, 0);
        for (size_t i = 0; i < count; i++)
            out[i] = join->prober.keys[probe_of[i] - first_key];
    } else {
        uint64_t *out = rows_append_ints(matches, FIELD_KEY);
        const uint64_t *keys = join->keys.u64;
#pragma GCC unroll 4
        for (size_t i = 0; i < count; i++)
            out[i] = keys[probe_of[i]];
    }
    matches->count += count;
}

static void take_short_hits(keel_join *join, const struct hit *hits, size_t count)
{
    size_t first = join->matches.count;
    size_t first_key = join->next_key - join->prober.count;
    gather_hits(&join->matches, join->probe_of + first, first_key, &join->prober, hits, count);
    name_keys(join, first, first_key);
}

static keel_status take_long_hit(keel_join *join, const struct hit *hit)
{
    struct rows *matches = &join->matches;
    size_t first = matches->count;
    TRY(decode_rows(matches, &join->loans, &join->reading.selection, hit_source(&join->prober, hit),
                    hit_chunk(&join->prober, hit), hit->rows));
    matches->shape->kernels->fill(join->probe_of + first, matches->count - first,
                                  join->next_key - join->prober.count + hit->key);
    return KEEL_OK;
}

/* Hands over up to `*budget` rows of the next hit, which may be all of a chunk or more. */
static keel_status take_part_of_hit(keel_join *join, size_t *budget)
{
    struct hit *hit = join->hit;
    struct hit part = *hit;
    part.rows.end = part.rows.first + (uint32_t)min_size(hit_rows(hit), *budget);
    if (hit_rows(hit) < LONG_HIT_ROWS)
        take_short_hits(join, &part, 1);
    else
        TRY(take_long_hit(join, &part));
    *budget -= hit_rows(&part);
    hit->rows.first = part.rows.end;
    if (hit_rows(hit) == 0 && hit_may_go_on(&join->prober, hit))
        TRY(hit_go_on(&join->prober, hit));
    join->hit += hit_rows(hit) == 0;
    return KEEL_OK;
}

static keel_status take_hits(keel_join *join, size_t *budget)
{
    const struct prober *prober = &join->prober;
    struct hit *hit = join->hit;
    size_t rows = 0;
    for (; hit < prober->hits_end && hit_rows(hit) < LONG_HIT_ROWS &&
           rows + hit_rows(hit) <= *budget && !hit_may_go_on(prober, hit);
         hit++)
        rows += hit_rows(hit);
    if (hit == join->hit)
        return take_part_of_hit(join, budget);
    take_short_hits(join, join->hit, (size_t)(hit - join->hit));
    join->hit = hit;
    *budget -= rows;
    return KEEL_OK;
}

static bool has_more_for_keys(const keel_join *join)
{
    return join->hit < join->prober.hits_end || join->next_key < join->key_count;
}

/* Ends the loans of the hits that earlier steps have handed over. */
static void sweep_loans(keel_join *join)
{
    for (const struct hit *hit = join->hit; hit < join->prober.hits_end; hit++) {
        loans_mark_chunk(&join->loans, hit->entry->chunk);
        loans_mark_cells(&join->loans, &join->prober.keys[hit->key], 1);
    }
    loans_sweep(&join->loans, 0);
}

static keel_status step(keel_join *join, size_t limit)
{
    struct prober *prober = &join->prober;
    if (join->loans.list)
        sweep_loans(join);
    size_t loan_limit = loans_bytes(&join->loans) + STEP_LOAN_BYTES;
    if (!has_more_for_keys(join) && has_probe_rows(&join->probes))
        TRY(next_probe_rows(join));
    for (size_t rows_left = limit, searched = 0;
         rows_left != 0 && loans_bytes(&join->loans) < loan_limit;) {
        if (join->hit < prober->hits_end) {
            TRY(take_hits(join, &rows_left));
            continue;
        }
        if (join->next_key == join->key_count || searched >= limit)
            break;
        TRY(prober_find(prober, join->keys, join->next_key, join->key_count));
        join->hit = prober->hits;
        join->next_key += prober->count;
        searched += prober->count;
    }
    return KEEL_OK;
}

static keel_status next_matches(keel_matches *matches, keel_join *join, size_t limit)
{
    if (join->failure != KEEL_OK)
        return FAIL(join->failure, "the join has failed (%s); start another",
                    keel_status_name(join->failure));
    if (!join->snapshot)
        return KEEL_OK;
    join->matches.count = 0;
    TRY(note_outcome(join,
                     step(join, limit - 1 < KEEL_MAX_JOIN_STEP ? limit : KEEL_MAX_JOIN_STEP)));
    matches->updates = rows_lend(&join->matches, join->spare);
    matches->more = has_more_for_keys(join) || has_probe_rows(&join->probes);
    if (join->probes.batch)
        matches->probes = join->probes.lent;
    else if (!matches->more && join->matches.shape->bytes_fields == 0)
        keel_join_stop(join); /* Nothing is lent from the snapshot. */
    return KEEL_OK;
}

struct join_sides join_sides(const keel_join *join)
{
    return (struct join_sides){join->lasting.payer, join->matches.shape,
                               join->probes.batch ? join->probes.batch->shape : NULL};
}

keel_status keel_join_step(keel_matches *matches, keel_join *join, size_t limit)
{
    REQUIRE(join);
    REQUIRE(matches);
    if (matches->struct_size < sizeof *matches)
        return FAIL(KEEL_E_ARGUMENT, "start keel_matches with KEEL_MATCHES_INIT");
    keel_matches none = {KEEL_MATCHES_INIT, .probe = (const size_t *)join->probe_of};
    if (matches->struct_size == sizeof none)
        *matches = none;
    else
        TRY(struct_export(matches, &none, sizeof none, "keel_matches"));
    return next_matches(matches, join, limit);
}
