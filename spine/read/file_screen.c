#include "spine/read/file_screen.h"

#include "spine/chunk/paging.h"

/* A key, and the chunk of one run that could have it. */
struct candidate {
    const struct run_entry *entry;
    uint32_t source;
    uint32_t key;
};

/* Those of several runs go through each step together, so that even one key's misses overlap. */
struct screening {
    const struct reading *reading;
    const keel_datum *keys;
    const uint32_t *hashes;
    uint32_t key_count;
    size_t count;
    struct candidate candidates[GROUP_KEYS];
};

/* Leaves out the keys that are past the run's end. */
static keel_status add_candidates(struct screening *screening, uint32_t source)
{
    const struct shape *shape = screening->reading->shape;
    const struct run *run = screening->reading->sources[source].run;
    for (uint32_t key = 0; key < screening->key_count; key++) {
        struct boundary before = {.pair.key = screening->keys[key], .whole_key = true};
        uint32_t chunk = 0;
        if (shape_is_bytes(shape, FIELD_KEY))
            TRY(run_seek_chunk(&chunk, shape, run, &before));
        else
            chunk = run_search_heads(run, before.pair.key.u64);
        screening->candidates[screening->count] =
            (struct candidate){&run->entries[chunk], source, key};
        screening->count += chunk < run->count;
    }
    return KEEL_OK;
}

static bool has_filter(const struct run_entry *entry)
{
    return !entry->resident && entry->filter_words;
}

/* Each loop prefetches for the next. */
static void filter_candidates(struct screening *screening)
{
    const uint32_t *hashes = screening->hashes;
    struct candidate *first = screening->candidates;
    const struct candidate *end = first + screening->count;
    for (const struct candidate *next = first; next < end; next++)
        if (has_filter(next->entry))
            quotient_filter_prefetch_start(next->entry->filter_words, next->entry->filter,
                                           hashes[next->key]);
    for (const struct candidate *next = first; next < end; next++)
        if (has_filter(next->entry))
            quotient_filter_prefetch_group(next->entry->filter_words, next->entry->filter,
                                           hashes[next->key]);
    struct candidate *kept = first;
    for (const struct candidate *next = first; next < end; next++) {
        const struct run_entry *entry = next->entry;
        *kept = *next;
        kept += !has_filter(entry) ||
                quotient_filter_admits(entry->filter_words, entry->filter, hashes[next->key]);
    }
    screening->count = (size_t)(kept - first);
}

/* Empties the list. */
static void pass_candidates(struct passed_keys *passed, struct screening *screening)
{
    filter_candidates(screening);
    const struct shape *shape = screening->reading->shape;
    const struct candidate *first = screening->candidates;
    const struct candidate *end = first + screening->count;
    for (const struct candidate *next = first; next < end; next++) {
        passed[next->source].bits[next->key / 64] |= UINT64_C(1) << next->key % 64;
        prefetch_line(&next->entry->chunk->borrowed_parts, true);
        if (!next->entry->resident && next->entry->root)
            leaves_prefetch(next->entry->root, shape);
    }
    /* A key on its own needs only a few pages of a checked chunk, and a lone read has none to wait
     * with. */
    bool many = screening->key_count > 1;
    for (const struct candidate *next = first; next < end; next++) {
        const struct run_entry *entry = next->entry;
        if (entry->resident)
            continue;
        chunk_keep(entry->chunk);
        if (entry->root && (many || screening->count > 1))
            chunk_expect_leaves(
                entry->chunk, entry->root,
                leaves_for_key(leaves_of(entry->root), shape, screening->keys[next->key]));
        else if (many && (next == first || entry != next[-1].entry))
            chunk_expect(entry->chunk);
    }
    screening->count = 0;
}

keel_status file_screen(struct passed_keys *passed, const struct reading *reading,
                        const keel_datum *keys, const uint32_t *hashes, uint32_t count)
{
    struct screening screening;
    screening.reading = reading;
    screening.keys = keys;
    screening.hashes = hashes;
    screening.key_count = count;
    screening.count = 0;
    for (uint32_t source = 0; source < reading->count; source++) {
        if (!run_is_screened(reading->sources[source].run))
            continue;
        passed[source] = (struct passed_keys){0};
        if (screening.count + count > GROUP_KEYS)
            pass_candidates(passed, &screening);
        TRY(add_candidates(&screening, source));
    }
    pass_candidates(passed, &screening);
    return KEEL_OK;
}

size_t passed_keys_list(uint32_t *list, const struct passed_keys *passed)
{
    size_t count = 0;
    for (uint32_t word = 0; word < COUNT_OF(passed->bits); word++)
        for (uint64_t bits = passed->bits[word]; bits != 0; bits &= bits - 1)
            list[count++] = 64 * word + (uint32_t)__builtin_ctzll(bits);
    return count;
}
