/* The `triangles` row. This file stands in for the example's console and file reader, so that
 * docs/examples/triangles.c is measured as it is, main() included. triangles_absl.cc is written
 * against the same calls.
 *
 * The clock runs from the end of stream_read() to print_summary(). The checksum covers every row
 * of output. */
#include <stdlib.h>
#include <string.h>

#include "../../docs/examples/support/console.h"
#include "../../docs/examples/support/stream.h"
#include "harness/command.h"

/* As in the stream that the example generates, but for the number of lines. */
#define LINES 2000000
#define STEPS 60
#define WINDOW 7
#define PEOPLE 64000
#define GROUP_SIZE 32

static struct command command;
static uint64_t started_ns, checksum;
static size_t lines;
static bool any_triangle;

struct options parse_options(int argc, char **argv)
{
    command = command_parse(argc, argv);
    if (command.help) {
        print_usage(argv[0], "[triangles]");
        exit(EXIT_SUCCESS);
    }
    if (command.count > 1 || (command.count == 1 && strcmp(command.names[0], "triangles") != 0))
        die("the only row is triangles");
    return (struct options){
        .file = "generated", .step = DECIMAL_ONE, .window = WINDOW, .threads = 1, .workers = 0};
}

/* Messages among people in small groups. One in eight leaves its group. */
struct stream stream_read(const char *path, decimal step)
{
    (void)path, (void)step;
    size_t count = scaled(LINES, command.scale, 1000);
    size_t people = scaled(PEOPLE, command.scale, GROUP_SIZE);
    uint64_t *names = keys_of_ids(people, command.keys);
    struct stream stream = {0};
    for (size_t i = 0; i < count; i++) {
        uint64_t src = random_at(0, 2 * i) % people, dst = random_at(0, 2 * i + 1) % people;
        if (i % 8 != 0)
            dst = src - src % GROUP_SIZE + dst % GROUP_SIZE;
        if (!stream_add(&stream,
                        (struct line){names[src], names[dst], (int64_t)(i * STEPS / count)}))
            die("the stream has too many steps");
    }
    free(names);
    lines = stream.count;
    started_ns = cpu_ns();
    return stream;
}

void print_row(int64_t step, int64_t edges, int64_t triangles)
{
    checksum = random_at(0, checksum + (uint64_t)step);
    checksum = random_at(0, checksum + (uint64_t)edges);
    checksum = random_at(0, checksum + (uint64_t)triangles);
    any_triangle |= triangles > 0;
}

void print_summary(const struct summary *summary)
{
    double value = (double)(cpu_ns() - started_ns) / (double)lines;
    if (summary->lines != lines || !any_triangle)
        die("the run left lines out, or found no triangle");
    print_result("triangles", &(struct result){value, "ns/edge", .checksum = checksum});
}

void flush_rows(void)
{
}

void show_progress(const char *unit, uint64_t done, uint64_t total)
{
    (void)unit, (void)done, (void)total;
}

double seconds_now(void)
{
    return (double)wall_ns() / 1e9;
}
