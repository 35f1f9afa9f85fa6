/* Output that is safe for a terminal and for a JSON parser, whatever bytes a store holds. */
#ifndef KEEL_RUNTIME_KEELCTL_PRINT_H
#define KEEL_RUNTIME_KEELCTL_PRINT_H

#include "spine/data/frontier.h"

#include <stdio.h>

/* In double quotes, with each byte outside printable ASCII as \xNN, or in JSON as \u00NN. */
void print_bytes(keel_datum bytes, bool json);

/* The same for a name or message, except that well-formed UTF-8 stays as it is. */
void print_text(const char *text, bool json);

/* Unquoted, with control characters escaped, and then a newline. */
void print_line(FILE *out, const char *prefix, const char *text);

/* `7` or `[7,2]`; in JSON always the latter. */
void print_time(const uint64_t *time, unsigned dims, bool json);
void print_frontier(struct frontier frontier, unsigned dims, bool json);

/* A line on standard error, if that is a terminal, redrawn ten times a second. */
struct progress {
    const char *doing;
    uint64_t total;
    uint64_t done;
    bool enabled;
    bool drawn;
    uint64_t next_ns;
};

struct progress progress_start(const char *doing, uint64_t total);
void progress_add(struct progress *progress, uint64_t done);
void progress_erase(struct progress *progress);

#endif
