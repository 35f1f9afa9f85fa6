#include "stress/fuzz/sample.h"

#include "runtime/store/files/footer_write.h"
#include "runtime/store/files/index_section.h"
#include "spine/spine.h"
#include "spine/stream/rewrite.h"
#include "tests/support/diffs.h"

#include <stdio.h>
#include <stdlib.h>

enum {
    TIMES_PER_BATCH = 3,
    CELL_BYTES = 48,
    FIXED_BYTES = 12,
};

struct maker {
    keel_spine *spine;
    const keel_shape *shape;
    enum diff_kind diff;
    struct rng rng;
    uint64_t spread; /* Of the keys. */
    uint8_t compression;
    struct sample *sample;
    struct extent extents[SAMPLE_BATCHES][SAMPLE_CHUNKS];
};

/* One cell, and the column that shows it. */
struct cell {
    uint64_t number;
    _Alignas(uint64_t) char bytes[CELL_BYTES];
    keel_datum datum;
};

static keel_column column_of(struct cell *cell, keel_kind kind, uint64_t number)
{
    cell->number = number;
    /* Some keys share more than a fence holds. */
    int size = snprintf(cell->bytes, sizeof cell->bytes, "%0*llu", number % 16 ? 3 : 36,
                        (unsigned long long)number);
    cell->datum = keel_bytes(cell->bytes, kind == KEEL_FIXED ? FIXED_BYTES : (size_t)size);
    if (kind == KEEL_NONE)
        return (keel_column){0};
    return kind == KEEL_U64 ? (keel_column){.u64 = &cell->number}
                            : (keel_column){.bytes = &cell->datum};
}

static keel_status push_one(struct maker *maker, keel_batcher *batcher, uint64_t lower)
{
    struct cell key = {0};
    struct cell val = {0};
    struct cell diff = {0};
    struct rng *rng = &maker->rng;
    diff.datum = keel_bytes(diff.bytes, diff_random((unsigned char *)diff.bytes, maker->diff, rng));
    keel_updates update = {
        .count = 1,
        .keys = column_of(&key, maker->shape->key, rng_below(rng, maker->spread)),
        .vals = column_of(&val, maker->shape->val, rng_below(rng, 3) * 1000000007),
        .diffs = maker->shape->diff ? (keel_column){.bytes = &diff.datum}
                                    : (keel_column){.i64 = (const void *)diff.bytes},
        .time.at = {lower + rng_below(rng, TIMES_PER_BATCH),
                    maker->shape->time_dims > 1 ? rng_below(rng, 2) : 0},
    };
    return keel_batcher_push(batcher, &update);
}

static keel_status make_part(keel_batch **part, struct maker *maker, uint64_t lower, unsigned rows)
{
    keel_batcher *batcher = NULL;
    TRY(keel_batcher_open(&batcher, maker->spine));
    keel_status status = keel_batcher_reset(batcher, keel_at(lower));
    for (unsigned row = 0; status == KEEL_OK && row < rows; row++)
        status = push_one(maker, batcher, lower);
    if (status == KEEL_OK)
        status = keel_batcher_seal(part, batcher, keel_at(lower + TIMES_PER_BATCH));
    keel_batcher_close(batcher);
    return status;
}

/* The first batch has one long run, and the second has two writers. */
static keel_status make_batch(keel_batch **batch, struct maker *maker, unsigned index)
{
    if (index == 0)
        return make_part(batch, maker, 0, 110);
    keel_batch *parts[2] = {NULL, NULL};
    keel_status status = make_part(&parts[0], maker, TIMES_PER_BATCH, 40);
    if (status == KEEL_OK)
        status = make_part(&parts[1], maker, TIMES_PER_BATCH, 8);
    if (status == KEEL_OK)
        status = keel_batch_combine(batch, parts, COUNT_OF(parts));
    keel_batch_release(parts[0]);
    keel_batch_release(parts[1]);
    return status;
}

/* Replaces a batch of one run with the same rows, as a merge would encode them for a file. */
static keel_status page(keel_batch **batch, struct maker *maker)
{
    struct shape shape = *(*batch)->shape;
    shape.compression = KEEL_COMPRESSION_NONE;
    struct source source = source_of((*batch)->parts[0].run, 0);
    struct rewrite rewrite = {&shape, .sources = &source, .source_count = 1, .for_file = true};
    struct scratch scratch;
    scratch_init(&scratch, spine_payer(maker->spine, BLOCK_WORKSPACE), NULL, 0);
    struct part part = {0};
    keel_status status = rewrite_run(&part.run, &rewrite, &scratch);
    scratch_clear(&scratch);
    TRY(status);
    keel_batch *paged = batch_new(scratch.payer, (*batch)->shape, &(*batch)->description, &part, 1);
    run_release(part.run);
    keel_batch_release(*batch);
    *batch = paged;
    return paged ? KEEL_OK : KEEL_E_MEMORY;
}

static void *extend(struct sample *sample, size_t size)
{
    if (size > sizeof sample->bytes - sample->size)
        abort();
    sample->size += size;
    return sample->bytes + sample->size - size;
}

static void write_images(struct maker *maker, struct extent *extents, const keel_batch *batch)
{
    struct sample *sample = maker->sample;
    struct shape shape = *batch->shape;
    shape.compression = maker->compression;
    struct scratch scratch;
    scratch_init(&scratch, spine_payer(maker->spine, BLOCK_WORKSPACE), NULL, 0);
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = 0; c < run->count; c++) {
            struct stored_image stored;
            if (chunk_store(&stored, &shape, run->entries[c].chunk, &scratch) != KEEL_OK)
                abort();
            *extents++ = (struct extent){sample->size, format_checksum(stored.bytes, stored.size),
                                         stored.compression};
            memcpy(extend(sample, stored.size), stored.bytes, stored.size);
        }
    }
    scratch_clear(&scratch);
}

static void write_indexes(struct maker *maker, keel_batch *const *batches)
{
    struct scratch scratch;
    scratch_init(&scratch, spine_payer(maker->spine, BLOCK_WORKSPACE), NULL, 0);
    struct index_list list = {0};
    for (size_t i = 0; i < SAMPLE_BATCHES; i++) {
        const struct extent *extent = maker->extents[i];
        for (uint32_t p = 0; p < batches[i]->part_count; p++)
            for (uint32_t c = 0; c < batches[i]->parts[p].run->count; c++)
                if (index_list_add(&list, &scratch, batches[i]->shape,
                                   batches[i]->parts[p].run->entries[c].chunk,
                                   *extent++) != KEEL_OK)
                    abort();
    }
    index_section_encode(extend(maker->sample, index_section_encode(NULL, &list)), &list);
    scratch_clear(&scratch);
}

static void write_file(struct maker *maker, keel_batch *const *batches, uint64_t choices)
{
    struct sample *sample = maker->sample;
    struct file_header header = {.version = FORMAT_VERSION, .file = choices};
    struct file_trailer trailer;
    memcpy(header.magic, FORMAT_MAGIC, sizeof header.magic);
    memcpy(trailer.magic, FORMAT_MAGIC, sizeof trailer.magic);
    sample->size = 0;
    memcpy(extend(sample, sizeof header), &header, sizeof header);
    for (size_t i = 0; i < SAMPLE_BATCHES; i++)
        write_images(maker, maker->extents[i], batches[i]);
    trailer.footer_offset = sample->size;
    for (size_t i = 0; i < SAMPLE_BATCHES; i++) {
        /* In half the samples, the second batch has every other chunk in a linked file. */
        uint64_t links[SAMPLE_CHUNKS];
        for (size_t chunk = 0; chunk < SAMPLE_CHUNKS; chunk++)
            links[chunk] = chunk % 2;
        struct chunk_places places = {maker->extents[i], links, &(uint64_t){READER_LINKED_FILE},
                                      i == 1 && rng_one_in(&maker->rng, 2)};
        footer_encode(extend(sample, footer_encode(NULL, batches[i], &places)), batches[i],
                      &places);
    }
    if (!rng_one_in(&maker->rng, 4)) /* Format 1 has none. */
        write_indexes(maker, batches);
    trailer.footer_checksum = format_checksum(sample->bytes + trailer.footer_offset,
                                              sample->size - trailer.footer_offset);
    memcpy(extend(sample, sizeof trailer), &trailer, sizeof trailer);
}

keel_status sample_make(struct sample *sample, unsigned number)
{
    static const uint64_t spreads[] = {4, 60, 100000, UINT64_MAX};
    struct maker maker = {.rng = {number}, .sample = sample};
    maker.diff = number % 2 ? DIFF_I64 : (enum diff_kind)(number / 2 % DIFF_KINDS);
    /* Most stay plain, where a changed byte reaches a column. */
    maker.compression = number % 7 > KEEL_COMPRESSION_ZSTD ? 0 : (uint8_t)(number % 7);
    maker.spread = spreads[rng_below(&maker.rng, COUNT_OF(spreads))];
    keel_shape shape = {.key = (keel_kind)(number % 3),
                        .val = (keel_kind)rng_below(&maker.rng, 4),
                        .time_dims = diff_is_ordered(maker.diff) || number % 5 ? 1 : 2};
    shape.key_size = shape.key == KEEL_FIXED ? FIXED_BYTES : 0;
    shape.val_size = shape.val == KEEL_FIXED ? FIXED_BYTES : 0;
    diff_set_shape(&shape, maker.diff);
    uint64_t choices = rng_below(&maker.rng, READ_CHOICES);
    TRY(reader_open_spine(&maker.spine, shape, choices));
    maker.shape = keel_spine_shape(maker.spine);
    if (number / 3 % 2) /* As if it were probed, for its hash tables. */
        RELAXED_STORE(&maker.spine->traffic.read_ratio, READ_RATIO_ONE);
    keel_batch *batches[SAMPLE_BATCHES] = {NULL};
    keel_status status = KEEL_OK;
    for (unsigned i = 0; status == KEEL_OK && i < SAMPLE_BATCHES; i++)
        status = make_batch(&batches[i], &maker, i);
    if (status == KEEL_OK && number % 5 >= 3)
        status = page(&batches[0], &maker);
    if (status == KEEL_OK)
        write_file(&maker, batches, choices);
    if (status == KEEL_OK && sample->sends)
        status = keel_batch_encode(batches[0], NULL, NULL, wire_append, sample->sends);
    for (size_t i = 0; i < SAMPLE_BATCHES; i++)
        keel_batch_release(batches[i]);
    keel_spine_close(maker.spine);
    return status;
}
