#include "spine/read/read_ahead.h"

#include "alloc/seam.h"
#include "spine/chunk/paging.h"

enum {
    SCAN_ROWS = 256, /* A smaller window follows a seek, and may be the last. */
    SHORT_SCAN_CHUNKS = 2,
    WINDOWS_BACK = 4,
    MAX_BYTES_AHEAD = 2 * 1024 * 1024,
    MAX_CHUNKS_AHEAD = 128,
    CHUNKS_BEHIND = 2, /* The last window's rows, which the host may be reading, lie in these. */
};

#define KEPT_BYTES ((uint64_t)SEAM_LIMIT(scan_kept_bytes, 16 * 1024 * 1024))

struct read_ahead *read_ahead_new(struct scratch *scratch, size_t sources)
{
    size_t bytes = sizeof(struct read_ahead) + sources * sizeof(struct chunks_ahead);
    struct read_ahead *ahead = scratch_take(scratch, bytes);
    return ahead ? memset(ahead, 0, bytes) : NULL;
}

static void ask_for(struct read_ahead *ahead, struct chunk *chunk, uint32_t distance)
{
    if (distance < SHORT_SCAN_CHUNKS)
        chunk_expect(chunk);
    else if (ahead->kept_bytes >= KEPT_BYTES)
        chunk_borrow(chunk);
    else if (chunk_fetch(chunk))
        ahead->kept_bytes += chunk_stored_bytes(chunk);
}

static void step_source(struct read_ahead *ahead, struct chunks_ahead *ours,
                        const struct source *source, size_t rows)
{
    const struct run *run = source->run;
    uint32_t at = source->at.chunk;
    if (ours->run != run || at < ours->behind || at > ours->ahead + 1)
        *ours = (struct chunks_ahead){run, at, at, at};
    for (; ours->behind + CHUNKS_BEHIND < at; ours->behind++)
        chunk_give_back(run->entries[ours->behind].chunk);
    /* Seeks that land close together move a source on too, but its windows stay small. */
    if (rows < SEAM_LIMIT(window_rows, SCAN_ROWS)) {
        ours->start = at;
        return;
    }
    uint32_t distance = at - (uint32_t)min_size(ours->start, at);
    size_t most =
        min_u64(MAX_BYTES_AHEAD / (run->totals.file_bytes / run->count + 1), MAX_CHUNKS_AHEAD);
    size_t end = min_size((size_t)at + 2 + min_size(distance, most),
                          source->end.chunk + (source->end.row != 0));
    for (ours->ahead = (uint32_t)max_size(ours->ahead, at); ours->ahead < end; ours->ahead++)
        ask_for(ahead, run->entries[ours->ahead].chunk, distance);
}

void read_ahead_step(struct read_ahead *ahead, const struct source *sources, size_t count,
                     size_t rows)
{
    for (size_t i = 0; i < count; i++)
        if (sources[i].run->totals.file_bytes != 0)
            step_source(ahead, &ahead->sources[i], &sources[i], rows);
}

void read_ahead_back(const struct source *sources, size_t count, size_t rows)
{
    for (size_t i = 0; rows >= SEAM_LIMIT(window_rows, SCAN_ROWS) && i < count; i++) {
        const struct source *source = &sources[i];
        uint32_t end = source->end.chunk;
        size_t reach = WINDOWS_BACK * (size_t)(end - source->at.chunk);
        for (size_t chunk = end - min_size(end, reach); chunk < end; chunk++)
            chunk_expect(source->run->entries[chunk].chunk);
    }
}
