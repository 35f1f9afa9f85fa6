/* Seeded random runs of one spine against a naive model.
 *
 * A run pushes, seals, inserts, commits, moves holds, pays fuel, forgets and keeps old snapshots,
 * and compares every kind of read with what a list of all the updates says. With no workers a seed
 * replays exactly.
 *
 * It uses whichever allocator and pause hook the seam has. With `shrink` it sets the seam's limits
 * for its duration, so no other runtime may be open meanwhile. */
#ifndef KEEL_TESTS_MODEL_H
#define KEEL_TESTS_MODEL_H

#include "model_config.h"

/* The number of valid combinations of key, value, time and diff kind. */
size_t model_shapes(void);

/* Combination `shape`, modulo their number, with the pattern, writers and options drawn from
 * `seed`. It shrinks, and has no workers and no store. */
struct model_config model_config_for(size_t shape, uint64_t seed);

/* Whether Keel agreed with the model throughout. Frees all that it opened either way. */
bool model_run(struct model_report *report, const struct model_config *config);

#endif
