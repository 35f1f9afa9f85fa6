#include "runtime/store/catalog/manifest_spine.h"

#include <keel/forget.h>

static bool key_valid(const struct manifest_spine *spine, keel_datum key)
{
    return spine->shape.words[SHAPE_KEY] == KEEL_U64 ? !key.data
                                                     : key.data && key.size <= KEEL_MAX_BOUND_BYTES;
}

static bool tombstone_valid(const struct manifest_spine *spine, size_t index)
{
    const struct manifest_tombstone *tombstone = &spine->tombstones[index];
    const struct tombstone *keys = &tombstone->keys;
    bool fits = keys->is_bound ? index == 0 && !keys->endless && keys->from.u64 == 0
                               : index - spine->tombstones[0].keys.is_bound < MAX_DROPPED_RANGES;
    return fits && tombstone->batches <= spine->count &&
           (tombstone->batches == 0) == keys->is_bound && key_valid(spine, keys->from) &&
           key_valid(spine, keys->before);
}

static keel_status check_draft(const struct manifest_spine *draft)
{
    if (!*draft->name || strlen(draft->name) > KEEL_MAX_NAME ||
        strlen(draft->shape.diff_name) > KEEL_MAX_NAME)
        return FAIL(KEEL_E_LIMIT, "a spine has an impossible name");
    for (size_t b = 0; b < draft->count; b++) {
        const struct manifest_batch *batch = &draft->batches[b];
        if (!description_valid(&batch->description, draft->shape.words[SHAPE_TIME_DIMS]) ||
            !frontier_equal(batch->description.lower,
                            b ? batch[-1].description.upper : frontier_start) ||
            batch->ordinal > INT64_MAX / 2 || (b && batch->ordinal <= batch[-1].ordinal))
            return FAIL(KEEL_E_LIMIT, "the batches of a spine do not chain");
    }
    for (size_t t = 0; t < draft->tombstone_count; t++)
        if (!tombstone_valid(draft, t))
            return FAIL(KEEL_E_LIMIT, "a spine has an impossible tombstone");
    return KEEL_OK;
}

static size_t key_bytes(keel_datum key)
{
    return key.data ? round_up(key.size, WORD_BYTES) : 0;
}

static size_t links_bytes(const struct batch_location *location)
{
    return location->link_count * sizeof(struct disk_file *);
}

/* All that a draft points to. */
static size_t tail_bytes(const struct manifest_spine *draft)
{
    size_t size = round_up(strlen(draft->name) + 1, WORD_BYTES) +
                  round_up(strlen(draft->shape.diff_name) + 1, WORD_BYTES);
    for (size_t b = 0; b < draft->count; b++) {
        const struct manifest_batch *batch = &draft->batches[b];
        size += sizeof *batch + description_bytes(&batch->description) +
                links_bytes(&batch->location) +
                batch->location.link_count * sizeof(struct catalog_file);
    }
    for (size_t t = 0; t < draft->tombstone_count; t++)
        size += sizeof *draft->tombstones + key_bytes(draft->tombstones[t].keys.from) +
                key_bytes(draft->tombstones[t].keys.before);
    return size;
}

static void *keep(char **tail, const void *bytes, size_t size)
{
    void *copy = *tail;
    *tail += round_up(size, WORD_BYTES);
    return size ? memcpy(copy, bytes, size) : copy;
}

static void keep_batch(char **tail, struct manifest_batch *batch)
{
    keel_time *times = (void *)*tail;
    *tail += description_bytes(&batch->description);
    batch->description = description_copy(times, &batch->description);
    batch->location.links = keep(tail, batch->location.links, links_bytes(&batch->location));
    batch->links = (const void *)*tail;
    for (size_t i = 0; i < batch->location.link_count; i++) {
        struct catalog_file link = catalog_file_of(batch->location.links[i]);
        keep(tail, &link, sizeof link);
    }
    for (size_t i = 0; i < location_file_count(&batch->location); i++)
        disk_retain(location_file(&batch->location, i));
}

static void keep_key(char **tail, keel_datum *key)
{
    if (key->data)
        key->data = keep(tail, key->data, key->size);
}

static void mix(uint64_t *checksum, const void *bytes, size_t size)
{
    *checksum = XXH3_64bits_withSeed(bytes, size, *checksum);
}

static void mix_batch(uint64_t *checksum, const struct manifest_batch *batch)
{
    const struct disk_file *disk = batch->location.disk;
    uint64_t words[] = {batch->updates, disk ? disk->id : 0, batch->location.at};
    mix(checksum, words, sizeof words);
    const struct description *of = &batch->description;
    const struct frontier frontiers[] = {of->lower, of->upper, of->since};
    for (size_t i = 0; i < COUNT_OF(frontiers); i++)
        mix(checksum, frontiers[i].times, frontiers[i].count * sizeof(keel_time));
    for (size_t i = 0; i < batch->location.link_count; i++)
        mix(checksum, &batch->location.links[i]->id, sizeof(uint64_t));
}

static void mix_tombstone(uint64_t *checksum, const struct manifest_tombstone *tombstone)
{
    const struct tombstone *keys = &tombstone->keys;
    uint64_t words[] = {tombstone->batches, keys->endless, keys->from.u64, keys->before.u64};
    mix(checksum, words, sizeof words);
    if (keys->from.data) {
        mix(checksum, keys->from.data, keys->from.size);
        mix(checksum, keys->before.data, keys->before.size);
    }
}

uint64_t manifest_spine_mix(uint64_t checksum, const struct manifest_spine *spine)
{
    mix(&checksum, spine->name, strlen(spine->name));
    mix(&checksum, spine->shape.words, sizeof spine->shape.words);
    mix(&checksum, spine->shape.diff_name, strlen(spine->shape.diff_name));
    for (size_t b = 0; b < spine->count; b++)
        mix_batch(&checksum, &spine->batches[b]);
    for (size_t t = 0; t < spine->tombstone_count; t++)
        mix_tombstone(&checksum, &spine->tombstones[t]);
    return checksum;
}

keel_status manifest_spine_new(struct manifest_spine **out, struct payer payer,
                               const struct manifest_spine *draft)
{
    TRY(check_draft(draft));
    struct manifest_spine *spine = block_new(payer, sizeof *spine + tail_bytes(draft));
    if (!spine)
        return KEEL_E_MEMORY;
    char *tail = (char *)(spine + 1);
    spine->name = keep(&tail, draft->name, strlen(draft->name) + 1);
    spine->shape = draft->shape;
    spine->shape.diff_name =
        keep(&tail, draft->shape.diff_name, strlen(draft->shape.diff_name) + 1);
    spine->count = draft->count;
    spine->batches = keep(&tail, draft->batches, draft->count * sizeof *draft->batches);
    spine->tombstone_count = draft->tombstone_count;
    spine->tombstones =
        keep(&tail, draft->tombstones, draft->tombstone_count * sizeof *draft->tombstones);
    spine->forgets = draft->forgets;
    spine->checksum = manifest_spine_mix(0, draft);
    for (size_t b = 0; b < spine->count; b++) {
        keep_batch(&tail, &spine->batches[b]);
        mix(&spine->checksum, &spine->batches[b].ordinal, sizeof(uint64_t));
    }
    for (size_t t = 0; t < spine->tombstone_count; t++) {
        keep_key(&tail, &spine->tombstones[t].keys.from);
        keep_key(&tail, &spine->tombstones[t].keys.before);
    }
    *out = spine;
    return KEEL_OK;
}

void manifest_spine_release(struct manifest_spine *spine)
{
    if (!spine || !block_drop(&spine->block))
        return;
    for (size_t b = 0; b < spine->count; b++)
        for (size_t i = 0; i < location_file_count(&spine->batches[b].location); i++)
            disk_release(location_file(&spine->batches[b].location, i));
    block_free(&spine->block);
}

/* Checksums see the order of a frontier's times. */
static bool same_times(struct frontier a, struct frontier b)
{
    return a.count == b.count &&
           (a.count == 0 || memcmp(a.times, b.times, a.count * sizeof *a.times) == 0);
}

/* A place in a footer fixes the links. */
static bool same_rows(const struct manifest_batch *a, const struct manifest_batch *b)
{
    return a->location.disk == b->location.disk && a->location.at == b->location.at &&
           a->updates == b->updates && same_times(a->description.lower, b->description.lower) &&
           same_times(a->description.upper, b->description.upper) &&
           same_times(a->description.since, b->description.since);
}

/* A merged batch takes the least free ordinal, which is at most that of its first input. */
void manifest_spine_number(struct manifest_spine *draft, const struct manifest_spine *earlier)
{
    uint64_t least = 0;
    for (size_t b = 0, next = 0; b < draft->count; b++) {
        struct manifest_batch *batch = &draft->batches[b];
        batch->ordinal = least;
        while (
            earlier && next < earlier->count &&
            frontier_at_most(earlier->batches[next].description.upper, batch->description.upper)) {
            const struct manifest_batch *candidate = &earlier->batches[next++];
            if (same_rows(candidate, batch)) {
                batch->ordinal = max_u64(least, candidate->ordinal);
                break;
            }
        }
        least = batch->ordinal + 1;
    }
}

bool manifest_batch_equal(const struct manifest_batch *a, const struct manifest_batch *b)
{
    return a->ordinal == b->ordinal && same_rows(a, b);
}

bool manifest_spine_has(const struct manifest_spine *spine, size_t *next,
                        const struct manifest_batch *batch)
{
    while (spine && *next < spine->count && spine->batches[*next].ordinal < batch->ordinal)
        ++*next;
    return spine && *next < spine->count && manifest_batch_equal(&spine->batches[*next], batch);
}

static bool key_equal(keel_datum a, keel_datum b)
{
    return a.u64 == b.u64 && !a.data == !b.data && (!a.data || memcmp(a.data, b.data, a.size) == 0);
}

bool manifest_tombstone_equal(const struct manifest_tombstone *a,
                              const struct manifest_tombstone *b)
{
    return a->batches == b->batches && a->keys.endless == b->keys.endless &&
           key_equal(a->keys.from, b->keys.from) && key_equal(a->keys.before, b->keys.before);
}

bool manifest_spine_equal(const struct manifest_spine *a, const struct manifest_spine *b)
{
    bool equal = a->count == b->count && a->tombstone_count == b->tombstone_count &&
                 strcmp(a->name, b->name) == 0 && shape_record_equal(&a->shape, &b->shape);
    for (size_t i = 0; equal && i < a->count; i++)
        equal = manifest_batch_equal(&a->batches[i], &b->batches[i]);
    for (size_t i = 0; equal && i < a->tombstone_count; i++)
        equal = manifest_tombstone_equal(&a->tombstones[i], &b->tombstones[i]);
    return equal;
}

struct frontier manifest_upper(const struct manifest_spine *spine)
{
    return spine->count ? spine->batches[spine->count - 1].description.upper : frontier_start;
}

uint64_t manifest_updates(const struct manifest_spine *spine)
{
    uint64_t updates = 0;
    for (size_t b = 0; b < spine->count; b++)
        updates += spine->batches[b].updates;
    return updates;
}

keel_status manifest_check_batch(keel_batch **batch, const struct manifest_batch *entry)
{
    if ((*batch)->totals.rows == entry->updates &&
        description_equal(&(*batch)->description, &entry->description))
        return KEEL_OK;
    keel_batch_release(*batch);
    *batch = NULL;
    return FAIL(KEEL_E_CORRUPT, "%s is damaged: a batch is not the one that the catalog lists",
                disk_name(entry->location.disk));
}

keel_status manifest_load_batch(keel_batch **batch, struct account *account,
                                const struct shape *shape, const struct manifest_batch *entry)
{
    if (!entry->location.disk) {
        *batch =
            batch_new((struct payer){account, BLOCK_SETTLED}, shape, &entry->description, NULL, 0);
        return *batch ? KEEL_OK : KEEL_E_MEMORY;
    }
    TRY(batch_load(batch, account, shape, &entry->location));
    return manifest_check_batch(batch, entry);
}
