/* keelctl verify: reads every published chunk, and goes on after damage to report all of it. */
#include "runtime/keelctl/chunk_check.h"
#include "runtime/keelctl/keelctl.h"
#include "runtime/keelctl/print.h"
#include "spine/batch/audit.h"

#include <inttypes.h>

struct verifier {
    struct inspection *inspection;
    struct progress progress;
    uint64_t chunks;
    uint64_t bytes;
    uint64_t sums_checked;
    uint64_t sums_skipped; /* Unknown, or of a type that only the host can add. */
};

static void report(struct verifier *verifier)
{
    progress_erase(&verifier->progress);
    if (verifier->inspection->json) {
        fputs(verifier->inspection->faults ? "," : "", stdout);
        print_text(keel_error_message(), true);
    } else {
        print_line(stdout, "error: ", keel_error_message());
    }
    verifier->inspection->faults++;
}

static keel_status verify_chunk(struct verifier *verifier, const struct shape *shape,
                                struct chunk *chunk)
{
    TRY(chunk_check(shape, chunk));
    verifier->chunks++;
    verifier->bytes += chunk_stored_bytes(chunk);
    ++*(chunk_sum_is_checked(shape, chunk) ? &verifier->sums_checked : &verifier->sums_skipped);
    progress_add(&verifier->progress, chunk->summary.rows);
    return KEEL_OK;
}

static keel_status verify_batch(struct verifier *verifier, const struct shape *shape,
                                const keel_batch *batch)
{
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = 0; c < run->count; c++) {
            run_read_ahead(run, c);
            TRY(verify_chunk(verifier, shape, run->entries[c].chunk));
        }
        TRY(run_audit(shape, run, 0, run->count, &batch->description));
    }
    return KEEL_OK;
}

static keel_status verify_live_batch(struct verifier *verifier, const struct live_batch *live)
{
    keel_spine *spine = NULL;
    TRY(inspection_open_spine(&spine, verifier->inspection, live->spine));
    keel_batch *batch = NULL;
    keel_status status = manifest_load_batch(&batch, &spine->account, &spine->shape, live->batch);
    if (status == KEEL_OK) {
        status = verify_batch(verifier, &spine->shape, batch);
        keel_batch_release(batch);
    }
    keel_spine_close(spine);
    if (status == KEEL_E_CHECK)
        status = FAIL(KEEL_E_CORRUPT, "%s is damaged: %s", disk_name(live->batch->location.disk),
                      keel_error_message());
    if (status != KEEL_OK)
        error_set("spine '%s': %s", live->spine->name, keel_error_message());
    return status;
}

static keel_status start(struct verifier *verifier, struct live_batches *live,
                         struct inspection *inspection)
{
    TRY(live_batches_list(live, &inspection->arena->account, inspection->selected));
    *verifier = (struct verifier){inspection, progress_start("verifying", 0), .chunks = 0};
    for (size_t i = 0; i < live->count; i++)
        verifier->progress.total += live->items[i].batch->updates;
    return KEEL_OK;
}

keel_status verify_until_fault(struct inspection *inspection)
{
    struct live_batches live;
    struct verifier verifier;
    TRY(start(&verifier, &live, inspection));
    keel_status status = KEEL_OK;
    for (size_t i = 0; status == KEEL_OK && i < live.count; i++)
        status = verify_live_batch(&verifier, &live.items[i]);
    progress_erase(&verifier.progress);
    live_batches_free(&live);
    return status;
}

keel_status run_verify(struct inspection *inspection)
{
    struct live_batches live;
    struct verifier verifier;
    TRY(start(&verifier, &live, inspection));
    fputs(inspection->json ? "{\"errors\":[" : "", stdout);
    if (catalog_check(&inspection->store->catalog) != KEEL_OK)
        report(&verifier);
    for (size_t i = 0; i < live.count; i++)
        if (verify_live_batch(&verifier, &live.items[i]) != KEEL_OK)
            report(&verifier);
    progress_erase(&verifier.progress);
    if (inspection->json)
        printf("],\"ok\":%s,", inspection->faults ? "false" : "true");
    else
        fputs(inspection->faults ? "damaged: " : "ok: ", stdout);
    printf(inspection->json ? "\"batches\":%zu,\"chunks\":%" PRIu64 ",\"bytes\":%" PRIu64
                              ",\"sums_checked\":%" PRIu64 ",\"sums_skipped\":%" PRIu64 "}\n"
                            : "%zu batches, %" PRIu64 " chunks, %" PRIu64 " bytes; %" PRIu64
                              " sums checked, %" PRIu64 " skipped\n",
           live.count, verifier.chunks, verifier.bytes, verifier.sums_checked,
           verifier.sums_skipped);
    live_batches_free(&live);
    return KEEL_OK;
}
