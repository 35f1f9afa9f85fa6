#include "alloc/error.h"

#include "alloc/utf8.h"
#include "alloc/util.h"

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

enum {
    LARGEST_STRUCT_BYTES = 4096
};

static _Thread_local char message[MESSAGE_BYTES];

void error_set(const char *format, ...)
{
    char text[MESSAGE_BYTES];
    va_list arguments;
    va_start(arguments, format);
    (void)vsnprintf(text, sizeof text, format, arguments);
    va_end(arguments);
    utf8_repair(text);
    memcpy(message, text, strlen(text) + 1);
}

const char *keel_error_message(void)
{
    return message;
}

const char *keel_status_name(keel_status status)
{
    static const char *const names[] = {
        [KEEL_OK] = "ok",
        [KEEL_E_ARGUMENT] = "bad argument",
        [KEEL_E_MEMORY] = "out of memory",
        [KEEL_E_FRONTIER] = "bad frontier",
        [KEEL_E_COMPACTED] = "compacted",
        [KEEL_E_CLOSED] = "closed",
        [KEEL_E_WOULD_BLOCK] = "would block",
        [KEEL_E_LIMIT] = "past a limit",
        [KEEL_E_CHECK] = "check failed",
        [KEEL_E_COMPOSE] = "composition failed",
        [KEEL_E_TIMEOUT] = "timed out",
        [KEEL_E_NOT_FOUND] = "not found",
        [KEEL_E_IO] = "input/output error",
        [KEEL_E_CORRUPT] = "corrupt",
        [KEEL_E_FORMAT] = "unknown format",
        [KEEL_E_LOCKED] = "locked",
        [KEEL_E_SYSTEM] = "system error",
    };
    return (size_t)status < COUNT_OF(names) ? names[status] : "unknown status";
}

static keel_status stated_size(size_t *size, const void *theirs, const char *type)
{
    memcpy(size, theirs, sizeof *size);
    if (*size < sizeof *size || *size > LARGEST_STRUCT_BYTES)
        return FAIL(KEEL_E_ARGUMENT,
                    "%s has a struct_size of %zu; start it with its DEFAULTS or INIT macro", type,
                    *size);
    return KEEL_OK;
}

keel_status struct_import(void *ours, size_t size, const void *theirs, const char *type)
{
    memset(ours, 0, size);
    if (!theirs)
        return KEEL_OK;
    size_t their_size = 0;
    TRY(stated_size(&their_size, theirs, type));
    for (size_t i = size; i < their_size; i++)
        if (((const unsigned char *)theirs)[i] != 0)
            return FAIL(KEEL_E_ARGUMENT, "%s sets a member that this release lacks", type);
    memcpy(ours, theirs, min_size(size, their_size));
    return KEEL_OK;
}

keel_status struct_export(void *theirs, const void *ours, size_t size, const char *type)
{
    if (!theirs)
        return FAIL(KEEL_E_ARGUMENT, "the %s to fill in is null", type);
    size_t their_size = 0;
    TRY(stated_size(&their_size, theirs, type));
    memset(theirs, 0, their_size);
    size = min_size(size, their_size);
    memcpy(theirs, ours, size);
    memcpy(theirs, &size, sizeof size);
    return KEEL_OK;
}
