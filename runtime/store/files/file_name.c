#include "runtime/store/files/file_name.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

void file_name_format(char text[FILE_NAME_BYTES], struct file_name name)
{
    (void)snprintf(text, FILE_NAME_BYTES, "%08" PRIx32 "-%016" PRIx64 "%s", name.store, name.id,
                   name.complete ? ".keel" : ".tmp");
}

bool file_name_parse(struct file_name *name, const char *text)
{
    char *rest = NULL;
    name->store = (uint32_t)strtoul(text, &rest, 16);
    if (*rest != '-')
        return false;
    name->id = strtoull(rest + 1, &rest, 16);
    name->complete = strcmp(rest, ".keel") == 0;
    char exact[FILE_NAME_BYTES];
    file_name_format(exact, *name);
    return strcmp(exact, text) == 0;
}
