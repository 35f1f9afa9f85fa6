#include "stream.h"

#include <stdlib.h>

#include "console.h"

#define GENERATED_LINES 800000
#define GENERATED_SECONDS (UINT64_C(60) * 86400)
#define GENERATED_GROUPS 2000
#define GENERATED_GROUP_SIZE 32

int64_t stream_step(const struct stream *stream, uint64_t nth)
{
    return stream->first_step + (int64_t)(nth - 1);
}

static bool widen_span(struct stream *stream, int64_t step)
{
    int64_t first = step, last = step;
    if (stream->steps > 0 && stream->first_step < first)
        first = stream->first_step;
    if (stream->steps > 0 && stream_step(stream, stream->steps) > last)
        last = stream_step(stream, stream->steps);
    uint64_t distance = (uint64_t)last - (uint64_t)first;
    if (distance >= MAX_STEPS)
        return false;
    stream->first_step = first;
    stream->steps = distance + 1;
    return true;
}

bool stream_add(struct stream *stream, struct line line)
{
    if (!widen_span(stream, line.step))
        return false;
    if (line.src == line.dst)
        return true;
    if (stream->count == stream->capacity) {
        stream->capacity = stream->capacity * 2 + 1024;
        stream->lines = reallocarray(stream->lines, stream->capacity, sizeof line);
        if (!stream->lines)
            die("out of memory after %zu lines", stream->count);
    }
    stream->lines[stream->count++] = line;
    return true;
}

static int compare_steps(const void *left, const void *right)
{
    const struct line *a = left, *b = right;
    return (a->step > b->step) - (a->step < b->step);
}

void stream_sort(struct stream *stream)
{
    if (stream->count > 0)
        qsort(stream->lines, stream->count, sizeof *stream->lines, compare_steps);
}

/* One round of SplitMix64. */
static uint64_t mix(uint64_t x)
{
    x += 0x9e3779b97f4a7c15;
    x = (x ^ x >> 30) * 0xbf58476d1ce4e5b9;
    x = (x ^ x >> 27) * 0x94d049bb133111eb;
    return x ^ x >> 31;
}

uint64_t stream_digest(const struct stream *stream, uint64_t window)
{
    uint64_t digest = mix(mix(mix(window) + stream->steps) + (uint64_t)stream->first_step);
    for (size_t i = 0; i < stream->count; i++) {
        const struct line *line = &stream->lines[i];
        digest += mix(mix(mix(line->src) + line->dst) + (uint64_t)line->step);
    }
    return digest;
}

/* Messages among people in small groups. One in eight leaves its group. */
struct stream stream_generate(decimal step)
{
    const uint64_t people = GENERATED_GROUPS * GENERATED_GROUP_SIZE;
    struct stream stream = {0};
    for (uint64_t i = 0; i < GENERATED_LINES; i++) {
        struct line line = {.src = mix(2 * i) % people, .dst = mix(2 * i + 1) % people};
        if (i % 8 != 0)
            line.dst = line.src - line.src % GENERATED_GROUP_SIZE + line.dst % GENERATED_GROUP_SIZE;
        decimal time = DECIMAL_ONE * i * GENERATED_SECONDS / GENERATED_LINES;
        if (!decimal_floor_divide(&line.step, time, step) || !stream_add(&stream, line))
            die("the generated stream would have over %d steps; give a larger --step", MAX_STEPS);
    }
    return stream;
}
