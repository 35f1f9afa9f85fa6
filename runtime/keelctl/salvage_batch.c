#include "runtime/keelctl/salvage_batch.h"

#include "runtime/keelctl/chunk_check.h"
#include "runtime/store/files/read_back.h"
#include "spine/batch/audit.h"

#include <fcntl.h>

struct sifter {
    struct losses *losses;
    struct loss place; /* The spine and the batch. */
    const struct shape *shape;
    struct payer payer;
    struct scratch scratch;
};

static keel_status map_remains(struct disk_file *disk)
{
    struct io_file file;
    uint64_t size = 0;
    struct mapping *mapping = NULL;
    TRY(io_open(&file, disk->directory->io, disk->final_name, O_RDONLY));
    keel_status status = file.fd < 0 ? KEEL_OK : io_size(&size, file);
    if (status == KEEL_OK && size != 0 && !disk_mapped(disk, size))
        status = mapping_new(&mapping, disk->directory, file, size);
    if (mapping)
        disk_add_mapping(disk, mapping);
    io_discard(file);
    return status;
}

/* The batch's own footer has the checksum of each chunk, so a linked file needs only its images,
 * as far as they go. */
static keel_status open_link(struct chunk_file *file, struct sifter *sifter, struct disk_file *disk)
{
    struct footer footer;
    keel_status status = read_back(&footer, disk);
    if (is_damage(status)) {
        TRY(losses_add_message(sifter->losses));
        status = map_remains(disk);
    }
    if (!is_damage(status))
        TRY(status);
    *file =
        (struct chunk_file){batch_file_open(disk, disk->bytes), disk->id, .images_end = INT64_MAX};
    return file->file ? KEEL_OK : KEEL_E_MEMORY;
}

static keel_status load_leniently(keel_batch **batch, struct sifter *sifter)
{
    const struct manifest_batch *entry = sifter->place.batch;
    size_t count = location_file_count(&entry->location);
    struct footer footer;
    TRY(read_back(&footer, entry->location.disk));
    struct chunk_file *files = scratch_take(&sifter->scratch, count * sizeof *files);
    keel_status status = files ? KEEL_OK : KEEL_E_MEMORY;
    size_t opened = 0;
    while (status == KEEL_OK && opened < count) {
        status = open_link(&files[opened], sifter, location_file(&entry->location, opened));
        opened += status == KEEL_OK;
    }
    if (status == KEEL_OK)
        status = footer_load_batch(batch, &footer, entry->location.at, sifter->payer.account,
                                   sifter->shape, files, count);
    while (opened > 0)
        file_release(files[--opened].file);
    TRY(status);
    return manifest_check_batch(batch, entry);
}

/* In a run of its own, since an audit also reads the chunk before. */
static keel_status check_alone(struct sifter *sifter, struct chunk *chunk)
{
    TRY(chunk_check(sifter->shape, chunk));
    struct run *run = run_new(sifter->payer, sifter->shape, &chunk, 1);
    if (!run)
        return KEEL_E_MEMORY;
    chunk_retain(chunk);
    keel_status status = run_audit(sifter->shape, run, 0, 1, &sifter->place.batch->description);
    run_release(run);
    return status;
}

/* Chunks that are lost side by side make one entry. */
static keel_status lose_chunk(struct sifter *sifter, const struct run *run, uint32_t index,
                              bool continues)
{
    if (!continues)
        TRY(losses_add(sifter->losses, sifter->place));
    struct loss *loss = sifter->losses->last;
    if (!continues && index > 0) {
        loss->has_from = true;
        memcpy(loss->from, run->entries[index - 1].chunk->summary.fence, sizeof loss->from);
    }
    loss->has_through = true;
    memcpy(loss->through, run->entries[index].chunk->summary.fence, sizeof loss->through);
    loss->updates += run->entries[index].rows;
    return KEEL_OK;
}

/* Leaves `*sound` NULL if no chunk is. */
static keel_status sift_run(struct run **sound, struct sifter *sifter, const struct run *run)
{
    struct chunk **chunks = scratch_take(&sifter->scratch, run->count * sizeof(struct chunk *));
    if (!chunks)
        return KEEL_E_MEMORY;
    size_t count = 0;
    bool losing = false;
    for (uint32_t c = 0; c < run->count; c++) {
        struct chunk *chunk = run->entries[c].chunk;
        run_read_ahead(run, c);
        keel_status status = check_alone(sifter, chunk);
        if (status == KEEL_E_CHECK)
            error_set("%s is damaged: %s", disk_name(batch_file_disk(chunk->file)),
                      keel_error_message());
        TRY(is_damage(status) ? lose_chunk(sifter, run, c, losing) : status);
        losing = status != KEEL_OK;
        if (!losing)
            chunks[count++] = chunk;
    }
    if (count != 0 && !(*sound = run_new(sifter->payer, sifter->shape, chunks, count)))
        return KEEL_E_MEMORY;
    while (count > 0)
        chunk_retain(chunks[--count]);
    return KEEL_OK;
}

/* `whole` may be NULL. The epochs that are left keep their order, and start from 0. */
static keel_status sift_batch(keel_batch **batch, struct sifter *sifter, const keel_batch *whole)
{
    uint32_t part_count = whole ? whole->part_count : 0;
    struct part *parts = scratch_take(&sifter->scratch, part_count * sizeof *parts);
    keel_status status = parts ? KEEL_OK : KEEL_E_MEMORY;
    size_t count = 0;
    for (uint32_t p = 0, first_epoch = 0; status == KEEL_OK && p < part_count; p++) {
        struct run *run = NULL;
        status = sift_run(&run, sifter, whole->parts[p].run);
        if (count == 0)
            first_epoch = whole->parts[p].epoch;
        if (run)
            parts[count++] =
                (struct part){.run = run, .epoch = whole->parts[p].epoch - first_epoch};
    }
    if (status == KEEL_OK && !(*batch = batch_new(sifter->payer, sifter->shape,
                                                  &sifter->place.batch->description, parts, count)))
        status = KEEL_E_MEMORY;
    while (count > 0)
        run_release(parts[--count].run);
    return status;
}

keel_status salvage_batch(keel_batch **batch, struct losses *losses, keel_spine *spine,
                          const struct manifest_spine *published,
                          const struct manifest_batch *entry)
{
    struct sifter sifter = {losses,
                            {.spine = published, .batch = entry},
                            &spine->shape,
                            .payer = {&spine->account, BLOCK_SETTLED}};
    scratch_init(&sifter.scratch, spine_payer(spine, BLOCK_WORKSPACE), NULL, 0);
    keel_batch *whole = NULL;
    keel_status status = entry->location.disk ? load_leniently(&whole, &sifter) : KEEL_OK;
    if (is_damage(status))
        status = losses_add(
            losses, (struct loss){.spine = published, .batch = entry, .updates = entry->updates});
    if (status == KEEL_OK)
        status = sift_batch(batch, &sifter, whole);
    keel_batch_release(whole);
    scratch_clear(&sifter.scratch);
    return status;
}
