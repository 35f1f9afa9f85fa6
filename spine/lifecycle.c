#include "spine/lifecycle.h"

#include "spine/failure.h"

enum {
    DEFAULT_BACKLOG = 64,
    MIN_BACKLOG = 4
};

static void release_owner(struct account *account)
{
    struct spine_owner *owner = CONTAINER_OF(account, keel_spine, account)->owner;
    owner->release(owner);
}

static void release_type_and_owner(struct account *account)
{
    const keel_diff_type *type = CONTAINER_OF(account, keel_spine, account)->shape.stated.diff;
    if (type && type->release)
        type->release(type->context);
    release_owner(account);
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
    if (config->compression > KEEL_COMPRESSION_ZSTD)
        return FAIL(KEEL_E_ARGUMENT, "compression is not KEEL_COMPRESSION_NONE, _LZ4 or _ZSTD");
    shape->compression = (uint8_t)config->compression;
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

keel_status spine_new(keel_spine **spine, size_t size, struct arena *arena,
                      struct spine_owner *owner, const struct spine_config *config)
{
    struct shape shape;
    keel_diff_type type = {0};
    TRY(check_config(&shape, &type, config));
    size_t type_bytes = shape.stated.diff ? sizeof type + text_bytes(type.name) : 0;
    struct account *account = account_new(arena, size + type_bytes + text_bytes(config->name));
    if (!account)
        return KEEL_E_MEMORY;
    keel_spine *made = CONTAINER_OF(account, keel_spine, account);
    char *tail = (char *)made + size;
    if (shape.stated.diff) {
        tail += sizeof type;
        type.name = keep_text(&tail, type.name);
        shape.stated.diff = memcpy((char *)made + size, &type, sizeof type);
    }
    shape.kernels = owner->kernels;
    shape.spine_name = keep_text(&tail, config->name);
    made->shape = shape;
    made->owner = owner;
    made->state.account = account;
    made->state.policy =
        (struct policy){owner->sink,
                        config->backlog_limit ? config->backlog_limit : DEFAULT_BACKLOG,
                        {config->filter, config->context}};
    *spine = made;
    return state_start(&made->state, list_new(account, &made->shape, &made->traffic),
                       holds_new(account, frontier_start, 0));
}

/* The batches' `since` all came from one logical frontier, so they can be ranked. */
static const keel_batch *rank_since(keel_batch *const *batches, size_t count)
{
    const keel_batch *greatest = NULL;
    for (size_t i = 0; i < count; i++) {
        struct frontier since = batches[i]->description.since;
        batches[i]->since_rank = 0;
        if (frontier_at_most(since, frontier_start))
            continue;
        for (size_t j = 0; j < count; j++)
            batches[i]->since_rank += frontier_at_most(batches[j]->description.since, since);
        if (!greatest || batches[i]->since_rank > greatest->since_rank)
            greatest = batches[i];
    }
    return greatest;
}

keel_status spine_restore(keel_spine *spine, keel_batch *const *batches, size_t count,
                          struct tombstones *tombstones, uint64_t forgets)
{
    const keel_batch *greatest = rank_since(batches, count);
    keel_snapshot *list = list_new(&spine->account, &spine->shape, &spine->traffic);
    if (list) {
        list->tombstones = tombstones_retain(tombstones);
        list->forgets = tombstones ? tombstones->serial : forgets;
    }
    for (size_t i = 0; list && i < count; i++) {
        batch_settle(batches[i]);
        keel_snapshot *longer = list_splice(list, i, 0, batches[i]);
        keel_snapshot_release(list);
        list = longer;
    }
    return state_start(&spine->state, list,
                       holds_new(&spine->account,
                                 greatest ? greatest->description.since : frontier_start,
                                 greatest ? greatest->since_rank : 0));
}

void spine_free(keel_spine *spine, bool opened)
{
    state_stop(&spine->state);
    failure_clear(spine);
    struct merge_counters *counters = RELAXED_LOAD(&spine->merged);
    if (counters)
        block_free(&counters->block);
    spine->account.finalize = opened ? release_type_and_owner : release_owner;
    rcu_retire(&spine->account.block);
}
