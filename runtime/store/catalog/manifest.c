#include "runtime/store/catalog/manifest.h"

#include <stdlib.h>

enum {
    PAGE_SPINES = 64,
    HALF_PAGE = PAGE_SPINES / 2,
};

struct manifest_page {
    struct block block;
    size_t count; /* At least one. */
    uint64_t spine_sum;
    struct manifest_spine *spines[];
};

static void page_release(struct manifest_page *page)
{
    if (!block_drop(&page->block))
        return;
    for (size_t i = 0; i < page->count; i++)
        manifest_spine_release(page->spines[i]);
    block_free(&page->block);
}

static const char *last_name(const struct manifest_page *page)
{
    return page->spines[page->count - 1]->name;
}

struct builder {
    struct manifest *manifest;
    struct payer payer;
    const struct spine_edit *edits; /* Those that are left. */
    size_t edit_count;
    struct manifest_spine *waiting[PAGE_SPINES + HALF_PAGE]; /* For a page. */
    size_t waiting_count;
};

static void add_page(struct manifest *manifest, struct manifest_page *page)
{
    manifest->pages[manifest->page_count++] = page;
    manifest->count += page->count;
    manifest->spine_sum += page->spine_sum;
}

/* Makes a page of the first `count` spines that wait. */
static keel_status make_page(struct builder *builder, size_t count)
{
    struct manifest_page *page =
        block_new(builder->payer, sizeof *page + count * sizeof(struct manifest_spine *));
    if (!page)
        return KEEL_E_MEMORY;
    page->count = count;
    page->spine_sum = 0;
    for (size_t i = 0; i < count; i++) {
        page->spines[i] = builder->waiting[i];
        page->spine_sum += page->spines[i]->checksum;
        block_retain(&page->spines[i]->block);
    }
    builder->waiting_count -= count;
    memmove(builder->waiting, builder->waiting + count,
            builder->waiting_count * sizeof(struct manifest_spine *));
    add_page(builder->manifest, page);
    return KEEL_OK;
}

static keel_status add_spine(struct builder *builder, struct manifest_spine *spine)
{
    builder->waiting[builder->waiting_count++] = spine;
    return builder->waiting_count == COUNT_OF(builder->waiting) ? make_page(builder, PAGE_SPINES)
                                                                : KEEL_OK;
}

static keel_status flush(struct builder *builder)
{
    if (builder->waiting_count > PAGE_SPINES)
        TRY(make_page(builder, builder->waiting_count / 2));
    return builder->waiting_count ? make_page(builder, builder->waiting_count) : KEEL_OK;
}

static keel_status take_edit(struct builder *builder)
{
    struct manifest_spine *spine = builder->edits++->spine;
    builder->edit_count--;
    return spine ? add_spine(builder, spine) : KEEL_OK;
}

/* How the next edit's name compares with `name`. With none left, it is later. */
static int edit_order(const struct builder *builder, const char *name)
{
    return builder->edit_count ? strcmp(builder->edits->name, name) : 1;
}

/* A page with no edits is shared, unless it fits in one with the spines that wait. */
static keel_status take_page(struct builder *builder, struct manifest_page *page, bool is_last)
{
    bool edited = builder->edit_count && (is_last || edit_order(builder, last_name(page)) <= 0);
    if (!edited &&
        (builder->waiting_count == 0 || builder->waiting_count + page->count > PAGE_SPINES)) {
        TRY(flush(builder));
        block_retain(&page->block);
        add_page(builder->manifest, page);
        return KEEL_OK;
    }
    for (size_t i = 0; i < page->count; i++) {
        int order = 0;
        while ((order = edit_order(builder, page->spines[i]->name)) < 0)
            TRY(take_edit(builder));
        TRY(order == 0 ? take_edit(builder) : add_spine(builder, page->spines[i]));
    }
    return KEEL_OK;
}

static keel_status build(struct builder *builder, const struct manifest *base)
{
    for (size_t p = 0; base && p < base->page_count; p++)
        TRY(take_page(builder, base->pages[p], p + 1 == base->page_count));
    while (builder->edit_count)
        TRY(take_edit(builder));
    return flush(builder);
}

keel_status manifest_new(struct manifest **out, struct payer payer, const struct manifest *base,
                         const struct spine_edit *edits, size_t count, keel_datum blob)
{
    /* A stretch of pages that is built again gains at most one, and one for each half page of
     * edits. Each stretch has an edit. */
    size_t pages = base ? base->page_count : 0;
    size_t room = pages + min_size(count, pages) + count / HALF_PAGE + 1;
    struct manifest *manifest =
        block_new(payer, sizeof *manifest + room * sizeof(struct manifest_page *) + blob.size);
    if (!manifest)
        return KEEL_E_MEMORY;
    manifest->later = NULL;
    manifest->id = manifest->parent = manifest->spine_sum = 0;
    manifest->count = manifest->page_count = 0;
    manifest->blob = datum_bytes(&manifest->pages[room], blob.size);
    if (blob.size)
        memcpy(&manifest->pages[room], blob.data, blob.size);
    keel_status status =
        build(&(struct builder){manifest, payer, edits, count, .waiting_count = 0}, base);
    if (status == KEEL_OK)
        *out = manifest;
    else
        manifest_release(manifest);
    return status;
}

struct manifest *manifest_retain(struct manifest *manifest)
{
    if (manifest)
        block_retain(&manifest->block);
    return manifest;
}

void manifest_release(struct manifest *manifest)
{
    if (!manifest || !block_drop(&manifest->block))
        return;
    for (size_t p = 0; p < manifest->page_count; p++)
        page_release(manifest->pages[p]);
    block_free(&manifest->block);
}

static int compare_with_page(const void *name, const void *slot)
{
    const struct manifest_page *page = *(struct manifest_page *const *)slot;
    return strcmp(name, page->spines[0]->name) < 0 ? -1 : strcmp(name, last_name(page)) > 0;
}

static int compare_with_spine(const void *name, const void *slot)
{
    return strcmp(name, (*(struct manifest_spine *const *)slot)->name);
}

const struct manifest_spine *manifest_find(const struct manifest *manifest, const char *name)
{
    struct manifest_page *const *page =
        manifest ? bsearch(name, manifest->pages, manifest->page_count,
                           sizeof(struct manifest_page *), compare_with_page)
                 : NULL;
    struct manifest_spine *const *spine =
        page ? bsearch(name, (*page)->spines, (*page)->count, sizeof(struct manifest_spine *),
                       compare_with_spine)
             : NULL;
    return spine ? *spine : NULL;
}

static const struct manifest_page *page_at(const struct manifest_walk *walk)
{
    return walk->manifest && walk->page < walk->manifest->page_count
               ? walk->manifest->pages[walk->page]
               : NULL;
}

const struct manifest_spine *manifest_next(struct manifest_walk *walk)
{
    const struct manifest_page *page = page_at(walk);
    if (!page)
        return NULL;
    const struct manifest_spine *spine = page->spines[walk->slot++];
    if (walk->slot == page->count)
        *walk = (struct manifest_walk){walk->manifest, walk->page + 1, 0};
    return spine;
}

/* Names stay in step, so both walks come to the start of a shared page together. */
keel_status manifest_each_change(const struct manifest *before, const struct manifest *after,
                                 manifest_change_fn *on_change, void *context)
{
    struct manifest_walk old = {.manifest = before};
    struct manifest_walk new = {.manifest = after};
    while (page_at(&old) || page_at(&new)) {
        const struct manifest_page *left = page_at(&old);
        const struct manifest_page *right = page_at(&new);
        if (left == right) {
            old.page++, new.page++;
            continue;
        }
        int order = !left    ? 1
                    : !right ? -1
                             : strcmp(left->spines[old.slot]->name, right->spines[new.slot]->name);
        const struct manifest_spine *was = order <= 0 ? manifest_next(&old) : NULL;
        const struct manifest_spine *is = order >= 0 ? manifest_next(&new) : NULL;
        if (was != is)
            TRY(on_change(context, was, is));
    }
    return KEEL_OK;
}

keel_status manifest_each_file(const struct manifest *manifest, manifest_file_fn *on_file,
                               void *context)
{
    struct manifest_walk walk = {.manifest = manifest};
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));)
        for (size_t b = 0; b < spine->count; b++)
            for (size_t i = 0; i < location_file_count(&spine->batches[b].location); i++)
                TRY(on_file(context, location_file(&spine->batches[b].location, i)));
    return KEEL_OK;
}

static uint64_t checksum_of_head(const struct manifest *manifest)
{
    uint64_t ids[] = {manifest->id, manifest->parent};
    return XXH3_64bits_withSeed(manifest->blob.data, manifest->blob.size,
                                format_checksum(ids, sizeof ids));
}

uint64_t manifest_checksum(const struct manifest *manifest)
{
    uint64_t words[] = {manifest->count, manifest->spine_sum};
    return XXH3_64bits_withSeed(words, sizeof words, checksum_of_head(manifest));
}

uint64_t manifest_checksum_in_format_1(const struct manifest *manifest)
{
    uint64_t checksum = checksum_of_head(manifest);
    struct manifest_walk walk = {.manifest = manifest};
    for (const struct manifest_spine *spine; (spine = manifest_next(&walk));)
        checksum = manifest_spine_mix(checksum, spine);
    return checksum;
}
