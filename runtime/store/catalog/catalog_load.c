/* Each kept publication is built as an edit of the one before, so they share what they did when
 * they were made. */
#include "runtime/store/catalog/catalog_load.h"

#include "runtime/store/catalog/catalog_rows.h"

#include <inttypes.h>
#include <stdlib.h>

/* The publication in which a spine's row appears, or with no `row`, in which it is gone. */
struct event {
    uint64_t publication;
    const char *name;
    const struct spine_row *row;
};

struct loader {
    struct catalog *catalog;
    struct directory *directory;
    struct history *history;
    size_t store_rows;
    uint64_t reserved_end;
    uint64_t last_publication;
    struct catalog_rows rows;
    struct event *events; /* Those still to come, in order. */
    size_t event_count;
    /* Room for any publication's edits, and for any spine's draft. */
    struct spine_edit *edits;
    struct manifest_batch *batches;
    struct manifest_tombstone *tombstones;
};

static keel_status load_store(void *context, sqlite3_stmt *row)
{
    struct loader *loader = context;
    if (loader->store_rows++ > 0 || catalog_number(row, 0) > UINT32_MAX ||
        catalog_number(row, 1) == 0 || catalog_number(row, 1) > CATALOG_MAX_RESERVED)
        return catalog_damaged("the store has an impossible record");
    loader->directory->identity = (uint32_t)catalog_number(row, 0);
    loader->reserved_end = catalog_number(row, 1);
    loader->last_publication = catalog_number(row, 2);
    return KEEL_OK;
}

/* A row that begins or ends after the last publication fits today's checksums, and would spoil a
 * later one's. */
static keel_status check_lifetimes(const struct loader *loader, const struct row_table *table)
{
    for (size_t i = 0; i < table->count; i++)
        if (max_u64(row_at(table, i)->added, row_at(table, i)->removed) > loader->last_publication)
            return catalog_tolerate(
                loader->catalog,
                catalog_damaged("a row belongs to a publication that was never made"));
    return KEEL_OK;
}

static int compare_events(const void *a, const void *b)
{
    const struct event *ours = a;
    const struct event *theirs = b;
    int order = compare_u64(ours->publication, theirs->publication);
    order = order ? order : strcmp(ours->name, theirs->name);
    return order ? order : (ours->row != NULL) - (theirs->row != NULL);
}

static keel_status list_events(struct loader *loader, uint64_t oldest)
{
    struct catalog_rows *rows = &loader->rows;
    size_t spines = rows->spines.count;
    loader->events = scratch_take(&rows->scratch, 2 * spines * sizeof *loader->events);
    loader->edits = scratch_take(&rows->scratch, spines * sizeof *loader->edits);
    loader->batches = scratch_take(&rows->scratch, rows->batches.count * sizeof *loader->batches);
    loader->tombstones =
        scratch_take(&rows->scratch, rows->tombstones.count * sizeof *loader->tombstones);
    if (!loader->events || !loader->edits || !loader->batches || !loader->tombstones)
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < spines; i++) {
        const struct spine_row *row = (const void *)row_at(&rows->spines, i);
        uint64_t first = max_u64(row->key.added, oldest);
        if (!row_is_in(&row->key, first))
            continue;
        loader->events[loader->event_count++] = (struct event){first, row->key.spine, row};
        if (row->key.removed != 0)
            loader->events[loader->event_count++] =
                (struct event){row->key.removed, row->key.spine, NULL};
    }
    qsort(loader->events, loader->event_count, sizeof *loader->events, compare_events);
    return KEEL_OK;
}

static keel_status load_spine(struct manifest_spine **spine, const struct loader *loader,
                              const struct event *event)
{
    struct manifest_spine draft = {.name = event->name,
                                   .shape = event->row->shape,
                                   .batches = loader->batches,
                                   .tombstones = loader->tombstones};
    struct row_table table = rows_of_spine(&loader->rows.batches, event->name);
    for (size_t i = 0; i < table.count; i++)
        if (row_is_in(row_at(&table, i), event->publication))
            draft.batches[draft.count++] = ((const struct batch_row *)row_at(&table, i))->batch;
    table = rows_of_spine(&loader->rows.tombstones, event->name);
    for (size_t i = 0; i < table.count; i++) {
        const struct tombstone_row *row = (const void *)row_at(&table, i);
        if (!row_is_in(&row->key, event->publication))
            continue;
        if (row->key.ordinal != draft.tombstone_count)
            return catalog_damaged("a spine has an impossible tombstone");
        draft.tombstones[draft.tombstone_count++] = row->tombstone;
    }
    keel_status status =
        manifest_spine_new(spine, directory_payer(loader->directory, BLOCK_SETTLED), &draft);
    if (status == KEEL_E_LIMIT) /* What a manifest refuses cannot have been published. */
        return catalog_damaged(keel_error_message());
    if (status != KEEL_OK || loader->catalog->outdated ||
        (*spine)->checksum == event->row->checksum)
        return status;
    manifest_spine_release(*spine);
    *spine = NULL;
    return catalog_damaged("a spine does not match its checksum");
}

/* A name's new row comes after the end of its old one, and overrides that. */
static keel_status gather_edits(size_t *count, struct loader *loader, uint64_t publication)
{
    for (; loader->event_count && loader->events->publication <= publication;
         loader->events++, loader->event_count--) {
        const struct event *event = loader->events;
        if (event->publication != publication)
            return catalog_damaged("a publication is missing");
        if (*count == 0 || strcmp(loader->edits[*count - 1].name, event->name) != 0)
            loader->edits[(*count)++] = (struct spine_edit){event->name, NULL};
        struct spine_edit *edit = &loader->edits[*count - 1];
        if (!event->row)
            continue;
        keel_status status = edit->spine ? catalog_damaged("a publication has a spine twice")
                                         : load_spine(&edit->spine, loader, event);
        if (status == KEEL_E_CORRUPT)
            error_set("%s: '%s', from publication %" PRIu64, keel_error_message(), event->name,
                      publication);
        TRY(catalog_tolerate(loader->catalog, status));
    }
    return KEEL_OK;
}

static keel_status load_publication(void *context, sqlite3_stmt *row)
{
    struct loader *loader = context;
    struct history *history = loader->history;
    uint64_t id = catalog_number(row, 0);
    if (id <= history_last_id(history) || id >= INT64_MAX)
        return catalog_damaged("its publications are out of order");
    if (!loader->events)
        TRY(list_events(loader, id));
    size_t count = 0;
    struct manifest *manifest = NULL;
    keel_status status = gather_edits(&count, loader, id);
    if (status == KEEL_OK)
        status = manifest_new(&manifest, directory_payer(loader->directory, BLOCK_SETTLED),
                              history->kept.last, loader->edits, count, catalog_blob(row, 3));
    while (count > 0)
        manifest_spine_release(loader->edits[--count].spine);
    TRY(status);
    manifest->id = id;
    manifest->parent = catalog_number(row, 1);
    history_append(history, manifest);
    uint64_t checksum = loader->catalog->outdated ? manifest_checksum_in_format_1(manifest)
                                                  : manifest_checksum(manifest);
    if (checksum == catalog_number(row, 2))
        return KEEL_OK;
    error_set(CATALOG_NAME " is damaged: publication %" PRIu64 " does not match its checksum", id);
    return catalog_tolerate(loader->catalog, KEEL_E_CORRUPT);
}

static keel_status load_all(struct loader *loader)
{
    struct catalog *catalog = loader->catalog;
    TRY(catalog_each_row(catalog, "SELECT identity, reserved, last_publication FROM store",
                         load_store, loader));
    if (loader->store_rows == 0)
        return catalog_damaged("the store has no record");
    TRY(catalog_rows_read(&loader->rows, catalog, loader->directory, loader->reserved_end));
    TRY(check_lifetimes(loader, &loader->rows.spines));
    TRY(check_lifetimes(loader, &loader->rows.batches));
    TRY(check_lifetimes(loader, &loader->rows.tombstones));
    keel_status status =
        catalog_each_row(catalog, "SELECT id, parent, checksum, blob FROM publications ORDER BY id",
                         load_publication, loader);
    if (status == KEEL_OK && loader->last_publication != history_last_id(loader->history))
        status = catalog_damaged("its last publication is missing");
    return catalog_tolerate(catalog, status);
}

keel_status catalog_load(struct history *history, uint64_t *reserved_end,
                         struct directory *directory, struct catalog *catalog)
{
    struct loader loader = {.catalog = catalog, .directory = directory, .history = history};
    keel_status status = load_all(&loader);
    *reserved_end = loader.reserved_end;
    catalog_rows_free(&loader.rows);
    return status;
}
