/* A run: one sorted sequence of chunks, and the directory that leads a search to one of them. */
#ifndef KEEL_SPINE_BATCH_RUN_H
#define KEEL_SPINE_BATCH_RUN_H

#include "spine/chunk/chunk_list.h"
#include "spine/chunk/keyed_bucket.h"

/* What some chunks add up to. */
struct totals {
    uint64_t rows;
    uint64_t raw_bytes; /* See chunk_raw_bytes(). */
    uint64_t file_bytes;
    keel_footprint memory;
};

enum {
    ROW_STEP = 4 /* A hit's cells are fetched and copied in multiples of this. */
};

/* Whether a narrow column can be read a whole step past its first `rows`. */
static inline bool column_has_slack(const struct column *column, size_t rows, size_t image_bytes)
{
    return column->form == FORM_NARROW &&
           column->at + (rows + ROW_STEP) * column->width <= image_bytes;
}

/* What a probe needs of a chunk. A miss then touches only one slot of the chunk, and a hit only its
 * cells: chunks start on pages, so their headers would crowd each other out of the cache. */
struct run_entry {
    /* The chunk's hash table if the run is `hashed`, or else its filter. Where it has none in
     * memory, one slot that turns no key away. */
    const void *slots;
    uint16_t slot_count;
    uint16_t rows;
    uint16_t starts_at; /* If the keys are grouped, where their starts lie; or else 0. */
    uint16_t resident; /* The bytes of an image in memory, up to UINT16_MAX; 0 for one in a file. */
    struct chunk *chunk;
    uint64_t rows_before : 48;
    uint64_t slot_bytes : 8;
    /* The width of the values, if they are narrow, in memory, and may be read ROW_STEP at a time;
     * or else 0. */
    uint64_t val_width : 8;
    union {
        struct { /* If `resident`: copies of the descriptors of the stored keys and the values. */
            struct column keys;
            struct column vals;
        };
        struct { /* If not: the filter of its key index, or NULL, and its chunk_root(). */
            const void *filter_words;
            const struct column *root;
            struct quotient_filter filter;
        };
    };
};

struct run {
    struct block block;
    uint32_t count; /* At least one. */
    uint32_t skip;  /* Leading bytes that all fences share. */
    /* A bit for each field after the key, unless every chunk is in memory and has the constant that
     * the first has. */
    uint16_t varying;
    bool hashed;
    bool in_memory; /* Some chunk is. */
    /* A filter of all its keys, or 0. It turns a key away with no search for a chunk. */
    uint16_t filter_words;
    bool is_even;   /* Its keys are spread about as evenly as random ones. */
    uint64_t slope; /* Cells of the guide for each head, as a fraction of 2^64. */
    /* Its other chunks were settled, and leased or in a file, when it was made. */
    struct row_range new_chunks;
    struct totals totals;
    uint64_t padding; /* So that in a frame each entry is one line. */
    struct run_entry entries[];
};

_Static_assert(sizeof(struct run) % CACHE_LINE == 0 && sizeof(struct run_entry) == CACHE_LINE,
               "an entry is one line");

static inline bool entry_is_keyed(const struct run_entry *entry)
{
    return entry->slot_bytes == sizeof(struct keyed_bucket);
}

static inline const void *entry_slot(const struct run_entry *entry, uint32_t hash)
{
    return (const char *)entry->slots +
           (size_t)filter_word(hash, entry->slot_count) * entry->slot_bytes;
}

/* Of each chunk's fence, after `skip`. They follow the entries. */
static inline const uint64_t *run_heads(const struct run *run)
{
    return (const uint64_t *)&run->entries[run->count];
}

/* The range of heads is cut into equal cells, and the guide has the first chunk that reaches each.
 * Where keys are spread evenly, that leaves a search one of two chunks. It follows the heads. */
static inline const uint32_t *run_guide(const struct run *run)
{
    return (const uint32_t *)&run_heads(run)[run->count];
}

enum {
    GUIDE_CELLS_PER_CHUNK = 2
};

/* One more than the cells, and even. A single chunk needs none. */
static inline size_t run_guide_words(size_t chunks)
{
    return chunks > 1 ? GUIDE_CELLS_PER_CHUNK * chunks + 2 : 0;
}

/* For a head that is not past the last. It never falls as that rises. */
static inline size_t guide_cell(uint64_t slope, uint64_t first_head, uint64_t head)
{
    __extension__ typedef unsigned __int128 wide;
    return (size_t)((wide)(max_u64(head, first_head) - first_head) * slope >> 64);
}

static inline const uint32_t *run_filter(const struct run *run)
{
    return run_guide(run) + run_guide_words(run->count);
}

/* The value of a field that is not `varying`. */
static inline uint64_t run_constant(const struct run *run, unsigned field)
{
    return ((const struct column *)run->entries[0].chunk->tail)[field].base;
}

/* A row of a run. Past the last row of a chunk is always row 0 of the next. */
struct position {
    uint32_t chunk;
    uint32_t row;
};

struct run_range {
    struct position at;
    struct position end;
};

/* Takes over the references in `chunks`, unless it returns NULL with a message. */
struct run *run_new(struct payer payer, const struct shape *shape, struct chunk *const *chunks,
                    size_t count);

/* The same in run_bytes() that begin with a block. */
void run_init(struct run *run, const struct shape *shape, struct chunk *const *chunks, size_t count,
              size_t filter_words);

static inline size_t run_bytes(size_t chunks, size_t filter_words)
{
    return sizeof(struct run) + chunks * (sizeof(struct run_entry) + sizeof(uint64_t)) +
           (run_guide_words(chunks) + filter_words) * sizeof(uint32_t);
}

enum {
    RUN_FILTER_BITS_PER_KEY = 20,
    RUN_FILTER_MAX_KEYS = 32768 /* A larger filter would not stay in cache. */
};

static inline size_t run_filter_words(size_t keys)
{
    return keys <= RUN_FILTER_MAX_KEYS ? round_up(keys * RUN_FILTER_BITS_PER_KEY, 64) / 32 : 0;
}

void run_release(struct run *run);

/* The least and the greatest of each time coordinate. */
void run_times(keel_time *least, keel_time *greatest, const struct run *run);

/* Moves a run and its chunks to BLOCK_SETTLED. */
void run_settle(struct run *run);

void totals_add(struct totals *total, const struct totals *part);

static inline uint64_t totals_bytes(const struct totals *totals)
{
    return totals->memory.size + totals->file_bytes;
}

/* Adds new references to the chunks [first, end) of `run`. One that is embedded in its batch is
 * copied. */
keel_status chunks_share(struct chunks *chunks, const struct run *run, uint32_t first,
                         uint32_t end);

/* Empties the list: into a run if `status` is KEEL_OK and there are any chunks, else away. */
keel_status chunks_finish(struct run **run, struct chunks *chunks, const struct shape *shape,
                          keel_status status);

/* For a loop that opens every chunk in turn, and is at `index`: starts the reads of later ones. */
void run_read_ahead(const struct run *run, uint32_t index);

/* Each stage of a merge goes over every chunk's header, and few of those are in cache. For a loop
 * that is at chunk `index`, this fetches the first `bytes` of a later one. */
enum {
    PREFETCH_CHUNKS = 16
};

static inline void run_prefetch(const struct run *run, uint32_t index, size_t bytes)
{
    if (index + PREFETCH_CHUNKS < run->count)
        prefetch_lines(run->entries[index + PREFETCH_CHUNKS].chunk, bytes, true);
}

static inline struct run *run_retain(struct run *run)
{
    block_retain(&run->block);
    return run;
}

static inline struct position run_end(const struct run *run)
{
    return (struct position){run->count, 0};
}

static inline bool position_before(struct position a, struct position b)
{
    return a.chunk != b.chunk ? a.chunk < b.chunk : a.row < b.row;
}

static inline bool run_range_is_empty(struct run_range range)
{
    return !position_before(range.at, range.end);
}

static inline bool run_range_is_whole(const struct run *run, struct run_range range)
{
    return (range.at.chunk | range.at.row) == 0 && range.end.chunk == run->count;
}

/* What two ranges have in common, which may be nothing. */
static inline struct run_range run_range_within(struct run_range a, struct run_range b)
{
    return (struct run_range){position_before(a.at, b.at) ? b.at : a.at,
                              position_before(a.end, b.end) ? a.end : b.end};
}

/* `row` may be one past the chunk's last. */
static inline struct position run_position(const struct run *run, uint32_t chunk, uint32_t row)
{
    return row < run->entries[chunk].rows ? (struct position){chunk, row}
                                          : (struct position){chunk + 1, 0};
}

static inline uint64_t run_rows_before(const struct run *run, struct position position)
{
    return position.chunk < run->count ? run->entries[position.chunk].rows_before + position.row
                                       : run->totals.rows;
}

/* From summaries. A chunk that the range cuts counts by its share of rows, and `memory` has only
 * the capacity of chunks. */
struct totals run_range_totals(const struct shape *shape, const struct run *run,
                               struct run_range range);

/* The inverse of run_rows_before(), for a row that the run has. */
struct position run_position_of(const struct run *run, uint64_t row);

#endif
