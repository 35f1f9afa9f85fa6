/* The rows on a live spine: each round is joined with what came before it, and then inserted.
 *
 * peer/src/live.rs mirrors `live_engine` and the sums, and the setup and round of live_input.h. */
#ifndef BENCH_LIVE_H
#define BENCH_LIVE_H

#include "live_input.h"

/* What is measured. A failure ends the process through die().
 *
 * Both sums wrap, and are linear in the diffs, so they do not depend on how far the rows have been
 * consolidated. In them a text stands for its fold_text(). */
struct live_engine {
    void *(*open)(const struct live_setup *setup);
    /* The sum of weigh_match() over every match of the round's probes. */
    uint64_t (*probe)(void *self, const struct live_round *round);
    /* Makes the round's updates, and moves both frontiers past them. */
    void (*insert)(void *self, const struct live_round *round);
    /* The sum of weigh_row() over all that it holds. */
    uint64_t (*contents)(void *self);
    void (*close)(void *self);
};

/* `probe` is the index of the probe in its round. */
static inline uint64_t weigh_match(size_t probe, uint64_t val, int64_t diff)
{
    return (2 * probe + 1) * val * (uint64_t)diff;
}

static inline uint64_t weigh_row(uint64_t key, uint64_t val, int64_t diff)
{
    return (key ^ val) * (uint64_t)diff;
}

/* Reads every byte of a text, which has at least 8. */
uint64_t fold_text(const void *data, size_t size);

/* The answers to each timed round's probes, and then to the last round's again, for the caller to
 * free. `*contents` is what an engine must hold at the end. */
uint64_t *live_answers(uint64_t *contents, const struct live_input *input);

/* NULL if no live row has this name. */
const struct live_setup *live_find(const char *name);
void live_list(void);

/* Times a row. Dies unless each round's matches, and the contents at the end, are right. */
struct result live_run(const struct live_engine *engine, const struct live_setup *setup,
                       double scale, enum key_kind kind);

/* The timed part of live_run(). It is a function of its own so that profilers can select it. */
struct live_session;
void live_timed_rounds(struct live_session *session);

#endif
