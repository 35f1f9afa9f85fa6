#include "runtime/store/publish/pinned.h"

#include "runtime/store/catalog/pins.h"

struct pinned_file {
    struct block block;
    struct pinned_file *next;
    struct disk_file *disk;
};

void pinned_add_publication(struct pinned *pinned, struct manifest *manifest)
{
    manifest->next_pinned = pinned->publications;
    pinned->publications = manifest;
}

keel_status pinned_add_file(struct pinned *pinned, struct directory *directory, uint64_t id)
{
    struct pinned_file *file = block_new(directory_payer(directory, BLOCK_SETTLED), sizeof *file);
    if (!file)
        return KEEL_E_MEMORY;
    file->disk = disk_listed(directory, id, 0, 0);
    if (!file->disk) {
        block_free(&file->block);
        return KEEL_E_MEMORY;
    }
    file->next = pinned->files;
    pinned->files = file;
    return KEEL_OK;
}

static void release_files(struct pinned *pinned)
{
    for (struct pinned_file *file; (file = pinned->files);) {
        pinned->files = file->next;
        disk_release(file->disk);
        block_free(&file->block);
    }
}

static void release_publication(struct manifest **link)
{
    struct manifest *manifest = *link;
    *link = manifest->next_pinned;
    manifest_release(manifest);
}

bool pinned_review(struct pinned *pinned, struct io_file directory)
{
    for (struct manifest **link = &pinned->publications; *link;) {
        if (pins_exist(directory, (*link)->id, (*link)->id))
            link = &(*link)->next_pinned;
        else
            release_publication(link);
    }
    if (pinned->files && !pins_exist(directory, 1, pinned->files_through))
        release_files(pinned);
    return pinned->publications || pinned->files;
}

void pinned_clear(struct pinned *pinned)
{
    while (pinned->publications)
        release_publication(&pinned->publications);
    release_files(pinned);
}
