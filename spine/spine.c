/* Opening and freeing a spine's cell. */
#include "spine/spine.h"

#include "spine/failure.h"
#include "spine/version.h"

enum {
    DEFAULT_BACKLOG = 64,
    MIN_BACKLOG = 4
};

const char *keel_spine_name(const keel_spine *spine)
{
    return spine ? spine->name : NULL;
}

const keel_shape *keel_spine_shape(const keel_spine *spine)
{
    return spine ? &spine->shape.stated : NULL;
}

void *keel_spine_context(const keel_spine *spine)
{
    return spine ? spine->context : NULL;
}

void spine_notify(keel_spine *spine, keel_event_kind kind, uint64_t id, uint64_t updates)
{
    keel_event event = {.kind = kind, .spine = spine, .id = id, .updates = updates};
    spine->host->notify(spine->host, &event);
}

static void release_host(struct account *account)
{
    struct spine_host *host = CONTAINER_OF(account, keel_spine, account)->host;
    host->release(host);
}

static void release_type_and_host(struct account *account)
{
    const keel_diff_type *type = CONTAINER_OF(account, keel_spine, account)->shape.stated.diff;
    if (type && type->release)
        type->release(type->context);
    release_host(account);
}

static keel_status check_config(struct shape *shape, keel_diff_type *type,
                                const struct spine_config *config)
{
    TRY(name_check(config->name, "spine"));
    TRY(shape_init(shape, type, &config->shape));
    if (config->backlog_limit != 0 && config->backlog_limit < MIN_BACKLOG)
        return FAIL(KEEL_E_ARGUMENT, "backlog_limit is %zu; it must be at least %d",
                    config->backlog_limit, MIN_BACKLOG);
    if (config->strong_check && shape->stated.diff && !type->digest)
        return FAIL(KEEL_E_ARGUMENT, "the strong check needs built-in diffs, or a digest");
    shape->strong = config->strong_check;
    shape->compact = config->compact_encoding;
    return KEEL_OK;
}

static size_t text_bytes(const char *text)
{
    return (text ? strlen(text) : 0) + 1;
}

/* `*tail` is zeroed, so NULL becomes "". */
static const char *keep_text(char **tail, const char *text)
{
    char *kept = *tail;
    *tail += text_bytes(text);
    return text ? memcpy(kept, text, text_bytes(text)) : kept;
}

keel_status spine_new(keel_spine **spine, struct arena *arena, struct spine_host *host,
                      const struct spine_config *config)
{
    struct shape shape;
    keel_diff_type type = {0};
    TRY(check_config(&shape, &type, config));
    size_t type_bytes = shape.stated.diff ? sizeof type + text_bytes(type.name) : 0;
    struct account *account =
        account_new(arena, sizeof(keel_spine) + type_bytes + text_bytes(config->name));
    if (!account)
        return KEEL_E_MEMORY;
    keel_spine *cell = CONTAINER_OF(account, keel_spine, account);
    char *tail = (char *)(cell + 1);
    if (shape.stated.diff) {
        tail += sizeof type;
        type.name = keep_text(&tail, type.name);
        shape.stated.diff = memcpy(cell + 1, &type, sizeof type);
    }
    shape.kernels = host->kernels;
    cell->shape = shape;
    cell->name = keep_text(&tail, config->name);
    cell->host = host;
    cell->backlog_limit = config->backlog_limit ? config->backlog_limit : DEFAULT_BACKLOG;
    cell->context = config->context;
    *spine = cell;
    return version_start(cell, list_new(cell), holds_new(cell, frontier_start, 0));
}

/* The batches' `since` all came from one logical frontier, so they can be ranked. */
static const keel_batch *rank_since(keel_batch *const *batches, size_t count)
{
    const keel_batch *greatest = NULL;
    for (size_t i = 0; i < count; i++) {
        struct frontier since = batches[i]->description.since;
        batches[i]->horizon = 0;
        if (frontier_at_most(since, frontier_start))
            continue;
        for (size_t j = 0; j < count; j++)
            batches[i]->horizon += frontier_at_most(batches[j]->description.since, since);
        if (!greatest || batches[i]->horizon > greatest->horizon)
            greatest = batches[i];
    }
    return greatest;
}

keel_status spine_restore(keel_spine *spine, keel_batch *const *batches, size_t count)
{
    const keel_batch *greatest = rank_since(batches, count);
    keel_snapshot *list = list_new(spine);
    for (size_t i = 0; list && i < count; i++) {
        batch_settle(batches[i]);
        keel_snapshot *longer = list_splice(list, i, 0, batches[i]);
        keel_snapshot_release(list);
        list = longer;
    }
    return version_start(spine, list,
                         holds_new(spine, greatest ? greatest->description.since : frontier_start,
                                   greatest ? greatest->horizon : 0));
}

void spine_free(keel_spine *spine, bool opened)
{
    version_stop(spine);
    failure_clear(spine);
    spine->account.finalize = opened ? release_type_and_host : release_host;
    rcu_retire(&spine->account.block);
}
