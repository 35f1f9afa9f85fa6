#include "runtime/store/files/words.h"

const void *take_items(struct word_reader *reader, uint64_t count, size_t size)
{
    reader->spoiled |= count > reader->left / size;
    if (reader->spoiled)
        return NULL;
    const void *taken = reader->at;
    size_t padded = round_up(count * size, WORD_BYTES);
    reader->at += padded;
    reader->left -= padded;
    return taken;
}

uint64_t take_word(struct word_reader *reader)
{
    const uint64_t *word = take_items(reader, 1, sizeof *word);
    return word ? *word : 0;
}

const char *take_text(struct word_reader *reader)
{
    uint64_t size = take_word(reader);
    const char *text = take_items(reader, size, 1);
    if (text && size > 0 && size <= KEEL_MAX_NAME + 1 && strnlen(text, size) == size - 1)
        return text;
    reader->spoiled = true;
    return "";
}

static struct frontier take_frontier(struct word_reader *reader)
{
    uint64_t count = take_word(reader);
    const keel_time *times = take_items(reader, count, sizeof *times);
    return (struct frontier){times, times ? count : 0};
}

struct description take_description(struct word_reader *reader)
{
    struct description description;
    description.lower = take_frontier(reader);
    description.upper = take_frontier(reader);
    description.since = take_frontier(reader);
    return description;
}

struct shape_record take_shape_record(struct word_reader *reader)
{
    struct shape_record record;
    for (size_t i = 0; i < SHAPE_WORDS; i++)
        record.words[i] = take_word(reader);
    record.diff_name = take_text(reader);
    return record;
}

void *put_room(struct word_writer *writer, size_t size)
{
    char *room = writer->out ? writer->out + writer->size : NULL;
    writer->size += round_up(size, WORD_BYTES);
    return room ? (char *)memset(room + size, 0, round_up(size, WORD_BYTES) - size) - size : NULL;
}

void put_bytes(struct word_writer *writer, const void *bytes, size_t size)
{
    void *room = put_room(writer, size);
    if (room && size != 0)
        memcpy(room, bytes, size);
}

void put_word(struct word_writer *writer, uint64_t word)
{
    put_bytes(writer, &word, sizeof word);
}

void put_text(struct word_writer *writer, const char *text)
{
    size_t size = strlen(text) + 1;
    put_word(writer, size);
    put_bytes(writer, text, size);
}

static void put_frontier(struct word_writer *writer, struct frontier frontier)
{
    put_word(writer, frontier.count);
    put_bytes(writer, frontier.times, frontier.count * sizeof(keel_time));
}

void put_description(struct word_writer *writer, const struct description *description)
{
    put_frontier(writer, description->lower);
    put_frontier(writer, description->upper);
    put_frontier(writer, description->since);
}

void put_shape_record(struct word_writer *writer, const struct shape *shape)
{
    struct shape_record record = shape_record_of(shape);
    put_bytes(writer, record.words, sizeof record.words);
    put_text(writer, record.diff_name);
}
