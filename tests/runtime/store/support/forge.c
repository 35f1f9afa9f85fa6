#include "tests/runtime/store/support/forge.h"

#include <inttypes.h>
#include <stdio.h>

struct forgery forge_begin(void)
{
    struct forgery forgery = {.name = last_file(".keel")};
    struct bytes bytes = read_file(path_of(forgery.name.text).text);
    forgery.file = memcpy(heap_zeroed(bytes.size + KIB, 1), bytes.data, bytes.size);
    free(bytes.data);
    struct file_trailer trailer;
    forgery.end = bytes.size - sizeof trailer;
    memcpy(&trailer, forgery.file + forgery.end, sizeof trailer);
    forgery.footer = trailer.footer_offset;
    return forgery;
}

struct section *forge_section(const struct forgery *forgery, const char *tag)
{
    for (size_t at = forgery->footer;;) {
        assert_true(at < forgery->end);
        struct section *section = (void *)(forgery->file + at);
        if (memcmp(section->tag, tag, sizeof section->tag) == 0)
            return section;
        at += sizeof *section + section->size;
    }
}

uint64_t *forge_words(const struct forgery *forgery, const char *tag)
{
    return (uint64_t *)(void *)(forge_section(forgery, tag) + 1);
}

void forge_append(struct forgery *forgery, const char *tag, uint64_t flags)
{
    struct section section = {.flags = flags, .size = 16};
    memcpy(section.tag, tag, sizeof section.tag);
    memcpy(forgery->file + forgery->end, &section, sizeof section);
    forgery->end += sizeof section + section.size;
}

void forge_finish(struct forgery *forgery)
{
    struct file_trailer trailer = {
        .footer_offset = forgery->footer,
        .footer_checksum =
            format_checksum(forgery->file + forgery->footer, forgery->end - forgery->footer)};
    memcpy(trailer.magic, FORMAT_MAGIC, sizeof trailer.magic);
    memcpy(forgery->file + forgery->end, &trailer, sizeof trailer);
    write_file(path_of(forgery->name.text).text, forgery->file, forgery->end + sizeof trailer);
    free(forgery->file);
    char sql[200];
    snprintf(sql, sizeof sql,
             "UPDATE batches SET file_bytes = %zu, file_checksum = %" PRId64
             " WHERE file = (SELECT max(file) FROM batches)",
             forgery->end + sizeof trailer, (int64_t)trailer.footer_checksum);
    edit_catalog(sql);
}
