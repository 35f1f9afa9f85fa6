/* The inputs of a merge stream: ranges of runs, and which of their times to take. */
#ifndef KEEL_SPINE_STREAM_SOURCE_H
#define KEEL_SPINE_STREAM_SOURCE_H

#include "spine/batch/batch.h"
#include "spine/batch/tombstones.h"

/* Which rows to read, judged by their stored times, and how far to advance them. */
struct selection {
    keel_time floor;
    bool up_to_floor;     /* Only times <= `floor`: the contents as of that time. */
    struct frontier from; /* For sources with `clip_from`, only times beyond this. */
    struct frontier to;   /* For sources with `clip_to`, only times not beyond this. */
};

/* Sources come oldest first. Their ranges hold whole pairs. */
struct source {
    const struct run *run;
    struct position at;
    struct position end;
    uint32_t epoch; /* See struct part; here it counts across batches. */
    bool clip_from;
    bool clip_to;
    /* The merge stream's own. */
    struct position stop;
    struct pair head;
    float last_share; /* Of a window, once those have come out small; or 0. */
    uint64_t fetched; /* Rows of the run that are read or prefetched. */
};

/* Whether every time from `earliest` to `latest` is selected. */
static inline bool selection_takes(const struct selection *selection, const struct source *source,
                                   const keel_time *earliest, const keel_time *latest)
{
    return (!selection->up_to_floor || time_at_most(latest, &selection->floor)) &&
           (!source->clip_from || time_beyond(earliest, selection->from)) &&
           (!source->clip_to || !time_beyond(latest, selection->to));
}

static inline struct source source_of(const struct run *run, uint32_t epoch)
{
    return (struct source){.run = run, .end = run_end(run), .epoch = epoch};
}

static inline struct run_range source_range(const struct source *source)
{
    return (struct run_range){source->at, source->end};
}

/* Where the source's rows end in one of its chunks. */
static inline uint32_t source_end_row(const struct source *source, uint32_t chunk)
{
    return chunk == source->end.chunk ? source->end.row : source->run->entries[chunk].rows;
}

static inline uint64_t source_rows(const struct source *source, struct position end)
{
    return run_rows_before(source->run, end) - run_rows_before(source->run, source->at);
}

/* Adds to `parts[0..*count)` a source for each range of this one that no tombstone hides. */
keel_status source_split(struct source *parts, size_t *count, const struct source *source,
                         const struct tombstones *tombstones, const keel_batch *batch);

#endif
