#include "stress/fuzz/reader.h"

#include "alloc/seam.h"
#include "runtime/runtime.h"
#include "spine/batch/audit.h"
#include "spine/chunk/image_sum.h"
#include "spine/lifecycle.h"
#include "spine/spine.h"
#include "stress/fuzz/queries.h"
#include "tests/support/diffs.h"
#include "tests/support/heap.h"

#include <stdio.h>

enum {
    MAX_BATCHES = 8,
    MAX_DIFF_BYTES = 128,
    /* A few bytes can stand for thousands of constant rows, which only make a run slow. */
    MAX_ROWS = 2048,
};

/* An image in an allocation of its own, so that a read past either end of it is caught. */
struct image_copy {
    struct image_copy *older;
    void *image;
};

struct input {
    const char *bytes;
    struct footer footer;
    struct image_copy *copies;
    bool file_destroyed;
    keel_batch *batches[MAX_BATCHES];
    struct reading reading;
};

struct input_file {
    struct file file;
    struct input *input;
};

static keel_runtime *runtimes[2];

static void close_runtimes(void)
{
    for (size_t i = 0; i < COUNT_OF(runtimes); i++)
        keel_runtime_close(runtimes[i]);
}

static keel_status healthy(struct sink *sink)
{
    (void)sink;
    return KEEL_OK;
}

static keel_status open_runtimes(void)
{
    /* Merging files needs a store. This one's ceiling keeps every output in memory. */
    static struct sink sink = {.ceiling_bytes = SIZE_MAX, .health = healthy};
    /* So that a file of a few kilobytes has indexes, windows, slices and stages. */
    seam.chunk_rows = 48;
    seam.window_rows = 40;
    seam.slice_rows = 64;
    seam.stage_bytes = 1024;
    atexit(close_runtimes);
    for (size_t i = 0; i < COUNT_OF(runtimes); i++) {
        TRY(keel_runtime_open(&runtimes[i],
                              &(keel_runtime_options){KEEL_RUNTIME_DEFAULTS, .scalar_kernels = i}));
        runtimes[i]->scheduler.owner.sink = &sink;
    }
    return KEEL_OK;
}

keel_status reader_open_spine(keel_spine **spine, keel_shape shape, uint64_t choices)
{
    if (!runtimes[0])
        TRY(open_runtimes());
    return keel_spine_open(
        spine, runtimes[(choices & READ_SCALAR) != 0],
        &(keel_spine_options){
            KEEL_SPINE_DEFAULTS, .shape = shape,
            .strong_check = (choices & READ_STRONG) && (!shape.diff || shape.diff->digest),
            .compact_encoding = choices & READ_COMPACT, .compression = KEEL_COMPRESSION_LZ4});
}

/* Takes every chunk's checksum to be right. */
static keel_status load(const void **image, struct file *file, struct extent extent, size_t size)
{
    struct input *input = ((struct input_file *)file)->input;
    struct image_copy *copy = heap_zeroed(1, sizeof *copy);
    *copy = (struct image_copy){input->copies, heap_zeroed(size, 1)};
    input->copies = copy;
    *image = memcpy(copy->image, input->bytes + extent.offset, size);
    return KEEL_OK;
}

/* Says that all is missing, so that all is evicted again. */
static uint32_t fetch(struct file *file, struct extent extent, size_t size)
{
    (void)file, (void)extent, (void)size;
    return UINT32_MAX;
}

static void request(struct file *file, struct extent extent, size_t size)
{
    (void)file, (void)extent, (void)size;
}

static void evict(struct file *file, struct extent extent, size_t size, uint32_t parts)
{
    (void)file, (void)extent, (void)size, (void)parts;
}

static const char *name(const struct file *file)
{
    return ((const struct input_file *)file)->input->footer.name;
}

static void destroy(struct file *file)
{
    ((struct input_file *)file)->input->file_destroyed = true;
    chunk_cache_close(file->cache);
    chunk_cache_release(file->cache);
    block_free(&file->block);
}

static void repair_footer(char *bytes, size_t size)
{
    struct file_trailer trailer;
    if (size < sizeof trailer)
        return;
    size_t end = size - sizeof trailer;
    memcpy(&trailer, bytes + end, sizeof trailer);
    if (trailer.footer_offset <= end)
        trailer.footer_checksum =
            format_checksum(bytes + trailer.footer_offset, end - trailer.footer_offset);
    memcpy(bytes + end, &trailer, sizeof trailer);
}

/* Moves `*at` to the next section with `tag`. footer_open() has checked the framing. */
static const struct section *find_section(size_t *at, const struct footer *footer, const char *tag)
{
    while (*at < footer->size) {
        const struct section *section = (const void *)(footer->sections + *at);
        if (memcmp(section->tag, tag, sizeof section->tag) == 0)
            return section;
        *at += sizeof *section + section->size;
    }
    return NULL;
}

/* Whether the batch whose later sections begin at `at` has links. */
static bool has_links(const struct footer *footer, size_t at)
{
    size_t next_batch = at;
    (void)find_section(&next_batch, footer, SECTION_BATCH);
    return find_section(&at, footer, SECTION_LINKS) && at < next_batch;
}

/* The tests' diff types assume short diffs, so a long one is taken as it is. */
static bool compose_short(void *context, keel_diff_writer *out, keel_datum older, keel_datum newer)
{
    if (max_u64(older.size, newer.size) <= MAX_DIFF_BYTES)
        return diff_type(DIFF_VARIABLE)->compose(context, out, older, newer);
    void *result = keel_diff_reserve(out, older.size);
    if (result)
        bytes_copy(result, older);
    return result != NULL;
}

keel_status reader_open_recorded(keel_spine **spine, keel_datum recorded, uint64_t choices)
{
    struct shape_record record = {.diff_name = ""};
    memcpy(record.words, recorded.data, min_size(recorded.size, sizeof record.words));
    keel_diff_type stored;
    keel_shape shape = shape_record_export(&stored, &record);
    for (enum diff_kind kind = 0; shape.diff && kind < DIFF_KINDS; kind++) {
        const char *wanted = diff_type(kind) ? diff_type(kind)->name : NULL;
        if (wanted && memmem(recorded.data, recorded.size, wanted, strlen(wanted) + 1)) {
            stored = *diff_type(kind);
            stored.compose = compose_short;
        }
    }
    return reader_open_spine(spine, shape, choices);
}

static keel_status open_spine(keel_spine **spine, const struct footer *footer)
{
    const struct section *section = find_section(&(size_t){0}, footer, SECTION_SHAPE);
    return reader_open_recorded(spine,
                                section ? keel_bytes(section + 1, section->size) : keel_text(""),
                                footer->header.file);
}

static void note(struct reading *reading, keel_status status)
{
    if (status != KEEL_OK && status != KEEL_E_CORRUPT && status != KEEL_E_FORMAT &&
        status != KEEL_E_CHECK) {
        fprintf(stderr, "a damaged file gave status %d: %s\n", status, keel_error_message());
        abort();
    }
    if (reading->status == KEEL_OK)
        reading->status = status;
}

/* Takes batches while they chain, as those in a catalog must. */
static void load_batches(struct input *input, keel_spine *spine)
{
    static const struct file_ops ops = {.load = load,
                                        .fetch = fetch,
                                        .request = request,
                                        .evict = evict,
                                        .name = name,
                                        .destroy = destroy};
    struct input_file *file = block_new(spine_payer(spine, BLOCK_SETTLED), sizeof *file);
    size_t cache_bytes = input->footer.header.file & READ_CACHED ? 4 * FRAME_BYTES : 0;
    if (!file || !(file->file.cache = chunk_cache_new(&spine->account, cache_bytes)))
        abort();
    file->file.ops = &ops;
    atomic_init(&file->file.bytes, input->footer.offset);
    file->input = input;
    struct reading *reading = &input->reading;
    struct frontier upper = frontier_start;
    uint64_t rows = 0;
    const struct section *section = NULL;
    for (size_t at = 0; reading->batches < MAX_BATCHES &&
                        (section = find_section(&at, &input->footer, SECTION_BATCH));
         at += sizeof *section + section->size) {
        keel_batch *batch = NULL;
        struct chunk_file files[] = {
            {&file->file, 0, input->footer.offset, input->footer.indexes},
            {&file->file, READER_LINKED_FILE, input->footer.offset, input->footer.indexes}};
        note(reading, footer_load_batch(
                          &batch, &input->footer, at, &spine->account, &spine->shape, files,
                          1 + has_links(&input->footer, at + sizeof *section + section->size)));
        if (!batch || (rows += batch->totals.rows) > MAX_ROWS ||
            !frontier_equal(batch->description.lower, upper)) {
            keel_batch_release(batch);
            break;
        }
        input->batches[reading->batches++] = batch;
        upper = batch->description.upper;
    }
    file_release(&file->file);
}

/* What `keelctl verify` does. */
static keel_status audit(struct reading *reading, const struct shape *shape,
                         const keel_batch *batch)
{
    for (uint32_t p = 0; p < batch->part_count; p++) {
        const struct run *run = batch->parts[p].run;
        for (uint32_t c = 0; c < run->count; c++) {
            SCOPED_LOANS(loans);
            const struct column *image = NULL;
            TRY(chunk_open(&image, &loans, shape, run->entries[c].chunk));
            reading->codecs |= 1U << chunk_extent(run->entries[c].chunk).compression.codec;
            (void)image_sum(shape, image, (struct row_range){0, run->entries[c].rows});
            for (unsigned field = 0; field < shape->fields; field++)
                reading->forms |= 1U << image[field].form;
        }
        TRY(run_audit(shape, run, 0, run->count, &batch->description));
    }
    return KEEL_OK;
}

static keel_status query_spine(uint64_t *scanned, keel_spine *spine)
{
    keel_snapshot *snapshot = NULL;
    TRY(keel_snapshot_take(&snapshot, spine));
    keel_status status = query_every_way(scanned, spine, snapshot);
    keel_snapshot_release(snapshot);
    return status;
}

/* Stays where it is, if the file has been compacted past `logical`. */
static keel_status compact_to(keel_spine *spine, keel_hold *hold, keel_frontier logical)
{
    keel_status status = keel_hold_advance(hold, logical, keel_closed());
    return status == KEEL_OK || status == KEEL_E_FRONTIER ? keel_spine_compact(spine) : status;
}

static keel_status merge(struct input *input, keel_spine *spine)
{
    keel_description last =
        description_export(&input->batches[input->reading.batches - 1]->description);
    keel_hold *hold = NULL;
    TRY(keel_hold_open(&hold, spine, "merge"));
    keel_status status = KEEL_OK;
    if (input->footer.header.file & READ_TWICE)
        status = compact_to(spine, hold, last.since);
    if (status == KEEL_OK)
        status = compact_to(spine, hold, last.upper);
    keel_hold_close(hold);
    input->reading.merges = RELAXED_LOAD(&spine_merged(spine)->merges);
    return status;
}

static void read_spine(struct input *input, keel_spine *spine)
{
    struct reading *reading = &input->reading;
    load_batches(input, spine);
    if (reading->batches != 0) {
        note(reading, spine_restore(spine, input->batches, reading->batches, NULL, 0));
        note(reading, query_spine(&reading->scanned, spine));
        note(reading, merge(input, spine));
        note(reading, query_spine(&(uint64_t){0}, spine));
    }
    for (size_t i = 0; i < reading->batches; i++) {
        note(reading, audit(reading, &spine->shape, input->batches[i]));
        keel_batch_release(input->batches[i]);
    }
    keel_spine_close(spine);
    if (!input->file_destroyed) {
        fputs("a reference to the file was leaked\n", stderr);
        abort();
    }
}

struct reading reader_read(const void *bytes, size_t size)
{
    char *copy = heap_zeroed(size, 1);
    memcpy(copy, bytes, size);
    repair_footer(copy, size);
    struct input input = {.bytes = copy};
    note(&input.reading, footer_open(&input.footer, "the input", input.bytes, size));
    keel_spine *spine = NULL;
    if (input.reading.status == KEEL_OK)
        input.reading.status = open_spine(&spine, &input.footer);
    if (spine)
        read_spine(&input, spine);
    for (struct image_copy *next = input.copies, *older = NULL; next; next = older) {
        older = next->older;
        free(next->image);
        free(next);
    }
    free(copy);
    return input.reading;
}
