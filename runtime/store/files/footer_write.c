#include "runtime/store/files/footer_write.h"

static void begin_section(struct word_writer *writer, const char *tag, uint64_t flags)
{
    struct section section = {.flags = flags};
    memcpy(section.tag, tag, sizeof section.tag);
    writer->section = writer->size;
    put_bytes(writer, &section, sizeof section);
}

static void end_section(struct word_writer *writer)
{
    uint64_t size = writer->size - writer->section - sizeof(struct section);
    if (writer->out)
        memcpy(writer->out + writer->section + offsetof(struct section, size), &size, sizeof size);
}

static void put_batch(struct word_writer *writer, const keel_batch *batch)
{
    begin_section(writer, SECTION_BATCH, SECTION_REQUIRED);
    put_text(writer, batch->shape->spine_name);
    put_description(writer, &batch->description);
    end_section(writer);
}

static void put_shape(struct word_writer *writer, const struct shape *shape)
{
    begin_section(writer, SECTION_SHAPE, SECTION_REQUIRED);
    put_shape_record(writer, shape);
    end_section(writer);
}

static void put_chunk(struct word_writer *writer, const struct chunk_summary *summary,
                      struct extent extent)
{
    struct chunk_entry entry = {.offset = extent.offset,
                                .checksum = extent.checksum,
                                .rows = summary->rows,
                                .image_bytes = summary->image_bytes,
                                .repeats = summary->repeats,
                                .retractions = summary->retractions,
                                .least = summary->least,
                                .greatest = summary->greatest};
    memcpy(entry.fence, summary->fence, sizeof entry.fence);
    put_bytes(writer, &entry, sizeof entry);
}

static void put_runs(struct word_writer *writer, const keel_batch *batch,
                     const struct extent *extents)
{
    begin_section(writer, SECTION_RUNS, SECTION_REQUIRED);
    put_word(writer, batch->part_count);
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        put_word(writer, batch->parts[p].epoch);
        put_word(writer, run->count);
        for (uint32_t c = 0; c < run->count; c++)
            put_chunk(writer, &run->entries[c].chunk->summary, *extents++);
    }
    end_section(writer);
}

static void put_sums(struct word_writer *writer, const keel_batch *batch)
{
    begin_section(writer, SECTION_SUMS, 0);
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = 0; c < run->count; c++) {
            const struct sum *sum = &run->entries[c].chunk->summary.sum;
            size_t size = sum->known ? sum->size : 0;
            put_word(writer, (sum->known ? SUM_KNOWN : 0U) | (sum->weighed ? SUM_WEIGHED : 0U));
            put_word(writer, sum->weighed ? sum->weight : 0);
            put_word(writer, size);
            put_bytes(writer, sum->lanes, size);
        }
    }
    end_section(writer);
}

static void put_links(struct word_writer *writer, const keel_batch *batch,
                      const struct chunk_places *places)
{
    begin_section(writer, SECTION_LINKS, SECTION_REQUIRED);
    put_word(writer, places->file_count);
    put_bytes(writer, places->files, places->file_count * sizeof *places->files);
    put_bytes(writer, places->links, batch_chunk_count(batch) * sizeof *places->links);
    end_section(writer);
}

static void put_codecs(struct word_writer *writer, const struct extent *extents, size_t count)
{
    bool any = false;
    for (size_t i = 0; i < count; i++)
        any |= extents[i].compression.codec != KEEL_COMPRESSION_NONE;
    if (!any)
        return;
    begin_section(writer, SECTION_CODECS, SECTION_REQUIRED);
    for (size_t i = 0; i < count; i++)
        put_bytes(writer, &extents[i].compression, sizeof extents[i].compression);
    end_section(writer);
}

size_t footer_encode(char *out, const keel_batch *batch, const struct chunk_places *places)
{
    struct word_writer writer = {.out = out};
    put_batch(&writer, batch);
    put_shape(&writer, batch->shape);
    put_runs(&writer, batch, places->extents);
    if (places->file_count != 0)
        put_links(&writer, batch, places);
    put_codecs(&writer, places->extents, batch_chunk_count(batch));
    put_sums(&writer, batch);
    return writer.size;
}
