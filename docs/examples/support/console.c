#include "console.h"

#include <errno.h>
#include <getopt.h>
#include <inttypes.h>
#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

#include "message.h"

#define EXIT_USAGE 2
#define PROGRESS_SECONDS 0.1
#define MAX_ROW_BYTES 64

static const char usage[] =
    "Usage: triangles [FILE] [--step SECONDS] [--window STEPS] [--threads N] [--workers N]\n"
    "                 [--store DIR]\n"
    "\n"
    "Prints STEP, EDGES and TRIANGLES for a sliding window over FILE, whose lines are\n"
    "'src dst [...] time', in any order. A header may name other columns for src, dst and\n"
    "time. A FILE of - is standard input. With no FILE it generates a stream.\n"
    "\n"
    "  --step SECONDS  a line belongs to step floor(time / SECONDS); default 86400\n"
    "  --window STEPS  the graph holds the lines of this many steps; default 7\n"
    "  --threads N     threads that read the graph; default 2\n"
    "  --workers N     threads that merge it; default 1, and with 0 the inserts do\n"
    "  --store DIR     publish to DIR on the way, and resume from it after a crash\n";

static bool progress_wanted, progress_shown, rows_share_screen;
static double progress_due;
static size_t unflushed_bytes;

double seconds_now(void)
{
    struct timespec now;
    clock_gettime(CLOCK_MONOTONIC, &now);
    return (double)now.tv_sec + (double)now.tv_nsec / 1e9;
}

static void erase_progress(void)
{
    if (progress_shown)
        fputs("\r\033[K", stderr);
    progress_shown = false;
}

void show_progress(const char *unit, uint64_t done, uint64_t total)
{
    if (!progress_wanted || (progress_shown && seconds_now() < progress_due))
        return;
    if (total > 0)
        fprintf(stderr, "\r%s %" PRIu64 " of %" PRIu64 "\033[K", unit, done, total);
    else
        fprintf(stderr, "\r%s %" PRIu64 "\033[K", unit, done);
    progress_shown = true;
    progress_due = seconds_now() + PROGRESS_SECONDS;
}

__attribute__((format(printf, 1, 0))) static void say(const char *format, va_list arguments)
{
    char text[MAX_MESSAGE_BYTES];
    vsnprintf(text, sizeof text, format, arguments);
    erase_progress();
    print_message(text);
}

void warn_user(const char *format, ...)
{
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
}

void die(const char *format, ...)
{
    fflush(stdout);
    va_list arguments;
    va_start(arguments, format);
    say(format, arguments);
    va_end(arguments);
    _Exit(EXIT_FAILURE);
}

void flush_rows(void)
{
    if (fflush(stdout) != 0 || ferror(stdout))
        die("cannot write the output: %s", strerror(errno));
    unflushed_bytes = 0;
}

/* Each write is of whole rows and is atomic on a pipe, so a kill leaves no half row. */
void print_row(int64_t step, int64_t edges, int64_t triangles)
{
    if (rows_share_screen)
        erase_progress();
    int bytes = printf("%" PRId64 "\t%" PRId64 "\t%" PRId64 "\n", step, edges, triangles);
    unflushed_bytes += (size_t)bytes;
    if (bytes < 0 || unflushed_bytes > PIPE_BUF - MAX_ROW_BYTES)
        flush_rows();
}

void print_summary(const struct summary *summary)
{
    flush_rows();
    erase_progress();
    if (summary->steps_before > 0)
        fprintf(stderr, "resumed after %" PRIu64 " published steps\n", summary->steps_before);
    fprintf(stderr, "%" PRIu64 " lines over %" PRIu64 " steps in %.2f s: %.0f lines/s\n",
            summary->lines, summary->steps, summary->seconds,
            summary->lines ? (double)summary->lines / summary->seconds : 0);
    fprintf(stderr, "peak memory: %.1f KiB in batches, %.1f KiB in mergers\n",
            (double)summary->batch_bytes / 1024, (double)summary->merger_bytes / 1024);
}

static uint64_t count_option(const char *name, const char *text, uint64_t least, uint64_t most)
{
    uint64_t value = 0;
    if (parse_unsigned(&value, text) != PARSED_EXACTLY || value < least || value > most) {
        warn_user("%s takes a whole number from %" PRIu64 " to %" PRIu64 ", not '%s'", name, least,
                  most, text);
        exit(EXIT_USAGE);
    }
    return value;
}

static decimal step_option(const char *text)
{
    decimal step = 0;
    if (parse_decimal(&step, text) != PARSED_EXACTLY || step <= 0) {
        warn_user("--step takes seconds above 0 and below 1e20, to at most 18 places, not '%s'",
                  text);
        exit(EXIT_USAGE);
    }
    return step;
}

struct options parse_options(int argc, char **argv)
{
    static const struct option known[] = {{"step", required_argument, NULL, 's'},
                                          {"window", required_argument, NULL, 'w'},
                                          {"threads", required_argument, NULL, 't'},
                                          {"workers", required_argument, NULL, 'm'},
                                          {"store", required_argument, NULL, 'd'},
                                          {"help", no_argument, NULL, 'h'},
                                          {NULL, 0, NULL, 0}};
    struct options options = {.step = 86400 * DECIMAL_ONE, .window = 7, .threads = 2, .workers = 1};
    progress_wanted = isatty(STDERR_FILENO);
    rows_share_screen = isatty(STDOUT_FILENO);

    for (int option; (option = getopt_long(argc, argv, ":h", known, NULL)) != -1;) {
        switch (option) {
        case 's':
            options.step = step_option(optarg);
            break;
        case 'w':
            options.window = count_option("--window", optarg, 1, UINT64_MAX);
            break;
        case 't':
            options.threads = (unsigned)count_option("--threads", optarg, 1, MAX_THREADS);
            break;
        case 'm':
            options.workers = (unsigned)count_option("--workers", optarg, 0, MAX_THREADS);
            break;
        case 'd':
            options.store = optarg;
            break;
        case 'h':
            fputs(usage, stdout);
            exit(EXIT_SUCCESS);
        default:
            if (option == ':')
                warn_user("%s needs a value", argv[optind - 1]);
            else if (optopt != 0 && optopt != 'h')
                warn_user("there is no option -%c", optopt);
            else
                warn_user("'%s' is an unknown or ambiguous option", argv[optind - 1]);
            fputs(usage, stderr);
            exit(EXIT_USAGE);
        }
    }
    if (argc - optind > 1) {
        warn_user("give one FILE, not both '%s' and '%s'", argv[optind], argv[optind + 1]);
        exit(EXIT_USAGE);
    }
    options.file = argv[optind];
    return options;
}
