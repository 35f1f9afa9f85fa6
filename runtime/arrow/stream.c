/* A cursor or a join, as a stream of record batches. */
#include "runtime/arrow/output.h"
#include "spine/read/cursor.h"
#include "spine/read/join.h"

#include <errno.h>
#include <stdio.h>

struct exporter {
    struct block block;
    struct scratch scratch;
    keel_cursor *cursor; /* Or else: */
    keel_join *join;
    struct arrow_layout layouts[2]; /* The second is for a join's probes. */
    bool joins_batch;
    bool ended;
    int error; /* Of the first failure, which later calls repeat, so that it is not taken for the
                  end. */
    char message[MESSAGE_BYTES];
};

static size_t layout_count(const struct exporter *exporter)
{
    return exporter->cursor ? 1 : 2;
}

static int conclude(struct exporter *exporter, keel_status status)
{
    if (status == KEEL_OK)
        return 0;
    (void)snprintf(exporter->message, sizeof exporter->message, "%s", keel_error_message());
    if (status == KEEL_E_MEMORY)
        return ENOMEM;
    return status == KEEL_E_ARGUMENT || status == KEEL_E_LIMIT ? EINVAL : EIO;
}

static int get_schema(struct ArrowArrayStream *stream, struct ArrowSchema *out)
{
    struct exporter *exporter = stream->private_data;
    return conclude(exporter, arrow_output_schema(out, exporter->scratch.payer, exporter->layouts,
                                                  layout_count(exporter)));
}

static keel_status next_matches(struct arrow_rows *rows, struct exporter *exporter)
{
    keel_matches matches = {KEEL_MATCHES_INIT};
    while (matches.updates.count == 0 && !exporter->ended) {
        TRY(keel_join_step(&matches, exporter->join, 0));
        exporter->ended = !matches.more;
    }
    rows[0].updates = matches.updates;
    if (exporter->joins_batch)
        rows[1] = (struct arrow_rows){matches.probes, matches.probe};
    else
        rows[1].updates.keys.u64 = (const uint64_t *)matches.probe;
    return KEEL_OK;
}

static keel_status next_batch(struct ArrowArray *out, struct exporter *exporter)
{
    struct arrow_rows rows[2] = {0};
    TRY(exporter->cursor ? keel_cursor_read(&rows->updates, exporter->cursor)
                         : next_matches(rows, exporter));
    *out = (struct ArrowArray){0};
    if (rows->updates.count == 0)
        return KEEL_OK;
    return arrow_output_batch(out, exporter->scratch.payer, exporter->layouts,
                              layout_count(exporter), rows, rows->updates.count);
}

static int get_next(struct ArrowArrayStream *stream, struct ArrowArray *out)
{
    struct exporter *exporter = stream->private_data;
    if (exporter->error == 0)
        exporter->error = conclude(exporter, next_batch(out, exporter));
    return exporter->error;
}

static const char *get_last_error(struct ArrowArrayStream *stream)
{
    const struct exporter *exporter = stream->private_data;
    return *exporter->message ? exporter->message : NULL;
}

static void exporter_free(struct exporter *exporter)
{
    keel_cursor_close(exporter->cursor);
    keel_join_close(exporter->join);
    scratch_clear(&exporter->scratch);
    block_free(&exporter->block);
}

static void release(struct ArrowArrayStream *stream)
{
    exporter_free(stream->private_data);
    stream->release = NULL;
}

static struct exporter *exporter_new(struct payer payer)
{
    struct exporter *exporter = block_new(payer, sizeof *exporter);
    if (exporter) {
        memset(&exporter->scratch, 0, sizeof *exporter - offsetof(struct exporter, scratch));
        scratch_init(&exporter->scratch, payer, NULL, 0);
    }
    return exporter;
}

static keel_status hand_over(struct ArrowArrayStream *stream, struct exporter *exporter,
                             keel_status status)
{
    if (status == KEEL_OK)
        status = arrow_check_names(exporter->layouts, layout_count(exporter));
    if (status == KEEL_OK)
        *stream =
            (struct ArrowArrayStream){get_schema, get_next, get_last_error, release, exporter};
    else
        exporter_free(exporter);
    return status;
}

static keel_status export_scan(struct ArrowArrayStream *stream, struct subject subject,
                               const keel_query *query, const keel_arrow_layout *layout)
{
    struct exporter *exporter = exporter_new(subject_payer(subject));
    if (!exporter)
        return KEEL_E_MEMORY;
    keel_status status = arrow_layout_init(exporter->layouts, &exporter->scratch,
                                           subject_shape(subject), layout, "");
    return hand_over(stream, exporter,
                     status == KEEL_OK ? cursor_new_scan(&exporter->cursor, subject, query)
                                       : status);
}

keel_status keel_snapshot_export_arrow(struct ArrowArrayStream *stream, keel_snapshot *snapshot,
                                       const keel_query *query, const keel_arrow_layout *layout)
{
    REQUIRE(stream);
    REQUIRE(snapshot);
    return export_scan(stream, (struct subject){.snapshot = snapshot}, query, layout);
}

keel_status keel_batch_export_arrow(struct ArrowArrayStream *stream, keel_batch *batch,
                                    const keel_query *query, const keel_arrow_layout *layout)
{
    REQUIRE(stream);
    REQUIRE(batch);
    return export_scan(stream, (struct subject){.batch = batch}, query, layout);
}

static keel_status lay_out_join(struct exporter *exporter, struct join_sides sides,
                                const keel_arrow_layout *layout, const keel_arrow_layout *probes)
{
    TRY(arrow_layout_init(&exporter->layouts[0], &exporter->scratch, sides.shape, layout, ""));
    struct arrow_part *keys = &exporter->layouts[1].parts[PART_KEY];
    exporter->joins_batch = sides.probes != NULL;
    if (sides.probes) {
        TRY(arrow_layout_init(&exporter->layouts[1], &exporter->scratch, sides.probes, probes,
                              "probe_"));
        keys->count = 0; /* They are those of the matches. */
        return KEEL_OK;
    }
    if (probes)
        return FAIL(KEEL_E_ARGUMENT, "only a join of a batch has rows for `probes` to lay out");
    *keys =
        (struct arrow_part){scratch_take(&exporter->scratch, sizeof *keys->columns), .count = 1};
    if (!keys->columns)
        return KEEL_E_MEMORY;
    *keys->columns = (struct arrow_column){"probe", .type = arrow_type_of("L")};
    return KEEL_OK;
}

keel_status keel_join_export_arrow(struct ArrowArrayStream *stream, keel_join *join,
                                   const keel_arrow_layout *layout, const keel_arrow_layout *probes)
{
    REQUIRE(stream);
    REQUIRE(join);
    struct join_sides sides = join_sides(join);
    struct exporter *exporter = exporter_new(sides.payer);
    if (!exporter)
        return KEEL_E_MEMORY;
    TRY(hand_over(stream, exporter, lay_out_join(exporter, sides, layout, probes)));
    exporter->join = join;
    return KEEL_OK;
}
