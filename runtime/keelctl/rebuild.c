#include "runtime/keelctl/rebuild.h"

#include "runtime/store/files/read_back.h"

#include <fcntl.h>
#include <inttypes.h>
#include <stdlib.h>

struct found_file {
    struct found_file *next;
    uint64_t id;
    struct disk_file *disk; /* Owned, or NULL. */
};

struct candidate {
    struct candidate *next;
    struct batch_outline outline;
    struct disk_file *disk;
};

struct rebuilder {
    struct directory *directory;
    struct losses *losses;
    struct scratch scratch;
    struct found_file *files;
    struct candidate *candidates;
    size_t count;
};

static struct found_file *add_file(struct rebuilder *rebuilder, uint64_t id)
{
    struct found_file *file = scratch_take(&rebuilder->scratch, sizeof *file);
    if (file) {
        *file = (struct found_file){rebuilder->files, id, NULL};
        rebuilder->files = file;
    }
    return file;
}

static keel_status note_name(void *context, const char *text)
{
    struct rebuilder *rebuilder = context;
    struct file_name name;
    if (!file_name_parse(&name, text) || !name.complete)
        return KEEL_OK;
    if (rebuilder->files && name.store != rebuilder->directory->identity)
        return FAIL(KEEL_E_CORRUPT,
                    "there are files of two stores, %08" PRIx32 " and %08" PRIx32
                    ": move one's away",
                    name.store, rebuilder->directory->identity);
    rebuilder->directory->identity = name.store;
    return add_file(rebuilder, name.id) ? KEEL_OK : KEEL_E_MEMORY;
}

/* Takes from the file itself what the catalog would have recorded. */
static keel_status measure(struct disk_file *disk)
{
    struct io_file file;
    struct file_trailer trailer = {0};
    TRY(io_open(&file, disk->directory->io, disk->final_name, O_RDONLY));
    keel_status status = file.fd < 0 ? KEEL_OK : io_size(&disk->bytes, file);
    if (status == KEEL_OK && disk->bytes >= sizeof trailer)
        status = io_read_all(file, &trailer, sizeof trailer, disk->bytes - sizeof trailer);
    io_discard(file);
    disk->checksum = trailer.footer_checksum;
    return status;
}

static keel_status read_file(struct rebuilder *rebuilder, struct found_file *file)
{
    if (!(file->disk = disk_listed(rebuilder->directory, file->id, 0, 0)))
        return KEEL_E_MEMORY;
    struct footer footer;
    TRY(measure(file->disk));
    TRY(read_back(&footer, file->disk));
    for (struct batch_outline outline = {.next = 0};;) {
        TRY(footer_outline(&outline, &footer, outline.next));
        if (!outline.spine)
            return KEEL_OK;
        if (!*outline.spine) /* A receipt's, of a spine with no name. */
            continue;
        struct candidate *candidate = scratch_take(&rebuilder->scratch, sizeof *candidate);
        if (!candidate)
            return KEEL_E_MEMORY;
        *candidate = (struct candidate){rebuilder->candidates, outline, file->disk};
        rebuilder->candidates = candidate;
        rebuilder->count++;
    }
}

/* One that is missing stays so, for salvage to report. */
static struct disk_file *linked_file(struct rebuilder *rebuilder, uint64_t id)
{
    struct found_file *file = rebuilder->files;
    while (file && file->id != id)
        file = file->next;
    if (!file && (file = add_file(rebuilder, id)))
        file->disk = disk_listed(rebuilder->directory, id, 0, 0);
    return file ? file->disk : NULL;
}

static keel_status add_batch(struct manifest_spine *draft, struct rebuilder *rebuilder,
                             const struct candidate *chosen)
{
    const struct batch_outline *outline = &chosen->outline;
    struct description gap = {manifest_upper(draft), outline->description.lower, frontier_start};
    if (!frontier_equal(gap.lower, gap.upper)) {
        unsigned dims = (unsigned)min_u64(draft->shape.words[SHAPE_TIME_DIMS], KEEL_MAX_TIME_DIMS);
        error_set("spine '%s': no file has the times from %s to %s, which may have had no updates",
                  draft->name, frontier_text(gap.lower, dims).text,
                  frontier_text(gap.upper, dims).text);
        TRY(losses_add_message(rebuilder->losses));
        draft->batches[draft->count++] = (struct manifest_batch){.description = gap};
    }
    struct disk_file **links =
        scratch_take(&rebuilder->scratch, outline->link_count * sizeof(struct disk_file *));
    if (!links)
        return KEEL_E_MEMORY;
    for (size_t i = 0; i < outline->link_count; i++)
        if (!(links[i] = linked_file(rebuilder, outline->links[i])))
            return KEEL_E_MEMORY;
    draft->batches[draft->count++] =
        (struct manifest_batch){outline->description, outline->updates,
                                .location = {.disk = chosen->disk,
                                             .at = outline->at,
                                             .links = links,
                                             .link_count = outline->link_count}};
    return KEEL_OK;
}

static bool is_before(struct frontier a, struct frontier b)
{
    return frontier_at_most(a, b) && !frontier_equal(a, b);
}

/* The earliest, and then the widest, of those that can follow the draft. They come newest first. */
static const struct candidate *choose_next(const struct manifest_spine *draft,
                                           const struct candidate *candidates, size_t count)
{
    const struct candidate *best = NULL;
    for (const struct candidate *next = candidates; next < candidates + count; next++) {
        const struct description *its = &next->outline.description;
        if (!frontier_at_most(manifest_upper(draft), its->lower) ||
            !is_before(its->lower, its->upper) ||
            !shape_record_equal(&next->outline.shape, &draft->shape))
            continue;
        if (!best || is_before(its->lower, best->outline.description.lower) ||
            (frontier_equal(its->lower, best->outline.description.lower) &&
             is_before(best->outline.description.upper, its->upper)))
            best = next;
    }
    return best;
}

static keel_status rebuild_spine(struct spine_edit *edit, struct rebuilder *rebuilder,
                                 const struct candidate *candidates, size_t count)
{
    struct manifest_spine draft = {.name = candidates->outline.spine,
                                   .shape = candidates->outline.shape};
    *edit = (struct spine_edit){draft.name, NULL};
    if (!(draft.batches = scratch_take(&rebuilder->scratch, 2 * count * sizeof *draft.batches)))
        return KEEL_E_MEMORY;
    for (const struct candidate *chosen; (chosen = choose_next(&draft, candidates, count));)
        TRY(add_batch(&draft, rebuilder, chosen));
    manifest_spine_number(&draft, NULL);
    return manifest_spine_new(&edit->spine, directory_payer(rebuilder->directory, BLOCK_SETTLED),
                              &draft);
}

static int compare_candidates(const void *a, const void *b)
{
    const struct candidate *ours = a;
    const struct candidate *theirs = b;
    int order = strcmp(ours->outline.spine, theirs->outline.spine);
    order = order ? order : compare_u64(theirs->disk->id, ours->disk->id);
    return order ? order : compare_u64(theirs->outline.at, ours->outline.at);
}

static keel_status rebuild_spines(struct manifest **manifest, struct rebuilder *rebuilder)
{
    size_t count = rebuilder->count;
    struct candidate *sorted = scratch_take(&rebuilder->scratch, count * sizeof *sorted);
    struct spine_edit *edits = scratch_take(&rebuilder->scratch, count * sizeof *edits);
    if (!sorted || !edits)
        return KEEL_E_MEMORY;
    struct candidate *next = sorted;
    for (const struct candidate *listed = rebuilder->candidates; listed; listed = listed->next)
        *next++ = *listed;
    qsort(sorted, count, sizeof *sorted, compare_candidates);
    keel_status status = KEEL_OK;
    size_t spines = 0;
    for (size_t first = 0, end = 0; status == KEEL_OK && first < count; first = end) {
        while (end < count && strcmp(sorted[end].outline.spine, sorted[first].outline.spine) == 0)
            end++;
        status = rebuild_spine(&edits[spines++], rebuilder, sorted + first, end - first);
    }
    if (status == KEEL_OK)
        status = manifest_new(manifest, directory_payer(rebuilder->directory, BLOCK_SETTLED), NULL,
                              edits, spines, datum_bytes("", 0));
    while (spines > 0)
        manifest_spine_release(edits[--spines].spine);
    return status;
}

static keel_status rebuild(struct manifest **manifest, struct rebuilder *rebuilder)
{
    TRY(io_list(rebuilder->directory->io, note_name, rebuilder));
    for (struct found_file *file = rebuilder->files; file; file = file->next) {
        keel_status status = read_file(rebuilder, file);
        TRY(is_damage(status) ? losses_add_message(rebuilder->losses) : status);
    }
    if (rebuilder->count == 0)
        return FAIL(KEEL_E_CORRUPT, "neither the catalog nor any batch file can be read");
    TRY(rebuild_spines(manifest, rebuilder));
    (*manifest)->id = 1;
    error_set(
        "the spines are rebuilt from their files: the blob is lost, and they may have forgotten "
        "keys and unpublished batches");
    return losses_add_message(rebuilder->losses);
}

keel_status rebuild_publication(struct manifest **manifest, struct losses *losses,
                                struct directory *directory)
{
    struct rebuilder rebuilder = {.directory = directory, .losses = losses};
    scratch_init(&rebuilder.scratch, directory_payer(directory, BLOCK_WORKSPACE), NULL, 0);
    struct manifest *made = NULL;
    keel_status status = rebuild(&made, &rebuilder);
    for (struct found_file *file = rebuilder.files; file; file = file->next)
        disk_release(file->disk);
    scratch_clear(&rebuilder.scratch);
    if (status == KEEL_OK)
        *manifest = made;
    else
        manifest_release(made);
    return status;
}
