/* Failing with a message, and the checks that every public call begins with. */
#ifndef KEEL_ALLOC_ERROR_H
#define KEEL_ALLOC_ERROR_H

#include <keel/status.h>

enum {
    MESSAGE_BYTES = 1024
};

/* Sets this thread's message. The arguments may include keel_error_message(). */
__attribute__((cold, format(printf, 1, 2))) void error_set(const char *format, ...);

/* Leaves a message and evaluates to `status`. */
#define FAIL(status, ...) (error_set(__VA_ARGS__), (status))

/* Returns from the calling function unless `call` succeeds. */
#define TRY(call)                                                                                  \
    do {                                                                                           \
        keel_status tried_ = (call);                                                               \
        if (tried_ != KEEL_OK)                                                                     \
            return tried_;                                                                         \
    } while (0)

#define REQUIRE(argument)                                                                          \
    do {                                                                                           \
        if (!(argument))                                                                           \
            return FAIL(KEEL_E_ARGUMENT, "%s: `%s` is null", __func__, #argument);                 \
    } while (0)

/* Copy between a struct of ours and the host's version of it, which begins with its own size and
 * may be older or newer. A NULL `theirs` imports as all zero. */
keel_status struct_import(void *ours, size_t size, const void *theirs, const char *type);
keel_status struct_export(void *theirs, const void *ours, size_t size, const char *type);

#endif
