#include "support.h"

#include <stdio.h>
#include <stdlib.h>

void must(keel_status status)
{
    if (status != KEEL_OK) {
        fprintf(stderr, "keel-load: %s\n", keel_error_message());
        _Exit(1);
    }
}

pthread_t start_thread(void *(*run)(void *context), void *context)
{
    pthread_t thread;
    if (pthread_create(&thread, NULL, run, context) != 0) {
        fputs("keel-load: cannot start so many threads\n", stderr);
        _Exit(1);
    }
    return thread;
}

unsigned number(const char *text, unsigned most)
{
    char *end = NULL;
    unsigned long value = strtoul(text, &end, 10);
    return *end == '\0' && value <= most ? (unsigned)value : 0;
}
