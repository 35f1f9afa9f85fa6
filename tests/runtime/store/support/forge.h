/* Rewrites the footer of a closed store's last file, and repairs every checksum that covers it. */
#ifndef KEEL_TESTS_RUNTIME_STORE_FORGE_H
#define KEEL_TESTS_RUNTIME_STORE_FORGE_H

#include "runtime/store/files/format.h"
#include "tests/runtime/store/support/scratch.h"

struct forgery {
    struct name name;
    char *file;
    size_t footer; /* Where it begins, */
    size_t end;    /* and where the trailer will go. There is room for a kilobyte more. */
};

struct forgery forge_begin(void);

/* The first section with this tag, and the words that follow it. */
struct section *forge_section(const struct forgery *forgery, const char *tag);
uint64_t *forge_words(const struct forgery *forgery, const char *tag);

void forge_append(struct forgery *forgery, const char *tag, uint64_t flags);
void forge_finish(struct forgery *forgery);

#endif
