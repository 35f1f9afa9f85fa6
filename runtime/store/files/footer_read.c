/* A checksum shows only that bytes are as they were written, so every number is checked as well. */
#include "runtime/store/files/footer_read.h"

#include "spine/chunk/codec.h"

#include <inttypes.h>

/* The contents of one batch's sections; `at` is NULL for one that is absent. */
struct sections {
    struct word_reader batch;
    struct word_reader shape;
    struct word_reader runs;
    struct word_reader links;
    struct word_reader codecs;
    struct word_reader sums;
};

struct loader {
    const struct footer *footer;
    struct sections in;
    const struct shape *shape;
    const struct chunk_file *files;
    size_t file_count;
    struct payer payer;
    struct scratch scratch;
};

static keel_status damaged(const struct footer *footer, const char *what)
{
    return FAIL(KEEL_E_CORRUPT, "%s is damaged: %s", footer->name, what);
}

/* The section may be absent. */
static struct compression take_compression(struct word_reader *codecs)
{
    const struct compression *compression =
        codecs->at ? take_items(codecs, 1, sizeof *compression) : NULL;
    return compression ? *compression : (struct compression){0};
}

/* Returns NULL if no whole section is next. */
static const struct section *take_section(struct word_reader *contents, struct word_reader *reader)
{
    const struct section *section = take_items(reader, 1, sizeof *section);
    if (!section || section->size % WORD_BYTES != 0)
        return NULL;
    *contents =
        (struct word_reader){.at = take_items(reader, section->size, 1), .left = section->size};
    return contents->at ? section : NULL;
}

/* Returns NULL for a tag that this release does not know. */
static struct word_reader *section_slot(struct sections *sections, const struct section *section)
{
    const char *const tags[] = {SECTION_BATCH, SECTION_SHAPE,  SECTION_RUNS,
                                SECTION_LINKS, SECTION_CODECS, SECTION_SUMS};
    struct word_reader *const slots[] = {&sections->batch, &sections->shape,  &sections->runs,
                                         &sections->links, &sections->codecs, &sections->sums};
    for (size_t i = 0; i < COUNT_OF(tags); i++)
        if (memcmp(section->tag, tags[i], sizeof section->tag) == 0)
            return slots[i];
    return NULL;
}

static keel_status refuse_section(const struct footer *footer, const struct section *section)
{
    char tag[sizeof section->tag + 1] = {0};
    for (size_t i = 0; i < sizeof section->tag && section->tag[i]; i++)
        tag[i] = section->tag[i] >= ' ' && section->tag[i] <= '~' ? section->tag[i] : '?';
    return FAIL(KEEL_E_FORMAT, "%s needs a newer Keel: it requires the section '%s'", footer->name,
                tag);
}

/* Also finds the indexes. */
static keel_status check_framing(struct footer *footer)
{
    struct word_reader reader = {.at = footer->sections, .left = footer->size};
    while (reader.left > 0) {
        struct word_reader contents;
        const struct section *section = take_section(&contents, &reader);
        if (!section)
            return damaged(footer, "a section runs past the end of its footer");
        if (memcmp(section->tag, SECTION_INDEXES, sizeof section->tag) == 0)
            footer->indexes = (struct index_section){contents.at, contents.left};
        else if ((section->flags & SECTION_REQUIRED) &&
                 !section_slot(&(struct sections){0}, section))
            return refuse_section(footer, section);
    }
    return KEEL_OK;
}

keel_status footer_open(struct footer *footer, const char *name, const void *file, size_t size)
{
    *footer = (struct footer){.name = name};
    struct file_trailer trailer;
    if (size < sizeof footer->header + sizeof trailer || size % WORD_BYTES != 0)
        return damaged(footer, "it is cut short");
    memcpy(&footer->header, file, sizeof footer->header);
    if (memcmp(footer->header.magic, FORMAT_MAGIC, WORD_BYTES) != 0)
        return damaged(footer, "it does not begin with a header");
    if (footer->header.version < FORMAT_OLDEST_VERSION || footer->header.version > FORMAT_VERSION)
        return FAIL(KEEL_E_FORMAT,
                    "%s has format version %" PRIu64 ", and this Keel reads %d to %d", name,
                    footer->header.version, FORMAT_OLDEST_VERSION, FORMAT_VERSION);

    size_t end = size - sizeof trailer;
    memcpy(&trailer, (const char *)file + end, sizeof trailer);
    if (memcmp(trailer.magic, FORMAT_MAGIC, WORD_BYTES) != 0 || trailer.footer_offset > end ||
        trailer.footer_offset < sizeof footer->header || trailer.footer_offset % WORD_BYTES != 0)
        return damaged(footer, "it does not end with a trailer");
    footer->offset = trailer.footer_offset;
    footer->sections = (const char *)file + footer->offset;
    footer->size = end - footer->offset;
    footer->checksum = format_checksum(footer->sections, footer->size);
    if (footer->checksum != trailer.footer_checksum)
        return damaged(footer, "its footer does not match its checksum");
    return check_framing(footer);
}

static keel_status find_sections(struct sections *found, const struct footer *footer, uint64_t at)
{
    if (at > footer->size || at % WORD_BYTES != 0)
        return damaged(footer, "a batch lies outside its footer");
    struct word_reader reader = {.at = footer->sections + at, .left = footer->size - at};
    struct word_reader contents;
    for (const struct section *section; (section = take_section(&contents, &reader));) {
        struct word_reader *slot = section_slot(found, section);
        /* The first section must begin a batch, and the next one that does ends it. */
        if ((slot == &found->batch) == (found->batch.at != NULL))
            break;
        if (slot && slot->at)
            return damaged(footer, "a batch has one section twice");
        if (slot)
            *slot = contents;
    }
    if (!found->batch.at || !found->shape.at || !found->runs.at)
        return damaged(footer, "a batch lacks a section");
    return KEEL_OK;
}

uint64_t footer_batch_bytes(const struct footer *footer, uint64_t at)
{
    struct sections in = {0};
    if (find_sections(&in, footer, at) != KEEL_OK)
        return footer->offset + footer->size;
    uint64_t sections = 4 * sizeof(struct section) + in.batch.left + in.shape.left + in.runs.left +
                        in.links.left + in.codecs.left + in.sums.left;
    if (in.links.at)
        (void)take_items(&in.links, take_word(&in.links), WORD_BYTES);
    uint64_t images = 0;
    for (uint64_t runs = take_word(&in.runs); runs != 0 && !in.runs.spoiled; runs--) {
        (void)take_word(&in.runs);
        uint64_t count = take_word(&in.runs);
        const struct chunk_entry *entries = take_items(&in.runs, count, sizeof *entries);
        for (uint64_t i = 0; entries && i < count; i++) {
            uint64_t bytes = stored_bytes(take_compression(&in.codecs), entries[i].image_bytes);
            images += in.links.at && take_word(&in.links) != 0 ? 0 : bytes;
        }
    }
    double share = (double)min_u64(images, footer->offset) / (double)footer->offset;
    return sections + images + (uint64_t)(share * (double)footer->indexes.size);
}

static keel_status check_shape(struct loader *loader)
{
    struct word_reader *reader = &loader->in.shape;
    struct shape_record stored = take_shape_record(reader);
    struct shape_record expected = shape_record_of(loader->shape);
    if (!used_up(reader) || !shape_record_equal(&stored, &expected))
        return damaged(loader->footer, "a batch does not have the shape of its spine");
    return KEEL_OK;
}

static keel_status load_description(struct description *description, struct loader *loader)
{
    struct word_reader *reader = &loader->in.batch;
    (void)take_text(reader);
    *description = take_description(reader);
    if (!used_up(reader) || !description_valid(description, loader->shape->stated.time_dims))
        return damaged(loader->footer, "a batch has impossible frontiers");
    return KEEL_OK;
}

/* Whether a sum of `size` bytes can be added to others, and lent to the host's callbacks. */
static bool sum_size_valid(const keel_shape *shape, uint64_t size)
{
    const keel_diff_type *type = shape->diff;
    if (size == 0 || size > KEEL_MAX_SUM_BYTES)
        return size == 0;
    if (!type || type->digest)
        return size == WORD_BYTES * (type ? 1 : shape->diff_lanes);
    return type->commutative && type->exact && (type->size == 0 || size == type->size);
}

static keel_status load_sum(struct sum *sum, struct loader *loader)
{
    struct word_reader *reader = &loader->in.sums;
    *sum = (struct sum){.known = false};
    if (!reader->at)
        return KEEL_OK;
    uint64_t flags = take_word(reader);
    uint64_t weight = take_word(reader);
    uint64_t size = take_word(reader);
    const void *bytes = take_items(reader, size, 1);
    if (!bytes || !sum_size_valid(&loader->shape->stated, size) || (size && !(flags & SUM_KNOWN)))
        return damaged(loader->footer, "a chunk has an impossible sum");
    *sum = (struct sum){.known = flags & SUM_KNOWN,
                        .weighed = flags & SUM_WEIGHED,
                        .size = (uint32_t)size,
                        .weight = weight};
    memcpy(sum->lanes, bytes, size);
    return KEEL_OK;
}

static keel_status check_links(struct loader *loader)
{
    struct word_reader *reader = &loader->in.links;
    bool same = (reader->at ? take_word(reader) : 0) == loader->file_count - 1;
    for (size_t i = 1; same && i < loader->file_count; i++)
        same = take_word(reader) == loader->files[i].id;
    return same && !reader->spoiled
               ? KEEL_OK
               : damaged(loader->footer, "a batch links other files than the catalog lists");
}

static bool compression_valid(struct compression compression, uint32_t image_bytes)
{
    if (compression.codec == KEEL_COMPRESSION_NONE)
        return compression.bytes == 0 && compression.transforms == 0;
    return compression.bytes != 0 && compression.bytes < image_bytes &&
           image_bytes <= MAX_COMPRESSED_IMAGE_BYTES;
}

static bool entry_valid(const struct loader *loader, const struct chunk_entry *entry, uint64_t link,
                        struct compression compression)
{
    if (link >= loader->file_count || loader->in.links.spoiled || loader->in.codecs.spoiled ||
        !compression_valid(compression, entry->image_bytes))
        return false;
    uint64_t end = loader->files[link].images_end;
    bool inside = entry->offset >= sizeof(struct file_header) && entry->offset <= end &&
                  stored_bytes(compression, entry->image_bytes) <= end - entry->offset &&
                  (entry->offset | entry->image_bytes) % WORD_BYTES == 0;
    bool counts = entry->rows <= CHUNK_MAX_ROWS && entry->rows > 0 &&
                  entry->repeats <= entry->rows && entry->retractions <= entry->rows &&
                  entry->image_bytes >= loader->shape->fields * sizeof(struct column);
    return inside && counts && time_at_most(&entry->least, &entry->greatest) &&
           time_valid(&entry->greatest, loader->shape->stated.time_dims);
}

static keel_status load_chunk(struct chunk **chunk, struct loader *loader,
                              const struct chunk_entry *entry, bool first)
{
    uint64_t link = loader->in.links.at ? take_word(&loader->in.links) : 0;
    struct compression compression = take_compression(&loader->in.codecs);
    if (compression.codec > KEEL_COMPRESSION_ZSTD || compression.transforms > TRANSFORMS_KNOWN)
        return FAIL(KEEL_E_FORMAT,
                    "%s needs a newer Keel: it requires the codec %d with the transforms %d",
                    loader->footer->name, compression.codec, compression.transforms);
    if (!entry_valid(loader, entry, link, compression) ||
        (!first && fence_compare(entry[-1].fence, entry->fence) > 0))
        return damaged(loader->footer, "a chunk has an impossible entry");
    struct chunk_summary summary = {.rows = entry->rows,
                                    .image_bytes = entry->image_bytes,
                                    .repeats = entry->repeats,
                                    .retractions = entry->retractions,
                                    .least = entry->least,
                                    .greatest = entry->greatest};
    memcpy(summary.fence, entry->fence, sizeof summary.fence);
    TRY(load_sum(&summary.sum, loader));
    const struct key_index *index = NULL;
    if (!index_section_find(&index, loader->files[link].indexes, loader->shape, entry))
        return damaged(loader->footer, "a chunk has an impossible key index");
    *chunk = chunk_in_file(loader->payer, &summary, loader->files[link].file,
                           (struct extent){entry->offset, entry->checksum, compression}, index);
    return *chunk ? KEEL_OK : KEEL_E_MEMORY;
}

static keel_status load_part(struct part *part, struct loader *loader, const struct part *before)
{
    uint64_t epoch = take_word(&loader->in.runs);
    uint64_t count = take_word(&loader->in.runs);
    const struct chunk_entry *entries = take_items(&loader->in.runs, count, sizeof *entries);
    bool in_order = before ? epoch >= before->epoch && epoch <= INT32_MAX : epoch == 0;
    if (!entries || count == 0 || count > UINT32_MAX || !in_order)
        return damaged(loader->footer, "a batch has an impossible run");
    struct chunk **chunks = scratch_take(&loader->scratch, count * sizeof(struct chunk *));
    keel_status status = chunks ? KEEL_OK : KEEL_E_MEMORY;
    size_t made = 0;
    while (status == KEEL_OK && made < count) {
        status = load_chunk(&chunks[made], loader, &entries[made], made == 0);
        made += status == KEEL_OK;
    }
    if (status == KEEL_OK) {
        *part = (struct part){.run = run_new(loader->payer, loader->shape, chunks, count),
                              .epoch = (uint32_t)epoch};
        if (part->run)
            return KEEL_OK;
        status = KEEL_E_MEMORY;
    }
    while (made > 0)
        chunk_release(chunks[--made]);
    return status;
}

static keel_status load_runs(keel_batch **batch, struct loader *loader,
                             const struct description *description)
{
    uint64_t count = take_word(&loader->in.runs);
    if (count == 0 || count > loader->in.runs.left / sizeof(struct chunk_entry))
        return damaged(loader->footer, "a batch has an impossible number of runs");
    struct part *parts = scratch_take(&loader->scratch, count * sizeof *parts);
    keel_status status = parts ? KEEL_OK : KEEL_E_MEMORY;
    size_t made = 0;
    while (status == KEEL_OK && made < count) {
        status = load_part(&parts[made], loader, made ? &parts[made - 1] : NULL);
        made += status == KEEL_OK;
    }
    if (status == KEEL_OK && !(used_up(&loader->in.runs) && used_up(&loader->in.links) &&
                               used_up(&loader->in.codecs) && used_up(&loader->in.sums)))
        status = damaged(loader->footer, "a section is longer than what it lists");
    if (status == KEEL_OK &&
        !(*batch = batch_new(loader->payer, loader->shape, description, parts, count)))
        status = KEEL_E_MEMORY;
    while (made > 0)
        run_release(parts[--made].run);
    return status;
}

keel_status footer_load_batch(keel_batch **batch, const struct footer *footer, uint64_t at,
                              struct account *account, const struct shape *shape,
                              const struct chunk_file *files, size_t file_count)
{
    struct loader loader = {.footer = footer,
                            .shape = shape,
                            .files = files,
                            .file_count = file_count,
                            .payer = {account, BLOCK_SETTLED}};
    struct description description;
    TRY(find_sections(&loader.in, footer, at));
    TRY(check_shape(&loader));
    TRY(check_links(&loader));
    TRY(load_description(&description, &loader));
    uint64_t buffer[128];
    scratch_init(&loader.scratch, (struct payer){account, BLOCK_WORKSPACE}, buffer, sizeof buffer);
    keel_status status = load_runs(batch, &loader, &description);
    scratch_clear(&loader.scratch);
    return status;
}

keel_status footer_outline(struct batch_outline *outline, const struct footer *footer,
                           uint64_t from)
{
    struct word_reader rest = {.at = footer->sections + from, .left = footer->size - from};
    struct sections in = {0};
    struct word_reader contents;
    for (const struct section *section = NULL;
         !section || section_slot(&in, section) != &in.batch;) {
        *outline = (struct batch_outline){.at = footer->size - rest.left};
        if (!(section = take_section(&contents, &rest)))
            return KEEL_OK;
    }
    outline->next = footer->size - rest.left;
    TRY(find_sections(&in, footer, outline->at));
    outline->spine = take_text(&in.batch);
    outline->description = take_description(&in.batch);
    outline->shape = take_shape_record(&in.shape);
    outline->link_count = in.links.at ? take_word(&in.links) : 0;
    outline->links = in.links.at ? take_items(&in.links, outline->link_count, WORD_BYTES) : NULL;
    for (uint64_t runs = take_word(&in.runs); runs != 0 && !in.runs.spoiled; runs--) {
        (void)take_word(&in.runs);
        uint64_t count = take_word(&in.runs);
        const struct chunk_entry *entries = take_items(&in.runs, count, sizeof *entries);
        for (uint64_t i = 0; entries && i < count; i++)
            outline->updates += entries[i].rows;
    }
    if (in.batch.spoiled || in.shape.spoiled || in.links.spoiled || in.runs.spoiled ||
        !description_valid(&outline->description, outline->shape.words[SHAPE_TIME_DIMS]))
        return damaged(footer, "a batch has an impossible section");
    return KEEL_OK;
}
