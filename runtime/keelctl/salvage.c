/* keelctl salvage: a new store with what is sound of one publication, and a list of the rest.
 *
 * Chunks are copied one by one, so the new store shares nothing with the damaged one. A batch that
 * is lost whole stays as an empty one, so frontiers and tombstones mean what they did. */
#include "runtime/keelctl/keelctl.h"
#include "runtime/keelctl/print.h"
#include "runtime/keelctl/rebuild.h"
#include "runtime/keelctl/salvage_batch.h"
#include "runtime/runtime.h"
#include "runtime/store/publish/commit.h"
#include "runtime/store/publish/completion.h"
#include "runtime/store/publish/destination.h"

#include <inttypes.h>
#include <sys/file.h>

enum {
    GROUP_SPINES = 256 /* Are open at once, and share their barriers. */
};

struct salvage {
    struct inspection *inspection;
    const struct manifest *manifest;
    struct store *to;
    struct spine_edit *edits; /* Each owns its spine. */
    size_t edit_count;
    uint64_t saved_updates;
    struct progress progress;
};

struct group {
    const struct manifest_spine *published[GROUP_SPINES];
    keel_spine *spines[GROUP_SPINES];
    size_t count;
    keel_batch **batches; /* Those of each spine in turn. */
    size_t batch_count;
    struct scratch scratch;
};

static keel_status read_group(struct salvage *salvage, struct group *group)
{
    size_t batches = 0;
    for (size_t s = 0; s < group->count; s++)
        batches += group->published[s]->count;
    group->batches = scratch_take(&group->scratch, batches * sizeof(keel_batch *));
    if (!group->batches)
        return KEEL_E_MEMORY;
    for (size_t s = 0; s < group->count; s++) {
        const struct manifest_spine *published = group->published[s];
        keel_status status =
            inspection_open_spine(&group->spines[s], salvage->inspection, published);
        if (status == KEEL_E_CORRUPT) {
            error_set("spine '%s': %s", published->name, keel_error_message());
            status = losses_add_message(&salvage->inspection->losses);
        }
        TRY(status);
        for (size_t b = 0; group->spines[s] && b < published->count; b++) {
            TRY(salvage_batch(&group->batches[group->batch_count], &salvage->inspection->losses,
                              group->spines[s], published, &published->batches[b]));
            group->batch_count++;
            progress_add(&salvage->progress, published->batches[b].updates);
        }
    }
    return KEEL_OK;
}

static keel_status write_group(struct salvage *salvage, struct group *group)
{
    TRY(complete_batches(salvage->to, group->batches, group->batch_count, false));
    keel_batch *const *next = group->batches;
    for (size_t s = 0; s < group->count; s++) {
        if (!group->spines[s])
            continue;
        struct manifest_spine draft = manifest_spine_draft(group->published[s]);
        draft.batches = scratch_take(&group->scratch, draft.count * sizeof *draft.batches);
        if (!draft.batches)
            return KEEL_E_MEMORY;
        for (size_t b = 0; b < draft.count; b++)
            draft.batches[b] = manifest_batch_of(*next++);
        manifest_spine_number(&draft, NULL);
        struct manifest_spine *spine = NULL;
        TRY(manifest_spine_new(&spine, directory_payer(&salvage->to->directory, BLOCK_SETTLED),
                               &draft));
        salvage->edits[salvage->edit_count++] = (struct spine_edit){spine->name, spine};
        salvage->saved_updates += manifest_updates(spine);
    }
    return KEEL_OK;
}

static keel_status copy_group(struct salvage *salvage, struct manifest_walk *walk, size_t count)
{
    struct group group = {.count = count};
    scratch_init(&group.scratch, directory_payer(&salvage->to->directory, BLOCK_WORKSPACE), NULL,
                 0);
    for (size_t s = 0; s < count; s++)
        group.published[s] = manifest_next(walk);
    keel_status status = read_group(salvage, &group);
    if (status == KEEL_OK)
        status = write_group(salvage, &group);
    while (group.batch_count > 0)
        keel_batch_release(group.batches[--group.batch_count]);
    for (size_t s = 0; s < count; s++)
        keel_spine_close(group.spines[s]);
    scratch_clear(&group.scratch);
    return status;
}

/* Under the new store's lock. */
static keel_status copy_publication(struct salvage *salvage)
{
    const struct manifest *manifest = salvage->manifest;
    struct scratch scratch;
    scratch_init(&scratch, directory_payer(&salvage->to->directory, BLOCK_WORKSPACE), NULL, 0);
    salvage->edits = scratch_take(&scratch, manifest->count * sizeof *salvage->edits);
    keel_status status = salvage->edits ? KEEL_OK : KEEL_E_MEMORY;
    struct manifest_walk walk = {.manifest = manifest};
    for (size_t s = 0; status == KEEL_OK && s < manifest->count; s += GROUP_SPINES)
        status = copy_group(salvage, &walk, min_size(manifest->count - s, GROUP_SPINES));
    if (status == KEEL_OK)
        status = store_commit(salvage->to, manifest->id, salvage->edits, salvage->edit_count,
                              manifest->blob);
    for (size_t i = 0; i < salvage->edit_count; i++)
        manifest_spine_release(salvage->edits[i].spine);
    scratch_clear(&scratch);
    return status;
}

static keel_status fill_store(struct salvage *salvage, const char *path)
{
    keel_runtime *runtime = NULL;
    TRY(keel_runtime_open(&runtime, &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .store = path}));
    salvage->to = &runtime->store;
    keel_status status = KEEL_OK;
    store_lock(salvage->to);
    if (salvage->to->recovered_id != 0)
        status = FAIL(KEEL_E_LOCKED, "another process has published there");
    else
        status = copy_publication(salvage);
    store_unlock(salvage->to);
    keel_runtime_close(runtime);
    return status;
}

/* After a failure, an empty store must not pass for the salvaged one. */
static keel_status write_store(struct salvage *salvage, const char *path)
{
    struct directory directory;
    TRY(destination_open(&directory, path));
    keel_status status =
        io_run(NULL, &(struct io_call){IO_LOCK, directory.io.fd, .name = path, .flags = LOCK_UN});
    if (status == KEEL_OK)
        status = fill_store(salvage, path);
    struct io_call lock = {IO_LOCK, directory.io.fd, .name = path, .flags = LOCK_EX | LOCK_NB};
    if (status != KEEL_OK && status != KEEL_E_LOCKED && io_try(&lock) == 0)
        destination_discard(directory.io);
    directory_close(&directory);
    return status;
}

/* What a damaged log has lost cannot be listed, only named. */
static keel_status note_missing_publication(struct inspection *inspection)
{
    struct findings findings;
    TRY(inspection_survey(&findings, inspection));
    if (findings.missing_publication == 0 || inspection->publication != 0)
        return KEEL_OK;
    error_set("publication %" PRIu64 " was begun, and is not in the catalog",
              findings.missing_publication);
    return losses_add_message(&inspection->losses);
}

static keel_status find_publication(struct inspection *inspection)
{
    struct store *store = inspection->store;
    if (store->history.current)
        return note_missing_publication(inspection);
    if (!inspection->losses.first)
        return FAIL(KEEL_E_NOT_FOUND, "nothing is published");
    struct manifest *rebuilt = NULL;
    TRY(rebuild_publication(&rebuilt, &inspection->losses, &store->directory));
    history_append(&store->history, rebuilt);
    return KEEL_OK;
}

keel_status run_salvage(struct inspection *inspection)
{
    TRY(find_publication(inspection));
    struct salvage salvage = {inspection, inspection->store->history.current,
                              .progress = progress_start("salvaging", 0)};
    struct manifest_walk walk = {.manifest = salvage.manifest};
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));)
        salvage.progress.total += manifest_updates(spine);
    keel_status status = write_store(&salvage, inspection->operand);
    progress_erase(&salvage.progress);
    if (status != KEEL_OK)
        return FAIL(status, "cannot make a store at %.400s: %s", inspection->operand,
                    keel_error_message());

    bool json = inspection->json;
    inspection->faults = inspection->losses.first != NULL;
    fputs(json ? "{\"losses\":[" : "", stdout);
    losses_print(&inspection->losses, json);
    if (json)
        printf("],\"ok\":%s,", inspection->faults ? "false" : "true");
    else
        fputs(inspection->faults ? "damaged: " : "ok: ", stdout);
    printf(json ? "\"publication\":%" PRIu64 ",\"spines\":%zu,\"updates\":%" PRIu64
                  ",\"lost_updates\":%" PRIu64 "}\n"
                : "publication %" PRIu64 "; copied %zu spines, %" PRIu64 " updates; lost %" PRIu64
                  " updates\n",
           salvage.manifest->id, salvage.edit_count, salvage.saved_updates,
           salvage.progress.total - salvage.saved_updates);
    return KEEL_OK;
}
