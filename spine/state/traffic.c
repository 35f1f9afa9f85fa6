#include "spine/state/traffic.h"

/* The ratio remembers at least this many rows and inserts, and forgets the rest by halves. */
enum {
    MEMORY_ROWS = 4096,
    MEMORY_INSERTS = 8
};

void traffic_note_insert(struct traffic *traffic, uint64_t rows)
{
    uint64_t reads = RELAXED_LOAD(&traffic->reads);
    uint64_t writes = min_u64(RELAXED_LOAD(&traffic->writes) + rows, TRAFFIC_MAX_READS);
    unsigned inserts = (unsigned)min_size(RELAXED_LOAD(&traffic->inserts) + 1U, MEMORY_INSERTS);
    if (inserts == MEMORY_INSERTS && writes >= 2 * MEMORY_ROWS) {
        reads /= 2;
        writes /= 2;
        inserts = 0;
        RELAXED_STORE(&traffic->reads, (uint32_t)reads);
    }
    RELAXED_STORE(&traffic->writes, (uint32_t)writes);
    RELAXED_STORE(&traffic->inserts, (uint16_t)inserts);
    uint32_t ratio = (uint32_t)(reads * READ_RATIO_ONE) / (uint32_t)(writes + 1);
    RELAXED_STORE(&traffic->read_ratio, (uint16_t)min_size(ratio, READ_RATIO_MAX));
}
