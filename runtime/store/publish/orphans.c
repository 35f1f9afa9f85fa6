#include "runtime/store/publish/orphans.h"

#include "runtime/store/catalog/live_batches.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

enum {
    ASIDE_NAME_BYTES = 64
};

enum entry_kind {
    ENTRY_OTHER, /* Needed, or not the store's. */
    ENTRY_TEMPORARY,
    ENTRY_ORPHAN,
    ENTRY_MARKER,
    ENTRY_SET_ASIDE,
};

struct entry {
    const char *name;
    enum entry_kind kind;
    uint64_t id;          /* Of a batch file. */
    struct intent intent; /* Of a marker. */
};

struct listing {
    struct store *store;
    keel_status (*on_entry)(struct store *store, const struct entry *entry, void *context);
    void *context;
    struct live_batches live;
};

static bool is_set_aside(const char *text)
{
    const char *suffix = strrchr(text, '.');
    char original[ASIDE_NAME_BYTES];
    if (!suffix || strcmp(suffix, SET_ASIDE_SUFFIX) != 0)
        return false;
    (void)snprintf(original, sizeof original, "%.*s", (int)(suffix - text), text);
    return strncmp(text, CATALOG_NAME "-", strlen(CATALOG_NAME "-")) == 0 ||
           file_name_parse(&(struct file_name){0}, original);
}

static keel_status classify(void *context, const char *text)
{
    const struct listing *listing = context;
    struct entry entry = {.name = text, .kind = ENTRY_OTHER};
    struct file_name name = {0};
    if (intent_parse(&entry.intent, text))
        entry.kind = ENTRY_MARKER;
    else if (is_set_aside(text))
        entry.kind = ENTRY_SET_ASIDE;
    else if (!file_name_parse(&name, text) || name.store != listing->store->directory.identity)
        return KEEL_OK;
    else if (!name.complete)
        entry.kind = ENTRY_TEMPORARY;
    else if (!live_batches_use_file(&listing->live, name.id))
        entry.kind = ENTRY_ORPHAN;
    entry.id = name.id;
    return listing->on_entry(listing->store, &entry, listing->context);
}

static keel_status list(struct listing listing)
{
    const struct directory *directory = &listing.store->directory;
    TRY(live_batches_list(&listing.live, directory->account, listing.store->history.kept));
    keel_status status = io_list(directory->io, classify, &listing);
    live_batches_free(&listing.live);
    return status;
}

static keel_status survey_entry(struct store *store, const struct entry *entry, void *context)
{
    struct findings *findings = context;
    findings->orphans += entry->kind == ENTRY_ORPHAN;
    if (entry->kind != ENTRY_MARKER)
        return KEEL_OK;
    if (entry->intent.publication > history_last_id(&store->history))
        findings->missing_publication =
            max_u64(findings->missing_publication, entry->intent.publication);
    findings->catalog_is_whole |= entry->intent.reserved_end == RELAXED_LOAD(&store->reserved_end);
    return KEEL_OK;
}

keel_status orphans_survey(struct findings *findings, struct store *store)
{
    *findings = (struct findings){0};
    TRY(list((struct listing){store, survey_entry, .context = findings}));
    findings->catalog_is_whole &= findings->missing_publication == 0;
    return KEEL_OK;
}

struct showing {
    bool orphans_too;
    set_aside_fn *on_file;
    void *context;
};

static keel_status show_entry(struct store *store, const struct entry *entry, void *context)
{
    const struct showing *showing = context;
    if (entry->kind != ENTRY_SET_ASIDE && !(entry->kind == ENTRY_ORPHAN && showing->orphans_too))
        return KEEL_OK;
    uint64_t bytes = 0;
    TRY(io_size_by_name(&bytes, store->directory.io, entry->name));
    return showing->on_file(showing->context, entry->name, bytes);
}

keel_status orphans_each_set_aside(struct store *store, const struct findings *findings,
                                   set_aside_fn *on_file, void *context)
{
    struct showing showing = {findings && !findings->catalog_is_whole, on_file, context};
    return list((struct listing){store, show_entry, .context = &showing});
}

static keel_status delete_temporary(struct store *store, const struct entry *entry, void *context)
{
    (void)context;
    return entry->kind == ENTRY_TEMPORARY ? io_unlink(store->directory.io, entry->name) : KEEL_OK;
}

keel_status orphans_delete_temporary(struct store *store)
{
    return list((struct listing){store, delete_temporary, .context = NULL});
}

static keel_status copy_durably(struct io_file directory, const char *name, struct io_file from)
{
    uint64_t size = 0;
    struct io_file to;
    TRY(io_size(&size, from));
    TRY(io_open(&to, directory, name, O_WRONLY | O_CREAT | O_TRUNC));
    keel_status status = io_copy(to, 0, from, size);
    if (status == KEEL_OK)
        status = io_apply(IO_SYNC, to);
    io_discard(to);
    return status;
}

/* A copy that is there already was made by a recovery that then crashed, and is the better one. */
static keel_status keep_copy(struct store *store, const char *name)
{
    struct directory *directory = &store->directory;
    char aside[ASIDE_NAME_BYTES];
    char temporary[ASIDE_NAME_BYTES];
    (void)snprintf(aside, sizeof aside, "%s-%016" PRIx64 SET_ASIDE_SUFFIX, name,
                   RELAXED_LOAD(&store->reserved_end));
    (void)snprintf(temporary, sizeof temporary, "%s-copy" SET_ASIDE_SUFFIX, name);
    uint64_t size = 0;
    struct io_file from = {.fd = -1};
    TRY(io_size_by_name(&size, directory->io, aside));
    if (size == 0)
        TRY(io_open(&from, directory->io, name, O_RDONLY));
    if (from.fd < 0)
        return KEEL_OK;
    keel_status status = copy_durably(directory->io, temporary, from);
    io_discard(from);
    if (status == KEEL_OK)
        return io_rename(directory->io, temporary, aside);
    (void)io_try(&(struct io_call){IO_UNLINK, directory->io.fd, .name = temporary});
    return status;
}

keel_status orphans_keep_catalog(struct store *store, const struct findings *findings)
{
    if (findings->catalog_is_whole ||
        (findings->orphans == 0 && findings->missing_publication == 0))
        return KEEL_OK;
    TRY(keep_copy(store, CATALOG_NAME));
    TRY(keep_copy(store, CATALOG_LOG_NAME));
    return io_apply(IO_SYNC_DIRECTORY, store->directory.io);
}

struct clearing {
    bool catalog_is_whole;
    bool has_readers;
};

/* A reader may need the old name, so where it can, the file gets a second one. */
static keel_status set_aside(bool *renamed, struct directory *directory, const char *name,
                             bool has_readers)
{
    char aside[ASIDE_NAME_BYTES];
    (void)snprintf(aside, sizeof aside, "%.*s" SET_ASIDE_SUFFIX, FILE_NAME_BYTES, name);
    directory->names_unsynced = true;
    struct io_call link = {IO_LINK, directory->io.fd, directory->io.fd, .name = name,
                           .new_name = aside};
    int64_t result = has_readers ? io_try(&link) : -EPERM;
    *renamed = result != 0 && result != -EEXIST;
    return *renamed ? io_rename(directory->io, name, aside) : KEEL_OK;
}

static keel_status clear_entry(struct store *store, const struct entry *entry, void *context)
{
    const struct clearing *clearing = context;
    struct directory *directory = &store->directory;
    if (entry->kind == ENTRY_OTHER || entry->kind == ENTRY_SET_ASIDE)
        return KEEL_OK;
    if (entry->kind != ENTRY_ORPHAN || (clearing->catalog_is_whole && !clearing->has_readers))
        return io_unlink(directory->io, entry->name);
    bool renamed = false;
    if (!clearing->catalog_is_whole)
        TRY(set_aside(&renamed, directory, entry->name, clearing->has_readers));
    return renamed ? KEEL_OK : pinned_add_file(&store->pinned, directory, entry->id);
}

keel_status orphans_clear(struct store *store, bool catalog_is_whole, bool has_readers)
{
    TRY(list((struct listing){store, clear_entry,
                              .context = &(struct clearing){catalog_is_whole, has_readers}}));
    return catalog_is_whole ? KEEL_OK : directory_sync_names(&store->directory);
}
