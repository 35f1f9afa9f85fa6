/* A barrier costs as much as writing hundreds of kilobytes, so batches share them. A large spill
 * with a file of its own is completed in place, by adding a header and footer. A batch that is all
 * of one such spill is described there. Any other goes to a *packed* file, with other batches: it
 * links the files in which it has much, and its other chunks are copied. All these files are
 * written back together, and then synced and renamed, the linked ones first.
 *
 * Each file that waits for its sync holds a descriptor. When no more can be had, those that wait
 * are synced early, so one descriptor is enough.
 *
 * A batch gets its location only when the file is synced and renamed, so running out of memory or
 * room at any point leaves nothing that the next attempt cannot do again. */
#include "runtime/store/publish/completion.h"

#include "alloc/seam.h"
#include "runtime/store/files/footer_write.h"
#include "spine/batch/file_shares.h"

#include <fcntl.h>

enum {
    MOST_PENDING = 16
};

struct member {
    struct member *next;
    keel_batch *batch;
    struct chunk_places places;
    struct batch_location location;
    struct location_record *record; /* Owned, from when the footer is written. */
};

/* A file on its way to being complete. */
struct pending {
    struct disk_file *disk;
    struct member *members;
    struct index_list indexes;
    int fd;
};

struct completion {
    struct store *store;
    bool may_link;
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
    for (const struct member *member = pending->members; member; member = member->next)
        if (member->record)
            file_release(&member->record->base);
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
    for (struct member *member = pending->members; member; member = member->next) {
        SEAM_COUNT(links_written, member->location.link_count);
        batch_set_location(member->batch, member->record);
        member->record = NULL;
    }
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

/* Of a file that is finished, whether or not it was written since the store was opened. */
static uint64_t images_end(const struct disk_file *disk)
{
    return disk->use == DISK_SPILL || !disk->footer.sections ? disk_end(disk) : disk->footer.offset;
}

/* Reads a batch's sections as recovery will, so that no limit applies there that was not applied
 * here. Its chunks are never opened, so any file will do for them. */
static keel_status check_member(struct member *member, const struct footer *footer,
                                struct scratch *scratch)
{
    const struct batch_location *location = &member->location;
    size_t count = location_file_count(location);
    struct chunk_file *files = scratch_take(scratch, count * sizeof *files);
    if (!files || !(member->record = location_record_new(location->disk->directory, location)))
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < count; i++)
        files[i] = (struct chunk_file){&member->record->base, location_file(location, i)->id,
                                       .images_end = images_end(location_file(location, i))};
    const struct shape *shape = member->batch->shape;
    keel_batch *batch = NULL;
    keel_status status = footer_load_batch(&batch, footer, location->at, scratch->payer.account,
                                           shape, files, count);
    if (status == KEEL_E_CORRUPT)
        return FAIL(KEEL_E_LIMIT, "a file of spine '%s' would not reopen: %s", shape->spine_name,
                    keel_error_message());
    keel_batch_release(batch);
    return status;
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
    /* An attempt that failed may have left a longer footer. */
    TRY(io_run(NULL,
               &(struct io_call){IO_TRUNCATE, file.fd, .name = file.name, .offset = disk->bytes}));
    return io_apply(IO_START_WRITEBACK, file);
}

static keel_status write_footer_with(struct completion *completion, struct scratch *scratch)
{
    struct pending *pending = &completion->current;
    size_t size = 0;
    for (struct member *member = pending->members; member; member = member->next) {
        member->location.disk = pending->disk;
        member->location.at = size;
        size += footer_encode(NULL, member->batch, &member->places);
    }
    size_t indexes_at = size;
    size += index_section_encode(NULL, &pending->indexes);
    char *footer = scratch_take(scratch, size + sizeof(struct file_trailer));
    if (!footer)
        return KEEL_E_MEMORY;
    index_section_encode(footer + indexes_at, &pending->indexes);
    for (const struct member *member = pending->members; member; member = member->next)
        footer_encode(footer + member->location.at, member->batch, &member->places);
    struct footer written = {.name = "it",
                             .sections = footer,
                             .size = size,
                             .offset = disk_end(pending->disk),
                             .indexes.size = size - indexes_at};
    for (struct member *member = pending->members; member; member = member->next) {
        member->location.bytes = footer_batch_bytes(&written, member->location.at);
        TRY(check_member(member, &written, &completion->scratch));
    }
    TRY(store_admit_format(completion->store));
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

/* Writes the rest of the current file, which is finished, and leaves it to wait for its sync. */
static keel_status write_footer(struct completion *completion)
{
    struct scratch scratch;
    scratch_init(&scratch, completion->scratch.payer, NULL, 0);
    keel_status status = write_footer_with(completion, &scratch);
    scratch_clear(&scratch);
    return status;
}

static keel_status end_packed(struct completion *completion)
{
    if (!completion->current.disk)
        return KEEL_OK;
    TRY(disk_finish(completion->current.disk, false));
    return write_footer(completion);
}

/* A file that has been written whole and waits for its sync, or NULL. */
static const struct pending *find_written(const struct completion *completion,
                                          const struct disk_file *disk)
{
    for (size_t i = 0; i < completion->written_count; i++)
        if (completion->written[i].disk == disk)
            return &completion->written[i];
    return NULL;
}

static bool has_footer(const struct completion *completion, const struct disk_file *disk)
{
    return RELAXED_LOAD(&disk->complete) || find_written(completion, disk);
}

static bool is_worth_keeping(const struct file_share *share)
{
    return batch_file_disk(share->file)->use != DISK_SHARED &&
           share->bytes > IO_SEAM(packed_bytes, PACKED_BYTES) / 2;
}

/* Gives the member's next chunk its place. With no `copy`, that is where it already is. */
static keel_status place_chunk(struct member *member, size_t index, struct chunk *chunk,
                               struct disk_file *copy)
{
    const struct batch_location *location = &member->location;
    uint64_t link = index != 0 ? member->places.links[index - 1] : 0;
    const struct disk_file *disk = chunk->file ? batch_file_disk(chunk->file) : NULL;
    if (link == 0 || location->links[link - 1] != disk)
        for (link = location->link_count; link != 0 && location->links[link - 1] != disk;)
            link--;
    member->places.links[index] = link;
    if (link != 0 || !copy) {
        member->places.extents[index] = chunk_extent(chunk);
        return KEEL_OK;
    }
    struct scratch scratch;
    scratch_init(&scratch, directory_payer(copy->directory, BLOCK_WORKSPACE), NULL, 0);
    struct stored_image stored;
    keel_status status = chunk_store(&stored, member->batch->shape, chunk, &scratch);
    if (status == KEEL_OK)
        status = disk_append(&member->places.extents[index], copy, stored);
    scratch_clear(&scratch);
    return status;
}

/* Makes `batch` a member of the current file. Its chunks that are not in the `linked` files are
 * copied to `copy`, unless that is NULL. */
static keel_status add_member(struct completion *completion, keel_batch *batch,
                              const struct file_shares *linked, struct disk_file *copy)
{
    struct scratch *scratch = &completion->scratch;
    size_t chunks = batch_chunk_count(batch);
    struct member *member = scratch_take(scratch, sizeof *member);
    struct chunk_places places = {scratch_take(scratch, chunks * sizeof *places.extents),
                                  scratch_take(scratch, chunks * sizeof *places.links),
                                  scratch_take(scratch, linked->count * sizeof *places.files),
                                  linked->count};
    struct disk_file **links = scratch_take(scratch, linked->count * sizeof(struct disk_file *));
    if (!member || !places.extents || !places.links || !places.files || !links)
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < linked->count; i++) {
        links[i] = batch_file_disk(linked->items[i].file);
        places.files[i] = links[i]->id;
    }
    *member = (struct member){completion->current.members, batch, places,
                              .location = {.links = links, .link_count = linked->count}};
    completion->current.members = member;
    size_t index = 0;
    for (uint32_t p = 0; p < batch->part_count; p++) {
        for (uint32_t c = 0; c < batch->parts[p].run->count; c++, index++) {
            struct chunk *chunk = batch->parts[p].run->entries[c].chunk;
            if (copy && linked->count == 0)
                run_read_ahead(batch->parts[p].run, c);
            TRY(place_chunk(member, index, chunk, copy));
            if (copy && places.links[index] == 0)
                TRY(index_list_add(&completion->current.indexes, scratch, batch->shape, chunk,
                                   places.extents[index]));
        }
    }
    return KEEL_OK;
}

static bool has_chunks_in_memory(const keel_batch *batch)
{
    bool any = false;
    for (uint32_t p = 0; p < batch->part_count; p++)
        any |= batch->parts[p].in_memory;
    return any;
}

/* Completes the large spills that the batch has chunks in. */
static keel_status add_spills(struct completion *completion, keel_batch *batch,
                              struct file_shares *files)
{
    bool alone = files->count == 1 && !has_chunks_in_memory(batch);
    for (size_t i = 0; i < files->count && (alone || completion->may_link); i++) {
        struct disk_file *disk = batch_file_disk(files->items[i].file);
        if (!is_worth_keeping(&files->items[i]) || has_footer(completion, disk))
            continue;
        TRY(claim_descriptor(completion));
        if (alone)
            TRY(add_member(completion, batch, &(struct file_shares){0}, NULL));
        TRY(index_list_add_share(&completion->current.indexes, &completion->scratch, batch,
                                 &files->items[i]));
        completion->current.disk = disk_retain(disk);
        TRY(write_footer(completion));
    }
    return KEEL_OK;
}

static keel_status start_packed(struct completion *completion)
{
    struct directory *directory = &completion->store->directory;
    struct disk_file **disk = &completion->current.disk;
    uint64_t id = 0;
    TRY(claim_descriptor(completion));
    TRY(store_identify(&id, completion->store));
    keel_status status = disk_create(disk, directory, id, DISK_PUBLICATION);
    return made_way(&status, completion) ? disk_create(disk, directory, id, DISK_PUBLICATION)
                                         : status;
}

static keel_status add_to_packed(struct completion *completion, keel_batch *batch,
                                 struct file_shares *files)
{
    const struct pending *own =
        files->count == 1 ? find_written(completion, batch_file_disk(files->items[0].file)) : NULL;
    if (own && own->members && own->members->batch == batch)
        return KEEL_OK;
    uint64_t copied_bytes = totals_bytes(&batch->totals);
    size_t linked = 0;
    for (size_t i = 0; completion->may_link && i < files->count; i++) {
        if (is_worth_keeping(&files->items[i])) {
            copied_bytes -= files->items[i].bytes;
            files->items[linked++] = files->items[i];
        }
    }
    files->count = linked;
    struct pending *packed = &completion->current;
    if (packed->disk && disk_end(packed->disk) + copied_bytes > IO_SEAM(packed_bytes, PACKED_BYTES))
        TRY(end_packed(completion));
    if (!packed->disk)
        TRY(start_packed(completion));
    return add_member(completion, batch, files, packed->disk);
}

typedef keel_status add_fn(struct completion *completion, keel_batch *batch,
                           struct file_shares *files);

static keel_status add_batches(struct completion *completion, keel_batch *const *batches,
                               size_t count, add_fn *add)
{
    for (size_t i = 0; i < count; i++) {
        struct batch_location location = batch_location_of(batches[i]);
        if (batches[i]->totals.rows == 0 ||
            (location.disk && (completion->may_link || location.link_count == 0)))
            continue;
        struct file_shares files = {0};
        TRY(file_shares_add(&files, &completion->scratch, batches[i]));
        TRY(add(completion, batches[i], &files));
    }
    return KEEL_OK;
}

static keel_status complete_all(struct completion *completion, keel_batch *const *batches,
                                size_t count)
{
    TRY(add_batches(completion, batches, count, add_spills));
    TRY(add_batches(completion, batches, count, add_to_packed));
    TRY(end_packed(completion));
    return sync_written(completion);
}

keel_status complete_batches(struct store *store, keel_batch *const *batches, size_t count,
                             bool may_link)
{
    struct completion completion = {.store = store, .may_link = may_link, .current.fd = -1};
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
