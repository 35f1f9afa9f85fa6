/* Feeds one input to one engine, under the clock. */
#include "harness.h"

#include <stdlib.h>

/* Odd, so that samples do not fall in step with merges, which come at powers of two. */
#define ROUNDS_PER_SAMPLE 25

void session_open(struct session *session, const struct engine *engine, const struct setup *setup,
                  double scale)
{
    *session = (struct session){.engine = engine};
    input_make(&session->input, setup, scale);
    session->round_ns = allocate(session->input.rounds, sizeof *session->round_ns);
    session->heads = setup->read_head ? window_heads(&session->input) : NULL;
    session->input_resident_bytes = status_bytes("VmRSS");
    session->self = engine->open(&session->input.setup, session->input.key_size);
}

static void insert(struct session *session, size_t index, bool follow)
{
    struct round round = input_round(&session->input, index);
    session->engine->insert(session->self, &round, follow);
}

void session_stage(struct session *session)
{
    for (size_t index = 0; index < session->input.rounds; index++)
        insert(session, index, false);
}

static void ingest(struct session *session, size_t first)
{
    const struct engine *engine = session->engine;
    bool sample = session->input.setup.pattern == CHURN && engine->updates_held;
    double held = 0;
    double samples = 0;
    uint64_t before = wall_ns();
    for (size_t index = first; index < session->input.rounds; index++) {
        if (session->input.setup.pattern == WINDOW)
            window_slide(session, index);
        else
            insert(session, index, true);
        if (sample && (index - first) % ROUNDS_PER_SAMPLE == 0) {
            held += (double)engine->updates_held(session->self);
            samples++;
        }
        uint64_t after = wall_ns();
        session->round_ns[index] = after - before;
        before = after;
    }
    engine->settle(session->self);
    session->mean_updates_held = samples > 0 ? held / samples : 0;
}

void session_load(struct session *session)
{
    const struct setup *setup = &session->input.setup;
    size_t preloaded = setup->round_size ? setup->preload / setup->round_size : 0;
    for (size_t index = 0; index < preloaded; index++)
        insert(session, index, true);
    if (!setup->round_size)
        session_stage(session);

    uint64_t cpu_start = cpu_ns();
    uint64_t wall_start = wall_ns();
    if (setup->round_size)
        ingest(session, preloaded);
    else
        session->engine->merge(session->self);
    session->wall_ns = (double)(wall_ns() - wall_start) / (double)setup->updates;
    session->cpu_ns = (double)(cpu_ns() - cpu_start) / (double)setup->updates;
    session->peak_resident_bytes = status_bytes("VmHWM") - session->input_resident_bytes;
}

uint64_t session_close(struct session *session)
{
    uint64_t expected = 0;
    for (size_t index = 0; index < session->input.rounds; index++) {
        struct round round = input_round(&session->input, index);
        expected += digest_of_round(&round);
    }
    digest_check(session->engine, session->self, expected);
    session->engine->close(session->self);
    input_free(&session->input);
    free(session->round_ns);
    free(session->heads);
    return expected;
}
