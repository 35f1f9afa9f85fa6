/* A batch is copied as any other is made durable: it is loaded from its file, and completed anew.
 * The copies go to files of their own, apart from the publication's new batches, which are likelier
 * to die. What is copied is less than what comes back. */
#include "runtime/store/publish/repack.h"

#include "alloc/seam.h"
#include "runtime/store/publish/completion.h"
#include "spine/kernels/dispatch.h"

#include <stdlib.h>

/* The most that is moved out of one file, and the least that is worth the barrier. A batch with
 * more in a file would link it, and not copy it. */
#define REPACK_BYTES (IO_SEAM(packed_bytes, PACKED_BYTES) / 2)

enum {
    FEW_SPINES = 256
};

/* A spine's shape, without the host's callbacks. No row is composed, and chunks keep their sums. */
struct stand_in {
    struct shape shape;
    keel_diff_type type;
};

struct move {
    const struct manifest_spine *spine;
    const struct manifest_batch *entry;
    keel_batch *copy; /* NULL unless it was loaded. */
};

struct repacking {
    struct store *store;
    const struct manifest *manifest;
    struct scratch scratch;
    struct move *moves; /* In the order of their locations. */
    size_t count;
    struct spine_edit *edits; /* Each owns its spine. */
    size_t edit_count;
};

static keel_status stand_in_init(struct stand_in *stand_in, const struct manifest_spine *spine)
{
    keel_diff_type type;
    keel_shape stated = shape_record_stand_in(&type, &spine->shape);
    TRY(shape_init(&stand_in->shape, &stand_in->type, &stated));
    stand_in->shape.kernels = &kernels_scalar;
    stand_in->shape.spine_name = spine->name;
    return KEEL_OK;
}

static keel_status clear_need(void *context, struct disk_file *disk)
{
    (void)context;
    disk->needed_bytes = 0;
    return KEEL_OK;
}

/* A linked file counts as needed whole: the merges of its spine look after it. */
static void add_need(struct batch_location *location)
{
    struct disk_file *disk = location->disk;
    if (location->bytes == 0 && disk->footer.sections)
        location->bytes = footer_batch_bytes(&disk->footer, location->at);
    disk->needed_bytes += location->bytes != 0 ? location->bytes : disk->bytes;
    for (size_t i = 0; i < location->link_count; i++)
        location->links[i]->needed_bytes += location->links[i]->bytes;
}

static bool is_mostly_dead(const struct disk_file *disk)
{
    return disk && !disk->stays_whole && disk->needed_bytes <= REPACK_BYTES &&
           2 * disk->needed_bytes < disk->bytes;
}

/* Counts the batches in such files, and lists them if there is room. Returns the dead bytes. */
static uint64_t find_moves(struct repacking *repacking)
{
    struct manifest_walk walk = {.manifest = repacking->manifest};
    uint64_t dead = 0;
    repacking->count = 0;
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));) {
        for (size_t b = 0; b < spine->count; b++) {
            const struct batch_location *location = &spine->batches[b].location;
            const struct disk_file *disk = location->disk;
            if (!is_mostly_dead(disk))
                continue;
            dead += (disk->bytes - disk->needed_bytes) * location->bytes / disk->needed_bytes;
            if (repacking->moves)
                repacking->moves[repacking->count] = (struct move){spine, &spine->batches[b], NULL};
            repacking->count++;
        }
    }
    return dead;
}

static int compare_moves(const void *a, const void *b)
{
    const struct batch_location *ours = &((const struct move *)a)->entry->location;
    const struct batch_location *theirs = &((const struct move *)b)->entry->location;
    int order = compare_u64(ours->disk->id, theirs->disk->id);
    return order ? order : compare_u64(ours->at, theirs->at);
}

/* Reads the chunks that will be copied, so that one damaged file does not hold up the others. */
static keel_status check_chunks(const keel_batch *batch, const struct disk_file *disk)
{
    const struct column *image = NULL;
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = 0; c < run->count; c++) {
            SCOPED_LOANS(loans);
            loans.is_pass = true;
            if (batch_file_disk(run->entries[c].chunk->file) == disk)
                TRY(chunk_open(&image, &loans, batch->shape, run->entries[c].chunk));
        }
    }
    return KEEL_OK;
}

static keel_status load(struct move *move, struct repacking *repacking)
{
    struct stand_in *stand_in = scratch_take(&repacking->scratch, sizeof *stand_in);
    if (!stand_in)
        return KEEL_E_MEMORY;
    TRY(stand_in_init(stand_in, move->spine));
    keel_batch *copy = NULL;
    TRY(manifest_load_batch(&copy, repacking->store->directory.account, &stand_in->shape,
                            move->entry));
    move->copy = copy;
    file_release(copy->file);
    copy->file = NULL;
    return check_chunks(copy, move->entry->location.disk);
}

static keel_status copy_batches(struct repacking *repacking)
{
    keel_batch **copies =
        scratch_take(&repacking->scratch, repacking->count * sizeof(keel_batch *));
    if (!copies)
        return KEEL_E_MEMORY;
    struct move *end = repacking->moves + repacking->count;
    for (struct move *move = repacking->moves; move < end; move++) {
        keel_status status = load(move, repacking);
        if (status == KEEL_E_CORRUPT || status == KEEL_E_FORMAT || status == KEEL_E_ARGUMENT)
            move->entry->location.disk->stays_whole = true;
        else
            TRY(status);
    }
    size_t count = 0;
    for (const struct move *move = repacking->moves; move < end; move++)
        if (!move->entry->location.disk->stays_whole)
            copies[count++] = move->copy;
    return complete_batches(repacking->store, copies, count, true);
}

static struct batch_location location_after(const struct repacking *repacking,
                                            const struct manifest_batch *entry)
{
    if (!is_mostly_dead(entry->location.disk))
        return entry->location;
    const struct move *move = bsearch(&(struct move){.entry = entry}, repacking->moves,
                                      repacking->count, sizeof *move, compare_moves);
    return batch_location_of(move->copy);
}

static keel_status edit_spine(struct repacking *repacking, const struct manifest_spine *spine)
{
    bool moved = false;
    for (size_t b = 0; b < spine->count; b++)
        moved |= is_mostly_dead(spine->batches[b].location.disk);
    if (!moved)
        return KEEL_OK;
    struct manifest_spine draft = manifest_spine_draft(spine);
    if (!(draft.batches = scratch_take(&repacking->scratch, spine->count * sizeof *draft.batches)))
        return KEEL_E_MEMORY;
    for (size_t b = 0; b < spine->count; b++) {
        draft.batches[b] = spine->batches[b];
        draft.batches[b].location = location_after(repacking, &spine->batches[b]);
    }
    struct manifest_spine *edited = NULL;
    TRY(manifest_spine_new(&edited, directory_payer(&repacking->store->directory, BLOCK_SETTLED),
                           &draft));
    repacking->edits[repacking->edit_count++] = (struct spine_edit){edited->name, edited};
    return KEEL_OK;
}

/* Open spines have the same batches, and would otherwise keep the old files and publish them again.
 */
static keel_status relocate_open_batches(struct repacking *repacking)
{
    struct relocation *list = scratch_take(&repacking->scratch, repacking->count * sizeof *list);
    if (!list)
        return KEEL_E_MEMORY;
    for (size_t i = 0, first = 0; i < repacking->count; i++) {
        const struct manifest_batch *entry = repacking->moves[i].entry;
        struct disk_file *disk = entry->location.disk;
        list[i] = (struct relocation){entry->location.at, location_after(repacking, entry)};
        if (i + 1 < repacking->count && repacking->moves[i + 1].entry->location.disk == disk)
            continue;
        if (is_mostly_dead(disk))
            batches_relocate(disk, list + first, i + 1 - first);
        first = i + 1;
    }
    return KEEL_OK;
}

/* Leaves any manifest in `*next` for the caller to release, even if it fails. */
static keel_status move_batches(struct manifest **next, struct repacking *repacking)
{
    const struct manifest *manifest = repacking->manifest;
    (void)find_moves(repacking);
    qsort(repacking->moves, repacking->count, sizeof *repacking->moves, compare_moves);
    TRY(copy_batches(repacking));
    if (!(repacking->edits =
              scratch_take(&repacking->scratch, repacking->count * sizeof *repacking->edits)))
        return KEEL_E_MEMORY;
    struct manifest_walk walk = {.manifest = manifest};
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));)
        TRY(edit_spine(repacking, spine));
    TRY(manifest_new(next, directory_payer(&repacking->store->directory, BLOCK_SETTLED), manifest,
                     repacking->edits, repacking->edit_count, manifest->blob));
    (*next)->id = manifest->id;
    (*next)->parent = manifest->parent;
    return relocate_open_batches(repacking);
}

static keel_status count_dropped(void *dropped_bytes, const struct manifest_spine *before,
                                 const struct manifest_spine *after)
{
    for (size_t b = 0, kept = 0; before && b < before->count; b++) {
        const struct manifest_batch *batch = &before->batches[b];
        if (batch->location.disk && !manifest_spine_has(after, &kept, batch))
            *(uint64_t *)dropped_bytes +=
                batch->location.bytes != 0 ? batch->location.bytes : batch->location.disk->bytes;
    }
    return KEEL_OK;
}

/* A survey goes over every spine. Among many, it waits until the batches that have gone pay for it.
 */
static bool survey_is_due(const struct manifest *manifest, struct store *store)
{
    (void)manifest_each_change(store->history.current, manifest, count_dropped,
                               &store->dropped_bytes);
    if (store->surveyed && manifest->count > FEW_SPINES && store->dropped_bytes <= REPACK_BYTES / 8)
        return false;
    store->surveyed = true;
    store->dropped_bytes = 0;
    return true;
}

void repack(struct manifest **manifest, struct store *store)
{
    if (!survey_is_due(*manifest, store))
        return;
    struct repacking repacking = {.store = store, .manifest = *manifest};
    (void)manifest_each_file(*manifest, clear_need, NULL);
    struct manifest_walk walk = {.manifest = *manifest};
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));)
        for (size_t b = 0; b < spine->count; b++)
            if (spine->batches[b].location.disk)
                add_need(&spine->batches[b].location);
    if (find_moves(&repacking) <= REPACK_BYTES)
        return;
    scratch_init(&repacking.scratch, directory_payer(&store->directory, BLOCK_WORKSPACE), NULL, 0);
    repacking.moves = scratch_take(&repacking.scratch, repacking.count * sizeof *repacking.moves);
    struct manifest *next = NULL;
    bool done = repacking.moves && move_batches(&next, &repacking) == KEEL_OK;
    for (size_t i = 0; repacking.moves && i < repacking.count; i++)
        keel_batch_release(repacking.moves[i].copy);
    while (repacking.edit_count > 0)
        manifest_spine_release(repacking.edits[--repacking.edit_count].spine);
    scratch_clear(&repacking.scratch);
    store->surveyed = done;
    manifest_release(done ? *manifest : next);
    if (done) {
        SEAM_COUNT(batches_repacked, repacking.count);
        *manifest = next;
    }
}
