#include "runtime/store/catalog/manifest.h"

#include <keel/forget.h>

#include <stdlib.h>

static void *copy_bytes(struct manifest *manifest, const void *bytes, size_t size)
{
    void *copy = scratch_take(&manifest->scratch, size);
    if (copy && size)
        memcpy(copy, bytes, size);
    return copy;
}

keel_status manifest_new(struct manifest **out, struct payer payer, keel_datum blob, size_t spines)
{
    struct manifest *manifest = block_new(payer, sizeof *manifest);
    if (!manifest)
        return KEEL_E_MEMORY;
    manifest->later = NULL;
    manifest->id = manifest->parent = manifest->count = 0;
    scratch_init(&manifest->scratch, payer, NULL, 0);
    manifest->blob = datum_bytes(copy_bytes(manifest, blob.data, blob.size), blob.size);
    manifest->spines = scratch_take(&manifest->scratch, spines * sizeof *manifest->spines);
    if (!manifest->blob.data || !manifest->spines) {
        manifest_release(manifest);
        return KEEL_E_MEMORY;
    }
    *out = manifest;
    return KEEL_OK;
}

static keel_status append_spine(struct manifest *manifest, const char *name,
                                const struct shape_record *shape, size_t batches)
{
    struct manifest_spine spine = {.shape = *shape};
    spine.name = copy_bytes(manifest, name, strlen(name) + 1);
    spine.shape.diff_name = copy_bytes(manifest, shape->diff_name, strlen(shape->diff_name) + 1);
    spine.batches = scratch_take(&manifest->scratch, batches * sizeof *spine.batches);
    if (!spine.name || !spine.shape.diff_name || !spine.batches)
        return KEEL_E_MEMORY;
    manifest->spines[manifest->count++] = spine;
    return KEEL_OK;
}

static keel_status append_batch(struct manifest *manifest, const struct manifest_batch *batch)
{
    struct batch_location location = batch->location;
    keel_time *times = scratch_take(&manifest->scratch, description_bytes(&batch->description));
    if (!times ||
        (location.link_count != 0 &&
         !(location.links = copy_bytes(manifest, location.links,
                                       location.link_count * sizeof(struct disk_file *)))))
        return KEEL_E_MEMORY;
    struct manifest_spine *spine = &manifest->spines[manifest->count - 1];
    spine->batches[spine->count++] = (struct manifest_batch){
        description_copy(times, &batch->description), batch->updates, location};
    for (size_t i = 0; i < location_file_count(&location); i++)
        disk_retain(location_file(&location, i));
    return KEEL_OK;
}

keel_status manifest_add_spine(struct manifest *manifest, const char *name,
                               const struct shape_record *shape, size_t batches)
{
    const char *before = manifest->count ? manifest->spines[manifest->count - 1].name : "";
    if (strlen(name) > KEEL_MAX_NAME || strlen(shape->diff_name) > KEEL_MAX_NAME ||
        strcmp(before, name) >= 0)
        return FAIL(KEEL_E_LIMIT, "a spine has an impossible name");
    return append_spine(manifest, name, shape, batches);
}

keel_status manifest_add_batch(struct manifest *manifest, const struct manifest_batch *batch)
{
    const struct manifest_spine *spine = &manifest->spines[manifest->count - 1];
    if (!description_valid(&batch->description, spine->shape.words[SHAPE_TIME_DIMS]) ||
        !frontier_equal(batch->description.lower, manifest_upper(spine)))
        return FAIL(KEEL_E_LIMIT, "the batches of a spine do not chain");
    return append_batch(manifest, batch);
}

static bool key_valid(const struct manifest_spine *spine, keel_datum key)
{
    return spine->shape.words[SHAPE_KEY] == KEEL_U64 ? !key.data
                                                     : key.data && key.size <= KEEL_MAX_BOUND_BYTES;
}

static keel_status keep_key(struct manifest *manifest, keel_datum *key)
{
    return !key->data || (key->data = copy_bytes(manifest, key->data, key->size)) ? KEEL_OK
                                                                                  : KEEL_E_MEMORY;
}

keel_status manifest_add_tombstone(struct manifest *manifest,
                                   const struct manifest_tombstone *tombstone)
{
    struct manifest_spine *spine = &manifest->spines[manifest->count - 1];
    struct manifest_tombstone kept = *tombstone;
    const struct tombstone *keys = &kept.keys;
    size_t bounds = spine->tombstone_count != 0 && spine->tombstones[0].keys.is_bound;
    bool fits = keys->is_bound
                    ? spine->tombstone_count == 0 && !keys->endless && keys->from.u64 == 0
                    : spine->tombstone_count - bounds < MAX_DROPPED_RANGES;
    if (!fits || kept.batches > spine->count || (kept.batches == 0) != keys->is_bound ||
        !key_valid(spine, keys->from) || !key_valid(spine, keys->before))
        return FAIL(KEEL_E_LIMIT, "a spine has an impossible tombstone");
    if (!spine->tombstones &&
        !(spine->tombstones = scratch_take(&manifest->scratch, MAX_TOMBSTONES * sizeof kept)))
        return KEEL_E_MEMORY;
    TRY(keep_key(manifest, &kept.keys.from));
    TRY(keep_key(manifest, &kept.keys.before));
    spine->tombstones[spine->tombstone_count++] = kept;
    return KEEL_OK;
}

keel_status manifest_carry_over(struct manifest *manifest, const struct manifest_spine *spine)
{
    TRY(append_spine(manifest, spine->name, &spine->shape, spine->count));
    manifest->spines[manifest->count - 1].forgets = spine->forgets;
    for (size_t b = 0; b < spine->count; b++)
        TRY(append_batch(manifest, &spine->batches[b]));
    for (size_t t = 0; t < spine->tombstone_count; t++)
        TRY(manifest_add_tombstone(manifest, &spine->tombstones[t]));
    return KEEL_OK;
}

keel_status manifest_each_file(const struct manifest *manifest, manifest_file_fn *on_file,
                               void *context)
{
    for (size_t s = 0; manifest && s < manifest->count; s++) {
        for (size_t b = 0; b < manifest->spines[s].count; b++) {
            const struct batch_location *location = &manifest->spines[s].batches[b].location;
            for (size_t i = 0; i < location_file_count(location); i++)
                TRY(on_file(context, location_file(location, i)));
        }
    }
    return KEEL_OK;
}

static keel_status release_file(void *context, struct disk_file *disk)
{
    (void)context;
    disk_release(disk);
    return KEEL_OK;
}

void manifest_release(struct manifest *manifest)
{
    if (!manifest || !block_drop(&manifest->block))
        return;
    (void)manifest_each_file(manifest, release_file, NULL);
    scratch_clear(&manifest->scratch);
    block_free(&manifest->block);
}

static int compare_name(const void *name, const void *spine)
{
    return strcmp(name, ((const struct manifest_spine *)spine)->name);
}

const struct manifest_spine *manifest_find(const struct manifest *manifest, const char *name)
{
    if (!manifest)
        return NULL;
    return bsearch(name, manifest->spines, manifest->count, sizeof *manifest->spines, compare_name);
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

uint64_t manifest_checksum(const struct manifest *manifest)
{
    uint64_t checksum = 0;
    uint64_t ids[] = {manifest->id, manifest->parent};
    mix(&checksum, ids, sizeof ids);
    mix(&checksum, manifest->blob.data, manifest->blob.size);
    for (size_t s = 0; s < manifest->count; s++) {
        const struct manifest_spine *spine = &manifest->spines[s];
        mix(&checksum, spine->name, strlen(spine->name));
        mix(&checksum, spine->shape.words, sizeof spine->shape.words);
        mix(&checksum, spine->shape.diff_name, strlen(spine->shape.diff_name));
        for (size_t b = 0; b < spine->count; b++)
            mix_batch(&checksum, &spine->batches[b]);
        for (size_t t = 0; t < spine->tombstone_count; t++)
            mix_tombstone(&checksum, &spine->tombstones[t]);
    }
    return checksum;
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

keel_status manifest_load_batch(keel_batch **batch, struct account *account,
                                const struct shape *shape, const struct manifest_batch *entry)
{
    if (!entry->location.disk) {
        *batch =
            batch_new((struct payer){account, BLOCK_SETTLED}, shape, &entry->description, NULL, 0);
        return *batch ? KEEL_OK : KEEL_E_MEMORY;
    }
    TRY(batch_load(batch, account, shape, &entry->location));
    if ((*batch)->totals.rows == entry->updates &&
        description_equal(&(*batch)->description, &entry->description))
        return KEEL_OK;
    keel_batch_release(*batch);
    return FAIL(KEEL_E_CORRUPT, "%s is damaged: a batch is not the one that the catalog lists",
                disk_name(entry->location.disk));
}
