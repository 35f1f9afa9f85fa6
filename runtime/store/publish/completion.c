/* A barrier costs as much as writing hundreds of kilobytes, so batches share them. A large spill is
 * completed in place, by adding a header and footer. Everything else is copied to a shared file.
 * All these files are written back together, then synced and renamed, and the directory is synced
 * once.
 *
 * A batch gets its location only when the file is synced and renamed, so running out of memory at
 * any point leaves nothing that the next attempt cannot do again. */
#include "runtime/store/publish/completion.h"

#include "alloc/seam.h"
#include "runtime/store/files/footer_write.h"

#include <fcntl.h>

enum {
    /* A shared file lasts while any of its batches is needed, so this also bounds the waste. */
    SHARED_BYTES = 1 << 20,
    MOST_PENDING = 16, /* Each holds a descriptor. */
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
    struct pending shared; /* Still taking batches. */
    struct pending written[MOST_PENDING];
    size_t written_count;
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
    TRY(io_run(NULL, &(struct io_call){IO_RENAME, store->directory.io.fd, .name = file.name,
                                       .new_name = disk->final_name}));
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

/* Writes `footer`, which has room for the trailer, and the header. */
static keel_status write_metadata(struct pending *pending, char *footer, size_t size)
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

    /* A spill's mapping has kept its inode, so a sync through a new descriptor still reports a
     * failure to write its pages back. */
    struct io_file file;
    TRY(io_open(&file, disk->directory->io, disk->temporary_name, O_WRONLY));
    if (file.fd < 0)
        return FAIL(KEEL_E_IO, "%s was deleted while the store was open", file.name);
    pending->fd = file.fd;
    TRY(io_write(file, &header, sizeof header, 0));
    TRY(io_write(file, footer, size + sizeof trailer, trailer.footer_offset));
    return io_apply(IO_START_WRITEBACK, file);
}

/* Takes over a finished file, and writes the rest of it. */
static keel_status write_footer(struct completion *completion, struct pending *from)
{
    struct pending *pending = &completion->written[completion->written_count++];
    *pending = *from;
    *from = (struct pending){.fd = -1};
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
    TRY(health_note(&completion->store->directory.health, write_metadata(pending, footer, size)));
    return completion->written_count == MOST_PENDING ? sync_written(completion) : KEEL_OK;
}

static keel_status end_shared(struct completion *completion)
{
    if (!completion->shared.disk)
        return KEEL_OK;
    TRY(disk_finish(completion->shared.disk, false));
    return write_footer(completion, &completion->shared);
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
    TRY(chunk_open(&image, shape, chunk));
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

static keel_status add_batch(struct completion *completion, keel_batch *batch)
{
    struct batch_file *file = give_file(completion->store, batch);
    if (!file)
        return KEEL_E_MEMORY;
    struct survey survey = survey_of(batch, file);
    size_t shared_bytes = IO_SEAM(shared_bytes, SHARED_BYTES);
    if (survey.in_own_file && survey.bytes > shared_bytes / 2) {
        struct pending own = {.fd = -1};
        TRY(add_member(&own.members, &completion->scratch, batch, survey.chunks, NULL));
        own.disk = disk_retain(file->chunks);
        return write_footer(completion, &own);
    }
    struct pending *shared = &completion->shared;
    if (shared->disk && disk_end(shared->disk) + survey.bytes > shared_bytes)
        TRY(end_shared(completion));
    if (!shared->disk) {
        uint64_t id = 0;
        TRY(store_identify(&id, completion->store));
        TRY(disk_create(&shared->disk, &completion->store->directory, id));
    }
    return add_member(&shared->members, &completion->scratch, batch, survey.chunks, shared->disk);
}

static keel_status complete_all(struct completion *completion, keel_batch *const *batches,
                                size_t count)
{
    for (size_t i = 0; i < count; i++)
        if (batches[i]->totals.rows && !batch_location_of(batches[i]).disk)
            TRY(add_batch(completion, batches[i]));
    TRY(end_shared(completion));
    TRY(sync_written(completion));
    return directory_sync_names(&completion->store->directory);
}

keel_status complete_batches(struct store *store, keel_batch *const *batches, size_t count)
{
    struct completion completion = {.store = store, .shared.fd = -1};
    uint64_t buffer[512];
    scratch_init(&completion.scratch, directory_payer(&store->directory, BLOCK_WORKSPACE), buffer,
                 sizeof buffer);
    keel_status status = complete_all(&completion, batches, count);
    pending_release(&completion.shared);
    for (size_t i = 0; i < completion.written_count; i++)
        pending_release(&completion.written[i]);
    scratch_clear(&completion.scratch);
    return status;
}
