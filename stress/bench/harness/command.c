#include "command.h"

#include <inttypes.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MAX_SCALE 100

static double parse_scale(const char *text)
{
    char *end;
    double scale = strtod(text, &end);
    if (*end || !(scale > 0 && scale <= MAX_SCALE))
        die("--scale takes a number above 0 and up to %d, not '%s'", MAX_SCALE, text);
    return scale;
}

static enum key_kind parse_keys(const char *text)
{
    static const char *const names[] = {[KEYS_HASHED] = "hashed",
                                        [KEYS_DENSE] = "dense",
                                        [KEYS_ASCENDING] = "ascending",
                                        [KEYS_CLUSTERED] = "clustered"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        if (strcmp(names[i], text) == 0)
            return (enum key_kind)i;
    die("--keys takes hashed, dense, ascending or clustered, not '%s'", text);
}

struct command command_parse(int argc, char **argv)
{
    struct command command = {.names = argv + 1, .scale = 1, .keys = KEYS_HASHED};
    for (int i = 1; i < argc; i++) {
        if (strcmp(argv[i], "--help") == 0)
            command.help = true;
        else if (strcmp(argv[i], "--scale") == 0)
            command.scale = parse_scale(++i < argc ? argv[i] : "");
        else if (strcmp(argv[i], "--keys") == 0)
            command.keys = parse_keys(++i < argc ? argv[i] : "");
        else
            command.names[command.count++] = argv[i];
    }
    return command;
}

void print_usage(const char *program, const char *rows)
{
    printf("usage: %s %s [--scale F] [--keys hashed|dense|ascending|clustered]\n", program, rows);
}

static void print_help(const char *name, const struct program *program)
{
    print_usage(name, "ROW...");
    printf("\nRows on one line may be named together:");
    if (program->engine)
        rows_list();
    for (size_t i = 0; i < program->own_count; i++)
        printf("\n  %s", program->own[i].name);
    if (program->live) {
        printf("\n\nThese take --keys:");
        live_list();
    }
    printf("\n");
}

static void print_optional(const char *name, double value)
{
    if (value > 0)
        printf(", \"%s\": %.9g", name, value);
}

void print_result(const char *name, const struct result *result)
{
    printf("{\"name\": \"%s\", \"value\": %.6g, \"unit\": \"%s\"", name, result->value,
           result->unit);
    print_optional("cpu", result->cpu);
    print_optional("baseline", result->baseline);
    print_optional("writer", result->writer);
    print_optional("rounds", result->rounds);
    printf(", \"checksum\": \"%016" PRIx64 "\"}\n", result->checksum);
}

static void run(struct result *results, const struct program *program,
                const struct command *command)
{
    const char *name = command->names[0];
    const struct live_setup *live = live_find(name);
    if (live && program->live && command->count == 1) {
        results[0] = live_run(program->live, live, command->scale, command->keys);
        return;
    }
    if (command->keys != KEYS_HASHED)
        die("--keys is for one row on a live spine; --help lists them");
    for (size_t i = 0; i < program->own_count; i++) {
        if (command->count == 1 && strcmp(program->own[i].name, name) == 0) {
            results[0] = program->own[i].run(command->scale);
            return;
        }
    }
    if (!program->engine)
        die("%s is no row, or must run alone; --help lists the rows", name);
    rows_run(results, program->engine, command->names, command->count, command->scale);
}

int harness_main(int argc, char **argv, const struct program *program)
{
    struct command command = command_parse(argc, argv);
    if (command.help) {
        print_help(argv[0], program);
        return EXIT_SUCCESS;
    }
    if (command.count == 0)
        die("name a row; --help lists them");
    struct result *results = allocate(command.count, sizeof *results);
    run(results, program, &command);
    for (size_t i = 0; i < command.count; i++)
        print_result(command.names[i], &results[i]);
    free(results);
    return EXIT_SUCCESS;
}
