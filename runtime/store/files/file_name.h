/* The names of batch files. */
#ifndef KEEL_RUNTIME_STORE_FILES_FILE_NAME_H
#define KEEL_RUNTIME_STORE_FILES_FILE_NAME_H

#include <stdbool.h>
#include <stdint.h>

enum {
    FILE_NAME_BYTES = 32
};

struct file_name {
    uint32_t store;
    uint64_t id;
    bool complete; /* NAME.keel, and not NAME.tmp. */
};

void file_name_format(char text[FILE_NAME_BYTES], struct file_name name);

/* Whether `text` is the name of a batch file of some store. */
bool file_name_parse(struct file_name *name, const char *text);

#endif
