/* Runs one suite. stress/run builds this program, and gives it a scratch directory. */
#include "stress/harness/suite.h"
#include "tests/support/planted.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static const struct {
    const char *name;
    void (*run)(void);
} suites[] = {
    {"model", suite_model},   {"torture", suite_torture}, {"freeze", suite_freeze},
    {"leases", suite_leases}, {"frames", suite_frames},   {"accounting", suite_accounting},
    {"oom", suite_oom},       {"iofault", suite_iofault}, {"crash", suite_crash},
    {"costs", suite_costs},   {"soak", suite_soak},
};

static bool parse_number(uint64_t *number, const char *text, uint64_t least, uint64_t most)
{
    char *end = NULL;
    errno = 0;
    *number = strtoull(text, &end, 10);
    return *text >= '0' && *text <= '9' && !*end && !errno && *number >= least && *number <= most;
}

static bool plant(const char *name)
{
    options.planted_lock = strcmp(name, "hidden-lock") == 0;
    return options.planted_lock || plant_bug_named(name);
}

static bool parse_option(const char *name, const char *value)
{
    if (strcmp(name, "--seconds") == 0)
        return parse_number(&options.seconds, value, 0, UINT32_MAX);
    if (strcmp(name, "--seed") == 0)
        return parse_number(&options.seed, value, 0, UINT64_MAX);
    if (strcmp(name, "--threads") == 0)
        return parse_number(&options.threads, value, 2, MAX_THREADS);
    if (strcmp(name, "--plant") == 0)
        return plant(value);
    if (strcmp(name, "--samples") != 0)
        return false;
    options.samples = value;
    return true;
}

int main(int count, char **arguments)
{
    bool valid = count >= 3 && count % 2 == 1;
    for (int i = 3; valid && i < count; i += 2)
        valid = parse_option(arguments[i], arguments[i + 1]);
    for (size_t i = 0; valid && i < LENGTH(suites); i++) {
        if (strcmp(arguments[1], suites[i].name) != 0)
            continue;
        options.scratch = arguments[2];
        suites[i].run();
        tallies_print();
        return 0;
    }
    fprintf(stderr,
            "usage: keel-stress SUITE SCRATCH_DIRECTORY [--seconds N] [--seed N] "
            "[--threads 2..%d] [--samples FILE] [--plant BUG]\n",
            MAX_THREADS);
    return 2;
}
