#include "runtime/keelctl/print.h"

#include "alloc/util.h"

#include <inttypes.h>
#include <unistd.h>

enum {
    REDRAW_NS = 100000000
};

static bool printable(unsigned char byte)
{
    return byte >= ' ' && byte <= '~';
}

static void print_byte(unsigned char byte, bool json)
{
    if (byte == '"' || byte == '\\')
        putchar_unlocked('\\');
    if (printable(byte))
        putchar_unlocked(byte);
    else
        printf(json ? "\\u%04x" : "\\x%02x", byte);
}

void print_bytes(keel_datum bytes, bool json)
{
    putchar('"');
    for (size_t i = 0; i < bytes.size; i++)
        print_byte(((const unsigned char *)bytes.data)[i], json);
    putchar('"');
}

/* The length of the well-formed UTF-8 sequence at `text`, or 0 if it is ASCII or a control. */
static size_t sequence_length(const unsigned char *text)
{
    static const uint32_t least[] = {[2] = 0xa0, [3] = 0x800, [4] = 0x10000};
    size_t length = text[0] >= 0xf0 ? 4 : text[0] >= 0xe0 ? 3 : 2;
    if (text[0] < 0xc0 || text[0] > 0xf4)
        return 0;
    uint32_t point = text[0] & (0x7fU >> length);
    for (size_t i = 1; i < length; i++) {
        if ((text[i] & 0xc0) != 0x80)
            return 0;
        point = point << 6 | (text[i] & 0x3fU);
    }
    bool surrogate = point >= 0xd800 && point <= 0xdfff;
    return point >= least[length] && point <= 0x10ffff && !surrogate ? length : 0;
}

void print_text(const char *text, bool json)
{
    putchar('"');
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = sequence_length(next);
        if (length)
            fwrite(next, 1, length, stdout);
        else
            print_byte(*next, json);
        next += max_size(length, 1);
    }
    putchar('"');
}

void print_line(FILE *out, const char *prefix, const char *text)
{
    fputs(prefix, out);
    for (const unsigned char *next = (const unsigned char *)text; *next;) {
        size_t length = printable(*next) ? 1 : sequence_length(next);
        if (length)
            fwrite(next, 1, length, out);
        else
            fprintf(out, "\\x%02x", *next);
        next += max_size(length, 1);
    }
    fputc('\n', out);
}

void print_time(const uint64_t *time, unsigned dims, bool json)
{
    bool bracket = json || dims > 1;
    for (unsigned dim = 0; dim < dims; dim++)
        printf("%s%" PRIu64, dim ? "," : bracket ? "[" : "", time[dim]);
    if (bracket)
        putchar(']');
}

void print_frontier(struct frontier frontier, unsigned dims, bool json)
{
    putchar(json ? '[' : '{');
    for (size_t i = 0; i < frontier.count; i++) {
        if (i > 0)
            putchar(',');
        print_time(frontier.times[i].at, (unsigned)min_size(dims, KEEL_MAX_TIME_DIMS), json);
    }
    putchar(json ? ']' : '}');
}

struct progress progress_start(const char *doing, uint64_t total)
{
    return (struct progress){doing, total, .enabled = isatty(STDERR_FILENO)};
}

void progress_add(struct progress *progress, uint64_t done)
{
    progress->done += done;
    if (!progress->enabled || clock_ns() < progress->next_ns)
        return;
    progress->next_ns = clock_ns() + REDRAW_NS;
    progress->drawn = true;
    fprintf(stderr, "\r%s: %" PRIu64 " of %" PRIu64 " updates", progress->doing, progress->done,
            progress->total);
}

void progress_erase(struct progress *progress)
{
    if (progress->drawn)
        fputs("\r\033[K", stderr);
    progress->drawn = false;
}
