#include "runtime/keelctl/keelctl.h"
#include "runtime/keelctl/print.h"

#include <errno.h>
#include <getopt.h>
#include <stdlib.h>

enum {
    EXIT_DAMAGED = 1,
    EXIT_TROUBLE = 2,
};

static const char help[] =
    "Usage: keelctl stat    [OPTION...] STORE\n"
    "       keelctl verify  [OPTION...] STORE\n"
    "       keelctl dump    [OPTION...] STORE [SPINE]\n"
    "       keelctl backup  [OPTION...] STORE NEW\n"
    "       keelctl restore [OPTION...] BACKUP NEW\n"
    "       keelctl salvage [OPTION...] STORE NEW\n"
    "\n"
    "Reads a Keel store, even while its host runs, and changes nothing in it. NEW must be\n"
    "absent or an empty directory.\n"
    "\n"
    "  stat     Shows the kept publications, with their spines, batches and bytes, and\n"
    "           the files that recovery has set aside or is about to.\n"
    "  verify   Checks the catalog, and every published checksum, diff sum and row order.\n"
    "  dump     Prints a spine's updates as key, value, time and diff, with tabs between and\n"
    "           bytes escaped. SPINE may be left out if there is only one.\n"
    "  backup   Makes NEW a store with the same publications, by hard links where it can.\n"
    "  restore  Checks every row of BACKUP, and then does the same.\n"
    "  salvage  Copies what is sound of one publication to NEW, and lists what is not.\n"
    "\n"
    "  -p, --publication ID   Only this publication. By default dump and salvage take the last,\n"
    "                         and the others take all.\n"
    "  -c, --copy             Has backup and restore copy every file, and link none.\n"
    "  -j, --json             Prints one JSON object, or with dump, one for each update.\n"
    "  -h, --help             Prints this.\n"
    "\n"
    "The exit status is 1 if the store is damaged, and 2 after any other error.\n";

static const struct command {
    const char *name;
    keel_status (*run)(struct inspection *inspection);
    int least_operands;
    int most_operands;
    bool links;
} commands[] = {
    {"stat", run_stat, 1, 1, false},      {"verify", run_verify, 1, 1, false},
    {"dump", run_dump, 1, 2, false},      {"backup", run_backup, 2, 2, true},
    {"restore", run_restore, 2, 2, true}, {"salvage", run_salvage, 2, 2, false},
};

static keel_status parse_options(struct inspection *inspection, bool *wants_help, int argc,
                                 char **argv)
{
    static const struct option options[] = {{"publication", required_argument, NULL, 'p'},
                                            {"copy", no_argument, NULL, 'c'},
                                            {"json", no_argument, NULL, 'j'},
                                            {"help", no_argument, NULL, 'h'},
                                            {0}};
    for (int option; (option = getopt_long(argc, argv, ":p:cjh", options, NULL)) != -1;) {
        if (option == '?' && optopt != 0 && !strchr("cjh", optopt))
            return FAIL(KEEL_E_ARGUMENT, "the option '-%c' is unknown", optopt);
        if (option == '?' || option == ':')
            return FAIL(KEEL_E_ARGUMENT, "the option '%.100s' %s", argv[optind - 1],
                        option == '?' ? "is unknown" : "needs a value");
        inspection->json |= option == 'j';
        inspection->always_copy |= option == 'c';
        *wants_help |= option == 'h';
        if (option != 'p')
            continue;
        errno = 0;
        inspection->publication = strtoull(optarg, NULL, 10);
        if (optarg[strspn(optarg, "0123456789")] || errno || inspection->publication == 0)
            return FAIL(KEEL_E_ARGUMENT, "'%.100s' is not the id of a publication", optarg);
    }
    return KEEL_OK;
}

static keel_status parse_operands(const struct command **command, struct inspection *inspection,
                                  int count, char **words)
{
    if (count == 0)
        return FAIL(KEEL_E_ARGUMENT, "give a command");
    for (size_t i = 0; i < COUNT_OF(commands); i++)
        if (strcmp(words[0], commands[i].name) == 0)
            *command = &commands[i];
    if (!*command)
        return FAIL(KEEL_E_ARGUMENT, "'%.100s' is not a command", words[0]);
    if (count == 1)
        return FAIL(KEEL_E_ARGUMENT, "%s needs the directory of a store", words[0]);
    if (count - 1 < (*command)->least_operands)
        return FAIL(KEEL_E_ARGUMENT, "%s needs a directory for the new store", words[0]);
    if (inspection->always_copy && !(*command)->links)
        return FAIL(KEEL_E_ARGUMENT, "%s has no use for --copy", words[0]);
    if (count - 1 > (*command)->most_operands)
        return FAIL(KEEL_E_ARGUMENT, "%s has no use for '%.100s'", words[0], words[count - 1]);
    inspection->path = words[1];
    inspection->operand = count > 2 ? words[2] : NULL;
    return KEEL_OK;
}

static keel_status run(struct inspection *inspection, int argc, char **argv)
{
    bool wants_help = false;
    TRY(parse_options(inspection, &wants_help, argc, argv));
    if (wants_help) {
        fputs(help, stdout);
        return KEEL_OK;
    }
    const struct command *command = NULL;
    TRY(parse_operands(&command, inspection, argc - optind, argv + optind));
    inspection->salvages = command->run == run_salvage;
    TRY(inspection_open(inspection));
    return command->run(inspection);
}

int main(int argc, char **argv)
{
    struct inspection inspection = {0};
    keel_status status = run(&inspection, argc, argv);
    if (status != KEEL_OK && inspection.json) {
        fputs("{\"ok\":false,\"errors\":[", stdout);
        print_text(keel_error_message(), true);
        fputs("]}\n", stdout);
    }
    if ((fflush(stdout) != 0 || ferror(stdout)) && status == KEEL_OK)
        status = FAIL(KEEL_E_IO, "cannot write the output: %s", strerror(errno));
    if (status != KEEL_OK)
        print_line(stderr, "keelctl: ", keel_error_message());
    if (status == KEEL_E_ARGUMENT)
        fputs("Try `keelctl --help`.\n", stderr);
    inspection_close(&inspection);
    if (status == KEEL_E_CORRUPT || inspection.faults)
        return EXIT_DAMAGED;
    return status == KEEL_OK ? EXIT_SUCCESS : EXIT_TROUBLE;
}
