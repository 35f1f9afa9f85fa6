#include "runtime/store/publish/orphans.h"

#include "runtime/store/catalog/live_batches.h"

struct search {
    const struct directory *directory;
    const struct live_batches *live; /* NULL to keep every complete file. */
};

static keel_status delete_orphan(void *context, const char *text)
{
    const struct search *search = context;
    struct file_name name;
    if (!file_name_parse(&name, text) || name.store != search->directory->identity ||
        (name.complete && (!search->live || live_batches_use_file(search->live, name.id))))
        return KEEL_OK;
    return io_unlink(search->directory->io, text);
}

keel_status orphans_delete(struct store *store, bool complete_too)
{
    const struct directory *directory = &store->directory;
    if (!complete_too)
        return io_list(directory->io, delete_orphan, &(struct search){directory, NULL});
    struct live_batches live;
    TRY(live_batches_list(&live, directory->account, &store->history, 0));
    keel_status status = io_list(directory->io, delete_orphan, &(struct search){directory, &live});
    live_batches_free(&live);
    return status;
}
