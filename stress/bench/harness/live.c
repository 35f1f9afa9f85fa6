#include "live.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define MILLION ((size_t)1000000)
#define FANOUT .keys = MILLION / 2, .updates = 4 * MILLION, .round_size = 1000
#define MILLION_ROWS .keys = MILLION / 4, .preload = MILLION

static const struct live_setup setups[] = {
    {"live-unique", LIVE_DISTINCT, READ_LOOKUP, .updates = 5 * MILLION, .round_size = 1000},
    {"live-fanout", LIVE_GROWING, READ_LOOKUP, FANOUT},
    {"live-cursor", LIVE_GROWING, READ_CURSOR, FANOUT},
    {"live-join", LIVE_GROWING, READ_JOIN, FANOUT},
    {"live-skewed", LIVE_SKEWED, READ_JOIN, .preload = 2 * MILLION, .updates = 4 * MILLION,
     .round_size = 1000},
    {"live-wide", LIVE_GROWING, READ_JOIN, .keys = MILLION / 4, .updates = MILLION,
     .round_size = 1000, .text = true},
    {"live-window", LIVE_WINDOW, READ_JOIN, MILLION_ROWS, .updates = 4 * MILLION,
     .round_size = 1000},
    {"live-round-10", LIVE_GROWING, READ_JOIN, MILLION_ROWS, .updates = MILLION / 2,
     .round_size = 10},
    {"live-round-1", LIVE_GROWING, READ_JOIN, MILLION_ROWS, .updates = MILLION / 5,
     .round_size = 1},
    {"insert-round-1", LIVE_GROWING, READ_NOTHING, MILLION_ROWS, .updates = MILLION / 5,
     .round_size = 1},
};

struct live_session {
    const struct live_engine *engine;
    void *self;
    struct live_input input;
    uint64_t time;
    size_t rounds; /* Those that are timed. */
    uint64_t *answers;
    uint64_t contents;
};

const struct live_setup *live_find(const char *name)
{
    for (size_t i = 0; i < COUNT_OF(setups); i++)
        if (strcmp(setups[i].name, name) == 0)
            return &setups[i];
    return NULL;
}

void live_list(void)
{
    for (size_t i = 0; i < COUNT_OF(setups); i++)
        printf("\n  %s", setups[i].name);
}

uint64_t fold_text(const void *data, size_t size)
{
    const char *bytes = data;
    uint64_t fold = size, word;
    if (size < sizeof word)
        die("read a text of %zu bytes, which no input has", size);
    for (size_t offset = 0; offset + sizeof word < size; offset += sizeof word) {
        memcpy(&word, bytes + offset, sizeof word);
        fold = (fold << 5 | fold >> 59) + word;
    }
    memcpy(&word, bytes + size - sizeof word, sizeof word);
    return fold ^ word;
}

static uint64_t integer_at(struct column column, size_t index)
{
    return column.texts ? fold_text(column.texts[index].data, column.texts[index].size)
                        : column.integers[index];
}

/* `totals` has the sum of val * diff for each id. */
static uint64_t answer_to(const struct live_input *input, const uint64_t *totals, size_t first)
{
    uint64_t sum = 0;
    for (size_t probe = 0; probe < input->setup.round_size; probe++)
        sum += weigh_match(probe, totals[input->probe_ids[first + probe]], 1);
    return sum;
}

uint64_t *live_answers(uint64_t *contents, const struct live_input *input)
{
    size_t preload = input->setup.preload, round_size = input->setup.round_size;
    uint64_t *totals = allocate(input->id_count, sizeof *totals);
    uint64_t *answers = allocate(input->setup.updates / round_size + 1, sizeof *answers);
    uint64_t *answer = answers;
    *contents = 0;
    for (size_t index = 0; index < input->count; index++) {
        if (index >= preload && (index - preload) % round_size == 0)
            *answer++ = answer_to(input, totals, index);
        uint64_t val = integer_at(input->vals, index);
        int64_t diff = input->diffs ? input->diffs[index] : 1;
        totals[input->ids[index]] += val * (uint64_t)diff;
        *contents += weigh_row(integer_at(input->keys, index), val, diff);
    }
    *answer = answer_to(input, totals, input->count - round_size);
    free(totals);
    return answers;
}

static void check_matches(struct live_session *session, const struct live_round *round, size_t nth)
{
    if (session->input.setup.read != READ_NOTHING &&
        session->engine->probe(session->self, round) != session->answers[nth])
        die("the matches after %zu of %zu timed rounds are wrong", nth, session->rounds);
}

__attribute__((noinline)) void live_timed_rounds(struct live_session *session)
{
    const struct live_input *input = &session->input;
    size_t size = input->setup.round_size;
    for (size_t nth = 0; nth < session->rounds; nth++) {
        struct live_round round =
            live_input_round(input, session->time++, input->setup.preload + nth * size, size);
        check_matches(session, &round, nth);
        session->engine->insert(session->self, &round);
    }
}

/* The last round is probed again, so that even a row of distinct keys must find something. */
static void check_end(struct live_session *session)
{
    const struct live_input *input = &session->input;
    size_t size = input->setup.round_size;
    struct live_round again = live_input_round(input, session->time, input->count - size, size);
    check_matches(session, &again, session->rounds);
    if (session->engine->contents(session->self) != session->contents)
        die("the rows read back differ from the input");
}

struct result live_run(const struct live_engine *engine, const struct live_setup *setup,
                       double scale, enum key_kind kind)
{
    struct live_session session = {.engine = engine};
    struct live_input *input = &session.input;
    live_input_make(input, setup, scale, kind);
    session.rounds = input->setup.updates / setup->round_size;
    session.answers = live_answers(&session.contents, input);
    session.self = engine->open(&input->setup);
    for (size_t first = 0; first < input->setup.preload; first += LIVE_ROUND_SIZE) {
        struct live_round round = live_input_round(input, session.time++, first, LIVE_ROUND_SIZE);
        engine->insert(session.self, &round);
    }

    uint64_t start = cpu_ns();
    live_timed_rounds(&session);
    double value = (double)(cpu_ns() - start) / (double)input->setup.updates;

    check_end(&session);
    uint64_t checksum = session.contents;
    for (size_t nth = 0; nth <= session.rounds; nth++)
        checksum = random_at(0, checksum) + session.answers[nth];
    engine->close(session.self);
    free(session.answers);
    live_input_free(input);
    return (struct result){value, "ns/update", checksum, .rounds = (double)session.rounds};
}
