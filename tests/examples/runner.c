#include "tests/examples/runner.h"

#include "tests/support/heap.h"
#include "tests/support/rng.h"

#include <fcntl.h>
#include <ftw.h>
#include <inttypes.h>
#include <limits.h>
#include <spawn.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

#define MAX_WORDS 16
#define MAX_NODES 64

static char scratch[PATH_MAX];
static char *last_out, *last_err;

int scratch_enter(void **state)
{
    (void)state;
    const char *parent = getenv("TMPDIR");
    snprintf(scratch, sizeof scratch, "%s/keel-example-XXXXXX", parent ? parent : "/tmp");
    return mkdtemp(scratch) ? chdir(scratch) : -1;
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *walk)
{
    (void)status, (void)type, (void)walk;
    return remove(path);
}

int scratch_leave(void **state)
{
    (void)state;
    return nftw(scratch, remove_entry, 8, FTW_DEPTH | FTW_PHYS);
}

pid_t example_start(const char *command, int out, int err)
{
    char text[1024], program[PATH_MAX], *rest = text, *words[MAX_WORDS + 1] = {EMULATOR, program};
    snprintf(text, sizeof text, "%s", command);
    snprintf(program, sizeof program, "%s/%s", KEEL_BIN_DIR, strsep(&rest, " "));
    for (size_t count = 2; rest && count < MAX_WORDS; count++)
        words[count] = strsep(&rest, " ");
    char **arguments = *EMULATOR ? words : words + 1;

    pid_t process = 0;
    posix_spawn_file_actions_t actions;
    posix_spawn_file_actions_init(&actions);
    posix_spawn_file_actions_adddup2(&actions, out, STDOUT_FILENO);
    posix_spawn_file_actions_adddup2(&actions, err, STDERR_FILENO);
    assert_int_equal(posix_spawnp(&process, arguments[0], &actions, NULL, arguments, environ), 0);
    posix_spawn_file_actions_destroy(&actions);
    return process;
}

int example_wait(pid_t process)
{
    int status = 0;
    assert_int_equal(waitpid(process, &status, 0), process);
    return WIFEXITED(status) ? WEXITSTATUS(status) : 128 + WTERMSIG(status);
}

char *read_all(FILE *file)
{
    char *text = NULL;
    size_t size = 0, capacity = 0, got = 0;
    assert_non_null(file);
    do {
        text = heap_grow(text, &capacity, size + BUFSIZ, 1);
        got = fread(text + size, 1, BUFSIZ - 1, file);
        size += got;
    } while (got > 0);
    text[size] = '\0';
    fclose(file);
    return text;
}

struct outcome example_run(const char *format, ...)
{
    char command[1024];
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(command, sizeof command, format, arguments);
    va_end(arguments);

    int out = creat("stdout", 0600), err = creat("stderr", 0600);
    int status = example_wait(example_start(command, out, err));
    close(out);
    close(err);
    free(last_out);
    free(last_err);
    last_out = read_all(fopen("stdout", "r"));
    last_err = read_all(fopen("stderr", "r"));
    return (struct outcome){status, last_out, last_err};
}

void assert_printed(struct outcome outcome, const char *out)
{
    if (outcome.status != 0)
        fail_msg("status %d: %s", outcome.status, outcome.err);
    assert_string_equal(outcome.out, out);
}

void assert_refused(struct outcome outcome, const char *cause)
{
    if (outcome.status < 1 || outcome.status > 2 || !strstr(outcome.err, cause))
        fail_msg("wanted \"%s\", and got status %d: %s", cause, outcome.status, outcome.err);
    assert_string_equal(outcome.out, "");
}

void write_file(const char *path, const char *text)
{
    FILE *file = fopen(path, "w");
    assert_true(file && fputs(text, file) >= 0 && fclose(file) == 0);
}

struct message {
    unsigned from, to, step;
};

static void count_from_scratch(FILE *rows, const struct message *messages, size_t count,
                               unsigned step, unsigned window)
{
    uint64_t near[MAX_NODES] = {0};
    for (const struct message *m = messages; m < messages + count; m++) {
        if (m->from != m->to && m->step <= step && step - m->step < window) {
            near[m->from] |= UINT64_C(1) << m->to;
            near[m->to] |= UINT64_C(1) << m->from;
        }
    }
    int ends = 0, corners = 0;
    for (unsigned a = 0; a < MAX_NODES; a++) {
        ends += __builtin_popcountll(near[a]);
        for (unsigned b = 0; near[a] && b < a; b++)
            corners += near[a] >> b & 1 ? __builtin_popcountll(near[a] & near[b]) : 0;
    }
    fprintf(rows, "%u\t%d\t%d\n", step, ends / 2, corners / 3);
}

/* Spreads the nodes over all 64 bits, with 0 and UINT64_MAX among them. */
static uint64_t id_of(unsigned node)
{
    return node == 1 ? UINT64_MAX : rng_mix(node);
}

char *write_random_stream(const char *path, uint64_t seed, unsigned nodes, size_t lines,
                          unsigned steps, unsigned window)
{
    struct rng rng = {seed};
    struct message *messages = heap_zeroed(lines, sizeof *messages);
    FILE *file = fopen(path, "w");
    assert_non_null(file);
    for (size_t i = 0; i < lines; i++) {
        struct message *m = &messages[i];
        m->from = (unsigned)rng_below(&rng, nodes);
        m->to = (unsigned)rng_below(&rng, nodes);
        m->step = i < 2 ? (unsigned)i * (steps - 1) : (unsigned)rng_below(&rng, steps);
        fprintf(file, "%" PRIu64 " %" PRIu64 " %u.%zu\n", id_of(m->from), id_of(m->to), m->step, i);
    }
    assert_int_equal(fclose(file), 0);

    char *text = NULL;
    size_t size = 0;
    FILE *rows = open_memstream(&text, &size);
    for (unsigned step = 0; step < steps; step++)
        count_from_scratch(rows, messages, lines, step, window);
    fclose(rows);
    free(messages);
    return text;
}
