#include "runtime/store/publish/destination.h"

#include "runtime/store/catalog/catalog.h"
#include "runtime/store/files/file_name.h"

#include <stdio.h>
#include <string.h>

/* The root of a file system counts as empty. */
static keel_status refuse_name(void *context, const char *name)
{
    (void)context;
    if (strcmp(name, ".") == 0 || strcmp(name, "..") == 0 || strcmp(name, "lost+found") == 0)
        return KEEL_OK;
    return FAIL(KEEL_E_ARGUMENT, "it is not empty: it has %s", name);
}

static keel_status claim(struct directory *directory, const char *path)
{
    if (!*path)
        return FAIL(KEEL_E_ARGUMENT, "its path is empty");
    TRY(directory_open(directory, path, false));
    TRY(io_list(directory->io, refuse_name, NULL));
    return directory_sync_parent(directory);
}

keel_status destination_open(struct directory *directory, const char *path)
{
    *directory = (struct directory){.io.fd = -1, .spare_fd = -1};
    keel_status status = claim(directory, path);
    if (status != KEEL_OK)
        directory_close(directory);
    return io_public_status(status);
}

static keel_status discard_name(void *directory, const char *name)
{
    if (strncmp(name, CATALOG_NAME, strlen(CATALOG_NAME)) == 0 ||
        file_name_parse(&(struct file_name){0}, name))
        (void)io_unlink(*(const struct io_file *)directory, name);
    return KEEL_OK;
}

/* The database goes first, since whatever is left without it is refused. */
void destination_discard(struct io_file directory)
{
    char message[MESSAGE_BYTES];
    (void)snprintf(message, sizeof message, "%s", keel_error_message());
    if (io_unlink(directory, CATALOG_NAME) == KEEL_OK) {
        (void)io_apply(IO_SYNC_DIRECTORY, directory);
        (void)io_list(directory, discard_name, &directory);
    }
    error_set("%s", message);
}
