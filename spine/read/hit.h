/* A group of keys that is being probed for (probe.h), and the rows that were found. */
#ifndef KEEL_SPINE_READ_HIT_H
#define KEEL_SPINE_READ_HIT_H

#include "spine/batch/seek.h"
#include "spine/read/file_screen.h"

/* The rows of one key in one chunk. Until the last step, it is only a chunk that may have some. */
struct hit {
    const struct run_entry *entry;
    const struct column *image;
    struct row_range rows;
    uint32_t source;
    uint16_t key;  /* In the group. */
    uint16_t clue; /* What one step of probe.c leaves for the next. */
};

struct prober {
    const struct reading *reading;
    struct loans *loans; /* Its owner sweeps them, between groups. */
    uint32_t capacity;   /* Keys in a group. */
    uint32_t count;
    keel_datum *keys; /* The bytes of a key that was found are lent by its batch. */
    uint32_t *hashes;
    uint32_t *filter_bits;
    uint64_t *needles;
    struct passed_keys *passed; /* For each source, if the reading is `in_files`. */
    struct probe *probes;       /* In order of source, then key. */
    uint32_t *probe_counts;     /* For each source. */
    struct hit *hits;           /* In order of source, then key. */
    struct hit *hits_end;
    struct hit **pending; /* Those that take further steps. */
};

static inline uint32_t hit_rows(const struct hit *hit)
{
    return hit->rows.end - hit->rows.first;
}

static inline const struct source *hit_source(const struct prober *prober, const struct hit *hit)
{
    return &prober->reading->sources[hit->source];
}

/* The descriptor of a field after the key. */
static inline const struct column *hit_column(const struct hit *hit, unsigned field)
{
    return field == FIELD_VAL && hit->entry->resident ? &hit->entry->vals : &hit->image[field];
}

/* A cell of such a field, in a hit of `run`. */
static inline keel_datum hit_cell(const struct run *run, const struct hit *hit, unsigned field,
                                  uint32_t row)
{
    return run->varying >> field & 1 ? column_cell(hit->image, hit_column(hit, field), row)
                                     : datum_int(run_constant(run, field));
}

static inline keel_time hit_time(const struct shape *shape, const struct run *run,
                                 const struct hit *hit, uint32_t row)
{
    keel_time time = {{0}};
    for (unsigned field = FIELD_TIME; field < shape->first_diff; field++)
        time.at[field - FIELD_TIME] = hit_cell(run, hit, field, row).u64;
    return time;
}

static inline uint32_t hit_chunk(const struct prober *prober, const struct hit *hit)
{
    return (uint32_t)(hit->entry - hit_source(prober, hit)->run->entries);
}

/* Whether the key may have more rows in later chunks. */
static inline bool hit_may_go_on(const struct prober *prober, const struct hit *hit)
{
    return hit->rows.end == hit->entry->rows &&
           hit_chunk(prober, hit) + 1 < hit_source(prober, hit)->run->count;
}

#endif
