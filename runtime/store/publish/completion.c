/* A barrier costs as much as writing hundreds of kilobytes, so batches share them. A large spill
 * with a file of its own is completed in place, by adding a header and footer. Everything else is
 * copied to a *packed* file, with other batches. All these files are written back together, and
 * then synced and renamed.
 *
 * Each file that waits for its sync holds a descriptor. When no more can be had, those that wait
 * are synced early, so one descriptor is enough.
 *
 * A batch gets its location only when the file is synced and renamed, so running out of memory or
 * room at any point leaves nothing that the next attempt cannot do again. */
#include "runtime/store/publish/completion.h"

#include "alloc/seam.h"
#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/files/footer_write.h"

#include <fcntl.h>

enum {
    /* A packed file lasts while any of its batches is needed, so this also bounds the waste. */
    PACKED_BYTES = 1 << 20,
    MOST_PENDING = 16,
};

struct member {
    struct member *next;
    keel_batch *batch;
    struct extent *extents;
    uint64_t at;
};

/* A file on its way to being complete. */
struct pending {
    struct disk_file *disk;
    struct member *members;
    int fd;
};

struct completion {
    struct store *store;
    struct scratch scratch;
    struct pending current; /* Not yet written whole. */
    struct pending written[MOST_PENDING];
    size_t written_count;
    size_t descriptors; /* Taken from the budget, beyond the one that the lock comes with. */
};

static void pending_release(struct pending *pending)
{
    if (pending->disk)
        io_discard((struct io_file){pending->fd, disk_name(pending->disk)});
    disk_release(pending->disk);
    *pending = (struct pending){.fd = -1};
}

static keel_status sync_and_rename(struct store *store, struct pending *pending)
{
    struct disk_file *disk = pending->disk;
    struct io_file file = {pending->fd, disk->temporary_name};
    if (!SEAM_MUTANT(MUTANT_SKIP_SYNC))
        TRY(io_apply(IO_SYNC, file));
    pending->fd = -1;
    TRY(io_apply(IO_CLOSE, file));
    TRY(io_rename(store->directory.io, file.name, disk->final_name));
    store->directory.names_unsynced = true;
    RELAXED_STORE(&disk->complete, true);
    for (const struct member *member = pending->members; member; member = member->next)
        batch_file_of(member->batch)->location =
            (struct batch_location){disk_retain(disk), member->at};
    return KEEL_OK;
}

static keel_status sync_written(struct completion *completion)
{
    for (size_t i = 0; i < completion->written_count; i++) {
        TRY(health_note(&completion->store->directory.health,
                        sync_and_rename(completion->store, &completion->written[i])));
        pending_release(&completion->written[i]);
    }
    completion->written_count = 0;
    return KEEL_OK;
}

/* Whether a failure to open a file is worth another try, with no other file open. */
static bool made_way(keel_status *status, struct completion *completion)
{
    if (*status != KEEL_E_LIMIT || completion->written_count == 0)
        return false;
    *status = sync_written(completion);
    return *status == KEEL_OK;
}

/* Makes sure that the budget covers one more open file. */
static keel_status claim_descriptor(struct completion *completion)
{
    if (completion->written_count <= completion->descriptors)
        return KEEL_OK;
    if (completion->written_count == MOST_PENDING ||
        !budget_take(&completion->store->directory.descriptors, 1))
        return sync_written(completion);
    completion->descriptors++;
    return KEEL_OK;
}

/* Reads the footer as recovery will, so that no limit applies there that was not applied here. */
static keel_status check_footer(const struct pending *pending, const char *sections, size_t size)
{
    const struct disk_file *disk = pending->disk;
    struct footer footer = {
        .name = "it", .sections = sections, .size = size, .offset = disk_end(disk)};
    for (const struct member *member = pending->members; member; member = member->next) {
        const struct shape *shape = member->batch->shape;
        keel_batch *batch = NULL;
        keel_status status =
            footer_load_batch(&batch, &footer, member->at, disk->directory->account, shape,
                              &batch_file_of(member->batch)->base);
        if (status == KEEL_E_CORRUPT)
            return FAIL(KEEL_E_LIMIT, "a file of spine '%s' would not reopen: %s",
                        shape->spine_name, keel_error_message());
        TRY(status);
        keel_batch_release(batch);
    }
    return KEEL_OK;
}

/* A spill's mapping has kept its inode, so a sync through a new descriptor still reports a failure
 * to write its pages back. */
static keel_status reopen(struct pending *pending)
{
    struct io_file file;
    TRY(directory_open_file(&file, pending->disk->directory, pending->disk->temporary_name,
                            O_WRONLY));
    pending->fd = file.fd;
    return file.fd < 0 ? FAIL(KEEL_E_IO, "%s was deleted while the store was open", file.name)
                       : KEEL_OK;
}

/* Writes `footer`, which has room for the trailer, and the header. */
static keel_status write_metadata(const struct pending *pending, char *footer, size_t size)
{
    struct disk_file *disk = pending->disk;
    struct file_header header = {
        .version = FORMAT_VERSION, .store = disk->directory->identity, .file = disk->id};
    struct file_trailer trailer = {.footer_offset = disk_end(disk),
                                   .footer_checksum = format_checksum(footer, size)};
    memcpy(header.magic, FORMAT_MAGIC, sizeof header.magic);
    memcpy(trailer.magic, FORMAT_MAGIC, sizeof trailer.magic);
    memcpy(footer + size, &trailer, sizeof trailer);
    disk->bytes = trailer.footer_offset + size + sizeof trailer;
    disk->checksum = trailer.footer_checksum;

    struct io_file file = {pending->fd, disk->temporary_name};
    TRY(io_write(file, &header, sizeof header, 0));
    TRY(io_write(file, footer, size + sizeof trailer, trailer.footer_offset));
    return io_apply(IO_START_WRITEBACK, file);
}

_Static_assert(CATALOG_VERSION == FORMAT_VERSION, "the catalog must admit the files");

/* The catalog admits a format before any file has its header. So wherever a crash falls, an earlier
 * release either refuses the store or meets only files that it can read. */
static keel_status admit_format(struct store *store)
{
    if (!store->catalog.outdated)
        return KEEL_OK;
    TRY(health_check(&store->directory.health));
    return store_note_commit(store, catalog_upgrade(&store->catalog));
}

/* Writes the rest of the current file, which is finished, and leaves it to wait for its sync. */
static keel_status write_footer(struct completion *completion)
{
    struct pending *pending = &completion->current;
    size_t size = 0;
    for (struct member *member = pending->members; member; member = member->next) {
        member->at = size;
        size += footer_encode(NULL, member->batch, member->extents);
    }
    char *footer = scratch_take(&completion->scratch, size + sizeof(struct file_trailer));
    if (!footer)
        return KEEL_E_MEMORY;
    for (const struct member *member = pending->members; member; member = member->next)
        footer_encode(footer + member->at, member->batch, member->extents);
    TRY(check_footer(pending, footer, size));
    TRY(admit_format(completion->store));
    keel_status status = reopen(pending);
    if (made_way(&status, completion))
        status = reopen(pending);
    if (status == KEEL_OK)
        status = write_metadata(pending, footer, size);
    TRY(health_note(&completion->store->directory.health, status));
    completion->written[completion->written_count++] = *pending;
    *pending = (struct pending){.fd = -1};
    return KEEL_OK;
}

static keel_status end_packed(struct completion *completion)
{
    if (!completion->current.disk)
        return KEEL_OK;
    TRY(disk_finish(completion->current.disk, false));
    return write_footer(completion);
}

struct survey {
    size_t chunks;
    uint64_t bytes;
    bool in_own_file; /* Every chunk is in the batch's own file. */
};

static struct survey survey_of(const keel_batch *batch, const struct batch_file *file)
{
    struct survey survey = {.in_own_file = true};
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        survey.chunks += run->count;
        for (uint32_t c = 0; c < run->count; c++) {
            survey.bytes += run->entries[c].chunk->summary.image_bytes;
            survey.in_own_file &= run->entries[c].chunk->file == &file->base;
        }
    }
    return survey;
}

static keel_status place_chunk(struct extent *extent, struct chunk *chunk,
                               const struct shape *shape, struct disk_file *copy)
{
    if (!copy) {
        *extent = chunk_extent(chunk);
        return KEEL_OK;
    }
    const struct column *image = NULL;
    TRY(chunk_open_verified(&image, shape, chunk));
    return disk_append(extent, copy, image, chunk->summary.image_bytes);
}

/* Makes a member of `batch`, copying its chunks to `copy` unless that is NULL. */
static keel_status add_member(struct member **list, struct scratch *scratch, keel_batch *batch,
                              size_t chunks, struct disk_file *copy)
{
    struct member *member = scratch_take(scratch, sizeof *member);
    struct extent *extent = member ? scratch_take(scratch, chunks * sizeof *extent) : NULL;
    if (!extent)
        return KEEL_E_MEMORY;
    *member = (struct member){.next = *list, .batch = batch, .extents = extent};
    *list = member;
    const struct shape *shape = batch->shape;
    for (uint32_t p = 0; p < batch->part_count; p++)
        for (uint32_t c = 0; c < batch->parts[p].run->count; c++)
            TRY(place_chunk(extent++, batch->parts[p].run->entries[c].chunk, shape, copy));
    return KEEL_OK;
}

static struct batch_file *give_file(struct store *store, keel_batch *batch)
{
    if (!batch_file_of(batch)) {
        struct batch_file *file = batch_file_new(&store->directory);
        struct file *none = NULL;
        /* Release: pairs with the acquire in batch_file_of(). */
        if (file &&
            !atomic_compare_exchange_strong_explicit(&batch->file, &none, &file->base,
                                                     memory_order_release, memory_order_relaxed))
            file_release(&file->base);
    }
    return batch_file_of(batch);
}

static bool lacks_location(const keel_batch *batch)
{
    return batch->totals.rows != 0 && !batch_location_of(batch).disk;
}

static bool completes_in_place(const keel_batch *batch, struct survey survey)
{
    return survey.in_own_file && batch_file_of(batch)->chunks->use == DISK_SPILL &&
           survey.bytes > IO_SEAM(packed_bytes, PACKED_BYTES) / 2;
}

static keel_status add_in_place(struct completion *completion, keel_batch *batch,
                                struct survey survey)
{
    TRY(claim_descriptor(completion));
    TRY(add_member(&completion->current.members, &completion->scratch, batch, survey.chunks, NULL));
    completion->current.disk = disk_retain(batch_file_of(batch)->chunks);
    return write_footer(completion);
}

static keel_status add_copy(struct completion *completion, keel_batch *batch, struct survey survey)
{
    struct pending *packed = &completion->current;
    if (packed->disk && disk_end(packed->disk) + survey.bytes > IO_SEAM(packed_bytes, PACKED_BYTES))
        TRY(end_packed(completion));
    if (!packed->disk) {
        struct directory *directory = &completion->store->directory;
        uint64_t id = 0;
        TRY(claim_descriptor(completion));
        TRY(store_identify(&id, completion->store));
        keel_status status = disk_create(&packed->disk, directory, id, DISK_PUBLICATION);
        if (made_way(&status, completion))
            status = disk_create(&packed->disk, directory, id, DISK_PUBLICATION);
        TRY(status);
    }
    return add_member(&packed->members, &completion->scratch, batch, survey.chunks, packed->disk);
}

/* Takes the batches that are completed `in_place`, or else the others. */
static keel_status add_batches(struct completion *completion, keel_batch *const *batches,
                               size_t count, bool in_place)
{
    for (size_t i = 0; i < count; i++) {
        if (!lacks_location(batches[i]))
            continue;
        const struct batch_file *file = give_file(completion->store, batches[i]);
        if (!file)
            return KEEL_E_MEMORY;
        struct survey survey = survey_of(batches[i], file);
        if (completes_in_place(batches[i], survey) == in_place)
            TRY((in_place ? add_in_place : add_copy)(completion, batches[i], survey));
    }
    return KEEL_OK;
}

static keel_status complete_all(struct completion *completion, keel_batch *const *batches,
                                size_t count)
{
    TRY(add_batches(completion, batches, count, true));
    TRY(add_batches(completion, batches, count, false));
    TRY(end_packed(completion));
    return sync_written(completion);
}

keel_status complete_batches(struct store *store, keel_batch *const *batches, size_t count)
{
    struct completion completion = {.store = store, .current.fd = -1};
    uint64_t buffer[512];
    scratch_init(&completion.scratch, directory_payer(&store->directory, BLOCK_WORKSPACE), buffer,
                 sizeof buffer);
    keel_status status = complete_all(&completion, batches, count);
    pending_release(&completion.current);
    for (size_t i = 0; i < completion.written_count; i++)
        pending_release(&completion.written[i]);
    budget_return(&store->directory.descriptors, completion.descriptors);
    scratch_clear(&completion.scratch);
    return status;
}
