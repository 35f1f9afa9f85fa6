#include "spine/read/file_screen.h"

#include "spine/chunk/paging.h"

/* Sets `*chunk` to the first that could have `key`, or to NULL if that is past the run's end. */
static keel_status find_chunk(struct chunk **chunk, const struct shape *shape,
                              const struct run *run, keel_datum key)
{
    uint32_t index = 0;
    if (shape_is_bytes(shape, FIELD_KEY))
        TRY(run_seek_chunk(&index, shape, run,
                           &(struct boundary){.pair.key = key, .whole_key = true}));
    else
        index = run_search_heads(run, key.u64);
    *chunk = index < run->count ? run->entries[index].chunk : NULL;
    return KEEL_OK;
}

/* Each loop prefetches for the next. */
static keel_status screen_run(struct passed_keys *passed, const struct shape *shape,
                              const struct run *run, const keel_datum *keys, const uint32_t *hashes,
                              uint32_t count)
{
    struct chunk *chunks[GROUP_KEYS];
    for (uint32_t key = 0; key < count; key++) {
        TRY(find_chunk(&chunks[key], shape, run, keys[key]));
        if (chunks[key]) {
            __builtin_prefetch(&chunks[key]->file);
            __builtin_prefetch(&chunks[key]->head_at);
            __builtin_prefetch(chunk_file_tail(chunks[key]) + 1);
        }
    }
    for (uint32_t key = 0; key < count; key++) {
        const struct key_index *index = chunks[key] ? chunk_key_index(chunks[key]) : NULL;
        if (index)
            quotient_filter_prefetch(index->words, index->filter, hashes[key]);
    }
    *passed = (struct passed_keys){0};
    for (uint32_t key = 0; key < count; key++) {
        const struct key_index *index = chunks[key] ? chunk_key_index(chunks[key]) : NULL;
        if (index && !quotient_filter_admits(index->words, index->filter, hashes[key]))
            chunks[key] = NULL;
        if (!chunks[key])
            continue;
        passed->bits[key / 64] |= UINT64_C(1) << key % 64;
        chunk_keep(chunks[key]);
        const struct column *head = chunk_head(chunks[key]);
        if (head)
            prefetch_lines(head, paged_head_bytes(shape) + MAX_LEAVES * sizeof(leaf_address), true);
    }
    /* A key on its own has none to wait with, and needs only a few pages of a checked chunk. */
    for (uint32_t key = 0; count > 1 && key < count; key++)
        if (chunks[key] && (key == 0 || chunks[key] != chunks[key - 1] || chunk_head(chunks[key])))
            chunk_expect_key(chunks[key], shape, keys[key]);
    return KEEL_OK;
}

keel_status file_screen(struct passed_keys *passed, const struct reading *reading,
                        const keel_datum *keys, const uint32_t *hashes, uint32_t count)
{
    for (size_t i = 0; i < reading->count; i++)
        if (run_is_screened(reading->sources[i].run))
            TRY(screen_run(&passed[i], reading->shape, reading->sources[i].run, keys, hashes,
                           count));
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
