#include "runtime/store/catalog/intent.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define INTENT_PREFIX CATALOG_NAME "-intent-"

struct intent_name {
    char text[INTENT_NAME_BYTES];
};

static struct intent_name name_of(struct intent intent)
{
    struct intent_name name;
    (void)snprintf(name.text, sizeof name.text, INTENT_PREFIX "%016" PRIx64 "-%016" PRIx64,
                   intent.reserved_end, intent.publication);
    return name;
}

bool intent_parse(struct intent *intent, const char *text)
{
    if (strncmp(text, INTENT_PREFIX, strlen(INTENT_PREFIX)) != 0)
        return false;
    char *rest = NULL;
    intent->reserved_end = strtoull(text + strlen(INTENT_PREFIX), &rest, 16);
    if (*rest != '-')
        return false;
    intent->publication = strtoull(rest + 1, NULL, 16);
    return strcmp(name_of(*intent).text, text) == 0;
}

keel_status intent_create(struct io_file directory, struct intent intent)
{
    struct intent_name name = name_of(intent);
    struct io_file file;
    TRY(io_open(&file, directory, name.text, O_WRONLY | O_CREAT));
    io_discard(file);
    return KEEL_OK;
}

/* A host that tidies the directory may have deleted the marker, which is no reason to stop. */
keel_status intent_advance(struct intent *intent, struct io_file directory, struct intent next)
{
    struct intent_name names[] = {name_of(*intent), name_of(next)};
    struct io_call call = {IO_RENAME, directory.fd, .name = names[0].text,
                           .new_name = names[1].text};
    int64_t result = strcmp(call.name, call.new_name) == 0 ? 0 : io_try(&call);
    if (result == -ENOENT)
        TRY(intent_create(directory, next));
    else if (result < 0)
        return io_fail(&call, result);
    *intent = next;
    return KEEL_OK;
}
