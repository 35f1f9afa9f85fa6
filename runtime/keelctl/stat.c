/* keelctl stat: what the catalog says, and whether each file's metadata agrees. */
#include "runtime/keelctl/keelctl.h"
#include "runtime/keelctl/print.h"

#include <inttypes.h>

enum {
    BLOB_PREVIEW_BYTES = 64
};

struct survey {
    struct inspection *inspection;
    bool json;
    uint64_t files; /* Those seen so far, each once. */
    uint64_t file_bytes;
};

static void show_batch(struct survey *survey, keel_spine *spine, const struct manifest_batch *entry)
{
    bool json = survey->json;
    unsigned dims = spine->shape.stated.time_dims;
    fputs(json ? "{\"lower\":" : "    batch ", stdout);
    print_frontier(entry->description.lower, dims, json);
    fputs(json ? ",\"upper\":" : " to ", stdout);
    print_frontier(entry->description.upper, dims, json);
    fputs(json ? ",\"since\":" : " since ", stdout);
    print_frontier(entry->description.since, dims, json);
    printf(json ? ",\"updates\":%" PRIu64 : ": %" PRIu64 " updates", entry->updates);
    if (entry->location.disk)
        printf(json ? ",\"file\":\"%s\"" : " in %s", disk_name(entry->location.disk));
    if (entry->location.link_count != 0)
        printf(json ? ",\"linked_files\":%zu" : " and %zu more", entry->location.link_count);

    keel_batch *batch = NULL;
    if (manifest_load_batch(&batch, &spine->account, &spine->shape, entry) == KEEL_OK) {
        printf(json ? ",\"runs\":%" PRIu32 ",\"bytes\":%" PRIu64 "}"
                    : ", %" PRIu32 " runs, %" PRIu64 " bytes\n",
               batch->part_count, batch->totals.file_bytes);
        keel_batch_release(batch);
        return;
    }
    survey->inspection->faults++;
    if (json) {
        fputs(",\"error\":", stdout);
        print_text(keel_error_message(), true);
        putchar('}');
    } else {
        print_line(stdout, "\n      error: ", keel_error_message());
    }
}

static keel_status show_spine(struct survey *survey, const struct manifest_spine *published)
{
    bool json = survey->json;
    keel_spine *spine = NULL;
    TRY(inspection_open_spine(&spine, survey->inspection, published));
    fputs(json ? "{\"name\":" : "  spine ", stdout);
    print_text(published->name, json);
    printf(json ? ",\"updates\":%" PRIu64 ",\"shape\":" : ": %" PRIu64 " updates; ",
           manifest_updates(published));
    if (json) {
        print_text(shape_record_text(&published->shape).text, true);
        fputs(",\"batches\":[", stdout);
    } else {
        print_line(stdout, "", shape_record_text(&published->shape).text);
    }
    for (size_t b = 0; b < published->count; b++) {
        fputs(json && b ? "," : "", stdout);
        show_batch(survey, spine, &published->batches[b]);
    }
    fputs(json ? "]}" : "", stdout);
    keel_spine_close(spine);
    return KEEL_OK;
}

static keel_status show_publication(struct survey *survey, const struct manifest *manifest)
{
    bool json = survey->json;
    keel_datum blob = manifest->blob;
    printf(json ? "{\"id\":%" PRIu64 ",\"parent\":%" PRIu64 ",\"blob_bytes\":%" PRIu64 ",\"blob\":"
                : "publication %" PRIu64 ", parent %" PRIu64 ", blob of %" PRIu64 " bytes ",
           manifest->id, manifest->parent, blob.size);
    bool cut = !json && blob.size > BLOB_PREVIEW_BYTES;
    print_bytes(datum_bytes(blob.data, cut ? BLOB_PREVIEW_BYTES : blob.size), json);
    fputs(json ? ",\"spines\":[" : cut ? "...\n" : "\n", stdout);
    struct manifest_walk walk = {.manifest = manifest};
    for (size_t s = 0; s < manifest->count; s++) {
        fputs(json && s ? "," : "", stdout);
        TRY(show_spine(survey, manifest_next(&walk)));
    }
    fputs(json ? "]}" : "", stdout);
    return KEEL_OK;
}

static keel_status count_files(struct survey *survey)
{
    struct live_batches live;
    TRY(live_batches_list(&live, &survey->inspection->arena->account,
                          survey->inspection->selected));
    survey->files = live.file_count;
    for (size_t i = 0; i < live.file_count; i++)
        survey->file_bytes += live.files[i]->bytes;
    live_batches_free(&live);
    return KEEL_OK;
}

keel_status run_stat(struct inspection *inspection)
{
    bool json = inspection->json;
    struct survey survey = {inspection, json, 0, 0};
    TRY(count_files(&survey));
    printf(json ? "{\"store\":\"%08" PRIx32 "\",\"files\":%" PRIu64 ",\"bytes\":%" PRIu64
                  ",\"publications\":["
                : "store %08" PRIx32 ": %" PRIu64 " files, %" PRIu64 " bytes\n",
           inspection->store->directory.identity, survey.files, survey.file_bytes);
    const char *separator = "";
    for (const struct manifest *kept = inspection->selected.first; kept;
         kept = manifest_after(inspection->selected, kept)) {
        fputs(separator, stdout);
        separator = json ? "," : "";
        TRY(show_publication(&survey, kept));
    }
    fputs(json ? "]" : inspection->selected.first ? "" : "nothing is published\n", stdout);
    TRY(show_set_aside(inspection));
    fputs(json ? "}\n" : "", stdout);
    return KEEL_OK;
}
