/* The operations on a shared spine that read backwards, measure it, or carry a round through bytes
 * or Arrow. They keep the rules of operations.h. */
#ifndef KEEL_STRESS_EXCHANGE_H
#define KEEL_STRESS_EXCHANGE_H

#include "stress/harness/operations.h"

/* Does one of them. */
void op_exchange(struct client *client, struct shared_spine *shared);

#endif
