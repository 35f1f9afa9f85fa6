/* References to the publications keep their files, and a complete file never changes, so a hard
 * link is as good as a copy. The catalog is written last, in one transaction, once the files and
 * their names are durable. */
#include "runtime/store/publish/backup.h"

#include "runtime/store/catalog/catalog_write.h"
#include "runtime/store/catalog/live_batches.h"
#include "runtime/store/publish/destination.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>

struct backup {
    struct store *store;
    struct manifest_range kept;
    bool always_copy;
    struct io_file to;
    keel_backup_info *info;
};

static keel_status check_file(struct io_file file, const struct disk_file *disk)
{
    uint64_t size = 0;
    struct file_header header;
    struct file_trailer trailer;
    if (file.fd < 0)
        return FAIL(KEEL_E_CORRUPT, "%s is missing", file.name);
    TRY(io_size(&size, file));
    if (size != disk->bytes || size < sizeof header + sizeof trailer)
        return FAIL(KEEL_E_CORRUPT,
                    "%s is damaged: it has %" PRIu64 " bytes, and was written with %" PRIu64,
                    file.name, size, disk->bytes);
    TRY(io_read_all(file, &header, sizeof header, 0));
    TRY(io_read_all(file, &trailer, sizeof trailer, size - sizeof trailer));
    if (header.store != disk->directory->identity || header.file != disk->id ||
        trailer.footer_checksum != disk->checksum)
        return FAIL(KEEL_E_CORRUPT, "%s is damaged: it is not the file that the catalog lists",
                    file.name);
    return KEEL_OK;
}

static keel_status copy_file(struct backup *backup, struct io_file from, uint64_t size)
{
    struct io_file to;
    TRY(io_open(&to, backup->to, from.name, O_WRONLY | O_CREAT | O_EXCL));
    keel_status status = io_copy(to, 0, from, size);
    if (status == KEEL_OK)
        status = io_apply(IO_SYNC, to);
    io_discard(to);
    backup->info->copied_files++;
    backup->info->copied_bytes += size;
    return status;
}

/* Another file system, one with no links, a file of another user's, or too many links to it. */
static bool links_cannot_serve(int64_t result)
{
    return result == -EXDEV || result == -EPERM || result == -EACCES || result == -EOPNOTSUPP ||
           result == -ENOSYS || result == -EMLINK;
}

static keel_status link_or_copy(struct backup *backup, struct io_file from, uint64_t size)
{
    if (backup->always_copy)
        return copy_file(backup, from, size);
    struct io_call link = {IO_LINK, backup->store->directory.io.fd, backup->to.fd,
                           .name = from.name, .new_name = from.name};
    int64_t result = io_try(&link);
    if (links_cannot_serve(result))
        return copy_file(backup, from, size);
    return result < 0 ? io_fail(&link, result) : KEEL_OK;
}

static keel_status add_file(struct backup *backup, const struct disk_file *disk)
{
    struct io_file from;
    TRY(io_open(&from, backup->store->directory.io, disk->final_name, O_RDONLY));
    keel_status status = check_file(from, disk);
    if (status == KEEL_OK)
        status = link_or_copy(backup, from, disk->bytes);
    io_discard(from);
    backup->info->files++;
    backup->info->bytes += disk->bytes;
    return status;
}

static keel_status fill(struct backup *backup)
{
    const struct directory *source = &backup->store->directory;
    struct live_batches live;
    TRY(live_batches_list(&live, source->account, backup->kept));
    keel_status status = KEEL_OK;
    for (size_t i = 0; status == KEEL_OK && i < live.file_count; i++)
        status = add_file(backup, live.files[i]);
    live_batches_free(&live);
    TRY(status);
    TRY(io_apply(IO_SYNC_DIRECTORY, backup->to));
    struct catalog catalog = {0};
    status = catalog_open(&catalog, backup->to, NULL);
    if (status == KEEL_OK)
        status = catalog_create(&catalog, source->identity,
                                RELAXED_LOAD(&backup->store->reserved_end), backup->kept);
    catalog_close(&catalog);
    return status;
}

static keel_status write_backup(struct backup *backup, const char *path)
{
    struct directory destination;
    TRY(destination_open(&destination, path));
    backup->to = destination.io;
    keel_status status = fill(backup);
    if (status != KEEL_OK)
        destination_discard(backup->to);
    directory_close(&destination);
    return io_public_status(status);
}

static keel_status retain_publications(struct manifest_range *kept, struct store *store,
                                       uint64_t id)
{
    store_lock(store);
    keel_status status = history_select(kept, &store->history, id);
    for (struct manifest *next = kept->first; next; next = manifest_after(*kept, next))
        manifest_retain(next);
    store_unlock(store);
    TRY(status);
    return kept->first
               ? KEEL_OK
               : FAIL(KEEL_E_NOT_FOUND, "nothing is published in %.400s", store->directory.io.name);
}

keel_status store_backup(keel_backup_info *info, struct store *store, const char *path,
                         const keel_backup_options *options)
{
    struct backup backup = {.store = store, .always_copy = options->always_copy, .info = info};
    TRY(retain_publications(&backup.kept, store, options->publication));
    *info = (keel_backup_info){KEEL_BACKUP_INFO_INIT, .publication = backup.kept.last->id};
    keel_status status = write_backup(&backup, path);
    for (struct manifest *next = backup.kept.first, *done; (done = next);) {
        next = manifest_after(backup.kept, done);
        manifest_release(done);
    }
    if (status != KEEL_OK)
        error_set("cannot make a store at %.400s: %s", path, keel_error_message());
    return status;
}
