/* What a run of the model is given, and what it reports. */
#ifndef KEEL_TESTS_SUPPORT_MODEL_CONFIG_H
#define KEEL_TESTS_SUPPORT_MODEL_CONFIG_H

#include "diffs.h"
#include "domain.h"

#include <keel/runtime.h>

#define MODEL_MAX_WRITERS 4

/* A member left zero takes its default. */
struct model_config {
    uint64_t seed;
    keel_kind key;
    keel_kind val;
    unsigned time_dims;
    enum diff_kind diff;
    enum key_pattern pattern;
    unsigned steps;      /* Operations. Default 60. */
    unsigned batch_rows; /* The most updates in one push. Default 40. */
    unsigned workers;
    unsigned writers; /* Batchers whose parts are combined. Default 1. */
    bool shrink;      /* Tiny chunks, windows, slices, stages and files, drawn from the seed. */
    bool forgets;     /* It raises the key bound and drops ranges. */
    bool filters;     /* The spine has a filter, which rejects one pair in four. */
    bool deletes;     /* One DIFF_LAST in three is a delete marker. Other diffs have none. */
    bool strong_check;
    bool compact_encoding;
    bool scalar_kernels;
    /* A directory that is absent or empty, which the caller removes. The run then also publishes
     * and reopens. */
    const char *store;
    keel_byte_limit allowance;
    keel_byte_limit output_ceiling;
    unsigned compression;
    keel_byte_limit chunk_cache;
};

struct model_report {
    char message[1024]; /* On failure: the configuration, the step, and what differed. */
    /* What the run reached. */
    uint64_t operations;
    uint64_t updates;
    uint64_t rows_compared;
    uint64_t cursor_moves;
    uint64_t keys_found; /* By keel_cursor_find_key(). */
    uint64_t found_backwards;
    uint64_t rows_sent; /* Through the wire format. */
    uint64_t rows_through_arrow;
    uint64_t ranges_measured;
    uint64_t rescalings; /* That moved some keys and left some. */
    uint64_t matches;    /* Of joins. */
    uint64_t commits;
    uint64_t refused_commits;
    uint64_t refused_reads;
    uint64_t merger_views; /* Only views with rows in them count. */
    uint64_t merges;
    uint64_t chunks_moved;
    uint64_t outputs_spilled;
    uint64_t publications;
    uint64_t reopenings;
    uint64_t bounds_raised;
    uint64_t ranges_dropped;
    uint64_t drops_that_helped;  /* They met the limit on ranges that wait for a sweep. */
    uint64_t reads_past_ranges;  /* Of snapshots in which a dropped range waited for its sweep. */
    uint64_t ranges_recovered;   /* Dropped ranges that were published before their sweep. */
    uint64_t histories_filtered; /* Rejected pairs that were seen to have lost rows. */
    uint64_t markers_dropped;    /* Delete markers that were seen to be gone. */
    uint64_t dropped_updates;
    uint64_t fingerprint; /* Of the batches of every snapshot taken: their sizes and frontiers. */
};

#endif
