/* The timed rounds of a WINDOW. The first half of each retracts the oldest rows, so it also says
 * what a read of the head must find, and where a key bound goes in its place. */
#include "harness.h"

#include <inttypes.h>

static uint64_t weigh_head(const struct round *round)
{
    const uint64_t *keys = round->keys;
    uint64_t sum = 0;
    for (size_t i = 0; i < round->count / 2; i++)
        sum += keys[i] ^ round->vals[i];
    return sum;
}

uint64_t *window_heads(const struct input *input)
{
    uint64_t *heads = allocate(input->rounds, sizeof *heads);
    for (size_t index = input->setup.preload / input->setup.round_size; index < input->rounds;
         index++) {
        struct round round = input_round(input, index);
        heads[index] = weigh_head(&round);
    }
    return heads;
}

static struct round additions(const struct round *round)
{
    size_t half = round->count / 2;
    return (struct round){.time = round->time,
                          .count = half,
                          .keys = (const uint64_t *)round->keys + half,
                          .vals = round->vals + half};
}

void window_slide(struct session *session, size_t index)
{
    const struct engine *engine = session->engine;
    const struct setup *setup = &session->input.setup;
    struct round round = input_round(&session->input, index);
    size_t half = round.count / 2;
    if (setup->read_head && engine->read_head(session->self, half) != session->heads[index])
        die("the head of the queue is wrong in round %" PRIu64, round.time);
    if (setup->key_bound) {
        const uint64_t *keys = round.keys;
        engine->raise_key_bound(session->self, keys[half - 1] + 1);
        round = additions(&round);
    }
    engine->insert(session->self, &round, true);
}
