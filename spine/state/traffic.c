#include "spine/state/traffic.h"

/* The ratio remembers at least this many rows and inserts, and forgets the rest by halves. */
enum {
    MEMORY_ROWS = 4096,
    MEMORY_INSERTS = 8
};

static uint16_t ratio_of(uint64_t count, uint64_t writes)
{
    return (uint16_t)min_size((uint32_t)(count * READ_RATIO_ONE) / (uint32_t)(writes + 1),
                              READ_RATIO_MAX);
}

void traffic_note_insert(struct traffic *traffic, uint64_t rows)
{
    uint64_t reads = RELAXED_LOAD(&traffic->reads);
    uint32_t rereads = RELAXED_LOAD(&traffic->rereads);
    uint64_t writes = min_u64(RELAXED_LOAD(&traffic->writes) + rows, TRAFFIC_MAX_READS);
    unsigned inserts = (unsigned)min_size(RELAXED_LOAD(&traffic->inserts) + 1U, MEMORY_INSERTS);
    if (inserts == MEMORY_INSERTS && writes >= 2 * MEMORY_ROWS) {
        reads /= 2;
        writes /= 2;
        inserts = 0;
        RELAXED_STORE(&traffic->reads, (uint32_t)reads);
        RELAXED_STORE(&traffic->rereads, rereads /= 2);
    }
    RELAXED_STORE(&traffic->writes, (uint32_t)writes);
    RELAXED_STORE(&traffic->inserts, (uint16_t)inserts);
    RELAXED_STORE(&traffic->read_ratio, ratio_of(reads, writes));
    RELAXED_STORE(&traffic->reread_ratio, rereads != 0 ? ratio_of(rereads, writes) : 0);
}

enum {
    FIRST_ROW_BITS = 40
};

void traffic_note_crossing(struct traffic *traffic, uint64_t rows, struct stretch stretch)
{
    uint32_t crossed = RELAXED_LOAD(&traffic->crossed_rows);
    if (crossed != UINT32_MAX)
        RELAXED_STORE(&traffic->crossed_rows, (uint32_t)min_u64(crossed + rows, UINT32_MAX));
    /* The last may be of a run that has been merged since, so one nearly as long replaces it. */
    uint32_t longest = RELAXED_LOAD(&traffic->longest_rows);
    if (stretch.rows < longest - longest / 8)
        return;
    RELAXED_STORE(&traffic->longest_at,
                  (uint64_t)stretch.run_tag << FIRST_ROW_BITS | stretch.first_row);
    RELAXED_STORE(&traffic->longest_rows, stretch.rows);
}

struct stretch traffic_longest_crossing(const struct traffic *traffic)
{
    uint64_t at = RELAXED_LOAD(&traffic->longest_at);
    return (struct stretch){(uint32_t)(at >> FIRST_ROW_BITS), RELAXED_LOAD(&traffic->longest_rows),
                            at & ((UINT64_C(1) << FIRST_ROW_BITS) - 1)};
}

void traffic_forget_crossings(struct traffic *traffic)
{
    RELAXED_STORE(&traffic->crossed_rows, 0);
    RELAXED_STORE(&traffic->longest_rows, 0);
}
