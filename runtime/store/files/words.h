/* Reading and writing the words, texts and frontiers that footers and wire images are made of. All
 * are padded with zeros to a whole word. */
#ifndef KEEL_RUNTIME_STORE_FILES_WORDS_H
#define KEEL_RUNTIME_STORE_FILES_WORDS_H

#include "runtime/store/files/record.h"

enum {
    WORD_BYTES = 8
};

/* Words still to be read. Reading past their end spoils it, and gives zeros and NULL. */
struct word_reader {
    const char *at;
    size_t left;
    bool spoiled;
};

/* What these give is borrowed from the words. */
const void *take_items(struct word_reader *reader, uint64_t count, size_t size);
uint64_t take_word(struct word_reader *reader);
const char *take_text(struct word_reader *reader);
struct description take_description(struct word_reader *reader);
struct shape_record take_shape_record(struct word_reader *reader);

static inline bool used_up(const struct word_reader *reader)
{
    return !reader->spoiled && reader->left == 0;
}

struct word_writer {
    char *out; /* NULL while measuring. */
    size_t size;
    size_t section; /* Where a footer's latest began. */
};

/* Room for the caller to fill, or NULL while measuring. */
void *put_room(struct word_writer *writer, size_t size);

void put_bytes(struct word_writer *writer, const void *bytes, size_t size);
void put_word(struct word_writer *writer, uint64_t word);
void put_text(struct word_writer *writer, const char *text);
void put_description(struct word_writer *writer, const struct description *description);
void put_shape_record(struct word_writer *writer, const struct shape *shape);

#endif
