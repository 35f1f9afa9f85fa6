/* Compressible text, such as a host's events: JSON with numbers, a few choices and some words. */
#ifndef BENCH_RECORDS_H
#define BENCH_RECORDS_H

#include "live_input.h"

/* A spell_fn. It writes from MIN_VAL_TEXT to MAX_VAL_TEXT bytes. */
size_t write_record(char *text, uint64_t seed);

#endif
